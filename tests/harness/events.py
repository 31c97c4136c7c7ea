"""Reads a Responses stream off the wire, and checks it."""

import json
import re

NEVER_NULL = """id object created_at status model output tools tool_choice truncation parallel_tool_calls
    text temperature top_p presence_penalty frequency_penalty top_logprobs store background service_tier
    metadata"""
NULLABLE = """completed_at incomplete_details previous_response_id instructions error reasoning usage
    max_output_tokens max_tool_calls safety_identifier prompt_cache_key"""

# What may come between an item's `added` and `done`.
INNER_EVENTS = {
    "message": r"content_part.added ((output_text.delta )+output_text|(refusal.delta )+refusal).done "
    r"content_part.done ",
    "reasoning": r"reasoning_summary_part.added (reasoning_summary_text.delta )+"
    r"reasoning_summary_text.done reasoning_summary_part.done ",
    "function_call": r"(function_call_arguments.delta )+function_call_arguments.done ",
    "custom_tool_call": r"(custom_tool_call_input.delta )+custom_tool_call_input.done ",
    "mcp_list_tools": r"mcp_list_tools.in_progress mcp_list_tools.completed ",
    "mcp_approval_request": r"",
    "mcp_call": r"mcp_call.in_progress mcp_call_arguments.delta mcp_call_arguments.done "
    r"mcp_call.(completed|failed) ",
}


def read(reply):
    """The events of a stream, once it has been checked against everything that every stream must obey."""
    assert reply.headers["content-type"].startswith("text/event-stream"), reply.text
    *frames, last = [frame for frame in reply.text.split("\n\n") if frame and not frame.startswith(":")]
    assert last == "data: [DONE]"
    events = []
    for frame in frames:
        name, data = re.fullmatch(r"event: (.*)\ndata: (.*)", frame).groups()
        events.append(json.loads(data))
        assert events[-1]["type"] == name
    return check(events)


def check(events):
    """The same for one response's events, however they came."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["type"] for event in events[:2]] == ["response.created", "response.in_progress"]
    responses = [event["response"] for event in events if "response" in event]
    assert [response["id"] for response in responses] == [responses[0]["id"]] * 3
    for response in responses:
        assert [key for key in NEVER_NULL.split() if response.get(key) is None] == []
        assert [key for key in NULLABLE.split() if key not in response] == []

    output = events[-1]["response"]["output"]
    added = [event["output_index"] for event in events if event["type"] == "response.output_item.added"]
    assert added == list(range(len(output)))
    for index, item in enumerate(output):
        check_item(item, [event for event in events if event.get("output_index") == index])
    return events


def check_item(item, events):
    added, *inner, done = events
    assert (added["type"], added["item"]["id"]) == ("response.output_item.added", item["id"])
    assert (done["type"], done["item"]) == ("response.output_item.done", item)
    assert {event["item_id"] for event in inner} <= {item["id"]}
    names = "".join(f"{event['type'].removeprefix('response.')} " for event in inner)
    assert re.fullmatch(INNER_EVENTS[item["type"]], names)
    if deltas := [event["delta"] for event in inner if "delta" in event]:
        (whole,) = item.get("summary") or item.get("content") or [item]
        assert [whole[key] for key in ("arguments", "input", "text", "refusal") if key in whole] == [
            "".join(deltas)
        ]


def kinds(events):
    return [item["type"] for item in events[-1]["response"]["output"]]
