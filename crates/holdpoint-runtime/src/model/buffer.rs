//! A reply while it arrives, in any dialect.

use holdpoint_core::{CutOff, ModelOutput, RawCall};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::fault::Fault;
use super::finish_reason::FinishReason;
use super::interface::Draft;

/// The most bytes of text, reasoning, calls and signatures in one reply.
const MAX_REPLY: usize = 16 << 20;

const MAX_CALLS: usize = 1024;

/// The most blocks or items in one reply, calls included.
const MAX_BLOCKS: usize = 4096;

/// What a call without arguments has, and what many servers begin every call with.
pub(super) const NO_ARGUMENTS: &str = "{}";

/// Keeps a reply and its draft in step, and within bounds.
#[derive(Default)]
pub(super) struct ReplyBuffer {
    pub(super) output: ModelOutput,
    /// Text and reasoning count by themselves. A decoder adds whatever else it keeps.
    pub(super) size: usize,
    /// Whether the model itself declined, in a part of that type.
    pub(super) has_refusal: bool,
    /// What it said there. It is kept from the draft, whose readers would take it for an answer.
    pub(super) refusal: String,
    unknown_reason: Option<String>,
}

impl ReplyBuffer {
    pub(super) fn text(&mut self, text: &str, draft: &dyn Draft) {
        if !text.is_empty() {
            self.size += text.len();
            self.output.text.push_str(text);
            draft.text(text);
        }
    }

    pub(super) fn refuse(&mut self, text: &str) {
        self.size += text.len();
        self.has_refusal |= !text.is_empty();
        self.refusal.push_str(text);
    }

    pub(super) fn reasoning(&mut self, text: &str, draft: &dyn Draft) {
        if !text.is_empty() {
            self.size += text.len();
            self.output.reasoning.push_str(text);
            draft.reasoning(text);
        }
    }

    /// Takes a reason for the reply's end. A later one does not take back a cut-off.
    pub(super) fn stop(&mut self, reason: &str) -> Result<(), Fault> {
        match FinishReason::read(reason) {
            _ if reason.is_empty() || self.is_filtered() => {}
            FinishReason::Finished => self.unknown_reason = None,
            FinishReason::CutOff(cut_off) => self.output.cut_off = Some(cut_off),
            FinishReason::Failed => return Err(Fault::gave_up(reason)),
            FinishReason::Unknown => self.unknown_reason = Some(reason.into()),
        }
        Ok(())
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.output.cut_off == Some(CutOff::ContentFilter)
    }

    pub(super) fn finish(
        mut self,
        mut calls: Vec<RawCall>,
        native: Option<Value>,
    ) -> Result<ModelOutput, Fault> {
        check_calls(calls.len())?;
        self.output.is_refusal = self.output.text.is_empty() && !self.refusal.is_empty();
        self.output.text.push_str(&self.refusal);
        if self.has_refusal && !calls.is_empty() {
            self.output.cut_off = Some(CutOff::ContentFilter);
        }
        match (self.output.cut_off, self.unknown_reason) {
            (Some(_), _) => calls.truncate(count_before_cut(&calls)),
            (None, Some(reason)) if !calls.is_empty() => return Err(Fault::gave_up(&reason)),
            (None, _) => {
                let lacks_arguments =
                    |call: &RawCall| !call.name.is_empty() && !has_arguments(&call.arguments);
                if calls.iter().any(|call| call.name.is_empty()) && calls.iter().any(lacks_arguments) {
                    return Err(Fault::unreadable("it has arguments outside a call"));
                }
            }
        }
        Ok(ModelOutput { calls, native, ..self.output })
    }
}

/// How many calls of a reply that was cut off cannot pass for what they are not.
///
/// A call whose arguments had not begun looks like one that has none, and some servers close the JSON of
/// the last call wherever it was cut. Where they do not, the model is told that it is malformed.
fn count_before_cut(calls: &[RawCall]) -> usize {
    let whole = calls.len() - usize::from(calls.last().is_some_and(|last| is_json(&last.arguments)));
    calls[..whole].iter().take_while(|call| has_arguments(&call.arguments)).count()
}

pub(super) fn has_arguments(text: &str) -> bool {
    !matches!(text.trim(), "" | NO_ARGUMENTS)
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

pub(super) fn check_size(size: usize) -> Result<(), Fault> {
    if size > MAX_REPLY { Err(Fault::too_large("a reply", MAX_REPLY)) } else { Ok(()) }
}

pub(super) fn check_calls(count: usize) -> Result<(), Fault> {
    check_count(count, MAX_CALLS, "calls")
}

pub(super) fn check_blocks(count: usize) -> Result<(), Fault> {
    check_count(count, MAX_BLOCKS, "parts")
}

fn check_count(count: usize, limit: usize, what: &str) -> Result<(), Fault> {
    if count > limit {
        Err(Fault::lasting(format!("sent more than {limit} {what} in one reply")))
    } else {
        Ok(())
    }
}

/// What cannot be read fails the attempt: skipping it could drop a digit from an amount.
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    if json.trim_ascii_start().starts_with(b"[") {
        // Gemini wraps its errors in a list.
        return Err(Fault::of_error(&serde_json::from_slice::<Value>(json).map_err(Fault::unreadable)?[0]));
    }
    serde_json::from_slice(json).map_err(Fault::unreadable)
}

/// Fails if this is an error, and not an empty place for one.
pub(super) fn check_error(error: &Value) -> Result<(), Fault> {
    match error {
        Value::Object(fields) if !fields.is_empty() => Err(Fault::of_error(error)),
        Value::String(detail) if !detail.is_empty() => Err(Fault::of_error(error)),
        _ => Ok(()),
    }
}

/// A field that should be text. Some servers send arguments as an object, or an id as a number.
pub(super) fn into_text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}
