//! Who callers are.

mod allow_list;
mod attempt;
mod keyring;
mod keys;
pub(crate) mod names;
mod settings;

pub(crate) use self::allow_list::{AllowList, AllowedUrl};
pub use self::attempt::Attempt;
pub use self::keyring::{Keyring, Person};
pub use self::keys::{ApiKey, KeyRequest};
pub use self::settings::{AuthSettings, OidcClient, OidcSettings};
pub(crate) use self::settings::{DeclaredKey, SHORT_SECRET_BYTES};
