//! Appending and reading.

use futures_util::future::join_all;
use holdpoint_core::Header;
use serde_json::json;

use super::{Log, TENANT, with_store};
use crate::store::error::StoreError;
use crate::store::loading::load;

#[tokio::test]
async fn any_text_and_number_comes_back_unchanged() {
    with_store(async |store| {
        let log =
            Log::new(Some("a\0b")).noting(json!(["\0\u{ffff}\u{10ffff}'\"\\u0000", 0.1 + 0.2, u64::MAX]));
        log.append_from(store, 0).await.unwrap();
        log.assert_stored_in(store).await;
    })
    .await;
}

#[tokio::test]
async fn of_many_writers_at_one_position_exactly_one_wins() {
    with_store(async |store| {
        let start = Log::new(None);
        start.append_from(store, 0).await.unwrap();
        let rivals: Vec<_> = (0..20).map(|number| start.clone().noting(json!(number))).collect();
        let results = join_all(rivals.iter().map(|rival| rival.append_from(store, 1))).await;
        assert_eq!(results.iter().filter(|result| **result == Err(StoreError::Conflict)).count(), 19);
        rivals[results.iter().position(Result::is_ok).unwrap()].assert_stored_in(store).await;
    })
    .await;
}

#[tokio::test]
async fn a_thread_cannot_be_created_twice_or_written_with_a_gap() {
    with_store(async |store| {
        let log = Log::new(None);
        log.append_from(store, 0).await.unwrap();
        let longer = log.clone().noting(json!(1)).noting(json!(2));
        assert_eq!(longer.append_from(store, 0).await, Err(StoreError::Conflict));
        assert_eq!(longer.append_from(store, 2).await, Err(StoreError::Conflict));
        log.assert_stored_in(store).await;
    })
    .await;
}

#[tokio::test]
async fn a_name_goes_to_one_thread_and_the_loser_leaves_nothing() {
    with_store(async |store| {
        let (first, second) = (Log::new(Some("chat")), Log::new(Some("chat")));
        first.append_from(store, 0).await.unwrap();
        assert_eq!(second.append_from(store, 0).await, Err(StoreError::Conflict));
        assert!(load(store, second.id()).await.unwrap().is_empty());
        assert_eq!(store.named(TENANT, Header::name_of("chat")).await, Ok(Some(first.id())));
        assert_eq!(store.named("another", Header::name_of("chat")).await, Ok(None));
    })
    .await;
}

#[tokio::test]
async fn a_fork_reads_its_ancestors_only_as_far_as_it_shares_them() {
    with_store(async |store| {
        let parent = Log::new(None).noting(json!("shared")).noting(json!("not shared"));
        let child = parent.fork(2).noting(json!("the child's"));
        let grandchild = child.fork(3).noting(json!("the grandchild's"));
        for (log, start) in [(&parent, 0), (&child, 2), (&grandchild, 3)] {
            log.append_from(store, start).await.unwrap();
        }
        for log in [parent, child, grandchild] {
            log.assert_stored_in(store).await;
        }
    })
    .await;
}

#[tokio::test]
async fn of_many_threads_that_claim_one_name_at_once_exactly_one_is_created() {
    with_store(async |store| {
        let rivals: Vec<_> = (0..20).map(|_| Log::new(Some("chat"))).collect();
        let results = join_all(rivals.iter().map(|rival| rival.append_from(store, 0))).await;
        let winner = store.named(TENANT, Header::name_of("chat")).await.unwrap();
        for (rival, result) in rivals.iter().zip(results) {
            let has_won = winner == Some(rival.id());
            assert_eq!(result, if has_won { Ok(()) } else { Err(StoreError::Conflict) });
            assert_eq!(load(store, rival.id()).await.unwrap().is_empty(), !has_won);
        }
        assert!(winner.is_some());
    })
    .await;
}

#[tokio::test]
async fn a_store_is_ready_until_it_is_closed() {
    with_store(async |store| {
        assert_eq!(store.check().await, Ok(()));
        store.close().await;
        assert!(matches!(store.check().await, Err(StoreError::Failed(_))));
        assert!(matches!(Log::new(None).append_from(store, 0).await, Err(StoreError::Failed(_))));
    })
    .await;
}
