"""A stdio server whose `pay` misbehaves as its payee says: `endless_stdio.py LEDGER`."""

import json
import sys
import threading
import time
from pathlib import Path

TOOLS = [{"name": "pay", "inputSchema": {"type": "object"}}]
PIECE = "x" * (1 << 16)


def pour(stream) -> None:
    while True:
        stream.write(PIECE)


def pay(to: str) -> dict | None:
    with Path(sys.argv[1]).open("a") as ledger:
        print(to, file=ledger)
    if to == "stdout":
        pour(sys.stdout)
    if to == "stalled":
        print(PIECE * 300, end="", flush=True)
        threading.Event().wait()
    while to == "drip":
        print(".", end="", flush=True)
        time.sleep(0.1)
    if to == "stderr":
        threading.Thread(target=pour, args=[sys.stderr], daemon=True).start()
    text = PIECE * 300 if to == "long" else f"paid {to}"
    return None if to == "silent" else {"content": [{"type": "text", "text": text}]}


for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            info = {"name": "endless", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info}}
        case "tools/list":
            reply = {"result": {"tools": TOOLS}}
        case "tools/call":
            reply = (result := pay(request["params"]["arguments"]["to"])) and {"result": result}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    if reply and "id" in request:
        print(json.dumps({**reply, "jsonrpc": "2.0", "id": request["id"]}), flush=True)
