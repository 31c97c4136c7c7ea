//! The HTTP requests under both HTTP transports.
//!
//! rmcp's own backend hides the status of a JSON-RPC error, leaves a request waiting when the reply
//! lacks its id, and logs URLs. This one keeps the status, ends every request, and never shows rmcp
//! the real URL or headers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use holdpoint_core::public_url;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, CustomResult, ErrorData, GetMeta, JsonRpcRequest, ListToolsResult,
    RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, SseRetryPolicy};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse as Posted,
};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::challenge::Challenge;
use super::events;
use super::fault::{Fault, HttpFailure};
use super::large_messages::read_text;
use super::oauth::Tokens;
use super::secrets::Secrets;
use crate::base::limits::Excess;
use crate::base::outbound;

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// The transport sets these, or could not cope with their effect.
const RESERVED_HEADERS: [HeaderName; 7] = [
    ACCEPT_ENCODING,
    CONTENT_LENGTH,
    CONTENT_TYPE,
    LAST_EVENT_ID,
    PROTOCOL_VERSION,
    SESSION_ID,
    TRANSFER_ENCODING,
];
const EVENT_STREAM: &str = "text/event-stream";

const TCP_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Uvicorn and Node close a connection after five idle seconds. A call that crossed their close
/// would have an unknown outcome, so we stop using a connection before that.
const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_secs(4);
/// Ends a call whose server has vanished without closing the connection.
const TCP_KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) type TransportError = StreamableHttpError<Fault>;

/// The settings of a client that sends each request once.
///
/// hyper still moves a request off a pooled connection that closed, but only if none of it was written.
pub(super) fn client_builder() -> ClientBuilder {
    outbound::client_builder()
        .retry(reqwest::retry::never())
        .connect_timeout(TCP_CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_CONNECTION_TIMEOUT)
        .tcp_keepalive(TCP_KEEPALIVE)
}

/// A server's URL, with the means to reach it.
#[derive(Clone)]
pub(super) struct Endpoint {
    client: Client,
    url: Arc<Url>,
    headers: Arc<HeaderMap>,
    tokens: Option<Arc<Tokens>>,
    secrets: Arc<Secrets>,
}

impl Endpoint {
    pub(super) fn new(
        client: Client,
        url: Url,
        mut headers: HeaderMap,
        tokens: Option<Arc<Tokens>>,
        secrets: Arc<Secrets>,
    ) -> Self {
        for reserved in RESERVED_HEADERS {
            headers.remove(reserved);
        }
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        Self { client, url: url.into(), headers: headers.into(), tokens, secrets }
    }

    pub(super) fn into_transport(self) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(public_url(&self.url));
        config.reinit_on_expired_session = false;
        // A POST stays open while its tool runs, so any limit would queue calls behind slow ones.
        config.max_concurrent_requests = usize::MAX;
        config.retry_config = Arc::new(FewReconnections);
        StreamableHttpClientTransport::with_client(self, config)
    }

    fn request(
        &self,
        method: Method,
        session: Option<&str>,
        protocol_headers: HashMap<HeaderName, HeaderValue>,
    ) -> RequestBuilder {
        let mut headers = HeaderMap::clone(&self.headers);
        for (name, value) in protocol_headers {
            // This fails only if a tool marks thousands of arguments as headers. Its server will object.
            let _ = headers.try_insert(name, value);
        }
        let request = self.client.request(method, Url::clone(&self.url)).headers(headers);
        match session {
            Some(session) => request.header(SESSION_ID, session),
            None => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        match &self.tokens {
            Some(tokens) => tokens.send(request).await,
            None => request.send().await.map_err(|error| Fault::of_transfer(error, &self.secrets)),
        }
    }

    async fn read_body(&self, response: Response) -> Result<Result<String, Fault>, Excess> {
        Ok(read_text(response, &self.secrets).await?.map(|body| self.redact_error(body)))
    }

    fn read_events(self, response: Response, request: Option<RequestId>) -> BoxedSseResponse {
        let events = events::read(response, request).map(move |event| {
            let mut event = event?;
            event.data = event.data.map(|message| self.redact_error(message));
            Ok(event)
        });
        events.boxed()
    }

    /// Redacts a JSON-RPC error before rmcp can log it.
    fn redact_error(&self, message: String) -> String {
        if self.secrets.all.occur_in(&message)
            && let Ok(mut json) = serde_json::from_str::<Value>(&message)
            && let Some(error) = json.get_mut("error")
        {
            self.secrets.all.redact_json(error);
            return json.to_string();
        }
        message
    }

    /// Turns the reply to a request into its answer, a stream that will carry it, or a fault.
    async fn read_answer(
        &self,
        request: &JsonRpcRequest<ClientRequest>,
        response: Response,
    ) -> Result<Posted, Fault> {
        let status = response.status();
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok()).map(String::from);
        if status.is_success() && is_event_stream(&response) {
            return Ok(Posted::Sse(self.clone().read_events(response, Some(request.id.clone())), session));
        }
        let body = match self.read_body(response).await? {
            Err(fault) if status.is_success() => return Err(fault),
            body => body.unwrap_or_default(),
        };
        let reply: Reply = serde_json::from_str(&body).unwrap_or_default();
        let (is_answer, id) = (reply.answers(&request.id), request.id.clone());
        let answer = match (reply.result, reply.error) {
            (Some(result), None) if status.is_success() && is_answer => {
                ServerJsonRpcMessage::response(decode_result(&request.request, result)?, id)
            }
            // Old servers turn the probe down in many ways. rmcp falls back on an error with its id.
            (_, error) if is_probe(request) => {
                let error = error.unwrap_or_else(|| ErrorData::invalid_request(status.to_string(), None));
                ServerJsonRpcMessage::error(error, Some(id))
            }
            (None, Some(error)) if is_answer => ServerJsonRpcMessage::error(error, Some(id)),
            _ => return Err(Fault::malformed()),
        };
        Ok(Posted::Json(answer, session))
    }

    /// Sends a GET, which runs nothing. Gives `None` if the server has no stream to offer.
    pub(super) async fn listen(
        &self,
        session: Option<&str>,
        last_event_id: Option<&str>,
        mut headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<Option<BoxedSseResponse>, Fault> {
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        let mut request = self.request(Method::GET, session, headers);
        if let Some(id) = last_event_id {
            request = request.header(LAST_EVENT_ID, id);
        }
        let response = self.send(request).await?;
        match response.status() {
            status if status.is_success() && is_event_stream(&response) => {
                Ok(Some(self.clone().read_events(response, None)))
            }
            status if status.is_server_error() || is_unauthorised(status) => {
                Err(self.classify(response, None, false).await)
            }
            _ => Ok(None),
        }
    }

    /// The endpoint that a server names for our posts. Our headers go there too, hence the check.
    pub(super) fn beside(&self, address: &str) -> Result<Self, Fault> {
        let url = self.url.join(address).ok().filter(|url| url.origin() == self.url.origin());
        let mut url = url.ok_or_else(|| {
            Fault::Refused(
                "the server wants messages sent to another scheme, host or port than its own".into(),
            )
        })?;
        // These fail only for a URL that cannot have user info.
        let _ = url.set_username(self.url.username());
        let _ = url.set_password(self.url.password());
        Ok(Self { url: url.into(), ..self.clone() })
    }

    /// Posts a message whose answer comes on another stream. The URL names the session.
    pub(super) async fn deliver(&self, message: &ClientJsonRpcMessage) -> Result<(), Fault> {
        let response = self
            .send(self.request(Method::POST, None, trace_headers(message).collect()).json(message))
            .await?;
        if !response.status().is_success() {
            return Err(self.classify(response, id_of(message), true).await);
        }
        // Only a connection that is read to the end is used again.
        let _ = self.read_body(response).await;
        Ok(())
    }

    /// What a reply that is no success proves.
    async fn classify(&self, response: Response, request: Option<&RequestId>, had_session: bool) -> Fault {
        let status = response.status();
        let challenge = self.tokens.as_ref().and_then(|_| Challenge::of(&response));
        let body = match self.read_body(response).await {
            Ok(body) => body.unwrap_or_default(),
            Err(excess) => return excess.into(),
        };
        let reply: Reply = serde_json::from_str(&body).unwrap_or_default();
        let is_answer = request.is_some_and(|request| reply.answers(request));
        let failure =
            HttpFailure { status, had_session, body: &body, error: reply.error.as_ref(), is_answer };
        Fault::of_http(&failure, &self.secrets).with(challenge)
    }

    async fn post(
        &self,
        message: ClientJsonRpcMessage,
        session: Option<&str>,
        mut headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<Posted, Fault> {
        headers.extend(trace_headers(&message));
        let response = self.send(self.request(Method::POST, session, headers).json(&message)).await?;
        let status = response.status();
        match &message {
            ClientJsonRpcMessage::Request(request)
                if status.is_success() || (is_probe(request) && !is_unauthorised(status)) =>
            {
                self.read_answer(request, response).await
            }
            _ if status.is_success() => Ok(Posted::Accepted),
            _ => Err(self.classify(response, id_of(&message), session.is_some()).await),
        }
    }
}

/// No method returns `SessionExpired`. rmcp would report it for a call whose stream could not be
/// resumed as if the server had answered with an error, though that call may have run.
impl StreamableHttpClient for Endpoint {
    type Error = Fault;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<Posted, TransportError> {
        self.post(message, session.as_deref(), headers).await.map_err(TransportError::Client)
    }

    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _token: Option<String>,
        headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<BoxedSseResponse, TransportError> {
        if last_event_id.as_deref() == Some(events::NOT_RESUMABLE) {
            return Err(TransportError::ServerDoesNotSupportSse);
        }
        match self.listen(session.as_deref(), last_event_id.as_deref(), headers).await {
            Ok(Some(events)) => Ok(events),
            Ok(None) => Err(TransportError::ServerDoesNotSupportSse),
            Err(fault) => Err(TransportError::Client(fault)),
        }
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: HashMap<HeaderName, HeaderValue>,
    ) -> Result<(), TransportError> {
        // A courtesy, which often fails because the session or the server has gone already.
        let _ = self.send(self.request(Method::DELETE, Some(&session), headers)).await;
        Ok(())
    }
}

/// A JSON-RPC response, or what there is of one.
#[derive(Default, Deserialize)]
struct Reply {
    id: Option<RequestId>,
    result: Option<Value>,
    error: Option<ErrorData>,
}

impl Reply {
    fn answers(&self, request: &RequestId) -> bool {
        self.id.as_ref().is_some_and(|id| id == request || id.to_string() == request.to_string())
    }
}

fn id_of(message: &ClientJsonRpcMessage) -> Option<&RequestId> {
    if let ClientJsonRpcMessage::Request(request) = message { Some(&request.id) } else { None }
}

/// MCP carries a trace in `_meta`. Proxies and instrumented HTTP servers look for it in the headers.
fn trace_headers(message: &ClientJsonRpcMessage) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    ["traceparent", "tracestate"].into_iter().filter_map(move |name| {
        let ClientJsonRpcMessage::Request(request) = message else { return None };
        let value = request.request.get_meta().get(name)?.as_str()?;
        Some((HeaderName::from_static(name), value.parse().ok()?))
    })
}

fn is_probe(request: &JsonRpcRequest<ClientRequest>) -> bool {
    matches!(request.request, ClientRequest::DiscoverRequest(_))
}

fn is_unauthorised(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// Leaves a result as JSON where rmcp has no use for it, which spares it a trial against each of
/// rmcp's types. Since 2026-07-28 rmcp reads lists, for the arguments that it must copy to headers.
fn decode_result(request: &ClientRequest, result: Value) -> Result<ServerResult, Fault> {
    match request {
        ClientRequest::ListToolsRequest(_)
            if request.get_meta().protocol_version().is_some()
                && let Ok(list) = ListToolsResult::deserialize(&result) =>
        {
            Ok(ServerResult::ListToolsResult(list))
        }
        ClientRequest::CallToolRequest(_) | ClientRequest::ListToolsRequest(_) => {
            Ok(ServerResult::CustomResult(CustomResult::new(result)))
        }
        _ => serde_json::from_value(result).map_err(|_| Fault::malformed()),
    }
}

fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = content_type.and_then(|value| value.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(EVENT_STREAM))
}

/// Gives a broken stream three tries in under two seconds. Resuming is a GET, which runs nothing.
#[derive(Debug)]
struct FewReconnections;

impl SseRetryPolicy for FewReconnections {
    fn retry(&self, failures: usize) -> Option<Duration> {
        [250, 500, 1000].get(failures).copied().map(Duration::from_millis)
    }
}
