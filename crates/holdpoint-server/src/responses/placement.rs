//! Finds the thread that a request belongs to, and what in its input is news there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdpoint_core::{Anchor, Answer, Message, Part, Prompt, ThreadId};
use holdpoint_runtime::engine::Scope;

use super::history;
use super::ids::Mention;
use super::input::{Item, Role};
use super::recall::Recalled;
use crate::decision;
use crate::error::ApiError;

pub(super) struct Placement {
    /// `None` for a new thread.
    pub(super) thread: Option<ThreadId>,
    pub(super) after: Anchor,
    pub(super) answers: Vec<Answer>,
    pub(super) messages: Vec<Message>,
}

/// For a request that names a response or a conversation.
///
/// What it echoes of that thread is in the log already. What it brings from another is history.
pub(super) async fn anchored(
    runtime: &Scope,
    thread: ThreadId,
    after: Anchor,
    items: &[Item<'_>],
) -> Result<Placement, ApiError> {
    let (mut own, mut others) = (Recalled::default(), Recalled::default());
    // Messages before an answer may be history that the client has sent again.
    let after_answers = index_after(items, Item::is_answer);
    if items.iter().any(Item::is_echo) || items[..after_answers].iter().any(Item::is_message) {
        // An answer goes to the thread as it is now. Messages alone go on from the response that they name.
        let seen = if items.iter().any(Item::is_answer) { Anchor::Latest } else { after };
        own = Recalled::of_thread(runtime, thread, seen).await?;
        if items.iter().any(|item| item.is_echo() && own.turn(item).is_none()) {
            others = Recalled::of(runtime, items).await?;
        }
    }
    let trailing = trailing_start(items);
    let is_own = |item: &Item<'_>| own.turn(item).is_some();
    let is_imported = |index: usize, item: &Item<'_>| {
        let decides_now =
            item.is_answer() && matches!(item.mention(), Some(Mention::Hold(_))) && index >= trailing;
        !is_own(item) && others.turn(item).is_some() && !decides_now
    };
    let answers = answers(items, |index, _| !is_imported(index, &items[index]))?;
    let start = index_after(items, is_own);
    let unheard = unheard(&items[..start], own.prompts(thread));
    let is_new = |&(index, item): &(usize, &Item<'_>)| match item.mention() {
        _ if index < start => unheard.contains(&index),
        None if matches!(item, Item::Reasoning(_)) && !answers.is_empty() => false,
        Some(_) if item.is_answer() => is_imported(index, item),
        _ => true,
    };
    let messages =
        history::build(&items.iter().enumerate().filter(is_new).collect::<Vec<_>>(), &others, "input")?;
    Ok(Placement { thread: Some(thread), after, answers, messages })
}

/// For a request that brings its whole history.
///
/// A call belongs for good to the log that proposed it, so input that is about a live call goes to
/// that log. Any other begins a new thread, with settled calls copied in as history.
pub(super) async fn stateless(runtime: &Scope, items: &[Item<'_>]) -> Result<Placement, ApiError> {
    let recalled = Recalled::of(runtime, items).await?;
    let trailing = trailing_start(items);
    let mut home = None;
    for (index, item) in items.iter().enumerate() {
        let is_trailing_answer = item.is_answer() && index >= trailing;
        let Some((turn, mention)) = recalled.turn(item).zip(item.mention()) else {
            match item {
                Item::Decision { request_id, .. } if is_trailing_answer => {
                    return Err(unknown_request(index, request_id));
                }
                _ => continue,
            }
        };
        if turn.is_pending || (is_trailing_answer && turn.has_holds) {
            match home.replace((mention.thread(), turn.is_pending)) {
                Some((other, true)) if other != mention.thread() => {
                    let problem = "this item and an earlier one wait in different threads; answer each in a request of its own";
                    return Err(ApiError::invalid(format_args!("input[{index}]"), problem));
                }
                _ => {}
            }
        }
    }
    let Some((thread, _)) = home else {
        let messages = history::build(&items.iter().enumerate().collect::<Vec<_>>(), &recalled, "input")?;
        if messages.is_empty() {
            return Err(
                ApiError::invalid("input", "send at least one message").code("missing_required_parameter")
            );
        }
        return Ok(Placement { thread: None, after: Anchor::Latest, answers: Vec::new(), messages });
    };
    let answers = answers(items, |_, mention| mention.thread() == thread)?;
    // All that comes before the last echo led to it. Some clients echo nothing, though, so only the
    // log can tell what is new among the messages between there and the last answer.
    let (start, after_answers) = (index_after(items, Item::is_echo), index_after(items, Item::is_answer));
    let unheard = unheard(&items[..after_answers], recalled.prompts(thread));
    let is_new = |&(index, item): &(usize, &Item<'_>)| {
        item.mention().is_none() && (index >= after_answers || unheard.contains(&index))
    };
    let new: Vec<_> = items.iter().enumerate().skip(start).filter(is_new).collect();
    let messages = history::build(&new, &recalled, "input")?;
    Ok(Placement { thread: Some(thread), after: Anchor::Latest, answers, messages })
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

fn answers(items: &[Item<'_>], belongs: impl Fn(usize, Mention) -> bool) -> Result<Vec<Answer>, ApiError> {
    let trailing = trailing_start(items);
    let mut answers = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let message_follows = index < trailing;
        match (item, item.mention()) {
            (Item::FunctionOutput { call_id, .. }, Some(Mention::Reply(_))) => {
                return Err(history::no_call("input", index, call_id));
            }
            (_, Some(mention)) if !belongs(index, mention) => {}
            (Item::Decision { decision, .. }, Some(Mention::Hold(hold))) => {
                answers.push(Answer::Decision { hold, decision: decision.clone(), message_follows });
            }
            (Item::Decision { request_id, .. }, _) if !message_follows => {
                return Err(unknown_request(index, request_id));
            }
            (Item::FunctionOutput { output, .. }, Some(Mention::Hold(hold))) => {
                match decision::read_text(&output.to_text(), format_args!("input[{index}].output")) {
                    Ok(decision) => answers.push(Answer::Decision { hold, decision, message_follows }),
                    Err(_) if message_follows => {}
                    Err(error) => return Err(error),
                }
            }
            (Item::FunctionOutput { output, .. }, Some(Mention::Call(call))) => {
                answers.push(Answer::Result { call, output: output.clone(), message_follows });
            }
            _ => {}
        }
    }
    Ok(answers)
}

/// The indexes of the user's messages that a log lacks. People repeat themselves, so each of its
/// prompts accounts for only one.
fn unheard(items: &[Item<'_>], heard: &[Arc<Prompt>]) -> HashSet<usize> {
    let mut unmatched = HashMap::<_, usize>::new();
    for prompt in heard {
        *unmatched.entry(Part::join(&prompt.parts)).or_default() += 1;
    }
    let mut unheard = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        if let Item::Message { role: Role::User, parts, .. } = item {
            match unmatched.get_mut(&Part::join(parts)) {
                Some(count @ 1..) => *count -= 1,
                _ => drop(unheard.insert(index)),
            }
        }
    }
    unheard
}
