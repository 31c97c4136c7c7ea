//! What all of a process's threads share, and the only ways in which their logs change.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use holdpoint_core::{
    Command, Context, Continuity, Controls, Definitions, Digest, FORMAT, Handled, HoldId, Record, Refusal,
    Thread, ThreadId, Timestamp,
};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{broadcast, watch};

use super::catalog::Catalog;
use super::current::Current;
use super::definitions::DefinitionCache;
use super::gateway_tools::GatewayTools;
use super::mailbox::Mailboxes;
use super::stop::Stop;
use super::telemetry::Telemetry;
use super::unwritten_usage::UnwrittenUsage;
use super::{hold_changes, notices};
use crate::base::clock::{SystemEntropy, now};
use crate::base::error::Fault;
use crate::base::limits::{Limits, Overload, PerSender, max_thread_weight};
use crate::config::{BootSettings, Config};
use crate::store::AuditRow;
use crate::store::audit::entries_of_deletion;
use crate::store::{
    self, Commit, Epoch, Erasure, Extent, Hint, HoldChange, Log, Store, StoreError, ThreadRow, replay,
};

/// It reaches every tenant's threads, so it never leaves this crate. Callers get a `Scope`.
pub(crate) struct Engine {
    pub(crate) boot: BootSettings,
    /// With the steps that began under it, each of which holds a receiver.
    current: RwLock<(Current, watch::Sender<()>)>,
    /// Changes with each reload.
    pub(crate) reloads: watch::Sender<()>,
    /// On a shared store: until when a reload at another node is sure to wait for this one.
    pub(crate) counted_on_until: Mutex<Option<Instant>>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) limits: Limits,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) stop: Stop,
    pub(crate) unwritten_usage: UnwrittenUsage,
    /// When each principal last had a first attempt turned away. Its retry is on its way, and belongs to no earlier run.
    pub(super) refused_attempts: PerSender<Timestamp>,
    /// Changes when a commit has left notices in the outbox.
    pub(crate) new_notices: watch::Sender<()>,
    /// `None` says that some were missed.
    pub(super) hold_changes: broadcast::Sender<Option<HoldChange>>,
    pub(super) definitions: DefinitionCache,
    pub(super) gateway_tools: GatewayTools,
    /// Those that this node renews.
    pub(super) leases: Mutex<HashMap<ThreadId, Epoch>>,
}

impl Engine {
    pub(crate) fn new(config: Config, catalog: Catalog, store: Box<dyn Store>) -> Self {
        Self {
            limits: Limits::new(config.boot.limits),
            telemetry: Telemetry::new(&config),
            boot: config.boot.clone(),
            current: RwLock::new((
                Current { config: config.into(), catalog: catalog.into(), edition: 0 },
                watch::Sender::default(),
            )),
            reloads: watch::Sender::default(),
            counted_on_until: Mutex::default(),
            store: store.into(),
            mailboxes: Mailboxes::new(),
            stop: Stop::default(),
            unwritten_usage: UnwrittenUsage::default(),
            refused_attempts: PerSender::new(),
            new_notices: watch::Sender::new(()),
            hold_changes: broadcast::Sender::new(hold_changes::BACKLOG),
            definitions: DefinitionCache::new(),
            gateway_tools: GatewayTools::default(),
            leases: Mutex::default(),
        }
    }

    /// What is in force now. Keep it for one piece of work only, since a reload may replace it.
    pub(crate) fn current(&self) -> Current {
        self.current.read().0.clone()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.current.read().0.config.clone()
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.current.read().0.catalog.clone()
    }

    pub(crate) fn edition(&self) -> u64 {
        self.current.read().0.edition
    }

    /// Whether it has been silent for so long that a reload may have returned without it.
    pub(super) fn may_have_missed_a_reload(&self) -> bool {
        self.counted_on_until.lock().is_some_and(|until| Instant::now() >= until)
    }

    /// Makes a reload wait for as long as the result is kept.
    pub(super) fn begin_step(&self) -> watch::Receiver<()> {
        self.current.read().1.subscribe()
    }

    /// Puts a configuration in force, and returns once no step can commit what the last one allowed.
    pub(crate) async fn replace(&self, config: Config, mut catalog: Catalog) {
        let old = self.current();
        catalog.succeed(&config, (&old.config, &old.catalog));
        self.telemetry.note_reload(&config);
        self.gateway_tools.forget_removed(&config);
        let new = Current { config: config.into(), catalog: catalog.into(), edition: old.edition + 1 };
        let (_, steps) = std::mem::replace(&mut *self.current.write(), (new, watch::Sender::default()));
        self.reloads.send_replace(());
        steps.closed().await;
    }

    pub(crate) fn continuity(&self) -> Continuity {
        self.store.continuity_row().continuity.clone()
    }

    /// Counts a request that a limit has turned away.
    pub(crate) fn refuse(&self, overload: Overload) -> Fault {
        self.note_refusal(match overload {
            Overload::Rate { .. } => "requests_per_second",
            Overload::Runs(_) => "runs",
            Overload::Followers(_) => "followers",
            Overload::Holds(_) => "holds_per_caller",
            Overload::Waiting(_) => "waiting_per_caller",
        });
        Fault::Overloaded(overload)
    }

    pub(crate) fn note_refusal(&self, limit: &'static str) {
        self.telemetry.metrics.refusals.get_or_create(&[("limit", limit.into())]).inc();
    }

    /// A thread as the store has it, whoever owns it.
    pub(crate) async fn read_log(&self, id: ThreadId) -> Result<(Vec<Arc<Record>>, Thread), Fault> {
        let log = store::load(&*self.store, id).await?;
        let thread = replay(id, &log)?;
        Ok((log, thread))
    }

    /// A thread that has this hold, if it has ever had it. It may lack older turns.
    pub(crate) async fn read_around(&self, hold: HoldId) -> Result<(Log, Thread), Fault> {
        let (log, thread) = store::read(&*self.store, hold.thread(), Extent::LastTurns).await?;
        if log.start() == 0 || thread.hold(hold).is_some() {
            return Ok((log, thread));
        }
        store::read(&*self.store, hold.thread(), Extent::Whole).await
    }

    /// Some of the definitions that a thread has pinned.
    pub(crate) async fn load_definitions(
        &self,
        thread: ThreadId,
        setup_ids: Vec<Digest>,
    ) -> Result<Definitions, Fault> {
        let mut definitions = Definitions::new();
        self.definitions.complete(&*self.store, &mut definitions, thread, setup_ids).await?;
        Ok(definitions)
    }

    /// Has the core work out a command, under the current rules.
    pub(super) fn handle(
        &self,
        definitions: &Definitions,
        controls: &mut Controls,
        thread: &mut Thread,
        command: Command,
    ) -> Result<Handled, Refusal> {
        let (row, config) = (self.store.continuity_row(), self.config());
        let mut context = Context {
            now: now(),
            entropy: &mut SystemEntropy,
            policy: &config.policy,
            definitions,
            continuity: &row.continuity,
            freezes: &row.freezes,
            controls,
            max_thread_weight: max_thread_weight(self.boot.max_body_bytes),
        };
        thread.handle(command, &mut context)
    }

    /// Appends a commit of `thread`, with the notices that webhooks are owed for it.
    pub(super) async fn append(
        &self,
        thread: &Thread,
        mut commit: Commit,
    ) -> Result<Option<Epoch>, StoreError> {
        commit.notices = notices::owed(&self.config().webhooks, thread, &commit);
        let changed: Vec<_> = commit.holds.iter().map(|hold| hold.id).collect();
        let has_notices = !commit.notices.is_empty();
        let started = Instant::now();
        let result = self.store.append(commit).await;
        self.telemetry.metrics.note_commit(started.elapsed(), &result);
        let epoch = result.inspect_err(|error| {
            // It may have been stored all the same.
            if matches!(error, StoreError::Failed(_)) && !changed.is_empty() {
                self.announce_doubt();
            }
        })?;
        self.announce(&thread.header().tenant, &thread.header().owner, changed);
        if has_notices {
            self.new_notices.send_replace(());
        }
        Ok(epoch)
    }

    /// The one way in which a thread is deleted, even a damaged one.
    ///
    /// It is [`Fault::Contended`] if the thread moves on meanwhile, or has not the length that is expected.
    pub(crate) async fn erase_thread(&self, mut erasure: Erasure) -> Result<(), Fault> {
        let thread = erasure.thread;
        let is_in_reach = |found: &ThreadRow| {
            erasure.by.as_ref().is_none_or(|(_, reach)| reach.covers(&found.tenant, &found.owner))
        };
        let ThreadRow { tenant, owner, length, format, is_unstored, open_holds } =
            self.store.thread_row(thread).await?.filter(is_in_reach).ok_or(Fault::UnknownThread(thread))?;
        if format > FORMAT {
            return Err(Fault::Newer { thread, format });
        }
        erasure.expected.get_or_insert(length);
        let state = self.read_if_whole(thread).await?;
        erasure.is_unstored = state.as_ref().map_or(is_unstored, |(_, state)| state.was_never_stored());
        // Retention would erase such entries at once.
        if let Some((log, state)) = state.filter(|_| erasure.by.is_some()) {
            let refusals = self.refusals(&log, &state, erasure.time).await?;
            erasure.entries.extend(refusals.into_iter().map(|row| (tenant.clone(), row)));
        }
        self.store.erase(erasure).await.inspect_err(|error| {
            // It may have been erased all the same.
            if matches!(error, StoreError::Failed(_)) && !open_holds.is_empty() {
                self.announce_doubt();
            }
        })?;
        self.announce(&tenant, &owner, open_holds);
        Ok(())
    }

    /// Like [`Self::read_log`], but `None` if the log is damaged or missing.
    pub(crate) async fn read_if_whole(
        &self,
        thread: ThreadId,
    ) -> Result<Option<(Vec<Arc<Record>>, Thread)>, Fault> {
        match self.read_log(thread).await {
            Err(fault) if fault.is_unreadable() || matches!(fault, Fault::UnknownThread(_)) => Ok(None),
            read => read.map(Some),
        }
    }

    /// The entries of the calls that still wait when their thread is deleted.
    async fn refusals(
        &self,
        log: &[Arc<Record>],
        thread: &Thread,
        time: Timestamp,
    ) -> Result<Vec<AuditRow>, Fault> {
        if thread.unsettled_calls().next().is_none() {
            return Ok(Vec::new());
        }
        let setup_ids = log.iter().filter_map(|record| record.event.setup_id()).collect();
        let definitions = match self.load_definitions(thread.id(), setup_ids).await {
            Err(fault) if fault.is_unreadable() => Definitions::new(),
            loaded => loaded?,
        };
        Ok(entries_of_deletion(thread, &definitions, time))
    }

    fn announce_doubt(&self) {
        if let Some(cluster) = self.store.cluster() {
            cluster.hint(Hint::Missed);
            let _ = self.hold_changes.send(None);
        }
    }

    fn announce(&self, tenant: &str, owner: &str, holds: Vec<HoldId>) {
        for hold in holds {
            let change = HoldChange { hold, tenant: tenant.into(), owner: owner.into() };
            if let Some(cluster) = self.store.cluster() {
                cluster.hint(Hint::Hold(change.clone()));
            }
            let _ = self.hold_changes.send(Some(change));
        }
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("config", &self.config()).finish_non_exhaustive()
    }
}
