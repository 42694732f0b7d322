"""The first release read its command line with Click, so each line that Click accepts must mean the same."""

import random
from pathlib import Path

import click
import pytest
from support.commands import commands

from dsh_pm.cli import app, parser
from dsh_pm.cli.command import HELP, Command
from dsh_pm.cli.usage import UsageError, file_path

PLAIN = {path: each for path, each in commands() if isinstance(each, Command) and path[0] != "try"}
WORDS = ["a", "7", "bash", "", "-", "--", "a=b", "-5", "-x", "--nope", "-qv", "-vpweb", "-p=a", "-qp", "-q-", "工作"]


def as_click(command):
    def parameter(each):
        kind = str if each.type is file_path else each.type
        if not each.flags:
            default = {} if each.default is None else {"default": each.default}
            return click.Argument([each.name], each.required, nargs=-1 if each.many else 1, type=kind, **default)
        if not each.metavar:
            return click.Option([*each.flags, each.name], is_flag=True)
        return click.Option([*each.flags, each.name], multiple=each.many, type=kind, default=each.default)

    return click.Command("x", params=[parameter(each) for each in command.parameters if each is not HELP])


def read(words):
    line = parser.find(parser.Line((), app.root, words))
    typed, extra = parser.read(line)
    if extra:
        raise UsageError("extra")
    return parser.values([*line.command.own, *line.command.shared], typed)


@pytest.mark.parametrize("path", PLAIN, ids=" ".join)
def test_words_mean_what_they_mean_to_click(path):
    command, rng, accepted = PLAIN[path], random.Random(1), 0
    oracle, flags = as_click(command), [flag for each in command.parameters[:-1] for flag in each.flags]
    choices = [*WORDS, *WORDS[:3] * 4, *flags, *(f"{flag}=7" for flag in flags)]
    for _round in range(400):
        words = rng.choices(choices, k=rng.randrange(6))
        try:
            wanted = oracle.make_context("x", list(words)).params
        except click.UsageError:
            if not command.takes_any_word:
                with pytest.raises(UsageError):
                    read([*path, *words])
            continue
        paths = {each.name for each in command.own if each.type is file_path}
        wanted |= {name: Path(wanted[name]) for name in paths if wanted[name] is not None}
        assert read([*path, *words]) == wanted, words
        accepted += 1
    assert accepted > 3


@pytest.mark.parametrize("value", ["-5", "-1.5e3", "-hello", "-x value", "- a", "--", "---"])
def test_a_config_value_may_start_with_a_dash(value):
    found = read(["config", "set", "row", "key", "-q", *(["--"] if value == "--" else []), value])
    assert (found["value"], found["quiet"], found["verbose"]) == (value, True, False)


def test_options_before_a_command_reach_it():
    found = read(["-p", "add", "--json", "config", "--dry-run", "unset", "row", "key"])
    assert (found["profile"], found["json"], found["dry_run"], found["name"]) == ("add", True, True, "row")


def test_what_follows_the_dashes_of_try_is_for_dsh():
    found = read(["try", "a", "-q", "b", "--", "--json", "--", "c"])
    assert (found["sources"], found["for_dsh"], found["json"]) == (("a", "b"), ("--json", "--", "c"), False)


def test_a_file_that_cannot_be_read_is_a_usage_error(monkeypatch):
    monkeypatch.setattr("os.access", lambda *_arguments: False)  # CI runs as root, who can read everything.
    with pytest.raises(UsageError, match=r"'FILE' is not valid: you have no permission to read .*test_parser"):
        read(["sync", __file__])
    assert read(["export", "-o", "new.yml"])["output"] == Path("new.yml")
