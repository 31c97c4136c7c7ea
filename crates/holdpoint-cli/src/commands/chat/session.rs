//! The state of a chat, and the requests that its parts share.

use std::time::Duration;

use serde_json::{Value, json};

use super::keyboard::Keyboard;
use super::transcript::Transcript;
use crate::client::{Backoff, Client};
use crate::exit::{Failure, Result};
use crate::output;

/// How long a server may be away in the middle of a turn, as it is during a restart.
pub(super) const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const LEAVING: &str = "Ctrl-C leaves. The thread goes on without you.";

pub(super) struct Session<'a> {
    pub(super) client: &'a Client,
    pub(super) agent: String,
    /// The thread's id, or the name that we chose for a new one.
    pub(super) thread: String,
    /// The number of the turn that the person was last shown, or 0.
    pub(super) turn: u64,
    /// Whether the server has the thread.
    pub(super) has_begun: bool,
    /// Whether the person has sent or decided anything, so that a failure is this chat's own.
    pub(super) has_acted: bool,
    pub(super) waits: bool,
    pub(super) keyboard: Keyboard,
    pub(super) transcript: Transcript,
    /// The holds for other people that have been shown.
    pub(super) awaited: Vec<Value>,
}

impl Session<'_> {
    /// A person can try again. A script's later lines were written for things having gone well.
    pub(super) fn report_or_fail(&self, failure: Failure) -> Result<()> {
        if !self.keyboard.is_terminal {
            return Err(failure);
        }
        output::report(&failure);
        Ok(())
    }

    pub(super) async fn read(&self, path: &[&str]) -> Result<Value> {
        with_retries(async || self.client.get(path).await).await
    }

    /// A prompt may stand for hours, during which its turn can end and another begin.
    pub(super) async fn cancel(&self) -> Result<()> {
        let body = json!({ "turn": self.turn });
        match with_retries(async || self.client.post(&["threads", &self.thread, "cancel"], &body).await).await
        {
            Ok(_) => output::line("The turn was cancelled."),
            Err(failure) if failure.code.as_deref() == Some("turn_ended") => {
                output::line("That turn had already ended, so nothing was stopped.")
            }
            Err(failure) => Err(failure),
        }
    }
}

/// For requests that are harmless to repeat.
pub(super) async fn with_retries<T>(request: impl AsyncFn() -> Result<T>) -> Result<T> {
    let mut backoff = Backoff::new(Some(RETRY_TIMEOUT));
    loop {
        match request().await {
            Err(failure) => backoff.after(failure).await?,
            done => return done,
        }
    }
}
