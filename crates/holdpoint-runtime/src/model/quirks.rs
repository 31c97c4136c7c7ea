//! What one provider insists on and another refuses, and how a refusal gives that away.

use serde::{Deserialize, Serialize};

/// Mistral's rules come with its chat template, so they hold wherever these models are served.
/// The first entry covers Mistral, Codestral, Devstral, Magistral and Ministral.
const MISTRAL_MODELS: [&str; 4] = ["stral", "mixtral", "pixtral", "voxtral"];

/// One way in which the outgoing copy of a request departs from the common form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Quirk {
    /// The endpoint is under a `/v1` that the base URL lacks.
    UnderV1,
    /// Call ids are nine letters or digits, and only the assistant may follow a tool result.
    MistralHistory,
    /// Only the first message may be a system message.
    NoLateSystem,
    /// The output limit is called `max_completion_tokens`.
    MaxCompletionTokens,
    NoStreamOptions,
    /// Every assistant message has a `reasoning_content`, if only an empty one.
    ReasoningField,
    /// A schema for the answer can only be given in words.
    NoJsonSchema,
    /// Even in the Responses API, the answer's format is read only from `response_format`.
    ChatFormat,
    NoCacheControl,
    /// Thinking takes a budget of tokens, and no level of effort.
    ThinkingBudget,
    NoEncryptedReasoning,
    NoReasoningSummary,
    /// It takes no file but a text file. Some such servers would ignore one without a word.
    NoFiles,
    /// A tool's result is text alone.
    TextResults,
    /// The model is only told that an image is there.
    #[serde(alias = "no_earlier_images")]
    MentionImages,
    /// The same for a file that is not text.
    MentionFiles,
    /// Reasoning and signatures are left out.
    NoThinking,
    /// As `NoThinking`, with a mark on each call that tells Gemini not to look for a signature.
    Waived,
}

/// What a refusal was about, and so for how long its quirk holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// The model: the quirk holds for every request to it.
    Model,
    /// Something in one history: the quirk holds for the messages that were refused.
    History,
}

/// Each quirk with the words that point to it. The more telling words come first.
///
/// Words mislead, so none of these may leave out anything that a client sent.
const SIGNS: &[(Quirk, Scope, &[&str])] = &[
    (Quirk::MistralHistory, Scope::Model, &["length of 9", "length 9", "after role 'tool'"]),
    (Quirk::NoLateSystem, Scope::Model, &["system message", "role 'system'", "roles must alternate"]),
    (Quirk::MaxCompletionTokens, Scope::Model, &["max_completion_tokens"]),
    (Quirk::NoStreamOptions, Scope::Model, &["stream_options"]),
    (Quirk::ReasoningField, Scope::Model, &["must be passed back", "reasoning_content is missing"]),
    (
        Quirk::NoJsonSchema,
        Scope::Model,
        &["response_format type is unavailable", "not support output format"],
    ),
    (Quirk::NoJsonSchema, Scope::History, &["output_config.format", "compiled grammar"]),
    (Quirk::NoCacheControl, Scope::Model, &["cache_control"]),
    (Quirk::ThinkingBudget, Scope::Model, &["adaptive", "not support the effort parameter"]),
    (Quirk::NoEncryptedReasoning, Scope::Model, &["encrypted content is not supported"]),
    (Quirk::NoReasoningSummary, Scope::Model, &["reasoning.summary", "reasoning summaries"]),
    (Quirk::Waived, Scope::History, &["thought_signature", "thought signature"]),
    (
        Quirk::NoThinking,
        Scope::History,
        &["signature", "thinking", "reasoning", "encrypted", "not persisted"],
    ),
    (Quirk::TextResults, Scope::Model, &["output of tool call should be"]),
    (Quirk::TextResults, Scope::History, &["image", "multimodal"]),
];

/// The quirks that a provider's objection points to, the likeliest first.
pub(super) fn suspects(objection: &str) -> impl Iterator<Item = (Quirk, Scope)> {
    let objection = objection.to_ascii_lowercase();
    let is_wrong_path = objection.starts_with("answered 404") && !objection.contains("model");
    let named = SIGNS.iter().filter(move |(.., signs)| signs.iter().any(|sign| objection.contains(sign)));
    named
        .map(|&(quirk, scope, _)| (quirk, scope))
        .chain(is_wrong_path.then_some((Quirk::UnderV1, Scope::Model)))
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
