"""The manual's commands and programs, run as they are written but on the tests' own servers."""

import json
import re
import shutil
import subprocess
import tomllib
from contextlib import closing

import pytest
import tomli_w

from harness import config
from harness.audit import without_starts
from harness.identity import key, secrets, whoami
from harness.items import approval_requests, ending, hold_id
from harness.manual import block
from harness.node import need
from harness.official import any_node, package
from harness.postgres import USER, find_binaries
from harness.replies import call, calls, pay, says
from harness.server import ROOT
from harness.shell import Shell
from harness.team import magentic, workflows
from harness.telemetry import Collector
from harness.webhooks import Receiver, new_secret

# test_docs_blocks.py checks that no block is forgotten.
RUN = set()

HOLDPOINT, OLLAMA, BANK = (f"http://127.0.0.1:{port}" for port in (8321, 11434, 9000))


def runs(page, **words):
    """Gives a test the blocks of this page that have these words, as the arguments of these names."""
    blocks = [block(page, each) for each in words.values()]
    RUN.update(blocks)
    return pytest.mark.parametrize(tuple(words), [pytest.param(*blocks, id=str(blocks[0]))])


@pytest.fixture
def shell(tmp_path):
    need(shutil.which("curl"), "curl")
    with closing(Shell(tmp_path)) as shell:
        yield shell


@pytest.fixture
def python(monkeypatch):
    """Runs a block with these variables, and gives the variables that it leaves."""
    monkeypatch.setenv("no_proxy", "*")

    def python(program, addresses=None, /, **variables):
        exec(compile(program.aimed_at(addresses or {}), str(program), "exec"), variables)
        return variables

    return python


@pytest.fixture
def clerk(serve_agent, shell):
    """A client of the bank's agent, at whose server the shell is aimed."""
    app = serve_agent({"agents": {"clerk": {"model": config.MODEL}}})
    shell.env["HOLDPOINT_URL"] = app.holdpoint.url
    return app


@pytest.fixture
def hold(clerk):
    """An open approval of a payment of 40 to Ann."""
    (request,) = approval_requests(clerk.provoke(pay("ann", amount=40)))
    return clerk.holdpoint.hold(hold_id(request))


def exported_holds(shell):
    lines = (shell.folder / "audit.jsonl").read_text().splitlines()
    return [entry["hold_id"] for entry in without_starts([json.loads(line) for line in lines])]


@pytest.fixture
def approved_by_bob(serve, model, bank, shell):
    """A server whose audit trail has one approval by Bob, and the id of its hold."""
    holdpoint = serve(config.agent(bank.over_http()), bob := key("bob", ["admin"]), env=secrets(bob))
    model.script(calls(pay("ann")))
    (request,) = approval_requests(bob.on(holdpoint).client.responses.create(model="default", input="Pay."))
    bob.on(holdpoint).decide(request.id, "approve")
    shell.env |= {"HOLDPOINT_URL": holdpoint.url, "HOLDPOINT_API_KEY": bob.secret}
    return holdpoint, hold_id(request)


def origin(url):
    return re.match(r"http://[^/]+", url)[0]


# Starting


@runs("README.md", toml="[mcp.files]", script="holdpoint check", program="import OpenAI")
def test_the_quick_start_makes_folders_once_they_are_approved(
    toml, script, program, shell, python, model, capsys
):
    # The package is already installed, and no test reaches a registry.
    packages = package("server-filesystem").parents[1]
    shell.install("npx", f'[[ $1 == -y ]] && exec "{any_node()}" "{packages}/$2/dist/index.js" "${{@:3}}"')
    (shell.folder / "holdpoint.toml").write_text(toml.aimed_at({}))
    url = shell.serve(script.aimed_at({}), OLLAMA_HOST=origin(model.url))
    assert " 0 errors, 0 warnings\n" in (shell.folder / "screen").read_text()
    names = ["recipes", "travel"]
    model.script(calls(call("list_directory", path=".")))
    model.script(calls(*(call("create_directory", path=name) for name in names)), says("Both are there."))

    left = python(program, {HOLDPOINT: url})

    assert len(left["approvals"]) == 2
    assert sorted(folder.name for folder in (shell.folder / "notes").iterdir()) == names
    assert capsys.readouterr().out == "Both are there.\n"


@runs("cli.md", script="holdpoint init")
def test_what_init_writes_is_served(script, shell, model):
    shell.serve(script.aimed_at({}), HOLDPOINT_PROVIDER_URL=model.url)
    assert "Done." in shell.run("echo Hello. | holdpoint chat")


@runs("moving.md", script="OPENAI_API_KEY", program="import OpenAI")
def test_moving_from_openai(script, program, shell, python, model):
    url = shell.serve(script.aimed_at({}).replace("…", "sk-mine"), OPENAI_BASE_URL=model.url)
    client = python(program, {HOLDPOINT: url})["client"]

    assert client.responses.create(model="scripted", input="Hello.").output_text == "Done."
    assert model.requests[0].headers["authorization"] == "Bearer sk-mine"


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@runs("moving.md", script="--provider-url", program="OgxClient")
def test_moving_from_ogx(script, program, shell, python, model):
    url = shell.serve(script.aimed_at({OLLAMA: origin(model.url)}))
    client = python(program, {HOLDPOINT: url})["client"]

    assert client.responses.create(model="scripted", input="Hello.").output_text == "Done."


@runs("operations.md", script="OTEL_EXPORTER")
def test_traces_reach_the_collector(script, shell):
    with closing(Collector()) as collector:
        address = collector.env.pop("OTEL_EXPORTER_OTLP_ENDPOINT")
        shell.serve(script.aimed_at({"http://127.0.0.1:4318": address}), **collector.env)
        shell.run("printf '%s\\n' 'Buy milk.' approve | holdpoint chat")

        assert "  await_person approval" in collector.tree(collector.wait_for("invoke_agent demo"))


@runs("deployment.md", start="createdb", move="store copy")
def test_a_new_database_is_served_and_takes_over_from_a_file(start, move, shell, postgres):
    server = {"postgres://holdpoint@db.internal": f"postgres://{USER}@127.0.0.1:{postgres.port}"}
    shell.install("createdb", f'exec "{find_binaries()}/createdb" "$@"')
    shell.env |= {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGUSER": USER}
    shell.env["PGPASSWORD"] = postgres.password
    # This server has no certificate. test_postgres_connection.py covers each mode.
    shell.serve(start.aimed_at(server).replace("…", postgres.password).replace("verify-full", "disable"))
    assert postgres.sql("SELECT count(*) FROM threads", "holdpoint") == "0"

    shell.serve("exec holdpoint serve")
    shell.run("echo Buy milk. | holdpoint chat || [[ $? == 6 ]]")
    (waiting,) = json.loads(shell.run("holdpoint holds list --json"))["data"]
    shell.serve(move.aimed_at(server))

    assert postgres.sql("SELECT count(*) FROM threads", "holdpoint") == "1"
    assert waiting["id"] in shell.run("holdpoint holds list")
    assert (shell.folder / "before-the-move.db").exists()


# Deciding


@runs("cli.md", script="holds approve")
def test_a_hold_is_found_and_edited_from_the_command_line(script, shell, hold, model, bank):
    assert shell.run(script.aimed_at({}), ID=hold["id"]).count(hold["id"]) == 3
    model.wait_for_requests(2)
    assert [each.arguments for each in bank.calls] == [{"to": "ann", "amount": 30}]


@runs("reviewing.md", script="holds approve")
def test_a_hold_is_read_and_approved_from_the_command_line(script, shell, hold, model, bank):
    assert '"amount": 40' in shell.run(script.aimed_at({}), ID=hold["id"])
    model.wait_for_requests(2)
    assert bank.ledger == ["pay ann"]


@runs("holds.md", script="order=urgent")
def test_a_hold_is_found_and_edited_with_curl(script, shell, clerk, hold, model, bank):
    printed = shell.run(script.aimed_at({"127.0.0.1:8321": clerk.holdpoint.address}), ID=hold["id"])

    assert json.JSONDecoder().raw_decode(printed)[0]["data"] == [hold]
    model.wait_for_requests(2)
    assert [each.arguments for each in bank.calls] == [{"to": "ann", "amount": 30}]


@runs("holds.md", script='"substitute"')
def test_a_failure_is_recorded_with_curl(script, shell, clerk, hold, model, bank):
    shell.run(script.aimed_at({"127.0.0.1:8321": clerk.holdpoint.address}), ID=hold["id"])

    model.wait_for_requests(2)
    assert ("failed: The bank has no such payment." in model.requests[-1].results[0], bank.calls) == (
        True,
        [],
    )


@runs("sessions.md", script="--search")
def test_a_thread_is_found_by_its_words(script, shell, clerk, threads):
    clerk.send("Hello.")
    clerk.send("Please pay Ann.")
    other, wanted = reversed(threads.ids())

    printed = shell.run(script.aimed_at({"127.0.0.1:8321": clerk.holdpoint.address}))

    assert (printed.count(wanted), other in printed) == (4, False)


@runs("sessions.md", script="/cancel")
def test_a_turn_is_stopped_with_curl(script, shell, clerk, hold):
    shell.run(script.aimed_at({"127.0.0.1:8321": clerk.holdpoint.address}), THREAD=hold["thread_id"])

    assert clerk.holdpoint.hold(hold["id"])["status"] == "cancelled"


@runs("cli.md", script="| holdpoint chat")
def test_a_pipe_denies_a_call(script, shell, clerk, model, bank):
    model.script(calls(pay("ann", amount=30)))
    shell.run(script.aimed_at({}))

    assert "Not today." in model.requests[1].results[0]
    assert bank.calls == []


@runs("rules.md", rules='name = "small"', session="$ holdpoint check")
def test_a_call_is_explained_in_these_words(rules, session, shell, bank):
    (shell.folder / "holdpoint.toml").write_text(f'{rules.aimed_at({})}\n[mcp.bank]\nurl = "{bank.url}"\n')
    command, printed = session.aimed_at({}).removeprefix("$ ").split("\n", 1)

    assert shell.run(command) == printed


@runs("rules.md", rules='name = "small"', command="check --strict")
def test_the_example_rules_pass_a_strict_check(rules, command, shell, bank):
    finance = [key(name, ["run", "review"], ["finance"]) for name in ["ann", "bob", "cy"]]
    whole = config.merge(tomllib.loads(rules.aimed_at({})), {"mcp": {"bank": bank.over_http()}}, *finance)
    (shell.folder / "holdpoint.toml").write_text(tomli_w.dumps(whole))

    assert shell.run(command.aimed_at({}), **secrets(*finance)).endswith("0 errors, 0 warnings\n")


@runs("notifications.md", toml="[webhooks.", notice='"hold.opened",\n')
def test_a_notice_has_these_fields(toml, notice, serve, model, bank):
    with closing(Receiver().start()) as receiver:
        public = "https://holdpoint.example.com"
        # The public URL goes only into links.
        hooks = tomllib.loads(toml.aimed_at({public: public, "https://tickets.example.com": receiver.url}))
        env = {"TICKETS_SECRET": new_secret(), "FINANCE_SLACK_URL": f"{receiver.url}/slack"}
        rule = config.rule("bank/pay", "ask", name="large")
        model.script(calls(pay("ann")))
        ann = key("ann", ["admin"])
        server = serve(config.agent(bank.over_http()), rule, hooks, ann, env=env | secrets(ann))
        ann.on(server).client.responses.create(model="default", input="Pay.")
        (sent,) = receiver.wait_for(1, "/hooks/holdpoint")
        receiver.wait_for(1, "/slack")

    shown = json.loads(notice.text.replace("hold_…", sent.hold["id"]))
    shown["data"]["hold"] = sent.hold | shown["data"]["hold"]
    assert shown | {"timestamp": sent.json["timestamp"]} == sent.json


# The Responses API


@runs("responses.md", program="Pay Ann and Bob.")
def test_a_request_names_its_own_server(program, python, holdpoint, model, bank):
    model.script(calls(pay("ann"), pay("bob")))
    left = python(program, {HOLDPOINT: holdpoint.url, BANK: origin(bank.url)})

    assert (sorted(bank.ledger), left["done"].output_text) == (["pay ann", "pay bob"], "Done.")


@runs("responses.md", program="responses.connect")
def test_a_call_is_approved_over_a_websocket(program, python, holdpoint, model, bank):
    model.script(calls(pay("ann")))
    left = python(program, {HOLDPOINT: holdpoint.url, BANK: origin(bank.url)})

    assert (bank.ledger, left["done"].output_text) == (["pay ann"], "Done.")


@runs("retries.md", program="Idempotency-Key")
def test_a_request_with_a_key_runs_once(program, python, serve, model, bank):
    agent = {
        "mcp": {"bank": bank.over_http()},
        "agents": {"clerk": {"model": config.MODEL, "tools": ["bank/*"]}},
    }
    server = serve(agent, config.rule("bank/pay", "allow"))
    model.script(calls(pay("ann")), says("Paid."), calls(pay("ann")))

    for _ in range(2):
        python(program, {HOLDPOINT: server.url})

    assert bank.ledger == ["pay ann"]


@runs("responses.md", item="function_call_output")
def test_a_question_is_answered_with_this_item(item, serve_agent, model):
    app = serve_agent({"agents": {"default": {"tools": ["builtin/ask_user"]}}})
    app.provoke(call("ask_user", question="When?"))
    app.send([json.loads(item.text.replace("hold_…", app.holdpoint.wait_for_hold("question")["id"]))])

    assert "Monday" in model.requests[1].results[0]


@runs("workflows.md", program="client.responses.create")
def test_a_plan_is_sent_back(program, python, serve, team, capsys):
    team.agent("clerk")
    client = serve(team.config(), workflows(support=magentic("clerk", plan_review=True))).client
    python(program, client=client, paused=client.responses.create(model="support", input="Refund."))

    printed = json.loads(capsys.readouterr().out)
    assert set(printed) == set(json.loads("[" + re.search(r"# {(.*)}", program.text)[1] + "]"))
    assert "Only half." in str(team.manager.asked_for("plan")[-1].messages)


@runs("background.md", poll="background=True", resume="starting_after")
def test_a_background_response_is_polled_and_streamed_again(poll, resume, python, clerk):
    client = clerk.holdpoint.client
    response = python(poll, client=client)["response"]
    assert (ending(response), response.output_text) == ("completed", "Done.")

    left = python(resume, client=client, response_id=response.id, last_sequence_number=1)
    assert left["event"].type == "response.completed"
    assert left["last_sequence_number"] > 1


# Threads


@runs("cli.md", script="threads move")
def test_a_thread_is_moved_from_the_command_line(script, shell, hold, threads, elsewhere):
    there = elsewhere()
    shell.run(script.aimed_at({"https://eu.example": there.holdpoint.url}), THREAD=hold["thread_id"])

    assert [each.show(hold["thread_id"])["status"] for each in (threads, there)] == ["moved", "waiting"]


@runs("sessions.md", script="/move")
def test_a_thread_is_moved_with_curl(script, shell, hold, threads, elsewhere):
    there = elsewhere()
    env = {"HERE": threads.holdpoint.url, "THERE": there.holdpoint.url, "THREAD": hold["thread_id"]}
    shell.run(script.aimed_at({"https://eu.example": there.holdpoint.url}), **env)

    assert threads.show(hold["thread_id"])["moved_to"] == there.holdpoint.url
    assert there.holdpoint.hold(hold["id"])["status"] == "open"


@runs("sessions.md", checkpoint='"position"', script="/fork")
def test_a_thread_has_this_checkpoint_and_is_forked(checkpoint, script, shell, hold, threads):
    thread = hold["thread_id"]
    found = threads.checkpoints(thread)[-1]
    assert json.loads(checkpoint.text) | {name: found[name] for name in ("position", "created_at")} == found

    threads.holdpoint.decide(hold["id"], "approve")
    threads.wait_until(thread, "idle")
    settled = next(each for each in threads.checkpoints(thread) if each["kind"] == "call_settled")
    script = script.aimed_at({}).replace("12", str(settled["position"]))
    fork = json.loads(shell.run(script, HERE=threads.holdpoint.url, THREAD=thread))
    assert fork["forked_from"] == {"thread_id": thread, "position": settled["position"]}


# Keys and the audit trail


@runs("cli.md", script="keys create")
def test_a_key_is_made_listed_and_revoked(script, shell, approved_by_bob):
    holdpoint, _ = approved_by_bob
    old = json.loads(shell.run("holdpoint keys create ann --role run --json"))

    assert "laptop" in shell.run(script.aimed_at({}), KEY_ID=old["id"])
    assert whoami(holdpoint, (shell.folder / "bob.key").read_text().strip()).json()["groups"] == ["finance"]
    assert whoami(holdpoint, old["secret"]).status_code == 401


@runs("security.md", script="keys create")
def test_a_stored_key_signs_its_principal_in(script, shell, approved_by_bob):
    holdpoint, _ = approved_by_bob
    assert whoami(holdpoint, shell.run(script.aimed_at({})).strip()).json()["principal"] == "fay@example.com"


@runs("cli.md", script="holdpoint audit")
def test_the_trail_is_read_from_the_command_line(script, shell, approved_by_bob):
    _, approved = approved_by_bob
    assert approved in shell.run(script.aimed_at({}))
    assert exported_holds(shell) == [approved]


@runs("audit.md", script="curl")
def test_the_trail_is_read_with_curl(script, shell, approved_by_bob):
    holdpoint, approved = approved_by_bob
    printed = shell.run(script.aimed_at({"127.0.0.1:8321": holdpoint.address}))

    assert [entry["hold_id"] for entry in json.loads(printed)["data"]] == [approved]
    assert exported_holds(shell) == [approved]


@runs("audit.md", script="threads erase")
def test_a_thread_s_entries_are_erased(script, shell, approved_by_bob):
    thread = json.loads(shell.run("holdpoint audit --action approve --json"))["data"][0]["thread_id"]
    shell.run(script.aimed_at({}), THREAD=thread)
    assert "(erased)" in shell.run("holdpoint audit --action approve")


@runs(
    "verifying-the-audit-trail.md",
    export="--export signed",
    store="holdpoint store verify\n",
    checkpoint="audit checkpoint",
    key="genpkey",
)
def test_the_trail_is_verified(export, store, checkpoint, key, shell, approved_by_bob):
    shell.env["HOLDPOINT_STORE"] = str(approved_by_bob[0].store)
    for script in export, store, checkpoint:
        assert "problems 0" in shell.run(script.aimed_at({}))

    shell.run(key.aimed_at({}))
    shell.env |= {"HOLDPOINT_AUDIT_KEY_FILE": "audit-key", "HOLDPOINT_STORE": "other.db"}
    shell.serve("holdpoint serve --listen 127.0.0.1:0")
    assert "problems 0" in shell.run(
        "holdpoint audit --export signed | holdpoint audit verify - --key audit-key.pub"
    )


@runs("usage.md", script="holdpoint usage", curl="curl")
def test_tokens_are_summed(script, curl, shell, approved_by_bob):
    printed = shell.run(script.aimed_at({}))
    reply = shell.run(curl.aimed_at({"127.0.0.1:8321": approved_by_bob[0].address}))

    assert "default | local/scripted | bob" in printed
    assert [group["caller"] for group in json.loads(reply)["data"]] == ["bob"]


# Other programs


@runs("cli.md", script="completions")
def test_bash_learns_to_complete(script, shell):
    assert "-F _holdpoint" in shell.run(script.aimed_at({}) + "complete -p holdpoint")


@runs("ag-ui.md", component="useInterrupt")
def test_the_chat_fits_copilotkit_s_types(component, tmp_path):
    packages = ROOT / "examples/copilotkit/node_modules"
    need(packages.exists(), "npm packages: run `scripts/test --install`")
    (tmp_path / "node_modules").symlink_to(packages)
    (tmp_path / "App.tsx").write_text(component.text)
    project = {"extends": str(packages.with_name("tsconfig.json")), "include": ["App.tsx"]}
    (tmp_path / "tsconfig.json").write_text(json.dumps(project))

    checked = subprocess.run([packages / ".bin/tsc", "--project", tmp_path], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")


# Backups


@runs(
    "backups.md",
    back_up="store backup",
    confirm="store confirm",
    rewound="store rewound",
    unknown="holds list",
)
def test_the_commands_around_a_restore(back_up, confirm, rewound, unknown, clerk, hold, shell):
    if clerk.holdpoint.database:
        pytest.skip("`store backup` is for SQLite")
    shell.env["HOLDPOINT_STORE"] = str(clerk.holdpoint.store)

    assert "open holds 1, problems 0" in shell.run(back_up.aimed_at({}))
    assert "not in doubt" in shell.run(confirm.aimed_at({}))
    assert "is rewound" in shell.run(rewound.aimed_at({}))
    assert clerk.holdpoint.wait_for_hold("unknown_outcome")["id"] in shell.run(unknown.aimed_at({}))


@runs("long-conversations.md", compacting="responses.compact", counting="input_tokens.count")
def test_a_history_is_compacted_and_counted(compacting, counting, python, clerk, model):
    model.script(says("Ann is owed 40."))
    history = [{"role": "user", "content": "Who is owed?"}, {"role": "assistant", "content": "Ann."}]

    python(compacting, client=clerk.holdpoint.client, history=history)

    assert "Ann is owed 40." in model.requests[-1].texts("assistant")[0]
    assert python(counting, client=clerk.holdpoint.client)["count"] > 10
