//! The Slack app, and who may answer through it.

use secrecy::SecretString;
use url::Url;

use super::auth::AuthSettings;
use crate::base::caller::{Caller, Role};

/// The `[slack]` table.
pub(crate) struct SlackApp {
    /// The id of the one workspace whose members count.
    pub(crate) team: String,
    pub(crate) api_url: Url,
    pub(crate) bot_token: SecretString,
    /// Without it, no click is taken over HTTP.
    pub(crate) signing_secret: Option<SecretString>,
    /// Without it, no socket is opened.
    pub(crate) app_token: Option<SecretString>,
    pub(crate) people: Vec<SlackPerson>,
}

/// One `[[slack.people]]`.
pub(crate) struct SlackPerson {
    /// In lower case.
    pub(crate) email: String,
    pub(crate) caller: Caller,
}

impl SlackApp {
    /// Whom the owner of this address may act as. The first that can see a hold answers it.
    ///
    /// Stored keys do not count, since an administrator can make one in any name.
    pub(crate) fn callers(&self, email: &str, auth: &AuthSettings) -> Vec<Caller> {
        let listed = self.people.iter().filter(|person| person.email == email);
        let mut callers: Vec<_> = listed.map(|person| person.caller.clone()).collect();
        if callers.is_empty() {
            let declared = auth.keys.iter().map(|key| &key.caller).filter(|caller| caller.principal == email);
            callers.extend(declared.map(|caller| Caller { key: None, ..caller.clone() }));
            callers.retain(|caller| caller.has(Role::Review) || caller.has(Role::Run));
            callers.sort_by_key(|caller| !caller.has(Role::Review));
        }
        callers
    }
}
