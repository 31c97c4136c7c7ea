"""A Holdpoint for agents that run elsewhere, with a bank that counts what they do."""

import json

from harness import Json, config
from harness.bank import Bank
from harness.identity import key, secrets
from harness.model import Model, ModelRequest
from harness.replies import USAGE, Reply
from harness.server import ROOT, Holdpoint

CALLER, REVIEWER = key("bot", ["call"]), key("ann", ["admin"])
TYPESCRIPT = ROOT / "sdks/typescript"
# A payment to this account takes effect, and then waits at the bank's gate.
SLOW = "slow"


class Stage:
    """Payments under 20 are allowed, those of 1000 or more are forbidden, and the rest are held."""

    def __init__(self, serve, bank: Bank, model: Model) -> None:
        self.bank, self.model, self._serve = bank, model, serve
        bank.offer("pay", self._pay, description="Send money.")
        model.otherwise = obeys

    def start(self, *pieces: Json) -> "Stage":
        small = config.rule("*/pay", "allow", when="args.amount < 20")
        huge = config.rule("*/pay", "deny", when="args.amount >= 1000")
        keys = CALLER, REVIEWER
        self.server: Holdpoint = self._serve(huge, small, *keys, *pieces, env=secrets(*keys))
        self.reviewer = REVIEWER.on(self.server)
        self.url = self.server.url
        return self

    def restart(self) -> None:
        """`kill -9`, and a new start."""
        self.server.restart()
        self.reviewer = REVIEWER.on(self.server)

    @property
    def payments(self) -> list[tuple]:
        return [(call.arguments["to"], call.arguments.get("amount")) for call in self.bank.calls]

    def held(self, kind: str = "approval") -> Json:
        return self.reviewer.wait_for_hold(kind)

    def decide(self, action: str, kind: str = "approval", **fields) -> Json:
        """Answers the open hold, once there is one, and gives it as it was."""
        hold = self.held(kind)
        reply = self.reviewer.decide(hold["id"], action, **fields)
        assert reply.status_code == 200, reply.text
        return hold

    def statuses(self) -> list[str]:
        return [hold["status"] for hold in self.reviewer.holds(order="oldest")]

    def _pay(self, arguments: Json) -> str:
        if arguments["to"] == SLOW:
            self.bank.gate.pass_through()
        return f"paid {arguments['to']} {arguments.get('amount')}"


def order(name: str, arguments: Json) -> str:
    """A prompt that makes the scripted model call this tool."""
    return json.dumps({"name": name, "arguments": json.dumps(arguments)})


def obeys(request: ModelRequest) -> Reply:
    """Makes the call that the prompt orders, and repeats its result. Like some real ones, it has one id."""
    if request.roles[-1] == "tool":
        message, finish = {"content": request.results[-1]}, "stop"
    else:
        call = {"id": "call_0", "type": "function", "function": json.loads(request.texts("user")[-1])}
        message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    head = {"id": f"chatcmpl-{len(request.messages)}", "object": "chat.completion", "created": 1}
    body = head | {"model": "scripted", "choices": [choice], "usage": USAGE}
    return Reply([json.dumps(body).encode()], headers={"content-type": "application/json"})
