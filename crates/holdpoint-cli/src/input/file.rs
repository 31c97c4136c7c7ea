//! Reads a file that a person names.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use crate::exit::{Failure, Result};

/// The text of a file, or of stdin for `-`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = if path == "-" {
        io::stdin().read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
    };
    let unreadable =
        |cause: &dyn Display| Failure::invalid(format_args!("cannot read {}: {cause}", path.display()));
    read.map_err(|error| unreadable(&error))?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let failure = unreadable(&"it is not valid UTF-8");
        match utf16_fix(error.as_bytes()) {
            Some(fix) => failure.fix(fix),
            None => failure,
        }
    })?;
    Ok(text.strip_prefix('\u{feff}').map(String::from).unwrap_or(text))
}

/// What to do about a file that begins with these bytes, if it is UTF-16, as PowerShell's `>` writes it.
pub(crate) fn utf16_fix(start: &[u8]) -> Option<&'static str> {
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]).then_some("it is UTF-16; save it as UTF-8")
}
