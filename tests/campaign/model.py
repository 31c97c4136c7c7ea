"""A chat model. What it asks for follows from the seed, but no two of its replies are alike."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from campaign.history import Asked, History, Json, Message, Replied
from campaign.wire import Request, Server, encode

STORY = re.compile(r"story-\d+")
_TOOL_USERS = ("clerk", "teller", "auditor")


@dataclass
class Ambush:
    """Keeps back the replies to one node, and those to any node that then asks the same."""

    node: str
    is_catching: bool = True
    questions: set[tuple[str, str]] = field(default_factory=set)
    own: list[Callable[[], None]] = field(default_factory=list)
    successors: list[Callable[[], None]] = field(default_factory=list)


class Model:
    def __init__(self, history: History, seed: int) -> None:
        self.server = Server(self._handle)
        self.drop_rate = 0.0
        self.ambushes: list[Ambush] = []
        self._history = history
        self._seed = seed
        self._chance = Random(f"{seed} model")
        self._serials = itertools.count(1)

    def _handle(self, request: Request) -> None:
        if request.method == "GET":
            return request.answer("", status=404)
        text = request.body.decode()
        body, node = json.loads(text), request.headers["authorization"].removeprefix("Bearer ")
        story = STORY.findall(text)[0]
        messages = [_outline(message) for message in body["messages"]]
        step = _managers_step(body) if body["model"] == "manager" else sum(bool(m.calls) for m in messages)
        question = f"{body['model']}/{step}"
        events = self._history.stories[story]
        events.append(Asked(node, question, messages))

        def reply() -> None:
            replied = self._compose(story, node, question)
            if self._chance.random() < self.drop_rate:
                # Short of the last chunks, so that the reply cannot be taken for whole.
                request.break_off(_stream(replied), "text/event-stream", self._chance.uniform(0, 0.6))
            else:
                events.append(replied)
                request.answer(_stream(replied), "text/event-stream")

        for ambush in self.ambushes:
            if ambush.is_catching and node == ambush.node:
                ambush.questions.add((story, question))
                return ambush.own.append(reply)
            if (story, question) in ambush.questions:
                return ambush.successors.append(reply)
        return reply()

    def _compose(self, story: str, node: str, question: str) -> Replied:
        agent, step = question.split("/")
        serial, plan = next(self._serials), Random(f"{self._seed} {story} {question}")
        if agent == "boss" and step == "0":
            return Replied(node, question, {f"r{serial}": {"name": "pair", "arguments": {"task": story}}})
        if step in ("instruct", "conclude"):
            return Replied(node, question, {}, _ledger(story, is_done=step == "conclude"))
        if agent not in _TOOL_USERS or plan.random() >= {"0": 1, "1": 0.5}.get(step, 0):
            return Replied(node, question, {}, f"{agent} has finished {story} in r{serial}")
        calls = {}
        for index in range(plan.randint(2, 8)):
            ref = f"r{serial}_{index}"
            arguments = {"story": story, "ref": ref, "amount": plan.randint(2, 999)}
            calls[ref] = {"name": "lookup" if plan.random() < 0.1 else "pay", "arguments": arguments}
        return Replied(node, question, calls)


def _outline(message: Json) -> Message:
    if message["role"] == "tool":
        return Message(result_of=message["tool_call_id"], text=message["content"])
    return Message(calls=tuple(call["id"] for call in message.get("tool_calls") or ()))


def _managers_step(body: Json) -> str:
    """A Magentic manager instructs the clerk once. Any other request of it wants only some text."""
    if "response_format" not in body:
        return "write"
    has_heard = any("clerk has finished" in (message["content"] or "") for message in body["messages"])
    return "conclude" if has_heard else "instruct"


def _ledger(story: str, is_done: bool) -> str:
    answers = {
        "is_request_satisfied": is_done,
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": "clerk",
        "instruction_or_question": story,
    }
    return encode({key: {"reason": "", "answer": answer} for key, answer in answers.items()})


def _stream(reply: Replied) -> str:
    calls = [
        {"index": index, "id": ref, "function": {**call, "arguments": encode(call["arguments"])}}
        for index, (ref, call) in enumerate(reply.calls.items())
    ]
    delta = {"tool_calls": calls} if calls else {"content": reply.text}
    choices: list[Json] = [
        {"delta": delta},
        {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"},
    ]
    chunks = [encode({"choices": [{"index": 0, **choice}]}) for choice in choices]
    return "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"])
