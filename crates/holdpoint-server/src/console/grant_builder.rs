//! The choices from which a reviewer builds a grant. What they add up to is for the server's sentence to say.

use std::time::Duration;

use holdpoint_core::{Call, GrantRequest, Hold, Leeway, Thread, spell_duration};
use serde_json::Value;

use super::{text, values};

const MINUTES: [u64; 6] = [5, 15, 60, 4 * 60, 8 * 60, 24 * 60];
const LABEL_CHARACTERS: usize = 120;

pub(super) struct GrantBuilder {
    pub(super) arguments: Vec<Argument>,
    /// How many further arguments there are, which must stay the same.
    pub(super) omitted: usize,
    /// From the shortest, each with whether it is the default.
    pub(super) durations: Vec<(String, bool)>,
    /// What the scope `thread` stands for.
    pub(super) place: &'static str,
    /// The principal whose other calls it may cover, if it may.
    pub(super) caller: Option<String>,
}

/// One that may be allowed to differ.
pub(super) struct Argument {
    pub(super) label: String,
    /// Its name as JSON.
    pub(super) key: String,
    /// Each with what it means for this value.
    pub(super) leeways: Vec<(Leeway, String)>,
}

impl GrantBuilder {
    /// Gives `None` if the hold's approval can have no grant.
    pub(super) fn of(thread: &Thread, hold: &Hold, call: &Call) -> Option<Self> {
        let offer = hold.terms.grant?;
        let unbound = || hold.arguments(call).iter().filter(|(name, _)| !call.is_bound(name));
        let named = unbound().filter(|(name, _)| name.len() <= text::ABRIDGED);
        let arguments: Vec<_> =
            named.take(GrantRequest::MAX_VARIED).map(|(name, value)| Argument::of(name, value)).collect();
        let shorter = MINUTES.map(Duration::from_mins).into_iter().filter(|&each| each < offer.max);
        let choice = |each| (spell_duration(each), each == offer.default_duration());
        let owner = &thread.header().owner;
        Some(Self {
            omitted: unbound().count() - arguments.len(),
            arguments,
            durations: shorter.chain([offer.max]).map(choice).collect(),
            place: match thread.outside_call().map(|outside| &outside.origin.words.session) {
                None => "This thread",
                Some(Some(_)) => "This session",
                Some(None) => "Calls with no session",
            },
            caller: (call.caller.principal == *owner).then(|| text::shorten(owner, LABEL_CHARACTERS)),
        })
    }
}

impl Argument {
    fn of(name: &str, value: &Value) -> Self {
        // Any word is a shell line too, so the name must suggest one.
        let is_command =
            ["command", "cmd", "script", "shell"].iter().any(|word| name.to_lowercase().contains(word));
        let fitting = Leeway::ALL
            .into_iter()
            .filter(|leeway| leeway.fits(value) && (is_command || *leeway != Leeway::MoreWords));
        let described = |leeway: Leeway| (leeway, text::shorten(&leeway.describe(value), LABEL_CHARACTERS));
        Self {
            label: values::spell_key(name),
            key: values::source(&name.into()),
            leeways: fitting.map(described).collect(),
        }
    }
}

/// A leeway's words while the arguments are being edited, when its value is not yet known.
pub(super) fn without_value(leeway: &Leeway) -> &'static str {
    match leeway {
        Leeway::AtMost => "a number from 0 to the approved one",
        Leeway::SameFolder => "a path in or below the approved one's folder that is not hidden",
        Leeway::MoreWords => "made of the approved commands, each with any words added to its end",
        Leeway::Any => "anything",
    }
}
