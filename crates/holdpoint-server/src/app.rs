//! The state that every handler shares.

use holdpoint_runtime::node::Runtime;

pub(crate) type App = Runtime;
