//! Changes that a client makes between turns, to a history and to its runs.

use super::context::{Admitted, Receipt};
use super::submit::check_is_answered;
use crate::base::RunId;
use crate::model::Message;
use crate::record::{Author, CancelReason, EntryKey, Event};
use crate::refusal::Refusal;
use crate::state::{Status, Thread};

/// A change to the root's history.
#[derive(Clone, Debug)]
pub enum Edit {
    /// Adds messages at its end.
    Append(Vec<Message>),
    /// Takes an entry out. A reply goes together with its calls and their results.
    Remove(EntryKey),
}

pub(super) fn history(thread: &Thread, edit: Edit, by: Author) -> Admitted {
    let event = match edit {
        Edit::Append(messages) if !messages.is_empty() => Event::MessagesAdded { messages },
        Edit::Remove(key) if thread.keyed_entries().any(|(other, _)| other == key) => {
            Event::EntryRemoved { key }
        }
        Edit::Append(_) | Edit::Remove(_) => return Ok((Vec::new(), Receipt::Done)),
    };
    check_is_answered(thread)?;
    if !thread.is_at_rest() || thread.unsettled_calls().next().is_some() {
        return Ok((Vec::new(), Receipt::Busy));
    }
    // Only a failed turn can still be open. Its history may be the very thing that was wrong.
    let cancel =
        thread.root().is_in_turn().then_some(Event::TurnCancelled { by, reason: CancelReason::Superseded });
    Ok((cancel.into_iter().chain([event]).collect(), Receipt::Done))
}

pub(super) fn delete_run(thread: &Thread, id: RunId) -> Admitted {
    let run = thread.run(id).filter(|run| run.is_kept()).ok_or(Refusal::UnknownRun(id))?;
    // The thread goes with its last run, and a call that is under way must have its result first.
    let is_last = thread.runs.values().all(|other| other.start.id == id || !other.is_kept());
    if run.end.is_none() || (is_last && thread.status() == Status::Running) {
        return Ok((Vec::new(), Receipt::Busy));
    }
    Ok((vec![Event::RunDeleted { run: id }], Receipt::Done))
}
