//! Tells a request that answers an open hold from one that would start new work.

use axum::http::request::Parts;
use holdpoint_core::{HoldId, HoldStatus};
use holdpoint_runtime::engine::Scope;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::guard::is_under;
use crate::responses::parse_hold_id;

#[derive(Deserialize)]
struct ResponsesBody<'a> {
    #[serde(borrow)]
    input: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "role")]
    _role: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    McpApprovalResponse { approval_request_id: String },
    FunctionCallOutput { call_id: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AgUiBody {
    thread_id: String,
    resume: Vec<Resume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume {
    interrupt_id: String,
}

/// The holds that a request claims to answer.
pub(super) struct Answers {
    holds: Vec<HoldId>,
    /// AG-UI ignores the holds of any thread but this one.
    alias: Option<String>,
}

impl Answers {
    pub(super) fn of(parts: &Parts, body: &[u8]) -> Option<Self> {
        let answers = if is_under(parts, "/agui") { Self::of_run(body) } else { Self::of_response(body) };
        answers.filter(|answers| !answers.holds.is_empty())
    }

    fn of_run(body: &[u8]) -> Option<Self> {
        let AgUiBody { thread_id, resume } = serde_json::from_slice(body).ok()?;
        let holds = resume.iter().filter_map(|entry| entry.interrupt_id.parse().ok());
        Some(Self { holds: holds.collect(), alias: Some(thread_id) })
    }

    /// Before its last message, a client only resends old answers.
    fn of_response(body: &[u8]) -> Option<Self> {
        let ResponsesBody { input } = serde_json::from_slice(body).ok()?;
        let items = input.iter().rev().map(|item| item.get());
        let newest = items.take_while(|item| serde_json::from_str::<Message>(item).is_err());
        let holds = newest.filter_map(|item| match serde_json::from_str(item).ok()? {
            Item::McpApprovalResponse { approval_request_id: id } => parse_hold_id(&id),
            Item::FunctionCallOutput { call_id } => parse_hold_id(&call_id),
        });
        Some(Self { holds: holds.collect(), alias: None })
    }

    /// Only the store can tell, since a stale tab names holds too.
    pub(super) async fn is_any_open(&self, scope: &Scope) -> bool {
        let thread = match &self.alias {
            Some(alias) => scope.find(alias).await.ok().flatten(),
            None => self.holds.first().map(|hold| hold.thread()),
        };
        let Some(thread) = thread else { return false };
        scope.read(thread).await.is_ok_and(|thread| {
            let mut holds = self.holds.iter().filter_map(|&id| thread.hold(id));
            holds.any(|(hold, _)| hold.status() == HoldStatus::Open)
        })
    }
}
