//! `holdpoint grants`.

use clap::Subcommand;

use crate::client::{Connection, Paging};
use crate::exit::{Result, Status};
use crate::output::text::{plain, time_and_age};
use crate::output::{Details, Format};

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// List the grants in force, each with the calls that it covers
    List(Paging),
    /// End a grant, so that later calls are held again
    Revoke {
        /// The grant's id, which is that of the hold it was given on
        id: String,
    },
}

pub(super) async fn run(connection: &Connection, format: Format, verb: Verb) -> Result {
    let client = connection.open()?;
    match verb {
        Verb::List(paging) => {
            let grants = client.list(&["grants"], &[], paging).await?;
            format.blocks(&grants, "grants", |grant| {
                let mut details = Details::default();
                details.field("Grant", plain(&grant["id"]));
                details.field("Covers", plain(&grant["description"]));
                details.field("Given by", plain(&grant["granted_by"]));
                details.field("Thread", plain(&grant["thread_id"]));
                details.field("Used", plain(&grant["used"]));
                details.field("Uses left", plain(&grant["uses_left"]));
                details.field("Ends", time_and_age(&grant["expires_at"]));
                details
            })
        }
        Verb::Revoke { id } => {
            let reply = client.delete(&["grants", &id]).await;
            let reply =
                reply.map_err(|failure| failure.fix_for(Status::NotFound, "see `holdpoint grants list`"))?;
            format.show(&reply, format_args!("Revoked {id}."))
        }
    }
}
