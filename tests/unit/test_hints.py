"""A command that is copied from a hint does what the hint says."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import environment
import pytest
import translations
from support import hints
from support.commands import commands, flags
from support.hints import NEW, ROW, insert, manifest
from support.plugins import bundle, under, write
from support.profiles import APPLY, open_profile, write_profile
from support.systems import needs_junctions

from dsh_pm.changes import builds, install, plan, remove, update
from dsh_pm.checks import files, packages, presets
from dsh_pm.checks.code import row_code
from dsh_pm.checks.config import report
from dsh_pm.cli import app
from dsh_pm.diagnostics import boot_codes, general, history_codes, plugin_codes
from dsh_pm.diagnostics.finding import PROFILE_COMMANDS, Finding, Refusal, format_hint, quoted
from dsh_pm.operations import config, tool
from dsh_pm.profile import model
from dsh_pm.repair import by_rules, fix, migrate
from dsh_pm.repair.files import SET_ASIDE
from dsh_pm.setup_file import lock
from dsh_pm.sources import resolver
from dsh_pm.system import filesystem
from dsh_pm.transaction import restore, restore_packages, revert, undo
from dsh_pm.trial import blame, new_code, verdict


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


def runner(capsys, dsh=NEW):
    def run(words):
        end = words.index("--") if "--" in words else len(words)
        app.run([*words[:end], "--json", "--dsh-version", dsh, *words[end:]])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("profile", ["web", hints.PROFILE])
@pytest.mark.parametrize("case", hints.CASES, ids=str)
def test_the_command_in_a_hint_ends_its_finding(home, capsys, case, profile):
    hints.follow(case, home, runner(capsys, case.dsh), profile)


ONLY_SHOWS = r"dshpm (doctor$|doctor --boot|list|config keys|config get|history|show|audit|search|info|cache|export$)"
ONLY_SHOWS += r"|dshpm (profile list|mcp list|mcp test)"
"""These commands change no profile: the hint says where to learn more."""
NOT_FOLLOWED = {
    "The finding or the command needs a start of a real DSH": [
        verdict.FAILS_WITHOUT_PLUGINS,
        boot_codes.HOST_ROW_FAILS,
        general.HOST_ROW_BROKEN,
        files.MANIFEST_INVALID,
        model.UNREADABLE,
        model.NOT_A_LIST,
        restore.NO_CHANGES,
        undo.FAULTS_RETURN,
        boot_codes.TRIAL_UNKNOWN,
        verdict.LEFT_OUT,
        verdict.MAY_NOT_START,
        blame.START_UNKNOWN,
        SET_ASIDE,
    ],
    "The finding is a note on a finished change, and the command is only for those who regret it": [
        remove.PEER_REMOVED,
        plan.SIMILAR_PROFILE,
        by_rules.COPY_OUT,
        history_codes.SHARED_HOME_PATCH,
        plan.FAULT_ACCEPTED,
        new_code.COULD_NOT_TELL,
        restore.PRESET_OF_ALL,
        restore_packages.FILES_TAKEN,
    ],
    "The user must fix the cause by hand before the command": [
        presets.STALE_AND_EDITED,
        builds.SCRIPTS_IGNORED,
        restore.SWITCHED_OFF,
        by_rules.BUNDLE_UNLISTED,
        general.LOCK_MISMATCH,
        lock.LOCK_UNUSABLE,
        lock.LOCK_FOLDER,
        lock.LOCK_EXTRA,
        lock.LOCK_OTHER_ARCHIVE,
        lock.LOCK_OTHER_COMMIT,
    ],
    "The hint names a command, and only the user knows its arguments": [
        model.NO_PROFILE_YET,
        general.IN_BOX,
        history_codes.DAMAGED_CHANGE,
        row_code.ROW_IS_ADDRESS,
        plugin_codes.HOST_COPY,
        install.CONFIG_NEEDS_ONE_PLUGIN,
        fix.PRESET_ID_NOT_ACCEPTED,
        presets.NO_EXECUTE,
        undo.PRESET_GONE,
        history_codes.NOT_FETCHED,
        packages.INCOMPATIBLE_BUT_COMPLETE,
        packages.INCOMPATIBLE_AND_UNREAD,
    ],
    "It needs a failure of the disk or the registry in the middle of a command": [
        revert.SWITCHED_OFF,
        revert.DAMAGE_REMAINS,
        migrate.LOOK_UP_FAILED,
    ],
    "It needs a plugin that has published a second release": [
        install.ALREADY_INSTALLED,
        install.RENAMED,
        update.DEFAULT_CHANGED,
        update.OLD_DEFAULT_KEPT,
        update.UPDATE_DOES_NOT_LOAD,
        resolver.DEPRECATED_SKIPPED,
    ],
    "It needs the user's editor": [config.EDIT_KEPT, config.CHANGED_MEANWHILE, config.NO_EDITOR],
    "No schema of DSH's own limits the names of keys": [report.INVALID_NAME],
}


def test_every_hint_with_a_command_is_followed_or_has_a_reason():
    known = {case.diagnostic for case in (*hints.CASES, *hints.WITH_PNPM, hints.LINKED)}
    known.update(*NOT_FOLLOWED.values())
    lacking = []
    for diagnostic in tool.declarations():
        changing = [command for command in declared_commands(diagnostic.hint) if not re.match(ONLY_SHOWS, command)]
        if changing and diagnostic not in known:
            lacking.append(f"{diagnostic.code}: {diagnostic.hint}")
    assert lacking == []


def declared_commands(template):
    values = {name: name for name in re.findall(r"\{(\w+)\}", template)}
    return [str(command) for command in Finding("code", "", format_hint(template, **values)).commands]


def test_a_translated_hint_has_the_same_commands():
    chinese = translations.translated()
    for diagnostic in tool.declarations():
        if diagnostic.hint:
            assert sorted(declared_commands(chinese[diagnostic.hint])) == sorted(declared_commands(diagnostic.hint))


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("Run 'dshpm undo', or 'dshpm doctor --fix'.", "Run 'dshpm undo -p 工作', or 'dshpm doctor --fix -p 工作'."),
        ("要启用它：dshpm enable {row}。", '要启用它：dshpm enable "a b;c" -p 工作。'),
        ("For {row}: dshpm mcp add x -- node. Wait.", "For a b;c: dshpm mcp add x -p 工作 -- node. Wait."),
        ("{advice} Or not.", "Run 'dshpm rescue -p 工作'. Or not."),
        ("Run 'dshpm profile remove a', and then 'dshpm undo 3 -p a'.", None),
        ("dshpm adds nothing. Run 'dshpm doctor --all' or 'dshpm cache clean'.", None),
    ],
)
def test_a_command_in_a_hint_names_its_profile(template, shown):
    hint = format_hint(template, row=ROW, advice=format_hint("Run 'dshpm rescue'."))
    assert Finding("code", "message", hint).rewritten(str).for_profile("工作").hint == (shown or template)


def test_every_command_that_works_on_a_profile_is_known():
    taking = {path[0] for path, command in commands() if "-p" in flags(command)}
    assert taking - {"cache", "explain", "info", "plugin", "profile", "search"} == set(PROFILE_COMMANDS)


WORDS = ["a b", "a;b", "a&b|c", "$HOME", "$(x)", "`x`", "it's", "it’s $x", "@x", "@a/b@^1", "a,b", "#x", "~", "*", "名"]
WORDS += ["{a}", "(a)", "a>b", "a!b", "C:\\my files\\x"]


@pytest.mark.skipif(os.name == "nt", reason="it needs a POSIX shell")
def test_a_shell_reads_each_quoted_word_as_it_was():
    words = [*WORDS, 'a"b', "a\\", ""]
    line = " ".join(quoted(word, is_windows=False) for word in words)
    printed = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], encoding="utf-8")
    assert printed.split("\n")[:-1] == words


def test_powershell_reads_each_quoted_word_as_it_was():
    powershell = shutil.which("pwsh", path=environment.TOOLS / "powershell/bin") or shutil.which("pwsh")
    if not powershell:
        pytest.skip("PowerShell is not installed")
    line = " ".join(quoted(word, is_windows=True) for word in WORDS)
    script = f"& '{sys.executable}' -c 'import json, sys; print(json.dumps(sys.argv[1:]))' {line}"
    encoded = base64.b64encode(script.encode("utf-16-le")).decode()
    env = {**os.environ, "POWERSHELL_TELEMETRY_OPTOUT": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    assert json.loads(subprocess.check_output([powershell, "-NoProfile", "-EncodedCommand", encoded], env=env)) == WORDS


def test_on_windows_a_word_gets_the_double_quotes_that_cmd_exe_knows():
    words = ["a b&c", "C:\\my files\\", "C:\\files\\x"]
    assert [quoted(word, is_windows=True) for word in words] == ['"a b&c"', '"C:\\my files\\\\"', "C:\\files\\x"]


def hint_of(findings, code):
    return next(finding["hint"] for finding in findings if finding["code"] == code)


def test_a_key_that_is_twice_in_the_pnpm_settings_is_not_sent_to_doctor(home):
    write_profile(home, {}, files={"pnpm-workspace.yaml": "allowBuilds:\n  a: true\n  a: false\n"})
    profile = open_profile(home)
    with pytest.raises(Refusal) as refusal:
        profile.require_readable(profile.yaml(profile.layout.workspace))
    assert refusal.value.findings[0].hint == "Keep one of the two."


def test_a_duplicate_that_other_profiles_need_is_not_sent_to_doctor(home, capsys):
    files = {"../../cordis.patch.yml": insert("{id: otter, name: otter}"), **under("../other", manifest())}
    write_profile(home, {"otter": bundle("otter")}, files=files)
    assert hint_of(runner(capsys)(["doctor"])["findings"], "duplicate-id").startswith("Delete one of the two by hand.")


@needs_junctions
def test_a_linked_plugin_is_told_to_declare_the_peer_that_it_imports(home, capsys, tmp_path):
    code = f"import '{hints.TOOLS}'\n{APPLY}"
    folder = write(tmp_path / "otter", bundle("otter", code=code))
    write_profile(home, {}, files=manifest("otter", otter=f"link:{folder}"))
    (home / "profiles/web/node_modules").mkdir()
    filesystem.link_folder(str(folder), home / "profiles/web/node_modules/otter")
    run = runner(capsys)
    assert f"List {hints.TOOLS} under peerDependencies" in hint_of(run(["doctor"])["findings"], "module-missing")
    write(folder, bundle("otter", code=code, peerDependencies={hints.TOOLS: "*"}))
    assert run(["doctor"])["findings"] == []


def test_a_refusal_never_advises_to_switch_what_is_already_so(home, capsys):
    packages = {**hints.SWITCHES_LLM_OFF, "heron": hints.provider("heron"), "crane": hints.provider("crane")}
    patch = insert("{id: heron, name: heron, disabled: true}", "{id: crane, name: crane}")
    write_profile(home, packages, patch, manifest(otter="1.0.0"))
    run = runner(capsys)
    assert "dshpm" not in hint_of(run(["enable", "otter"])["findings"], "needed-row-off")
    assert "dshpm" not in hint_of(run(["disable", "llm"])["findings"], "needed-row-off")
    assert "'dshpm disable crane'" in hint_of(run(["enable", "heron"])["findings"], "service-clash")
    assert run(["disable", "crane"])["changed"] and run(["enable", "heron"])["changed"]
