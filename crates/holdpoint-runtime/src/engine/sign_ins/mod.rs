//! The sign-ins to MCP servers, which all nodes share through the store.
//!
//! A call waits for a sign-in only once its row says what is wrong. So when a row turns sound, each call that
//! waits on its server is worth another try, which `services/sweeps/sign_ins.rs` gives it.

mod session;
mod state;
mod vault;

pub(crate) use self::session::Session;
pub(crate) use self::state::{About, OTHER_KEY, SignIn};
pub(crate) use self::vault::Vault;
