//! `holdpoint serve`.

use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt;
use holdpoint::Holdpoint;
use holdpoint_runtime::config::NodeSettings;
use holdpoint_runtime::node::Runtime;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::exit::Outcome;
use crate::listener;
use crate::settings::Settings;
use crate::signals::{ReloadSignal, StopSignals};

/// How long the requests that a stop has cut short get to send their errors.
const LAST_REPLIES: Duration = Duration::from_secs(1);

pub(super) async fn run(settings: &Settings) -> Outcome {
    let mut hangups = ReloadSignal::catch()?;
    let config = settings.load()?;
    let limits = config.boot.limits;
    listener::raise_file_limit(limits);
    // Opening the store sends the calls that are due, so whatever can fail comes before it.
    let listener = bind(config.boot.listen)?;
    let address = listener.local_addr()?;
    let mut signals = StopSignals::catch()?;
    let NodeSettings { notice_period: notice, grace_period: grace, request_period, .. } = config.boot.node;
    let runtime = tokio::select! {
        opened = Holdpoint::open(config.into()) => Runtime::from(opened?),
        () = signals.next() => return Ok(ExitCode::SUCCESS),
    };

    // Nobody need be reading.
    let _ = io::stdout().write_all(banner(address, &runtime).as_bytes());
    let check = tokio::spawn({
        let runtime = runtime.clone();
        async move { runtime.check().await.log() }
    });

    tokio::spawn({
        let runtime = runtime.clone();
        async move {
            while hangups.next().await.is_some() {
                // The log says what came of it.
                let _ = runtime.reload(None).await;
            }
        }
    });

    let router = holdpoint_server::router(runtime.clone());
    let calls_ended = {
        let runtime = runtime.clone();
        async move { runtime.stopping().await }
    };
    let server = tokio::spawn(listener::serve(listener, router, limits.head_timeout, calls_ended));
    let server = server.map(drop).shared();

    signals.next().await;
    check.abort();
    let finish = async {
        if !notice.is_zero() {
            runtime.give_notice();
            tracing::info!("stopping: /readyz says so for {notice:?} before new turns are refused");
            sleep(notice).await;
        }
        let requests = async {
            tracing::info!("stopping: waiting for calls in flight to finish, or for a second signal");
            server.clone().await;
        };
        // In this order, so that no call is started once the log shows that it is stopping.
        tokio::join!(biased; runtime.drain(), requests)
    };
    let out_of_time = timeout(notice + grace, runtime.stopping().then(|()| sleep(request_period)));
    tokio::select! {
        _ = finish => {}
        _ = out_of_time => tracing::warn!("some calls or requests did not finish in time"),
        () = signals.next() => {}
    }
    runtime.close().await;
    // A client that only saw its connection break would send its request again.
    let _ = timeout(LAST_REPLIES, server).await;
    Ok(ExitCode::SUCCESS)
}

fn bind(address: SocketAddr) -> Result<TcpListener, String> {
    listener::bind(address).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => format!(
            "cannot listen on {address}: the port is taken. Stop the program that has it, or choose \
             another with --listen"
        ),
        _ => format!("cannot listen on {address}: {error}. Choose another address with --listen"),
    })
}

/// Scripts read the address from the first line.
fn banner(address: SocketAddr, runtime: &Runtime) -> String {
    let url = format!("http://{address}");
    let rest = if runtime.catalog().is_demo() {
        include_str!("serve_demo.txt").replace("{url}", &url)
    } else if runtime.catalog().has_models() {
        format!("Give OpenAI clients the base URL {url}/v1\n")
    } else {
        String::new()
    };
    let config = runtime.config();
    let gateways = config.gateways.keys();
    let rest = gateways.fold(rest, |rest, name| format!("{rest}Give MCP clients the URL {url}/mcp/{name}\n"));
    format!("Holdpoint is listening on {url}\n{rest}")
}
