//! Requests to stop: SIGINT and SIGTERM, or their like on Windows. SIGHUP is not one.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal as Interrupt, Signal as Terminate, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak as Terminate, CtrlC as Interrupt, ctrl_break, ctrl_c};

pub(crate) struct StopSignals {
    interrupt: Interrupt,
    terminate: Terminate,
}

impl StopSignals {
    /// From here on, these signals no longer end the process by themselves.
    pub(crate) fn catch() -> io::Result<Self> {
        #[cfg(unix)]
        let (interrupt, terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        #[cfg(windows)]
        let (interrupt, terminate) = (ctrl_c()?, ctrl_break()?);
        Ok(Self { interrupt, terminate })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

/// A terminal that closes sends SIGHUP, and tools that rotate logs send any of these. Each would end the process at once.
pub(crate) fn survive_hangups() -> io::Result<()> {
    #[cfg(unix)]
    for (name, kind) in [
        ("SIGHUP", SignalKind::hangup()),
        ("SIGUSR1", SignalKind::user_defined1()),
        ("SIGUSR2", SignalKind::user_defined2()),
    ] {
        let mut hangups = signal(kind)?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                tracing::info!("{name} is ignored: to change the configuration, restart the server");
            }
        });
    }
    Ok(())
}
