//! Arguments, changed in the user's editor.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::exit::{Failure, Result};
use crate::files::scratch_file;
use crate::input::json::Arguments;
use crate::input::{self};
use crate::output::text;

pub(super) fn edit(arguments: &Value) -> Result<Arguments> {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor = named.into_iter().find(|editor| !editor.trim().is_empty()).ok_or_else(|| {
        Failure::invalid("no editor is named").fix("set VISUAL or EDITOR, or use --set or --arguments")
    })?;
    let unusable = |error| Failure::failed(format_args!("cannot edit the arguments: {error}"));
    let mut scratch = scratch_file(&std::env::temp_dir()).map_err(unusable)?;
    writeln!(scratch, "{}", text::pretty_json(arguments)).map_err(unusable)?;
    let modified = || scratch.path().metadata().and_then(|metadata| metadata.modified()).map_err(unusable);
    // A file that was saved is then newer, however coarse the file system's clock.
    scratch.as_file().set_modified(std::time::UNIX_EPOCH).map_err(unusable)?;
    let before = modified()?;

    let status = command(&editor, scratch.path()).status().map_err(unusable)?;
    if !status.success() {
        return Err(Failure::failed(format_args!("nothing was approved: the editor ended with {status}")));
    }
    // Leaving without saving is how people back out, and some editors return before anyone has looked.
    if modified()? == before {
        return Err(Failure::failed("nothing was approved: the arguments were not saved")
            .fix("save the file to approve what is in it"));
    }
    input::json::arguments(&input::read(scratch.path())?)
}

/// The variable may have options in it, as in `code --wait`, so a shell reads it.
fn command(editor: &str, file: &Path) -> Command {
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "sh" });
    if cfg!(windows) {
        command.args(["/C", editor]);
    } else {
        command.args(["-c", &format!("{editor} \"$1\""), "sh"]);
    }
    command.arg(file);
    command
}
