//! API keys, console sessions and sign-ins.

mod attempt;
mod keyring;
pub mod keys;

pub use self::attempt::Attempt;
pub use self::keyring::Keyring;
