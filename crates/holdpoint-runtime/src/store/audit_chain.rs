//! The statements that seal the audit trail, and read it as it was signed.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use holdpoint_core::ThreadId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::audit::{COLUMNS, Seal, detail_of, is_unstored};
use super::audit_trail::{BATCH, WINDOW};
use super::error::StoreError;
use super::interface::Store;
use super::sql::Statement;

/// The settings that the `detail` of a `delete` or an `erase` entry can give as its `cause`.
pub(crate) const RETENTION: &str = "retention";
pub(crate) const UNSTORED_RETENTION: &str = "unstored_retention";

/// An entry with all that it takes to verify it. Nothing in it is parsed, so that any change shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedEntry {
    pub(crate) id: i64,
    /// What the signature covers.
    pub(crate) entry: Map<String, Value>,
    pub(crate) signed_by: Option<String>,
    pub(crate) signature: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) salt: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) content: Option<String>,
    /// If its content is gone, the entry that says why. It is repeated here, so that a verifier need keep nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) erased_by: Option<Box<SignedEntry>>,
    /// Whether its content has yet to be read.
    #[serde(skip)]
    pub(crate) is_large: bool,
}

static SELECT: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT number, {}, coalesce(octet_length(content), 0) > 16384 AS is_large,
             CASE WHEN octet_length(content) <= 16384 THEN content END AS content FROM audit",
        COLUMNS[..COLUMNS.len() - 1].join(", ")
    )
});

impl SignedEntry {
    fn of(mut row: Map<String, Value>) -> Self {
        let mut text = |column| serde_json::from_value(row.remove(column)?).ok();
        let [signed_by, signature, salt, content] =
            ["signed_by", "signature", "salt", "content"].map(&mut text);
        let id = row.remove("number").and_then(|number| number.as_i64()).unwrap_or_default();
        let is_large = row.remove("is_large").is_some_and(|is_large| is_large == true);
        row.retain(|_, value| !value.is_null());
        row.sort_keys();
        Self { id, entry: row, signed_by, signature, salt, content, erased_by: None, is_large }
    }

    pub(crate) fn text(&self, field: &str) -> Option<&str> {
        self.entry.get(field)?.as_str()
    }

    /// Whether it is an erasure that accounts for the content of `entry`.
    pub(crate) fn erases(&self, entry: &Self) -> bool {
        let detail = detail_of(self.text("detail"));
        let until = detail.get("until").map_or(self.number("time"), Value::as_i64);
        let is_for_unstored = detail.get("cause").is_some_and(|cause| cause == UNSTORED_RETENTION);
        self.text("action") == Some("erase")
            && ["tenant", "thread"].iter().all(|field| self.text(field) == entry.text(field))
            && until >= entry.number("time")
            && (!is_for_unstored || is_unstored(entry.text("detail")))
    }

    pub(crate) fn number(&self, field: &str) -> Option<i64> {
        self.entry.get(field)?.as_i64()
    }
}

async fn select(store: &dyn Store, statement: Statement) -> Result<Vec<SignedEntry>, StoreError> {
    Ok(store.select(statement).await?.structs()?.into_iter().map(SignedEntry::of).collect())
}

async fn number(store: &dyn Store, statement: Statement) -> Result<Option<i64>, StoreError> {
    Ok(store.select(statement).await?.column()?.pop().flatten())
}

/// Whether the store is of a format that signs its entries.
pub(crate) async fn is_signed(store: &dyn Store) -> bool {
    store.select(Statement::new("SELECT signature FROM audit LIMIT 0")).await.is_ok()
}

pub(crate) async fn last_number(store: &dyn Store) -> Result<i64, StoreError> {
    Ok(number(store, Statement::new("SELECT max(number) FROM audit")).await?.unwrap_or_default())
}

/// Seals cover every entry up to this number, and no other.
pub(crate) async fn sealed_up_to(store: &dyn Store) -> Result<i64, StoreError> {
    Ok(number(store, Statement::new("SELECT max(last) FROM audit_seals")).await?.unwrap_or_default())
}

/// No entry with this number or a lower one can still be committed.
pub(crate) async fn settled_number(store: &dyn Store) -> Result<i64, StoreError> {
    Ok(number(store, Statement::new(store.dialect().settled_audit_number)).await?.unwrap_or_default())
}

/// The number, tenant and signature of the next entries.
pub(crate) async fn signatures(
    store: &dyn Store,
    after: i64,
    up_to: i64,
) -> Result<Vec<(i64, Option<String>, Option<String>)>, StoreError> {
    let sql = "SELECT number, tenant, signature FROM audit WHERE number > $1 AND number <= $2 ORDER BY number LIMIT 256";
    store.select(Statement::new(sql).bind(after).bind(up_to)).await?.tuples()
}

pub(crate) async fn last_seal(store: &dyn Store, tenant: Option<&str>) -> Result<Option<String>, StoreError> {
    let chain = Statement::new("SELECT seal FROM audit_seals");
    let chain = chain.and(if tenant.is_some() { "tenant = ?" } else { "tenant IS NULL" }, tenant);
    Ok(store.select(chain.page("tenant DESC, first DESC", 1)).await?.column()?.pop())
}

/// It gives no row if another seal begins with the same entry.
pub(crate) fn add_seal(seal: &Seal, jws: String) -> Statement {
    let sql = "INSERT INTO audit_seals VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING first";
    Statement::new(sql).bind(seal.first()).bind(seal.last()).bind(&seal.tenant).bind(jws)
}

/// The chains that have a seal beyond an entry.
pub(crate) async fn sealed_since(store: &dyn Store, after: i64) -> Result<Vec<Option<String>>, StoreError> {
    let sql = "SELECT DISTINCT tenant FROM audit_seals WHERE last > $1";
    store.select(Statement::new(sql).bind(after)).await?.column()
}

/// A part of the trail: that of one tenant or of all, after one number and up to another.
#[derive(Clone)]
pub(crate) struct Range {
    pub(crate) tenant: Option<String>,
    pub(crate) after: Option<i64>,
    pub(crate) up_to: i64,
}

impl Range {
    /// Takes the next seals off the range, each with the number of its first entry. There are none at the end.
    pub(crate) async fn next_seals(&mut self, store: &dyn Store) -> Result<Vec<(i64, String)>, StoreError> {
        let statement = Statement::new("SELECT first, seal FROM audit_seals")
            .filter("(tenant = ? OR tenant IS NULL)", self.tenant.as_ref())
            .filter("first > ?", self.after)
            .and("first <= ?", [self.up_to]);
        let seals: Vec<(i64, String)> = store.select(statement.page("first", 64)).await?.tuples()?;
        self.after = Some(seals.last().map_or(self.up_to, |(first, _)| *first));
        Ok(seals)
    }

    /// The same for entries.
    pub(crate) async fn next_entries(&mut self, store: &dyn Store) -> Result<Vec<SignedEntry>, StoreError> {
        loop {
            let first = Statement::new("SELECT min(number) FROM audit").filter("number > ?", self.after);
            let Some(start) = number(store, first).await?.filter(|start| *start <= self.up_to) else {
                return Ok(Vec::new());
            };
            let end = start.saturating_add(WINDOW).min(self.up_to);
            let statement = Statement::new(&SELECT)
                .filter("(tenant = ? OR tenant IS NULL)", self.tenant.as_ref())
                .and("number BETWEEN ? AND ?", [start, end]);
            let entries = select(store, statement.page("number", BATCH)).await?;
            self.after = Some(entries.last().map_or(end, |last| last.id));
            if !entries.is_empty() {
                return Ok(entries);
            }
        }
    }
}

/// The `erase` entries of these threads, oldest first.
pub(crate) async fn erasures(
    store: &dyn Store,
    threads: BTreeSet<ThreadId>,
) -> Result<Vec<SignedEntry>, StoreError> {
    if threads.is_empty() {
        return Ok(Vec::new());
    }
    let statement = Statement::new(&SELECT).and(store.dialect().among_threads, [threads]);
    let mut entries = select(store, statement.and("action = ?", ["erase"])).await?;
    entries.sort_by_key(|entry| entry.id);
    Ok(entries)
}
