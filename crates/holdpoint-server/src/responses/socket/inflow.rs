//! Holds a WebSocket's messages to the limits on a request's body, while they arrive.
//!
//! tungstenite tells of a message only once it is whole. So this stands beneath it, and looks at each frame's header.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use holdpoint_runtime::base::limits::{BodyLimit, RequestClass};
use holdpoint_runtime::node::Runtime;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::time::{Sleep, sleep};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;

use crate::error::ApiError;
use crate::upload::{BodyCharge, too_slow};

/// RFC 6455 allows no longer one.
const MAX_CONTROL_BYTES: u64 = 125;

/// A connection that is never read past the end of a frame.
pub(super) struct Inflow {
    pub(super) connection: BufReader<TokioIo<Upgraded>>,
    runtime: Runtime,
    /// As much of the next frame's header as has come.
    header: Vec<u8>,
    /// How much of the current frame is yet to come.
    left: u64,
    arrival: Option<Arrival>,
    /// Runs from the first byte of a message, or of a control frame between messages.
    deadline: Option<Pin<Box<Sleep>>>,
    /// Why reading has failed, if a limit is the cause.
    pub(super) refusal: Option<ApiError>,
}

/// A message that has begun to arrive.
struct Arrival {
    memory: BodyCharge,
    size: usize,
}

impl Inflow {
    pub(super) fn new(connection: Upgraded, runtime: Runtime) -> Self {
        let connection = BufReader::new(TokioIo::new(connection));
        Self {
            connection,
            runtime,
            header: Vec::new(),
            left: 0,
            arrival: None,
            deadline: None,
            refusal: None,
        }
    }

    /// The memory of the message that has just been read.
    pub(super) fn take_charge(&mut self) -> Option<BodyCharge> {
        self.deadline = None;
        self.arrival.take().map(|arrival| arrival.memory)
    }

    /// Counts a buffer of this size against the memory that bodies share.
    pub(super) fn charge_for(&self, size: usize) -> Result<BodyCharge, ApiError> {
        let memory = BodyCharge::open(&self.runtime, RequestClass::Turn, |_| BodyLimit::of_form(usize::MAX));
        memory.make_room(size)?;
        Ok(memory)
    }

    pub(super) fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.left == 0 && self.arrival.is_none()
    }

    fn add_to_header(&mut self, byte: u8) -> io::Result<()> {
        self.header.push(byte);
        let parsed = FrameHeader::parse(&mut Cursor::new(&self.header)).map_err(io::Error::other)?;
        let Some((header, length)) = parsed else { return Ok(()) };
        self.header.clear();
        self.left = length;
        if let OpCode::Control(_) = header.opcode {
            // tungstenite would take in all of it before it refused it.
            return if length > MAX_CONTROL_BYTES { Err(io::ErrorKind::InvalidData.into()) } else { Ok(()) };
        }
        let arrival = self.arrival.get_or_insert_with(|| Arrival {
            memory: BodyCharge::open(&self.runtime, RequestClass::Turn, BodyLimit::of_request),
            size: 0,
        });
        arrival.size = arrival.size.saturating_add(length.try_into().unwrap_or(usize::MAX));
        let made = arrival.memory.make_room(arrival.size);
        made.map_err(|refusal| self.refuse(refusal))
    }

    fn refuse(&mut self, refusal: ApiError) -> io::Error {
        (self.refusal, self.arrival) = (Some(refusal), None);
        io::ErrorKind::InvalidData.into()
    }
}

impl AsyncRead for Inflow {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.deadline.as_mut().is_some_and(|deadline| deadline.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(Err(this.refuse(too_slow(&this.runtime))));
        }
        let ready = ready!(Pin::new(&mut this.connection).poll_fill_buf(cx))?;
        // A header goes byte by byte, since only its end tells how long it is.
        let wanted = this.left.max(1).try_into().unwrap_or(usize::MAX);
        let count = ready.len().min(into.remaining()).min(wanted);
        if count == 0 {
            return Poll::Ready(Ok(()));
        }
        let first = ready[0];
        into.put_slice(&ready[..count]);
        Pin::new(&mut this.connection).consume(count);
        match this.left {
            0 => this.add_to_header(first)?,
            _ => this.left -= count as u64,
        }
        if this.is_between_messages() {
            this.deadline = None;
        } else if this.deadline.is_none() {
            this.deadline = Some(Box::pin(sleep(this.runtime.limits().settings.body_timeout)));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Inflow {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.connection).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(cx)
    }
}
