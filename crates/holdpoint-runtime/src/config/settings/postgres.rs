//! Reads a `postgres://` URL. No error and no display shows its password.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

/// libpq's parameters that the driver lacks. Most ask for a protection, so none is passed over in silence.
const UNSUPPORTED: [&str; 15] = [
    "client_encoding",
    "gssdelegation",
    "gssencmode",
    "passfile",
    "replication",
    "require_auth",
    "requirepeer",
    "service",
    "ssl_max_protocol_version",
    "sslcertmode",
    "sslcrl",
    "sslcrldir",
    "sslkeylogfile",
    "sslpassword",
    "sslsni",
];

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
    pub(crate) needs_tls13: bool,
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
        let (mut application, mut user_timeout) = ("holdpoint".to_owned(), None);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match (key, value.as_str()) {
                ("sslmode", _) => mode = Some(value),
                ("ssl", "true") | ("requiressl", "1") => mode = mode.or(Some("require".into())),
                ("sslrootcert", _) => tls.roots = Some(value),
                ("sslcert", _) => tls.certificate = Some(value),
                ("sslkey", _) => tls.key = Some(value),
                ("ssl_min_protocol_version", "TLSv1.3") => tls.needs_tls13 = true,
                ("fallback_application_name", _) => application = value,
                ("keepalives_count", "0") => {}
                ("keepalives_count", _) => others.push(option.replacen("count", "retries", 1)),
                // The driver would take it for seconds.
                ("tcp_user_timeout", _) => {
                    user_timeout =
                        Some(value.parse().map_err(|_| "`tcp_user_timeout` is a number of milliseconds")?);
                }
                ("target_session_attrs", "read-only" | "standby") => {
                    return Err(
                        "`target_session_attrs` asks for a standby, but a node needs the primary".into()
                    );
                }
                _ if changes_nothing(key, &value) => {}
                _ if UNSUPPORTED.contains(&key) => {
                    return Err(format!("Holdpoint cannot do what `{key}` asks; take it out of the URL"));
                }
                _ => others.push(option.into()),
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
            config.application_name(application);
        }
        if let Some(milliseconds) = user_timeout.filter(|milliseconds| *milliseconds > 0) {
            config.tcp_user_timeout(Duration::from_millis(milliseconds));
        }
        if let Some(password) = password.filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        Ok(Self { config, tls })
    }
}

/// Whether one of libpq's parameters allows what a node does anyway.
fn changes_nothing(key: &str, value: &str) -> bool {
    matches!(
        (key, value.to_ascii_lowercase().as_str()),
        ("client_encoding", "auto" | "utf8" | "utf-8")
            | ("gssdelegation" | "requiressl", "0")
            | ("gssencmode", "disable" | "prefer")
            | ("gsslib" | "krbsrvname" | "sslcompression", _)
            | ("ssl_max_protocol_version", "tlsv1.3")
            | ("ssl_min_protocol_version", "tlsv1" | "tlsv1.1" | "tlsv1.2")
            | ("sslcertmode", "allow")
            | ("sslsni", "1")
            | ("target_session_attrs", "prefer-standby" | "primary")
    )
}

/// The modes mean what they do to libpq, but a root certificate that is named is never ignored.
fn choose_mode(mode: Option<&str>, tls: &mut PostgresTls) -> Result<SslMode, String> {
    if tls.certificate.is_some() != tls.key.is_some() {
        return Err("`sslcert` and `sslkey` go together".into());
    }
    tls.roots.take_if(|roots| roots == "system").inspect(|_| tls.verification = Verification::Full);
    // Both settle for what the server offers, and differ only in what they try first.
    let mode = mode.map(|mode| if mode == "allow" { "prefer" } else { mode });
    match (mode, &tls.roots) {
        (Some("disable"), _) => return Ok(SslMode::Disable),
        (Some("verify-full"), _) => tls.verification = Verification::Full,
        (None | Some("prefer" | "require" | "verify-ca"), Some(_)) => tls.verification = Verification::Issuer,
        (None | Some("prefer"), None) if tls.verification == Verification::None => {
            return Ok(SslMode::Prefer);
        }
        (None | Some("prefer" | "require"), None) => {}
        (Some("verify-ca"), None) => return Err("`sslmode=verify-ca` needs a file as `sslrootcert`".into()),
        _ => return Err("`sslmode` is disable, allow, prefer, require, verify-ca or verify-full".into()),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(query: &str) -> Result<PostgresAddress, String> {
        PostgresAddress::parse(&format!("postgres://db/holdpoint?{query}"), None)
    }

    #[test]
    fn parameters_mean_what_they_do_to_libpq() {
        let query = "keepalives_count=3&tcp_user_timeout=1500&fallback_application_name=a&ssl=true\
                     &target_session_attrs=primary&gssencmode=disable&client_encoding=UTF8";
        let config = parse(query).unwrap().config;
        assert_eq!(config.get_keepalives_retries(), Some(3));
        assert_eq!(config.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
        assert_eq!((config.get_application_name(), config.get_ssl_mode()), (Some("a"), SslMode::Require));
        assert_eq!(config.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        assert_eq!(parse("sslmode=allow").unwrap().config.get_ssl_mode(), SslMode::Prefer);
    }

    #[test]
    fn what_cannot_be_done_is_refused_by_name() {
        for query in
            ["gssencmode=require", "sslcrl=a.pem", "sslpassword=hunter2", "target_session_attrs=standby"]
        {
            let (problem, (key, _)) = (parse(query).err().unwrap(), query.split_once('=').unwrap());
            assert!(problem.contains(key) && !problem.contains("hunter2"), "{problem}");
        }
    }
}
