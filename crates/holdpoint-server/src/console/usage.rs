//! The tokens that models have used, by agent, model, caller and day.

use askama::Template;
use axum::response::Response;
use holdpoint_runtime::services::usage::{self, UsageGroup, UsageReport};
use holdpoint_runtime::store::{TokenCounts, UsageDimension, UsageQuery};

use super::page::{Page, PageRequest, Rendered, link};
use super::{days, icon, text};
use crate::access::Auditor;
use crate::error::ApiError;
use crate::extract::Query;

pub(super) const FILTERS: &[&str] = &["from", "to", "agent", "model", "caller"];

const TABLES: [(&str, UsageDimension); 4] = [
    ("agent", UsageDimension::Agent),
    ("model", UsageDimension::Model),
    ("caller", UsageDimension::Caller),
    ("day", UsageDimension::Day),
];
const ROWS: u32 = 31;

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage<'a> {
    page: &'a Page,
    first_day: String,
    total: TokenCounts,
    /// Each with the name of what it is split by.
    tables: Vec<(&'static str, UsageReport)>,
}

pub(super) async fn show(request: PageRequest, auditor: Result<Auditor, ApiError>, query: Query) -> Response {
    request.page.respond(render(&request.page, auditor, &query).await)
}

async fn render(page: &Page, auditor: Result<Auditor, ApiError>, query: &Query) -> Rendered {
    let Auditor(scope) = auditor?;
    let (since, until) = days::span(query)?;
    let [agent, model, caller] = ["agent", "model", "caller"].map(|key| page.param(key));
    let query = UsageQuery { by: Vec::new(), since, until, agent, model, caller, limit: ROWS };
    let mut tables = Vec::new();
    for (name, by) in TABLES {
        tables.push((name, usage::report(&scope, UsageQuery { by: vec![by], ..query.clone() }).await?));
    }
    Ok(UsagePage { page, first_day: tables[0].1.since.to_string(), total: tables[0].1.total, tables }
        .to_string())
}

impl UsagePage<'_> {
    /// This page, with only the tokens of one row.
    fn narrowed(&self, by: &str, name: &str) -> String {
        let value = |key: &str| match (by, key) {
            ("day", "from" | "to") => Some(name.into()),
            _ if by == key => Some(name.into()),
            _ => self.page.param(key),
        };
        link("/usage", FILTERS.iter().filter_map(|key| Some((key, value(key)?))))
    }
}

fn name_of(group: &UsageGroup) -> String {
    [&group.day, &group.agent, &group.model, &group.caller]
        .into_iter()
        .find_map(Clone::clone)
        .unwrap_or_default()
}

fn is_filtered(page: &Page) -> bool {
    FILTERS.iter().any(|key| page.param(key).is_some())
}
