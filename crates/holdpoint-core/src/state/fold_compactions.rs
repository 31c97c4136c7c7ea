//! Folds compactions in, and sets aside those that a change to the history has outdated.

use std::sync::Arc;

use super::fold_steps::{Folded, require};
use super::frame::Frame;
use super::thread::Thread;
use crate::base::Position;
use crate::model::Compaction;
use crate::record::FramePath;

impl Thread {
    pub(super) fn compact(
        &mut self,
        asker: &FramePath,
        of: &FramePath,
        compaction: &Arc<Compaction>,
    ) -> Folded {
        require(asker.is_within(of), "the frame does not see that history")?;
        require(compaction.through < self.position, "the compaction covers what has not happened")?;
        self.asking(asker)?;
        let compactions = &mut self.frames.get_mut(of).ok_or("there is no such frame")?.compactions;
        // Frames that work side by side may each have made one, in any order.
        let index = compactions.partition_point(|other| other.through <= compaction.through);
        compactions.insert(index, compaction.clone());
        Ok(())
    }
}

impl Frame {
    /// Falls back to the compactions that cover nothing from this position on.
    pub(super) fn drop_compactions_from(&mut self, at: Position) {
        self.compactions.truncate(self.compactions.partition_point(|compaction| compaction.through < at));
    }
}
