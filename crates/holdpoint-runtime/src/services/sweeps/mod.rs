//! The tasks that look through the store for threads that are due.

pub(crate) mod controls;
pub(crate) mod deadlines;
pub(crate) mod retention;
pub(crate) mod rewinds;
pub(crate) mod sign_ins;
