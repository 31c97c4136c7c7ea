//! What is known of the common providers, so that a name is enough to set one up.

use serde::{Deserialize, Serialize};

/// The protocol that a provider is spoken to in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Responses,
    Anthropic,
}

/// One provider's address and quirks.
#[derive(Debug)]
pub(crate) struct Preset {
    pub(crate) name: &'static str,
    pub(crate) api: Api,
    /// `None` where each customer has their own.
    pub(crate) origin: Option<&'static str>,
    /// The path of the base URL.
    pub(crate) path: &'static str,
    /// The variable in which the provider's own clients look for another address.
    pub(crate) url_variable: Option<&'static str>,
    pub(crate) key_variable: &'static str,
    pub(crate) needs_key: bool,
    /// `None` for the one that is usual in the API.
    pub(crate) key_header: Option<KeyHeader>,
    pub(crate) quirks: &'static [Quirk],
}

/// How a key is sent.
#[derive(Clone, Copy, Debug)]
pub(crate) enum KeyHeader {
    Bearer,
    Named(&'static str),
}

/// One way in which a request departs from the common form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Quirk {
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
    /// JSON mode is refused unless a message asks for JSON.
    JsonInWords,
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

const fn hosted(name: &'static str, origin: &'static str, key_variable: &'static str) -> Preset {
    Preset {
        name,
        api: Api::Chat,
        origin: Some(origin),
        path: "/v1",
        url_variable: None,
        key_variable,
        needs_key: true,
        key_header: None,
        quirks: &[],
    }
}

/// Few of the models on such a server can see, and none is given files.
const fn local(name: &'static str, origin: &'static str, key_variable: &'static str) -> Preset {
    Preset {
        needs_key: false,
        key_header: Some(KeyHeader::Bearer),
        quirks: &[Quirk::NoFiles, Quirk::TextResults, Quirk::ThinkingBudget],
        ..hosted(name, origin, key_variable)
    }
}

impl Preset {
    pub(crate) const OPENAI: Self = Self {
        api: Api::Responses,
        url_variable: Some("OPENAI_BASE_URL"),
        quirks: &[Quirk::MaxCompletionTokens],
        ..hosted("openai", "https://api.openai.com", "OPENAI_API_KEY")
    };

    pub(crate) const ANTHROPIC: Self = Self {
        api: Api::Anthropic,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        ..hosted("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY")
    };

    pub(crate) const OLLAMA: Self = Self {
        url_variable: Some("OLLAMA_HOST"),
        ..local("ollama", "http://127.0.0.1:11434", "OLLAMA_API_KEY")
    };

    pub(crate) const ALL: &[Self] = &[
        Self::OPENAI,
        Self {
            name: "azure",
            origin: None,
            path: "/openai/v1",
            url_variable: Some("AZURE_OPENAI_ENDPOINT"),
            key_variable: "AZURE_OPENAI_API_KEY",
            key_header: Some(KeyHeader::Named("api-key")),
            ..Self::OPENAI
        },
        Self::ANTHROPIC,
        Self {
            path: "/v1beta/openai",
            quirks: &[Quirk::NoFiles],
            ..hosted("gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY")
        },
        Self {
            quirks: &[Quirk::MistralHistory, Quirk::NoStreamOptions, Quirk::NoFiles],
            ..hosted("mistral", "https://api.mistral.ai", "MISTRAL_API_KEY")
        },
        Self {
            quirks: &[Quirk::ReasoningField, Quirk::NoJsonSchema, Quirk::NoFiles],
            ..hosted("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY")
        },
        Self {
            path: "/api/v1",
            key_header: Some(KeyHeader::Bearer),
            ..hosted("openrouter", "https://openrouter.ai", "OPENROUTER_API_KEY")
        },
        Self::OLLAMA,
        local("vllm", "http://127.0.0.1:8000", "VLLM_API_KEY"),
        Self {
            quirks: &[Quirk::NoFiles, Quirk::TextResults, Quirk::ThinkingBudget, Quirk::ChatFormat],
            ..local("llamacpp", "http://127.0.0.1:8080", "LLAMA_API_KEY")
        },
    ];

    /// The preset of this name, however it is spelt: `llama.cpp`, `OpenAI`, `azure_openai`.
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        let name = name.replace(['.', '-', '_'], "").to_ascii_lowercase().replace("azureopenai", "azure");
        Self::ALL.iter().find(|preset| preset.name == name)
    }
}
