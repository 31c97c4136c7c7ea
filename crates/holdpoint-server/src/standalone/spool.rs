//! Writes the log from a thread of its own, so that a slow reader of stderr holds up no request.
//!
//! Unlike `tracing-appender`, it bounds its queue in bytes, and makes one system call for each batch of lines.

use std::io::{self, Write};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Lines beyond this are dropped and counted.
const MAX_BYTES: usize = 1 << 20;

/// How long lines gather after a write. One that follows a silence is written at once.
const BATCH_INTERVAL: Duration = Duration::from_millis(10);

/// How long an ending process waits for a reader that has stalled.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: Vec::new(), dropped: 0, is_writing: false });
static HAS_LINES: Condvar = Condvar::new();
static IS_WRITTEN: Condvar = Condvar::new();

struct Queue {
    lines: Vec<u8>,
    dropped: u64,
    is_writing: bool,
}

/// Takes one whole line with each write.
pub(super) struct Spool;

impl Write for Spool {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = QUEUE.lock();
        if queue.lines.len() < MAX_BYTES {
            queue.lines.extend_from_slice(line);
            HAS_LINES.notify_one();
        } else {
            queue.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn write_forever() {
    loop {
        let mut queue = QUEUE.lock();
        HAS_LINES.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let (lines, dropped) = (std::mem::take(&mut queue.lines), std::mem::take(&mut queue.dropped));
        queue.is_writing = true;
        drop(queue);
        // Nobody need be reading.
        let _ = io::stderr().write_all(&lines);
        if dropped > 0 {
            tracing::warn!(lines = dropped, "stderr was read too slowly, so some of the log is lost");
        }
        QUEUE.lock().is_writing = false;
        IS_WRITTEN.notify_all();
        std::thread::sleep(BATCH_INTERVAL);
    }
}

/// Returns once all that was logged has been written.
pub fn flush() {
    let is_busy = |queue: &mut Queue| queue.is_writing || !queue.lines.is_empty();
    IS_WRITTEN.wait_while_for(&mut QUEUE.lock(), is_busy, FLUSH_TIMEOUT);
}
