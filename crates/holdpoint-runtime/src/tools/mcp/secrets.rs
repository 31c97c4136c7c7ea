//! Keeps a target's secrets out of what its server sends back.
//!
//! A header, path, query or environment value is taken out of errors, unless it is an ordinary word under an
//! ordinary name. A result may rightly hold an id or a folder, so it loses only plain credentials.

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use data_encoding::BASE64;
use holdpoint_core::{path_secrets, reads_as_a_word};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::config::Target;

/// Shorter values, such as the `1` of `?v=1`, guard nothing and would match everywhere.
const MIN_SECRET_BYTES: usize = 4;
/// A shorter one could be an ordinary word in a result.
const MIN_CREDENTIAL_BYTES: usize = 12;
/// How the name of a header, parameter, variable or flag ends if its value is a credential.
const CREDENTIAL_NAMES: [&str; 7] = ["auth", "authorization", "cookie", "key", "password", "secret", "token"];
/// With one of these anywhere in its name, even a word may be a secret, as in `DB_PASS=postgres`.
const SECRET_NAME_PARTS: [&str; 12] =
    ["auth", "code", "cookie", "cred", "key", "pass", "pin", "private", "pw", "secret", "sig", "token"];
/// More words than this may be a passphrase.
const MAX_PLAIN_WORDS: usize = 2;
/// As many as a port has.
const MAX_PLAIN_DIGITS: usize = 5;
/// A slow call may still repeat a token that has since been replaced.
const MAX_TOKENS: usize = 16;
const MAX_QUOTE_BYTES: usize = 2000;
const REDACTED: &str = "[redacted]";

pub(super) struct Secrets {
    /// Taken out of errors and log lines.
    pub(super) all: Redactor,
    /// Taken out of results and tool lists too.
    pub(super) credentials: Redactor,
    /// Whole paths that hold a secret. One segment alone may be a name that a result rightly has.
    pub(super) paths: Redactor,
}

impl Secrets {
    pub(super) fn of(target: &Target) -> Self {
        let mut found = Found::default();
        match target {
            Target::Http { url, headers, oauth } => {
                found.add_url(url);
                if let Some(oauth) = oauth {
                    let secret = oauth.client_secret.expose_secret();
                    found.add("secret", [secret.into(), form_encoded(secret)]);
                }
                for (name, value) in headers {
                    found.add(name.as_str(), in_header(&String::from_utf8_lossy(value.as_bytes())));
                }
            }
            Target::Stdio { args, env, .. } => {
                found.add_arguments(args);
                env.iter().for_each(|(name, value)| found.add_setting(name, value.expose_secret()));
            }
        }
        Self {
            all: Redactor::new(found.all, MIN_SECRET_BYTES),
            credentials: Redactor::new(found.credentials, MIN_CREDENTIAL_BYTES),
            paths: Redactor::new(found.paths, MIN_CREDENTIAL_BYTES),
        }
    }

    pub(super) fn redact_result(&self, result: &mut Value) {
        self.credentials.redact_json(result);
        self.paths.redact_json(result);
    }

    pub(super) fn redact_list(&self, list: &mut Value) {
        self.credentials.redact_json(list);
        self.redact_paths_in_prose(list);
    }

    /// Leaves what a model would send back to the server.
    fn redact_paths_in_prose(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_paths_in_prose(item)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    match (key.as_str(), field) {
                        ("name" | "enum" | "const" | "default" | "nextCursor", _) => {}
                        ("properties", Value::Object(properties)) => {
                            properties.values_mut().for_each(|schema| self.redact_paths_in_prose(schema));
                        }
                        (_, field) => self.redact_paths_in_prose(field),
                    }
                }
            }
            value => self.paths.redact_json(value),
        }
    }

    pub(super) fn add_token(&self, token: &str) {
        self.all.add_token(token);
        self.credentials.add_token(token);
    }

    /// A server's words, fit for an error text. Cutting first could leave half of a secret.
    pub(super) fn quote(&self, text: &str) -> String {
        let mut text = text.trim().to_owned();
        self.all.redact(&mut text);
        if text.len() > MAX_QUOTE_BYTES {
            text.truncate(text.floor_char_boundary(MAX_QUOTE_BYTES));
            text.push('…');
        }
        text
    }
}

/// The ways in which a server might repeat some secrets. One pass finds them all, however many.
pub(super) struct Redactor {
    configured: Option<AhoCorasick>,
    /// The latest access tokens, oldest first.
    tokens: RwLock<Vec<String>>,
    min_bytes: usize,
}

impl Redactor {
    fn new(mut spellings: Vec<String>, min_bytes: usize) -> Self {
        spellings.retain(|spelling| spelling.len() >= min_bytes);
        let configured = (!spellings.is_empty()).then(|| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(spellings)
                .expect("a target is far smaller than the gigabytes at which this fails")
        });
        Self { configured, tokens: RwLock::default(), min_bytes }
    }

    pub(super) fn of_credential(credential: &str) -> Self {
        Self::new(vec![credential.into()], MIN_CREDENTIAL_BYTES)
    }

    fn add_token(&self, token: &str) {
        let mut tokens = self.tokens.write();
        tokens.extend((token.len() >= self.min_bytes).then(|| token.into()));
        if tokens.len() > MAX_TOKENS {
            tokens.remove(0);
        }
    }

    pub(super) fn occur_in(&self, text: &str) -> bool {
        self.configured.as_ref().is_some_and(|finder| finder.is_match(text))
            || self.tokens.read().iter().any(|token| text.contains(token))
    }

    pub(super) fn redact(&self, text: &mut String) {
        if !self.occur_in(text) {
            return;
        }
        for token in self.tokens.read().iter() {
            *text = text.replace(token, REDACTED);
        }
        if let Some(finder) = &self.configured {
            *text = finder.replace_all(text, &vec![REDACTED; finder.patterns_len()]);
        }
    }

    /// Redacts every string in a value. Keys stay, since they give it its shape.
    pub(super) fn redact_json(&self, value: &mut Value) {
        match value {
            _ if self.configured.is_none() && self.tokens.read().is_empty() => {}
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

#[derive(Default)]
struct Found {
    all: Vec<String>,
    credentials: Vec<String>,
    paths: Vec<String>,
}

impl Found {
    fn add(&mut self, name: &str, spellings: impl IntoIterator<Item = String>) {
        let start = self.all.len();
        self.all.extend(spellings.into_iter().filter(|value| !is_ordinary(name, value)));
        if names_a_credential(name) {
            self.credentials.extend_from_slice(&self.all[start..]);
        }
    }

    fn add_url(&mut self, url: &Url) {
        let (user, password) = (url.username(), url.password().unwrap_or_default());
        if !(user.is_empty() && password.is_empty()) {
            let basic = BASE64.encode(format!("{}:{}", decode(user), decode(password)).as_bytes());
            self.add(if password.is_empty() { "token" } else { "user" }, in_url(user));
            self.add("password", in_url(password).into_iter().chain([basic]));
        }
        self.all.extend(path_secrets(url).flat_map(in_url));
        if path_secrets(url).next().is_some() {
            let path = url.path().trim_end_matches('/');
            // A path that is too short to be told from other text is still found in its URL.
            let start = if path.len() < MIN_CREDENTIAL_BYTES {
                url.origin().ascii_serialization()
            } else {
                String::new()
            };
            self.paths.extend(in_url(&(start + path)));
        }
        for pair in url.query().unwrap_or_default().split('&') {
            match pair.split_once('=') {
                Some((name, value)) => self.add(name, in_url(value)),
                None => self.all.extend(in_url(pair)),
            }
        }
    }

    /// A value may be logged a line at a time, or be a URL whose password is repeated alone.
    fn add_setting(&mut self, name: &str, value: &str) {
        self.add(name, [value.into()]);
        if value.contains('\n') {
            // A line of a key may happen to look like a word.
            self.all.extend(value.lines().map(String::from));
            self.add(name, value.lines().map(String::from));
        }
        self.add_secrets_in(value);
    }

    /// Most arguments are paths and modes, which an error must be free to name.
    fn add_arguments(&mut self, args: &[String]) {
        let mut flag = "";
        for arg in args {
            match arg.split_once('=') {
                _ if flag.starts_with('-') && names_a_credential(flag) => self.add_setting(flag, arg),
                Some((name, value)) if names_a_credential(name) => self.add_setting(name, value),
                Some((name, value)) if name.starts_with('-') => self.add_secrets_in(value),
                _ => self.add_secrets_in(arg),
            }
            flag = if arg.contains('=') { "" } else { arg };
        }
    }

    /// A launcher such as `mcp-remote` takes a server's URL, and prints it.
    fn add_secrets_in(&mut self, text: &str) {
        let Ok(url) = Url::parse(text) else { return };
        if matches!(url.scheme(), "http" | "https") {
            self.add_url(&url);
        } else if let Some(password) = url.password() {
            self.add("password", in_url(password));
        }
    }
}

fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_NAMES.iter().any(|ending| name.ends_with(ending))
}

/// Whether a setting is plainly no secret, as `NODE_ENV=production`, `LOG_LEVEL=DEBUG` and `PORT=8080` are.
fn is_ordinary(name: &str, value: &str) -> bool {
    let (name, lower) = (name.to_ascii_lowercase(), value.to_ascii_lowercase());
    if matches!(lower.as_str(), "true" | "false" | "none" | "null") {
        return true;
    }
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase()) && reads_as_a_word(word);
    let words: Vec<_> = lower.split(['-', '_', ' ']).collect();
    let has_one_case = value.get(1..) == lower.get(1..) || value == value.to_ascii_uppercase();
    let is_plain = (has_one_case && words.len() <= MAX_PLAIN_WORDS && words.into_iter().all(is_word))
        || (value.len() <= MAX_PLAIN_DIGITS && value.bytes().all(|byte| byte.is_ascii_digit()));
    is_plain && !SECRET_NAME_PARTS.iter().any(|part| name.contains(part))
}

/// The whole value, the token after a scheme such as `Bearer`, and each value of a cookie list.
fn in_header(value: &str) -> Vec<String> {
    let token = value.split_once(' ').map(|(_scheme, token)| token);
    let cookies = value.split([';', ',']).filter_map(|pair| Some(pair.split_once('=')?.1));
    let pieces = token.into_iter().chain(cookies).map(|piece| piece.trim_matches([' ', '"']));
    pieces.chain([value]).map(String::from).collect()
}

/// A piece of a URL, both as it is sent and as a server decodes it.
fn in_url(piece: &str) -> [String; 3] {
    [piece.into(), decode(piece), decode(&piece.replace('+', " "))]
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(super) fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
