//! Handles clients' commands, and answers them once they are committed.

use std::ops::Range;
use std::sync::Arc;

use holdpoint_core::{
    Anchor, CallerCommand, Command, Controls, Event, Position, Receipt, Record, RunId, Thread,
};

use super::state::{Actor, reporter};
use crate::base::error::Fault;

/// What came of a request.
pub(super) struct Outcome {
    receipt: Result<Receipt, Fault>,
    records: Range<Position>,
    can_wait: bool,
}

impl Outcome {
    /// The run that borrows the request's servers. The repeat of one that is over must not lend them to a later one.
    fn open_run(&self, thread: &Thread) -> Option<RunId> {
        let Ok(Receipt::Run(id)) = self.receipt else { return None };
        thread.run(id).is_some_and(|run| run.end.is_none()).then_some(id)
    }
}

impl Actor {
    /// Gives an outcome for each request, and adds to `records`.
    pub(super) fn handle_requests(
        &mut self,
        thread: &mut Thread,
        records: &mut Vec<Arc<Record>>,
    ) -> Vec<Outcome> {
        self.requests.splice(..0, self.parked.drain(..).filter(|request| !request.reply.is_closed()));
        let mut outcomes = Vec::new();
        for request in &self.requests {
            if request.reach.as_ref().is_some_and(|reach| !reach.covers_thread(thread.header())) {
                let receipt = Err(Fault::UnknownThread(self.id));
                outcomes.push(Outcome { receipt, records: 0..0, can_wait: false });
                continue;
            }
            let (command, start) = ((request.plan)(thread), thread.position());
            if let Command::Submit(submission) = &command {
                self.definitions.extend(submission.setup.iter().map(|setup| (setup.digest(), setup.clone())));
            }
            if let Command::Caller(steps) = &command
                && let Some(CallerCommand::Propose(proposal)) = steps.first()
            {
                self.definitions.insert(proposal.setup.digest(), proposal.setup.clone());
            }
            if self.engine.stop.is_draining() && self.is_new_work(thread, &command) {
                outcomes.push(Outcome { receipt: Err(Fault::Closed), records: 0..0, can_wait: false });
                continue;
            }
            let can_wait = can_wait(&command);
            let receipt = self.handle(thread, command).map(|handled| {
                self.preconditions
                    .extend(request.precondition.clone().filter(|_| !handled.records.is_empty()));
                records.extend(handled.records);
                handled.receipt
            });
            let (receipt, records) = (receipt.map_err(Fault::from), start..thread.position());
            outcomes.push(Outcome { receipt, records, can_wait });
        }
        outcomes
    }

    /// Whether a command starts a turn and decides nothing. Only the core can tell, so it is tried on a copy.
    fn is_new_work(&self, thread: &Thread, command: &Command) -> bool {
        let (Command::Submit(_) | Command::Caller(_)) = command else { return false };
        self.engine
            .handle(&self.definitions, &mut Controls::default(), &mut thread.clone(), command.clone())
            .is_ok_and(|handled| {
                let mut events = handled.records.iter().map(|record| &record.event);
                events.clone().any(|event| matches!(event, Event::TurnStarted { .. }))
                    && !events
                        .any(|event| matches!(event, Event::HoldDecided { .. } | Event::VoteCast { .. }))
            })
    }

    /// The dispatches that can join the requests' commit.
    pub(super) fn dispatch_ready(&mut self, thread: &mut Thread, outcomes: &[Outcome]) -> Vec<Arc<Record>> {
        // A gate that holds its call back may bring the thread to rest, and a busy request must get another step.
        if outcomes.iter().any(|outcome| matches!(outcome.receipt, Ok(Receipt::Busy))) {
            return Vec::new();
        }
        let with_servers =
            self.requests.iter().zip(outcomes).filter(|(_, outcome)| outcome.open_run(thread).is_some());
        let lent: Vec<_> = with_servers.flat_map(|(request, _)| &request.servers).collect();
        self.work.dispatch_ready(
            thread,
            &self.definitions,
            &lent,
            reporter(&self.engine, &self.definitions, &self.controls),
        )
    }

    pub(super) fn answer(&mut self, thread: &Thread, outcomes: Vec<Outcome>) {
        for (request, outcome) in self.requests.drain(..).zip(outcomes) {
            let open_run = outcome.open_run(thread);
            let reply = match outcome.receipt {
                Ok(Receipt::Busy) if outcome.can_wait => {
                    self.parked.push(request);
                    continue;
                }
                Ok(Receipt::Busy) => Err(Fault::Busy),
                Ok(receipt) => {
                    if let Some(run) = open_run {
                        self.work.lend(run, request.servers);
                    }
                    Ok((receipt, self.feed.subscribe(outcome.records)))
                }
                Err(fault) => Err(fault),
            };
            let _ = request.reply.send(reply);
        }
    }
}

/// A branch from a fixed point means the same later on. A message for the end of a thread does not.
fn can_wait(command: &Command) -> bool {
    matches!(command, Command::Submit(submission) if submission.after != Anchor::Latest)
}
