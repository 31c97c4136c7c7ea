//! The waits between attempts to reach a server that was there a moment ago.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::exit::{Failure, Result, Status};
use crate::output::{self, text};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Backoff {
    delays: ExponentialBackoff,
    /// `backon`'s own limit would not count the time that the attempts take.
    deadline: Option<Instant>,
}

impl Backoff {
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        let delays = ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_delay(MAX_DELAY);
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        Self { delays: delays.without_max_times().build(), deadline }
    }

    /// Waits, or gives the failure back if another attempt would not help.
    pub(crate) async fn after(&mut self, failure: Failure) -> Result<()> {
        if failure.status != Status::Unreachable || self.deadline.is_some_and(|at| at < Instant::now()) {
            return Err(failure);
        }
        let delay = self.delays.next().unwrap_or(MAX_DELAY);
        if delay == FIRST_DELAY {
            output::note(format_args!("Trying again: {}", text::line(&failure.problem)));
        }
        tokio::time::sleep(delay).await;
        Ok(())
    }
}
