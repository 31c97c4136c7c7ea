//! Works out what webhooks are owed for a commit. The notices are stored in that commit's own transaction.

use holdpoint_core::{Hold, HoldStatus, Position, Thread};

use crate::config::webhooks::{CHANGED, CLOSED, ESCALATED, OPENED, REMINDED, Webhook};
use crate::store::{Commit, Notice};

pub(super) fn owed(webhooks: &[Webhook], thread: &Thread, commit: &Commit) -> Vec<Notice> {
    let (mut notices, is_import) = (Vec::new(), thread.imported_at() > commit.expected);
    for webhook in webhooks.iter().filter(|webhook| webhook.tenants.has(Some(&thread.header().tenant))) {
        let notice = |hold: &Hold, event: &str| Notice {
            webhook: webhook.name.clone(),
            hold: hold.id,
            event: event.into(),
            position: thread.position(),
        };
        let rows = commit.holds.iter().filter(|row| {
            webhook.rules.has(row.topic.rule.as_deref()) && webhook.kinds.has(row.topic.kind.as_deref())
        });
        for (hold, _) in rows.filter_map(|row| thread.hold(row.id)) {
            let events = wanted(webhook, events_of(hold, commit.expected, is_import));
            notices.extend(events.into_iter().map(|event| notice(hold, event)));
        }
        // A hold's message also says whether its caller has gone, which is no change to the hold itself.
        let is_gateway_call = thread.outside_call().is_some_and(|outside| !outside.call.runs_in_caller());
        if webhook.channel.is_some() && is_gateway_call && commit.holds.is_empty() {
            notices.extend(thread.open_holds().map(|hold| notice(hold, CHANGED)));
        }
    }
    notices
}

/// The Slack app also hears of votes and of any other change, since it may have a message to update.
fn wanted(webhook: &Webhook, events: Option<Vec<&'static str>>) -> Vec<&'static str> {
    let Some(mut events) = events else { return Vec::new() };
    let (is_app, is_opening) = (webhook.channel.is_some(), events == [OPENED]);
    events.retain(|&event| webhook.events.has(Some(event)) && !(is_app && event == CLOSED));
    if is_app && !is_opening && events.is_empty() { vec![CHANGED] } else { events }
}

/// The events of a hold that has changed since `position`.
fn events_of(hold: &Hold, position: Position, is_import: bool) -> Option<Vec<&'static str>> {
    let is_new = hold.opened_at > position;
    Some(match hold.status() {
        HoldStatus::Open if is_new || is_import => vec![OPENED],
        HoldStatus::Open => {
            let events = [(hold.reminded_at, REMINDED), (hold.escalated_at, ESCALATED)];
            events.into_iter().filter(|(at, _)| *at > Some(position)).map(|(_, event)| event).collect()
        }
        // One that comes and goes in one commit, as in an import's history, never waited here.
        _ if is_new => return None,
        _ => vec![CLOSED],
    })
}
