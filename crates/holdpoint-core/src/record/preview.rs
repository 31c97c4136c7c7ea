//! The parts of the log's format that say what a call would do, so that its reviewer need not guess.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Digest, lenient};
use crate::model::{Arguments, Part, ToolOutput};

/// A read-only call that the operator names, as it is sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PreviewRequest {
    /// As `server/tool`.
    pub tool: String,
    /// Its arguments.
    pub arguments: Arguments,
}

/// What came of asking what a call would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    /// The tool that was asked, as `server/tool`. Without one, it is only the word of an outside call's caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The answer, or else why there is none.
    pub text: String,
    /// Whether there is no answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    /// A digest of the whole answer, if the text is only a part of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<Digest>,
}

impl Preview {
    /// How much of a text is kept.
    const MAX_BYTES: usize = 64 * 1024;

    /// What the caller of an outside call says of it.
    pub fn claimed(text: String) -> Self {
        Self::new(None, Ok(text))
    }

    pub(crate) fn of(tool: String, output: &ToolOutput) -> Self {
        let text = text_of(output);
        let mut preview = Self::new(Some(tool), if output.is_error { Err(text) } else { Ok(text) });
        if output.parts.iter().any(|part| !matches!(part, Part::Text(_))) {
            preview.whole = Digest::of_serialized(&(&output.parts, &output.structured)).ok();
        }
        preview
    }

    pub(crate) fn new(tool: Option<String>, answer: Result<String, String>) -> Self {
        let has_failed = answer.is_err();
        let (Ok(text) | Err(text)) = answer;
        let whole = (text.len() > Self::MAX_BYTES).then(|| Digest::of_bytes(text.as_bytes()));
        Self { tool, text: text[..text.floor_char_boundary(Self::MAX_BYTES)].into(), has_failed, whole }
    }

    /// Whether it tells a reviewer nothing new. All failures are alike in that.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        self == other || (self.has_failed && other.has_failed)
    }
}

/// The text, with the structured content wherever that says more. Many servers send both, the second in a wrapper.
fn text_of(output: &ToolOutput) -> String {
    let text = Part::join(&output.parts);
    let Some(structured) = &output.structured else { return text };
    let wrapped =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    let said = |part: &Part, value: &Value| matches!(part, Part::Text(text) if value == text || serde_json::from_str(text).is_ok_and(|own: Value| own == *value));
    match (&output.parts[..], wrapped.unwrap_or(structured)) {
        ([part], value) if said(part, value) || said(part, structured) => text,
        ([], value) => lenient::text(value),
        (parts, list @ Value::Array(items))
            if parts.len() == items.len() && parts.iter().zip(items).all(|(part, item)| said(part, item)) =>
        {
            list.to_string()
        }
        _ => format!("{text}\n{structured}"),
    }
}
