//! What `connect` keeps for itself about an agent: its key, and what it takes to undo the change.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::change::{self, Change};
use super::target::Target;
use crate::commands::coding_agent::state_folder;
use crate::exit::{Failure, Result};
use crate::files::create_private_folder;

/// The default is that of an agent that is not connected.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) url: String,
    pub(super) key_id: String,
    /// Our entries among the agent's MCP servers.
    pub(super) gateways: Vec<String>,
    /// The files that did not exist before.
    pub(super) created: BTreeSet<PathBuf>,
}

pub(super) struct Stored {
    folder: PathBuf,
    record_file: PathBuf,
    pub(super) key_file: PathBuf,
}

impl Stored {
    pub(super) fn of(target: Target) -> Result<Self> {
        let folder = state_folder()?;
        let [record_file, key_file] =
            ["json", "key"].map(|ending| folder.join(target.label()).with_extension(ending));
        Ok(Self { folder, record_file, key_file })
    }

    pub(super) fn record(&self) -> Result<Record> {
        let file = Change::read(&self.record_file)?;
        if file.is_new() {
            return Ok(Record::default());
        }
        serde_json::from_str(file.text()).map_err(|error| {
            Failure::failed(format_args!("cannot read {}: {error}", self.record_file.display()))
                .fix("remove it, and revoke the agent's key with `holdpoint keys revoke`")
        })
    }

    pub(super) fn secret(&self) -> Result<String> {
        Ok(Change::read(&self.key_file)?.text().trim().into())
    }

    /// Some people keep their whole home folder in Git.
    pub(super) fn prepare(&self) -> Result<()> {
        create_private_folder(&self.folder).map_err(|error| {
            Failure::failed(format_args!("cannot create {}: {error}", self.folder.display()))
        })?;
        change::apply([Change::read(&self.folder.join(".gitignore"))?.to("*\n")])
    }

    pub(super) fn changes(&self, record: &Record, secret: &str) -> Result<[Change; 2]> {
        let record = serde_json::to_string_pretty(record).map_err(Failure::failed)?;
        let mut key = Change::read(&self.key_file)?.to(&format!("{secret}\n"));
        key.is_private = true;
        Ok([key, Change::read(&self.record_file)?.to(&format!("{record}\n"))])
    }

    pub(super) fn forget(&self) -> Result<()> {
        change::apply([Change::removal(&self.record_file)?])
    }
}
