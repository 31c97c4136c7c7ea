//! `holdpoint usage`.

use clap::Args;
use reqwest::Method;
use serde_json::Value;

use crate::client::Connection;
use crate::exit::Result;
use crate::input::time;
use crate::output::text::{self, plain};
use crate::output::{self, Format, Table};

#[derive(Args)]
pub(crate) struct Usage {
    /// What to split the tokens by: any of day, agent, model and caller, with commas
    #[arg(long, value_name = "LIST", default_value = "agent,model,caller")]
    by: String,
    /// From the start of this day in UTC: a date, RFC 3339, or an age such as 7d [default: the last 30 days]
    #[arg(long, value_name = "TIME", value_parser = time::timestamp)]
    since: Option<String>,
    /// Only before this day
    #[arg(long, value_name = "TIME", value_parser = time::timestamp)]
    until: Option<String>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only this model's
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only those of turns that this person or program began
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// How many rows to list at most, up to 10000
    #[arg(long, value_name = "N", default_value = "100")]
    limit: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(usage: Usage) -> Result {
    let client = usage.connection.open()?;
    let query = [
        ("by", Some(usage.by.as_str())),
        ("since", usage.since.as_deref()),
        ("until", usage.until.as_deref()),
        ("agent", usage.agent.as_deref()),
        ("model", usage.model.as_deref()),
        ("caller", usage.caller.as_deref()),
        ("limit", Some(usage.limit.as_str())),
    ];
    let report = client.json(client.request(Method::GET, &["usage"], &query)?).await?;
    let by: Vec<_> = usage.by.split(',').map(str::trim).collect();
    let name = |group: &Value| by.iter().map(|field| plain(&group[field])).collect::<Vec<_>>().join(" | ");
    let groups = text::elements(&report["data"]).iter().map(|group| row(name(group), group));
    let rows = groups.chain([row("(total)".into(), &report["total"])]);
    let headings = [&by.join(" | ").to_uppercase(), "REPLIES", "INPUT", "CACHED", "OUTPUT", "REASONING"];
    let status = usage.format.show(&report, Table::new(headings, rows))?;
    if !usage.format.json {
        let bound = |field: &str| report[field].as_str().unwrap_or("now").replace(".000Z", "Z");
        output::note(format_args!("From {} until {}.", bound("since"), bound("until")));
        if report["has_more"] == true {
            output::note("There are more rows, which the total includes: raise --limit.");
        }
    }
    Ok(status)
}

fn row(name: String, counts: &Value) -> [String; 6] {
    let [replies, input, cached, output, reasoning] =
        ["replies", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens"]
            .map(|field| plain(&counts[field]));
    [name, replies, input, cached, output, reasoning]
}
