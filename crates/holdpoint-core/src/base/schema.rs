//! JSON Schemas from tools and clients.

use std::fmt;
use std::sync::OnceLock;

use holdpoint_schema::Validator;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Digest;
use super::json::{MAX_DEPTH, is_too_deep};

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
        self.validator().as_ref().map_err(|defect| format!("the schema is unusable: {defect}"))?.check(value)
    }

    fn validator(&self) -> &Result<Validator, String> {
        self.validator.get_or_init(|| self.compile())
    }

    fn compile(&self) -> Result<Validator, String> {
        if is_too_deep(&self.json) {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        Validator::new(&self.json)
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
