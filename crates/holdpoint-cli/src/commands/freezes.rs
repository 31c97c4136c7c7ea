//! `holdpoint freeze`, `unfreeze` and `freezes`.

use clap::{Args, Subcommand};
use serde_json::json;

use crate::client::{Client, Connection};
use crate::exit::{Failure, Result, Status};
use crate::output::text::{line, plain, relative_time};
use crate::output::{self, Format};

const SEE_LIST: &str = "see `holdpoint freezes list`";

#[derive(Args)]
pub(crate) struct Freeze {
    /// Only the calls to these tools, as in `bank/pay` or `bank/*`
    #[arg(long, value_name = "PATTERN")]
    tool: Option<String>,
    /// Only the calls of this agent, workflow or gateway
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the calls of this principal
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Why, which reviewers see on every page
    #[arg(long, value_name = "TEXT", default_value = "No reason was given.")]
    reason: String,
}

#[derive(Args)]
pub(crate) struct Unfreeze {
    /// The freeze [default: the only one in force]
    id: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// List the freezes in force
    List,
    /// Cancel every turn under way that a freeze matches, and leave the freeze in force
    Cancel {
        /// The freeze
        id: String,
    },
}

pub(super) async fn freeze(connection: &Connection, format: Format, request: Freeze) -> Result {
    let Freeze { tool, agent, caller, reason } = request;
    let body = json!({ "reason": reason, "tool": tool, "agent": agent, "caller": caller });
    let freeze = connection.open()?.post(&["freezes"], &body).await?;
    let id = plain(&freeze["id"]);
    if let Some(notice) = freeze["notice"].as_str() {
        output::note(format_args!("warning: {}", line(notice)));
    }
    format.show(
        &freeze,
        format_args!("Froze {}. To lift it: holdpoint unfreeze {id}", line(&plain(&freeze["description"]))),
    )
}

pub(super) async fn unfreeze(connection: &Connection, format: Format, Unfreeze { id }: Unfreeze) -> Result {
    let client = connection.open()?;
    let id = match id {
        Some(id) => id,
        None => only_freeze(&client).await?,
    };
    let reply = client
        .delete(&["freezes", &id])
        .await
        .map_err(|failure| failure.fix_for(Status::NotFound, SEE_LIST))?;
    format.show(&reply, format_args!("Lifted {id}."))
}

async fn only_freeze(client: &Client) -> Result<String> {
    match &client.whole_list(&["freezes"], &[]).await?.data[..] {
        [] => Err(Failure::new(Status::NotFound, "no freeze is in force")),
        [only] => Ok(plain(&only["id"])),
        several => Err(Failure::invalid(format_args!("{} freezes are in force, so name one", several.len()))
            .fix(SEE_LIST)),
    }
}

pub(super) async fn run(connection: &Connection, format: Format, verb: Verb) -> Result {
    let client = connection.open()?;
    match verb {
        Verb::List => {
            let freezes = client.whole_list(&["freezes"], &[]).await?;
            format.list(&freezes, "freezes", ["ID", "STOPS", "BY", "SINCE", "REASON"], |freeze| {
                let [id, stops, by, reason] =
                    ["id", "description", "created_by", "reason"].map(|field| plain(&freeze[field]));
                [id, stops, by, relative_time(&freeze["created_at"]), reason]
            })
        }
        Verb::Cancel { id } => {
            let reply = client.post(&["freezes", &id, "cancel"], &json!({})).await;
            let reply = reply.map_err(|failure| failure.fix_for(Status::NotFound, SEE_LIST))?;
            let turns = if reply["cancelled"] == 1 { "turn" } else { "turns" };
            format.show(
                &reply,
                format_args!("Cancelled {} {turns}. The freeze is still in force.", reply["cancelled"]),
            )
        }
    }
}
