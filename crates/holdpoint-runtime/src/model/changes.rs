//! The changes that a request needed to suit its provider, for the operator to see.

use std::collections::HashMap;

use holdpoint_core::Toolbox;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tool_lists::ToolList;
use crate::config::Quirk;

const MAX_NAMED_TOOLS: usize = 10;

const RENAMED: &str = "arguments_renamed";
const SIMPLIFIED: &str = "tool_simplified";
const LEFT_OUT: &str = "tool_left_out";

/// One way in which a request was changed to suit its provider. No model sees it.
#[derive(Debug, Serialize, Deserialize)]
pub struct RequestChange {
    /// One of a few fixed names, such as `tool_left_out`.
    pub kind: String,
    /// The tools that it touched, as `server/tool`. A long list is cut short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// The refusal that led to it, unless it was remembered from an earlier request. It holds no secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl RequestChange {
    /// Those that are kept in a reply's `native`.
    pub fn all_in(native: Option<&Value>) -> Vec<Self> {
        native.and_then(|native| Vec::deserialize(native.get("changes")?).ok()).unwrap_or_default()
    }
}

/// The refusal that led to each kind of change in one request.
#[derive(Default)]
pub(super) struct Causes(HashMap<String, String>);

impl Causes {
    pub(super) fn add_quirk(&mut self, quirk: Quirk, cause: String) {
        self.0.insert(name_of(quirk), cause);
    }

    pub(super) fn add_mending(&mut self, before: &ToolList, after: &ToolList, cause: String) {
        let kind = if after.sent.len() < before.sent.len() {
            LEFT_OUT
        } else if after.mending.simplified.len() > before.mending.simplified.len() {
            SIMPLIFIED
        } else {
            RENAMED
        };
        self.0.insert(kind.into(), cause);
    }

    /// Every change in a request that was sent with these quirks and tools.
    pub(super) fn explain(
        mut self,
        quirks: Vec<Quirk>,
        list: &ToolList,
        toolbox: &Toolbox,
    ) -> Vec<RequestChange> {
        let kind_of = |alias: &String| match &list.mending {
            mending if mending.left_out.contains(alias) => Some(LEFT_OUT),
            mending if mending.simplified.contains(alias) => Some(SIMPLIFIED),
            _ => list.argument_names.contains_key(alias).then_some(RENAMED),
        };
        let of_tools = [RENAMED, SIMPLIFIED, LEFT_OUT].into_iter().filter_map(|kind| {
            let tools = toolbox.tools().iter().filter(|tool| kind_of(&tool.alias) == Some(kind));
            let names =
                tools.take(MAX_NAMED_TOOLS).map(|tool| format!("{:.64}/{:.128}", tool.label, tool.spec.name));
            Some((kind.to_owned(), names.collect::<Vec<_>>())).filter(|(_, names)| !names.is_empty())
        });
        let all = quirks.into_iter().map(|quirk| (name_of(quirk), Vec::new())).chain(of_tools);
        all.map(|(kind, tools)| RequestChange { cause: self.0.remove(&kind), kind, tools }).collect()
    }
}

fn name_of(quirk: Quirk) -> String {
    json!(quirk).as_str().unwrap_or_default().into()
}
