//! What is built on the engine and the store, besides running threads.

pub mod audit;
pub mod check;
pub mod identity;
pub mod maintenance;
pub(crate) mod metrics;
pub mod notifications;
pub mod reload;
pub mod rules;
pub mod sign_ins;
pub(crate) mod sweeps;
pub mod usage;
