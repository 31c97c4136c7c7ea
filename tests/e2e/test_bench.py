"""The benchmark still runs, and refuses a wrong result. Nothing here depends on speed."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness.server import BINARY, ROOT, environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def bench(folder, *measures, binary=BINARY):
    command = [sys.executable, "-m", "bench", "--quick", "--no-peer", "--out", folder, *measures]
    variables = environment(HOLDPOINT_BIN=str(binary), PYTHONPATH=str(ROOT / "tests"))
    finished = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    print(finished.stderr)
    return finished, json.loads((folder / "results.json").read_text())


def test_checked_cycles_give_a_table_and_a_chart(tmp_path):
    finished, results = bench(tmp_path, "cycle", "agui")

    assert (finished.returncode, results["failures"]) == (0, {})
    for protocol in ("responses", "agui"):
        assert min(each["cycles"] for each in results["raw"]["cycle"][protocol]["rounds"]) >= 32
    assert all(figure["value"] > 0 and figure["name"] in finished.stdout for figure in results["figures"])
    # Without the peer, a target that is relative to it is neither met nor missed.
    assert [figure["is_met"] for figure in results["figures"][:2]] == [None, None]
    assert "Holdpoint, AG-UI" in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext()


def test_copied_threads_resume_and_every_stream_arrives(tmp_path):
    finished, results = bench(tmp_path, "paused", "turns", "streams")

    assert (finished.returncode, results["failures"]) == (0, {})
    assert list(results["raw"]) == ["paused", "turns", "streams"]
    assert results["raw"]["streams"]["faults"] == results["raw"]["streams"]["faults_in_stall"] == {}


def test_a_replay_finds_every_copied_call(tmp_path):
    finished, results = bench(tmp_path, "replay")

    assert (finished.returncode, list(results["raw"])) == (0, ["replay"])


def test_the_gate_is_measured_on_checked_calls(tmp_path):
    finished, results = bench(tmp_path, "gate", "budgets")

    assert (finished.returncode, results["failures"]) == (0, {})
    assert list(results["raw"]["gate"]) == ["allowed_calls", "session", "waiting", "hook"]


def test_each_of_two_builds_is_measured(tmp_path):
    other, started = tmp_path / "other", tmp_path / "started"
    other.write_text(f"#!/bin/sh\necho once >>'{started}'\nexec '{BINARY}' \"$@\"\n")
    other.chmod(0o755)

    finished, results = bench(tmp_path, "--against", other)

    assert (finished.returncode, list(results["raw"]), started.read_text()) == (0, ["builds"], "once\n")
    assert [figure["value"] > 0 < figure["baseline"] for figure in results["figures"]] == [True, True]


def test_a_server_that_skips_the_work_gets_no_figures(tmp_path):
    idler = tmp_path / "idler"
    rule = '[[rules]]\ntool = "*/pay"\neffect = "deny"'
    idler.write_text(f"#!/bin/sh\necho '{rule}' >>holdpoint.toml\nexec '{BINARY}' \"$@\"\n")
    idler.chmod(0o755)

    finished, results = bench(tmp_path, "cycle", binary=idler)

    assert (finished.returncode, results["figures"]) == (1, [])
    assert "0 approvals were asked for" in results["failures"]["cycle"]
