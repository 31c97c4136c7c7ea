//! Lists by last activity give the same whether they sort a few threads or merge the indexes.

use holdpoint_core::{Status, Timestamp};

use super::{Log, OWNER, TENANT, reach, with_store};
use crate::store::commit::{Commit, Erasure};
use crate::store::thread_search::{Activity, ThreadSearch, list_sorting_up_to};
use crate::store::thread_texts::TextChanges;

#[tokio::test]
async fn threads_are_listed_by_activity_and_found_by_text_under_either_plan() {
    with_store(async |store| {
        let mut places = Vec::new();
        for (tenant, owner, time, status, text) in [
            (TENANT, OWNER, 30, Status::Idle, "REFUND B2"),
            (TENANT, OWNER, 10, Status::Waiting, r"REFUND 100% C:\0"),
            (TENANT, "another", 50, Status::Running, "B2 REFUND"),
            (TENANT, OWNER, 30, Status::Failed, "B2"),
            (TENANT, OWNER, 40, Status::Frozen, "HELLO"),
            ("another", OWNER, 60, Status::Idle, "REFUND B2"),
        ] {
            let (commit, time) = (Log::of(tenant, owner).commit_from(0), Timestamp(time));
            places.push(Activity { time, thread: commit.thread });
            let agent = if status == Status::Frozen { "refund" } else { "default" }.into();
            let texts = TextChanges { replaces_all: false, agent, added: vec![(1, text.into())] };
            store.append(Commit { time, status, texts, ..commit }).await.unwrap();
        }
        let check = async |owner, search: ThreadSearch, expected: &[usize]| {
            let mut expected: Vec<_> = expected.iter().map(|&index| places[index]).collect();
            expected.sort_by(|a, b| if search.is_oldest_first { a.cmp(b) } else { b.cmp(a) });
            for few in [1, 100] {
                let found = list_sorting_up_to(few, store, &reach(owner), &search, None).await;
                assert_eq!(found.as_ref(), Ok(&expected), "{search:?} sorting up to {few}");
            }
        };
        let all = || ThreadSearch { limit: 9, ..ThreadSearch::default() };
        let text = |text: &str| ThreadSearch { text: Some(text.into()), ..all() };
        let (earlier, later) = if places[0] < places[3] { (0, 3) } else { (3, 0) };

        check(None, all(), &[0, 1, 2, 3, 4]).await;
        check(Some(OWNER), ThreadSearch { limit: 2, ..all() }, &[4, later]).await;
        check(None, ThreadSearch { after: Some(places[later]), ..all() }, &[earlier, 1]).await;
        let back = ThreadSearch { after: Some(places[earlier]), is_oldest_first: true, ..all() };
        check(None, back, &[later, 4, 2]).await;
        let span = ThreadSearch { since: Some(Timestamp(30)), until: Some(Timestamp(50)), ..all() };
        check(None, span, &[0, 3, 4]).await;
        let statuses = [Status::Idle, Status::Waiting, Status::Running, Status::Failed, Status::Frozen];
        for (index, status) in statuses.into_iter().enumerate() {
            check(None, ThreadSearch { status: Some(status), ..all() }, &[index]).await;
        }
        check(None, text("b2 Refund"), &[0, 2]).await;
        check(Some(OWNER), text("refund"), &[0, 1]).await;
        check(None, text(r"% c:\0"), &[1]).await;
        check(None, text("fault"), &[]).await;
        let agent = |name: &str, search| ThreadSearch { agent: Some(name.into()), ..search };
        check(None, agent("refund", all()), &[4]).await;
        check(None, agent("default", text("b2")), &[0, 2, 3]).await;
        check(None, agent("refund", text("b2")), &[]).await;
        let anothers = || ThreadSearch { owner: Some("another".into()), ..all() };
        check(None, anothers(), &[2]).await;
        check(Some(OWNER), anothers(), &[]).await;

        store.erase(Erasure::new(places[0].thread, None, Timestamp(70))).await.unwrap();
        check(None, text("b2 Refund"), &[2]).await;
    })
    .await;
}
