//! An entry's own copy of the call that it tells of. This is the part that an erasure destroys.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{
    Arguments, Call, Decision, Definitions, Digest, Host, Preview, Thread, Timestamp, Tool,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::views::Origin;

/// It borrows when it is written, since arguments may be huge.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CallContent<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) caller: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) groups: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tool: Option<RecordedTool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) made_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) number: Option<usize>,
    /// Of the grant that an approval made. It is here since a grant's bounds hold arguments, which could be guessed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) grant: Option<Digest>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) was_allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) decision: Option<Cow<'a, Decision>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    /// What the hold showed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) preview: Option<Arc<Preview>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) requested: Option<Cow<'a, Arguments>>,
    /// Those that went out, where they are neither the decision's edit nor those requested.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sent: Option<Cow<'a, Arguments>>,
}

/// A tool as the rules saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedTool {
    /// The label of its server.
    pub label: String,
    pub name: String,
    pub host: HostKind,
    /// The URL of a server that a request named, without its secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Whether the request asked for approval, whatever the rules say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_approval: bool,
    /// The hints among its MCP annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, bool>,
}

/// Where a tool runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HostKind {
    /// On a server that the operator set up.
    Configured,
    /// On a server that a request named.
    Requested,
    /// In an agent that runs elsewhere, and asks for leave.
    Caller,
    /// In the client of the Responses API or AG-UI.
    Client,
    /// In a graph's Rust function.
    Function,
    /// In Holdpoint itself, as a handoff does.
    BuiltIn,
}

impl<'a> CallContent<'a> {
    pub(super) fn of(thread: &Thread, call: &'a Call, definitions: &Definitions) -> Self {
        Self {
            caller: Some(call.caller.principal.clone()),
            groups: call.caller.groups.clone(),
            agent: Some(call.agent(definitions).into()),
            tool: call.tool(definitions).map(RecordedTool::of),
            origin: thread.outside_call().map(Origin::of),
            made_at: Some(call.made_at),
            number: Some(call.number),
            requested: Some(Cow::Borrowed(call.arguments())),
            ..Self::default()
        }
    }

    /// The arguments that ran, if the call was sent under this entry.
    pub(crate) fn arguments(&self) -> Option<&Arguments> {
        let edit = self.decision.as_deref().and_then(Decision::edit);
        self.sent.as_deref().or(edit).or(self.requested.as_deref())
    }

    pub(super) fn json(&self) -> String {
        serde_json::to_string(self).expect("it has only string keys")
    }
}

impl RecordedTool {
    fn of(tool: &Tool) -> Self {
        let host = match tool.host {
            Host::Configured { .. } => HostKind::Configured,
            Host::Requested { .. } => HostKind::Requested,
            Host::Caller => HostKind::Caller,
            Host::Client => HostKind::Client,
            Host::Function => HostKind::Function,
            Host::BuiltIn(_) => HostKind::BuiltIn,
        };
        // The rest is the server's own text, of any length, which no rule reads.
        let hint = |name: &str| Some((name.into(), tool.spec.annotations.as_ref()?.get(name)?.as_bool()?));
        let hints = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];
        Self {
            label: tool.label.clone(),
            name: tool.spec.name.clone(),
            host,
            url: tool.host.public_url(),
            require_approval: tool.require_approval,
            annotations: hints.into_iter().filter_map(hint).collect(),
        }
    }
}
