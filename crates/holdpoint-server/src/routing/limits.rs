//! Holds a request to its caller's rate, and its body to the time in which it must arrive.

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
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
    if let Ok(caller) = caller(&parts)
        && class != RequestClass::Turn
        && let Err(fault) = runtime.count_request(caller, class)
    {
        return ApiError::from(fault).into_response();
    }
    parts.extensions.insert(class);
    if body.is_end_stream() {
        return next.run(Request::from_parts(parts, body)).await;
    }
    let body = Body::new(DeadlineBody::new(runtime.limits().settings.body_timeout, body));
    let mut response = next.run(Request::from_parts(parts, body)).await;
    let (status, headers) = (response.status(), response.headers_mut());
    // A body that is refused unread ends its connection. Unwarned, a client would reuse that.
    if matches!(status, StatusCode::PAYLOAD_TOO_LARGE | StatusCode::SERVICE_UNAVAILABLE) {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if status == StatusCode::SERVICE_UNAVAILABLE && !headers.contains_key("x-should-retry") {
        headers.extend(retry_after(1));
    }
    response
}
