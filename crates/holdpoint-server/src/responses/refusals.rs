//! Refusals as OpenAI words them, where clients are known to match its words.

use axum::http::StatusCode;
use holdpoint_core::{HoldId, Refusal};

use super::ids;
use crate::error::ApiError;

pub(super) fn explain_refusal(refusal: &Refusal) -> ApiError {
    let mut error = ApiError::from(refusal);
    match refusal {
        Refusal::Unanswered { approvals, other_holds, functions } => {
            let approvals = list(approvals, ids::APPROVAL_REQUEST)
                .map(|ids| format!("The following MCP approval requests do not have an approval: {ids}."));
            let others =
                list(other_holds, "hold_").map(|ids| format!("These holds wait for a decision: {ids}."));
            let functions =
                functions.iter().map(|id| format!("No tool output found for function call {id}."));
            let sentences: Vec<_> = approvals.into_iter().chain(others).chain(functions).collect();
            error = ApiError::new(StatusCode::BAD_REQUEST, sentences.join(" "));
        }
        Refusal::AlreadyDecided { .. } => {
            error.message +=
                ". To see what followed, send that decision again, or empty input with previous_response_id.";
        }
        _ => {}
    }
    error
}

pub(super) fn list(holds: &[HoldId], prefix: &str) -> Option<String> {
    (!holds.is_empty())
        .then(|| holds.iter().map(|hold| hold.with_prefix(prefix)).collect::<Vec<_>>().join(", "))
}
