//! Erasing threads that others may share something with.

use holdpoint_core::{Author, Channel, Digest, Header, Timestamp};
use serde_json::json;

use super::{Log, OWNER, TENANT, reach, with_store};
use crate::store::commit::{Commit, Erasure};
use crate::store::error::StoreError;
use crate::store::inspect;
use crate::store::loading::load;
use crate::store::query::{AuditQuery, HoldQuery, Reach};
use crate::store::rows::AuditRow;
use crate::store::sql::Statement;

fn erasure(log: &Log) -> Erasure {
    Erasure::new(log.id(), None, Timestamp(7))
}

fn pinning(log: &Log, from: usize, definition: &str) -> Commit {
    let pin = (Digest::of_bytes(definition.as_bytes()), definition.into(), from as u64);
    Commit { definitions: vec![pin.clone(), pin], ..log.commit_from(from) }
}

#[tokio::test]
async fn a_thread_is_erased_only_as_expected_and_leaves_only_its_audit_trail() {
    with_store(async |store| {
        let log = Log::new(Some("chat"));
        store.append(Commit { holds: vec![log.open_hold()], ..log.commit_from(0) }).await.unwrap();
        let author = Author::new(OWNER, Channel::Library);
        let by = |reach| Erasure { by: Some((author.clone(), reach)), ..erasure(&log) };
        for refused in [
            Erasure { expected: Some(2), ..erasure(&log) },
            by(reach(Some("another"))),
            by(Reach { tenant: "another".into(), owner: None }),
        ] {
            assert_eq!(store.erase(refused).await, Err(StoreError::Conflict));
        }
        log.assert_stored_in(store).await;

        store.erase(Erasure { expected: Some(1), ..by(reach(Some(OWNER))) }).await.unwrap();

        assert_eq!(store.erase(erasure(&log)).await, Err(StoreError::Conflict));
        assert_eq!(log.clone().noting(json!(1)).append_from(store, 1).await, Err(StoreError::Conflict));
        assert_eq!(log.fork(1).append_from(store, 1).await, Err(StoreError::Conflict));
        assert!(load(store, log.id()).await.unwrap().is_empty());
        assert_eq!(store.named(TENANT, Header::name_of("chat")).await, Ok(None));
        assert_eq!(
            store.holds(&reach(None), HoldQuery { limit: 9, ..HoldQuery::default() }).await,
            Ok(Vec::new())
        );
        let trail = super::trail(store, TENANT, AuditQuery::default()).await;
        assert_eq!(
            trail.into_iter().map(|entry| entry.row).collect::<Vec<_>>(),
            [AuditRow::new(log.id(), 1, Timestamp(7), "delete", Some(&author))]
        );
    })
    .await;
}

#[tokio::test]
async fn forks_keep_what_they_share_with_an_erased_parent_and_no_more() {
    with_store(async |store| {
        let shared = json!(["\0 \\u0000 \u{10ffff}", 0.1 + 0.2, u64::MAX, { "b": 1e300, "a": [] }]);
        let parent = Log::new(None).noting(shared).noting(json!("shared by one")).noting(json!("private"));
        let (short, long) = (parent.fork(2), parent.fork(3).noting(json!("its own")));
        let grandchild = long.fork(4);
        for (log, start) in [(&parent, 0), (&short, 2), (&long, 3), (&grandchild, 4)] {
            log.append_from(store, start).await.unwrap();
        }
        let bodies = async || {
            let rows = store.select(Statement::new("SELECT body FROM records")).await.unwrap();
            rows.column::<String>().unwrap().concat()
        };

        let mut left = vec![&short, &grandchild, &long, &parent];
        for gone in ["private", "its own", "shared by one"] {
            assert!(bodies().await.contains(gone));
            store.erase(erasure(left.pop().unwrap())).await.unwrap();
            assert!(!bodies().await.contains(gone));
            for log in &left {
                log.assert_stored_in(store).await;
            }
        }
        assert_eq!(inspect::orphaned_rows(store).await, Ok(Vec::new()));
    })
    .await;
}

#[tokio::test]
async fn a_definition_goes_with_the_last_log_that_names_it() {
    with_store(async |store| {
        let (parent, stranger) = (Log::new(None), Log::new(None));
        let (longer, fork) = (parent.clone().noting(json!(1)), parent.fork(1));
        for commit in
            [pinning(&parent, 0, "early"), pinning(&longer, 1, "late"), pinning(&stranger, 0, "late")]
        {
            store.append(commit).await.unwrap();
        }
        fork.append_from(store, 1).await.unwrap();
        let find = async |body: &str| store.definition(Digest::of_bytes(body.as_bytes())).await.unwrap();

        for (log, early, late) in [(&parent, true, true), (&stranger, true, false), (&fork, false, false)] {
            store.erase(erasure(log)).await.unwrap();
            assert_eq!(find("early").await.as_deref(), early.then_some("early"));
            assert_eq!(find("late").await.as_deref(), late.then_some("late"));
        }
    })
    .await;
}

#[tokio::test]
async fn an_erasure_takes_nothing_from_a_commit_that_races_it() {
    with_store(async |store| {
        for round in 0..40 {
            let (old, new, definition) = (Log::new(None).noting(json!(1)), Log::new(None), round.to_string());
            let fork = old.fork(2);
            store.append(pinning(&old, 0, &definition)).await.unwrap();
            let (erased, pinned, forked) = tokio::join!(
                store.erase(erasure(&old)),
                store.append(pinning(&new, 0, &definition)),
                fork.append_from(store, 2)
            );
            erased.and(pinned).unwrap();
            assert!(store.definition(Digest::of_bytes(definition.as_bytes())).await.unwrap().is_some());
            match forked {
                Ok(()) => fork.assert_stored_in(store).await,
                Err(error) => assert_eq!(error, StoreError::Conflict),
            }
        }
    })
    .await;
}
