//! Which configuration was loaded last, and which nodes run on a shared store.
//!
//! Only PostgreSQL has the table `nodes`. Its own clock says who is live, so the nodes' clocks need not agree.

use std::time::Duration;

use serde::Deserialize;

use super::error::StoreError;
use super::interface::Store;
use super::sql::Statement;

/// How long a report keeps a node live.
pub(crate) const LIVE_FOR: Duration = Duration::from_secs(10);

/// What a node last said of itself.
#[derive(Deserialize)]
pub(crate) struct NodeRow {
    pub(crate) id: String,
    /// As JSON.
    pub(crate) status: String,
    pub(crate) is_live: bool,
    /// How many requests to reload it has answered.
    pub(crate) answered: i64,
}

/// What a node hears when it reports.
#[derive(Deserialize)]
pub(crate) struct Heartbeat {
    /// How many requests to reload it has had.
    pub(crate) asked: i64,
    pub(crate) answered: i64,
    /// The author of the last, as JSON.
    pub(crate) asked_by: Option<String>,
    /// Whether a live node has another digest.
    pub(crate) others_differ: bool,
}

pub(crate) async fn last_digest(store: &dyn Store) -> Result<Option<String>, StoreError> {
    Ok(store.select(Statement::new("SELECT digest FROM configuration")).await?.column()?.pop())
}

pub(crate) async fn set_last_digest(store: &dyn Store, digest: &str) -> Result<(), StoreError> {
    let sql =
        "INSERT INTO configuration VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET digest = excluded.digest";
    store.execute(Statement::new(sql).bind(digest)).await.map(drop)
}

/// Keeps a node live, and notes that it has `answered` so many requests.
pub(crate) async fn report(
    store: &dyn Store,
    id: &str,
    (digest, status): (&str, &str),
    answered: i64,
) -> Result<Option<Heartbeat>, StoreError> {
    let sql = "INSERT INTO nodes (id, digest, status, asked, answered, live_until)
               VALUES ($1, $2, $3, $4, $4, now() + $5::bigint * interval '1 second')
               ON CONFLICT (id) DO UPDATE SET digest = $2, status = $3, live_until = excluded.live_until,
                   answered = least($4, nodes.asked)
               RETURNING asked, answered, asked_by, EXISTS (
                   SELECT FROM nodes other WHERE other.id != $1 AND other.digest != $2 AND other.live_until > now()
               ) AS others_differ";
    let statement =
        Statement::new(sql).bind(id).bind(digest).bind(status).bind(answered).bind(LIVE_FOR.as_secs());
    Ok(store.execute(statement).await?.structs()?.pop())
}

/// The live nodes, and those that fell silent within the hour.
pub(crate) async fn list(store: &dyn Store) -> Result<Vec<NodeRow>, StoreError> {
    let sql = "SELECT id, status, answered, live_until > now() AS is_live FROM nodes
               WHERE live_until > now() - interval '1 hour'";
    store.select(Statement::new(sql)).await?.structs()
}

/// Asks every other node to reload, and gives each one's id with the request's number there.
pub(crate) async fn ask_others(
    store: &dyn Store,
    id: &str,
    by: &str,
) -> Result<Vec<(String, i64)>, StoreError> {
    // In one order, so that two requests cannot deadlock.
    let sql = "UPDATE nodes SET asked = asked + 1, asked_by = $2
               WHERE id = ANY (ARRAY (SELECT id FROM nodes WHERE id != $1 ORDER BY id FOR UPDATE))
               RETURNING id, asked";
    store.execute(Statement::new(sql).bind(id).bind(by)).await?.tuples()
}

/// Removes a node, and those that have been silent for a day.
pub(crate) async fn remove(store: &dyn Store, id: &str) -> Result<(), StoreError> {
    let sql = "DELETE FROM nodes WHERE id = $1 OR live_until < now() - interval '1 day'";
    store.execute(Statement::new(sql).bind(id)).await.map(drop)
}
