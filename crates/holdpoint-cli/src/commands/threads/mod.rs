//! `holdpoint threads`.

mod transfer;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::client::{Client, Connection, Paging};
use crate::exit::{Failure, Result, Status};
use crate::output::text::{self, plain, relative_time};
use crate::output::{self, Format, thread};

#[derive(Args)]
pub(crate) struct Named {
    /// The thread's id, or the one that its AG-UI client chose
    id: String,
}

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// List or search threads
    List {
        /// Only those that stand so
        #[arg(long, value_parser = ["running", "waiting", "needs_credentials", "suspended", "frozen", "failed", "idle", "moved"])]
        status: Option<String>,
        /// Only those whose user messages in one turn have all of these words
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        /// Only those whose latest user message went to this agent or workflow
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// Only those of this person or key
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        /// By last activity, or by creation [default: active, but newest with --json and no --search, --agent or --owner]
        #[arg(long, value_parser = ["active", "newest"])]
        order: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a thread, what it waits for, and its conversation
    Show {
        #[command(flatten)]
        thread: Named,
        /// Show it as it stood at this checkpoint
        #[arg(long, value_name = "CHECKPOINT")]
        at: Option<u64>,
    },
    /// List the points from which a thread can be shown or forked, newest first
    Checkpoints {
        #[command(flatten)]
        thread: Named,
        #[command(flatten)]
        paging: Paging,
    },
    /// Start a new thread from a checkpoint of this one
    Fork {
        #[command(flatten)]
        thread: Named,
        /// Where to start [default: the thread's end]
        #[arg(long, value_name = "CHECKPOINT")]
        at: Option<u64>,
    },
    /// Take a copy of a thread, which stays live here
    Export {
        #[command(flatten)]
        thread: Named,
        /// A new file to write it to [default: stdout]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Freeze a thread here, and save its export for another store
    Move {
        #[command(flatten)]
        thread: Named,
        /// A new file to write the export to
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
        /// Where it is going, which clients that come here are told
        #[arg(long, value_name = "TEXT")]
        to: Option<String>,
    },
    /// Take in an export, which runs no call
    Import {
        /// The export (- for stdin)
        file: PathBuf,
    },
    /// End a thread's turn, and close its holds
    Cancel {
        #[command(flatten)]
        thread: Named,
        /// Only if it is this one, as `show` numbers them [default: whichever is under way]
        #[arg(long, value_name = "NUMBER")]
        turn: Option<u32>,
    },
    /// Delete a thread for good. The audit trail keeps its calls
    Delete {
        #[command(flatten)]
        thread: Named,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Delete a thread, unless that has been done, and erase the content of its audit entries
    Erase {
        #[command(flatten)]
        thread: Named,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

pub(super) async fn run(connection: &Connection, format: Format, verb: Verb) -> Result {
    run_verb(&connection.open()?, format, verb).await.map_err(|failure| {
        failure.fix_for(Status::NotFound, "see `holdpoint threads list` and `holdpoint threads checkpoints`")
    })
}

async fn run_verb(client: &Client, format: Format, verb: Verb) -> Result {
    match verb {
        Verb::List { status, search, agent, owner, order, paging } => {
            // Scripts keep the order that they were written for.
            let order = order.as_deref().or((!format.json).then_some("active"));
            let filters = [
                ("status", status.as_deref()),
                ("q", search.as_deref()),
                ("agent", agent.as_deref()),
                ("owner", owner.as_deref()),
                ("order", order),
            ];
            let threads = client.list(&["threads"], &filters, paging).await?;
            let headings = ["ID", "STATUS", "AGENT", "OWNER", "UPDATED", "ALIAS"];
            format.list(&threads, "threads", headings, thread_row)
        }
        Verb::Show { thread: Named { id }, at } => {
            let shown = match at {
                Some(at) => client.get(&["threads", &id, "checkpoints", &at.to_string()]).await?,
                None => client.get(&["threads", &id]).await?,
            };
            format.show(&shown, thread::page(&shown))
        }
        Verb::Checkpoints { thread: Named { id }, paging } => {
            let checkpoints = client.list(&["threads", &id, "checkpoints"], &[], paging).await?;
            let headings = ["CHECKPOINT", "TIME", "CAN FORK", "KIND", "DESCRIPTION"];
            format.list(&checkpoints, "checkpoints", headings, checkpoint_row)
        }
        Verb::Fork { thread: Named { id }, at } => {
            let fork = client.post(&["threads", &id, "fork"], &json!({ "checkpoint": at })).await?;
            format.show(&fork, thread::details(&fork))
        }
        Verb::Export { thread: Named { id }, output } => {
            transfer::export(client, format, &id, output.as_deref()).await
        }
        Verb::Move { thread: Named { id }, output, to } => {
            transfer::move_away(client, format, &id, &output, to).await
        }
        Verb::Import { file } => transfer::import(client, format, &file).await,
        Verb::Cancel { thread: Named { id }, turn } => {
            let cancelled = client.post(&["threads", &id, "cancel"], &json!({ "turn": turn })).await?;
            if cancelled["steps"][0]["status"] != "cancelled" {
                output::note("No turn was under way, so nothing was stopped.");
            }
            format.show(&cancelled, thread::details(&cancelled))
        }
        Verb::Delete { thread: Named { id }, yes } => {
            if !yes && io::stdin().is_terminal() {
                confirm_deletion(&id, "its history and its holds")?;
            }
            let deleted = client.delete(&["threads", &id]).await?;
            format.show(&deleted, format_args!("Deleted {}.", plain(&deleted["id"])))
        }
        Verb::Erase { thread: Named { id }, yes } => {
            if !yes && io::stdin().is_terminal() {
                confirm_deletion(&id, "its history, its holds and the content of its audit entries")?;
            }
            let erased = client.post(&["threads", &id, "erase"], &json!({})).await?;
            format.show(&erased, format_args!("Erased {}.", plain(&erased["id"])))
        }
    }
}

fn thread_row(thread: &Value) -> [String; 6] {
    let [id, status, agent, owner, alias] =
        ["id", "status", "agent", "owner", "alias"].map(|field| plain(&thread[field]));
    [id, status, agent, owner, relative_time(&thread["updated_at"]), alias]
}

fn checkpoint_row(checkpoint: &Value) -> [String; 5] {
    let [position, kind, description] =
        ["position", "kind", "description"].map(|field| plain(&checkpoint[field]));
    let can_fork = if checkpoint["can_fork"] == true { "yes" } else { "no" };
    [position, text::time(&checkpoint["created_at"]), can_fork.into(), kind, description]
}

fn confirm_deletion(id: &str, along_with: &str) -> Result<()> {
    let question = format!("Erase {} for good, with {along_with}?", text::line(id));
    if crate::input::confirms(&question) { Ok(()) } else { Err(Failure::failed("nothing was deleted")) }
}
