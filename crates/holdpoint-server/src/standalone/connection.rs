//! One HTTP connection.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::header::UPGRADE;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio::sync::watch;

/// Serves one connection until it ends, or until `stopping` has changed and its open request is answered.
pub fn spawn_connection(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    head_timeout: Duration,
    mut stopping: watch::Receiver<()>,
) {
    // Without this, each small event of a stream waits for the last one to be acknowledged.
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let is_open = stopping.clone();
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(ConnectInfo(peer));
        // A WebSocket outlives this task. It keeps its request's head, and so a stop waits for it too.
        if request.headers().contains_key(UPGRADE) {
            request.extensions_mut().insert(is_open.clone());
        }
        router.call(request)
    });
    tokio::spawn(async move {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(head_timeout)
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
        );
        tokio::select! {
            _ = connection.as_mut() => return,
            _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    });
}
