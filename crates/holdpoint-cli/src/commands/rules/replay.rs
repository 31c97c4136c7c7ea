//! `holdpoint rules replay`. The server sends the audit trail, and the rules are evaluated here.

use std::fmt::{self, Display};

use clap::Args;
use holdpoint_runtime::services::rules::{PastEntry, Replay as Player, ReplayReport};
use reqwest::Method;

use super::file::RulesFile;
use crate::client::{Client, Connection};
use crate::exit::{Failure, Result};
use crate::input::time;
use crate::output::text::{self, plain};
use crate::output::{Format, Progress, Table};

#[derive(Args)]
pub(crate) struct Replay {
    /// From this time on: an age such as 7d, a date in UTC, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::timestamp, default_value = "7d")]
    since: String,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = time::timestamp)]
    until: Option<String>,
    #[command(flatten)]
    rules: RulesFile,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(replay: &Replay) -> Result {
    if replay.until.as_ref().is_some_and(|until| *until <= replay.since) {
        return Err(Failure::invalid("the span ends before it begins").fix("give an earlier --since"));
    }
    let (rules, client) = (replay.rules.load()?, replay.connection.open()?);
    let tenant = plain(&client.get(&["me"]).await?["tenant"]);
    let mut progress = Progress::new();
    let report =
        play(&client, replay, Player::new(rules, &tenant).map_err(Failure::failed)?, &mut progress).await;
    progress.clear();
    let report = report?;
    replay.format.show(&report, Shown(&report))
}

async fn play(
    client: &Client,
    replay: &Replay,
    mut player: Player,
    progress: &mut Progress,
) -> Result<ReplayReport> {
    let query =
        [("since", Some(&*replay.since)), ("until", replay.until.as_deref()), ("order", Some("oldest"))];
    let (request, mut entries) = (client.request(Method::GET, &["audit", "export"], &query)?, 0_u64);
    let add = |lines: &str| {
        for line in lines.lines() {
            let entry: PastEntry =
                serde_json::from_str(line).map_err(|error| client.unexpected_reply(error))?;
            entries += 1;
            progress.show(false, || format!("read {entries} entries, up to {}", text::line(&entry.at)));
            player.add(entry).map_err(Failure::failed)?;
        }
        Ok(())
    };
    client.read_lines(request, "json", add).await?;
    let show = |calls| {
        progress.show(false, || format!("playing the budgets: {calls} calls are done"));
        true
    };
    player.finish(show).map_err(Failure::failed)
}

struct Shown<'a>(&'a ReplayReport);

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let rule = |rule: &Option<String>| rule.clone().unwrap_or_else(|| "(no rule)".into());
        write!(f, "Calls replayed: {}.", report.calls)?;
        report.omissions().iter().try_for_each(|omission| write!(f, "\n{omission}"))?;
        if report.calls == 0 {
            return Ok(());
        }

        write!(f, "\nDenied by a person, and would be allowed: {}.", report.denied_now_allowed)?;
        if !report.denied_examples.is_empty() {
            let rows = report.denied_examples.iter().map(|call| {
                let (by, arguments) =
                    (call.decided_by.clone().unwrap_or_default(), text::escape_json(&call.arguments));
                [call.at.clone(), call.tool.clone(), by, rule(&call.rule), call.call_id.clone(), arguments]
            });
            write!(
                f,
                "\n\n{}",
                Table::new(["TIME", "TOOL", "DENIED BY", "ALLOWED BY", "CALL", "ARGUMENTS"], rows)
            )?;
        }
        if report.denied_now_allowed > report.denied_examples.len() as u64 {
            write!(
                f,
                "\nThese are the first {}. Pass a later --since for more.",
                report.denied_examples.len()
            )?;
        }

        let rows = report.outcomes.iter().map(|row| {
            let [allow, ask, deny] = [row.allow, row.ask, row.deny].map(|count| count.to_string());
            [row.was.words().into(), allow, ask, deny]
        });
        write!(f, "\n\n{}", Table::new(["CALLS THAT WERE", "NOW ALLOWED", "NOW HELD", "NOW DENIED"], rows))?;

        if report.changes.is_empty() {
            write!(f, "\n\nNo verdict would change.")?;
        } else {
            let rows = report.changes.iter().map(|change| {
                let (was, now) = (change.was.words().into(), change.would_be().into());
                let example = text::escape_json(&change.example.arguments);
                [change.calls.to_string(), change.tool.clone(), was, now, rule(&change.rule), example]
            });
            write!(
                f,
                "\n\n{}",
                Table::new(["CHANGED", "TOOL", "WERE", "NOW", "BY RULE", "FOR EXAMPLE"], rows)
            )?;
        }
        if !report.always_approved.is_empty() {
            let rows = report.always_approved.iter().map(|row| [row.words(), row.holds.to_string()]);
            write!(f, "\n\n{}", Table::new(["ALWAYS APPROVED", "HOLDS"], rows))?;
        }
        Ok(())
    }
}
