//! The chat-completions dialect, which nearly every provider speaks with an accent of its own.

mod calls;
mod reply;
mod request;
mod thinking;

use holdpoint_core::{Pinned, Toolbox};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use self::request::response_format;
use super::attachments::Media;
use super::outgoing::Outgoing;
use super::provider::Dialect;
use super::tool_lists::Definition;

pub(super) struct Chat;

impl Dialect for Chat {
    type Decoder = reply::Assembly;

    const NAME: &str = "chat";
    const ENDPOINT: &str = "chat/completions";
    const MEDIA: Media = request::MEDIA;

    fn tool(definition: Definition<'_>) -> Value {
        json!({"type": "function", "function": definition})
    }

    fn decoder(toolbox: &Pinned<Toolbox>) -> Self::Decoder {
        reply::Assembly::new(toolbox.clone())
    }

    fn body<'a>(outgoing: &'a Outgoing<'_>) -> impl Serialize + 'a {
        request::body(outgoing)
    }
}
