//! What became of the calls that a model can no longer see. It comes from the log, never from a model's words.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tokens::{clip, of_text};
use crate::model::message::{Exchange, Part, ToolCall};

/// How many of the newest calls are listed before any that was denied.
const NEWEST: usize = 3;

const NAME_TOKENS: usize = 32;
const ARGUMENT_TOKENS: usize = 200;
const REMARK_TOKENS: usize = 80;

/// About what one count takes.
const COUNT_TOKENS: usize = 12;

/// What the counts of the rarest tools are merged under.
const OTHER_TOOLS: &str = "other tools";

/// An account of calls whose size is bounded: some in full, and counts of the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallAccount {
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    listed: Vec<ListedCall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    counted: Vec<(CallKind, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct CallKind {
    /// The one participant of a team that is told of it, or empty for all.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    agent: String,
    tool: String,
    status: CallStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ListedCall {
    kind: CallKind,
    /// JSON, perhaps cut short.
    arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    remark: Option<String>,
}

/// What became of a call, in brief.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallStatus {
    Ran,
    Failed,
    Answered,
    Denied,
    NotRun,
    Unknown,
}

/// A call on its way into an account.
#[derive(Clone, Debug)]
pub(crate) struct LoggedCall {
    pub(crate) made: Arc<ToolCall>,
    /// A person's arguments, which took the place of the model's.
    pub(crate) edited: Option<Value>,
    pub(crate) status: CallStatus,
    /// What a person said of it.
    pub(crate) remark: Option<String>,
}

impl LoggedCall {
    /// A call that a client brought along. All that is known of it is what the model was told.
    pub(super) fn given(Exchange { call, result }: &Exchange) -> Self {
        let said = |start: &str| {
            result.parts.iter().find_map(|part| match part {
                Part::Text(text) if text.starts_with(start) => Some(text),
                _ => None,
            })
        };
        let doubts = [
            "The outcome of this call is unknown",
            "The result of this call is not known",
            "This error is from a repeat",
            "Some records of this turn were lost",
        ];
        let status = match said("This call did not run") {
            _ if !result.is_error => CallStatus::Ran,
            _ if doubts.into_iter().any(|doubt| said(doubt).is_some()) => CallStatus::Unknown,
            Some(text) if text.contains("denied") || text.contains("deny") => CallStatus::Denied,
            Some(_) => CallStatus::NotRun,
            None => CallStatus::Failed,
        };
        let edit = said("A person changed the arguments").and_then(|note| {
            serde_json::Deserializer::from_str(&note[note.find('{')?..]).into_iter().next()?.ok()
        });
        Self { made: call.clone(), edited: edit, status, remark: None }
    }
}

impl CallStatus {
    fn words(self) -> &'static str {
        match self {
            Self::Ran => "ran",
            Self::Failed => "ended in an error",
            Self::Answered => "answered by a person",
            Self::Denied => "denied, and did not run",
            Self::NotRun => "did not run",
            Self::Unknown => "outcome unknown, and may have taken effect",
        }
    }
}

impl ListedCall {
    fn line(&self) -> String {
        let remark = self.remark.as_deref().map(|remark| format!(" (reason: {})", Value::from(remark)));
        let Self { kind, arguments, .. } = self;
        format!("\n- {}({arguments}): {}{}", kind.tool, kind.status.words(), remark.unwrap_or_default())
    }
}

impl CallAccount {
    /// Whether it tells of no call.
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.counted.is_empty()
    }

    /// One line for each call or count. With a `reader`, only those that this participant is told of.
    pub fn lines(&self, reader: Option<&str>) -> String {
        let is_told = |kind: &CallKind| kind.agent.is_empty() || reader.is_none_or(|name| name == kind.agent);
        let mut text = String::new();
        for (kind, count) in self.counted.iter().filter(|(kind, _)| is_told(kind)) {
            let calls = if *count == 1 { "call" } else { "calls" };
            let _ = write!(text, "\n- {count} earlier {calls} of {}: {}", kind.tool, kind.status.words());
        }
        text.extend(self.listed.iter().filter(|call| is_told(&call.kind)).map(ListedCall::line));
        text
    }

    pub(super) fn add(&mut self, agent: &str, call: &LoggedCall) {
        // A model may make up any name, and a line break in it could pass for another call.
        let tool = clip(&call.made.name, NAME_TOKENS).replace(char::is_control, " ");
        let arguments = call.edited.clone().unwrap_or_else(|| call.made.arguments.clone().into());
        self.listed.push(ListedCall {
            kind: CallKind { agent: agent.into(), tool, status: call.status },
            arguments: clip(&arguments.to_string(), ARGUMENT_TOKENS),
            remark: call.remark.as_deref().map(|remark| clip(remark, REMARK_TOKENS)),
        });
    }

    /// Adds an account of later calls. With an `agent`, they are that participant's.
    pub(super) fn extend(&mut self, agent: &str, mut other: Self) {
        let kinds = other.listed.iter_mut().map(|call| &mut call.kind);
        for kind in kinds.chain(other.counted.iter_mut().map(|(kind, _)| kind)).filter(|_| !agent.is_empty())
        {
            kind.agent = agent.into();
        }
        self.listed.extend(other.listed);
        self.counted.extend(other.counted);
    }

    /// Counts the calls that these tokens cannot list. Unknown outcomes have an allowance of their own.
    pub(super) fn bound(&mut self, tokens: usize) {
        let newest = self.listed.len().saturating_sub(NEWEST);
        let mut order: Vec<_> = (0..self.listed.len()).rev().collect();
        order.sort_by_key(|&index| (index < newest, self.listed[index].kind.status != CallStatus::Denied));
        let (mut is_listed, mut spent) = (vec![false; order.len()], [0; 2]);
        for index in order {
            let call = &self.listed[index];
            let spent = &mut spent[usize::from(call.kind.status == CallStatus::Unknown)];
            is_listed[index] = *spent < tokens;
            *spent += if is_listed[index] { of_text(&call.line()) } else { 0 };
        }
        let mut is_listed = is_listed.into_iter();
        let unlisted = self.listed.extract_if(.., |_| is_listed.next() == Some(false));
        let mut counts = sum(self.counted.drain(..).chain(unlisted.map(|call| (call.kind, 1))));
        counts.sort_by_key(|(kind, count)| std::cmp::Reverse((kind.status == CallStatus::Unknown, *count)));
        for (kind, _) in counts.iter_mut().skip(tokens / 2 / COUNT_TOKENS) {
            (kind.agent, kind.tool) = (String::new(), OTHER_TOOLS.into());
        }
        self.counted = sum(counts);
    }
}

fn sum(counts: impl IntoIterator<Item = (CallKind, u64)>) -> Vec<(CallKind, u64)> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (kind, count) in counts {
        let sum = sums.entry(kind).or_default();
        *sum = sum.saturating_add(count);
    }
    sums.into_iter().collect()
}
