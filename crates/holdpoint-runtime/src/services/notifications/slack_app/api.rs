//! Calls a method of Slack's Web API, once.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::services::notifications::failure::{Cause, Failure};

const MAX_REPLY_BYTES: usize = 1 << 20;

/// Slack takes one message a second in each channel.
pub(in crate::services::notifications) const SLACK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Api<'a> {
    pub(super) client: &'a Client,
    pub(super) url: &'a Url,
    pub(super) token: &'a SecretString,
    pub(super) timeout: Duration,
}

impl Api<'_> {
    pub(super) async fn call(&self, method: &str, arguments: &Value) -> Result<Value, Failure> {
        let request = self.request(method).header(CONTENT_TYPE, "application/json; charset=utf-8");
        self.send(method, request.body(arguments.to_string())).await
    }

    /// For the methods that take no JSON.
    pub(super) async fn call_with_form(&self, method: &str, form: &[(&str, &str)]) -> Result<Value, Failure> {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = self.request(method).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        self.send(method, request.body(body)).await
    }

    fn request(&self, method: &str) -> RequestBuilder {
        let url = format!("{}/{method}", self.url.as_str().trim_end_matches('/'));
        self.client.post(url).bearer_auth(self.token.expose_secret()).timeout(self.timeout)
    }

    async fn send(&self, method: &str, request: RequestBuilder) -> Result<Value, Failure> {
        let broken = |error| Failure::of_error(error, self.timeout);
        let (mut reply, mut body) = (request.send().await.map_err(broken)?, Vec::new());
        if !reply.status().is_success() {
            return Err(Failure::of_reply(&reply));
        }
        while let Some(chunk) = reply.chunk().await.map_err(broken)?.filter(|_| body.len() < MAX_REPLY_BYTES)
        {
            body.extend_from_slice(&chunk);
        }
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if answer["ok"] == true {
            return Ok(answer);
        }
        let Some(code) = code_in(&answer["error"]) else {
            return Err(Failure::new(format!("the answer to `{method}` is not one of Slack's")));
        };
        let is_rate_limit = matches!(code, "ratelimited" | "rate_limited");
        let cause = if is_rate_limit { Cause::RateLimit } else { Cause::Slack(code.into()) };
        Err(Failure { cause, ..Failure::new(format!("Slack refused `{method}`: {code}{}", advice(code))) })
    }
}

/// One of Slack's codes. Anything else in a reply may echo the request, and so stays out of the log.
pub(super) fn code_in(field: &Value) -> Option<&str> {
    field
        .as_str()
        .filter(|code| code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'))
}

pub(super) fn advice(code: &str) -> &'static str {
    match code {
        "not_in_channel" | "channel_not_found" => "; check the channel's id, and invite the app to it",
        "invalid_auth" | "token_revoked" | "account_inactive" => "; check the tokens in `[slack]`",
        "missing_scope" => "; give the app the scopes of its manifest, and install it again",
        "too_many_websockets" => "; an app may have 10 sockets, so give each deployment its own",
        "link_disabled" => "; turn Socket Mode on in the app's settings",
        _ => "",
    }
}
