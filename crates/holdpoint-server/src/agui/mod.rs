//! AG-UI, with the routes by which CopilotKit talks to its own runtime.
//!
//! A run's input is compared with the log (`input`, `reconcile`), and the thread is then followed until
//! it rests (`stream`). Every run ends by restating the truth (`transcript`, `interrupts`).

mod agents;
mod attachments;
mod events;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod input;
mod interrupts;
mod numbers;
mod reconcile;
mod stop;
mod stream;
mod transcript;

use std::sync::{Arc, OnceLock};

use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use futures_util::StreamExt;
use holdpoint_core::{Channel, HoldId, HoldStatus, Refusal, Setup, Thread};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::base::limits::RequestClass::{Decision, Turn, Work};
use holdpoint_runtime::config::ChatSettings;
use holdpoint_runtime::engine::{AdmittedScope, Follower};
use serde_json::json;

use self::agents::{agent_entry, info, setup};
use self::input::Input;
use self::stream::Stream;
use crate::access::Runner;
use crate::error::{ApiError, or_not_found};
use crate::extract::{Body, Params};
use crate::routing::{Audience, CookieUse, RoutePolicy, Routes, own_client};
use crate::sse;

const POLICY: RoutePolicy = RoutePolicy {
    audience: Audience::SignedIn,
    cookie: CookieUse::Accepted,
    channel: |headers, sign_in| own_client(headers, sign_in).unwrap_or(Channel::AgUi),
    allows_cors: true,
    rechecks_feeds: true,
};

pub(crate) fn mount(routes: &mut Routes) {
    let table = [
        (Work, "/agui/info", get(info)),
        (Turn, "/agui/agent/{name}/run", post(run)),
        (Work, "/agui/agent/{name}/connect", post(connect)),
        (Decision, "/agui/agent/{name}/stop/{thread}", post(stop::stop)),
        (Work, "/agui/holds/{id}/closed", get(await_closing)),
    ];
    routes.add(&POLICY, table);
    routes.reserve(&POLICY, "/agui");
}

/// Why a run's input changed nothing.
enum SubmitError {
    /// Its message would pass over an open hold, or throw away a workflow's unfinished turn.
    Unanswered,
    /// It is wrong, and would be so again.
    Refused(ApiError),
    /// It may go through later.
    Failed(ApiError),
    /// The thread is someone else's.
    Forbidden(ApiError),
    /// The thread has no room for what it brings.
    Full(ApiError),
}

impl From<Fault> for SubmitError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(Refusal::Unanswered { .. } | Refusal::MidWorkflow) => Self::Unanswered,
            Fault::Forbidden(_) => Self::Forbidden(fault.into()),
            Fault::Refused(Refusal::ThreadTooLarge { .. }) => Self::Full(fault.into()),
            Fault::Refused(_) => Self::Refused(fault.into()),
            _ => Self::Failed(fault.into()),
        }
    }
}

async fn run(Runner(scope): Runner, Params(name): Params, Body(body): Body) -> Result<Response, ApiError> {
    let chat = agent_entry(&scope, &name)?.chat;
    let input = Arc::new(Input::read(&body)?);
    let answered: Vec<_> = input.resume.iter().filter_map(|entry| entry.interrupt_id.parse().ok()).collect();
    let (scope, slot) = scope.admit_turn(Some(&input.thread_id), &answered, &body.memory.charge).await?;
    let whole = async {
        let setup = match input.may_start_turn() {
            true => match setup(&scope, &name, &input).await {
                // An answer needs no list of tools, so a message that came with it must not hold it up.
                Err(_) if !input.resume.is_empty() => return Err(SubmitError::Unanswered),
                setup => Some(setup?),
            },
            false => None,
        };
        submit(&scope, &input, setup, chat).await
    };
    let mut attempt = whole.await;
    let passes_over_hold = matches!(attempt, Err(SubmitError::Unanswered));
    if passes_over_hold {
        // CopilotKit sends what was typed under a card along with the answer, which must still count.
        attempt = submit(&scope, &input, None, chat).await;
    }
    let (follower, error) = match attempt {
        Ok(follower) => (follower, None),
        // A client keeps a refused message and sends it with every answer, which must still count.
        Err(SubmitError::Full(error)) if !input.resume.is_empty() => {
            match submit(&scope, &input, None, chat).await {
                Ok(follower) => (follower, Some(error)),
                Err(_) => return Err(error),
            }
        }
        Err(SubmitError::Forbidden(error) | SubmitError::Full(error)) => return Err(error),
        // No card has been used up, and a snapshot would take away what the client has to send again.
        Err(SubmitError::Failed(error)) if input.resume.is_empty() => {
            return Ok(stream::only_error(slot, &error));
        }
        Err(SubmitError::Failed(error) | SubmitError::Refused(error)) => {
            (scope.connect(&input.thread_id).await?, Some(error))
        }
        Err(SubmitError::Unanswered) => (scope.connect(&input.thread_id).await?, None),
    };
    let mut stream = Stream::new(follower, &input, chat, scope.author());
    if let Some(error) = error {
        stream.report(&error.message, error.code.as_deref().unwrap_or("invalid_answer"));
    }
    if passes_over_hold {
        stream.refuse_message();
    } else {
        input.skipped_parts().for_each(|(message, kind)| stream.skip_part(message, kind));
    }
    Ok(stream.respond(slot))
}

/// Without a `setup`, only the input's answers are taken.
async fn submit(
    scope: &AdmittedScope,
    input: &Arc<Input>,
    setup: Option<Setup>,
    chat: ChatSettings,
) -> Result<Follower, SubmitError> {
    let unreadable = Arc::new(OnceLock::new());
    let reconcile = {
        let (input, unreadable, by) = (input.clone(), unreadable.clone(), scope.author().clone());
        move |thread: &Thread| {
            reconcile::submission(thread, &input, setup.as_ref(), chat, &by).unwrap_or_else(|error| {
                unreadable.get_or_init(|| error.message);
                None
            })
        }
    };
    let follower = scope.converse(&input.thread_id, reconcile).await?;
    match unreadable.get() {
        Some(problem) => Err(SubmitError::Refused(ApiError::new(StatusCode::BAD_REQUEST, problem))),
        None => Ok(follower),
    }
}

async fn connect(
    Runner(scope): Runner,
    Params(name): Params,
    Body(body): Body,
) -> Result<Response, ApiError> {
    let chat = agent_entry(&scope, &name)?.chat;
    let input = Input::read(&body)?;
    let slot = scope.admit_stream()?;
    if scope.find(&input.thread_id).await?.is_none() {
        return Ok(sse::respond(slot, futures_util::stream::empty()));
    }
    let follower = scope.connect(&input.thread_id).await?;
    Ok(Stream::new(follower, &input, chat, scope.author()).restoring().respond(slot))
}

/// Gives one event once a hold is no longer open, so that a page which cannot decide it knows when to go on.
async fn await_closing(Runner(scope): Runner, Params(id): Params) -> Result<Response, ApiError> {
    let hold: HoldId = id.parse().map_err(|_| ApiError::not_found("hold", &id))?;
    let mut changes = scope.hold_changes();
    let status = move |thread: Thread| thread.hold(hold).map(|(hold, _)| hold.status());
    let thread = scope.read_around(hold).await.map_err(or_not_found("hold", &id))?;
    let mut current = status(thread).ok_or_else(|| ApiError::not_found("hold", &id))?;
    let slot = scope.admit_stream()?;
    let closing = async move {
        while current == HoldStatus::Open {
            tokio::select! {
                changed = changes.next() => if changed.is_none_or(|changed| changed == hold) {
                    current = status(scope.read_around(hold).await.ok()?)?;
                },
                () = scope.stopping() => return None,
            }
        }
        Some(format!("data: {}\n\n", json!({ "id": hold, "status": current.name() })).into_bytes())
    };
    Ok(sse::respond(slot, futures_util::stream::once(closing).filter_map(std::future::ready)))
}
