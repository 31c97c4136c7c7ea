//! What all of a process's threads share, and the only ways in which their logs change.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use holdpoint_core::{
    Command, Context, Continuity, Definitions, Digest, FORMAT, Handled, HoldId, Record, Refusal, Thread,
    ThreadId, Timestamp,
};
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use super::catalog::Catalog;
use super::definitions::DefinitionCache;
use super::gateway_tools::GatewayTools;
use super::mailbox::Mailboxes;
use super::stop::Stop;
use super::telemetry::Telemetry;
use super::{hold_changes, notices};
use crate::base::clock::{SystemEntropy, now};
use crate::base::error::Fault;
use crate::base::limits::{Limits, Overload, PerSender, max_thread_weight};
use crate::config::Config;
use crate::store::{self, Commit, Epoch, Erasure, Hint, HoldChange, Store, StoreError, ThreadRow, replay};

/// It reaches every tenant's threads, so it never leaves this crate. Callers get a `Scope`.
pub(crate) struct Engine {
    pub(crate) config: Config,
    pub(crate) catalog: Catalog,
    pub(crate) store: Box<dyn Store>,
    pub(crate) limits: Limits,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) stop: Stop,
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
            config,
            catalog,
            store,
            mailboxes: Mailboxes::new(),
            stop: Stop::default(),
            refused_attempts: PerSender::new(),
            new_notices: watch::Sender::new(()),
            hold_changes: broadcast::Sender::new(hold_changes::BACKLOG),
            definitions: DefinitionCache::new(),
            gateway_tools: GatewayTools::default(),
            leases: Mutex::default(),
        }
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
        thread: &mut Thread,
        command: Command,
    ) -> Result<Handled, Refusal> {
        let row = self.store.continuity_row();
        let mut context = Context {
            now: now(),
            entropy: &mut SystemEntropy,
            policy: &self.config.policy,
            definitions,
            continuity: &row.continuity,
            max_thread_weight: max_thread_weight(self.config.boot.max_body_bytes),
        };
        thread.handle(command, &mut context)
    }

    /// Appends a commit of `thread`, with the notices that webhooks are owed for it.
    pub(super) async fn append(
        &self,
        thread: &Thread,
        mut commit: Commit,
    ) -> Result<Option<Epoch>, StoreError> {
        commit.notices = notices::owed(&self.config.webhooks, thread, &commit);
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

    /// The one way in which a thread is erased. It reads no log, so a damaged thread goes the same way.
    ///
    /// It is [`Fault::Contended`] if the thread moves on meanwhile, or has not the length that is expected.
    pub(crate) async fn erase_thread(&self, mut erasure: Erasure) -> Result<(), Fault> {
        let thread = erasure.thread;
        let is_in_reach = |found: &ThreadRow| {
            erasure.by.as_ref().is_none_or(|(_, reach)| reach.covers(&found.tenant, &found.owner))
        };
        let ThreadRow { tenant, owner, length, format, open_holds } =
            self.store.thread_row(thread).await?.filter(is_in_reach).ok_or(Fault::UnknownThread(thread))?;
        if format > FORMAT {
            return Err(Fault::Newer { thread, format });
        }
        erasure.expected.get_or_insert(length);
        self.store.erase(erasure).await.inspect_err(|error| {
            // It may have been erased all the same.
            if matches!(error, StoreError::Failed(_)) && !open_holds.is_empty() {
                self.announce_doubt();
            }
        })?;
        self.announce(&tenant, &owner, open_holds);
        Ok(())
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
        f.debug_struct("Engine").field("config", &self.config).finish_non_exhaustive()
    }
}
