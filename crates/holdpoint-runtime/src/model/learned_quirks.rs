//! The quirks that a provider's models have shown by refusing a request.

use std::num::NonZeroUsize;

use holdpoint_core::{Digest, OutputFormat};
use lru::LruCache;
use parking_lot::Mutex;

use super::quirks::QuirkExtent;
use crate::config::Quirk;

/// Clients choose models and schemas, so what is kept for each needs a bound.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).expect("it is not zero");

/// A model, and the format that a quirk is confined to.
type Key = (String, Option<Digest>);

pub(super) struct LearnedQuirks(Mutex<LruCache<Key, Vec<Quirk>>>);

impl LearnedQuirks {
    pub(super) fn new() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED)))
    }

    pub(super) fn of(&self, model: &str, format: Option<&OutputFormat>) -> Vec<Quirk> {
        let keys = [Some(key(model, None)), format.map(|format| key(model, Some(format)))];
        let mut learned = self.0.lock();
        keys.iter().flatten().filter_map(|key| learned.get(key).cloned()).flatten().collect()
    }

    pub(super) fn add(
        &self,
        model: &str,
        format: Option<&OutputFormat>,
        amendments: &[(Quirk, QuirkExtent)],
    ) {
        for &(quirk, extent) in amendments {
            let key = match extent {
                QuirkExtent::Model => key(model, None),
                QuirkExtent::Format => key(model, format),
                QuirkExtent::History => continue,
            };
            let mut learned = self.0.lock();
            let quirks = learned.get_or_insert_mut(key, Vec::new);
            if !quirks.contains(&quirk) {
                quirks.push(quirk);
            }
        }
    }
}

fn key(model: &str, format: Option<&OutputFormat>) -> Key {
    (model.into(), format.and_then(|format| Digest::of_serialized(format).ok()))
}
