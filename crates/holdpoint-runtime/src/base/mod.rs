//! What every other layer may use.

pub mod caller;
pub mod clock;
pub mod error;
pub mod limits;
pub mod names;
pub mod outbound;
pub mod text;
