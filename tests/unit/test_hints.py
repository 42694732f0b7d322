"""A command that is copied from a hint does what the hint says."""

import pytest
from support.commands import commands

from dsh_pm.cli import hints
from dsh_pm.diagnostics.finding import Finding


@pytest.mark.parametrize(
    ("declared", "shown"),
    [
        (
            "Run 'dshpm undo', or 'dshpm doctor --fix'.",
            "Run 'dshpm -p 工作 undo', or 'dshpm -p 工作 doctor --fix'.",
        ),
        ("要启用它：dshpm enable a", "要启用它：dshpm -p 工作 enable a"),
        ("Run 'dshpm profile remove a', and then 'dshpm undo 3 -p a'.", None),
        ("dshpm adds nothing. Run 'dshpm doctor --all' or 'dshpm cache clean'.", None),
    ],
)
def test_a_command_in_a_hint_names_its_profile(declared, shown):
    assert hints.for_profile(Finding("code", "message", declared), "工作").hint == (shown or declared)


def test_every_command_that_works_on_a_profile_is_known():
    taking = {path[0] for path, command in commands() if any("-p" in each.flags for each in command.parameters)}
    assert taking - {"cache", "explain", "info", "profile", "search"} == set(hints.WITH_PROFILE)
