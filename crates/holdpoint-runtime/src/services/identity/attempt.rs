//! The secrets of one sign-in through an OIDC provider.

use data_encoding::BASE64URL_NOPAD;
use sha2::{Digest, Sha256};

use super::keys::random_text;

/// All its values follow from one seed, which the browser keeps, so any process can finish the sign-in.
#[expect(missing_debug_implementations, reason = "it is a secret")]
pub struct Attempt {
    /// Known only to the browser that began it.
    pub seed: String,
}

impl Attempt {
    pub fn begin() -> Self {
        Self { seed: random_text::<25>() }
    }

    /// Ties the provider's answer to this browser.
    pub fn state(&self) -> String {
        self.derive("state")
    }

    /// Ties the ID token to this attempt.
    pub fn nonce(&self) -> String {
        self.derive("nonce")
    }

    /// PKCE's `code_verifier`.
    pub fn verifier(&self) -> String {
        self.derive("verifier")
    }

    /// PKCE's `code_challenge`, by the method `S256`.
    pub fn challenge(&self) -> String {
        hash(&self.verifier())
    }

    fn derive(&self, purpose: &str) -> String {
        hash(&format!("{purpose} {}", self.seed))
    }
}

fn hash(text: &str) -> String {
    BASE64URL_NOPAD.encode(&Sha256::digest(text))
}
