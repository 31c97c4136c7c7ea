//! Keeps the sign-ins to MCP servers fresh, and lets the calls go that have waited for one.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Status, ThreadId, Timestamp};
use tokio::time::Instant;

use crate::base::error::Fault;
use crate::engine::sign_ins::Session;
use crate::engine::{Current, Engine, Stage, actor};

/// How soon another node's sign-in is noticed.
const INTERVAL: Duration = Duration::from_secs(1);
/// A call may be parked after the change that ends its wait, so looks go on, ever further apart up to this.
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// The tries that one state of the sign-ins has earned.
struct Round {
    /// Each sound sign-in's server, and when it last changed.
    sound: Vec<(String, Timestamp)>,
    /// Each gets one try, so that a call which is parked again cannot fill its log.
    tried: HashSet<ThreadId>,
    began: Instant,
    next_look: Instant,
}

pub(crate) fn start(engine: &Arc<Engine>) {
    tokio::spawn(sweep_forever(Arc::downgrade(engine)));
}

async fn sweep_forever(engine: Weak<Engine>) {
    let mut round = Round::new(Vec::new());
    while let Some(engine) = engine.upgrade().filter(|engine| !engine.stop.has_reached(Stage::Draining)) {
        let vault = engine.catalog().vault.clone();
        // Whatever else uses the store reports that it is away.
        let _ = sweep(&engine, &mut round).await;
        drop(engine);
        let _ = tokio::time::timeout(INTERVAL, vault.changed.notified()).await;
    }
}

async fn sweep(engine: &Arc<Engine>, round: &mut Round) -> Result<(), Fault> {
    let Current { config, catalog, .. } = engine.current();
    if config.sign_ins.is_empty() {
        return Ok(());
    }
    let mut sound = Vec::new();
    for sign_in in catalog.vault.read_all().await? {
        let row = &sign_in.row;
        if let Some(settings) = config.sign_ins.get(&row.server).filter(|it| it.identity == row.identity) {
            Session::new(&catalog.vault, &catalog.pool, settings).keep_fresh(&sign_in);
            if !sign_in.status().needs_attention() && !sign_in.is_unsettled() {
                sound.push((row.server.clone(), row.changed_at));
            }
        }
    }
    if sound != round.sound {
        *round = Round::new(sound);
    }
    if !round.sound.is_empty() && round.next_look <= Instant::now() {
        round.look(engine).await?;
    }
    Ok(())
}

impl Round {
    fn new(sound: Vec<(String, Timestamp)>) -> Self {
        Self { sound, tried: HashSet::new(), began: Instant::now(), next_look: Instant::now() }
    }

    async fn look(&mut self, engine: &Arc<Engine>) -> Result<(), Fault> {
        let servers: Vec<_> = self.sound.iter().map(|(server, _)| server.clone()).collect();
        let mut after = None;
        while let threads @ [.., last] = &engine.store.paused(Status::NeedsCredentials, after).await?[..] {
            after = Some(*last);
            let untried: Vec<_> =
                threads.iter().copied().filter(|thread| !self.tried.contains(thread)).collect();
            let tries = untried.iter().map(|&thread| actor::retry_parked(engine, thread, servers.clone()));
            for (thread, outcome) in untried.iter().zip(join_all(tries).await) {
                if !matches!(outcome, Err(Fault::Store(_) | Fault::Contended)) {
                    self.tried.insert(*thread);
                }
            }
        }
        self.next_look = Instant::now() + self.began.elapsed().min(MAX_PAUSE);
        Ok(())
    }
}
