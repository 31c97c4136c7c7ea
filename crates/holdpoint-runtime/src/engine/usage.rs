//! Counts the tokens of replies. They join the commit that stores the reply, if there is one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Agent, Definitions, Event, Record, Thread, Usage};

use super::shared::Engine;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::store::{TokenCounts, UsageKey, UsageRow, replay};

/// How long the tokens of a reply that is not stored wait for others to share a commit with.
const FLUSH_DELAY: Duration = Duration::from_secs(5);

/// `records` have just been made, and no turn has begun since. So a fork's or an import's are never among them.
pub(super) fn of_replies(
    thread: &Thread,
    records: &[Arc<Record>],
    definitions: &Definitions,
) -> Vec<UsageRow> {
    let count = |record: &Arc<Record>| {
        let (Event::ModelReplied { frame, usage, .. }
        | Event::Compacted { frame, usage: usage @ Some(_), .. }) = &record.event
        else {
            return None;
        };
        let member = thread.frame(frame)?.member.as_ref()?;
        let agent = definitions.get(&member.setup_id)?.agent(&member.name)?;
        let key = UsageKey::new(&thread.header().tenant, record.at, agent, &thread.caller()?.principal);
        Some((key, TokenCounts::of_reply(usage.unwrap_or_default())))
    };
    records.iter().filter_map(count).collect()
}

/// The tokens of summaries that no record has.
pub(super) fn of_unrecorded(
    tenant: &str,
    agent: &Agent,
    caller: &str,
    usage: Option<Usage>,
) -> Vec<UsageRow> {
    let row = |usage| (UsageKey::new(tenant, now(), agent, caller), TokenCounts::of_reply(usage));
    usage.map(row).into_iter().collect()
}

/// The tokens of the replies in a whole log, less those that came with a fork or an import.
pub(crate) fn of_log(
    thread: &Thread,
    log: &[Arc<Record>],
    definitions: &Definitions,
) -> Result<Vec<UsageRow>, Fault> {
    let (id, first) = (thread.id(), thread.start().max(thread.imported_at().saturating_sub(1)) as usize);
    let (mut state, mut sums) = (replay(id, &log[..=first])?, HashMap::<_, TokenCounts>::new());
    for record in &log[first + 1..] {
        state.apply(record).map_err(|error| Fault::Damaged { thread: id, problem: error.to_string() })?;
        for (key, counts) in of_replies(&state, std::slice::from_ref(record), definitions) {
            sums.entry(key).or_default().add(counts);
        }
    }
    Ok(sums.into_iter().collect())
}

/// Keeps the tokens of replies that are not stored, and has them written a little later.
pub(super) fn defer(engine: &Arc<Engine>, rows: Vec<UsageRow>) {
    if rows.is_empty() || !engine.unwritten_usage.add(rows) {
        return;
    }
    let engine = Arc::downgrade(engine);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(FLUSH_DELAY).await;
            let Some(engine) = engine.upgrade() else { return };
            if engine.unwritten_usage.flush(&*engine.store).await {
                return;
            }
        }
    });
}
