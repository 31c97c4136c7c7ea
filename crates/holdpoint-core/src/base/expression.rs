//! CEL expressions over JSON.

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{EntryExpr, Expr, LiteralValue};
use cel::common::types::{CelBool, CelList, CelString};
use cel::common::value::Val;
use cel::{DeclarationError, Env, ExecutionError, Program};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::id::Timestamp;
use super::json::{MAX_DEPTH, is_too_deep};
use super::metering::{MAX_METERED_DEPTH, Meter, Metered};
use super::shell;

const MAX_SOURCE_BYTES: usize = 4096;

/// The parser recurses for each bracket and operator, and unoptimised its frames are large. Unused pages cost nothing.
const PARSER_STACK_PER_BYTE: usize = 128 << 10;

/// A result goes into the log, and a loop could double one at every step.
const MAX_RESULT_BYTES: usize = 4 << 20;

/// About the bytes that it may handle, which takes some milliseconds.
const BOUNDED_WORK: usize = 1 << 20;
const BOUNDED_DEPTH: usize = 16;

/// The names that are not variables.
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
/// The functions of a timestamp that take a time zone.
const TIME_FIELDS: [&str; 9] = [
    "getDate",
    "getDayOfMonth",
    "getDayOfWeek",
    "getDayOfYear",
    "getFullYear",
    "getHours",
    "getMinutes",
    "getMonth",
    "getSeconds",
];
const NAMESPACES: [&str; 5] = ["lists", "math", "optional", "shell", "strings"];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in
        [cel::extensions::strings, cel::extensions::lists, cel::extensions::math, shell_functions]
    {
        environment.add_extension(extension).expect("the extensions do not clash");
    }
    Arc::new(environment)
});

/// A compiled expression. It is stored as its source.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    source: String,
    pub(super) program: Arc<Program>,
    /// It runs in the program's place.
    metered: Option<Arc<Metered>>,
}

impl Expression {
    /// Compiles an expression that may read only these variables.
    pub fn new(source: &str, variables: &[&str]) -> Result<Self, String> {
        let expression = Self::try_from(source.to_owned())?;
        expression.check_variables(variables)?;
        Ok(expression)
    }

    /// The same expression, which fails once the meter refuses it more work. The meter is not stored with it.
    ///
    /// It needs twice the stack, which in a debug build can be several MiB.
    pub fn metered(&self, meter: Meter) -> Result<Self, String> {
        self.with_meter(MAX_METERED_DEPTH, meter)
    }

    /// The same expression with a small allowance of work and stack, for one evaluation of what a reviewer wrote.
    pub(crate) fn bounded(&self) -> Result<Self, String> {
        let done = AtomicUsize::new(0);
        let meter =
            move |work: usize| work <= BOUNDED_WORK && done.fetch_add(work, Relaxed) + work <= BOUNDED_WORK;
        self.with_meter(BOUNDED_DEPTH, Arc::new(meter))
    }

    fn with_meter(&self, max_depth: usize, meter: Meter) -> Result<Self, String> {
        let metered =
            Metered::new(self.program.expression(), &[&TYPES[..], &NAMESPACES].concat(), max_depth, meter)?;
        Ok(Self { metered: Some(Arc::new(metered)), ..self.clone() })
    }

    /// Whether it names this variable.
    pub fn reads(&self, variable: &str) -> bool {
        self.program.references().has_variable(variable)
    }

    /// CEL itself finds an unknown name only when it gets there, which may be days later.
    pub(crate) fn check_variables(&self, variables: &[&str]) -> Result<(), String> {
        let references = self.program.references();
        let compact: String = self.source.split_whitespace().collect();
        // A macro such as `all(x, …)` declares its own.
        let is_declared = |name: &str| compact.contains(&format!("({name},"));
        let is_known =
            |name: &&str| [variables, &TYPES, &NAMESPACES].iter().any(|names| names.contains(name));
        match references.variables().into_iter().filter(|name| !is_known(name) && !is_declared(name)).min() {
            Some(name) => Err(format!("`{name}` is not a variable here; use `{}`", variables.join("`, `"))),
            None => match references.functions().into_iter().filter(|name| !is_function(name)).min() {
                Some(name) => Err(format!("`{name}` is not a function")),
                None => self.check_time_zones(),
            },
        }
    }

    fn check_time_zones(&self) -> Result<(), String> {
        for part in self.parts() {
            if let Expr::Call(call) = part
                && TIME_FIELDS.contains(&call.func_name.as_str())
                && let [zone] = &call.args[..]
                && let Expr::Literal(LiteralValue::String(zone)) = &zone.expr
            {
                let (trial, zone) = (Self::try_from("now.getHours(zone)".to_owned())?, zone.inner());
                if trial.evaluate_at(Some(Timestamp(0)), &[("zone", &zone.into())]).is_err() {
                    return Err(format!("`{zone}` is not a time zone such as `Europe/Berlin` or `+01:00`"));
                }
            }
        }
        Ok(())
    }

    /// The fields that it reads as `variable.field`.
    pub(crate) fn fields_of(&self, variable: &str) -> Vec<&str> {
        let is_it = |operand: &Expr| matches!(operand, Expr::Ident(name) if name == variable);
        let fields = self.parts().filter_map(|part| match part {
            Expr::Select(select) if is_it(&select.operand.expr) => Some(select.field.as_str()),
            _ => None,
        });
        fields.collect()
    }

    /// Every part but the bodies of macros, which may give a name another meaning.
    fn parts(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self.program.expression()];
        std::iter::from_fn(move || {
            let part = &pending.pop()?.expr;
            match part {
                Expr::Select(select) => pending.push(&select.operand),
                Expr::Call(call) => pending.extend(call.target.as_deref().into_iter().chain(&call.args)),
                Expr::List(list) => pending.extend(&list.elements),
                Expr::Map(map) => pending.extend(map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some(&entry.value),
                    EntryExpr::StructField(_) => None,
                })),
                Expr::Comprehension(comprehension) => pending.push(&comprehension.iter_range),
                _ => {}
            }
            Some(part)
        })
    }

    /// Evaluates it to a value that can be stored.
    pub(crate) fn evaluate(&self, variables: &[(&str, &Value)]) -> Result<Value, String> {
        self.evaluate_at(None, variables)
    }

    /// The same, with the variable `now`.
    pub(crate) fn evaluate_at(
        &self,
        now: Option<Timestamp>,
        variables: &[(&str, &Value)],
    ) -> Result<Value, String> {
        let failed = |problem: &dyn fmt::Display| format!("`{self}` could not be evaluated: {problem}");
        let mut context = cel::Context::with_env(ENVIRONMENT.clone());
        let references = self.program.references();
        for (name, value) in variables.iter().filter(|(name, _)| references.has_variable(name)) {
            context.add_variable_from_value(*name, to_cel(value));
        }
        if let Some(now) = now.and_then(|now| chrono::DateTime::from_timestamp_millis(now.0)) {
            context.add_variable_from_value("now", cel::Value::Timestamp(now.fixed_offset()));
        }
        // The values come from outside, and the interpreter is not ours.
        let result = catch_unwind(AssertUnwindSafe(|| match &self.metered {
            Some(metered) => metered.execute(&mut context),
            None => self.program.execute(&context),
        }));
        let result = result
            .map_err(|_| failed(&"the interpreter failed"))?
            .map_err(|error| failed(&explain(&error)))?;
        let mut value = result.json().map_err(|_| failed(&"its result is not JSON"))?;
        if is_too_deep(&value) || value.to_string().len() > MAX_RESULT_BYTES {
            return Err(failed(&format_args!(
                "its result is over {MAX_RESULT_BYTES} bytes or {MAX_DEPTH} levels"
            )));
        }
        // CEL's maps have no order, and the same input should give the same record.
        value.sort_all_objects();
        Ok(value)
    }

    /// Evaluates it as a condition.
    pub fn holds(&self, variables: &[(&str, &Value)]) -> Result<bool, String> {
        self.truth(&self.evaluate(variables)?)
    }

    /// What it gave, as a condition's outcome.
    pub(crate) fn truth(&self, result: &Value) -> Result<bool, String> {
        result.as_bool().ok_or_else(|| format!("`{self}` gave neither true nor false"))
    }
}

fn shell_functions(environment: &mut Env) -> Result<(), DeclarationError> {
    cel::add_overload!(environment, fn is_plain: (CelString) -> CelBool, name = "shell.isPlain")?;
    cel::add_overload!(environment, fn commands: (CelString) -> Result<CelList>, name = "shell.commands")
}

fn is_plain(line: &CelString<'_>) -> CelBool {
    shell::commands(line.inner()).is_ok().into()
}

/// A line that cannot be read is an error, since `all` would be true of an empty list.
fn commands(line: &CelString<'_>) -> Result<CelList<'static>, ExecutionError> {
    let commands = shell::commands(line.inner())
        .map_err(|cause| ExecutionError::function_error("shell.commands", format!("the line has {cause}")))?;
    let values = commands.iter().map(|command| {
        let fields = json!({ "name": command.name, "args": command.args, "options": command.options() });
        Box::<dyn Val>::try_from(to_cel(&fields))
    });
    Ok(values.collect::<Result<Vec<_>, _>>()?.into())
}

/// The crate does not list its functions, but tells an unknown one from a wrong use of a known one.
fn is_function(name: &str) -> bool {
    let context = cel::Context::with_env(ENVIRONMENT.clone());
    let is_known = |target: &str| {
        let outcome =
            ENVIRONMENT.compile(&format!("{target}{name}(1)")).map(|program| program.execute(&context));
        !matches!(outcome, Ok(Err(ExecutionError::UndeclaredReference(_))))
    };
    let is_operator = !name.starts_with(char::is_alphabetic) || name.contains('.');
    is_operator || ["", "''.", "lists.", "math.", "optional.", "shell.", "strings."].into_iter().any(is_known)
}

fn explain(error: &ExecutionError) -> String {
    use cel::Value::{Float, Int};
    match error {
        ExecutionError::UnsupportedBinaryOperator(_, Int(_), Float(_))
        | ExecutionError::UnsupportedBinaryOperator(_, Float(_), Int(_)) => {
            "CEL's arithmetic does not mix whole numbers with fractions; write `double(…)` around the whole one".into()
        }
        other => other.to_string(),
    }
}

/// The crate's own conversion makes every positive integer unsigned, with which `n + 1` fails.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(int), _) => cel::Value::Int(int),
            (_, Some(uint)) => cel::Value::UInt(uint),
            _ => cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("the expression is longer than {MAX_SOURCE_BYTES} bytes"));
        }
        let compile = || catch_unwind(AssertUnwindSafe(|| ENVIRONMENT.compile(&source)));
        let compiled = stacker::grow((source.len() + 16) * PARSER_STACK_PER_BYTE, compile);
        let program = compiled.map_err(|_| "this is not valid CEL")?.map_err(|errors| {
            format!("this is not valid CEL: {}", errors.errors.first().map_or("", |error| &error.msg))
        })?;
        Ok(Self { source, program: Arc::new(program), metered: None })
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.source
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.source, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(source: &str, input: Value) -> Result<Value, String> {
        Expression::new(source, &["input"])?.evaluate(&[("input", &input)])
    }

    #[test]
    fn json_integers_take_part_in_arithmetic() {
        assert_eq!(evaluate("input.n * 2 + 1", json!({ "n": 20 })), Ok(json!(41)));
    }

    #[test]
    fn a_misspelt_variable_is_found_before_it_is_reached() {
        assert!(evaluate("true || inptu.n", json!({})).unwrap_err().contains("`inptu` is not a variable"));
        assert_eq!(evaluate("input.all( each , each > 0)", json!([1, 2])), Ok(json!(true)));
    }

    #[test]
    fn a_misspelt_function_is_found_before_it_is_reached() {
        assert!(evaluate("true || szie(input)", json!([])).unwrap_err().contains("`szie` is not a function"));
        let known = "input.startsWith('a') && size(input.lowerAscii().split(',')) == int(math.ceil(0.5)) && [1].exists(n, n > 0)";
        assert_eq!(evaluate(known, json!("a")), Ok(json!(true)));
    }

    #[test]
    fn mixed_arithmetic_says_how_to_mend_it() {
        assert!(evaluate("input * 0.9", json!(20)).unwrap_err().contains("double("));
        assert_eq!(evaluate("double(input) * 0.5", json!(20)), Ok(json!(10.0)));
    }

    /// Gives the result, and the work that was asked for.
    fn evaluate_within(limit: usize, source: &str, input: &Value) -> (Result<Value, String>, usize) {
        let work = Arc::new(std::sync::Mutex::new(0_usize));
        let counter = work.clone();
        let meter: Meter = Arc::new(move |more| {
            let mut work = counter.lock().unwrap();
            *work = work.saturating_add(more);
            *work <= limit
        });
        let run =
            || Expression::new(source, &["input"]).unwrap().metered(meter)?.evaluate(&[("input", input)]);
        let thread = std::thread::Builder::new().stack_size(64 << 20);
        let result = std::thread::scope(|scope| thread.spawn_scoped(scope, run).unwrap().join().unwrap());
        (result, *work.lock().unwrap())
    }

    #[test]
    fn a_meter_changes_no_result() {
        let input = json!({ "n": [3, 1, 2], "text": "git log -p", "large": "x".repeat(100_000) });
        for source in [
            "input.n.map(n, n > 1, [n * 2]).flatten().sort()",
            "input.n.filter(n, n != 1).sortBy(n, -n)",
            "input.n.exists_one(n, n == 2) && input.n.all(n, n in [1, 2, 3])",
            "[0, 1].exists(n, 1 / n == 1) && (input.absent > 1 || has(input.text))",
            "type(input.text) == string ? {'a': input.n[?9].orValue(math.abs(-1))} : {}",
            "shell.commands(input.text).all(c, c.name.matches('^git$') && '-p' in c.options)",
            "input.text.replace('git', 'hg').split(' ').join('+')",
        ] {
            let expected = evaluate(source, input.clone()).unwrap();
            assert_eq!(evaluate_within(50_000, source, &input).0, Ok(expected), "{source}");
        }
    }

    #[test]
    fn a_meter_stops_what_would_exhaust_memory_or_time() {
        let input = json!({ "n": vec![1; 1000], "text": "a".repeat(100_000) });
        for source in [
            &format!("['ab']{}", ".map(s, s + s)".repeat(40)),
            &format!("[[1]]{}", ".map(l, [optional.of(l), optional.of(l)])".repeat(40)),
            "input.n.all(a, input.n.all(b, input.n.all(c, input.n.all(d, true))))",
            "input.n.map(a, input.n.map(b, [[], [], []]))",
            "input.text.replace('a', input.text)",
            "input.text.indexOf(input.text.substring(50000) + 'b')",
        ] {
            let (result, work) = evaluate_within(1 << 20, source, &input);
            assert!(result.unwrap_err().contains("too much work") && work > 1 << 20, "{source}");
        }
        assert!(evaluate_within(1 << 20, "[1].map(list, list)", &input).0.unwrap_err().contains("`list`"));
    }

    #[test]
    fn a_missing_key_is_an_error() {
        assert!(evaluate("input.n > 1", json!({})).unwrap_err().contains("could not be evaluated"));
    }

    #[test]
    fn a_result_that_could_not_be_read_back_is_refused() {
        let deepest = (0..MAX_DEPTH).fold(json!(1), |value, _| json!([value]));
        assert!(evaluate("input", deepest.clone()).is_ok());
        assert!(evaluate("[input]", deepest).is_err());
    }
}
