//! Progress on stderr.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// One line that is rewritten in a terminal, and an occasional line elsewhere.
pub(crate) struct Progress {
    is_terminal: bool,
    shown: Instant,
}

impl Progress {
    pub(crate) fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), shown: Instant::now() }
    }

    pub(crate) fn show(&mut self, is_final: bool, line: impl FnOnce() -> String) {
        let interval = if self.is_terminal { Duration::from_millis(100) } else { Duration::from_secs(5) };
        if is_final || self.shown.elapsed() >= interval {
            self.clear();
            let end = if is_final || !self.is_terminal { "\n" } else { "" };
            let _ = write!(io::stderr(), "{}{end}", line());
            self.shown = Instant::now();
        }
    }

    pub(crate) fn clear(&self) {
        if self.is_terminal {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
