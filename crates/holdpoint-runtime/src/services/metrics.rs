//! Answers a scrape: what the process has counted, and what the store says is waiting.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::{Subject, Timestamp};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::Engine;
use crate::engine::telemetry::records::seconds_between;

/// The other metrics matter most while the store is away, so they do not wait long for it.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// The metrics of all tenants together, as OpenMetrics text.
pub(crate) async fn render(engine: &Engine) -> String {
    let mut all = Registry::with_prefix("holdpoint");
    let waiting = tokio::time::timeout(STORE_TIMEOUT, register_open_holds(engine, &mut all)).await;
    let is_up = i64::from(matches!(waiting, Ok(Ok(()))));
    all.register("store_up", "Whether the store answered this scrape", ConstGauge::new(is_up));
    let is_in_doubt = ConstGauge::new(i64::from(engine.continuity().doubt.is_some()));
    all.register("store_in_doubt", "Whether earlier turns wait for an operator's word", is_in_doubt);
    let (runs, followers) = (engine.limits.runs.taken(), engine.limits.followers.taken());
    all.register("runs", "Threads with work under way", ConstGauge::new(runs));
    all.register("followers", "Clients that wait on a stream or a response", ConstGauge::new(followers));
    engine.telemetry.metrics.register(&mut all);
    let mut text = String::new();
    encode(&mut text, &all).expect("a string takes any text");
    text
}

async fn register_open_holds(engine: &Engine, all: &mut Registry) -> Result<(), Fault> {
    let open = engine.store.open_holds().await?;
    let counts: BTreeMap<_, _> = open.by_kind.into_iter().collect();
    let gauges = Family::<_, Gauge>::default();
    // Each is shown even while it has none, so that an alert on it has a series to watch.
    for kind in Subject::KINDS {
        gauges.get_or_create(&[("kind", kind)]).set(counts.get(kind).copied().unwrap_or(0));
    }
    all.register("open_holds", "Holds that wait for a person, on all nodes", gauges);

    let opened = match open.oldest {
        None => None,
        Some(oldest) => match engine.read_around(oldest).await {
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
