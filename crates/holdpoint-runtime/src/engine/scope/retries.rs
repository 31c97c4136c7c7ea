//! Joins the retry of a request that has no key to the run that its client lost.
//!
//! The core says whether a run fits. The store finds the runs, and refuses a commit if another attempt has come in
//! between, so of two attempts that race on any nodes, only one starts a run.

use holdpoint_core::{Command, Digest, RequestKey, RetryMatch, RunId, Submission, Timestamp};

use super::Scope;
use crate::base::error::Fault;
use crate::store::{LikeAttempts, Precondition};

/// With this many recent like requests, no log is read to tell them apart.
const MAX_ATTEMPTS: u32 = 100;

/// What is known of the other attempts of a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Earlier {
    /// The run that has answered one.
    pub(super) run: Option<RunId>,
    pub(super) precondition: Option<Precondition>,
}

impl Earlier {
    /// A first attempt seldom has others, so it leaves the looking to its commit. `None` for any other.
    pub(super) fn presumed(submission: &Submission) -> Option<Self> {
        let Some(attempt) = submission.attempt else { return Some(Self::default()) };
        (attempt.number == Some(0)).then(|| {
            let attempts = LikeAttempts::of(&attempt, attempt.horizon(submission.reply_timeout));
            Self { run: None, precondition: Some(Precondition { attempts, count: 0 }) }
        })
    }
}

impl Scope {
    /// The key of a request. Each principal has keys of its own.
    pub fn request_key(&self, key: &[u8], request: Digest) -> RequestKey {
        let (author, key) = (self.author(), Digest::of_bytes(key));
        RequestKey {
            name: Digest::of_json(serde_json::json!(["key", author.principal, author.via, key])),
            request,
            is_implied: false,
        }
    }

    /// Notes that a first attempt which came at this time got an answer that its client will retry.
    pub fn note_refused_attempt(&self, received_at: Timestamp) {
        let sender = (self.tenant(), &self.author().principal);
        self.engine.refused_attempts.update(sender, received_at, |latest| *latest = received_at.max(*latest));
    }

    /// Records that a run's client has gone without its reply, so that its retry may join the run.
    pub async fn note_lost_reply(&self, run: RunId) -> Result<(), Fault> {
        self.execute(run.thread(), Command::LoseReply(run)).await.map(drop)
    }

    /// Whether an earlier request has done a submission's work, so that it starts no turn.
    pub async fn has_seen(&self, submission: &Submission) -> Result<bool, Fault> {
        match submission.key {
            Some(key) => Ok(self.engine.store.named(self.tenant(), key.name).await?.is_some()),
            None => Ok(self.find_earlier(submission).await?.run.is_some()),
        }
    }

    pub(super) async fn find_earlier(&self, submission: &Submission) -> Result<Earlier, Fault> {
        let Some(attempt) = submission.attempt else { return Ok(Earlier::default()) };
        let attempts = LikeAttempts::of(&attempt, attempt.horizon(submission.reply_timeout));
        let mut runs = self.engine.store.attempts(self.tenant(), &attempts, MAX_ATTEMPTS).await?;
        let (count, is_marked_retry) = (runs.len(), attempt.number > Some(0));
        let is_complete = count < MAX_ATTEMPTS as usize;
        if is_marked_retry && !is_complete {
            return Err(Fault::AmbiguousRetry(Vec::new()));
        }
        runs.sort();
        runs.dedup();
        let (mut likely, mut doubtful) = (Vec::new(), Vec::new());
        let refused = self.engine.refused_attempts.get((self.tenant(), &self.author().principal));
        let refused = refused.filter(|_| is_marked_retry);
        for run in runs {
            let fit = match self.read(run.thread()).await {
                Err(Fault::UnknownThread(_)) => None,
                Err(fault) => return Err(fault),
                Ok(thread) => {
                    let has_rival =
                        thread.run(run).zip(refused).is_some_and(|(run, at)| run.had_ended_by(at));
                    thread
                        .retry_match(run, &attempt)
                        .map(|fit| if has_rival { RetryMatch::Doubtful } else { fit })
                }
            };
            match fit {
                Some(RetryMatch::Likely) => likely.push(run),
                Some(RetryMatch::Doubtful) => doubtful.push(run),
                None => {}
            }
        }
        // Any other attempt fits only runs that are sure to lack a client, and any of those will do.
        if is_marked_retry && (likely.len() > 1 || (likely.is_empty() && !doubtful.is_empty())) {
            return Err(Fault::AmbiguousRetry([doubtful, likely].concat()));
        }
        let precondition =
            (attempt.number.is_some() && is_complete).then_some(Precondition { attempts, count });
        Ok(Earlier { run: likely.first().copied(), precondition })
    }
}
