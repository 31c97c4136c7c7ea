//! Finds the thread that a request belongs to, and what in its input is new there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdpoint_core::decoding::Repairs;
use holdpoint_core::{Anchor, Answer, Message, Part, Prompt, ThreadId};
use holdpoint_runtime::engine::Scope;

use super::history;
use super::ids::LogId;
use super::input::{Item, Role};
use super::lookup::LoggedItems;
use crate::decision;
use crate::error::ApiError;

pub(super) struct Target {
    /// `None` for a new thread.
    pub(super) thread: Option<ThreadId>,
    pub(super) after: Anchor,
    pub(super) answers: Vec<Answer>,
    pub(super) messages: Vec<Message>,
}

impl Target {
    /// A new thread.
    pub(super) fn of_history(messages: Vec<Message>) -> Self {
        Self { thread: None, after: Anchor::Latest, answers: Vec::new(), messages }
    }
}

/// For a request that names a response or a conversation.
///
/// What it echoes of that thread is in the log already. What it brings from another is history.
pub(super) async fn anchored(
    scope: &Scope,
    thread: ThreadId,
    after: Anchor,
    items: &[Item<'_>],
) -> Result<Target, ApiError> {
    let (mut own, mut others) = (LoggedItems::default(), LoggedItems::default());
    // Messages before an answer may be history that the client has sent again.
    let after_answers = index_after(items, Item::is_answer);
    if items.iter().any(Item::is_echo) || items[..after_answers].iter().any(Item::is_message) {
        // An answer goes to the thread as it is now. Messages alone go on from the response that they name.
        let seen = if items.iter().any(Item::is_answer) { Anchor::Latest } else { after };
        own = LoggedItems::of_thread(scope, thread, seen).await?;
        if items.iter().any(|item| item.is_echo() && own.turn(item).is_none()) {
            others = LoggedItems::of(scope, items).await?;
        }
    }
    let trailing = trailing_start(items);
    let is_own = |item: &Item<'_>| own.turn(item).is_some();
    let is_imported = |index: usize, item: &Item<'_>| {
        let decides_now =
            item.is_answer() && matches!(item.log_id(), Some(LogId::Hold(_))) && index >= trailing;
        !is_own(item) && others.turn(item).is_some() && !decides_now
    };
    let answers = answers(items, |index, _| !is_imported(index, &items[index]))?;
    let start = index_after(items, is_own);
    let unlogged = unlogged(&items[..start], own.prompts(thread));
    let is_new = |&(index, item): &(usize, &Item<'_>)| match item.log_id() {
        _ if index < start => unlogged.contains(&index),
        None if matches!(item, Item::Reasoning(_)) && !answers.is_empty() => false,
        Some(_) if item.is_answer() => is_imported(index, item),
        _ => true,
    };
    let messages =
        history::build(&items.iter().enumerate().filter(is_new).collect::<Vec<_>>(), &others, "input")?;
    Ok(Target { thread: Some(thread), after, answers, messages })
}

/// For a request that brings its whole history.
///
/// A call belongs for good to the log that proposed it, so input that is about a live call goes to
/// that log. Any other begins a new thread, with settled calls copied in as history.
pub(super) async fn stateless(scope: &Scope, items: &[Item<'_>]) -> Result<Target, ApiError> {
    let logged = LoggedItems::of(scope, items).await?;
    let trailing = trailing_start(items);
    let mut home = None;
    for (index, item) in items.iter().enumerate() {
        let is_trailing_answer = item.is_answer() && index >= trailing;
        let Some((turn, log_id)) = logged.turn(item).zip(item.log_id()) else {
            match item {
                Item::Decision { request_id, .. } if is_trailing_answer => {
                    return Err(unknown_request(index, request_id));
                }
                _ => continue,
            }
        };
        if turn.is_pending || (is_trailing_answer && turn.has_holds) {
            match home.replace((log_id.thread(), turn.is_pending)) {
                Some((other, true)) if other != log_id.thread() => {
                    let problem = "this item and an earlier one wait in different threads; answer each in a request of its own";
                    return Err(ApiError::invalid(format_args!("input[{index}]"), problem));
                }
                _ => {}
            }
        }
    }
    let Some((thread, _)) = home else {
        let messages = history::build(&items.iter().enumerate().collect::<Vec<_>>(), &logged, "input")?;
        if messages.is_empty() {
            return Err(no_message());
        }
        return Ok(Target::of_history(messages));
    };
    let answers = answers(items, |_, log_id| log_id.thread() == thread)?;
    // All that comes before the last echo led to it. Some clients echo nothing, though, so only the
    // log can tell what is new among the messages between there and the last answer.
    let (start, after_answers) = (index_after(items, Item::is_echo), index_after(items, Item::is_answer));
    let unlogged = unlogged(&items[..after_answers], logged.prompts(thread));
    let is_new = |&(index, item): &(usize, &Item<'_>)| {
        item.log_id().is_none() && (index >= after_answers || unlogged.contains(&index))
    };
    let new: Vec<_> = items.iter().enumerate().skip(start).filter(is_new).collect();
    let messages = history::build(&new, &logged, "input")?;
    Ok(Target { thread: Some(thread), after: Anchor::Latest, answers, messages })
}

/// For a history in which nothing waits for a person. A decision that a message follows is only history.
pub(super) fn refuse_decisions(items: &[Item<'_>]) -> Result<(), ApiError> {
    items.iter().enumerate().skip(trailing_start(items)).try_for_each(|(index, item)| match item {
        Item::Decision { request_id, .. } => Err(unknown_request(index, request_id)),
        _ => Ok(()),
    })
}

pub(super) fn no_message() -> ApiError {
    ApiError::invalid("input", "send at least one message").code("missing_required_parameter")
}

pub(super) fn unknown_request(index: usize, id: &str) -> ApiError {
    let problem = format_args!(
        "The following MCP approval requests have approval responses but weren't passed as input: {id}. \
         Holdpoint did not issue that id in this thread, or has erased it."
    );
    ApiError::invalid(format_args!("input[{index}].approval_request_id"), problem)
}

/// The index after the last message.
fn trailing_start(items: &[Item<'_>]) -> usize {
    index_after(items, Item::is_message)
}

fn index_after<'a>(items: &[Item<'a>], is_it: impl Fn(&Item<'a>) -> bool) -> usize {
    items.iter().rposition(is_it).map_or(0, |index| index + 1)
}

fn answers(items: &[Item<'_>], belongs: impl Fn(usize, LogId) -> bool) -> Result<Vec<Answer>, ApiError> {
    let trailing = trailing_start(items);
    let mut answers = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let message_follows = index < trailing;
        match (item, item.log_id()) {
            (Item::FunctionOutput { call_id, .. }, Some(LogId::Reply(_))) => {
                return Err(history::no_call("input", index, call_id));
            }
            (_, Some(log_id)) if !belongs(index, log_id) => {}
            (Item::Decision { decision, reason, .. }, Some(LogId::Hold(hold))) => {
                answers.push(Answer::Decision {
                    hold,
                    decision: decision.clone(),
                    reason: reason.clone(),
                    message_follows,
                });
            }
            (Item::Decision { request_id, .. }, _) if !message_follows => {
                return Err(unknown_request(index, request_id));
            }
            (Item::FunctionOutput { output, .. }, Some(LogId::Hold(hold))) => {
                match decision::read_text(&output.to_text(), format_args!("input[{index}].output")) {
                    Ok((decision, reason)) => {
                        answers.push(Answer::Decision { hold, decision, reason, message_follows })
                    }
                    Err(_) if message_follows => {}
                    Err(error) => return Err(error),
                }
            }
            (Item::FunctionOutput { output, .. }, Some(LogId::Call(call))) => {
                answers.push(Answer::Result { call, output: output.clone(), message_follows });
            }
            _ => {}
        }
    }
    Ok(answers)
}

/// Refuses a decision that decoding may have changed. One that is only history is left out.
pub(super) fn exact_answers(answers: Vec<Answer>, repairs: Repairs) -> Result<Vec<Answer>, ApiError> {
    let check = |answer: Answer| match &answer {
        Answer::Decision { decision, message_follows, .. } => {
            match decision::check_exact(decision, repairs, "input") {
                Ok(()) => Some(Ok(answer)),
                Err(error) => (!message_follows).then_some(Err(error)),
            }
        }
        Answer::Result { .. } => Some(Ok(answer)),
    };
    answers.into_iter().filter_map(check).collect()
}

/// The indexes of the user's messages that a log lacks. People repeat themselves, so each of its
/// prompts accounts for only one.
fn unlogged(items: &[Item<'_>], logged: &[Arc<Prompt>]) -> HashSet<usize> {
    let mut unmatched = HashMap::<_, usize>::new();
    for prompt in logged {
        *unmatched.entry(Part::join(&prompt.parts)).or_default() += 1;
    }
    let mut unlogged = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        if let Item::Message { role: Role::User, parts, .. } = item {
            match unmatched.get_mut(&Part::join(parts)) {
                Some(count @ 1..) => *count -= 1,
                _ => drop(unlogged.insert(index)),
            }
        }
    }
    unlogged
}
