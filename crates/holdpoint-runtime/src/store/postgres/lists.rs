//! The queries behind lists. A filter that is null lets everything through.

use holdpoint_core::{HoldId, ThreadId, Timestamp};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::columns::{escape, escape_some, ids, number, optional_id, optional_text};
use super::pool::Pool;
use crate::store::StoreError;
use crate::store::query::{AuditQuery, HoldOrder, HoldQuery, Reach, ThreadQuery};
use crate::store::rows::{AuditRow, Topic};

/// The planner leaves the join out unless there is an owner to look for.
const HOLDS: &str = "
    WITH matches AS NOT MATERIALIZED (
        SELECT h.id, seq, deadline FROM holds h LEFT JOIN threads t ON t.id = h.thread
        WHERE h.tenant = $1 AND ($2 IS NULL OR t.tenant = $1 AND t.owner = $2) AND ($3 IS NULL OR h.status = $3)
            AND ($4 IS NULL OR thread = $4) AND ($5 IS NULL OR kind = $5) AND ($6 IS NULL OR agent = $6)
            AND ($7 IS NULL OR tool = $7) AND ($8 IS NULL OR rule = $8)
    )";
const NEWEST: &str = "SELECT id FROM matches WHERE $9 IS NULL OR seq < $9 ORDER BY seq DESC LIMIT $11";
const OLDEST: &str = "SELECT id FROM matches WHERE $9 IS NULL OR seq > $9 ORDER BY seq LIMIT $11";
const URGENT: &str = "
    (SELECT * FROM matches WHERE deadline IS NOT NULL AND ($9 IS NULL OR $10 IS NOT NULL AND (deadline, seq) > ($10, $9))
     ORDER BY deadline, seq LIMIT $11)
    UNION ALL
    (SELECT * FROM matches WHERE deadline IS NULL AND ($9 IS NULL OR $10 IS NOT NULL OR seq > $9) ORDER BY seq LIMIT $11)
    ORDER BY deadline, seq LIMIT $11";

pub(super) async fn holds(pool: &Pool, reach: &Reach, query: &HoldQuery) -> Result<Vec<HoldId>, StoreError> {
    let (mut seq, mut deadline) = (None::<i64>, None::<i64>);
    if let Some(hold) = query.after {
        let sql = "SELECT seq, deadline FROM holds WHERE thread = $1 AND id = $2";
        let rows = pool.query(sql, &[&hold.thread().to_string(), &hold.to_string()]).await?;
        let Some(cursor) = rows.first() else { return Ok(Vec::new()) };
        (seq, deadline) = (cursor.try_get(0)?, cursor.try_get(1)?);
    }
    let page = match query.order {
        HoldOrder::Newest => NEWEST,
        HoldOrder::Oldest => OLDEST,
        HoldOrder::Urgent => URGENT,
    };
    ids(pool
        .search(
            &format!("{HOLDS} {page}"),
            &[
                (&escape(&reach.tenant), Type::TEXT),
                (&escape_some(&reach.owner), Type::TEXT),
                (&query.status.map(|status| status.name()), Type::TEXT),
                (&query.thread.map(|thread| thread.to_string()), Type::TEXT),
                (&escape_some(&query.kind), Type::TEXT),
                (&escape_some(&query.agent), Type::TEXT),
                (&escape_some(&query.tool), Type::TEXT),
                (&escape_some(&query.rule), Type::TEXT),
                (&seq, Type::INT8),
                (&deadline, Type::INT8),
                (&i64::from(query.limit), Type::INT8),
            ],
        )
        .await?)
}

pub(super) async fn threads(
    pool: &Pool,
    reach: &Reach,
    query: ThreadQuery,
) -> Result<Vec<ThreadId>, StoreError> {
    let sql = "SELECT id FROM threads WHERE tenant = $1 AND ($2 IS NULL OR owner = $2) AND ($3 IS NULL OR status = $3)
                   AND ($4 IS NULL OR id < $4) ORDER BY id DESC LIMIT $5";
    ids(pool
        .search(
            sql,
            &[
                (&escape(&reach.tenant), Type::TEXT),
                (&escape_some(&reach.owner), Type::TEXT),
                (&query.status.map(|status| status.name()), Type::TEXT),
                (&query.after.map(|thread| thread.to_string()), Type::TEXT),
                (&i64::from(query.limit), Type::INT8),
            ],
        )
        .await?)
}

pub(super) async fn audit(
    pool: &Pool,
    tenant: &str,
    query: &AuditQuery,
) -> Result<Vec<(i64, AuditRow)>, StoreError> {
    let sql = "SELECT * FROM audit WHERE (tenant = $1 OR tenant IS NULL)
                   AND ($2 IS NULL OR thread = $2) AND ($3 IS NULL OR hold = $3)
                   AND ($4 IS NULL OR principal = $4 OR principal LIKE '%@%' AND lower(principal COLLATE \"C\") = $4)
                   AND ($5 IS NULL OR action = $5) AND ($6 IS NULL OR tool = $6)
                   AND ($7 IS NULL OR rule = $7) AND ($8 IS NULL OR time >= $8) AND ($9 IS NULL OR time < $9)
                   AND ($10 IS NULL OR number < $10) ORDER BY number DESC LIMIT $11";
    let rows = pool
        .search(
            sql,
            &[
                (&escape(tenant), Type::TEXT),
                (&query.thread.map(|thread| thread.to_string()), Type::TEXT),
                (&query.hold.map(|hold| hold.to_string()), Type::TEXT),
                (&escape_some(&query.principal), Type::TEXT),
                (&escape_some(&query.action), Type::TEXT),
                (&escape_some(&query.tool), Type::TEXT),
                (&escape_some(&query.rule), Type::TEXT),
                (&query.since.map(|time| time.0), Type::INT8),
                (&query.until.map(|time| time.0), Type::INT8),
                (&query.after, Type::INT8),
                (&i64::from(query.limit), Type::INT8),
            ],
        )
        .await?;
    rows.iter().map(|row| Ok((row.try_get("number")?, read_entry(row)?))).collect()
}

fn read_entry(row: &Row) -> Result<AuditRow, StoreError> {
    let text = |column| optional_text(row, column);
    Ok(AuditRow {
        thread: optional_id(row, "thread")?,
        position: number(row, "position")?,
        time: Timestamp(row.try_get("time")?),
        action: row.try_get("action")?,
        is_vote: row.try_get("is_vote")?,
        principal: text("principal")?,
        via: text("via")?,
        key_id: text("key_id")?,
        key_made_by: text("key_made_by")?,
        hold: optional_id(row, "hold")?,
        topic: Topic { kind: text("kind")?, tool: text("tool")?, rule: text("rule")? },
        detail: text("detail")?,
    })
}
