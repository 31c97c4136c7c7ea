//! Reads a `postgres://` URL. No error and no display shows its password.

use std::error::Error;
use std::fmt;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

/// A database, and how to reach it.
#[derive(Clone)]
pub(crate) struct PostgresAddress {
    pub(crate) config: Config,
    pub(crate) tls: PostgresTls,
}

/// The paths are of PEM files.
#[derive(Clone, Default)]
pub(crate) struct PostgresTls {
    pub(crate) verification: Verification,
    /// `None` for the system's.
    pub(crate) roots: Option<String>,
    pub(crate) certificate: Option<String>,
    pub(crate) key: Option<String>,
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Verification {
    #[default]
    None,
    Issuer,
    /// Its issuer and its name.
    Full,
}

impl PostgresAddress {
    /// `password` serves if the URL has none.
    pub(crate) fn parse(url: &str, password: Option<String>) -> Result<Self, String> {
        let rest = url.trim().split_once("://").map_or("", |(_, rest)| rest);
        // Otherwise a piece of the password would be taken for the host or the user, which errors name.
        if rest.rsplit_once('@').is_some_and(|(credentials, _)| credentials.contains(['@', '/', '?'])) {
            return Err("`@`, `/` and `?` in a password or an option must be written %40, %2F and %3F".into());
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut tls, mut mode, mut others) = (PostgresTls::default(), None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match key {
                "sslmode" => mode = Some(value),
                "sslrootcert" => tls.roots = Some(value),
                "sslcert" => tls.certificate = Some(value),
                "sslkey" => tls.key = Some(value),
                _ => others.push(option),
            }
        }
        let mut config: Config = format!("postgres://{place}?{}", others.join("&")).parse().map_err(
            |error: tokio_postgres::Error| match error.source().filter(|_| !query.contains("password=")) {
                Some(cause) => format!("the URL is not valid: {cause}"),
                None => "the URL is not valid".to_owned(),
            },
        )?;
        if config.get_hosts().is_empty() {
            return Err("the URL names no host".into());
        }
        config.ssl_mode(choose_mode(mode.as_deref(), &mut tls)?);
        // A standby may lag, and would hide what has been committed.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("holdpoint");
        }
        if let Some(password) = password.filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        Ok(Self { config, tls })
    }
}

/// The modes mean what they do to libpq, but a root certificate that is named is never ignored.
fn choose_mode(mode: Option<&str>, tls: &mut PostgresTls) -> Result<SslMode, String> {
    if tls.certificate.is_some() != tls.key.is_some() {
        return Err("`sslcert` and `sslkey` go together".into());
    }
    tls.roots.take_if(|roots| roots == "system").inspect(|_| tls.verification = Verification::Full);
    match (mode, &tls.roots) {
        (Some("disable"), _) => return Ok(SslMode::Disable),
        (Some("verify-full"), _) => tls.verification = Verification::Full,
        (None | Some("prefer" | "require" | "verify-ca"), Some(_)) => tls.verification = Verification::Issuer,
        (None | Some("prefer"), None) if tls.verification == Verification::None => {
            return Ok(SslMode::Prefer);
        }
        (None | Some("prefer" | "require"), None) => {}
        (Some("verify-ca"), None) => return Err("`sslmode=verify-ca` needs a file as `sslrootcert`".into()),
        _ => return Err("`sslmode` is disable, prefer, require, verify-ca or verify-full".into()),
    }
    Ok(SslMode::Require)
}

impl fmt::Display for PostgresAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(index, host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        });
        let database = self.config.get_dbname().unwrap_or_default();
        write!(f, "postgres://{}/{database}", hosts.collect::<Vec<_>>().join(","))
    }
}
