//! How the Responses API spells our ids.

use holdpoint_core::{CallId, HoldId, ReplyId, ThreadId};

pub(super) use crate::decision::{APPROVAL_REQUEST, parse_hold_id};

pub(super) const RESPONSE: &str = "resp_";
pub(super) const COMPACTION: &str = "cmp_";
pub(super) const CONVERSATION: &str = "conv_";
pub(super) const MCP_CALL: &str = "mcp_";
pub(super) const FUNCTION_CALL: &str = "fc_";
pub(super) const FUNCTION_OUTPUT: &str = "fco_";
pub(super) const CUSTOM_CALL: &str = "ctc_";
pub(super) const CUSTOM_OUTPUT: &str = "ctco_";
pub(super) const APPROVAL_RESPONSE: &str = "mcpa_";
pub(super) const MESSAGE: &str = "msg_";
pub(super) const REASONING: &str = "rs_";
pub(super) const REQUEST_INFO: &str = "fcr_";
pub(super) const TOOL_LIST: &str = "mcpl_";

/// Joins a namespace to a function's name, to make the name that rules and logs have for it.
pub(super) const NAMESPACE_SEPARATOR: &str = "::";

pub(super) fn qualify(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or_else(|| name.into(), |namespace| [namespace, name].join(NAMESPACE_SEPARATOR))
}

/// The thread whose lists have an item of a client's under this id.
pub(super) fn thread_of_clients_item(id: &str) -> Option<ThreadId> {
    let (kind, rest) = id.split_at(id.find('_')? + 1);
    match (kind, rest.split_once('_')) {
        (MESSAGE | FUNCTION_CALL | FUNCTION_OUTPUT | CUSTOM_CALL | CUSTOM_OUTPUT, Some((thread, _place))) => {
            ThreadId::parse_with_prefix(thread, "")
        }
        // An answer has the id of its call or hold, and those two are spelled alike.
        (FUNCTION_OUTPUT | CUSTOM_OUTPUT | APPROVAL_RESPONSE, None) => {
            CallId::parse_with_prefix(rest, "").map(CallId::thread)
        }
        _ => None,
    }
}

/// Something in a log that an item's id may stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum LogId {
    Reply(ReplyId),
    Call(CallId),
    Hold(HoldId),
}

impl LogId {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let with = |prefix| CallId::parse_with_prefix(text, prefix);
        let call = || {
            text.parse().ok().or_else(|| [MCP_CALL, FUNCTION_CALL, CUSTOM_CALL].into_iter().find_map(with))
        };
        let reply = || text.parse().ok().map(Self::Reply);
        let hold = parse_hold_id(text).or_else(|| HoldId::parse_with_prefix(text, REQUEST_INFO));
        hold.map(Self::Hold).or_else(|| call().map(Self::Call)).or_else(reply)
    }

    pub(super) fn thread(self) -> ThreadId {
        match self {
            Self::Reply(id) => id.thread(),
            Self::Call(id) => id.thread(),
            Self::Hold(id) => id.thread(),
        }
    }
}
