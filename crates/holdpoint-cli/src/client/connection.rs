//! Where the server is, and how to sign in to it.

use std::env::VarError;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use holdpoint_runtime::base::outbound::{client_for, is_loopback, root_cause};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::http::{Client, KEY_VARIABLE};
use crate::exit::{Failure, Result};
use crate::output;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A silent stream gets a comment every 15 seconds, so only a dead connection lasts this long.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

// No flag takes the key itself, since other users can read a process's arguments.
#[derive(Args)]
pub(crate) struct Connection {
    /// The server's address
    #[arg(long, env = "HOLDPOINT_URL", default_value = "http://127.0.0.1:8321")]
    #[arg(global = true, display_order = 91)]
    url: String,

    /// A file with an API key or a token, to use in place of HOLDPOINT_API_KEY
    #[arg(long, env = "HOLDPOINT_API_KEY_FILE", value_name = "FILE", global = true, display_order = 92)]
    api_key_file: Option<PathBuf>,
}

impl Connection {
    pub(crate) fn open(&self) -> Result<Client> {
        Self::client(self.base()?, self.key()?)
    }

    /// A client of the same server with another key.
    pub(crate) fn open_as(&self, key: &str) -> Result<Client> {
        Self::client(self.base()?, Some(bearer(key, "the reply")?))
    }

    fn client(base: Url, key: Option<HeaderValue>) -> Result<Client> {
        let has_key = key.is_some();
        let via = (HeaderName::from_static("holdpoint-via"), HeaderValue::from_static("cli"));
        let mut builder = client_for(&base)
            .user_agent(concat!("holdpoint-cli/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter(
                key.map(|key| (AUTHORIZATION, key)).into_iter().chain([via]),
            ))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        if base.scheme() == "http" {
            // Loading the system's certificates is slow, and fails on a system that has none.
            builder = builder.tls_certs_only([]);
        }
        if has_key && base.scheme() == "http" && !is_loopback(&base) {
            output::note("warning: the key is sent unencrypted; use an https address");
        }
        let http = builder
            .build()
            .map_err(|error| Failure::failed(format_args!("cannot set up HTTP: {}", root_cause(&error))))?;
        Ok(Client { http, base, has_key })
    }

    /// No error quotes the address, which may have a password in it.
    fn base(&self) -> Result<Url> {
        let refuse = |problem| {
            Failure::invalid(format_args!("the server's address {problem}"))
                .fix("set --url or HOLDPOINT_URL to one such as http://127.0.0.1:8321")
        };
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| refuse("is not an http or https URL"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refuse("has a user or a password").fix(format_args!("put the key in {KEY_VARIABLE}")));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(refuse("has a query or a fragment"));
        }
        Ok(url)
    }

    fn key(&self) -> Result<Option<HeaderValue>> {
        let (key, source) = match (&self.api_key_file, std::env::var(KEY_VARIABLE)) {
            // The name is not quoted, in case it is the key itself.
            (Some(file), _) => match std::fs::read_to_string(file) {
                Ok(key) => (key, "the key file"),
                Err(error) => {
                    return Err(Failure::invalid(format_args!("cannot read the key file: {error}"))
                        .fix("check --api-key-file and HOLDPOINT_API_KEY_FILE"));
                }
            },
            (None, Ok(key)) if !key.is_empty() => (key, KEY_VARIABLE),
            (None, Err(VarError::NotUnicode(_))) => return Err(malformed(KEY_VARIABLE)),
            (None, _) => return Ok(None),
        };
        bearer(&key, source).map(Some)
    }
}

fn bearer(key: &str, source: &str) -> Result<HeaderValue> {
    let key = key.trim_start_matches('\u{feff}').trim();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(malformed(source));
    }
    let mut header = HeaderValue::try_from(format!("Bearer {key}")).map_err(|_| malformed(source))?;
    header.set_sensitive(true);
    Ok(header)
}

fn malformed(source: &str) -> Failure {
    Failure::invalid(format_args!("{source} does not hold a key"))
        .fix("a key is one word of ASCII, as `holdpoint keys create` prints it")
}
