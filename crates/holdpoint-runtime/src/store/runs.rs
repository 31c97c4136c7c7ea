//! The index of the runs that clients of the Responses API can have shown again.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdpoint_core::{Channel, Digest, Event, Record, Run, RunId, Thread, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::error::StoreError;
use super::sql::Statement;
use super::tables::Tables;

/// Which of an owner's runs to list. The one that started last comes first.
#[derive(Clone, Debug, Default)]
pub struct RunQuery {
    /// As its request named it.
    pub model: Option<String>,
    /// Turns the order around.
    pub is_oldest_first: bool,
    /// Only those that the list has after this one.
    pub after: Option<RunId>,
    pub limit: u32,
}

/// What a commit does to its thread's rows.
#[derive(Debug, Default)]
pub(super) struct RunChanges {
    pub(super) added: Vec<RunRow>,
    pub(super) removed: Vec<RunId>,
}

#[derive(Debug)]
pub(super) struct RunRow {
    pub(super) id: RunId,
    pub(super) started: Timestamp,
    /// A digest, since a client's text may be long or have a NUL.
    pub(super) model: Digest,
}

impl RunChanges {
    /// `records` are the last that were folded into `thread`.
    pub(super) fn of(thread: &Thread, records: &[Arc<Record>]) -> Self {
        let mut ids = BTreeSet::new();
        for record in records {
            match &record.event {
                Event::RunStarted(run) => drop(ids.insert(run.id)),
                Event::RunDeleted { run } => drop(ids.insert(*run)),
                Event::Moved { .. } | Event::Imported { .. } => {
                    ids.extend(thread.runs().map(|run| run.start.id))
                }
                _ => {}
            }
        }
        let runs = ids.iter().filter_map(|&id| thread.run(id)).filter(|run| is_stored_response(run));
        let (kept, gone): (Vec<_>, Vec<_>) = runs.partition(|run| run.is_kept() && !thread.is_moved());
        Self {
            added: kept.into_iter().map(RunRow::of).collect(),
            removed: gone.iter().map(|run| run.start.id).collect(),
        }
    }
}

impl RunRow {
    fn of(run: &Run) -> Self {
        #[derive(Default, Deserialize)]
        struct Details {
            echo: Echo,
        }
        #[derive(Default, Deserialize)]
        struct Echo {
            model: String,
        }
        let Details { echo } = serde_json::from_str(run.start.details.get()).unwrap_or_default();
        Self { id: run.start.id, started: run.started, model: Digest::of_bytes(echo.model.as_bytes()) }
    }
}

fn is_stored_response(run: &Run) -> bool {
    run.start.by.via == Channel::Responses && !run.start.unstored
}

fn rows(thread: &Thread) -> impl Iterator<Item = RunRow> {
    thread.runs().filter(|run| is_stored_response(run) && run.is_kept() && !thread.is_moved()).map(RunRow::of)
}

/// `None` if the owner has no run that is `query.after`.
pub(crate) async fn list(
    store: &dyn Tables,
    (tenant, owner): (&str, &str),
    query: &RunQuery,
) -> Result<Option<Vec<RunId>>, StoreError> {
    let model = query.model.as_ref().map(|model| Digest::of_bytes(model.as_bytes()));
    let mut runs = Statement::new("SELECT id FROM runs")
        .and("tenant = ? AND owner = ?", [tenant, owner])
        .filter("model = ?", model);
    if let Some(id) = query.after {
        let place = Statement::new("SELECT started, tenant, owner FROM runs WHERE thread = $1 AND id = $2");
        let place: Option<(i64, String, String)> =
            store.select(place.bind(id.thread()).bind(id)).await?.tuples()?.pop();
        let Some((started, ..)) = place.filter(|place| (&*place.1, &*place.2) == (tenant, owner)) else {
            return Ok(None);
        };
        let beyond = if query.is_oldest_first { '>' } else { '<' };
        runs = runs.and(&format!("(started, id) {beyond} (?, ?)"), [json!(started), json!(id)]);
    }
    let order = if query.is_oldest_first { "started, id" } else { "started DESC, id DESC" };
    store.select(runs.page(order, query.limit)).await?.column().map(Some)
}

/// Adds the rows of a thread that was written before there was such a table.
pub(crate) fn insert_whole(thread: &Thread) -> impl Iterator<Item = Statement> {
    let header = thread.header();
    rows(thread).map(|RunRow { id, started, model }| {
        Statement::new("INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING")
            .bind(header.id)
            .bind(id)
            .bind(&header.tenant)
            .bind(&header.owner)
            .bind(model)
            .bind(started)
    })
}

/// Says where the table disagrees with the log.
pub(crate) async fn differences(store: &dyn Tables, thread: &Thread) -> Result<Vec<String>, StoreError> {
    let sql = "SELECT id || ' ' || tenant || ' ' || owner || ' ' || model || ' ' || started FROM runs WHERE thread = $1";
    let stored =
        BTreeSet::<String>::from_iter(store.select(Statement::new(sql).bind(thread.id())).await?.column()?);
    let header = thread.header();
    let spell = |row: RunRow| {
        format!("{} {} {} {} {}", row.id, header.tenant, header.owner, row.model, row.started.0)
    };
    let derived = rows(thread).map(spell).collect();
    let differing = stored.symmetric_difference(&derived).filter_map(|row| row.split(' ').next());
    let problem = |id| format!("the index and the log differ in the run {id}");
    Ok(BTreeSet::from_iter(differing).into_iter().map(problem).collect())
}
