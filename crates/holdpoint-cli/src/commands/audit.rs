//! `holdpoint audit`.

use clap::Args;
use reqwest::Method;
use serde_json::Value;

use crate::client::{Client, Connection, Paging, Query};
use crate::exit::{Result, Status};
use crate::input::time;
use crate::output::text::{self, plain};
use crate::output::{self, Format};

#[derive(Args)]
pub(crate) struct Audit {
    /// Only about this thread
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// Only about this hold
    #[arg(long, value_name = "ID")]
    hold: Option<String>,
    /// Only what this person or program did
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only this action, such as approve or deny
    #[arg(long)]
    action: Option<String>,
    /// Only about this tool
    #[arg(long, value_name = "SERVER/TOOL")]
    tool: Option<String>,
    /// Only under this rule
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,
    /// Only from this time on: RFC 3339, a date in UTC, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = time::timestamp)]
    since: Option<String>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = time::timestamp)]
    until: Option<String>,
    /// Print every entry that matches, as JSON Lines
    #[arg(long, conflicts_with_all = ["limit", "json"])]
    export: bool,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(audit: Audit) -> Result {
    let client = audit.connection.open()?;
    let thread = client.thread_id(audit.thread.as_deref()).await?;
    let filters = [
        ("thread_id", thread.as_deref()),
        ("hold_id", audit.hold.as_deref()),
        ("principal", audit.principal.as_deref()),
        ("action", audit.action.as_deref()),
        ("tool", audit.tool.as_deref()),
        ("rule", audit.rule.as_deref()),
        ("since", audit.since.as_deref()),
        ("until", audit.until.as_deref()),
    ];
    if audit.export {
        return export(&client, &filters).await;
    }
    let entries = client.list(&["audit"], &filters, audit.paging).await?;
    let headings = ["TIME", "PRINCIPAL", "ACTION", "VIA", "HOLD", "TOOL", "RULE", "KEY", "RAN WITH"];
    audit.format.list(&entries, "audit entries", headings, row)
}

fn row(entry: &Value) -> [String; 9] {
    let [principal, mut action, via, hold, tool, rule, arguments] =
        ["principal", "action", "via", "hold_id", "tool", "rule", "arguments"]
            .map(|field| plain(&entry[field]));
    if entry["is_vote"] == true {
        action += " (vote)";
    } else if action.ends_with("_key") {
        action += &format!(" {} for {}", plain(&entry["detail"]["id"]), plain(&entry["detail"]["principal"]));
    }
    let arguments = if entry["erased"] == true { "(erased)".into() } else { arguments };
    [text::time(&entry["at"]), principal, action, via, hold, tool, rule, text::key(entry), arguments]
}

/// Prints whole lines only, so an export that breaks off leaves no half of an entry.
async fn export(client: &Client, filters: &Query<'_>) -> Result {
    let mut response =
        client.send(client.request(Method::GET, &["audit", "export"], filters)?, "json").await?;
    let mut unfinished = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| client.request_failed(&error).fix("the export is not whole; run it again"))?
    {
        let end = chunk.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        if end > 0 {
            unfinished.extend(&chunk[..end]);
            output::write(text::escape_json(&String::from_utf8_lossy(&unfinished)))?;
            unfinished.clear();
        }
        unfinished.extend(&chunk[end..]);
    }
    if unfinished.is_empty() {
        Ok(Status::Done)
    } else {
        Err(client.unexpected_reply("its last line is not whole"))
    }
}
