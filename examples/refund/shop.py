"""A shop's orders, over MCP. Refunds are appended to refunds.log."""

import json
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel


class Order(BaseModel):
    id: str
    item: str
    euros: int


ORDERS = [
    Order(id="A1", item="mug", euros=12),
    Order(id="A2", item="lamp", euros=45),
    Order(id="B2", item="desk", euros=480),
]
LOG = Path("refunds.log")

server = MCPServer("shop")


@server.tool()
def find_order(order: str) -> Order:
    """Looks an order up by its id."""
    for each in ORDERS:
        if each.id == order:
            return each
    raise ToolError(f"there is no order {order}")


@server.tool(structured_output=False)
def quote_refund(order: str, euros: int) -> str:
    """Says what a refund would change. It changes nothing."""
    found = find_order(order)
    lines = LOG.read_text().splitlines() if LOG.exists() else []
    before = sum(int(line.split()[1]) for line in lines if line.split()[0] == order)
    if not 0 < euros <= found.euros - before:
        raise ToolError(f"only {found.euros - before} euros of order {order} are left to refund")
    return json.dumps(
        [{"item": found.item, "paid": found.euros, "refunded": before, "after": before + euros}]
    )


@server.tool(structured_output=False)
def refund(order: str, euros: int, complaint: str = "") -> str:
    """Pays back some or all of an order's price."""
    quote_refund(order, euros)
    with LOG.open("a") as log:
        print(order, euros, json.dumps(complaint), file=log)
    return f"Refunded {euros} euros for order {order}."


server.run()
