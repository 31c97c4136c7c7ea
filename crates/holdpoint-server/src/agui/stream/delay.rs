//! Tells the client that a model is slow or being asked again, so that a hang is never silent.

use std::time::Duration;

use holdpoint_core::{Effect, Timestamp};
use holdpoint_runtime::base::clock::now;
use holdpoint_runtime::engine::{Follower, Retry};
use serde_json::{Value, json};

/// How often a stream with no updates looks at its model requests.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const SLOW_SECONDS: i64 = 5;

/// What the client knows of the wait since the last update.
#[derive(Default)]
pub(super) struct Delay {
    /// When the last update came. A stream that has had none goes by the log.
    since: Option<Timestamp>,
    /// The whole minutes and the retry that were last reported.
    reported: Option<(i64, Option<Retry>)>,
}

impl Delay {
    pub(super) fn from_now() -> Self {
        Self { since: Some(now()), reported: None }
    }

    /// The `CUSTOM` event that is due, if there is news.
    pub(super) fn news(&mut self, follower: &Follower) -> Option<Value> {
        let thread = follower.thread();
        thread.effects().find(|effect| matches!(effect, Effect::AskModel { .. }))?;
        let seconds = now().0.saturating_sub(self.since.unwrap_or(thread.updated()).0).max(0) / 1000;
        let state = (seconds / 60, follower.retry());
        if (seconds < SLOW_SECONDS && state.1.is_none()) || self.reported.as_ref() == Some(&state) {
            return None;
        }
        let (minutes, retry) = self.reported.insert(state);
        let waited = if *minutes > 0 { format!(", after {minutes} min") } else { String::new() };
        let mut value =
            json!({ "seconds": seconds, "message": format!("still waiting for the model{waited}") });
        if let Some(Retry { attempt, cause }) = retry {
            value["attempt"] = json!(attempt);
            value["message"] =
                format!("{cause}, so it is being asked again (attempt {attempt}{waited})").into();
        }
        Some(json!({ "name": "holdpoint.model_delayed", "value": value }))
    }
}
