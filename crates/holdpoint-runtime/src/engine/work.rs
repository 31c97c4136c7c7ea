//! The effects that one thread has under way, and the reports that they have made.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{CallId, Command, Definitions, Effect, Event, Outcome, Record, RunId, Thread};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout_at};

use super::catalog::RequestedServer;
use super::effects::{self, PreparedCall, Report, Started};
use super::feed::Feed;
use super::lease::Lease;
use super::previews;
use super::shared::Engine;
use super::telemetry::timers::ToolTimer;
use crate::store::Log;
use crate::tools::ResultBudget;

/// Calls that return within this time of being sent share a commit. A slower call's result never waits.
const PROMPT_RETURN: Duration = Duration::from_millis(2);

/// The budget for each batch's results, under the id of its first call.
#[derive(Default)]
struct ResultBudgets(HashMap<CallId, Arc<ResultBudget>>);

impl ResultBudgets {
    fn of(&mut self, thread: &Thread, call: CallId) -> Arc<ResultBudget> {
        let calls = thread.batch_of(call).map(|batch| batch.calls).unwrap_or_default();
        let first = calls.first().map_or(call, |first| first.id());
        self.0.retain(|&batch, budget| batch == first || Arc::strong_count(budget) > 1);
        let results = calls.iter().filter_map(|call| match call.outcome()? {
            Outcome::Returned(output) => Some(&**output),
            _ => None,
        });
        self.0.entry(first).or_insert_with(|| ResultBudget::left_by(results).into()).clone()
    }
}

pub(super) struct Work {
    engine: Arc<Engine>,
    feed: Feed,
    tasks: JoinSet<(Effect, Report)>,
    /// An effect stays here until its report is committed, so that it is not started twice.
    under_way: HashMap<Effect, Option<AbortHandle>>,
    /// Kept through failed commits, since a result cannot be had again.
    reports: Vec<(Effect, Report)>,
    /// The attempts whose dispatch this actor has tried to commit, and that it has not sent. No other is ever sent.
    ///
    /// They outlast a commit that fails, but not the lease. Only a lease's holder can dispatch, so if one of them
    /// turns up in the log, it was only the acknowledgement that was lost.
    prepared: HashMap<Effect, PreparedCall>,
    budgets: ResultBudgets,
    /// The servers that requests named, with their secrets, until those requests' runs end.
    servers: Vec<RequestedServer>,
    /// The last of those runs.
    server_run: Option<RunId>,
    last_sent: Option<Instant>,
    /// Makes a stop wait, while a call is in flight or may be about to be.
    in_flight: Option<watch::Receiver<()>>,
}

impl Work {
    pub(super) fn new(engine: Arc<Engine>, feed: Feed) -> Self {
        let (tasks, under_way, reports, prepared, budgets, servers, server_run, last_sent, in_flight) =
            Default::default();
        Self {
            engine,
            feed,
            tasks,
            under_way,
            reports,
            prepared,
            budgets,
            servers,
            server_run,
            last_sent,
            in_flight,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.reports.is_empty()
    }

    pub(super) fn needs_lease(&self) -> bool {
        !self.under_way.is_empty() || !self.reports.is_empty()
    }

    pub(super) fn lend(&mut self, run: RunId, servers: Vec<RequestedServer>) {
        self.servers.extend(servers);
        self.server_run = Some(run);
    }

    /// Lets go of what a log that has just been read has overtaken.
    pub(super) fn catch_up(&mut self, thread: &Thread, log: &Log) {
        // Another node may have ended the run and begun the next.
        if self.server_run.and_then(|run| thread.run(run)).is_some_and(|run| run.end.is_some()) {
            self.servers.clear();
        }
        let spell = |record: &Arc<Record>| serde_json::to_string(&record.event).ok();
        for (_, report) in &mut self.reports {
            let mut offers = report.offered.iter();
            if offers.any(|(at, record)| log.get(*at).is_some_and(|found| spell(found) == spell(record))) {
                report.command = Command::Wake;
            }
        }
    }

    /// Returns once a report is in hand, or a task that was aborted has gone.
    pub(super) async fn next_report(&mut self) {
        if self.reports.is_empty() {
            self.reports.extend(self.tasks.join_next().await.and_then(Result::ok));
        }
        while let Some(deadline) = self.expects_more_results_by()
            && let Ok(Some(joined)) = timeout_at(deadline, self.tasks.join_next()).await
        {
            self.reports.extend(joined.ok());
        }
    }

    fn expects_more_results_by(&self) -> Option<Instant> {
        let sent = self.under_way.keys().filter(|effect| matches!(effect, Effect::AwaitResult { .. }));
        let has_only_results = self.reports.iter().all(|(_, report)| report.is_result);
        let is_partial = has_only_results && (1..sent.count()).contains(&self.reports.len());
        let deadline = self.last_sent? + PROMPT_RETURN;
        (is_partial && Instant::now() < deadline).then_some(deadline)
    }

    /// Takes the reports of the tasks that have finished.
    pub(super) fn gather(&mut self) {
        self.reports.extend(std::iter::from_fn(|| self.tasks.try_join_next()).filter_map(Result::ok));
        // Before the check, so that a stop either waits for this step's dispatches or prevents them.
        self.in_flight.get_or_insert_with(|| self.engine.stop.calls.subscribe());
        if self.engine.stop.is_draining() {
            self.discard_dispatches();
        }
        // A reload may have removed the call's server or changed its credentials, so it is looked for again.
        let is_outdated =
            |report: &Report| report.edition.is_some_and(|edition| edition != self.engine.edition());
        for (effect, _) in self.reports.extract_if(.., |(_, report)| is_outdated(report)) {
            self.under_way.remove(&effect);
        }
    }

    /// Passes each report in hand to the core, which gives back the records that it made of it.
    pub(super) fn report(
        &mut self,
        thread: &mut Thread,
        handle: impl Fn(&mut Thread, Command) -> Vec<Arc<Record>>,
    ) -> Vec<Arc<Record>> {
        let mut records = Vec::new();
        for (effect, report) in &mut self.reports {
            let position = thread.position();
            let made = handle(thread, report.command.clone());
            self.prepared.extend(
                dispatched(thread, &made).and_then(|attempt| Some((attempt, report.prepared.take()?))),
            );
            report
                .offered
                .extend(made.first().filter(|_| report.is_result).map(|first| (position, first.clone())));
            records.extend(made);
            if let Some(late) = report.late.take() {
                let effect = effect.clone();
                self.tasks.spawn(async move { (effect, late.await) });
            }
        }
        records
    }

    /// Before a commit: dispatches the calls whose servers need no asking, which saves them a commit of their own.
    ///
    /// `lent` are the servers of the requests in that commit.
    pub(super) fn dispatch_ready(
        &mut self,
        thread: &mut Thread,
        definitions: &Definitions,
        lent: &[&RequestedServer],
        handle: impl Fn(&mut Thread, Command) -> Vec<Arc<Record>>,
    ) -> Vec<Arc<Record>> {
        let is_new = |effect: &Effect| !self.under_way.contains_key(effect);
        let released: Vec<_> = thread
            .effects()
            .filter(is_new)
            .filter_map(|effect| if let Effect::Prepare(call) = effect { Some(call) } else { None })
            .collect();
        let mut records = Vec::new();
        if released.is_empty() || self.engine.stop.is_draining() {
            return records;
        }
        let servers: Vec<_> = self.servers.iter().chain(lent.iter().copied()).cloned().collect();
        for call in released {
            if thread.effects().any(|effect| effect == Effect::Prepare(call))
                && let Started::Done(report) =
                    effects::prepare(&self.engine, thread, definitions, call, &servers)
                && let Report { command, prepared: prepared @ Some(_), .. } = *report
            {
                let made = handle(thread, command);
                self.prepared.extend(dispatched(thread, &made).zip(prepared));
                records.extend(made);
            }
        }
        records
    }

    /// After a commit: stops what is no longer wanted, and starts what is due, unless that is another node's to do.
    pub(super) fn start_due(&mut self, thread: &Thread, definitions: &Definitions, lease: Option<&Lease>) {
        for (effect, _) in self.reports.drain(..) {
            self.under_way.remove(&effect);
        }
        let is_draining = self.engine.stop.is_draining();
        let due: Vec<_> = thread
            .effects()
            .filter(|effect| lease.is_some() && !(is_draining && leads_to_sending(effect)))
            .collect();
        self.stop_all_but(&due);
        for effect in due {
            if let Some(lease) = lease.filter(|_| !self.under_way.contains_key(&effect)) {
                self.start(effect, thread, definitions, lease);
            }
        }
        if thread.is_at_rest() {
            self.prepared.clear();
            self.servers.clear();
        }
        if !self.awaits_a_result() {
            self.in_flight = None;
        }
    }

    fn awaits_a_result(&self) -> bool {
        self.under_way.keys().any(|effect| matches!(effect, Effect::AwaitResult { .. }))
    }

    /// Gives up all that needs the lease. The results of calls that were sent are still awaited.
    pub(super) fn abandon(&mut self) {
        self.prepared.clear();
        for (effect, _) in self.reports.extract_if(.., |(_, report)| !report.is_result) {
            self.under_way.remove(&effect);
        }
        self.stop_all_but(&[]);
    }

    fn stop_all_but(&mut self, due: &[Effect]) {
        self.under_way.retain(|effect, task| {
            // The result of a call that was sent is awaited, whatever the thread has done since.
            let is_wanted = due.contains(effect) || matches!(effect, Effect::AwaitResult { .. });
            task.iter().filter(|_| !is_wanted).for_each(AbortHandle::abort);
            is_wanted
        });
    }

    /// Each call's server is checked again before its dispatch is next tried.
    pub(super) fn discard_dispatches(&mut self) {
        for (effect, _) in self.reports.extract_if(.., |(effect, _)| leads_to_sending(effect)) {
            self.under_way.remove(&effect);
        }
        if self.prepared.is_empty() && !self.awaits_a_result() {
            self.in_flight = None;
        }
    }

    fn start(&mut self, effect: Effect, thread: &Thread, definitions: &Definitions, lease: &Lease) {
        let engine = &self.engine;
        let started = match effect {
            Effect::AskModel { ref frame, revision } => {
                effects::ask_model(engine, &self.feed, thread, definitions, frame, revision)
            }
            Effect::PreparePreview(call) => previews::prepare(engine, thread, definitions, call),
            Effect::AwaitPreview { call, sent_at } => {
                previews::send(thread, call, sent_at, self.prepared.remove(&effect), lease)
            }
            Effect::Prepare(call) => effects::prepare(engine, thread, definitions, call, &self.servers),
            Effect::AwaitResult { call, attempt } => effects::send(
                &self.feed,
                thread,
                call,
                attempt,
                self.prepared.remove(&effect).map(|prepared| (prepared, self.budgets.of(thread, call))),
                lease,
                |call| ToolTimer::start(&engine.telemetry, thread, call, definitions),
            ),
        };
        if let Effect::AwaitResult { .. } = effect {
            self.last_sent = Some(Instant::now());
        }
        let key = effect.clone();
        let task = match started {
            Started::Done(report) => {
                self.reports.push((effect, *report));
                None
            }
            Started::Task(task) => Some(self.tasks.spawn(async move { (effect, task.await) })),
        };
        self.under_way.insert(key, task);
    }
}

fn leads_to_sending(effect: &Effect) -> bool {
    matches!(effect, Effect::Prepare(_) | Effect::PreparePreview(_))
}

/// The effect that sends the attempt or the preview that these records let out, if they do.
fn dispatched(thread: &Thread, records: &[Arc<Record>]) -> Option<Effect> {
    records.iter().find_map(|record| match record.event {
        Event::CallDispatched { call, .. } => {
            Some(Effect::AwaitResult { call, attempt: thread.call(call)?.attempts })
        }
        Event::PreviewSent { call, .. } => thread
            .effects()
            .find(|effect| matches!(effect, Effect::AwaitPreview { call: id, .. } if *id == call)),
        _ => None,
    })
}
