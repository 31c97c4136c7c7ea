//! A seal fixes which entries a tenant's trail has, and in what order. Each names the one before it.

use data_encoding::BASE64URL_NOPAD as BASE64;
use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::signature::{self, PublicKey};

/// The payload of a JWS.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Seal {
    /// The entries about the whole store have a chain of their own, with none.
    pub(crate) tenant: Option<String>,
    /// It is later than that of the seal before.
    pub(crate) time: Timestamp,
    /// The [`fingerprint`] of the seal before.
    pub(crate) previous: Option<String>,
    /// Each one's id, and the [`fingerprint`] of its signature.
    pub(crate) entries: Vec<(i64, String)>,
}

impl Seal {
    /// Gives `None` unless the key that it names has signed it.
    pub(crate) fn open(jws: &str) -> Option<(Self, PublicKey)> {
        let (key, payload, signature) = signature::split(jws)?;
        key.has_signed(&payload, signature).then_some((serde_json::from_slice(&payload).ok()?, key))
    }

    pub(crate) fn first(&self) -> i64 {
        self.entries.first().map_or(0, |(id, _)| *id)
    }

    pub(crate) fn last(&self) -> i64 {
        self.entries.last().map_or(0, |(id, _)| *id)
    }
}

pub(crate) fn fingerprint(text: &str) -> String {
    BASE64.encode(&Sha256::digest(text))
}
