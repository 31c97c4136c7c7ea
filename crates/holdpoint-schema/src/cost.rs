//! Bounds the memory that compiling a schema takes, which can be far more than the schema's own.

use std::collections::HashSet;

use serde_json::Value;

/// For the compiled keywords of one schema, and again for its regular expressions.
const MAX_BYTES: usize = 24 << 20;
/// A compiled keyword, less the copies of its path.
const KEYWORD_BYTES: usize = 256;

const MAX_REGEXES: usize = 1000;
/// A pattern's syntax tree takes thousands of times its text, where it names Unicode classes.
const MAX_PATTERN_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct CompileCost<'a> {
    bytes: usize,
    patterns: HashSet<&'a str>,
}

impl<'a> CompileCost<'a> {
    pub(crate) fn of(schema: &'a Value) -> Self {
        let mut cost = Self::default();
        cost.add(schema, 0);
        cost
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = &'a str> {
        self.patterns.iter().copied()
    }

    /// Fails, with the reason, if the schema is too large to compile at all.
    pub(crate) fn size_limit_per_regex(&self) -> Result<usize, String> {
        // The text on each side of a look-around is compiled by itself.
        let parts = |pattern: &&str| {
            1 + 2 * ["(?=", "(?!", "(?<"].map(|start| pattern.matches(start).count()).iter().sum::<usize>()
        };
        let regexes: usize = self.patterns.iter().map(parts).sum();
        if regexes > MAX_REGEXES || self.patterns.iter().any(|pattern| pattern.len() > MAX_PATTERN_BYTES) {
            return Err("its patterns are too many or too long".into());
        }
        if self.bytes > MAX_BYTES {
            return Err("it is too large to compile".into());
        }
        // Each is compiled forwards and backwards.
        Ok(MAX_BYTES / 2 / regexes.max(1))
    }

    /// Each keyword keeps its whole path, and the `$id` that it is under.
    fn add(&mut self, value: &'a Value, path_bytes: usize) {
        self.bytes = self.bytes.saturating_add(KEYWORD_BYTES + 2 * path_bytes);
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add(item, path_bytes + 2)),
            Value::Object(fields) => {
                self.patterns.extend(value["pattern"].as_str());
                let named = value["patternProperties"].as_object().into_iter().flatten();
                self.patterns.extend(named.map(|(pattern, _)| pattern.as_str()));
                let id = value["$id"].as_str().or(value["id"].as_str()).map_or(0, str::len);
                fields.iter().for_each(|(key, field)| self.add(field, path_bytes + id + 1 + key.len()));
            }
            _ => {}
        }
    }
}
