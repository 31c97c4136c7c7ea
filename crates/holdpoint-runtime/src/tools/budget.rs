//! The memory for the results of one batch, which its thread keeps.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use holdpoint_core::{MAX_WEIGHT, Part, ToolOutput, weight_of};

const TEXT_BYTES: usize = 16 << 20;
/// What each result may keep of either kind, however much the others have taken.
const OWN_BYTES: usize = 8 << 10;

/// What a batch's results may still keep. Those that come first are served first.
pub(crate) struct ResultBudget {
    text: AtomicUsize,
    /// The weight of media and structured content.
    data: AtomicUsize,
}

/// One result's way into a [`ResultBudget`], for text or for data.
pub(super) struct Allowance<'a> {
    own: usize,
    shared: &'a AtomicUsize,
}

impl ResultBudget {
    /// The budget that these results of the batch leave.
    pub(crate) fn left_by<'a>(results: impl IntoIterator<Item = &'a ToolOutput>) -> Self {
        let (mut text, mut data) = (0, 0);
        for result in results {
            data += result.structured.as_ref().map_or(0, weight_of);
            for part in &result.parts {
                match part {
                    Part::Text(part) => text += part.len(),
                    Part::Image(url) | Part::File { url, .. } => data += url.len(),
                    Part::Other { data: block, .. } => data += weight_of(block),
                }
            }
        }
        Self { text: TEXT_BYTES.saturating_sub(text).into(), data: MAX_WEIGHT.saturating_sub(data).into() }
    }

    pub(super) fn for_text(&self) -> Allowance<'_> {
        Allowance { own: OWN_BYTES, shared: &self.text }
    }

    pub(super) fn for_data(&self) -> Allowance<'_> {
        Allowance { own: OWN_BYTES, shared: &self.data }
    }
}

impl Allowance<'_> {
    /// Takes all of this weight or none, and says which.
    pub(super) fn take(&mut self, weight: usize) -> bool {
        let more = weight.saturating_sub(self.own);
        let fits = self.shared.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more)).is_ok();
        if fits {
            self.own -= weight - more;
        }
        fits
    }

    /// Takes these bytes, or else what is left of its own, and says how many.
    pub(super) fn take_up_to(&mut self, bytes: usize) -> usize {
        if self.take(bytes) { bytes } else { std::mem::take(&mut self.own) }
    }
}
