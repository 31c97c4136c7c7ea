//! What builders fill in their tables with.

use std::time::Duration;

pub(crate) fn text(text: impl Into<String>) -> String {
    text.into()
}

pub(crate) fn texts(texts: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    texts.into_iter().map(Into::into).collect()
}

pub(crate) fn duration(duration: Duration) -> String {
    format!("{}ns", duration.as_nanos())
}

/// Defines methods that each set the key of their own name, through a conversion if one is given.
macro_rules! setters {
    ($($(#[$doc:meta])+ $key:ident($argument:ident: $kind:ty) $(=> $convert:path)?;)+) => {$(
        $(#[$doc])+
        pub fn $key(mut self, $argument: $kind) -> Self {
            self.settings.set(stringify!($key), $($convert)?($argument));
            self
        }
    )+};
}

pub(crate) use setters;

/// Defines the methods that say who must answer a hold, and when they hear of it again.
macro_rules! approver_setters {
    () => {
        crate::settings::setters! {
            /// Whose answers count, each as `user:NAME` or `group:NAME`. See [`as_user`](crate::Holdpoint::as_user).
            approvers(approvers: impl IntoIterator<Item = impl Into<String>>) => crate::settings::texts;
            /// How many distinct people must agree. The default is 1.
            quorum(count: u32);
            /// Whether whoever made the request may answer. By default they may not, under `approvers` or a quorum above 1.
            self_approval(is_allowed: bool);
            /// How long a hold stays open. By default it never expires.
            expires_after(limit: std::time::Duration) => crate::settings::duration;
            /// When webhooks are told that a hold is still open.
            remind_after(wait: std::time::Duration) => crate::settings::duration;
        }

        /// Lets these approvers answer too, once a hold has been open for this long.
        pub fn escalate(
            mut self,
            after: std::time::Duration,
            approvers: impl IntoIterator<Item = impl Into<String>>,
        ) -> Self {
            let mut step = holdpoint_runtime::config::Tables::of("after", crate::settings::duration(after));
            step.set("approvers", crate::settings::texts(approvers));
            self.settings.push("escalate", step);
            self
        }
    };
}

pub(crate) use approver_setters;
