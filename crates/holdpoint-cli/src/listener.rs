//! Accepts connections. `axum::serve` would do, but it cannot time out the head of a request.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use holdpoint_runtime::base::limits::LimitSettings;
use holdpoint_server::standalone::connection::spawn_connection;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;

/// Clients that come back together after a restart would overflow the usual 128. The system may cap it.
const BACKLOG: u32 = 4096;

/// For idle connections, the store and MCP servers.
const SPARE_FILES: u64 = 32_768;

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows it would let another program take the port over.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// A run has a connection to its model, and a follower has its own.
///
/// It asks for no more than it can use, because children inherit the limit, and some close every possible file.
pub(crate) fn raise_file_limit(limits: LimitSettings) {
    let needed = u64::from(limits.runs) + u64::from(limits.followers);
    match rlimit::increase_nofile_limit(needed + SPARE_FILES) {
        Ok(allowed) if allowed >= needed => {}
        Ok(allowed) => {
            tracing::info!(allowed, needed, "the system allows fewer open files than `[limits]` could use");
        }
        Err(error) => tracing::warn!(%error, "the limit on open files cannot be raised"),
    }
}

/// Once `stop` comes, it closes the port, and returns when the open requests have been answered.
pub(crate) async fn serve(
    mut listener: TcpListener,
    router: Router,
    head_timeout: Duration,
    stop: impl Future,
) {
    let (stopping, mut stop) = (watch::Sender::new(()), pin!(stop));
    // Otherwise each request would turn its handler into a route anew.
    let router = router.with_state(());
    loop {
        tokio::select! {
            // The trait's `accept` waits out errors, such as too many open files.
            (stream, peer) = Listener::accept(&mut listener) => {
                spawn_connection(stream, peer, router.clone(), head_timeout, stopping.subscribe());
            }
            _ = &mut stop => break,
        }
    }
    drop(listener);
    stopping.send_replace(());
    stopping.closed().await;
}
