//! Follows a chat's thread until it rests, through lost connections.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::session::{LEAVING, RETRY_TIMEOUT, Session};
use crate::client::{Backoff, Events};
use crate::exit::{Failure, Result, Status};
use crate::input::unique_name;
use crate::output::{self, text};

const RETRY: &str = "type /retry to try again";
/// No event says that a freeze was lifted.
const THAW_POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct RunEnd {
    pub(super) has_holds: bool,
    /// Whether a call waits for a freeze to be lifted.
    pub(super) is_frozen: bool,
    pub(super) failure: Option<Failure>,
}

/// What outlasts one connection.
struct Attempts {
    /// Until the server has it. Sending it twice is harmless, since the server knows it by its id.
    message: Option<Value>,
    backoff: Option<Backoff>,
}

impl Session<'_> {
    pub(super) async fn follow(&mut self, message: Option<Value>) -> Result<RunEnd> {
        // To AG-UI an unknown thread is a new one, which would go on without the history.
        if self.has_begun && message.is_some() && self.is_frozen().await? {
            let failure =
                Failure::new(Status::Conflict, "the message was not sent, because the thread is frozen");
            return Ok(RunEnd { has_holds: false, is_frozen: true, failure: Some(failure) });
        }
        let mut attempts = Attempts { message, backoff: None };
        let mut ending = loop {
            let streamed = self.stream(&mut attempts).await;
            self.transcript.pause()?;
            match streamed {
                Ok(ending) => break ending,
                Err(failure) => {
                    attempts
                        .backoff
                        .get_or_insert_with(|| Backoff::new(Some(RETRY_TIMEOUT)))
                        .after(failure)
                        .await?
                }
            }
        };
        if self.has_begun {
            // A failure may have come before the stream was open.
            let thread = self.read(&["threads", &self.thread]).await?;
            self.thread = text::plain(&thread["id"]);
            match thread_failure(&thread).filter(|_| ending.failure.is_none()) {
                Some(earlier) if !self.has_acted => output::report(&earlier),
                missed => ending.failure = ending.failure.or(missed),
            }
        }
        Ok(ending)
    }

    /// Returns once the thread is no longer frozen, or with `Pending` if the person will not wait.
    pub(super) async fn wait_for_thaw(&self) -> Result {
        output::line("A call is frozen, and has not been sent. The turn goes on once the freeze is lifted.")?;
        if !self.waits {
            return Ok(Status::Pending);
        }
        if self.keyboard.is_terminal {
            output::note(LEAVING);
        }
        loop {
            tokio::time::sleep(THAW_POLL).await;
            if !self.is_frozen().await? {
                return Ok(Status::Done);
            }
        }
    }

    async fn is_frozen(&self) -> Result<bool> {
        Ok(self.read(&["threads", &self.thread]).await?["status"] == "frozen")
    }

    async fn stream(&mut self, attempts: &mut Attempts) -> Result<RunEnd> {
        let route = if attempts.message.is_some() { "run" } else { "connect" };
        let input = json!({ "threadId": self.thread, "runId": unique_name(), "messages": attempts.message.as_slice() });
        let request = self.client.agui(Method::POST, &["agent", &self.agent, route])?.json(&input);
        let mut events = Events::open(self.client, request).await?;
        let (mut has_started, mut failure) = (false, None);
        while let Some((_, event)) = events.next().await? {
            match event["type"].as_str().unwrap_or_default() {
                "RUN_STARTED" => (has_started, self.has_begun, attempts.message) = (true, true, None),
                "RUN_FINISHED" => return self.finish(&event, failure),
                "RUN_ERROR" if event["code"] == "unavailable" => {
                    return Err(Failure::new(Status::Unreachable, text::plain(&event["message"])));
                }
                // The run that follows says which calls wait.
                "RUN_ERROR" if event["code"] == "frozen" => {}
                // `follow` works out whether it is this chat's own.
                "RUN_ERROR" if event["metadata"]["holdpoint"]["isStored"] == true => {}
                "RUN_ERROR" => failure = Some(run_failure(&event)),
                "CUSTOM" if event["name"] == "holdpoint.message_refused" => {
                    failure = Some(Failure::new(Status::Conflict, text::plain(&event["value"]["message"])));
                }
                _ => {
                    attempts.backoff = None;
                    self.transcript.apply(&event)?;
                }
            }
        }
        if has_started && failure.is_none() {
            return Err(self.client.disconnected("the stream ended early"));
        }
        Ok(RunEnd { failure, ..RunEnd::default() })
    }

    fn finish(&mut self, event: &Value, failure: Option<Failure>) -> Result<RunEnd> {
        self.transcript.pause()?;
        self.turn = event["metadata"]["holdpoint"]["turn"].as_u64().unwrap_or_default();
        if let ending @ Value::String(_) = &event["metadata"]["holdpoint"]["ending"] {
            output::line(format_args!("The turn ended short of an answer: {}.", text::plain(ending)))?;
        }
        if event["outcome"]["type"] == "cancelled" {
            output::line("The turn was cancelled.")?;
        }
        let is_frozen = event["metadata"]["holdpoint"]["frozenToolCallIds"].is_array() && failure.is_none();
        Ok(RunEnd { has_holds: event["outcome"]["type"] == "interrupt", is_frozen, failure })
    }
}

fn run_failure(event: &Value) -> Failure {
    let problem = text::plain(&event["message"]);
    match event["code"].as_str() {
        Some("model_failed" | "http_error") => Failure::failed(problem).fix(RETRY),
        Some("thread_moved") => Failure::new(Status::Conflict, problem),
        _ => Failure::failed(problem),
    }
}

/// Why a thread at rest has no answer.
fn thread_failure(thread: &Value) -> Option<Failure> {
    let root = &thread["steps"][0];
    match thread["status"].as_str()? {
        "failed" => Some(Failure::failed("a request to the model failed").fix(RETRY)),
        "needs_credentials" => Some(
            Failure::failed("a call waits for its server's credentials")
                .fix("see `holdpoint mcp list`, go on in the thread's own client, or type /cancel"),
        ),
        "idle" if root["status"] == "failed" => {
            Some(Failure::failed(format_args!("the workflow failed: {}", text::plain(&root["output"]))))
        }
        _ => None,
    }
}
