//! Every way to a thread leads through a [`Scope`], which has a method for each thing that a caller can do.

pub(super) mod admission;
mod budgets;
pub(super) mod calls;
mod commands;
mod context;
mod freezes;
pub(super) mod gateway;
mod grants;
mod reads;
mod retries;
mod sending;
pub(super) mod transfer;
mod turns;
mod waiting;

use std::sync::Arc;

use holdpoint_core::{Author, Channel, Continuity, TraceContext};

use super::catalog::Catalog;
use super::current::Current;
use super::shared::Engine;
use super::telemetry::checked_trace;
use crate::base::caller::{Caller, DEFAULT_TENANT, Purpose, Role};
use crate::base::error::Fault;
use crate::base::limits::Reservation;
use crate::config::Config;
use crate::store::Reach;

/// The runtime as one caller may use it for one purpose. A thread beyond its reach does not exist.
#[derive(Clone, Debug)]
pub struct Scope {
    pub(crate) engine: Arc<Engine>,
    /// As it was when the request came. The rules that decide a call are always the latest.
    current: Current,
    author: Arc<Author>,
    reach: Arc<Reach>,
    purpose: Purpose,
    /// The slot that was taken for its run, which its next command brings along.
    reservation: Option<Reservation>,
}

impl Scope {
    /// Refuses a caller whose roles do not cover the purpose.
    pub(crate) fn new(
        engine: &Arc<Engine>,
        caller: &Caller,
        via: Channel,
        purpose: Purpose,
    ) -> Result<Self, Fault> {
        let (is_allowed, sees_all, needed) = match purpose {
            Purpose::Run => (caller.has(Role::Run), caller.has(Role::Admin), "run"),
            Purpose::Review => {
                (caller.has(Role::Run) || caller.has(Role::Review), caller.has(Role::Review), "run or review")
            }
            Purpose::Audit => (caller.has(Role::Review), true, "review"),
            Purpose::Administer => (caller.has(Role::Admin), true, "admin"),
        };
        let (principal, groups) = (caller.principal.clone(), caller.groups.clone());
        if !is_allowed {
            return Err(Fault::Forbidden(format!("this needs the role {needed}, which {principal} lacks")));
        }
        let author = Author { principal, via, groups, key: caller.key.clone(), trace: None };
        Ok(Self { purpose, ..Self::unchecked(engine, caller.tenant.clone(), author, sees_all) })
    }

    pub(crate) fn unchecked(engine: &Arc<Engine>, tenant: String, author: Author, sees_all: bool) -> Self {
        let reach = Arc::new(Reach { tenant, owner: (!sees_all).then(|| author.principal.clone()) });
        Self {
            engine: engine.clone(),
            current: engine.current(),
            author: author.into(),
            reach,
            purpose: Purpose::Run,
            reservation: None,
        }
    }

    /// Makes what it does a part of this W3C trace. An invalid one is ignored, as that standard asks.
    pub fn in_trace(mut self, traceparent: Option<&str>, tracestate: Option<&str>) -> Self {
        let given = traceparent.map(|parent| TraceContext {
            traceparent: parent.into(),
            tracestate: tracestate.map(String::from),
        });
        if let Some(trace) = given.as_ref().and_then(checked_trace) {
            Arc::make_mut(&mut self.author).trace = Some(trace.into());
        }
        self
    }

    /// For the services whose data is not in threads, and so is not guarded by the scope's reach.
    pub(crate) fn require(&self, purpose: Purpose) -> Result<(), Fault> {
        (self.purpose == purpose)
            .then_some(())
            .ok_or_else(|| Fault::Forbidden(format!("this needs a scope for {purpose:?}")))
    }

    /// The program that embeds Holdpoint counts as one.
    pub(crate) fn require_administrator(&self) -> Result<(), Fault> {
        if self.purpose == Purpose::Run && self.reach.owner.is_none() {
            Ok(())
        } else {
            self.require(Purpose::Administer)
        }
    }

    pub(crate) fn require_operator(&self) -> Result<(), Fault> {
        let problem =
            "the configuration is every tenant's, so this needs an administrator of the tenant `default`";
        self.require(Purpose::Administer)?;
        (self.tenant() == DEFAULT_TENANT).then_some(()).ok_or_else(|| Fault::Forbidden(problem.into()))
    }

    pub fn author(&self) -> &Author {
        &self.author
    }

    pub fn tenant(&self) -> &str {
        &self.reach.tenant
    }

    pub fn config(&self) -> &Config {
        &self.current.config
    }

    pub fn catalog(&self) -> &Catalog {
        &self.current.catalog
    }

    /// For a scope that outlives a request, as the library's does.
    pub fn latest_catalog(&self) -> Arc<Catalog> {
        self.engine.catalog()
    }

    pub fn continuity(&self) -> Continuity {
        self.engine.continuity()
    }

    /// Returns once a stopping process waits for no more calls. A stream with no end of its own should end then.
    pub async fn stopping(&self) {
        self.engine.stop.ending().await;
    }
}
