//! Who is asking, and which threads they can reach. Every way to a thread leads through a [`Scope`].

use std::ops::Deref;
use std::sync::Arc;

use holdpoint_core::{Author, Channel, SignInKey};
use serde::{Deserialize, Serialize};

use super::Runtime;
use crate::Fault;
use crate::limits::Reservation;
use crate::store::Reach;

/// The tenant of whoever has no other.
pub const DEFAULT_TENANT: &str = "default";

/// Who everyone is where nobody has to sign in.
const LOCAL_PRINCIPAL: &str = "local";

/// A person or a program, however it signed in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// Its tenant.
    pub tenant: String,
    /// Its name within that.
    pub principal: String,
    /// The groups that rules can name.
    pub groups: Vec<String>,
    /// What it may do.
    pub roles: Vec<Role>,
    /// The key that it signed in with, or opened its session with.
    pub key: Option<Arc<SignInKey>>,
}

/// What a caller may do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Start threads, and see, decide and manage its own.
    Run,
    /// See all of its tenant's threads and the audit trail, and decide their holds.
    Review,
    /// Everything, within its tenant. It does not stand in for a rule's approvers.
    Admin,
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To talk to agents, or to cancel, fork, export or delete a thread.
    Run,
    /// To look at threads, and to decide holds.
    Review,
    /// To read the audit trail.
    Audit,
    /// To move and import threads, and to manage keys.
    Administer,
}

impl Caller {
    /// The administrator that every caller is where nobody has to sign in.
    pub fn local() -> Self {
        let (tenant, principal) = (DEFAULT_TENANT.into(), LOCAL_PRINCIPAL.into());
        Self { tenant, principal, groups: Vec::new(), roles: vec![Role::Admin], key: None }
    }

    /// Whether it has a role, as an administrator has all.
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role) || self.roles.contains(&Role::Admin)
    }
}

/// The runtime as one caller may use it for one purpose. A thread beyond its reach does not exist.
#[derive(Clone, Debug)]
pub struct Scope {
    pub(super) runtime: Arc<Runtime>,
    author: Arc<Author>,
    pub(super) reach: Arc<Reach>,
    pub(super) reservation: Option<Reservation>,
}

impl Runtime {
    /// Refuses a caller whose roles do not cover the purpose.
    pub fn scope(self: &Arc<Self>, caller: &Caller, via: Channel, purpose: Purpose) -> Result<Scope, Fault> {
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
        Ok(self.unchecked_scope(caller.tenant.clone(), author, sees_all))
    }

    pub(crate) fn unchecked_scope(self: &Arc<Self>, tenant: String, author: Author, sees_all: bool) -> Scope {
        let reach = Reach { tenant, owner: (!sees_all).then(|| author.principal.clone()) };
        Scope { runtime: self.clone(), author: Arc::new(author), reach: Arc::new(reach), reservation: None }
    }
}

impl Scope {
    /// Has its next command bring along the place that was taken for its run.
    #[must_use]
    pub fn reserving(self, reservation: Option<Reservation>) -> Self {
        Self { reservation, ..self }
    }

    /// Who is asking.
    pub fn author(&self) -> &Author {
        &self.author
    }

    /// Their tenant.
    pub fn tenant(&self) -> &str {
        &self.reach.tenant
    }
}

impl Deref for Scope {
    type Target = Arc<Runtime>;

    fn deref(&self) -> &Arc<Runtime> {
        &self.runtime
    }
}
