//! The provider as its callers see it, against a scripted server on loopback.

mod anthropic;
mod dialects;
mod failures;
mod quirks;
mod replies;
mod requests;
mod responses;
mod tools;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use holdpoint_core::{
    Agent, Exchange, Host, Message, ModelFailure, ModelOutput, ModelRequest, ModelSettings, OutputFormat,
    Part, Pinned, Prompt, RawCall, Reply, Schema, Tool, ToolCall, ToolChoice, ToolOutput, ToolSpec, Toolbox,
    parse_arguments,
};
use http::{HeaderMap, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::connect;
use super::interface::{Draft, Model};
use crate::config::{Api, Preset, ProviderSettings};

const DONE: &str = "data: [DONE]\n\n";
const IMAGE: &str = "data:image/png;base64,AAAA";
const PDF: &str = "data:application/pdf;base64,JVBERi0x";

/// A server that gives its answers in order, and remembers what it was asked.
struct Server {
    settings: ProviderSettings,
    seen: Arc<Mutex<Vec<Seen>>>,
}

struct Seen {
    client_port: u16,
    uri: Uri,
    headers: HeaderMap,
    body: Value,
}

impl Server {
    async fn start(answers: impl IntoIterator<Item = Response>) -> Self {
        let answers = Arc::new(Mutex::new(VecDeque::from_iter(answers)));
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = seen.clone();
        let handler = async move |ConnectInfo(client): ConnectInfo<SocketAddr>, uri, headers, body: Bytes| {
            let body = serde_json::from_slice(&body).unwrap_or_default();
            record.lock().push(Seen { client_port: client.port(), uri, headers, body });
            answers.lock().pop_front().unwrap_or_else(|| refusal(418, "the script has run out"))
        };
        let service = Router::new().fallback(handler).into_make_service_with_connect_info::<SocketAddr>();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, service).await });
        Self {
            settings: ProviderSettings { max_retries: 0, ..ProviderSettings::new(url.parse().unwrap()) },
            seen,
        }
    }

    async fn speaking(api: Api, answers: impl IntoIterator<Item = Response>) -> Self {
        let mut server = Self::start(answers).await;
        server.settings.api = api;
        server
    }

    fn model(&self) -> Arc<dyn Model> {
        connect("local", self.settings.clone()).unwrap()
    }

    async fn ask(&self, request: &ModelRequest) -> Result<ModelOutput, ModelFailure> {
        self.model().reply(request, &Page::default()).await
    }

    async fn greet(&self) -> Result<ModelOutput, ModelFailure> {
        self.ask(&request(vec![user("Hi")])).await
    }

    fn bodies(&self) -> Vec<Value> {
        self.seen.lock().iter().map(|seen| seen.body.clone()).collect()
    }
}

/// A draft, which cannot be retracted if a client is watching it.
#[derive(Default)]
struct Page {
    is_watched: bool,
    text: Mutex<String>,
    reasoning: Mutex<String>,
}

impl Draft for Page {
    fn text(&self, delta: &str) {
        self.text.lock().push_str(delta);
    }

    fn reasoning(&self, delta: &str) {
        self.reasoning.lock().push_str(delta);
    }

    fn retract(&self) -> bool {
        if !self.is_watched {
            self.text.lock().clear();
            self.reasoning.lock().clear();
        }
        !self.is_watched
    }
}

/// What becomes of one answer. The draft must add up to the reply.
async fn read(answer: Response) -> Result<ModelOutput, ModelFailure> {
    read_in(Api::Chat, answer).await
}

async fn read_in(api: Api, answer: Response) -> Result<ModelOutput, ModelFailure> {
    let page = Page::default();
    let request = with_tools(&["pay", "ask", "look", "listen", "delete_all"], &json!({}));
    let output = Server::speaking(api, [answer]).await.model().reply(&request, &page).await?;
    assert_eq!((&*page.text.lock(), &*page.reasoning.lock()), (&output.text, &output.reasoning));
    Ok(output)
}

fn request(history: Vec<Message>) -> ModelRequest {
    let agent = Agent { provider: "local".into(), model: "tiny".into(), ..Agent::default() };
    let toolbox = Pinned::new(Toolbox::default());
    ModelRequest {
        agent: agent.into(),
        toolbox,
        tool_choice: ToolChoice::Auto,
        history,
        given_up: Vec::new(),
    }
}

fn user(text: &str) -> Message {
    Message::User(Arc::new(Prompt { id: None, parts: vec![Part::Text(text.into())] }))
}

/// A reply as the core would store it, with `result` for each of its calls.
fn stored(provider: &str, output: ModelOutput, result: &ToolOutput) -> Message {
    let exchange = |RawCall { provider_id, name, arguments, native }| {
        let id = format!("call_{}", "0".repeat(40)).parse().unwrap();
        let arguments = parse_arguments(&arguments).unwrap();
        let call = ToolCall { id, provider_id, name, arguments, is_custom: false, native };
        Exchange { call: Arc::new(call), result: Arc::new(result.clone()) }
    };
    let ModelOutput { text, reasoning, native, calls, .. } = output;
    let reply = Reply { text, reasoning, provider: Some(provider.into()), native, ..Reply::default() };
    Message::Assistant { reply: Arc::new(reply), exchanges: calls.into_iter().map(exchange).collect() }
}

fn payments(ids: &[&str]) -> ModelOutput {
    let call = |&id: &&str| RawCall { provider_id: id.into(), name: "pay".into(), ..RawCall::default() };
    let native = Some(json!({"maker": "chat/tiny"}));
    ModelOutput { calls: ids.iter().map(call).collect(), native, ..ModelOutput::default() }
}

fn paid(provider: &str, ids: &[&str]) -> Message {
    stored(provider, payments(ids), &ToolOutput::text("paid"))
}

fn with_agent(mut request: ModelRequest, change: impl FnOnce(&mut Agent)) -> ModelRequest {
    let mut agent = Agent::clone(&request.agent);
    change(&mut agent);
    request.agent = agent.into();
    request
}

fn with_tool(schema: Value) -> ModelRequest {
    with_tools(&["bank.pay"], &schema)
}

fn with_tools(names: &[&str], schema: &Value) -> ModelRequest {
    let tools = names.iter().map(|&name| {
        let schema = Schema::new(schema.clone());
        let spec = ToolSpec { name: name.into(), description: None, schema, annotations: None, strict: None };
        Tool::new("client", Host::Client, Arc::new(spec))
    });
    let toolbox = Toolbox::new(tools.collect());
    ModelRequest { toolbox: Pinned::new(toolbox), ..request(vec![user("Hi")]) }
}

/// The calls in lines of id, name and arguments.
fn call_lines(output: &ModelOutput) -> Vec<String> {
    let calls = output.calls.iter();
    calls.map(|call| format!("{} {}{}", call.provider_id, call.name, call.arguments).trim().into()).collect()
}

async fn sent_in(api: Api, request: &ModelRequest) -> Value {
    let server = Server::speaking(api, [says_in(api)]).await;
    server.ask(request).await.unwrap();
    server.bodies().remove(0)
}

fn says_in(api: Api) -> Response {
    match api {
        Api::Chat => says("Hi"),
        Api::Anthropic => pieces([json!({"content": [{"type": "text", "text": "Hi"}]}).to_string()]),
        Api::Responses => {
            pieces([json!({"output": [{"type": "message", "content": [{"text": "Hi"}]}]}).to_string()])
        }
    }
}

fn events(events: impl IntoIterator<Item = Value>) -> Response {
    pieces(events.into_iter().map(|data| event(&data)))
}

fn system(text: &str) -> Message {
    Message::System(Arc::new(Prompt { id: None, parts: vec![Part::Text(text.into())] }))
}

fn file(name: &str, url: &str) -> Part {
    Part::File { name: name.into(), url: url.into() }
}

/// A user's message with an image and each kind of file, then a tool's result with an image.
fn with_media() -> ModelRequest {
    let parts = vec![
        Part::Image(IMAGE.into()),
        file("a.pdf", &PDF.replace("pdf", "octet-stream")),
        file("b.pdf", "https://b/b"),
        file("c.txt", "data:text/plain,Hi"),
        file("d.zip", "data:application/zip;base64,UEsA"),
    ];
    let result = ToolOutput {
        parts: vec![Part::Text("Look".into()), Part::Image(IMAGE.into())],
        ..ToolOutput::default()
    };
    // The user has gone on after being told of the files that some providers cannot take.
    let next = Arc::new(Prompt { id: None, parts: vec![Part::Text("Go on".into())] });
    let given_up = [PDF, "https://b/b", "data:application/zip;base64,UEsA"]
        .map(|url| (holdpoint_core::Digest::of_bytes(url.as_bytes()), next.clone()));
    let history = vec![
        Message::User(Arc::new(Prompt { id: None, parts })),
        stored("other", payments(&["a"]), &result),
        Message::User(next),
    ];
    ModelRequest { given_up: given_up.into(), ..request(history) }
}

/// Each piece is a chunk of its own on the wire, so the client reads it by itself.
fn pieces(pieces: impl IntoIterator<Item = impl Into<Bytes>>) -> Response {
    let pieces: Vec<Bytes> = pieces.into_iter().map(Into::into).collect();
    Response::new(Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>)))
}

/// Sends `first`, and then `filler` for ever. An empty filler is silence.
fn endless(first: String, filler: impl Into<Bytes>) -> Response {
    let rest = stream::repeat(filler.into()).then(|piece| async {
        tokio::time::sleep(Duration::from_millis(1)).await;
        piece
    });
    let body = stream::iter([first.into()]).chain(rest);
    Response::new(Body::from_stream(body.map(Ok::<Bytes, Infallible>)))
}

/// A well-ended stream of these deltas.
fn deltas(deltas: impl IntoIterator<Item = Value>) -> Response {
    pieces(
        deltas
            .into_iter()
            .map(|delta| chunk(delta, None))
            .chain([chunk(json!({}), Some("stop")), DONE.into()]),
    )
}

fn says(text: &str) -> Response {
    deltas([json!({"content": text})])
}

fn refusal(status: u16, message: &str) -> Response {
    let body = json!({"error": {"message": message}}).to_string();
    Response::builder().status(status).body(body.into()).unwrap()
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    event(&json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}))
}

fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}
