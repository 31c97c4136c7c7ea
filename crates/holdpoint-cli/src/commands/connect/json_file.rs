//! Edits an agent's JSON settings, and keeps the rest of the text as it is.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde_json::{Value, json};

use super::change::Change;
use crate::exit::{Failure, Result};

/// What a file may have beyond JSON.
pub(super) struct Syntax {
    pub(super) options: ParseOptions,
    pub(super) allows_bom: bool,
}

impl Syntax {
    pub(super) fn loose() -> Self {
        let options = ParseOptions { allow_comments: true, allow_trailing_commas: true, ..strict() };
        Self { options, allows_bom: true }
    }
}

pub(super) fn strict() -> ParseOptions {
    ParseOptions {
        allow_comments: false,
        allow_loose_object_property_names: false,
        allow_trailing_commas: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

/// Where a hook stands among those of its event: the index of its group, and its own in that.
pub(super) type Place = (usize, usize);

/// Where our hook was, and where it is now.
pub(super) struct Places {
    pub(super) before: Vec<Place>,
    pub(super) after: Option<Place>,
}

pub(super) struct JsonFile {
    change: Change,
    root: CstRootNode,
    top: CstObject,
}

impl JsonFile {
    pub(super) fn open(path: &Path, reader: &str, syntax: Syntax) -> Result<Self> {
        let change = Change::read(path)?;
        let unreadable = |cause: &dyn std::fmt::Display| {
            Failure::invalid(format_args!("{reader} cannot read {}: {cause}", path.display()))
                .fix("mend the file, and run this again")
        };
        if change.has_bom() && !syntax.allows_bom {
            return Err(unreadable(&"it begins with a byte order mark"));
        }
        // The tree takes comments whatever its options say.
        parse_to_ast(change.text(), &CollectOptions::default(), &syntax.options)
            .map_err(|error| unreadable(&error))?;
        let root = CstRootNode::parse(change.text(), &syntax.options).map_err(|error| unreadable(&error))?;
        let top = root.object_value_or_create().ok_or_else(|| unreadable(&"it is not a JSON object"))?;
        Ok(Self { change, root, top })
    }

    pub(super) fn path(&self) -> &Path {
        &self.change.path
    }

    pub(super) fn value(&self) -> Value {
        self.top.to_serde_value().unwrap_or_default()
    }

    /// Leaves `handler` as our only hook for this event, for all tools. With none, it removes ours.
    pub(super) fn set_hook(
        &self,
        event: &str,
        handler: Option<&Value>,
        is_ours: impl Fn(&str) -> bool,
    ) -> Result<Places> {
        let mut places = Places { before: Vec::new(), after: None };
        if handler.is_none() && !self.value()["hooks"][event].is_array() {
            return Ok(places);
        }
        let hooks = self.section("hooks")?;
        let groups = hooks.array_value_or_create(event).ok_or_else(|| self.misshapen(event, "a list"))?;
        let wanted = handler.map(|handler| json!({ "hooks": [handler] }));
        for (index, group) in groups.elements().into_iter().enumerate() {
            let Some(handlers) = group.as_object().and_then(|group| group.array_value("hooks")) else {
                continue;
            };
            let is_our = |node: &CstNode| {
                node.to_serde_value().is_some_and(|it| it["command"].as_str().is_some_and(&is_ours))
            };
            let (ours, others): (Vec<_>, Vec<_>) = handlers.elements().into_iter().partition(is_our);
            places.before.extend(ours.iter().filter_map(|node| Some((index, node.element_index()?))));
            match &wanted {
                _ if ours.is_empty() => {}
                _ if !others.is_empty() => ours.into_iter().for_each(CstNode::remove),
                // Codex knows the hooks that it trusts by their places, so the user's own should keep theirs.
                Some(wanted) if places.after.is_none() => {
                    places.after = group.element_index().map(|index| (index, 0));
                    if let Some(group) =
                        group.as_object().filter(|it| it.to_serde_value().as_ref() != Some(wanted))
                    {
                        group.replace_with(input(wanted));
                    }
                }
                _ => group.remove(),
            }
        }
        if let Some(wanted) = wanted.filter(|_| places.after.is_none()) {
            places.after = groups.append(input(&wanted)).element_index().map(|index| (index, 0));
        }
        if !places.before.is_empty() {
            remove_if_empty(&hooks, event);
            remove_if_empty(&self.top, "hooks");
        }
        Ok(places)
    }

    /// Puts `wanted` in place of the entries that were written `earlier`.
    pub(super) fn set_servers(
        &self,
        section: &str,
        earlier: &[String],
        wanted: &[(&str, Value)],
    ) -> Result<()> {
        let servers = self.section(section)?;
        for name in earlier.iter().filter(|name| wanted.iter().all(|(kept, _)| kept != name)) {
            servers.get(name).into_iter().for_each(|entry| entry.remove());
        }
        for (name, server) in wanted {
            match servers.get(name) {
                Some(entry) if entry.to_serde_value().as_ref() == Some(server) => {}
                Some(entry) => entry.set_value(input(server)),
                None => drop(servers.append(name, input(server))),
            }
        }
        remove_if_empty(&self.top, section);
        Ok(())
    }

    pub(super) fn finish(self) -> Change {
        self.change.to(&self.root.to_string())
    }

    fn section(&self, name: &str) -> Result<CstObject> {
        // We would edit the first, and the agent would read the last.
        if self.top.properties().iter().filter(|each| each.decoded_name().as_deref() == Some(name)).count()
            > 1
        {
            return Err(self.misshapen(name, "given only once"));
        }
        self.top.object_value_or_create(name).ok_or_else(|| self.misshapen(name, "an object"))
    }

    fn misshapen(&self, name: &str, shape: &str) -> Failure {
        Failure::invalid(format_args!("`{name}` in {} must be {shape}", self.path().display()))
    }
}

/// One that has a comment in it stays.
fn remove_if_empty(parent: &CstObject, name: &str) {
    let is_empty =
        |value: CstNode| value.to_string().chars().all(|each| "{}[]".contains(each) || each.is_whitespace());
    if let Some(property) = parent.get(name).filter(|property| property.value().is_some_and(is_empty)) {
        property.remove();
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}
