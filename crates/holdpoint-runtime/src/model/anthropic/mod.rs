//! Anthropic's Messages API.
//!
//! A reply that has thinking keeps its blocks as its state, whole and in order. A call's block is
//! kept as `{"type": "tool_use"}`, and filled from the stored call.

mod format;
mod reply;
mod request;

use holdpoint_core::{Pinned, Toolbox};
use serde::Serialize;
use serde_json::{Value, json};

use super::attachments::Media;
use super::prepared::{PreparedRequest, without_nulls};
use super::provider::Dialect;
use super::tool_lists::Definition;
use crate::config::KeyHeader;

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    type Decoder = reply::ReplyDecoder;

    const NAME: &str = "anthropic";
    const ENDPOINT: &str = "messages";
    const MEDIA: Media = request::MEDIA;
    const LISTING: &str = "models?limit=1000";
    const KEY_HEADER: KeyHeader = KeyHeader::Named("x-api-key");
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];
    const HAS_PLAIN_ARGUMENTS: bool = true;

    /// `strict` is not passed on: this API refuses many schemas that OpenAI's strict mode takes.
    fn tool(Definition { name, description, parameters, .. }: Definition<'_>) -> Value {
        without_nulls(json!({"name": name, "description": description, "input_schema": parameters}))
    }

    fn decoder(_: &Pinned<Toolbox>) -> Self::Decoder {
        reply::ReplyDecoder::default()
    }

    fn body<'a>(prepared: &'a PreparedRequest<'_>) -> impl Serialize + 'a {
        request::body(prepared)
    }
}
