//! Reloads the configuration, on one node or on all that share a store.

mod cluster;
mod local;
mod status;

pub(crate) use self::cluster::{join, leave, nodes, reload_all};
pub use self::local::Assembly;
pub(crate) use self::local::Reloader;
pub use self::status::{Node, NodeReload, Reload, ReloadResult};
