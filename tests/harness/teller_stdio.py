"""A server on the official SDK's high-level API, over stdio: `teller_stdio.py LEDGER`.

With the SDK's defaults, the state of a question is sealed with a key that dies with the process.
"""

import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

INSTRUCTIONS = "Look a payee up before you pay."

server = MCPServer("teller", instructions=INSTRUCTIONS)


class Confirmation(BaseModel):
    code: int


class Payee(BaseModel):
    id: str
    name: str


def confirm() -> Elicit[Confirmation]:
    return Elicit("Your code?", Confirmation)


@server.tool()
def pay(to: str, confirmation: Annotated[Confirmation, Resolve(confirm)]) -> str:
    with Path(sys.argv[1]).open("a") as ledger:
        ledger.write(f"{to} {confirmation.code}\n")
    return f"paid {to}"


@server.tool()
def lookup(to: str) -> Payee:
    return Payee(id="p-417", name=to)


if __name__ == "__main__":
    server.run()
