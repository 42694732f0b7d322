"""Changes of profiles in an unusual state. None of them needs pnpm."""

import json
import shlex
import signal
from contextvars import copy_context

import pytest
from support.hints import NEW, OLD, insert, manifest
from support.plugins import bundle, plain, preset, under, write
from support.profiles import WEB, write_profile

from dsh_pm.cli import app
from dsh_pm.formats.secrets import replace_in_text

PRESET_ROW = "{id: own, name: '@deepseek-ai/dsh-agent-preset', disabled: !!js x, config: {id: brief, plugins: []}}"
OTTER_WITH_ROW = insert("{id: otter, name: otter}", PRESET_ROW)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DSHPM_PNPM", str(tmp_path / "no-pnpm"))
    monkeypatch.delenv("DSHPM_PROFILE", raising=False)
    monkeypatch.delenv("DSH_PROFILE", raising=False)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def run(home, capsys):
    def run_line(line, status=0, dsh=NEW):
        actual = copy_context().run(app.run, ["--json", "--dsh-version", dsh, *shlex.split(line)])
        output = capsys.readouterr()
        assert actual == status, output
        return json.loads(output.out)

    return run_line


def codes(document):
    return [finding["code"] for finding in document["findings"]]


def with_otter(home, patch=None):
    otter = bundle("otter", patch=patch, files=under("presets/brief", preset()))
    write_profile(home, {"otter": otter}, files=manifest("otter", otter="^1.0.0"))


def test_a_bundle_of_dshs_templates_can_be_enabled(home, run):
    write_profile(home, {}, files=manifest(own=WEB[:1]))
    (action,) = run(f"enable {WEB[1]}")["actions"]
    assert (action["kind"], action["name"]) == ("enable", WEB[1])


@pytest.mark.parametrize("dsh", [OLD, NEW])
def test_a_plugin_that_has_got_its_own_row_for_its_preset_can_be_removed(home, run, dsh):
    with_otter(home)
    run("add otter", dsh=dsh)
    write(home / "profiles/web/node_modules/otter", {"cordis.patch.yml": OTTER_WITH_ROW})
    run("remove otter", dsh=dsh)
    assert run("preset list", dsh=dsh)["result"]["presets"] == []


@pytest.mark.parametrize(("dsh", "gets_folder"), [(OLD, True), (NEW, False)])
def test_a_bundle_with_both_forms_of_a_preset_gives_the_one_that_dsh_reads(home, run, dsh, gets_folder):
    with_otter(home, OTTER_WITH_ROW)
    run("add otter", dsh=dsh)
    assert (home / ".agent-presets/brief/agent.cordis.yml").exists() is gets_folder


def test_a_fault_that_a_fixed_patch_file_shows_does_not_stop_a_removal(home, run):
    patch = "- insert:\n\t- {id: heron, name: heron}\n\t- {id: nameless}\n"
    write_profile(home, {"heron": plain("heron")}, patch)
    assert {"mended", "error-remains"} <= set(codes(run("remove heron")))
    assert "heron" not in (home / "profiles/web/cordis.patch.yml").read_text(encoding="utf-8")


def test_the_hint_for_a_shared_preset_that_cannot_be_switched_off_takes_it_out(home, run, tmp_path):
    write(tmp_path / "brief", preset())
    for name in ("web", "my work"):
        write_profile(home, {}, name=name)
        run(f"preset add ./brief -p '{name}'", dsh=OLD)
    (finding,) = run("disable brief", status=1, dsh=OLD)["findings"]
    for line in finding["hint"].splitlines()[1:]:
        run(line.strip().removeprefix("dshpm "), dsh=OLD)
    assert not (home / ".agent-presets/brief/agent.cordis.yml").exists()


def test_a_preview_quotes_a_key_that_holds_a_dot(home, run):
    write_profile(home, {"otter": bundle("otter")}, "- id: otter\n  config: {a.b: 1}\n")
    (action,) = run("""config set otter '"a.b"' 2""")["actions"]
    assert action["detail"].endswith('config."a.b"')


@pytest.mark.parametrize("line", ["disable heron", "doctor --fix"])
def test_an_edit_of_the_home_patch_file_names_the_other_profiles(home, run, line):
    indent = "\t" if line == "doctor --fix" else "  "
    write(home, {"cordis.patch.yml": f"- insert:\n{indent}- {{id: heron, name: heron}}\n"})
    for name in ("web", "work"):
        write_profile(home, {"heron": plain("heron")}, name=name)
    assert codes(run(line)).count("shared-file") == 1


@pytest.mark.parametrize("name", ["sig", "Signature", "X-Amz-Signature"])
def test_the_signature_of_a_link_stays_out_of_the_history(name):
    assert replace_in_text(f"add https://pond.test/a.tgz?v=2&{name}=4fe9%2Bc01d").endswith(f"?v=2&{name}=***")
