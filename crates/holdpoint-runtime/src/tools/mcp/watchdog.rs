//! Ends a child and whatever it started, even if this process is killed first.
//!
//! A killed process runs no code, but the kernel closes its pipes. So each child joins the process
//! group of a shell that waits for one such pipe to close, and then ends its own group.

use tokio::process::{ChildStdin, Command};

/// Dropping it ends the group.
pub(super) struct Watchdog {
    _pipe: ChildStdin,
}

impl Watchdog {
    /// Makes `command` join a watched group. Gives `None` where there is no shell to watch it.
    #[cfg(unix)]
    pub(super) fn watch(command: &mut Command) -> Option<Self> {
        use std::process::Stdio;

        /// The child has seen its own stdin close, and gets a moment to leave of its own accord.
        const SCRIPT: &str = "trap '' HUP INT TERM; read -r _; sleep 1; kill -TERM 0; sleep 2; kill -KILL 0";

        let mut shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "holdpoint-watchdog"])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .inspect_err(|error| tracing::warn!(%error, "a stdio server may outlive a crash: no /bin/sh"))
            .ok()?;
        command.process_group(shell.id()?.try_into().ok()?);
        Some(Self { _pipe: shell.stdin.take()? })
    }

    #[cfg(not(unix))]
    pub(super) fn watch(_command: &mut Command) -> Option<Self> {
        None
    }
}
