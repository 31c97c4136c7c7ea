//! Which calls and turns a freeze stops.

use super::context::Context;
use crate::definition::{Definitions, Tool};
use crate::policy::{Freeze, Policy};
use crate::record::{Event, FramePath};
use crate::state::{Call, Thread};

/// The record that stops a call, if a freeze in force matches it.
pub(super) fn stop(thread: &Thread, call: &Call, context: &Context<'_>) -> Option<Event> {
    let mut freezes = context.freezes.iter();
    let freeze = freezes.find(|freeze| freeze.stops(thread, call, context.policy, context.definitions))?;
    Some(Event::CallFrozen { call: call.id(), freeze: freeze.id.clone() })
}

/// Whether a freeze in force stops the preview of a call, which this tool gives.
pub(super) fn stops_preview(thread: &Thread, call: &Call, tool: &Tool, context: &Context<'_>) -> bool {
    context.freezes.iter().any(|freeze| {
        freeze.covers_source(thread, call, context.definitions)
            && freeze.covers_tool(&tool.label, &tool.spec.name)
    })
}

impl Freeze {
    /// Whether a thread's turn is under way, and has a call that it stops or would stop any that it made.
    pub fn matches_turn(&self, thread: &Thread, policy: &Policy, definitions: &Definitions) -> bool {
        let callers = thread.caller.iter().map(|caller| caller.principal.as_str());
        let stops_all = self.tool.is_none()
            && self.tenant == thread.header().tenant
            && self.covers_caller(callers.chain([thread.header().owner.as_str()]))
            && self.covers_agent(agents(thread, definitions, None));
        let stops_one = || thread.unsettled_calls().any(|call| self.stops(thread, call, policy, definitions));
        thread.root().is_in_turn() && (stops_all || stops_one())
    }

    fn stops(&self, thread: &Thread, call: &Call, policy: &Policy, definitions: &Definitions) -> bool {
        // A request may have given a configured server another label.
        let aliases = call.tool(definitions).into_iter().flat_map(|tool| policy.servers_at(&tool.host));
        let mut servers = call.server().into_iter().chain(aliases.map(|(name, _)| name.as_str()));
        call.is_outbound()
            && self.covers_source(thread, call, definitions)
            && servers.any(|server| self.covers_tool(server, call.tool_name()))
    }

    fn covers_source(&self, thread: &Thread, call: &Call, definitions: &Definitions) -> bool {
        self.tenant == thread.header().tenant
            && self.covers_caller([call.caller.principal.as_str(), &thread.header().owner].into_iter())
            && self.covers_agent(agents(thread, definitions, Some(&call.frame)))
    }
}

/// The names of all that is running, or of all that leads to one frame.
fn agents<'a>(
    thread: &'a Thread,
    definitions: &'a Definitions,
    leading_to: Option<&'a FramePath>,
) -> impl Iterator<Item = &'a str> {
    let frames =
        thread.live_frames().filter(move |(path, _)| leading_to.is_none_or(|end| end.is_within(path)));
    let names = frames.filter_map(|(_, frame)| frame.member.as_ref()).flat_map(|member| {
        let agent = definitions.get(&member.setup_id).and_then(|setup| setup.agent(&member.name));
        agent.map(|agent| agent.name.as_str()).into_iter().chain([&*member.name])
    });
    names.chain(thread.outside_call().and_then(|outside| outside.origin.words.agent.as_deref()))
}
