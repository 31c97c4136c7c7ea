//! Where in a thread something happens.

use holdpoint_core::{FramePath, Thread};

/// The names of the frames that lead to one, from the root's down to its own.
pub fn frame_names(thread: &Thread, frame: &FramePath) -> Vec<String> {
    let mut names: Vec<_> =
        frame.lineage().filter_map(|frame| Some(thread.frame(&frame)?.name().into())).collect();
    names.reverse();
    names
}
