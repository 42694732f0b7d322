"""Damaged records, links, shared presets, install scripts and stale locks."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextvars import copy_context

import pytest
from support.plugins import bundle, plain, preset, write
from support.systems import needs_sh, needs_symlinks, not_on_windows
from support.world import NEW, OLD

from dsh_pm.changes import add_presets
from dsh_pm.host.model import Host
from dsh_pm.profile import presets
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.transaction import lock


@pytest.fixture
def changed(world):
    """A profile with two changes."""
    world.create(otter=bundle("otter"))
    world.run("config", "set", "otter", "a", "1")
    world.run("disable", "otter")
    world.history = world.home / ".dshpm/profiles/web/history"
    return world


def as_if_killed(entry):
    (entry / "change.json").rename(entry / "pending.json")


def edit_json(file, **fields):
    file.write_text(json.dumps({**json.loads(file.read_bytes()), **fields}), encoding="utf-8")


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: edit_json(entry / "change.json", copies=None),
        lambda entry: edit_json(entry / "change.json", files=5),
        lambda entry: edit_json(entry / "change.json", time=None),
        lambda entry: edit_json(entry / "change.json", pnpm={"present": [], "arriving": [], "archives": ["../x"]}),
        lambda entry: (entry / "change.json").write_text("", encoding="utf-8"),
    ],
)
def test_a_damaged_snapshot_is_never_applied_and_blocks_only_itself(changed, damage):
    damage(changed.history / "2")
    changed.refuses("damaged-record", "undo")
    as_if_killed(changed.history / "2")
    before = changed.files()
    assert changed.json("list").codes == ["damaged-record"] and changed.files() == before
    changed.run("undo", "1")
    assert changed.patch.read_text(encoding="utf-8") == "# Mine.\n[]\n"


def test_doctor_names_each_damaged_record_and_changes_go_on(changed):
    records = {
        "profiles/web/history/1/change.json": "{}",
        "profiles/web/hashes/otter.json": '{"version": 1, "release": "1.0.0"}',
        "profiles/web/receipts.json": '{"version": 1, "origins": 5, "order": [null]}',
        "presets.json": '{"version": 1, "presets": {"brief": {"source": 1, "profiles": {"web": 7}}}}',
    }
    write(changed.home / ".dshpm", records)
    named = [each["file"] for each in changed.json("doctor").json["findings"] if each["code"] == "damaged-record"]
    assert sorted(named) == sorted(str(changed.home / ".dshpm" / name) for name in records)
    run = changed.json("history")
    assert run.codes == ["damaged-record"] and [change["id"] for change in run.result["changes"]] == [2]
    for command in (["undo"], ["preset", "add", changed.local("brief", preset())], ["preset", "list"]):
        changed.run(*command)
    assert changed.bundles == ["otter"]


def move_to_dotfiles(world, path):
    moved = path.rename(world.user / "dotfiles")
    path.symlink_to(moved)
    return moved


@pytest.mark.parametrize("linked", ["", "brief", "brief/lib", "brief/preset.yml"])
@pytest.mark.parametrize("how", ["undo", "recovery"])
@needs_symlinks
def test_nothing_is_deleted_through_a_link(world, linked, how):
    world.create()
    world.run("preset", "add", world.local("brief", preset(**{"lib/a.txt": "a"})))
    moved = move_to_dotfiles(world, link := world.home / ".agent-presets" / linked)
    mine = sorted(moved.rglob("*"))
    if how == "recovery":
        as_if_killed(world.home / ".dshpm/profiles/web/history/1")
    assert "link-kept" in world.json("undo" if how == "undo" else "list").codes
    assert link.is_symlink() and moved.exists() and sorted(moved.rglob("*")) == mine
    assert "brief" not in world.patch.read_text(encoding="utf-8")


@needs_symlinks
def test_a_plugin_is_removed_though_its_preset_is_linked(world):
    world.run(
        "add", world.local("otter", bundle("otter", files={f"presets/brief/{k}": v for k, v in preset().items()}))
    )
    moved = move_to_dotfiles(world, world.home / ".agent-presets/brief")
    world.refuses("cannot-edit", "preset", "remove", "brief")
    assert "link-kept" in world.json("remove", "otter").codes
    assert world.states() == {} and sorted(os.listdir(moved)) == sorted(preset())


@needs_symlinks
def test_a_broken_link_is_named_and_kept(world):
    world.create()
    world.run("preset", "add", world.local("brief", preset()))
    shutil.rmtree(moved := move_to_dotfiles(world, link := world.home / ".agent-presets/brief"))
    assert "broken-link" in world.json("doctor").codes and "broken-link" in world.json("undo").codes
    world.refuses("broken-link", "preset", "add", "./brief")
    assert link.is_symlink() and not moved.exists()


@needs_symlinks
def test_a_package_behind_a_linked_scope_is_not_replaced(world):
    world.create(**{"@pond/heron": plain("@pond/heron")})
    moved = move_to_dotfiles(world, world.profile / "node_modules/@pond")
    world.refuses("cannot-edit", "add", world.local("heron", plain("@pond/heron", "2.0.0")), "--force")
    assert (moved / "heron/index.js").exists()


@pytest.mark.parametrize("has_receipt", [True, False])
def test_recovery_keeps_a_preset_that_another_profile_uses(each_host, has_receipt):
    world = each_host
    world.create()
    shutil.copytree(world.profile, world.profile.with_name("two"))
    world.run("preset", "add", world.local("brief", preset()))
    if not has_receipt:
        (world.home / ".dshpm/presets.json").unlink()
    as_if_killed(world.home / ".dshpm/profiles/web/history/1")
    world.run("preset", "add", "./brief", "-p", "two")
    assert world.json("list").codes == ["interrupted"] and "brief" not in world.patch.read_text(encoding="utf-8")
    (brief,) = world.json("preset", "list", "-p", "two").result["presets"]
    assert (brief["loads"], brief["edited"], brief["source"]) == (True, False, (world.work / "brief").as_posix())
    world.run("preset", "remove", "brief", "-p", "two")
    assert not (world.home / ".agent-presets").exists()


def test_a_preset_that_another_profile_writes_during_the_planning(world):
    world.create()
    profile = Profile.open(Layout(world.home, "web"), Host(NEW))
    assert presets.presets(profile) == {}
    write(world.home / ".agent-presets/brief", preset())
    packaged = add_presets.PackagedPreset("brief", world.local("brief", preset()), "./brief", None)
    assert presets.presets(add_presets.add(profile, packaged, add_presets.IfPresent.KEEP))["brief"].row


@pytest.mark.parametrize(
    ("file", "text", "status"),
    [
        ("profiles/web/cordis.patch.yml", "- insert: [{id: x, name: otter}]", 0),
        ("profiles/web/package.json", "oops", 0),
        ("profiles/web/pnpm-workspace.yaml", "nodeLinker: isolated", 1),
        ("cordis.patch.yml", "- insert: [{id: x, name: not-there}]", 0),
    ],
)
@needs_sh
def test_a_file_that_an_install_script_edits_is_put_back_and_its_version_kept(world, file, text, status):
    name, path = f"meddler-{len(text)}", world.home / file
    world.registry.publish(bundle(name, scripts={"postinstall": f"echo '{text}' >> '{path}'; exit {status}"}))
    world.use(host=OLD).create()
    before = world.files()
    run = world.json("add", name, "--allow-build", name, status=1)
    after = world.files()
    assert "revert-failed" not in run.codes and text.encode() in after.pop(f"{file}.dshpm-kept") and after == before


@pytest.mark.parametrize("text", ["oops: [", "- insert: [{id: x, name: not-there}]"])
def test_an_edit_during_pnpm_that_breaks_the_profile_is_kept_aside(world, text):
    world.use(host=OLD).create("- id: timer\n  disabled: false\n")
    write(world.profile, {"cordis.patch.yml.dshpm-kept": "an earlier copy"})
    before = world.files()
    world.wrap_pnpm(after=f"echo '{text}' >> cordis.patch.yml; exit 1")
    assert "revert-failed" not in world.json("add", world.local("otter", bundle("otter")), status=1).codes
    after = world.files()
    assert text.encode() in after.pop("profiles/web/cordis.patch.yml.dshpm-kept-2") and after == before


def test_a_change_names_the_errors_that_remain(changed):
    changed.patch.write_text("- id: a\n  b: [\n", encoding="utf-8")
    (warning,) = [each for each in changed.json("undo", "2").json["findings"] if each["code"] == "error-remains"]
    assert (warning["severity"], warning["file"], warning["line"]) == ("warning", str(changed.patch), 3)
    changed.patch.write_text(
        "".join(f"- insert: [{{id: r{n}, name: gone-{n}}}]\n" for n in range(20)), encoding="utf-8"
    )
    run = changed.use(host=OLD).json("disable", "otter")
    assert run.codes == ["error-remains"] * 4 and run.json["findings"][-1]["message"].endswith("cordis.patch.yml: 17")


@pytest.mark.parametrize(
    ("program", "status"),
    [
        pytest.param(["sleep", "60"], 0, marks=not_on_windows("it runs sleep")),
        ([sys.executable, "-c", "import time; time.sleep(60)"], 1),
    ],
)
def test_a_lock_whose_pid_belongs_to_a_younger_process_is_not_waited_for(world, program, status):
    world.create(otter=bundle("otter"))
    with subprocess.Popen(program) as younger:
        write(world.profile, {"package.json.lock": f"{younger.pid}\n"})
        os.utime(world.profile / "package.json.lock", (time.time() - 3600,) * 2)
        run = world.run("disable", "otter", status=None)
        younger.kill()
    assert run.status == status and f"process {younger.pid}" in run.err and "Waiting" not in run.err


def test_threads_of_one_process_take_turns(tmp_path):
    layout, events = Layout(tmp_path, "web"), []

    def change():
        with lock.locked(layout):
            events.append("in" if lock.is_held(layout) else "not held")
            time.sleep(0.03)
            events.append("out")

    threads = [threading.Thread(target=copy_context().run, args=[change]) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert events == ["in", "out"] * 3
