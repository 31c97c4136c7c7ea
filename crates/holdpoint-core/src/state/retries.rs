//! Whether a request that has no key is the retry of one that a run has answered.
//!
//! That a reply was sent does not show that it arrived, since a proxy may have given up on it. So the evidence is the
//! attempts' numbers and times, and what the client has done since.

use std::time::Duration;

use super::fold_steps::Folded;
use super::run::Run;
use super::thread::Thread;
use crate::base::{RunId, Timestamp};
use crate::record::{RequestAttempt, ThreadKind};

/// The longest that a client pauses between two attempts, with time to connect.
const LONGEST_PAUSE: Duration = Duration::from_mins(3);

/// How long a client is taken to wait for a reply, if it does not say.
const USUAL_REPLY_TIMEOUT: Duration = Duration::from_mins(30);

/// How long after a client has lost its reply a like request that has no mark is taken for its retry.
const UNMARKED_WINDOW: Duration = Duration::from_mins(1);

/// How well a run matches an attempt of a like request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryMatch {
    /// Nothing suggests that its client has its reply.
    Likely,
    /// Its client probably has its reply, but nothing proves it.
    Doubtful,
}

impl RequestAttempt {
    /// When the earliest record that bears on it can be from. Its client waits `reply_timeout` for a reply.
    pub fn horizon(&self, reply_timeout: Option<Duration>) -> Timestamp {
        let each = reply_timeout.unwrap_or(USUAL_REPLY_TIMEOUT).saturating_add(LONGEST_PAUSE);
        let span = self.number.map_or(UNMARKED_WINDOW, |number| each.saturating_mul(number));
        Timestamp(self.arrived.0.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX)).max(0))
    }

    /// A client sends each number once, and in order. It may be the earlier attempt that is handled later.
    fn may_go_with(&self, other: &Self) -> bool {
        self.number
            .zip(other.number)
            .is_some_and(|(own, others)| others < own || (others > own && other.arrived >= self.arrived))
    }
}

impl Run {
    /// Whether another request may come looking for it.
    pub(super) fn must_be_found(&self) -> bool {
        self.start.key.is_some_and(|key| !key.is_implied)
            || self.start.attempt.is_some_and(|attempt| attempt.number > Some(0))
            || self.reply_lost.is_some()
            || !self.retries.is_empty()
    }

    /// Whether it was over by then, so that a first attempt which arrived then was another request.
    pub fn had_ended_by(&self, time: Timestamp) -> bool {
        self.ended.is_some_and(|ended| ended <= time)
    }

    /// Whether only the loss of its reply would show that a like request is its retry.
    pub fn awaits_unmarked_client(&self) -> bool {
        self.start.attempt.is_some_and(|attempt| attempt.number.is_none()) && self.reply_lost.is_none()
    }
}

impl Thread {
    /// `None` if the run cannot have answered the request that this is an attempt of.
    pub fn retry_match(&self, id: RunId, attempt: &RequestAttempt) -> Option<RetryMatch> {
        let (index, _, run) = self.runs.get_full(&id)?;
        let first = run.start.attempt.filter(|first| first.request == attempt.request)?;
        let later_runs = || self.runs.values().skip(index + 1);
        let shows_it_again = |later: &Run| {
            later.start.from == run.start.from
                && later.start.attempt.is_some_and(|again| again.request == first.request)
        };
        if run.deleted || later_runs().any(shows_it_again) {
            return None;
        }
        let is_recent = |time: Timestamp, window| time.after(window) >= attempt.arrived;
        if attempt.number.is_none() {
            let lost = run.reply_lost.filter(|&lost| is_recent(lost, UNMARKED_WINDOW));
            return lost.map(|_| RetryMatch::Likely);
        }
        if ![first].iter().chain(&run.retries).all(|other| attempt.may_go_with(other)) {
            return None;
        }
        if first.number > attempt.number {
            return Some(RetryMatch::Likely);
        }
        let goes_on = |later: &Run| {
            later.start.by.principal == run.start.by.principal
                && run.end.is_some_and(|end| later.start.from >= end)
        };
        if later_runs().any(goes_on) {
            // In a chain that takes an id from the reply. A conversation may have gone on in another tab.
            return (self.header.kind == ThreadKind::Conversation).then_some(RetryMatch::Doubtful);
        }
        let last_attempt = run.retries.last().unwrap_or(&first).arrived;
        let is_fresh = run.ended.is_none_or(|ended| is_recent(ended.max(last_attempt), LONGEST_PAUSE));
        Some(if is_fresh { RetryMatch::Likely } else { RetryMatch::Doubtful })
    }

    /// The last run that is open for a client whose retries carry no mark.
    pub fn open_unmarked_run(&self) -> Option<RunId> {
        let is_it = |run: &&Run| run.end.is_none() && run.awaits_unmarked_client();
        self.runs.values().rfind(is_it).map(|run| run.start.id)
    }

    pub(super) fn retry_run(&mut self, id: RunId, attempt: RequestAttempt) -> Folded {
        let run = self.runs.get_mut(&id).ok_or("there is no such run")?;
        run.retries.push(attempt);
        run.reply_lost = None;
        Ok(())
    }

    pub(super) fn lose_reply(&mut self, time: Timestamp, id: RunId) -> Folded {
        self.runs.get_mut(&id).ok_or("there is no such run")?.reply_lost = Some(time);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::Digest;
    use crate::record::{Author, Channel, FORMAT, decode};

    const MINUTE: i64 = 60_000;

    fn attempt(number: Option<u32>, minute: i64) -> RequestAttempt {
        RequestAttempt { request: Digest::of_bytes(b"Pay."), number, arrived: Timestamp(minute * MINUTE) }
    }

    /// A run that began at minute 0, with these events at minute 10.
    fn fit(first: Option<u32>, events: &[&str], later: RequestAttempt) -> Option<RetryMatch> {
        let (thread, run) = (format!("thread_{:024}", 0), format!("run_{:040}", 0));
        let by = Author::new("ann", Channel::Responses);
        let mut records = vec![
            json!({ "at": 0, "event": { "thread_created": { "id": thread, "tenant": "", "owner": "ann", "kind": "chain" } } }),
            json!({ "at": 0, "event": { "run_started": { "id": run, "by": by, "from": 1, "attempt": attempt(first, 0), "details": null } } }),
        ];
        records.extend(events.iter().map(|&event| {
            let event = if event == "reply_lost" { json!({ event: { "run": run } }) } else { json!(event) };
            json!({ "at": 10 * MINUTE, "event": event })
        }));
        let thread = Thread::replay(&decode(FORMAT, &json!(records).to_string()).unwrap()).unwrap();
        thread.retry_match(run.parse().unwrap(), &later)
    }

    #[test]
    fn a_run_becomes_doubtful_once_a_retry_would_have_come() {
        assert_eq!(fit(Some(0), &[], attempt(Some(1), 25)), Some(RetryMatch::Likely));
        assert_eq!(fit(Some(0), &["runs_ended"], attempt(Some(1), 13)), Some(RetryMatch::Likely));
        assert_eq!(fit(Some(0), &["runs_ended"], attempt(Some(1), 14)), Some(RetryMatch::Doubtful));
    }

    #[test]
    fn a_first_attempt_fits_only_a_retry_that_came_after_it() {
        assert_eq!(fit(Some(1), &[], attempt(Some(0), -1)), Some(RetryMatch::Likely));
        assert_eq!(fit(Some(1), &[], attempt(Some(0), 1)), None);
    }

    #[test]
    fn an_unmarked_request_fits_for_a_minute_after_a_loss() {
        assert_eq!(fit(None, &[], attempt(None, 11)), None);
        assert_eq!(fit(None, &["reply_lost"], attempt(None, 11)), Some(RetryMatch::Likely));
        assert_eq!(fit(None, &["reply_lost"], attempt(None, 12)), None);
    }

    #[test]
    fn the_horizon_allows_for_each_earlier_attempt() {
        let reply_timeout = Some(Duration::from_mins(10));
        assert_eq!(attempt(Some(0), 100).horizon(reply_timeout), Timestamp(100 * MINUTE));
        assert_eq!(attempt(Some(2), 100).horizon(reply_timeout), Timestamp(74 * MINUTE));
        assert_eq!(attempt(Some(u32::MAX), 100).horizon(Some(Duration::MAX)), Timestamp(0));
    }
}
