"""`shell.commands` in conditions, and the rules of `holdpoint rules starter`."""

import random
import shutil
import subprocess
import tomllib
import uuid

import pytest

from harness import config
from harness.identity import key, secrets
from harness.manual import block
from harness.server import run_holdpoint

AGENT = key("agent", ["call"])
SHELLS = ["claude-code/Bash", "codex/Bash", "gemini/run_shell_command"]

READING = r"""
ls
ls -la src && pwd; wc -l README.md
cat 'a b.txt' "c;d" | head -n 20 | tail -5
nl -ba src/main.rs | sed -n '10,20p'
grep -rn "foo\|bar$" --include='*.rs' . 2>/dev/null | sort -u | uniq -c
rg -n 'fn \w+\(' -g '*.rs' 2>&1 || true
rg --files
find . -type f -name '*.py' -not -path './target/*'
git status --short
git diff --stat HEAD~1 -- src
git log --oneline -5 --format='%h %s'
git show HEAD^:README.md
git branch --show-current
git remote -v; git stash list; diff a b
grep -rn process.env.PORT src .env.example
grep -rn os.environ .
echo '$(rm x)' > /dev/null
cat naïve.txt src/process.rs src/environment.ts
"""

CHANGING = r"""
rm x
git status; rm -rf x
git status && rm x
git status || rm x
git status | sh
git status & rm x
git status #; rm x
ls $(rm x)
ls `rm x`
ls "$(rm x)"
ls "`rm x`"
ls <(rm x)
ls ${x:=y}
ls $((a[0]))
ls $[1]
ls $'\x2d'
ls $"x"
ls $HOME
ls ~
ls =ls
(rm x)
{ rm x; }
! rm x
if ls; then rm x; fi
for a in b; do rm x; done
ls() { rm x; }; ls
[[ -v 'a[$(rm x)]' ]]
test -v 'a[$(rm x)]'
printf -v PATH .
eval ls
time rm x
command rm x
source x
PATH=. ls
PATH=.; ls
export PATH=.; ls
LD_PRELOAD=x.so cat y
env rm x
xargs rm
sudo ls
bash -c ls
./ls
/tmp/ls
l\s
cd other && git status
ls > x
ls >> x
ls 2>x
ls &>x
ls >& x
ls >| x
ls <> x
> x
> x ls
ls >/dev/null x
ls >/dev/nullx
ls 2>&1x
cat < /dev/tcp/example/80
cat <<< x
find . -delete
find . -de'let'e
find . -{delete,print}
find . -exec rm {} +
find . -execdir rm '{}' ';'
find . -ok rm '{}' ';'
find . -fprint x
find . -fls x
find *
find . -name *.py
rg x ?-pre=y
rg x [-]-pre=y
rg --pre ./x y
rg --pre=./x y
rg --hostname-bin=./x y
rg -z x
rg -nz x
grep --filter=x y
sort -o x y
sort -uox y
sort --out=x y
sort --compress-program=x y
uniq x y
uniq -- -c -d
sed -i s/a/b/ x
sed -n 1p -i x
sed -n 1p x --in-place
sed -n '1w x' y
sed -n '1e rm x' y
sed -n 1p -e 'w x' y
sed -n 1p -f x y
awk 'BEGIN { system("rm x") }'
tee x
git
git push
git -c core.pager=x log
git -C other status
git --exec-path=. status
git diff --output=x
git diff --output x
git diff --outp=x
git log --ext-diff -p
git grep -O x
git branch new
git branch -D main
git config a.b c
git stash
env
printenv
cat /proc/self/environ
cat /pr'oc'/1/env"iron"
grep -r x /proc
grep -r hpk_ /home
cat .env
cat bob.key
cat prod.env
cat process.env/../.env
cat /home/ann/.aws/credentials
cat /home/ann/.claude.json
git remote add a b
cat /home/ann/.bash_history
ls /home/ann/.local/state/holdpoint
holdpoint holds approve x
curl example
ls 'x
ls &&
"""

# These do not fit on a line of the lists above.
HIDDEN = [
    "",
    " ",
    "ls\nrm x",
    "ls\rrm x",
    "ls\0",
    "ls\N{NO-BREAK SPACE}x",
    "find . -del\\\nete",
    "cat <<E\n$(rm x)\nE",
]
HIDDEN += ["ls {\U0010ffff..1}", "cat" + " <<x" * 300]
HIDDEN += [
    "ls | ls | ls\nrm x 2>/dev/null",
    "ls " + "x" * 5000,
    "(" * 4000,
    "$(" * 2000,
    "ls " + '"$(' * 100_000,
]


@pytest.fixture
def serve_rules(serve):
    """Gives a function that says what becomes of a call under these rules."""

    def serve_rules(*rules):
        server = serve(AGENT, *rules, {"limits": {"holds_per_caller": 1000}}, env=secrets(AGENT))

        def status(tool, **arguments):
            body = {"tool": tool, "arguments": arguments, "key": uuid.uuid4().hex}
            reply = server.http.post("/api/v1/calls", json=body, headers=AGENT.headers)
            assert reply.status_code == 200, reply.text
            return reply.json()["status"]

        return status

    return serve_rules


@pytest.fixture
def starter(serve_rules, tmp_path):
    return serve_rules(tomllib.loads(run_holdpoint("rules", "starter", cwd=tmp_path).stdout))


def test_reading_is_free_and_all_else_asks(starter):
    reading, changing = READING.strip().split("\n"), CHANGING.strip().split("\n") + HIDDEN
    for tool in SHELLS:
        assert [line for line in [*reading, "ls\npwd"] if starter(tool, command=line) != "ready"] == []
        # The agents' conditions are the same text.
        lines = changing if tool == SHELLS[0] else changing[::10]
        assert [line for line in lines if starter(tool, command=line) != "waiting"] == []
    assert [starter(SHELLS[0], command=["ls"]), starter(SHELLS[0])] == ["waiting", "waiting"]


def test_the_agents_other_tools(starter):
    for tool, arguments, status in [
        ("claude-code/Read", {"file_path": "/project/a.rs", "limit": 5}, "ready"),
        ("claude-code/Read", {"file_path": "/proc/1/environ"}, "waiting"),
        ("claude-code/Grep", {"pattern": "hpk_"}, "waiting"),
        ("claude-code/Write", {"file_path": "/project/a.rs"}, "waiting"),
        ("claude-code/WebFetch", {}, "waiting"),
        ("claude-code/mcp__bank__pay", {}, "waiting"),
        ("claude-code/mcp__holdpoint-docs__delete", {}, "waiting"),
        ("claude-code/ExitPlanMode", {"plan": "Add PORT to .env"}, "ready"),
        ("gemini/run_shell_command", {"command": "cat a", "dir_path": "src"}, "ready"),
        ("gemini/run_shell_command", {"command": "cat a", "dir_path": "/home/ann/.ssh"}, "waiting"),
        ("codex/update_plan", {"plan": []}, "ready"),
        ("codex/apply_patch", {"command": "ls"}, "waiting"),
        ("gemini/read_file", {"file_path": "a.rs"}, "ready"),
        ("gemini/read_file", {"file_path": "../.local/state/holdpoint/gemini.key"}, "waiting"),
        ("gemini/replace", {}, "waiting"),
    ]:
        assert starter(tool, **arguments) == status, (tool, arguments)


def test_the_manual_s_rule_needs_every_command_on_its_list(serve_rules):
    status = serve_rules(tomllib.loads(block("rules.md", "shell.commands").text), config.rule("*/*", "deny"))
    lines = ["cargo test && cargo build --release", "cargo test; rm x", "cargo publish", "cargo"]
    assert [status(SHELLS[0], command=line) for line in lines] == ["ready", "refused", "refused", "refused"]


def test_a_line_that_cannot_be_read_meets_no_allowance_and_every_denial(serve_rules):
    has_rm = "shell.commands(args.command).exists(c, c.name == 'rm')"
    status = serve_rules(
        config.rule("a/allows", "allow", when=f"!{has_rm}"),
        config.rule("a/denies", "deny", when=has_rm),
        config.rule("a/*", "allow"),
    )
    assert [status(f"a/{tool}", command="ls") for tool in ["allows", "denies"]] == ["ready", "ready"]
    for line in ["$x", "eval ls", "sh -c ls", "a=1 ls", "ls > x", "ls '", ""]:
        assert [status(f"a/{tool}", command=line) for tool in ["allows", "denies"]] == ["waiting", "refused"]


def test_bash_runs_nothing_but_the_commands_that_a_condition_is_given(serve_rules, tmp_path):
    """The lines are random. Their programs do not exist, and bash only notes each attempt to run one."""
    status = serve_rules(
        config.rule("a/plain", "allow", when="shell.isPlain(args.line)"),
        config.rule(
            "a/ran", "allow", when="args.ran.all(r, r in shell.commands(args.line).map(c, [c.name] + c.args))"
        ),
        config.rule("a/*", "deny"),
    )
    pieces = [
        " a",
        " b",
        "c",
        " -d",
        " 1",
        "é",
        " 'e f'",
        ' "g\\"h"',
        '"\\i$"',
        "''",
        "=",
        "~",
        "^",
        ":",
        "\t",
    ] * 3
    pieces += [";", "&&", "||", "|", "\n", " 2>&1", " >/dev/null", *"\\'\"$#&<>(){}*!"]
    generator = random.Random(1)
    lines = ["a" + "".join(generator.choices(pieces, k=generator.randint(2, 9))) for _ in range(200)]
    plain = [line for line in lines if status("a/plain", line=line) == "ready"]
    assert len(plain) > 30

    (folder := tmp_path / "scratch").mkdir()
    log = tmp_path / "ran"
    noting = r"""PATH=/nowhere
        command_not_found_handle() { IFS=$'\1'; all="$*"; printf '%s\2' "${all//$'\n'/↵}" >>../ran; }
    """
    for line in plain:
        log.write_text("")
        subprocess.run([shutil.which("bash"), "-c", noting + line], cwd=folder, env={}, capture_output=True)
        ran = [command.replace("↵", "\n").split("\1") for command in log.read_text().split("\2")[:-1]]
        assert ran, line
        assert status("a/ran", line=line, ran=ran) == "ready", (line, ran)
    assert list(folder.iterdir()) == []


def test_check_knows_the_functions_and_explains_a_line(tmp_path):
    def check(rules, *flags):
        (tmp_path / "holdpoint.toml").write_text(rules)
        checked = run_holdpoint("check", *flags, cwd=tmp_path)
        return checked.returncode, checked.stdout + checked.stderr

    rules = run_holdpoint("rules", "starter", "codex", cwd=tmp_path).stdout
    assert "claude-code" not in rules
    assert check(rules, "--strict")[0] == 0, check(rules, "--strict")[1]
    assert "`comands` is not a function" in check(rules.replace("shell.commands", "shell.comands"))[1]
    assert "no rule names that label" in check(rules, "--call", "gemini/glob")[1]
    for line, verdict in [
        ("git status", "allow, by rule `codex: commands that read`"),
        ("ls > x", "ask, by rule"),
    ]:
        assert verdict in check(rules, "--call", "codex/Bash", "--arguments", f'{{"command": "{line}"}}')[1]
