//! Takes a WebSocket's requests in turn. Each passes the checks of a request over HTTP, and then the same code.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::request::Parts;
use data_encoding::BASE32_DNSSEC;
use holdpoint_runtime::base::caller::{Caller, Purpose};
use holdpoint_runtime::base::limits::{RequestClass, Slot};
use holdpoint_runtime::engine::Scope;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::kept::{Kept, Ticket};
use super::wire::{Close, Received, Wire};
use crate::access::{RequestContext, trace_headers};
use crate::auth::{Authenticator, unauthorized};
use crate::error::ApiError;
use crate::extract::{Document, read};
use crate::responses::continuation::Continuation;
use crate::responses::events::Events;
use crate::responses::ogx::Dialect;
use crate::responses::projection::Projection;
use crate::responses::retries::{Client, cues};
use crate::responses::{create, ids};
use crate::routing::{check_rate, count_if_faulty, identify_again};
use crate::sse::KEEP_ALIVE;
use crate::upload::BodyCharge;

/// Every event repeats it.
const MAX_STREAM_ID_BYTES: usize = 256;

/// How many values of `stream_id` have their latest response kept.
const MAX_LANES: usize = 64;

pub(super) struct Session {
    auth: Arc<Authenticator>,
    kept: Arc<Kept>,
    /// That of the handshake.
    head: Parts,
    /// Who opened it.
    opener: RequestContext,
    dialect: Dialect,
    /// Oldest first.
    latest: Vec<Latest>,
    /// That of the request at hand.
    stream_id: Option<String>,
}

/// The latest response with one `stream_id`, if the store would not give it.
struct Latest {
    stream_id: Option<String>,
    id: String,
    ticket: Ticket,
}

/// What a message has beside the fields of a request.
#[derive(Deserialize)]
struct Envelope<'a> {
    r#type: &'a str,
    stream_id: Option<&'a str>,
    generate: Option<bool>,
}

enum Answer {
    /// Also has the number of the cues that led to it.
    Running(Box<Projection>, Slot, usize),
    /// It repeats much of its request, whose memory therefore stays counted until it is sent.
    Echo(Events, BodyCharge),
}

impl Session {
    pub(super) fn new(
        auth: Arc<Authenticator>,
        kept: Arc<Kept>,
        mut head: Parts,
        dialect: Dialect,
    ) -> Result<Self, ApiError> {
        // It would make every request a repeat of the first.
        head.headers.remove("idempotency-key");
        let opener = RequestContext::of(&head)?.clone();
        Ok(Self { auth, kept, head, opener, dialect, latest: Vec::new(), stream_id: None })
    }

    pub(super) async fn run(mut self, mut wire: Wire) {
        let end = Instant::now() + self.auth.runtime.limits().settings.socket_lifetime;
        let close = loop {
            self.stream_id = None;
            let served = match self.next_request(&mut wire, end).await {
                Ok(Some(received)) => {
                    // Once this has been served, the next message may already have begun.
                    wire = wire.shrink().await;
                    // Boxed, since thousands of connections may be idle.
                    Box::pin(self.serve(&mut wire, received)).await
                }
                Ok(None) => Ok(()),
                Err(close) => Err(close),
            };
            match served {
                Ok(()) => wire = wire.shrink().await,
                Err(close) => break close,
            }
        };
        self.latest.clear();
        let Close::With(code, error) = close else { return wire.close(None).await };
        if let Some(error) = error {
            let _ = wire.send(self.error_events(error).frames).await;
        }
        wire.close(Some(code)).await;
    }

    /// Only here does a stop, its age or a lapsed credential end a connection, so a response in progress is finished.
    async fn next_request(&self, wire: &mut Wire, end: Instant) -> Result<Option<Received>, Close> {
        let lapse = async {
            loop {
                sleep(KEEP_ALIVE).await;
                if let Err(error) = Box::pin(self.sign_in()).await
                    && is_lapse(&error)
                {
                    return error;
                }
            }
        };
        tokio::select! {
            biased;
            () = self.auth.runtime.stopping() => Err(Close::With(CloseCode::Away, None)),
            () = sleep_until(end) => Err(Close::With(CloseCode::Away, Some(too_old()))),
            received = wire.receive() => received,
            error = lapse => Err(Close::With(CloseCode::Policy, Some(error))),
        }
    }

    async fn serve(&mut self, wire: &mut Wire, received: Received) -> Result<(), Close> {
        let answer = match wire.during(self.sign_in()).await? {
            Err(error) if is_lapse(&error) => return Err(Close::With(CloseCode::Policy, Some(error))),
            Err(error) => Err(error),
            Ok((caller, scope)) => {
                let answer = wire.during(self.answer(&caller, &scope, received)).await?;
                answer.inspect_err(|error| count_if_faulty(&self.auth.runtime, &caller, error.status))
            }
        };
        match answer {
            Err(error) => wire.send(self.error_events(error).frames).await,
            Ok(Answer::Echo(events, _memory)) => wire.send(events.frames).await,
            Ok(Answer::Running(projection, slot, cues)) => self.follow(wire, *projection, slot, cues).await,
        }
    }

    /// The runtime as the handshake's credential may use it now, under the configuration that is in force.
    async fn sign_in(&self) -> Result<(Caller, Scope), ApiError> {
        let (caller, opener) = (identify_again(&self.auth, &self.head).await?, &self.opener);
        if (&caller.tenant, &caller.principal) != (&opener.caller.tenant, &opener.caller.principal) {
            return Err(unauthorized(
                "this connection's key now belongs to someone else; open a new connection",
            ));
        }
        let scope = self.auth.runtime.scope(&caller, opener.channel, Purpose::Run)?;
        let (parent, state) = trace_headers(&self.head);
        Ok((caller, scope.in_trace(parent, state.as_deref())))
    }

    async fn answer(
        &mut self,
        caller: &Caller,
        scope: &Scope,
        received: Received,
    ) -> Result<Answer, ApiError> {
        check_rate(&self.auth.runtime, caller, RequestClass::Turn)?;
        let body = parse(received)?;
        let Envelope { r#type, stream_id, generate } = read(&body, "")?;
        if stream_id.is_some_and(|id| id.len() > MAX_STREAM_ID_BYTES) {
            return Err(ApiError::invalid(
                "stream_id",
                format_args!("the limit is {MAX_STREAM_ID_BYTES} bytes"),
            ));
        }
        self.stream_id = stream_id.map(String::from);
        match r#type {
            "response.create" => {}
            "response.steer" => {
                count_if_faulty(&self.auth.runtime, caller, StatusCode::BAD_REQUEST);
                let events = self.refuse_steering(&body);
                return Ok(Answer::Echo(events, body.memory));
            }
            other => return Err(ApiError::unsupported("type", format_args!("messages of type {other:?}"))),
        }
        let named = self.latest.extract_if(.., |latest| body["previous_response_id"] == *latest.id).next();
        let earlier = named.as_ref().and_then(|named| named.ticket.get());
        let answer = self.create(scope, body, generate != Some(false), earlier.as_deref()).await;
        let answer = answer.map_err(explain_forgetting)?;
        // Only now, since Open Responses has a request that fails forget the response that it names.
        self.latest.extend(named.filter(|named| named.stream_id != self.stream_id));
        Ok(answer)
    }

    async fn create(
        &mut self,
        scope: &Scope,
        body: Document,
        generates: bool,
        earlier: Option<&Continuation>,
    ) -> Result<Answer, ApiError> {
        if body["background"] == true {
            return Err(ApiError::unsupported("background", "background responses on a WebSocket; use HTTP"));
        }
        let headers = &self.head.headers;
        create::check_mcp_urls(scope, headers, self.head.version, &body)?;
        let cues = earlier.map_or(0, |earlier| earlier.cues) + cues(&body).count();
        if !generates {
            let (continuation, echo) = create::prepare(scope, headers, &body, earlier).await?;
            let id = [ids::RESPONSE, &BASE32_DNSSEC.encode(&rand::random::<[u8; 25]>())].concat();
            let mut events = self.events();
            Projection::emit_empty_response(&mut events, &id, &echo);
            self.keep(id, Some(continuation), cues);
            return Ok(Answer::Echo(events, body.memory));
        }
        let client = Client::on_socket(headers, &body);
        let (watch, reply, slot) = create::start(scope, headers, client, body, earlier).await?;
        let projection = Projection::new(watch, self.dialect).answering(client.retries, reply);
        Ok(Answer::Running(projection.into(), slot, cues))
    }

    async fn follow(
        &mut self,
        wire: &mut Wire,
        mut projection: Projection,
        slot: Slot,
        cues: usize,
    ) -> Result<(), Close> {
        projection.begin_stream(self.events());
        let last_lines = loop {
            match wire.during(projection.next_lines()).await? {
                (lines, true) => break lines,
                (lines, false) => wire.send(lines).await?,
            }
        };
        let continuation = projection.unstored().and_then(|(run, thread)| Continuation::of_run(run, thread));
        self.keep(projection.id(), continuation, cues);
        // Before the client hears of the end, so that its next request finds the slot free.
        drop((projection, slot));
        wire.send(last_lines).await
    }

    fn keep(&mut self, id: String, continuation: Option<Continuation>, cues: usize) {
        self.latest.retain(|latest| latest.stream_id != self.stream_id);
        let Some(mut continuation) = continuation else { return };
        if self.latest.len() >= MAX_LANES {
            self.latest.remove(0);
        }
        continuation.cues = cues;
        let (stream_id, weight) = (self.stream_id.clone(), continuation.weight());
        self.latest.push(Latest { stream_id, id, ticket: self.kept.insert(continuation, weight) });
    }

    fn events(&self) -> Events {
        Events::for_socket(self.stream_id.clone())
    }

    fn error_events(&self, error: ApiError) -> Events {
        let mut event = json!({ "status": error.status.as_u16(), "error": error });
        // Open Responses requires a code here.
        if error.code.is_none() {
            event["error"]["code"] = event["error"]["type"].clone();
        }
        if let Some(seconds) = error.retry_after {
            event["error"]["headers"] = json!({ "retry-after": seconds.to_string() });
        }
        let mut events = self.events();
        events.emit_unnumbered("error", event);
        events
    }

    /// It has an event of its own, since a client would take an `error` for the answer to its next request.
    fn refuse_steering(&self, body: &Document) -> Events {
        let message = "Holdpoint does not support steering; send this input in a `response.create`";
        let event = json!({
            "steer": { "previous_response_id": body["previous_response_id"], "input": body["input"] },
            "error": { "type": "invalid_request_error", "code": "steering_not_supported", "message": message },
        });
        let mut events = self.events();
        events.emit("response.steer.failed", event);
        events
    }
}

fn parse(Received { bytes, mut memory }: Received) -> Result<Document, ApiError> {
    Document::parse(&memory.weigh(bytes)?, memory)
}

/// A client may name a response that it got a moment ago, and would not guess why that is gone.
fn explain_forgetting(mut error: ApiError) -> ApiError {
    if error.code.as_deref() == Some("previous_response_not_found") {
        error.message += ". A connection remembers only its own latest `store: false` response, and forgets it \
            when a request that names it is refused. Leave out `previous_response_id`, and send a decision \
            alone, or anything else with the whole history.";
    }
    error
}

/// Whether a failure to sign in is for good, and not for as long as the store or the identity provider is away.
fn is_lapse(error: &ApiError) -> bool {
    matches!(error.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

fn too_old() -> ApiError {
    let problem = "this connection has reached its age limit (`limits.socket_lifetime`); open a new one";
    ApiError::new(StatusCode::BAD_REQUEST, problem).code("websocket_connection_limit_reached")
}
