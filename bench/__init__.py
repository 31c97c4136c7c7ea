"""The benchmark. docs/performance.md gives its method, and `bench/run` starts it.

cycles     the approval cycle under load, for each protocol and store, beside the peer
gate       an agent that runs elsewhere: a gateway beside AgentBarrier, and a hook
paused     a store with very many paused threads
turns      a very long thread
streams    very many streams at once, and a reader that stalls
replay     `rules replay` on a very long audit trail
dialects   one checked cycle in each protocol
stage      the model and the MCP server
servers    the processes under test, and what they use
peer       the same job on LangGraph
figures    results, their targets and their table
chart      the picture in the docs

The HTTP of the clients and the stage is that of tests/campaign, and PostgreSQL is started by tests/harness.
"""

from typing import Any

Json = dict[str, Any]


class Failure(Exception):
    """A server did not do the job, so its figures would mean nothing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Failure(problem)
