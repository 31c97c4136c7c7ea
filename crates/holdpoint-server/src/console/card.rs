//! All that a person needs in order to decide one hold. The hold's page, a batch and the chat share it.

use askama::Template;
use holdpoint_core::{
    Arguments, Author, Call, CallState, CallerState, Decision, Hold, HoldId, HoldStatus, OutsideCall,
    Refusal, Subject, Thread,
};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::views::{self, show_hold};
use serde_json::{Value, json};
use url::Url;

use super::budget::Budget;
use super::form::{self, Field};
use super::values::{self, Change};
use super::{icon, labels, text};

/// A hold is shown whole or not at all, and one that is not shown cannot be approved.
#[derive(Template)]
#[template(path = "card.html")]
pub(super) struct Card<'a> {
    pub(super) view: views::Hold,
    pub(super) hold: &'a Hold,
    call: &'a Call,
    outside: Option<OutsideCall<'a>>,
    viewer: &'a Author,
    /// That of its first heading.
    level: u8,
    is_too_large: bool,
    /// How many characters of each text are shown.
    pub(super) limit: usize,
    server_url: Option<String>,
    /// The one that closed the hold, or else the one that is gathering votes.
    answer: Option<&'a Decision>,
    changes: Vec<Change>,
    /// The form that edits the call or answers the question, if it is within the budget.
    fields: Option<Vec<Field>>,
    is_remembered: bool,
    /// Where the call has stopped since.
    later: Option<&'a Hold>,
    /// Whether the call's result follows from this hold.
    has_result: bool,
    is_result_too_large: bool,
}

/// A card in a batch, which has no controls of its own.
#[derive(Template)]
#[template(path = "batch_item.html")]
pub(super) struct BatchItem<'a> {
    pub(super) card: Card<'a>,
    pub(super) action: &'a str,
}

impl<'a> Card<'a> {
    pub(super) async fn of(
        scope: &'a Scope,
        thread: &'a Thread,
        id: HoldId,
        level: u8,
        budget: &mut Budget,
    ) -> Result<Self, Fault> {
        let (hold, call) = thread.hold(id).ok_or(Refusal::UnknownHold(id))?;
        let definitions = scope.definitions(thread, vec![call.member.setup_id]).await?;
        let (viewer, continuity, tool) = (scope.author(), scope.continuity(), call.tool(&definitions));
        let view = show_hold(thread, hold, call, &definitions, &continuity, Some(viewer));
        let voted =
            hold.votes.first().map(|vote| &vote.decision).filter(|_| hold.status() == HoldStatus::Open);
        let (asked, answer) = (hold.arguments(call), hold.decision().or(voted));
        let content = budget.all_or_nothing(|budget| {
            budget.take(&view)?;
            let changes = values::edits(asked, answer, budget)?;
            let fields = match &hold.subject {
                Subject::Question { schema, .. } => Some(form::answer(schema.json(), budget)?),
                // Without its form, a call can still be read and decided. A batch shows no forms.
                Subject::Approval { .. } => {
                    let schema = tool.map_or(&Value::Null, |tool| tool.spec.schema.json());
                    let arguments = answer.and_then(Decision::edit).unwrap_or(asked);
                    form::edit(schema, arguments, |name| call.is_bound(name), &mut budget.clone())
                }
                Subject::PlanReview | Subject::UnknownOutcome { .. } => None,
            };
            Some((changes, fields))
        });
        let (is_too_large, (changes, fields)) = (content.is_none(), content.unwrap_or_default());
        let is_later = |other: &&Hold| other.call == hold.call && other.opened_at > hold.opened_at;
        let later = thread.holds_changed_since(hold.opened_at).find(is_later);
        let was_sent = matches!(hold.decision(), Some(Decision::Approve { .. } | Decision::Retry));
        let is_over = was_sent || hold.status() == HoldStatus::Cancelled;
        let has_result = view.tool().is_some() && later.is_none() && is_over;
        Ok(Self {
            view,
            hold,
            call,
            outside: thread.outside_call(),
            viewer,
            level,
            is_too_large,
            limit: if is_too_large { text::ABRIDGED } else { usize::MAX },
            server_url: tool.and_then(|tool| tool.host.public_url()),
            answer: answer.filter(|_| !is_too_large),
            changes,
            fields,
            is_remembered: thread.valid_grants(&continuity).any(|grant| grant.hold == id),
            later,
            has_result,
            is_result_too_large: has_result && call.outcome().is_some_and(|it| budget.take(it).is_none()),
        })
    }

    pub(super) fn cut(&self, text: &str) -> String {
        text::shorten(text, self.limit)
    }

    fn is_open(&self) -> bool {
        self.hold.status() == HoldStatus::Open
    }

    fn edit(&self) -> Option<&Arguments> {
        self.answer?.edit()
    }

    /// Whether the answer is something other than an approval.
    fn has_other_answer(&self) -> bool {
        self.answer.is_some_and(|answer| !matches!(answer, Decision::Approve { .. }))
    }

    /// The JSON of the decision that agrees with the answer.
    fn agreement(&self) -> Option<String> {
        self.answer.map(|decision| values::source(&json!(views::Decision::from(decision))))
    }

    /// The JSON that approves the call as it was made. The core takes no plain approval while an edit awaits votes.
    fn original(&self) -> String {
        let spelled_out = || json!({ "action": "approve", "arguments": self.hold.arguments(self.call) });
        self.edit().map_or(r#"{"action": "approve"}"#.into(), |_| values::source(&spelled_out()))
    }

    /// What the caller of an outside call said about it, if anything.
    fn caller_words(&self) -> Option<Value> {
        let words = json!(self.outside?.origin.words);
        (words != json!({})).then_some(words)
    }

    /// Whether an approval sends the call only for as long as its caller stays.
    fn is_caller_waiting(&self) -> bool {
        let is_waiting = |outside: OutsideCall<'_>| outside.caller_state() == CallerState::Waiting;
        self.is_open() && self.call.attempts == 0 && self.outside.is_some_and(is_waiting)
    }

    /// A field of a plan review, as text.
    fn plan(&self, key: &str) -> String {
        let value = self.view.payload().and_then(|plan| plan.get(key));
        value.map(|value| value.as_str().map_or_else(|| value.to_string(), String::from)).unwrap_or_default()
    }
}

impl BatchItem<'_> {
    /// Why the action cannot be taken on it.
    pub(super) fn obstacle(&self) -> Option<&'static str> {
        let (card, is_denial) = (&self.card, self.action == "deny");
        let may_decide = card.view.can_decide() || (is_denial && card.hold.admits_denial(card.viewer));
        match () {
            () if !card.is_open() => Some("It is no longer waiting."),
            () if !may_decide => Some("You may not decide it."),
            () if !card.view.actions().contains(&self.action) => Some("It needs an answer of its own."),
            () if is_denial => None,
            () if card.is_too_large => Some("It is too large to show here."),
            () if card.hold.own_vote(card.viewer).is_some() => Some("You have already agreed."),
            () => card.has_other_answer().then_some("Someone has proposed another answer."),
        }
    }
}

/// The page that an MCP server wants the person to open, if it is safe to link to.
fn web_link(address: &str) -> Option<Url> {
    Url::parse(address).ok().filter(|link| matches!(link.scheme(), "http" | "https"))
}
