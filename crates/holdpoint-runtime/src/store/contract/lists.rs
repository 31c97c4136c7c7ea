//! The queries over the index tables.

use holdpoint_core::{HoldStatus, Status, Timestamp};
use serde_json::json;

use super::{Log, OWNER, TENANT, reach, with_store};
use crate::store::commit::Commit;
use crate::store::query::{AuditQuery, Due, HoldOrder, HoldQuery, ThreadQuery};
use crate::store::rows::{AuditRow, HoldRow, Topic};

fn topic(kind: &str) -> Topic {
    Topic { kind: Some(kind.into()), tool: Some("bank/p\0ay".into()), rule: Some("ru\0le\\0".into()) }
}

#[tokio::test]
async fn holds_are_filtered_and_change_only_their_status() {
    with_store(async |store| {
        let logs = [Log::new(None), Log::of(TENANT, "another"), Log::of("another", OWNER)];
        let mut rows = logs.each_ref().map(Log::open_hold);
        (rows[0].agent, rows[0].topic) = ("ag\0ent".into(), topic("question"));
        for (log, row) in logs.iter().zip(&rows) {
            let mut commit = log.commit_from(0);
            commit.holds.push(row.clone());
            store.append(commit).await.unwrap();
        }
        let mut commit = logs[0].clone().noting(json!(1)).commit_from(1);
        rows[0].status = HoldStatus::Decided;
        commit.holds.push(rows[0].clone());
        store.append(commit).await.unwrap();

        let (first, second, all) = (rows[0].id, rows[1].id, HoldQuery { limit: 10, ..HoldQuery::default() });
        assert_eq!(store.holds(&reach(None), all.clone()).await, Ok(vec![second, first]));
        assert_eq!(store.holds(&reach(Some(OWNER)), all.clone()).await, Ok(vec![first]));
        let open = HoldQuery { status: Some(HoldStatus::Open), ..all.clone() };
        assert_eq!(store.holds(&reach(None), open).await, Ok(vec![second]));
        for query in [
            HoldQuery { status: Some(HoldStatus::Decided), ..all.clone() },
            HoldQuery { thread: Some(logs[0].id()), ..all.clone() },
            HoldQuery { kind: Some("question".into()), ..all.clone() },
            HoldQuery { agent: Some(rows[0].agent.clone()), ..all.clone() },
            HoldQuery { tool: rows[0].topic.tool.clone(), ..all.clone() },
            HoldQuery { rule: rows[0].topic.rule.clone(), ..all.clone() },
        ] {
            assert_eq!(store.holds(&reach(None), query.clone()).await, Ok(vec![first]), "{query:?}");
        }
        let lookalike = HoldQuery { agent: Some("ag\\0ent".into()), ..all };
        assert_eq!(store.holds(&reach(None), lookalike).await, Ok(Vec::new()));
    })
    .await;
}

#[tokio::test]
async fn holds_come_in_each_order_page_by_page() {
    with_store(async |store| {
        let log = Log::new(None);
        let mut commit = log.commit_from(0);
        for deadline in [None, Some(20), Some(10), None, Some(20), None] {
            commit.holds.push(HoldRow { deadline: deadline.map(Timestamp), ..log.open_hold() });
        }
        let ids: Vec<_> = commit.holds.iter().map(|hold| hold.id).collect();
        store.append(commit).await.unwrap();
        for (order, expected) in [
            (HoldOrder::Newest, [5, 4, 3, 2, 1, 0]),
            (HoldOrder::Oldest, [0, 1, 2, 3, 4, 5]),
            (HoldOrder::Urgent, [2, 1, 4, 0, 3, 5]),
        ] {
            let mut after = None;
            for page in expected.chunks(2).chain([&[][..]]) {
                let query = HoldQuery { order, after, limit: 2, ..HoldQuery::default() };
                let found = store.holds(&reach(None), query).await.unwrap();
                assert_eq!(found, page.iter().map(|index| ids[*index]).collect::<Vec<_>>(), "{order:?}");
                after = found.last().copied();
            }
        }
        let unknown = HoldQuery { after: Some(log.open_hold().id), limit: 2, ..HoldQuery::default() };
        assert_eq!(store.holds(&reach(None), unknown).await, Ok(Vec::new()));
    })
    .await;
}

#[tokio::test]
async fn threads_are_listed_newest_first_within_a_reach() {
    with_store(async |store| {
        let mut logs = [Log::new(None), Log::new(None), Log::new(None)];
        logs.sort_by_key(Log::id);
        for (log, status) in logs.iter().zip([Status::Idle, Status::Running, Status::Waiting]) {
            store.append(Commit { status, ..log.commit_from(0) }).await.unwrap();
        }
        Log::of("another", OWNER).append_from(store, 0).await.unwrap();
        let [idle, running, waiting] = logs.each_ref().map(Log::id);
        let list = async |owner, status, after, limit| {
            store.threads(&reach(owner), ThreadQuery { status, after, limit }).await.unwrap()
        };
        assert_eq!(list(None, None, None, 2).await, [waiting, running]);
        assert_eq!(list(Some(OWNER), None, Some(waiting), 9).await, [running, idle]);
        assert_eq!(list(Some("another"), None, None, 9).await, []);
        for (status, thread) in [(Status::Idle, idle), (Status::Running, running), (Status::Waiting, waiting)]
        {
            assert_eq!(list(None, Some(status), None, 9).await, [thread]);
        }
        assert_eq!(store.running().await, Ok(vec![running]));
    })
    .await;
}

#[tokio::test]
async fn only_the_threads_that_are_due_are_overdue_or_stale() {
    with_store(async |store| {
        let mut ids = Vec::new();
        for (time, status, unstored) in [
            (20, Status::Waiting, true),
            (10, Status::Waiting, false),
            (30, Status::Running, true),
            (40, Status::Waiting, true),
        ] {
            let (commit, time) = (Log::new(None).commit_from(0), Timestamp(time));
            ids.push(commit.thread);
            store.append(Commit { time, wake_at: Some(time), status, unstored, ..commit }).await.unwrap();
        }
        Log::new(None).append_from(store, 0).await.unwrap();
        assert_eq!(store.due(Due::Deadline, Timestamp(20), &[]).await, Ok(vec![(ids[1], 1), (ids[0], 1)]));
        assert_eq!(store.due(Due::Deadline, Timestamp(20), &[ids[1]]).await, Ok(vec![(ids[0], 1)]));
        assert_eq!(store.due(Due::Unstored, Timestamp(40), &[]).await, Ok(vec![(ids[0], 1)]));
        assert_eq!(store.due(Due::Unstored, Timestamp(40), &[ids[0]]).await, Ok(Vec::new()));
    })
    .await;
}

#[tokio::test]
async fn the_audit_trail_comes_back_unchanged_and_filtered() {
    with_store(async |store| {
        let (log, other) = (Log::new(None), Log::new(None));
        let plain = AuditRow::new(other.id(), 1, Timestamp(20), "expire", None);
        let full = AuditRow {
            is_vote: true,
            principal: Some(OWNER.into()),
            via: Some("api".into()),
            key_id: Some("key_1".into()),
            key_made_by: Some(OWNER.into()),
            hold: Some(log.open_hold().id),
            topic: topic("approval"),
            content: Some(serde_json::json!(TENANT).to_string()),
            ..AuditRow::new(log.id(), 0, Timestamp(10), "approve", None)
        };
        for (log, row) in [(&log, &full), (&other, &plain)] {
            store.append(Commit { audit: vec![row.clone()], ..log.commit_from(0) }).await.unwrap();
        }
        let all = AuditQuery { limit: 10, ..AuditQuery::default() };
        let rows = async |query| -> Vec<_> {
            super::trail(store, TENANT, query).await.into_iter().map(|entry| entry.row).collect()
        };
        assert_eq!(rows(all.clone()).await, [plain.clone(), full.clone()]);
        assert_eq!(rows(AuditQuery { limit: 1, ..all.clone() }).await, std::slice::from_ref(&plain));
        assert_eq!(
            rows(AuditQuery { since: Some(plain.time), ..all.clone() }).await,
            std::slice::from_ref(&plain)
        );
        assert!(super::trail(store, "another", all.clone()).await.is_empty());
        let newest = super::trail(store, TENANT, all.clone()).await[0].number;
        for query in [
            AuditQuery { thread: full.thread, ..all.clone() },
            AuditQuery { hold: full.hold, ..all.clone() },
            AuditQuery { principal: full.principal.clone(), ..all.clone() },
            AuditQuery { action: Some(full.action.clone()), ..all.clone() },
            AuditQuery { tool: full.topic.tool.clone(), ..all.clone() },
            AuditQuery { rule: full.topic.rule.clone(), ..all.clone() },
            AuditQuery { until: Some(plain.time), ..all.clone() },
            AuditQuery { after: Some(newest), ..all.clone() },
        ] {
            assert_eq!(rows(query.clone()).await, std::slice::from_ref(&full), "{query:?}");
        }
    })
    .await;
}
