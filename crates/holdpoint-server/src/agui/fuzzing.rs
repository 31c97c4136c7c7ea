//! A way in for the fuzzer.

use holdpoint_core::{Author, Setup, Submission, Thread};
use holdpoint_runtime::config::ChatSettings;
use serde_json::Value;

use super::input::Input;
use super::reconcile;

/// What the body of a run would submit, or why it is refused.
pub fn read_agui_input(
    body: &Value,
    thread: &Thread,
    setup: &Setup,
    by: &Author,
) -> Result<Option<Submission>, String> {
    let chat = ChatSettings { shows_all_holds: false, supersedes: body["runId"] == "supersede" };
    let submission = |input| reconcile::submission(thread, &input, Some(setup), chat, by);
    Input::from_json(body, Default::default()).and_then(submission).map_err(|error| error.message)
}
