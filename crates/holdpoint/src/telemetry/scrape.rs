//! Answers a scrape: what the process has counted, and what the store says is waiting.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::{Digest, Subject, Timestamp};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::records::seconds_between;
use crate::Fault;
use crate::runtime::{Runtime, now};

/// The other metrics matter most while the store is away, so they do not wait long for it.
const STORE_PATIENCE: Duration = Duration::from_secs(2);

impl Runtime {
    /// The metrics of all tenants together, as OpenMetrics text.
    pub async fn metrics(&self) -> String {
        let mut all = Registry::with_prefix("holdpoint");
        let waiting = tokio::time::timeout(STORE_PATIENCE, self.register_open_holds(&mut all)).await;
        let is_up = i64::from(matches!(waiting, Ok(Ok(()))));
        all.register("store_up", "Whether the store answered this scrape", ConstGauge::new(is_up));
        let is_in_doubt = ConstGauge::new(i64::from(self.continuity().doubt.is_some()));
        all.register("store_in_doubt", "Whether earlier turns wait for an operator's word", is_in_doubt);
        let (runs, followers) = (self.limits.runs.taken(), self.limits.followers.taken());
        all.register("runs", "Threads with work under way", ConstGauge::new(runs));
        all.register("followers", "Clients that wait on a stream or a response", ConstGauge::new(followers));
        self.telemetry.metrics.register(&mut all);
        let mut text = String::new();
        encode(&mut text, &all).expect("a string takes any text");
        text
    }

    /// The digest of the token that opens the metrics, if the operator has set one.
    pub fn metrics_token(&self) -> Option<Digest> {
        self.config().operations.metrics_token
    }

    /// Counts a request that the limit of this name turned away.
    pub fn note_refusal(&self, limit: &'static str) {
        self.telemetry.metrics.refusals.get_or_create(&[("limit", limit.into())]).inc();
    }

    async fn register_open_holds(&self, all: &mut Registry) -> Result<(), Fault> {
        let open = self.store.open_holds().await?;
        let counts: BTreeMap<_, _> = open.by_kind.into_iter().collect();
        let gauges = Family::<_, Gauge>::default();
        // Each is shown even while it has none, so that an alert on it has a series to watch.
        for kind in Subject::KINDS {
            gauges.get_or_create(&[("kind", kind)]).set(counts.get(kind).copied().unwrap_or(0));
        }
        all.register("open_holds", "Holds that wait for a person, on all nodes", gauges);

        let opened = match open.oldest {
            None => None,
            Some(oldest) => match self.read_log(oldest.thread()).await {
                Ok((_, thread)) => thread.hold(oldest).map(|(hold, _)| hold.opened),
                // No age is better than a wrong one.
                Err(Fault::UnknownThread(_) | Fault::Damaged { .. } | Fault::Newer { .. }) => return Ok(()),
                Err(fault) => return Err(fault),
            },
        };
        let age = opened.map_or(0.0, |opened: Timestamp| seconds_between(opened, now()));
        all.register(
            "oldest_open_hold_age_seconds",
            "How long the first of them has waited",
            ConstGauge::new(age),
        );
        Ok(())
    }
}
