//! Compares what a client sent with the log, which is the truth.
//!
//! From its history we take only new user messages and the results of its own tools. Where it has cut
//! its history short, [`Input::seen`] tells one that went back on purpose from one that is behind.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdpoint_core::{
    Answer, Author, CallState, Content, Entry, Message, Part, Position, Prompt, Reply, Setup, Submission,
    Supersede, Thread, ToolOutput,
};
use holdpoint_runtime::config::ChatSettings;

use super::input::{Input, Role};
use super::{input, interrupts, numbers};
use crate::decision::check_exact;
use crate::error::ApiError;

/// What a run's input comes to. It is `None` where the client only wants to catch up.
pub(super) fn submission(
    thread: &Thread,
    input: &Input,
    setup: Option<&Setup>,
    chat: ChatSettings,
    by: &Author,
) -> Result<Option<Submission>, ApiError> {
    let (rewind, messages) = history_change(thread, input);
    let sends_message = setup.is_some() && (rewind.is_some() || !messages.is_empty());
    let mut answers = Vec::new();
    for (index, entry) in input.resume.iter().enumerate() {
        if let Some((hold, call)) = entry.interrupt_id.parse().ok().and_then(|id| thread.hold(id)) {
            let (decision, reason) = interrupts::decision(hold, call, entry, index)?;
            check_exact(&decision, input.repairs, format_args!("resume[{index}].payload"))?;
            // A card that is dismissed after it was answered elsewhere contradicts nothing.
            let is_superseded = sends_message || entry.status == input::ResumeStatus::Cancelled;
            answers.push(Answer::Decision {
                hold: hold.id,
                decision,
                reason,
                message_follows: is_superseded,
            });
        }
    }
    answers.extend(results(thread, input));
    let retries = thread.can_resume() && !input.messages.is_empty();
    // A tab that has not seen the last change would undo it.
    let is_current = input.seen.unwrap_or_else(|| last_known(thread, input)) >= thread.state_updated_at();
    let mut state = input.state.clone().filter(|_| is_current);
    if let Some((state, stored)) = state.as_mut().zip(thread.shared_state()) {
        numbers::restore(state, stored);
    }
    let state = state.filter(|state| thread.shared_state() != Some(state));
    if answers.is_empty()
        && !sends_message
        && !retries
        && (state.is_none() || thread.root().entries().is_empty())
    {
        return Ok(None);
    }
    Ok(Some(Submission {
        answers,
        messages: if sends_message { messages } else { Vec::new() },
        rewind: rewind.filter(|_| sends_message),
        setup: setup.cloned(),
        // Going back past a card withdraws what it asked for.
        supersede: if chat.supersedes || rewind.is_some() {
            Supersede::Everything
        } else {
            Supersede::Functions
        },
        state,
        details: super::stop::run_details(&input.run_id),
        ..Submission::new(by.clone())
    }))
}

/// How far a client that has had no snapshot has come, going by the messages that it has.
fn last_known(thread: &Thread, input: &Input) -> Position {
    let ids: HashSet<_> = input.messages.iter().map(|message| message.id.as_str()).collect();
    let mut entries = thread.root().entries().iter().enumerate();
    let known = entries.rfind(|(index, entry)| {
        super::transcript::entry_id(*index, entry).is_some_and(|id| ids.contains(&*id))
    });
    known.map_or(0, |(_, entry)| entry.at)
}

/// How many of the root's entries to keep, if not all, and the messages to add.
fn history_change(thread: &Thread, input: &Input) -> (Option<usize>, Vec<Message>) {
    let entries = thread.root().entries();
    if entries.is_empty() {
        return (None, opening(&input.messages));
    }
    let ids: Vec<_> =
        entries.iter().enumerate().map(|(index, entry)| super::transcript::entry_id(index, entry)).collect();
    let index_of: HashMap<_, _> =
        ids.iter().enumerate().filter_map(|(index, id)| Some((id.as_deref()?, index))).collect();
    let is_known = |message: &input::Message| index_of.contains_key(message.id.as_str());
    let after_known = input.messages.iter().rposition(is_known).map_or(0, |last| last + 1);
    let (known, rest) = input.messages.split_at(after_known);
    // One that came in a snapshot has since been edited away, and this tab does not know yet.
    let is_last = |message: &input::Message| rest.last().is_some_and(|last| last.id == message.id);
    let new = users(rest.iter().filter(|message| message.seen.is_none() || is_last(message)));
    let Some((last, at)) = known.last().map(|last| (last, index_of[last.id.as_str()])) else {
        return (None, new);
    };
    let has_seen = |index: usize| input.seen.is_some_and(|seen| seen >= entries[index].at);
    let next_user = (at + 1..entries.len()).find(|&index| prompt(&entries[index]).is_some());
    // A tab that has merely missed a message of the user's must not take it out.
    if (at + 1..entries.len()).any(|index| prompt(&entries[index]).is_some() && !has_seen(index)) {
        return (None, new);
    }
    if !new.is_empty() {
        return (next_user, new);
    }
    if prompt(&entries[at]).is_some_and(|stored| {
        rest.is_empty()
            && last.role == Role::User
            && stored.parts != last.parts
            && last.seen.is_none_or(|seen| seen >= entries[at].at)
            && !super::transcript::is_elided(&last.parts)
    }) {
        return (Some(at), users([last]));
    }
    // The client has dropped an answer that it had seen. The calls that led to it stand.
    let turn = at + 1..next_user.unwrap_or(entries.len());
    let answer = turn
        .rev()
        .find(|&index| !matches!(entries[index].content, Content::Instructed(_) | Content::Participant(_)));
    let is_over = !thread.root().is_in_turn() || next_user.is_some();
    let keep = match answer {
        _ if !input.resume.is_empty() || !is_over => None,
        Some(answer) if !has_seen(answer) => None,
        Some(answer) if has_calls(&entries[answer]) => Some(answer + 1).filter(|_| last.role == Role::User),
        Some(_) if thread.root().kind == holdpoint_core::FrameKind::Workflow => Some(at + 1),
        Some(answer) => Some(answer),
        // The turn was stopped or failed before there was any reply.
        None => Some(at + 1).filter(|_| last.role == Role::User && has_seen(at) && rest.is_empty()),
    };
    (keep, Vec::new())
}

/// A new thread may bring earlier history, but none of its calls.
fn opening(messages: &[input::Message]) -> Vec<Message> {
    let end = messages.iter().rposition(|message| message.role == Role::User).map_or(0, |last| last + 1);
    let kept =
        distinct(&messages[..end]).filter_map(|message| match (message.role, Part::join(&message.parts)) {
            (Role::System, _) => Some(Message::System(to_prompt(message))),
            (Role::User, _) => Some(Message::User(to_prompt(message))),
            (Role::Assistant, text) if !text.is_empty() => {
                let reply = Arc::new(Reply { id: message.id.clone(), text, ..Reply::default() });
                Some(Message::Assistant { reply, exchanges: Vec::new() })
            }
            _ => None,
        });
    kept.collect()
}

fn users<'a>(messages: impl IntoIterator<Item = &'a input::Message>) -> Vec<Message> {
    distinct(messages)
        .filter(|message| message.role == Role::User)
        .map(|message| Message::User(to_prompt(message)))
        .collect()
}

fn distinct<'a>(
    messages: impl IntoIterator<Item = &'a input::Message>,
) -> impl Iterator<Item = &'a input::Message> {
    let mut ids = HashSet::new();
    messages.into_iter().filter(move |message| ids.insert(&message.id))
}

/// The results of the calls that wait for the client. Any other tool message is ignored, as
/// CopilotKit makes one up for every approval.
fn results(thread: &Thread, input: &Input) -> impl Iterator<Item = Answer> {
    thread.unsettled_calls().filter(|call| call.state == CallState::WithClient).filter_map(|call| {
        let id = call.id().to_string();
        let message = input
            .messages
            .iter()
            .find(|message| message.role == Role::Tool && message.call.as_ref() == Some(&id))?;
        let error = message.error.clone().filter(|error| *error != Part::join(&message.parts));
        let parts = message.parts.iter().cloned().chain(error.map(Part::Text)).collect();
        let output =
            Arc::new(ToolOutput { parts, is_error: message.error.is_some(), ..ToolOutput::default() });
        Some(Answer::Result { call: call.id(), output, message_follows: false })
    })
}

fn to_prompt(message: &input::Message) -> Arc<Prompt> {
    Arc::new(Prompt { id: Some(message.id.clone()), parts: message.parts.clone() })
}

fn prompt(entry: &Entry) -> Option<&Prompt> {
    if let Content::Given(Message::User(prompt)) = &entry.content { Some(prompt) } else { None }
}

fn has_calls(entry: &Entry) -> bool {
    matches!(&entry.content, Content::Replied { calls, .. } if !calls.is_empty())
}
