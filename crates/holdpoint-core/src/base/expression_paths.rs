//! What a condition says about a variable's fields, found without evaluating it.

use std::collections::{BTreeMap, BTreeSet};

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op};

use super::expression::Expression;

/// The way from a variable to a value in it. `None` stands for any element of a list or a map.
type Path<'a> = Vec<Option<&'a str>>;
type Paths<'a> = BTreeSet<Path<'a>>;

/// What an expression does with a value.
#[derive(Clone, Copy, Debug, Default)]
pub struct PathUse {
    /// Whether it tests that the value is there.
    pub is_tested: bool,
    /// Whether it reads the value.
    pub is_read: bool,
}

impl Expression {
    /// The paths in `variable` that it names, each with what it does with the value.
    pub fn paths_in<'a>(&'a self, variable: &'a str) -> BTreeMap<Path<'a>, PathUse> {
        let mut paths = BTreeMap::new();
        Names::of(variable).collect(&self.program.expression().expr, &mut paths);
        paths
    }

    /// The paths in `variable` that are limited from above and not from below, where each of these
    /// conditions comes out as stated.
    pub fn paths_without_floor<'a>(
        variable: &'a str,
        conditions: impl IntoIterator<Item = (&'a Self, bool)>,
    ) -> Paths<'a> {
        let names = Names::of(variable);
        let each =
            conditions.into_iter().map(|(when, holds)| names.bounds(&when.program.expression().expr, holds));
        each.fold(Bounds::default(), Bounds::and).open
    }
}

/// What follows from a condition's outcome.
#[derive(Default)]
struct Bounds<'a> {
    /// The values that have a lower bound, however the outcome came about.
    floored: Paths<'a>,
    /// The values that, in some way to that outcome, have an upper bound alone.
    open: Paths<'a>,
}

impl<'a> Bounds<'a> {
    fn floor(floored: Paths<'a>) -> Self {
        Self { floored, ..Self::default() }
    }

    fn and(self, other: Self) -> Self {
        let floored = &self.floored | &other.floored;
        Self { open: &(&self.open | &other.open) - &floored, floored }
    }

    fn or(self, other: Self) -> Self {
        Self { floored: &self.floored & &other.floored, open: &self.open | &other.open }
    }
}

/// The names that stand for the variable or a part of it: its own, and those that macros declare.
#[derive(Clone)]
struct Names<'a>(BTreeMap<&'a str, Path<'a>>);

impl<'a> Names<'a> {
    fn of(variable: &'a str) -> Self {
        Self([(variable, Path::new())].into())
    }

    /// The names in the body of a macro such as `all(item, …)`.
    fn inside(&self, each: &'a ComprehensionExpr) -> Self {
        let mut names = self.clone();
        names.0.remove(each.iter_var.as_str());
        let element = each.iter_var2.as_ref().unwrap_or(&each.iter_var);
        match self.step(&each.iter_range.expr, None) {
            Some(path) => names.0.insert(element, path),
            None => names.0.remove(element.as_str()),
        };
        names
    }

    fn step(&self, from: &'a Expr, field: Option<&'a str>) -> Option<Path<'a>> {
        let mut path = self.path(from)?;
        path.push(field);
        Some(path)
    }

    /// The value that `expr` reads, if that is all that it does.
    fn path(&self, expr: &'a Expr) -> Option<Path<'a>> {
        match (expr, operation(expr)) {
            (Expr::Ident(name), _) => self.0.get(name.as_str()).cloned(),
            (Expr::Select(select), _) if !select.test => self.step(&select.operand.expr, Some(&select.field)),
            (_, Some((op::INDEX | op::OPT_INDEX | op::OPT_SELECT, operands))) => {
                self.step(operands.first()?, text(operands.get(1)?))
            }
            (_, Some(("orValue" | "value", operands))) => self.path(operands.first()?),
            _ => None,
        }
    }

    /// The value whose presence `expr` tests, as `has(args.to)` and `'to' in args` do.
    fn tested(&self, expr: &'a Expr) -> Option<Path<'a>> {
        match (expr, operation(expr)) {
            (Expr::Select(select), _) if select.test => self.step(&select.operand.expr, Some(&select.field)),
            (_, Some((op::IN, operands))) => self.step(operands.get(1)?, Some(text(operands[0])?)),
            (_, Some((op::OPT_INDEX | op::OPT_SELECT, _))) => self.path(expr),
            _ => None,
        }
    }

    fn collect(&self, expr: &'a Expr, paths: &mut BTreeMap<Path<'a>, PathUse>) {
        if let Some(path) = self.path(expr) {
            paths.entry(path).or_default().is_read = true;
        }
        if let Some(path) = self.tested(expr) {
            paths.entry(path).or_default().is_tested = true;
        }
        let parts = match expr {
            Expr::Call(call) => operands(call),
            Expr::Select(select) => vec![&select.operand.expr],
            Expr::List(list) => list.elements.iter().map(|element| &element.expr).collect(),
            Expr::Map(map) => Vec::from_iter(map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key.expr, &entry.value.expr],
                EntryExpr::StructField(field) => vec![&field.value.expr],
            })),
            Expr::Comprehension(each) => {
                self.inside(each).collect(&each.loop_step.expr, paths);
                vec![&each.iter_range.expr]
            }
            _ => Vec::new(),
        };
        parts.into_iter().for_each(|part| self.collect(part, paths));
    }

    fn bounds(&self, expr: &'a Expr, holds: bool) -> Bounds<'a> {
        if let Expr::Comprehension(each) = expr {
            return self.inside(each).bounds(&each.loop_step.expr, holds);
        }
        if let Some(path) = self.tested(expr) {
            // A value that is absent cannot be too low.
            return Bounds::floor(Paths::from_iter((!holds).then_some(path)));
        }
        let Some((name, operands)) = operation(expr) else { return Bounds::default() };
        match (name, &operands[..], holds) {
            (op::LOGICAL_NOT, [inner], _) => self.bounds(inner, !holds),
            (op::LOGICAL_AND, [a, b], true) | (op::LOGICAL_OR, [a, b], false) => {
                self.bounds(a, holds).and(self.bounds(b, holds))
            }
            (op::LOGICAL_AND | op::LOGICAL_OR, [a, b], _) => self.bounds(a, holds).or(self.bounds(b, holds)),
            (op::CONDITIONAL, [test, a, b], _) => {
                let branches =
                    [(true, a), (false, b)].into_iter().filter(|(_, branch)| truth(branch) != Some(!holds));
                let each =
                    branches.map(|(taken, branch)| self.bounds(test, taken).and(self.bounds(branch, holds)));
                each.reduce(Bounds::or).unwrap_or_default()
            }
            (op::LESS | op::LESS_EQUALS, [low, high], true)
            | (op::LESS | op::LESS_EQUALS, [high, low], false)
            | (op::GREATER | op::GREATER_EQUALS, [high, low], true)
            | (op::GREATER | op::GREATER_EQUALS, [low, high], false) => self.ordered(low, high),
            (op::EQUALS | op::IN, [a, b], true) | (op::NOT_EQUALS, [a, b], false) => {
                Bounds::floor(&self.terms(a) | &self.terms(b))
            }
            _ => Bounds::default(),
        }
    }

    fn ordered(&self, low: &'a Expr, high: &'a Expr) -> Bounds<'a> {
        match self.terms(low) {
            // Text, such as a date, has no sign.
            _ if text(high).is_some() => Bounds::default(),
            // A bound below zero still lets a negative amount through.
            _ if is_negative(low) => Bounds::default(),
            // Only what the caller does not choose can be a floor.
            open if open.is_empty() => Bounds::floor(self.terms(high)),
            open => Bounds { open, ..Bounds::default() },
        }
    }

    /// The values that can take a number as low as they like. `size` and `math.abs` let none through.
    fn terms(&self, expr: &'a Expr) -> Paths<'a> {
        match (self.path(expr), operation(expr)) {
            (Some(path), _) => [path].into(),
            (_, Some((op::ADD | op::MULTIPLY, operands))) => {
                operands.into_iter().flat_map(|operand| self.terms(operand)).collect()
            }
            (_, Some((op::SUBSTRACT | op::DIVIDE | "double" | "int", operands))) => {
                operands.first().map(|first| self.terms(first)).unwrap_or_default()
            }
            _ => Paths::new(),
        }
    }
}

fn operation(expr: &Expr) -> Option<(&str, Vec<&Expr>)> {
    if let Expr::Call(call) = expr { Some((&call.func_name, operands(call))) } else { None }
}

fn operands(call: &CallExpr) -> Vec<&Expr> {
    call.target.as_deref().into_iter().chain(&call.args).map(|operand| &operand.expr).collect()
}

fn text(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = expr { Some(text.inner()) } else { None }
}

fn truth(expr: &Expr) -> Option<bool> {
    if let Expr::Literal(LiteralValue::Boolean(truth)) = expr { Some(*truth.inner()) } else { None }
}

fn is_negative(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(LiteralValue::Int(number)) => *number.inner() < 0,
        Expr::Literal(LiteralValue::Double(number)) => *number.inner() < 0.0,
        _ => matches!(operation(expr), Some((op::NEGATE, _))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn condition(source: &str) -> Expression {
        Expression::new(source, &["args", "agent"]).unwrap()
    }

    fn shown<'a>(paths: impl IntoIterator<Item = Path<'a>>) -> String {
        let show = |path: Path<'_>| path.iter().map(|step| step.unwrap_or("*")).collect::<Vec<_>>().join(".");
        paths.into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_ceiling_needs_a_floor_in_every_branch() {
        for (source, open) in [
            ("args.n < 100", "n"),
            ("100.0 >= double(args['n']) * 0.9", "n"),
            ("!(args.n > 100)", "n"),
            ("args.n > 0 && args.n < 100", ""),
            ("args.n < 100 && args.m > 0", "n"),
            ("args.n > 0 && (args.n < 9 || agent == 'a' && args.n < 99)", ""),
            ("args.n > 0 && args.n < 9 || args.n < 99", "n"),
            ("(args.n > 0 || agent == 'a') && args.n < 99", "n"),
            ("args.n > args.m && args.n < 100", "m n"),
            ("agent == 'a' ? args.n < 9 : false", "n"),
            ("args.n in [1, 2] && args.n < 2", ""),
            ("size(args.to) < 9 && math.abs(args.n) < 100", ""),
            ("args.lines.all(line, line.n < 100)", "lines.*.n"),
            ("args.lines.all(line, line.n > 0) && !args.lines.exists(each, each.n > 100)", ""),
            ("args.day < '2030'", ""),
            ("[1].all(args, args < 2)", ""),
        ] {
            assert_eq!(
                shown(Expression::paths_without_floor("args", [(&condition(source), true)])),
                open,
                "{source}"
            );
        }
    }

    #[test]
    fn a_condition_that_failed_bounds_from_the_other_side() {
        let [large, negative] = ["args.n > 100", "has(args.n) && args.n < 0"].map(condition);
        assert_eq!(shown(Expression::paths_without_floor("args", [(&large, false)])), "n");
        assert_eq!(shown(Expression::paths_without_floor("args", [(&large, false), (&negative, false)])), "");
    }

    #[test]
    fn every_way_to_name_a_field_is_found() {
        let when =
            condition("has(args.a) && 'b' in args && args['c'].d == 1 && args.e.all(x, x.f in [args.g])");
        let paths = when.paths_in("args");
        assert_eq!(shown(paths.keys().cloned()).trim(), "a b c c.d e e.* e.*.f g");
        assert_eq!(shown(paths.into_iter().filter(|(_, used)| used.is_tested).map(|(path, _)| path)), "a b");
    }
}
