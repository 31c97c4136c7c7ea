//! A small file beside the store that counts its commits. A copy of the store alone falls behind it.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use super::file::create_private;

pub(super) struct Mark {
    file: File,
    /// The store's own name.
    id: String,
}

impl Mark {
    /// The name and the count beside a store, or `None` if there is no mark that can be read.
    pub(super) fn read(store: &Path) -> io::Result<Option<(String, i64)>> {
        let bytes = match std::fs::read(path(store)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.trim_end().split_once(' ').and_then(|(id, count)| Some((id.to_owned(), count.parse().ok()?))))
    }

    /// Replaces any mark that is there, durably.
    pub(super) fn create(store: &Path, id: String, commits: i64) -> io::Result<Self> {
        let mut mark = Self { file: create_private(&path(store))?, id };
        mark.advance(commits)?;
        let length = mark.file.stream_position()?;
        mark.file.set_len(length)?;
        mark.file.sync_all()?;
        if cfg!(unix) {
            File::open(store.parent().unwrap_or(Path::new("/")))?.sync_all()?;
        }
        Ok(mark)
    }

    /// It comes after the commit and is not synced, so a power cut can leave it behind the store, but never ahead.
    pub(super) fn advance(&mut self, commits: i64) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(format!("{} {commits:020}\n", self.id).as_bytes())
    }
}

fn path(store: &Path) -> PathBuf {
    store.with_added_extension("mark")
}
