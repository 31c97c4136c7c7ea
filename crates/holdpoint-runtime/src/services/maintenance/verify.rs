//! Replays every log of a store that may be in use.

use futures_util::{StreamExt, TryStreamExt, stream};
use holdpoint_core::{Status, Thread, ThreadId};

use crate::base::error::Fault;
use crate::store::{self, Store, inspect, replay};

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
    mut progress: impl FnMut(&VerifySummary, Vec<String>),
) -> Result<VerifySummary, Fault> {
    let (mut summary, mut last) = (VerifySummary::default(), String::new());
    loop {
        let ids = inspect::threads_after(store, last).await?;
        let Some(next) = ids.last().cloned() else { break };
        let mut findings = stream::iter(&ids).map(|id| check(store, id)).buffered(AT_ONCE);
        let mut problems = Vec::new();
        while let Some(finding) = findings.try_next().await? {
            summary.count(&finding);
            problems.extend(finding.problems);
        }
        progress(&summary, problems);
        last = next;
    }
    let orphaned_rows = inspect::orphaned_rows(store).await?;
    summary.problems += orphaned_rows.len() as u64;
    progress(&summary, orphaned_rows);
    Ok(summary)
}

async fn check(store: &dyn Store, id: &str) -> Result<Finding, Fault> {
    let faulty = |problem| Ok(Finding { problems: vec![problem], ..Finding::default() });
    let Ok(id) = id.parse() else { return faulty(format!("{id:?} is not a thread's id")) };
    match compare(store, id).await {
        Err(fault @ Fault::Damaged { .. }) => faulty(fault.to_string()),
        result => result,
    }
}

async fn compare(store: &dyn Store, id: ThreadId) -> Result<Finding, Fault> {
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
