//! Backs a store up.

use std::fs::File;
use std::path::Path;

use rusqlite::Connection;

use super::continuity::MARK_AS_BACKUP;
use super::file::{self, OpenError};

/// Writes the store as it stands at one instant to a new file, whether or not a server has it.
pub(crate) fn back_up(store: &Path, destination: &Path) -> Result<(), OpenError> {
    let source = file::open_existing(store)?;
    let mut partial = destination.as_os_str().to_owned();
    partial.push(format!(".{}.partial", std::process::id()));
    let partial = Path::new(&partial);
    let name = partial.to_str().ok_or_else(|| std::io::Error::other("the path is not Unicode"))?;
    let copy = file::create_private(partial)?;
    // Under its own name only once it is whole, so that no half of one is taken for a backup.
    let write = || -> Result<(), OpenError> {
        copy.set_len(0)?;
        source.execute("VACUUM INTO ?", [name])?;
        Connection::open(partial)?.execute_batch(MARK_AS_BACKUP)?;
        copy.sync_all()?;
        Ok(std::fs::rename(partial, destination)?)
    };
    write().inspect_err(|_| drop(std::fs::remove_file(partial)))?;
    if cfg!(unix) {
        File::open(destination.canonicalize()?.parent().unwrap_or(Path::new("/")))?.sync_all()?;
    }
    Ok(())
}
