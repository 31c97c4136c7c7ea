//! Reads a child's stdout a line at a time, within the limits on a reply.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::ChildStdout;
use tokio::time::{Instant, timeout};

use super::large_messages;
use crate::base::limits::{Excess, MAX_REPLY_BYTES, Meter};

const PIECE_BYTES: usize = 64 << 10;

/// How much more of an overlong line is passed over, and for how long, before it counts as endless.
const MAX_SKIPPED_BYTES: usize = 3 * MAX_REPLY_BYTES;
const SKIP_TIMEOUT: Duration = Duration::from_secs(5);

/// A line that a child writes in one go has ended long before this.
const PROMPT_LINE: Duration = Duration::from_millis(500);

/// What is known of a child's stdout.
#[derive(Default)]
pub(super) struct StdoutState {
    /// Why it is no longer read.
    pub(super) ending: OnceLock<Excess>,
    /// When the line that has not ended yet began.
    line_start: Mutex<Option<Instant>>,
}

impl StdoutState {
    /// Whether the child is in the middle of a line, behind which no answer can come.
    pub(super) fn is_stuck_in_a_line(&self) -> bool {
        self.line_start.lock().is_some_and(|start| start.elapsed() > PROMPT_LINE)
    }
}

/// The lines that are fit to be parsed. An endless one ends them, and is noted in `stdout_state`.
pub(super) fn filter(stdout: ChildStdout, command: String, stdout_state: Arc<StdoutState>) -> DuplexStream {
    let (filtered, sink) = tokio::io::duplex(PIECE_BYTES);
    let mut lines = Lines { stdout: BufReader::new(stdout), sink, stdout_state };
    tokio::spawn(async move {
        if let Ok(excess) = lines.pass_on().await {
            tracing::warn!(command, "a server is stopped, because it wrote a line of {excess}");
            lines.stdout_state.ending.get_or_init(|| excess);
        }
    });
    filtered
}

struct Lines {
    stdout: BufReader<ChildStdout>,
    sink: DuplexStream,
    stdout_state: Arc<StdoutState>,
}

impl Lines {
    /// Runs until either end closes, which is the error, or a line does not end.
    async fn pass_on(&mut self) -> io::Result<Excess> {
        let (mut line, mut meter) = (Vec::new(), Meter::default());
        loop {
            let start = line.len();
            let Ok(read) = meter.wait(self.read_piece(&mut line)).await else { return Ok(Excess::Time) };
            read?;
            if meter.count(&line[start..]).await.is_err() {
                if !self.skip(line).await? {
                    return Ok(Excess::Size);
                }
            } else if !line.ends_with(b"\n") {
                continue;
            } else if let Some(message) = large_messages::filter(line) {
                self.sink.write_all(message.trim_end().as_bytes()).await?;
                self.sink.write_all(b"\n").await?;
            }
            (line, meter) = Default::default();
        }
    }

    /// rmcp drops an overlong line and fails only the call that it answers, if it ends. Says whether it did.
    async fn skip(&mut self, mut piece: Vec<u8>) -> io::Result<bool> {
        self.sink.write_all(&piece).await?;
        let rest = async {
            let mut skipped = 0;
            while !piece.ends_with(b"\n") && skipped < MAX_SKIPPED_BYTES {
                piece = Vec::new();
                self.read_piece(&mut piece).await?;
                self.sink.write_all(&piece).await?;
                skipped += piece.len();
            }
            Ok(piece.ends_with(b"\n"))
        };
        timeout(SKIP_TIMEOUT, rest).await.unwrap_or(Ok(false))
    }

    async fn read_piece(&mut self, line: &mut Vec<u8>) -> io::Result<()> {
        if self.stdout.fill_buf().await?.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.stdout_state.line_start.lock().get_or_insert_with(Instant::now);
        (&mut self.stdout).take(PIECE_BYTES as u64).read_until(b'\n', line).await?;
        if line.ends_with(b"\n") {
            *self.stdout_state.line_start.lock() = None;
        }
        Ok(())
    }
}
