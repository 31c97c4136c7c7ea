"""A terminal client for these examples: `python3 chat.py NAME MESSAGE`. It asks you about each hold."""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

from openai import OpenAI
from openai.types.responses import Response, ResponseInputItemParam


def review(info: dict[str, Any]) -> dict[str, Any]:
    print(info["payload"]["plan"])
    match input("Follow this plan? [y, n, or what to change] ").strip():
        case "y":
            return {"action": "approve"}
        case "n" | "":
            return {"action": "deny"}
        case feedback:
            return {"action": "revise", "feedback": feedback}


def answer(info: dict[str, Any]) -> dict[str, Any]:
    print(json.dumps(info["payload"]))
    while text := input(f"{info['question']} [JSON, or nothing to refuse] "):
        try:
            return {"action": "answer", "value": json.loads(text)}
        except ValueError:
            print("That is not JSON.")
    return {"action": "deny"}


def decisions(response: Response) -> Iterator[ResponseInputItemParam]:
    for item in response.output:
        if item.type == "mcp_approval_request":
            approve = input(f"Run {item.name}({item.arguments})? [y, n] ").strip() == "y"
            yield {"type": "mcp_approval_response", "approval_request_id": item.id, "approve": approve}
        elif item.type == "function_call" and item.name == "request_info":
            info = json.loads(item.arguments)
            decision = review(info) if info["kind"] == "plan_review" else answer(info)
            yield {"type": "function_call_output", "call_id": item.call_id, "output": json.dumps(decision)}


def send(client: OpenAI, name: str, given: str | list[ResponseInputItemParam]) -> Response:
    # In the background, a response also waits for the holds that only other people can decide.
    response = client.responses.create(model=name, input=given, background=True)
    while response.status in ("queued", "in_progress"):
        time.sleep(0.1)
        response = client.responses.retrieve(response.id)
    return response


def main(name: str, message: str) -> None:
    url = os.environ.get("HOLDPOINT_URL", "http://127.0.0.1:8321")
    client = OpenAI(
        base_url=f"{url}/v1", api_key=os.environ.get("HOLDPOINT_API_KEY", "unused"), max_retries=12
    )
    response = send(client, name, message)
    while given := list(decisions(response)):
        # The ids in the decisions are all that Holdpoint needs, even if it has restarted meanwhile.
        response = send(client, name, given)
    print(response.output_text)
    if response.error:
        sys.exit(f"Failed: {response.error.message}")
    if response.incomplete_details:
        sys.exit(f"Unfinished: {response.incomplete_details.reason}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
