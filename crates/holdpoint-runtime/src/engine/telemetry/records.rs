//! Logs and counts what a commit did to holds and calls.

use std::sync::Arc;

use holdpoint_core::{Call, Definitions, Event, Hold, Position, Record, Thread, Timestamp};

use super::Telemetry;
use crate::store::HoldRow;

impl Telemetry {
    /// `records` are committed, and are the last that were folded into `thread`.
    pub(crate) fn note_records(&self, thread: &Thread, records: &[Arc<Record>], definitions: &Definitions) {
        for record in records {
            match &record.event {
                Event::HoldOpened { hold, .. } => {
                    thread
                        .hold(*hold)
                        .into_iter()
                        .for_each(|(hold, call)| self.note_opening(thread, hold, call));
                }
                Event::VoteCast { hold, decision, by, .. } => {
                    let (action, via) = (decision.action(), by.via.name());
                    tracing::info!(thread = %thread.id(), %hold, action, by = by.principal, via, "a vote was cast");
                }
                Event::CallLost { call, cause, .. } => {
                    thread.call(*call).into_iter().for_each(|call| self.note_loss(call, cause, definitions));
                }
                _ => {}
            }
        }
        for (hold, call) in closed_since(thread, thread.position() - records.len() as Position) {
            self.note_closing(thread, hold, call);
        }
    }

    fn note_opening(&self, thread: &Thread, hold: &Hold, call: &Call) {
        let (kind, topic) = (hold.subject.kind(), HoldRow::of(thread, hold, call).topic);
        let (tenant, tool, rule) = (&thread.header().tenant, topic.tool, topic.rule.as_deref());
        tracing::info!(tenant, thread = %thread.id(), hold = %hold.id, kind, tool, rule, "a hold was opened");
        self.metrics
            .holds_opened
            .get_or_create(&[("kind", kind.into()), ("rule", self.names.rule(rule))])
            .inc();
    }

    fn note_closing(&self, thread: &Thread, hold: &Hold, call: &Call) {
        let Some(resolution) = &hold.resolution else { return };
        let (kind, status) = (hold.subject.kind(), hold.status().name());
        let waited = seconds_between(hold.opened, resolution.time);
        self.metrics
            .hold_waits
            .get_or_create(&[("kind", kind.into()), ("status", status.into())])
            .observe(waited);
        let Some((decision, by)) = &resolution.answer else {
            return tracing::info!(thread = %thread.id(), hold = %hold.id, status, waited, "a hold closed unanswered");
        };
        let (action, via) = (decision.action(), by.via.name());
        tracing::info!(thread = %thread.id(), hold = %hold.id, action, by = by.principal, via, waited, "a hold was decided");
        let rule = self.names.rule(HoldRow::of(thread, hold, call).topic.rule.as_deref());
        self.metrics
            .decisions
            .get_or_create(&[("kind", kind.into()), ("rule", rule), ("action", action.into())])
            .inc();
    }

    fn note_loss(&self, call: &Call, cause: &str, definitions: &Definitions) {
        // What follows a colon is a server's own words, which may repeat the arguments.
        let cause = cause.split(": ").next();
        let (thread, server, tool) = (call.id().thread(), call.server(), call.tool_name());
        tracing::warn!(%thread, call = %call.id(), server, tool, cause, "a call's outcome is unknown");
        self.metrics
            .unknown_outcomes
            .get_or_create(&[("tool", self.names.tool(call.tool(definitions)))])
            .inc();
    }
}

/// The holds that the records from `position` on have closed. Those in a fork's prefix are its parent's.
pub(super) fn closed_since(thread: &Thread, position: Position) -> impl Iterator<Item = (&Hold, &Call)> {
    let is_closed = |hold: &&Hold| hold.resolution.is_some() && hold.id.thread() == thread.id();
    thread
        .holds_changed_since(position)
        .filter(is_closed)
        .filter_map(|hold| Some((hold, thread.call(hold.call)?)))
}

/// Never negative, although the two may come from different clocks.
pub(crate) fn seconds_between(start: Timestamp, end: Timestamp) -> f64 {
    end.0.saturating_sub(start.0).max(0) as f64 / 1000.0
}
