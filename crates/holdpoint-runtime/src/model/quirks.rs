//! What one provider insists on and another refuses, and how a refusal gives that away.

use crate::config::Quirk;

/// Mistral's rules come with its chat template, so they hold wherever these models are served.
/// The first entry covers Mistral, Codestral, Devstral, Magistral and Ministral.
const MISTRAL_MODELS: [&str; 4] = ["stral", "mixtral", "pixtral", "voxtral"];

/// What a refusal was about, and so for how long its quirk holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QuirkExtent {
    /// The model: the quirk holds for every request to it.
    Model,
    /// Something in one history: the quirk holds for the messages that were refused.
    History,
}

/// Each quirk with the words that point to it. The more telling words come first.
///
/// Words mislead, so none of these may leave out anything that a client sent.
const ERROR_PHRASES: &[(Quirk, QuirkExtent, &[&str])] = &[
    (Quirk::MistralHistory, QuirkExtent::Model, &["length of 9", "length 9", "after role 'tool'"]),
    (Quirk::NoLateSystem, QuirkExtent::Model, &["system message", "role 'system'", "roles must alternate"]),
    (Quirk::MaxCompletionTokens, QuirkExtent::Model, &["max_completion_tokens"]),
    (Quirk::NoStreamOptions, QuirkExtent::Model, &["stream_options"]),
    (Quirk::ReasoningField, QuirkExtent::Model, &["must be passed back", "reasoning_content is missing"]),
    (
        Quirk::NoJsonSchema,
        QuirkExtent::Model,
        &["response_format type is unavailable", "not support output format"],
    ),
    (Quirk::NoJsonSchema, QuirkExtent::History, &["output_config.format", "compiled grammar"]),
    (Quirk::NoCacheControl, QuirkExtent::Model, &["cache_control"]),
    (Quirk::ThinkingBudget, QuirkExtent::Model, &["adaptive", "not support the effort parameter"]),
    (Quirk::NoEncryptedReasoning, QuirkExtent::Model, &["encrypted content is not supported"]),
    (Quirk::NoReasoningSummary, QuirkExtent::Model, &["reasoning.summary", "reasoning summaries"]),
    (Quirk::Waived, QuirkExtent::History, &["thought_signature", "thought signature"]),
    (
        Quirk::NoThinking,
        QuirkExtent::History,
        &["signature", "thinking", "reasoning", "encrypted", "not persisted"],
    ),
    (Quirk::TextResults, QuirkExtent::Model, &["output of tool call should be"]),
    (Quirk::TextResults, QuirkExtent::History, &["image", "multimodal"]),
];

/// The quirks that a provider's error points to, the likeliest first.
pub(super) fn suggested_by(error: &str) -> impl Iterator<Item = (Quirk, QuirkExtent)> {
    let error = error.to_ascii_lowercase();
    let is_wrong_path = error.starts_with("answered 404") && !error.contains("model");
    let named =
        ERROR_PHRASES.iter().filter(move |(.., phrases)| phrases.iter().any(|text| error.contains(text)));
    named
        .map(|&(quirk, extent, _)| (quirk, extent))
        .chain(is_wrong_path.then_some((Quirk::UnderV1, QuirkExtent::Model)))
}

/// A set of quirks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Quirks(u32);

impl Quirks {
    /// What a model's name gives away. An alias hides it, and then a refusal tells.
    pub(super) fn of_model(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let is_mistral = MISTRAL_MODELS.iter().any(|family| name.contains(family));
        Self::default().with(is_mistral.then_some(Quirk::MistralHistory))
    }

    pub(super) fn has(self, quirk: Quirk) -> bool {
        self.0 & (1 << quirk as u32) != 0
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn with(self, quirks: impl IntoIterator<Item = Quirk>) -> Self {
        Self(quirks.into_iter().fold(self.0, |bits, quirk| bits | (1 << quirk as u32)))
    }
}
