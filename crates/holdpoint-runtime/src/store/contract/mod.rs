//! What every store must do. PostgreSQL is tested too if `HOLDPOINT_TEST_POSTGRES` names a server, as a URL
//! with no options whose user may create databases. `scripts/with-postgres` starts one.

mod erasure;
#[cfg(feature = "postgres")]
mod leases;
mod lists;
mod logs;
#[cfg(feature = "postgres")]
mod server;
mod side_tables;
mod sweeps;
mod thread_search;

use std::sync::Arc;

use holdpoint_core::{
    Definitions, Event, ForkPoint, Header, HoldId, HoldStatus, Record, Thread, ThreadId, ThreadKind,
};
use serde_json::Value;

use super::audit::KeyFile;
use super::audit_trail::{Cursor, StoredEntry};
use super::commit::Commit;
use super::error::StoreError;
use super::interface::{Access, Store};
use super::loading::load;
use super::query::{AuditQuery, Reach};
use super::rows::{HoldRow, Topic};
use super::sqlite::Sqlite;
use crate::base::clock::{SystemEntropy, now};
use crate::config::StoreLocation;

/// Every name that people choose has NUL in it, and what an escape of NUL might look like.
const TENANT: &str = "ten\0ant \\0 \\\\0 \\\0";
const OWNER: &str = "own\0er '\u{10ffff}";

/// A log that is written only as far as the test says.
#[derive(Clone)]
struct Log(Vec<Arc<Record>>);

impl Log {
    fn new(alias: Option<&str>) -> Self {
        Self(Vec::new()).with_header(TENANT, OWNER, alias, None)
    }

    fn of(tenant: &str, owner: &str) -> Self {
        Self(Vec::new()).with_header(tenant, owner, None, None)
    }

    fn fork(&self, position: usize) -> Self {
        let point = ForkPoint { thread: self.id(), position: position as u64, history_end: None };
        Self(self.0[..position].to_vec()).with_header(TENANT, OWNER, None, Some(point))
    }

    fn with_header(self, tenant: &str, owner: &str, alias: Option<&str>, parent: Option<ForkPoint>) -> Self {
        let id = ThreadId::mint(now(), &mut SystemEntropy);
        let (tenant, owner, alias) = (tenant.into(), owner.into(), alias.map(String::from));
        let kind = ThreadKind::Conversation;
        self.with(Event::ThreadCreated(Header {
            id,
            tenant,
            owner,
            kind,
            alias,
            parent,
            generation: Default::default(),
        }))
    }

    fn noting(self, metadata: Value) -> Self {
        self.with(Event::Annotated { metadata })
    }

    fn with(mut self, event: Event) -> Self {
        self.0.push(Arc::new(Record { at: now(), event }));
        self
    }

    fn id(&self) -> ThreadId {
        Thread::replay(&self.0).unwrap().id()
    }

    /// A store takes a commit's word for its rows, so a test may change them.
    fn commit_from(&self, position: usize) -> Commit {
        Commit::new(&Thread::replay(&self.0).unwrap(), &self.0[position..], &Definitions::new())
    }

    async fn append_from(&self, store: &dyn Store, position: usize) -> Result<(), StoreError> {
        store.append(self.commit_from(position)).await.map(drop)
    }

    async fn assert_stored_in(&self, store: &dyn Store) {
        let stored = load(store, self.id()).await.unwrap();
        assert_eq!(holdpoint_core::encode(&stored), holdpoint_core::encode(&self.0));
    }

    fn open_hold(&self) -> HoldRow {
        let topic = Topic { kind: Some("approval".into()), tool: None, rule: None };
        let id = HoldId::mint(self.id(), &mut SystemEntropy);
        HoldRow {
            id,
            status: HoldStatus::Open,
            agent: "agent".into(),
            topic,
            deadline: None,
            caller: None,
            awaited: None,
        }
    }
}

fn reach(owner: Option<&str>) -> Reach {
    Reach { tenant: TENANT.into(), owner: owner.map(String::from) }
}

/// The first batch.
async fn trail(store: &dyn Store, tenant: &str, query: AuditQuery) -> Vec<StoredEntry> {
    Cursor::new(tenant, query).next(store).await.unwrap().unwrap_or_default()
}

async fn with_store(test: impl AsyncFn(&dyn Store)) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store.db");
    let key = KeyFile::of(&StoreLocation::Sqlite(file.clone()), None);
    let store = Sqlite::open(&file, &key, Access::Serve(Default::default())).unwrap();
    test(&store).await;
    store.close().await;
    #[cfg(feature = "postgres")]
    server::with_nodes(Default::default(), async |[store]| test(store).await).await;
}
