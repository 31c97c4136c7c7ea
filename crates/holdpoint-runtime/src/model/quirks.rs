//! What one provider insists on and another refuses, and how a refusal gives that away.

use super::fault::Fault;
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
    /// The schema of an answer: the quirk holds whenever the model is given that one.
    Format,
}

/// The quirks that an error's `code` and `param` point to. An empty text stands for any.
const ERROR_FIELDS: &[(Quirk, QuirkExtent, &str, &str)] = &[
    (Quirk::MaxCompletionTokens, QuirkExtent::Model, "unsupported_parameter", "max_tokens"),
    (Quirk::NoStreamOptions, QuirkExtent::Model, "", "stream_options"),
    (Quirk::NoEncryptedReasoning, QuirkExtent::Model, "", "include"),
    (Quirk::NoReasoningSummary, QuirkExtent::Model, "", "reasoning.summary"),
    (Quirk::NoThinking, QuirkExtent::History, "invalid_encrypted_content", ""),
];

/// The fields that only a client or the operator sets. No quirk answers for these, whatever the words.
const CHOSEN_SETTINGS: [&str; 7] = [
    "frequency_penalty",
    "presence_penalty",
    "reasoning.effort",
    "reasoning_effort",
    "temperature",
    "tool_choice",
    "top_p",
];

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
    (
        Quirk::NoJsonSchema,
        QuirkExtent::Format,
        &[
            "output_config.format",
            "compiled grammar",
            "too many optional parameters",
            "parameters with union types",
            "schema is too complex",
        ],
    ),
    (Quirk::JsonInWords, QuirkExtent::Model, &["must contain the word 'json'"]),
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
///
/// Its words count only where its code and the field that it blames say nothing.
pub(super) fn suggested_by(fault: &Fault) -> Vec<(Quirk, QuirkExtent)> {
    let (code, param) = (fault.own_code.as_deref(), fault.param.as_deref());
    let fits = |given: Option<&str>, wanted: &str| wanted.is_empty() || given == Some(wanted);
    if let Some(&(quirk, extent, ..)) =
        ERROR_FIELDS.iter().find(|each| fits(code, each.2) && fits(param, each.3))
    {
        return vec![(quirk, extent)];
    }
    match fault.code {
        Some(code) if code.contains("image") => vec![(Quirk::TextResults, QuirkExtent::History)],
        Some(_) => Vec::new(),
        None if param.is_some_and(|param| CHOSEN_SETTINGS.contains(&param)) => Vec::new(),
        None => suggested_by_words(&fault.message),
    }
}

fn suggested_by_words(error: &str) -> Vec<(Quirk, QuirkExtent)> {
    let error = error.to_ascii_lowercase();
    let is_wrong_path = error.starts_with("answered 404") && !error.contains("model");
    let named =
        ERROR_PHRASES.iter().filter(move |(.., phrases)| phrases.iter().any(|text| error.contains(text)));
    named
        .map(|&(quirk, extent, _)| (quirk, extent))
        .chain(is_wrong_path.then_some((Quirk::UnderV1, QuirkExtent::Model)))
        .collect()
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
