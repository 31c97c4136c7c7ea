//! `holdpoint holds`.

pub(super) mod decide;
mod editor;
mod grant;
mod watch;

use clap::{Args, Subcommand};
use holdpoint_runtime::store::HoldCounts;
use serde_json::{Value, json};

use crate::client::{Client, Connection, Paging};
use crate::exit::{Result, Status};
use crate::output::text::{plain, relative_time};
use crate::output::{self, Format, hold};

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// List holds: by default the open ones, newest first
    List(List),
    /// Count the open holds, and those that wait for you
    Count,
    /// Show all that a hold asks, and where it stands
    Show {
        /// The hold
        id: String,
    },
    /// Print the open holds, and then each change, until Ctrl-C
    Watch {
        /// Only those of this thread
        #[arg(long, value_name = "ID")]
        thread: Option<String>,
    },
    #[command(flatten)]
    Decide(decide::Action),
    /// Withdraw a remembered approval, so that later calls are held again
    Revoke {
        /// The hold that was approved with --remember
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct List {
    /// Only those that stand so
    #[arg(long, default_value = "open", value_parser = ["open", "decided", "expired", "cancelled", "moved", "any"])]
    status: String,
    /// Only those that wait for you, since you may agree to them and have not yet
    #[arg(long)]
    for_me: bool,
    /// Only those of this kind
    #[arg(long, value_parser = ["approval", "plan_review", "question", "unknown_outcome"])]
    kind: Option<String>,
    /// Only those of this thread
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// Only those raised in a turn of this agent or workflow
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those about this tool
    #[arg(long, value_name = "SERVER/TOOL")]
    tool: Option<String>,
    /// Only those under this rule
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// Their order; `urgent` goes by deadline
    #[arg(long, default_value = "newest", value_parser = ["newest", "oldest", "urgent"])]
    order: String,
    #[command(flatten)]
    paging: Paging,
}

pub(super) async fn run(connection: &Connection, format: Format, verb: Verb) -> Result {
    let client = connection.open()?;
    let done = match verb {
        Verb::List(filters) => list(&client, format, filters).await,
        Verb::Count => count(&client, format).await,
        Verb::Show { id } => show(&client, format, &id).await,
        Verb::Watch { thread } => watch::run(&client, format, thread.as_deref()).await,
        Verb::Decide(action) => decide::run(&client, format, action).await,
        Verb::Revoke { id } => revoke(&client, format, &id).await,
    };
    done.map_err(|failure| {
        failure.fix_for(Status::NotFound, "`holdpoint holds list --status any` shows those that you may see")
    })
}

async fn list(client: &Client, format: Format, list: List) -> Result {
    let thread = client.thread_id(list.thread.as_deref()).await?;
    let status = Some(list.status.as_str()).filter(|status| *status != "any");
    let filters = [
        ("status", status),
        ("for", list.for_me.then_some("me")),
        ("kind", list.kind.as_deref()),
        ("thread_id", thread.as_deref()),
        ("agent", list.agent.as_deref()),
        ("tool", list.tool.as_deref()),
        ("rule", list.rule.as_deref()),
        ("order", Some(&*list.order)),
    ];
    let holds = client.list(&["holds"], &filters, list.paging).await?;
    let things = status.map_or("holds".into(), |status| format!("{status} holds"))
        + if list.for_me { " for you" } else { "" };
    format.list(&holds, &things, ["ID", "KIND", "STATUS", "CREATED", "DEADLINE", "ABOUT"], row)
}

async fn count(client: &Client, format: Format) -> Result {
    let counts = client.get(&["holds", "count"]).await?;
    let more = if counts["for_me"] == HoldCounts::MOST_FOR_ME { " or more" } else { "" };
    format.show(&counts, format_args!("{}{more} for you, of {} open", counts["for_me"], counts["open"]))
}

fn row(held: &Value) -> [String; 6] {
    let [created, deadline] = ["created_at", "expires_at"].map(|field| relative_time(&held[field]));
    [plain(&held["id"]), plain(&held["kind"]), hold::status(held), created, deadline, hold::subject(held)]
}

async fn show(client: &Client, format: Format, id: &str) -> Result {
    let held = client.get(&["holds", id]).await?;
    format.show(&held, hold::details(&held))?;
    if hold::is_open(&held) && !format.json {
        output::note(if held["can_decide"] == true {
            let actions = output::text::joined(&held["actions"], "|");
            format!("\nDecide it with: holdpoint holds {actions} {}", plain(&held["id"]))
        } else {
            "\nYour approval would not count.".into()
        });
    }
    Ok(Status::Done)
}

async fn revoke(client: &Client, format: Format, id: &str) -> Result {
    let thread = client.post(&["holds", id, "revoke"], &json!({})).await?;
    format.show(&thread, format_args!("{id}: not remembered"))
}
