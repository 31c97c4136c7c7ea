//! Lists threads by their last activity, and finds them by their text.
//!
//! No one index has that order, since every commit of a running thread would have to rewrite it. Finished threads
//! have one, paused threads have another, and running ones are few. A list merges the three. Where a filter leaves
//! few threads, it sorts just those, so that a rare match does not cost a walk through all the others.

use std::fmt;
use std::str::FromStr;

use holdpoint_core::{MalformedId, Status, ThreadId, Timestamp};

use super::error::StoreError;
use super::interface::Store;
use super::query::Reach;
use super::sql::{SqlDialect, Statement};
use crate::base::names;
use crate::base::text::fold_case;

/// Fewer threads than this are quick to sort.
const FEW: usize = 5000;
const HAS_AGENT: &str =
    "(SELECT agent FROM thread_texts WHERE thread = id ORDER BY thread_texts.position DESC LIMIT 1) = ?";

/// Which threads to list. The one that changed last comes first.
#[derive(Clone, Debug, Default)]
pub struct ThreadSearch {
    pub status: Option<Status>,
    /// Words that one turn's user messages must all have, in any letter case.
    pub text: Option<String>,
    /// The agent or workflow that the latest user message went to.
    pub agent: Option<String>,
    pub owner: Option<String>,
    /// Only those that last changed at or after this time.
    pub since: Option<Timestamp>,
    /// Only those that last changed before this time.
    pub until: Option<Timestamp>,
    /// Turns the order around.
    pub is_oldest_first: bool,
    /// Only those that the list has after this place.
    pub after: Option<Activity>,
    pub limit: u32,
}

/// A thread's place in the order of last activity. The place stays where it is when the thread changes or goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Activity {
    pub time: Timestamp,
    pub thread: ThreadId,
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.thread, self.time.0)
    }
}

impl FromStr for Activity {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        let (thread, time) = text.split_once('.').ok_or(MalformedId)?;
        Ok(Self { thread: thread.parse()?, time: Timestamp(time.parse().map_err(|_| MalformedId)?) })
    }
}

/// With `only`, the list has at most that thread, whatever its text.
pub(crate) async fn list(
    store: &dyn Store,
    reach: &Reach,
    search: &ThreadSearch,
    only: Option<ThreadId>,
) -> Result<Vec<Activity>, StoreError> {
    list_sorting_up_to(FEW, store, reach, search, only).await
}

pub(super) async fn list_sorting_up_to(
    few: usize,
    store: &dyn Store,
    reach: &Reach,
    search: &ThreadSearch,
    only: Option<ThreadId>,
) -> Result<Vec<Activity>, StoreError> {
    let owner = search.owner.as_deref().map(names::normalise).or_else(|| reach.owner.clone());
    if owner.as_ref().is_some_and(|owner| !reach.covers(&reach.tenant, owner)) {
        return Ok(Vec::new());
    }
    let (dialect, reach) = (store.dialect(), &Reach { tenant: reach.tenant.clone(), owner });
    let text = fold_case(search.text.as_deref().unwrap_or_default());
    let mut words: Vec<_> = text.split_whitespace().collect();
    let mut found = only.map(|thread| vec![thread]);
    if found.is_none() && (!words.is_empty() || search.agent.is_some()) {
        let texts = of_reach(Statement::new("SELECT thread FROM thread_texts"), reach);
        // The words may have gone to an earlier agent than the thread's latest.
        let texts = texts.filter("agent = ?", search.agent.as_ref().filter(|_| words.is_empty()));
        let texts = words.iter().fold(texts, |texts, word| texts.and(dialect.has_word, [word]));
        let threads =
            store.select(Statement { sql: format!("{} LIMIT {few}", texts.sql).into(), ..texts }).await?;
        found = Some(threads.column()?).filter(|threads| threads.len() < few);
    }

    let all = || Statement::new("SELECT updated_at, id FROM threads");
    let unindexed = |threads: Statement| {
        threads.and(dialect.unindexed_tenant, [&reach.tenant]).filter("owner = ?", reach.owner.as_ref())
    };
    // SQLite uses a partial index only where the query repeats its condition.
    let by_status = (search.status.filter(|status| *status != Status::Idle))
        .map(|status| all().and("status = ? AND status != 'idle'", [status.name()]));
    let narrowed = match (found, by_status) {
        (Some(threads), _) => {
            words.clear();
            Some(unindexed(all().and(dialect.among_ids, [threads])))
        }
        (_, Some(threads)) if has_fewer(few, store, &threads).await? => Some(unindexed(threads)),
        _ => {
            let threads = of_reach(all(), reach);
            has_fewer(few, store, &threads).await?.then_some(threads)
        }
    };
    let statement = match narrowed {
        Some(threads) => sorted(filtered(dialect, threads, search, &words), search),
        None => merged(dialect, filtered(dialect, unindexed(all()), search, &words), search),
    };
    let rows = store.select(statement).await?.tuples()?;
    Ok(rows.into_iter().map(|(time, thread)| Activity { time, thread }).collect())
}

fn of_reach(rows: Statement, reach: &Reach) -> Statement {
    rows.and("tenant = ?", [&reach.tenant]).filter("owner = ?", reach.owner.as_ref())
}

async fn has_fewer(few: usize, store: &dyn Store, threads: &Statement) -> Result<bool, StoreError> {
    let ids = Statement { sql: threads.sql.replacen("updated_at, id", "id", 1).into(), ..threads.clone() };
    let count = store.select(ids.count(few as u32)).await?.column::<usize>()?.pop();
    Ok(count < Some(few))
}

fn filtered(dialect: &SqlDialect, threads: Statement, search: &ThreadSearch, words: &[&str]) -> Statement {
    let mut threads = threads
        .filter("status = ?", search.status.map(|status| status.name()))
        .filter(HAS_AGENT, search.agent.as_ref())
        .filter("updated_at >= ?", search.since)
        .filter("updated_at < ?", search.until);
    if let Some(Activity { time, thread }) = search.after {
        let beyond = if search.is_oldest_first { '>' } else { '<' };
        threads = threads.and(&format!("updated_at {beyond}= ?"), [time]).and(
            &format!("(updated_at != ? OR id {beyond} ?)"),
            [serde_json::json!(time), serde_json::json!(thread)],
        );
    }
    if words.is_empty() {
        return threads;
    }
    let has_words = vec![dialect.has_word; words.len()].join(" AND ");
    threads.and(&format!("EXISTS (SELECT 1 FROM thread_texts WHERE thread = id AND {has_words})"), words)
}

fn sorted(threads: Statement, search: &ThreadSearch) -> Statement {
    threads.page(if search.is_oldest_first { "1, 2" } else { "1 DESC, 2 DESC" }, search.limit)
}

/// One statement, so that a thread which changes its status meanwhile is listed once.
fn merged(dialect: &SqlDialect, threads: Statement, search: &ThreadSearch) -> Statement {
    let [finished, paused] = dialect.by_activity;
    let running = ("updated_at", "status = 'running' AND status != 'idle'");
    let parts = match search.status {
        None => vec![finished, paused, running],
        Some(Status::Idle | Status::Failed) => vec![finished],
        Some(Status::Running) => vec![running],
        Some(_) => vec![paused],
    };
    let parts = parts.into_iter().map(|(column, condition)| {
        let part = sorted(threads.clone().and::<i64>(condition, []), search);
        format!("SELECT * FROM ({}) AS part", part.sql.replace("updated_at", column))
    });
    sorted(Statement { sql: parts.collect::<Vec<_>>().join(" UNION ALL ").into(), ..threads }, search)
}
