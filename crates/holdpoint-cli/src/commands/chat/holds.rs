//! The holds of a chat: those that the person can decide, and those that wait for others.

use serde_json::Value;

use super::answer;
use super::session::{LEAVING, Session, with_retries};
use crate::client::HoldFeed;
use crate::commands::holds::decide;
use crate::exit::{Result, Status};
use crate::output::text::{elements, plain};
use crate::output::{self, hold};

impl Session<'_> {
    /// Returns once some hold has changed, or with `Pending` if the person leaves first.
    pub(super) async fn resolve_hold(&mut self) -> Result {
        let thread = self.read(&["threads", &self.thread]).await?;
        self.turn = thread["turn"].as_u64().unwrap_or_default();
        let holds = elements(&thread["holds"]);
        for held in holds {
            if self.can_vote(held).await? {
                return self.ask(held).await;
            }
        }
        if holds.is_empty() { Ok(Status::Done) } else { self.wait(&thread).await }
    }

    async fn can_vote(&self, held: &Value) -> Result<bool> {
        let votes = elements(&held["votes"]);
        if held["can_decide"] != true || votes.is_empty() {
            return Ok(held["can_decide"] == true);
        }
        let me = self.read(&["me"]).await?;
        Ok(votes.iter().all(|vote| vote["by"] != me["principal"]))
    }

    /// The prompt stays even if someone else decides meanwhile. Replaced by the next hold's, it
    /// could take a yes that was meant for this one.
    async fn ask(&mut self, held: &Value) -> Result {
        let id = plain(&held["id"]);
        self.keyboard.forget_typed();
        output::line(format_args!("\n{}\nType {}", hold::details(held), answer::choices(held)))?;
        loop {
            let decision = match self.keyboard.ask("? ").await?.as_deref() {
                None | Some("/quit") => return Ok(Status::Pending),
                Some("/cancel") => return self.cancel().await.map(|()| Status::Done),
                Some(line) => answer::read(line, held),
            };
            let decided = match decision {
                Ok(decision) => with_retries(async || decide::send(self.client, &id, &decision).await).await,
                unread => unread,
            };
            match decided {
                Ok(decided) => {
                    self.awaited.push(held["id"].clone());
                    return output::line(hold::headline(&decided)).map(|()| Status::Done);
                }
                Err(failure) if failure.status == Status::Invalid => self.report_or_fail(failure)?,
                Err(failure) if failure.status == Status::Conflict => {
                    return self.report_or_fail(failure).map(|()| Status::Done);
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    async fn wait(&mut self, thread: &Value) -> Result {
        let (id, holds) = (plain(&thread["id"]), elements(&thread["holds"]));
        for held in holds {
            if !self.awaited.contains(&held["id"]) {
                self.awaited.push(held["id"].clone());
                output::line(format_args!("\n{}", hold::details(held)))?;
            }
            let link = self.client.url(&["holds", &plain(&held["id"])])?;
            output::line(format_args!("Waiting for {}: {link}", hold::needs(held)))?;
        }
        if !self.waits {
            return Ok(Status::Pending);
        }
        if self.keyboard.is_terminal {
            output::note(LEAVING);
        }
        let feed = with_retries(async || HoldFeed::open(self.client, Some(&id)).await).await?;
        let has_changed = async |_| {
            let now = self.client.get(&["threads", &id]).await?;
            Ok((now["holds"] != thread["holds"]).then_some(()))
        };
        feed.until(has_changed).await?;
        for before in holds {
            let now = self.read(&["holds", &plain(&before["id"])]).await?;
            if now != *before {
                output::line(hold::headline(&now))?;
            }
        }
        Ok(Status::Done)
    }
}
