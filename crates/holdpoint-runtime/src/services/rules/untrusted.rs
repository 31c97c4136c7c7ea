//! Tests and replays rules that came in a request, within limits on their size, work and time.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use holdpoint_core::{Meter, Timestamp};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

use super::cases::{self, TestReport};
use super::replay::Replay;
use super::report::{ReplayReport, abridge};
use crate::base::caller::Purpose;
use crate::base::error::Fault;
use crate::config::{ConfigError, RuleCase, RuleSet};
use crate::engine::Scope;
use crate::services::audit;
use crate::store::AuditQuery;

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_EXPLANATION_LINES: usize = 20;

/// For the verdict on one call, in about the bytes that its expressions handle.
const MAX_WORK: usize = 4 << 20;

/// A replay reads entries for the first, and then plays budgets. The console waits ten seconds in all.
const READING_TIME: Duration = Duration::from_secs(5);
const TOTAL_TIME: Duration = Duration::from_secs(8);
const QUEUE_TIME: Duration = Duration::from_secs(1);

/// The parser of CEL recurses.
const STACK_BYTES: usize = 64 << 20;

/// So that they take one core at most.
static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

const USE_THE_COMMAND: &str = "`holdpoint rules` has no such limit";

/// Without `rules`, it tests those in force.
pub async fn test_text(admin: &Scope, rules: Option<String>, cases: String) -> Result<TestReport, Fault> {
    admin.require(Purpose::Administer)?;
    let running = admin.config().rule_set();
    run_apart(move |allowance| {
        // The cases come from the request, so even the rules in force need a bound on their work.
        let rules =
            allowance.bound(rules.map_or(Ok(running), |text| read("rules", &text, RuleSet::parse))?)?;
        let cases = read("cases", &cases, |text| RuleCase::parse(text, &rules))?;
        let run = |case: &RuleCase| {
            let mut result = cases::run(&rules, case);
            if allowance.began.elapsed() > TOTAL_TIME {
                return Err(invalid(
                    "cases",
                    format!("they take more than {TOTAL_TIME:?}; {USE_THE_COMMAND}"),
                ));
            }
            if allowance.was_exceeded() {
                let problem =
                    format!("the case on line {} takes too much work; {USE_THE_COMMAND}", case.line);
                return Err(invalid("cases", problem));
            }
            result.explanation.truncate(MAX_EXPLANATION_LINES);
            result.explanation.iter_mut().chain([&mut result.found]).for_each(|line| *line = abridge(line));
            Ok(result)
        };
        cases.iter().map(run).collect()
    })
    .await
}

/// Without `rules`, it replays those in force. Rules that come without any `[mcp]` table get the running servers.
pub async fn replay_text(
    admin: &Scope,
    auditor: &Scope,
    rules: Option<String>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
) -> Result<ReplayReport, Fault> {
    admin.require(Purpose::Administer)?;
    let query = AuditQuery { since, until, is_oldest_first: true, ..AuditQuery::default() };
    let (entries, tenant) = (audit::stream(auditor, query)?, auditor.tenant().to_owned());
    let (running, runtime) = (admin.config().rule_set(), Handle::current());
    run_apart(move |allowance| {
        let mut rules = match rules {
            Some(text) => allowance.bound(read("rules", &text, RuleSet::parse)?)?,
            None => running.clone(),
        };
        if rules.policy.servers.is_empty() {
            rules.policy.servers = running.policy.servers;
        }
        let (mut replay, meter) = (Replay::new(rules, &tenant)?, allowance.clone());
        replay.was_cut_short = Box::new(move || meter.was_exceeded());
        let is_whole = runtime.block_on(async {
            let mut entries = pin!(entries);
            while let Some(entry) = entries.try_next().await? {
                if allowance.began.elapsed() > READING_TIME {
                    return Ok(false);
                }
                let entry = serde_json::to_value(entry).and_then(serde_json::from_value);
                replay.add(entry.expect("an entry has the fields that a replay reads"))?;
            }
            Ok::<_, Fault>(true)
        })?;
        let report = replay.finish(|_| allowance.began.elapsed() < TOTAL_TIME)?;
        Ok(ReplayReport { is_partial: report.is_partial || !is_whole, ..report })
    })
    .await
}

/// The work goes on if its caller leaves, and keeps its turn until it ends.
async fn run_apart<T: Send + 'static>(
    work: impl FnOnce(Arc<Allowance>) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let turn = tokio::time::timeout(QUEUE_TIME, ONE_AT_A_TIME.acquire()).await;
    let turn = turn.map_err(|_| Fault::TryingRules)?.map_err(|_| Fault::Closed)?;
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name("holdpoint-rules".into()).stack_size(STACK_BYTES);
    let run = move || {
        let done = work(Arc::new(Allowance { began: Instant::now(), work: AtomicUsize::new(0) }));
        drop(turn);
        let _ = sender.send(done);
    };
    thread.spawn(run).map_err(|_| Fault::TryingRules)?;
    result.await.map_err(|_| Fault::Closed)?
}

struct Allowance {
    began: Instant,
    /// For the call at hand.
    work: AtomicUsize,
}

impl Allowance {
    /// The same rules, with every expression on the meter.
    fn bound(self: &Arc<Self>, mut rules: RuleSet) -> Result<RuleSet, Fault> {
        let allowance = self.clone();
        let meter: Meter = Arc::new(move |work| {
            let work = if allowance.began.elapsed() > TOTAL_TIME { usize::MAX } else { work };
            let total = allowance.work.load(Ordering::Relaxed).saturating_add(work);
            allowance.work.store(total, Ordering::Relaxed);
            total <= MAX_WORK
        });
        let of_rules = rules.policy.rules.iter_mut().flat_map(|rule| {
            let of_budget =
                rule.budget.iter_mut().flat_map(|budget| budget.sum.iter_mut().chain(&mut budget.by));
            rule.when.iter_mut().chain(of_budget)
        });
        let tools = rules.policy.servers.values_mut().flat_map(|server| server.tools.values_mut());
        for expression in of_rules.chain(tools.flat_map(|tool| tool.bind.values_mut())) {
            *expression = expression.metered(meter.clone()).map_err(|problem| {
                invalid(
                    "rules",
                    format!("`{expression}` cannot be tried here, as {problem}; {USE_THE_COMMAND}"),
                )
            })?;
        }
        Ok(rules)
    }

    /// It also starts the count for the next call.
    fn was_exceeded(&self) -> bool {
        self.work.swap(0, Ordering::Relaxed) > MAX_WORK
    }
}

fn read<T>(
    field: &'static str,
    text: &str,
    parse: impl FnOnce(&str) -> Result<T, ConfigError>,
) -> Result<T, Fault> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(invalid(field, format!("the limit is {MAX_TEXT_BYTES} bytes; {USE_THE_COMMAND}")));
    }
    parse(text).map_err(|error| {
        let place = error.0.location.as_ref().map(|location| format!("line {}: ", location.line));
        invalid(field, format!("{}{} ({})", place.unwrap_or_default(), error.0.problem, error.0.fix))
    })
}

fn invalid(field: &'static str, problem: String) -> Fault {
    Fault::InvalidField { field, problem }
}
