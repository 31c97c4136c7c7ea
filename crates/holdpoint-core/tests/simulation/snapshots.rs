//! Long threads, which are also folded from each of their snapshots. Those folds must do just what the whole one does.

use holdpoint_core::{Command, Definitions, Effect, Record, Supersede, Thread};
use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::host::{Host, MAX_STEPS, each_log};
use crate::people;

const TURNS: usize = 12;

/// The folds from a thread's latest snapshots.
#[derive(Default)]
pub(crate) struct Folds {
    pub(crate) threads: Vec<Thread>,
    /// How many commands and model requests have been compared.
    pub(crate) commands: usize,
    requests: usize,
}

impl Folds {
    /// `records` are the last that were folded into `whole`.
    pub(crate) fn follow(
        &mut self,
        whole: &Thread,
        records: &[impl AsRef<Record>],
        definitions: &Definitions,
    ) {
        if records.is_empty() {
            return;
        }
        self.threads.retain_mut(|fold| records.iter().all(|record| fold.apply(record.as_ref()).is_ok()));
        let snapshot = whole.snapshot_now();
        for fold in &self.threads {
            let state =
                |it: &Thread| (it.status(), it.wake_at(), it.effects().collect::<Vec<_>>(), it.opening());
            assert_eq!((state(fold), fold.snapshot_now()), (state(whole), snapshot.clone()));
            for effect in whole.effects().filter(|_| fold.has_context()) {
                let Effect::AskModel { frame, .. } = effect else { continue };
                let shown = |it: &Thread| {
                    let request = it.model_request(&frame, definitions).expect("it is due");
                    (request.agent.instructions.clone(), request.history)
                };
                assert_eq!(shown(fold), shown(whole));
                self.requests += 1;
            }
        }
        if let Some(snapshot) = snapshot {
            self.threads.drain(..self.threads.len().saturating_sub(2));
            self.threads.push(Thread::from_snapshot(&snapshot).expect("it was just written"));
        }
    }
}

#[test]
fn a_fold_from_a_snapshot_does_what_the_whole_fold_does() {
    let (mut commands, mut requests) = (0, 0);
    each_log(|log, setup, random| {
        let mut host = Host::restore(log, setup, random);
        host.folds = Some(Folds::default());
        for _ in 0..TURNS {
            let _ = host.handle(people::speak(setup, Supersede::Everything));
            let steps = if host.random.random_ratio(1, 6) { 3 } else { MAX_STEPS };
            host.carry_on(steps);
            let command = look_back(&mut host);
            let _ = host.handle(command);
        }
        let folds = host.folds.take().expect("it was set");
        (commands, requests) = (commands + folds.commands, requests + folds.requests);
    });
    assert!(
        commands > 200 && requests > 50,
        "only {commands} commands and {requests} requests were compared"
    );
}

/// A command about a hold or a run of any age.
fn look_back(host: &mut Host<'_>) -> Command {
    let hold = host.thread.holds_changed_since(0).choose(host.random);
    let run = host.thread.runs().choose(host.random).map(|run| run.start.id);
    match (host.random.random_range(0..12), hold, run) {
        (0..3, Some(hold), _) => {
            let decision = hold.decision().cloned().unwrap_or(people::bad_decision(host.random));
            people::decide(hold.id, decision, host.random)
        }
        (3, _, Some(run)) => people::retry(run),
        (4, _, Some(run)) => Command::LoseReply(run),
        (5, _, Some(run)) => Command::DeleteRun(run),
        (6, ..) => people::cancel(),
        _ => people::nudge(),
    }
}
