//! Compares the index tables with the logs that they are derived from.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdpoint_core::{Digest, Position, Record, StoreRewind, Thread, ThreadId, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use super::commit::{names, own_names};
use super::continuity::ContinuityRow;
use super::error::StoreError;
use super::grants::GrantRow;
use super::interface::Store;
use super::sql::Statement;

/// What the index tables say of thread `$1`, a line for each fact, all read at one instant.
const FACTS: &str = "
    SELECT 'length ' || position FROM threads WHERE id = $1
    UNION ALL SELECT 'tenant ' || tenant FROM threads WHERE id = $1
    UNION ALL SELECT 'owner ' || owner FROM threads WHERE id = $1
    UNION ALL SELECT 'status ' || status FROM threads WHERE id = $1
    UNION ALL SELECT 'updated at ' || updated_at FROM threads WHERE id = $1
    UNION ALL SELECT 'wakes at ' || wake_at FROM threads WHERE id = $1 AND wake_at IS NOT NULL
    UNION ALL SELECT 'unstored' FROM threads WHERE id = $1 AND unstored
    UNION ALL SELECT id || ' ' || kind || ' ' || status || coalesce(' until ' || deadline, '') || ' in ' || tenant
        FROM holds WHERE thread = $1
    UNION ALL SELECT 'name ' || name || ' in ' || tenant FROM names WHERE thread = $1";

/// Each row's thread, for the rows of threads that do not exist.
const ORPHANED_ROWS: &str = "
    SELECT DISTINCT 'the table ' || source || ' has rows of ' || thread || ', which does not exist' FROM (
        SELECT 'records' AS source, thread FROM records UNION ALL SELECT 'holds', thread FROM holds
        UNION ALL SELECT 'names', thread FROM names UNION ALL SELECT 'pins', thread FROM pins
    ) AS indexed WHERE thread > $1 AND NOT EXISTS (SELECT 1 FROM threads WHERE id = thread) LIMIT 1000";

/// The next few thread ids as they are stored, in order.
pub(crate) async fn threads_after(store: &dyn Store, last: String) -> Result<Vec<String>, StoreError> {
    select(store, "SELECT id FROM threads WHERE id > $1 ORDER BY id LIMIT 256", last).await
}

pub(crate) async fn orphaned_rows(store: &dyn Store) -> Result<Vec<String>, StoreError> {
    select(store, ORPHANED_ROWS, "").await
}

/// The doubt that the store has recorded. One of format 1 has no place for any.
pub(crate) async fn doubt(store: &dyn Store) -> Option<StoreRewind> {
    let state = select(store, "SELECT state FROM continuity WHERE state > $1", "").await.ok()?.pop()?;
    ContinuityRow::read(0, &state).ok()?.continuity.doubt
}

/// What the tables say of a thread. If it is the same before and after the log is read, it belongs to that log.
pub(crate) async fn facts(store: &dyn Store, thread: ThreadId) -> Result<BTreeSet<String>, StoreError> {
    Ok(select(store, FACTS, thread).await?.into_iter().collect())
}

/// Says where `facts` and the definitions disagree with the log.
pub(crate) async fn differences(
    store: &dyn Store,
    facts: &BTreeSet<String>,
    thread: &Thread,
    log: &[Arc<Record>],
) -> Result<Vec<String>, StoreError> {
    let own = &log[thread.start() as usize..];
    let derived = derive_facts(thread, own);
    let mut problems: Vec<_> =
        derived.difference(facts).map(|fact| format!("the index lacks {fact:?}")).collect();
    problems.extend(
        facts.difference(&derived).map(|fact| format!("the index has {fact:?}, which the log does not")),
    );

    let pins = select(store, "SELECT digest FROM pins WHERE thread = $1", thread.id()).await?;
    let setup_ids: BTreeSet<_> =
        own.iter().filter_map(|record| Some(record.event.setup_id()?.to_string())).collect();
    problems.extend(
        setup_ids
            .iter()
            .filter(|setup_id| !pins.contains(setup_id))
            .map(|setup_id| format!("its definition {setup_id} is not pinned")),
    );
    for pin in pins {
        let body = match pin.parse() {
            Ok(digest) => store.definition(digest).await?,
            Err(_) => None,
        };
        if body.is_none_or(|body| Digest::of_bytes(body.as_bytes()).to_string() != pin) {
            problems.push(format!("its definition {pin} is missing or damaged"));
        }
    }
    Ok(problems)
}

/// Says where the table `grants`, which format 1 lacks, disagrees with the log.
pub(crate) async fn grant_differences(
    store: &dyn Store,
    thread: &Thread,
    now: Timestamp,
) -> Result<Vec<String>, StoreError> {
    // The rows of format 1 have neither a scope nor a body, so they can cover nothing.
    let sql = "SELECT id, tenant, owner, scope, expires_at, uses, body FROM grants
               WHERE thread = $1 AND (scope != '' OR body IS NOT NULL)";
    let mut rows = store.select(Statement::new(sql).bind(thread.id())).await?.rows;
    let (header, mut problems) = (thread.header(), Vec::new());
    let parse = |body: &Value| body.as_str().map(|json| serde_json::from_str::<Value>(json).ok());
    for grant in thread.grants().iter().filter(|grant| grant.bounds.is_some() && !thread.is_moved()) {
        let GrantRow { id, scope, expires_at, uses, body } = GrantRow::of(grant);
        let columns = [
            json!(id),
            json!(header.tenant),
            json!(header.owner),
            json!(scope),
            json!(expires_at),
            json!(uses),
        ];
        match rows.iter().position(|row| row[0] == columns[0]).map(|index| rows.swap_remove(index)) {
            Some(row) if row[..6] == columns && parse(&row[6]) == parse(&body.into()) => {}
            Some(_) => problems.push(format!("the index and the log differ in the grant {id}")),
            None if expires_at.is_some_and(|end| end <= now) => {}
            None => problems.push(format!("the index lacks the grant {id}")),
        }
    }
    problems
        .extend(rows.iter().map(|row| format!("the index has the grant {}, which the log does not", row[0])));
    Ok(problems)
}

/// Names the threads that are gone, although they have grants, or entries that no `delete` or `erase` follows.
pub(crate) async fn vanished_threads(store: &dyn Store) -> Result<Vec<String>, StoreError> {
    let grants = "SELECT DISTINCT 'the table grants has rows of ' || thread || ', which does not exist' FROM grants
        WHERE thread >= $1 AND NOT EXISTS (SELECT 1 FROM threads WHERE threads.id = grants.thread) LIMIT 1000";
    // Retention left no entry in format 1.
    let entries = "SELECT thread, NOT EXISTS (SELECT 1 FROM threads WHERE threads.id = audit.thread)
            AND max(CASE WHEN is_migrated THEN 0 ELSE number END)
                > max(CASE WHEN action IN ('delete', 'erase') THEN number ELSE 0 END) AS is_vanished
        FROM audit WHERE thread > $1 GROUP BY thread ORDER BY thread LIMIT 1024";
    let (mut problems, mut last) = (select(store, grants, "").await?, String::new());
    loop {
        let threads: Vec<(String, bool)> =
            store.select(Statement::new(entries).bind(&last)).await?.tuples()?;
        let Some((next, _)) = threads.last() else { return Ok(problems) };
        last.clone_from(next);
        let vanished = threads.iter().filter(|(_, is_vanished)| *is_vanished);
        problems.extend(
            vanished.map(|(thread, _)| {
                format!("{thread}: it is gone, and no audit entry says that it was deleted")
            }),
        );
    }
}

fn derive_facts(thread: &Thread, own: &[Arc<Record>]) -> BTreeSet<String> {
    let (header, Timestamp(updated)) =
        (thread.header(), own.last().map_or(thread.created(), |record| record.at));
    let tenant = &header.tenant;
    let mut facts = BTreeSet::from([
        format!("length {}", thread.position()),
        format!("tenant {tenant}"),
        format!("owner {}", header.owner),
        format!("status {}", thread.status().name()),
        format!("updated at {updated}"),
    ]);
    facts.extend(thread.wake_at().map(|time| format!("wakes at {}", time.0)));
    facts.extend(thread.is_unstored().then(|| "unstored".into()));
    facts.extend(thread.holds_changed_since(Position::MIN).filter(|hold| hold.id.thread() == header.id).map(
        |hold| {
            let until = hold.terms.deadline.map(|time| format!(" until {}", time.0)).unwrap_or_default();
            format!("{} {} {}{until} in {tenant}", hold.id, hold.subject.kind(), hold.status().name())
        },
    ));
    let names = names(own).map(|name| name.to_string()).chain(own_names(thread, own));
    facts.extend(names.map(|name| format!("name {name} in {tenant}")));
    facts
}

/// `sql` has one parameter, and gives one column of text.
async fn select(
    store: &dyn Store,
    sql: &'static str,
    key: impl Serialize,
) -> Result<Vec<String>, StoreError> {
    store.select(Statement::new(sql).bind(key)).await?.column()
}
