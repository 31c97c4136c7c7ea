//! Checks values against JSON Schemas, in bounded time and memory.
//!
//! `jsonschema` is generic, so it is compiled where it is used. Here, a build need not optimise it with the core.

mod cost;

use jsonschema::PatternOptions;
use serde_json::Value;

const MAX_PROBLEMS: usize = 5;
const MAX_PROBLEM_CHARS: usize = 300;

/// A compiled schema.
#[derive(Debug)]
pub struct Validator(jsonschema::Validator);

impl Validator {
    /// Compiles a schema, or says what is wrong with it. The caller bounds its depth.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let size_limit = cost::CompileCost::of(schema).size_limit_per_regex()?;
        let options = || jsonschema::options().offline();
        // The linear-time engine has no look-around, which zod's patterns for e-mail addresses
        // and dates use. Those get the backtracking engine, on a budget.
        let linear = options().with_pattern_options(PatternOptions::regex().size_limit(size_limit));
        let compiled = linear.build(schema).or_else(|_| {
            let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000).size_limit(size_limit);
            options().with_pattern_options(patterns).build(schema)
        });
        compiled.map(Self).map_err(|error| error.to_string())
    }

    /// Checks a value, and says where it does not fit.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let problems = self.0.iter_errors(value).take(MAX_PROBLEMS).map(|error| {
            let mut problem = error.to_string();
            if problem.chars().count() > MAX_PROBLEM_CHARS {
                problem = error.masked().to_string().chars().take(MAX_PROBLEM_CHARS).collect();
            }
            match error.instance_path().as_str() {
                "" => problem,
                path => format!("at {path}: {problem}"),
            }
        });
        Err(problems.collect::<Vec<_>>().join("; "))
    }
}
