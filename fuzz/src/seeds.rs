//! Valid inputs for the fuzzer to change.

use serde_json::{Value, json};

use crate::threads::PAUSED;

pub(crate) const EXPORT: &str = include_str!("../../tests/fixtures/format-1/export.json");
const CAPTURES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/holdpoint-runtime/src/model/tests/captures");

pub(crate) fn model_streams() -> Vec<Vec<u8>> {
    let events =
        |events: &[Value]| events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>();
    let delta = |delta| json!({ "choices": [{ "delta": delta }] });
    let thinking = events(&[
        delta(json!({ "reasoning_content": "Hm." })),
        delta(json!({ "content": "<think>é</thi" })),
        delta(json!({ "content": [{ "type": "text", "text": "nk>Yes." }], "refusal": "No." })),
        json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] }),
    ]);
    let call = json!({ "id": 1, "function": { "name": "pay", "arguments": { "to": "ann" } } });
    let whole = json!({
        "choices": [{ "message": { "content": "Hi.", "tool_calls": [call] }, "finish_reason": "tool_calls" }],
        "content": [{ "type": "thinking", "thinking": "Hm.", "signature": "s" }, { "type": "text", "text": "Hi." }],
        "stop_reason": "end_turn",
        "output": [{ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "Hm." }] }],
        "status": "completed",
    });
    let captures = std::fs::read_dir(CAPTURES).expect("the captures are in the tree");
    let captures = captures.filter_map(|entry| std::fs::read(entry.ok()?.path()).ok());
    captures.chain([thinking, whole.to_string()].map(String::into_bytes)).collect()
}

pub(crate) fn mcp_events() -> Vec<Vec<u8>> {
    let schema = json!({ "type": "object", "properties": { "to": { "type": "string", "pattern": "^a" } } });
    let form =
        json!({ "method": "elicitation/create", "params": { "message": "Who?", "requestedSchema": schema } });
    let results = [
        json!({ "content": [{ "type": "text", "text": "paid" }], "structuredContent": { "n": 1 }, "isError": false }),
        json!({ "content": [{ "type": "image", "mimeType": "image/png", "data": "AAAA" }] }),
        json!({ "content": [{ "type": "resource", "resource": { "uri": "file:///a", "text": "A" } }] }),
        json!({ "resultType": "input_required", "inputRequests": { "who": form }, "requestState": "s" }),
        json!({ "tools": [{ "name": "pay", "inputSchema": schema, "annotations": { "readOnlyHint": true } }] }),
    ];
    let event = |result| {
        format!(
            ": hello\r\nid: 1\nretry: 5\nevent: message\ndata: {}\n\n",
            json!({ "id": 1, "result": result })
        )
    };
    results.map(|result| event(result).into_bytes()).into()
}

pub(crate) fn responses_inputs() -> Vec<Vec<u8>> {
    let hold = PAUSED.thread.open_holds().next().expect("it is paused");
    let parts = json!([
        { "type": "input_text", "text": "Pay." },
        { "type": "input_image", "image_url": "data:image/png;base64,AAAA" },
        { "type": "input_file", "filename": "a.txt", "file_data": "AAAA" },
    ]);
    bodies([
        json!({ "model": "m", "input": [
            { "role": "user", "content": parts },
            { "type": "reasoning", "encrypted_content": "holdpoint1.e30" },
            { "type": "function_call", "call_id": "c", "namespace": "n", "name": "f", "arguments": "{\"n\": 1e3}" },
            { "type": "function_call_output", "call_id": "c", "output": "ok" },
            { "type": "mcp_call", "id": hold.call, "name": "pay", "arguments": "{}", "output": "paid" },
            { "type": "mcp_approval_response", "approval_request_id": hold.id, "approve": true },
            { "type": "item_reference", "id": "rs_1" },
        ] }),
        json!({
            "model": "m", "input": "Pay.", "temperature": 0.5, "metadata": { "a": "b" }, "reasoning": { "effort": "low" },
            "text": { "format": { "type": "json_schema", "name": "n", "description": "d", "schema": {} } },
            "tool_choice": { "type": "allowed_tools", "mode": "auto", "tools": [{ "type": "function", "name": "f" }] },
            "tools": [
                { "type": "namespace", "name": "n", "tools": [{ "type": "function", "name": "f", "parameters": {} }] },
                { "type": "mcp", "server_label": "bank", "server_url": "http://127.0.0.1:1/mcp?a=b", "authorization": "t",
                  "headers": { "x": "y" }, "allowed_tools": ["pay"], "require_approval": { "never": { "read_only": true } } },
            ],
        }),
    ])
}

pub(crate) fn agui_inputs() -> Vec<Vec<u8>> {
    let image =
        json!({ "type": "image", "source": { "type": "data", "value": "AAAA", "mimeType": "image/png" } });
    let messages = json!([
        { "id": "first", "role": "user", "content": "Go.", "metadata": { "holdpoint": { "seen": 99 } } },
        { "id": "t", "role": "tool", "toolCallId": "c", "content": "ok" },
        { "id": "second", "role": "user", "content": [{ "type": "text", "text": "More." }, image] },
    ]);
    let answers = PAUSED.thread.open_holds().map(|hold| {
        let payload = json!({ "action": hold.subject.actions()[0], "value": null });
        json!({ "interruptId": hold.id, "status": "resolved", "payload": payload })
    });
    bodies([
        json!({ "threadId": "t", "runId": "supersede", "messages": messages, "state": { "a": 1 },
                "tools": [{ "name": "f", "parameters": {} }], "context": [{ "description": "d", "value": "v" }] }),
        json!({ "threadId": "t", "runId": "r", "messages": [messages[0]], "resume": answers.collect::<Value>() }),
    ])
}

pub(crate) fn exports() -> Vec<Vec<u8>> {
    vec![PAUSED.write(&()).into_bytes()]
}

pub(crate) fn logs() -> Vec<Vec<u8>> {
    let ends = (1..=PAUSED.records.len()).rev().step_by(8);
    ends.map(|end| holdpoint_core::encode(&PAUSED.records[..end]).into_bytes()).collect()
}

fn bodies(bodies: impl IntoIterator<Item = Value>) -> Vec<Vec<u8>> {
    bodies.into_iter().map(|body| body.to_string().into_bytes()).collect()
}
