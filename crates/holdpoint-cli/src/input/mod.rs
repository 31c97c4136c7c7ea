//! What a person gives a command: files, JSON and times.

pub(crate) mod file;
pub(crate) mod json;
pub(crate) mod time;
pub(crate) mod trust;

use std::io::{self, Write};

pub(crate) use self::file::read;

/// Asks on stderr, and reads the answer from stdin. Anything but a yes is a no.
pub(crate) fn confirms(question: &str) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut reply = String::new();
    io::stdin().read_line(&mut reply).is_ok() && matches!(reply.trim().to_lowercase().as_str(), "y" | "yes")
}

/// A name that nothing else has. It is no secret.
pub(crate) fn unique_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}
