//! Restores prefixes of simulated logs, in doubt or for certain, and carries each on.

use std::collections::HashSet;

use holdpoint_core::{CallId, Command, Continuity, Event, Record, Status, StoreRewind, Subject, Timestamp};
use rand::seq::IteratorRandom;

use crate::host::{Host, MAX_STEPS, each_log};
use crate::people;

fn rewind(continuity: &mut Continuity) -> Option<StoreRewind> {
    Some(StoreRewind { generation: continuity.next_generation(Timestamp(1)), cause: "a test says so".into() })
}

fn sent(records: &[std::sync::Arc<Record>]) -> HashSet<CallId> {
    let sent = records.iter().filter_map(|record| match record.event {
        Event::CallDispatched { call, .. } => Some(call),
        _ => None,
    });
    sent.collect()
}

#[test]
fn a_rewound_turn_sends_nothing_without_a_new_yes_and_can_be_finished() {
    let mut spared = 0;
    each_log(|log, setup, random| {
        for end in (1..=log.len()).sample(random, 25) {
            let mut host = Host::restore(&log[..end], setup, random);
            host.continuity.rewind = rewind(&mut host.continuity);
            host.handle(Command::Wake).expect("it is here");
            let was_in_turn = host.thread.root().is_in_turn();

            // The lost commits go on to send these, so nothing may say that they did not run.
            for id in sent(&log[end..]) {
                let Some(call) = host.thread.call(id) else { continue };
                let is_asked_about =
                    host.thread.open_hold(call).is_some_and(|hold| hold.is_unknown_outcome());
                assert!(
                    is_asked_about
                        || call.result().is_some_and(|result| result.to_text().contains("unknown"))
                );
                spared += 1;
            }
            // Clients repeat every decision of the lost commits, but for answers, which are asked for again.
            for record in &log[end..] {
                if let Event::HoldDecided { hold, decision, by, .. } = record.event.clone() {
                    let _ = host.handle(Command::Decide { hold, decision, reason: None, by });
                }
            }
            host.work(MAX_STEPS);
            assert!(!was_in_turn || sent(&host.log[end..]).is_empty());

            host.carry_on(MAX_STEPS);
            assert_eq!(host.thread.status(), Status::Idle);
        }
    });
    assert!(spared > 50, "{spared}");
}

#[test]
fn a_turn_in_doubt_sends_nothing_whatever_is_decided_and_goes_on_once_that_is_settled() {
    let (mut waited, mut unknown) = (0, 0);
    each_log(|log, setup, random| {
        for (round, end) in (1..=log.len()).sample(random, 25).into_iter().enumerate() {
            let mut host = Host::restore(&log[..end], setup, random);
            host.continuity.doubt = rewind(&mut host.continuity);
            host.handle(Command::Wake).expect("it is here");
            let holds: Vec<_> = host.thread.open_holds().map(|hold| (hold.id, hold.subject.kind())).collect();
            for (hold, kind) in holds {
                let decision = people::decision(kind, host.random);
                let command = people::decide(hold, decision, host.random);
                waited += usize::from(host.handle(command).is_ok());
            }
            let _ = host.handle(people::nudge());
            host.work(MAX_STEPS);
            let moves_on =
                |event: &Event| matches!(event, Event::CallDispatched { .. } | Event::ModelReplied { .. });
            assert!(!host.log[end..].iter().any(|record| moves_on(&record.event)));

            let (doubt, settled) = (host.continuity.doubt.take(), host.log.len());
            host.continuity.rewind = doubt.filter(|_| round % 2 == 0);
            host.handle(Command::Wake).expect("it is here");
            let is_lost = |event: &Event| {
                matches!(event, Event::HoldOpened { subject: Subject::UnknownOutcome { .. }, .. })
            };
            unknown += host.log[settled..].iter().filter(|record| is_lost(&record.event)).count();
            host.carry_on(MAX_STEPS);
            assert_eq!(host.thread.status(), Status::Idle);
        }
    });
    assert!(waited > 50 && unknown > 20, "{waited}, {unknown}");
}
