//! The `[server]` table.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use holdpoint_core::Digest;

use super::{limits, store};
use crate::config::settings::boot::BootSettings;
use crate::config::syntax::{ConfigError, Diagnostic, Environment, Secret, Table, values};

const DEFAULT_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8321);
const DEFAULT_MAX_BODY_BYTES: usize = 32 << 20;
const DEFAULT_UNSTORED_RETENTION: Duration = Duration::from_hours(24);
const MIN_TOKEN_BYTES: usize = 16;

/// `listen` and `store` override the file. `public_url` is left to the reader of `[auth]`.
pub(super) fn read(
    root: &Table<'_>,
    folder: &Path,
    listen: Option<&str>,
    store: Option<&Path>,
    environment: Environment<'_>,
) -> Result<BootSettings, ConfigError> {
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
        "audit_key_file",
        "metrics_token_file",
    ])?;
    let listen = match listen {
        Some(text) => socket_address(text).map_err(|error| error.about("--listen or HOLDPOINT_LISTEN"))?,
        None => table.parse("listen", socket_address)?.unwrap_or(DEFAULT_LISTEN.into()),
    };
    let max_body = table.parse("max_body", values::byte_size)?;
    let unstored_retention = table.parse("unstored_retention", values::duration)?;
    let origins = table.elements("cors_origins", r#"cors_origins = ["http://localhost:5173"]"#)?;
    let store = store::read(&table, folder, store, environment)?;
    let audit_key_file = table.parse("audit_key_file", |path| Ok(folder.join(path)))?;
    Ok(BootSettings {
        listen,
        max_body_bytes: max_body.unwrap_or(DEFAULT_MAX_BODY_BYTES),
        cors_origins: origins.iter().map(|entry| entry.parse(origin)).collect::<Result<_, _>>()?,
        node: store::read_node(root, &store)?,
        store,
        audit_key_file: environment(store::AUDIT_KEY_VARIABLE).map(PathBuf::from).or(audit_key_file),
        limits: limits::read(root, max_body)?,
        retention: table.parse("retention", values::duration)?,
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

pub(super) fn metrics_token(
    root: &Table<'_>,
    environment: Environment<'_>,
) -> Result<Option<Digest>, ConfigError> {
    Secret::optional(&root.table("server")?, "metrics_token", environment, token)
}

fn token(token: String) -> Result<Digest, Diagnostic> {
    if token.len() < MIN_TOKEN_BYTES {
        let problem = format!("the token is shorter than {MIN_TOKEN_BYTES} characters");
        return Err(Diagnostic::new(problem, "make one with `openssl rand -hex 32`"));
    }
    Ok(Digest::of_bytes(token.as_bytes()))
}
