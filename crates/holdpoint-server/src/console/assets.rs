//! The styles and scripts, which are part of the binary.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use holdpoint_core::Digest;
use include_dir::{Dir, include_dir};

use crate::error::ApiError;
use crate::extract::Params;

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/console/assets");

pub(super) async fn serve(Params(name): Params, headers: HeaderMap) -> Result<Response, ApiError> {
    let bytes = ASSETS.get_file(&name).ok_or_else(|| ApiError::not_found("asset", &name))?.contents();
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    // Browsers check back each time, so that no page meets the scripts of an older release.
    let tag = format!("\"{}\"", Digest::of_bytes(bytes));
    let caching = [(header::CACHE_CONTROL, "no-cache"), (header::ETAG, &tag)];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|held| *held == tag) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    Ok((caching, [(header::CONTENT_TYPE, media_type)], bytes).into_response())
}
