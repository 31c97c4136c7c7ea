//! Puts tool calls together from fragments whose indexes and ids cannot be trusted.
//!
//! Fragments that can be read in two ways fail the attempt, since the wrong reading would run a call
//! that the model did not make.

use holdpoint_core::{Pinned, RawCall, Toolbox, weight_of_field};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::model::buffer::{NO_ARGUMENTS, check_calls, has_arguments, into_text, is_json};
use crate::model::fault::Fault;

/// A piece of a call, as it arrives.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fragment {
    index: Value,
    id: Value,
    #[serde(rename = "type")]
    _type: IgnoredAny,
    function: Option<FunctionFragment>,
    /// Signatures, and whatever else the provider wants back.
    #[serde(flatten)]
    native: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FunctionFragment {
    name: Value,
    arguments: Value,
}

/// How a fragment says which call it belongs to.
#[derive(Clone, Default, PartialEq)]
struct Slot {
    index: Option<u64>,
    id: String,
}

impl Slot {
    fn fits_index(&self, call: &Self) -> bool {
        self.index.is_none() || self.index == call.index
    }

    fn fits_id(&self, call: &Self) -> bool {
        self.id.is_empty() || self.id == call.id
    }

    fn fits(&self, call: &Self) -> bool {
        self.fits_index(call) && self.fits_id(call)
    }
}

/// A call so far, or one fragment of it in the same form.
#[derive(Default)]
struct Partial {
    slot: Slot,
    name: String,
    arguments: String,
    native: Map<String, Value>,
    /// The last slot other than its own from which it took arguments.
    borrowed: Option<Slot>,
    /// Whether an earlier call took arguments that came in this one's slot.
    lost_arguments: bool,
    /// Whether a later call took arguments that fitted this one too.
    was_passed_over: bool,
}

impl From<Fragment> for Partial {
    fn from(Fragment { index, id, function, mut native, .. }: Fragment) -> Self {
        let FunctionFragment { name, arguments } = function.unwrap_or_default();
        native.retain(|_, value| !value.is_null());
        Self {
            slot: Slot { index: index.as_u64(), id: into_text(id) },
            name: into_text(name),
            arguments: into_text(arguments),
            native,
            ..Self::default()
        }
    }
}

impl Partial {
    fn size(&self) -> usize {
        let native: usize = self.native.iter().map(weight_of_field).sum();
        self.slot.id.len() + self.name.len() + self.arguments.len() + native
    }

    fn has_whole_arguments(&self) -> bool {
        self.arguments.trim_end().ends_with('}') && is_json(&self.arguments)
    }

    /// Some gateways open a call with an empty object, and then send the real arguments.
    fn is_finished(&self) -> bool {
        has_arguments(&self.arguments) && self.has_whole_arguments()
    }

    fn extend(&mut self, piece: Self) {
        if self.slot.id.is_empty() {
            self.slot.id = piece.slot.id;
        }
        if !piece.name.is_empty() {
            self.name = piece.name;
        }
        if self.arguments == NO_ARGUMENTS && !piece.arguments.trim().is_empty() {
            self.arguments.clear();
        }
        self.arguments.push_str(&piece.arguments);
        self.native.extend(piece.native);
    }

    /// Whether this only trails `earlier`: as a signature alone, its name again, or all of it again.
    fn adds_nothing_to(&self, earlier: &Self) -> bool {
        if self.arguments.is_empty() {
            let is_same_slot = self.slot.index == earlier.slot.index && self.slot.fits_id(&earlier.slot);
            self.name.is_empty() || (is_same_slot && self.name == earlier.name)
        } else {
            self.has_identity_of(earlier) && self.arguments == earlier.arguments
        }
    }

    fn has_identity_of(&self, other: &Self) -> bool {
        !self.slot.id.is_empty() && self.slot == other.slot && self.name == other.name
    }

    /// Whether this did no more than announce `later`, which then came under another index or id.
    fn only_announces(&self, later: &Self) -> bool {
        let shares_index = self.slot.index == later.slot.index;
        let shares_id = !self.slot.id.is_empty() && self.slot.id == later.slot.id;
        let is_opening = match self.arguments.trim() {
            "" => shares_index || shares_id,
            NO_ARGUMENTS => shares_index && later.slot.fits_id(&self.slot),
            _ => false,
        };
        is_opening && self.name == later.name && has_arguments(&later.arguments)
    }

    /// Whether `later` may be this call again, with more of its arguments.
    fn may_be_draft_of(&self, later: &Self) -> bool {
        self.has_identity_of(later)
            && later.arguments.starts_with(self.arguments.trim_end_matches(['}', ']', '"', ' ']))
    }
}

pub(super) struct Calls {
    /// Only the names on offer can tell the rest of a name from the start of a call.
    toolbox: Pinned<Toolbox>,
    calls: Vec<Partial>,
}

impl Calls {
    pub(super) fn new(toolbox: Pinned<Toolbox>) -> Self {
        Self { toolbox, calls: Vec::new() }
    }

    /// Takes a fragment, and says how many bytes that added.
    pub(super) fn add(&mut self, fragment: Fragment) -> Result<usize, Fault> {
        let piece = Partial::from(fragment);
        let size = piece.size();
        if piece.name.is_empty() {
            self.add_nameless(piece);
        } else {
            self.add_named(piece)?;
        }
        check_calls(self.calls.len())?;
        Ok(size)
    }

    /// Takes the calls of a whole message, unless fragments have already given all that they say.
    pub(super) fn add_whole(&mut self, whole: Vec<Fragment>) -> Result<usize, Fault> {
        check_calls(whole.len())?;
        if whole.is_empty() || (!self.calls.is_empty() && self.calls.iter().all(Partial::has_whole_arguments))
        {
            return Ok(0);
        }
        self.calls = whole.into_iter().map(Partial::from).collect();
        for (index, call) in (0..).zip(&mut self.calls) {
            call.slot.index = Some(index);
        }
        Ok(self.calls.iter().map(Partial::size).sum())
    }

    fn latest(&self, test: impl Fn(&Partial) -> bool) -> Option<usize> {
        self.calls.iter().rposition(test)
    }

    fn add_nameless(&mut self, piece: Partial) {
        let slot = &piece.slot;
        if let Some(owner) = self.latest(|call| slot.fits(&call.slot)) {
            for call in &mut self.calls[..owner] {
                call.was_passed_over |= slot.fits(&call.slot) && !piece.arguments.is_empty();
            }
            return self.calls[owner].extend(piece);
        }
        // Some servers make up a new id or index for every fragment, and send the name only with the first.
        let named = |fits: fn(&Slot, &Slot) -> bool| {
            self.latest(|call| !call.name.is_empty() && fits(slot, &call.slot))
        };
        match named(Slot::fits_index).or_else(|| named(Slot::fits_id)) {
            Some(owner) if !piece.arguments.is_empty() && !self.calls[owner].is_finished() => {
                self.calls[owner].borrowed = Some(slot.clone());
                self.calls[owner].extend(piece);
            }
            _ => self.calls.push(piece),
        }
    }

    fn add_named(&mut self, mut piece: Partial) -> Result<(), Fault> {
        let slot = &piece.slot;
        let nearest = self
            .latest(|call| slot.fits(&call.slot))
            .or_else(|| self.latest(|call| slot.fits_index(&call.slot)))
            .or_else(|| self.latest(|_| true).filter(|&last| slot.fits_id(&self.calls[last].slot)));
        if let Some(owner) = nearest
            && let Some(name) = self.joined_name(&self.calls[owner], &piece)?
        {
            self.calls[owner].extend(Partial { name, ..piece });
            return Ok(());
        }
        let mut borrowed = self.calls.iter().filter_map(|call| call.borrowed.as_ref());
        piece.lost_arguments = borrowed.any(|taken| slot.fits(taken) || taken.fits(slot));
        self.calls.push(piece);
        Ok(())
    }

    /// The name that `call` has if `piece` continues it, or `None` if `piece` starts a call.
    fn joined_name(&self, call: &Partial, piece: &Partial) -> Result<Option<String>, Fault> {
        let is_same_slot = piece.slot.fits(&call.slot);
        if call.name.is_empty() {
            return Ok(is_same_slot.then(|| piece.name.clone()));
        }
        let is_whole = call.has_whole_arguments();
        let is_finished = is_whole && has_arguments(&call.arguments);
        if is_finished && !piece.arguments.trim().is_empty() {
            return Ok(None);
        }
        let begins_tool = |name: &str| self.toolbox.tools().iter().any(|tool| tool.alias.starts_with(name));
        let joined = format!("{}{}", call.name, piece.name);
        let (can_join, can_start) =
            (begins_tool(&joined), piece.name == call.name || begins_tool(&piece.name));
        // A server that gives ids would give one to a new call.
        let is_claimed = is_same_slot && !call.slot.id.is_empty();
        Ok(if can_join {
            let may_repeat = piece.name == call.name;
            if can_start && (may_repeat || !is_claimed) && self.toolbox.get(&call.name).is_some() {
                return Err(Fault::unreadable("the name of a call can be read in two ways"));
            }
            Some(joined)
        } else if can_start && piece.name.starts_with(&call.name) {
            // Some servers repeat the name so far on every fragment, so it starts a call only after a whole one.
            let is_opening = is_claimed && !is_finished && !piece.slot.id.is_empty();
            (is_same_slot && (!is_whole || is_opening)).then(|| piece.name.clone())
        } else if can_start {
            (is_claimed && !is_whole).then_some(joined)
        } else {
            // The model made the name up, and its first part must not run in its place.
            (is_same_slot || !is_whole).then_some(joined)
        })
    }

    /// In a reply that was cut off, unfinished arguments are no sign of a fragment gone astray.
    pub(super) fn finish(self, is_cut_off: bool) -> Result<Vec<RawCall>, Fault> {
        let mut calls: Vec<Partial> = Vec::with_capacity(self.calls.len());
        for call in self.calls {
            match calls.iter_mut().rfind(|earlier| call.adds_nothing_to(earlier)) {
                Some(earlier) => earlier.native.extend(call.native),
                None if call.name.is_empty() && call.arguments.is_empty() => {}
                None => {
                    calls.retain(|earlier| !earlier.only_announces(&call));
                    if calls.iter().any(|earlier| earlier.may_be_draft_of(&call)) {
                        return Err(Fault::unreadable("a call comes twice, with other arguments"));
                    }
                    calls.push(call);
                }
            }
        }
        let is_malformed = |call: &Partial| has_arguments(&call.arguments) && !call.has_whole_arguments();
        let may_be_mixed_up = !is_cut_off && calls.iter().any(is_malformed);
        let is_short = |call: &Partial| {
            (call.lost_arguments || (call.was_passed_over && may_be_mixed_up)) && !call.is_finished()
        };
        if calls.iter().any(is_short) {
            return Err(Fault::unreadable("it does not say which call some arguments belong to"));
        }
        let raw = |Partial { slot, name, arguments, native, .. }| RawCall {
            provider_id: slot.id,
            name,
            arguments,
            native: (!native.is_empty()).then(|| native.into()),
        };
        Ok(calls.into_iter().map(raw).collect())
    }
}
