//! Tool lists as they are sent. They are the bulk of most requests, and seldom change.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use holdpoint_core::{Digest, ModelRequest, Tool, ToolChoice, Toolbox};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::argument_names::ArgumentNames;
use super::tool_refusals::ToolRefusal;
use super::{schema, simple_schema};
use crate::base::limits::Cache;

const MAX_CACHED_BYTES: u64 = 8 << 20;

/// Most providers name one tool in each refusal. After this many, all are simplified at once.
const MAX_SIMPLIFIED_ONE_BY_ONE: usize = 4;
/// If it refuses more tools than this even in their simple form, the fault is not in their definitions.
const MAX_LEFT_OUT: usize = 16;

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

/// What is done to a toolbox to suit a provider. The names are the tools' aliases.
#[derive(Clone, Default)]
pub(super) struct Mending {
    renames_arguments: bool,
    pub(super) simplified: BTreeSet<String>,
    pub(super) left_out: BTreeSet<String>,
}

/// A toolbox as one model is sent it.
#[derive(Default)]
pub(super) struct ToolList {
    json: Option<Box<RawValue>>,
    /// The aliases of the tools in it.
    pub(super) sent: Vec<String>,
    pub(super) mending: Mending,
    /// By the alias of each tool that has any.
    pub(super) argument_names: HashMap<String, ArgumentNames>,
}

impl ToolList {
    /// `None` if it has nothing to offer.
    pub(super) fn json(&self) -> Option<&RawValue> {
        self.json.as_deref()
    }

    fn size(&self) -> usize {
        let names = self.argument_names.values().map(ArgumentNames::size).sum::<usize>();
        2 * self.json().map_or(0, |json| json.get().len()) + names
    }
}

pub(super) struct ToolLists {
    write: fn(Definition<'_>) -> Value,
    renames_arguments: bool,
    /// Under a toolbox's digest is the list that is tried first, and under [`mended_key`] what a model took instead.
    lists: Cache<Arc<ToolList>>,
}

impl ToolLists {
    pub(super) fn new(write: fn(Definition<'_>) -> Value, renames_arguments: bool) -> Self {
        Self { write, renames_arguments, lists: Cache::new(MAX_CACHED_BYTES) }
    }

    pub(super) fn get(&self, request: &ModelRequest) -> Arc<ToolList> {
        let mended =
            self.lists.get(mended_key(request)).filter(|list| !lacks_forced_tool(&list.mending, request));
        mended.or_else(|| self.lists.get(request.toolbox.digest())).unwrap_or_else(|| {
            let mending = Mending { renames_arguments: self.renames_arguments, ..Mending::default() };
            let list = Arc::new(self.build(&request.toolbox, mending));
            for tool in request.toolbox.tools() {
                let (server, name) = (&tool.label, &tool.spec.name);
                if list.mending.left_out.contains(&tool.alias) {
                    tracing::warn!(?server, tool = ?name, "a tool is left out, because its schema does not describe an object");
                } else if list.argument_names.contains_key(&tool.alias) {
                    tracing::info!(?server, tool = ?name, "the provider is given aliases for some of a tool's arguments");
                }
            }
            self.lists.insert(request.toolbox.digest(), list.clone(), list.size());
            list
        })
    }

    /// It holds for this very toolbox alone, so that no client's tool changes what is sent for another.
    pub(super) fn remember(&self, request: &ModelRequest, list: &Arc<ToolList>) {
        self.lists.insert(mended_key(request), list.clone(), list.size());
    }

    /// The next list to try, if there is one. A refused tool is first simplified, and then left out.
    pub(super) fn mend(
        &self,
        request: &ModelRequest,
        list: &ToolList,
        refusal: &ToolRefusal,
    ) -> Option<ToolList> {
        let mut mending = list.mending.clone();
        match refusal {
            ToolRefusal::ArgumentNames => mending.renames_arguments = true,
            ToolRefusal::AnyTool => mending.simplified.extend(list.sent.iter().cloned()),
            ToolRefusal::Tools(indexes) => {
                for alias in indexes.iter().map(|&index| &list.sent[index]) {
                    if !mending.simplified.insert(alias.clone()) {
                        mending.left_out.insert(alias.clone());
                    }
                }
                if mending.simplified.len() > MAX_SIMPLIFIED_ONE_BY_ONE.max(indexes.len()) {
                    mending.simplified.extend(list.sent.iter().cloned());
                }
            }
        }
        let refused = mending.left_out.intersection(&mending.simplified).count();
        if refused > MAX_LEFT_OUT || lacks_forced_tool(&mending, request) {
            return None;
        }
        let next = self.build(&request.toolbox, mending);
        // An agent that has lost every tool would only seem to work.
        if next.json()?.get() != list.json()?.get() {
            return Some(next);
        }
        // The refused tools were simple already.
        matches!(refusal, ToolRefusal::Tools(_)).then(|| self.mend(request, &next, refusal))?
    }

    fn build(&self, toolbox: &Toolbox, mending: Mending) -> ToolList {
        let (mut list, mut written) = (ToolList { mending, ..ToolList::default() }, Vec::new());
        for tool in toolbox.tools() {
            let is_simplified = list.mending.simplified.contains(&tool.alias);
            let wanted = Some(tool).filter(|tool| !list.mending.left_out.contains(&tool.alias));
            let Some(mut definition) = wanted.and_then(|tool| definition(tool, is_simplified)) else {
                list.mending.left_out.insert(tool.alias.clone());
                continue;
            };
            if list.mending.renames_arguments || is_simplified {
                let names = ArgumentNames::apply_to(&mut definition.parameters);
                list.argument_names.extend(names.map(|names| (tool.alias.clone(), names)));
            }
            list.sent.push(tool.alias.clone());
            written.push((self.write)(definition));
        }
        list.json =
            (!written.is_empty()).then(|| to_raw_value(&written).expect("a schema has only string keys"));
        list
    }
}

fn definition(tool: &Tool, is_simplified: bool) -> Option<Definition<'_>> {
    let (name, description, strict) = (&tool.alias, tool.spec.description.as_deref(), tool.spec.strict);
    let parameters = schema::adapt(tool.spec.schema.understood())?;
    if !is_simplified {
        return Some(Definition { name, description, parameters, strict });
    }
    let (description, parameters) =
        (description.map(simple_schema::shorten), simple_schema::simplify(&parameters));
    Some(Definition { name, description, parameters, strict: None })
}

fn lacks_forced_tool(mending: &Mending, request: &ModelRequest) -> bool {
    matches!(&request.tool_choice, ToolChoice::Tool(alias) if mending.left_out.contains(alias))
}

fn mended_key(request: &ModelRequest) -> Digest {
    Digest::of_bytes(format!("{} {}", request.toolbox.digest(), request.agent.model).as_bytes())
}
