//! The chat-completions dialect, which nearly every provider speaks, each with its own deviations.

mod calls;
mod reply;
mod request;
mod thinking;

use holdpoint_core::{Pinned, Toolbox};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use self::request::response_format;
use super::attachments::Media;
use super::prepared::PreparedRequest;
use super::provider::Dialect;
use super::tool_lists::Definition;

pub(super) struct Chat;

impl Dialect for Chat {
    type Decoder = reply::ReplyDecoder;

    const NAME: &str = "chat";
    const ENDPOINT: &str = "chat/completions";
    const MEDIA: Media = request::MEDIA;

    fn tool(definition: Definition<'_>) -> Value {
        json!({"type": "function", "function": definition})
    }

    fn decoder(toolbox: &Pinned<Toolbox>) -> Self::Decoder {
        reply::ReplyDecoder::new(toolbox.clone())
    }

    fn body<'a>(prepared: &'a PreparedRequest<'_>) -> impl Serialize + 'a {
        request::body(prepared)
    }
}
