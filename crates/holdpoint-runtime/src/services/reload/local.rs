//! One node's reload: it reads, checks and records a configuration, and only then puts it in force.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use holdpoint_core::Author;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::status::Status;
use crate::base::caller::DEFAULT_TENANT;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::config::{Config, explain};
use crate::engine::{Catalog, Current, Engine, Stage};
use crate::services::check::{check_in, require_tools};
use crate::services::identity::keys::has_had_keys;
use crate::services::notifications;
use crate::store::{AuditRow, nodes};

/// How long a reload waits to pass on what the check of its file finds. Later findings are only logged.
const CHECK_WAIT: Duration = Duration::from_secs(2);
const MAX_WARNINGS: usize = 20;

type Build = dyn Fn(Config) -> Result<(Config, Catalog), Fault> + Send + Sync;

/// What a program makes of a file, at the start and at each reload.
pub struct Assembly {
    /// Adds what the program defines in Rust.
    pub build: Box<Build>,
    /// Whether a name or a pattern that leads nowhere is refused, and not just reported.
    pub requires_tools: bool,
}

impl Assembly {
    pub(crate) async fn run(&self, config: Config) -> Result<(Config, Catalog), Fault> {
        let (config, catalog) = (self.build)(config)?;
        if self.requires_tools {
            require_tools(&config, &catalog).await.map_err(Fault::Misconfigured)?;
        }
        Ok((config, catalog))
    }
}

impl fmt::Debug for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Assembly").finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(crate) struct Reloader {
    pub(super) id: String,
    pub(super) status: Mutex<Status>,
    /// How many other nodes' requests it has answered. Whoever writes the node's row holds this, so none overtakes.
    pub(super) answered: tokio::sync::Mutex<i64>,
    /// As of its last report.
    pub(crate) others_differ: AtomicBool,
    /// Held for the whole of a reload, so that an older reading of the file cannot replace a newer one.
    assembly: tokio::sync::Mutex<Assembly>,
}

impl Reloader {
    /// Records the first configuration, unless it is the one that was recorded last.
    pub(crate) async fn start(engine: &Engine, assembly: Assembly) -> Result<Arc<Self>, Fault> {
        let name = format!("{}:{}", whoami::hostname().unwrap_or_default(), engine.boot.listen.port());
        let digest = engine.config().digest().to_string();
        let previous = nodes::last_digest(&*engine.store).await?;
        if previous.as_ref() != Some(&digest) {
            let detail = json!({ "node": name, "digest": digest, "previous_digest": previous });
            record(engine, "load_config", None, detail).await?;
            nodes::set_last_digest(&*engine.store, &digest).await?;
        }
        let (time, (needs_restart, warnings, refusal)) = (now(), Default::default());
        let status =
            Status { name, digest, started_at: time, loaded_at: time, needs_restart, warnings, refusal };
        Ok(Arc::new(Self {
            id: format!("node_{:016x}", rand::random::<u64>()),
            status: status.into(),
            answered: 0.into(),
            others_differ: false.into(),
            assembly: assembly.into(),
        }))
    }

    /// Gives the settings that need a restart. `by` is `None` for a signal.
    ///
    /// It is a task, so a caller who goes away does not leave it half done.
    pub(crate) async fn reload(
        self: &Arc<Self>,
        engine: &Arc<Engine>,
        by: Option<Author>,
    ) -> Result<Vec<String>, Fault> {
        let (this, engine) = (self.clone(), engine.clone());
        let task = tokio::spawn(async move {
            let assembly = this.assembly.lock().await;
            let result = this.replace(&engine, &assembly, by.as_ref()).await;
            if let Err(fault) = &result {
                this.note_refusal(&engine, fault, by.as_ref()).await;
            }
            result
        });
        task.await.map_err(|_| Fault::Closed)?
    }

    async fn replace(
        &self,
        engine: &Arc<Engine>,
        assembly: &Assembly,
        by: Option<&Author>,
    ) -> Result<Vec<String>, Fault> {
        if engine.stop.has_reached(Stage::Draining) {
            return Err(Fault::Closed);
        }
        let running = engine.config();
        let reading = tokio::task::spawn_blocking({
            let running = running.clone();
            move || running.read_again()
        });
        let read = reading.await.map_err(|_| Fault::Closed)?;
        let mut config = read.map_err(|error| Fault::Misconfigured(explain(&error.0)))?;
        let has_stored_keys = has_had_keys(&*engine.store).await?;
        config
            .refuse_opening(&running, has_stored_keys)
            .map_err(|why| Fault::Misconfigured(explain(&why)))?;
        let needs_restart = config.keep_boot_settings(&running);
        let (config, catalog) = assembly.run(config).await?;
        let endpoints = notifications::endpoints(&config)?;

        let (digest, Status { name, digest: previous, .. }) =
            (config.digest().to_string(), self.status.lock().clone());
        let detail = json!({ "node": name, "digest": digest, "previous_digest": previous, "needs_restart": needs_restart });
        record(engine, "reload_config", by, detail).await?;
        engine.replace(config, catalog).await;
        notifications::start(engine, endpoints);
        // If this fails, the next start records its digest once more than it need.
        let _ = nodes::set_last_digest(&*engine.store, &digest).await;

        tracing::info!(digest, by = by.map(|by| &by.principal), "the configuration was reloaded");
        if !needs_restart.is_empty() {
            tracing::warn!("these settings need a restart: {}", needs_restart.join(", "));
        }
        {
            let mut status = self.status.lock();
            (status.digest, status.loaded_at, status.refusal) = (digest, now(), None);
            status.needs_restart.clone_from(&needs_restart);
        }
        let warnings = check(engine.current()).await;
        self.status.lock().warnings = warnings;
        Ok(needs_restart)
    }

    async fn note_refusal(&self, engine: &Engine, fault: &Fault, by: Option<&Author>) {
        tracing::error!("the configuration was not reloaded: {fault}");
        let detail = {
            let mut status = self.status.lock();
            status.refusal = Some(fault.to_string());
            json!({ "node": status.name, "digest": status.digest, "problem": status.refusal })
        };
        if let Fault::Misconfigured(_) = fault {
            let _ = record(engine, "refuse_config", by, detail).await;
        }
    }
}

/// The entry names the operator, and may quote the file, so it is not for other tenants.
async fn record(engine: &Engine, action: &str, by: Option<&Author>, detail: Value) -> Result<(), Fault> {
    let entry = AuditRow::without_thread(now(), action, by, Some(detail));
    Ok(engine.store.add_to_audit(DEFAULT_TENANT, entry).await?)
}

/// A rule with a misspelt tool is valid, and stops nothing.
async fn check(Current { config, catalog, .. }: Current) -> Vec<String> {
    let task = tokio::spawn(async move {
        let report = check_in(&config, (&catalog.vault, &catalog.pool), catalog.tool_sets().collect()).await;
        report.log();
        report.problems().take(MAX_WARNINGS).collect()
    });
    let late = || {
        vec!["an MCP server is slow to list its tools, so the check's findings are only in the log".into()]
    };
    tokio::time::timeout(CHECK_WAIT, task).await.ok().and_then(Result::ok).unwrap_or_else(late)
}
