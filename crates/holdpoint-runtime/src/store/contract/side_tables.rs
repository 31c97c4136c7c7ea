//! Keys, sessions and the outbox.

use futures_util::future::join_all;
use holdpoint_core::{Digest, Timestamp};

use super::{Log, TENANT, with_store};
use crate::store::commit::Commit;
use crate::store::error::StoreError;
use crate::store::query::AuditQuery;
use crate::store::rows::{AuditRow, KeyRow, Notice};

const WEBHOOK: &str = "ho\0ok";

fn key(id: &str) -> KeyRow {
    let (digest, body) = (Digest::of_bytes(id.as_bytes()), r#"{"principal":"a\u0000b\\"}"#.into());
    KeyRow {
        id: id.into(),
        digest,
        tenant: TENANT.into(),
        is_session: false,
        parent: None,
        expires_at: None,
        body,
    }
}

fn session(id: &str, parent: &KeyRow, end: i64) -> KeyRow {
    KeyRow { is_session: true, parent: Some(parent.id.clone()), expires_at: Some(Timestamp(end)), ..key(id) }
}

#[tokio::test]
async fn keys_are_found_listed_and_removed_with_their_sessions() {
    with_store(async |store| {
        let (first, foreign) = (key("a\0"), KeyRow { tenant: "another".into(), ..key("b") });
        let session = session("c", &first, 10);
        for row in [&foreign, &first, &session] {
            store.add_key(row.clone(), Timestamp(0), None).await.unwrap();
        }
        assert_eq!(store.add_key(first.clone(), Timestamp(0), None).await, Err(StoreError::Conflict));
        assert_eq!(store.key(session.digest).await, Ok(Some(session.clone())));
        assert_eq!(store.keys(None, 9).await, Ok(vec![first.clone(), foreign.clone()]));
        assert_eq!(store.keys(None, 1).await, Ok(vec![first.clone()]));
        assert_eq!(store.keys(Some(TENANT), 9).await, Ok(vec![first.clone()]));

        assert_eq!(store.remove_key(TENANT, &foreign.id, None).await, Err(StoreError::Conflict));
        store.remove_key(TENANT, &first.id, None).await.unwrap();
        assert_eq!((store.key(first.digest).await, store.key(session.digest).await), (Ok(None), Ok(None)));
    })
    .await;
}

#[tokio::test]
async fn only_a_change_that_is_made_to_a_key_is_audited() {
    with_store(async |store| {
        let entry = |action| AuditRow::without_thread(Timestamp(1), action, None, Some("a\0\\".into()));
        for expected in [Ok(()), Err(StoreError::Conflict)] {
            assert_eq!(store.add_key(key("a"), Timestamp(0), Some(entry("create_key"))).await, expected);
        }
        store.add_key(session("b", &key("a"), 10), Timestamp(0), None).await.unwrap();
        for expected in [Ok(()), Err(StoreError::Conflict)] {
            assert_eq!(store.remove_key(TENANT, "a", Some(entry("revoke_key"))).await, expected);
        }

        let all = AuditQuery { limit: 9, ..AuditQuery::default() };
        let rows = super::trail(store, TENANT, all.clone()).await.into_iter().map(|entry| entry.row);
        assert_eq!(rows.collect::<Vec<_>>(), [entry("revoke_key"), entry("create_key")]);
        assert!(super::trail(store, "another", all).await.is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_new_key_sweeps_expired_sessions_but_not_expired_keys() {
    with_store(async |store| {
        let expired = KeyRow { expires_at: Some(Timestamp(10)), ..key("a") };
        let rows = [session("b", &expired, 10), session("c", &expired, 11), expired];
        for row in &rows {
            store.add_key(row.clone(), Timestamp(0), None).await.unwrap();
        }
        store.add_key(key("d"), Timestamp(10), None).await.unwrap();
        let kept =
            join_all(rows.iter().map(async |row| store.key(row.digest).await.unwrap().is_some())).await;
        assert_eq!(kept, [false, true, true]);
    })
    .await;
}

#[tokio::test]
async fn a_notice_goes_to_one_sender_at_a_time_until_it_is_removed() {
    with_store(async |store| {
        let log = Log::new(None);
        let notice = |webhook: &str, position| Notice {
            webhook: webhook.into(),
            hold: log.open_hold().id,
            event: format!("event {position}"),
            position,
        };
        let notices: Vec<_> = (0..12).map(|position| notice(WEBHOOK, position)).collect();
        let all = notices.iter().cloned().chain([notice("another", 0)]).collect();
        store.append(Commit { notices: all, time: Timestamp(10), ..log.commit_from(0) }).await.unwrap();
        let claim = async |now, limit| {
            store.claim_notices(WEBHOOK, Timestamp(now), Timestamp(now + 10), limit).await.unwrap()
        };

        assert_eq!(claim(9, 99).await, []);
        let mut claimed: Vec<_> =
            join_all((0..8).map(|_| claim(10, 2))).await.into_iter().flatten().collect();
        claimed.sort_by_key(|delivery| delivery.number);
        assert_eq!(claimed.iter().map(|delivery| delivery.notice.clone()).collect::<Vec<_>>(), notices);

        store.reschedule_notice(claimed[0].number, None).await.unwrap();
        store.reschedule_notice(claimed[1].number, Some(Timestamp(15))).await.unwrap();
        let again = claim(15, 99).await;
        assert_eq!(
            again.iter().map(|next| (next.number, next.attempts)).collect::<Vec<_>>(),
            [(claimed[1].number, 2)]
        );
        assert_eq!(claim(20, 99).await.len(), 10);
    })
    .await;
}
