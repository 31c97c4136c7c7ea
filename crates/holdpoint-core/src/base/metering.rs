//! Bounds the work of a CEL expression that the operator did not write. The interpreter has no limit of its own.
//!
//! Each part of the expression is wrapped in a call that weighs its value and asks a meter for leave to go on.

use std::sync::Arc;

use cel::common::ast::{CallExpr, EntryExpr, Expr};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr};

/// Is told of work, in about the bytes that it handles, and says whether the evaluation may go on.
pub type Meter = Arc<dyn Fn(usize) -> bool + Send + Sync>;

/// No source can name a function that begins with `@`.
const LINEAR: &str = "@linear";
/// For operands of functions whose result may be as large as their product.
const PRODUCT: &str = "@product";
/// For operands of functions whose time may be as long as their product.
const SEARCH: &str = "@search";

const VALUE_WEIGHT: usize = 32;

/// The interpreter recurses.
pub(super) const MAX_METERED_DEPTH: usize = 100;

type Function = Box<
    dyn for<'context, 'call> Fn(
            &mut FunctionContext<'context, 'call>,
        ) -> Result<CowVal<'context, 'call>, ExecutionError>
        + Send
        + Sync,
>;

pub(super) struct Metered {
    tree: IdedExpr,
    meter: Meter,
}

impl Metered {
    /// `reserved` are the names of types and namespaces, which are no values and so cannot be wrapped.
    pub(super) fn new(
        tree: &IdedExpr,
        reserved: &[&str],
        max_depth: usize,
        meter: Meter,
    ) -> Result<Self, String> {
        let mut tree = tree.clone();
        Wrapper { reserved, max_depth }.wrap(&mut tree, LINEAR, 0)?;
        Ok(Self { tree, meter })
    }

    pub(super) fn execute(&self, context: &mut Context<'_, '_>) -> Result<cel::Value, ExecutionError> {
        for (name, discount) in [(LINEAR, None), (PRODUCT, Some(8)), (SEARCH, Some(1024))] {
            let meter = self.meter.clone();
            let function: Function = Box::new(move |call| {
                let value = call.args.pop().expect("each wrapper has one argument");
                let weight = weigh(&*value);
                let square = discount.map_or(0, |discount| weight.saturating_mul(weight) / discount);
                let refusal = || ExecutionError::function_error(name, "it takes too much work");
                meter(weight.max(square)).then_some(value).ok_or_else(refusal)
            });
            context.add_function(name, function).expect("no other function has such a name");
        }
        context.resolve(&self.tree)
    }
}

struct Wrapper<'a> {
    reserved: &'a [&'a str],
    max_depth: usize,
}

impl Wrapper<'_> {
    fn wrap(&self, part: &mut IdedExpr, function: &str, depth: usize) -> Result<(), String> {
        self.wrap_inside(part, depth)?;
        // The interpreter knows a loop's step by its shape, and what the step adds is weighed already.
        let is_bare = match &part.expr {
            Expr::Ident(name) => is_accumulator(part) || self.reserved.contains(&name.as_str()),
            Expr::Call(call) => call.args.iter().any(is_accumulator),
            _ => false,
        };
        if !is_bare {
            let call =
                CallExpr { func_name: function.into(), target: None, args: vec![std::mem::take(part)] };
            part.expr = Expr::Call(call);
        }
        Ok(())
    }

    fn wrap_inside(&self, part: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > self.max_depth {
            return Err(format!("it nests more than {} levels deep", self.max_depth));
        }
        let wrap = |inner: &mut IdedExpr| self.wrap(inner, LINEAR, depth + 1);
        match &mut part.expr {
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
            // To read `args.amount` does not cost all of `args`.
            Expr::Select(select) => self.wrap_inside(&mut select.operand, depth + 1),
            Expr::List(list) => list.elements.iter_mut().try_for_each(wrap),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => wrap(&mut entry.key).and(wrap(&mut entry.value)),
                EntryExpr::StructField(field) => wrap(&mut field.value),
            }),
            Expr::Struct(_) => Err("it builds a message".into()),
            Expr::Comprehension(each) => {
                let names = [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2);
                if let Some(name) = names.into_iter().find(|name| self.reserved.contains(&name.as_str())) {
                    return Err(format!("it calls a variable `{name}`"));
                }
                [&mut each.iter_range, &mut each.accu_init, &mut each.loop_step, &mut each.result]
                    .into_iter()
                    .try_for_each(wrap)
            }
            Expr::Call(call) => {
                let function = match call.func_name.as_str() {
                    "replace" | "join" => PRODUCT,
                    "matches" | "indexOf" | "lastIndexOf" | "distinct" => SEARCH,
                    _ => LINEAR,
                };
                let is_step = call.args.iter().any(is_accumulator);
                call.target.as_deref_mut().into_iter().chain(&mut call.args).try_for_each(|operand| {
                    match operand.expr {
                        Expr::List(_) if is_step => self.wrap_inside(operand, depth + 1),
                        _ => self.wrap(operand, function, depth + 1),
                    }
                })
            }
        }
    }
}

fn is_accumulator(part: &IdedExpr) -> bool {
    matches!(&part.expr, Expr::Ident(name) if name == "@result")
}

fn weigh(value: &dyn Val) -> usize {
    let content = if let Some(text) = value.downcast_ref::<CelString<'_>>() {
        text.inner().len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes<'_>>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList<'_>>() {
        list.inner().iter().map(|item| weigh(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap<'_>>() {
        map.inner().iter().map(|(key, item)| weigh(key.inner()) + weigh(&**item)).sum()
    } else {
        value.downcast_ref::<CelOptional<'_>>().and_then(CelOptional::option).map_or(0, weigh)
    };
    VALUE_WEIGHT + content
}
