//! What an operator does with a whole store. None of it starts a thread or needs a server.

mod verify;

use std::fmt;
use std::path::Path;

use holdpoint_core::{Author, Channel, RewindNotice};

pub use self::verify::VerifySummary;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::config::{AUDIT_KEY_VARIABLE, Config, StoreLocation, store_location};
use crate::services::audit::{self, Verifier};
use crate::store::audit::KeyFile;
use crate::store::{self, Access, Change, Store, inspect};

/// A store that has not been opened. It displays without its password.
pub struct StoreAdmin(StoreLocation, KeyFile);

impl StoreAdmin {
    pub fn of(config: &Config) -> Self {
        Self(
            config.boot.store.clone(),
            KeyFile::of(&config.boot.store, config.boot.audit_key_file.as_deref()),
        )
    }

    /// The store at a path or a `postgres://` URL.
    pub fn at(store: &Path) -> Result<Self, Fault> {
        let location = store_location(store).map_err(Fault::Misconfigured)?;
        let chosen = std::env::var_os(AUDIT_KEY_VARIABLE).filter(|path| !path.is_empty());
        let key = KeyFile::of(&location, chosen.as_deref().map(Path::new));
        Ok(Self(location, key))
    }

    /// Replays every log, and compares the index tables and the audit trail with it. Servers may be using the store.
    ///
    /// The trail must be signed with keys that this machine has on file, or that `verifier` trusts.
    ///
    /// `progress` is called after every few threads and every entry, with the problems found since the last time.
    pub async fn verify(
        &self,
        verifier: Verifier,
        progress: impl FnMut(&VerifySummary, Vec<String>),
    ) -> Result<VerifySummary, Fault> {
        verify::all(&*store::open(&self.0, &self.1, Access::Read).await?, &self.1, verifier, progress).await
    }

    /// Copies a SQLite store to a new file. A server may be using it.
    pub async fn back_up(&self, destination: &Path) -> Result<(), Fault> {
        let fault = |cause: &dyn fmt::Display| Fault::Invalid(format!("cannot back up {self}: {cause}"));
        let source = self.0.file().ok_or_else(|| fault(&"use PostgreSQL's own tools, such as pg_dump"))?;
        if Self::at(destination)?.0.file().is_none() {
            return Err(fault(&"a backup is a file; `holdpoint store copy` moves a store to PostgreSQL"));
        }
        if destination.symlink_metadata().is_ok() {
            return Err(fault(&format_args!("{} exists already", destination.display())));
        }
        let (from, to) = (source.to_owned(), destination.to_owned());
        let written = tokio::task::spawn_blocking(move || store::back_up(&from, &to)).await;
        written.map_err(|_| Fault::Closed)?.map_err(|error| {
            Fault::Invalid(format!("cannot back up {self} to {}: {error}", destination.display()))
        })?;
        Self::at(destination)?.1.trust_as(&self.1)
    }

    /// Moves a SQLite store that no server is using to an empty PostgreSQL database, and retires the file.
    ///
    /// `progress` is told of a table, how many of its rows have been copied, and how many it has.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables, unused_mut))]
    pub async fn copy_to(
        &self,
        target: &Self,
        mut progress: impl FnMut(&str, u64, u64) + Send,
    ) -> Result<(), Fault> {
        let copied = match (&self.0, &target.0) {
            #[cfg(feature = "postgres")]
            (StoreLocation::Sqlite(file), StoreLocation::Postgres(address)) => {
                store::copy(file, self.1.clone(), address, &mut progress)
                    .await
                    .map_err(|error| error.to_string())
            }
            _ => Err("a copy goes from a SQLite file to a postgres:// URL".to_owned()),
        };
        copied.map_err(|cause| Fault::Invalid(format!("cannot copy {self} to {target}: {cause}")))?;
        // A file of format 1 has had only its tables upgraded.
        audit::open_store(&target.0, &self.1, Access::Administer).await?.close().await;
        target.1.trust_as(&self.1)
    }

    /// What to tell the operator, if the store has been found to be in doubt.
    pub async fn doubt(&self) -> Result<Option<String>, Fault> {
        let doubt = inspect::doubt(&*store::open(&self.0, &self.1, Access::Read).await?).await;
        Ok(doubt.map(|rewind| RewindNotice::StoreInDoubt(&rewind.cause).to_string()))
    }

    /// Says that nothing was lost, and tells the operator what follows. Servers may be using the store.
    pub async fn confirm(&self, operator: String) -> Result<&'static str, Fault> {
        let store = audit::open_store(&self.0, &self.1, Access::Administer).await?;
        let row = store.continuity_row();
        commit(&*store, Change::Confirm(Some(Author::new(operator, Channel::Cli)))).await?;
        Ok(match (&row.continuity.doubt, row.unswept()) {
            (Some(_), _) => "is confirmed. The turns that waited go on, and their approved calls are sent.",
            (None, Some(_)) => "has certainly gone back in time, so it cannot be confirmed.",
            (None, None) => "is not in doubt, so there is nothing to confirm.",
        })
    }

    /// Says that commits were lost, and tells the operator what follows. Servers may be using the store.
    pub async fn declare_rewound(&self, operator: String) -> Result<&'static str, Fault> {
        let store = audit::open_store(&self.0, &self.1, Access::Administer).await?;
        // A store that nobody serves may be a snapshot that was taken while it was in doubt.
        let settles_doubt = store.continuity_row().continuity.doubt.is_some() && store.is_served().await?;
        commit(&*store, Change::Declare { by: Author::new(operator, Channel::Cli), settles_doubt }).await?;
        Ok(if settles_doubt {
            "is rewound. Each call that was open or due when the doubt arose gets an unknown outcome."
        } else {
            "is rewound. Each call that is open or due gets an unknown outcome."
        })
    }
}

impl fmt::Display for StoreAdmin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for StoreAdmin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

async fn commit(store: &dyn Store, change: Change) -> Result<(), Fault> {
    let changed = store.change_continuity(change, now()).await;
    store.close().await;
    Ok(changed?)
}
