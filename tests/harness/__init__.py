"""What the end-to-end tests stand on. `tests/conftest.py` offers these parts as fixtures.

server   the real binary, which a test can kill and start again
config   pieces of its configuration
model    a scripted chat-completions provider; `replies` holds what it can be told to send
dialects scripted providers of the Messages and Responses APIs, which check their reasoning
team     several agents and a Magentic manager on that provider, each with a script of its own
bank     an MCP server that counts the calls it gets
app      a Responses client on the official SDK, and checks of the errors that it gets
items    what a Responses client sends, and ways to read what it gets
shapes   the ways in which such clients send history and decisions
events   the rules that every Responses stream must obey
agui     a chat on the real AG-UI client
browser  the CopilotKit example in Chromium
console  the console in Chromium
cli      the client commands, on pipes or a terminal
identity people who sign in with keys
nginx    a real reverse proxy
postgres a database server of our own; `cluster` puts nodes on it, and `link` comes between
restores what to expect of a restored store; `replication` copies a database server, and runs PgBouncer
stores   which tests run on which store, and a way to change its rows
lossy    a load balancer that loses requests and replies
codex    the Codex CLI; `coding_agents` runs it, Claude Code and Gemini CLI, and `hook` stands in for them
gate     clients of a gateway and of the calls API; `outside` and its siblings run real frameworks on them
feed     the live feed of holds; `webhooks` receives and verifies notices
threads  the routes for whole threads, and ways to change an export
node     JavaScript programs, such as the clients in `tests/node`
memory   the server's peak memory, heavy JSON and stalled uploads
ports    loopback ports that no other test is given
waiting  gates and polling, so that no test has to sleep

The model and the bank run in the test's process and listen on loopback, so any client that a test
starts, in whatever language, can use them.
"""

from typing import Any

import pytest

pytest.register_assert_rewrite(
    "harness.agui", "harness.app", "harness.browser", "harness.cli", "harness.console", "harness.events"
)

Json = dict[str, Any]
