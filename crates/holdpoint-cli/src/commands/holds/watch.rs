//! `holdpoint holds watch`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::client::{Change, Client, HoldFeed, Paging};
use crate::exit::{Result, Status};
use crate::output::text::{self, plain};
use crate::output::{self, Format, Table, hold};

struct Watch<'a> {
    client: &'a Client,
    format: Format,
    thread: Option<&'a str>,
    /// Each hold as it was last printed, for as long as it may still change.
    printed: BTreeMap<String, Value>,
}

pub(super) async fn run(client: &Client, format: Format, thread: Option<&str>) -> Result {
    let thread = client.thread_id(thread).await?;
    let mut watch = Watch { client, format, thread: thread.as_deref(), printed: BTreeMap::new() };
    let feed = HoldFeed::open(client, watch.thread).await?;
    feed.until(async |change| watch.apply(change).await.map(|()| None)).await
}

impl Watch<'_> {
    async fn apply(&mut self, change: Change) -> Result<()> {
        let held = match change {
            Change::Unknown => return self.catch_up().await,
            Change::Hold(held) => held,
            Change::Erased(id) => erased(&plain(&id)),
        };
        self.print(&held)?;
        if !hold::is_open(&held) {
            self.printed.remove(&plain(&held["id"]));
        }
        Ok(())
    }

    /// Prints the open holds that are new, and what became of those that are open no more.
    async fn catch_up(&mut self) -> Result<()> {
        let filters = [("status", Some("open")), ("thread_id", self.thread), ("order", Some("oldest"))];
        let open = self.client.list(&["holds"], &filters, Paging::ALL).await?.data;
        self.printed.retain(|_, held| hold::is_open(held));
        let mut closed = self.printed.clone();
        open.iter().for_each(|held| drop(closed.remove(&plain(&held["id"]))));
        for id in closed.keys() {
            match self.client.get(&["holds", id]).await {
                Err(failure) if failure.status == Status::NotFound => self.print(&erased(id))?,
                held => self.print(&held?)?,
            }
        }
        open.iter().try_for_each(|held| self.print(held))?;
        output::note(format_args!("Watching for changes. Open now: {}.", open.len()));
        Ok(())
    }

    fn print(&mut self, held: &Value) -> Result<()> {
        if self.printed.insert(plain(&held["id"]), held.clone()).as_ref() == Some(held) {
            return Ok(());
        }
        if self.format.json {
            return output::line(text::json(held));
        }
        let latest_vote = text::elements(&held["votes"]).last().map(|vote| &vote["at"]);
        let closed = held.get("closed_at").filter(|time| !time.is_null());
        let time = text::time(closed.or(latest_vote).unwrap_or(&held["created_at"]));
        let subject = if held["kind"].is_null() { String::new() } else { hold::subject(held) };
        let row = [time, plain(&held["id"]), plain(&held["kind"]), hold::status(held), subject];
        output::line(Table::lone_row(row, [20, 0, 15, 24, 0]))
    }
}

fn erased(id: &str) -> Value {
    json!({ "id": id, "status": "erased" })
}
