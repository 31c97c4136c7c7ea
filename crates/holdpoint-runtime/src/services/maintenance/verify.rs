//! Replays every log of a store that may be in use, and checks its audit trail.

use futures_util::{StreamExt, TryStreamExt, stream};
use holdpoint_core::{Status, Thread, ThreadId};

use crate::base::clock::now;
use crate::base::error::Fault;
use crate::services::audit::{self, TrailSummary, Verifier};
use crate::store::audit::KeyFile;
use crate::store::{self, Store, audit_chain, audit_trail, inspect, replay, snapshots};

const AT_ONCE: usize = 4;

/// How often a thread is read before it counts as too busy to check.
const MAX_ATTEMPTS: usize = 20;

/// What a store was found to hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct VerifySummary {
    pub threads: u64,
    pub running_threads: u64,
    /// Those that changed too often to be compared with the index. Their logs were replayed.
    pub busy_threads: u64,
    pub open_holds: u64,
    /// `None` for a store of format 1, whose trail is not signed.
    pub trail: Option<TrailSummary>,
    pub problems: u64,
}

#[derive(Default)]
struct Finding {
    thread: Option<Thread>,
    is_busy: bool,
    problems: Vec<String>,
}

pub(super) async fn all(
    store: &dyn Store,
    key: &KeyFile,
    mut verifier: Verifier,
    mut progress: impl FnMut(&VerifySummary, Vec<String>),
) -> Result<VerifySummary, Fault> {
    let (mut summary, mut last) = (VerifySummary::default(), String::new());
    let (keys, is_signed) = (key.public_keys()?, audit_chain::is_signed(store).await);
    let obstacle = match is_signed {
        false if keys.is_empty() => None,
        false => Some("the audit trail is not signed, although this store has had a key for that"),
        true if audit_trail::backlog(store).await?.is_empty() => None,
        true => Some("the upgrade of the audit trail is unfinished; start a server to finish it"),
    };
    let has_trail = is_signed && obstacle.is_none();
    loop {
        let ids = inspect::threads_after(store, last).await?;
        let Some(next) = ids.last().cloned() else { break };
        let mut findings = stream::iter(&ids).map(|id| check(store, id, has_trail)).buffered(AT_ONCE);
        let mut problems = Vec::new();
        while let Some(finding) = findings.try_next().await? {
            summary.count(&finding);
            problems.extend(finding.problems);
        }
        progress(&summary, problems);
        last = next;
    }
    let mut report = |trail, problems: Vec<String>| {
        (summary.trail, summary.problems) = (trail, summary.problems + problems.len() as u64);
        progress(&summary, problems);
    };
    report(
        None,
        inspect::orphaned_rows(store).await?.into_iter().chain(obstacle.map(String::from)).collect(),
    );
    if has_trail {
        report(None, inspect::vanished_threads(store).await?);
        verifier.trust(keys);
        verifier
            .check_store(store, |verifier| report(Some(verifier.summary), verifier.take_problems()))
            .await?;
    }
    Ok(summary)
}

async fn check(store: &dyn Store, id: &str, has_trail: bool) -> Result<Finding, Fault> {
    let faulty = |problem| Ok(Finding { problems: vec![problem], ..Finding::default() });
    let Ok(id) = id.parse() else { return faulty(format!("{id:?} is not a thread's id")) };
    match compare(store, id, has_trail).await {
        Err(fault @ Fault::Damaged { .. }) => faulty(fault.to_string()),
        result => result,
    }
}

async fn compare(store: &dyn Store, id: ThreadId, has_trail: bool) -> Result<Finding, Fault> {
    let mut finding = Finding { is_busy: true, ..Finding::default() };
    let mut facts = inspect::facts(store, id).await?;
    for _ in 0..MAX_ATTEMPTS {
        if facts.is_empty() {
            // It has been erased meanwhile.
            return Ok(Finding::default());
        }
        let log = store::load(store, id).await?;
        let mut problems = vec!["it has no records".to_owned()];
        if !log.is_empty() {
            let thread = finding.thread.insert(replay(id, &log)?);
            problems = inspect::differences(store, &facts, thread, &log).await?;
            if has_trail {
                problems.extend(inspect::grant_differences(store, thread, now()).await?);
                problems.extend(snapshots::differences(store, id, &log).await?);
                problems.extend(store::runs::differences(store, thread).await?);
                problems.extend(audit::differences(store, thread, &log).await?);
            }
        }
        let before = facts;
        facts = if problems.is_empty() { before.clone() } else { inspect::facts(store, id).await? };
        if facts == before {
            let problems = problems.into_iter().map(|problem| format!("{id}: {problem}")).collect();
            return Ok(Finding { problems, is_busy: false, ..finding });
        }
    }
    Ok(finding)
}

impl VerifySummary {
    fn count(&mut self, finding: &Finding) {
        self.threads += u64::from(finding.thread.is_some() || !finding.problems.is_empty());
        self.busy_threads += u64::from(finding.is_busy);
        self.problems += finding.problems.len() as u64;
        if let Some(thread) = finding.thread.as_ref().filter(|thread| !thread.is_moved()) {
            self.running_threads += u64::from(thread.status() == Status::Running);
            self.open_holds += thread.open_holds().count() as u64;
        }
    }
}
