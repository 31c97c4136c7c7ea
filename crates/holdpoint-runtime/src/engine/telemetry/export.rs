//! Sends spans over OTLP, as the standard `OTEL_*` variables say.
//!
//! They wait in a bounded queue for a thread of the SDK's, so a collector that is down only loses spans.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use holdpoint_core::TraceContext;
use opentelemetry::trace::{
    Link, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId,
};
use opentelemetry::{Context, InstrumentationScope, Key, KeyValue};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanData, SpanLinks, SpanProcessor,
};
use tokio::runtime::Handle;
use url::Url;

use super::propagation;
use super::span::{Attribute, Span};
use crate::base::outbound::client_for;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a process that is stopping waits for its last spans to leave.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Exporter {
    processor: Arc<BatchSpanProcessor>,
    sampler: Box<dyn ShouldSample>,
    scope: InstrumentationScope,
}

impl Exporter {
    /// A platform may set these variables for other programs, so a wrong one only turns traces off.
    pub(super) fn from_environment() -> Option<Self> {
        let is_disabled = variable("OTEL_SDK_DISABLED")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|names| !names.contains("otlp"));
        let endpoint = otlp_variable("ENDPOINT").filter(|_| !is_disabled)?;
        Self::new(&endpoint).inspect_err(|cause| tracing::warn!(cause, "traces are off")).ok()
    }

    fn new(endpoint: &str) -> Result<Self, String> {
        let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the OTLP endpoint is not a URL that starts with http:// or https://")?;
        if otlp_variable("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
            return Err("the OTLP protocol must be http/protobuf".into());
        }
        let exporter = SpanExporter::builder().with_http().with_http_client(Collector::new(&url)?).build();
        // Its own message may quote the endpoint, password and all.
        let exporter = exporter.map_err(|_| "the OTLP endpoint is not supported")?;
        let mut processor = BatchSpanProcessor::builder(exporter).build();
        processor.set_resource(&resource());
        let scope =
            InstrumentationScope::builder("holdpoint").with_version(env!("CARGO_PKG_VERSION")).build();
        Ok(Self { processor: Arc::new(processor), sampler: Config::default().sampler, scope })
    }

    pub(super) fn send(&self, span: Span) {
        let (span_context, incoming) = self.locate(&span);
        if !span_context.is_sampled() {
            return;
        }
        let mut links = SpanLinks::default();
        links.links.extend(span.link.as_deref().map(|other| Link::with_context(self.locate(other).0)));
        let attributes = span.attributes.into_iter().map(|(name, value)| match value {
            Attribute::Text(text) => KeyValue::new(name, text),
            Attribute::Count(count) => KeyValue::new(name, i64::try_from(count).unwrap_or(i64::MAX)),
        });
        self.processor.on_end(SpanData {
            span_context,
            parent_span_id: span.parent.map_or(incoming.span_id(), SpanId::from_bytes),
            parent_span_is_remote: span.parent.is_none() && incoming.is_valid(),
            span_kind: if span.is_client { SpanKind::Client } else { SpanKind::Internal },
            name: span.name.into(),
            start_time: span.start,
            end_time: span.end,
            attributes: attributes
                .chain(span.error.map(|error| KeyValue::new("error.type", error)))
                .collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links,
            status: span.error.map_or(Status::Unset, Status::error),
            instrumentation_scope: self.scope.clone(),
        });
    }

    /// What another service is sent, so that its spans come under this one.
    pub(super) fn trace_under(&self, span: &Span) -> Option<TraceContext> {
        propagation::write(self.locate(span).0)
    }

    /// A span's own context, and its client's, which is invalid if it has none.
    fn locate(&self, span: &Span) -> (SpanContext, SpanContext) {
        let incoming = span.incoming.as_deref().and_then(propagation::read);
        let trace = incoming.as_ref().map_or(TraceId::from_bytes(span.trace), SpanContext::trace_id);
        let parent = incoming.clone().map(|incoming| Context::new().with_remote_span_context(incoming));
        // Samplers go by the trace's id and the client's choice, so a trace is kept whole on all nodes or not at all.
        let sampling = self.sampler.should_sample(parent.as_ref(), trace, "", &SpanKind::Internal, &[], &[]);
        let flags =
            TraceFlags::default().with_sampled(sampling.decision == SamplingDecision::RecordAndSample);
        let own = SpanContext::new(trace, SpanId::from_bytes(span.id), flags, false, sampling.trace_state);
        (own, incoming.unwrap_or(SpanContext::NONE))
    }

    pub(super) async fn close(&self) {
        let processor = self.processor.clone();
        let _ = tokio::task::spawn_blocking(move || processor.shutdown_with_timeout(FLUSH_TIMEOUT)).await;
    }
}

fn resource() -> Resource {
    let found = Resource::builder().build();
    let name = found.get(&Key::from_static_str("service.name"));
    if name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return found;
    }
    Resource::builder().with_service_name("holdpoint").build()
}

fn otlp_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Lends the SDK's thread our runtime, where its own client would start a second one.
#[derive(Debug)]
struct Collector {
    client: reqwest::Client,
    tokio: Handle,
    is_failing: AtomicBool,
}

impl Collector {
    fn new(url: &Url) -> Result<Self, String> {
        let timeout =
            otlp_variable("TIMEOUT").and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        let client = client_for(url)
            .timeout(timeout.unwrap_or(DEFAULT_TIMEOUT))
            .build()
            .map_err(|error| error.to_string())?;
        Ok(Self { client, tokio: Handle::current(), is_failing: AtomicBool::new(false) })
    }

    /// Logs only the changes, since an outage would otherwise add a line for every attempt.
    fn note(&self, failure: Option<String>) {
        match (self.is_failing.swap(failure.is_some(), Relaxed), failure) {
            (false, Some(cause)) => tracing::warn!(cause, "the trace collector takes no spans"),
            (true, None) => tracing::info!("the trace collector is back"),
            _ => {}
        }
    }
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let (client, request) = (self.client.clone(), reqwest::Request::try_from(request)?);
        let reply = self.tokio.spawn(async move { client.execute(request).await }).await?;
        self.note(match &reply {
            Ok(reply) => (!reply.status().is_success()).then(|| format!("it answered {}", reply.status())),
            Err(error) if error.is_timeout() => Some("it did not answer in time".into()),
            Err(_) => Some("it cannot be reached".into()),
        });
        Ok(http::Response::from(reply?).map(|_| Bytes::new()))
    }
}
