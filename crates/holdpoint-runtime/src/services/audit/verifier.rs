//! Checks a signed trail line by line, with nothing but public keys. It keeps one seal of each tenant at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fmt;

use holdpoint_core::Timestamp;

use super::signed::{Line, Lines};
use crate::base::error::Fault;
use crate::store::Store;
use crate::store::audit::{PublicKey, Seal, digest, fingerprint, payload};
use crate::store::audit_chain::{self, SignedEntry};
use crate::views::Time;

/// How many of a chain's latest seals an entry's `last_seal` is looked for among.
const REMEMBERED_SEALS: usize = 4096;

/// What a trail was found to hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrailSummary {
    pub entries: u64,
    pub erased: u64,
    /// Those that were signed only by the upgrade from format 1.
    pub migrated: u64,
    /// Those that are signed, and too new to have a seal.
    pub unsealed: u64,
    pub seals: u64,
    pub checkpoints: u64,
    /// The id and time of the newest entry.
    pub last: Option<(i64, Time)>,
}

#[derive(Debug, Default)]
pub struct Verifier {
    pub summary: TrailSummary,
    trusted: BTreeSet<PublicKey>,
    /// With the first and last entry that each has signed or sealed.
    untrusted: BTreeMap<PublicKey, (i64, i64)>,
    chains: HashMap<Option<String>, Chain>,
    /// The tenant and last entry of those that have not come by yet, by their fingerprints.
    checkpoints: HashMap<String, (Option<String>, i64)>,
    /// In a store, the entries after this one have no seal yet. In an export, all have one.
    sealed_up_to: Option<i64>,
    /// A bit for each serial number. A process counts up, so 64 entries share a word.
    serials: HashMap<(i64, i64), u64>,
    has_passed_upgrade: bool,
    problems: Vec<String>,
}

#[derive(Debug, Default)]
struct Chain {
    /// The fingerprint of its latest seal.
    seal: Option<String>,
    /// What that lists, and whether each has come by.
    listed: BTreeMap<i64, (String, bool)>,
    seal_times: VecDeque<i64>,
    /// Whether an entry has named a seal in vain. That is said once.
    has_lost_seal: bool,
}

impl Verifier {
    pub fn trust(&mut self, keys: impl IntoIterator<Item = PublicKey>) {
        self.trusted.extend(keys);
    }

    /// The trail must have this seal. Gives `false` if it is none.
    pub fn expect(&mut self, checkpoint: &str) -> bool {
        let Some((seal, _)) = Seal::open(checkpoint) else { return false };
        let last = seal.last();
        self.checkpoints.insert(fingerprint(checkpoint), (seal.tenant, last));
        true
    }

    pub fn check(&mut self, line: &Line) {
        match line {
            Line::Seal { seal } => self.check_seal(seal),
            Line::Entry(entry) => self.check_entry(entry),
        }
    }

    /// Those found since the last time.
    pub fn take_problems(&mut self) -> Vec<String> {
        std::mem::take(&mut self.problems)
    }

    /// Finds what only the end of the trail can show.
    pub fn finish(&mut self) {
        let missed: BTreeSet<_> = self.checkpoints.drain().map(|(_, missed)| missed).collect();
        for (tenant, last) in missed.into_iter().collect::<BTreeMap<_, _>>() {
            let end = self.chains.get(&tenant).map_or(0, Chain::last);
            let trail =
                tenant.map_or("the store's own trail".into(), |tenant| format!("the trail of {tenant:?}"));
            self.problems.push(if end < last {
                format!("{trail} is cut off: a checkpoint covers entry {last}, but it ends at entry {end}")
            } else {
                format!("{trail} has been rewritten: it lacks the checkpoint that covers entry {last}")
            });
        }
        self.problems.extend(self.chains.values().flat_map(Chain::missing));
        for (key, (first, last)) in std::mem::take(&mut self.untrusted) {
            self.problems.push(format!(
                "the key {key} is not trusted, and has signed or sealed entries from {first} to {last}. \
                 If it is one of your nodes' keys, name it with --key"
            ));
        }
    }

    /// Checks the trails of all tenants, while servers may be adding to them.
    pub(crate) async fn check_store(
        &mut self,
        store: &dyn Store,
        mut progress: impl FnMut(&mut Self),
    ) -> Result<(), Fault> {
        // In this order, so that no entry names a seal which is not read.
        let (last, sealed) =
            (audit_chain::last_number(store).await?, audit_chain::sealed_up_to(store).await?);
        self.sealed_up_to = Some(sealed);
        let mut lines = Lines::new(None, last.max(sealed));
        while let Some(line) = lines.next(store).await? {
            self.check(&line);
            progress(self);
        }
        self.finish();
        progress(self);
        Ok(())
    }

    fn check_seal(&mut self, jws: &str) {
        let Some((seal, key)) = Seal::open(jws) else {
            let last = self.summary.last.map_or(0, |(id, _)| id);
            return self.problems.push(format!("the seal after entry {last} has been changed"));
        };
        let (first, fingerprint) = (seal.first(), fingerprint(jws));
        self.summary.seals += 1;
        self.summary.checkpoints += u64::from(self.checkpoints.remove(&fingerprint).is_some());
        [first, seal.last()].into_iter().for_each(|id| self.note_key(key, id));
        let chain = self.chains.entry(seal.tenant).or_default();
        self.problems.extend(chain.missing());
        if seal.previous != chain.seal {
            let last = chain.last();
            self.problems.push(match &chain.seal {
                Some(_) => format!(
                    "the chain is broken between entries {last} and {first}: a seal was removed or moved"
                ),
                None => format!("the chain begins at entry {first}: the seals before that were removed"),
            });
        }
        chain.seal = Some(fingerprint);
        chain.listed = seal.entries.into_iter().map(|(id, fingerprint)| (id, (fingerprint, false))).collect();
        if chain.seal_times.len() == REMEMBERED_SEALS {
            chain.seal_times.pop_front();
        }
        chain.seal_times.push_back(seal.time.0);
    }

    fn check_entry(&mut self, entry: &SignedEntry) {
        let (id, time) = (entry.id, Timestamp(entry.number("time").unwrap_or_default()));
        let order = match self.summary.last {
            Some((last, _)) if last >= id => Err(format!("is out of order: it comes after entry {last}")),
            _ => Ok(()),
        };
        if order.is_ok() {
            self.summary.last = Some((id, Time::of(time)));
        }
        self.summary.entries += 1;
        // Each check keeps its books, whatever the others find.
        let (signature, place) = (self.check_signature(entry), self.check_place(entry));
        let checked: Result<(), String> = signature.and_then(|()| {
            let checks = [self.check_is_new(entry), self.check_content(entry), self.check_last_seal(entry)];
            [order, place].into_iter().chain(checks).collect()
        });
        self.problems.extend(checked.err().map(|problem| format!("audit entry {id} {problem}")));
    }

    fn check_signature(&mut self, entry: &SignedEntry) -> Result<(), String> {
        let key = entry.signed_by.as_deref().and_then(|key| key.parse::<PublicKey>().ok());
        let (key, signature) =
            key.zip(entry.signature.as_deref()).ok_or("is not signed: it was inserted or changed by hand")?;
        if !key.has_signed(&payload(entry.entry.iter().map(|(name, value)| (&**name, value))), signature) {
            return Err("has been changed or forged: its signature does not match".into());
        }
        self.note_key(key, entry.id);
        Ok(())
    }

    fn check_place(&mut self, entry: &SignedEntry) -> Result<(), String> {
        let own = fingerprint(entry.signature.as_deref().unwrap_or_default());
        let listed = &mut self.chains.entry(entry.text("tenant").map(String::from)).or_default().listed;
        if let Some((sealed, is_seen)) = listed.get_mut(&entry.id) {
            *is_seen = true;
            if *sealed == own {
                return Ok(());
            }
        } else if self.sealed_up_to.is_some_and(|sealed| entry.id > sealed) {
            self.summary.unsealed += 1;
            return Ok(());
        }
        Err(match listed.iter().find(|(_, (sealed, _))| *sealed == own) {
            Some((id, _)) => format!("has been moved or copied: it was sealed as entry {id}"),
            None if listed.contains_key(&entry.id) => {
                "has been replaced: another was sealed in its place".into()
            }
            None => "was inserted: no seal lists it".into(),
        })
    }

    /// A signature cannot show that its row is a copy, or that an upgrade was made to run again and sign it.
    fn check_is_new(&mut self, entry: &SignedEntry) -> Result<(), String> {
        let serial = entry.number("serial").ok_or("is not an entry")?;
        // With the day, so that two processes which count alike in different years do not collide.
        let day = entry.number("time").unwrap_or_default() / 86_400_000;
        let (word, bit) = (self.serials.entry((serial >> 6, day)).or_default(), 1 << (serial & 63));
        if std::mem::replace(word, *word | bit) & bit != 0 {
            return Err("was inserted: it is a copy of an earlier entry".into());
        }
        let is_migrated = entry.entry.get("is_migrated").is_some_and(|flag| *flag == true);
        self.summary.migrated += u64::from(is_migrated);
        self.has_passed_upgrade |= !is_migrated && entry.text("tenant").is_some();
        if is_migrated && self.has_passed_upgrade {
            return Err(
                "was inserted: it poses as one from before the upgrade, but follows newer ones".into()
            );
        }
        Ok(())
    }

    fn check_content(&mut self, entry: &SignedEntry) -> Result<(), String> {
        match (entry.text("digest"), entry.salt.as_deref(), entry.content.as_deref()) {
            (None, None, None) => Ok(()),
            (Some(signed), Some(salt), Some(content)) if digest(salt, content) == signed => Ok(()),
            (Some(_), _, None) => {
                let erasure = entry.erased_by.as_deref().filter(|erasure| erasure.erases(entry));
                if erasure.is_none_or(|erasure| self.check_signature(erasure).is_err()) {
                    return Err("has lost its content, and no erasure says why".into());
                }
                self.summary.erased += 1;
                Ok(())
            }
            _ => Err("has been changed: its content is not what was signed".into()),
        }
    }

    /// Whoever removes seals can have a server seal what is left anew, but not at the times that entries remember.
    fn check_last_seal(&mut self, entry: &SignedEntry) -> Result<(), String> {
        let Some(time) = entry.number("last_seal") else { return Ok(()) };
        let chain = self.chains.entry(entry.text("tenant").map(String::from)).or_default();
        let is_forgotten =
            chain.seal_times.len() == REMEMBERED_SEALS && Some(&time) < chain.seal_times.front();
        if is_forgotten
            || chain.seal_times.binary_search(&time).is_ok()
            || std::mem::replace(&mut chain.has_lost_seal, true)
        {
            return Ok(());
        }
        Err(format!(
            "follows a seal of {} that is gone: entries before it may have been removed",
            Time::of(Timestamp(time))
        ))
    }

    fn note_key(&mut self, key: PublicKey, id: i64) {
        if !self.trusted.contains(&key) {
            let (first, last) = self.untrusted.entry(key).or_insert((id, id));
            (*first, *last) = (id.min(*first), id.max(*last));
        }
    }
}

impl fmt::Display for TrailSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { entries, erased, migrated, unsealed, seals, checkpoints, last } = self;
        write!(f, "audit entries {entries}")?;
        last.iter().try_for_each(|(id, time)| write!(f, " (the last is {id}, of {time})"))?;
        write!(
            f,
            ", migrated {migrated}, erased {erased}, unsealed {unsealed}, seals {seals}, checkpoints {checkpoints}"
        )
    }
}

impl Chain {
    fn last(&self) -> i64 {
        self.listed.last_key_value().map_or(0, |(id, _)| *id)
    }

    fn missing(&self) -> impl Iterator<Item = String> {
        let unseen = self.listed.iter().filter(|(_, (_, is_seen))| !is_seen);
        unseen.map(|(id, _)| format!("audit entry {id} has been removed"))
    }
}
