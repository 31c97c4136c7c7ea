//! One target's connection and tool list, renewed as they go stale.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use holdpoint_core::CallReport;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};

use super::connection::{Connection, Connector};
use super::fault::Fault;
use super::secrets::Redactor;
use super::{input, listing, output};
use crate::config::Target;
use crate::tools::host::{Invocation, Listing, ToolHost, Unreachable};

/// How many of one list's unusable tools are logged.
const MAX_WARNINGS: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    pub(super) connect: Duration,
    /// For all pages together.
    pub(super) list: Duration,
}

impl Default for Timeouts {
    /// Leaves room for a launcher such as `npx`, and for the ten seconds that the probe of a silent
    /// old server takes.
    fn default() -> Self {
        Self { connect: Duration::from_secs(30), list: Duration::from_secs(20) }
    }
}

pub(super) struct Server {
    connector: Connector,
    timeouts: Timeouts,
    state: Mutex<State>,
    this: Weak<Self>,
    /// Called after a large list has been read.
    on_large_list: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    /// The last success. Its list is worth keeping even when its connection has died.
    snapshot: Option<Snapshot>,
    refresh: Option<Refresh>,
    is_closed: bool,
}

/// A connection, and the list that was read on it. rmcp needs to have seen a tool's schema on a
/// connection to send its call, so the two are never apart.
#[derive(Clone)]
struct Snapshot {
    connection: Arc<Connection>,
    listing: Arc<Listing>,
    /// When the list was asked for.
    asked_at: Instant,
    /// [`Connection::changes`] at that time.
    changes: u64,
}

/// An attempt at a new snapshot. It is a task, so it does not depend on the caller that began it.
struct Refresh {
    outcome: Shared<BoxFuture<'static, Result<Snapshot, Unreachable>>>,
    task: AbortHandle,
}

#[async_trait]
impl ToolHost for Server {
    async fn list(&self, max_age: Duration) -> Result<Arc<Listing>, Unreachable> {
        Ok(self.snapshot(max_age).await?.listing)
    }

    async fn call(&self, invocation: Invocation) -> CallReport {
        let attempt = || async {
            match self.send(&invocation).await {
                Err(Fault::Stale(_)) => {
                    tracing::debug!(call = %invocation.id, "a call did not run, and is sent again");
                    self.send(&invocation).await
                }
                outcome => outcome,
            }
        };
        let outcome = self.connector.with_token(Some(&invocation.tool.name), attempt).await;
        let mut report = outcome.unwrap_or_else(CallReport::from);
        hide_state(&mut report, &invocation);
        report
    }
}

impl Server {
    pub(super) fn new(
        connector: Connector,
        timeouts: Timeouts,
        on_large_list: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        let on_large_list = Box::new(on_large_list);
        Arc::new_cyclic(|this| Self {
            connector,
            timeouts,
            state: Mutex::default(),
            this: this.clone(),
            on_large_list,
        })
    }

    pub(super) fn target(&self) -> &Target {
        &self.connector.target
    }

    /// The weight of the list that it keeps, unless that is small.
    pub(super) fn large_list(&self) -> Option<usize> {
        let weight = self.state.lock().snapshot.as_ref()?.listing.weight;
        Some(weight).filter(|&weight| weight > listing::SMALL_LIST)
    }

    /// Refuses to make another connection at once. The future ends the present one.
    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        let State { snapshot, refresh, .. } =
            std::mem::replace(&mut *self.state.lock(), State { is_closed: true, ..State::default() });
        async move {
            if let Some(refresh) = refresh {
                refresh.task.abort();
                let _ = refresh.outcome.await;
            }
            if let Some(snapshot) = snapshot {
                snapshot.connection.close().await;
            }
        }
    }

    /// Sends a call once, on a connection that offers the tool as the caller knows it.
    async fn send(&self, invocation: &Invocation) -> Result<CallReport, Fault> {
        let tool = &invocation.tool;
        let Snapshot { connection, listing, .. } =
            self.snapshot(Duration::MAX).await.map_err(|error| match error {
                Unreachable::Down(cause) => Fault::Refused(cause),
                Unreachable::Unauthorised(cause) => Fault::NoToken(cause),
            })?;
        let offered = listing.tools.iter().find(|offered| offered.name == tool.name);
        let offered = offered.ok_or_else(|| Fault::Refused("the server no longer offers the tool".into()))?;
        if !Arc::ptr_eq(offered, tool) && offered.schema != tool.schema {
            return Err(Fault::Refused("the server has changed the tool's schema".into()));
        }
        let result = connection.call(invocation).await;
        // The session may have expired in words that we do not know. Later calls need not fail too.
        if result.is_err() && self.has_sessions() {
            connection.invalidate_list();
        }
        match result? {
            result if input::is_required(&result) => {
                Ok(CallReport::InputRequired(input::read(result)?.into()))
            }
            result => {
                let budget = (!invocation.is_relayed).then_some(&*invocation.budget);
                let schema = listing.output_schemas.get(&tool.name).map(Arc::as_ref);
                output::read(result, schema, self.connector.secrets(), budget).map(CallReport::Returned)
            }
        }
    }

    /// A child has none: its connection is good for as long as it lives.
    fn has_sessions(&self) -> bool {
        matches!(self.connector.target, Target::Http { .. })
    }

    /// Waits for two refreshes at most: one that was under way, and one that began after this did.
    async fn snapshot(&self, max_age: Duration) -> Result<Snapshot, Unreachable> {
        let wanted_at = Instant::now();
        loop {
            let outcome = {
                let mut state = self.state.lock();
                if let Some(snapshot) = &state.snapshot
                    && wanted_at.saturating_duration_since(snapshot.asked_at) <= max_age
                    && snapshot.changes == snapshot.connection.changes()
                    && snapshot.connection.is_usable()
                {
                    return Ok(snapshot.clone());
                }
                let this = self.this.upgrade().filter(|_| !state.is_closed).ok_or_else(shutting_down)?;
                // A task that panicked has not cleared its place.
                state.refresh.take_if(|refresh| refresh.task.is_finished());
                state.refresh.get_or_insert_with(|| this.begin_refresh()).outcome.clone()
            };
            let snapshot = outcome.await?;
            if snapshot.asked_at >= wanted_at {
                return Ok(snapshot);
            }
        }
    }

    fn begin_refresh(self: Arc<Self>) -> Refresh {
        let task = tokio::spawn(async move {
            let previous = self.state.lock().snapshot.clone();
            let outcome = self.connector.with_token(None, || self.refresh(previous.clone())).await;
            // Otherwise new turns would be offered tools that are known to be out of reach.
            if let (Err(Fault::Unauthorised(_) | Fault::NoToken(_)), Some(previous)) = (&outcome, &previous) {
                previous.connection.invalidate_list();
            }
            let mut state = self.state.lock();
            state.refresh = None;
            if state.is_closed {
                return Err(shutting_down());
            }
            let snapshot = outcome.map_err(|fault| self.unreachable(&fault))?;
            state.snapshot = Some(snapshot.clone());
            drop(state);
            if self.large_list().is_some() {
                (self.on_large_list)();
            }
            Ok(snapshot)
        });
        Refresh {
            task: task.abort_handle(),
            outcome: task.map(|joined| joined.unwrap_or_else(|_| Err(shutting_down()))).boxed().shared(),
        }
    }

    fn unreachable(&self, fault: &Fault) -> Unreachable {
        let cause = format!("{}: {fault}", self.connector.target);
        tracing::warn!(server = %self.connector.target, cause = fault.to_string(), "a server's tools could not be listed");
        match fault {
            Fault::Unauthorised(_) | Fault::NoToken(_) => Unreachable::Unauthorised(cause),
            _ => Unreachable::Down(cause),
        }
    }

    /// Listing is safe to repeat, so any failure in an old session earns one try in a new one.
    async fn refresh(&self, previous: Option<Snapshot>) -> Result<Snapshot, Fault> {
        let known = previous.as_ref().map(|previous| previous.listing.clone()).unwrap_or_default();
        if let Some(connection) = previous.map(|previous| previous.connection).filter(|old| old.is_usable()) {
            match self.list_on(&connection, &known).await? {
                Err(fault @ (Fault::NoToken(_) | Fault::Challenged(..))) => return Err(fault),
                Err(fault) if self.has_sessions() || !connection.is_usable() => {
                    tracing::debug!(server = %self.connector.target, cause = fault.to_string(), "reconnecting");
                }
                outcome => return outcome,
            }
        }
        let connection = timeout(self.timeouts.connect, self.connector.connect())
            .await
            .map_err(|_| timed_out("finish the handshake", self.timeouts.connect))??;
        self.list_on(&connection.into(), &known).await?
    }

    /// The outer error is a timeout.
    async fn list_on(
        &self,
        connection: &Arc<Connection>,
        known: &Arc<Listing>,
    ) -> Result<Result<Snapshot, Fault>, Fault> {
        let (asked_at, changes) = (Instant::now(), connection.changes());
        let Ok(listing) = timeout(self.timeouts.list, listing::read(connection, known)).await else {
            // A server that does one thing at a time is silent during a call, but not dead.
            if !connection.is_busy() {
                connection.retire();
            }
            return Err(timed_out("list its tools", self.timeouts.list));
        };
        Ok(listing.map(|listing| {
            self.warn_of_left_out(&listing, known);
            Snapshot { connection: connection.clone(), listing, asked_at, changes }
        }))
    }

    fn warn_of_left_out(&self, listing: &Listing, known: &Listing) {
        if listing.left_out != known.left_out {
            for (tool, reason) in listing.left_out.iter().take(MAX_WARNINGS) {
                tracing::warn!(server = %self.connector.target, tool, reason, "a tool is left out");
            }
        }
    }
}

/// A server that refuses a state may well quote it.
fn hide_state(report: &mut CallReport, invocation: &Invocation) {
    if let Some(state) = invocation.input.as_ref().and_then(|input| input.round.state.as_ref())
        && let CallReport::Rejected { message: text, .. }
        | CallReport::Forgotten(text)
        | CallReport::NotRun(text)
        | CallReport::Lost(text) = report
    {
        Redactor::of_credential(&state.0).redact(text);
    }
}

fn timed_out(action: &str, limit: Duration) -> Fault {
    Fault::Lost(format!("the server did not {action} within {limit:?}"))
}

fn shutting_down() -> Unreachable {
    Unreachable::Down("Holdpoint is shutting down".into())
}
