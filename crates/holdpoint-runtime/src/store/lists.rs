//! The statements behind lists.

use holdpoint_core::{HoldId, Status};

use super::query::{HoldOrder, HoldQuery, Reach, ThreadQuery};
use super::sql::{SqlDialect, Statement};

/// Adds a query's filters to a `select` from the table of holds.
pub(super) fn matching(
    select: &'static str,
    dialect: &SqlDialect,
    reach: &Reach,
    query: &HoldQuery,
    has_audience: bool,
) -> Statement {
    // A thread's or an owner's few holds beat the indexes by tenant, and so does a plain scan.
    let is_narrowed = query.status.is_some() || has_audience;
    let by_tenant = is_narrowed && query.thread.is_none() && reach.owner.is_none();
    Statement::new(select)
        .and(if by_tenant { "tenant = ?" } else { dialect.unindexed_tenant }, [&reach.tenant])
        .filter("status = ?", query.status.map(|status| status.name()))
        .filter("thread = ?", query.thread)
        .filter("kind = ?", query.kind.as_ref())
        .filter("agent = ?", query.agent.as_ref())
        .filter("tool = ?", query.tool.as_ref())
        .filter("rule = ?", query.rule.as_ref())
        .filter("thread IN (SELECT id FROM threads WHERE tenant = $1 AND owner = ?)", reach.owner.as_ref())
}

/// A list of holds is what these give in turn. `after` has the `seq` and `deadline` of the hold that it follows.
pub(super) fn pages(
    holds: Statement,
    query: &HoldQuery,
    after: Option<(i64, Option<i64>)>,
) -> Vec<Statement> {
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

/// Gives the `seq` and `deadline` of a hold.
pub(super) fn place_of(hold: HoldId) -> Statement {
    Statement::new("SELECT seq, deadline FROM holds WHERE thread = $1 AND id = $2")
        .bind(hold.thread())
        .bind(hold)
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
