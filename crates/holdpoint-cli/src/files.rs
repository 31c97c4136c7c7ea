//! Files that hold conversations or arguments, which only their owner may read.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// A file that is removed when it is dropped.
pub(crate) fn scratch_file(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix("holdpoint-").suffix(".json").tempfile_in(folder)
}

/// A new file that appears whole or not at all. Reserving it shows that it can be written.
pub(crate) struct NewFile<'a> {
    path: &'a Path,
    scratch: NamedTempFile,
}

impl<'a> NewFile<'a> {
    pub(crate) fn reserve(path: &'a Path) -> io::Result<Self> {
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(ErrorKind::IsADirectory.into());
        }
        ensure_absent(path)?;
        Ok(Self { path, scratch: scratch_file(folder_of(path))? })
    }

    /// Returns once the content is on the disk.
    pub(crate) fn write(mut self, content: &str) -> io::Result<()> {
        self.scratch.write_all(content.as_bytes())?;
        self.scratch.as_file().sync_all()?;
        ensure_absent(self.path)?;
        self.scratch.persist(self.path)?;
        // Windows cannot open a folder as a file.
        if cfg!(unix) { File::open(folder_of(self.path))?.sync_all() } else { Ok(()) }
    }
}

fn ensure_absent(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(io::Error::new(ErrorKind::AlreadyExists, "it already exists")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}
