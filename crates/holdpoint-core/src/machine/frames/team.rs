//! The orchestrations in which participants share one conversation and nobody plans.

use serde_json::{Value, json};

use super::active::{ActiveFrame, message_of, value_of};
use crate::base::lenient;
use crate::definition::{ASSESSOR, GroupChat, Handoff, Workflow, own_member};
use crate::record::{Ending, Event, FrameRole, Limit};
use crate::state::{Call, Entry, Frame};

/// How often in a row a manager may give JSON that cannot be used.
pub(super) const MAX_ATTEMPTS: usize = 3;

pub(super) fn sequential(active: &mut ActiveFrame<'_>, participants: &[String]) -> Option<Event> {
    let children = active.children();
    Some(match (children.last(), participants.get(children.len())) {
        (Some(last), _) if last.ending()? != Ending::Answered => active.end_as(last),
        (last, Some(next)) => {
            // A model needs something to answer, and would otherwise end on its own words.
            let prompt = last.filter(|last| last.name() == next).map(|_| turn_of(next));
            speak(active, next, prompt, last.map(|last| value_of(last).clone()))
        }
        (last, None) => active.end_as(last?),
    })
}

pub(super) fn concurrent(
    active: &mut ActiveFrame<'_>,
    participants: &[String],
    aggregator: Option<&String>,
) -> Option<Event> {
    let children = active.children();
    if let Some(next) = participants.get(children.len()) {
        return Some(speak(active, next, None, None));
    }
    if children.iter().any(|child| child.is_in_turn()) {
        return None;
    }
    Some(match (aggregator, children.get(participants.len())) {
        (_, Some(aggregated)) => active.end_as(aggregated),
        (Some(aggregator), None) => {
            let answers = children.iter().map(|child| (child.name(), message_of(child))).collect();
            speak(active, aggregator, Some("Combine the answers above into one.".into()), Some(answers))
        }
        (None, None) => {
            let answers: Vec<_> =
                children.iter().map(|child| format!("{}: {}", child.name(), child.text())).collect();
            // Nobody has made up for a missing answer, so the whole must not pass for a success.
            let shortfall =
                children.iter().filter_map(|child| child.ending()).find(|end| *end != Ending::Answered);
            active.end(shortfall.unwrap_or(Ending::Answered), answers.join("\n\n"))
        }
    })
}

pub(super) fn handoff(active: &mut ActiveFrame<'_>, handoff: &Handoff) -> Option<Event> {
    let children = active.children();
    let next = match children.last() {
        None => last_speaker(active, handoff).or(handoff.participants.first())?,
        Some(last) if last.ending()? != Ending::HandedOff => return Some(active.end_as(last)),
        Some(_) if children.len() > handoff.max_handoffs as usize => {
            let limit = handoff.max_handoffs;
            let notice = format!("The agents stopped without an answer, at their limit of {limit} handoffs.");
            return Some(active.end(Ending::Limit(Limit::Handoffs), notice));
        }
        Some(last) => {
            let target_of = |entry: &Entry| active.thread.calls_in(entry.calls()).find_map(Call::handoff);
            let target = last.entries().last().and_then(target_of);
            let named = handoff.participants.iter().find(|name| Some(name.as_str()) == target);
            named.or(handoff.participants.first())?
        }
    };
    if active.setup.agent(next).is_none() {
        return Some(speak(active, next, None, None));
    }
    // Otherwise the last that it would see is its own handoff, as if nothing had happened since.
    let has_spoken = children.iter().any(|child| child.name() == next);
    let previous = children.last().filter(|_| has_spoken);
    let prompt = previous.map(|last| format!("{} has handed the conversation back to you.", last.name()));
    let task = active.in_conversation(&own_member(active.member, next), prompt);
    Some(active.start(next, FrameRole::Participant, task, None))
}

/// The agent that answered the user last. A workflow could never hand the conversation back.
fn last_speaker<'a>(active: &ActiveFrame<'_>, handoff: &'a Handoff) -> Option<&'a String> {
    let speaker = active.thread.last_speaker(active.frame)?;
    handoff.participants.iter().find(|name| *name == speaker)
}

pub(super) fn group_chat(active: &mut ActiveFrame<'_>, chat: &GroupChat) -> Option<Event> {
    let children = active.children();
    let speakers: Vec<_> = children.iter().copied().filter(|child| !child.is_manager()).collect();
    match children.last() {
        Some(last) if last.is_in_turn() => return None,
        Some(last) if last.is_manager() => {
            return Some(follow_manager(active, chat, &children, speakers.last().copied()));
        }
        Some(last) => {
            let (speaker, round) = (json!(last.name()), json!(speakers.len()));
            let variables = [("output", value_of(last)), ("speaker", &speaker), ("round", &round)];
            let is_last_round = speakers.len() >= chat.max_rounds as usize;
            match chat.until.as_ref().map(|until| until.holds(&variables)) {
                Some(Err(problem)) => return Some(active.end(Ending::Failed, problem)),
                Some(Ok(true)) => return Some(active.end_as(last)),
                // With nothing else to end it, the number of rounds is the plan rather than a limit.
                None if is_last_round && chat.manager.is_none() => return Some(active.end_as(last)),
                _ if is_last_round && chat.manager.is_none() => {
                    return Some(out_of_rounds(active, chat.max_rounds));
                }
                _ => {}
            }
        }
        None => {}
    }
    if chat.manager.is_some() {
        return Some(ask_manager(active, chat, ""));
    }
    let next = &chat.participants[speakers.len() % chat.participants.len()];
    Some(take_turn(active, next, speakers.last().copied()))
}

fn follow_manager(
    active: &mut ActiveFrame<'_>,
    chat: &GroupChat,
    children: &[&Frame],
    last_speaker: Option<&Frame>,
) -> Event {
    let rounds = children.iter().filter(|child| !child.is_manager()).count();
    let attempts = children.iter().rev().take_while(|child| child.is_manager()).count();
    let choice =
        lenient::object_with("terminate", &children.last().map(|last| last.text()).unwrap_or_default());
    let problem = match choice {
        Ok(choice) if lenient::flag(&choice["terminate"]) == Some(true) => {
            return match (choice["final_message"].as_str().filter(|text| !text.is_empty()), last_speaker) {
                (None, Some(speaker)) => active.end_as(speaker),
                (text, _) => {
                    active.end(Ending::Answered, text.or(choice["reason"].as_str()).unwrap_or_default())
                }
            };
        }
        Ok(_) if rounds >= chat.max_rounds as usize => return out_of_rounds(active, chat.max_rounds),
        Ok(choice) => match lenient::choice(&choice["next_speaker"], &chat.participants) {
            Some(next) => return take_turn(active, next, last_speaker),
            None => "`next_speaker` is not a participant".into(),
        },
        Err(problem) => problem,
    };
    if attempts < MAX_ATTEMPTS {
        ask_manager(active, chat, &correction(&problem))
    } else {
        unusable(active, &problem)
    }
}

fn ask_manager(active: &mut ActiveFrame<'_>, chat: &GroupChat, correction: &str) -> Event {
    let prompt = format!(
        "You chair this discussion. Its participants:\n\n{}\n\n\
         Reply with one JSON object and nothing else, with these fields:\n\
         reason: why you decide as you do.\n\
         terminate: true if the user's request has been met.\n\
         next_speaker: the participant who should speak next.\n\
         final_message: the answer for the user if you terminate, or else an empty string.{correction}",
        active.roster(&chat.participants)
    );
    let task = active.in_conversation(&own_member(active.member, ASSESSOR), Some(prompt));
    active.start("choose_speaker", FrameRole::Manager, task, None)
}

/// Added to a manager's prompt after a reply that could not be used.
pub(super) fn correction(problem: &str) -> String {
    format!("\n\nYour last reply could not be used: {problem}.")
}

pub(super) fn unusable(active: &mut ActiveFrame<'_>, problem: &str) -> Event {
    let notice = format!("The manager's JSON could not be used, {MAX_ATTEMPTS} times in a row: {problem}.");
    active.end(Ending::Failed, notice)
}

pub(super) fn out_of_rounds(active: &mut ActiveFrame<'_>, rounds: u32) -> Event {
    let notice = format!("The team stopped before it had finished, at its limit of {rounds} rounds.");
    active.end(Ending::Limit(Limit::Rounds), notice)
}

fn take_turn(active: &mut ActiveFrame<'_>, name: &str, last_speaker: Option<&Frame>) -> Event {
    speak(active, name, Some(turn_of(name)), last_speaker.map(message_of))
}

/// A graph's nodes read no conversation, so it gets what came just before as its task. Any other workflow
/// keeps the task that this one has.
fn speak(active: &mut ActiveFrame<'_>, name: &str, prompt: Option<String>, before: Option<Value>) -> Event {
    let prompt = match active.setup.workflow(name) {
        None => prompt,
        Some(Workflow::Graph(_)) => before.as_ref().map(lenient::text),
        Some(_) => None,
    };
    let task = active.in_conversation(name, prompt);
    active.start(name, FrameRole::Participant, task, None)
}

fn turn_of(name: &str) -> String {
    format!("It is your turn, {name}.")
}
