//! Reads the events of a response into a reply.
//!
//! Calls and reasoning state come from finished items, since servers
//! differ in how their deltas name an item, and early encrypted content may be incomplete.

use std::cmp::Ordering;

use holdpoint_core::{CutOff, ModelOutput, Usage, weight_of_field};
use serde::Deserialize;
use serde_json::{Value, json};

use super::calls::{self, Item, Streamed, is_same_call, take_call, text};
use crate::config::HostedTool;
use crate::model::buffer::{ReplyBuffer, check_blocks, check_error, check_size, has_arguments, parse};
use crate::model::fault::Fault;
use crate::model::interface::Draft;
use crate::model::transport::Decoder;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    delta: Value,
    item_id: Value,
    arguments: Value,
    item: Option<Item>,
    response: Option<Response>,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Item>>,
    incomplete_details: Value,
    usage: Value,
    error: Value,
}

#[derive(Default)]
pub(in crate::model) struct ReplyDecoder {
    buffer: ReplyBuffer,
    items: Vec<Item>,
    /// Counted apart from the deltas, which the items repeat.
    size_of_items: usize,
    streamed: Streamed,
    has_begun: bool,
    has_ended: bool,
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &dyn Draft) -> Result<bool, Fault> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let Event { r#type, delta, item_id, arguments, item, response, error } = parse(data.as_bytes())?;
        check_error(&error)?;
        if r#type == "error" {
            return Err(Fault::of_error(&parse(data.as_bytes())?));
        }
        let Some(kind) = r#type.strip_prefix("response.") else { return Ok(false) };
        self.has_begun = true;
        let [delta, item_id] = [&delta, &item_id].map(|field| field.as_str().unwrap_or_default());
        match kind {
            "output_text.delta" => self.buffer.text(delta, draft),
            "refusal.delta" => self.buffer.refuse(delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                self.buffer.reasoning(delta, draft);
            }
            "reasoning_summary_part.added" if !self.buffer.output.reasoning.is_empty() => {
                self.buffer.reasoning("\n\n", draft);
            }
            "function_call_arguments.delta" => {
                self.streamed.arguments(item_id).push_str(delta);
                self.buffer.size += delta.len();
            }
            "function_call_arguments.done" => {
                let (streamed, whole) =
                    (self.streamed.arguments(item_id), arguments.as_str().unwrap_or_default());
                if streamed.is_empty() {
                    streamed.push_str(whole);
                    self.buffer.size += whole.len();
                }
            }
            "output_item.added" => {
                self.buffer.size += item.filter(is_call).map_or(0, |call| self.streamed.begin(&call));
            }
            "output_item.done" => self.keep(item.unwrap_or_default())?,
            "completed" | "incomplete" | "failed" => {
                let response = response.unwrap_or_default();
                let status = response.status.clone().filter(|_| kind == "completed");
                self.end(status.as_deref().unwrap_or(kind), response, draft)?;
            }
            _ => {}
        }
        check_blocks(self.streamed.count())?;
        check_size(self.buffer.size)?;
        Ok(self.has_ended)
    }

    fn document(&mut self, json: &[u8], draft: &dyn Draft) -> Result<(), Fault> {
        let mut response: Response = parse(json)?;
        self.has_begun = response.output.is_some();
        self.end(response.status.take().as_deref().unwrap_or("completed"), response, draft)
    }

    fn is_filtered(&self) -> bool {
        self.buffer.is_filtered()
    }

    fn finish(mut self) -> Result<ModelOutput, Fault> {
        let is_cut_off = self.buffer.output.cut_off.is_some();
        let is_unfinished = |item: &Item| is_call(item) && text(item, "status") == "incomplete";
        let has_all_calls = !self.items.iter().any(is_unfinished)
            && self.items.iter().filter(|item| is_call(item)).count() >= self.streamed.count();
        Fault::unless_whole(self.has_begun, is_cut_off || (self.has_ended && has_all_calls))?;
        let has_refusal = self.parts("message", "content").any(|part| part["type"] == "refusal");
        self.buffer.has_refusal |= has_refusal;
        self.buffer.output.annotations = self.annotations();
        let hosted = self.items.iter().filter(|item| is_hosted_call(item));
        self.buffer.output.hosted_calls = hosted.map(|item| item.clone().into()).collect();

        let mut calls: Vec<_> = self.items.iter_mut().filter(|item| is_call(item)).map(take_call).collect();
        if !is_cut_off {
            self.streamed.reconcile(&mut calls)?;
        }
        let mut output = self.buffer.finish(calls, None)?;
        output.native = state(self.items, output.calls.len());
        Ok(output)
    }
}

impl ReplyDecoder {
    fn keep(&mut self, item: Item) -> Result<(), Fault> {
        if item.get("id").is_some_and(Value::is_string) && self.items.contains(&item) {
            return Ok(());
        }
        self.size_of_items += item.iter().map(weight_of_field).sum::<usize>();
        // A call that is reported twice must not run twice.
        match self.items.iter_mut().find(|kept| is_call(&item) && is_call(kept) && is_same_call(kept, &item))
        {
            Some(kept) => calls::merge(kept, item)?,
            None => self.items.push(item),
        }
        check_blocks(self.items.len())?;
        check_size(self.size_of_items)
    }

    fn end(&mut self, status: &str, response: Response, draft: &dyn Draft) -> Result<(), Fault> {
        check_error(&response.error)?;
        match status {
            "completed" => {}
            "incomplete" => {
                self.buffer.output.cut_off = Some(CutOff::MaxOutputTokens);
                self.buffer.stop(response.incomplete_details["reason"].as_str().unwrap_or_default())?;
            }
            status => return Err(Fault::gave_up(status)),
        }
        self.buffer.output.usage = usage(&response.usage);
        self.complete(response.output.unwrap_or_default())?;
        // What came without deltas.
        if self.buffer.output.reasoning.is_empty() {
            let summary = self.texts("reasoning", "summary").join("\n\n");
            let text = if summary.is_empty() { self.texts("reasoning", "content").concat() } else { summary };
            self.buffer.reasoning(&text, draft);
        }
        let text = self.texts("message", "content").concat();
        self.buffer.text(text.strip_prefix(&self.buffer.output.text).unwrap_or_default(), draft);
        let refusal: String =
            self.parts("message", "content").filter_map(|part| part["refusal"].as_str()).collect();
        self.buffer.refuse(refusal.strip_prefix(&self.buffer.refusal).unwrap_or_default());
        self.has_ended = true;
        Ok(())
    }

    /// Takes the final list of items, where it says more than those that came one by one.
    fn complete(&mut self, output: Vec<Item>) -> Result<(), Fault> {
        let lacks_arguments = |item: &Item| is_call(item) && !has_arguments(&calls::arguments(item));
        let count_lacking = |items: &[Item]| items.iter().filter(|item| lacks_arguments(item)).count();
        let says_more = match output.len().cmp(&self.items.len()) {
            Ordering::Equal => count_lacking(&output) < count_lacking(&self.items),
            order => order.is_gt(),
        };
        if !says_more {
            return Ok(());
        }
        (self.items, self.size_of_items) = (Vec::new(), 0);
        output.into_iter().try_for_each(|item| self.keep(item))
    }

    fn parts(&self, kind: &str, field: &str) -> impl Iterator<Item = &Value> {
        let items = self.items.iter().filter(move |item| type_of(item) == kind);
        items.filter_map(move |item| item.get(field)?.as_array()).flatten()
    }

    /// The citations of every message, placed in the text that all of them make together.
    fn annotations(&self) -> Vec<Value> {
        let (mut annotations, mut offset) = (Vec::new(), 0);
        for part in self.parts("message", "content") {
            for mut annotation in part["annotations"].as_array().into_iter().flatten().cloned() {
                for key in ["index", "start_index", "end_index"] {
                    if let Some(index) = annotation[key].as_u64() {
                        annotation[key] = index.saturating_add(offset).into();
                    }
                }
                annotations.push(annotation);
            }
            offset += text_of(part).unwrap_or_default().chars().count() as u64;
        }
        annotations
    }

    fn texts(&self, kind: &str, field: &str) -> Vec<&str> {
        self.parts(kind, field).filter_map(text_of).collect()
    }
}

fn usage(counts: &Value) -> Option<Usage> {
    counts.is_object().then(|| Usage {
        input: counts["input_tokens"].as_u64().unwrap_or_default(),
        output: counts["output_tokens"].as_u64().unwrap_or_default(),
        cached: counts["input_tokens_details"]["cached_tokens"].as_u64(),
        reasoning: counts["output_tokens_details"]["reasoning_tokens"].as_u64(),
    })
}

/// The items to send back, or `None` where the text and the calls say it all.
fn state(mut items: Vec<Item>, calls: usize) -> Option<Value> {
    let mut calls = 0..calls;
    items.retain(|item| {
        matches!(type_of(item), "reasoning" | "message")
            || is_hosted_call(item)
            || (is_call(item) && calls.next().is_some())
    });
    // Reasoning is refused without the item that it led to.
    while items.pop_if(|last| type_of(last) == "reasoning").is_some() {}
    for item in &mut items {
        item.retain(|_, value| !value.is_null());
    }
    let reasoning = || items.iter().filter(|item| type_of(item) == "reasoning");
    // Without either field an item only refers to the provider's storage, which we have turned off.
    let is_whole = |item: &Item| {
        item.contains_key("encrypted_content")
            || item.get("content").is_some_and(|content| *content != json!([]))
    };
    let is_needed = reasoning().next().is_some()
        || items.iter().any(|item| item.contains_key("phase") || is_hosted_call(item));
    (is_needed && reasoning().all(is_whole)).then(|| items.into())
}

fn is_call(item: &Item) -> bool {
    type_of(item) == "function_call"
}

fn is_hosted_call(item: &Item) -> bool {
    HostedTool::of(type_of(item)).is_some()
}

fn type_of(item: &Item) -> &str {
    text(item, "type")
}

fn text_of(part: &Value) -> Option<&str> {
    part["text"].as_str()
}
