//! What a store that nodes share must do besides.

use std::time::Duration;

use holdpoint_core::{Status, ThreadId, Timestamp};
use serde_json::json;

use super::server::with_nodes;
use super::{Log, OWNER, TENANT};
use crate::config::ClusterSettings;
use crate::store::cluster::{Cluster, Epoch, Head, Hint, HoldChange, Takeover};
use crate::store::commit::{Commit, Erasure};
use crate::store::error::StoreError;
use crate::store::interface::Store;
use crate::store::loading::read_on;

/// Each lease has run out by the next statement.
fn fleeting() -> ClusterSettings {
    ClusterSettings { lease: Duration::ZERO, ..ClusterSettings::default() }
}

impl Log {
    /// Commits one more record, and keeps it if the store does.
    async fn step(
        &mut self,
        store: &dyn Store,
        status: Status,
        epoch: Option<Epoch>,
    ) -> Result<Option<Epoch>, StoreError> {
        let longer = self.clone().noting(json!(1));
        let from = if self.0.len() == 1 { 0 } else { self.0.len() };
        let epoch = store.append(Commit { status, epoch, ..longer.commit_from(from) }).await?;
        *self = longer;
        Ok(epoch)
    }
}

async fn start(store: &dyn Store) -> (Log, Epoch) {
    let mut log = Log::new(None);
    let epoch = log.step(store, Status::Running, None).await.unwrap().unwrap();
    (log, epoch)
}

#[tokio::test]
async fn a_commit_takes_a_free_lease_and_one_that_ends_the_work_frees_it() {
    with_nodes(ClusterSettings::default(), async |[one, other]| {
        let (mut log, first) = start(one).await;
        assert_eq!(log.step(other, Status::Running, None).await, Ok(None));
        assert_eq!(log.step(one, Status::Running, Some(first)).await, Ok(Some(first)));
        assert_eq!((one.claim(log.id()).await, other.claim(log.id()).await), (Ok(Some(first)), Ok(None)));
        assert_eq!(other.take_over(Takeover::FreeOrExpired, &[]).await, Ok(Vec::new()));

        assert_eq!(log.step(other, Status::Waiting, None).await, Ok(None));
        let head = Head { position: 5, time: log.0[4].at, lease: None };
        assert_eq!(one.heads(&[log.id(), Log::new(None).id()]).await, Ok(vec![(log.id(), head)]));
        assert_eq!(
            (one.claim(log.id()).await, one.take_over(Takeover::Free, &[]).await),
            (Ok(None), Ok(Vec::new()))
        );
        assert_eq!(log.step(one, Status::Running, Some(first)).await, Err(StoreError::Conflict));
        assert!(log.step(one, Status::Running, None).await.unwrap() > Some(first));
    })
    .await;
}

#[tokio::test]
async fn a_lease_that_has_run_out_fences_its_holder_only_once_it_is_taken() {
    with_nodes(fleeting(), async |[one, other]| {
        let (mut log, first) = start(one).await;
        assert_eq!(other.take_over(Takeover::Free, &[]).await, Ok(Vec::new()));
        assert_eq!(one.confirm(log.id(), first).await, Ok(true));

        assert_eq!(other.take_over(Takeover::FreeOrExpired, &[]).await, Ok(vec![log.id()]));

        assert_eq!(log.step(one, Status::Running, Some(first)).await, Err(StoreError::Conflict));
        assert_eq!((one.confirm(log.id(), first).await, one.claim(log.id()).await), (Ok(false), Ok(None)));
        one.release(log.id(), first).await.unwrap();
        assert_eq!(one.take_over(Takeover::Free, &[]).await, Ok(Vec::new()));
        assert!(other.claim(log.id()).await.unwrap() > Some(first));
    })
    .await;
}

#[tokio::test]
async fn a_lease_that_is_renewed_is_not_taken() {
    let lease = Duration::from_secs(5);
    with_nodes(ClusterSettings { lease, ..ClusterSettings::default() }, async |[one, other]| {
        let ((kept, epoch), (forgotten, _)) = (start(one).await, start(one).await);
        let taken = loop {
            one.renew(&[(kept.id(), epoch), (forgotten.id(), epoch)]).await.unwrap();
            match other.take_over(Takeover::FreeOrExpired, &[]).await.unwrap() {
                taken if taken.is_empty() => tokio::time::sleep(lease / 20).await,
                taken => break taken,
            }
        };
        assert_eq!(taken, [forgotten.id()]);
    })
    .await;
}

#[tokio::test]
async fn each_lease_that_a_node_gives_up_goes_to_one_other() {
    with_nodes(ClusterSettings::default(), async |[leaver, one, other]| {
        let mut threads: Vec<ThreadId> = Vec::new();
        for _ in 0..100 {
            threads.push(start(leaver).await.0.id());
        }
        leaver.close().await;
        let (first, second) =
            tokio::join!(one.take_over(Takeover::Free, &[]), other.take_over(Takeover::Free, &[]));
        let mut taken = [first.unwrap(), second.unwrap()].concat();
        taken.sort();
        threads.sort();
        assert_eq!(taken, threads);
    })
    .await;
}

#[tokio::test]
async fn a_log_that_has_been_replaced_is_not_taken_for_the_old_one() {
    with_nodes(ClusterSettings::default(), async |[one, other]| {
        let start = Log::new(None);
        let old = start.clone().noting(json!("old"));
        let mut new = start.noting(json!("new"));
        std::sync::Arc::make_mut(&mut new.0[1]).at = Timestamp(1);
        old.append_from(one, 0).await.unwrap();
        other.erase(Erasure::new(old.id(), None, Timestamp(0))).await.unwrap();
        new.append_from(other, 0).await.unwrap();

        let stale = Commit { follows: Some(old.0[1].at), ..old.clone().noting(json!(1)).commit_from(2) };
        assert_eq!(one.append(stale).await, Err(StoreError::Conflict));
        assert!(read_on(one, old.id(), old.0.clone().into()).await.unwrap().is_none());
        let read = read_on(one, old.id(), old.0[..1].to_vec().into()).await.unwrap().unwrap();
        assert_eq!(holdpoint_core::encode(read.records()), holdpoint_core::encode(&new.0));
    })
    .await;
}

#[tokio::test]
async fn more_hints_than_one_notification_holds_reach_the_other_node() {
    with_nodes(ClusterSettings::default(), async |[one, other]| {
        let mut heard = other.hints();
        // Until the nodes have heard of each other.
        while heard.try_recv() != Ok(Hint::LeaseReleased) {
            one.hint(Hint::LeaseReleased);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let log = Log::new(None);
        let change =
            |owner: String| Hint::Hold(HoldChange { hold: log.open_hold().id, tenant: TENANT.into(), owner });
        let hints: Vec<_> = (0..300).map(|_| change(OWNER.into())).collect();
        hints.iter().cloned().chain([change("long".repeat(2000))]).for_each(|hint| one.hint(hint));

        let mut next = async || heard.recv().await.unwrap();
        while next().await != hints[0] {}
        for hint in hints.into_iter().skip(1).chain([Hint::Missed]) {
            assert_eq!(next().await, hint);
        }
    })
    .await;
}
