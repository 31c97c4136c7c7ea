//! Secrets, which the file only points to: with `NAME_env` at a variable, or with `NAME_file` at a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::diagnostic::{ConfigError, Diagnostic};
use super::table::{Entry, Table};
use super::values::{self, Environment};

const MAX_FILE_BYTES: u64 = 64 << 10;

/// A value that says where a secret is kept.
pub(crate) struct Secret<'a> {
    pub(crate) entry: Entry<'a>,
    is_in_file: bool,
}

impl<'a> Secret<'a> {
    /// The table's `NAME_env` or `NAME_file`.
    pub(crate) fn find(table: &Table<'a>, name: &str) -> Result<Option<Self>, ConfigError> {
        let (variable, file) = (table.get(&format!("{name}_env")), table.get(&format!("{name}_file")));
        if let Some(file) = file.filter(|_| variable.is_some()) {
            return Err(file.key_error(format!("both `{name}_env` and `{name}_file` are set"), "remove one"));
        }
        Ok(variable.or(file).map(|entry| Self { entry: entry.clone(), is_in_file: file.is_some() }))
    }

    /// `example` is a variable's name.
    pub(crate) fn required(table: &Table<'a>, name: &str, example: &str) -> Result<Self, ConfigError> {
        Self::find(table, name)?.ok_or_else(|| {
            let fix = format!(
                r#"add a line such as `{name}_env = "{example}"`, or name a file with `{name}_file`"#
            );
            table.error(format!("`{name}_env` is missing"), fix)
        })
    }

    /// The secret of `NAME_env` or `NAME_file`, if the table has either.
    pub(crate) fn optional<T>(
        table: &Table<'a>,
        name: &str,
        environment: Environment<'_>,
        parse: impl FnOnce(String) -> Result<T, Diagnostic>,
    ) -> Result<Option<T>, ConfigError> {
        Self::find(table, name)?.map(|secret| secret.parse(environment, parse)).transpose()
    }

    /// The values of the tables `NAME_env` and `NAME_file`.
    pub(crate) fn tables(table: &Table<'a>, name: &str) -> Result<Vec<Self>, ConfigError> {
        let mut secrets = Vec::new();
        for (suffix, is_in_file) in [("env", false), ("file", true)] {
            let inner = table.table(&format!("{name}_{suffix}"))?;
            secrets.extend(inner.entries().iter().map(|entry| Self { entry: entry.clone(), is_in_file }));
        }
        Ok(secrets)
    }

    /// The same kind of pointer, for one element of its list.
    pub(crate) fn element(&self, entry: Entry<'a>) -> Self {
        Self { entry, is_in_file: self.is_in_file }
    }

    /// Reads the secret. An error points at the line that names it.
    pub(crate) fn parse<T>(
        &self,
        environment: Environment<'_>,
        parse: impl FnOnce(String) -> Result<T, Diagnostic>,
    ) -> Result<T, ConfigError> {
        self.entry.parse(|name| parse(self.read(name, environment)?))
    }

    /// Like [`Self::parse`], for a caller that has a better line to point at. `name` is the entry's text.
    pub(crate) fn read(&self, name: &str, environment: Environment<'_>) -> Result<String, Diagnostic> {
        if self.is_in_file {
            read_file(&self.entry.folder().join(name))
        } else {
            values::variable(name, environment)
        }
    }
}

/// No message has the path, which may be the secret itself, pasted in the wrong place.
fn read_file(path: &Path) -> Result<String, Diagnostic> {
    let bytes = read_start(path).map_err(|error| {
        let fix = "give the path of a file that holds the secret; it starts from this file's folder";
        Diagnostic::new(format!("cannot read the secret's file: {error}"), fix)
    })?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let problem = match text.trim() {
        _ if bytes.len() as u64 > MAX_FILE_BYTES => "is larger than 64 KiB",
        secret if is_malformed || secret.contains('\0') => {
            "is neither UTF-8 nor UTF-16 with a byte order mark"
        }
        "" => "is empty",
        secret if secret.contains(['\n', '\r']) => "has more than one line",
        secret => return Ok(secret.into()),
    };
    Err(Diagnostic::new(format!("the secret's file {problem}"), "put the secret in it, and nothing else"))
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe could wait for ever, and a reload with it.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
