//! Where a configuration comes from.

use std::fmt;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

/// Says which file a configuration comes from, and what overrides it.
#[derive(Clone, Default)]
pub struct ConfigInputs {
    pub file: Option<PathBuf>,
    /// Stands in for `file`, if it exists.
    pub default_file: Option<PathBuf>,
    /// Overrides `server.listen`.
    pub listen: Option<String>,
    /// Overrides `server.store`.
    pub store: Option<PathBuf>,
    /// The URL of the only provider, or else of one named `default`.
    pub provider_url: Option<String>,
    /// For a reload: where the process goes on listening, whatever the file says now.
    pub listening_on: Option<SocketAddr>,
}

impl ConfigInputs {
    /// The file to read, if any.
    pub fn file(&self) -> Option<&Path> {
        // A broken link must fail to load, rather than start a server without its rules.
        let is_absent =
            |path: &Path| path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        self.file.as_deref().or_else(|| self.default_file.as_deref().filter(|path| !is_absent(path)))
    }
}

/// Leaves out the store and the provider's URL, either of which may hold a password.
impl fmt::Debug for ConfigInputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigInputs")
            .field("file", &self.file)
            .field("listen", &self.listen)
            .finish_non_exhaustive()
    }
}
