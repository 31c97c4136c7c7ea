//! The statements behind lists.

use holdpoint_core::Status;

use super::query::{AuditQuery, HoldOrder, HoldQuery, Reach, ThreadQuery};
use super::sql::{SqlDialect, Statement};

/// The list is what these give in turn. `after` has the `seq` and `deadline` of the hold that it follows.
pub(super) fn holds(
    dialect: &SqlDialect,
    reach: &Reach,
    query: &HoldQuery,
    after: Option<(i64, Option<i64>)>,
) -> Vec<Statement> {
    // A thread's or an owner's few holds beat the index by tenant and status, and so does a plain scan.
    let by_status = query.status.is_some() && query.thread.is_none() && reach.owner.is_none();
    let holds = Statement::new("SELECT id FROM holds")
        .and(if by_status { "tenant = ?" } else { dialect.unindexed_tenant }, [&reach.tenant])
        .filter("status = ?", query.status.map(|status| status.name()))
        .filter("thread = ?", query.thread)
        .filter("kind = ?", query.kind.as_ref())
        .filter("agent = ?", query.agent.as_ref())
        .filter("tool = ?", query.tool.as_ref())
        .filter("rule = ?", query.rule.as_ref())
        .filter("thread IN (SELECT id FROM threads WHERE tenant = $1 AND owner = ?)", reach.owner.as_ref());
    let seq = after.map(|(seq, _)| seq);
    match query.order {
        HoldOrder::Newest => vec![holds.filter("seq < ?", seq).page("seq DESC", query.limit)],
        HoldOrder::Oldest => vec![holds.filter("seq > ?", seq).page("seq", query.limit)],
        HoldOrder::Urgent => {
            let dated = holds.clone().and::<i64>("deadline IS NOT NULL", []);
            let undated = holds.and::<i64>("deadline IS NULL", []);
            let dated = match after {
                None => dated,
                Some((seq, Some(deadline))) => dated.and("(deadline, seq) > (?, ?)", [deadline, seq]),
                Some((seq, None)) => return vec![undated.and("seq > ?", [seq]).page("seq", query.limit)],
            };
            vec![dated.page("deadline, seq", query.limit), undated.page("seq", query.limit)]
        }
    }
}

pub(super) fn threads(dialect: &SqlDialect, reach: &Reach, query: ThreadQuery) -> Statement {
    // SQLite uses a partial index only where the query repeats its condition.
    let by_status =
        if query.status == Some(Status::Idle) { "status = ?" } else { "status = ? AND status != 'idle'" };
    Statement::new("SELECT id FROM threads")
        .and(if reach.owner.is_some() { "tenant = ?" } else { dialect.unindexed_tenant }, [&reach.tenant])
        .filter("owner = ?", reach.owner.as_ref())
        .filter(by_status, query.status.map(|status| status.name()))
        .filter("id < ?", query.after)
        .page("id DESC", query.limit)
}

pub(super) fn audit(dialect: &SqlDialect, tenant: &str, query: AuditQuery) -> Statement {
    Statement::new("SELECT * FROM audit")
        .and("(tenant = ? OR tenant IS NULL)", [tenant])
        .filter("thread = ?", query.thread)
        .filter("hold = ?", query.hold)
        .filter(dialect.principal, query.principal)
        .filter("action = ?", query.action)
        .filter("tool = ?", query.tool)
        .filter("rule = ?", query.rule)
        .filter("time >= ?", query.since)
        .filter("time < ?", query.until)
        .filter("number < ?", query.after)
        .page("number DESC", query.limit)
}
