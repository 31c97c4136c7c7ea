//! Turns a request away when the process has too much to do, before any of it reaches a thread.

mod answer;
mod deadline;
mod demand;

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request, State};
use axum::http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, CONNECTION, RETRY_AFTER};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use holdpoint_runtime::base::caller::{Caller, Purpose};
use holdpoint_runtime::base::limits::{Lane, Limits, Place, Reservation};

use self::answer::Answers;
pub(crate) use self::deadline::time_body;
use self::demand::Demand;
use crate::access::channel;
use crate::auth::Gate;
use crate::extract::RawBody;
use crate::guard::{is_event_stream, refusal};
use crate::{ApiError, App};

/// The limit that a request has met.
#[derive(Clone, Copy)]
enum Overload {
    Rate(Duration),
    Runs,
    Followers,
}

/// What a request that was let in has taken.
#[derive(Default)]
struct Admission {
    run: Option<Place>,
    follower: Option<Place>,
}

/// Stands behind the guard. Whoever that did not recognise gets no further than a probe or the sign-in page.
pub(crate) async fn enforce(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let (app, (mut parts, mut body)) = (&gate.app, request.into_parts());
    let limits = app.limits();
    let Some(caller) = parts.extensions.get::<Caller>() else {
        return next.run(Request::from_parts(parts, body)).await;
    };
    let demand = Demand::of(&parts);
    let mut admission = admit(limits, caller, demand, demand.lane());
    if admission.is_err() && demand == Demand::Turn {
        // Only a request that would be refused pays for being read twice.
        let RawBody(bytes, _allowance) = match RawBody::from_request(Request::new(body), app).await {
            Ok(body) => body,
            Err(error) => return closing(refusal(&gate, &parts, error)),
        };
        // It is counted first, so that the rate bounds these reads of the store too.
        if let Some(answers) = Answers::of(&parts, &bytes)
            && let Ok(spare) = admit(limits, caller, demand, Lane::Decision)
            && let Ok(scope) = app.scope(caller, channel(&parts), Purpose::Run)
            && answers.is_any_open(&scope).await
        {
            admission = Ok(spare);
        }
        body = bytes.into();
    }
    let Admission { run, follower } = match admission {
        Ok(admission) => admission,
        Err(overload) => return refuse(app, overload, |error| refusal(&gate, &parts, error)),
    };
    let has_body = !body.is_end_stream();
    if has_body || run.is_some() {
        let charge = limits.bodies.open(demand.lane());
        if let Some(place) = run {
            parts.extensions.insert(Reservation::new(place, charge.clone()));
        }
        parts.extensions.insert(charge);
    }
    let response = next.run(Request::from_parts(parts, body)).await;
    if has_body
        && matches!(response.status(), StatusCode::PAYLOAD_TOO_LARGE | StatusCode::SERVICE_UNAVAILABLE)
    {
        return closing(response);
    }
    if !is_event_stream(&response) {
        return response;
    }
    // A stream that has no place yet only reads, so dropping it leaves no trace.
    match follower.or_else(|| limits.followers.try_take(Lane::Work)) {
        Some(place) => response.map(|body| keeping(place, body)),
        None => with_cors_of(&response, refuse(app, Overload::Followers, IntoResponse::into_response)),
    }
}

fn admit(limits: &Limits, caller: &Caller, demand: Demand, lane: Lane) -> Result<Admission, Overload> {
    limits.count_request(caller, lane).map_err(Overload::Rate)?;
    let mut admission = Admission::default();
    if matches!(demand, Demand::Turn | Demand::Fork) {
        admission.run = Some(limits.runs.try_take(lane).ok_or(Overload::Runs)?);
    }
    if demand == Demand::Turn {
        admission.follower = Some(limits.followers.try_take(lane).ok_or(Overload::Followers)?);
    }
    Ok(admission)
}

/// A body that is refused unread ends its connection. Unwarned, a client would reuse that.
fn closing(mut response: Response) -> Response {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    if response.status() == StatusCode::SERVICE_UNAVAILABLE
        && !response.headers().contains_key("x-should-retry")
    {
        response.headers_mut().extend(retry_after(1));
    }
    response
}

fn retry_after(seconds: u64) -> [(HeaderName, HeaderValue); 2] {
    [(RETRY_AFTER, seconds.into()), (ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"))]
}

fn keeping(place: Place, body: Body) -> Body {
    Body::from_stream(body.into_data_stream().inspect(move |_| _ = &place))
}

fn with_cors_of(replaced: &Response, mut refusal: Response) -> Response {
    let cors =
        replaced.headers().iter().filter(|(name, _)| name.as_str().starts_with("access-control-allow-"));
    refusal.headers_mut().extend(cors.map(|(name, value)| (name.clone(), value.clone())));
    refusal
}

fn refuse(app: &App, overload: Overload, respond: impl FnOnce(ApiError) -> Response) -> Response {
    let settings = app.limits().settings;
    let (key, limit, problem, code) = match overload {
        Overload::Rate(_) => {
            ("requests_per_second", settings.requests_per_second, "too many requests", "rate_limit_exceeded")
        }
        Overload::Runs => ("runs", settings.runs, "too many runs are under way", "too_many_runs"),
        Overload::Followers => {
            ("followers", settings.followers, "too many streams are open", "too_many_followers")
        }
    };
    app.note_refusal(key);
    let seconds = if let Overload::Rate(wait) = overload { wait.as_secs_f64().ceil() as u64 } else { 1 };
    let message = format!("{problem} (`limits.{key}` is {limit}); nothing was changed, so try again");
    let mut response = respond(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message).code(code));
    response.headers_mut().extend(retry_after(seconds));
    response
}
