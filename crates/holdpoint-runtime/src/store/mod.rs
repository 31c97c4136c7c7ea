//! Where logs are kept. A store knows rows and positions, and nothing of what records mean.

#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

mod attempts;
mod cluster;
mod commit;
mod continuity;
#[cfg(test)]
mod contract;
mod error;
pub(crate) mod inspect;
mod interface;
mod lists;
mod log;
mod outside_calls;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod rows;
mod sql;
mod sqlite;
mod tables;

pub(crate) use self::attempts::{LikeAttempts, Precondition};
pub(crate) use self::cluster::{Cluster, Epoch, Head, Hint, HoldChange, Takeover};
pub(crate) use self::commit::{Commit, Erasure};
pub(crate) use self::continuity::Change;
pub(crate) use self::error::StoreError;
pub(crate) use self::interface::{Access, Store};
pub(crate) use self::log::{load, reload, replay};
pub(crate) use self::outside_calls::HoldLimit;
#[cfg(feature = "postgres")]
pub(crate) use self::postgres::copy;
pub use self::query::{AuditQuery, HoldOrder, HoldQuery, ThreadQuery};
pub(crate) use self::query::{Due, Reach};
pub(crate) use self::rows::{AuditRow, Delivery, HoldRow, KeyRow, Notice, ThreadRow};
pub(crate) use self::sqlite::back_up;
use crate::base::error::Fault;
use crate::config::StoreLocation;

pub(crate) async fn open(location: &StoreLocation, access: Access) -> Result<Box<dyn Store>, Fault> {
    let unopened = |cause: String| Fault::Unopened { store: location.to_string(), cause };
    Ok(match location.clone() {
        StoreLocation::Sqlite(path) => {
            let opened = tokio::task::spawn_blocking(move || sqlite::Sqlite::open(&path, access)).await;
            Box::new(opened.map_err(|_| Fault::Closed)?.map_err(|error| unopened(error.to_string()))?)
        }
        #[cfg(feature = "postgres")]
        StoreLocation::Postgres(address) => {
            let opened = postgres::Postgres::open(&address, access).await;
            Box::new(opened.map_err(|error| unopened(error.to_string()))?)
        }
    })
}
