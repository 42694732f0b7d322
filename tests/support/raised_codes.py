"""A pytest plugin: a run of the whole suite fails unless it has seen each of dshpm's codes raised.

A code counts when a command prints it, or when a declaration makes a finding in the tests' own process.
"""

import re

import pytest

from dsh_pm.diagnostics.finding import Diagnostic
from dsh_pm.operations import tool

_PRINTED = re.compile(r'(?:error|warning|info)\[([a-z-]+)\]|"code": "([a-z-]+)",\s+"severity": "\w+",\s+"message"')
_SKIPPED_AS_A_RULE = "tests/unit/"
"""It has tests for another system."""
_seen = set()


def note_output(text):
    for in_text, in_json in _PRINTED.findall(text):
        _seen.add(in_text or in_json)


def pytest_configure(config):
    make_finding = Diagnostic.__call__

    def noting(diagnostic, **values):
        _seen.add(diagnostic.code)
        return make_finding(diagnostic, **values)

    patch = pytest.MonkeyPatch()
    patch.setattr(Diagnostic, "__call__", noting)
    config.add_cleanup(patch.undo)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    _seen.update(getattr(node, "workeroutput", {}).get("raised_codes", ()))


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["raised_codes"] = sorted(_seen)
    elif _never_raised(config) and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    missing = _never_raised(config)
    if missing and exitstatus != pytest.ExitCode.INTERRUPTED:
        terminalreporter.write_line(f"No test saw these codes raised: {', '.join(missing)}", red=True)


def _never_raised(config):
    """Only a run that leaves no test out can tell."""
    option = config.option
    is_chosen = config.args_source is not pytest.Config.ArgsSource.TESTPATHS or option.keyword or option.markexpr
    skipped = config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    has_skipped = any(not report.nodeid.startswith(_SKIPPED_AS_A_RULE) for report in skipped)
    if is_chosen or has_skipped or option.collectonly or getattr(option, "lf", False):
        return []
    return sorted(tool.codes().keys() - _seen)
