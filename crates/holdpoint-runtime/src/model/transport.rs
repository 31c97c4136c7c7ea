//! HTTP to a provider, whatever its dialect: timeouts, size limits and retries.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use holdpoint_core::{FailureKind, MAX_WEIGHT, ModelFailure, ModelOutput, weight};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};
use tokio::time::{sleep, timeout};
use url::Url;

use super::fault::{Fault, Redactor};
use super::interface::Draft;
use crate::base::limits::{Excess, MAX_REPLY_BYTES, Meter};
use crate::config::ProviderSettings;
use holdpoint_core::decoding::{Repairs, Utf8Pieces, decode, ends_in_half, join_halves};

/// The most bytes in a stream, where each token comes in an envelope a hundred times its size.
const MAX_STREAM: usize = 256 << 20;

const MAX_ERROR_BODY: usize = 1 << 20;
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(8));

/// A provider that asks for a longer wait than this is not tried again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// How long a finished stream gets to end its body, which lets its connection be used again.
const LINGER: Duration = Duration::from_millis(100);

const BODY: &str = "a body";
const EVENT: &str = "an event";

pub(super) const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

/// One request for a reply, in some dialect.
pub(super) trait Query: Send {
    type Decoder: Decoder;

    fn url(&self) -> Url;

    /// The JSON to send.
    fn body(&self) -> Vec<u8>;

    fn decoder(&self) -> Self::Decoder;

    /// Changes the request to meet a provider's error, if it can. No change is made twice.
    fn amend(&mut self, fault: &Fault) -> bool;
}

/// Puts one attempt's reply together.
pub(super) trait Decoder: Send {
    /// Takes the data of one event, and says whether it was the last.
    fn event(&mut self, data: &str, draft: &dyn Draft) -> Result<bool, Fault>;

    /// Takes the answer of a server that does not stream.
    fn document(&mut self, json: &[u8], draft: &dyn Draft) -> Result<(), Fault>;

    /// Whether the provider's filter has stopped the reply.
    fn is_filtered(&self) -> bool;

    /// The reply, if it is whole.
    fn finish(self) -> Result<ModelOutput, Fault>;
}

/// The way to one provider.
pub(super) struct Transport {
    name: String,
    settings: ProviderSettings,
    client: reqwest::Client,
    headers: HeaderMap,
    redactor: Redactor,
}

impl Transport {
    /// `headers` go with every request, and carry the key in the dialect's own way.
    pub(super) fn new(
        name: &str,
        settings: ProviderSettings,
        client: reqwest::Client,
        headers: HeaderMap,
    ) -> Self {
        Self { name: name.into(), redactor: Redactor::new(&settings), settings, client, headers }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn lacks_v1(&self) -> bool {
        !self.settings.base_url.path().contains("/v1")
    }

    /// The URL of `path` under the base URL, whose query it keeps.
    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.settings.base_url.clone();
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()));
        }
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        url
    }

    /// The URL of `path` beside the base URL's `/v1`, where a server may have an API of its own.
    pub(super) fn url_beside_v1(&self, path: &str) -> Url {
        let mut url = self.settings.base_url.clone();
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/').trim_end_matches("/v1")));
        url
    }

    /// Gets a JSON document with one attempt, by a POST if there is a body.
    pub(super) async fn fetch(&self, url: Url, body: Option<Value>, limit: Duration) -> Result<Value, Fault> {
        let request = match body {
            Some(body) => self
                .request(Method::POST, url)
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_string()),
            None => self.request(Method::GET, url),
        };
        let fetch = async { self.send(request).await?.read_to_end(Vec::new(), MAX_REPLY_BYTES).await };
        let bytes = within(limit, "did not finish within", fetch).await?;
        serde_json::from_slice(&bytes).map_err(|_| Fault::lasting("sent no JSON"))
    }

    /// Gets a whole reply, or says why the last attempt failed.
    pub(super) async fn ask(
        &self,
        query: &mut impl Query,
        draft: &dyn Draft,
    ) -> Result<ModelOutput, ModelFailure> {
        let mut delays = BACKOFF.with_max_times(self.settings.max_retries as usize).build();
        loop {
            let watched = Watched { draft, is_written: AtomicBool::new(false) };
            let mut fault = match self.attempt(query, &watched).await {
                Ok(output) => return Ok(output),
                Err(fault) => fault,
            };
            let wait = match fault.retry_after {
                None if fault.kind == FailureKind::Rejected && query.amend(&fault) => Some(Duration::ZERO),
                Some(wait) if wait > MAX_RETRY_AFTER => {
                    fault.message =
                        format!("asked for a wait of {} s, and {}", wait.as_secs(), fault.message);
                    None
                }
                // The jitter keeps threads that failed together from returning together.
                // `backon`'s own would pass the longest delay.
                Some(wait) => {
                    delays.next().map(|delay| wait.max(delay.mul_f64(rand::random_range(0.75..=1.0))))
                }
                None => None,
            };
            let message = self.describe(&fault);
            match wait {
                Some(wait) if !watched.is_written.into_inner() || draft.retract() => {
                    // What follows a colon is the provider's own words, which may quote the prompt.
                    let summary = message.split(": ").next().unwrap_or_default();
                    tracing::warn!("{summary}; trying again in {} ms", wait.as_millis());
                    // A request that is only amended has not failed.
                    if fault.retry_after.is_some() {
                        draft.retrying(summary);
                    }
                    sleep(wait).await;
                }
                _ => {
                    return Err(ModelFailure {
                        kind: fault.kind,
                        message,
                        code: fault.code.map(String::from),
                        refused: Vec::new(),
                        window: fault.window,
                    });
                }
            }
        }
    }

    /// Gets a small document with one quick attempt. A failure is only logged.
    pub(super) async fn get(&self, path: &str) -> Option<Vec<u8>> {
        let request = self.request(Method::GET, self.url(path));
        let fetch = async { self.send(request).await?.read_to_end(Vec::new(), MAX_REPLY_BYTES).await };
        let result = within(LISTING_TIMEOUT, "did not finish within", fetch).await;
        result.inspect_err(|fault| tracing::warn!("reading /{path}: {}", self.describe(fault))).ok()
    }

    async fn attempt<Q: Query>(&self, query: &mut Q, draft: &dyn Draft) -> Result<ModelOutput, Fault> {
        let request = self
            .request(Method::POST, query.url())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .body(query.body());
        let decoder = query.decoder();
        let exchange = async { self.send(request).await?.decode(decoder, draft).await };
        within(self.settings.timeout, "did not finish within", exchange).await
    }

    fn request(&self, method: Method, url: Url) -> reqwest::RequestBuilder {
        self.client.request(method, url).headers(self.headers.clone())
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Body, Fault> {
        let idle_timeout = self.settings.idle_timeout;
        let sent =
            async { request.send().await.map_err(|error| Fault::of_connection("did not answer", error)) };
        let response = within(idle_timeout, "was silent for", sent).await?;
        let status = response.status();
        let mut body = Body::new(response, idle_timeout);
        if status.is_success() {
            return Ok(body);
        }
        let detail = body.read_to_end(Vec::new(), MAX_ERROR_BODY).await.unwrap_or_default();
        Err(Fault::of_response(status, body.response.headers(), &detail))
    }

    pub(super) fn describe(&self, fault: &Fault) -> String {
        format!("the provider `{}` {}", self.name, self.redactor.clean(fault.message.clone()))
    }
}

async fn within<T>(
    limit: Duration,
    complaint: &str,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(Fault::transient(format!("{complaint} {limit:?}"))))
}

pub(super) struct Body {
    response: reqwest::Response,
    idle_timeout: Duration,
    received: usize,
    meter: Meter,
    utf8: Utf8Pieces,
    repairs: Repairs,
}

impl Body {
    pub(super) fn new(response: reqwest::Response, idle_timeout: Duration) -> Self {
        let (meter, utf8, repairs) = (Meter::default(), Utf8Pieces::default(), Repairs::default());
        Self { response, idle_timeout, received: 0, meter, utf8, repairs }
    }

    /// Goes by the first byte, since servers mislabel streams and documents alike.
    pub(super) async fn decode(
        mut self,
        mut decoder: impl Decoder,
        draft: &dyn Draft,
    ) -> Result<ModelOutput, Fault> {
        let first = loop {
            let piece = self.next(BODY).await?.ok_or_else(|| Fault::transient("sent an empty body"))?;
            if !piece.trim_ascii_start().is_empty() {
                break piece;
            }
        };
        let mut escapes = Repairs::default();
        let read = match first.trim_ascii_start() {
            [b'{' | b'[', ..] => {
                decoder.document(&self.read_to_end(first.into(), MAX_REPLY_BYTES).await?, draft)
            }
            [b'<', ..] => return Err(Fault::lasting("sent a web page, so check its `base_url`")),
            _ => self.read_events(first, &mut decoder, &mut escapes, draft).await,
        };
        // A retry would ask again for what the filter has refused.
        if !decoder.is_filtered() {
            read?;
        }
        let output = decoder.finish()?;
        let is_inexact = |arguments| [self.repairs, escapes].iter().any(|each| each.may_affect(arguments));
        if output.calls.iter().any(|call| is_inexact(&call.arguments)) {
            return Err(Fault::unreadable(format!("the arguments of a call have {}", Repairs::PROBLEM)));
        }
        // Each is parsed, and they are all kept together.
        let weights = output.calls.iter().map(|call| weight(call.arguments.as_bytes()));
        if weights.sum::<usize>() > MAX_WEIGHT {
            return Err(excessive("a reply")(Excess::Weight));
        }
        Ok(output)
    }

    async fn read_events(
        &mut self,
        first: Bytes,
        decoder: &mut impl Decoder,
        repairs: &mut Repairs,
        draft: &dyn Draft,
    ) -> Result<(), Fault> {
        let mut events = SseByteStream::new(self.pieces(first));
        let mut ahead = None;
        loop {
            let next = match ahead.take() {
                Some(next) => next,
                None => next_data(&mut events).await,
            };
            let Some(mut data) = next? else { break };
            if ends_in_half(&data)
                && let Ok(Some(next)) = ahead.insert(next_data(&mut events).await)
            {
                join_halves(&mut data, next);
            }
            if decoder.event(repairs.decode(data.as_bytes()).trim(), draft)? {
                let _ = timeout(LINGER, events.count()).await;
                break;
            }
        }
        Ok(())
    }

    /// The parser has no limit of its own, so this counts what it is given.
    fn pieces(&mut self, first: Bytes) -> BoxStream<'_, Result<Bytes, Fault>> {
        let pieces = stream::try_unfold((self, Some(first)), |(body, first)| async move {
            let piece = if first.is_some() { first } else { body.next(EVENT).await? };
            let Some(piece) = piece else { return Ok(None) };
            body.meter.count_events(&piece).await.map_err(excessive(EVENT))?;
            Ok(Some((piece, (body, None))))
        });
        // Some servers leave out the blank line after their last event.
        let ending = Bytes::from_static(b"\n\n");
        pieces.chain(stream::iter([Ok(ending)])).boxed()
    }

    async fn read_to_end(&mut self, mut bytes: Vec<u8>, limit: usize) -> Result<Vec<u8>, Fault> {
        while let Some(piece) = self.next(BODY).await? {
            if bytes.len() + piece.len() > limit {
                return Err(Fault::too_large(BODY, limit));
            }
            self.meter.count(&piece).await.map_err(excessive(BODY))?;
            bytes.extend_from_slice(&piece);
        }
        Excess::check_weight(&bytes).map_err(excessive(BODY))?;
        Ok(self.repairs.decode(&bytes).into_owned().into())
    }

    async fn next(&mut self, of: &'static str) -> Result<Option<Bytes>, Fault> {
        let read = async {
            self.response.chunk().await.map_err(|error| Fault::of_connection("broke off its reply", error))
        };
        let read = within(self.idle_timeout, "was silent for", read);
        let piece = self.meter.wait(read).await.map_err(excessive(of))??;
        self.received += piece.as_ref().map_or(0, Bytes::len);
        if self.received > MAX_STREAM {
            return Err(Fault::too_large("a stream", MAX_STREAM));
        }
        Ok(piece.map(|piece| self.utf8.decode(&piece, &mut self.repairs).into()))
    }
}

/// The data of the next event that says anything.
async fn next_data(
    events: &mut (impl Stream<Item = Result<Sse, sse_stream::Error>> + Unpin),
) -> Result<Option<String>, Fault> {
    while let Some(event) = events.next().await {
        let Sse { event: kind, data, .. } = event.map_err(stream_fault)?;
        let data = data.unwrap_or_default();
        Excess::check_weight(&data).map_err(excessive(EVENT))?;
        match (kind.as_deref(), data.trim()) {
            (Some("error"), data) => {
                let error = serde_json::from_str(&decode(data.as_bytes())).unwrap_or_else(|_| data.into());
                return Err(Fault::of_error(&error));
            }
            (Some("ping"), _) | (_, "") => {}
            _ => return Ok(Some(data)),
        }
    }
    Ok(None)
}

fn excessive(what: &'static str) -> impl Fn(Excess) -> Fault {
    move |excess| Fault::lasting(format!("sent {what} of {excess}"))
}

fn stream_fault(error: sse_stream::Error) -> Fault {
    let cause = match error {
        sse_stream::Error::Body(cause) => match cause.downcast() {
            Ok(fault) => return *fault,
            Err(cause) => cause.to_string(),
        },
        error => error.to_string(),
    };
    Fault::transient(format!("sent a malformed stream: {cause}"))
}

/// A draft that knows whether an attempt has written to it.
struct Watched<'a> {
    draft: &'a dyn Draft,
    is_written: AtomicBool,
}

impl Draft for Watched<'_> {
    fn text(&self, delta: &str) {
        self.is_written.store(true, Relaxed);
        self.draft.text(delta);
    }

    fn reasoning(&self, delta: &str) {
        self.is_written.store(true, Relaxed);
        self.draft.reasoning(delta);
    }

    fn retract(&self) -> bool {
        self.draft.retract()
    }
}
