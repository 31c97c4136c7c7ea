//! Signs a message in the Standard Webhooks way, and posts it once.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode};
use secrecy::ExposeSecret;
use sha2::Sha256;

use super::message::Message;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::outbound::{client_for, root_cause};
use crate::config::webhooks::Webhook;

/// The longest wait that an endpoint can ask for.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

pub(super) struct Endpoint {
    pub(super) webhook: Webhook,
    client: Client,
}

/// Why an attempt failed. It quotes neither the URL nor the reply, which may echo the URL.
pub(super) struct Failure {
    pub(super) problem: String,
    /// The wait that the endpoint asked for.
    pub(super) retry_after: Duration,
    /// Whether the endpoint said that it is gone for good.
    pub(super) is_final: bool,
}

impl Endpoint {
    pub(super) fn new(webhook: Webhook) -> Result<Self, Fault> {
        let builder = client_for(&webhook.url).timeout(webhook.timeout);
        let unusable =
            |error| Fault::Invalid(format!("the webhook {:?} has no HTTP client: {error}", webhook.name));
        Ok(Self { client: builder.build().map_err(unusable)?, webhook })
    }

    pub(super) async fn send(&self, Message { id, body }: Message) -> Result<(), Failure> {
        let time = now().seconds();
        let mut request = self.client.post(self.webhook.url.clone()).header(CONTENT_TYPE, "application/json");
        if !self.webhook.keys.is_empty() {
            let signatures = self.webhook.keys.iter().map(|key| sign(key.expose_secret(), &id, time, &body));
            request = request.header("webhook-signature", signatures.collect::<Vec<_>>().join(" "));
        }
        match request.header("webhook-id", id).header("webhook-timestamp", time).body(body).send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(Failure::of_reply(&reply)),
            Err(error) if error.is_timeout() => {
                Err(Failure::new(format!("the endpoint did not answer within {:?}", self.webhook.timeout)))
            }
            Err(error) => {
                let cause = root_cause(&error.without_url());
                Err(Failure::new(format!("the endpoint could not be reached: {cause}")))
            }
        }
    }
}

fn sign(key: &[u8], id: &str, time: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let tag = mac.chain_update(format!("{id}.{time}.")).chain_update(body).finalize();
    format!("v1,{}", data_encoding::BASE64.encode(&tag.into_bytes()))
}

impl Failure {
    pub(super) fn new(problem: String) -> Self {
        Self { problem, retry_after: Duration::ZERO, is_final: false }
    }

    fn of_reply(reply: &Response) -> Self {
        let status = reply.status();
        let advice = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        let seconds = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Self {
            problem: format!("the endpoint answered {status}{advice}"),
            retry_after: Duration::from_secs(seconds.unwrap_or_default()).min(MAX_RETRY_AFTER),
            is_final: status == StatusCode::GONE,
        }
    }
}
