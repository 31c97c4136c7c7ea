use holdpoint_core::{HoldStatus, Status, Timestamp};
use serde_json::json;

use super::{Log, OWNER, with_store};
use crate::base::clock::now;
use crate::store::commit::{Commit, Erasure};
use crate::store::error::StoreError;
use crate::store::interface::Store;
use crate::store::query::Due;
use crate::store::rows::{HoldRow, OpenHolds};

async fn write(store: &dyn Store, log: &Log, from: usize, holds: &[HoldRow]) {
    store.append(Commit { holds: holds.into(), ..log.commit_from(from) }).await.unwrap();
}

fn erasure(log: &Log, length: u64) -> Erasure {
    Erasure::new(log.id(), Some(length), now())
}

#[tokio::test]
async fn open_holds_are_counted_across_tenants_as_they_open_close_and_go() {
    with_store(async |store| {
        let expect = async |by_kind: &[(&str, i64)], oldest: Option<&HoldRow>| {
            let by_kind = by_kind.iter().map(|&(kind, count)| (kind.into(), count)).collect();
            assert_eq!(
                store.open_holds().await,
                Ok(OpenHolds { by_kind, oldest: oldest.map(|hold| hold.id) })
            );
        };
        let (early, late) = (Log::of("zeta", OWNER), Log::new(None));
        let (first, second, mut question) = (early.open_hold(), late.open_hold(), late.open_hold());
        question.topic.kind = Some("question".into());
        let closed_at_once = HoldRow { status: HoldStatus::Cancelled, ..early.open_hold() };
        expect(&[], None).await;

        write(store, &early, 0, &[closed_at_once, first.clone()]).await;
        write(store, &late, 0, &[second.clone(), question]).await;
        expect(&[("approval", 2), ("question", 1)], Some(&first)).await;

        let voted = early.noting(json!("a vote"));
        write(store, &voted, 1, std::slice::from_ref(&first)).await;
        expect(&[("approval", 2), ("question", 1)], Some(&first)).await;

        let moved = voted.noting(json!("away"));
        write(store, &moved, 2, &[HoldRow { status: HoldStatus::Moved, ..first.clone() }]).await;
        expect(&[("approval", 1), ("question", 1)], Some(&second)).await;

        store.erase(erasure(&late, 1)).await.unwrap();
        expect(&[], None).await;

        write(store, &moved.noting(json!("back")), 3, std::slice::from_ref(&first)).await;
        expect(&[("approval", 1)], Some(&first)).await;
    })
    .await;
}

#[tokio::test]
async fn only_idle_and_failed_threads_from_before_the_time_have_finished() {
    with_store(async |store| {
        let mut finished = Vec::new();
        for (status, time) in Status::ALL.into_iter().zip(1..).chain([(Status::Idle, 100)]) {
            let log = Log::new(None);
            store.append(Commit { status, time: Timestamp(time), ..log.commit_from(0) }).await.unwrap();
            if matches!(status, Status::Idle | Status::Failed) && time < 100 {
                finished.push((log.id(), 1));
            }
        }
        assert_eq!(store.due(Due::Finished, Timestamp(100), &[]).await, Ok(finished));
    })
    .await;
}

#[tokio::test]
async fn a_thread_that_pauses_after_it_was_listed_is_not_erased() {
    with_store(async |store| {
        let (log, far_off) = (Log::new(None), Timestamp(i64::MAX));
        log.append_from(store, 0).await.unwrap();
        let (_, length) = store.due(Due::Finished, far_off, &[]).await.unwrap()[0];
        let paused = log.noting(json!("a new turn"));
        store.append(Commit { status: Status::Waiting, ..paused.commit_from(1) }).await.unwrap();

        assert_eq!(store.erase(erasure(&paused, length)).await, Err(StoreError::Conflict));
        assert_eq!(store.due(Due::Finished, far_off, &[]).await, Ok(Vec::new()));
        paused.assert_stored_in(store).await;
    })
    .await;
}
