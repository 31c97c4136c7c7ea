//! Every way to a thread leads through a [`Scope`], which has a method for each thing that a caller can do.

pub(super) mod admission;
mod commands;
mod reads;
mod retries;
mod sending;
pub(super) mod transfer;
mod turns;

use std::sync::Arc;

use holdpoint_core::{Author, Channel, Continuity};

use super::catalog::Catalog;
use super::shared::Engine;
use crate::base::caller::{Caller, Purpose, Role};
use crate::base::error::Fault;
use crate::base::limits::Reservation;
use crate::config::Config;
use crate::store::Reach;

/// The runtime as one caller may use it for one purpose. A thread beyond its reach does not exist.
#[derive(Clone, Debug)]
pub struct Scope {
    pub(crate) engine: Arc<Engine>,
    author: Arc<Author>,
    reach: Arc<Reach>,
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
            Purpose::Review => (!caller.roles.is_empty(), caller.has(Role::Review), "run or review"),
            Purpose::Audit => (caller.has(Role::Review), true, "review"),
            Purpose::Administer => (caller.has(Role::Admin), true, "admin"),
        };
        if !is_allowed {
            return Err(Fault::Forbidden(format!(
                "this needs the role {needed}, which {} lacks",
                caller.principal
            )));
        }
        let (principal, groups) = (caller.principal.clone(), caller.groups.clone());
        let author = Author { principal, via, groups, key: caller.key.clone() };
        Ok(Self::unchecked(engine, caller.tenant.clone(), author, sees_all))
    }

    pub(crate) fn unchecked(engine: &Arc<Engine>, tenant: String, author: Author, sees_all: bool) -> Self {
        let reach = Reach { tenant, owner: (!sees_all).then(|| author.principal.clone()) };
        Self { engine: engine.clone(), author: Arc::new(author), reach: Arc::new(reach), reservation: None }
    }

    /// Who is asking.
    pub fn author(&self) -> &Author {
        &self.author
    }

    /// Their tenant.
    pub fn tenant(&self) -> &str {
        &self.reach.tenant
    }

    /// The configuration.
    pub fn config(&self) -> &Config {
        &self.engine.config
    }

    /// The agents, models and tools on offer.
    pub fn catalog(&self) -> &Catalog {
        &self.engine.catalog
    }

    /// Whether the store has gone back in time, or may have.
    pub fn continuity(&self) -> Continuity {
        self.engine.continuity()
    }

    /// Returns once a stop has heard its calls out, when a stream that has no end of its own should end.
    pub async fn stopping(&self) {
        self.engine.stop.ending().await;
    }
}
