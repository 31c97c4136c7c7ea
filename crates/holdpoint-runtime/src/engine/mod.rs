//! Drives the core: commit first, act second.

pub(crate) mod actor;
mod catalog;
pub(crate) mod cluster;
mod definitions;
mod effects;
mod feed;
mod follower;
mod gateway_tools;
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
pub use self::gateway_tools::{GatewayTool, WAIT_TOOL};
pub use self::hold_changes::HoldChanges;
pub(crate) use self::mailbox::StoreUpdate;
pub use self::scope::Scope;
pub use self::scope::admission::AdmittedScope;
pub use self::scope::calls::{CallRequest, CallScope};
pub use self::scope::gateway::{GatewayRequest, GatewayUpdate, GatewayWait};
pub use self::scope::transfer::Imported;
pub(crate) use self::shared::Engine;
pub(crate) use self::stop::Stage;
