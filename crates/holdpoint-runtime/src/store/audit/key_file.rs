//! The file that holds a node's signing key, and the one beside it that holds public keys. Both are PEM.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use aws_lc_rs::signature::Ed25519KeyPair;

use super::signature::{PublicKey, encode_pem};
use crate::base::error::Fault;
use crate::config::StoreLocation;

#[derive(Clone, Debug)]
pub(crate) struct KeyFile(PathBuf);

impl KeyFile {
    /// The file that the operator chose, or else one beside a SQLite store, or else the user's own.
    pub(crate) fn of(store: &StoreLocation, chosen: Option<&Path>) -> Self {
        Self(match (chosen, store.file()) {
            (Some(chosen), _) => chosen.into(),
            // The real path, so that a link to the store leads to the same key.
            (None, Some(file)) => {
                file.canonicalize().unwrap_or(file.into()).with_added_extension("audit-key")
            }
            (None, None) => {
                let state =
                    std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
                let in_home = || std::env::home_dir().unwrap_or_default().join(".local/state");
                state.unwrap_or_else(in_home).join("holdpoint/audit-key")
            }
        })
    }

    /// It keeps the public half of every key that was made here, so that a lost key's entries still verify.
    fn public_file(&self) -> PathBuf {
        self.0.with_added_extension("pub")
    }

    /// Those in the public file, and the private key's own if this user may read that.
    pub(crate) fn public_keys(&self) -> Result<BTreeSet<PublicKey>, Fault> {
        let listed = match fs::read_to_string(self.public_file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| self.fault(&error))?,
        };
        Ok(PublicKey::all_in(&listed)
            .into_iter()
            .chain(self.read().ok().as_ref().map(PublicKey::of))
            .collect())
    }

    /// Has a copy of a store trust the keys of its original.
    pub(crate) fn trust_as(&self, original: &Self) -> Result<(), Fault> {
        let blocks: String =
            original.public_keys()?.difference(&self.public_keys()?).map(|key| key.to_pem()).collect();
        if blocks.is_empty() {
            return Ok(());
        }
        self.create_folder().and_then(|_| self.append_public(&blocks)).map_err(|error| self.fault(&error))
    }

    fn fault(&self, error: &io::Error) -> Fault {
        Fault::Misconfigured(format!(
            "the file of public audit keys, {}: {error}",
            self.public_file().display()
        ))
    }

    fn create_folder(&self) -> io::Result<PathBuf> {
        let folder = std::path::absolute(&self.0)?.with_file_name("");
        fs::create_dir_all(&folder).map(|()| folder)
    }

    pub(super) fn read_or_create(&self) -> io::Result<Ed25519KeyPair> {
        let pair = match self.read() {
            Err(error) if error.kind() == ErrorKind::NotFound => self.create().and_then(|()| self.read()),
            read => read,
        };
        pair.map_err(|error| {
            let fix = "`server.audit_key_file` or HOLDPOINT_AUDIT_KEY_FILE chooses another file";
            io::Error::other(format!("its audit key, {}: {error}; {fix}", self.0.display()))
        })
    }

    fn read(&self) -> io::Result<Ed25519KeyPair> {
        Ok(self.read_all()?.swap_remove(0))
    }

    /// The key in use, and then any others, which only decrypt.
    pub(in crate::store) fn read_all(&self) -> io::Result<Vec<Ed25519KeyPair>> {
        let blocks = pem::parse_many(fs::read(&self.0)?).unwrap_or_default();
        let pairs =
            blocks.iter().map(|block| Ed25519KeyPair::from_pkcs8_maybe_unchecked(block.contents()).ok());
        let mut pairs = pairs.peekable();
        match pairs.peek() {
            Some(Some(_)) => Ok(pairs.flatten().collect()),
            _ => Err(io::Error::other("it is not an Ed25519 private key in PEM form")),
        }
    }

    /// Of several processes that start together, one's key is kept.
    fn create(&self) -> io::Result<()> {
        let (path, folder) = (&self.0, self.create_folder()?);
        // The library's own generator first gathers CPU jitter, which would double the time of a first start.
        let pair =
            Ed25519KeyPair::from_seed_unchecked(&rand::random::<[u8; 32]>()).map_err(io::Error::other)?;
        // Only its owner can read a temporary file.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(
            encode_pem("PRIVATE KEY", pair.to_pkcs8v1().map_err(io::Error::other)?.as_ref()).as_bytes(),
        )?;
        file.as_file().sync_all()?;
        self.append_public(&PublicKey::of(&pair).to_pem())?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error),
            Err(_) => {}
            Ok(_) => tracing::info!(file = %path.display(), "a key was made to sign the audit trail"),
        }
        if cfg!(unix) { fs::File::open(folder)?.sync_all() } else { Ok(()) }
    }

    fn append_public(&self, blocks: &str) -> io::Result<()> {
        let mut file = OpenOptions::new().append(true).create(true).open(self.public_file())?;
        file.write_all(blocks.as_bytes())?;
        file.sync_all()
    }
}
