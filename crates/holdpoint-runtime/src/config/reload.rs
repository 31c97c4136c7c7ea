//! Reads a running process's file again, and says whether the result may take the place of what runs.

use std::path::Path;
use std::time::Duration;

use super::settings::Config;
use super::settings::inputs::ConfigInputs;
use super::syntax::{ConfigError, Diagnostic, Source};

/// How long a file must stay the same. The first half of one can be valid, and lack a rule's condition.
const QUIET_PERIOD: Duration = Duration::from_millis(200);
const MAX_READINGS: usize = 10;

const RESTART: &str = "if that is meant, restart the server";

impl Config {
    /// Blocks until the file is at rest.
    pub(crate) fn read_again(&self) -> Result<Self, ConfigError> {
        let file = self.inputs.file().ok_or_else(|| {
            Diagnostic::new("this server has no configuration file", "restart it with --config FILE")
        })?;
        let inputs = ConfigInputs { listening_on: Some(self.boot.listen), ..self.inputs.clone() };
        let next = inputs.load_from(&read_at_rest(file)?)?;
        if let Some(file) =
            next.references.empty_file.as_ref().filter(|_| self.references.empty_file.is_none())
        {
            let fix = format!("it may not have been saved whole; {RESTART}");
            return Err(Diagnostic::new(format!("{file} sets nothing"), fix).into());
        }
        Ok(next)
    }

    /// Refuses to let in more than `running` does, where a missing line is all that it would take.
    pub(crate) fn refuse_opening(&self, running: &Self, has_stored_keys: bool) -> Result<(), Diagnostic> {
        let (before, after) = (&running.auth, &self.auth);
        let (problem, fix) = if before.is_required && !after.is_required && !has_stored_keys {
            ("switch sign-in off", "keep a key in `[[auth.keys]]`, or `[auth.oidc]`")
        } else if after.allows_anonymous && !before.allows_anonymous {
            ("let in anonymous callers from other machines", "remove `auth.insecure_allow_anonymous`")
        } else if after.allows_any_mcp_url() && !before.allows_any_mcp_url() {
            ("let requests name any MCP server", "set `auth.allowed_mcp_urls`")
        } else {
            return Ok(());
        };
        Err(Diagnostic::new(
            format!("the new configuration would {problem}"),
            format!("{fix}; or, {RESTART}"),
        ))
    }

    /// Takes on the settings that only a restart changes, and names those that the file has changed.
    pub(crate) fn keep_boot_settings(&mut self, running: &Self) -> Vec<String> {
        let mut changed = self.outline.boot_changes(&running.outline);
        changed.retain(|key| match key.as_str() {
            "server.listen" => self.inputs.listen.is_none(),
            "server.store" => self.inputs.store.is_none(),
            _ => true,
        });
        (self.boot, self.outline.boot) = (running.boot.clone(), running.outline.boot.clone());
        changed
    }
}

fn read_at_rest(file: &Path) -> Result<Source, ConfigError> {
    if file.metadata().is_ok_and(|found| !found.is_file()) {
        let problem = format!("{} is not a regular file, so it cannot be read again", file.display());
        return Err(Diagnostic::new(problem, "restart the server").into());
    }
    // Some editors move the old file away before they write the new one.
    let mut last = Source::read(file);
    for _ in 1..MAX_READINGS {
        std::thread::sleep(QUIET_PERIOD);
        let next = Source::read(file);
        if next.as_ref().ok().map(Source::text) == last.as_ref().ok().map(Source::text) {
            return next;
        }
        last = next;
    }
    Err(Diagnostic::new(format!("{} keeps changing", file.display()), "reload once it has been saved").into())
}
