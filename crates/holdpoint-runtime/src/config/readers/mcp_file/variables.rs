//! The `${…}` of these files, and the `.env` files that they name.

use std::collections::BTreeMap;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use crate::config::syntax::{ConfigError, Diagnostic, Environment, Secret, Source, values};

pub(super) struct Variables<'a> {
    pub(super) environment: Environment<'a>,
    /// The name of the variable or the file that stands for each input.
    pub(super) inputs: BTreeMap<&'a str, (&'a str, Secret<'a>)>,
    pub(super) workspace: PathBuf,
}

impl Variables<'_> {
    /// Leaves alone what looks meant for the program itself: shell syntax, and a bare name that `is_own`.
    pub(super) fn expand(&self, text: &str, is_own: &dyn Fn(&str) -> bool) -> Result<String, Diagnostic> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${")
            && let Some((reference, after)) = after.split_once('}')
        {
            let value = if is_own(reference) { None } else { self.value(reference)? };
            expanded += before;
            expanded += &value.unwrap_or_else(|| format!("${{{reference}}}"));
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn value(&self, reference: &str) -> Result<Option<String>, Diagnostic> {
        let lossy = |path: &Path| path.to_string_lossy().into_owned();
        Ok(Some(match (reference, reference.split_once(':')) {
            ("workspaceFolder" | "workspaceRoot", _) => lossy(&self.workspace),
            ("workspaceFolderBasename", _) => lossy(self.workspace.file_name().unwrap_or_default().as_ref()),
            ("userHome", _) => home(self.environment)?,
            ("pathSeparator" | "/", _) => MAIN_SEPARATOR_STR.into(),
            (_, Some(("env", name))) => self.variable(name)?,
            (_, Some(("input", id))) => self.input(id)?,
            (_, Some((kind @ ("command" | "config" | "workspaceFolder"), _))) => {
                let problem = format!("`${{{kind}:…}}` has a value only inside an editor");
                return Err(Diagnostic::new(problem, "write the value, or use `${env:NAME}`"));
            }
            (_, Some((name, rest)))
                if let (true, Some(default)) = (is_name(name), rest.strip_prefix('-')) =>
            {
                (self.environment)(name).unwrap_or_else(|| default.into())
            }
            (name, None) if is_name(name) => self.variable(name)?,
            _ => return Ok(None),
        }))
    }

    fn variable(&self, name: &str) -> Result<String, Diagnostic> {
        values::variable(name, self.environment)
    }

    fn input(&self, id: &str) -> Result<String, Diagnostic> {
        let (name, secret) = self.inputs.get(id).ok_or_else(|| {
            let fix = format!(
                r#"add `inputs_env = {{ "{id}" = "SOME_VARIABLE" }}` to this file's `[[mcp_files]]`"#
            );
            Diagnostic::new(format!("Holdpoint cannot prompt for the input `{id}`"), fix)
        })?;
        secret.read(name, self.environment)
    }
}

pub(super) fn home(environment: Environment<'_>) -> Result<String, Diagnostic> {
    environment("USERPROFILE")
        .filter(|_| cfg!(windows))
        .map_or_else(|| values::variable("HOME", environment), Ok)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Reads lines of `NAME=value`, with comments, quotes and `export`. Nothing in them is expanded.
pub(super) fn read_env_file(source: &Source) -> Result<Vec<(String, String)>, ConfigError> {
    let (mut settings, mut end) = (Vec::new(), 0);
    for line in source.text().split_inclusive('\n') {
        let span = end..end + line.trim_end().len();
        end += line.len();
        if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            let fix = "write each setting on one line, as `NAME=value` or `NAME=\"value\"`";
            let error = || Diagnostic::new("this line is not a setting", fix).at(source.locate_masked(span));
            settings.push(setting(line.trim()).ok_or_else(error)?);
        }
    }
    Ok(settings)
}

fn setting(line: &str) -> Option<(String, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let (name, value) = (name.trim(), value.trim_start());
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (quoted, rest) = value[1..].split_once(quote)?;
            rest.trim_start().chars().next().is_none_or(|c| c == '#').then_some(())?;
            if quote == '"' { quoted.replace(r"\n", "\n") } else { quoted.into() }
        }
        _ => value.split(" #").next()?.trim_end().into(),
    };
    is_name(name).then(|| (name.into(), value))
}
