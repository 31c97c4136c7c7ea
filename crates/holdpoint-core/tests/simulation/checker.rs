//! Checks the promises from outside. It reads what was stored, sent and shown, and never the core's fold.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::ops::AddAssign;

use holdpoint_core::{
    Arguments, Author, CallId, Decision, Digest, Event, FailureKind, FramePath, HoldId, Message,
    ModelRequest, Outcome, Position, Preview, Proposal, Record, Task, Timestamp,
};

use crate::setups::{
    DEADLINE, ESCALATION, FINANCE, FORBIDDEN, FREE, FREE_CALLS, LEAD, REMINDER, REPEATABLE, RESTRICTED,
};

/// A broken promise, numbered as in the documentation. Number 0 is a thread that cannot go on.
#[derive(Debug)]
pub(crate) struct Violation {
    pub(crate) promise: u8,
    problem: String,
}

impl Violation {
    pub(crate) fn during(self, what: &str) -> Self {
        Self { problem: format!("{} ({what})", self.problem), ..self }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "promise {} is broken: {}", self.promise, self.problem)
    }
}

pub(crate) fn require(promise: u8, holds: bool, problem: fmt::Arguments<'_>) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { promise, problem: problem.to_string() }) }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) crashes: u64,
    pub(crate) gated_calls: u64,
    pub(crate) unknown_outcomes: u64,
    pub(crate) quorums: u64,
    pub(crate) expiries: u64,
    pub(crate) escalations: u64,
    pub(crate) compactions: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.crashes += other.crashes;
        self.gated_calls += other.gated_calls;
        self.unknown_outcomes += other.unknown_outcomes;
        self.quorums += other.quorums;
        self.expiries += other.expiries;
        self.escalations += other.escalations;
        self.compactions += other.compactions;
    }
}

#[derive(Clone)]
struct SeenCall {
    tool: String,
    frame: FramePath,
    arguments: Arguments,
    is_approved: bool,
    is_cancelled: bool,
    is_settled: bool,
    is_unknown: bool,
    /// Its latest preview, the one that its latest approval showed, and whether there has been one since.
    preview: Option<Preview>,
    shown: Option<Preview>,
    is_rechecked: bool,
    /// Whether a hold of its has escalated since that approval was asked for.
    is_escalated: bool,
    retries: u32,
    sends: u32,
}

#[derive(Clone)]
pub(crate) struct SeenHold {
    call: CallId,
    pub(crate) decision: Option<Decision>,
    opened: Timestamp,
    /// When it must have been decided by.
    deadline: Option<Timestamp>,
    is_expired: bool,
    is_reminded: bool,
    is_escalated: bool,
    votes: Vec<(String, Decision)>,
}

#[derive(Clone, Default)]
pub(crate) struct Checker {
    calls: HashMap<CallId, SeenCall>,
    stored_holds: HashMap<HoldId, SeenHold>,
    /// The holds that people know of, in a fixed order.
    pub(crate) announced: BTreeMap<HoldId, &'static str>,
    /// The tools for which somebody has asked that their yes be remembered.
    remembered: HashSet<String>,
    pub(crate) is_frozen: bool,
    histories: HashMap<FramePath, Vec<Message>>,
    /// The requests whose replies are stored, by their frame and their history.
    answered: HashSet<(FramePath, Digest)>,
    /// How many compactions were stored when each frame last asked, unless it had more in hand.
    compacted_before: HashMap<FramePath, Option<usize>>,
    /// What each stored compaction covers, and how many messages of that it keeps word for word.
    compacted: Vec<((FramePath, Position), usize)>,
    pub(crate) tally: Tally,
}

impl Checker {
    pub(crate) fn stored(&mut self, record: &Record) -> Result<(), Violation> {
        match &record.event {
            Event::ModelReplied { frame, calls, .. } => {
                self.answered.insert((frame.clone(), digest(&self.histories[frame])));
                calls.iter().for_each(|proposal| self.proposed(frame, proposal));
            }
            Event::Compacted { of, compaction, .. } => {
                self.tally.compactions += 1;
                // A message that one compaction had to keep, such as the latest question, may go in the next.
                let stored = serde_json::to_value(compaction).expect("it is in a record");
                let kept: usize =
                    ["pinned", "recent"].map(|key| stored[key].as_array().map_or(0, Vec::len)).iter().sum();
                let covered = (of.clone(), compaction.through);
                let is_new = self.compacted.iter().all(|(other, before)| *other != covered || kept < *before);
                self.compacted.push((covered, kept));
                require(6, is_new, format_args!("the same history of {of} was compacted twice"))?;
            }
            Event::FrameStarted { frame, start } => {
                if let Task::Call(proposal) = &start.task {
                    self.proposed(frame, proposal);
                }
            }
            Event::HoldOpened { hold, call, subject, .. } => {
                self.tally.unknown_outcomes += u64::from(subject.kind() == "unknown_outcome");
                let expires = self.calls[call].tool == RESTRICTED && subject.kind() == "approval";
                let deadline = expires.then_some(Timestamp(record.at.0 + DEADLINE as i64));
                let seen = SeenHold {
                    call: *call,
                    decision: None,
                    opened: record.at,
                    deadline,
                    is_expired: false,
                    is_reminded: false,
                    is_escalated: false,
                    votes: Vec::new(),
                };
                self.stored_holds.insert(*hold, seen);
                if subject.kind() == "approval" {
                    let call = self.call(*call);
                    (call.shown, call.is_rechecked, call.is_approved) = (call.preview.take(), false, false);
                    call.is_escalated = false;
                }
            }
            Event::PreviewMade { call, preview } => {
                let call = self.call(*call);
                (call.preview, call.is_rechecked) = (Some(Preview::clone(preview)), true);
            }
            Event::HoldReminded { hold } => {
                self.waited(*hold, REMINDER, record.at, |seen| &mut seen.is_reminded)?
            }
            Event::HoldEscalated { hold, .. } => {
                self.tally.escalations += 1;
                self.call(self.stored_holds[hold].call).is_escalated = true;
                self.waited(*hold, ESCALATION, record.at, |seen| &mut seen.is_escalated)?
            }
            Event::VoteCast { hold, decision, by, .. } => self.voted(*hold, decision, by, record.at)?,
            Event::HoldDecided { hold, decision, by, .. } => {
                self.voted(*hold, decision, by, record.at)?;
                self.decided(*hold, decision)?;
            }
            Event::HoldExpired { hold } => {
                self.tally.expiries += 1;
                let seen = self.stored_holds.get_mut(hold).expect("only a stored hold can expire");
                seen.is_expired = true;
                let is_due = seen.deadline.is_some_and(|deadline| deadline <= record.at);
                require(4, is_due, format_args!("{hold} expired before its time"))?;
            }
            // The server itself has asked for the call once more.
            Event::InputRequired { call, .. } => self.call(*call).retries += 1,
            Event::TurnCancelled { .. } => self.cancel_within(&FramePath::ROOT),
            Event::ModelFailed { failure, .. } if failure.kind == FailureKind::SafetyStop => {
                self.cancel_within(&FramePath::ROOT);
            }
            Event::FrameEnded { frame, .. } => self.cancel_within(frame),
            Event::CallSettled { call, outcome } => {
                self.call(*call).is_unknown = matches!(outcome, Outcome::Unknown { .. });
                let was_settled = std::mem::replace(&mut self.call(*call).is_settled, true);
                require(6, !was_settled, format_args!("{call} got a second result"))?;
            }
            // An empty reply leaves no trace in a history, so the next turn may look like the last.
            Event::TurnStarted { .. } => self.answered.retain(|(frame, _)| !frame.is_root()),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn announce(&mut self, record: &Record) {
        if let Event::HoldOpened { hold, subject, .. } = &record.event {
            self.announced.insert(*hold, subject.kind());
        }
    }

    pub(crate) fn hold(&self, id: HoldId) -> Option<&SeenHold> {
        self.stored_holds.get(&id)
    }

    /// Whether nothing that was stored has closed a hold.
    pub(crate) fn is_open(&self, id: HoldId) -> bool {
        self.hold(id).is_none_or(|hold| {
            let call = &self.calls[&hold.call];
            hold.decision.is_none() && !hold.is_expired && !call.is_cancelled && !call.is_settled
        })
    }

    /// A call reached its server.
    pub(crate) fn sent(&mut self, id: CallId, arguments: &Arguments) -> Result<(), Violation> {
        let is_remembered =
            self.remembered.contains(&self.calls[&id].tool) && self.calls[&id].tool != RESTRICTED;
        let call = self.call(id);
        call.sends += 1;
        let SeenCall { ref tool, is_approved, is_cancelled, retries, sends, .. } = *call;
        let allowed = retries + if tool == REPEATABLE { 3 } else { 1 };
        require(3, sends <= allowed, format_args!("{id} was sent {sends} times"))?;
        let may_run = (is_approved || is_remembered || tool == FREE) && tool != FORBIDDEN && !is_cancelled;
        require(1, may_run, format_args!("{id} to {tool} ran without a yes"))?;
        let is_as_shown = call
            .shown
            .as_ref()
            .is_none_or(|shown| shown.has_failed || (call.is_rechecked && call.preview == call.shown));
        require(
            2,
            is_as_shown || sends > 1 || retries > 0,
            format_args!("{id} ran on a preview that nobody approved"),
        )?;
        require(
            2,
            *arguments == call.arguments,
            format_args!("{id} ran with {arguments:?}, not {:?}", call.arguments),
        )?;
        let unasked =
            self.calls.values().filter(|call| call.tool == FREE && call.sends > 0 && !call.is_approved);
        require(1, unasked.count() <= FREE_CALLS, format_args!("{id} overspent its budget"))?;
        require(1, !self.is_frozen, format_args!("{id} was sent under a freeze"))?;
        self.tally.gated_calls += u64::from(is_approved);
        Ok(())
    }

    /// A request reached a model, perhaps after a compaction that is not stored yet.
    pub(crate) fn asked(
        &mut self,
        frame: &FramePath,
        request: &ModelRequest,
        is_compacted: bool,
    ) -> Result<(), Violation> {
        let history = &request.history;
        let earlier = self.histories.insert(frame.clone(), history.clone()).unwrap_or_default();
        let stored = (!is_compacted).then_some(self.compacted.len());
        let may_shrink = self.compacted_before.insert(frame.clone(), stored) != Some(stored) || is_compacted;
        let has_grown = history.starts_with(&earlier) || (may_shrink && !recaps(history).is_empty());
        require(6, has_grown, format_args!("the history of {frame} did not only grow"))?;
        let is_repeat = self.answered.contains(&(frame.clone(), digest(history)));
        require(
            2,
            !is_repeat,
            format_args!("the model of {frame} was asked again for a reply that is stored"),
        )?;
        let exchanges = history.iter().flat_map(|message| match message {
            Message::Assistant { exchanges, .. } => &exchanges[..],
            _ => &[],
        });
        let mut shown = HashSet::new();
        for exchange in exchanges {
            let id = exchange.call.id;
            require(6, shown.insert(id), format_args!("{id} is in a history twice"))?;
            let denies_running = exchange.result.to_text().contains("did not run");
            require(
                3,
                !denies_running || self.calls[&id].sends == 0,
                format_args!("the model was told that {id} did not run"),
            )?;
        }
        let missing = self.calls.iter().filter(|(id, call)| call.frame == *frame && !shown.contains(id));
        let missing: Vec<_> = missing.map(|(_, call)| call).collect();
        let (told, in_doubt) = (accounted(history, ""), accounted(history, ": outcome unknown"));
        // A participant is also told of the calls that it made when it last spoke.
        let is_whole = if frame.is_root() { told == missing.len() } else { told >= missing.len() };
        require(
            6,
            is_whole,
            format_args!("{frame} has {} calls out of sight, and is told of {told}", missing.len()),
        )?;
        let unknown = missing.iter().filter(|call| call.is_unknown).count();
        require(3, in_doubt >= unknown, format_args!("a recap of {frame} hides an unknown outcome"))?;
        let unsent = self.calls.values().filter(|call| call.sends == 0).count();
        let is_true = accounted(history, "did not run") <= unsent;
        require(3, is_true, format_args!("a recap of {frame} says that a call which was sent did not run"))
    }

    pub(crate) fn is_cancelled(&self, call: CallId) -> bool {
        self.calls[&call].is_cancelled
    }

    pub(crate) fn has_unsettled_calls(&self) -> bool {
        self.calls.values().any(|call| !call.is_settled)
    }

    fn proposed(&mut self, frame: &FramePath, proposal: &Proposal) {
        let call = SeenCall {
            tool: proposal.call.name.clone(),
            frame: frame.clone(),
            arguments: proposal.call.arguments.clone(),
            is_approved: false,
            is_cancelled: false,
            is_settled: false,
            is_unknown: false,
            preview: None,
            shown: None,
            is_rechecked: false,
            is_escalated: false,
            retries: 0,
            sends: 0,
        };
        self.calls.insert(proposal.call.id, call);
    }

    pub(crate) fn is_about(&self, hold: HoldId, tool: &str) -> bool {
        self.hold(hold).is_some_and(|hold| self.calls[&hold.call].tool == tool)
    }

    /// A reminder or an escalation comes once, and not early.
    fn waited(
        &mut self,
        id: HoldId,
        after: u64,
        at: Timestamp,
        has_come: fn(&mut SeenHold) -> &mut bool,
    ) -> Result<(), Violation> {
        let seen = self.stored_holds.get_mut(&id).expect("only a stored hold can wait");
        let is_due = seen.opened.0 + after as i64 <= at.0;
        require(
            4,
            is_due && !std::mem::replace(has_come(seen), true),
            format_args!("{id} met a deadline early or twice"),
        )
    }

    fn voted(
        &mut self,
        id: HoldId,
        decision: &Decision,
        by: &Author,
        at: Timestamp,
    ) -> Result<(), Violation> {
        require(5, self.is_open(id), format_args!("{id} was decided after it had closed"))?;
        let is_entitled = !self.is_about(id, RESTRICTED)
            || FINANCE.contains(&by.principal.as_str())
            || (by.principal == LEAD && self.calls[&self.stored_holds[&id].call].is_escalated);
        let hold = self.stored_holds.get_mut(&id).expect("only a stored hold can be decided");
        let maker = by.key.as_ref().and_then(|key| key.made_by.as_ref());
        hold.votes.push((maker.unwrap_or(&by.principal).clone(), decision.clone()));
        let is_in_time = hold.deadline.is_none_or(|deadline| at < deadline);
        require(1, is_entitled && is_in_time, format_args!("{id} took a vote of {} at {at:?}", by.principal))
    }

    fn decided(&mut self, id: HoldId, decision: &Decision) -> Result<(), Violation> {
        if self.is_about(id, RESTRICTED) && decision.action() != "deny" {
            let agreeing = self.stored_holds[&id].votes.iter().rev().take_while(|(_, vote)| vote == decision);
            let voters: HashSet<_> = agreeing.map(|(voter, _)| voter).collect();
            require(1, voters.len() >= 2, format_args!("{id} closed on the word of {voters:?} alone"))?;
            self.tally.quorums += 1;
        }
        let hold = self.stored_holds.get_mut(&id).expect("only a stored hold can be decided");
        hold.decision = Some(decision.clone());
        let call = hold.call;
        if let Decision::Approve { remember: true, .. } = decision {
            self.remembered.insert(self.calls[&call].tool.clone());
        }
        let call = self.call(call);
        call.retries += u32::from(*decision == Decision::Retry);
        if let Decision::Approve { arguments, .. } = decision {
            call.is_approved = true;
            call.arguments = arguments.as_deref().unwrap_or(&call.arguments).clone();
        }
        Ok(())
    }

    fn cancel_within(&mut self, frame: &FramePath) {
        for call in self.calls.values_mut().filter(|call| call.frame.is_within(frame)) {
            call.is_cancelled = true;
        }
    }

    fn call(&mut self, id: CallId) -> &mut SeenCall {
        self.calls.get_mut(&id).expect("only a stored call can be mentioned")
    }
}

fn digest(history: &[Message]) -> Digest {
    Digest::of_serialized(&history).expect("messages have only string keys")
}

fn recaps(history: &[Message]) -> Vec<&str> {
    let texts = history.iter().filter_map(|message| match message {
        Message::Assistant { reply, .. } => Some(reply.text.as_str()),
        _ => None,
    });
    texts.filter(|text| text.starts_with("Recap of")).collect()
}

/// How many calls a history's recaps tell of, in lines that have these words.
fn accounted(history: &[Message], words: &str) -> usize {
    let lines = recaps(history).into_iter().flat_map(str::lines).filter_map(|line| line.strip_prefix("- "));
    let count = |line: &str| line.split_once(" earlier call").and_then(|(count, _)| count.parse().ok());
    lines.filter(|line| line.contains(words)).map(|line| count(line).unwrap_or(1)).sum()
}
