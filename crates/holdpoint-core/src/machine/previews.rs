//! Has a call previewed before it is held, and again before it is sent.
//!
//! A hold opens with its preview, which never changes. So a yes is always to what the reviewer was shown.

use std::sync::Arc;
use std::time::Duration;

use super::context::Context;
use super::report::{Availability, CallReport};
use super::{freezes, store_rewind};
use crate::base::{CallId, Position};
use crate::definition::Tool;
use crate::policy::{PreviewOptions, RuleEffect, RuleInput};
use crate::record::{Decision, Event, Preview, PreviewRequest};
use crate::state::{Call, PreviewStage, Provenance, Thread};

/// A call that goes out later than this after its preview, as after a restart, has another.
const LIFETIME: Duration = Duration::from_secs(5);

/// How often a preview is asked for between one hold and the next.
const MAX_TRIES: u32 = 5;

/// What an approved call's preview means for its dispatch.
pub(super) enum Recheck {
    Passed,
    /// It must be made again first.
    Due,
    /// It needs a new approval, for this reason.
    Failed(&'static str),
}

/// The record that must come before a call's approval is asked for, if any.
pub(super) fn before_hold(call: &Call, tool: &Tool, context: &Context<'_>) -> Option<Event> {
    want(call, tool, context).filter(|_| !call.may_have_acted() && !call.has_new_preview())
}

pub(super) fn recheck(thread: &Thread, call: &Call, tool: &Tool, context: &Context<'_>) -> Recheck {
    // An attempt that may have run would have changed the answer itself.
    let approval = call.approval.filter(|_| !call.may_have_acted()).and_then(|hold| thread.hold(hold));
    let Some(((hold, _), options)) = approval.zip(context.policy.preview_of(tool)) else {
        return Recheck::Passed;
    };
    let is_edited = hold.decision().and_then(Decision::edit).is_some();

    let had_none = hold.preview.as_ref().is_some_and(|preview| preview.has_failed);
    let shown = hold.last_preview().filter(|shown| is_edited || (options.recheck && !shown.has_failed));
    match (shown, &call.preview) {
        (None, _) => Recheck::Passed,
        (Some(shown), Some(PreviewStage::Made(new, _)))
            if !(new.agrees_with(shown) || (had_none && new.has_failed)) =>
        {
            Recheck::Failed(match is_edited {
                _ if new.has_failed => "the call was approved, but its preview could not be made again",
                true => "the call was edited, which has changed its preview",
                false => "the call was approved, but its preview has changed since",
            })
        }
        (_, Some(PreviewStage::Made(_, at))) if context.now < at.after(LIFETIME) => Recheck::Passed,
        _ => Recheck::Due,
    }
}

pub(super) fn want(call: &Call, tool: &Tool, context: &Context<'_>) -> Option<Event> {
    let options = context.policy.preview_of(tool)?;
    Some(match call.previews {
        ..MAX_TRIES => Event::PreviewWanted { call: call.id() },
        _ => made(call, options.name(), Err(format!("it was interrupted {MAX_TRIES} times"))),
    })
}

fn made(call: &Call, tool: String, answer: Result<String, String>) -> Event {
    Event::PreviewMade { call: call.id(), preview: Arc::new(Preview::new(Some(tool), answer)) }
}

/// Lets a preview out. `found` names the tool that the driver looked for, as `server/tool`.
pub(super) fn gate(
    thread: &Thread,
    id: CallId,
    found: String,
    availability: Availability,
    context: &mut Context<'_>,
) -> Option<Event> {
    let call = thread.call(id).filter(|call| matches!(call.awaited_preview(), Some(PreviewStage::Wanted)))?;
    if call.cancelled.is_some()
        || thread.suspension().is_some()
        || store_rewind::next(thread, context.continuity).is_some()
    {
        return None;
    }
    let own_id = CallId::mint(thread.id(), context.entropy);
    let about = call.tool(context.definitions).map(|tool| context.rule_input(thread, call, tool));
    let Some((about, options)) =
        about.and_then(|about| Some((about, context.policy.preview_of(about.tool)?)))
    else {
        return Some(made(call, found, Err("it is no longer configured".into())));
    };
    // A reload has named another tool meanwhile, which the driver looks for next.
    if options.name() != found {
        return None;
    }
    let sent = match availability {
        Availability::Ready { host, spec } => {
            send(thread, (call, own_id), &about, &Tool::new(&options.server, host, spec), options, context)
        }
        Availability::Missing(cause) | Availability::Unauthorised(cause) => Err(cause),
        Availability::NeedsCredentials => Err("its server needs credentials".into()),
    };
    Some(sent.unwrap_or_else(|cause| made(call, found, Err(cause))))
}

/// The model chooses a preview's input, so it meets the rules and the freezes as a call of the model's would.
fn send(
    thread: &Thread,
    (call, own_id): (&Call, CallId),
    about: &RuleInput<'_>,
    tool: &Tool,
    options: &PreviewOptions,
    context: &Context<'_>,
) -> Result<Event, String> {
    if call.provenance == Provenance::Imported {
        return Err("its thread was imported, and nobody here has taken it up".into());
    }
    // A bound `call.id` is an idempotency key, under which a server would answer the call with its preview.
    let mut rebound = about.arguments.clone();
    rebound.extend(context.policy.bindings(about, own_id)?);
    let mut arguments =
        context.policy.preview_arguments(options, &RuleInput { arguments: &rebound, ..*about })?;
    arguments.extend(context.policy.bindings(&RuleInput { tool, arguments: &arguments, ..*about }, own_id)?);
    if (&tool.label, &tool.spec.name, &arguments) == (&about.tool.label, &about.tool.spec.name, &rebound) {
        return Err("it would be the call itself".into());
    }
    let fit = tool.spec.schema.check(&arguments.clone().into());
    fit.map_err(|problem| format!("its arguments do not fit its tool's schema ({problem})"))?;
    let verdict = context.policy.verdict(&RuleInput { tool, arguments: &arguments, ..*about });
    if verdict.effect != RuleEffect::Allow {
        return Err("no rule allows it".into());
    }
    if !verdict.charges.is_empty() {
        return Err("the rule that allows it has a budget, which a preview cannot spend".into());
    }
    if freezes::stops_preview(thread, call, tool, context) {
        return Err("a freeze stops it".into());
    }
    let request = Arc::new(PreviewRequest { tool: options.name(), arguments });
    Ok(Event::PreviewSent { call: call.id(), request, rule: verdict.rule })
}

/// Without a report, the driver that sent it has gone. It only reads, so it is simply asked for again.
pub(super) fn conclude(
    thread: &Thread,
    id: CallId,
    sent_at: Position,
    report: Option<CallReport>,
) -> Option<Event> {
    let call = thread.call(id)?;
    let request = match call.awaited_preview()? {
        PreviewStage::Sent(request, at) if *at == sent_at => request,
        _ => return None,
    };
    let answer = match report {
        None if call.previews < MAX_TRIES => return Some(Event::PreviewWanted { call: id }),
        None => Err(format!("it was interrupted {MAX_TRIES} times")),
        Some(CallReport::Returned(output)) => {
            return Some(Event::PreviewMade {
                call: id,
                preview: Preview::of(request.tool.clone(), &output).into(),
            });
        }
        Some(CallReport::Rejected { code, message }) => {
            Err(format!("its server answered with error {code}: {message}"))
        }
        Some(CallReport::InputRequired(_)) => Err("its server asked a question".into()),
        Some(
            CallReport::NotRun(cause)
            | CallReport::Unauthorised(cause)
            | CallReport::Forgotten(cause)
            | CallReport::Lost(cause),
        ) => Err(cause),
    };
    Some(made(call, request.tool.clone(), answer))
}
