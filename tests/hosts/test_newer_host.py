"""A DSH that is newer than dshpm: the newest real one under a later version, with a name that dshpm uses gone."""

import json
import mmap
import shutil
import sys

import pytest
from deepseek_harness_runtime import bundled_runtime_path
from support.plugins import bundle
from support.world import NEW

from dsh_pm.host import releases
from dsh_pm.host.model import Host
from dsh_pm.host.table import SCOPE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems run no executable that was edited")

LATER = "0.2.1-rc.9"
NO_ROOT = {"ctx.root": "ctx.rooz", "this.root = self": "this.rooz = self"}
PARTS = ("bundles", "packages", "schemas", "page", "env", "services", "conditions")


def use_later_host(world, renames, version=LATER):
    """Make the world use a copy of the executable in which each name is replaced by another of the same length."""
    real = bundled_runtime_path()
    folder = world.folder / "later-host"
    folder.mkdir()
    for other in real.parent.iterdir():
        if other != real:
            (folder / other.name).symlink_to(other)
    program = shutil.copy(real, folder)
    with open(program, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for old, new in {NEW: version, **renames}.items():
            position = content.find(old.encode(), 0)
            assert position >= 0, f"DSH has no {old}"
            while position >= 0:
                content[position : position + len(old)] = new.encode()
                position = content.find(old.encode(), position + len(old))
    world.env["DSHPM_DSH"] = program
    return Host(version, (program,))


@pytest.fixture
def world(world, monkeypatch):
    # Copies differ in nothing that a fingerprint sees, so each needs its own cache.
    world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
    monkeypatch.setenv("DSHPM_CACHE_DIR", world.env["DSHPM_CACHE_DIR"])
    yield world
    shutil.rmtree(world.folder / "later-host")


def changed_parts(host, renames):
    """Return what differs from the real host's table. A renamed service or export is rightly listed by its new name."""
    recorded = releases.shipped(NEW)
    changed = []
    for part in PARTS:
        measured = json.dumps(getattr(host.known, part))
        for old, new in renames.items():
            measured = measured.replace(new, old)
        if json.loads(measured) != getattr(recorded, part):
            changed.append(part)
    for key in ("templates", "required"):
        if host.known.summary[key] != recorded.summary[key]:
            changed.append(key)
    for name, value in recorded.summary["abilities"].items():
        if host.known.summary["abilities"].get(name) != value:
            changed.append(name)
    return changed


def test_moved_templates_cost_nothing_and_the_dead_profile_does_not_pass(world):
    host = use_later_host(world, {"PROFILE_TEMPLATES": "PROFILE_TEMPLATEZ"})
    world.create()
    world.refuses("needed-row-off", "disable", "tools")
    world.patch.write_text("- id: tools\n  disabled: true\n", encoding="utf-8")
    run = world.json("doctor", status=1)
    assert (run.json["host"]["version"], run.codes) == (LATER, ["needed-row-off"])
    assert host.is_recorded and changed_parts(host, {}) == []
    assert host.has_retired(f"{SCOPE}dsh-experimental-schedule-bundle") and not host.has_retired(f"{SCOPE}dsh-absent")


def test_a_trial_decides_while_the_services_are_unknown(world):
    use_later_host(world, {"cordis.isolate": "cordis.isolatz", **NO_ROOT})
    del world.env["DSHPM_NO_BOOT"]
    world.create()
    for arguments in (["doctor"], ["disable", "tools", "--dry-run"]):
        assert "rows that wait for a service were not checked" in world.run(*arguments).text
    world.refuses("boot-failed", "disable", "tools")
    assert world.json("disable", "session-title-llm").json["changed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "renames",
    [
        NO_ROOT,
        {"appReady": "appReadz"},
        {"onReady": "onReadz"},
        {"_initTask": "_initTasz"},
        {"subgroup": "subgrouz"},
        {"dsh-host-webserver": "dsh-host-webservez"},
    ],
    ids=lambda renames: next(iter(renames)),
)
def test_a_trial_survives_a_moved_name(world, renames):
    use_later_host(world, renames, version=NEW)
    del world.env["DSHPM_NO_BOOT"]
    world.create()
    failing = bundle("heron", files={"index.js": "export function apply() { throw new Error('no fish') }"})
    assert "no fish" in world.refuses("boot-failed", "add", world.local("heron", failing))["message"]
    assert "started on" in world.run("add", world.local("otter", bundle("otter"))).text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("renames", "unknown", "changed"),
    [
        ({"pluginPackages": "pluginPackagez"}, [], []),
        ({"get resolution() {\n\t\treturn this.current": "get resolutioz() {\n\t\treturn this.current"}, [], []),
        ({"packageDir": "packageDiz"}, [], []),
        (NO_ROOT, [], ["has_ctx_root"]),
        ({"loadLayeredEnv": "loadLayeredEnz"}, ["env"], ["env"]),
        ({"requiredStartupEntryIds": "requirezStartupEntryIds"}, ["required"], ["required"]),
        ({"cordis.isolate": "cordis.isolatz"}, ["services"], ["services", "conditions"]),
        ({"fiber.entry": "fiber.entrz"}, ["services"], ["services", "conditions"]),
        ({"--no-open": "--no-opez"}, ["services"], ["services", "conditions"]),
        ({'"react/jsx-runtime":': '"react/jsx-runtimz":'}, ["seeds"], ["page"]),
        ({"cannot resolve profile bundle": "cannot resolve profile bundlz"}, [], []),
        ({"_initTask": "_initTasz"}, [], []),
        ({"appReady": "appReadz"}, [], []),
    ],
    ids=lambda value: next(iter(value))[:20] if isinstance(value, dict) else "",
)
def test_one_moved_name_costs_one_part_at_most(world, renames, unknown, changed):
    host = use_later_host(world, renames)
    assert list(host.unknown_parts) == unknown
    assert host.is_recorded and changed_parts(host, renames) == changed
    assert host.in_box([f"{SCOPE}dsh-absent"]) == {}
