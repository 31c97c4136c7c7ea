//! The metrics that a process counts as it works.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::store::StoreError;

const COMMIT_SECONDS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0];
const EFFECT_SECONDS: [f64; 13] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 600.0];
const WAIT_SECONDS: [f64; 10] =
    [1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0, 259_200.0, 604_800.0];

type Labels<const N: usize> = [(&'static str, String); N];
type Counters<const N: usize> = Family<Labels<N>, Counter>;
type Histograms<const N: usize> = Family<Labels<N>, Histogram>;

pub(crate) struct Metrics {
    pub(super) holds_opened: Counters<2>,
    pub(super) decisions: Counters<3>,
    pub(super) hold_waits: Histograms<2>,
    pub(super) unknown_outcomes: Counters<1>,
    pub(super) model_requests: Histograms<3>,
    pub(super) request_changes: Counters<3>,
    pub(super) tokens: Counters<4>,
    pub(super) tool_calls: Histograms<2>,
    pub(crate) refusals: Counters<1>,
    commits: Family<[(&'static str, &'static str); 1], Histogram>,
    pub(crate) erasures: Counter,
}

impl Metrics {
    pub(super) fn new() -> Self {
        Self {
            holds_opened: Family::default(),
            decisions: Family::default(),
            hold_waits: Family::new_with_constructor(|| Histogram::new(WAIT_SECONDS)),
            unknown_outcomes: Family::default(),
            model_requests: Family::new_with_constructor(|| Histogram::new(EFFECT_SECONDS)),
            request_changes: Family::default(),
            tokens: Family::default(),
            tool_calls: Family::new_with_constructor(|| Histogram::new(EFFECT_SECONDS)),
            refusals: Family::default(),
            commits: Family::new_with_constructor(|| Histogram::new(COMMIT_SECONDS)),
            erasures: Counter::default(),
        }
    }

    pub(crate) fn register(&self, all: &mut Registry) {
        all.register("holds_opened", "Holds that were opened", self.holds_opened.clone());
        all.register("decisions", "Decisions that closed a hold", self.decisions.clone());
        all.register("hold_wait_seconds", "How long holds were open", self.hold_waits.clone());
        all.register("unknown_outcomes", "Calls whose results were lost", self.unknown_outcomes.clone());
        all.register(
            "model_request_seconds",
            "Model requests, retries included",
            self.model_requests.clone(),
        );
        all.register("request_changes", "Changes made to suit a provider", self.request_changes.clone());
        all.register("tokens", "Tokens that providers reported", self.tokens.clone());
        all.register("tool_call_seconds", "Calls that were sent to tools", self.tool_calls.clone());
        all.register("commit_seconds", "Commits, from queueing to sync", self.commits.clone());
        all.register("refusals", "Requests that a limit turned away", self.refusals.clone());
        all.register("threads_erased", "Threads that retention erased", self.erasures.clone());
    }

    pub(crate) fn note_commit<T>(&self, time: Duration, result: &Result<T, StoreError>) {
        let outcome = match result {
            Ok(_) => "ok",
            Err(StoreError::Conflict | StoreError::TooManyHolds(_)) => "conflict",
            Err(_) => "failed",
        };
        self.commits.get_or_create(&[("outcome", outcome)]).observe(time.as_secs_f64());
    }
}
