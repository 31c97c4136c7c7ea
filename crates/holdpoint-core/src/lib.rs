//! Holdpoint's state machine, with no I/O, clock, randomness or async.
//!
//! It is three functions. [`Thread::handle`] turns a command into records or a refusal,
//! [`Thread::apply`] folds a record into the state, and [`Thread::effects`] lists the work now due.
//!
//! **Internal.** Nothing here is stable; depend on the `holdpoint` crate.

mod base;
mod checkpoint;
mod definition;
mod export;
mod machine;
mod model;
mod policy;
mod record;
mod refusal;
mod state;

pub use self::base::*;
pub use self::checkpoint::*;
pub use self::definition::*;
pub use self::export::*;
pub use self::machine::*;
pub use self::model::*;
pub use self::policy::*;
pub use self::record::*;
pub use self::refusal::*;
pub use self::state::*;
