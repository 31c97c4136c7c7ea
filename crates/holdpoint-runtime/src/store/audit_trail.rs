//! The statements that read the audit trail, erase its content, and fill it in after an upgrade.

use std::collections::BTreeSet;

use holdpoint_core::{CallId, Position, ThreadId, Timestamp};
use serde::Deserialize;

use super::audit::{SignedRow, is_unstored};
use super::error::StoreError;
use super::interface::Store;
use super::query::AuditQuery;
use super::rows::AuditRow;
use super::sql::Statement;
use crate::base::text::fold_case;

/// How many entries are read at a time.
pub(super) const BATCH: u32 = 256;

/// How many numbers one statement looks through, so that a search which finds nothing never times out.
pub(super) const WINDOW: i64 = 50_000;

/// Larger content is left out, so that a batch is small however large its calls are.
const SELECT: &str = "SELECT number, thread, position, time, action, is_vote, principal, via, hold, kind, tool, rule,
        key_id, key_made_by, detail, call, outcome, attempt, is_migrated, digest IS NOT NULL AS is_with_content,
        coalesce(octet_length(content), 0) > 16384 AS is_large,
        CASE WHEN octet_length(content) <= 16384 THEN content END AS content
    FROM audit";

const SELECT_BARE: &str =
    "SELECT number, thread, position, time, action, is_vote, principal, hold, kind, detail, call,
        outcome, attempt, is_migrated, digest IS NOT NULL AS is_with_content
    FROM audit";

#[derive(Debug, Deserialize)]
pub(crate) struct StoredEntry {
    pub(crate) number: i64,
    /// Whether it was written with content, which may have been erased since.
    pub(crate) is_with_content: bool,
    /// Whether `row` lacks its content, which [`content`] reads.
    #[serde(default)]
    pub(crate) is_large: bool,
    #[serde(flatten)]
    pub(crate) row: AuditRow,
}

/// Goes through the entries that match a query, a batch at a time. It leaves out those that only give an outcome.
pub(crate) struct Cursor {
    tenant: String,
    query: AuditQuery,
}

impl Cursor {
    pub(crate) fn new(tenant: &str, query: AuditQuery) -> Self {
        Self { tenant: tenant.into(), query }
    }

    /// Gives `None` at the end. A batch may be empty, and has more than those that match `query.text`.
    pub(crate) async fn next(&mut self, store: &dyn Store) -> Result<Option<Vec<StoredEntry>>, StoreError> {
        let query = &self.query;
        let (first, beyond, order, step) = if query.is_oldest_first {
            ("SELECT min(number) FROM audit", "number > ?", "number", WINDOW)
        } else {
            ("SELECT max(number) FROM audit", "number < ?", "number DESC", -WINDOW)
        };
        let thread = query.thread.or(query.call.map(CallId::thread));
        let first = Statement::new(first).filter("thread = ?", thread).filter(beyond, query.after);
        let Some(start) = store.select(first).await?.column::<Option<i64>>()?.pop().flatten() else {
            return Ok(None);
        };
        let end = start.saturating_add(step);
        // A search drops some rows later, so its limit says little about how many to read.
        let limit = if query.text.is_none() && query.limit > 0 { query.limit.min(BATCH) } else { BATCH };
        let dialect = store.dialect();
        let names = [&query.principal, &query.tool, &query.rule].map(|name| name.as_deref().map(fold_case));
        let mut statement = Statement::new(SELECT)
            .and(
                "(tenant = ? OR tenant IS NULL) AND action NOT IN ('outcome', 'late_outcome')",
                [&self.tenant],
            )
            .and("number BETWEEN ? AND ?", [start.min(end), start.max(end)])
            .filter("thread = ?", thread)
            .filter("call = ?", query.call)
            .filter("hold = ?", query.hold)
            .filter("action = ?", query.action.as_ref())
            .filter("time >= ?", query.since)
            .filter("time < ?", query.until)
            .filter(dialect.may_have_text, query.text.as_deref().map(like_pattern));
        for (column, name) in ["principal", "tool", "rule"].into_iter().zip(&names) {
            let condition = dialect.may_have_name.replace("NAME", column);
            statement = statement.filter(&condition, name.as_deref().map(str::to_lowercase));
        }
        let mut entries: Vec<StoredEntry> = store.select(statement.page(order, limit)).await?.structs()?;
        let last = entries.last().filter(|_| entries.len() == limit as usize);
        self.query.after = Some(last.map_or(end, |last| last.number));
        entries.retain(|StoredEntry { row, .. }| {
            let mut pairs = names.iter().zip([&row.principal, &row.topic.tool, &row.topic.rule]);
            pairs.all(|(wanted, found)| wanted.is_none() || *wanted == found.as_deref().map(fold_case))
        });
        Ok(Some(entries))
    }
}

/// Matches the lower case of any ASCII that has the text, with a wildcard for each character that JSON escapes.
fn like_pattern(text: &str) -> String {
    if !text.is_ascii() {
        return String::new();
    }
    let spell = |c: char| match c {
        '%' | '_' | '!' => format!("!{c}"),
        '"' | '\\' | ..='\x1f' => "%".into(),
        _ => c.to_ascii_lowercase().into(),
    };
    format!("%{}%", text.chars().map(spell).collect::<String>())
}

/// It is `None` once it has been erased.
pub(crate) async fn content(store: &dyn Store, number: i64) -> Result<Option<String>, StoreError> {
    let select = Statement::new("SELECT content FROM audit WHERE number = $1").bind(number);
    Ok(store.select(select).await?.column()?.pop().flatten())
}

/// The entries of some calls, and those that tell what became of their threads, without their content.
pub(crate) async fn related(
    store: &dyn Store,
    tenant: &str,
    of: &[(ThreadId, Option<CallId>)],
) -> Result<Vec<StoredEntry>, StoreError> {
    let threads: BTreeSet<_> = of.iter().map(|(thread, _)| thread).collect();
    let calls: BTreeSet<_> =
        of.iter().filter_map(|(thread, call)| Some(format!("{thread} {}", (*call)?))).collect();
    let mut entries = Vec::new();
    for (condition, ids) in [
        (store.dialect().among_calls, serde_json::json!(calls)),
        (store.dialect().among_threads, serde_json::json!(threads)),
    ] {
        let statement = Statement::new(SELECT_BARE).and(condition, [ids]).and("tenant = ?", [tenant]);
        entries.extend(store.select(statement).await?.structs()?);
    }
    Ok(entries)
}

/// A thread's entries, outcomes included, oldest first.
pub(crate) async fn of_thread(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
) -> Result<Vec<StoredEntry>, StoreError> {
    let rows =
        store.select(Statement::new(SELECT).and("thread = ?", [thread]).and("tenant = ?", [tenant])).await?;
    // One that cannot be read is named where the signatures are checked.
    let mut entries: Vec<StoredEntry> = rows.readable_structs();
    entries.sort_by_key(|entry| entry.number);
    Ok(entries)
}

/// The length that the thread's log had before it was last imported.
pub(crate) async fn last_import(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
) -> Result<Option<Position>, StoreError> {
    let sql = "SELECT position FROM audit WHERE thread = $1 AND tenant = $2 AND action = 'import'
               ORDER BY number DESC LIMIT 1";
    Ok(store.select(Statement::new(sql).bind(thread).bind(tenant)).await?.column()?.pop())
}

/// The time and position of the latest that the tenant's trail says of a thread.
pub(crate) async fn latest(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
) -> Result<Option<(Timestamp, Position)>, StoreError> {
    let sql =
        "SELECT max(time), max(position) FROM audit WHERE thread = $1 AND tenant = $2 HAVING count(*) > 0";
    Ok(store.select(Statement::new(sql).bind(thread).bind(tenant)).await?.tuples()?.pop())
}

/// What retention goes by, as the entries that still have content tell it. The other tables are not signed.
#[derive(Clone, Copy)]
pub(crate) struct ContentAge {
    pub(crate) newest: Timestamp,
    /// Whether all of it was made with `store: false`.
    pub(crate) is_unstored: bool,
}

/// It is `None` if none of the thread's entries has content.
pub(crate) async fn content_age(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
) -> Result<Option<ContentAge>, StoreError> {
    let sql = "SELECT max(time), detail FROM audit WHERE thread = $1 AND tenant = $2 AND salt IS NOT NULL GROUP BY detail";
    let rows: Vec<(Timestamp, Option<String>)> =
        store.select(Statement::new(sql).bind(thread).bind(tenant)).await?.tuples()?;
    let is_unstored = rows.iter().all(|(_, detail)| is_unstored(detail.as_deref()));
    Ok(rows.iter().map(|(time, _)| *time).max().map(|newest| ContentAge { newest, is_unstored }))
}

/// Makes a deleted thread's row agree with its entries.
pub(crate) async fn correct_deleted(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
    age: Option<ContentAge>,
) -> Result<(), StoreError> {
    let statement = match age {
        Some(ContentAge { newest, is_unstored: true }) => {
            Statement::new("UPDATE deleted_threads SET updated_at = $1").bind(newest)
        }
        Some(ContentAge { newest, .. }) => {
            Statement::new("UPDATE deleted_threads SET unstored = false, updated_at = $1").bind(newest)
        }
        None => Statement::new("DELETE FROM deleted_threads"),
    };
    store.execute(statement.and("thread = ?", [thread]).and("tenant = ?", [tenant])).await.map(drop)
}

/// Some deleted threads whose entries still have content, and that had no record since `time`, with their tenants.
pub(crate) async fn deleted_before(
    store: &dyn Store,
    time: Timestamp,
    only_unstored: bool,
) -> Result<Vec<(ThreadId, String)>, StoreError> {
    let statement = Statement::new("SELECT thread, tenant FROM deleted_threads")
        .and(if only_unstored { "unstored AND updated_at < ?" } else { "updated_at < ?" }, [time])
        .and::<i64>("NOT EXISTS (SELECT 1 FROM threads WHERE id = thread)", []);
    store.select(statement.page("updated_at", 128)).await?.tuples()
}

/// Destroys the content of a thread's entries up to `time`, and adds the entry that says so.
///
/// With `is_due`, it is a conflict if another node came first.
pub(crate) async fn erase(
    store: &dyn Store,
    (tenant, thread, time): (&str, ThreadId, Timestamp),
    entry: SignedRow,
    is_due: bool,
) -> Result<(), StoreError> {
    let forget = "DELETE FROM deleted_threads WHERE thread = $1 AND tenant = $2 RETURNING thread";
    let blank = "UPDATE audit SET content = NULL, salt = NULL
                 WHERE thread = $1 AND tenant = $2 AND time <= $3 AND salt IS NOT NULL";
    let forget = Statement::new(forget).bind(thread).bind(tenant);
    let mut rest = vec![Statement::new(blank).bind(thread).bind(tenant).bind(time), entry.insert()];
    if is_due {
        return store.transact(Some(forget), rest).await;
    }
    rest.push(forget);
    store.transact(None, rest).await
}

/// The next threads of format 1 whose entries have yet to be filled in, with their tenants.
pub(crate) async fn backlog(store: &dyn Store) -> Result<Vec<(ThreadId, String)>, StoreError> {
    let sql = "SELECT thread, tenant FROM audit_backlog ORDER BY thread, tenant LIMIT 256";
    store.select(Statement::new(sql)).await?.tuples()
}

/// It gives no row if another node has taken the thread off the backlog.
pub(crate) fn finish_backlog(thread: ThreadId, tenant: &str) -> Statement {
    let sql = "DELETE FROM audit_backlog WHERE thread = $1 AND tenant = $2 RETURNING thread";
    Statement::new(sql).bind(thread).bind(tenant)
}

/// The rows that format 1 wrote of a thread, oldest first.
pub(crate) async fn unsigned(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
) -> Result<Vec<StoredEntry>, StoreError> {
    let statement = Statement::new(SELECT).and("thread = ?", [thread]);
    let statement = statement.and("tenant = ? AND is_migrated AND signature IS NULL", [tenant]);
    store.select(statement.page("number", u32::MAX)).await?.structs()
}

/// Where each commit of a thread begins.
pub(crate) async fn commit_starts(store: &dyn Store, thread: ThreadId) -> Result<Vec<Position>, StoreError> {
    let sql = "SELECT position FROM records WHERE thread = $1 ORDER BY position";
    store.select(Statement::new(sql).bind(thread)).await?.column()
}
