//! The queries behind lists.

use holdpoint_core::{HoldId, Position, Status, ThreadId, Timestamp};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::{ids, parse_id};
use crate::store::query::{AuditQuery, HoldOrder, HoldQuery, Reach, ThreadQuery};
use crate::store::rows::{AuditRow, Topic};

/// Conditions, and the values of their parameters.
#[derive(Clone, Default)]
struct Filter(Vec<&'static str>, Vec<Value>);

impl Filter {
    fn and<const N: usize>(mut self, condition: &'static str, values: [Value; N]) -> Self {
        self.0.push(condition);
        self.1.extend(values);
        self
    }

    /// Adds a condition if it has a value.
    fn with(self, condition: &'static str, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.and(condition, [value.into()]),
            None => self,
        }
    }

    fn sql(&self, select: &str, order: &str, limit: u32) -> String {
        format!("SELECT {select} WHERE {} ORDER BY {order} LIMIT {limit}", self.0.join(" AND "))
    }
}

pub(super) fn holds(db: &Connection, reach: &Reach, query: &HoldQuery) -> rusqlite::Result<Vec<HoldId>> {
    // A `+` keeps the planner off an index: a thread's or an owner's few holds beat it, and so does a plain scan.
    let by_status = query.status.is_some() && query.thread.is_none() && reach.owner.is_none();
    let mut filter = Filter::default()
        .with(if by_status { "tenant = ?" } else { "+tenant = ?" }, Some(reach.tenant.clone()))
        .with("status = ?", query.status.map(|status| status.name().to_owned()))
        .with("thread = ?", query.thread.map(|thread| thread.to_string()))
        .with("kind = ?", query.kind.clone())
        .with("agent = ?", query.agent.clone())
        .with("tool = ?", query.tool.clone())
        .with("rule = ?", query.rule.clone());
    if let Some(owner) = &reach.owner {
        let owned = "thread IN (SELECT id FROM threads WHERE tenant = ? AND owner = ?)";
        filter = filter.and(owned, [reach.tenant.clone().into(), owner.clone().into()]);
    }
    let select = |filter: Filter, order, limit| {
        ids(db, &filter.sql("id FROM holds", order, limit), params_from_iter(&filter.1))
    };
    let mut cursor = db.prepare_cached("SELECT seq, deadline FROM holds WHERE id = ?")?;
    let cursor =
        query.after.map(|hold| cursor.query_row([hold.to_string()], |row| row.try_into()).optional());
    let (seq, deadline): (Option<i64>, Option<i64>) = match cursor.transpose()? {
        Some(None) => return Ok(Vec::new()),
        found => found.flatten().unwrap_or_default(),
    };
    match query.order {
        HoldOrder::Newest => select(filter.with("seq < ?", seq), "seq DESC", query.limit),
        HoldOrder::Oldest => select(filter.with("seq > ?", seq), "seq", query.limit),
        HoldOrder::Urgent => {
            let dated = filter.clone().and("deadline IS NOT NULL", []);
            let mut found = match (seq, deadline) {
                (None, _) => select(dated, "deadline, seq", query.limit)?,
                (_, Some(_)) => {
                    let later = dated.and("(deadline, seq) > (?, ?)", [deadline.into(), seq.into()]);
                    select(later, "deadline, seq", query.limit)?
                }
                (_, None) => Vec::new(),
            };
            let undated =
                filter.and("deadline IS NULL", []).with("seq > ?", seq.filter(|_| deadline.is_none()));
            found.extend(select(undated, "seq", query.limit - found.len() as u32)?);
            Ok(found)
        }
    }
}

pub(super) fn threads(db: &Connection, reach: &Reach, query: ThreadQuery) -> rusqlite::Result<Vec<ThreadId>> {
    // The planner uses a partial index only where the query repeats its condition.
    let by_status =
        if query.status == Some(Status::Idle) { "status = ?" } else { "status = ? AND status != 'idle'" };
    let filter = Filter::default()
        .with(if reach.owner.is_some() { "tenant = ?" } else { "+tenant = ?" }, Some(reach.tenant.clone()))
        .with("owner = ?", reach.owner.clone())
        .with(by_status, query.status.map(|status| status.name().to_owned()))
        .with("id < ?", query.after.map(|thread| thread.to_string()));
    ids(db, &filter.sql("id FROM threads", "id DESC", query.limit), params_from_iter(&filter.1))
}

pub(super) fn audit(
    db: &Connection,
    tenant: String,
    query: AuditQuery,
) -> rusqlite::Result<Vec<(i64, AuditRow)>> {
    let filter = Filter::default()
        .with("(tenant = ? OR tenant IS NULL)", Some(tenant))
        .with("thread = ?", query.thread.map(|thread| thread.to_string()))
        .with("hold = ?", query.hold.map(|hold| hold.to_string()))
        .with("iif(instr(principal, '@'), lower(principal), principal) = ?", query.principal)
        .with("action = ?", query.action)
        .with("tool = ?", query.tool)
        .with("rule = ?", query.rule)
        .with("time >= ?", query.since.map(|time| time.0))
        .with("time < ?", query.until.map(|time| time.0))
        .with("number < ?", query.after);
    let mut select = db.prepare_cached(&filter.sql("* FROM audit", "number DESC", query.limit))?;
    let rows = select.query_map(params_from_iter(&filter.1), |row| {
        let entry = AuditRow {
            thread: row.get::<_, Option<String>>("thread")?.map(parse_id).transpose()?,
            position: row.get::<_, i64>("position")? as Position,
            time: Timestamp(row.get("time")?),
            action: row.get("action")?,
            is_vote: row.get("is_vote")?,
            principal: row.get("principal")?,
            via: row.get("via")?,
            key_id: row.get("key_id")?,
            key_made_by: row.get("key_made_by")?,
            hold: row.get::<_, Option<String>>("hold")?.map(parse_id).transpose()?,
            topic: Topic { kind: row.get("kind")?, tool: row.get("tool")?, rule: row.get("rule")? },
            detail: row.get("detail")?,
        };
        Ok((row.get("number")?, entry))
    })?;
    rows.collect()
}
