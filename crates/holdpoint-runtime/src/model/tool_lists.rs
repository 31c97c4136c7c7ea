//! Tool lists as they are sent. They are the bulk of most requests, and seldom change.

use std::sync::Arc;

use holdpoint_core::{Pinned, Toolbox};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::schema;
use crate::base::limits::Cache;

const MAX_CACHED_BYTES: u64 = 8 << 20;

/// The JSON of a toolbox, or `None` if it has nothing to offer.
pub(super) type ToolList = Option<Arc<RawValue>>;

/// A tool, with its schema fitted to what providers accept.
#[derive(Serialize)]
pub(super) struct Definition<'a> {
    pub(super) name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<&'a str>,
    pub(super) parameters: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) strict: Option<bool>,
}

pub(super) struct ToolLists {
    write: fn(Definition<'_>) -> Value,
    lists: Cache<ToolList>,
}

impl ToolLists {
    pub(super) fn new(write: fn(Definition<'_>) -> Value) -> Self {
        Self { write, lists: Cache::new(MAX_CACHED_BYTES) }
    }

    pub(super) fn get(&self, toolbox: &Pinned<Toolbox>) -> ToolList {
        if let Some(list) = self.lists.get(toolbox.digest()) {
            return list;
        }
        let tools: Vec<_> = definitions(toolbox).map(self.write).collect();
        let list: ToolList =
            (!tools.is_empty()).then(|| to_raw_value(&tools).expect("a schema has only string keys").into());
        self.lists.insert(toolbox.digest(), list.clone(), list.as_ref().map_or(0, |list| list.get().len()));
        list
    }
}

fn definitions(toolbox: &Toolbox) -> impl Iterator<Item = Definition<'_>> {
    toolbox.tools().iter().filter_map(|tool| {
        let spec = &tool.spec;
        let Some(parameters) = schema::adapt(spec.schema.json()) else {
            tracing::warn!(
                server = ?tool.label,
                tool = ?spec.name,
                "a tool is left out, because its schema does not describe an object"
            );
            return None;
        };
        let description = spec.description.as_deref();
        Some(Definition { name: &tool.alias, description, parameters, strict: spec.strict })
    })
}
