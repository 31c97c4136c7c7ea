//! A way in for the fuzzer.

use holdpoint_core::{Author, Command, Setup, Thread};
use holdpoint_runtime::config::Interaction;
use serde_json::Value;

use super::input::Input;
use super::reconcile;

/// The command that the body of a run comes to, if it is valid.
pub fn read_agui_input(body: &Value, thread: &Thread, setup: &Setup, by: &Author) -> Option<Command> {
    let interaction = Interaction { shows_all_holds: false, supersedes: body["runId"] == "supersede" };
    reconcile::command(thread, &Input::read(body).ok()?, Some(setup), interaction, by).ok()
}
