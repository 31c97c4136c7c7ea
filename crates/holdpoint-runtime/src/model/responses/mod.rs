//! OpenAI's Responses API, used without the provider's storage.
//!
//! A reply that has reasoning, phases or calls to hosted tools keeps its items as its state, whole and in order. Of a call's
//! item only the type and the id are kept, and the rest is filled from the stored call.

mod calls;
mod reply;
mod request;

use holdpoint_core::{Pinned, Toolbox};
use serde::Serialize;
use serde_json::{Value, json};

use super::attachments::Media;
use super::prepared::PreparedRequest;
use super::provider::Dialect;
use super::tool_lists::Definition;

pub(super) struct Responses;

impl Dialect for Responses {
    type Decoder = reply::ReplyDecoder;

    const NAME: &str = "responses";
    const ENDPOINT: &str = "responses";
    const MEDIA: Media = request::MEDIA;

    /// Here a tool is strict unless it says otherwise, which would make every argument required.
    fn tool(definition: Definition<'_>) -> Value {
        let mut tool = json!(Definition { strict: definition.strict.or(Some(false)), ..definition });
        tool["type"] = "function".into();
        tool
    }

    fn decoder(_: &Pinned<Toolbox>) -> Self::Decoder {
        reply::ReplyDecoder::default()
    }

    fn body<'a>(prepared: &'a PreparedRequest<'_>) -> impl Serialize + 'a {
        request::body(prepared)
    }
}
