//! Drives the core: commit first, act second.

mod actor;
mod changes;
mod cluster;
mod commands;
mod deadlines;
mod definitions;
mod effects;
mod erasure;
mod feed;
mod follower;
mod gaps;
mod lease;
mod mailbox;
mod refused_attempts;
mod retention;
mod retries;
mod runs;
mod scope;
mod sessions;
mod stop;
mod stuck;
mod work;

use std::fmt;
use std::sync::Arc;

use holdpoint_core::{Continuity, Entropy, Record, Thread, ThreadId};
use tokio::sync::broadcast;

pub use self::changes::HoldChanges;
use self::definitions::Recent;
pub use self::follower::{Delta, Follower, Update, Watch};
use self::lease::Leases;
use self::mailbox::Mailboxes;
pub use self::mailbox::Plan;
use self::refused_attempts::RefusedAttempts;
pub use self::scope::{Caller, DEFAULT_TENANT, Purpose, Role, Scope};
pub use self::sessions::Imported;
use self::stop::Stop;
use crate::catalog::Catalog;
pub(crate) use crate::clock::now;
use crate::limits::Limits;
use crate::notify::{self, Notifier};
use crate::store::{HoldChange, Store};
use crate::telemetry::Telemetry;
use crate::{Config, Fault};

/// One process's view of a deployment.
pub struct Runtime {
    config: Config,
    catalog: Catalog,
    pub(crate) store: Box<dyn Store>,
    pub(crate) notifier: Notifier,
    pub(crate) limits: Limits,
    pub(crate) telemetry: Arc<Telemetry>,
    /// `None` says that some were missed.
    hold_changes: broadcast::Sender<Option<HoldChange>>,
    recent: Recent,
    refused_attempts: RefusedAttempts,
    mailboxes: Mailboxes,
    leases: Leases,
    stop: Stop,
}

impl Runtime {
    /// Sets the unfinished threads going again.
    pub(crate) async fn start(
        config: Config,
        catalog: Catalog,
        store: Box<dyn Store>,
    ) -> Result<Arc<Self>, Fault> {
        let runtime = Arc::new(Self {
            notifier: Notifier::new(&config)?,
            limits: Limits::new(config.operations.limits),
            telemetry: Telemetry::new(&config),
            config,
            catalog,
            store,
            hold_changes: broadcast::Sender::new(changes::BACKLOG),
            recent: Recent::new(),
            refused_attempts: RefusedAttempts::new(),
            mailboxes: Mailboxes::new(),
            leases: Leases::default(),
            stop: Stop::default(),
        });
        match runtime.store.cluster() {
            Some(cluster) => cluster::join(&runtime, cluster),
            None => runtime
                .store
                .running()
                .await?
                .into_iter()
                .for_each(|thread| drop(runtime.wake_cut_off(thread))),
        }
        tokio::spawn(deadlines::enforce_forever(Arc::downgrade(&runtime)));
        tokio::spawn(notify::deliver_forever(Arc::downgrade(&runtime)));
        retention::start(&runtime);
        gaps::start(&runtime).await;
        Ok(runtime)
    }

    /// The configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// How much is under way, and how much may be.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Whether the store has gone back in time, or may have.
    pub fn continuity(&self) -> Continuity {
        self.store.standing().continuity.clone()
    }

    /// The current rules.
    pub fn policy(&self) -> &holdpoint_core::Policy {
        &self.config.policy
    }

    /// The agents, models and tools on offer.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// A thread as the store has it, whoever owns it.
    pub(crate) async fn read_log(&self, id: ThreadId) -> Result<(Vec<Arc<Record>>, Thread), Fault> {
        let log = crate::store::load(&*self.store, id).await?;
        let thread = replay(id, &log)?;
        Ok((log, thread))
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("config", &self.config).finish_non_exhaustive()
    }
}

/// Folds a log that was read for `thread`.
pub(crate) fn replay(thread: ThreadId, log: &[Arc<Record>]) -> Result<Thread, Fault> {
    if log.is_empty() {
        return Err(Fault::UnknownThread(thread));
    }
    Thread::replay(log).map_err(|error| Fault::Damaged { thread, problem: error.to_string() })
}

/// A cryptographic generator, seeded by the operating system.
pub(crate) struct SystemEntropy;

impl Entropy for SystemEntropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}
