//! How the hook after a tool finds the claim of the hook before it, which was another process.
//!
//! A receipt is a small file with ids in it, and no key, arguments or result. The hook after the tool removes it.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::event::Event;
use crate::commands::coding_agent::{CodingAgent, state_folder};
use crate::exit::{Failure, Result};
use crate::files::create_private_folder;

/// How long a tool may take to report. It covers a long build, and the agent's own prompt before it.
pub(super) const LIFETIME: Duration = Duration::from_secs(2 * 60 * 60);

const FOLDER: &str = "running";

#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub(super) call_id: String,
    pub(super) worker: String,
    pub(super) is_edited: bool,
}

pub(super) struct Receipts(PathBuf);

impl Receipts {
    pub(super) fn open() -> Result<Self> {
        let folder = state_folder()?.join(FOLDER);
        create_private_folder(&folder)
            .map_err(|error| Failure::failed(format_args!("cannot create {}: {error}", folder.display())))?;
        Ok(Self(folder))
    }

    /// `arguments` are those that will run.
    pub(super) fn put(
        &self,
        agent: CodingAgent,
        event: &Event,
        arguments: &Value,
        receipt: &Receipt,
    ) -> Result<()> {
        let file = self.0.join(prefix(agent, event, arguments) + &receipt.worker);
        fs::write(&file, json!(receipt).to_string())
            .map_err(|error| Failure::failed(format_args!("cannot write {}: {error}", file.display())))
    }
}

/// Also clears away the receipts of tools that never reported, such as those that the user refused at the agent's prompt.
pub(super) fn take(agent: CodingAgent, event: &Event) -> Option<Receipt> {
    let prefix = prefix(agent, event, &event.arguments().unwrap_or_default());
    let mut candidates: Vec<(SystemTime, PathBuf)> = Vec::new();
    for entry in fs::read_dir(state_folder().ok()?.join(FOLDER)).ok()?.flatten() {
        let Ok(written) = entry.metadata().and_then(|metadata| metadata.modified()) else { continue };
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            candidates.push((written, entry.path()));
        } else if written.elapsed().is_ok_and(|age| age > LIFETIME) {
            let _ = fs::remove_file(entry.path());
        }
    }
    // Like calls share a prefix. An older one is the likelier to have been refused, and only one hook can remove each.
    candidates.sort();
    candidates.into_iter().rev().find_map(|(_, file)| {
        let receipt = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
        fs::remove_file(&file).ok().and(Some(receipt))
    })
}

/// A call without an id is known by its content.
fn prefix(agent: CodingAgent, event: &Event, arguments: &Value) -> String {
    let mut call = event.tool_use_id.as_ref().map_or_else(|| arguments.clone(), |id| json!(id));
    call.sort_all_objects();
    let identity = json!([agent.label(), event.session_id, event.tool_name, call]);
    HEXLOWER.encode(&Sha256::digest(identity.to_string())[..16]) + "-"
}
