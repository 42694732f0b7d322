"""profile copy and profile remove, and undoing them."""

import json
import os
import shutil

import pytest
from support.plugins import bundle, plain, preset, tgz, write
from support.systems import IS_WINDOWS, needs_junctions, needs_symlinks
from support.world import MID, NEW, OLD

from dsh_pm.system import filesystem

pytestmark = pytest.mark.used_home

OFFLINE = {"DSHPM_PNPM": "/no/such/pnpm"}


def own_files(world, name):
    prefix = f"profiles/{name}/"
    return {path.removeprefix(prefix): data for path, data in world.files().items() if path.startswith(prefix)}


def marks_of(world, name):
    return sorted(line[5:] for line in world.boot(profile=name).splitlines() if line.startswith("MARK "))


def copy(world, *more):
    return world.json("profile", "copy", "web", "twin", *more, env=OFFLINE)


@pytest.mark.parametrize(("host", "pnpm"), [(OLD, 11), (NEW, 12)])
@pytest.mark.slow(OLD)
def test_a_copy_works_alone_and_a_removed_one_comes_back(world, host, pnpm):
    world.use(host=host, pnpm=pnpm)
    world.registry.publish(bundle("twinned", config="{a: 1}"), bundle("twinned-off"), bundle("twinned-later"))
    rows = (
        f"[{{id: mine, name: mine}}, {{id: near, name: ./near.mjs}}, {{id: far, name: '{world.profile / 'far.mjs'}'}}]"
    )
    world.create(f"# Mine.\n- insert: {rows}\n- id: twinned\n  config: {{a: 2}}\n", mine=plain("mine"))
    own = {f"{name}.mjs": plain(name)["index.js"] for name in ("near", "far")}
    write(world.profile, {**own, ".npmrc": "fund=false\n", "compatibility.json": '{"x@1.0.0": ["0.2.1-rc.2"]}'})
    write(world.work, {"packed.tgz": tgz(bundle("packed"))})
    inner = write(world.profile / "plugins/inner", bundle("inner"))
    world.run("add", "twinned", "twinned-off", "./packed.tgz", world.local("linked", bundle("linked")), inner)
    world.run("disable", "twinned-off")
    if host != MID:
        world.run("preset", "add", world.local("brief", preset()))
    start = own_files(world, "web")

    assert [each["code"] for each in copy(world).json["findings"]] == ["port-clash"]
    assert own_files(world, "web") == start
    twin = own_files(world, "twin")
    dshs_own = ("cordis.yml", ".plugin-manager/")
    changed = {name for name in start if not name.startswith(dshs_own) and twin[name] != start[name]}
    if IS_WINDOWS:  # The links of a copy are junctions, which hold an absolute path.
        changed -= {"node_modules/inner", "node_modules/linked"}
    assert changed == {"package.json", "cordis.patch.yml", "pnpm-lock.yaml"}
    assert world.json("profile", "diff", "web", "twin").result["differences"] == []

    world.run("profile", "remove", "web", env=OFFLINE)
    world.run("profile", "remove", "twin", env=OFFLINE)
    assert not (world.home / "profiles/twin").exists()
    # The older host gives a preset's folder to every profile, and one is left.
    assert (world.home / ".agent-presets/brief").exists() == (host == OLD)
    world.run("undo", "-p", "twin", env=OFFLINE)
    assert own_files(world, "twin") == twin
    assert (world.home / ".agent-presets/brief/preset.yml").exists() == (host != MID)
    assert world.json("doctor", "-p", "twin").codes == []
    world.run("add", "twinned-later", "-p", "twin")
    world.run("remove", "twinned-off", "-p", "twin")
    plain_ones = [f"{name}@1.0.0 null" for name in ("far", "inner", "linked", "mine", "near", "packed")]
    assert marks_of(world, "twin") == [*plain_ones, "twinned-later@1.0.0 null", 'twinned@1.0.0 {"a":2}']
    run = world.dsh("plugin", "--profile", "twin", "remove", "twinned-later")
    assert run.status == 0 and not (world.home / "profiles/twin/node_modules/twinned-later").exists(), run.text


@pytest.fixture
def small(world):
    """No DSH is started."""
    world.create("- id: otter\n  config: {port: 4100}\n", otter=bundle("otter"))
    return world.use(host=NEW)


def test_a_copy_is_one_change_with_a_dry_run_and_undo(small):
    start = small.files()
    run = copy(small, "--dry-run")
    assert [(each["kind"], each["name"]) for each in run.json["actions"]] == [
        ("create-profile", "twin"),
        ("install", "used-clock"),
        ("install", "used-diary"),
        ("install", "otter"),
        ("install", "used-reader"),
    ]
    assert "4100" in next(each["message"] for each in run.json["findings"] if each["severity"] == "warning")
    assert small.files() == start and not (small.home / ".dshpm").exists()
    copy(small)
    small.refuses("profile-exists", "profile", "copy", "web", "twin")
    small.run("disable", "otter", "-p", "twin")
    small.refuses("undo-conflict", "undo", "1", "-p", "twin")
    small.run("undo", "-p", "twin")
    copied = small.files()
    redo = small.json("undo", "-p", "twin").result["change"]
    assert small.files() == start
    small.run("undo", redo, "-p", "twin")
    assert small.files() == copied


def test_what_cannot_be_copied_or_removed_is_refused(small):
    shutil.copytree(small.profile, small.home / "profiles/desktop")
    write(small.home / "profiles/notes", {"todo.txt": "mine"})
    small.refuses("bad-profile", "profile", "remove", "desktop")
    small.refuses("bad-profile", "profile", "remove", "../profiles")
    small.refuses("no-profile", "profile", "remove", "acp")
    small.refuses("no-profile", "profile", "copy", "wbe", "twin")
    small.refuses("profile-exists", "profile", "copy", "web", "notes")
    assert "remove" not in small.refuses("profile-exists", "profile", "copy", "web", "web")["hint"]
    too_long = small.refuses("not-found", "profile", "copy", "web", "x" * 300)
    if not IS_WINDOWS:  # Windows does not say that the length is the cause.
        assert "shorter" in too_long["hint"]


@needs_junctions
def test_a_profile_that_another_one_links_into_is_not_removed(small):
    shutil.copytree(small.profile, small.home / "profiles/desktop")
    (small.home / "profiles/desktop/node_modules/otter").rename(small.work / "otter")
    filesystem.link_folder(
        str(small.profile / "node_modules/otter"), small.home / "profiles/desktop/node_modules/otter"
    )
    small.refuses("profile-in-use", "profile", "remove", "web")


@needs_symlinks
def test_no_link_is_followed_and_the_copy_shares_no_file_that_changes(small):
    dotfiles = small.folder / "dot/files/web"
    dotfiles.parent.mkdir(parents=True)
    small.profile.rename(dotfiles)
    small.profile.symlink_to(os.path.relpath(dotfiles, small.profile.parent))
    (dotfiles / "cordis.patch.yml").rename(patch := small.work / "patch.yml")
    (dotfiles / "cordis.patch.yml").symlink_to(patch)
    write(dotfiles.parent / "heron", bundle("heron"))
    (dotfiles / "node_modules/heron").symlink_to("../../heron")
    small.edit_manifest(lambda fields: fields["dependencies"].update(heron="link:../heron"))
    text, listing = patch.read_text(encoding="utf-8"), sorted(dotfiles.parent.rglob("*"))

    copy(small)
    twin = small.home / "profiles/twin"
    spec = json.loads((twin / "package.json").read_text(encoding="utf-8"))["dependencies"]["heron"]
    assert (twin / "node_modules/heron").resolve() == (twin / spec[5:]).resolve() == dotfiles.parent / "heron"
    small.run("config", "set", "otter", "port", "4200", "-p", "twin")
    small.run("profile", "remove", "twin")
    small.run("profile", "remove", "web")
    assert not os.path.lexists(small.profile)
    assert (patch.read_text(encoding="utf-8"), sorted(dotfiles.parent.rglob("*"))) == (text, listing)
    small.run("undo")
    assert small.profile.resolve() == dotfiles


def test_a_broken_profile_can_be_removed_and_a_new_one_is_never_replaced(small):
    write(small.profile, {"package.json": "{oops"})
    start = small.files()
    small.run("profile", "remove", "web")
    small.create()
    assert "undo 1" in small.refuses("profile-exists", "undo")["hint"]
    small.run("profile", "remove", "web")
    small.run("undo", "1")
    assert small.files() == start
    small.run("profile", "remove", "web")
    shutil.rmtree(small.home / ".dshpm/removed-profiles")
    small.refuses("damaged-record", "undo")


def test_a_preset_stays_while_another_profile_uses_it(small):
    small.run("preset", "add", small.local("brief", preset()))
    copy(small)
    small.run("profile", "remove", "web")
    assert [each["loads"] for each in small.json("preset", "list", "-p", "twin").result["presets"]] == [True, True]
    small.run("preset", "remove", "brief", "-p", "twin")
    assert small.json("undo", "-p", "web").codes == ["not-found"]


def test_the_history_of_a_removed_profile_leads_back_to_it(small):
    small.run("disable", "otter")
    start = small.files()
    small.run("profile", "remove", "web")
    assert [each["kind"] for each in small.json("history", "2").json["actions"]] == ["remove-profile"]
    for command in (["restore"], ["undo", "1"]):
        assert "dshpm undo 2 -p web" in small.refuses("undo-conflict", *command)["hint"]
    small.run("undo")
    assert small.files() == start


@pytest.mark.fresh_home
def test_a_profile_that_dsh_has_not_created_yet_is_copied_as_it_would_be(world):
    copy(world)
    assert not world.profile.exists()
    world.create()
    assert json.loads(own_files(world, "twin")["package.json"]) == {**world.manifest, "name": "dsh-profile-twin"}
