//! AG-UI, with the routes by which CopilotKit talks to its own runtime.
//!
//! A run's input is compared with the log (`input`, `reconcile`), and the thread is then followed until
//! it rests (`stream`). Every run ends by restating the truth (`transcript`, `interrupts`).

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
use std::time::Duration;

use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use holdpoint_core::{CLIENT_LABEL, Command, HoldId, HoldStatus, Host, Refusal, Role, Setup, Thread, Tool};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::config::{Interaction, Offering};
use holdpoint_runtime::engine::{Follower, Plan, Scope};
use serde_json::{Map, Value, json};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use self::input::Input;
use self::stream::Stream;
use crate::access::Runner;
use crate::error::or_not_found;
use crate::extract::{Body, Params};
use crate::{ApiError, App, sse, wrong_method};

pub(crate) fn routes(app: &App) -> Router<App> {
    let origins = app.config().boot.cors_origins.iter().filter_map(|origin| origin.parse().ok());
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .allow_credentials(true)
        .max_age(Duration::from_secs(600));
    Router::new()
        .route("/agui/info", get(info))
        .route("/agui/agent/{name}/run", post(run))
        .route("/agui/agent/{name}/connect", post(connect))
        .route("/agui/agent/{name}/stop/{thread}", post(stop::stop))
        .route("/agui/holds/{id}/closed", get(await_closing))
        // A preflight ends up here, so this must be inside the layer.
        .method_not_allowed_fallback(wrong_method)
        .layer(cors)
}

async fn info(Runner(app): Runner) -> Json<Value> {
    let agents = app.catalog().agents().iter().map(|(name, offering)| {
        let description = offering.description.as_deref().unwrap_or_default();
        (
            name.clone(),
            json!({ "name": name, "description": description, "capabilities": capabilities(name, offering) }),
        )
    });
    let agents: Map<_, _> = agents.collect();
    Json(
        json!({ "version": env!("CARGO_PKG_VERSION"), "mode": "sse", "agents": agents, "telemetryDisabled": true }),
    )
}

fn capabilities(name: &str, offering: &Offering) -> Value {
    let is_workflow = matches!(offering.role, Role::Workflow(_));
    json!({
        "identity": { "name": name, "type": "holdpoint", "version": env!("CARGO_PKG_VERSION") },
        "transport": { "streaming": true },
        "tools": { "supported": true, "parallelCalls": true, "clientProvided": !is_workflow },
        "state": { "snapshots": true, "deltas": false, "persistentState": true },
        "reasoning": { "supported": true, "streaming": true },
        "multimodal": { "input": { "image": true } },
        "multiAgent": { "supported": is_workflow },
        "humanInTheLoop": { "supported": true, "approvals": true, "feedback": true, "interrupts": true, "approveWithEdits": true },
    })
}

/// Why a run's input changed nothing.
enum Setback {
    /// Its message would pass over an open hold, or throw away a workflow's unfinished turn.
    Unanswered,
    /// It is wrong, and would be so again.
    Refused(ApiError),
    /// It may go through later.
    Failed(ApiError),
    /// The thread is someone else's.
    Barred(ApiError),
    /// The thread has no room for what it brings.
    Full(ApiError),
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(Refusal::Unanswered { .. } | Refusal::MidWorkflow) => Self::Unanswered,
            Fault::Forbidden(_) => Self::Barred(fault.into()),
            Fault::Refused(Refusal::ThreadTooLarge { .. }) => Self::Full(fault.into()),
            Fault::Refused(_) => Self::Refused(fault.into()),
            _ => Self::Failed(fault.into()),
        }
    }
}

async fn run(Runner(app): Runner, Params(name): Params, Body(body): Body) -> Result<Response, ApiError> {
    let interaction = offering(&app, &name)?.interaction;
    let input = Arc::new(Input::read(&body)?);
    let whole = async {
        let setup = match input.may_start_turn() {
            true => match setup(&app, &name, &input).await {
                // An answer needs no list of tools, so a message that came with it must not hold it up.
                Err(_) if !input.resume.is_empty() => return Err(Setback::Unanswered),
                setup => Some(setup?),
            },
            false => None,
        };
        submit(&app, &input, setup, interaction).await
    };
    let mut attempt = whole.await;
    let passes_over_hold = matches!(attempt, Err(Setback::Unanswered));
    if passes_over_hold {
        // CopilotKit sends what was typed under a card along with the answer, which must still count.
        attempt = submit(&app, &input, None, interaction).await;
    }
    let (follower, error) = match attempt {
        Ok(follower) => (follower, None),
        // A client keeps a refused message and sends it with every answer, which must still count.
        Err(Setback::Full(error)) if !input.resume.is_empty() => {
            match submit(&app, &input, None, interaction).await {
                Ok(follower) => (follower, Some(error)),
                Err(_) => return Err(error),
            }
        }
        Err(Setback::Barred(error) | Setback::Full(error)) => return Err(error),
        // No card has been used up, and a snapshot would take away what the client has to send again.
        Err(Setback::Failed(error)) if input.resume.is_empty() => {
            return Ok(stream::only_error(&error.message, error.code.as_deref().unwrap_or("unavailable")));
        }
        Err(Setback::Failed(error) | Setback::Refused(error)) => (watch(&app, &input).await?, Some(error)),
        Err(Setback::Unanswered) => (watch(&app, &input).await?, None),
    };
    let mut stream = Stream::new(follower, &input, interaction, app.author());
    if let Some(error) = error {
        stream.report(&error.message, error.code.as_deref().unwrap_or("invalid_answer"));
    }
    if passes_over_hold {
        stream.refuse_message();
    } else {
        input.skipped_parts().for_each(|(message, kind)| stream.skip_part(message, kind));
    }
    Ok(stream.respond())
}

/// Without a `setup`, only the input's answers are taken.
async fn submit(
    app: &Scope,
    input: &Arc<Input>,
    setup: Option<Setup>,
    interaction: Interaction,
) -> Result<Follower, Setback> {
    let unreadable = Arc::new(OnceLock::new());
    let plan: Plan = {
        let (input, unreadable, by) = (input.clone(), unreadable.clone(), app.author().clone());
        Arc::new(move |thread| {
            reconcile::command(thread, &input, setup.as_ref(), interaction, &by).unwrap_or_else(|error| {
                unreadable.get_or_init(|| error.message);
                Command::Wake
            })
        })
    };
    let follower = app.converse(&input.thread_id, plan).await?;
    match unreadable.get() {
        Some(problem) => Err(Setback::Refused(ApiError::new(StatusCode::BAD_REQUEST, problem))),
        None => Ok(follower),
    }
}

async fn connect(Runner(app): Runner, Params(name): Params, Body(body): Body) -> Result<Response, ApiError> {
    let interaction = offering(&app, &name)?.interaction;
    let input = Input::read(&body)?;
    if app.find(&input.thread_id).await?.is_none() {
        return Ok(sse::respond(futures_util::stream::empty()));
    }
    Ok(Stream::new(watch(&app, &input).await?, &input, interaction, app.author()).respond())
}

/// Gives one event once a hold is no longer open, so that a page which cannot decide it knows when to go on.
async fn await_closing(Runner(app): Runner, Params(id): Params) -> Result<Response, ApiError> {
    let hold: HoldId = id.parse().map_err(|_| ApiError::not_found("hold", &id))?;
    let mut changes = app.hold_changes();
    let status = move |thread: Thread| thread.hold(hold).map(|(hold, _)| hold.status());
    let thread = app.read(hold.thread()).await.map_err(or_not_found("hold", &id))?;
    let mut current = status(thread).ok_or_else(|| ApiError::not_found("hold", &id))?;
    let closing = async move {
        while current == HoldStatus::Open {
            tokio::select! {
                changed = changes.next() => if changed.is_none_or(|changed| changed == hold) {
                    current = status(app.read(hold.thread()).await.ok()?)?;
                },
                () = app.stopping() => return None,
            }
        }
        Some(format!("data: {}\n\n", json!({ "id": hold, "status": current.name() })).into_bytes())
    };
    Ok(sse::respond(futures_util::stream::once(closing).filter_map(std::future::ready)))
}

async fn watch(app: &Scope, input: &Input) -> Result<Follower, Fault> {
    app.converse(&input.thread_id, Arc::new(|_| Command::Wake)).await
}

fn offering<'a>(app: &'a Scope, name: &str) -> Result<&'a Offering, ApiError> {
    app.catalog().agents().get(name).ok_or_else(|| ApiError::not_found("agent", name))
}

/// The agent with the page's tools, and with its context in the instructions.
async fn setup(app: &Scope, name: &str, input: &Input) -> Result<Setup, Fault> {
    let mut blueprint = app.catalog().blueprint(app.tenant(), name).await?;
    if !input.context.is_empty() {
        let lines = input.context.iter().map(|(description, value)| format!("\n- {description}: {value}"));
        blueprint.instruct(&format!("Context from the application:{}", lines.collect::<String>()));
    }
    if let Some((_, tools)) = blueprint.lead_agent() {
        tools.extend(input.tools.iter().map(|spec| Tool::new(CLIENT_LABEL, Host::Client, spec.clone())));
    }
    blueprint.pin().map_err(Fault::Misdefined)
}
