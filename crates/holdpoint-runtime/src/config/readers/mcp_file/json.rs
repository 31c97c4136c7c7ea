//! Typed access to JSON with comments, where every failure points at a line and shows no value.

use std::collections::HashSet;
use std::ops::Range;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{ParseOptions, parse_to_ast};

use crate::config::syntax::{ConfigError, Diagnostic, Location, Source, paste_fix};

/// What VS Code takes. The parser's other liberties would let a slip pass for something else.
const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_bare_decimal_point_numbers: false,
    allow_extended_string_escapes: false,
    allow_hexadecimal_numbers: false,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_non_finite_numbers: false,
    allow_single_quoted_strings: false,
    allow_unary_plus_numbers: false,
};

/// A key with its value, or with one element of its array. The root has an empty key.
#[derive(Clone)]
pub(super) struct Field<'a> {
    source: &'a Source,
    pub(super) key: &'a str,
    key_span: Range<usize>,
    value: &'a Value<'a>,
}

pub(super) fn parse(source: &Source) -> Result<Value<'_>, ConfigError> {
    let parsed = parse_to_ast(source.text(), &Default::default(), &DIALECT).map_err(|error| {
        let span = error.range().start..error.range().end;
        let line = source.line_at(span.start);
        let fix = paste_fix(line).unwrap_or(if line.contains('\\') {
            r#"double each backslash, as in "C:\\tools""#
        } else {
            "put text in double quotes, and check the commas and brackets on this line and the one before"
        });
        let problem = format!("invalid JSON: {}", error.kind().to_string().to_lowercase());
        Diagnostic::new(problem, fix).at(source.locate_masked(span))
    })?;
    let empty = || Diagnostic::new("the file is empty", "fill it in").at(source.locate_masked(0..0)).into();
    parsed.value.ok_or_else(empty)
}

impl<'a> Field<'a> {
    pub(super) fn root(source: &'a Source, value: &'a Value<'a>) -> Self {
        Self { source, key: "", key_span: 0..0, value }
    }

    /// The fields of an object, less those that are `null`.
    pub(super) fn fields(&self) -> Result<Vec<Self>, ConfigError> {
        let object = self.value.as_object().ok_or_else(|| self.mismatch("an object", "{ … }"))?;
        let (mut fields, mut keys) = (Vec::new(), HashSet::new());
        for property in &object.properties {
            let (key, key_span) = (property.name.as_str(), property.name.start()..property.name.end());
            let field = Self { source: self.source, key, key_span, value: &property.value };
            if !keys.insert(key) {
                return Err(
                    field.error("this key is set twice in one object", "remove one, or merge the two")
                );
            }
            fields.extend(field.value.as_null_keyword().is_none().then_some(field));
        }
        Ok(fields)
    }

    pub(super) fn elements(&self) -> Result<Vec<Self>, ConfigError> {
        let array = self.value.as_array().ok_or_else(|| self.mismatch("an array", "[ … ]"))?;
        Ok(array.elements.iter().map(|value| Self { value, ..self.clone() }).collect())
    }

    /// A port or a switch is often written without quotes.
    pub(super) fn text(&self) -> Result<&'a str, ConfigError> {
        match self.value {
            Value::StringLit(text) => Ok(&text.value),
            Value::NumberLit(number) => Ok(number.value),
            Value::BooleanLit(flag) => Ok(if flag.value { "true" } else { "false" }),
            _ => Err(self.mismatch("a string", "\" … \"")),
        }
    }

    pub(super) fn flag(&self) -> Result<bool, ConfigError> {
        self.text()?.parse().map_err(|_| self.mismatch("a boolean", "true"))
    }

    /// Whether it is `false` or `[]`.
    pub(super) fn is_off(&self) -> bool {
        self.flag().is_ok_and(|flag| !flag) || self.elements().is_ok_and(|elements| elements.is_empty())
    }

    /// The place of a key that is known to be no secret.
    pub(super) fn key_location(&self) -> Location {
        self.source.reveal(self.source.locate_masked(self.key_span.clone()), self.key_span.start)
    }

    pub(super) fn key_error(&self, problem: impl AsRef<str>, fix: impl AsRef<str>) -> ConfigError {
        Diagnostic::new(problem, fix).at(self.key_location()).into()
    }

    pub(super) fn error(&self, problem: impl AsRef<str>, fix: impl AsRef<str>) -> ConfigError {
        self.blame(Diagnostic::new(problem, fix))
    }

    pub(super) fn blame(&self, diagnostic: Diagnostic) -> ConfigError {
        diagnostic.at(self.source.locate_masked(self.value.start()..self.value.end())).into()
    }

    fn mismatch(&self, expected: &str, form: &str) -> ConfigError {
        self.error(format!("expected {expected} here"), format!("write it like `{form}`"))
    }
}
