//! The memory for replies from providers and MCP servers, while they arrive and are parsed.
//!
//! A reply is never refused for want of room, since its call has run. A large one is charged for its bytes
//! as they come, and waits while there are none to be had.

use std::time::Duration;

use holdpoint_core::{MAX_WEIGHT, is_too_heavy};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

/// The largest body, event or line that is read.
pub(crate) const MAX_REPLY_BYTES: usize = 16 << 20;
/// Up to here a reply takes no more than its connection's own buffer.
const SMALL_REPLY_BYTES: usize = 256 << 10;
/// How long a large reply may keep others waiting.
const LARGE_REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// Memory belongs to the process, so all its runtimes share these.
static REPLY_BYTES: Semaphore = Semaphore::const_new(2 * MAX_REPLY_BYTES);
/// Lets one reply go on without them, or unfinished replies that had them all would wait for each other.
static OVERDRAFT: Semaphore = Semaphore::const_new(1);

/// How a reply has passed a limit. It reads on from "a reply of".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Excess {
    #[error("more than {} MiB", MAX_REPLY_BYTES >> 20)]
    Size,
    #[error("so many values that it would take more than {} MiB to parse", MAX_WEIGHT >> 20)]
    Weight,
    #[error("more than {} KiB that did not end within {LARGE_REPLY_TIMEOUT:?}", SMALL_REPLY_BYTES >> 10)]
    Time,
}

impl Excess {
    pub(crate) fn check_weight(json: impl AsRef<[u8]>) -> Result<(), Self> {
        if is_too_heavy(json) { Err(Self::Weight) } else { Ok(()) }
    }
}

/// Counts the message that is arriving. Keep it until that has been parsed.
#[derive(Default)]
pub(crate) struct Meter {
    size: usize,
    last_byte: u8,
    charge: Option<Charge>,
    /// Whether the message that was charged for has been handed on.
    is_handed_on: bool,
}

/// What a large reply has taken.
struct Charge {
    bytes: Option<SemaphorePermit<'static>>,
    overdraft: Option<SemaphorePermit<'static>>,
    deadline: Instant,
}

impl Charge {
    fn new() -> Self {
        Self { bytes: None, overdraft: None, deadline: Instant::now() + LARGE_REPLY_TIMEOUT }
    }

    async fn grow(&mut self, size: usize) {
        let more = size.saturating_sub(self.bytes.as_ref().map_or(0, SemaphorePermit::num_permits));
        if self.overdraft.is_some() {
            return;
        }
        let asked_at = Instant::now();
        tokio::select! {
            biased;
            Ok(added) = REPLY_BYTES.acquire_many(more as u32) => match &mut self.bytes {
                Some(bytes) => bytes.merge(added),
                None => self.bytes = Some(added),
            },
            overdraft = OVERDRAFT.acquire() => self.overdraft = overdraft.ok(),
        }
        // The wait is not the server's fault.
        self.deadline += asked_at.elapsed();
    }
}

impl Meter {
    /// Waits for the next piece.
    pub(crate) async fn wait<T>(&mut self, piece: impl Future<Output = T>) -> Result<T, Excess> {
        if std::mem::take(&mut self.is_handed_on) {
            self.charge = None;
        }
        match &self.charge {
            Some(charge) => timeout_at(charge.deadline, piece).await.map_err(|_| Excess::Time),
            None => Ok(piece.await),
        }
    }

    /// Counts a piece of a body or a line.
    pub(crate) async fn count(&mut self, piece: &[u8]) -> Result<(), Excess> {
        self.size += piece.len();
        if self.size > MAX_REPLY_BYTES {
            return Err(Excess::Size);
        }
        if self.size > SMALL_REPLY_BYTES {
            self.charge.get_or_insert_with(Charge::new).grow(self.size).await;
        }
        Ok(())
    }

    /// Counts a piece of an event stream, in which a blank line ends each message.
    pub(crate) async fn count_events(&mut self, piece: &[u8]) -> Result<(), Excess> {
        let is_blank_line = |at: usize| {
            let before = at.checked_sub(1).map_or(self.last_byte, |before| piece[before]);
            matches!((before, piece[at]), (b'\n', b'\n' | b'\r') | (b'\r', b'\r'))
        };
        let end = (0..piece.len()).rfind(|&at| is_blank_line(at));
        self.last_byte = piece.last().copied().unwrap_or(self.last_byte);
        self.count(&piece[..end.unwrap_or(piece.len())]).await?;
        if let Some(end) = end {
            (self.size, self.is_handed_on) = (piece.len() - end, true);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_blank_line_starts_the_count_again_wherever_pieces_break() {
        for ending in ["\n\n", "\r\n\r\n", "\r\r"] {
            for cut in 0..ending.len() {
                let mut meter = Meter::default();
                for piece in ["data: one\r\ndata: event", &ending[..cut], &ending[cut..]] {
                    meter.count_events(piece.as_bytes()).await.unwrap();
                }
                assert!(meter.size <= 2, "{ending:?} cut at {cut}");
                meter.count_events(b"data: a\r\ndata: b\ndata: c\r").await.unwrap();
                assert!(meter.size > 20);
            }
        }
    }
}
