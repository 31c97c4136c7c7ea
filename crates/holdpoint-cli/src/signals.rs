//! Requests to stop, which are SIGINT and SIGTERM or their like on Windows, and to reload, which is SIGHUP.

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

/// SIGHUP, which Windows lacks.
pub(crate) struct ReloadSignal {
    #[cfg(unix)]
    hangups: tokio::signal::unix::Signal,
}

impl ReloadSignal {
    /// One that comes while the server starts is kept for [`Self::next`].
    pub(crate) fn catch() -> io::Result<Self> {
        // Tools that rotate logs send these, and each would end the process at once.
        #[cfg(unix)]
        for (name, kind) in
            [("SIGUSR1", SignalKind::user_defined1()), ("SIGUSR2", SignalKind::user_defined2())]
        {
            let mut signals = signal(kind)?;
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    tracing::info!("{name} is ignored: to reload the configuration, send SIGHUP");
                }
            });
        }
        Ok(Self {
            #[cfg(unix)]
            hangups: signal(SignalKind::hangup())?,
        })
    }

    pub(crate) async fn next(&mut self) -> Option<()> {
        #[cfg(unix)]
        return self.hangups.recv().await;
        #[cfg(not(unix))]
        None
    }
}
