//! A request's `truncation` and `context_management`.

use std::num::NonZeroU32;

use holdpoint_core::{ContextOptions, Truncation};
use serde::Deserialize;
use serde_json::Value;

use crate::error::ApiError;
use crate::extract::{read, read_list, read_object};

#[derive(Deserialize)]
struct Management<'a> {
    r#type: &'a str,
    compact_threshold: Option<NonZeroU32>,
}

pub(super) fn read_options(body: &Value) -> Result<ContextOptions, ApiError> {
    let truncation = match read::<Option<&str>>(&body["truncation"], "truncation")? {
        None => Truncation::Summary,
        Some("auto") => Truncation::Auto,
        Some("disabled") => Truncation::Disabled,
        Some(_) => return Err(ApiError::invalid("truncation", r#"expected "auto" or "disabled""#)),
    };
    let mut options = ContextOptions { truncation, compact_threshold: None };
    let entries = read_list(&body["context_management"], "context_management")?;
    for (index, entry) in entries.iter().enumerate() {
        let at = format!("context_management[{index}]");
        let Management { r#type, compact_threshold } = read_object(entry, &at)?;
        if r#type != "compaction" {
            return Err(ApiError::invalid(format_args!("{at}.type"), r#"expected "compaction""#));
        }
        options = ContextOptions {
            truncation: Truncation::Summary,
            compact_threshold: compact_threshold.map(u32::from),
        };
    }
    Ok(options)
}
