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
