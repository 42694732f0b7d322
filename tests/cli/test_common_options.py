import os
import re
import sys
from pathlib import Path

import pytest
from support.plugins import bundle
from support.world import NEW

SKIPPED_ITEM = "- id: nobody\n  disabled: true\n"
WITH_FAULT = """
import sys
from dsh_pm.cli.main import main

def hook(event, arguments):
    if {when}:
        raise {what}

sys.addaudithook(hook)
main()
"""


@pytest.fixture
def world(world):
    world.create(otter=bundle("otter"))
    return world


@pytest.mark.parametrize("words", ["install --help", "help add", "rm -h", "ls -h", "upgrade -h", "help config set"])
def test_second_names(world, words):
    assert re.match(r"Usage: dshpm (install|add|rm|ls|upgrade|config set) \[OPTIONS\]", world.run(*words.split()).out)


def test_help_starts_with_the_five_commands_that_most_people_need(world):
    first = world.run("help").out.partition("Start here:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in first.splitlines()] == ["add", "remove", "list", "doctor", "undo"]


@pytest.mark.parametrize(
    "words",
    [
        "--json -p headless --dry-run config set tools mode native",
        "config --profile=headless set tools mode native --json --dry-run",
        "-pheadless --dry-run --json disable session-title-llm",
    ],
)
def test_options_can_come_before_the_command(world, words):
    document = world.run(*words.split()).json
    assert (document["profile"], document["dry_run"], document["changed"]) == ("headless", True, True)


def test_the_default_profile_comes_from_the_environment_and_hints_follow_it(world):
    env = {"DSHPM_PROFILE": "headless"}
    assert world.json("list", env=env).json["profile"] == "headless"
    assert world.run("disable", "otter", "-p", "web", env=env).out.endswith("dshpm undo -p web\n")


def test_quiet_prints_only_warnings_and_errors(world):
    assert world.run("add", world.local("p", bundle("p")), "-q").text == "" and "p" in world.bundles
    assert world.run("-q", "doctor").text == ""
    world.patch.write_text(SKIPPED_ITEM, encoding="utf-8")
    assert re.fullmatch(r"warning\[item-skipped\].*\n(  .*\n)+", world.run("doctor", "-q").text)


def test_strict_fails_on_a_warning_and_applies_nothing(world):
    world.run("doctor", "--strict")
    source = world.local("p", bundle("p", patch=f"- insert: [{{id: p, name: p}}]\n{SKIPPED_ITEM}"))
    world.refuses("strict", "add", source, "--strict")
    world.run("add", source)
    assert world.json("doctor", "--strict", status=1).codes == ["item-skipped", "strict"]


def test_verbose_shows_each_program_with_its_time_and_output_but_no_secret(world):
    world.wrap_pnpm(before="echo 'fetching https://me:hush-hush@pond.example/x with password=hush-hush'")
    run = world.json("add", world.local("p", bundle("p")), "-v")
    assert re.search(r"(?m)^\$ \S*wrapped-pnpm install .*\(exit 0 after \d+\.\d\d s\)\n  \| fetching", run.err), run.err
    assert "hush-hush" not in run.text and run.json["ok"]


def test_an_unexpected_exception_is_one_error_with_a_log_and_the_change_is_reverted(world):
    when = "event == 'os.rename' and str(arguments[1]).endswith('change.json')"
    code = WITH_FAULT.format(when=when, what="KeyError('https://me:hush' + '-hush@pond.example')")
    before, words = world.files(), ["config", "set", "otter", "a", "1", "--json"]
    run = world.execute([sys.executable, "-c", code, *words], {"TMPDIR": str(world.work)})
    assert (run.status, run.codes, run.json["ok"]) == (1, ["internal"], False) and "Traceback" not in run.text
    log = Path(run.json["findings"][0]["hint"].rpartition(" ")[2]).read_text(encoding="utf-8")
    assert "Traceback" in log and "KeyError" in log and "hush-hush" not in log + run.text
    assert world.files() == before


@pytest.mark.parametrize("module", ["dsh_pm.cli.command", "ruamel.yaml", "dsh_pm.checks.rows"])
def test_ctrl_c_while_the_code_loads(world, module):
    file = module.replace(".", os.sep)
    code = WITH_FAULT.format(when=f"event == 'exec' and {file!r} in str(arguments[0])", what="KeyboardInterrupt")
    run = world.execute([sys.executable, "-c", code, "list", "--dsh-version", NEW])
    assert run.status == 130 and "Traceback" not in run.text


def test_explain(world):
    assert "A newer dshpm wrote" in world.run("explain", "error[newer-format]").out
    assert world.json("explain", "masked").result["severity"] == "warning"
    assert "Did you mean 'newer-format'?" in world.refuses("not-found", "explain", "never-format")["hint"]
