"""Fixtures. Each test has its own model, bank, server and store, so none can disturb another."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import certifi
import pytest

from harness import Json, config
from harness.agui import Tab
from harness.app import App
from harness.bank import Bank
from harness.cluster import Cluster
from harness.gate import KEY_SECRETS, KEYS, Gate, gateway
from harness.hosted_bank import AuthorizationServer, HostedBank
from harness.lossy import LossyProxy
from harness.model import Model
from harness.node import Driver
from harness.postgres import QUICK_NODE, STEADY_NODE, Database, Postgres, find_binaries
from harness.server import BINARY, Holdpoint, run_holdpoint
from harness.stores import (
    ABOUT_THE_FILE,
    NOT_REPEATED,
    ON_BOTH_STORES,
    REPEATED_IN_CI,
    RUN_IF_THOROUGH,
    is_among,
)
from harness.team import Team
from harness.threads import Threads
from harness.waiting import at_once

STORE = os.environ.get("HOLDPOINT_TEST_STORE") or "sqlite"
assert STORE in ("sqlite", "postgres", "both"), "HOLDPOINT_TEST_STORE must be sqlite, postgres or both"
IS_BRIEF = os.environ.get("HOLDPOINT_TEST_BRIEF") == "1"


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests also wait for leases, deadlines and the disk."""
    return (yield) + 1


def pytest_collection_finish() -> None:
    """The clients' modules are large, and the collector would otherwise walk them again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if IS_BRIEF:
        items[:] = [test for test in items if not is_among(test.nodeid, RUN_IF_THOROUGH)]


def pytest_generate_tests(metafunc) -> None:
    """With HOLDPOINT_TEST_STORE=both, a test that has a store gets a twin on PostgreSQL."""
    test = metafunc.definition
    if STORE != "both" or "open_store" not in metafunc.fixturenames:
        return
    if ON_BOTH_STORES.mark in test.iter_markers() or is_among(test.nodeid, ABOUT_THE_FILE + NOT_REPEATED):
        return
    if IS_BRIEF and not is_among(test.nodeid, REPEATED_IN_CI):
        return
    stores = [pytest.param("sqlite", id=pytest.HIDDEN_PARAM), "postgres"]
    metafunc.parametrize("open_store", stores, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def _one_trusted_root(tmp_path_factory) -> Iterator[None]:
    """Parsing the system's roots is most of a debug build's start. With none at all, it would not start."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----\n")
    file = tmp_path_factory.mktemp("roots") / "root.pem"
    file.write_text(first + end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(file))
        patch.delenv("SSL_CERT_DIR", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _scratch_state_folder(tmp_path_factory) -> Iterator[None]:
    """A node on PostgreSQL keeps its audit key there, and not in the real home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def model() -> Iterator[Model]:
    with closing(Model()) as model:
        yield model
    assert model.refusals == [], "the model was sent a broken history"


@pytest.fixture
def open_bank() -> Iterator[Callable[..., Bank]]:
    """Makes further banks, with the options of `Bank`."""
    with ExitStack() as banks:
        yield lambda **options: banks.enter_context(closing(Bank(**options)))


@pytest.fixture
def bank(open_bank) -> Bank:
    return open_bank()


@pytest.fixture
def hosted_bank() -> Iterator[HostedBank]:
    """A bank that needs a sign-in."""
    with closing(AuthorizationServer()) as issuer, closing(HostedBank(issuer)) as bank:
        yield bank


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """A server that many tests share. One that stops or restarts it must start its own."""
    if not find_binaries():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("needs PostgreSQL 13 or later (Debian: apt-get install postgresql)")
    with closing(Postgres()) as postgres:
        yield postgres


@pytest.fixture
def open_database(postgres) -> Iterator[Callable[[], Database]]:
    with ExitStack() as databases:
        yield lambda: databases.enter_context(closing(postgres.create_database()))


@pytest.fixture
def open_store(request) -> Iterator[Callable[[], Database | None]]:
    """With HOLDPOINT_TEST_STORE=postgres, a test's servers run on databases instead of files."""
    store = getattr(request, "param", STORE)
    is_postgres = store == "postgres" and not is_among(request.node.nodeid, ABOUT_THE_FILE)
    postgres = request.getfixturevalue("postgres") if is_postgres else None
    with ExitStack() as databases:
        yield lambda: postgres and databases.enter_context(postgres.borrow_database())


@pytest.fixture
def unstarted(tmp_path, model, open_store) -> Iterator[Holdpoint]:
    """A server that is configured with `model` as the provider `local`, but not yet running."""
    assert BINARY.exists(), f"{BINARY} is missing: run `cargo build --workspace`, or set HOLDPOINT_BIN"
    # Without retries, one scripted failure is one failed request.
    base, database = config.provider(api="chat", base_url=model.url, max_retries=0), open_store()
    server = Holdpoint(tmp_path, base | QUICK_NODE if database else base, database)
    server.configure()
    with closing(server):
        yield server
    # pytest shows this only if the test failed.
    print(server.stderr)
    if database and database.sql("SELECT to_regclass('threads')"):
        verified = run_holdpoint("store", "verify", "--store", database.url, cwd=tmp_path)
        assert verified.returncode == 0, verified.stdout + verified.stderr


@pytest.fixture
def serve(unstarted) -> Callable[..., Holdpoint]:
    """Starts the server with these pieces of configuration. A second call kills it first."""

    def serve(*pieces: Json, env: dict[str, str] | None = None) -> Holdpoint:
        unstarted.configure(*pieces)
        unstarted.env = env or {}
        unstarted.restart()
        return unstarted

    return serve


@pytest.fixture
def holdpoint(serve) -> Holdpoint:
    """A running server that knows only the model. Requests name their own MCP servers."""
    return serve()


@pytest.fixture
def app(holdpoint, model, bank) -> App:
    """A client whose requests name the bank, and want every call approved."""
    return App(holdpoint, model, {"model": config.MODEL, "tools": [bank.as_tool()]})


@pytest.fixture
def mixed_app(app, bank) -> App:
    """Like `app`, but `lookup` needs no approval."""
    return app.using(tools=[bank.as_tool({"never": {"tool_names": ["lookup"]}})])


@pytest.fixture
def serve_agent(serve, model, bank) -> Callable[..., App]:
    """Serves an agent that has the bank's tools and these options, and gives a client of it."""

    def serve_agent(*pieces: Json, **options) -> App:
        return App(serve(config.agent(bank.over_http(), **options), *pieces), model, {"model": "default"})

    return serve_agent


@pytest.fixture
def threads(unstarted) -> Threads:
    return Threads(unstarted)


@pytest.fixture
def elsewhere(unstarted, tmp_path_factory, open_store) -> Iterator[Callable[[], Threads]]:
    """Starts another process on another store, configured as the first is by then."""
    with ExitStack() as servers:

        def elsewhere() -> Threads:
            folder = tmp_path_factory.mktemp("elsewhere")
            server = servers.enter_context(closing(Holdpoint(folder, database=open_store())))
            server.config_path.write_text(unstarted.config_path.read_text())
            server.start()
            return Threads(server)

        yield elsewhere


@pytest.fixture
def open_cluster(postgres, tmp_path, model, bank) -> Iterator[Callable[..., Cluster]]:
    """Makes a new database for nodes that serve the bank's agent, with these pieces of configuration."""
    with ExitStack() as stack:

        def open_cluster(*pieces: Json, on: Postgres = postgres) -> Cluster:
            provider = config.provider(api="chat", base_url=model.url, max_retries=0)
            whole = config.merge(provider, config.agent(bank.over_http()), STEADY_NODE, *pieces)
            return stack.enter_context(closing(Cluster(tmp_path, whole, on.create_database(), model)))

        yield open_cluster


@pytest.fixture
def open_gate(serve, bank):
    """Serves the bank's tools at `/mcp/ops`, with a gateway's options, for the keys of `harness.gate`."""
    return lambda *pieces, **options: Gate(
        serve(gateway(bank.over_http(), **options), *KEYS, *pieces, env=KEY_SECRETS)
    )


@pytest.fixture
def open_nodes(open_cluster, bank) -> Callable[..., list[Gate]]:
    """Like `open_gate`, but three nodes on one database."""

    def open_nodes(*pieces: Json, **options) -> list[Gate]:
        cluster = open_cluster(gateway(bank.over_http(), **options), *KEYS, *pieces)
        nodes = [cluster.add() for _ in range(3)]
        for node in nodes:
            node.env = KEY_SECRETS
        at_once(*(node.start for node in nodes))
        return [Gate(node) for node in nodes]

    return open_nodes


@pytest.fixture
def behind() -> Iterator[Callable[..., LossyProxy]]:
    """Puts a proxy before these nodes."""
    with ExitStack() as proxies:
        yield lambda *nodes: proxies.enter_context(closing(LossyProxy(*nodes)))


@pytest.fixture
def team(model) -> Team:
    return Team(model)


@pytest.fixture
def serve_workflow(serve, model, bank, team) -> Callable[..., App]:
    """Serves `team`'s agents, the bank and the workflow `flow`, and gives a client of that."""

    def serve_workflow(flow: Json, *pieces: Json) -> App:
        own = {"mcp": {"bank": bank.over_http()}, "workflows": {"flow": flow}}
        return App(serve(team.config(), own, *pieces), model, {"model": "flow"})

    return serve_workflow


@pytest.fixture(scope="session")
def agui_client() -> Iterator[Driver]:
    with closing(Driver("agui.js")) as driver:
        yield driver


@pytest.fixture
def open_chat(serve_agent, agui_client) -> Callable[..., Tab]:
    """Like `serve_agent`, but gives an AG-UI client on a new thread."""
    return lambda *pieces, **options: Tab(agui_client, serve_agent(*pieces, **options).holdpoint)


@pytest.fixture
def tab(open_chat) -> Tab:
    """A chat in which every tool but `lookup` needs approval."""
    return open_chat(config.rule("bank/lookup", "allow"))
