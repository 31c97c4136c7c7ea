//! `holdpoint mcp`.

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use clap::Subcommand;
use serde_json::json;

use crate::client::{Client, Connection};
use crate::exit::{Failure, Result, Status};
use crate::output::text::{line, plain, relative_time};
use crate::output::{self, Format};

const POLL: Duration = Duration::from_millis(300);
const SEE_LIST: &str = "see `holdpoint mcp list`";

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Sign in to an MCP server through a browser, for all of this server's agents and gateways
    Login {
        /// The MCP server, as in `[mcp.NAME]`
        name: String,
        /// Only print the address, to open by hand
        #[arg(long)]
        no_browser: bool,
    },
    /// List the MCP servers that could take a sign-in, and where each stands
    List,
    /// Sign out of an MCP server, and delete its tokens
    Logout {
        /// The MCP server
        name: String,
    },
}

pub(super) async fn run(connection: &Connection, format: Format, verb: Verb) -> Result {
    let client = connection.open()?;
    match verb {
        Verb::Login { name, no_browser } => login(&client, format, &name, no_browser).await,
        Verb::List => list(&client, format).await,
        Verb::Logout { name } => {
            let reply = client.delete(&["sign-ins", &name]).await;
            let reply = reply.map_err(|failure| failure.fix_for(Status::NotFound, SEE_LIST))?;
            let more = match reply["revoked"].as_bool() {
                Some(true) => "Its tokens are revoked.",
                Some(false) => {
                    "Its tokens are deleted, but their issuer has not confirmed that all are revoked."
                }
                None => {
                    return format.show(
                        &reply,
                        format_args!("Holdpoint had no tokens for {name}, so there was nothing to revoke."),
                    );
                }
            };
            format.show(&reply, format_args!("Signed out of {name}. {more}"))
        }
    }
}

async fn login(client: &Client, format: Format, name: &str, no_browser: bool) -> Result {
    let mut attempt = client.post(&["sign-ins", name, "attempts"], &json!({})).await?;
    let (id, url) = (plain(&attempt["id"]), plain(&attempt["url"]));
    output::note(format_args!(
        "To sign in to {name}, open this address within 10 minutes:\n\n  {}\n",
        line(&url)
    ));
    if !no_browser && stderr().is_terminal() && (url.starts_with("https://") || url.starts_with("http://")) {
        // A machine without a browser has the address above.
        let _ = open::that_detached(&url);
    }
    let mut is_down = false;
    while attempt["status"] == "waiting" {
        tokio::time::sleep(POLL).await;
        match client.get(&["sign-ins", name, "attempts", &id]).await {
            // The attempt is in the store, so it outlasts a restart.
            Err(failure) if failure.status == Status::Unreachable && !has_passed(&attempt["expires_at"]) => {
                if !std::mem::replace(&mut is_down, true) {
                    output::note(
                        "Holdpoint cannot be reached. Waiting for it, since the sign-in can go on once it is back.",
                    );
                }
            }
            Err(failure) if failure.status == Status::NotFound => {
                let cause = match has_passed(&attempt["expires_at"]) {
                    true => "it was not completed in time",
                    false => "someone has signed out of the server meanwhile",
                };
                return Err(Failure::failed(format_args!("the sign-in to {name} failed: {cause}")));
            }
            reply => (attempt, is_down) = (reply?, false),
        }
    }
    match attempt["error"].as_str() {
        Some(error) => Err(Failure::failed(format_args!("the sign-in to {name} failed: {error}"))),
        None => format.show(&attempt, format_args!("Signed in to {name}.")),
    }
}

fn has_passed(time: &serde_json::Value) -> bool {
    plain(time).parse().ok().is_none_or(|time: jiff::Timestamp| time <= jiff::Timestamp::now())
}

async fn list(client: &Client, format: Format) -> Result {
    let sign_ins = client.whole_list(&["sign-ins"], &[]).await?;
    let headings = ["SERVER", "STATUS", "BY", "SINCE", "SCOPES"];
    format.list(&sign_ins, "MCP servers that could take a sign-in", headings, |sign_in| {
        let [server, status, by, scopes] =
            ["server", "status", "signed_in_by", "scopes"].map(|field| plain(&sign_in[field]));
        [server, status, by, relative_time(&sign_in["signed_in_at"]), scopes]
    })?;
    for sign_in in sign_ins.data.iter().filter(|sign_in| !format.json && sign_in["problem"].is_string()) {
        output::note(line(&format!("{}: {}", plain(&sign_in["server"]), plain(&sign_in["problem"]))));
    }
    Ok(Status::Done)
}
