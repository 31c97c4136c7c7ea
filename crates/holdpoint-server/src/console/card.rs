//! All that a person needs in order to decide one hold. The hold's page, a batch and the chat share it.

use askama::Template;
use holdpoint_core::{
    Approver, Arguments, Author, Call, CallState, CallerState, Decision, Hold, HoldId, HoldStatus, Host,
    OutsideCall, Refusal, Rule, Subject, Thread,
};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::views::{self, GrantView, SignInView, show_hold};
use serde_json::{Deserializer, Value, json};
use url::Url;

use super::budget::Budget;
use super::form::{self, Field};
use super::grant_builder::{self, GrantBuilder};
use super::history::{Sending, Sequel};
use super::page::{PageRequest, link};
use super::values::{self, Change};
use super::{icon, labels, preview, text};

/// How long a rule's condition may be to stand in the heading.
const SHORT_CONDITION_CHARACTERS: usize = 60;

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
    /// Present while an approval could have a grant.
    builder: Option<GrantBuilder>,
    /// The later calls that the answer also covers, in words.
    grant_words: Option<String>,
    grant_in_force: Option<GrantView>,
    /// Where to see the budget that had no room for the call.
    budget_link: Option<String>,
    /// That of the rule which holds the call, as it is configured now.
    condition: Option<String>,
    /// The sign-in that its call would wait for.
    sign_in: Option<&'a SignInView>,
    sending: Option<Sending<'a>>,
    sequel: Option<Sequel<'a>>,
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
        PageRequest { scope, page }: &'a PageRequest,
        thread: &'a Thread,
        id: HoldId,
        level: u8,
        budget: &mut Budget,
    ) -> Result<Self, Fault> {
        let (hold, call) = thread.hold(id).ok_or(Refusal::UnknownHold(id))?;
        let definitions = scope.definitions(thread, vec![call.member.setup_id]).await?;
        let (viewer, continuity, tool) = (scope.author(), scope.continuity(), call.tool(&definitions));
        let view =
            show_hold(thread, hold, call, &definitions, &scope.config().policy, &continuity, Some(viewer));
        let voted =
            hold.votes.first().map(|vote| &vote.decision).filter(|_| hold.status() == HoldStatus::Open);
        let (asked, answer) = (hold.arguments(call), hold.decision().or(voted));
        let sending = Sending::of(scope, thread, hold).await?;
        let content = budget.all_or_nothing(|budget| {
            budget.take(&view)?;
            let mut changes = values::edits(asked, answer, budget)?;
            if let Some(approval) = sending.as_ref().and_then(|it| it.approval) {
                changes = values::edits(approval.arguments(call), approval.decision(), budget)?;
            }
            let fields = match &hold.subject {
                Subject::Question { schema, .. } => Some(form::answer(schema.understood(), budget)?),
                // Without its form, a call can still be read and decided. A batch shows no forms.
                Subject::Approval { .. } => {
                    let schema = tool.map_or(&Value::Null, |tool| tool.spec.schema.understood());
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
        let is_buildable = hold.status() == HoldStatus::Open && !is_too_large;
        let granting = answer.filter(|answer| answer.makes_grant() && !is_too_large);
        let mut rules = scope.config().policy.rules.iter();
        let rule = rules.find(|rule| view.rule().is_some() && rule.name.as_deref() == view.rule());
        Ok(Self {
            condition: rule.and_then(|rule| rule.when.as_ref()).map(ToString::to_string),
            sign_in: page.sign_ins.iter().find(|it| {
                tool.is_some_and(|tool| {
                    tool.label == it.server && matches!(tool.host, Host::Configured { .. })
                })
            }),
            sending,
            sequel: Sequel::of(thread, hold, call),
            budget_link: view.reason().filter(|_| page.can_review).and_then(|it| budget_link(scope, it)),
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
            builder: is_buildable.then(|| GrantBuilder::of(thread, hold, call)).flatten(),
            grant_words: granting.and_then(|answer| thread.describe_grant(id, answer).ok()),
            grant_in_force: scope.grant(thread, id).await?,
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

    /// Whether it can change with no hold changing, so that its page must keep asking.
    fn is_busy(&self) -> bool {
        let is_under_way = |sequel: &Sequel<'_>| sequel.is_running && sequel.next.is_none();
        (self.has_result && self.call.outcome().is_none()) || self.sequel.as_ref().is_some_and(is_under_way)
    }

    /// What the tool says of itself. A long text would keep the arguments off a phone's screen, so it goes last.
    fn description(&self, is_last: bool) -> Option<String> {
        let description = self.view.description().filter(|description| !description.is_empty())?;
        let is_long = text::first_line(description, text::HEADLINE) != description.trim();
        (is_long == is_last).then(|| self.cut(description))
    }

    /// A long one goes last, for the same reason.
    fn condition(&self, is_last: bool) -> Option<&str> {
        self.condition.as_deref().filter(|it| (it.chars().count() > SHORT_CONDITION_CHARACTERS) == is_last)
    }

    /// It goes first, since it may be the tool's refusal of this very call.
    fn preview_failure(&self) -> Option<text::Markup> {
        let shown =
            self.view.preview().filter(|_| self.is_open() && !self.is_too_large && self.edit().is_none())?;
        preview::failure(shown, self.hold.arguments(self.call))
    }

    /// When more people may answer it, and who.
    fn escalations(&self) -> Vec<(String, &[Approver])> {
        let mut steps: Vec<_> = self.hold.terms.requirements.iter().flat_map(|each| &each.escalate).collect();
        steps.sort_by_key(|step| step.after);
        steps
            .into_iter()
            .map(|step| (text::instant(&self.hold.opened.after(step.after)), &*step.approvers))
            .collect()
    }

    /// Whether an edit would be previewed again. A caller's claim is not.
    fn is_rechecked(&self) -> bool {
        self.view.preview().is_some_and(|preview| preview.tool.is_some())
    }

    fn edit(&self) -> Option<&Arguments> {
        self.answer?.edit()
    }

    /// Whether the answer is something other than an approval.
    fn has_other_answer(&self) -> bool {
        self.answer.is_some_and(|answer| !matches!(answer, Decision::Approve { .. }))
    }

    /// Whether the answer also covers later calls.
    fn has_grant(&self) -> bool {
        self.answer.is_some_and(Decision::makes_grant)
    }

    /// Whether the answer is anything but an approval of the call as it was made, and of that alone.
    fn has_special_answer(&self) -> bool {
        self.answer.is_some_and(|answer| *answer != Decision::APPROVE)
    }

    /// The JSON of the decision that agrees with the answer.
    fn agreement(&self) -> Option<String> {
        self.answer.map(|decision| values::source(&json!(views::Decision::from(decision))))
    }

    /// The JSON that approves the call as it was made. The core may take a plain approval for a repeat of
    /// a vote with a grant, and takes none while an edit awaits votes.
    fn original(&self) -> String {
        let mut decision = json!({ "action": "approve" });
        if self.edit().is_some() || self.has_grant() {
            decision["arguments"] = json!(self.hold.arguments(self.call));
        }
        values::source(&decision)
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
            () if card.has_grant() => Some("Someone has proposed a grant, which also covers later calls."),
            () => card.has_other_answer().then_some("Someone has proposed another answer."),
        }
    }
}

/// A hold keeps its reason only as text, in which the core names the budget and quotes the key.
fn budget_link(scope: &Scope, reason: &str) -> Option<String> {
    let mut names = scope.config().policy.rules.iter().filter(|rule| rule.budget.is_some()).map(Rule::label);
    let (name, rest) = names.find_map(|name| {
        let (_, rest) = reason.split_once(&format!("the budget `{name}`"))?;
        Some((name, rest))
    })?;
    let quoted = rest.strip_prefix(" is spent").and_then(|rest| rest.split_once(" for "));
    let key = quoted.and_then(|(_, key)| Deserializer::from_str(key).into_iter::<String>().next()?.ok());
    Some(link("/budgets", [("name", name)].into_iter().chain(key.map(|key| ("key", key)))))
}

/// The page that an MCP server wants the person to open, if it is safe to link to.
fn web_link(address: &str) -> Option<Url> {
    Url::parse(address).ok().filter(|link| matches!(link.scheme(), "http" | "https"))
}
