//! Runs Holdpoint's state machine on a store, models and tools. The `holdpoint` library and the server are built on it.
//!
//! **Unstable.** Any release may change any of it, so depend on the `holdpoint` crate instead.
//!
//! It is made of layers, and a module uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | [`node`] | Starts and stops a process, and wires the rest together. |
//! | [`services`] | Audit, identity, notifications and maintenance. |
//! | [`engine`] | Moves threads on: commit first, act second. |
//! | [`store`], [`model`], [`tools`] | Talk to databases, providers and tool servers. |
//! | [`config`], [`views`] | Turn text into settings, and a thread's state into what users see. |
//! | [`base`] | Callers, limits, errors and the clock. |

pub mod base;
pub mod config;
pub mod engine;
pub mod model;
pub mod node;
pub mod services;
pub mod store;
pub mod tools;
pub mod views;
