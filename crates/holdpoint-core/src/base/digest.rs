//! Content addresses.

use digest_io::IoWrapper;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest as _, Sha256};

/// The first 200 bits of a SHA-256 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub(super) [u8; 25]);

impl Digest {
    /// Hashes exactly these bytes.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    /// Hashes a JSON value, whatever the order of its keys.
    pub fn of_json(mut value: Value) -> Self {
        value.sort_all_objects();
        Self::of_serialized(&value).expect("a value has only string keys")
    }

    /// Hashes JSON as it is written, without keeping it.
    pub fn of_serialized(value: &impl Serialize) -> Result<Self, serde_json::Error> {
        let mut hasher = IoWrapper(Sha256::new());
        serde_json::to_writer(&mut hasher, value)?;
        Ok(Self::finish(hasher.0))
    }

    fn finish(hasher: Sha256) -> Self {
        let hash = hasher.finalize();
        Self(std::array::from_fn(|index| hash[index]))
    }
}
