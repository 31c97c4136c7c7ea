//! `holdpoint keys`.

use clap::{Args, Subcommand};
use serde_json::json;

use crate::client::{Client, Connection, Paging};
use crate::exit::{Failure, Result, Status};
use crate::input::time;
use crate::output::text::{plain, relative_time};
use crate::output::{self, Format};

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// List the keys that were made with `create`, without their secrets
    List,
    /// Make a key, and print its secret, which cannot be had again
    Create(Create),
    /// End a key, and the console sessions that were opened with it
    Revoke {
        /// The key's id, as `list` shows it
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct Create {
    /// The person or program that it signs in
    principal: String,
    /// What it may do; repeat it, or part several with commas
    #[arg(long = "role", value_name = "ROLE", required = true, value_delimiter = ',')]
    #[arg(value_parser = ["run", "review", "admin", "call"])]
    roles: Vec<String>,
    /// A group that rules can name; repeat it for several
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    /// A note of what it is for
    #[arg(long)]
    name: Option<String>,
    /// How long it works, such as 90d [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = time::seconds)]
    expires_in: Option<u32>,
}

pub(super) async fn run(connection: &Connection, format: Format, verb: Verb) -> Result {
    let client = connection.open()?;
    match verb {
        Verb::List => {
            let keys = client.list(&["keys"], &[], Paging::ALL).await?;
            let headings = ["ID", "PRINCIPAL", "ROLES", "GROUPS", "MADE BY", "CREATED", "EXPIRES", "NAME"];
            format.list(&keys, "keys", headings, |key| {
                let [id, principal, roles, groups, maker, name] =
                    ["id", "principal", "roles", "groups", "created_by", "name"]
                        .map(|field| plain(&key[field]));
                let [created, expires] = ["created_at", "expires_at"].map(|field| relative_time(&key[field]));
                [id, principal, roles, groups, maker, created, expires, name]
            })
        }
        Verb::Create(request) => create(&client, format, request).await,
        // The server would quote it back, and it would stand in the log of every proxy on the way.
        Verb::Revoke { id } if id.starts_with("hpk_") => {
            Err(Failure::invalid("that is a key's secret, not its id")
                .fix("`holdpoint keys list` shows the ids"))
        }
        Verb::Revoke { id } => {
            let reply = client.delete(&["keys", &id]).await;
            let reply =
                reply.map_err(|failure| failure.fix_for(Status::NotFound, "see `holdpoint keys list`"))?;
            format.show(&reply, format_args!("Revoked {id}."))
        }
    }
}

async fn create(client: &Client, format: Format, request: Create) -> Result {
    let Create { principal, roles, groups, name, expires_in } = request;
    let body = json!({ "principal": principal, "roles": roles, "groups": groups, "name": name, "expires_in_seconds": expires_in });
    let key = client.post(&["keys"], &body).await?;
    let id = plain(&key["id"]);
    format.show(&key, plain(&key["secret"])).map_err(|failure| {
        Failure::failed(format_args!("{id} was made, but its secret is lost: {}", failure.problem))
            .fix(format_args!("run `holdpoint keys revoke {id}`, and make another"))
    })?;
    if !format.json {
        output::note(format_args!(
            "Made {id} for {}. Keep the secret: it is not shown again.",
            plain(&key["principal"])
        ));
    }
    Ok(Status::Done)
}
