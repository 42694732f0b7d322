"""How messages are laid out on a terminal and in a pipe, and that each thing is said once."""

import errno
import io
import json
import signal
import sys
import threading
from contextvars import copy_context

import pytest
from support.plugins import bundle
from support.profiles import APPLY, write_profile

from dsh_pm.cli import app, terminal
from dsh_pm.cli.commands import mcp
from dsh_pm.cli.report import Report
from dsh_pm.diagnostics.finding import Place
from dsh_pm.diagnostics.general import USAGE
from dsh_pm.operations.config import EDIT_KEPT

SENTENCE = "one two three four five six seven eight nine ten eleven twelve"


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch):
    """Return a function that gives the lines which a call prints on a terminal."""

    def lines_of(call, columns=40):
        screen = Screen()
        with monkeypatch.context() as patch:
            patch.setenv("COLUMNS", str(columns))
            patch.setenv("NO_COLOR", "1")
            patch.setenv("TERM", "xterm")
            patch.delenv("GITHUB_ACTIONS", raising=False)
            patch.setattr("sys.stdout", screen)
            patch.setattr("sys.stderr", screen)
            patch.setattr("rich.console.detect_legacy_windows", lambda: False)  # An old console is one column narrower.
            call()
        return screen.getvalue().splitlines()

    return lines_of


@pytest.mark.parametrize(("start", "margin"), [("", ""), ("  ", "  "), (" * ", "   "), ("  | ", "  | ")])
def test_a_wrapped_line_keeps_its_indent(shown, start, margin):
    assert shown(lambda: Report(False).say(start, SENTENCE), columns=39 + len(start)) == [
        f"{start}one two three four five six seven eight",
        f"{margin}nine ten eleven twelve",
    ]


def test_a_finding_goes_on_below_its_label(shown):
    first, *others = shown(lambda: Report(False).tell([USAGE(cause=SENTENCE, command="dshpm")]))
    assert first == "error[usage]: one two three four five" and others[0] == "  six seven eight nine ten eleven twelve"


def test_the_last_column_wraps_within_itself_unless_it_is_too_narrow(shown):
    rows = [["otter", "1.0.0", SENTENCE]]
    assert shown(lambda: Report(False).table(rows), columns=53) == [
        "otter  1.0.0  one two three four five six seven eight",
        "              nine ten eleven twelve",
    ]
    assert shown(lambda: Report(False).table(rows)) == [
        "otter  1.0.0  one two three four five",
        "    six seven eight nine ten eleven",
        "    twelve",
    ]


def test_a_table_cuts_no_link_and_reads_no_markup(shown):
    link = "https://pond.example/otter/compare/" + "5c1a6f0e" * 10
    assert shown(lambda: Report(False).table([["[bold]", link], ["水獭", ""]])) == [f"[bold]  {link}", "水獭"]


def test_chinese_fills_the_line_and_is_measured_in_columns(shown):
    assert shown(lambda: Report(False).say("  ", "配置" * 15)) == ["  " + "配置" * 9 + "配", "  置" + "配置" * 5]


@pytest.mark.parametrize("before", ["To get it back, see: ", "问题解决后，请看："])
@pytest.mark.parametrize(
    "to_copy",
    [
        "'dshpm enable otter --boot -p work'",
        "'dshpm config set otter note 'a $b c' -p work'",
        'dshpm add otter --config "note=a b"',
        "dsh --profile work --port NUMBER",
        "`pnpm store prune`",
        "/home/张三/我的文档/插件/index.js:12",
        r"C:\Users\Mary Ann Lee\.dsh\profiles\web",
        "--accept-risk --boot",
    ],
)
def test_what_a_user_copies_is_never_broken(shown, before, to_copy):
    for columns in range(20, 70, 3):
        lines = shown(lambda: Report(False).say(before, to_copy), columns)
        assert any(to_copy in line for line in lines), lines


def test_findings_with_one_hint_give_it_once(capsys):
    report = Report(False)
    report.tell(
        [USAGE(cause=cause, command=f"dshpm {name}") for cause, name in (("a", "add"), ("b", "add"), ("c", "try"))]
    )
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["error[usage]: a", "error[usage]: b"] and "dshpm add" in lines[2] and "dshpm try" in lines[4]
    assert all(finding.hint for finding in report.findings)


def test_a_file_that_the_hint_names_is_not_printed_twice(capsys):
    Report(False).tell([EDIT_KEPT(name="otter", path="draft.yml", at=Place("draft.yml"))])
    assert capsys.readouterr().err.count("draft.yml") == 1


@pytest.mark.parametrize("row", ["llm-deepseek", "llm-pi-ai"])
def test_long_keys_and_defaults_do_not_widen_the_whole_table(shown, tmp_path, monkeypatch, row):
    words = ["config", "keys", row, "-p", "web", "--dsh-version", "0.2.1-rc.2"]
    monkeypatch.setenv("DSH_HOME", str(write_profile(tmp_path, {})))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    lines = shown(lambda: copy_context().run(app.run, words), columns=80)
    assert len(lines) > 40 and [line for line in lines if len(line) > 80] == []


@pytest.mark.parametrize("description", ["feed the otter " * 20, "给水獭喂食，" * 30])
def test_a_tools_description_is_cut_at_a_word_and_by_columns(description):
    line = mcp._first_line(f"{description}\nMore.")
    assert terminal.width_of(line) <= 76 and line.endswith(("feed...", "the...", "otter...", "，..."))


def test_a_value_is_not_wrapped(shown):
    assert shown(lambda: terminal.say(SENTENCE)) == [SENTENCE]


def test_a_pipe_gets_one_line_for_each_message_and_each_step(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    Report(False).say(SENTENCE)
    Report(False).table([["otter", SENTENCE]])
    progress = terminal.Progress(quiet=False, verbose=False)
    for _time in range(2):
        with progress.step("Running pnpm"):
            pass
    assert capsys.readouterr() == (f"{SENTENCE}\notter  {SENTENCE}\n", "Running pnpm\n")


def test_the_outer_step_gets_the_progress_line_back(shown):
    def work():
        progress = terminal.Progress(quiet=False, verbose=False)
        with progress.step("outer"), progress.step("inner"):
            terminal._spinner.show()

    text = "".join(shown(work))
    assert text.rindex("inner") < text.rindex("outer") and terminal._spinner.live is None


def test_the_spinner_is_not_drawn_over_a_question(shown, monkeypatch):
    timer = threading.Thread(target=terminal._spinner.show)

    def answer():
        timer.start()
        timer.join(0.2)
        assert terminal._spinner.live is None
        return "y"

    def work():
        with terminal.Progress(quiet=False, verbose=False).step("Reading"):
            assert terminal.confirm("A script", "Run it?")
        timer.join()

    monkeypatch.setattr("builtins.input", answer)
    shown(work)


def test_progress_that_cannot_be_written_stops_nothing_but_a_lost_result_does(monkeypatch, tmp_path):
    def fail(_text):
        raise OSError(errno.ENOSPC, "No space left on device")

    with open(tmp_path / "log", "w", encoding="utf-8") as log, monkeypatch.context() as patch:
        log.write = fail
        patch.setattr("sys.stderr", log)
        terminal.Progress(quiet=False, verbose=False).step("Putting it back")
        patch.setattr("sys.stdout", log)
        with pytest.raises(OSError):
            terminal.say("A value")


def test_a_closed_stream_is_an_empty_one(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    terminal.prepare_streams()
    with sys.stdin:
        assert terminal.read_input() == b""


@pytest.fixture
def migrate(tmp_path, monkeypatch, capsys):
    old_only = "import { installSettingsSection } from '@deepseek-ai/dsh-settings'\n"
    packages = {
        "giver": bundle("giver", code=old_only + "export function apply(ctx) { ctx.provide('otter', {}) }\n"),
        "taker": bundle("taker", code="export const inject = ['otter']\n" + APPLY),
        "narrow": bundle("narrow", engines={"dsh": "<0.2.0-0"}),
        "fine": bundle("fine"),
    }
    monkeypatch.setenv("DSH_HOME", str(write_profile(tmp_path, packages)))
    monkeypatch.setenv("DSHPM_LANG", "en")
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*flags):
        words = ["migrate", "-p", "web", "--dsh-version", "0.2.1-rc.2", "--dry-run", *flags]
        assert copy_context().run(app.run, words) == 0
        return capsys.readouterr()

    return run


def test_migrate_tells_of_each_plugin_once_with_the_cause_and_the_way_back(migrate):
    out, err = migrate()
    rows = [line.split() for line in out.splitlines() if " 1.0.0  " in line]
    assert rows == [
        ["giver", "1.0.0", "disabled"],
        ["taker", "1.0.0", "disabled"],
        ["narrow", "1.0.0", "disabled"],
        ["fine", "1.0.0", "kept"],
    ]
    for text in ("installSettingsSection", "service 'otter'", "declared range", "dshpm enable taker", "--accept-risk"):
        assert (out + err).count(text) == 1, text
    assert "switched off" not in out + err and "is now off" not in out + err


def test_migrate_keeps_its_warnings_where_no_table_is_printed(migrate):
    assert migrate("--quiet").err.count("warning[switched-off]") == 3
    document = json.loads(migrate("--json").out)
    assert [finding["code"] for finding in document["findings"]] == ["switched-off"] * 3
    assert [action["kind"] for action in document["actions"]] == ["disable"] * 3
