//! Who is asking, and what they may do.

use std::sync::Arc;

use holdpoint_core::SignInKey;
use serde::{Deserialize, Serialize};

/// The tenant of whoever has no other.
pub const DEFAULT_TENANT: &str = "default";

/// Who everyone is where nobody has to sign in.
const LOCAL_PRINCIPAL: &str = "local";

/// A person or a program, however it signed in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub tenant: String,
    pub principal: String,
    pub groups: Vec<String>,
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
    /// Propose outside calls, and follow its own. It works only for a caller that has no other role.
    Call,
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To talk to agents, or to cancel, fork, export or delete a thread.
    Run,
    /// To look at threads, and to decide holds.
    Review,
    /// To read the audit trail and the budgets, and to freeze calls.
    Audit,
    /// To move and import threads, to manage keys, and to lift freezes.
    Administer,
}

impl Caller {
    /// The administrator that every caller is where nobody has to sign in.
    pub fn local() -> Self {
        let (tenant, principal) = (DEFAULT_TENANT.into(), LOCAL_PRINCIPAL.into());
        Self { tenant, principal, groups: Vec::new(), roles: vec![Role::Admin], key: None }
    }

    /// Whether it may see and reload the configuration, which is every tenant's.
    pub fn is_operator(&self) -> bool {
        self.tenant == DEFAULT_TENANT && self.has(Role::Admin)
    }

    /// Whether it has a role, as an administrator has `run` and `review`.
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role) || (role != Role::Call && self.roles.contains(&Role::Admin))
    }
}
