//! Reads JSON Schemas of any dialect, and checks values against them, in bounded time and memory.
//!
//! `jsonschema` is generic, so it is compiled where it is used. Here, a build need not optimise it with the core.

mod cost;
mod dialects;
mod keywords;
mod patterns;
mod references;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use jsonschema::{Draft, PatternOptions};
use serde_json::{Value, json};

use self::cost::CompileCost;
use self::dialects::Skipped;

const MAX_PROBLEMS: usize = 5;
const MAX_PROBLEM_CHARS: usize = 300;

/// The schema as its author meant it, in draft 2020-12. The caller bounds its depth.
///
/// Gives `None` if it needs no change, or is too large to compile.
pub fn in_draft_2020(schema: &Value) -> Option<Value> {
    CompileCost::of(schema).size_limit_per_regex().ok()?;
    Some(dialects::read(schema, &HashSet::new()).schema).filter(|read| read != schema)
}

/// A compiled schema.
#[derive(Debug)]
pub struct Validator {
    compiled: jsonschema::Validator,
    skipped: Skipped,
}

impl Validator {
    /// Compiles a schema of any dialect, or says why nothing of it can be used. The caller bounds its depth.
    pub fn new(schema: &Value) -> Result<Self, String> {
        if !schema.is_object() && !schema.is_boolean() {
            return Err("it is not an object".into());
        }
        let size_limit = CompileCost::of(schema).size_limit_per_regex()?;
        let compile = |read: &Value| compile(read, dialects::old_draft(schema), size_limit);
        if dialects::has_dynamic_reference(schema)
            && let Ok(compiled) = compile(schema)
        {
            return Ok(Self { compiled, skipped: Skipped::new() });
        }
        let first = dialects::read(schema, &HashSet::new());
        // A reference can lengthen, and its target be copied.
        let cost = CompileCost::of(&first.schema);
        cost.size_limit_per_regex()?;
        if let Ok(compiled) = compile(&first.schema) {
            return Ok(Self { compiled, skipped: first.skipped });
        }
        // Only compiling a pattern shows that it is too large, or names no Unicode class.
        let unusable = cost.patterns().filter(|pattern| compile(&json!({ "pattern": pattern })).is_err());
        let second = dialects::read(schema, &unusable.collect());
        Ok(Self { compiled: compile(&second.schema)?, skipped: second.skipped })
    }

    /// The JSON pointer of each keyword that is not checked, and the rest of a sentence that says why.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, &str)> {
        self.skipped.iter().map(|(pointer, reason)| (pointer.as_str(), *reason))
    }

    /// Checks a value, and says where it does not fit.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.compiled.is_valid(value) {
            return Ok(());
        }
        let problems = self.compiled.iter_errors(value).take(MAX_PROBLEMS).map(|error| {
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

fn compile(
    schema: &Value,
    old_draft: Option<Draft>,
    size_limit: usize,
) -> Result<jsonschema::Validator, String> {
    let options = || {
        let options = jsonschema::options().offline();
        let Some(draft) = old_draft else { return options };
        // The older drafts enforce the formats that they know.
        let plain = jsonschema::options();
        let newer = plain
            .known_formats(Draft::Draft202012)
            .into_iter()
            .filter(|name| !plain.is_known_format(draft, name));
        newer.fold(options.should_validate_formats(true), |options, name| options.with_format(name, |_| true))
    };
    // The linear-time engine has no look-around, which zod's patterns for e-mail addresses
    // and dates use. Those get the backtracking engine, on a budget.
    let linear = options().with_pattern_options(PatternOptions::regex().size_limit(size_limit));
    let compiled = linear.build(schema).or_else(|_| {
        let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000).size_limit(size_limit);
        options().with_pattern_options(patterns).build(schema)
    });
    compiled.map_err(|error| error.to_string())
}
