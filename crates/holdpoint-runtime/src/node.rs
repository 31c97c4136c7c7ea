//! One process of a deployment: starts the engine and the services, reloads them, and stops them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Author, Channel, Continuity};
use tokio::sync::watch;

use crate::base::caller::{Caller, Purpose};
use crate::base::error::Fault;
use crate::base::limits::{Limits, RequestClass};
use crate::config::{BootSettings, Config};
use crate::engine::{AdmittedScope, CallScope, Catalog, Current, Engine, Scope, Stage, actor, cluster};
use crate::services::check::CheckReport;
use crate::services::identity::Keyring;
use crate::services::reload::{self, Assembly, Node, Reload, Reloader};
use crate::services::sign_ins::SignIns;
use crate::services::sweeps::{self, controls, deadlines, retention, rewinds};
use crate::services::{audit, check, metrics, notifications};
use crate::store::Access;
use crate::store::audit::KeyFile;

/// How long the notifications that a stop has broken off get to hand their work back.
const HAND_BACK: Duration = Duration::from_secs(1);

/// A running Holdpoint. Clones share it. It leads to threads only through a [`Scope`].
#[derive(Clone, Debug)]
pub struct Runtime(Arc<Engine>, Arc<Reloader>);

impl Runtime {
    /// Opens the store, and sets its unfinished threads going again.
    pub async fn start(config: Config, assembly: Assembly) -> Result<Self, Fault> {
        let (config, catalog) = assembly.run(config).await?;
        let endpoints = notifications::endpoints(&config)?;
        let key = KeyFile::of(&config.boot.store, config.boot.audit_key_file.as_deref());
        let store =
            audit::open_store(&config.boot.store, &key, Access::Serve(config.boot.node.cluster)).await?;
        let engine = Arc::new(Engine::new(config, catalog, store));
        engine.catalog().vault.attach(&engine.store, &key).await?;
        let reloader = Reloader::start(&engine, assembly).await?;
        reload::join(&engine, &reloader).await?;
        notifications::start(&engine, endpoints);
        match engine.store.cluster() {
            Some(shared) => cluster::join(&engine, shared),
            // A client that was cut off must be on record as gone before its retry is served.
            None => {
                let running = engine.store.running().await?;
                join_all(running.into_iter().map(|id| actor::wake_cut_off(&engine, id))).await;
            }
        }
        tokio::spawn(deadlines::enforce_forever(Arc::downgrade(&engine)));
        notifications::send_checkpoints(&engine);
        notifications::listen_to_slack(&engine);
        notifications::sweep_slack_messages(&engine);
        audit::sealer::start(&engine);
        retention::start(&engine);
        rewinds::start(&engine).await;
        controls::start(&engine);
        sweeps::sign_ins::start(&engine);
        Ok(Self(engine, reloader))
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

    pub fn boot(&self) -> &BootSettings {
        &self.0.boot
    }

    /// The one in force now, which a reload may replace.
    pub fn config(&self) -> Arc<Config> {
        self.0.config()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog()
    }

    /// Has this node read its file again, and gives the settings that need a restart. It logs what came of it.
    pub async fn reload(&self, by: Option<Author>) -> Result<Vec<String>, Fault> {
        self.1.reload(&self.0, by).await
    }

    /// Has every node read its file again, and waits for their results.
    pub async fn reload_all(&self, scope: &Scope) -> Result<Reload, Fault> {
        scope.require_operator()?;
        // A task, so that a caller who goes away does not leave the other nodes unasked.
        let task = tokio::spawn(reload::reload_all(self.0.clone(), self.1.clone(), scope.author().clone()));
        task.await.map_err(|_| Fault::Closed)?
    }

    /// This node, and then the others on its store.
    pub async fn nodes(&self, scope: &Scope) -> Result<Vec<Node>, Fault> {
        scope.require_operator()?;
        reload::nodes(&self.0, &self.1).await
    }

    /// The sign-ins to MCP servers.
    pub fn sign_ins(&self) -> SignIns {
        SignIns(self.0.clone())
    }

    /// Whether a live node has another configuration, as of a second ago.
    pub fn nodes_differ(&self) -> bool {
        self.1.others_differ.load(Ordering::Relaxed)
    }

    /// Changes with each reload.
    pub fn reloads(&self) -> watch::Receiver<()> {
        self.0.reloads.subscribe()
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

    /// A new one, with no connection yet.
    pub fn slack_clicks(&self) -> notifications::SlackClicks {
        notifications::SlackClicks::new(&self.0)
    }

    /// Like [`check::check`], but on the connections that the agents use, which stay open.
    pub async fn check(&self) -> CheckReport {
        let Current { config, catalog, .. } = self.0.current();
        check::check_in(&config, (&catalog.vault, &catalog.pool), catalog.tool_sets().collect()).await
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
    ///
    /// It then waits for the notices and the clicks in Slack that are under way.
    pub async fn finish_calls(&self) {
        self.0.stop.advance(Stage::Draining);
        self.0.stop.calls.closed().await;
        self.0.stop.advance(Stage::Ending);
        self.0.stop.notifications.closed().await;
    }

    /// Like [`Self::finish_calls`], but it also waits for models' replies and for late results.
    pub async fn drain(&self) {
        self.finish_calls().await;
        self.0.stop.actors.closed().await;
    }

    /// Stops all work, ends the MCP servers that it started, and lets go of the store.
    pub async fn close(&self) {
        let Engine { stop, mailboxes, store, telemetry, .. } = &*self.0;
        // Actors first, or they would take the closing of their servers for an outage.
        stop.advance(Stage::Closing);
        mailboxes.close();
        stop.actors.closed().await;
        let _ = tokio::time::timeout(HAND_BACK, stop.notifications.closed()).await;
        self.catalog().close().await;
        self.0.unwritten_usage.flush(&**store).await;
        reload::leave(&self.0, &self.1).await;
        audit::sealer::finish(&**store).await;
        store.close().await;
        telemetry.close().await;
    }
}
