//! Finds the runs of like requests. Each attempt has a name in the table that also has requests' keys.
//!
//! A name is `REQUEST/TIME/NUMBER/RUN`, so the recent attempts of like requests are one range of names.

use std::ops::Range;
use std::sync::Arc;

use holdpoint_core::{Digest, Event, Record, RequestAttempt, RunId, Thread, Timestamp};

use super::sql::Statement;

/// Some of the attempts of like requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LikeAttempts {
    pub(super) names: Range<String>,
    /// Whether it leaves out first attempts, which never belong together.
    pub(super) only_retries: bool,
}

/// What a commit rests on. It is a conflict if there are not this many of the attempts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Precondition {
    pub(crate) attempts: LikeAttempts,
    pub(crate) count: usize,
}

impl LikeAttempts {
    /// Those from `horizon` on that may be of the same request as `attempt`.
    pub(crate) fn of(attempt: &RequestAttempt, horizon: Timestamp) -> Self {
        // `0` is the character after `/`.
        let names = prefix(attempt.request, horizon)..format!("{}0", attempt.request);
        Self { names, only_retries: attempt.number == Some(0) }
    }

    /// Gives the first few of their names, oldest first.
    pub(super) fn select(&self, tenant: &str, limit: usize) -> Statement {
        let sql = "SELECT name FROM names WHERE tenant = $1 AND name >= $2 AND name < $3
                   AND NOT ($4 AND name LIKE '%/0/%') ORDER BY name LIMIT $5";
        let Self { names, only_retries } = self;
        Statement::new(sql).bind(tenant).bind(&names.start).bind(&names.end).bind(only_retries).bind(limit)
    }
}

fn prefix(request: Digest, time: Timestamp) -> String {
    format!("{request}/{:015}", time.0)
}

/// An attempt that has no number is looked for only once its reply is lost, so it gets its name then.
pub(super) fn names(thread: &Thread, records: &[Arc<Record>]) -> impl Iterator<Item = String> {
    let name = |run: RunId, attempt: RequestAttempt| {
        Some(format!("{}/{}/{run}", prefix(attempt.request, attempt.arrived), attempt.number?))
    };
    records.iter().filter_map(move |record| match record.event {
        Event::RunStarted(ref run) => name(run.id, run.attempt?),
        Event::RunRetried { run, attempt } => name(run, attempt),
        Event::ReplyLost { run } => {
            Some(format!("{}/lost/{run}", prefix(thread.run(run)?.start.attempt?.request, record.at)))
        }
        _ => None,
    })
}

pub(super) fn run_of(name: &str) -> Option<RunId> {
    name.rsplit('/').next()?.parse().ok()
}
