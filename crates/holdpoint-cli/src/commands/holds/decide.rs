//! A verb for each action that decides a hold. Whether it fits the hold is for the server to say.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::editor;
use super::grant::GrantFlags;
use crate::client::Client;
use crate::exit::{Failure, Result, Status};
use crate::input::json::Arguments;
use crate::input::{self};
use crate::output::{Format, hold, note, text};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Let a call run, perhaps with other arguments, or a team follow its plan
    Approve(Approve),
    /// Refuse a call, a plan or a question
    Deny {
        /// The hold
        id: String,
        /// Why, which the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Send nothing, and give the call this result, or record that it failed
    Substitute {
        #[command(flatten)]
        given: ValueArgs,
        /// Record that the call failed, with this text for the error
        #[arg(long)]
        error: bool,
        #[command(flatten)]
        why: Why,
    },
    /// Have a team's manager change its plan
    Revise {
        /// The hold
        id: String,
        /// What should change
        feedback: String,
        #[command(flatten)]
        why: Why,
    },
    /// Answer a question
    Answer {
        #[command(flatten)]
        given: ValueArgs,
        #[command(flatten)]
        why: Why,
    },
    /// Send a call whose outcome is unknown again, although it may have run
    Retry {
        /// The hold
        id: String,
        #[command(flatten)]
        why: Why,
    },
    /// Give up on a call whose outcome is unknown, and tell the model so
    Abandon {
        /// The hold
        id: String,
        #[command(flatten)]
        why: Why,
    },
}

#[derive(Args)]
pub(crate) struct Approve {
    /// The hold
    id: String,
    /// Change one argument; repeat it for several
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Leave out one argument; repeat it for several
    #[arg(long, value_name = "NAME")]
    unset: Vec<String>,
    /// Replace all the arguments with this JSON object, or with that in @FILE (@- for stdin)
    #[arg(long, value_name = "JSON", conflicts_with_all = ["set", "unset", "edit"])]
    arguments: Option<String>,
    /// Change the arguments in $VISUAL or $EDITOR
    #[arg(long, conflicts_with_all = ["set", "unset"])]
    edit: bool,
    /// Also approve the thread's later calls to this tool under this rule, until `revoke`
    #[arg(long)]
    remember: bool,
    #[command(flatten)]
    grant: GrantFlags,
    #[command(flatten)]
    why: Why,
}

#[derive(Args)]
pub(crate) struct Why {
    /// Why, which the hold and the audit trail keep; the model is not told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct ValueArgs {
    /// The hold
    id: String,
    /// JSON, or else plain text
    #[arg(required_unless_present = "file", allow_negative_numbers = true)]
    value: Option<String>,
    /// Take the value from this file (- for stdin)
    #[arg(long, conflicts_with = "value")]
    file: Option<PathBuf>,
}

pub(super) async fn run(client: &Client, format: Format, action: Action) -> Result {
    let reason = match &action {
        Action::Deny { reason, .. }
        | Action::Approve(Approve { why: Why { reason }, .. })
        | Action::Substitute { why: Why { reason }, .. }
        | Action::Revise { why: Why { reason }, .. }
        | Action::Answer { why: Why { reason }, .. }
        | Action::Retry { why: Why { reason }, .. }
        | Action::Abandon { why: Why { reason }, .. } => json!(reason),
    };
    let (mut decision, id) = match action {
        Action::Approve(approve) => {
            let arguments = approve.arguments(client).await?;
            let (remember, grant) = (approve.remember, approve.grant.json());
            (
                json!({ "action": "approve", "arguments": arguments, "remember": remember, "grant": grant }),
                approve.id,
            )
        }
        Action::Deny { id, .. } => (json!({ "action": "deny" }), id),
        Action::Substitute { given, error: true, .. } => {
            (json!({ "action": "substitute", "error": given.text()? }), given.id)
        }
        Action::Substitute { given, error: false, .. } => {
            (json!({ "action": "substitute", "value": input::json::value(&given.text()?)? }), given.id)
        }
        Action::Revise { id, feedback, .. } => (json!({ "action": "revise", "feedback": feedback }), id),
        Action::Answer { given, .. } => {
            let held = client.get(&["holds", &given.id]).await?;
            let value = input::json::answer(&given.text()?, &held["schema"])?;
            (json!({ "action": "answer", "value": value }), given.id)
        }
        Action::Retry { id, .. } => (json!({ "action": "retry" }), id),
        Action::Abandon { id, .. } => (json!({ "action": "abandon" }), id),
    };
    decision["reason"] = reason;
    let held = send(client, &id, &decision).await?;
    let covered =
        held["grant_description"].as_str().map(|words| format!("\nIts grant: {}", text::line(words)));
    if held["decision"]["arguments"].is_object() && held["preview"]["tool"].is_string() && !format.json {
        let thread = text::plain(&held["thread_id"]);
        note(format!(
            "The edit is previewed before it runs. If that shows something else, it waits in a new hold: \
             holdpoint holds list --thread {thread}"
        ));
    }
    match format.show(&held, hold::headline(&held) + &covered.unwrap_or_default()) {
        Err(failure) if failure.status != Status::Done => {
            Err(failure.fix("the decision is stored all the same"))
        }
        // Even with nobody reading, the status must tell a vote from a decision.
        _ => Ok(if hold::is_open(&held) { Status::Pending } else { Status::Done }),
    }
}

/// Gives the hold as the decision leaves it, which is open after a vote short of its quorum.
pub(crate) async fn send(client: &Client, id: &str, decision: &Value) -> Result<Value> {
    client.post(&["holds", id, "decision"], decision).await.map_err(|failure| match failure.code.as_deref() {
        Some("edit_pending") => failure.fix(format_args!(
            "`holdpoint holds show {id}` has the edit; agree to it with --arguments or --edit"
        )),
        Some("already_decided") => {
            failure.fix(format_args!("`holdpoint holds show {id}` says who decided it"))
        }
        _ => failure,
    })
}

impl Approve {
    /// The arguments that are to replace the model's, if any are.
    async fn arguments(&self, client: &Client) -> Result<Option<Arguments>> {
        if let Some(given) = &self.arguments {
            let file = given.strip_prefix('@').map(|path| input::read(path.as_ref())).transpose()?;
            return input::json::arguments(file.as_ref().unwrap_or(given)).map(Some);
        }
        if !self.edit && self.set.is_empty() && self.unset.is_empty() {
            return Ok(None);
        }
        let held = client.get(&["holds", &self.id]).await?;
        let Some(mut arguments) =
            held["arguments"].as_object().filter(|_| held["kind"] == "approval").cloned()
        else {
            return Err(Failure::invalid(format_args!("{} has no arguments to edit", self.id))
                .fix("only the approval of a call has; for a plan, use `holdpoint holds revise`"));
        };
        // Another person's edit is built on only in the editor, where it is seen.
        if self.edit {
            return editor::edit(hold::latest_arguments(&held)).map(Some);
        }
        self.set.iter().try_for_each(|assignment| input::json::set(&mut arguments, assignment))?;
        self.unset.iter().try_for_each(|name| input::json::unset(&mut arguments, name))?;
        Ok(Some(arguments))
    }
}

impl ValueArgs {
    fn text(&self) -> Result<String> {
        let Some(file) = &self.file else { return Ok(self.value.clone().unwrap_or_default()) };
        Ok(input::read(file)?.trim_end_matches(['\r', '\n']).into())
    }
}
