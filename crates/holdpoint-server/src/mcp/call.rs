//! Makes a client's call, and answers its request: with plain JSON if that is soon, and otherwise with a stream.

use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use holdpoint_core::{CallerWords, Digest, Refusal};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::base::limits::{Charge, Slot};
use holdpoint_runtime::engine::{CallScope, GatewayRequest, GatewayTool, GatewayUpdate, GatewayWait};
use holdpoint_runtime::tools::Progress;
use rmcp::model::{ProgressToken, RequestId, RequestMetaObject};
use serde_json::{Value, json};

use super::protocol::AcceptedCall;
use super::results::{self, Reply};
use crate::sse;

pub(super) const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

/// Keeps apart the like calls of callers who share a key. Unlike MCP's session, it outlasts a reconnection.
const OWN_SESSION_HEADER: &str = "holdpoint-session";

const MAX_WORD_CHARS: usize = 256;

/// A request that waits for its call.
pub(super) struct WaitingCall {
    wait: GatewayWait,
    id: RequestId,
    tool: Option<Arc<GatewayTool>>,
    is_legacy: bool,
    token: Option<ProgressToken>,
    /// The last progress that was sent, which the next must exceed.
    progress: Option<f64>,
    /// What the waiting has added to the tool's own progress.
    offset: f64,
}

/// What to send next.
enum Message {
    Notification(Value),
    Response(Value),
    /// The client has cancelled the request, so it gets no response.
    End,
}

/// What a cancellation names a request by. Without a session, it could be any client's.
pub(super) fn cancellation_id(headers: &HeaderMap, request: &Value) -> Option<Digest> {
    let session = Digest::of_bytes(headers.get(SESSION_HEADER)?.as_bytes());
    Some(Digest::of_json(json!([session, request])))
}

/// The error is the answer to a request whose call was not taken.
pub(super) async fn start(
    scope: &CallScope,
    gateway: &str,
    headers: &HeaderMap,
    AcceptedCall { id, tool, arguments, meta, is_legacy }: AcceptedCall,
    charge: &Charge,
) -> Result<(Box<WaitingCall>, Slot), Box<Response>> {
    let token = meta.get_progress_token();
    let cancellation_id = cancellation_id(headers, &json!(id));
    let request = GatewayRequest { gateway, cancellation_id, wants_progress: token.is_some() };
    let started = match &tool {
        Some(tool) => scope.call_tool(request, tool, (arguments, words(headers, &meta)), charge).await,
        None => match arguments.get("id").and_then(|id| id.as_str()?.trim().parse().ok()) {
            Some(call) => scope.collect(request, call).await,
            None => Err(Fault::Refused(Refusal::NoOutsideCall)),
        },
    };
    let (wait, slot) = started.map_err(|fault| {
        let reply = if tool.is_some() { results::not_taken(&fault) } else { results::not_collected(&fault) };
        Json(response(&id, reply, is_legacy)).into_response()
    })?;
    Ok((Box::new(WaitingCall { wait, id, tool, is_legacy, token, progress: None, offset: 0.0 }), slot))
}

fn words(headers: &HeaderMap, meta: &RequestMetaObject) -> CallerWords {
    let header =
        |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    // Codex names its conversation in each call.
    let session = header(OWN_SESSION_HEADER).or_else(|| Some(meta.get("threadId")?.as_str()?.into()));
    let client = meta.client_info().map(|client| format!("{} {}", client.name, client.version));
    let client = client.or_else(|| header(header::USER_AGENT.as_str()));
    let context = client.map(|client| ("client".into(), shorten(client).into())).into_iter().collect();
    CallerWords { agent: None, session: session.map(shorten), context, preview: None }
}

/// Two long texts stay apart, since a session tells like calls from each other.
fn shorten(text: String) -> String {
    match text.char_indices().nth(MAX_WORD_CHARS) {
        Some((end, _)) => format!("{}… {}", &text[..end], Digest::of_bytes(text.as_bytes())),
        None => text,
    }
}

fn response(id: &RequestId, reply: Reply, is_legacy: bool) -> Value {
    let (key, value) = reply.into_member(is_legacy);
    let mut response = json!({ "jsonrpc": "2.0", "id": id });
    response[key] = value;
    response
}

impl WaitingCall {
    pub(super) async fn respond(mut self: Box<Self>, slot: Slot) -> Response {
        // The first update comes at once. The second is a call's result, unless that takes seconds.
        let mut first = self.next().await;
        if first.is_none() && !self.wait.is_held() {
            first = self.next().await;
        }
        if let Some(Message::Response(response)) = first {
            return Json(response).into_response();
        }
        let frames = stream::unfold(Some((self, first)), async |state| {
            let (mut this, mut message) = state?;
            while message.is_none() {
                message = this.next().await;
            }
            match message? {
                Message::Notification(it) => Some((sse::event("message", &it), Some((this, None)))),
                Message::Response(it) => Some((sse::event("message", &it), None)),
                Message::End => None,
            }
        });
        sse::respond(slot, frames)
    }

    /// Waits for the next update, which may call for no message.
    async fn next(&mut self) -> Option<Message> {
        let reply = match self.wait.next().await {
            Ok(None) => return Some(Message::End),
            Ok(Some(GatewayUpdate::Pending)) => return self.heartbeat(),
            Ok(Some(GatewayUpdate::Progress(progress))) => return self.relay(progress),
            Ok(Some(GatewayUpdate::Answer(thread))) => {
                results::of(&thread, self.tool.as_deref(), self.wait.has_joined)
            }
            Err(fault) => results::lost_track(&fault),
        };
        Some(Message::Response(response(&self.id, reply, self.is_legacy)))
    }

    /// While a call runs, its progress is the tool's alone to tell.
    fn heartbeat(&mut self) -> Option<Message> {
        if !self.wait.is_held() {
            return None;
        }
        self.offset = self.progress.unwrap_or(0.0) + 1.0;
        self.notify(Progress {
            progress: self.offset,
            total: None,
            message: Some("Waiting for a person.".into()),
        })
    }

    fn relay(&mut self, Progress { progress, total, message }: Progress) -> Option<Message> {
        let (progress, total) = (progress + self.offset, total.map(|total| total + self.offset));
        (Some(progress) > self.progress).then(|| self.notify(Progress { progress, total, message }))?
    }

    fn notify(&mut self, progress: Progress) -> Option<Message> {
        self.progress = Some(progress.progress);
        let mut params = json!(progress);
        params["progressToken"] = json!(self.token.as_ref()?);
        Some(Message::Notification(
            json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }),
        ))
    }
}
