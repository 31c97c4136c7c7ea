//! Reads entries, one at a time, in memory that grows with neither the trail nor a batch's arguments.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::entry::{AuditEntry, Content};
use super::outcomes::Related;
use super::search::Search;
use crate::base::caller::Purpose;
use crate::base::error::Fault;
use crate::engine::{Engine, Scope};
use crate::store::audit::CallContent;
use crate::store::audit_trail::{self, Cursor, StoredEntry};
use crate::store::{AuditQuery, Store};

const MAX_SEARCH_BYTES: usize = 1024;

/// The first `query.limit` of the tenant's entries that match. It keeps only what `keep` makes of each.
pub async fn list<T>(
    scope: &Scope,
    query: AuditQuery,
    keep: impl Fn(AuditEntry) -> T,
) -> Result<Vec<T>, Fault> {
    let limit = query.limit as usize;
    stream(scope, query)?.take(limit).map_ok(keep).try_collect().await
}

/// All of the tenant's entries that match, whatever `query.limit` says.
pub fn stream(
    scope: &Scope,
    query: AuditQuery,
) -> Result<impl Stream<Item = Result<AuditEntry, Fault>> + Send + use<>, Fault> {
    scope.require(Purpose::Audit)?;
    let reader = Reader::new(scope.tenant(), query)?;
    Ok(stream::try_unfold(
        (scope.engine.clone(), reader),
        async |(engine, mut reader): (Arc<Engine>, Reader)| {
            Ok(reader.next(&*engine.store).await?.map(|entry| (entry, (engine, reader))))
        },
    ))
}

struct Reader {
    tenant: String,
    cursor: Cursor,
    search: Option<Search>,
    batch: VecDeque<StoredEntry>,
    related: Related,
}

impl Reader {
    fn new(tenant: &str, mut query: AuditQuery) -> Result<Self, Fault> {
        if query.text.as_ref().is_some_and(|text| text.len() > MAX_SEARCH_BYTES) {
            return Err(Fault::Invalid(format!(
                "the text to search for is longer than {MAX_SEARCH_BYTES} bytes"
            )));
        }
        let search = query.text.as_deref().map(str::trim).map(Search::new);
        query.text = search.as_ref().map(Search::folded);
        query.principal = query.principal.map(|name| name.trim().into());
        let (cursor, related) = (Cursor::new(tenant, query), Related::new(Vec::new()));
        Ok(Self { tenant: tenant.into(), cursor, search, batch: VecDeque::new(), related })
    }

    async fn next(&mut self, store: &dyn Store) -> Result<Option<AuditEntry>, Fault> {
        loop {
            if let Some(stored) = self.batch.pop_front() {
                return self.show(store, stored).await.map(Some);
            }
            let Some(batch) = self.cursor.next(store).await? else { return Ok(None) };
            for stored in batch {
                let is_found = match &self.search {
                    Some(search) => search.finds(&stored.row, content_of(store, &stored).await?.as_ref()),
                    None => true,
                };
                self.batch.extend(is_found.then_some(stored));
            }
            let subjects = self.batch.iter().filter_map(|stored| Some((stored.row.thread?, stored.row.call)));
            let subjects: Vec<_> = subjects.collect();
            if !subjects.is_empty() {
                self.related = Related::new(audit_trail::related(store, &self.tenant, &subjects).await?);
            }
        }
    }

    async fn show(&self, store: &dyn Store, stored: StoredEntry) -> Result<AuditEntry, Fault> {
        let (row, result) = (&stored.row, self.related.result(&stored));
        // An upgrade found no log to fill such a decision in from.
        let is_unfilled = row.is_migrated && row.hold.is_some() && row.action != "revoke";
        let mut content = match content_of(store, &stored).await? {
            None if stored.is_with_content || is_unfilled || self.related.is_erased(&stored) => None,
            content => Some(content.unwrap_or_default()),
        };
        if let Some((content, number)) = content.as_mut().zip(result.arguments_in) {
            content.sent = read_content(store, number).await?.and_then(|later| later.sent);
        }
        let content = content.map(|content| Content::new(row.call, content, result));
        Ok(AuditEntry::new(stored.number, stored.row, content))
    }
}

/// It is `None` if the entry has none, or that has been erased or damaged.
pub(super) async fn content_of(
    store: &dyn Store,
    stored: &StoredEntry,
) -> Result<Option<CallContent<'static>>, Fault> {
    match &stored.row.content {
        Some(json) => Ok(parse(stored.number, json)),
        None if stored.is_large => read_content(store, stored.number).await,
        None => Ok(None),
    }
}

async fn read_content(store: &dyn Store, number: i64) -> Result<Option<CallContent<'static>>, Fault> {
    Ok(audit_trail::content(store, number).await?.and_then(|json| parse(number, &json)))
}

/// One damaged entry must not hide the others.
fn parse(number: i64, json: &str) -> Option<CallContent<'static>> {
    let damaged = |_: &_| tracing::error!("the content of audit entry {number} is damaged");
    serde_json::from_str(json).inspect_err(damaged).ok()
}
