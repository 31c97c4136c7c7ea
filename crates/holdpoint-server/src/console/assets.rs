//! The styles and scripts, which are part of the binary.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use holdpoint_core::Digest;

use crate::error::ApiError;
use crate::extract::Params;

/// Pairs the name of each file in a folder with its text.
macro_rules! embed {
    ($folder:literal: $($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!($folder, "/", $name)))),*]
    };
}
pub(super) use embed;

const ASSETS: &[(&str, &str)] = embed!("assets":
    "base.css", "card.css", "chat.css", "controls.css", "layout.css", "lists.css", "thread.css", "values.css",
    "agui.js", "batch.js", "card.js", "chat.js", "decide.js", "fields.js", "hold.js", "http.js", "inbox.js",
    "live.js", "page.js", "shell.js", "thread.js", "transcript.js", "icon.svg",
);

pub(super) async fn serve(Params(name): Params, headers: HeaderMap) -> Result<Response, ApiError> {
    let found = ASSETS.iter().find(|(known, _)| *known == name);
    let (_, text) = found.ok_or_else(|| ApiError::not_found("asset", &name))?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    // Browsers check back each time, so that no page meets the scripts of an older release.
    let tag = format!("\"{}\"", Digest::of_bytes(text.as_bytes()));
    let caching = [(header::CACHE_CONTROL, "no-cache"), (header::ETAG, &tag)];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|held| *held == tag) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    Ok((caching, [(header::CONTENT_TYPE, media_type)], *text).into_response())
}
