//! Starts a server as a child process.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::child_process::process_wrap::tokio as process_wrap;
use rmcp::transport::child_process::process_wrap::tokio::{ChildWrapper, CommandWrap};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream};
use tokio::process::{ChildStderr, ChildStdin, Command};
use tokio::time::timeout;

use super::fault::Fault;
use super::lines::{self, StdoutState};
use super::secrets::Secrets;
use super::watchdog::Watchdog;
use crate::base::limits::MAX_REPLY_BYTES;

/// What a program needs in order to start. The rest of our environment holds provider keys.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]
};

const MAX_STDERR_LINE_BYTES: u64 = 16 << 10;

/// How long a child gets to exit once its stdin is closed, and again once it has been signalled.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// A child's stdin and stdout. Its process group ends with this.
pub(super) struct Child {
    pipes: AsyncRwTransport<RoleClient, DuplexStream, ChildStdin>,
    process: Box<dyn ChildWrapper>,
    watchdog: Option<Watchdog>,
}

/// If the child is given up for an endless line, `stdout_state` says so.
pub(super) fn spawn(
    program: &str,
    args: &[String],
    env: &BTreeMap<String, SecretString>,
    cwd: Option<&Path>,
    secrets: Arc<Secrets>,
    stdout_state: Arc<StdoutState>,
) -> Result<Child, Fault> {
    let mut command = Command::new(program);
    command
        .args(args)
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(env.iter().map(|(name, value)| (name, value.expose_secret())))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    if let Some(cwd) = cwd {
        // Spawning would fail as if the program were missing.
        if !cwd.is_dir() {
            return Err(Fault::Refused("its `cwd` is not a folder".into()));
        }
        command.current_dir(cwd);
    }
    let watchdog = Watchdog::watch(&mut command);
    let mut command = CommandWrap::from(command);
    if watchdog.is_none() {
        #[cfg(unix)]
        command.wrap(process_wrap::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::JobObject);
    }
    let mut process =
        command.spawn().map_err(|error| Fault::Refused(format!("could not start the command: {error}")))?;
    let ((stdin, stdout), stderr) = process
        .stdin()
        .take()
        .zip(process.stdout().take())
        .zip(process.stderr().take())
        .expect("all are piped");
    tokio::spawn(log_lines(stderr, program.into(), secrets));
    let pipes = AsyncRwTransport::new(lines::filter(stdout, program.into(), stdout_state), stdin);
    Ok(Child { pipes: pipes.with_max_line_length(MAX_REPLY_BYTES), process, watchdog })
}

impl Transport<RoleClient> for Child {
    type Error = std::io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        self.pipes.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.pipes.receive().await
    }

    async fn close(&mut self) -> std::io::Result<()> {
        self.pipes.close().await?;
        if timeout(EXIT_TIMEOUT, self.process.wait()).await.is_err() && self.watchdog.take().is_some() {
            let _ = timeout(EXIT_TIMEOUT, self.process.wait()).await;
        }
        Ok(())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // It fails if the child has exited.
        let _ = self.process.start_kill();
    }
}

/// Reads to the end whatever the log level, since a full pipe would block the child.
async fn log_lines(stderr: ChildStderr, command: String, secrets: Arc<Secrets>) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut at_line_start = true;
    while let Ok(1..) = (&mut stderr).take(MAX_STDERR_LINE_BYTES).read_until(b'\n', &mut line).await {
        // The rest of an overlong line could begin in the middle of a secret.
        if at_line_start {
            tracing::debug!(command, "{}", secrets.quote(&String::from_utf8_lossy(&line)));
        }
        at_line_start = line.ends_with(b"\n");
        line.clear();
    }
}
