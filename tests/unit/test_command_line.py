"""How the words of a command line are read."""

import json
import os
import shlex
import signal
from contextvars import copy_context

import pytest
from support.commands import commands, flags, parse

from dsh_pm.cli import app
from dsh_pm.cli.options import UsageError


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("DSHPM_LANG", "en")

    def run_line(line):
        status = copy_context().run(app.run, shlex.split(line))
        assert not os.path.exists(os.environ["DSH_HOME"])
        return status, capsys.readouterr()

    return run_line


def usage_error(run, line):
    status, output = run(f"--json {line}")
    (finding,) = json.loads(output.out)["findings"]
    assert (status, finding["code"]) == (2, "usage")
    return f"{finding['message']} {finding['hint']}"


@pytest.mark.parametrize(
    ("line", "command", "values"),
    [
        ("-qp web list", "list", {"quiet": True, "profile": "web"}),
        ("-qpweb list", "list", {"quiet": True, "profile": "web"}),
        ("-p add list", "list", {"profile": "add"}),
        ("--limit 3 search x", "search", {"limit": 3, "words": ("x",)}),
        ("-o list export", "export", {"output": "list"}),
        ("-e A mcp --cwd b add s -- node -p 1", "mcp add", {"env": ("A",), "cwd": "b", "words": ("node", "-p", "1")}),
        ("mcp add s node srv.js", "mcp add", {"words": ("node", "srv.js")}),
        (f"-{'q' * 1200} list", "list", {"quiet": True}),
        ("export --output=-x", "export", {"output": "-x"}),
        ("try a -- b --port 1", "try", {"sources": ("a",), "for_dsh": ["b", "--port", "1"]}),
        ("config set otter n -5", "config set", {"value": "-5"}),
        ("config set otter n -apple -q", "config set", {"value": "-apple", "profile": None, "quiet": True}),
        ("config set otter n -quiet", "config set", {"value": "-quiet", "quiet": False}),
        ("config set otter n ''", "config set", {"value": ""}),
        ("config set otter n -- --dry-run", "config set", {"value": "--dry-run", "dry_run": False}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_line_is_read_as_it_is_meant(line, command, values):
    name, parsed = parse(shlex.split(line))
    assert name == command
    assert {key: parsed[key] for key in values} == values


def test_no_option_takes_another_option_or_nothing_as_its_value():
    tried = set()
    for path, command in commands():
        for flag, takes_value in flags(command).items():
            if not takes_value:
                continue
            tried.add(flag)
            for value in ("--dry-run", "-q", "--", ""):
                for words in ([*path, flag, value], [flag, value, *path]):
                    with pytest.raises(UsageError, match=f"{flag} needs a value"):
                        app.dispatch(words)
    assert {"-p", "--allow-build", "--url", "--limit"} <= tried


def test_a_flag_takes_a_value_in_every_command_or_in_none():
    uses = {use for _path, command in commands() for use in flags(command).items()}
    assert len(uses) == len(dict(uses))


def test_help_lists_the_commands_that_the_families_declare():
    assert sorted(app.root.list_commands(None)) == sorted(name for names in app.FAMILIES.values() for name in names)


@pytest.mark.parametrize(
    "line",
    [
        "add X -qp --dry-run",
        "add X --profile=",
        "lint ''",
        "config get otter ''",
        "config set otter --dryrun 5",
        "config set otter -n 5",
        "config set otter a",
        "config set otter a=1 5",
        "config set otter a=1 -b=2",
        "config set otter a＝1 b＝2",
        "config set otter a 1 -p",
        "search x --limit 0",
        "completion ash",
        "config",
    ],
)
def test_a_mistake_is_one_usage_error(run, line):
    assert "--help" in usage_error(run, line)


@pytest.mark.parametrize(
    "line",
    [
        "config set x apiKey = hush",
        "config set x apiKey= hush",
        "config set x apiKey= hush==",
        "config set x apiKey＝hush",
        "config set x apiKey --hush",
        "config set x apiKey two hush",
        "config get x apiKey hush",
        "config unset x apiKey hush",
        "--key hush list",
        "list --key=hush",
        "mcp add s --url https://pond.example -H hush",
        "mcp add s -e KEY hush -- node",
    ],
)
def test_a_usage_error_repeats_no_value(run, line):
    assert "hush" not in usage_error(run, line)


@pytest.mark.parametrize("rest", ["node srv.js -p 8080", "npx -y notes", "node a.js --force", "npm start -- --port 1"])
def test_an_option_after_a_servers_command_needs_dashes(run, rest):
    assert "write -- before" in usage_error(run, f"mcp add s {rest}")


@pytest.mark.parametrize("line", ["help mcp add notes -- node x.js", "-p web help mcp add a b", "help mcp add a --url"])
def test_help_never_runs_the_command(run, line):
    status, output = run(line)
    assert status == 0
    assert output.out.startswith("Usage: dshpm mcp add ")
