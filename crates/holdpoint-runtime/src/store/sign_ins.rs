//! The sign-ins to MCP servers, and the attempts at them. Their secrets come and go encrypted.
//!
//! A change to a sign-in names the revision that it was worked out from, so none undoes a later sign-in or refresh.

use holdpoint_core::{Digest, Timestamp};
use serde::Deserialize;

use super::audit::SignedRow;
use super::error::StoreError;
use super::interface::Store;
use super::sql::Statement;

/// See the migration for what the columns hold.
#[derive(Clone, Deserialize)]
pub(crate) struct SignInRow {
    pub(crate) server: String,
    pub(crate) identity: Digest,
    pub(crate) revision: i64,
    pub(crate) tokens: Option<String>,
    pub(crate) about: Option<String>,
    pub(crate) problem: Option<String>,
    pub(crate) busy_until: Timestamp,
    pub(crate) changed_at: Timestamp,
}

#[derive(Deserialize)]
pub(crate) struct AttemptRow {
    pub(crate) id: Digest,
    pub(crate) server: String,
    pub(crate) author: String,
    pub(crate) consent: String,
    /// `waiting`, `exchanging`, `signed_in` or `failed`.
    pub(crate) status: String,
    pub(crate) error: Option<String>,
    pub(crate) expires_at: Timestamp,
}

impl SignInRow {
    /// The row of a server that nobody has signed in to.
    pub(crate) fn empty(server: &str, identity: Digest) -> Self {
        let (revision, tokens, about, problem) = Default::default();
        let (busy_until, changed_at) = (Timestamp(0), Timestamp(0));
        Self { server: server.into(), identity, revision, tokens, about, problem, busy_until, changed_at }
    }

    /// Binds the three values of `WHERE server = … AND identity = … AND revision = …`.
    fn as_it_is(&self, statement: Statement) -> Statement {
        statement.bind(&self.server).bind(self.identity).bind(self.revision)
    }
}

pub(crate) async fn all(store: &dyn Store) -> Result<Vec<SignInRow>, StoreError> {
    store.select(Statement::new("SELECT * FROM mcp_sign_ins ORDER BY server, identity")).await?.structs()
}

pub(crate) async fn find(
    store: &dyn Store,
    server: &str,
    identity: Digest,
) -> Result<Option<SignInRow>, StoreError> {
    let sql = "SELECT * FROM mcp_sign_ins WHERE server = $1 AND identity = $2";
    Ok(store.select(Statement::new(sql).bind(server).bind(identity)).await?.structs()?.pop())
}

/// Takes the right to refresh these tokens. Nobody else gets it before `until`.
pub(crate) async fn claim(
    store: &dyn Store,
    row: &SignInRow,
    now: Timestamp,
    until: Timestamp,
) -> Result<bool, StoreError> {
    let sql = "UPDATE mcp_sign_ins SET busy_until = $1 WHERE server = $2 AND identity = $3 AND revision = $4
               AND tokens IS NOT NULL AND busy_until <= $5 RETURNING revision";
    Ok(!store.execute(row.as_it_is(Statement::new(sql).bind(until)).bind(now)).await?.rows.is_empty())
}

/// Stores what has come of a refresh.
pub(crate) async fn replace(store: &dyn Store, old: &SignInRow, new: &SignInRow) -> Result<(), StoreError> {
    let sql =
        "UPDATE mcp_sign_ins SET revision = $1, tokens = $2, problem = $3, busy_until = $4, changed_at = $5
               WHERE server = $6 AND identity = $7 AND revision = $8";
    let values = Statement::new(sql).bind(new.revision).bind(&new.tokens).bind(&new.problem);
    store.execute(old.as_it_is(values.bind(new.busy_until).bind(new.changed_at))).await.map(drop)
}

/// Stores the same tokens under another key.
pub(crate) async fn rewrite(store: &dyn Store, row: &SignInRow, tokens: &str) -> Result<(), StoreError> {
    let sql = "UPDATE mcp_sign_ins SET tokens = $1
               WHERE server = $2 AND identity = $3 AND revision = $4 AND tokens IS NOT NULL";
    store.execute(row.as_it_is(Statement::new(sql).bind(tokens))).await.map(drop)
}

/// Does the same for the replaced tokens, which are in `about`.
pub(crate) async fn rewrite_about(store: &dyn Store, row: &SignInRow, about: &str) -> Result<(), StoreError> {
    let sql = "UPDATE mcp_sign_ins SET about = $1 WHERE server = $2 AND identity = $3 AND about = $4";
    let values = Statement::new(sql).bind(about).bind(&row.server).bind(row.identity).bind(&row.about);
    store.execute(values).await.map(drop)
}

pub(crate) async fn set_problem(
    store: &dyn Store,
    row: &SignInRow,
    problem: Option<String>,
    now: Timestamp,
) -> Result<(), StoreError> {
    let sql =
        "INSERT INTO mcp_sign_ins VALUES ($1, $2, 0, NULL, NULL, $3, 0, $4) ON CONFLICT (server, identity)
               DO UPDATE SET problem = excluded.problem, changed_at = excluded.changed_at
               WHERE mcp_sign_ins.revision = $5";
    let values = Statement::new(sql).bind(&row.server).bind(row.identity).bind(problem).bind(now);
    store.execute(values.bind(row.revision)).await.map(drop)
}

/// Puts a sign-in in the place of any under its name. It is a conflict if the attempt has been called off.
pub(crate) async fn sign_in(
    store: &dyn Store,
    attempt: Digest,
    row: &SignInRow,
    entry: SignedRow,
) -> Result<(), StoreError> {
    let guard = "UPDATE mcp_sign_in_attempts SET status = 'signed_in' WHERE id = $1 AND status = 'exchanging' RETURNING id";
    let others = "DELETE FROM mcp_sign_ins WHERE server = $1 AND identity != $2";
    let insert = "INSERT INTO mcp_sign_ins VALUES ($1, $2, $3, $4, $5, NULL, 0, $6) ON CONFLICT (server, identity)
                  DO UPDATE SET revision = excluded.revision, tokens = excluded.tokens, about = excluded.about,
                      problem = NULL, busy_until = 0, changed_at = excluded.changed_at";
    let rest = vec![
        Statement::new(others).bind(&row.server).bind(row.identity),
        row.as_it_is(Statement::new(insert)).bind(&row.tokens).bind(&row.about).bind(row.changed_at),
        entry.insert(),
    ];
    store.transact(Some(Statement::new(guard).bind(attempt)), rest).await
}

/// Removes all that is under a name, and calls off its attempts. It is a conflict if there is nothing.
pub(crate) async fn sign_out(
    store: &dyn Store,
    server: &str,
    entry: Option<SignedRow>,
) -> Result<(), StoreError> {
    let attempts = Statement::new("DELETE FROM mcp_sign_in_attempts WHERE server = $1").bind(server);
    store.execute(attempts).await?;
    let guard = Statement::new("DELETE FROM mcp_sign_ins WHERE server = $1 RETURNING server").bind(server);
    store.transact(Some(guard), entry.map(SignedRow::insert).into_iter().collect()).await
}

/// Also drops the attempts that have expired by `now`.
pub(crate) async fn add_attempt(
    store: &dyn Store,
    row: &AttemptRow,
    now: Timestamp,
) -> Result<(), StoreError> {
    let expired = Statement::new("DELETE FROM mcp_sign_in_attempts WHERE expires_at < $1").bind(now);
    let sql = "INSERT INTO mcp_sign_in_attempts VALUES ($1, $2, $3, $4, 'waiting', NULL, $5)";
    let insert = Statement::new(sql).bind(row.id).bind(&row.server).bind(&row.author).bind(&row.consent);
    store.transact(None, vec![expired, insert.bind(row.expires_at)]).await
}

pub(crate) async fn attempt(store: &dyn Store, id: Digest) -> Result<Option<AttemptRow>, StoreError> {
    let sql = "SELECT * FROM mcp_sign_in_attempts WHERE id = $1";
    Ok(store.select(Statement::new(sql).bind(id)).await?.structs()?.pop())
}

/// Gives `true` to the first callback alone, since a code that is exchanged twice voids its tokens.
pub(crate) async fn take_attempt(store: &dyn Store, id: Digest, now: Timestamp) -> Result<bool, StoreError> {
    let sql = "UPDATE mcp_sign_in_attempts SET status = 'exchanging', consent = ''
               WHERE id = $1 AND status = 'waiting' AND expires_at > $2 RETURNING id";
    Ok(!store.execute(Statement::new(sql).bind(id).bind(now)).await?.rows.is_empty())
}

pub(crate) async fn fail_attempt(store: &dyn Store, id: Digest, error: &str) -> Result<(), StoreError> {
    let sql = "UPDATE mcp_sign_in_attempts SET status = 'failed', error = $1 WHERE id = $2 AND status = 'exchanging'";
    store.execute(Statement::new(sql).bind(error).bind(id)).await.map(drop)
}
