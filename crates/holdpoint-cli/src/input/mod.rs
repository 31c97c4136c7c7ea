//! What a person gives a command: files, JSON and times.

pub(crate) mod json;
pub(crate) mod time;

use std::io::{self, Read, Write};
use std::path::Path;

use crate::exit::{Failure, Result};

/// The text of a file, or of stdin for `-`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = if path == "-" {
        io::stdin().read_to_string(&mut text)
    } else {
        std::fs::File::open(path).and_then(|mut file| file.read_to_string(&mut text))
    };
    read.map_err(|error| Failure::invalid(format_args!("cannot read {}: {error}", path.display())))?;
    Ok(text.strip_prefix('\u{feff}').map(String::from).unwrap_or(text))
}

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
