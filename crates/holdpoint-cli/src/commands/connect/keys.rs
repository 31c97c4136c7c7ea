//! The agent's key, and the administrator's on a server that has none.

use std::path::Path;

use serde_json::{Value, json};

use super::record::{Record, Stored};
use super::target::Target;
use crate::client::{Client, Connection};
use crate::exit::{Failure, Result, Status};
use crate::output::{self, text};

/// Whom a server with no sign-in takes every caller for.
const ANONYMOUS: &str = "local";
const FIRST_ADMIN: &str = "admin";
const NEEDS_ADMIN: &str = "set HOLDPOINT_API_KEY to an administrator's key, such as the one that the first `connect` printed; \
                           if that is lost, declare a new one under [[auth.keys]] in the server's configuration";

pub(super) struct Keys<'a> {
    connection: &'a Connection,
    admin: Client,
    has_sign_in: bool,
    principal: String,
}

impl<'a> Keys<'a> {
    /// Fails unless this caller may make keys.
    pub(super) async fn check(connection: &'a Connection, admin: Client, target: Target) -> Result<Self> {
        let with_fix = |failure: Failure| {
            if failure.status == Status::Forbidden { failure.fix(NEEDS_ADMIN) } else { failure }
        };
        let me = admin.get(&["me"]).await.map_err(with_fix)?;
        if !text::elements(&me["roles"]).iter().any(|role| role == "admin") {
            return Err(with_fix(Failure::new(
                Status::Forbidden,
                "making the agent's key needs the role `admin`",
            )));
        }
        let person = me["principal"].as_str().filter(|principal| *principal != ANONYMOUS);
        // Keys with one principal can follow each other's calls, so each person's agent gets its own.
        let principal = format!("{}/{}", person.unwrap_or(FIRST_ADMIN), target.label());
        Ok(Self { connection, admin, has_sign_in: person.is_some(), principal })
    }

    pub(super) fn intentions(&self, key_file: &Path) -> String {
        let key = format!(
            "A key for {} will be saved in {}. It can propose calls, and cannot approve them.",
            text::line(&self.principal),
            key_file.display()
        );
        let sign_in = "\nThis server has no sign-in, so the agent could approve its own calls. An administrator's key \
                       will be made and shown once. From then on, every client of the server needs a key.";
        key + if self.has_sign_in { "" } else { sign_in }
    }

    /// Gives the id and the secret of the agent's key.
    pub(super) async fn make(&mut self, url: &str) -> Result<(String, String)> {
        if !self.has_sign_in {
            let (_, secret) = self.create(FIRST_ADMIN, "admin").await?;
            // It goes in no file, since the agent can read whatever its user can.
            let notice = format!(
                "\nSign-in is now on. This is your key as reviewer and administrator:\n\n    {secret}\n\n\
                 It is saved nowhere and cannot be shown again, so put it in your password manager.\n\
                 To review calls, open {url}/ and sign in with it. For `holdpoint holds`, set HOLDPOINT_API_KEY\n\
                 to it, but never in a shell from which you start the agent.\n"
            );
            output::line(&notice).unwrap_or_else(|_| output::note(&notice));
            self.admin = self.connection.open_as(&secret)?;
        }
        self.create(&self.principal, "call").await
    }

    /// Revokes a key that is no longer in use, if there is one.
    pub(super) async fn retire(&self, record: &Record, url: &str) {
        if !record.key_id.is_empty()
            && let Err(failure) = revoke(&self.admin, record, url).await
        {
            output::note(format_args!(
                "warning: {} is not revoked: {}",
                record.key_id,
                text::line(&failure.problem)
            ));
        }
    }

    async fn create(&self, principal: &str, role: &str) -> Result<(String, String)> {
        let request = json!({ "principal": principal, "roles": [role], "name": "made by holdpoint connect" });
        match self
            .admin
            .post(&["keys"], &request)
            .await
            .map(|key| [key["id"].clone(), key["secret"].clone()])?
        {
            [Value::String(id), Value::String(secret)] => Ok((id, secret)),
            _ => Err(self.admin.unexpected_reply("it has no key")),
        }
    }
}

/// The secret from an earlier run, if this server still takes it.
pub(super) async fn working(
    connection: &Connection,
    stored: &Stored,
    earlier: &Record,
    url: &str,
) -> Result<Option<String>> {
    let secret = stored.secret()?;
    let Some(agent) = connection.open_as(&secret).ok().filter(|_| earlier.url == url) else {
        return Ok(None);
    };
    match agent.get(&["me"]).await {
        Ok(me) => Ok((me["roles"] == json!(["call"])).then_some(secret)),
        Err(failure) if failure.status == Status::Forbidden => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// The administrator's key goes only to the server that the command line names.
pub(super) async fn revoke(admin: &Client, record: &Record, url: &str) -> Result<()> {
    if record.url != url {
        return Err(Failure::invalid(format_args!("it is a key of {}", record.url)));
    }
    match admin.delete(&["keys", &record.key_id]).await {
        Err(failure) if failure.status != Status::NotFound => Err(failure),
        _ => Ok(()),
    }
}
