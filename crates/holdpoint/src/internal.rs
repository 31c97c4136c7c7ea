//! What `holdpoint-server` and the `holdpoint` command are built on.
//!
//! **Unstable.** Any release may change or remove any of it, so those crates require this one's exact version.

use std::sync::Arc;
use std::time::Duration;

pub use crate::api::decision::{Misread, read_decision};
pub use crate::api::hold::show_hold;
pub use crate::audit::AuditEntry;
pub use crate::catalog::{Catalog, RequestedServer, add_requested};
pub use crate::config::{Interaction, Offering, TrialCall, explain_call};
pub use crate::error::Fault;
pub use crate::identity::{
    ApiKey, Attempt, AuthSettings, KeyRequest, Keyring, OidcClient, OidcSettings, Person,
};
pub use crate::limits::{
    BodyLimit, BodyMemory, Charge, Lane, LimitSettings, Limits, Overrun, Place, Places, Reservation,
};
#[cfg(feature = "fuzzing")]
pub use crate::model::fuzzing::read_model_reply;
pub use crate::outbound::{client_for, is_loopback, root_cause, with_causes};
pub use crate::runtime::{
    Caller, DEFAULT_TENANT, Delta, Follower, HoldChanges, Imported, Plan, Purpose, Role, Runtime, Scope,
    Update, Watch,
};
pub use crate::store::{AuditQuery, HoldOrder, HoldQuery, ThreadQuery};
pub use crate::text::{escape_invisible, is_invisible, reveal};
pub use crate::tools::Progress;
#[cfg(feature = "fuzzing")]
pub use crate::tools::mcp::fuzzing::read_mcp_events;
pub use crate::upkeep::{Census, Upkeep};
use crate::{Config, Decision, Holdpoint, demo};

/// The runtime behind a handle, with no caller's scope around it.
pub fn runtime(holdpoint: Holdpoint) -> Arc<Runtime> {
    Arc::clone(&holdpoint.runtime)
}

/// Whether it was given nothing to run, and so offers the scripted agent `demo`.
pub fn is_demo(holdpoint: &Holdpoint) -> bool {
    holdpoint.runtime.catalog().model(demo::PROVIDER).is_some()
}

/// The `[limits]` table.
pub fn limits(config: &Config) -> LimitSettings {
    config.operations.limits
}

/// How long a server that is told to stop serves on, while it tells a load balancer that it is not ready.
pub fn notice_period(config: &Config) -> Duration {
    config.node.notice_period
}

/// How long a server that is stopping gives its open requests, once no call is in flight.
pub fn request_period(config: &Config) -> Duration {
    config.node.request_period
}

/// A decision as the wire spells it.
pub fn show_decision(decision: &holdpoint_core::Decision) -> Decision {
    Decision::of(decision)
}
