//! Carries a reload to the other nodes of a shared store, and their results back. Each reads its own file.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use holdpoint_core::Author;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::local::Reloader;
use super::status::{Node, NodeReload, Reload, ReloadResult, Status};
use crate::base::error::Fault;
use crate::engine::{Engine, Stage};
use crate::store::nodes::{self, Heartbeat};

const HEARTBEAT: Duration = Duration::from_secs(1);
const ANSWER_POLL: Duration = Duration::from_millis(100);
/// Longer than a dead node counts as live.
const ANSWER_WAIT: Duration = Duration::from_secs(20);

/// Lists this node before it serves, so that no reload misses it from then on.
pub(crate) async fn join(engine: &Arc<Engine>, reloader: &Arc<Reloader>) -> Result<(), Fault> {
    if engine.store.cluster().is_some() {
        report(engine, reloader).await?;
        tokio::spawn(report_forever(Arc::downgrade(engine), reloader.clone()));
    }
    Ok(())
}

/// If the store is away, the node is listed until it has been silent for long enough.
pub(crate) async fn leave(engine: &Engine, reloader: &Reloader) {
    if engine.store.cluster().is_some() {
        let remove = async {
            let _no_report = reloader.answered.lock().await;
            nodes::remove(&*engine.store, &reloader.id).await
        };
        let _ = timeout(HEARTBEAT, remove).await;
    }
}

async fn report_forever(engine: Weak<Engine>, reloader: Arc<Reloader>) {
    loop {
        sleep(HEARTBEAT).await;
        let Some(engine) = engine.upgrade() else { return };
        // Whatever else uses the store reports that it is away.
        let Ok(Some(Heartbeat { asked, answered, asked_by, .. })) = report(&engine, &reloader).await else {
            continue;
        };
        if asked > answered {
            // The node's status says what came of it.
            let _ = reloader.reload(&engine, asked_by.and_then(|by| serde_json::from_str(&by).ok())).await;
            *reloader.answered.lock().await = asked;
            let _ = report(&engine, &reloader).await;
        }
    }
}

async fn report(engine: &Engine, reloader: &Reloader) -> Result<Option<Heartbeat>, Fault> {
    let mut answered = reloader.answered.lock().await;
    if engine.stop.has_reached(Stage::Ending) {
        return Ok(None);
    }
    let status = reloader.status.lock().clone();
    let row = (status.digest.as_str(), &*json!(status).to_string());
    let sent = Instant::now().into_std();
    let heard = nodes::report(&*engine.store, &reloader.id, row, *answered).await?;
    if let Some(heard) = &heard {
        // It is lower if the store has gone back in time.
        *answered = heard.answered;
        if heard.asked <= heard.answered {
            *engine.counted_on_until.lock() = Some(sent + nodes::LIVE_FOR);
        }
        reloader.others_differ.store(heard.others_differ, Ordering::Relaxed);
    }
    Ok(heard)
}

/// This node, and then the others by name.
pub(crate) async fn nodes(engine: &Engine, reloader: &Reloader) -> Result<Vec<Node>, Fault> {
    Ok(with_answers(engine, reloader).await?.into_iter().map(|(node, _)| node).collect())
}

async fn with_answers(engine: &Engine, reloader: &Reloader) -> Result<Vec<(Node, i64)>, Fault> {
    let rows = if engine.store.cluster().is_some() { nodes::list(&*engine.store).await? } else { Vec::new() };
    let status = reloader.status.lock().clone();
    let own = (reloader.id.as_str(), &status);
    let others = rows.into_iter().filter(|row| row.id != reloader.id).filter_map(|row| {
        let status: Status = serde_json::from_str(&row.status).ok()?;
        Some((status.view(row.id, row.is_live, own), row.answered))
    });
    let mut all: Vec<_> = others.chain([(status.clone().view(reloader.id.clone(), true, own), 0)]).collect();
    // A node that crashed and has been started again is no news.
    let live: Vec<_> =
        all.iter().filter(|(node, _)| node.is_live).map(|(node, _)| node.name.clone()).collect();
    all.retain(|(node, _)| node.is_live || !live.contains(&node.name));
    all.sort_by_key(|(node, _)| (!node.is_self, node.name.clone()));
    Ok(all)
}

/// This node goes first. If it refuses its file, no other is asked.
pub(crate) async fn reload_all(
    engine: Arc<Engine>,
    reloader: Arc<Reloader>,
    by: Author,
) -> Result<Reload, Fault> {
    reloader.reload(&engine, Some(by.clone())).await?;
    let mut requests = HashMap::new();
    if engine.store.cluster().is_some() {
        report(&engine, &reloader).await?;
        requests.extend(nodes::ask_others(&*engine.store, &reloader.id, &json!(by).to_string()).await?);
    }
    let deadline = Instant::now() + ANSWER_WAIT;
    loop {
        let nodes = with_answers(&engine, &reloader).await?.into_iter().map(|(node, answered)| {
            let result = match &node.refusal {
                _ if requests.get(&node.id).is_some_and(|asked| answered < *asked) => ReloadResult::Pending,
                Some(_) => ReloadResult::Refused,
                None => ReloadResult::Reloaded,
            };
            NodeReload { result, node }
        });
        let nodes: Vec<_> = nodes.collect();
        let live = || nodes.iter().filter(|each| each.node.is_live);
        if live().all(|each| each.result != ReloadResult::Pending) || Instant::now() >= deadline {
            reloader.others_differ.store(live().any(|each| each.node.differs), Ordering::Relaxed);
            let is_complete = live().all(|each| each.result == ReloadResult::Reloaded && !each.node.differs);
            return Ok(Reload { digest: nodes[0].node.digest.clone(), is_complete, nodes });
        }
        sleep(ANSWER_POLL).await;
    }
}
