"""Which profile and which thing a command means, and which way back it names."""

import json
import os
import shlex
import signal
from contextvars import copy_context

import pytest
from support.commands import parse
from support.hints import NEW, OLD, folder, insert, manifest, server
from support.plugins import bundle
from support.profiles import write_profile
from support.systems import not_on_windows

import dsh_pm
from dsh_pm.cli import app, terminal
from dsh_pm.cli.commands.plugins import translate_dsh_plugin
from dsh_pm.cli.options import UsageError

NEEDED_ROW_OFF = "- id: llm\n  disabled: true\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DSHPM_LANG", "en")
    monkeypatch.delenv("DSHPM_PROFILE", raising=False)
    monkeypatch.delenv("DSH_PROFILE", raising=False)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return tmp_path / "home"


@pytest.fixture
def run(home, capsys):
    def run_line(line, status=0, dsh=NEW, as_json=True):
        words = ["--dsh-version", dsh, *shlex.split(line.removeprefix("dshpm "))]
        actual = copy_context().run(app.run, ["--json", *words] if as_json else words)
        output = capsys.readouterr()
        assert actual == status, output
        return json.loads(output.out) if as_json else output.out + output.err

    return run_line


@pytest.fixture
def answer(monkeypatch):
    def in_terminal(text):
        monkeypatch.setattr(terminal, "can_ask", lambda: True)
        monkeypatch.setattr("builtins.input", lambda *_: text)

    return in_terminal


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def codes(document):
    return [finding["code"] for finding in document["findings"]]


def names(run):
    result = run("list")["result"]
    return [item.get("name") or item["id"] for kind in ("plugins", "servers", "presets") for item in result[kind]]


@pytest.mark.parametrize(
    ("line", "command", "values"),
    [
        ("plugin --profile web add -w a@latest", "add", {"profile": "web", "sources": ("a@latest",)}),
        ("-p add plugin i --workspace-root a --force", "add", {"profile": "add", "sources": ("a",), "force": True}),
        ("plugin add --allow-build=b a --dry-run", "add", {"allow_build": ("b",), "dry_run": True}),
        ("plugin --profile=x rm -w a", "remove", {"profile": "x", "names": ("plugin:a",)}),
        ("plugin up @s/a@latest", "update", {"names": ("@s/a",), "latest": True}),
        ("plugin --profile web list --depth 0", "list", {"profile": "web"}),
        ("mcp ls", "mcp ls", {}),
        ("preset rm a", "preset rm", {"ids": ("a",)}),
    ],
)
def test_the_line_from_a_plugins_page_is_dshpms_own_command(line, command, values):
    name, parsed = parse(line.split())
    assert name == command
    assert {key: parsed[key] for key in values} == values


def test_pnpms_settings_are_handed_on():
    line = "add -E a --registry http://127.0.0.1:1/ --config.minimumReleaseAge=0"
    assert translate_dsh_plugin(line.split()) == (
        ["add", "a"],
        {
            "pnpm_config_save_exact": "true",
            "pnpm_config_registry": "http://127.0.0.1:1/",
            "pnpm_config_minimum_release_age": "0",
        },
    )


@pytest.mark.parametrize("rest", ["why a", "install", "approve-builds", "add -g a", "add -D a", "list --depth 2"])
def test_any_other_pnpm_command_or_option_is_sent_to_dsh(rest):
    with pytest.raises(UsageError, match="use 'dsh plugin'"):
        app.dispatch(["plugin", "--profile", "web", *rest.split()])


@pytest.mark.parametrize("line", ["doctor", "list", "add otter", "mcp add a -- node", "history", "undo", "restore"])
def test_a_missing_default_profile_is_not_guessed(home, run, line):
    write_profile(home, {}, name="desktop")
    before = contents(home)
    (finding,) = run(line, status=1)["findings"]
    assert finding["code"] == "no-profile" and finding["message"].endswith("desktop")
    assert contents(home) == before


def test_the_library_does_not_guess_either(home):
    write_profile(home, {}, name="desktop")
    with pytest.raises(dsh_pm.Refusal, match="desktop"):
        dsh_pm.open_profile(dsh_version=NEW).plugins()


def test_a_hint_from_the_library_names_its_profile(home):
    write_profile(home, {}, name="work")
    with pytest.raises(dsh_pm.Refusal) as caught:
        dsh_pm.open_profile("work", dsh_version=NEW).undo(7)
    assert "'dshpm history -p work'" in caught.value.findings[0].hint


@not_on_windows("the current folder cannot be deleted, and a path through a file has another error")
def test_a_path_that_leads_nowhere_is_named_as_the_cause(home, run, tmp_path, monkeypatch):
    write_profile(home, {})
    assert codes(run(f"export -o {home}/profiles/web/package.json/a.yml", status=1)) == ["not-found"]
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert "current folder" in run("list", status=1)["findings"][0]["message"]


def test_a_terminal_asks_for_the_profile_and_hints_name_it(home, run, answer):
    write_profile(home, {}, name="desktop")
    answer("1")
    assert "dshpm undo -p desktop" in run("disable hmr", as_json=False)


def test_a_named_profile_is_created_and_the_way_back_from_its_removal_names_it(home, run):
    write_profile(home, {}, name="desktop")
    run("mcp add -p web a -- node")
    assert run("list")["profile"] == "web"
    assert "dshpm undo -p web" in run("profile remove web", as_json=False)
    assert run("history")["profile"] == "web"
    assert run("undo")["changed"] and (home / "profiles/web").is_dir()


def test_dshs_own_variable_comes_after_dshpms(home, run, monkeypatch):
    for name in ("web", "agent", "mine"):
        write_profile(home, {}, name=name)
    monkeypatch.setenv("DSH_PROFILE", "agent")
    assert run("list")["profile"] == "agent"
    monkeypatch.setenv("DSHPM_PROFILE", "mine")
    assert run("list")["profile"] == "mine"
    assert run("list -p web")["profile"] == "web"


def test_only_dshpms_own_variable_creates_a_profile(home, run, monkeypatch):
    write_profile(home, {})
    monkeypatch.setenv("DSH_PROFILE", "gone")
    assert codes(run("mcp add a -- node", status=1)) == ["no-profile"]
    monkeypatch.setenv("DSHPM_PROFILE", "new")
    run("mcp add a -- node")
    assert (home / "profiles/new/package.json").exists()


def test_each_verb_takes_all_three_kinds_as_one_change(home, run):
    write_profile(home, {"otter": bundle("otter")}, insert(server("mcp-notes")), folder())
    run("doctor --fix")
    assert names(run) == ["otter", "notes", "brief"]
    assert run("show notes")["result"]["server"] == run("mcp ls")["result"]["servers"][0]
    assert run("show brief")["result"]["preset"] == run("preset ls")["result"]["presets"][0]
    for verb, is_on in (("disable", False), ("enable", True)):
        run(f"{verb} brief otter notes")
        result = run("list")["result"]
        assert result["plugins"][0]["state"] == f"{verb}d"
        assert result["servers"][0]["enabled"] is result["presets"][0]["loads"] is is_on
        assert not run("doctor --fix")["changed"]
    run("remove notes brief otter")
    assert names(run) == []
    run("undo")
    assert names(run) == ["otter", "notes", "brief"]


@pytest.mark.parametrize("verb", ["show", "remove", "enable", "disable"])
def test_a_name_of_two_kinds_is_not_guessed(home, run, verb):
    write_profile(home, {"brief": bundle("brief")}, insert(server("mcp-brief", "brief")), folder())
    (finding,) = run(f"{verb} brief", status=1)["findings"]
    assert finding["hint"].endswith("plugin:brief, mcp:brief, preset:brief")
    run(f"{verb} mcp:brief")
    result = run("list")["result"]
    assert result["plugins"][0]["state"] == "enabled" and result["presets"]
    states = [fields["enabled"] for fields in result["servers"]]
    assert states == {"remove": [], "disable": [False]}.get(verb, [True])


def test_a_terminal_asks_which_kind_is_meant(home, run, answer):
    write_profile(home, {"brief": bundle("brief")}, files=folder())
    answer("preset:brief")
    run("remove brief", as_json=False)
    result = run("list")["result"]
    assert result["plugins"] and not result["presets"]


def test_a_plugins_own_server_does_not_make_its_name_unclear(home, run):
    write_profile(home, {"notes": bundle("notes", patch=insert(server("row")))})
    run("disable notes")
    assert run("list")["result"]["plugins"][0]["state"] == "disabled"
    run("enable notes")
    run("remove notes mcp:notes")
    assert names(run) == []


@pytest.fixture
def patch(home, run):
    """The patch file of a profile whose last change was dshpm's."""
    write_profile(home, {"otter": bundle("otter")})
    run("disable hmr")
    return home / "profiles/web/cordis.patch.yml"


def append(file, text):
    file.write_bytes(file.read_bytes() + text.encode())


def test_an_outside_change_shows_at_once_and_nothing_is_written(home, run, patch):
    assert [change["outside"] for change in run("history")["result"]["changes"]] == [False]
    append(patch, NEEDED_ROW_OFF)
    before = contents(home)
    assert [change["outside"] for change in run("history")["result"]["changes"]] == [True, False]
    assert "+- id: llm" in run("history 2", as_json=False)
    (finding,) = run("undo", status=1)["findings"]
    assert finding["code"] == "changed-outside" and "'dshpm restore'" in finding["hint"]
    assert run("doctor", status=1, as_json=False).endswith("dshpm restore --dsh-version 0.2.1-rc.2\n")
    assert contents(home) == before
    run("undo 2")
    assert "llm" not in patch.read_text(encoding="utf-8") and "hmr" in patch.read_text(encoding="utf-8")
    assert [change["undone"] for change in run("history")["result"]["changes"]] == [False, True, False]


def test_undo_asks_before_it_passes_over_an_outside_change(run, patch, answer):
    append(patch, "- id: timer\n  disabled: false\n")
    assert "changed-outside" in codes(run("undo --dry-run"))
    answer("n")
    assert "dshpm restore" in run("undo", status=1, as_json=False)
    assert "hmr" in patch.read_text(encoding="utf-8")
    answer("y")
    run("undo", as_json=False)
    assert "hmr" not in patch.read_text(encoding="utf-8") and "timer" in patch.read_text(encoding="utf-8")


def follow_remedy(run, expected, dsh=NEW):
    remedy = run("doctor", status=1, dsh=dsh)["result"]["remedy"]
    assert remedy == f"dshpm {expected} --dsh-version {dsh}"
    run(remedy, dsh=dsh)
    assert run("doctor", dsh=dsh)["result"] == {}


def test_doctor_names_restore_for_a_fault_from_outside(run, patch):
    append(patch, NEEDED_ROW_OFF)
    follow_remedy(run, "restore")


def test_doctor_names_fix_for_a_typing_mistake_so_that_the_edit_stays(run, patch):
    append(patch, "- id: timer\n\tdisabled: false\n")
    follow_remedy(run, "doctor --fix")
    assert "timer" in patch.read_text(encoding="utf-8")


def test_doctor_names_fix_where_there_is_no_history(home, run):
    write_profile(home, {}, files=manifest("ghost"))
    follow_remedy(run, "doctor --fix")


def test_doctor_names_migrate_after_dsh_has_changed(home, run):
    write_profile(home, {}, files=folder())
    run("doctor --fix")
    follow_remedy(run, "migrate", dsh=OLD)


def test_doctor_names_rescue_where_nothing_else_helps(home, run):
    write_profile(home, {}, NEEDED_ROW_OFF)
    assert run("doctor", status=1)["result"]["remedy"] == "dshpm rescue"


def test_a_file_that_only_has_a_new_time_is_no_outside_change(run, patch):
    os.utime(patch.parent / "node_modules/otter/index.js", (0, 0))
    assert len(run("history")["result"]["changes"]) == 1
    append(patch.parent / "node_modules/otter/index.js", "// Mine.")
    assert len(run("history")["result"]["changes"]) == 2
