//! Where logs are kept. A store knows rows and positions, and nothing of what records mean.

#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

mod attempts;
pub(crate) mod audit;
pub(crate) mod audit_chain;
pub(crate) mod audit_trail;
pub(crate) mod awaited;
pub(crate) mod budgets;
mod cipher;
mod cluster;
mod commit;
mod continuity;
#[cfg(test)]
mod contract;
mod error;
pub(crate) mod grants;
pub(crate) mod inspect;
mod interface;
mod lists;
mod loading;
mod log;
pub(crate) mod nodes;
mod outside_calls;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod rows;
pub(crate) mod runs;
pub(crate) mod sign_ins;
pub(crate) mod slack;
pub(crate) mod snapshots;
mod sql;
mod sqlite;
mod tables;
pub(crate) mod thread_search;
pub(crate) mod thread_texts;
mod usage;

pub(crate) use self::attempts::{LikeAttempts, Precondition};
use self::audit::KeyFile;
pub use self::audit::{HostKind, RecordedTool};
pub use self::awaited::HoldCounts;
pub(crate) use self::cipher::Cipher;
pub(crate) use self::cluster::{Cluster, Epoch, Head, Hint, HoldChange, Takeover};
pub(crate) use self::commit::{Commit, Erasure};
pub(crate) use self::continuity::{Change, MAX_FREEZES};
pub(crate) use self::error::StoreError;
pub(crate) use self::interface::{Access, Store};
pub(crate) use self::loading::{load, read, read_on};
pub(crate) use self::log::{Log, replay};
pub(crate) use self::outside_calls::HoldLimit;
#[cfg(feature = "postgres")]
pub(crate) use self::postgres::copy;
pub use self::query::{AuditQuery, HoldOrder, HoldQuery, ThreadQuery};
pub(crate) use self::query::{Due, Reach};
pub use self::rows::AuditOutcome;
pub(crate) use self::rows::{AuditRow, Delivery, HoldRow, KeyRow, Notice, ThreadRow};
pub use self::runs::RunQuery;
pub(crate) use self::snapshots::Extent;
pub(crate) use self::sql::Statement;
pub(crate) use self::sqlite::back_up;
pub use self::thread_search::{Activity, ThreadSearch};
pub use self::usage::{TokenCounts, UsageDimension, UsageQuery};
pub(crate) use self::usage::{UsageKey, UsageRow, add_usage};
use crate::base::error::Fault;
use crate::config::StoreLocation;

pub(crate) async fn open(
    location: &StoreLocation,
    key: &KeyFile,
    access: Access,
) -> Result<Box<dyn Store>, Fault> {
    let unopened = |cause: String| Fault::Unopened { store: location.to_string(), cause };
    Ok(match location.clone() {
        StoreLocation::Sqlite(path) => {
            let key = key.clone();
            let opened = tokio::task::spawn_blocking(move || sqlite::Sqlite::open(&path, &key, access)).await;
            Box::new(opened.map_err(|_| Fault::Closed)?.map_err(|error| unopened(error.to_string()))?)
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Postgres(address) => {
            let signer = match access {
                Access::Read => audit::Signer::unsaved(),
                _ => audit::Signer::open(key).map_err(|error| unopened(error.to_string()))?,
            };
            let opened = postgres::Postgres::open(&address, signer, access).await;
            Box::new(opened.map_err(|error| unopened(error.to_string()))?)
        }
    })
}
