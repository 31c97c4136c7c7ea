//! Tells from a provider's error that a request did not fit its model's window, and how large that is.

use holdpoint_core::ModelFailure;
use serde_json::Value;

/// OpenAI's, llama.cpp's, and Anthropic's for a body with too many bytes.
const CODES: [&str; 3] = [ModelFailure::OVERFLOW, "exceed_context_size_error", "request_too_large"];

/// Most providers have no code for it.
const PHRASES: [&str; 12] = [
    "prompt is too long",
    "input is too long",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "exceeds the context window",
    "exceeds the context length",
    "exceed context limit",
    "exceeds the available context size",
    "exceeds the maximum number of tokens",
    "greater than the context length",
    "reduce the length of the messages",
];

/// What the codes say that providers give to every bad request, less case and punctuation.
const GENERAL_CODES: [&str; 5] =
    ["invalidrequest", "invalidargument", "invalidparameter", "badrequest", "validation"];

/// The fields that a provider may blame for a request's length.
const LENGTH_PARAMS: [&str; 8] = [
    "messages",
    "input",
    "prompt",
    "input_tokens",
    "input_text",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
];

/// The words that come just before the size of the window.
const BEFORE_WINDOW: [&str; 8] = [
    "maximum context length is ",
    "maximum prompt length is ",
    "maximum model length of ",
    "for model with ",
    "tokens allowed (",
    "context size (",
    "configured limit of ",
    " > ",
];

/// A smaller number is about something else.
const MIN_WINDOW: u32 = 256;

/// A refusal of a request for its length.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Overflow {
    /// In tokens, if the provider says.
    pub(super) window: Option<u32>,
}

/// `words` are those of the `error` object. They may quote a client's text, so they count only if
/// its status, its code and its `param` do not say otherwise.
pub(super) fn read(error: &Value, words: &str, is_rejection: bool) -> Option<Overflow> {
    let words = words.to_ascii_lowercase();
    let has_code = CODES.iter().any(|code| error["code"] == *code || error["type"] == *code);
    let has_phrase = PHRASES.iter().any(|phrase| words.contains(phrase));
    if !(has_code || (is_rejection && has_phrase && !names_another_cause(error))) {
        return None;
    }
    let in_words = BEFORE_WINDOW.iter().filter_map(|marker| {
        let digits = words.split_once(marker)?.1.chars().take_while(|c| c.is_ascii_digit() || *c == ',');
        digits.filter(char::is_ascii_digit).collect::<String>().parse().ok()
    });
    let in_field = error["n_ctx"].as_u64().and_then(|tokens| u32::try_from(tokens).ok());
    Some(Overflow { window: in_field.into_iter().chain(in_words).find(|&tokens| tokens >= MIN_WINDOW) })
}

fn names_another_cause(error: &Value) -> bool {
    let field = |name: &str| error[name].as_str().unwrap_or_default().to_ascii_lowercase();
    let (code, param) = (field("code").replace(|c: char| !c.is_ascii_alphabetic(), ""), field("param"));
    let is_general = code.is_empty() || GENERAL_CODES.iter().any(|general| code.contains(general));
    !is_general || !(param.is_empty() || LENGTH_PARAMS.contains(&param.as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_code_or_else_the_words_tell_of_an_overflow_and_its_window() {
        let plain = || json!({"type": "invalid_request_error"});
        for (error, words, expected) in [
            (json!({"code": "context_length_exceeded"}), "Too much.", Some(None)),
            (
                json!({"type": "exceed_context_size_error", "n_ctx": 512}),
                "context size (9999",
                Some(Some(512)),
            ),
            (plain(), "prompt is too long: 213462 tokens > 200000 maximum", Some(Some(200_000))),
            (plain(), "This model's maximum context length is 8,192 tokens, however 9000", Some(Some(8192))),
            (
                plain(),
                "count (1196265) exceeds the maximum number of tokens allowed (1048575)",
                Some(Some(1_048_575)),
            ),
            (
                plain(),
                "40000 tokens, too large for model with 32768 maximum context length",
                Some(Some(32768)),
            ),
            (plain(), "max_tokens: 90000 > 64000, which is the most for this model", None),
            (json!({"code": "invalid_value"}), "'prompt is too long > 256' is not valid", None),
            (json!({"param": "response_format"}), "'prompt is too long > 256' is not valid", None),
            (json!({"code": 400, "param": "input_tokens"}), "maximum context length is 512", Some(Some(512))),
            (json!({"code": "invalid_request_error"}), "maximum context length is 512", Some(Some(512))),
            (json!({"code": "3051", "param": null}), "maximum context length is 512", Some(Some(512))),
        ] {
            assert_eq!(read(&error, words, true).map(|overflow| overflow.window), expected, "{words}");
        }
        assert_eq!(read(&plain(), "Slow down, or reduce the length of the messages", false), None);
    }
}
