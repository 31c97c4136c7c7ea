//! Reports the tokens that a tenant's agents have used.

use holdpoint_core::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::caller::Purpose;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::names;
use crate::engine::Scope;
use crate::store::{TokenCounts, UsageQuery};
use crate::views::Time;

/// With the last day, that makes thirty. All days together may be millions of rows.
const DEFAULT_SPAN_MILLISECONDS: i64 = 29 * 86_400_000;

/// The tokens that were used in a span of whole days, in UTC.
#[derive(Debug, Serialize, JsonSchema)]
pub struct UsageReport {
    /// The start of the first day that is counted.
    pub since: Time,
    /// The end of the last day that is counted, unless all later ones are.
    pub until: Option<Time>,
    /// The groups, largest first. If they are split by day, the newest day comes first.
    pub data: Vec<UsageGroup>,
    /// Whether there are more groups than `limit`.
    pub has_more: bool,
    /// Of all the groups, listed or not.
    pub total: TokenCounts,
}

/// The tokens of one group. What the report is not split by is null.
#[derive(Debug, Serialize, JsonSchema)]
pub struct UsageGroup {
    /// As 2030-01-31.
    pub day: Option<String>,
    /// The agent that asked the model. For a team's manager, the workflow.
    pub agent: Option<String>,
    /// As `provider/model`.
    pub model: Option<String>,
    /// Who began the turn.
    pub caller: Option<String>,
    #[serde(flatten)]
    pub counts: TokenCounts,
}

pub async fn report(scope: &Scope, mut query: UsageQuery) -> Result<UsageReport, Fault> {
    scope.require(Purpose::Audit)?;
    if query.since.zip(query.until).is_some_and(|(since, until)| since >= until) {
        return Err(Fault::Invalid("the span ends before it begins".into()));
    }
    let last = query.until.map_or(now().0, |until| until.0 - 1);
    query.since.get_or_insert(Timestamp(last - DEFAULT_SPAN_MILLISECONDS));
    query.caller = query.caller.as_deref().map(names::normalise);
    let engine = &scope.engine;
    engine.unwritten_usage.flush(&*engine.store).await;

    let limit = query.limit as usize;
    query.limit += 1;
    let mut sums = engine.store.usage(scope.tenant(), &query).await?;
    let has_more = sums.len() > limit;
    let mut total = TokenCounts::default();
    if has_more {
        let whole = UsageQuery { by: Vec::new(), ..query.clone() };
        total = engine.store.usage(scope.tenant(), &whole).await?.pop().map_or(total, |sum| sum.counts);
        sums.truncate(limit);
    } else {
        sums.iter().for_each(|sum| total.add(sum.counts));
    }
    let groups = sums.into_iter().map(|sum| UsageGroup {
        day: sum.day.map(|day| Time::of(day.start()).to_string()[..10].into()),
        agent: sum.agent,
        model: sum.provider.zip(sum.model).map(|(provider, model)| format!("{provider}/{model}")),
        caller: sum.caller,
        counts: sum.counts,
    });
    let [since, until] = <[_; 2]>::from(query.days()).map(|day| day.map(|day| Time::of(day.start())));
    let since = since.expect("it was given a default");
    Ok(UsageReport { since, until, data: groups.collect(), has_more, total })
}
