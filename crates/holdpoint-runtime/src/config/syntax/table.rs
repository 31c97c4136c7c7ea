//! Typed access to a TOML document, where every failure points at a line.
//!
//! Serde is not used because its messages quote the offending value, which may be a secret.

use std::ops::{Range, RangeInclusive};
use std::path::Path;

use holdpoint_core::Timestamp;
use serde_json::{Map, Number, Value};
use toml::de::{DeTable, DeValue};

use super::diagnostic::{ConfigError, Diagnostic, Location, suggest};
use super::source::Source;

/// A table, which is empty if the file leaves it out.
pub(crate) struct Table<'a> {
    source: &'a Source,
    /// Its dotted name, which is empty for the root.
    path: String,
    header: Range<usize>,
    /// In the file's order, so that the first mistake is the one reported.
    entries: Vec<Entry<'a>>,
}

/// A key with its value, or with one element of its array.
#[derive(Clone)]
pub(crate) struct Entry<'a> {
    source: &'a Source,
    pub(crate) key: &'a str,
    path: String,
    key_span: Range<usize>,
    value: &'a toml::Spanned<DeValue<'a>>,
}

impl<'a> Table<'a> {
    pub(crate) fn root(source: &'a Source, document: &'a DeTable<'a>) -> Self {
        Self::new(source, String::new(), 0..0, Some(document))
    }

    fn new(source: &'a Source, path: String, header: Range<usize>, table: Option<&'a DeTable<'a>>) -> Self {
        let entries = table.into_iter().flatten().map(|(key, value)| {
            let (key, key_span) = (key.get_ref().as_ref(), key.span());
            let path = if path.is_empty() { key.into() } else { format!("{path}.{key}") };
            Entry { source, key, path, key_span, value }
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.key_span.start);
        Self { source, path, header, entries }
    }

    pub(crate) fn entries(&self) -> &[Entry<'a>] {
        &self.entries
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub(crate) fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Entry<'a>) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.get(key).map(read).transpose()
    }

    pub(crate) fn parse<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, Diagnostic>,
    ) -> Result<Option<T>, ConfigError> {
        self.optional(key, |entry| entry.parse(parse))
    }

    pub(crate) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, ConfigError> {
        self.optional(key, |entry| entry.choice(choices))
    }

    pub(crate) fn count(&self, key: &str, least: u32) -> Result<Option<u32>, ConfigError> {
        self.optional(key, |entry| entry.count(least))
    }

    /// The elements of an array that may be left out, and is written like `example`.
    pub(crate) fn elements(&self, key: &str, example: &str) -> Result<Vec<Entry<'a>>, ConfigError> {
        Ok(self.optional(key, |entry| entry.elements(example))?.unwrap_or_default())
    }

    pub(crate) fn required(&self, key: &str, example: &str) -> Result<&Entry<'a>, ConfigError> {
        self.get(key).ok_or_else(|| {
            self.error(format!("`{key}` is missing"), format!("add a line such as `{key} = {example}`"))
        })
    }

    pub(crate) fn table(&self, key: &str) -> Result<Self, ConfigError> {
        self.get(key).map_or_else(|| Ok(Self::new(self.source, key.into(), 0..0, None)), Entry::table)
    }

    pub(crate) fn json(&self) -> Result<Map<String, Value>, ConfigError> {
        self.entries.iter().map(|entry| Ok((entry.key.into(), entry.json()?))).collect()
    }

    pub(crate) fn allow_only(&self, keys: &[&str]) -> Result<(), ConfigError> {
        let Some(unknown) = self.entries.iter().find(|entry| !keys.contains(&entry.key)) else {
            return Ok(());
        };
        let place =
            if self.path.is_empty() { "at the top level".into() } else { format!("in `{}`", self.path) };
        Err(unknown.key_error(format!("unknown key `{}` {place}", unknown.key), suggest(unknown.key, keys)))
    }

    pub(crate) fn error(&self, problem: impl AsRef<str>, fix: impl AsRef<str>) -> ConfigError {
        Diagnostic::new(problem, fix).at(self.source.locate(self.header.clone())).into()
    }
}

impl<'a> Entry<'a> {
    pub(crate) fn table(&self) -> Result<Table<'a>, ConfigError> {
        let table = self.value.get_ref().as_table();
        let table = table.ok_or_else(|| self.mismatch("a table", "put its keys under a `[header]`"))?;
        // A table that only a longer header implies has no span of its own.
        let header = Some(self.value.span()).filter(|span| !span.is_empty()).unwrap_or(self.key_span.clone());
        Ok(Table::new(self.source, self.path.clone(), header, Some(table)))
    }

    /// The elements of an array, which is written like `example`.
    pub(crate) fn elements(&self, example: &str) -> Result<Vec<Self>, ConfigError> {
        let array = self.value.get_ref().as_array();
        let array = array.ok_or_else(|| self.mismatch("an array", &format!("write it like `{example}`")))?;
        Ok(array.iter().map(|value| Self { value, ..self.clone() }).collect())
    }

    /// The elements of an array, or else the value itself.
    pub(crate) fn one_or_many(&self) -> Vec<Self> {
        self.elements("").unwrap_or_else(|_| vec![self.clone()])
    }

    /// The folder from which a path in it starts.
    pub(super) fn folder(&self) -> &'a Path {
        self.source.folder()
    }

    pub(crate) fn is_table(&self) -> bool {
        self.value.get_ref().is_table()
    }

    pub(crate) fn json(&self) -> Result<Value, ConfigError> {
        let json = match self.value.get_ref() {
            DeValue::String(text) => Some(text.as_ref().into()),
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Integer(whole) => {
                i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(Value::from)
            }
            DeValue::Float(float) => float.as_str().parse().ok().and_then(Number::from_f64).map(Value::from),
            DeValue::Array(_) => Some(self.one_or_many().iter().map(Self::json).collect::<Result<_, _>>()?),
            DeValue::Table(_) => Some(self.table()?.json()?.into()),
            DeValue::Datetime(_) => None,
        };
        json.ok_or_else(|| self.error("JSON has no such value", "write it as text in quotes"))
    }

    /// A time with its offset, with or without quotes.
    pub(crate) fn instant(&self) -> Result<Timestamp, ConfigError> {
        let value = self.value.get_ref();
        let text = value.as_datetime().map(ToString::to_string).or_else(|| value.as_str().map(String::from));
        let time = text.and_then(|text| text.trim().parse::<jiff::Timestamp>().ok());
        let fix = "write it like 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00";
        time.map(|time| Timestamp(time.as_millisecond()))
            .ok_or_else(|| self.error("expected a time with its offset from UTC", fix))
    }

    pub(crate) fn flag(&self) -> Result<bool, ConfigError> {
        let flag = self.value.get_ref().as_bool();
        flag.ok_or_else(|| self.mismatch("a boolean", "write `true` or `false`, without quotes"))
    }

    pub(crate) fn text(&self) -> Result<&'a str, ConfigError> {
        self.value.get_ref().as_str().ok_or_else(|| self.mismatch("a string", "write it as text in quotes"))
    }

    pub(crate) fn string(&self) -> Result<String, ConfigError> {
        self.text().map(String::from)
    }

    pub(crate) fn parse<T>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, Diagnostic>,
    ) -> Result<T, ConfigError> {
        let locate = |diagnostic: Diagnostic| diagnostic.at(self.source.locate(self.value.span())).into();
        match self.value.get_ref().as_integer() {
            // The parser's advice, such as to add a unit, is more useful than a bare type error.
            Some(number) => {
                parse(number.as_str()).map_err(locate).and_then(|value| self.text().map(|_| value))
            }
            None => parse(self.text()?).map_err(locate),
        }
    }

    pub(crate) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, ConfigError> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| *name == text).map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.error(format!("unknown value for `{}`", self.key), suggest(text, &names))
        })
    }

    pub(crate) fn count(&self, least: u32) -> Result<u32, ConfigError> {
        let integer = self.value.get_ref().as_integer();
        let integer =
            integer.ok_or_else(|| self.mismatch("a whole number", "write digits only, without quotes"))?;
        let count = u32::from_str_radix(integer.as_str(), integer.radix()).ok();
        count.filter(|&count| count >= least).ok_or_else(|| self.out_of_range(least.into()..=u32::MAX.into()))
    }

    pub(crate) fn number(&self, range: RangeInclusive<f64>) -> Result<f64, ConfigError> {
        let number = match self.value.get_ref() {
            DeValue::Float(float) => float.as_str().parse().ok(),
            DeValue::Integer(whole) => i32::from_str_radix(whole.as_str(), whole.radix()).ok().map(f64::from),
            _ => return Err(self.mismatch("a number", "write it like 0.5, without quotes")),
        };
        number.filter(|number| range.contains(number)).ok_or_else(|| self.out_of_range(range))
    }

    /// The key as the name of a provider, server or agent, each of which appears in patterns and URLs.
    pub(crate) fn name(&self) -> Result<String, ConfigError> {
        if self.key.is_empty() || !self.key.chars().all(is_name_character) {
            let problem = format!("`{}` cannot be used as a name", self.key);
            return Err(self.key_error(problem, "use only letters, digits, `_`, `-` and `.`"));
        }
        Ok(self.key.into())
    }

    /// Where its value starts in the text.
    pub(crate) fn offset(&self) -> usize {
        self.value.span().start
    }

    pub(crate) fn key_location(&self) -> Location {
        self.source.locate_public(self.key_span.clone())
    }

    /// The place of a value that is known to be no secret.
    pub(crate) fn public_location(&self) -> Location {
        self.source.locate_public(self.value.span())
    }

    pub(crate) fn error(&self, problem: impl AsRef<str>, fix: impl AsRef<str>) -> ConfigError {
        Diagnostic::new(problem, fix).at(self.source.locate(self.value.span())).into()
    }

    /// Like [`Self::error`], for a value that is known to be no secret.
    pub(crate) fn public_error(&self, problem: impl AsRef<str>, fix: impl AsRef<str>) -> ConfigError {
        Diagnostic::new(problem, fix).at(self.public_location()).into()
    }

    pub(crate) fn key_error(&self, problem: impl AsRef<str>, fix: impl AsRef<str>) -> ConfigError {
        Diagnostic::new(problem, fix).at(self.key_location()).into()
    }

    fn mismatch(&self, expected: &str, fix: &str) -> ConfigError {
        let found = self.value.get_ref().type_str();
        self.error(format!("expected {expected} for `{}`, found {found}", self.path), fix)
    }

    fn out_of_range(&self, range: RangeInclusive<f64>) -> ConfigError {
        let fix = format!("use a number from {} to {}", range.start(), range.end());
        self.error(format!("`{}` is out of range", self.key), fix)
    }
}

pub(crate) fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}
