//! `holdpoint audit`.

mod verify;

use clap::{Args, Subcommand, ValueEnum};
use reqwest::Method;
use serde_json::Value;

use crate::client::{Client, Connection, Paging, Query};
use crate::exit::{Result, Status};
use crate::input::time;
use crate::output::text::{self, plain};
use crate::output::{self, Format};

#[derive(Args)]
pub(crate) struct Audit {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Only with this text in an argument, an answer, an id or a name, whatever its letter case
    #[arg(long, short = 'q', value_name = "TEXT")]
    search: Option<String>,
    /// Only about this call
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// Only about this thread
    #[arg(long, value_name = "ID")]
    thread: Option<String>,
    /// Only about this hold
    #[arg(long, value_name = "ID")]
    hold: Option<String>,
    /// Only what this person or program did
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only this action, such as allow, approve or deny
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
    /// Print every entry that matches, as JSON Lines unless another format is named
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "jsonl")]
    #[arg(conflicts_with_all = ["limit", "json"])]
    export: Option<Export>,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Export {
    Jsonl,
    Csv,
    /// The whole trail with its signatures, for `holdpoint audit verify`
    Signed,
}

#[derive(Subcommand)]
enum Verb {
    /// Check a signed export with public keys alone, and name each entry that was tampered with
    Verify(verify::Verify),
    /// Print the public keys that the server has on file, beginning with the one that it signs with
    Key,
    /// Print the trail's latest checkpoints, which can show later that its end was cut off
    Checkpoint,
}

pub(super) async fn run(audit: Audit) -> Result {
    match &audit.verb {
        Some(Verb::Verify(command)) => verify::run(command),
        Some(Verb::Key) => print_each(&audit, "keys", "keys", |key| plain(&key["x"])).await,
        Some(Verb::Checkpoint) => print_each(&audit, "checkpoints", "data", text::json).await,
        None => list(audit).await,
    }
}

async fn print_each(audit: &Audit, route: &str, field: &str, show: fn(&Value) -> String) -> Result {
    let reply = audit.connection.open()?.get(&["audit", route]).await?;
    text::elements(&reply[field]).iter().try_for_each(|each| output::line(show(each))).map(|()| Status::Done)
}

async fn list(audit: Audit) -> Result {
    let client = audit.connection.open()?;
    let thread = client.thread_id(audit.thread.as_deref()).await?;
    let filters = [
        ("q", audit.search.as_deref()),
        ("call_id", audit.call.as_deref()),
        ("thread_id", thread.as_deref()),
        ("hold_id", audit.hold.as_deref()),
        ("principal", audit.principal.as_deref()),
        ("action", audit.action.as_deref()),
        ("tool", audit.tool.as_deref()),
        ("rule", audit.rule.as_deref()),
        ("since", audit.since.as_deref()),
        ("until", audit.until.as_deref()),
    ];
    if let Some(format) = audit.export {
        return export(&client, &filters, format).await;
    }
    let entries = client.list(&["audit"], &filters, audit.paging).await?;
    let headings =
        ["TIME", "PRINCIPAL", "ACTION", "VIA", "HOLD", "TOOL", "RULE", "KEY", "OUTCOME", "RAN WITH"];
    let is_filtered = filters.iter().any(|(_, value)| value.is_some());
    let things = if is_filtered { "audit entries that match" } else { "audit entries" };
    audit.format.list(&entries, things, headings, row)
}

fn row(entry: &Value) -> [String; 10] {
    let [principal, mut action, via, hold, tool, rule, arguments] =
        ["principal", "action", "via", "hold_id", "tool", "rule", "arguments"]
            .map(|field| plain(&entry[field]));
    if entry["is_vote"] == true {
        action += " (vote)";
    } else if action.ends_with("_key") {
        action += &format!(" {} for {}", plain(&entry["detail"]["id"]), plain(&entry["detail"]["principal"]));
    }
    let arguments = if entry["erased"] == true { "(erased)".into() } else { arguments };
    [
        text::time(&entry["at"]),
        principal,
        action,
        via,
        hold,
        tool,
        rule,
        text::key(entry),
        plain(&entry["outcome"]),
        arguments,
    ]
}

/// Prints whole lines only, so an export that breaks off leaves no half of an entry.
async fn export(client: &Client, filters: &Query<'_>, format: Export) -> Result {
    let name = format.to_possible_value().expect("none is skipped");
    let filters = &[filters, &[("format", Some(name.get_name()))]].concat();
    let request = client.request(Method::GET, &["audit", "export"], filters)?;
    match format {
        // Its cells come with their control characters escaped.
        Export::Csv => {
            let write = |lines: &str| match lines.strip_prefix('\u{feff}') {
                Some(rows) => output::byte_order_mark().and_then(|()| output::write(rows)),
                None => output::write(lines),
            };
            client.read_lines(request, "csv", write).await?
        }
        _ => client.read_lines(request, "json", |lines| output::write(text::escape_json(lines))).await?,
    }
    Ok(Status::Done)
}
