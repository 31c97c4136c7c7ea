//! Times model requests and tool calls. A timer that is dropped unfinished reports a cancellation.

use std::sync::Arc;
use std::time::Instant;

use holdpoint_core::{
    Agent, Call, CallReport, Definitions, FailureKind, FramePath, ModelFailure, ReplyId, Thread,
    TraceContext, Usage,
};

use super::span::{Span, Turn};
use super::{Telemetry, incoming_trace};
use crate::model::RequestChange;

const OK: &str = "ok";
const CANCELLED: &str = "cancelled";

struct Timer {
    telemetry: Arc<Telemetry>,
    started: Instant,
    outcome: &'static str,
    span: Option<Span>,
}

pub(crate) struct ModelTimer {
    timer: Timer,
    agent: String,
    provider: String,
    model: String,
}

pub(crate) struct ToolTimer {
    timer: Timer,
    tool: String,
}

impl Timer {
    fn start(telemetry: &Arc<Telemetry>, thread: &Thread, describe: impl FnOnce(Turn<'_>) -> Span) -> Self {
        let incoming = thread.caller().and_then(|caller| caller.trace.as_ref());
        let turn = Turn { thread: thread.id(), started_at: thread.root().started_at, incoming };
        let span = telemetry.is_tracing().then(|| describe(turn));
        Self { telemetry: telemetry.clone(), started: Instant::now(), outcome: CANCELLED, span }
    }

    /// Sends the span, and gives the seconds that it took.
    fn stop(&mut self) -> f64 {
        let time = self.started.elapsed();
        if let (Some(span), Some(exporter)) = (self.span.take(), &self.telemetry.exporter) {
            let error =
                Some(self.outcome).filter(|outcome| ![OK, CANCELLED, "input_required"].contains(outcome));
            exporter
                .send(Span { end: span.start + time, error, ..span }.text("holdpoint.outcome", self.outcome));
        }
        time.as_secs_f64()
    }
}

impl ModelTimer {
    pub(crate) fn start(
        telemetry: &Arc<Telemetry>,
        thread: &Thread,
        frame: &FramePath,
        reply: ReplyId,
        agent: &Agent,
    ) -> Self {
        let timer = Timer::start(telemetry, thread, |turn| {
            Span { is_client: true, ..turn.operation(reply, Some(frame), "chat", &agent.model) }
                .text("gen_ai.provider.name", &agent.provider)
                .text("gen_ai.request.model", &agent.model)
        });
        let names = &telemetry.names;
        Self { timer, agent: names.agent(agent), provider: names.provider(agent), model: names.model(agent) }
    }

    /// A success has the tokens of its reply, and of any summaries before it.
    pub(crate) fn finish(
        mut self,
        reply: ReplyId,
        result: Result<impl Iterator<Item = Usage>, &ModelFailure>,
    ) {
        self.timer.outcome = match result.as_ref().map_err(|failure| failure.kind) {
            Ok(_) => OK,
            Err(FailureKind::Rejected | FailureKind::Filtered) => "rejected",
            Err(FailureKind::SafetyStop) => "safety_stop",
            Err(FailureKind::RateLimited) => "rate_limited",
            Err(FailureKind::Unavailable) => "unavailable",
        };
        match result {
            Ok(usages) => {
                let add = |mut sum: Usage, usage| {
                    sum += usage;
                    sum
                };
                usages.reduce(add).into_iter().for_each(|usage| self.count_tokens(usage));
            }
            // The provider's own words may repeat the prompt. The client and the thread have them.
            Err(_) => {
                let (provider, outcome) = (&self.provider, self.timer.outcome);
                tracing::warn!(thread = %reply.thread(), provider, outcome, "a model request failed");
            }
        }
    }

    pub(crate) fn count_changes(&self, changes: &[RequestChange]) {
        for change in changes {
            let labels = self.labels("change", &change.kind);
            self.timer.telemetry.metrics.request_changes.get_or_create(&labels).inc();
        }
    }

    fn count_tokens(&mut self, usage: Usage) {
        let counts = [
            ("input", "gen_ai.usage.input_tokens", Some(usage.input)),
            ("output", "gen_ai.usage.output_tokens", Some(usage.output)),
            ("cached", "gen_ai.usage.cache_read.input_tokens", usage.cached),
            ("reasoning", "gen_ai.usage.reasoning.output_tokens", usage.reasoning),
        ];
        for (kind, attribute, count) in counts {
            let Some(count) = count else { continue };
            let [provider, model, kind] = self.labels("type", kind);
            let labels = [("agent", self.agent.clone()), provider, model, kind];
            self.timer.telemetry.metrics.tokens.get_or_create(&labels).inc_by(count);
            self.timer.span = self.timer.span.take().map(|span| span.count(attribute, count));
        }
    }

    fn labels(&self, name: &'static str, value: &str) -> [(&'static str, String); 3] {
        [("provider", self.provider.clone()), ("model", self.model.clone()), (name, value.into())]
    }
}

impl Drop for ModelTimer {
    fn drop(&mut self) {
        let (seconds, labels) = (self.timer.stop(), self.labels("outcome", self.timer.outcome));
        self.timer.telemetry.metrics.model_requests.get_or_create(&labels).observe(seconds);
    }
}

impl ToolTimer {
    pub(crate) fn start(
        telemetry: &Arc<Telemetry>,
        thread: &Thread,
        call: &Call,
        definitions: &Definitions,
    ) -> Self {
        let timer = Timer::start(telemetry, thread, |turn| {
            let key = format!("{} {}", call.id(), call.attempts);
            turn.operation(key, Some(&call.frame), "execute_tool", call.tool_name())
                .text("gen_ai.tool.name", call.tool_name())
                .text("gen_ai.tool.call.id", call.id())
                .maybe_text("holdpoint.tool.server", call.server())
                .count("holdpoint.tool.attempt", call.attempts.into())
        });
        Self { timer, tool: telemetry.names.tool(call.tool(definitions)) }
    }

    /// What the tool's server is sent. Where we record no span, the client's trace goes on as it came.
    pub(crate) fn trace(&self, thread: &Thread) -> Option<TraceContext> {
        match (&self.timer.telemetry.exporter, &self.timer.span) {
            (Some(exporter), Some(span)) => exporter.trace_under(span),
            _ => incoming_trace(thread),
        }
    }

    /// `None` if it timed out.
    pub(crate) fn finish(mut self, report: Option<&CallReport>) {
        self.timer.outcome = match report {
            Some(CallReport::Returned(output)) if !output.is_error => OK,
            Some(CallReport::Returned(_) | CallReport::Rejected { .. }) => "tool_error",
            Some(CallReport::InputRequired(_)) => "input_required",
            Some(CallReport::NotRun(_) | CallReport::Unauthorised(_)) => "not_run",
            Some(CallReport::Forgotten(_) | CallReport::Lost(_)) => "lost",
            None => "timeout",
        };
    }
}

impl Drop for ToolTimer {
    fn drop(&mut self) {
        let seconds = self.timer.stop();
        let labels = [("tool", std::mem::take(&mut self.tool)), ("outcome", self.timer.outcome.into())];
        self.timer.telemetry.metrics.tool_calls.get_or_create(&labels).observe(seconds);
    }
}
