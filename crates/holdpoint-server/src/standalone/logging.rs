//! The log, which goes to stderr.

use std::fmt;

use tracing::Level;
use tracing::field::Field;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::prelude::*;

use super::spool::{self, Spool};

/// Starts the process's log, as text or as one JSON object a line.
pub fn start(level: Level, is_json: bool) -> std::io::Result<()> {
    std::thread::Builder::new().name("holdpoint-log".into()).spawn(spool::write_forever)?;
    // Other crates log whole URLs and messages, secrets included. The name is matched as a prefix.
    let our_crates = Targets::new().with_target("holdpoint", level);
    // A failure to write would itself be reported with `eprintln!`, which then panics.
    let lines =
        tracing_subscriber::fmt::layer().with_writer(|| Spool).with_target(false).log_internal_errors(false);
    let lines = if is_json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.fmt_fields(debug_fn(write_field).delimited(" ")).boxed()
    };
    tracing_subscriber::registry().with(lines).with(our_crates).init();
    Ok(())
}

/// Fields quote servers and models, whose text must neither forge a line nor steer the terminal.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(line, "{field}=")?;
    }
    let text = format!("{value:?}");
    if !text.contains(needs_escape) {
        return line.write_str(&text);
    }
    for character in text.chars() {
        if needs_escape(character) {
            write!(line, "{}", character.escape_debug())?;
        } else {
            line.write_char(character)?;
        }
    }
    Ok(())
}

fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}
