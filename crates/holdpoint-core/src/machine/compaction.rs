//! Takes a driver's compactions into the log.

use super::context::Context;
use super::reply;
use crate::base::{Position, ReplyId};
use crate::model::{Compacted, ModelOutput};
use crate::record::{Event, FramePath};
use crate::state::{Effect, Thread};

/// Gives nothing if the thread no longer waits for that request, as after a cancel.
pub(super) fn record(
    thread: &Thread,
    frame: FramePath,
    revision: Position,
    compactions: Vec<Compacted>,
    reply: Option<(ReplyId, ModelOutput)>,
    context: &mut Context<'_>,
) -> Vec<Event> {
    let asked = Effect::AskModel { frame: frame.clone(), revision };
    if thread.effects().all(|effect| effect != asked) {
        return Vec::new();
    }
    let compacted = compactions.into_iter().filter_map(|Compacted { depth, compaction, usage, failure }| {
        let of = frame.lineage().find(|path| path.depth() == depth)?;
        // Frames that work side by side share one summary of what they inherit.
        let is_new = usage.is_some() || thread.frames[&of].compaction() != Some(&compaction);
        is_new.then(|| Event::Compacted { frame: frame.clone(), of, compaction, usage, failure })
    });
    let replied = reply
        .and_then(|(id, output)| reply::record(thread, frame.clone(), revision, id, Ok(output), context));
    compacted.chain(replied).collect()
}
