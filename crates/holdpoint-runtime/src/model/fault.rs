//! Why one attempt at a reply failed, and what may be said about it.

use std::fmt::Display;
use std::time::Duration;

use holdpoint_core::{FailureKind, ModelFailure, path_secrets};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::overflow;
use crate::base::outbound::root_cause;
use crate::config::ProviderSettings;

const MAX_MESSAGE_CHARS: usize = 600;

/// Anything shorter is no secret, and hiding it would garble every message.
const MIN_SECRET_LEN: usize = 4;

/// The codes of OpenAI and Azure that no retry gets past, and that a client is given as they are.
const CODES: [(FailureKind, &[&str]); 3] = [
    (FailureKind::SafetyStop, &["misalignment_policy_violation", "bio_policy", "cyber_policy"]),
    (
        FailureKind::Filtered,
        &["content_filter", "content_policy_violation", "image_content_policy_violation"],
    ),
    (
        FailureKind::Rejected,
        &[
            "data_residency_mismatch",
            "empty_image_file",
            "failed_to_download_image",
            "image_file_not_found",
            "image_file_too_large",
            "image_parse_error",
            "image_too_large",
            "image_too_small",
            "invalid_base64_image",
            "invalid_image",
            "invalid_image_format",
            "invalid_image_mode",
            "invalid_image_url",
            "invalid_prompt",
            "unsupported_image_media_type",
        ],
    ),
];

/// Groq's codes for a reply that its model got wrong. They come with a 400, but the next reply may be right.
const FAILED_GENERATION: [&str; 3] = ["json_validate_failed", "output_parse_failed", "tool_use_failed"];

/// A failed attempt. Its message may quote the provider, so it leaves only through a [`Redactor`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Fault {
    pub(super) kind: FailureKind,
    /// As in [`ModelFailure::window`].
    pub(super) window: Option<u32>,
    /// What the provider did, as the rest of a sentence that starts with its name.
    pub(super) message: String,
    /// The least wait before another attempt, or `None` if one would fail in the same way.
    pub(super) retry_after: Option<Duration>,
    /// The provider's code, if it is one that clients know.
    pub(super) code: Option<&'static str>,
    /// The provider's code, whatever it is.
    pub(super) own_code: Option<Box<str>>,
    /// The path of the request's field that the provider blames.
    pub(super) param: Option<Box<str>>,
}

impl Fault {
    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..Self::lasting(message) }
    }

    pub(super) fn lasting(message: impl Into<String>) -> Self {
        let (kind, message) = (FailureKind::Unavailable, message.into());
        Self { kind, message, window: None, retry_after: None, code: None, own_code: None, param: None }
    }

    pub(super) fn too_large(what: &str, limit: usize) -> Self {
        Self::lasting(format!("sent {what} of more than {} MiB", limit >> 20))
    }

    pub(super) fn unreadable(problem: impl Display) -> Self {
        Self::transient(format!("sent a reply that cannot be read: {problem}"))
    }

    pub(super) fn gave_up(reason: &str) -> Self {
        Self::transient(format!("gave up in mid-reply, with the reason `{reason}`"))
    }

    pub(super) fn unless_whole(has_begun: bool, has_ended: bool) -> Result<(), Self> {
        match (has_begun, has_ended) {
            (false, _) => Err(Self::transient("sent no reply, so check its `api`")),
            (true, false) => Err(Self::transient("ended its stream in mid-reply")),
            (true, true) => Ok(()),
        }
    }

    /// A failure of the connection, by its deepest cause: the outer ones only repeat the URL.
    pub(super) fn of_connection(what: &str, error: reqwest::Error) -> Self {
        Self::transient(format!("{what}: {}", root_cause(&error.without_url())))
    }

    pub(super) fn of_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let error =
            serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).trim().into());
        let mut fault =
            Self::of_status(status, &format!("answered {status}"), &explanation(&error)).by_code(&error);
        if headers.get("x-should-retry").is_some_and(|value| value == "false") {
            fault.retry_after = None;
        }
        fault.retry_after = fault.retry_after.map(|wait| requested_wait(headers).unwrap_or(wait));
        fault
    }

    /// An error object that came under a status of success.
    pub(super) fn of_error(error: &Value) -> Self {
        let error = error.get("error").filter(|inner| inner.is_object()).unwrap_or(error);
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let named =
            [&error["code"], &error["type"]].into_iter().find_map(|name| status_named(name.as_str()?));
        let status = code.or(named).and_then(|code| StatusCode::from_u16(code).ok());
        let status = status.filter(StatusCode::is_client_error).unwrap_or(StatusCode::BAD_GATEWAY);
        Self::of_status(status, "reported an error", &explanation(error)).by_code(error)
    }

    /// A code that says whether the request itself is refused outranks the status that it came with.
    fn by_code(self, error: &Value) -> Self {
        let error = error.get("error").filter(|inner| inner.is_object()).unwrap_or(error);
        if let Some(overflow) = overflow::read(error, &self.message, self.kind == FailureKind::Rejected) {
            let (kind, code) = (FailureKind::Rejected, Some(ModelFailure::OVERFLOW));
            return Self { kind, code, window: overflow.window, retry_after: None, ..self };
        }
        let is_given = |code: &&str| error["code"] == *code || error["type"] == *code;
        let known =
            CODES.iter().find_map(|(kind, codes)| Some((*kind, codes.iter().copied().find(is_given)?)));
        match known {
            Some((kind, code)) => Self { kind, code: Some(code), retry_after: None, ..self },
            None if is_given(&"insufficient_quota") => Self::lasting(self.message),
            None if FAILED_GENERATION.iter().any(is_given) => Self::transient(self.message),
            None => {
                let field = |name| error[name].as_str().filter(|text| !text.is_empty()).map(Box::from);
                Self { own_code: field("code"), param: field("param"), ..self }
            }
        }
    }

    fn of_status(status: StatusCode, what: &str, detail: &str) -> Self {
        let detail = match status.as_u16() {
            300..=399 => "redirects are not followed, so correct its `base_url`",
            // Providers quote a part of the key here, which no search for the whole would find.
            401 => "check its API key",
            _ => detail,
        };
        let message = if detail.is_empty() { what.to_owned() } else { format!("{what}: {detail}") };
        match status.as_u16() {
            429 => Self { kind: FailureKind::RateLimited, ..Self::transient(message) },
            // What some builds of llama.cpp answer when a chat template refuses a history, or a schema has no grammar.
            500 if detail.contains("Jinja Exception") || detail.contains("schema conversion failed") => {
                Self { kind: FailureKind::Rejected, ..Self::lasting(message) }
            }
            413 => Self {
                kind: FailureKind::Rejected,
                code: Some(ModelFailure::OVERFLOW),
                ..Self::lasting(message)
            },
            408 | 409 | 500.. => Self::transient(message),
            ..=399 | 401..=403 | 407 => Self::lasting(message),
            _ => Self { kind: FailureKind::Rejected, ..Self::lasting(message) },
        }
    }
}

/// The status that one of Anthropic's or OpenAI's errors would have had outside a stream.
fn status_named(name: &str) -> Option<u16> {
    match name {
        "invalid_request_error" => Some(400),
        "authentication_error" => Some(401),
        "billing_error" => Some(402),
        "permission_error" => Some(403),
        "not_found_error" => Some(404),
        "rate_limit_error" | "rate_limit_exceeded" => Some(429),
        _ => None,
    }
}

/// The words in an error body, wherever this provider puts them.
fn explanation(error: &Value) -> String {
    let inner =
        [&error["error"], &error["message"], &error["detail"]].into_iter().find(|inner| !inner.is_null());
    // A gateway's own message says only that the provider behind it failed.
    match (error, inner, error["metadata"]["raw"].as_str()) {
        (Value::String(detail), ..) => detail.clone(),
        (Value::Array(errors), ..) => errors.iter().map(explanation).collect::<Vec<_>>().join("; "),
        (_, Some(inner), Some(upstream)) => format!("{}: {upstream}", explanation(inner)),
        (_, Some(inner), None) => explanation(inner),
        (_, None, _) => error.to_string(),
    }
}

fn requested_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_date = || {
        let date = DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        Some((date.as_second() - Timestamp::now().as_second()) as f64)
    };
    let seconds = number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number("retry-after"));
    Duration::try_from_secs_f64(seconds.or_else(until_date)?).ok()
}

/// Makes a provider's words fit to be stored and shown.
pub(super) struct Redactor {
    secrets: Vec<SecretString>,
}

impl Redactor {
    pub(super) fn new(settings: &ProviderSettings) -> Self {
        let url = &settings.base_url;
        let query = url.query().unwrap_or_default().split('&');
        let in_url = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let mut secrets: Vec<String> = in_url
            .chain([url.username()])
            .chain(url.password())
            .chain(path_secrets(url))
            .flat_map(|text| [text.to_owned(), percent_decode_str(text).decode_utf8_lossy().into_owned()])
            .chain(settings.api_key.iter().map(|key| key.expose_secret().trim().to_owned()))
            .filter(|secret| secret.len() >= MIN_SECRET_LEN)
            .collect();
        // One secret may hold another, and must not be left half hidden.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets: secrets.into_iter().map(SecretString::from).collect() }
    }

    /// The text as one line of bounded length, without secrets.
    pub(super) fn clean(&self, text: String) -> String {
        let text =
            self.secrets.iter().fold(text, |text, secret| text.replace(secret.expose_secret(), "[hidden]"));
        let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
        let mut line: String = characters.by_ref().take(MAX_MESSAGE_CHARS).collect();
        line.extend(characters.next().map(|_| '…'));
        line
    }
}
