//! Fits the outgoing copy of a history to its agent's context budget.
//!
//! What is left out follows from the history alone, so it is the same after a restart.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::data_url::DataUrl;
use super::message::{Exchange, Message, Part, Prompt, ToolOutput};
use super::request::ModelRequest;
use crate::base::json_size;

/// Few for English prose, and about right for JSON, code and most other scripts.
const BYTES_PER_TOKEN: usize = 3;

/// The markup around a message, a call or a tool, in bytes.
const ENVELOPE: usize = 8 * BYTES_PER_TOKEN;

/// An image, or a page of a document, in bytes of text that cost as much.
const PICTURE: usize = 1600 * BYTES_PER_TOKEN;

/// How much base64 makes one page of a document.
const PAGE: usize = 64 << 10;

/// A history loses this fraction of its room at a time, so that its start seldom changes.
const STEPS: usize = 4;

/// A result that is cut keeps at least this many bytes.
const MIN_RESULT: usize = 1024;

const NOTICE: &str = "Some earlier messages, tool calls and results of this conversation are left out to save \
                      space. Those calls may have taken effect, so do not repeat an action only because you \
                      cannot see it.";
const CUT_MARK: &str = "\n[The rest of this result is left out to save space.]";

/// `tasks` stay too: in a workflow, the latest user message may be another agent's or our own.
pub(crate) fn fit(request: &mut ModelRequest, tasks: &[&Arc<Prompt>]) {
    let Some(budget) = request.agent.loop_settings.context_budget else { return };
    let room = (budget as usize).saturating_mul(BYTES_PER_TOKEN).saturating_sub(overhead(request));
    let history = &mut request.history;
    let sizes: Vec<_> = history.iter().map(size).collect();
    let total: usize = sizes.iter().sum();
    if total <= room {
        return;
    }
    let goal = (total - room).next_multiple_of((room / STEPS).max(1));
    let (mut is_kept, mut freed) = (vec![true; history.len()], 0);
    for unit in droppable(history, tasks) {
        if freed >= goal {
            break;
        }
        for index in unit {
            is_kept[index] = false;
            freed += sizes[index];
        }
    }
    let mut is_kept = is_kept.into_iter();
    history.retain(|_| is_kept.next() == Some(true));
    if let Some(excess) = (total - freed).checked_sub(room).filter(|&excess| excess > 0)
        && let Some(batch) = unanswered_batch(history)
        && let Message::Assistant { exchanges, .. } = &mut history[batch]
    {
        cut_results(exchanges, excess);
    }
    if freed > 0 {
        Arc::make_mut(&mut request.agent).instruct(NOTICE);
    }
}

/// The messages that go together, in the order in which they go. Turns go oldest first, and each
/// loses its batches of calls one by one before it loses its question and answer.
fn droppable(history: &[Message], tasks: &[&Arc<Prompt>]) -> Vec<Vec<usize>> {
    let batch = unanswered_batch(history);
    let indexes: Vec<_> =
        (0..history.len()).filter(|&at| !matches!(history[at], Message::System(_))).collect();
    let mut turns = indexes.chunk_by(|_, &next| !matches!(history[next], Message::User(_))).peekable();
    let mut units = Vec::new();
    while let Some(turn) = turns.next() {
        let (batches, texts): (Vec<_>, Vec<_>) = turn.iter().partition(|&&at| has_calls(&history[at]));
        let is_task = |prompt| tasks.iter().any(|task| Arc::ptr_eq(task, prompt));
        let stays = turns.peek().is_none()
            || batch.is_some_and(|batch| batches.contains(&batch))
            || matches!(&history[turn[0]], Message::User(prompt) if is_task(prompt));
        units.extend(batches.into_iter().filter(|&at| Some(at) != batch).map(|at| vec![at]));
        units.extend((!stays).then_some(texts));
    }
    units
}

/// The calls whose results the model has yet to see. A user may have spoken since.
fn unanswered_batch(history: &[Message]) -> Option<usize> {
    let last_reply = history.iter().rposition(|message| matches!(message, Message::Assistant { .. }));
    last_reply.filter(|&at| has_calls(&history[at]))
}

fn has_calls(message: &Message) -> bool {
    matches!(message, Message::Assistant { exchanges, .. } if !exchanges.is_empty())
}

/// Shares out the room that there is. What a short result leaves over goes to the longer ones.
fn cut_results(exchanges: &mut [Exchange], excess: usize) {
    let mut results: Vec<_> = exchanges.iter_mut().map(|each| (result_size(&each.result), each)).collect();
    results.sort_by_key(|(size, _)| *size);
    let mut room = results.iter().map(|(size, _)| size).sum::<usize>().saturating_sub(excess);
    for (waiting, (size, Exchange { result, .. })) in (1..=results.len()).rev().zip(results) {
        let share = (room / waiting).max(MIN_RESULT);
        room = room.saturating_sub(size.min(share));
        if size > share {
            let mut text = result.to_text();
            text.truncate(text.floor_char_boundary(share - CUT_MARK.len()));
            *result = Arc::new(ToolOutput { is_error: result.is_error, ..ToolOutput::text(text + CUT_MARK) });
        }
    }
}

fn overhead(request: &ModelRequest) -> usize {
    let tools = request.toolbox.tools().iter().map(|tool| {
        let description = tool.spec.description.as_deref().unwrap_or_default();
        ENVELOPE + tool.alias.len() + description.len() + json_size(tool.spec.schema.json())
    });
    request.agent.instructions.as_deref().unwrap_or_default().len() + NOTICE.len() + tools.sum::<usize>()
}

fn size(message: &Message) -> usize {
    let content = match message {
        Message::System(prompt) | Message::User(prompt) => prompt.parts.iter().map(part_size).sum(),
        Message::Assistant { reply, exchanges } => {
            let calls = exchanges.iter().map(|Exchange { call, result }| {
                let arguments = call.arguments.iter().map(|(name, value)| name.len() + json_size(value));
                2 * ENVELOPE + call.name.len() + arguments.sum::<usize>() + result_size(result)
            });
            // Reasoning goes back either as it reads or sealed.
            let reasoning = reply.reasoning.len().max(reply.native.as_ref().map_or(0, json_size));
            reply.text.len() + reasoning + calls.sum::<usize>()
        }
    };
    ENVELOPE + content
}

fn result_size(result: &ToolOutput) -> usize {
    let structured = result.structured.as_ref().filter(|_| result.parts.is_empty());
    structured.map_or_else(|| result.parts.iter().map(part_size).sum(), json_size)
}

fn part_size(part: &Part) -> usize {
    match part {
        Part::Image(_) => PICTURE,
        Part::File { url, .. } => DataUrl::parse(url)
            .and_then(|data| data.text())
            .map_or_else(|| url.len().div_ceil(PAGE) * PICTURE, |text| ENVELOPE + text.len()),
        part => part.as_text().len(),
    }
}
