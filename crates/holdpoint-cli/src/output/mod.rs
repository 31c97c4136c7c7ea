//! All that commands print. Results go to stdout, and remarks to stderr.
//!
//! Nothing that is given to it can write an escape sequence.

mod code;
pub(crate) mod hold;
mod layout;
mod preview;
mod progress;
pub(crate) mod text;
pub(crate) mod thread;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::layout::{Details, Table};
pub(crate) use self::progress::Progress;
use crate::exit::{Failure, Result, Status};

/// What a `list` command shows.
#[derive(Serialize)]
pub(crate) struct List {
    pub(crate) data: Vec<Value>,
    pub(crate) has_more: bool,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 90)]
    pub(crate) json: bool,
}

impl Format {
    pub(crate) fn show(self, value: &impl Serialize, for_people: impl Display) -> Result {
        if self.json { line(text::pretty_json(&json!(value))) } else { line(for_people) }?;
        Ok(Status::Done)
    }

    /// `things` names what is listed, in the plural.
    pub(crate) fn list<const N: usize>(
        self,
        list: &List,
        things: &str,
        headings: [&str; N],
        row: impl Fn(&Value) -> [String; N],
    ) -> Result {
        self.show_list(list, things, Table::new(headings, list.data.iter().map(row)))
    }

    /// For things whose text may not be cut short to fit a table.
    pub(crate) fn blocks(self, list: &List, things: &str, block: impl Fn(&Value) -> Details) -> Result {
        let blocks: Vec<_> = list.data.iter().map(|each| block(each).to_string()).collect();
        self.show_list(list, things, blocks.join("\n\n"))
    }

    fn show_list(self, list: &List, things: &str, for_people: impl Display) -> Result {
        if !self.json && list.data.is_empty() {
            note(format_args!("There are no {things}."));
            return Ok(Status::Done);
        }
        self.show(list, for_people)?;
        if list.has_more && !self.json {
            note(format_args!("There are more {things}: raise --limit, or pass --all."));
        }
        Ok(Status::Done)
    }
}

/// Writes to stdout at once. A closed pipe is a failure with [`Status::Done`], which ends the command quietly.
pub(crate) fn write(shown: impl Display) -> Result<()> {
    write_exactly(&text::prose(&shown.to_string()))
}

/// [`write`] would spell it out, as it does all that is invisible.
pub(crate) fn byte_order_mark() -> Result<()> {
    write_exactly("\u{feff}")
}

fn write_exactly(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| {
        let status = if error.kind() == ErrorKind::BrokenPipe { Status::Done } else { Status::Failed };
        Failure::new(status, format_args!("cannot write to stdout: {error}"))
    })
}

pub(crate) fn line(shown: impl Display) -> Result<()> {
    write(format_args!("{shown}\n"))
}

/// A server's message may quote a model or a tool, so it is kept to one line.
pub(crate) fn report(failure: &Failure) {
    note(format_args!("error: {}", text::line(&failure.problem)));
    if let Some(fix) = &failure.fix {
        note(format_args!("  help: {}", text::line(fix)));
    }
}

pub(crate) fn note(remark: impl Display) {
    ask(format_args!("{remark}\n"));
}

pub(crate) fn ask(question: impl Display) {
    // `eprint!` would panic if stderr were closed.
    let _ = io::stderr().write_all(text::prose(&question.to_string()).as_bytes());
}
