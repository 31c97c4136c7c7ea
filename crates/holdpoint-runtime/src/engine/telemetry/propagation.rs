//! Reads and writes W3C Trace Context, which needs no exporter.

use std::collections::HashMap;

use holdpoint_core::TraceContext;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";

/// The length that the W3C asks everyone to carry. A context is stored with each request.
const MAX_HEADER_BYTES: usize = 512;

/// A context in its standard form, or `None` if it is not valid.
pub(crate) fn checked(context: &TraceContext) -> Option<TraceContext> {
    write(read(context)?)
}

pub(super) fn read(TraceContext { traceparent, tracestate }: &TraceContext) -> Option<SpanContext> {
    let headers: HashMap<_, _> = [(TRACEPARENT, Some(traceparent)), (TRACESTATE, tracestate.as_ref())]
        .into_iter()
        .filter_map(|(name, value)| {
            Some((name.into(), value.filter(|it| it.len() <= MAX_HEADER_BYTES)?.clone()))
        })
        .collect();
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    let span = context.span().span_context().clone();
    // The propagator pads an id that is too short, which would name another trace.
    (span.is_valid() && traceparent.contains(&format!("-{}-{}-", span.trace_id(), span.span_id())))
        .then_some(span)
}

pub(super) fn write(span: SpanContext) -> Option<TraceContext> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new()
        .inject_context(&Context::new().with_remote_span_context(span), &mut headers);
    let tracestate = headers.remove(TRACESTATE).filter(|state| !state.is_empty());
    Some(TraceContext { traceparent: headers.remove(TRACEPARENT)?, tracestate })
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";

    fn context(traceparent: &str, tracestate: Option<&str>) -> TraceContext {
        TraceContext { traceparent: traceparent.into(), tracestate: tracestate.map(String::from) }
    }

    #[test]
    fn an_invalid_parent_is_ignored_and_an_invalid_state_is_dropped() {
        let zeros = VALID.replace("00f067aa0ba902b7", "0000000000000000");
        for invalid in ["", "é", "00-abc-def-01", &zeros, &VALID.to_uppercase(), &format!("{VALID}-more")] {
            assert_eq!(checked(&context(invalid, Some("a=1"))), None, "{invalid}");
        }
        for invalid in ["no value", &"a=1,".repeat(200)] {
            assert_eq!(checked(&context(VALID, Some(invalid))), Some(context(VALID, None)));
        }
        let whole = context(VALID, Some("a=1,b=2"));
        assert_eq!(checked(&whole), Some(whole));
    }
}
