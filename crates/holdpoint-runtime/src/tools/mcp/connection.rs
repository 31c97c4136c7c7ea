//! One session with a server. Every request on it is sent once.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest,
    ElicitationCapability, Implementation, ListToolsRequest, PaginatedRequestParams,
    ProgressNotificationParam, ProgressToken, ProtocolVersion, RequestMetaObject, ServerResult,
    SubscriptionFilter,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, NotificationContext, PeerRequestOptions,
    RequestHandle, RunningService, Subscription, serve_client_with_lifecycle,
};
use rmcp::transport::DynamicTransportError;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

use super::clients::Clients;
use super::fault::Fault;
use super::http::{Endpoint, TransportError};
use super::legacy_sse::LegacySse;
use super::lines::StdoutState;
use super::oauth::{ClientTokens, Operation, TokenSource, Tokens};
use super::progress::Listeners;
use super::secrets::Secrets;
use super::{input, stdio};
use crate::base::limits::Excess;
use crate::config::Target;
use crate::tools::host::Invocation;

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(2);
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(1);

const MAX_INSTRUCTIONS_BYTES: usize = 16 << 10;

const MAX_HEADERS: usize = 100;
/// For the URL and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;

type Service = RunningService<RoleClient, Handler>;

/// Opens connections to one target.
pub(super) struct Connector {
    pub(super) target: Target,
    /// Worked out on first use, once the target is known to be of a modest size.
    secrets: OnceLock<Arc<Secrets>>,
    /// They outlast connections.
    tokens: OnceLock<Option<Arc<Tokens>>>,
    pub(super) sign_in: Option<Arc<dyn TokenSource>>,
    clients: Clients,
}

impl Connector {
    pub(super) fn new(target: Target, clients: Clients) -> Self {
        Self { target, secrets: OnceLock::new(), tokens: OnceLock::new(), sign_in: None, clients }
    }

    pub(super) fn secrets(&self) -> &Arc<Secrets> {
        self.secrets.get_or_init(|| Secrets::of(&self.target).into())
    }

    /// Makes an attempt, and one more if a new token may get it past a refusal.
    pub(super) async fn with_token<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        operation: Operation<'_>,
        attempt: impl Fn() -> F,
    ) -> Result<T, Fault> {
        match self.tokens() {
            Some(tokens) => tokens.retrying(operation, attempt).await,
            None => attempt().await,
        }
    }

    fn tokens(&self) -> Option<&Arc<Tokens>> {
        let tokens = self.tokens.get_or_init(|| {
            let source: Arc<dyn TokenSource> = match self.target.oauth() {
                Some(oauth) => {
                    Arc::new(ClientTokens::new(oauth.clone(), self.clients.clone(), self.secrets().clone()))
                }
                None => self.sign_in.clone()?,
            };
            Some(Tokens::new(source, self.secrets().clone()).into())
        });
        tokens.as_ref()
    }

    /// Finds out which revision the server speaks. The caller sets the timeout.
    pub(super) async fn connect(&self) -> Result<Connection, Fault> {
        check_size(&self.target)?;
        let auto = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        };
        let service = match self.start(auto).await? {
            Err(error) if probe_may_be_to_blame(&error) => {
                self.start(ClientLifecycleMode::Initialize).await?.map_err(|_| error)
            }
            Err(error @ ClientInitializeError::LegacyFallbackFailed { .. }) => {
                self.start_legacy_sse().await?.unwrap_or(Err(error))
            }
            outcome => outcome,
        };
        let service = service.map_err(|error| self.explain(error))?;
        service.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let (peer, changes) = (service.peer().clone(), service.service().changes.clone());
        if let Some(subscription) = subscribe(&peer).await {
            tokio::spawn(count_changes(subscription, peer.clone(), changes.clone()));
        }
        Ok(Connection {
            peer,
            listeners: service.service().listeners.clone(),
            stdout_state: service.service().stdout_state.clone(),
            service: Mutex::new(Some(service)),
            secrets: self.secrets().clone(),
            changes,
            retired: AtomicBool::new(false),
            in_flight: Mutex::default(),
        })
    }

    /// The outer error is a failure to start the child, and the inner one a failed handshake.
    async fn start(
        &self,
        mode: ClientLifecycleMode,
    ) -> Result<Result<Service, ClientInitializeError>, Fault> {
        let (handler, secrets) = (self.handler(), self.secrets().clone());
        Ok(match &self.target {
            Target::Http { url, headers, .. } => {
                serve_client_with_lifecycle(handler, self.endpoint(url, headers).into_transport(), mode).await
            }
            Target::Stdio { command, args, env, cwd } => {
                let child =
                    stdio::spawn(command, args, env, cwd.as_deref(), secrets, handler.stdout_state.clone())?;
                serve_client_with_lifecycle(handler, child, mode).await
            }
        })
    }

    /// Like [`Self::start`], for a server that took no handshake by POST. Gives `None` if this is not why.
    async fn start_legacy_sse(&self) -> Result<Option<Result<Service, ClientInitializeError>>, Fault> {
        let Target::Http { url, headers, .. } = &self.target else { return Ok(None) };
        let Some(transport) = LegacySse::open(&self.endpoint(url, headers)).await? else { return Ok(None) };
        let mode = ClientLifecycleMode::Initialize;
        Ok(Some(serve_client_with_lifecycle(self.handler(), transport, mode).await))
    }

    fn handler(&self) -> Handler {
        Handler {
            changes: Arc::default(),
            listeners: Arc::default(),
            stdout_state: Arc::default(),
            secrets: self.secrets().clone(),
        }
    }

    fn endpoint(&self, url: &Url, headers: &HeaderMap) -> Endpoint {
        Endpoint::new(
            self.clients.reaching(url),
            url.clone(),
            headers.clone(),
            self.tokens().cloned(),
            self.secrets().clone(),
        )
    }

    fn explain(&self, error: ClientInitializeError) -> Fault {
        use ClientInitializeError as Error;
        match error {
            Error::LegacyFallbackFailed { fallback, .. } => self.explain(*fallback),
            Error::TransportError { .. } | Error::ConnectionClosed(_)
                if matches!(self.target, Target::Stdio { .. }) =>
            {
                Fault::Refused(
                    "the command exited during the handshake; its stderr is in the debug log".into(),
                )
            }
            Error::TransportError { error, .. } => transport_fault(&error),
            Error::JsonRpcError(error) => Fault::of_error(&error, self.secrets()),
            error => {
                Fault::Refused(format!("the handshake failed: {}", self.secrets().quote(&error.to_string())))
            }
        }
    }
}

/// A request can name a URL and headers of any size.
fn check_size(target: &Target) -> Result<(), Fault> {
    let Target::Http { url, headers, .. } = target else { return Ok(()) };
    let header_bytes: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if headers.len() > MAX_HEADERS || url.as_str().len() + header_bytes > MAX_HEAD_BYTES {
        let limit = MAX_HEAD_BYTES >> 10;
        return Err(Fault::Refused(format!(
            "the limit is {MAX_HEADERS} headers, and {limit} KiB for them and the URL together"
        )));
    }
    Ok(())
}

/// Some old servers exit on a method that they do not know, or answer it with nonsense. They get
/// a fresh start with the old handshake alone.
fn probe_may_be_to_blame(error: &ClientInitializeError) -> bool {
    use ClientInitializeError as Error;
    match error {
        Error::LegacyFallbackFailed { fallback, .. } => matches!(**fallback, Error::ConnectionClosed(_)),
        Error::TransportError { .. } => false,
        _ => true,
    }
}

/// Dropping it ends the session, or the child. A call keeps its connection until it has its answer.
pub(super) struct Connection {
    peer: Peer<RoleClient>,
    service: Mutex<Option<Service>>,
    secrets: Arc<Secrets>,
    changes: Arc<AtomicU64>,
    listeners: Arc<Listeners>,
    stdout_state: Arc<StdoutState>,
    retired: AtomicBool,
    /// The requests that wait for an answer, with the deadlines of those that are calls.
    in_flight: Mutex<HashMap<ProgressToken, Option<Instant>>>,
}

impl Connection {
    pub(super) fn is_usable(&self) -> bool {
        self.retire_if_stuck();
        !self.retired.load(Ordering::Relaxed) && !self.peer.is_transport_closed()
    }

    /// A slow line may yet end, so its child is kept for the calls that it has, but gets no more.
    fn retire_if_stuck(&self) {
        let is_overdue = |deadline: &Instant| *deadline <= Instant::now();
        if self.stdout_state.is_stuck_in_a_line() && self.in_flight.lock().values().flatten().any(is_overdue)
        {
            self.retire();
        }
    }

    /// Whether a request is waiting for its answer.
    pub(super) fn is_busy(&self) -> bool {
        !self.in_flight.lock().is_empty()
    }

    /// Marks the connection as one to replace, without disturbing the calls that are on it.
    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    /// Makes the last list out of date, so that the connection is tried with another before a call.
    pub(super) fn invalidate_list(&self) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }

    /// How often a list has been made out of date, by a notice from the server or by a failed call.
    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Ordering::Relaxed)
    }

    pub(super) fn instructions(&self) -> Option<String> {
        let mut text = self.peer.peer_info()?.instructions.as_deref()?.trim().to_owned();
        self.secrets.credentials.redact(&mut text);
        self.secrets.paths.redact(&mut text);
        if text.len() > MAX_INSTRUCTIONS_BYTES {
            text = format!("{}…", &text[..text.floor_char_boundary(MAX_INSTRUCTIONS_BYTES)]);
        }
        Some(text).filter(|text| !text.is_empty())
    }

    pub(super) async fn list_page(&self, cursor: Option<String>) -> Result<Value, Fault> {
        let params = PaginatedRequestParams::default().with_cursor(cursor);
        let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
        let mut page = self.request(request, None).await?;
        self.secrets.redact_list(&mut page);
        Ok(page)
    }

    pub(super) async fn call(&self, invocation: &Invocation) -> Result<Value, Fault> {
        let mut params = CallToolRequestParams::new(invocation.tool.name.clone())
            .with_arguments(invocation.arguments.clone());
        if let Some(input) = &invocation.input {
            // An older server would ignore the answers, and begin the call again.
            if !self.takes_input() {
                return Err(Fault::Forgotten("its revision can no longer take answers".into()));
            }
            params.input_responses = input::responses(input);
            params.request_state = input.round.state.as_ref().map(|state| state.0.clone());
        }
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let result = self.request(request, Some(invocation)).await;
        let mut result = result.map_err(|fault| input::explain(fault, invocation.input.as_ref()))?;
        self.secrets.redact_result(&mut result);
        Ok(result)
    }

    /// Before 2026-07-28 a server asks on a live connection, which could not outlast a restart.
    fn takes_input(&self) -> bool {
        self.peer.peer_info().is_some_and(|server| !server.protocol_version.has_initialize())
    }

    fn options(&self, call: Option<&Invocation>) -> PeerRequestOptions {
        let mut meta = RequestMetaObject::new();
        if self.takes_input() {
            let mut capabilities = ClientCapabilities::default();
            capabilities.elicitation =
                Some(ElicitationCapability::new().with_form(Default::default()).with_url(Default::default()));
            meta.set_client_capabilities(capabilities);
        }
        if let Some(trace) = call.and_then(|call| call.trace.as_ref()) {
            meta.set_traceparent(&trace.traceparent);
            trace.tracestate.iter().for_each(|state| meta.set_tracestate(state));
        }
        PeerRequestOptions::no_options().with_meta(meta)
    }

    /// Waits until the session is deleted or the child has exited, which rmcp forces after a while.
    pub(super) async fn close(&self) {
        let service = self.service.lock().take();
        if let Some(service) = service {
            let _ = service.cancel().await;
        }
    }

    /// Gives the result as JSON, so that one part that rmcp has no type for does not spoil the rest.
    async fn request(&self, request: ClientRequest, call: Option<&Invocation>) -> Result<Value, Fault> {
        let expecting = self.listeners.expect().await;
        let sent = self.peer.send_cancellable_request(request, self.options(call)).await;
        let pending = sent.map(|handle| Pending::new(self, handle, call));
        drop(expecting);
        let outcome = match pending {
            Ok(pending) => pending.answer().await.map_err(|error| self.classify(error)),
            Err(_) => Err(Fault::Stale("the connection had closed".into())),
        };
        if let Err(Fault::Stale(_)) = outcome {
            self.retire();
        }
        match outcome? {
            ServerResult::CustomResult(result) => Ok(result.0),
            result => serde_json::to_value(result).map_err(|_| Fault::malformed()),
        }
    }

    fn classify(&self, error: ServiceError) -> Fault {
        match error {
            ServiceError::McpError(error) => Fault::of_error(&error, &self.secrets),
            ServiceError::TransportSend(error) => transport_fault(&error),
            ServiceError::ResponseTooLarge { .. } => Excess::Size.into(),
            _ => self.stdout_state.ending.get().map_or_else(unanswered, |excess| {
                Fault::Lost(format!("the server was stopped, because it wrote a line of {excess}"))
            }),
        }
    }
}

fn transport_fault(error: &DynamicTransportError) -> Fault {
    // A child has died, though what it left behind may keep its stdout open. It never read the line's end.
    if error.error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return Fault::Stale("the command has exited".into());
    }
    match error.error.downcast_ref() {
        Some(TransportError::Client(fault)) => fault.clone(),
        _ => unanswered(),
    }
}

fn unanswered() -> Fault {
    Fault::Lost("the connection ended without a readable answer".into())
}

/// A request that has been sent. The server is told if its caller stops waiting.
struct Pending<'a> {
    connection: &'a Connection,
    token: ProgressToken,
    unanswered: Option<RequestHandle<RoleClient>>,
}

impl<'a> Pending<'a> {
    fn new(connection: &'a Connection, handle: RequestHandle<RoleClient>, call: Option<&Invocation>) -> Self {
        let token = handle.progress_token.clone();
        connection.in_flight.lock().insert(token.clone(), call.and_then(|call| call.deadline));
        if let Some(call) = call {
            connection.listeners.add(token.clone(), call.progress.clone());
        }
        Self { connection, token, unanswered: Some(handle) }
    }

    async fn answer(mut self) -> Result<ServerResult, ServiceError> {
        let handle = self.unanswered.as_mut().ok_or(ServiceError::TransportClosed)?;
        let answer = (&mut handle.rx).await;
        self.unanswered = None;
        answer.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.connection.retire_if_stuck();
        self.connection.in_flight.lock().remove(&self.token);
        self.connection.listeners.remove(&self.token);
        if let Some(handle) = self.unanswered.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(handle.cancel(Some("the client stopped waiting".into())));
        }
    }
}

/// Our side of the session. Its handshake claims no capability: no elicitation, sampling, roots or tasks.
struct Handler {
    changes: Arc<AtomicU64>,
    listeners: Arc<Listeners>,
    stdout_state: Arc<StdoutState>,
    secrets: Arc<Secrets>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("holdpoint", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_progress(
        &self,
        notice: ProgressNotificationParam,
        _context: NotificationContext<RoleClient>,
    ) {
        self.listeners.notify(notice, &self.secrets).await;
    }

    async fn on_tool_list_changed(&self, _context: NotificationContext<RoleClient>) {
        self.changes.fetch_add(1, Ordering::Relaxed);
    }
}

/// Asks for change notices, which since 2026-07-28 come only on request.
async fn subscribe(peer: &Peer<RoleClient>) -> Option<Subscription> {
    let server = peer.peer_info()?;
    if server.protocol_version.has_initialize()
        || server.capabilities.tools.as_ref()?.list_changed != Some(true)
    {
        return None;
    }
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    timeout(SUBSCRIBE_TIMEOUT, peer.listen(filter)).await.ok()?.ok()
}

/// Runs until the connection closes or a renewal fails. After that, lists expire by age alone.
async fn count_changes(mut subscription: Subscription, peer: Peer<RoleClient>, changes: Arc<AtomicU64>) {
    loop {
        while let Ok(Some(_)) = subscription.next().await {
            changes.fetch_add(1, Ordering::Relaxed);
        }
        tokio::time::sleep(RESUBSCRIBE_DELAY).await;
        let renewed = subscribe(&peer).await;
        // A notice may have been missed in the gap.
        changes.fetch_add(1, Ordering::Relaxed);
        match renewed {
            Some(renewed) => subscription = renewed,
            None => return,
        }
    }
}
