//! Finds and counts the open holds that wait for one person, without reading those that wait for others.
//!
//! A hold's row has its approvers as one text, its *audience*. Rules make only a few distinct ones, so a list first finds
//! those that name the person, and then reads the start of each one's index.

use std::collections::BTreeSet;

use holdpoint_core::{Author, HoldId, HoldStatus};

use super::error::StoreError;
use super::interface::Store;
use super::lists;
use super::query::{HoldOrder, HoldQuery, Reach};
use super::rows::HoldRow;
use super::sql::Statement;

/// It takes one step in the index for each audience, however many holds have it.
const AUDIENCES: &str = "
    WITH RECURSIVE found (audience) AS (
        SELECT min(audience) FROM holds WHERE tenant = $1 AND audience IS NOT NULL
        UNION ALL
        SELECT (SELECT min(audience) FROM holds WHERE tenant = $1 AND audience > found.audience)
        FROM found WHERE found.audience IS NOT NULL
    ) SELECT audience FROM found WHERE audience IS NOT NULL";

/// In an audience, it goes before an approver as whom a requester may agree, where others are barred to them.
const SELF_APPROVER: &str = "self:";

/// How many holds are open, among those that a person may see.
#[derive(Clone, Copy, Debug)]
pub struct HoldCounts {
    pub open: u64,
    /// Those that wait for this person, up to [`Self::MOST_FOR_ME`].
    pub for_me: u64,
}

impl HoldCounts {
    /// These are counted one by one, so the count stops here.
    pub const MOST_FOR_ME: u32 = 1000;
}

impl HoldRow {
    /// Its columns `audience` and `barred`.
    pub(super) fn awaited_columns(&self) -> (Option<String>, Option<String>) {
        let Some(awaited) = &self.awaited else { return (None, None) };
        let barred = awaited.barred.iter().map(|name| quoted(name));
        let barred = barred.chain(awaited.requesters.iter().map(|name| quoted_requester(name)));
        let self_approvers = awaited.self_approvers.iter().map(|name| format!("{SELF_APPROVER}{name}"));
        let audience: Vec<_> = awaited.approvers.iter().cloned().chain(self_approvers).collect();
        (Some(serde_json::json!(audience).to_string()), barred.reduce(|all, next| all + &next))
    }

    /// Gives a row of format 1 those columns.
    pub(crate) fn set_awaited(&self) -> Statement {
        let (audience, barred) = self.awaited_columns();
        let sql = "UPDATE holds SET audience = $1, barred = $2 WHERE thread = $3 AND id = $4";
        Statement::new(sql).bind(audience).bind(barred).bind(self.id.thread()).bind(self.id)
    }
}

/// The holds that match and wait for this person.
pub(crate) async fn list(
    store: &dyn Store,
    reach: &Reach,
    query: &HoldQuery,
    person: &Author,
) -> Result<Vec<HoldId>, StoreError> {
    let after = match query.after {
        Some(hold) => store.select(lists::place_of(hold)).await?.tuples()?.pop(),
        None => None,
    };
    if after.is_some() != query.after.is_some()
        || query.status.is_some_and(|status| status != HoldStatus::Open)
    {
        return Ok(Vec::new());
    }
    let mut found: Vec<(HoldId, i64, Option<i64>)> = Vec::new();
    for audience in audiences(store, reach, person).await? {
        let (holds, enough) =
            (waiting(store, reach, query, person, &audience), found.len() + query.limit as usize);
        for statement in lists::pages(holds, query, after) {
            if found.len() < enough {
                found.extend(store.select(statement).await?.tuples::<(HoldId, i64, Option<i64>)>()?);
            }
        }
    }
    found.sort_by_key(|&(_, seq, deadline)| match query.order {
        HoldOrder::Newest => (0, -seq),
        HoldOrder::Oldest => (0, seq),
        HoldOrder::Urgent => (deadline.unwrap_or(i64::MAX), seq),
    });
    Ok(found.into_iter().map(|(id, ..)| id).take(query.limit as usize).collect())
}

pub(crate) async fn count(
    store: &dyn Store,
    reach: &Reach,
    person: &Author,
) -> Result<HoldCounts, StoreError> {
    let open = match &reach.owner {
        None => {
            Statement::new("SELECT CAST(coalesce(sum(count), 0) AS bigint) FROM open_holds WHERE tenant = $1")
                .bind(&reach.tenant)
        }
        Some(_) => {
            let query = HoldQuery { status: Some(HoldStatus::Open), ..HoldQuery::default() };
            lists::matching("SELECT id FROM holds", store.dialect(), reach, &query, false).count(u32::MAX)
        }
    };
    let (open, mut for_me) = (number(store, open).await?, 0);
    for audience in audiences(store, reach, person).await? {
        let left = HoldCounts::MOST_FOR_ME - for_me as u32;
        for_me += number(store, waiting(store, reach, &HoldQuery::default(), person, &audience).count(left))
            .await?;
    }
    Ok(HoldCounts { open, for_me })
}

async fn number(store: &dyn Store, statement: Statement) -> Result<u64, StoreError> {
    Ok(store.select(statement).await?.column()?.pop().unwrap_or(0))
}

/// The audiences of the tenant's open holds that name this person, or nobody.
async fn audiences(store: &dyn Store, reach: &Reach, person: &Author) -> Result<Vec<String>, StoreError> {
    let mut all: Vec<String> = store.select(Statement::new(AUDIENCES).bind(&reach.tenant)).await?.column()?;
    all.retain(|audience| {
        let names = names_in(audience);
        names.iter().all(|name| name.starts_with(SELF_APPROVER))
            || person.approver_names().any(|name| names.contains(&name))
    });
    Ok(all)
}

fn names_in(audience: &str) -> BTreeSet<String> {
    serde_json::from_str(audience).unwrap_or_default()
}

fn waiting(
    store: &dyn Store,
    reach: &Reach,
    query: &HoldQuery,
    person: &Author,
    audience: &str,
) -> Statement {
    // Only an open hold has an audience. A condition on the status would lead the planner to its index.
    let query = HoldQuery { status: None, ..query.clone() };
    let holds = lists::matching("SELECT id, seq, deadline FROM holds", store.dialect(), reach, &query, true);
    let names = names_in(audience);
    let is_barred_if_requester = names.iter().any(|name| name.starts_with(SELF_APPROVER))
        && !person.approver_names().any(|name| names.contains(&format!("{SELF_APPROVER}{name}")));
    let as_requester =
        person.person_names().filter(|_| is_barred_if_requester).map(|name| quoted_requester(&name));
    person
        .person_names()
        .map(|name| quoted(&name))
        .chain(as_requester)
        .fold(holds.and("audience = ?", [audience]), |holds, name| {
            holds.and("(barred IS NULL OR replace(barred, ?, '') = barred)", [name])
        })
}

/// No name in this form is part of another, since it has brackets only at its ends.
fn quoted(name: &str) -> String {
    format!("<{}>", name.replace('&', "&a").replace('<', "&l").replace('>', "&g"))
}

/// It is no [`quoted`] name, since none of those has `&r`.
fn quoted_requester(name: &str) -> String {
    quoted(name).replacen('<', "<&r", 1)
}
