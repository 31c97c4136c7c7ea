//! Signs a message in the Standard Webhooks way, and posts it once.

use hmac::{Hmac, KeyInit, Mac};
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use secrecy::ExposeSecret;
use sha2::Sha256;

use super::failure::Failure;
use super::message::Message;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::outbound::client_for;
use crate::config::webhooks::Webhook;

pub(super) struct Endpoint {
    pub(super) webhook: Webhook,
    pub(super) client: Client,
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
            Err(error) => Err(Failure::of_error(error, self.webhook.timeout)),
        }
    }
}

fn sign(key: &[u8], id: &str, time: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let tag = mac.chain_update(format!("{id}.{time}.")).chain_update(body).finalize();
    format!("v1,{}", data_encoding::BASE64.encode(&tag.into_bytes()))
}
