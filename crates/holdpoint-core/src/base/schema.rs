//! JSON Schemas from tools and clients.

use std::fmt;
use std::sync::OnceLock;

use holdpoint_schema::{Validator, in_draft_2020};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Digest;
use super::json::{MAX_DEPTH, is_too_deep};

/// A schema, compiled on first use.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    json: Value,
    /// `None` inside if it is `json` itself.
    #[serde(skip)]
    understood: OnceLock<Option<Box<Value>>>,
    #[serde(skip)]
    validator: OnceLock<Result<Validator, String>>,
    #[serde(skip)]
    digest: OnceLock<Digest>,
}

impl Schema {
    /// Wraps a schema without looking at it.
    pub fn new(json: Value) -> Self {
        Self { json, understood: OnceLock::new(), validator: OnceLock::new(), digest: OnceLock::new() }
    }

    /// The schema as its author wrote it.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// The schema as its author meant it, in draft 2020-12. Whatever looks at its keywords reads this.
    pub fn understood(&self) -> &Value {
        let read = || in_draft_2020(Some(&self.json).filter(|json| !is_too_deep(json))?).map(Box::new);
        self.understood.get_or_init(read).as_deref().unwrap_or(&self.json)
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

    /// Each keyword that is not checked, with the reason. It keeps nothing either.
    pub fn find_skipped(&self) -> Vec<String> {
        self.compile().map(|validator| skipped(&validator).collect()).unwrap_or_default()
    }

    /// A defect, or else a keyword that is not checked. It is an error to those who can correct the schema.
    pub fn mistake(&self) -> Option<String> {
        self.validator()
            .as_ref()
            .map_or_else(|defect| Some(defect.clone()), |validator| skipped(validator).next())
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

fn skipped(validator: &Validator) -> impl Iterator<Item = String> {
    validator.skipped().map(|(pointer, reason)| format!("`{pointer:.200}` {reason}"))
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
    fn a_schema_is_stored_and_digested_as_it_was_written() {
        let written = json!({"type": "string", "nullable": true});
        let schema = Schema::new(written.clone());
        assert_eq!(*schema.understood(), json!({"type": ["string", "null"]}));
        assert_eq!((json!(schema), schema.digest()), (written.clone(), Digest::of_json(written)));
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
