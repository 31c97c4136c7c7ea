//! Admits a client's request: what in it is new, what is a repeat, and which stretch of the log
//! answers it.

mod answers;
mod branch;
mod submission;
mod turn;

use std::sync::Arc;

pub(super) use self::answers::check_is_answered;
use self::answers::sort;
use self::branch::branch;
pub use self::submission::{Anchor, Answer, Submission, Supersede};
use self::turn::{close_previous_turn, starts_turn};
use super::context::{Admitted, Context, Receipt};
use crate::base::{Digest, Position, RunId};
use crate::record::{Event, FrameKind, RunStart};
use crate::refusal::Refusal;
use crate::state::{RetryMatch, Run, Thread};

pub(super) fn admit(thread: &Thread, submission: &Submission, context: &mut Context<'_>) -> Admitted {
    if let Some(key) = submission.key
        && let Some(run) =
            thread.runs.values().rfind(|run| run.start.key.is_some_and(|used| used.name == key.name))
    {
        if run.start.key != Some(key) {
            return Err(Refusal::KeyReused);
        }
        return Ok(repeat(thread, submission, Some(run), run.start.from, run.start.answers, context));
    }
    if let Some((id, attempt)) = submission.retry_of.zip(submission.attempt) {
        let run = thread.run(id).filter(|_| thread.retry_match(id, &attempt) == Some(RetryMatch::Likely));
        let run = run.ok_or(Refusal::UnknownRun(id))?;
        let (mut events, receipt) =
            repeat(thread, submission, Some(run), run.start.from, run.start.answers, context);
        events.extend((receipt == Receipt::Run(id)).then_some(Event::RunRetried { run: id, attempt }));
        return Ok((events, receipt));
    }
    let seen = match submission.after {
        Anchor::Latest => None,
        Anchor::Run(id) => {
            let is_known =
                |run: &&Run| run.is_kept() || (submission.may_follow_unstored && run.start.unstored);
            let run = thread.run(id).filter(is_known).ok_or(Refusal::UnknownRun(id))?;
            if run.end.is_none() && !submission.messages.is_empty() {
                return Ok((Vec::new(), Receipt::Busy));
            }
            Some(run.end.unwrap_or(run.start.from))
        }
    };
    let sorted = sort(thread, submission, seen, context)?;
    if let Some(receipt) = branch(thread, submission, &sorted, seen, context.continuity)? {
        return Ok((Vec::new(), receipt));
    }
    let mut closing = Vec::new();
    if submission.has_new_input() {
        closing = close_previous_turn(thread, submission, &sorted)?;
        if sorted.fresh.is_empty() && !thread.is_at_rest() {
            return Ok((Vec::new(), Receipt::Busy));
        }
    }
    let from = sorted.view_start(thread, seen);
    let answers = sorted.digest_since(from);
    let turn = submission.setup.as_ref().filter(|_| starts_turn(thread, submission, &sorted));
    let state = submission.state.clone().filter(|state| thread.shared_state() != Some(state));
    if sorted.fresh.is_empty() && turn.is_none() {
        let is_same =
            |run: &&Run| answers.is_some() && (run.start.from, run.start.answers) == (from, answers);
        let recorded = thread.runs.values().rfind(is_same);
        let (events, receipt) = repeat(thread, submission, recorded, from, answers, context);
        let state = state.filter(|_| submission.answers.is_empty()).map(|state| Event::StateSet { state });
        return Ok((state.into_iter().chain(events).collect(), receipt));
    }
    let from = if sorted.fresh.is_empty() { thread.position() } else { from };
    let mut events: Vec<_> = sorted.fresh.into_iter().flat_map(|(_, events)| events).collect();
    events.extend(state.map(|state| Event::StateSet { state }));
    match turn {
        Some(setup) => {
            events.extend(closing);
            events.extend(submission.rewind.map(|keep| Event::HistoryRewound { keep }));
            if !submission.messages.is_empty() {
                events.push(Event::MessagesAdded { messages: submission.messages.clone() });
            }
            let name = setup.manifest().lead.clone();
            let unlisted = setup.weights().filter(|&(digest, weight)| thread.weight.lacks(digest, weight));
            events.push(Event::TurnStarted {
                setup_id: setup.digest(),
                kind: FrameKind::of(setup, &name),
                name,
                by: submission.by.clone(),
                generation: context.continuity.generation,
                new_definitions: unlisted.collect(),
            });
        }
        None => events.extend(thread.resumptions()),
    }
    // A request with messages is never repeated by its answers: sent again, it is a new branch.
    let answers = answers.filter(|_| submission.messages.is_empty());
    Ok(start_run(thread, submission, events, View { from, until: None, answers }, context))
}

/// Answers a request that brings nothing new: with the run that answered it before, if that still
/// stands, or else with a run that shows what has happened and tries again what failed.
fn repeat(
    thread: &Thread,
    submission: &Submission,
    recorded: Option<&Run>,
    from: Position,
    answers: Option<Digest>,
    context: &mut Context<'_>,
) -> (Vec<Event>, Receipt) {
    let still_stands =
        |run: &&Run| !run.stalled || (run.end >= Some(thread.progress) && !thread.can_resume());
    if let Some(run) = recorded.filter(|run| !run.deleted).filter(still_stands) {
        return (Vec::new(), Receipt::Run(run.start.id));
    }
    // A keyed request's own messages lie inside its run, and are no reason to stop there.
    let earliest = recorded.and_then(|run| run.end).unwrap_or(from);
    let asks_about_now = submission.after == Anchor::Latest && answers.is_none() && recorded.is_none();
    let until = thread.breaks.iter().copied().find(|&at| at >= earliest && !asks_about_now);
    let events = thread.resumptions().filter(|_| until.is_none()).collect();
    start_run(thread, submission, events, View { from, until, answers }, context)
}

struct View {
    from: Position,
    until: Option<Position>,
    answers: Option<Digest>,
}

fn start_run(
    thread: &Thread,
    submission: &Submission,
    mut events: Vec<Event>,
    View { from, until, answers }: View,
    context: &mut Context<'_>,
) -> (Vec<Event>, Receipt) {
    let id = RunId::mint(thread.id(), context.entropy);
    let Submission { key, attempt, unstored, keeps_drafts, waits_for_others, .. } = *submission;
    let (by, details) = (submission.by.clone(), submission.details.clone());
    let start = RunStart {
        id,
        by,
        from,
        until,
        answers,
        key,
        attempt,
        unstored,
        keeps_drafts,
        waits_for_others,
        details,
    };
    events.push(Event::RunStarted(Arc::new(start)));
    (events, Receipt::Run(id))
}
