//! Before the tool: proposes the call, waits for a decision, and claims it.

use std::io::{self, Write};
use std::time::Duration;

use holdpoint_runtime::views::CallStatus;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::answer::{Verdict, applies_edit};
use super::event::Event;
use super::receipt::{self, Receipt, Receipts};
use crate::client::{Client, Connection};
use crate::commands::coding_agent::CodingAgent;
use crate::exit::{Failure, Result, Status};
use crate::input::unique_name;

/// For a request that waits for nobody.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the silence after which a connection counts as lost.
const LONGEST_POLL: Duration = Duration::from_secs(30);
pub(super) const RETRY_DELAY: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
struct Call {
    id: String,
    status: CallStatus,
    arguments: Value,
    edited: bool,
    claimed: bool,
    hold_id: Option<String>,
    reason: Option<String>,
    result: Option<Value>,
}

enum Step {
    Follow(Call),
    /// Another hook has claimed the call. One approval runs once, so this one needs its own.
    ProposeAfresh,
    Deny(String),
}

struct Attempt<'a> {
    agent: CodingAgent,
    event: &'a Event,
    arguments: Value,
    client: Client,
    worker: String,
}

pub(super) async fn ask(
    agent: CodingAgent,
    connection: &Connection,
    event: &Event,
    deadline: Instant,
) -> Result<Verdict> {
    let (arguments, client, receipts) = (event.exact_arguments()?, connection.open()?, Receipts::open()?);
    let attempt = Attempt { agent, event, arguments, client, worker: unique_name() };
    let mut call = attempt.propose().await?;
    while !call.claimed {
        if call.status == CallStatus::Waiting && Instant::now() >= deadline {
            return Ok(Verdict::Denied(still_waiting(&call)));
        }
        match attempt.step(&call, deadline).await {
            Ok(Step::Follow(next)) => call = next,
            Ok(Step::ProposeAfresh) => call = attempt.propose().await?,
            Ok(Step::Deny(reason)) => return Ok(Verdict::Denied(reason)),
            // The call is stored, so a restart only takes time.
            Err(failure) if failure.status == Status::Unreachable => sleep(RETRY_DELAY).await,
            Err(failure) => return Err(failure),
        }
    }
    if call.edited && !applies_edit(agent, &event.tool_name, &attempt.arguments, &call.arguments) {
        return Err(Failure::failed("the call was edited again while it was being claimed"));
    }
    let arguments = if call.edited { &call.arguments } else { &attempt.arguments };
    let receipt = Receipt { call_id: call.id, worker: attempt.worker.clone(), is_edited: call.edited };
    receipts.put(agent, event, arguments, &receipt)?;
    Ok(match (call.edited, call.hold_id) {
        (true, _) => Verdict::Edited(call.arguments),
        (false, Some(_)) => Verdict::Approved,
        (false, None) => Verdict::Allowed,
    })
}

impl Attempt<'_> {
    /// With `worker`, an allowed call takes this one request.
    async fn propose(&self) -> Result<Call> {
        let proposal = json!({
            "tool": format!("{}/{}", self.agent.label(), self.event.tool_name),
            "arguments": self.arguments,
            "join": true,
            "session": self.event.session_id,
            "context": { "cwd": self.event.cwd },
            "timeout": format!("{}s", receipt::LIFETIME.as_secs()),
            "worker": self.worker,
        });
        self.post(&["calls"], &proposal).await
    }

    async fn step(&self, call: &Call, deadline: Instant) -> Result<Step> {
        let (agent, tool) = (self.agent, &self.event.tool_name);
        match call.status {
            CallStatus::Waiting => self.poll(call, deadline).await.map(Step::Follow),
            CallStatus::Ready
                if call.edited && !applies_edit(agent, tool, &self.arguments, &call.arguments) =>
            {
                self.withdraw(call).await
            }
            CallStatus::Ready | CallStatus::Done => self.claim(call).await,
            CallStatus::Running | CallStatus::Unknown => Ok(Step::ProposeAfresh),
            CallStatus::Refused => Ok(Step::Deny(format!(
                "Holdpoint refused this call. {}",
                call.reason.as_deref().unwrap_or_default()
            ))),
        }
    }

    async fn poll(&self, call: &Call, deadline: Instant) -> Result<Call> {
        let wait = deadline.saturating_duration_since(Instant::now()).min(LONGEST_POLL);
        let seconds = wait.as_secs_f64().round().to_string();
        let request = self.client.request(Method::GET, &["calls", &call.id], &[("wait", Some(&seconds))])?;
        let call = self.send(request.timeout(wait + Duration::from_secs(2))).await?;
        if call.status == CallStatus::Waiting {
            // A server that is stopping answers at once.
            sleep(RETRY_DELAY).await;
        }
        Ok(call)
    }

    /// Of a call that is done, the refusal says whether another hook ran it or a reviewer gave its result.
    async fn claim(&self, call: &Call) -> Result<Step> {
        // If the agent died during the wait, its next attempt should get the approval.
        let mut stdout = io::stdout();
        stdout
            .write_all(b" ")
            .and_then(|()| stdout.flush())
            .map_err(|_| Failure::failed("the agent has gone"))?;
        match self.post(&["calls", &call.id, "claim"], &json!({ "worker": self.worker })).await {
            Ok(claimed) => Ok(Step::Follow(claimed)),
            Err(failure) => match failure.code.as_deref() {
                Some("already_claimed") => Ok(Step::ProposeAfresh),
                Some("not_ready") if call.status == CallStatus::Done => Ok(Step::Deny(substitute(call))),
                Some("not_ready") => self.poll(call, Instant::now()).await.map(Step::Follow),
                _ => Err(failure),
            },
        }
    }

    async fn withdraw(&self, call: &Call) -> Result<Step> {
        self.post(&["calls", &call.id, "cancel"], &json!({})).await?;
        Ok(Step::Deny(format!(
            "This call has not run. A reviewer edited it in Holdpoint, and {} cannot apply that edit. \
             If you agree with it, make a new call with these arguments: {}",
            self.agent.label(),
            call.arguments
        )))
    }

    async fn post(&self, path: &[&str], body: &Value) -> Result<Call> {
        self.send(self.client.request(Method::POST, path, &[])?.json(body).timeout(REQUEST_TIMEOUT)).await
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Call> {
        let document = self.client.document(request).await?;
        serde_json::from_str(&document).map_err(|error| self.client.unexpected_reply(error))
    }
}

fn still_waiting(call: &Call) -> String {
    if let Some(reason) = &call.reason {
        return format!("{reason} Repeat the very same call later. Do not try another way.");
    }
    format!(
        "This call has not run: it is still waiting for a person in Holdpoint, as {}. Repeat the very same call \
         later, with every argument unchanged, any description included, and it will run if it has been approved. Do not try another way.",
        call.hold_id.as_deref().unwrap_or(&call.id)
    )
}

fn substitute(call: &Call) -> String {
    let result = call.result.as_ref().unwrap_or(&Value::Null);
    match result["error"].as_str() {
        Some(error) => format!("This call has not run. A reviewer in Holdpoint says that it failed: {error}"),
        None => {
            format!("This call has not run. A reviewer in Holdpoint gave its result: {}", result["value"])
        }
    }
}
