//! Performs the effects that make a preview. Whatever happens, each ends in bounded time with one report.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use holdpoint_core::{
    Availability, CallId, CallReport, Command, Definitions, Position, PreviewStage, Thread,
};
use tokio::time::{Instant, timeout};

use super::catalog::LISTING_LIFETIME;
use super::current::Current;
use super::effects::{PreparedCall, RECONNECT_TIMEOUT, Report, Started, find_tool};
use super::lease::Lease;
use super::shared::Engine;
use super::telemetry::incoming_trace;
use crate::base::clock::SystemEntropy;
use crate::tools::{Invocation, ResultBudget};

pub(super) fn prepare(engine: &Engine, thread: &Thread, definitions: &Definitions, id: CallId) -> Started {
    let call = thread.call(id).expect("the core listed this call as due");
    let Current { config, catalog, edition } = engine.current();
    let options = call.tool(definitions).and_then(|tool| config.policy.preview_of(tool)).cloned();
    let tool = options.as_ref().map(|options| options.name()).unwrap_or_default();
    let report = move |availability| Report {
        edition: Some(edition),
        ..Command::SendPreview { call: id, tool, availability }.into()
    };
    let server =
        options.as_ref().and_then(|options| catalog.configured(&thread.header().tenant, &options.server));
    let Some((options, (location, host))) = options.zip(server) else {
        return Started::Done(Box::new(report(Availability::Missing("its server is not configured".into()))));
    };
    // An approval is worth waiting out a restart for. Until then, the wait only delays the hold.
    let limit = if call.is_gated() { options.timeout } else { RECONNECT_TIMEOUT.min(options.timeout) };
    Started::Task(Box::pin(async move {
        let found = timeout(options.timeout, find_tool(&*host, &options.tool, LISTING_LIFETIME, limit)).await;
        match found.unwrap_or_else(|_| Err(Availability::Missing(too_slow(options.timeout)))) {
            Ok(spec) => Report {
                prepared: Some(PreparedCall { host, spec: spec.clone(), timeout: options.timeout }),
                ..report(Availability::Ready { host: location, spec })
            },
            Err(availability) => report(availability),
        }
    }))
}

pub(super) fn send(
    thread: &Thread,
    call: CallId,
    sent_at: Position,
    prepared: Option<PreparedCall>,
    lease: &Lease,
) -> Started {
    let ended = move |report| Report::from(Command::PreviewEnded { call, sent_at, report });
    let stage = thread.call(call).and_then(|call| call.awaited_preview());
    let (Some(PreparedCall { host, spec, timeout: limit }), Some(PreviewStage::Sent(request, _))) =
        (prepared, stage)
    else {
        return Started::Done(Box::new(ended(None)));
    };
    let invocation = Invocation {
        // A server may take the id for an idempotency key, and would then answer the call itself with its preview.
        id: CallId::mint(thread.id(), &mut SystemEntropy),
        tool: spec,
        arguments: request.arguments.clone(),
        input: None,
        progress: Arc::new(drop),
        deadline: Instant::now().checked_add(limit),
        budget: ResultBudget::left_by([]).into(),
        // All of it is compared.
        is_relayed: true,
        trace: incoming_trace(thread),
    };
    let has_lease = lease.check();
    Started::Task(Box::pin(async move {
        if !has_lease.await {
            return Command::Wake.into();
        }
        ended(Some(match timeout(limit, AssertUnwindSafe(host.call(invocation)).catch_unwind()).await {
            Ok(report) => report.unwrap_or_else(|_| CallReport::Lost("its tool panicked".into())),
            Err(_) => CallReport::Lost(too_slow(limit)),
        }))
    }))
}

fn too_slow(limit: Duration) -> String {
    format!("no answer came within {limit:?}")
}
