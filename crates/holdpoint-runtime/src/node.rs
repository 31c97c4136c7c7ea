//! One process of a deployment: starts the engine and the services, and stops them.

use std::sync::Arc;

use futures_util::future::join_all;
use holdpoint_core::{Author, Channel, Continuity};

use crate::base::caller::{Caller, Purpose};
use crate::base::error::Fault;
use crate::base::limits::{Limits, RequestClass};
use crate::config::Config;
use crate::engine::{AdmittedScope, CallScope, Catalog, Engine, Scope, Stage, actor, cluster};
use crate::services::check::CheckReport;
use crate::services::identity::Keyring;
use crate::services::sweeps::{deadlines, retention, rewinds};
use crate::services::{check, metrics, notifications};
use crate::store::{self, Access};

/// A running Holdpoint. Clones share it. It leads to threads only through a [`Scope`].
#[derive(Clone, Debug)]
pub struct Runtime(Arc<Engine>);

impl Runtime {
    /// Opens the store, and sets its unfinished threads going again.
    pub async fn start(config: Config, catalog: Catalog) -> Result<Self, Fault> {
        let store = store::open(&config.boot.store, Access::Serve(config.boot.node.cluster)).await?;
        let engine = Arc::new(Engine::new(config, catalog, store));
        notifications::start(&engine)?;
        match engine.store.cluster() {
            Some(shared) => cluster::join(&engine, shared),
            // A client that was cut off must be on record as gone before its retry is served.
            None => {
                let running = engine.store.running().await?;
                join_all(running.into_iter().map(|id| actor::wake_cut_off(&engine, id))).await;
            }
        }
        tokio::spawn(deadlines::enforce_forever(Arc::downgrade(&engine)));
        retention::start(&engine);
        rewinds::start(&engine).await;
        Ok(Self(engine))
    }

    /// Refuses a caller whose roles do not cover the purpose.
    pub fn scope(&self, caller: &Caller, via: Channel, purpose: Purpose) -> Result<Scope, Fault> {
        Scope::new(&self.0, caller, via, purpose)
    }

    /// For an agent that runs elsewhere. Refuses a caller who has any role but `call`.
    pub fn call_scope(&self, caller: &Caller, via: Channel) -> Result<CallScope, Fault> {
        CallScope::new(&self.0, caller, via)
    }

    /// For the program that embeds Holdpoint, which vouches for the author and reaches all of a tenant's threads.
    ///
    /// No limit refuses its work.
    pub fn embedder_scope(&self, tenant: String, author: Author) -> AdmittedScope {
        AdmittedScope(Scope::unchecked(&self.0, tenant, author, true))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn continuity(&self) -> Continuity {
        self.0.continuity()
    }

    /// A new one, with nothing cached.
    pub fn keyring(&self) -> Keyring {
        Keyring::new(self.0.clone())
    }

    /// Like [`check::check`], but on the connections that the agents use, which stay open.
    pub async fn check(&self) -> CheckReport {
        check::check_in(self.config(), &self.catalog().pool, self.catalog().tool_sets().collect()).await
    }

    /// The metrics of all tenants together, as OpenMetrics text.
    pub async fn metrics(&self) -> String {
        metrics::render(&self.0).await
    }

    /// Counts a request that the limit of this name turned away.
    pub fn note_refusal(&self, limit: &'static str) {
        self.0.note_refusal(limit);
    }

    /// Counts a request against its caller's rate. [`Scope::admit_turn`] does that itself.
    pub fn count_request(&self, caller: &Caller, class: RequestClass) -> Result<(), Fault> {
        let counted = self.0.limits.count_request(&caller.tenant, &caller.principal, class);
        counted.map_err(|overload| self.0.refuse(overload))
    }

    /// Fails while the store does not take writes, and once the process has begun to stop.
    pub async fn check_ready(&self) -> Result<(), Fault> {
        if self.0.stop.has_reached(Stage::Leaving) {
            return Err(Fault::Closed);
        }
        Ok(self.0.store.check().await?)
    }

    /// Says from now on that it is not ready, and otherwise works as before.
    pub fn give_notice(&self) {
        self.0.stop.advance(Stage::Leaving);
    }

    pub async fn stopping(&self) {
        self.0.stop.ending().await;
    }

    /// Sends no more calls, and returns once each that is in flight has its result or its timeout recorded.
    pub async fn finish_calls(&self) {
        self.0.stop.advance(Stage::Draining);
        self.0.stop.calls.closed().await;
        self.0.stop.advance(Stage::Ending);
    }

    /// Like [`Self::finish_calls`], but it also waits for models' replies and for late results.
    pub async fn drain(&self) {
        self.finish_calls().await;
        self.0.stop.actors.closed().await;
    }

    /// Stops all work, ends the MCP servers that it started, and lets go of the store.
    pub async fn close(&self) {
        let Engine { stop, mailboxes, catalog, store, telemetry, .. } = &*self.0;
        // Actors first, or they would take the closing of their servers for an outage.
        stop.advance(Stage::Ending);
        mailboxes.close();
        stop.actors.closed().await;
        catalog.close().await;
        store.close().await;
        telemetry.close().await;
    }
}
