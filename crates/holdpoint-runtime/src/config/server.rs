//! The `[server]` table.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::diagnostic::{ConfigError, Diagnostic};
use super::reader::Table;
use super::{ConfigInputs, values};

const DEFAULT_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8321);
const DEFAULT_MAX_BODY_BYTES: usize = 32 << 20;
const DEFAULT_UNSTORED_RETENTION: Duration = Duration::from_hours(24);

pub(super) struct ServerSettings {
    pub(super) listen: SocketAddr,
    pub(super) public_url: Option<url::Url>,
    pub(super) max_body_bytes: usize,
    pub(super) cors_origins: Vec<String>,
    pub(super) unstored_retention: Duration,
}

pub(super) fn read(root: &Table<'_>, overrides: &ConfigInputs) -> Result<ServerSettings, ConfigError> {
    let table = root.table("server")?;
    table.allow_only(&[
        "listen",
        "public_url",
        "store",
        "max_body",
        "unstored_retention",
        "cors_origins",
        "retention",
        "metrics_token_env",
    ])?;
    let listen = match &overrides.listen {
        Some(address) => {
            socket_address(address).map_err(|error| error.about("--listen or HOLDPOINT_LISTEN"))?
        }
        None => {
            table.optional("listen", |entry| entry.parse(socket_address))?.unwrap_or(DEFAULT_LISTEN.into())
        }
    };
    let max_body_bytes = table.optional("max_body", |entry| entry.parse(values::byte_size))?;
    let unstored_retention = table.optional("unstored_retention", |entry| entry.parse(values::duration))?;
    let origins = table
        .optional("cors_origins", |entry| entry.elements(r#"cors_origins = ["http://localhost:5173"]"#))?;
    Ok(ServerSettings {
        cors_origins: origins.iter().flatten().map(|entry| entry.parse(origin)).collect::<Result<_, _>>()?,
        listen,
        public_url: table.optional("public_url", |entry| entry.parse(values::http_url))?,
        max_body_bytes: max_body_bytes.unwrap_or(DEFAULT_MAX_BODY_BYTES),
        unstored_retention: unstored_retention.unwrap_or(DEFAULT_UNSTORED_RETENTION),
    })
}

/// Whether it may lie beyond loopback is for `[auth]` to say.
fn socket_address(text: &str) -> Result<SocketAddr, Diagnostic> {
    text.trim().to_ascii_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse().map_err(|_| {
        Diagnostic::new(
            "expected an IP address and a port",
            r#"write it like "127.0.0.1:8321" or "[::1]:8321""#,
        )
    })
}

fn origin(text: &str) -> Result<String, Diagnostic> {
    if text.contains('*') {
        return Err(Diagnostic::new("a wildcard would let any page approve calls", "list each origin"));
    }
    let url = values::http_url(text)?;
    let origin = url.origin().ascii_serialization();
    if url.path() == "/" && url.query().is_none() {
        return Ok(origin);
    }
    Err(Diagnostic::new("an origin has no path", format!("write \"{origin}\"")))
}
