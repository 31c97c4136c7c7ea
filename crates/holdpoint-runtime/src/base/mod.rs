//! What every other layer may use.

pub mod caller;
pub mod clock;
pub mod code;
pub mod echo;
pub mod error;
pub mod limits;
pub mod look_alikes;
pub mod names;
pub mod outbound;
pub mod table;
pub mod text;
