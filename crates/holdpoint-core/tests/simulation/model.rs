//! A model that does whatever it is allowed to, and some things that it is not.

use holdpoint_core::{
    Compacted, Conversation, FailureKind, ModelFailure, ModelOutput, ModelRequest, RawCall,
};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::json;

use crate::setups::GATED;
use crate::world::Random;

/// The smallest window, which a few calls fill.
pub(crate) const LIMIT: Option<usize> = Some(0);

/// Makes the compaction that is due, if any. Now and then its summary fails.
pub(crate) fn compact(conversation: &Conversation, random: &mut Random) -> Option<Compacted> {
    let mut plan = conversation.plan(LIMIT)?;
    let failure = random.random_ratio(1, 3).then(|| "it is down".into());
    while let Some(material) =
        plan.material.as_mut().filter(|it| failure.is_none() && it.next_request().is_some())
    {
        material.advance("Nothing was denied, and no call is in doubt.");
    }
    Some(plan.finish(failure))
}

pub(crate) fn reply(request: &ModelRequest, random: &mut Random) -> Result<ModelOutput, ModelFailure> {
    if random.random_ratio(1, 20) {
        let kind = if random.random_ratio(1, 6) { FailureKind::SafetyStop } else { FailureKind::Unavailable };
        return Err(ModelFailure::new(kind, "no"));
    }
    let mut output =
        ModelOutput { text: format!("text {}", random.random::<u16>()), ..ModelOutput::default() };
    if request.agent.settings.format.is_some() && random.random_ratio(7, 8) {
        // One object serves as a progress ledger and as a chair's choice.
        let is_done = random.random_ratio(1, 4);
        let choice = json!({
            "is_request_satisfied": is_done,
            "is_in_loop": false,
            "is_progress_being_made": random.random_ratio(3, 4),
            "next_speaker": (["worker", "helper", "desk"].choose(random)),
            "instruction_or_question": "Go on.",
            "terminate": is_done,
        });
        output.text = choice.to_string();
    } else if !request.toolbox.tools().is_empty() && random.random_ratio(3, 5) {
        output.calls = (0..random.random_range(1..=3)).map(|_| call(request, random)).collect();
    }
    Ok(output)
}

fn call(request: &ModelRequest, random: &mut Random) -> RawCall {
    let name = match random.random_range(0..12) {
        0 => "nonesuch",
        1..=3 => GATED,
        _ => request.toolbox.tools().choose(random).map_or("", |tool| &tool.alias),
    };
    let arguments = match random.random_range(0..15) {
        0 => r#"{"n": "#.into(),
        1 => r#"{"n": "ten"}"#.into(),
        // Few values, so that identical calls are common.
        _ => json!({ "n": random.random_range(0..3), "task": "Help.", "question": "Well?", "changes": { "a": 1 } }).to_string(),
    };
    RawCall { provider_id: "call_0".into(), name: name.into(), arguments, native: None }
}
