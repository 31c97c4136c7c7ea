//! Runs Holdpoint's state machine on a store, models and tools. The `holdpoint` library and the server are built on it.
//!
//! **Unstable.** Any release may change any of it, so depend on the `holdpoint` crate instead.

#![allow(missing_docs, reason = "it is internal, but for `views`, which the library exports")]

pub mod base;
pub mod config;
pub mod engine;
pub mod model;
pub mod node;
pub mod services;
pub mod store;
pub mod tools;
#[warn(missing_docs)]
pub mod views;
