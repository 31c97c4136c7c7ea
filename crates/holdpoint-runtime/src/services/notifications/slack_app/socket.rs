//! Socket Mode: takes clicks over a WebSocket that we open, so that Slack need not reach this server.

use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{StatusCode, Upgraded};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use url::Url;

use super::api::{Api, advice, code_in};
use super::clicks::SlackClicks;
use crate::base::error::Fault;
use crate::base::outbound::{client_for, is_loopback};
use crate::engine::{Engine, Stage};
use crate::services::notifications::failure::Failure;

const TIMEOUT: Duration = Duration::from_secs(15);
/// After this much silence it pings, and after as much again it takes the socket for dead.
const SILENCE: Duration = Duration::from_secs(20);
/// How soon it sees that the process is stopping.
const POLL: Duration = Duration::from_secs(1);
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const LEAST_WAIT: Duration = Duration::from_millis(250);
const RECONNECTION: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(LEAST_WAIT)
    .with_max_delay(Duration::from_secs(60))
    .with_jitter()
    .without_max_times();

type Socket = WebSocketStream<Upgraded>;

/// A socket, and the envelopes that came over it and are not acknowledged yet.
struct Link<'a> {
    socket: Socket,
    clicks: &'a SlackClicks,
    answers: FuturesUnordered<BoxFuture<'a, Option<Message>>>,
}

/// The settings that a socket depends on. A reload that changes neither leaves it open.
struct Target {
    api_url: Url,
    token: SecretString,
}

/// Keeps a socket open for as long as the configuration has an app token.
pub(crate) fn listen_to_slack(engine: &Arc<Engine>) {
    tokio::spawn(run(Arc::downgrade(engine), SlackClicks::new(engine), engine.reloads.subscribe()));
}

async fn run(engine: Weak<Engine>, clicks: SlackClicks, mut reloads: watch::Receiver<()>) -> Option<()> {
    loop {
        let Some(target) = Target::of(&engine) else {
            reloads.changed().await.ok()?;
            continue;
        };
        let is_outdated = async {
            while Target::of(&engine).is_some_and(|latest| latest.is(&target)) {
                let _ = timeout(POLL, reloads.changed()).await;
            }
        };
        tokio::select! {
            () = is_outdated => {}
            () = stay_connected(&target, &clicks) => {}
        }
    }
}

impl Target {
    fn of(engine: &Weak<Engine>) -> Option<Self> {
        let engine = engine.upgrade().filter(|engine| !engine.stop.has_reached(Stage::Ending))?;
        let app = engine.config().slack.clone()?;
        Some(Self { api_url: app.api_url.clone(), token: app.app_token.clone()? })
    }

    fn is(&self, other: &Self) -> bool {
        self.api_url == other.api_url && self.token.expose_secret() == other.token.expose_secret()
    }
}

async fn stay_connected(target: &Target, clicks: &SlackClicks) {
    let schedule = RECONNECTION.with_jitter_seed(rand::random());
    let (mut waits, mut wait) = (schedule.build(), Duration::ZERO);
    // One that Slack has asked us to replace. It takes clicks until the next is open.
    let mut old: Option<Link<'_>> = None;
    loop {
        let opening = async {
            tokio::time::sleep(wait).await;
            connect(target, clicks).await
        };
        let bridging = async {
            while let Some(link) = &mut old {
                if link.serve().await.is_err() {
                    old = None;
                }
            }
            std::future::pending().await
        };
        let opened = tokio::select! {
            opened = opening => opened,
            never = bridging => never,
        };
        let began = Instant::now();
        let ended = match opened {
            Ok(socket) => {
                let mut link = Link { socket, clicks, answers: FuturesUnordered::new() };
                let (ended, _) = tokio::join!(link.serve(), OptionFuture::from(old.take().map(Link::close)));
                old = ended.is_ok().then_some(link);
                ended
            }
            Err(failure) => Err(failure),
        };
        if ended.is_ok() || began.elapsed() > SILENCE {
            (waits, wait) = (schedule.build(), LEAST_WAIT);
        }
        if let Err(failure) = ended {
            wait = waits.next().unwrap_or(TIMEOUT).max(failure.retry_after);
            tracing::warn!(
                "a socket to Slack failed, and the next try is in {wait:.1?}: {}",
                failure.problem
            );
        }
    }
}

/// reqwest makes the connection, so that proxies and certificates work as for every other request.
async fn connect(target: &Target, clicks: &SlackClicks) -> Result<Socket, Failure> {
    let client = clicks.client(&target.api_url).map_err(|fault| Failure::new(fault.to_string()))?;
    let api = Api { client: &client, url: &target.api_url, token: &target.token, timeout: TIMEOUT };
    let answer = api.call_with_form("apps.connections.open", &[]).await?;
    let url = answer["url"].as_str().and_then(|url| format!("http{}", url.strip_prefix("ws")?).parse().ok());
    // What comes over the socket is not signed.
    let url = url.filter(|url: &Url| url.scheme() == "https" || (is_loopback(url) && is_loopback(api.url)));
    let url = url.ok_or_else(|| Failure::new("Slack gave no `wss` address to connect to".into()))?;

    let (key, broken) = (generate_key(), |error| Failure::of_error(error, TIMEOUT));
    let request = client_for(&url).http1_only().build().map_err(broken)?.get(url);
    let request = request.header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
    let request = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &key);
    let reply = timeout(TIMEOUT, request.send()).await.map_err(|_| Failure::of_timeout(TIMEOUT))?;
    let reply = reply.map_err(broken)?;
    let proof = reply.headers().get(SEC_WEBSOCKET_ACCEPT);
    let is_accepted = proof.is_some_and(|proof| *proof == derive_accept_key(key.as_bytes()));
    if reply.status() != StatusCode::SWITCHING_PROTOCOLS || !is_accepted {
        return Err(Failure::of_reply(&reply));
    }
    let limit = Some(MAX_MESSAGE_BYTES);
    let limits = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    Ok(Socket::from_raw_socket(reply.upgrade().await.map_err(broken)?, Role::Client, Some(limits)).await)
}

impl Link<'_> {
    /// Ends well if Slack asks for a new socket, as it does every few hours.
    async fn serve(&mut self) -> Result<(), Failure> {
        let Self { socket, clicks, answers } = self;
        let broken = |error| Failure::new(format!("the socket broke: {error}"));
        let (mut silent_at, mut has_pinged) = (Instant::now() + SILENCE, false);
        loop {
            let heard = tokio::select! {
                    Some(answer) = answers.next() => {
                        if let Some(answer) = answer {
                            socket.send(answer).await.map_err(broken)?;
                        }
                        continue;
                    }
                    heard = timeout_at(silent_at, socket.next()) => heard,
            };
            silent_at = Instant::now() + SILENCE;
            let had_pinged = std::mem::replace(&mut has_pinged, heard.is_err());
            let envelope: Value = match heard {
                Err(_) if had_pinged => return Err(Failure::new("the socket fell silent".into())),
                Err(_) => {
                    socket.send(Message::Ping(Default::default())).await.map_err(broken)?;
                    continue;
                }
                Ok(None | Some(Ok(Message::Close(_)))) => {
                    return Err(Failure::new("the socket was closed".into()));
                }
                Ok(Some(Ok(Message::Text(text)))) => serde_json::from_str(&text).unwrap_or_default(),
                Ok(Some(Ok(_))) => continue,
                Ok(Some(Err(error))) => return Err(broken(error)),
            };
            match envelope["type"].as_str() {
                Some("hello") => tracing::info!("a socket to Slack is open"),
                Some("disconnect") => {
                    return match code_in(&envelope["reason"]).unwrap_or("no reason") {
                        "warning" | "refresh_requested" => Ok(()),
                        reason => Err(Failure::new(format!("Slack ended it: {reason}{}", advice(reason)))),
                    };
                }
                _ if envelope["envelope_id"].is_string() => answers.push(Box::pin(answer(envelope, clicks))),
                _ => {}
            }
        }
    }

    async fn close(mut self) {
        let closing = async {
            while let Some(answer) = self.answers.next().await {
                OptionFuture::from(answer.map(|answer| self.socket.send(answer))).await.transpose()?;
            }
            self.socket.close(None).await
        };
        let _ = timeout(TIMEOUT, closing).await;
    }
}

/// Every envelope is acknowledged, or Slack would send it again. Only a process that is stopping leaves it at that.
async fn answer(mut envelope: Value, clicks: &SlackClicks) -> Option<Message> {
    let mut answer = json!({ "envelope_id": envelope["envelope_id"] });
    if envelope["type"] == "interactive" {
        match clicks.take(envelope["payload"].take()).await {
            Ok(Some(payload)) => answer["payload"] = payload,
            Ok(None) => {}
            Err(Fault::Closed) => return None,
            Err(fault) => tracing::warn!("a click in Slack was ignored: {fault}"),
        }
    }
    Some(Message::text(answer.to_string()))
}
