//! What clients do when a reply does not come, and how each one's retry can be told from a new request.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use holdpoint_core::{Digest, RequestAttempt, RequestKey, RunId, Setup, Submission, ThreadId, Timestamp};
use holdpoint_runtime::base::clock::now;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::{AdmittedScope, RequestedServer, Scope, Watch};
use holdpoint_runtime::node::Runtime;
use serde_json::Value;

use super::ogx::DATA_HEADERS;
use crate::access::RequestContext;
use crate::error::ApiError;

const CODEX_TURN: &str = "x-codex-turn-metadata";

/// The sender of a request, as far as its head tells.
#[derive(Clone, Copy)]
pub(super) struct Client {
    pub(super) retries: Retries,
    /// How long it waits for a reply, if it says.
    pub(super) reply_timeout: Option<Duration>,
    /// Taken before the body is read, which may outlast the client's patience.
    received_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retries {
    /// It is not known to send a request twice unasked.
    Unknown,
    /// OpenAI's SDKs number their attempts from 0.
    Numbered(u32),
    /// Vercel's AI SDK sends the very same request.
    Unmarked,
    /// Codex names its turn, and adds to the input what it got of the reply.
    WithinTurn,
}

impl Retries {
    /// The error in a form that does not make the client send its request again.
    pub(super) fn prevent(self, error: ApiError) -> ApiError {
        let error = error.not_to_be_retried();
        // Codex retries a failed stream, unless its code is one of a few.
        if self == Self::WithinTurn { error.code("invalid_prompt") } else { error }
    }
}

impl FromRequestParts<Runtime> for Client {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Runtime) -> Result<Self, ApiError> {
        let text = |name: &str| parts.headers.get(name)?.to_str().ok();
        let retries = match text("x-stainless-retry-count").and_then(|count| count.parse().ok()) {
            Some(number) => Retries::Numbered(number),
            None if parts.headers.contains_key(CODEX_TURN) => Retries::WithinTurn,
            None if text(header::USER_AGENT.as_str()).is_some_and(|agent| agent.contains("ai-sdk")) => {
                Retries::Unmarked
            }
            None => Retries::Unknown,
        };
        let seconds = text("x-stainless-read-timeout").or_else(|| text("x-stainless-timeout"));
        let reply_timeout =
            seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
        Ok(Self { retries, reply_timeout, received_at: RequestContext::of(parts)?.received_at })
    }
}

impl Client {
    /// The sender of one message on a WebSocket. What the head says of attempts and timeouts is about the handshake.
    pub(super) fn on_socket(headers: &HeaderMap, body: &Value) -> Self {
        let is_codex = headers.contains_key(CODEX_TURN) || body["client_metadata"].get(CODEX_TURN).is_some();
        let retries = if is_codex { Retries::WithinTurn } else { Retries::Unknown };
        Self { retries, reply_timeout: None, received_at: now() }
    }

    /// The retry of a request that was turned away must not get another request's response.
    pub(super) fn note_refusal(&self, scope: &Scope, error: &ApiError) {
        let is_retried = error.status.is_server_error() || matches!(error.status.as_u16(), 408 | 429);
        if is_retried && self.retries == Retries::Numbered(0) {
            scope.note_refused_attempt(self.received_at);
        }
    }

    /// Credentials count, since people who share an API key may differ in nothing else.
    pub(super) fn attempt(&self, scope: &Scope, headers: &HeaderMap, body: &Value) -> Option<RequestAttempt> {
        let number = match self.retries {
            Retries::Numbered(number) => Some(number),
            Retries::Unmarked => None,
            Retries::Unknown | Retries::WithinTurn => return None,
        };
        let provider_data = DATA_HEADERS.map(|name| headers.get(name).map(HeaderValue::as_bytes));
        let request =
            Digest::of_serialized(&(&scope.author().principal, number.is_some(), body, provider_data))
                .ok()?;
        Some(RequestAttempt { request, number, arrived: self.received_at })
    }

    /// Within one turn, Codex sends the same prompt or the same results again only as a retry.
    ///
    /// On a WebSocket it leaves out the `earlier` cues, and sends them again with a retry.
    pub(super) fn implied_key(&self, scope: &Scope, body: &Value, earlier: usize) -> Option<RequestKey> {
        let turn =
            body["client_metadata"]["turn_id"].as_str().filter(|_| self.retries == Retries::WithinTurn)?;
        let request =
            Digest::of_serialized(&(turn, earlier + cues(body).count(), cues(body).last()?)).ok()?;
        Some(RequestKey { is_implied: true, ..scope.request_key(request.to_string().as_bytes(), request) })
    }
}

/// The items of a request that a model would answer: prompts and results.
pub(super) fn cues(body: &Value) -> impl Iterator<Item = &Value> {
    body["input"].as_array().into_iter().flatten().filter(|item| {
        item["role"] == "user"
            || item["type"] == "function_call_output"
            || item["type"] == "custom_tool_call_output"
    })
}

/// The answer of a server that is stopping. The next one would not know that this attempt was turned away.
pub(super) async fn refuse_at_stop(
    scope: &Scope,
    client: Client,
    attempt: Option<RequestAttempt>,
) -> ApiError {
    let retry = attempt.filter(|attempt| attempt.number == Some(0));
    let retry = retry.map(|attempt| RequestAttempt { number: Some(1), ..attempt });
    let retry = Submission {
        attempt: retry,
        reply_timeout: client.reply_timeout,
        ..Submission::new(scope.author().clone())
    };
    if !scope.has_seen(&retry).await.unwrap_or_default() {
        return Fault::Closed.into();
    }
    let problem = "the server is stopping, and a retry of this request would be mistaken for a recent like one; \
                   send it as a new request once the server is back";
    ApiError::new(StatusCode::CONFLICT, problem).code("ambiguous_retry")
}

/// A retry gets its request written to the store. If that is not to be kept, only a call is reason enough.
pub(super) fn is_worth_joining(is_unstored: bool, setup: Option<&Setup>) -> bool {
    !is_unstored || setup.is_none_or(Setup::can_send_calls)
}

/// Like [`AdmittedScope::submit`]. A client whose retries carry no mark is also watched, in case it goes without its reply.
pub(super) async fn submit(
    scope: &AdmittedScope,
    thread: Option<ThreadId>,
    submission: Submission,
    servers: Vec<RequestedServer>,
) -> Result<(Watch, PendingReply), Fault> {
    if submission.attempt.is_none_or(|attempt| attempt.number.is_some()) {
        return Ok((scope.submit(thread, submission, servers).await?, PendingReply::default()));
    }
    // It may go during the commit, which would end this future.
    let scope = scope.clone();
    let submitting = tokio::spawn(async move {
        let watch = scope.submit(thread, submission, servers).await?;
        let pending = PendingReply { run: Some((scope, watch.run.id)), is_sent: false };
        Ok((watch, pending))
    });
    submitting.await.map_err(|_| Fault::Closed)?
}

/// Records that a run's client has gone without an answer, if it is dropped before [`Self::mark_sent`].
#[derive(Default)]
pub(super) struct PendingReply {
    run: Option<(AdmittedScope, RunId)>,
    is_sent: bool,
}

impl PendingReply {
    pub(super) fn mark_sent(&mut self) {
        self.is_sent = true;
    }

    /// With `streamRetries`, the AI SDK sends its request again after any error in a stream.
    pub(super) fn mark_failed(&mut self) {
        self.is_sent = false;
    }
}

impl Drop for PendingReply {
    fn drop(&mut self) {
        if let Some((scope, run)) = self.run.take().filter(|_| !self.is_sent)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { scope.note_lost_reply(run).await.ok() });
        }
    }
}
