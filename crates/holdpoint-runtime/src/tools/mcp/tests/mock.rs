//! An MCP server over HTTP that records what it gets, and misbehaves on request.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::stream;
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::config::Target;

pub(super) const NEW: &str = "2026-07-28";
pub(super) const OLD: &str = "2025-06-18";

type Script = Box<dyn FnOnce(&Value) -> Response + Send>;

pub(super) struct Mock {
    pub(super) address: SocketAddr,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
pub(super) struct State {
    revision: &'static str,
    pub(super) tools: Vec<Value>,
    /// The only session that the server knows. Adding one to it ends that session.
    pub(super) session: usize,
    pub(super) announces_changes: bool,
    pub(super) connections: usize,
    /// An `Authorization` header that gets a 401.
    pub(super) revoked: Option<&'static str>,
    /// Where a server of the HTTP+SSE transport asks for posts.
    pub(super) post_to: Option<String>,
    /// The stream of its latest session.
    pub(super) stream: Option<mpsc::UnboundedSender<String>>,
    seen: Vec<Request>,
    scripts: HashMap<&'static str, VecDeque<Script>>,
}

#[derive(Clone)]
pub(super) struct Request {
    /// The JSON-RPC method, or else the HTTP one.
    method: String,
    path: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Value,
}

impl Mock {
    /// Offers `pay`, which answers `paid`.
    pub(super) async fn start(revision: &'static str) -> Self {
        let state = Arc::new(Mutex::new(State { revision, tools: vec![tool("pay")], ..State::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (counted, served) = (state.clone(), state.clone());
        let listener = listener.tap_io(move |_| counted.lock().connections += 1);
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let form = || url::form_urlencoded::parse(&body).into_owned().collect();
            let body: Value = serde_json::from_slice(&body).unwrap_or_else(|_| form());
            let method = body["method"].as_str().unwrap_or(method.as_str()).into();
            served.lock().answer(Request { method, path: uri.path().into(), headers, body })
        };
        let router = axum::Router::new().fallback(handler);
        let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { address, state, task }
    }

    pub(super) async fn start_legacy_sse() -> Self {
        let mock = Self::start("2024-11-05").await;
        mock.state().post_to = Some("/messages?session=1".into());
        mock
    }

    pub(super) fn target(&self) -> Target {
        self.target_with("", &[])
    }

    pub(super) fn target_with(&self, query: &str, headers: &[(&'static str, &str)]) -> Target {
        Target::Http {
            url: format!("http://{}/mcp{query}", self.address).parse().unwrap(),
            headers: headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .collect(),
            oauth: None,
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Replaces one reply to `method`. The script is given the request's id.
    pub(super) fn next(
        &self,
        method: &'static str,
        script: impl FnOnce(&Value) -> Response + Send + 'static,
    ) {
        self.state().scripts.entry(method).or_default().push_back(Box::new(script));
    }

    pub(super) fn next_result(&self, method: &'static str, result: Value) {
        self.next(method, |id| Json(success(id, result)).into_response());
    }

    /// Answers the next `method` with a stream that carries what the test sends.
    pub(super) fn next_stream(&self, method: &'static str) -> mpsc::UnboundedSender<Value> {
        let (sender, stream) = open_stream(|message: Value| format!("data: {message}\n\n"));
        self.next(method, |_| stream);
        sender
    }

    pub(super) fn seen(&self, method: &str) -> Vec<Request> {
        self.state().seen.iter().filter(|request| request.method == method).cloned().collect()
    }

    pub(super) fn count(&self, method: &str) -> usize {
        self.seen(method).len()
    }

    /// The first request of this method, once there is one.
    pub(super) async fn first(&self, method: &str) -> Request {
        super::eventually(async || self.count(method) > 0).await;
        self.seen(method).remove(0)
    }

    /// Refuses new connections.
    pub(super) async fn stop(self) {
        self.task.abort();
        let _ = self.task.await;
    }
}

impl State {
    fn answer(&mut self, request: Request) -> Response {
        self.seen.push(request.clone());
        let (method, id) = (request.method.as_str(), &request.body["id"]);
        if let Some(script) = self.scripts.get_mut(method).and_then(VecDeque::pop_front) {
            return script(id);
        }
        if self.revoked.is_some_and(|revoked| request.headers["authorization"] == revoked) {
            return plain(401, "");
        }
        if let Some(address) = &self.post_to {
            if method == "GET" {
                let (sender, stream) = open_stream(|frame| frame);
                sender.send(format!(": hello\n\nevent: endpoint\ndata: {address}\n\n")).unwrap();
                self.stream = Some(sender);
                return stream;
            }
            if request.path != "/messages" {
                return plain(405, "");
            }
        }
        let capabilities = json!({"tools": {"listChanged": self.announces_changes}});
        let session = request.headers.get("mcp-session-id");
        let result = match method {
            "server/discover" if self.revision == NEW => json!({
                "resultType": "complete", "supportedVersions": [NEW], "capabilities": capabilities,
                "ttlMs": 0, "cacheScope": "private",
            }),
            "initialize" => {
                self.session += 1;
                let server = json!({"name": "mock", "version": "1"});
                let result = json!({"protocolVersion": self.revision, "capabilities": capabilities, "serverInfo": server});
                return ([("mcp-session-id", self.session)], self.succeed(id, result)).into_response();
            }
            _ if self.revision != NEW && session.is_none() && self.post_to.is_none() => {
                return error(400, &Value::Null, -32600, "Bad Request: Missing session ID");
            }
            _ if session.is_some_and(|session| *session != self.session.to_string()) => {
                return error(404, &Value::Null, -32001, "Session not found");
            }
            "tools/list" => json!({"tools": self.tools, "ttlMs": 3_600_000, "cacheScope": "public"}),
            "tools/call" => text("paid"),
            "GET" => return plain(405, ""),
            _ => return plain(202, ""),
        };
        self.succeed(id, result)
    }

    fn succeed(&self, id: &Value, result: Value) -> Response {
        let Some(stream) = &self.stream else { return Json(success(id, result)).into_response() };
        stream.send(format!("event: message\ndata: {}\n\n", success(id, result))).unwrap();
        plain(202, "Accepted")
    }
}

fn open_stream<T: Send + 'static>(frame: fn(T) -> String) -> (mpsc::UnboundedSender<T>, Response) {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let events = stream::poll_fn(move |context| {
        messages.poll_recv(context).map(|message| Some(Ok::<_, Infallible>(frame(message?))))
    });
    (sender, event_stream(Body::from_stream(events)))
}

pub(super) fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

pub(super) fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub(super) fn success(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub(super) fn error(status: u16, id: &Value, code: i32, message: &str) -> Response {
    let body = json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

/// Its `Location` leads back to the server, which would record a client that followed it.
pub(super) fn plain(status: u16, body: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), [("location", "/moved")], body.to_owned()).into_response()
}

pub(super) fn event_stream(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream")], body.into()).into_response()
}

pub(super) fn event(id: &Value, result: Value) -> Response {
    event_stream(format!("data: {}\n\n", success(id, result)))
}
