//! One WebSocket as messages in and lines out. It answers pings and takes in requests whatever else it waits for.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{SinkExt, StreamExt, stream};
use holdpoint_runtime::node::Runtime;
use hyper::upgrade::Upgraded;
use tokio::io::{AsyncWriteExt, copy_buf, sink};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::inflow::Inflow;
use crate::error::ApiError;
use crate::sse::KEEP_ALIVE;
use crate::upload::BodyCharge;

/// How many requests may wait for their turn. Further ones stay in the connection.
const MAX_WAITING: usize = 16;

const READ_BYTES: usize = 4 << 10;

/// tungstenite's buffers never shrink, so they are replaced once they have held more than this.
const MAX_IDLE_BYTES: usize = 64 << 10;

/// How long a client has to read the last words.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Wire {
    stream: WebSocketStream<Inflow>,
    waiting: VecDeque<Result<Received, Close>>,
    /// Whether it has brought something that nothing can follow.
    is_broken: bool,
    largest: usize,
    next_ping: Instant,
    send_timeout: Duration,
}

pub(super) struct Received {
    pub(super) bytes: Bytes,
    pub(super) memory: BodyCharge,
}

/// Why a connection ends.
pub(super) enum Close {
    /// The client has closed it, or has stopped reading.
    Gone,
    /// We close it, after this error if there is one.
    With(CloseCode, Option<ApiError>),
}

impl Wire {
    pub(super) async fn new(connection: Upgraded, runtime: &Runtime) -> Self {
        Self {
            stream: open(Inflow::new(connection, runtime.clone())).await,
            waiting: VecDeque::new(),
            is_broken: false,
            largest: 0,
            next_ping: Instant::now() + KEEP_ALIVE,
            send_timeout: runtime.limits().settings.body_timeout,
        }
    }

    /// The next request, or `None` if it is time to [shrink](Self::shrink). Dropping the future loses nothing.
    pub(super) async fn receive(&mut self) -> Result<Option<Received>, Close> {
        loop {
            if let Some(received) = self.waiting.pop_front() {
                return received.map(Some);
            }
            // A frame that has begun to arrive keeps large buffers from being replaced.
            let kept =
                (self.largest > MAX_IDLE_BYTES).then(|| self.stream.get_ref().charge_for(self.largest));
            let _memory =
                kept.transpose().map_err(|refusal| Close::With(code_for(&refusal), Some(refusal)))?;
            self.wait_for_news(pin!(std::future::pending::<()>())).await?;
            if self.waiting.is_empty() && self.can_shrink() {
                return Ok(None);
            }
        }
    }

    /// Gives the result of `work`, unless the client goes first.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Close> {
        let mut work = pin!(work);
        loop {
            if let Some(result) = self.wait_for_news(&mut work).await? {
                return Ok(result);
            }
        }
    }

    /// Sends each line as a message.
    pub(super) async fn send(&mut self, lines: Vec<u8>) -> Result<(), Close> {
        self.largest = self.largest.max(lines.len());
        let messages = String::from_utf8(lines).expect("JSON is UTF-8").lines().map(Message::text).collect();
        self.write(messages).await
    }

    /// Gives back the memory that large messages have left in its buffers.
    pub(super) async fn shrink(mut self) -> Self {
        if self.can_shrink() && self.write(Vec::new()).await.is_ok() {
            (self.stream, self.largest) = (open(self.stream.into_inner()).await, 0);
        }
        self
    }

    pub(super) async fn close(mut self, code: Option<CloseCode>) {
        self.waiting.clear();
        let _ = timeout(LINGER, async {
            // Without a code, this only sends the answer to the client's own closing.
            let _ = self.stream.close(code.map(|code| CloseFrame { code, reason: "".into() })).await;
            let _ = self.stream.flush().await;
            // A connection that is closed with unread bytes is reset, and the client could lose what it was told.
            let mut connection = self.stream.into_inner().connection;
            connection.shutdown().await?;
            copy_buf(&mut connection, &mut sink()).await
        })
        .await;
    }

    fn can_shrink(&self) -> bool {
        self.largest > MAX_IDLE_BYTES && !self.is_broken && self.stream.get_ref().is_between_messages()
    }

    /// Waits for a message, the time for a ping, or the result of `work`.
    async fn wait_for_news<T>(&mut self, work: impl Future<Output = T> + Unpin) -> Result<Option<T>, Close> {
        tokio::select! {
            result = work => return Ok(Some(result)),
            message = self.stream.next(), if !self.is_broken && self.waiting.len() < MAX_WAITING => match message {
                // Its answer must be out before more is read, or answers could pile up without end.
                Some(Ok(Message::Ping(_))) => self.write(Vec::new()).await?,
                Some(Ok(Message::Pong(_))) => {}
                message => self.take_in(message)?,
            },
            () = sleep_until(self.next_ping) => self.write(vec![Message::Ping(Bytes::new())]).await?,
        }
        Ok(None)
    }

    fn take_in(&mut self, message: Option<Result<Message, Error>>) -> Result<(), Close> {
        let inflow = self.stream.get_mut();
        let received = match (message, inflow.refusal.take()) {
            (_, Some(refusal)) => Err(Close::With(code_for(&refusal), Some(refusal))),
            (Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))), _) => {
                self.largest = self.largest.max(message.len());
                Ok(Received { bytes: message.into_data(), memory: inflow.take_charge().ok_or(Close::Gone)? })
            }
            (Some(Err(Error::Utf8(_))), _) => Err(Close::With(CloseCode::Invalid, None)),
            (Some(Err(Error::Protocol(error))), _)
                if error != ProtocolError::ResetWithoutClosingHandshake =>
            {
                Err(Close::With(CloseCode::Protocol, None))
            }
            _ => return Err(Close::Gone),
        };
        self.is_broken = received.is_err();
        self.waiting.push_back(received);
        Ok(())
    }

    async fn write(&mut self, messages: Vec<Message>) -> Result<(), Close> {
        self.next_ping = Instant::now() + KEEP_ALIVE;
        let mut messages = stream::iter(messages.into_iter().map(Ok));
        match timeout(self.send_timeout, self.stream.send_all(&mut messages)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) | Err(_) => Err(Close::Gone),
        }
    }
}

fn code_for(refusal: &ApiError) -> CloseCode {
    match refusal.status.as_u16() {
        413 => CloseCode::Size,
        503 => CloseCode::Again,
        _ => CloseCode::Policy,
    }
}

async fn open(inflow: Inflow) -> WebSocketStream<Inflow> {
    // `Inflow` has the limits on size.
    let config =
        WebSocketConfig::default().read_buffer_size(READ_BYTES).max_message_size(None).max_frame_size(None);
    WebSocketStream::from_raw_socket(inflow, Role::Server, Some(config)).await
}
