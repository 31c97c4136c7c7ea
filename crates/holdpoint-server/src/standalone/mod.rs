//! What the `holdpoint` command runs for each request. It is here because the `release` profile optimises this crate.

pub mod connection;
pub mod logging;
pub mod spool;

/// The system's allocator takes a sixth of an approval cycle's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
