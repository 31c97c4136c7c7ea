//! Holds a request to its caller's rate, and its body to the time in which it must arrive.

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use holdpoint_runtime::base::caller::Caller;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::node::Runtime;
use tower_http::timeout::DeadlineBody;

use crate::access::caller;
use crate::error::{ApiError, retry_after};

pub(super) async fn enforce(
    State((runtime, class)): State<(Runtime, RequestClass)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    // A stranger gets no further than a public page.
    let caller = caller(&parts).ok();
    if let Some(caller) = caller
        && let Err(fault) = check_rate(&runtime, caller, class)
    {
        return ApiError::from(fault).into_response();
    }
    let (turn_caller, has_body) =
        (caller.filter(|_| class == RequestClass::Turn).cloned(), !body.is_end_stream());
    parts.extensions.insert(class);
    let timeout = runtime.limits().settings.body_timeout;
    let body = if has_body { Body::new(DeadlineBody::new(timeout, body)) } else { body };
    let mut response = next.run(Request::from_parts(parts, body)).await;
    let (status, headers) = (response.status(), response.headers_mut());
    if let Some(caller) = turn_caller {
        count_if_faulty(&runtime, &caller, status);
    }
    // A body that is refused unread ends its connection. Unwarned, a client would reuse that.
    if has_body && matches!(status, StatusCode::PAYLOAD_TOO_LARGE | StatusCode::SERVICE_UNAVAILABLE) {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if has_body && status == StatusCode::SERVICE_UNAVAILABLE && !headers.contains_key("x-should-retry") {
        headers.extend(retry_after(1));
    }
    response
}

pub(crate) fn check_rate(runtime: &Runtime, caller: &Caller, class: RequestClass) -> Result<(), Fault> {
    if class == RequestClass::Turn && !runtime.limits().is_rate_spent(caller, class) {
        return Ok(());
    }
    runtime.count_request(caller, class)
}

/// Its scope counts only a turn that gets as far as admission, so faulty ones are counted here.
pub(crate) fn count_if_faulty(runtime: &Runtime, caller: &Caller, status: StatusCode) {
    if matches!(status.as_u16(), 400..=415) {
        let _ = runtime.count_request(caller, RequestClass::Turn);
    }
}
