//! What a held call would do, as an application and the wire see it.

use holdpoint_core as core;
use schemars::JsonSchema;
use serde::Serialize;

/// What a call would do, as a tool or the caller says. It may repeat text from the call's arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Preview {
    /// The read-only tool that was asked, as `server/tool`. Without one, this is the claim of an outside call's
    /// caller, and nothing vouches for it.
    pub tool: Option<String>,
    /// The answer, unless there is none.
    pub text: Option<String>,
    /// Why there is none.
    pub error: Option<String>,
    /// Whether `text` is only a part of the answer, which is longer than 64 KiB or has an image or a file.
    pub is_cut: bool,
    /// The answer that the call was last approved on, if that was another.
    pub previous: Option<String>,
}

impl Preview {
    #[doc(hidden)]
    pub fn of(hold: &core::Hold) -> Option<Self> {
        Some(Self::new(hold.preview.as_ref()?, hold.earlier_preview.as_deref()))
    }

    pub(crate) fn new(preview: &core::Preview, earlier: Option<&core::Preview>) -> Self {
        let core::Preview { tool, text, has_failed, whole } = preview.clone();
        let (text, error) = if has_failed { (None, Some(text)) } else { (Some(text), None) };
        let previous = earlier.filter(|earlier| !earlier.has_failed).map(|earlier| earlier.text.clone());
        Self { tool, text, error, is_cut: whole.is_some(), previous }
    }
}
