//! Works out what webhooks are owed for a commit. The notices are stored in that commit's own transaction.

use holdpoint_core::{Hold, HoldStatus, Position, Thread};

use crate::config::webhooks::{CLOSED, OPENED, Webhook};
use crate::store::{Commit, Notice};

pub(super) fn owed(webhooks: &[Webhook], thread: &Thread, commit: &Commit) -> Vec<Notice> {
    let (mut notices, is_import) = (Vec::new(), thread.imported_at() > commit.expected);
    for webhook in webhooks {
        for row in &commit.holds {
            let event = thread.hold(row.id).and_then(|(hold, _)| event_of(hold, commit.expected, is_import));
            let is_wanted = event.is_some()
                && webhook.events.has(event)
                && webhook.rules.has(row.topic.rule.as_deref())
                && webhook.kinds.has(row.topic.kind.as_deref())
                && webhook.tenants.has(Some(&thread.header().tenant));
            notices.extend(is_wanted.then(|| Notice {
                webhook: webhook.name.clone(),
                hold: row.id,
                is_closing: event == Some(CLOSED),
                position: thread.position(),
            }));
        }
    }
    notices
}

/// The event, if any, for a hold that has changed since `position`.
fn event_of(hold: &Hold, position: Position, is_import: bool) -> Option<&'static str> {
    let is_new = hold.opened_at > position;
    match hold.status() {
        HoldStatus::Open => (is_new || is_import).then_some(OPENED),
        // One that comes and goes in one commit, as in an import's history, never waited here.
        _ => (!is_new).then_some(CLOSED),
    }
}
