//! Edits Codex's `config.toml`, and keeps the rest of the text as it is.

use std::path::Path;

use data_encoding::HEXLOWER;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::change::Change;
use super::json_file::Places;
use crate::exit::{Failure, Result};

pub(super) struct CodexConfig {
    change: Change,
    document: DocumentMut,
}

impl CodexConfig {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let change = Change::read(path)?;
        // The whole error would quote a line, which may have a secret in it.
        let document = change.text().parse().map_err(|error: toml_edit::TomlError| {
            let before = error.span().and_then(|span| change.text().get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            Failure::invalid(format_args!(
                "Codex cannot read {}: {} on line {line}",
                path.display(),
                error.message()
            ))
            .fix("mend the file, and run this again")
        })?;
        Ok(Self { change, document })
    }

    /// Codex skips a hook, and runs the tool, until its user has agreed to the hook. The user of `connect` just has.
    pub(super) fn set_trust(
        &mut self,
        hooks_file: &Path,
        hooks: &[(&str, Places, Option<Value>)],
    ) -> Result<()> {
        // Codex follows links in CODEX_HOME, but not in its default.
        let home = std::env::var_os("CODEX_HOME").and_then(|home| Path::new(&home).canonicalize().ok());
        let file = home.map_or_else(|| hooks_file.into(), |home| home.join("hooks.json"));
        for (event, places, handler) in hooks {
            let event = if *event == "PreToolUse" { "pre_tool_use" } else { "post_tool_use" };
            let key = |(group, index)| format!("{}:{event}:{group}:{index}", file.display());
            for place in places.before.iter().filter(|place| places.after != Some(**place)) {
                remove(self.document.as_table_mut(), &["hooks", "state", &key(*place)]);
            }
            if let Some((place, handler)) = places.after.zip(handler.as_ref()) {
                self.check_hooks_are_on()?;
                self.set(
                    &["hooks", "state"],
                    &key(place),
                    &json!({ "trusted_hash": trust_hash(event, handler) }),
                )?;
            }
        }
        Ok(())
    }

    /// Puts `wanted` in place of the entries that were written `earlier`.
    pub(super) fn set_servers(&mut self, earlier: &[String], wanted: &[(&str, Value)]) -> Result<()> {
        for name in earlier.iter().filter(|name| wanted.iter().all(|(kept, _)| kept != name)) {
            remove(self.document.as_table_mut(), &["mcp_servers", name]);
        }
        wanted.iter().try_for_each(|(name, server)| self.set(&["mcp_servers"], name, server))
    }

    pub(super) fn finish(self) -> Change {
        let (before, mut after) = (self.change.text(), self.document.to_string());
        if before.parse::<DocumentMut>().is_ok_and(|unedited| unedited.to_string() == after) {
            return self.change;
        }
        // toml_edit ends every line with a bare line feed, the last one too.
        if !before.is_empty() && !before.ends_with('\n') {
            after.truncate(after.trim_end_matches('\n').len());
        }
        if before.contains("\r\n") {
            after = after.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        self.change.to(&after)
    }

    fn check_hooks_are_on(&self) -> Result<()> {
        let switch = self.document.get("features").and_then(|features| features.get("hooks"));
        if switch.and_then(Item::as_bool) == Some(false) {
            let problem = format!("`features.hooks` in {} turns all hooks off", self.change.path.display());
            return Err(Failure::invalid(problem).fix("remove it"));
        }
        Ok(())
    }

    fn set(&mut self, parents: &[&str], name: &str, fields: &Value) -> Result<()> {
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for parent in parents {
            let mut implicit = Table::new();
            implicit.set_implicit(true);
            if !table.contains_key(parent) {
                table.insert(parent, Item::Table(implicit));
            }
            table = table.get_mut(parent).and_then(Item::as_table_like_mut).ok_or_else(|| {
                Failure::invalid(format_args!("`{parent}` in {} must be a table", self.change.path.display()))
            })?;
        }
        let mut entry = inline(fields).into_table();
        // The same place and the same comment, so that a second run changes nothing.
        if let Some(earlier) = table.get(name).and_then(Item::as_table) {
            entry.set_position(earlier.position());
            *entry.decor_mut() = earlier.decor().clone();
        }
        table.insert(name, Item::Table(entry));
        Ok(())
    }
}

/// A table that this leaves empty is not written, unless the file has a header for it.
fn remove(table: &mut dyn TableLike, path: &[&str]) {
    match path {
        [] => {}
        [name] => drop(table.remove(name)),
        [name, rest @ ..] => {
            if let Some(inner) = table.get_mut(name).and_then(Item::as_table_like_mut) {
                remove(inner, rest);
            }
        }
    }
}

fn inline(fields: &Value) -> toml_edit::InlineTable {
    let value = |value: &Value| value.as_str().map_or_else(|| inline(value).into(), toml_edit::Value::from);
    fields.as_object().into_iter().flatten().map(|(name, each)| (name.as_str(), value(each))).collect()
}

/// Codex hashes the hook, with its defaults filled in, as JSON with sorted keys.
fn trust_hash(event: &str, handler: &Value) -> String {
    let mut identity = json!({ "event_name": event, "hooks": [handler] });
    identity["hooks"][0]["async"] = false.into();
    identity.sort_all_objects();
    format!("sha256:{}", HEXLOWER.encode(&Sha256::digest(identity.to_string())))
}
