//! Turns items into a model's history, in which each call has exactly one result. None of it ever runs.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use holdpoint_core::decoding::decode;
use holdpoint_core::{CallId, Exchange, Message, Part, Prompt, Reply, ToolCall, ToolOutput, parse_arguments};
use serde_json::Value;

use super::custom;
use super::ids::LogId;
use super::input::{CallInput, Item, Role};
use super::lookup::{LoggedItems, LoggedReply};
use crate::error::ApiError;

/// `field` is where the request has the items, and each comes with its index there.
pub(super) fn build(
    items: &[(usize, &Item<'_>)],
    logged: &LoggedItems,
    field: &str,
) -> Result<Vec<Message>, ApiError> {
    build_after(None, items, logged, field)
}

/// Like [`build`], but it begins with a reply whose calls the items must answer.
pub(super) fn build_after(
    open: Option<&Arc<LoggedReply>>,
    items: &[(usize, &Item<'_>)],
    logged: &LoggedItems,
    field: &str,
) -> Result<Vec<Message>, ApiError> {
    let mut history = History { field, ..History::default() };
    for &(index, item) in items {
        // The answer to a hold is in the log, with the call that raised it.
        let is_decision = matches!(item.log_id(), Some(LogId::Hold(_))) && logged.turn(item).is_some();
        if let (Item::FunctionOutput { call_id, output }, false) = (item, is_decision) {
            history.outputs.entry(call_id).or_default().push_back((index, output));
        }
    }
    if let Some(turn) = open {
        history.add_logged(turn, &Item::Skipped)?;
    }
    for &(index, item) in items {
        match logged.turn(item) {
            Some(turn) if turn.is_pending => {
                let problem = "this item has a call that is still waiting; answer it in its own thread first";
                return Err(ApiError::invalid(format_args!("{field}[{index}]"), problem));
            }
            Some(turn) => {
                // Some clients leave out the calls that ran here, and the model would make them again.
                let earlier = std::iter::successors(turn.follows.as_ref(), |turn| turn.follows.as_ref());
                let is_new = |turn: &&Arc<LoggedReply>| {
                    !history.logged.contains(&Arc::as_ptr(turn))
                        && !history.compacted.contains(&turn.reply.id)
                };
                let left_out: Vec<_> = earlier.take_while(is_new).collect();
                left_out.iter().rev().try_for_each(|turn| history.add_logged(turn, &Item::Skipped))?;
                history.add_logged(turn, item)?;
            }
            // The log has it, if it has the calls.
            None if matches!(item, Item::Reasoning(state) if state.calls.keys().any(|call| logged.has_call(call))) =>
                {}
            // A reply that was cut off has an id, which some clients refer to for ever.
            None if matches!(item, Item::Reference { .. }) && logged.is_abandoned(item) => {}
            None => history.add_given(index, item)?,
        }
    }
    let unused = history.outputs.iter().filter_map(|(id, outputs)| Some((outputs.front()?.0, id))).min();
    unused.map_or(Ok(history.messages), |(index, id)| Err(no_call(field, index, id)))
}

pub(super) fn no_call(field: &str, index: usize, id: &str) -> ApiError {
    let problem = format_args!("No tool call found for function call output with call_id {id}.");
    ApiError::invalid(format_args!("{field}[{index}].call_id"), problem)
}

#[derive(Default)]
struct History<'a> {
    field: &'a str,
    messages: Vec<Message>,
    /// The function outputs that no call has taken yet. Some providers repeat ids.
    outputs: HashMap<&'a str, VecDeque<(usize, &'a Arc<ToolOutput>)>>,
    logged: HashSet<*const LoggedReply>,
    /// The ids of the replies that a `compaction` item has brought.
    compacted: HashSet<String>,
    /// Whether a call that comes next belongs to the last message.
    is_open: bool,
    /// The provider's id and state for the calls that follow a reasoning item, by our ids.
    call_states: BTreeMap<String, (String, Option<Value>)>,
}

impl History<'_> {
    fn add_logged(&mut self, turn: &Arc<LoggedReply>, item: &Item<'_>) -> Result<(), ApiError> {
        if !self.logged.insert(Arc::as_ptr(turn)) || turn.reply.id.is_empty() && turn.calls.is_empty() {
            return Ok(());
        }
        let exchanges = turn.calls.iter().map(|call| {
            let id = call.made.id.to_string();
            let given = self.take_output(&id).filter(|_| !call.ran_here);
            let result = given.or_else(|| call.result.clone()).ok_or_else(|| self.no_output(&id))?;
            Ok(Exchange { call: call.made.clone(), result })
        });
        let exchanges = exchanges.collect::<Result<_, ApiError>>()?;
        let reply = match item {
            Item::Message { parts, .. } if Part::join(parts) != turn.reply.text => {
                Arc::new(Reply { id: turn.reply.id.clone(), text: Part::join(parts), ..Reply::default() })
            }
            _ => turn.reply.clone(),
        };
        // Some clients send the reply's text back without its id.
        let is_open = std::mem::take(&mut self.is_open);
        self.messages.pop_if(|last| {
            matches!(last, Message::Assistant { reply: given, exchanges } if is_open && exchanges.is_empty() && given.text == reply.text)
        });
        self.messages.push(Message::Assistant { reply, exchanges });
        Ok(())
    }

    fn add_given(&mut self, index: usize, item: &Item<'_>) -> Result<(), ApiError> {
        match item {
            Item::Message { role, id, parts, is_refusal } => {
                let prompt = || Arc::new(Prompt { id: id.map(String::from), parts: parts.clone() });
                self.is_open = *role == Role::Assistant;
                self.messages.push(match role {
                    Role::System => Message::System(prompt()),
                    Role::User => Message::User(prompt()),
                    Role::Assistant => {
                        let (id, text) = (id.unwrap_or_default().into(), Part::join(parts));
                        let reply = Arc::new(Reply { id, text, is_refusal: *is_refusal, ..Reply::default() });
                        Message::Assistant { reply, exchanges: Vec::new() }
                    }
                });
            }
            Item::FunctionCall { call_id, name, arguments } => {
                let result = self.take_output(call_id).ok_or_else(|| self.no_output(call_id))?;
                self.add_call(index, call_id, name, *arguments, result);
            }
            Item::McpCall { id, name, arguments, output } => {
                self.add_call(index, id, name, CallInput::Json(arguments), output.clone())
            }
            Item::FunctionOutput { .. } => self.is_open = false,
            Item::Reasoning(state) => {
                let message = self.messages.pop_if(|last| {
                    matches!(last, Message::Assistant { exchanges, .. } if self.is_open && exchanges.is_empty())
                });
                let text = if let Some(Message::Assistant { reply, .. }) = message {
                    reply.text.clone()
                } else {
                    String::new()
                };
                let (provider, native) = (Some(state.provider.clone()), state.reply.clone());
                let reply = Arc::new(Reply {
                    text,
                    provider,
                    native,
                    reasoning: state.reasoning.clone(),
                    ..Reply::default()
                });
                self.messages.push(Message::Assistant { reply, exchanges: Vec::new() });
                (self.is_open, self.call_states) = (true, state.calls.clone());
            }
            Item::Compaction(history) => {
                if history.replaces_earlier {
                    self.messages.clear();
                }
                self.messages.extend(history.as_input(index));
                self.compacted.extend(history.reply_ids());
                self.is_open = false;
            }
            Item::Reference { id } => {
                let at = format_args!("{}[{index}].id", self.field);
                return Err(ApiError::invalid(at, format_args!("there is no stored item {id:?}")));
            }
            Item::ApprovalRequest { .. } | Item::Decision { .. } | Item::ToolList { .. } | Item::Skipped => {}
        }
        Ok(())
    }

    fn add_call(
        &mut self,
        index: usize,
        id: &str,
        name: &str,
        input: CallInput<'_>,
        result: Arc<ToolOutput>,
    ) {
        let (provider_id, native) = self.call_states.remove(id).unwrap_or((id.into(), None));
        let call = Arc::new(ToolCall {
            id: CallId::foreign(index, id),
            provider_id,
            name: name.into(),
            arguments: match input {
                // The call is history and will not run, so it need not be exact.
                CallInput::Json(arguments) => {
                    parse_arguments(&decode(arguments.as_bytes())).unwrap_or_default()
                }
                CallInput::Text(text) => custom::to_arguments(text),
            },
            is_custom: matches!(input, CallInput::Text(_)),
            native,
        });
        let exchange = Exchange { call, result };
        match self.messages.last_mut() {
            Some(Message::Assistant { exchanges, .. }) if self.is_open => exchanges.push(exchange),
            _ => self.messages.push(Message::Assistant { reply: Arc::default(), exchanges: vec![exchange] }),
        }
        self.is_open = true;
    }

    fn take_output(&mut self, id: &str) -> Option<Arc<ToolOutput>> {
        Some(self.outputs.get_mut(id)?.pop_front()?.1.clone())
    }

    fn no_output(&self, id: &str) -> ApiError {
        ApiError::invalid(self.field, format_args!("No tool output found for function call {id}."))
    }
}
