//! The buttons under a hold, the form that Deny opens, and what each sends back.

use holdpoint_core::{Digest, HoldId};
use serde_json::{Value, json};

use crate::services::notifications::slack_blocks::{self, markup, plain};
use crate::views::{Hold, HoldKind, HoldStatus};

pub(super) const APPROVE: &str = "approve";
pub(super) const DENY: &str = "deny";
/// The id of the form's one field, and of its block.
pub(super) const REASON: &str = "reason";

pub(super) const TOO_LONG: &str = "Slack cannot show all of this call, so approve it on the hold's page.";
const OTHER_VOTE: &str = "Someone has voted for more than a plain approval, so approve on the hold's page.";

/// The blocks that end an open hold's message. `obstacle` is a further reason to leave Approve out.
pub(super) fn blocks(hold: &Hold, obstacle: Option<&'static str>) -> Vec<Value> {
    if hold.status() != HoldStatus::Open || hold.kind() != HoldKind::Approval || json!(hold)["slack"] != true
    {
        return Vec::new();
    }
    let value = value(hold);
    let button = |action: &str, label: &str, style: &str| {
        let text = plain(label);
        json!({ "type": "button", "action_id": action, "text": text, "style": style, "value": value })
    };
    let deny = button(DENY, "Deny…", "danger");
    match obstacle.or_else(|| obstacle_to_approval(hold)) {
        Some(obstacle) => vec![markup(obstacle), json!({ "type": "actions", "elements": [deny] })],
        None => vec![json!({ "type": "actions", "elements": [button(APPROVE, "Approve", "primary"), deny] })],
    }
}

/// Says so if a message cannot show all that an approval would bear on.
pub(super) fn obstacle_to_approval(hold: &Hold) -> Option<&'static str> {
    if slack_blocks::is_cut(hold) {
        return Some(TOO_LONG);
    }
    let is_plain = |vote: Value| {
        vote["action"] == APPROVE && ["arguments", "grant", "remember"].iter().all(|key| vote[key].is_null())
    };
    hold.votes().any(|(_, decision)| !is_plain(json!(decision))).then_some(OTHER_VOTE)
}

/// Says what the message showed: the call, and the notice that warned of it.
pub(super) fn value(hold: &Hold) -> String {
    let notice = hold.notice().map(|notice| format!(" {}", Digest::of_bytes(notice.as_bytes())));
    call_value(hold) + &notice.unwrap_or_default()
}

/// Whether a button was made for this call, whatever its notice was then.
pub(super) fn is_for(value: &str, hold: &Hold) -> bool {
    value.starts_with(&call_value(hold))
}

/// It names the call too, since an import can give an erased hold's id to another call.
fn call_value(hold: &Hold) -> String {
    let shown = json!([hold.server(), hold.tool(), hold.arguments(), hold.preview()]);
    format!("{} {}", hold.id(), Digest::of_json(shown))
}

pub(super) fn hold_in(value: &str) -> Option<HoldId> {
    value.split(' ').next()?.parse().ok()
}

/// Its submission names no channel, so the form carries that along with the button's value.
pub(super) fn denial_form(hold: &Hold, channel: &str) -> Value {
    let field =
        json!({ "type": "plain_text_input", "action_id": REASON, "multiline": true, "max_length": 3000 });
    let input = json!({
        "type": "input",
        "block_id": REASON,
        "optional": true,
        "label": plain("Reason"),
        "hint": plain("The agent is told this, and the audit trail keeps it."),
        "element": field,
    });
    json!({
        "type": "modal",
        "callback_id": DENY,
        "private_metadata": json!([channel, value(hold)]).to_string(),
        "title": plain("Deny this call"),
        "submit": plain("Deny"),
        "close": plain("Cancel"),
        "blocks": [slack_blocks::sentence(&slack_blocks::name(hold)), input],
    })
}
