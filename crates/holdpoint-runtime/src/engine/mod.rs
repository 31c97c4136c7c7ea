//! Drives the core: commit first, act second.

pub(crate) mod actor;
mod catalog;
pub(crate) mod cluster;
mod definitions;
mod effects;
mod feed;
mod follower;
mod hold_changes;
mod lease;
mod mailbox;
mod notices;
mod scope;
mod shared;
mod stop;
pub(crate) mod stuck;
pub(crate) mod telemetry;
mod work;

pub use self::catalog::{Catalog, RequestedServer, add_requested};
pub use self::follower::{Delta, Follower, Update, Watch};
pub use self::hold_changes::HoldChanges;
pub(crate) use self::mailbox::StoreUpdate;
pub use self::scope::Scope;
pub use self::scope::admission::AdmittedScope;
pub use self::scope::transfer::Imported;
pub(crate) use self::shared::Engine;
pub(crate) use self::stop::Stage;
