//! Receives a request's body, within its own limits and the memory that all bodies share.

use std::error::Error;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use holdpoint_core::weight;
use holdpoint_runtime::base::limits::{BodyLimit, Charge, Overrun, RequestClass};
use holdpoint_runtime::node::Runtime;
use http_body_util::BodyExt;
use tower_http::timeout::TimeoutError;

use crate::error::ApiError;

/// The memory that a body has taken. Keep it for as long as what was parsed.
pub(crate) struct BodyCharge {
    runtime: Runtime,
    pub(crate) charge: Charge,
    limit: BodyLimit,
    /// Ends the message about a body that is over its limit.
    limit_source: &'static str,
    size: usize,
}

/// A body that is fit to be parsed, less any byte order mark. Its limit follows from `server.max_body`.
pub(crate) async fn receive(
    request: Request,
    runtime: &Runtime,
    limit_for: fn(usize) -> BodyLimit,
) -> Result<(Bytes, BodyCharge), ApiError> {
    let (parts, body) = request.into_parts();
    let class = parts.extensions.get().copied().unwrap_or(RequestClass::Work);
    let mut memory = BodyCharge::open(runtime, class, limit_for);
    let bytes = read(body, &memory).await?;
    Ok((memory.weigh(bytes.into())?, memory))
}

/// The form of a route that needs no key, within the share of the memory that strangers have.
pub(crate) async fn receive_from_stranger(
    body: Body,
    runtime: &Runtime,
    max_bytes: usize,
) -> Result<(Vec<u8>, BodyCharge), ApiError> {
    let (charge, limit) = (runtime.limits().bodies.open_for_stranger(), BodyLimit::of_form(max_bytes));
    let memory = BodyCharge { runtime: runtime.clone(), charge, limit, limit_source: "", size: 0 };
    Ok((read(body, &memory).await?, memory))
}

async fn read(mut body: Body, memory: &BodyCharge) -> Result<Vec<u8>, ApiError> {
    let BodyCharge { runtime, limit, .. } = memory;
    let mut bytes = Vec::new();
    memory.reserve(&mut bytes, body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
    let cut_off = |error| {
        let problem = format!("the body was cut off: {error}");
        timeout_behind(&error, runtime).unwrap_or(ApiError::new(StatusCode::BAD_REQUEST, problem))
    };
    while let Some(frame) = body.frame().await {
        let piece = frame.map_err(cut_off)?.into_data().unwrap_or_default();
        let size = bytes.len() + piece.len();
        if size > bytes.capacity() {
            let doubled = limit.size.min(bytes.capacity() * 2);
            memory.reserve(&mut bytes, size.max(doubled))?;
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

/// The 408, if a body could not be read because it took too long.
fn timeout_behind(error: &axum::Error, runtime: &Runtime) -> Option<ApiError> {
    std::iter::successors(error.source(), |&cause| cause.source())
        .find(|cause| cause.is::<TimeoutError>())?;
    Some(too_slow(runtime))
}

pub(crate) fn too_slow(runtime: &Runtime) -> ApiError {
    let timeout = runtime.limits().settings.body_timeout;
    let problem = format!("the body did not arrive within {timeout:?} (`limits.body_timeout`)");
    ApiError::new(StatusCode::REQUEST_TIMEOUT, problem).code("request_timeout")
}

/// An error may quote any string, and spells an unprintable character with six or more.
fn growth_when_quoted(body: &[u8]) -> usize {
    if body.is_ascii() && !body.contains(&0x7F) {
        return 0;
    }
    let characters = body.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|&c| c >= '\x7F');
    characters.map(|c| c.escape_debug().len().saturating_sub(c.len_utf8())).sum()
}

impl BodyCharge {
    /// A charge of nothing yet. Its limit follows from `server.max_body`.
    pub(crate) fn open(runtime: &Runtime, class: RequestClass, limit_for: fn(usize) -> BodyLimit) -> Self {
        let (charge, limit) = (runtime.limits().bodies.open(class), limit_for(runtime.boot().max_body_bytes));
        let limit_source = " (which follows from `server.max_body`)";
        Self { runtime: runtime.clone(), charge, limit, limit_source, size: 0 }
    }

    /// Takes room for this many bytes to arrive in all.
    pub(crate) fn make_room(&self, size: usize) -> Result<(), ApiError> {
        self.charge.receive(size, &self.limit).map_err(|overrun| self.explain(overrun))
    }

    /// Takes room to parse the whole body, and gives it less any byte order mark.
    pub(crate) fn weigh(&mut self, bytes: Bytes) -> Result<Bytes, ApiError> {
        self.size = bytes.len();
        self.add_weight(weight(&bytes).saturating_add(growth_when_quoted(&bytes)))?;
        Ok(bytes.slice_ref(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)))
    }

    /// Counts more JSON that the request is about to have parsed or copied.
    pub(crate) fn add_weight(&self, weight: usize) -> Result<(), ApiError> {
        self.charge.add_weight(weight, self.size, &self.limit).map_err(|overrun| self.explain(overrun))
    }

    fn reserve(&self, bytes: &mut Vec<u8>, size: usize) -> Result<(), ApiError> {
        self.make_room(size)?;
        bytes.reserve_exact(size - bytes.len());
        Ok(())
    }

    fn explain(&self, overrun: Overrun) -> ApiError {
        let problem = match overrun {
            Overrun::Size => format!("the body is larger than the limit of {} bytes", self.limit.size),
            Overrun::Weight => format!(
                "the request has so many values that it would take more than {} MiB to parse",
                self.limit.weight >> 20
            ),
            Overrun::Memory => {
                self.runtime.note_refusal("body_memory");
                let problem = "other requests' bodies have the memory that this one needs \
                               (`limits.body_memory`); nothing was changed, so try again";
                return ApiError::new(StatusCode::SERVICE_UNAVAILABLE, problem).code("too_many_bodies");
            }
        };
        let problem = problem + self.limit_source;
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem).code("request_too_large")
    }
}

impl Drop for BodyCharge {
    fn drop(&mut self) {
        self.charge.hand_over();
    }
}
