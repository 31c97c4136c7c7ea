//! The library as a user sees it, on real stores and in real processes.
#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod agents;
mod building;
mod crashes;
mod events;
mod fixture;
mod people;
mod process;
mod serving;
mod sessions;
mod stopping;
mod tools;
mod workflows;
