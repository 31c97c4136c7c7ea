//! Identifiers that we mint, and how they and digests are spelled.
//!
//! Every id inside a thread begins with that thread's id. So an id alone leads to its log, from any
//! process and with no index to keep.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_DNSSEC as BASE32;
use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::digest::Digest;

/// Milliseconds since the Unix epoch. The core is told the time and never reads a clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// This much later.
    pub fn after(self, duration: std::time::Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    /// Whole seconds since the epoch.
    pub fn seconds(self) -> i64 {
        self.0 / 1000
    }
}

/// A place in a log: the number of records before it.
pub type Position = u64;

/// A source of random bytes. The runtime's is cryptographic, since hold ids must be unguessable.
pub trait Entropy {
    /// Fills `bytes` with random data.
    fn fill(&mut self, bytes: &mut [u8]);
}

/// The text is not an id of the expected kind.
#[derive(Debug, thiserror::Error)]
#[error("not an id that Holdpoint issued")]
pub struct MalformedId;

/// Names a thread: 48 bits of time, which keep a store's indexes appending, then 72 random bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId([u8; 15]);

impl ThreadId {
    /// Makes a new id.
    pub fn mint(now: Timestamp, entropy: &mut dyn Entropy) -> Self {
        let mut bytes = [0; 15];
        bytes[..6].copy_from_slice(&now.0.to_be_bytes()[2..]);
        entropy.fill(&mut bytes[6..]);
        Self(bytes)
    }
}

macro_rules! spelling {
    ($name:ident, $prefix:literal, $problem:expr) => {
        impl $name {
            /// Spells the id with a protocol's own prefix, such as `mcpr_`.
            pub fn with_prefix(self, prefix: &str) -> String {
                let mut text = String::with_capacity(prefix.len() + BASE32.encode_len(self.0.len()));
                text.push_str(prefix);
                BASE32.encode_append(&self.0, &mut text);
                text
            }

            /// Reads what [`Self::with_prefix`] wrote.
            pub fn parse_with_prefix(text: &str, prefix: &str) -> Option<Self> {
                decode(text.strip_prefix(prefix)?).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(spell($prefix, &self.0, &mut [0; MAX_SPELLED_BYTES]))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = MalformedId;

            fn from_str(text: &str) -> Result<Self, MalformedId> {
                Self::parse_with_prefix(text, $prefix).ok_or(MalformedId)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(spell($prefix, &self.0, &mut [0; MAX_SPELLED_BYTES]))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer
                    .deserialize_str(Spelled(|text: &str| text.parse().map_err(|_| $problem.to_string())))
            }
        }
    };
}

macro_rules! id_in_thread {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; 25]);

        impl $name {
            /// Makes a new id: the thread's, then 80 random bits.
            pub fn mint(thread: ThreadId, entropy: &mut dyn Entropy) -> Self {
                let mut bytes = [0; 25];
                bytes[..15].copy_from_slice(&thread.0);
                entropy.fill(&mut bytes[15..]);
                Self(bytes)
            }

            /// The thread whose log issued this id.
            pub fn thread(self) -> ThreadId {
                ThreadId(std::array::from_fn(|index| self.0[index]))
            }
        }

        spelling!($name, $prefix, MalformedId);
    };
}

spelling!(Digest, "", "not a digest");
spelling!(ThreadId, "thread_", MalformedId);
id_in_thread!(
    /// Names one occurrence of a tool call. The provider's id is only data.
    CallId,
    "call_"
);
id_in_thread!(
    /// Names a hold, and is enough to answer it.
    HoldId,
    "hold_"
);
id_in_thread!(
    /// Names one reply of a model.
    ReplyId,
    "msg_"
);
id_in_thread!(
    /// Names a run.
    RunId,
    "run_"
);

impl CallId {
    /// An id for a call in history that a client brought along. It is the same each time that history is
    /// sent, so a provider's cache still applies, and it leads to no thread.
    pub fn foreign(ordinal: usize, client_id: &str) -> Self {
        Self(Digest::of_bytes(format!("{ordinal} {client_id}").as_bytes()).0)
    }
}

const MAX_SPELLED_BYTES: usize = 48;

/// A turn spells and reads hundreds of ids, so neither takes memory from the heap.
fn spell<'a>(prefix: &str, bytes: &[u8], buffer: &'a mut [u8; MAX_SPELLED_BYTES]) -> &'a str {
    let text = &mut buffer[..prefix.len() + BASE32.encode_len(bytes.len())];
    let (start, rest) = text.split_at_mut(prefix.len());
    start.copy_from_slice(prefix.as_bytes());
    BASE32.encode_mut(bytes, rest);
    str::from_utf8(text).expect("it is ASCII")
}

struct Spelled<F>(F);

impl<T, F: FnOnce(&str) -> Result<T, String>> Visitor<'_> for Spelled<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (BASE32.decode_len(text.len()) == Ok(N)).then_some(())?;
    BASE32.decode_mut(text.as_bytes(), &mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Constant(u8);

    impl Entropy for Constant {
        fn fill(&mut self, bytes: &mut [u8]) {
            bytes.fill(self.0);
        }
    }

    #[test]
    fn an_id_leads_to_its_thread_under_any_prefix() {
        let thread = ThreadId::mint(Timestamp(1_798_192_503_000), &mut Constant(7));
        let hold = HoldId::mint(thread, &mut Constant(9));
        let parsed = HoldId::parse_with_prefix(&hold.with_prefix("mcpr_"), "mcpr_").unwrap();
        assert_eq!((parsed, parsed.thread()), (hold, thread));
        assert!(hold.to_string().strip_prefix("hold_").unwrap().chars().all(|c| c.is_ascii_alphanumeric()));
    }

    #[test]
    fn thread_ids_sort_by_time_as_text() {
        let earlier = ThreadId::mint(Timestamp(1_000), &mut Constant(255));
        let later = ThreadId::mint(Timestamp(1_001), &mut Constant(0));
        assert!(earlier.to_string() < later.to_string());
    }

    #[test]
    fn malformed_ids_are_refused() {
        let right_length = "é".repeat(20);
        for text in
            ["", "hold_", "hold_abc", &format!("hold_{right_length}"), &format!("call_{}", "0".repeat(40))]
        {
            assert!(text.parse::<HoldId>().is_err(), "{text}");
        }
    }
}
