//! How the Responses API spells our ids.

use holdpoint_core::{CallId, HoldId, ReplyId, ThreadId};

pub(super) use crate::decision::{APPROVAL_REQUEST, parse_hold_id};

pub(super) const RESPONSE: &str = "resp_";
pub(super) const CONVERSATION: &str = "conv_";
pub(super) const MCP_CALL: &str = "mcp_";
pub(super) const FUNCTION_CALL: &str = "fc_";
pub(super) const FUNCTION_OUTPUT: &str = "fco_";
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
        let call = || text.parse().ok().or_else(|| with(MCP_CALL)).or_else(|| with(FUNCTION_CALL));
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
