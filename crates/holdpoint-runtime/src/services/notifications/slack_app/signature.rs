//! Checks that an HTTP request comes from Slack.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use crate::base::clock::now;
use crate::base::error::Fault;

/// How far a request's time may be from ours, so that one which was recorded is soon useless.
const TOLERANCE_SECONDS: u64 = 300;

/// What a request's headers claim.
#[derive(Debug)]
pub struct SlackSignature {
    secret: SecretString,
    timestamp: String,
    tag: Vec<u8>,
}

impl SlackSignature {
    /// Refuses what can be refused before the body is read.
    pub(super) fn read(secret: SecretString, timestamp: &str, signature: &str) -> Result<Self, Fault> {
        let tag = signature.strip_prefix("v0=").map(|hex| data_encoding::HEXLOWER.decode(hex.as_bytes()));
        let (Ok(time), Some(Ok(tag))) = (timestamp.parse::<i64>(), tag) else { return Err(unsigned()) };
        if time.abs_diff(now().seconds()) > TOLERANCE_SECONDS {
            let problem = "the request's timestamp is more than 5 minutes from this server's clock";
            return Err(Fault::Forbidden(problem.into()));
        }
        Ok(Self { secret, timestamp: timestamp.into(), tag })
    }

    pub(super) fn verify(&self, body: &[u8]) -> Result<(), Fault> {
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.expose_secret().as_bytes());
        let mac =
            mac.expect("HMAC takes a key of any length").chain_update(format!("v0:{}:", self.timestamp));
        mac.chain_update(body).verify_slice(&self.tag).map_err(|_| unsigned())
    }
}

/// The same whether or not there is a secret, since anyone can ask.
pub(super) fn unsigned() -> Fault {
    Fault::Forbidden("the request is not signed with the secret of `slack.signing_secret_env`".into())
}
