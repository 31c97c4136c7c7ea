//! Performs each kind of effect. Whatever happens, each ends in bounded time with one report.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use holdpoint_core::{
    Availability, Call, CallId, CallReport, Command, DEFAULT_TOOL_TIMEOUT, Definitions, FailureKind,
    FramePath, ModelFailure, Position, Record, ReplyId, Thread, ToolSpec,
};
use tokio::time::Instant;

use super::asker::{Answer, Asker};
use super::catalog::{LISTING_LIFETIME, RequestedServer};
use super::current::Current;
use super::feed::Feed;
use super::lease::Lease;
use super::shared::Engine;
use super::telemetry::timers::{ModelTimer, ToolTimer};
use super::usage;
use crate::base::clock::SystemEntropy;
use crate::base::limits::max_thread_weight;
use crate::model::RequestChange;
use crate::tools::{Invocation, Listing, ResultBudget, ToolHost, Unreachable};

/// How old the listing may be that an approval is checked against. Approvals in a burst share one.
const APPROVED_LISTING_LIFETIME: Duration = Duration::from_millis(200);

/// How long a released call waits for its server to come back, if a person has answered for it and if not.
const RECONNECT_TIMEOUT_AFTER_HOLD: Duration = Duration::from_secs(30);
pub(super) const RECONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

/// How long after a call's timeout its result is still listened for.
const LATE_RESULT_WINDOW: Duration = Duration::from_secs(600);

pub(super) enum Started {
    Done(Box<Report>),
    Task(BoxFuture<'static, Report>),
}

pub(super) struct Report {
    pub(super) command: Command,
    /// What to send, if the command leads to a dispatch.
    pub(super) prepared: Option<PreparedCall>,
    /// The configuration under which the call's server was looked for.
    pub(super) edition: Option<u64>,
    /// The rest of a call that has timed out.
    pub(super) late: Option<BoxFuture<'static, Report>>,
    /// Whether it tells what became of a call that this node sent. No other report outlives a lease.
    pub(super) is_result: bool,
    /// What a result became in each commit that failed, and where. If the log has one, it must not be told twice.
    pub(super) offered: BTreeMap<Position, Arc<Record>>,
}

/// A call with the very server and tool that the core was shown.
pub(super) struct PreparedCall {
    pub(super) host: Arc<dyn ToolHost>,
    pub(super) spec: Arc<ToolSpec>,
    pub(super) timeout: Duration,
}

impl From<Command> for Report {
    fn from(command: Command) -> Self {
        Self {
            command,
            prepared: None,
            edition: None,
            late: None,
            is_result: false,
            offered: BTreeMap::new(),
        }
    }
}

pub(super) fn ask_model(
    engine: &Arc<Engine>,
    feed: &Feed,
    thread: &Thread,
    definitions: &Definitions,
    frame: &FramePath,
    revision: Position,
) -> Started {
    let id = ReplyId::mint(thread.id(), &mut SystemEntropy);
    if let Some(failure) = thread.too_large_failure(max_thread_weight(engine.boot.max_body_bytes)) {
        let ended = Command::ModelEnded { frame: frame.clone(), revision, id, result: Err(failure) };
        return Started::Done(Box::new(ended.into()));
    }
    let mut conversation =
        thread.conversation(frame, definitions).expect("the core listed this request as due");
    let Current { config, catalog, .. } = engine.current();
    config.policy.hide_bound_arguments(&mut conversation.preamble);
    let (agent, tenant) = (conversation.preamble.agent.clone(), thread.header().tenant.clone());
    let caller = thread.caller().map(|caller| caller.principal.clone()).unwrap_or_default();
    let timer = ModelTimer::start(&engine.telemetry, thread, frame, id, &agent);
    let (draft, frame, engine) =
        (feed.draft(frame.clone(), revision, id), frame.clone(), Arc::downgrade(engine));
    let asker = Asker::new(&catalog, &tenant, &caller, &agent);
    Started::Task(Box::pin(async move {
        let (mut result, mut spent) = match asker {
            Ok(mut asker) => {
                let answer = AssertUnwindSafe(asker.reply(conversation, &draft)).catch_unwind().await;
                let panicked = |_| Err(ModelFailure::new(FailureKind::Unavailable, "the model panicked"));
                (answer.unwrap_or_else(panicked), asker.spent)
            }
            Err(failure) => (Err(failure), None),
        };
        let replied = |answer: &Answer| answer.reply.as_ref().and_then(|reply| reply.usage);
        if let Ok(Answer { reply: Some(reply), .. }) = &result {
            timer.count_changes(&RequestChange::all_in(reply.native.as_ref()));
        }
        timer.finish(id, result.as_ref().map(|answer| spent.into_iter().chain(replied(answer))));
        if let Some(last) = result.as_mut().ok().and_then(|answer| answer.compactions.last_mut()) {
            last.usage = spent.take();
        }
        if let Some(engine) = spent.and_then(|_| engine.upgrade()) {
            usage::defer(&engine, usage::of_unrecorded(&tenant, &agent, &caller, spent));
        }
        match result {
            Ok(Answer { compactions, reply: Some(output) }) if compactions.is_empty() => {
                Command::ModelEnded { frame, revision, id, result: Ok(output) }
            }
            Ok(Answer { compactions, reply }) => {
                Command::Compact { frame, revision, compactions, reply: reply.map(|output| (id, output)) }
            }
            Err(failure) => Command::ModelEnded { frame, revision, id, result: Err(failure) },
        }
        .into()
    }))
}

/// It is done at once if the server's listing is at hand.
pub(super) fn prepare(
    engine: &Engine,
    thread: &Thread,
    definitions: &Definitions,
    id: CallId,
    servers: &[RequestedServer],
) -> Started {
    let call = thread.call(id).expect("the core listed this call as due");
    let tool = call.tool(definitions).expect("a released call has a tool");
    let Current { config, catalog, edition } = engine.current();
    let dispatch = move |availability| Report {
        edition: Some(edition),
        ..Command::Dispatch { call: id, availability }.into()
    };
    let (location, host) = match catalog.locate(&thread.header().tenant, tool, call.provenance, servers) {
        Ok(found) => found,
        Err(availability) => return Started::Done(Box::new(dispatch(availability))),
    };
    // A call that has just had its preview was checked before that, and must not let the preview grow old.
    let max_age =
        if call.is_gated() && !call.has_new_preview() { APPROVED_LISTING_LIFETIME } else { LISTING_LIFETIME };
    let timeout =
        config.policy.options(tool).and_then(|options| options.timeout).unwrap_or(DEFAULT_TOOL_TIMEOUT);
    let limit = timeout.min(if call.has_asked { RECONNECT_TIMEOUT_AFTER_HOLD } else { RECONNECT_TIMEOUT });
    let name = tool.spec.name.clone();
    let mut task = Box::pin(async move {
        match find_tool(&*host, &name, max_age, limit).await {
            Ok(spec) => Report {
                prepared: Some(PreparedCall { host, spec: spec.clone(), timeout }),
                ..dispatch(Availability::Ready { host: location, spec })
            },
            Err(availability) => dispatch(availability),
        }
    });
    task.as_mut().now_or_never().map_or(Started::Task(task), |report| Started::Done(Box::new(report)))
}

/// A tool as its server describes it now, or else why it cannot be called.
pub(super) async fn find_tool(
    host: &dyn ToolHost,
    name: &str,
    max_age: Duration,
    limit: Duration,
) -> Result<Arc<ToolSpec>, Availability> {
    let listing = list_with_retries(host, max_age, limit).await.map_err(|error| {
        let cause = format!("its server could not be reached: {error}");
        match error {
            Unreachable::Down(_) => Availability::Missing(cause),
            Unreachable::Unauthorised(_) => Availability::Unauthorised(cause),
        }
    })?;
    let spec = listing.tools.iter().find(|spec| spec.name == name).cloned();
    spec.ok_or_else(|| Availability::Missing("its server no longer offers the tool".into()))
}

/// Rides out a server's restart, which would otherwise cost a person their approval.
async fn list_with_retries(
    host: &dyn ToolHost,
    max_age: Duration,
    limit: Duration,
) -> Result<Arc<Listing>, Unreachable> {
    let deadline = Instant::now() + limit;
    (|| host.list(max_age))
        .retry(RECONNECT)
        .sleep(move |delay| tokio::time::sleep_until(deadline.min(Instant::now() + delay)))
        .when(|error| matches!(error, Unreachable::Down(_)) && Instant::now() < deadline)
        .await
}

/// If it was not prepared here, somebody else committed the dispatch, and what they did next is unknown.
pub(super) fn send(
    feed: &Feed,
    thread: &Thread,
    call: CallId,
    attempt: u32,
    prepared: Option<(PreparedCall, Arc<ResultBudget>)>,
    lease: &Lease,
    start_timer: impl FnOnce(&Call) -> ToolTimer,
) -> Started {
    let ended = move |report| Command::CallEnded { call, attempt, report };
    let (Some((PreparedCall { host, spec, timeout }, budget)), Some(state)) = (prepared, thread.call(call))
    else {
        let cause = "Holdpoint stopped before it had recorded the result";
        return Started::Done(Box::new(ended(CallReport::Lost(cause.into())).into()));
    };
    let (arguments, input) = (state.arguments().clone(), state.input.clone());
    let (progress, deadline) = (feed.progress_of(call), Instant::now().checked_add(timeout));
    let is_relayed = thread.outside_call().is_some();
    let (has_lease, timer) = (lease.check(), start_timer(state));
    let trace = timer.trace(thread);
    let invocation =
        Invocation { id: call, tool: spec, arguments, input, progress, deadline, budget, is_relayed, trace };
    let mut result = Box::pin(async move {
        let report = AssertUnwindSafe(host.call(invocation)).catch_unwind().await;
        report.unwrap_or_else(|_| CallReport::Lost("the tool panicked".into()))
    });
    let as_result = move |report| Report { is_result: true, ..ended(report).into() };
    Started::Task(Box::pin(async move {
        if !has_lease.await {
            return Command::Wake.into();
        }
        let in_time = tokio::time::timeout(timeout, &mut result).await.ok();
        timer.finish(in_time.as_ref());
        if let Some(report) = in_time {
            return as_result(report);
        }
        let timed_out = CallReport::Lost(format!("no result came within {timeout:?}"));
        let report = as_result(timed_out.clone());
        let late = async move {
            as_result(tokio::time::timeout(LATE_RESULT_WINDOW, result).await.unwrap_or(timed_out))
        };
        Report { late: Some(Box::pin(late)), ..report }
    }))
}
