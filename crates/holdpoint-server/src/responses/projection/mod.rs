//! Shows a run as a response. Creating, streaming and retrieving all go through here, so they agree.

mod stream;

use std::sync::LazyLock;

use axum::Json;
use axum::response::{IntoResponse, Response};
use holdpoint_core::{
    Author, Call, CallId, CallState, Digest, Ending, Event, FrameKind, Host, Outcome, Record, RunId, Subject,
    Thread, Timestamp, Usage,
};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::{Delta, Follower, Update, Watch};
use holdpoint_runtime::views::FROZEN;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::compaction_item::CompactedHistory;
use super::items::{Item, ListedTool, McpCall, Status};
use super::ogx::Dialect;
use super::output::Output;
use super::retries::{PendingReply, Retries};
use super::state::ResponseState;
use super::{ids, listing};
use crate::error::ApiError;

/// What a response says where its request said nothing. Open Responses requires every key.
static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "model": "", "instructions": null, "previous_response_id": null, "tools": [], "tool_choice": "auto",
        "parallel_tool_calls": true, "max_tool_calls": null, "max_output_tokens": null, "temperature": 1.0,
        "top_p": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0, "top_logprobs": 0,
        "text": { "format": { "type": "text" } }, "reasoning": null, "truncation": "disabled", "store": true,
        "background": false, "service_tier": "default", "metadata": {}, "safety_identifier": null,
        "prompt_cache_key": null,
    })
});

/// What is stored of a request, to show its response again.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Details {
    pub(super) echo: Map<String, Value>,
    /// The request's MCP servers whose tools its input did not list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) unlisted: Vec<String>,
    /// Whether the client offers to carry the provider's state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) carries_state: bool,
}

pub(super) struct Projection {
    id: RunId,
    /// Who asked for the response, and is offered only what they can answer.
    by: Author,
    started: Timestamp,
    is_unstored: bool,
    follower: Follower,
    details: Details,
    output: Output,
    dialect: Dialect,
    /// The calls that are not finished, each with its index in the output.
    calls: Vec<(CallId, usize)>,
    /// The setup of the turn before this run, whose tools the client has been shown.
    last_setup_id: Option<Digest>,
    usage: Usage,
    latest: Timestamp,
    has_started_turn: bool,
    has_sent_call: bool,
    retries: Retries,
    pending_reply: PendingReply,
    /// What its request brought, if that is wanted.
    brought: Option<Vec<Item>>,
}

#[derive(Serialize)]
struct ResponseObject<'a> {
    id: String,
    object: &'static str,
    created_at: i64,
    completed_at: Option<i64>,
    status: Status,
    incomplete_details: Option<Value>,
    error: Option<Value>,
    output: &'a [Item],
    usage: Option<Value>,
    #[serde(flatten, serialize_with = "with_defaults")]
    echo: &'a Map<String, Value>,
}

impl Projection {
    pub(super) fn new(Watch { run, started, follower }: Watch, dialect: Dialect) -> Self {
        Self {
            id: run.id,
            by: run.by.clone(),
            started,
            is_unstored: run.unstored,
            details: serde_json::from_str(run.details.get()).unwrap_or_default(),
            output: Output::default(),
            dialect,
            calls: Vec::new(),
            last_setup_id: follower.thread().root().member.as_ref().map(|member| member.setup_id),
            usage: Usage::default(),
            latest: started,
            follower,
            has_started_turn: false,
            has_sent_call: false,
            retries: Retries::Unknown,
            pending_reply: PendingReply::default(),
            brought: None,
        }
    }

    /// For the reply to the request itself, which its client may send again.
    pub(super) fn answering(self, retries: Retries, pending_reply: PendingReply) -> Self {
        Self { retries, pending_reply, ..self }
    }

    /// The finished response, or the error that it failed with.
    pub(super) async fn await_end(mut self) -> Result<Response, ApiError> {
        let outcome = async {
            while let Some(update) = self.follower.next().await? {
                self.show(update).await?;
            }
            Ok::<_, Fault>(self.finish())
        };
        let outcome = outcome.await;
        self.pending_reply.mark_sent();
        match outcome {
            Err(fault @ Fault::Contended) => Err(fault.into()),
            Err(fault) => Err(self.interruption(fault).of_response(self.id())),
            Ok(ResponseState::Failed(error)) => Err(error.of_response(self.id())),
            Ok(state) => Ok(Json(self.object(&state)).into_response()),
        }
    }

    /// A background response that has been stored. It goes on even if it cannot be followed just now.
    pub(super) async fn accepted(mut self) -> Response {
        let state = self.catch_up().await.unwrap_or(ResponseState::InProgress);
        self.pending_reply.mark_sent();
        Json(self.object(&state)).into_response()
    }

    /// The response as it stands.
    pub(super) async fn so_far(mut self) -> Result<Response, ApiError> {
        let state = self.catch_up().await?;
        Ok(Json(self.object(&state)).into_response())
    }

    /// The response as it stands, with the `input` that its request brought. The follower can then show another.
    pub(super) async fn into_listed(mut self) -> Result<(Box<RawValue>, Follower), Fault> {
        #[derive(Serialize)]
        struct Listed<'a> {
            #[serde(flatten)]
            response: ResponseObject<'a>,
            input: &'a Option<Vec<Item>>,
        }
        self.brought = Some(Vec::new());
        let state = self.catch_up().await?;
        let listed = to_raw_value(&Listed { response: self.object(&state), input: &self.brought });
        Ok((listed.expect("a response has only string keys"), self.follower))
    }

    async fn catch_up(&mut self) -> Result<ResponseState, Fault> {
        while let Some(update) = self.follower.next_ready()? {
            self.show(update).await?;
        }
        Ok(if self.follower.is_finished() { self.finish() } else { ResponseState::InProgress })
    }

    /// The error for a run that cannot be followed any further. Its turn goes on, and may send calls.
    fn interruption(&self, fault: Fault) -> ApiError {
        // Only a run that was never written ends in a conflict, and nothing is left of it.
        let goes_on = self.has_started_turn && !matches!(fault, Fault::Contended);
        // A conflict stays one, for the clients that are known not to retry it.
        let is_final = matches!(fault, Fault::Refused(_))
            && matches!(self.retries, Retries::Numbered(_) | Retries::Unknown);
        if (goes_on && !is_final) || self.has_sent_call {
            self.retries.prevent(fault.into())
        } else {
            fault.into()
        }
    }

    /// Whether its request asked to have it run in the background.
    pub(super) fn is_background(&self) -> bool {
        self.details.echo.get("background") == Some(&Value::Bool(true))
    }

    /// What led to the response: the history as it stood when the request had been taken.
    pub(super) async fn input(mut self) -> Result<Vec<Item>, Fault> {
        while self.follower.thread().run(self.id).is_none()
            && let Some(update) = self.follower.next_ready()?
        {
            self.show(update).await?;
        }
        let items =
            listing::items(self.follower.thread(), self.dialect).into_iter().map(|listed| listed.item);
        Ok(items.filter(|item| self.output.items.iter().all(|shown| shown.id() != item.id())).collect())
    }

    async fn show(&mut self, update: Update) -> Result<(), Fault> {
        let next = match &update {
            Update::Text(delta) if delta.frame.is_root() && !self.output.has_text_of(delta.reply) => {
                self.follower.next_ready()?
            }
            _ => None,
        };
        // A refusal is never drafted. It comes in one piece, and the record that says what it is comes next.
        if !next.as_ref().is_some_and(|next| is_refusal(&update, next)) {
            self.show_one(update).await?;
        }
        match next {
            Some(next) => Box::pin(self.show(next)).await,
            None => Ok(()),
        }
    }

    async fn show_one(&mut self, update: Update) -> Result<(), Fault> {
        match update {
            Update::Record(record) => self.show_record(&record).await?,
            Update::Text(Delta { frame, reply, text }) if frame.is_root() => self.output.write(reply, &text),
            Update::Reasoning(Delta { frame, reply, text }) if frame.is_root() => {
                self.output.reason(reply, &text)
            }
            Update::Progress(call, progress) => {
                if let Some(index) = index_of(&self.calls, &call) {
                    self.output.note_progress(index, &progress);
                }
            }
            Update::Abandoned(reply) => self.output.close_reply(reply, Status::Incomplete),
            Update::Text(_) | Update::Reasoning(_) => {}
        }
        Ok(())
    }

    async fn show_record(&mut self, record: &Record) -> Result<(), Fault> {
        self.latest = self.latest.max(record.at);
        if let Some(brought) = self.brought.as_mut().filter(|_| self.follower.thread().run(self.id).is_none())
        {
            brought.extend(listing::brought(self.follower.thread(), &record.event, self.dialect));
        }
        match &record.event {
            Event::TurnStarted { setup_id, .. } => {
                self.has_started_turn = true;
                self.list_tools(*setup_id).await?;
            }
            Event::FrameEnded { frame, ending, output: Some(output) }
                if frame.is_root() && *ending != Ending::Failed =>
            {
                if let (FrameKind::Workflow, Ok(reply)) =
                    (self.follower.thread().root().kind, output.id.parse())
                {
                    self.output.write(reply, &output.text());
                    self.output.close_reply(reply, Status::Completed);
                }
            }
            Event::ModelReplied { frame, reply, cut_off, usage, .. } => {
                self.usage += usage.unwrap_or_default();
                if let Ok(id) = reply.id.parse() {
                    self.output.annotate(id, &reply.annotations);
                    self.output.close_reply(id, Status::of_reply(*cut_off));
                }
                if reply.is_refusal && frame.is_root() {
                    self.output.add(Item::reply(reply.id.clone(), reply, Status::of_reply(*cut_off)));
                }
                reply.hosted_calls.iter().for_each(|call| self.output.add(Item::HostedCall(call.clone())));
            }
            Event::Compacted { frame, usage, .. } => {
                self.usage += usage.unwrap_or_default();
                if frame.is_root()
                    && self.details.echo.get("context_management").is_some_and(|asked| asked[0].is_object())
                {
                    self.show_compaction();
                }
            }
            Event::CallDispatched { call, .. } => {
                self.has_sent_call = true;
                self.open_calls_through(*call);
            }
            Event::CallSettled { call, outcome } => self.settle(*call, outcome),
            _ => {}
        }
        Ok(())
    }

    /// Gives a client that keeps its own history all that it needs of what has come so far.
    fn show_compaction(&mut self) {
        let thread = self.follower.thread();
        let Some(messages) = thread.messages_for_models(thread.position()) else { return };
        let stem = format!("{}{}", self.id.with_prefix(""), thread.position());
        self.output.add(Item::compaction(&stem, &CompactedHistory { messages, replaces_earlier: true }));
    }

    async fn list_tools(&mut self, setup_id: Digest) -> Result<(), Fault> {
        if self.details.unlisted.is_empty() {
            return Ok(());
        }
        let (_, definitions) =
            self.follower.definitions(self.last_setup_id.into_iter().chain([setup_id])).await?;
        let tools_of = |setup_id| definitions[&setup_id].toolbox(&definitions[&setup_id].manifest().lead);
        let known = self.last_setup_id.and_then(tools_of).map(|toolbox| toolbox.digest());
        let Some(toolbox) = tools_of(setup_id).filter(|toolbox| Some(toolbox.digest()) != known) else {
            return Ok(());
        };
        let stem = self.id.with_prefix(ids::TOOL_LIST);
        for (index, label) in std::mem::take(&mut self.details.unlisted).into_iter().enumerate() {
            let requested = toolbox.tools().iter().filter(|tool| matches!(tool.host, Host::Requested { .. }));
            let tools = requested
                .filter(|tool| tool.label == label)
                .map(|tool| ListedTool::new(&tool.spec))
                .collect();
            self.output.add(Item::McpListTools { id: format!("{stem}{index}"), server_label: label, tools });
        }
        Ok(())
    }

    /// Shows a call, and first any that the model made before it and that is about to be sent too.
    /// So items come in the model's order, whichever call wins the race to its server.
    fn open_calls_through(&mut self, id: CallId) {
        let thread = self.follower.thread();
        let earlier =
            thread.batch_of(id).into_iter().flat_map(|batch| batch.calls).take_while(|call| call.id() != id);
        let due = earlier.filter(|call| matches!(call.state, CallState::Released | CallState::Dispatched));
        for call in due.chain(thread.call(id)) {
            if index_of(&self.calls, &call.id()).is_none() {
                self.calls.push((call.id(), self.output.open_call(McpCall::new(call, self.dialect))));
            }
        }
    }

    fn settle(&mut self, id: CallId, outcome: &Outcome) {
        if self.follower.thread().call(id).is_some_and(|call| McpCall::shows(call, outcome)) {
            self.open_calls_through(id);
        }
        for (_, index) in self.calls.extract_if(.., |(open, _)| *open == id) {
            self.output.close_call(index, |call| call.settle(outcome));
        }
    }

    /// Adds what the thread is waiting for, which every response lists again under the same ids.
    fn finish(&mut self) -> ResponseState {
        self.output.abandon_replies();
        let thread = self.follower.thread();
        for call in thread.unsettled_calls() {
            let shown = index_of(&self.calls, &call.id());
            let reason =
                why_unfinished(thread, call, &self.by).or(shown.map(|_| "This call has not run yet.".into()));
            if let Some(reason) = reason {
                let index = shown.unwrap_or_else(|| self.output.open_call(McpCall::new(call, self.dialect)));
                self.output.close_call(index, |call| call.fail(Status::Incomplete, &reason));
            }
        }
        if self.details.carries_state && !thread.must_be_written() {
            let batch = thread.unsettled_calls().next().and_then(|call| thread.batch_of(call.id()));
            batch.as_ref().and_then(Item::provider_state).into_iter().for_each(|item| self.output.add(item));
        }
        for call in thread.unsettled_calls() {
            match thread.open_hold(call) {
                Some(hold) if !hold.awaits(&self.by) => {}
                Some(hold) if hold.is_approval() => self.output.add(Item::approval_request(hold, call)),
                Some(hold) if !hold.is_unknown_outcome() => self.output.add(Item::request_info(hold, call)),
                None if call.state == CallState::WithClient => self.output.add(Item::function_call(call)),
                _ => {}
            }
        }
        match ResponseState::of(thread, &self.by) {
            ResponseState::Failed(error) if self.has_sent_call => {
                ResponseState::Failed(self.retries.prevent(error))
            }
            state => state,
        }
    }

    /// The thread as the response has left it, if its request asked for nothing to be stored.
    pub(super) fn unstored(&self) -> Option<(RunId, &Thread)> {
        self.is_unstored.then(|| (self.id, self.follower.thread()))
    }

    pub(super) fn id(&self) -> String {
        self.id.with_prefix(ids::RESPONSE)
    }

    fn object(&self, state: &ResponseState) -> ResponseObject<'_> {
        let (incomplete_details, error) = match state {
            ResponseState::Incomplete(reason) => (Some(json!({ "reason": reason })), None),
            ResponseState::Failed(error) => {
                (None, Some(json!({ "code": error.code, "message": error.message })))
            }
            _ => (None, None),
        };
        let status = state.status();
        ResponseObject {
            id: self.id(),
            object: "response",
            created_at: self.started.seconds(),
            completed_at: (status == Status::Completed).then_some(self.latest.seconds()),
            status,
            incomplete_details,
            error,
            output: &self.output.items,
            usage: (status != Status::InProgress).then(|| show_usage(self.usage)),
            echo: &self.details.echo,
        }
    }
}

fn is_refusal(update: &Update, next: &Update) -> bool {
    let (Update::Text(delta), Update::Record(record)) = (update, next) else { return false };
    matches!(&record.event, Event::ModelReplied { reply, .. } if reply.is_refusal && reply.id == delta.reply.to_string())
}

/// Why a call that nobody is asked to approve has no result.
fn why_unfinished(thread: &Thread, call: &Call, viewer: &Author) -> Option<String> {
    let hold = thread.open_hold(call);
    match (hold.map(|hold| (hold.id, &hold.subject)), &call.state) {
        (Some((hold, Subject::UnknownOutcome { cause })), _) => Some(format!(
            "The outcome of this call is unknown: {cause}. It may have taken effect. \
             Decide what follows with POST /api/v1/holds/{hold}/decision."
        )),
        (Some((id, _)), _) if hold.is_some_and(|hold| !hold.awaits(viewer)) => Some(format!(
            "This call waits for other people to decide {id}. Send empty input with previous_response_id \
             to see what has followed."
        )),
        (_, CallState::Frozen) if !call.may_have_acted() && thread.is_unstored() => Some(format!("{FROZEN} It is then sent, so do not start over.")),
(_, CallState::Frozen) if !call.may_have_acted() => Some(format!(
 "{FROZEN} Send empty input with previous_response_id to see what has followed."
)),
_ if call.may_have_acted() && call.state != CallState::Dispatched => {
            Some("This call has begun, and waits for an answer or for credentials before it can go on.".into())
        }
        (_, CallState::Parked) => {
            Some("This call has not run, because it needs its server's credentials. If the request named that server, \
                  send its tools again. Otherwise the call may be sent as soon as an administrator signs in, so do not start over.".into())
        }
        (_, CallState::Dispatched) => {
            Some("The turn was cancelled after this call had been sent. It may still take effect.".into())
        }
        _ => None,
    }
}

fn index_of<K: PartialEq>(open: &[(K, usize)], key: &K) -> Option<usize> {
    open.iter().find(|(candidate, _)| candidate == key).map(|&(_, index)| index)
}

pub(super) fn show_usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "input_tokens_details": { "cached_tokens": usage.cached.unwrap_or(0), "cache_write_tokens": 0 },
        "output_tokens": usage.output,
        "output_tokens_details": { "reasoning_tokens": usage.reasoning.unwrap_or(0) },
        "total_tokens": usage.total(),
    })
}

fn with_defaults<S: serde::Serializer>(echo: &&Map<String, Value>, serializer: S) -> Result<S::Ok, S::Error> {
    let defaults = DEFAULTS.as_object().into_iter().flatten().filter(|(key, _)| !echo.contains_key(*key));
    serializer.collect_map(echo.iter().chain(defaults))
}
