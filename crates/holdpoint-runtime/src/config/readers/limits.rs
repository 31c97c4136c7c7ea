//! The `[limits]` table.

use std::time::Duration;

use crate::base::limits::{BodyLimit, LimitSettings};
use crate::config::syntax::{ConfigError, Diagnostic, Table, values};

/// A longer timeout would be none, and could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

pub(super) fn read(root: &Table<'_>, max_body: Option<usize>) -> Result<LimitSettings, ConfigError> {
    let table = root.table("limits")?;
    table.allow_only(&[
        "runs",
        "followers",
        "requests_per_second",
        "holds_per_caller",
        "waiting_per_caller",
        "claim_window",
        "head_timeout",
        "body_timeout",
        "body_memory",
        "socket_lifetime",
    ])?;
    let least_memory = BodyLimit::least_memory(max_body.unwrap_or_default());
    let memory = table.parse("body_memory", |text| memory(text, least_memory))?;
    let count = |key| table.count(key, 1);
    let time = |key| table.parse(key, timeout);
    Ok(LimitSettings {
        // These admit 5,000 slow streams twice over, and more requests than a few cores can serve.
        runs: count("runs")?.unwrap_or(10_000),
        followers: count("followers")?.unwrap_or(10_000),
        requests_per_second: count("requests_per_second")?.unwrap_or(20_000),
        holds_per_caller: count("holds_per_caller")?.unwrap_or(100),
        waiting_per_caller: count("waiting_per_caller")?.unwrap_or(1000),
        claim_window: table.parse("claim_window", values::duration)?.unwrap_or(Duration::from_hours(1)),
        // Longer than load balancers keep an idle connection, so that they are the ones to close it.
        head_timeout: time("head_timeout")?.unwrap_or(Duration::from_secs(75)),
        body_timeout: time("body_timeout")?.unwrap_or(Duration::from_secs(60)),
        body_memory: memory.unwrap_or(least_memory),
        // As Open Responses has it.
        socket_lifetime: time("socket_lifetime")?.unwrap_or(Duration::from_hours(1)),
    })
}

fn memory(text: &str, least: usize) -> Result<usize, Diagnostic> {
    Some(values::byte_size(text)?).filter(|&bytes| bytes >= least).ok_or_else(|| {
        let fix = format!(r#"write "{}MiB" or more"#, least.div_ceil(1 << 20));
        Diagnostic::new("this leaves no room for a body of `server.max_body`", fix)
    })
}

pub(super) fn timeout(text: &str) -> Result<Duration, Diagnostic> {
    Some(values::duration(text)?)
        .filter(|time| *time <= LONGEST_TIMEOUT)
        .ok_or_else(|| Diagnostic::new("the timeout is longer than a day", r#"write "24h" or less"#))
}
