"""A config that comes from a plugin's README, or from the user's editor."""

import io
import json
import os
import signal
import sys
import tempfile
import textwrap
from contextvars import copy_context
from pathlib import Path

import pytest
from support import pretend
from support.plugins import bundle, write

import dsh_pm
from dsh_pm.cli import app
from dsh_pm.cli.commands import config as commands
from dsh_pm.formats.yaml_document import Document

VERSION = "0.2.1-rc.2"
BUNDLE = "- insert:\n    - id: otter\n      name: dsh-otter\n      config:\n        minutes: 3\n        retry: {most: 1, wait: 2}\n"
CONFIG = "minutes: 5\nretry:\n  most: 9\n"
ROW = "- id: otter\n  name: dsh-otter\n  config:\n" + textwrap.indent(CONFIG, "    ")
INSERT = "- insert:\n" + textwrap.indent(ROW, "    ")
PAGE = "# Otter\n\nInstall it:\n\n```sh\ndsh plugin add dsh-otter\n```\n\n```yaml\nallowBuilds: {a: true}\n```\n\n"
MINE = """# Mine.
- id: otter  # the row
  config:  # its config
    # How often.
    minutes: 4  # not less
    apiKey: sk-0123456789abcdef0123
    # retry: off
# The end.
"""


def fenced(text):
    return f"```yaml\n{text}```\n"


class Home:
    def __init__(self, folder, capsys, monkeypatch):
        self.folder = folder
        self.capsys = capsys
        self.monkeypatch = monkeypatch
        self.temp = folder / "temp 临时"
        self.temp.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(self.temp))
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        monkeypatch.setenv("DSH_HOME", str(folder / "home"))
        monkeypatch.setenv("DSHPM_LANG", "en")
        profile = pretend.profile(folder / "home", **{"dsh-otter": bundle("dsh-otter", patch=BUNDLE)})
        self.patch = profile.layout.patch
        self.library = dsh_pm.open_profile("web", dsh_version=VERSION)

    def run(self, *words):
        self.status = copy_context().run(app.run, ["--json", "--dsh-version", VERSION, "config", *map(str, words)])
        findings = json.loads(self.capsys.readouterr().out)["findings"]
        return [finding for finding in findings if finding["code"] != "unknown"]

    def paste(self, text):
        data = text if isinstance(text, bytes) else text.encode()
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return self.run("set", "dsh-otter", "--from", "-")

    def edit(self, code, *words, name="dsh-otter"):
        """The editor is Python code that changes `text`."""
        start = "import os, pathlib, sys\nfile = pathlib.Path(sys.argv[1])\ntext = file.read_text('utf-8')\n"
        write(self.folder, {"my editor.py": f"{start}{code}\nfile.write_text(text, 'utf-8')\n"})
        self.monkeypatch.setenv("EDITOR", "no-such-editor")
        self.monkeypatch.setenv("VISUAL", f'"{sys.executable}" "{self.folder / "my editor.py"}"')
        return self.run("edit", name, *words)

    def config(self):
        return self.library.get_config("dsh-otter", reveal=True)


@pytest.fixture
def home(tmp_path, capsys, monkeypatch):
    return Home(tmp_path, capsys, monkeypatch)


@pytest.mark.parametrize(
    "text",
    [
        CONFIG,
        ROW,
        INSERT,
        "config:\n" + textwrap.indent(CONFIG, "  "),
        "otter:\n" + textwrap.indent(CONFIG, "  "),
        textwrap.dedent(" " + ROW[1:]),
        INSERT.replace("id: otter", "id: my-otter"),
        textwrap.indent(INSERT, "      "),
        textwrap.indent(fenced(ROW), "      "),
        ROW + "```\n",
        fenced(CONFIG).replace("\n", "\r\n").encode("utf-16"),
        PAGE + fenced(CONFIG),
        INSERT.replace("insert", "update"),
        "plugins:\n" + ROW,
        "plugins:\n  dsh-otter:\n" + textwrap.indent(CONFIG, "    "),
        "otter:\n  config:\n" + textwrap.indent(CONFIG, "    "),
        "disabled: false\nconfig:\n" + textwrap.indent(CONFIG, "  "),
        PAGE + "1. Write:\n\n" + textwrap.indent(fenced(INSERT), "   ") + "\n中文：\n\n" + fenced(ROW),
    ],
    ids=range(18),
)
def test_each_form_of_a_block_sets_its_keys_and_keeps_the_others(home, text):
    assert home.paste(text) == []
    expected = [{"id": "otter", "config": {"minutes": 5, "retry": {"most": 9, "wait": 2}}}]
    assert Document(home.patch.read_text(encoding="utf-8")).value == expected


def test_expressions_paths_and_fences_inside_a_value_stay_what_they_are(home):
    home.paste('name: Bob\nkey: !!js process.env.KEY\npath: "C:\\new\\table"\nsay: |\n  ```yaml\n  a: 1\n  ```\n')
    assert home.library.get_config("otter", "key") == {"!!js": "process.env.KEY"}
    assert [home.config()[key] for key in ("name", "path", "say")] == ["Bob", "C:\\new\\table", "```yaml\na: 1\n```\n"]
    home.paste('run: type "C:\\new"\n')
    assert home.config()["run"] == 'type "C:\\new"'


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        (PAGE + fenced(ROW) + fenced("minutes: 7\n"), "at the lines 14, 22", None),
        (PAGE, "holds no config for row 'otter'", None),
        ("", "holds no config for row 'otter'", None),
        ("- id: heron\n  config: {minutes: 1}\n", "is about 'heron', but the command names 'otter'", None),
        (PAGE + fenced("- id: otter\n  config:\n\tminutes: 1\n"), "not valid YAML", 16),
        ("minutes: 五分钟\n".encode("gbk"), "GBK", 1),
        ("id: otter\ndisabled: true\n", "holds no config for row 'otter'", None),
        ("retry:\n\xa0\xa0most: 9\n", "space before this key", 2),
        (PAGE + fenced(ROW + "    say: {{name}}\n"), "braces", 20),
    ],
    ids=range(9),
)
def test_a_text_without_exactly_one_config_for_the_row_is_refused(home, text, message, line):
    [finding] = home.paste(text)
    assert message in finding["message"] and finding["line"] == line
    assert home.status == 1 and home.patch.read_text(encoding="utf-8") == "[]\n"


def test_what_else_the_block_holds_is_named(home):
    [finding] = home.paste(ROW + "  disabled: true\n- id: timer\n  disabled: true\n")
    assert finding["message"].endswith("left out: disabled, timer") and home.config()["minutes"] == 5
    [finding] = home.paste("timer: {a: 1}\notter: {minutes: 6}\n")
    assert finding["message"].endswith("left out: timer") and home.config()["minutes"] == 6


def test_a_placeholder_never_replaces_a_real_value(home):
    home.patch.write_text(MINE, encoding="utf-8")
    findings = home.paste("minutes: 7\napiKey: <YOUR_API_KEY>\nbot: {token: your-bot-token}\n")
    kept, written_as_it_is = [finding["message"] for finding in findings]
    assert "apiKey, so its present value stays" in kept and written_as_it_is.startswith("bot.token looks like")
    written = home.patch.read_text(encoding="utf-8")
    assert "sk-0123456789" in written and "your-bot-token" in written and home.config()["minutes"] == 7


@pytest.mark.parametrize(
    "text", ["sk-xxxxxxxx", "sk-...", "${OTTER_KEY}", "填写你的key", "changeme", "''", "'***'", ""]
)
def test_a_secret_stays_where_a_readme_has_a_stand_in_for_it(home, text):
    home.patch.write_text(MINE, encoding="utf-8")
    assert [finding["code"] for finding in home.paste(f"apiKey: {text}\n")] == ["config-placeholder"]
    assert home.patch.read_text(encoding="utf-8") == MINE
    assert home.paste("apiKey: sk-fedcba9876543210\n") == []


def test_a_variable_in_the_form_of_a_set_up_file_gets_a_warning(home):
    [finding] = home.run("set", "otter", "apiKey=${env:OTTER_KEY}")
    assert "'!!js process.env.OTTER_KEY'" in finding["hint"]


def test_the_config_of_a_bundle_that_is_off_is_read_with_no_warning(home):
    home.patch.write_text(MINE, encoding="utf-8")
    home.library.disable("dsh-otter")
    assert home.run("get", "dsh-otter", "minutes") == []


def test_a_number_for_a_text_is_refused_with_the_quotes_that_help(home):
    [finding] = home.run("set", "llm-deepseek", "baseURL=123")
    assert "\"'123'\"" in finding["hint"]
    assert home.run("set", "llm-deepseek", "baseURL='123'") == [] and home.status == 0


def test_keys_that_only_look_like_a_wrapper_stay_keys(home):
    assert home.paste("plugins: [{id: a, name: b}]\notter: {a: 1}\n") == []
    assert home.config().items() >= {"plugins": [{"id": "a", "name": "b"}], "otter": {"a": 1}}.items()


def test_many_keys_cost_no_more_parses_than_a_few(home, monkeypatch):
    parses = []
    parse = Document.__init__
    monkeypatch.setattr(Document, "__init__", lambda self, text: parses.append("k0" in text) or parse(self, text))
    home.paste("".join(f"k{number}: 1\n" for number in range(60)))
    assert sum(parses) < 20 and home.config()["k59"] == 1


def test_the_library_masks_a_config_unless_one_value_is_asked_for(home):
    home.patch.write_text(MINE, encoding="utf-8")
    assert home.library.get_config("otter") == {"minutes": 4, "apiKey": "***"}
    assert home.library.get_config("otter", "apiKey") == home.config()["apiKey"] == "sk-0123456789abcdef0123"
    with pytest.raises(dsh_pm.Refusal, match="does not set hours"):
        home.library.get_config("otter", "hours")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_keeps_old_and_new_comments_and_leaves_no_file(home, line_end):
    home.patch.write_text(MINE, newline=line_end, encoding="utf-8")
    is_private = "assert os.name == 'nt' or not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077\n"
    assert home.edit(is_private + "text = text.replace(': 4', ': 6') + 'more: 1  # new\\n'") == []
    expected = MINE.replace(": 4", ": 6").replace("# The end", "    more: 1  # new\n# The end")
    assert home.patch.read_bytes() == expected.replace("\n", line_end).encode()
    assert list(home.temp.iterdir()) == []
    home.library.undo()
    assert home.patch.read_text(encoding="utf-8") == MINE


@pytest.mark.parametrize(
    "patch",
    [
        "[]\n",
        "[{id: otter, config: {minutes: 3}}]\n",
        "- {id: timer, x: &n 3}\n- id: otter\n  config:\n    minutes: *n\n",
    ],
)
def test_an_edit_replaces_the_whole_config_however_it_was_written(home, patch):
    home.patch.write_text(patch, encoding="utf-8")
    home.edit("assert 'minutes: 3' in text\ntext = '# Why.\\nhours: 1\\n'")
    assert home.config() == {"hours": 1} and "# Why." in home.patch.read_text(encoding="utf-8")


@pytest.mark.parametrize("code", ["", "text = ''", "text = '\\ufeff' + text + '\\n'"])
def test_an_untouched_or_emptied_file_changes_nothing(home, code):
    assert [finding["code"] for finding in home.edit(code)] == ["unchanged"]
    assert home.patch.read_text(encoding="utf-8") == "[]\n" and list(home.temp.iterdir()) == []


@pytest.mark.parametrize(("mistake", "code"), [("port: [", "bad-config-text"), ("port: eighty", "invalid-config")])
def test_a_refused_edit_is_kept_and_can_be_resumed(home, mistake, code):
    before = "- id: webserver\n  config: {host: 0.0.0.0, port: 1}\n"
    home.patch.write_text(before, encoding="utf-8")
    error, kept = home.edit(f"text = '# Mine.\\nhost: 127.0.0.1\\n{mistake}\\n'", name="webserver")
    assert (error["code"], kept["code"]) == (code, "edit-kept") and home.patch.read_text(encoding="utf-8") == before
    assert "dshpm config edit webserver --resume " in kept["hint"] and error["file"] == kept["file"]
    home.edit(f"text = text.replace('{mistake}', 'port: 80')", "--resume", kept["file"], name="webserver")
    assert "    # Mine.\n    host: 127.0.0.1\n    port: 80\n" in home.patch.read_text(encoding="utf-8")
    assert list(home.temp.iterdir()) == []


def test_a_refusal_points_at_the_lines_that_the_user_edited(home):
    home.patch.write_text("# Mine.\n\n- id: webserver\n  config: {host: 0.0.0.0, port: 1}\n", encoding="utf-8")
    text = "\n\n---\nhost: 127.0.0.1\n\nport: eighty\ntls:\n  certFile: a\n"
    *errors, kept = home.edit(f"text = {text!r}", name="webserver")
    assert [(error["file"], error["line"]) for error in errors] == [(kept["file"], 6), (kept["file"], 7)]


def test_a_config_that_is_not_utf_8_is_not_opened_and_keeps_its_bytes(home):
    before = "- id: otter\n  config:\n    say: 你好\n".encode("gbk")
    home.patch.write_bytes(before)
    [finding] = home.edit("")
    assert "GBK" in finding["message"] and (finding["file"], finding["line"]) == (str(home.patch), 2)
    assert home.run("set", "otter", "minutes=1", "hours=2")[0]["code"] == "patch-encoding"
    assert home.patch.read_bytes() == before + b"    minutes: 1\n    hours: 2\n"


def test_a_change_in_the_meantime_is_not_overwritten(home):
    other_row = "- id: timer\n  disabled: false\n"
    meanwhile = f"pathlib.Path({str(home.patch)!r}).write_text({{!r}})\ntext += 'hours: 1\\n'"
    home.edit(meanwhile.format(other_row))
    assert home.patch.read_text(encoding="utf-8").startswith(other_row) and home.config()["hours"] == 1

    home.patch.write_text("[]\n", encoding="utf-8")
    [conflict] = home.edit(meanwhile.format(MINE))
    assert conflict["code"] == "edit-conflict" and "hours: 1" in Path(conflict["file"]).read_text(encoding="utf-8")
    assert home.edit("", "--resume", conflict["file"]) == [conflict]
    assert home.patch.read_text(encoding="utf-8") == MINE


def test_a_dry_run_and_a_failed_editor_keep_the_edit(home):
    [kept] = home.edit("text += 'hours: 1\\n'", "--dry-run")
    assert "hours: 1" in Path(kept["file"]).read_text(encoding="utf-8")
    findings = home.edit("sys.exit(3)", "--resume", kept["file"])
    assert [finding["code"] for finding in findings] == ["editor-failed", "edit-kept"]
    assert home.patch.read_text(encoding="utf-8") == "[]\n"
    assert home.edit("", "--resume", home.patch)[0]["code"] == "not-found" and home.patch.exists()


@pytest.mark.parametrize("is_windows", [False, True])
@pytest.mark.parametrize("folder", ["Program Files", "O'Neil", "a\\b c"])
def test_the_path_of_an_editor_may_have_spaces_with_or_without_quotes(tmp_path, folder, is_windows):
    if not is_windows and (os.name == "nt" or "\\" in folder):
        pytest.skip("a backslash is an escape in sh")
    program = write(tmp_path, {f"{folder}/edit.cmd": ""}) / folder / "edit.cmd"
    program.chmod(0o755)
    for setting in (f"{program} --wait", f'"{program}" --wait'):
        assert commands.editor_command(setting, is_windows) == [str(program), "--wait"]
