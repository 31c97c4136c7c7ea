//! Files that are written whole or not at all. Only its owner may read a new one.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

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
        sync_folder_of(self.path)
    }
}

/// New content that waits beside its file. A link stays a link, and the file keeps its owner and permissions.
pub(crate) struct Replacement {
    path: PathBuf,
    scratch: NamedTempFile,
}

impl Replacement {
    /// A private file loses the permissions that let others read it.
    pub(crate) fn stage(path: &Path, content: &str, is_private: bool) -> io::Result<Self> {
        let path = if path.is_symlink() { path.canonicalize()? } else { path.into() };
        fs::create_dir_all(folder_of(&path))?;
        let mut scratch = scratch_file(folder_of(&path))?;
        if let Ok(existing) = path.metadata() {
            if existing.permissions().readonly() {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
            }
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(scratch.as_file(), Some(existing.uid()), Some(existing.gid()))?;
            }
            if !is_private {
                scratch.as_file().set_permissions(existing.permissions())?;
            }
        }
        scratch.write_all(content.as_bytes())?;
        scratch.as_file().sync_all()?;
        Ok(Self { path, scratch })
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        self.scratch.persist(&self.path)?;
        sync_folder_of(&self.path)
    }
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file.
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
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
