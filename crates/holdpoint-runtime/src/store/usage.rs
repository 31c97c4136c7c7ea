//! The tokens that models have used, summed for each day. The sums name no thread, so they outlive erasures.

use holdpoint_core::{Agent, Timestamp, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{SqlDialect, Statement};

const DAY_MILLISECONDS: i64 = 86_400_000;

/// A request may name any model, and PostgreSQL refuses a long key.
const MAX_NAME_BYTES: usize = 256;

/// A provider may report any number, and a sum that overflowed would fail its commit.
const MAX_TOKENS_OF_REPLY: u64 = u32::MAX as u64;

/// What one row of `token_usage` counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UsageKey {
    pub(super) tenant: String,
    pub(super) day: Day,
    pub(super) agent: String,
    pub(super) provider: String,
    pub(super) model: String,
    pub(super) caller: String,
}

/// Tokens, as providers reported them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TokenCounts {
    /// The replies of models, also those that came with no counts.
    pub replies: i64,
    /// Tokens read, cached ones included.
    pub input_tokens: i64,
    /// Tokens read from the provider's cache.
    pub cached_tokens: i64,
    /// Tokens written, reasoning included.
    pub output_tokens: i64,
    /// Tokens spent on reasoning.
    pub reasoning_tokens: i64,
}

/// What to add to the sums.
pub(crate) type UsageRow = (UsageKey, TokenCounts);

/// A day in UTC, counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Day(pub(super) i64);

/// What the tokens can be split by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageDimension {
    Day,
    Agent,
    Model,
    Caller,
}

/// Which tokens to sum. Its span is widened to whole days.
#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    pub by: Vec<UsageDimension>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub caller: Option<String>,
    pub limit: u32,
}

/// One group. What it is not split by is absent.
#[derive(Debug, Deserialize)]
pub(crate) struct UsageSum {
    pub(crate) day: Option<Day>,
    pub(crate) agent: Option<String>,
    pub(crate) provider: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) caller: Option<String>,
    #[serde(flatten)]
    pub(crate) counts: TokenCounts,
}

impl UsageKey {
    pub(crate) fn new(tenant: &str, time: Timestamp, agent: &Agent, caller: &str) -> Self {
        let [agent, provider, model, caller] = [&agent.name, &agent.provider, &agent.model, caller]
            .map(|name| name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned());
        Self { tenant: tenant.into(), day: Day::of(time), agent, provider, model, caller }
    }
}

/// Adds to a sum, as one of the statements of a transaction.
pub(crate) fn add_usage(dialect: &SqlDialect, (key, counts): &UsageRow) -> Statement {
    let names = [&key.agent, &key.provider, &key.model, &key.caller];
    let TokenCounts { replies, input_tokens, cached_tokens, output_tokens, reasoning_tokens } = *counts;
    let statement = Statement::new(dialect.add_usage).bind(&key.tenant).bind(key.day);
    let statement = names.into_iter().fold(statement, Statement::bind);
    [replies, input_tokens, cached_tokens, output_tokens, reasoning_tokens]
        .into_iter()
        .fold(statement, Statement::bind)
}

impl TokenCounts {
    pub(crate) fn of_reply(usage: Usage) -> Self {
        let bounded = |count: u64| count.min(MAX_TOKENS_OF_REPLY) as i64;
        Self {
            replies: 1,
            input_tokens: bounded(usage.input),
            cached_tokens: bounded(usage.cached.unwrap_or(0)),
            output_tokens: bounded(usage.output),
            reasoning_tokens: bounded(usage.reasoning.unwrap_or(0)),
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.replies += other.replies;
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.output_tokens += other.output_tokens;
        self.reasoning_tokens += other.reasoning_tokens;
    }
}

impl Day {
    fn of(time: Timestamp) -> Self {
        Self(time.0.div_euclid(DAY_MILLISECONDS))
    }

    pub(crate) fn start(self) -> Timestamp {
        Timestamp(self.0 * DAY_MILLISECONDS)
    }
}

impl UsageDimension {
    pub const ALL: [(&str, Self); 4] =
        [("day", Self::Day), ("agent", Self::Agent), ("model", Self::Model), ("caller", Self::Caller)];

    fn columns(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Agent => "agent",
            Self::Model => "provider, model",
            Self::Caller => "caller",
        }
    }
}

impl UsageQuery {
    /// Its first day, and the day after its last.
    pub(crate) fn days(&self) -> (Option<Day>, Option<Day>) {
        let end = self.until.map(|until| Day::of(Timestamp(until.0 + DAY_MILLISECONDS - 1)));
        (self.since.map(Day::of), end)
    }

    /// Newest first if it is split by day, and then largest first.
    pub(super) fn select(&self, tenant: &str) -> Statement {
        let by = UsageDimension::ALL.into_iter().map(|(_, each)| each).filter(|each| self.by.contains(each));
        let groups: Vec<_> = by.map(UsageDimension::columns).collect();
        let sums = ["replies", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens"]
            .map(|column| format!("CAST(coalesce(sum({column}), 0) AS bigint) AS {column}"));
        let columns: Vec<_> = groups.iter().copied().chain(sums.iter().map(String::as_str)).collect();
        let (first, end) = self.days();
        let sql = format!("SELECT {} FROM token_usage", columns.join(", "));
        let mut select = Statement { sql: sql.into(), ..Statement::new("") }
            .and("tenant = ?", [tenant])
            .filter("day >= ?", first)
            .filter("day < ?", end)
            .filter("agent = ?", self.agent.as_ref())
            .filter("? IN (model, provider || '/' || model)", self.model.as_ref())
            .filter("caller = ?", self.caller.as_ref());
        if groups.is_empty() {
            return select;
        }
        let (groups, newest) = (groups.join(", "), self.by.contains(&UsageDimension::Day));
        select.sql = format!("{} GROUP BY {groups}", select.sql).into();
        let newest = if newest { "day DESC, " } else { "" };
        select.page(&format!("{newest}sum(input_tokens + output_tokens) DESC, {groups}"), self.limit)
    }
}
