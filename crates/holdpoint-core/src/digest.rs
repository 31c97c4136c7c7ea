//! Content addresses.

use std::str::FromStr;
use std::{fmt, io};

use data_encoding::BASE32_DNSSEC as BASE32;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::MalformedId;

/// The first 200 bits of a SHA-256 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub(crate) [u8; 25]);

impl Digest {
    /// Hashes exactly these bytes.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Hasher(Sha256::new_with_prefix(bytes)).finish()
    }

    /// Hashes a JSON value, whatever the order of its keys.
    pub fn of_json(mut value: Value) -> Self {
        value.sort_all_objects();
        Self::of_serialized(&value).expect("a value has only string keys")
    }

    /// Hashes JSON as it is written, without keeping it.
    pub fn of_serialized(value: &impl Serialize) -> Result<Self, serde_json::Error> {
        let mut hasher = Hasher(Sha256::new());
        serde_json::to_writer(&mut hasher, value)?;
        Ok(hasher.finish())
    }
}

struct Hasher(Sha256);

impl Hasher {
    fn finish(self) -> Digest {
        let hash = self.0.finalize();
        Digest(std::array::from_fn(|index| hash[index]))
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        BASE32.encode_write(&self.0, f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        crate::id::decode(text).map(Self).ok_or(MalformedId)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(|_| serde::de::Error::custom("not a digest"))
    }
}
