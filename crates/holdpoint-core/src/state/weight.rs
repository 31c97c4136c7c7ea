//! What a thread's history weighs: about the bytes that it takes in memory, or as JSON if that is more.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Digest, VALUE_WEIGHT, weigh, weigh_fields};
use crate::model::{Message, Part, Reply, ToolCall, ToolOutput};
use crate::record::{Decision, Event, Outcome, Proposal, Subject, Task};

/// A record or a message apart from its content: ids, authors, and its place in the state.
const ITEM_WEIGHT: usize = 512;
/// Lighter definitions cost a turn about as much as its own records do, and are not listed in them.
const LEAST_LISTED_WEIGHT: usize = 4 << 10;

/// The running total of a log, a fork's prefix included.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct HistoryWeight {
    pub(crate) total: usize,
    /// The total once its first request was in.
    pub(crate) at_first_run: Option<usize>,
    /// Each is stored once, however many turns use it.
    definitions: BTreeSet<Digest>,
}

impl HistoryWeight {
    pub(super) fn add(&mut self, event: &Event) {
        self.total = self.total.saturating_add(event.weight());
        match event {
            Event::TurnStarted { new_definitions, .. } => {
                self.definitions.extend(new_definitions.iter().map(|&(digest, _)| digest));
            }
            Event::RunStarted(_) => self.at_first_run = self.at_first_run.or(Some(self.total)),
            _ => {}
        }
    }

    /// Whether a turn that uses this definition must list it.
    pub(crate) fn lacks(&self, digest: Digest, weight: usize) -> bool {
        weight >= LEAST_LISTED_WEIGHT && !self.definitions.contains(&digest)
    }
}

impl Event {
    /// What it adds to its thread's weight.
    pub(crate) fn weight(&self) -> usize {
        ITEM_WEIGHT.saturating_add(match self {
            Self::Annotated { metadata: value } | Self::StateSet { state: value } => of_value(value),
            Self::MessagesAdded { messages } => messages.iter().map(of_message).sum(),
            Self::TurnStarted { new_definitions, .. } => {
                new_definitions.iter().map(|&(_, weight)| weight).fold(0, usize::saturating_add)
            }
            Self::RunStarted(start) => start.details.get().len(),
            Self::FrameStarted { start, .. } => {
                let task = match &start.task {
                    Task::Member { prompt, .. } => prompt.as_deref().map_or(0, of_text),
                    Task::Call(proposal) => of_proposal(proposal),
                    Task::Value(value) => of_value(value),
                };
                task + start.briefing.as_ref().map_or(0, |briefing| of_text(&briefing.text))
            }
            Self::CallProposed { proposal, origin } => {
                of_proposal(proposal)
                    + weigh_fields(&origin.words.context, of_text)
                    + origin.words.preview.as_ref().map_or(0, |preview| of_text(&preview.text))
            }
            Self::NodeRouted { set, .. } => weigh_fields(set, of_text),
            Self::AnswerRefused { text, .. } => of_text(text),
            Self::Drafted(piece) => of_text(&piece.text) + of_text(&piece.reasoning),
            Self::ModelReplied { reply, calls, .. } => {
                of_reply(reply) + calls.iter().map(of_proposal).sum::<usize>()
            }
            Self::Compacted { compaction, .. } => {
                let accounts =
                    [&compaction.recap.calls, &compaction.hidden].map(|calls| calls.lines(None).len());
                let messages = compaction.messages().map(of_message);
                of_text(&compaction.recap.summary) + messages.chain(accounts).sum::<usize>()
            }
            Self::FrameEnded { output: Some(output), .. } => of_value(&output.value),
            Self::HoldOpened { subject: Subject::Question { question, payload, schema }, .. } => {
                of_text(question) + of_value(payload) + of_value(schema.json())
            }
            Self::VoteCast { decision, reason, .. } | Self::HoldDecided { decision, reason, .. } => {
                of_decision(decision) + reason.as_deref().map_or(0, of_text)
            }
            Self::PreviewSent { request, .. } => weigh_fields(&request.arguments, of_text),
            Self::PreviewMade { preview, .. } => of_text(&preview.text),
            Self::CallSettled { outcome, .. } | Self::ResultCameLate { outcome, .. } => of_outcome(outcome),
            _ => 0,
        })
    }
}

impl Message {
    /// About the bytes that it takes in memory, or as JSON if that is more.
    pub fn weight(&self) -> usize {
        of_message(self)
    }
}

fn of_message(message: &Message) -> usize {
    let content = match message {
        Message::System(prompt) | Message::User(prompt) => {
            prompt.id.as_deref().map_or(0, of_text) + of_parts(&prompt.parts)
        }
        Message::Assistant { reply, exchanges } => {
            let exchanges = exchanges.iter().map(|each| of_call(&each.call) + of_output(&each.result));
            of_reply(reply) + exchanges.sum::<usize>()
        }
    };
    ITEM_WEIGHT + content
}

fn of_parts(parts: &[Part]) -> usize {
    let of_part = |part: &Part| match part {
        Part::Text(text) | Part::Image(text) => of_text(text),
        Part::File { name, url } => of_text(name) + of_text(url),
        Part::Other { placeholder, data } => of_text(placeholder) + of_value(data),
    };
    parts.iter().map(|part| VALUE_WEIGHT + of_part(part)).sum()
}

fn of_reply(reply: &Reply) -> usize {
    let values = reply.hosted_calls.iter().chain(&reply.annotations).chain(&reply.native);
    let texts = [&reply.id, &reply.text, &reply.reasoning].into_iter().chain(&reply.provider);
    texts.map(|text| of_text(text)).chain(values.map(|value| VALUE_WEIGHT + of_value(value))).sum()
}

fn of_proposal(proposal: &Proposal) -> usize {
    of_call(&proposal.call) + proposal.malformed.as_deref().map_or(0, of_text)
}

fn of_call(call: &ToolCall) -> usize {
    let names = of_text(&call.provider_id) + of_text(&call.name);
    ITEM_WEIGHT + names + weigh_fields(&call.arguments, of_text) + call.native.as_ref().map_or(0, of_value)
}

fn of_output(output: &ToolOutput) -> usize {
    of_parts(&output.parts) + output.structured.iter().chain(&output.meta).map(of_value).sum::<usize>()
}

fn of_decision(decision: &Decision) -> usize {
    match decision {
        Decision::Approve { arguments, .. } => {
            arguments.as_deref().map_or(0, |edit| weigh_fields(edit, of_text))
        }
        Decision::Deny { reason } => reason.as_deref().map_or(0, of_text),
        Decision::Substitute { value } | Decision::Answer { value } => of_value(value),
        Decision::SubstituteError { error: text } | Decision::Revise { feedback: text } => of_text(text),
        Decision::Retry | Decision::Abandon => 0,
    }
}

fn of_outcome(outcome: &Outcome) -> usize {
    match outcome {
        Outcome::Returned(output) => of_output(output),
        Outcome::Substituted { value } | Outcome::Answered { value } => of_value(value),
        Outcome::Rejected { message: text, .. }
        | Outcome::SubstitutedError { error: text }
        | Outcome::Invalid { problem: text }
        | Outcome::Denied { reason: Some(text) } => of_text(text),
        _ => 0,
    }
}

fn of_value(value: &Value) -> usize {
    weigh(value, of_text)
}

/// With its escapes, since it is stored, exported and sent to the model as JSON.
fn of_text(text: &str) -> usize {
    let mut weight = text.len();
    for &byte in text.as_bytes() {
        weight += match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
            ..b' ' => 5,
            _ => 0,
        };
    }
    weight
}
