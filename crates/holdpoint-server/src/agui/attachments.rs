//! The parts of a message that are not text, as a client sends them and as it gets them back.

use std::fmt::Display;

use holdpoint_core::Part;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::extract::read_object;

/// It is sent back in snapshots, where a field that is null or unknown would upset the client.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Source<'a> {
    r#type: SourceKind,
    value: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<&'a str>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum SourceKind {
    Data,
    Url,
    File,
}

impl<'a> Source<'a> {
    fn of(url: &'a str) -> Self {
        match url.strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
            Some((mime, value)) => Self { r#type: SourceKind::Data, value, mime_type: Some(mime) },
            None => Self { r#type: SourceKind::Url, value: url, mime_type: None },
        }
    }

    /// Gives `None` where no provider could find the content.
    fn url(&self) -> Option<String> {
        let is_url = ["data:", "http://", "https://"].iter().any(|scheme| self.value.starts_with(scheme));
        match self.r#type {
            SourceKind::Data => Some(format!("data:{};base64,{}", self.mime_type?, self.value)),
            SourceKind::Url if is_url => Some(self.value.into()),
            SourceKind::Url | SourceKind::File => None,
        }
    }

    /// Providers want a name, and some go by its ending.
    fn default_name(&self) -> &'static str {
        if self.mime_type == Some("application/pdf") { "document.pdf" } else { "document" }
    }
}

/// What no model can use is kept for the transcript, and the model is told that it is there.
pub(super) fn read(kind: &str, part: &Value, at: &dyn Display) -> Result<Part, ApiError> {
    let source: Source<'_> = read_object(&part["source"], format_args!("{at}.source"))?;
    if matches!(source.r#type, SourceKind::Data) && source.mime_type.is_none() {
        return Err(ApiError::missing(format_args!("{at}.source.mimeType")));
    }
    let metadata = &part["metadata"];
    Ok(match (kind, source.url()) {
        ("image", Some(url)) => Part::Image(url),
        ("document", Some(url)) => {
            let name = metadata["filename"].as_str().or(metadata["name"].as_str());
            Part::File { name: name.unwrap_or(source.default_name()).into(), url }
        }
        _ => {
            let mut data = json!({ "type": kind, "source": source });
            if metadata.is_object() {
                data["metadata"] = metadata.clone();
            }
            Part::Other { placeholder: placeholder(kind), data }
        }
    })
}

/// A part in a snapshot. Read again, it is the same part, so that it does not pass for an edit.
pub(super) fn show(part: &Part) -> Value {
    match part {
        Part::Image(url) => json!({ "type": "image", "source": Source::of(url) }),
        Part::File { name, url } => {
            let source = Source::of(url);
            let mut shown = json!({ "type": "document", "source": source });
            if name != source.default_name() {
                shown["metadata"] = json!({ "filename": name });
            }
            shown
        }
        Part::Other { data, .. } if data.get("source").is_some() => data.clone(),
        _ => json!({ "type": "text", "text": part.as_text() }),
    }
}

pub(super) fn placeholder(what: &str) -> String {
    format!("[{what}, which cannot be shown here]")
}
