//! Bounds the memory and time that compiling a schema takes, which can be far more than the schema's own.

use std::collections::HashSet;

use serde_json::Value;

/// For the compiled keywords of one schema, and again for its regular expressions.
const MAX_BYTES: usize = 24 << 20;
/// A compiled keyword, less the copies of its path.
const KEYWORD_BYTES: usize = 256;

const MAX_REGEXES: usize = 1000;
/// A pattern's syntax tree takes thousands of times its text, where it names Unicode classes.
const MAX_PATTERN_BYTES: usize = 32 << 10;
/// For all of a schema's distinct patterns.
const MAX_TOTAL_PATTERN_BYTES: usize = 256 << 10;
/// For the bytes that are parsed to translate each use of a pattern.
const MAX_PARSED_BYTES: usize = 2 << 20;

/// How many times its own size a schema's references may copy of it.
const MAX_COPIES: usize = 3;

#[derive(Default)]
pub(crate) struct CompileCost<'a> {
    bytes: usize,
    patterns: HashSet<&'a str>,
    parsed_bytes: usize,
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
        if regexes > MAX_REGEXES
            || self.patterns().any(|pattern| pattern.len() > MAX_PATTERN_BYTES)
            || self.patterns().map(str::len).sum::<usize>() > MAX_TOTAL_PATTERN_BYTES
            || self.parsed_bytes > MAX_PARSED_BYTES
        {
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
                let named = value["patternProperties"].as_object().into_iter().flatten();
                for pattern in named.map(|(pattern, _)| pattern.as_str()).chain(value["pattern"].as_str()) {
                    self.patterns.insert(pattern);
                    self.parsed_bytes = self.parsed_bytes.saturating_add(parsed_bytes(pattern));
                }
                let id = value["$id"].as_str().or(value["id"].as_str()).map_or(0, str::len);
                fields.iter().for_each(|(key, field)| self.add(field, path_bytes + id + 1 + key.len()));
            }
            _ => {}
        }
    }
}

/// The translation goes through a pattern again for each of these escapes, and for each `\b` in a class.
fn parsed_bytes(pattern: &str) -> usize {
    let escapes: usize = [r"\c", r"\0", r"\k"].map(|escape| pattern.matches(escape).count()).iter().sum();
    let backspaces = pattern.split_once('[').map_or(0, |(_, rest)| rest.matches(r"\b").count());
    pattern.len().saturating_mul(1 + escapes + backspaces)
}

/// The bytes that references may still copy. Targets that lie inside each other are copied once for each level.
pub(crate) struct CopyBudget(usize);

impl CopyBudget {
    pub(crate) fn of(schema: &Value) -> Self {
        let mut unbounded = Self(usize::MAX);
        unbounded.spend(schema);
        Self((usize::MAX - unbounded.0).saturating_mul(MAX_COPIES))
    }

    /// Gives `None` if the value does not fit. What was counted stays spent, which bounds the counting too.
    pub(crate) fn spend(&mut self, value: &Value) -> Option<()> {
        self.take(size_of::<Value>() + value.as_str().map_or(0, str::len))?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.spend(item)),
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                self.take(key.len())?;
                self.spend(field)
            }),
            _ => Some(()),
        }
    }

    fn take(&mut self, bytes: usize) -> Option<()> {
        self.0 = self.0.checked_sub(bytes)?;
        Some(())
    }
}
