//! Reads files into values. Every failure points at a line, and shows no secret.

mod diagnostic;
mod secret;
mod source;
mod table;
pub(super) mod values;

pub use self::diagnostic::ConfigError;
pub(crate) use self::diagnostic::{Diagnostic, Location, nearest, printable, suggest};
pub(super) use self::secret::Secret;
pub(super) use self::source::{Source, paste_fix};
pub(super) use self::table::{Entry, Table, is_name_character};
pub(super) use self::values::Environment;
