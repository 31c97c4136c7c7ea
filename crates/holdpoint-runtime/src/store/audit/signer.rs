//! Signs each entry before it is stored, so that nobody who can only write to the store can make or change one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};

use aws_lc_rs::signature::Ed25519KeyPair;
use data_encoding::BASE64URL_NOPAD as BASE64;
use holdpoint_core::Timestamp;
use parking_lot::Mutex;
use serde::Serializer as _;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::key_file::KeyFile;
use super::seal::Seal;
use super::signature::PublicKey;
use crate::store::rows::AuditRow;
use crate::store::sql::Statement;

/// The columns of `audit`, but for `number`. Those before `signed_by` are signed.
pub(crate) const COLUMNS: [&str; 26] = [
    "tenant",
    "thread",
    "position",
    "time",
    "action",
    "is_vote",
    "principal",
    "via",
    "hold",
    "kind",
    "tool",
    "rule",
    "key_id",
    "key_made_by",
    "detail",
    "call",
    "outcome",
    "attempt",
    "is_migrated",
    "digest",
    "serial",
    "last_seal",
    "signed_by",
    "signature",
    "salt",
    "content",
];

/// Few entries have more.
const PAYLOAD_BYTES: usize = 512;

/// As `(tenant, …)` and `($1, …)`.
static LISTS: LazyLock<(String, String)> = LazyLock::new(|| {
    let parameters: Vec<_> = (1..=COLUMNS.len()).map(|number| format!("${number}")).collect();
    (format!("({})", COLUMNS.join(", ")), format!("({})", parameters.join(", ")))
});

pub(crate) struct Signer {
    pair: Ed25519KeyPair,
    public: PublicKey,
    /// No two entries have the same, which shows a copy of a signed row for what it is.
    serial: AtomicI64,
    /// When this process last sealed each chain. Entries say so, which keeps anyone from having a chain sealed anew.
    ///
    /// It leaves out a chain until it has added a thread's entry to it, since `store copy` replaces one that has none.
    last_seals: Mutex<HashMap<Option<String>, Option<Timestamp>>>,
    pub(crate) new_entries: watch::Sender<()>,
    pub(crate) new_seals: watch::Sender<()>,
}

/// A value for each of [`COLUMNS`].
#[derive(Debug)]
pub(crate) struct SignedRow(pub(in crate::store) Vec<Value>);

impl Signer {
    /// Blocks while it reads the key, or makes one.
    pub(crate) fn open(file: &KeyFile) -> io::Result<Arc<Self>> {
        file.read_or_create().map(Self::new)
    }

    /// For a process that writes nothing.
    pub(crate) fn unsaved() -> Arc<Self> {
        Self::new(Ed25519KeyPair::generate().expect("the system has randomness"))
    }

    fn new(pair: Ed25519KeyPair) -> Arc<Self> {
        // Every JSON parser keeps a number of this size exact.
        let serial = AtomicI64::new(rand::random_range(0..1 << 52));
        let (last_seals, new_entries, new_seals) = Default::default();
        Arc::new(Self { public: PublicKey::of(&pair), pair, serial, last_seals, new_entries, new_seals })
    }

    pub(crate) fn public_key(&self) -> PublicKey {
        self.public
    }

    /// Gives a compact JWS.
    pub(crate) fn sign_seal(&self, seal: &Seal) -> String {
        let input = self.public.signing_input(&serde_json::to_vec(seal).expect("it has only string keys"));
        format!("{input}.{}", self.signature(&input))
    }

    /// It has been stored.
    pub(crate) fn note_seal(&self, seal: Seal) {
        self.last_seals.lock().entry(seal.tenant).and_modify(|last| *last = Some(seal.time));
        self.new_seals.send_replace(());
    }

    /// The store may have lost them through no fault of anyone's, and an entry says so.
    #[cfg(feature = "postgres")]
    pub(in crate::store) fn forget_seals(&self) {
        self.last_seals.lock().clear();
    }

    fn signature(&self, input: &str) -> String {
        BASE64.encode(self.pair.sign(input.as_bytes()).as_ref())
    }

    /// Without a tenant, the entry is in every tenant's trail.
    pub(crate) fn sign(&self, tenant: Option<&str>, row: AuditRow) -> SignedRow {
        let salt = row.content.is_some().then(|| BASE64.encode(&rand::random::<[u8; 16]>()));
        let digest = salt.as_ref().zip(row.content.as_ref()).map(|(salt, content)| digest(salt, content));
        let last_seal = match self.last_seals.lock().entry(tenant.map(String::from)) {
            Entry::Vacant(_) if row.thread.is_none() && tenant.is_some() => None,
            chain => *chain.or_default(),
        };
        let mut values = Vec::with_capacity(COLUMNS.len());
        values.extend([
            tenant.into(),
            json!(row.thread),
            row.position.into(),
            row.time.0.into(),
            row.action.into(),
            row.is_vote.into(),
            row.principal.into(),
            row.via.into(),
            json!(row.hold),
            row.topic.kind.into(),
            row.topic.tool.into(),
            row.topic.rule.into(),
            row.key_id.into(),
            row.key_made_by.into(),
            row.detail.into(),
            json!(row.call),
            json!(row.outcome),
            row.attempt.into(),
            row.is_migrated.into(),
            digest.into(),
            self.serial.fetch_add(1, Ordering::Relaxed).into(),
            json!(last_seal),
        ]);
        let input = self.public.signing_input(&payload(COLUMNS.into_iter().zip(&values)));
        let signature = self.signature(&input);
        values.extend([self.public.to_string().into(), signature.into(), salt.into(), row.content.into()]);
        self.new_entries.send_replace(());
        SignedRow(values)
    }
}

/// What an entry's signature covers: its fields that are not null, as compact JSON in the order of their names.
pub(crate) fn payload<'a>(fields: impl Iterator<Item = (&'a str, &'a Value)>) -> Vec<u8> {
    let mut sorted = Vec::with_capacity(COLUMNS.len());
    sorted.extend(fields.filter(|(_, value)| !value.is_null()));
    sorted.sort_unstable_by_key(|(name, _)| *name);
    let mut json = serde_json::Serializer::new(Vec::with_capacity(PAYLOAD_BYTES));
    json.collect_map(sorted).expect("it has only string keys");
    json.into_inner()
}

/// Once the salt is erased, nobody can test a guess at the content.
pub(crate) fn digest(salt: &str, content: &str) -> String {
    BASE64.encode(&Sha256::new_with_prefix(salt).chain_update(content).finalize())
}

impl SignedRow {
    pub(in crate::store) fn insert_sql() -> &'static str {
        static SQL: LazyLock<String> =
            LazyLock::new(|| format!("INSERT INTO audit {} VALUES {}", LISTS.0, LISTS.1));
        &SQL
    }

    /// Adds it to the trail, as one of the statements of a transaction.
    pub(crate) fn insert(self) -> Statement {
        Statement { values: self.0, ..Statement::new(Self::insert_sql()) }
    }

    /// Puts it in the place of a row of format 1.
    pub(crate) fn replace(self, number: i64) -> Statement {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!("UPDATE audit SET {} = {} WHERE number = ${}", LISTS.0, LISTS.1, COLUMNS.len() + 1)
        });
        Statement { values: self.0, ..Statement::new(&SQL) }.bind(number)
    }
}
