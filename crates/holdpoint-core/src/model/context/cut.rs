//! Cuts results that no compaction could make room for. The log keeps them whole.

use std::sync::Arc;

use super::tokens;
use crate::model::message::{Message, ToolOutput};

/// A result that is cut keeps at least this many tokens.
const MIN_RESULT: usize = 128;

const MARK: &str = "\n[The rest of this result is left out to save space.]";

/// What a message takes of a history's `room`, once [`oversized_results`] has cut it.
pub(super) fn size(message: &Message, room: usize) -> usize {
    tokens::of_message(message) - excess(message, room)
}

/// Cuts a batch that would not fit beside a recap. It is cut alike in every request, so caches keep it.
pub(super) fn oversized_results(message: &mut Message, room: usize) {
    let excess = excess(message, room);
    if excess > 0 {
        results(std::slice::from_mut(message), excess);
    }
}

fn excess(message: &Message, room: usize) -> usize {
    let Message::Assistant { exchanges, .. } = message else { return 0 };
    let size: usize = exchanges.iter().map(|each| tokens::of_result(&each.result)).sum();
    if size > room / 3 * 2 { size - room / 2 } else { 0 }
}

/// Shares out the room that there is. What a short result leaves over goes to the longer ones.
pub(super) fn results(messages: &mut [Message], excess: usize) {
    let exchanges = messages.iter_mut().flat_map(|message| match message {
        Message::Assistant { exchanges, .. } => &mut exchanges[..],
        Message::System(_) | Message::User(_) => &mut [],
    });
    let mut results: Vec<_> =
        exchanges.map(|each| (tokens::of_result(&each.result), &mut each.result)).collect();
    results.sort_by_key(|(size, _)| *size);
    let mut room = results.iter().map(|(size, _)| size).sum::<usize>().saturating_sub(excess);
    for (waiting, (size, result)) in (1..=results.len()).rev().zip(results) {
        let share = (room / waiting).max(MIN_RESULT);
        room = room.saturating_sub(size.min(share));
        if size > share {
            let text = result.to_text();
            let start = tokens::prefix(text.trim_end_matches(MARK), share - tokens::of_text(MARK));
            *result = Arc::new(ToolOutput {
                is_error: result.is_error,
                ..ToolOutput::text([start, MARK].concat())
            });
        }
    }
}
