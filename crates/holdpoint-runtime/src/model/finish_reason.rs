//! What a provider's reason for ending a reply says about that reply, in any dialect.

use holdpoint_core::CutOff;

/// The kinds of reason.
pub(super) enum FinishReason {
    /// The model had finished.
    Finished,
    CutOff(CutOff),
    /// The provider broke down, or could not read what its model wrote.
    Failed,
    Unknown,
}

impl FinishReason {
    /// Gateways pass on the words of the provider behind them, so each dialect may meet any of these.
    pub(super) fn read(reason: &str) -> Self {
        // Gemini adds a detail, as in `content_filter: PROHIBITED_CONTENT`.
        let reason = reason.split(':').next().unwrap_or_default().trim().to_ascii_lowercase();
        match reason.as_str() {
            "stop" | "stop_sequence" | "end" | "end_turn" | "pause_turn" | "eos" | "eos_token"
            | "complete" | "completed" | "tool_call" | "tool_calls" | "tool_use" | "function_call" => {
                Self::Finished
            }
            "length"
            | "model_length"
            | "max_tokens"
            | "max_output_tokens"
            | "model_context_window_exceeded" => Self::CutOff(CutOff::MaxOutputTokens),
            "content_filter"
            | "content_filtered"
            | "refusal"
            | "guardrail_intervened"
            | "sensitive"
            | "safety"
            | "image_safety"
            | "prohibited_content"
            | "blocklist"
            | "spii"
            | "recitation" => Self::CutOff(CutOff::ContentFilter),
            "error"
            | "abort"
            | "insufficient_system_resource"
            | "schema_enforcement_failed"
            | "function_call_filter"
            | "malformed_function_call" => Self::Failed,
            _ => Self::Unknown,
        }
    }
}
