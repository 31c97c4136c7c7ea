//! JSON Schemas from tools and clients.

use std::fmt;
use std::sync::OnceLock;

use jsonschema::{PatternOptions, Validator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Digest;
use super::json::{MAX_DEPTH, is_too_deep};
use super::schema_cost::CompileCost;

const MAX_PROBLEMS: usize = 5;
const MAX_PROBLEM_CHARS: usize = 300;

/// A schema, compiled on first use.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    json: Value,
    #[serde(skip)]
    validator: OnceLock<Result<Validator, String>>,
    #[serde(skip)]
    digest: OnceLock<Digest>,
}

impl Schema {
    /// Wraps a schema without looking at it.
    pub fn new(json: Value) -> Self {
        Self { json, validator: OnceLock::new(), digest: OnceLock::new() }
    }

    /// The schema as its author wrote it.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// A digest that does not depend on the order of keys.
    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| Digest::of_json(self.json.clone()))
    }

    /// Why nothing can be checked against this schema, if that is so.
    pub fn defect(&self) -> Option<&str> {
        self.validator().as_ref().err().map(String::as_str)
    }

    /// Like [`Self::defect`], but keeps nothing. Most of a server's tools are never called.
    pub fn find_defect(&self) -> Option<String> {
        self.compile().err()
    }

    /// Checks a value, and says where it does not fit.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let validator =
            self.validator().as_ref().map_err(|defect| format!("the schema is unusable: {defect}"))?;
        if validator.is_valid(value) {
            return Ok(());
        }
        let problems = validator.iter_errors(value).take(MAX_PROBLEMS).map(|error| {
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

    fn validator(&self) -> &Result<Validator, String> {
        self.validator.get_or_init(|| self.compile())
    }

    fn compile(&self) -> Result<Validator, String> {
        if is_too_deep(&self.json) {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        let size_limit = CompileCost::of(&self.json).size_limit_per_regex()?;
        let options = || jsonschema::options().offline();
        // The linear-time engine has no look-around, which zod's patterns for e-mail addresses
        // and dates use. Those get the backtracking engine, on a budget.
        options()
            .with_pattern_options(PatternOptions::regex().size_limit(size_limit))
            .build(&self.json)
            .or_else(|_| {
                let patterns = PatternOptions::fancy_regex().backtrack_limit(100_000).size_limit(size_limit);
                options().with_pattern_options(patterns).build(&self.json)
            })
            .map_err(|error| error.to_string())
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.json, f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_misfit_is_named_by_its_path() {
        let schema = Schema::new(json!({"properties": {"amount": {"type": "integer"}}}));
        assert_eq!(
            schema.check(&json!({"amount": "5"})).unwrap_err(),
            r#"at /amount: "5" is not of type "integer""#
        );
    }

    #[test]
    fn a_remote_reference_is_a_defect() {
        assert!(Schema::new(json!({"$ref": "file:///etc/schema.json"})).defect().is_some());
    }

    #[test]
    fn patterns_with_look_around_are_enforced() {
        let schema = Schema::new(json!({"pattern": "^(?!\\.)[a-z.]+$"}));
        assert!(schema.check(&json!("a.b")).is_ok());
        assert!(schema.check(&json!(".ab")).is_err());
    }

    #[test]
    fn a_schema_that_refers_only_to_itself_does_not_overflow_the_stack() {
        let schema = Schema::new(json!({"allOf": [{"$ref": "#"}], "required": ["a"]}));
        assert!(schema.check(&json!({})).is_err());
    }
}
