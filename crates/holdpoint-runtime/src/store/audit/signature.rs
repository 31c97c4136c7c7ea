//! Ed25519 keys, and signatures in the format of JWS (RFC 7515 and RFC 8037).

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use data_encoding::BASE64URL_NOPAD as BASE64;
use pem::{EncodeConfig, LineEnding, Pem};

/// What precedes an Ed25519 key in a `SubjectPublicKeyInfo` (RFC 8410).
const DER_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// It is spelt as the `x` of a JWK, which is also the `kid` of what it signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// Those in a text, whether as PEM blocks or one on each line.
    pub fn all_in(text: &str) -> Vec<Self> {
        let from_pem = |block: Pem| Some(Self(block.contents().strip_prefix(DER_PREFIX)?.try_into().ok()?));
        let lines = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.trim().parse().ok());
        pem::parse_many(text).unwrap_or_default().into_iter().filter_map(from_pem).chain(lines).collect()
    }

    pub(super) fn of(pair: &Ed25519KeyPair) -> Self {
        Self(pair.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    pub(super) fn to_pem(self) -> String {
        encode_pem("PUBLIC KEY", &[DER_PREFIX, &self.0].concat())
    }

    /// The first two parts of a compact JWS, which the third signs.
    pub(super) fn signing_input(self, payload: &[u8]) -> String {
        let header = format!(r#"{{"alg":"EdDSA","kid":"{self}"}}"#);
        let mut input = String::with_capacity(BASE64.encode_len(header.len() + payload.len()) + 2);
        BASE64.encode_append(header.as_bytes(), &mut input);
        input.push('.');
        BASE64.encode_append(payload, &mut input);
        input
    }

    pub(crate) fn has_signed(self, payload: &[u8], signature: &str) -> bool {
        let (key, input) = (UnparsedPublicKey::new(&ED25519, self.0), self.signing_input(payload));
        BASE64
            .decode(signature.as_bytes())
            .is_ok_and(|signature| key.verify(input.as_bytes(), &signature).is_ok())
    }
}

/// The key, payload and signature of a compact JWS that has the one header which we write. It is not verified.
pub(super) fn split(jws: &str) -> Option<(PublicKey, Vec<u8>, &str)> {
    let (input, signature) = jws.rsplit_once('.')?;
    let (header, payload) = input.split_once('.')?;
    let header: serde_json::Value = serde_json::from_slice(&BASE64.decode(header.as_bytes()).ok()?).ok()?;
    let (key, payload): (PublicKey, _) =
        (header["kid"].as_str()?.parse().ok()?, BASE64.decode(payload.as_bytes()).ok()?);
    (key.signing_input(&payload) == input).then_some((key, payload, signature))
}

pub(super) fn encode_pem(tag: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(tag, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

impl FromStr for PublicKey {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        BASE64.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or(())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        BASE64.encode_write(&self.0, f)
    }
}
