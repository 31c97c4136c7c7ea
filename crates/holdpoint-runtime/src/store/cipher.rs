//! Encrypts the secrets that must outlive a process, with AES-256-GCM.
//!
//! Its keys are derived from those in the audit key's file, so an operator has one secret to keep and to share.

use std::io;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use aws_lc_rs::signature::Ed25519KeyPair;
use data_encoding::BASE64;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::audit::KeyFile;

const PURPOSE: &[u8] = b"holdpoint stored secrets 1";

/// The first key encrypts, and any decrypts.
pub(crate) struct Cipher(Vec<LessSafeKey>);

impl Cipher {
    pub(crate) fn read(file: &KeyFile) -> io::Result<Self> {
        Self::of(&file.read_all()?).map_err(io::Error::other)
    }

    fn of(pairs: &[Ed25519KeyPair]) -> Result<Self, Unspecified> {
        let derive = |pair: &Ed25519KeyPair| {
            let secret = Salt::new(HKDF_SHA256, &[]).extract(pair.to_pkcs8v1()?.as_ref());
            Ok(LessSafeKey::new(UnboundKey::from(secret.expand(&[PURPOSE], &AES_256_GCM)?)))
        };
        pairs.iter().map(derive).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn has_old_keys(&self) -> bool {
        self.0.len() > 1
    }

    /// `context` says what the value is for. It cannot be decrypted for anything else, as in another row.
    pub(crate) fn encrypt(&self, context: &str, value: &impl Serialize) -> String {
        let (nonce, mut bytes) =
            (rand::random::<[u8; NONCE_LEN]>(), serde_json::json!(value).to_string().into_bytes());
        self.0[0]
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut bytes)
            .expect("a secret is far smaller than the gigabytes at which this fails");
        BASE64.encode(&[&nonce[..], &bytes].concat())
    }

    /// Gives `None` if it was encrypted under another key or for another context, or has been changed.
    pub(crate) fn decrypt<T: DeserializeOwned>(&self, context: &str, text: &str) -> Option<T> {
        let bytes = BASE64.decode(text.as_bytes()).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk()?;
        self.0.iter().find_map(|key| {
            let (nonce, mut sealed) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
            serde_json::from_slice(key.open_in_place(nonce, Aad::from(context), &mut sealed).ok()?).ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cipher(seeds: &[u8]) -> Cipher {
        let pair = |seed: &u8| Ed25519KeyPair::from_seed_unchecked(&[*seed; 32]).unwrap();
        Cipher::of(&seeds.iter().map(pair).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_secret_comes_back_only_whole_under_its_key_and_for_its_context() {
        let text = cipher(&[1]).encrypt("bank", &"token");
        let decrypt = |seeds, context, text| cipher(seeds).decrypt::<String>(context, text);

        assert_eq!(decrypt(&[1], "bank", &text).as_deref(), Some("token"));
        assert_eq!(decrypt(&[2, 1], "bank", &text).as_deref(), Some("token"));
        assert_eq!(decrypt(&[2], "bank", &text), None);
        assert_eq!(decrypt(&[1], "shop", &text), None);
        for damaged in [&text[4..], &text[..8], "", "!"] {
            assert_eq!(decrypt(&[1], "bank", damaged), None);
        }
        assert_ne!(text, cipher(&[1]).encrypt("bank", &"token"));
    }
}
