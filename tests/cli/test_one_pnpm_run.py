"""A change that starts pnpm once leaves the profile as pnpm's own run in it would."""

import json
import os
import shutil

import pytest
from support.plugins import bundle, plain, tgz, write
from support.systems import needs_sh

TOOL = {"files": {"cli.js": "#!/usr/bin/env node\n"}, "bin": {"once-tool": "cli.js"}}


@pytest.fixture(scope="module", autouse=True)
def published(registry):
    registry.publish(
        *(plain("once-tool", version, **TOOL) for version in ("1.0.0", "2.0.0")),
        plain("once-shared"),
        plain("@once/leaf"),
        plain("once-native", scripts={"install": "node -e \"require('fs').writeFileSync('built', '')\""}),
        bundle("once-a", dependencies={"once-tool": "^1", "once-shared": "^1"}),
        bundle("once-b", dependencies={"once-tool": "^2", "@once/leaf": "^1"}),
        bundle("once-b", "1.1.0", dependencies={"once-tool": "^2"}),
        bundle("once-c", dependencies={"once-tool": "^2", "once-shared": "^1"}),
        bundle("once-d"),
        bundle("once-built", dependencies={"once-native": "^1"}),
    )


def installs(log):
    runs = [line.rsplit(" ", 1) for line in log.read_text(encoding="utf-8").splitlines()]
    return ["profile" if "/profiles/" in folder else "stage" for folder, verb in runs if verb in ("add", "install")]


def contents(world):
    folder = world.profile / "node_modules"
    made = json.loads((folder / ".modules.yaml").read_bytes())
    state = {key: value for key, value in made.items() if key != "prunedAt" and value not in ([], {})}
    modes = {path: os.lstat(world.home / path).st_mode for path in world.files()}
    return world.files(), modes, state, (folder / ".pnpm/lock.yaml").read_bytes()


def identities(world):
    """A package that pnpm writes again gets a new folder, or at least new entries in it."""
    folders = [file.parent for file in world.profile.glob("node_modules/**/index.js")]
    return {
        folder: (folder.stat().st_ino, folder.stat().st_mtime_ns) for folder in folders if "tool" not in folder.name
    }


def once_and_same_as_twice(world, *command):
    shutil.copytree(world.home, start := world.folder / "start", symlinks=True)
    log = world.wrap_pnpm(before=":")
    world.run(*command)
    assert installs(log) == ["stage", "profile"]
    expected = contents(world)
    shutil.rmtree(world.home)
    start.rename(world.home)
    log = world.wrap_pnpm()
    world.run(*command)
    assert installs(log) == ["stage"]
    for found, wanted in zip(contents(world), expected, strict=True):
        assert found == wanted


@pytest.mark.slow("pnpm11")
def test_add_update_and_sync_equal_a_run_in_the_profile_and_pnpm_carries_on_from_them(each_pnpm):
    world = each_pnpm
    world.create("- insert: [{id: mine, name: mine}]\n", mine=plain("mine"))
    write(world.work, {"packed.tgz": tgz(bundle("once-packed")), "dshpm.yml": "- once-c\n"})
    once_and_same_as_twice(world, "add", "once-a", "once-b@1.0.0", "./packed.tgz")
    write(world.profile, {"node_modules/once-a/notes.txt": "mine"})
    # The newer once-tool is now needed more often, so pnpm swaps the hoisted and the nested copy.
    once_and_same_as_twice(world, "sync", "dshpm.yml")
    assert world.version("once-tool") == "2.0.0" and (world.profile / "node_modules/once-a/notes.txt").exists()
    once_and_same_as_twice(world, "update", "once-b", "--latest")
    assert world.version("once-b") == "1.1.0" and not (world.profile / "node_modules/@once/leaf").exists()

    shutil.rmtree(world.profile / "node_modules/mine")  # pnpm's own commands would move it away.
    before, packages = world.files(), identities(world)
    assert world.execute([world.pnpm, "install", "--frozen-lockfile"], cwd=world.profile).status == 0
    assert world.files() == before
    for verb in ("add", "remove"):
        assert world.dsh("plugin", "--profile", "web", verb, "once-d").status == 0
    shutil.rmtree(world.profile / ".plugin-manager")
    assert world.files() == before and identities(world) == packages


def test_installed_plugins_are_not_fetched_again(each_pnpm):
    world = each_pnpm
    world.registry.publish(bundle(gone := f"once-gone-{world.folder.name[-1]}"))
    world.run("add", gone)
    shutil.rmtree(world.registry.folder / "storage" / gone)
    log, before = world.wrap_pnpm(), world.files()
    world.run("add", "once-d")
    assert installs(log) == ["stage"]
    assert world.states() == {gone: "enabled", "once-d": "enabled"}
    world.run("undo")
    assert world.files() == before


def test_pnpm_runs_in_the_profile_where_the_stage_cannot_stand_for_it(world):
    def runs(*command):
        log = world.wrap_pnpm()
        world.run(*command)
        return installs(log)

    assert runs("add", "once-built", "--allow-build", "once-native") == ["stage", "profile"]
    built = world.profile / "node_modules/once-native/built"
    assert runs("add", "once-d") == ["stage"] and built.exists()
    world.use(pnpm=11)
    assert runs("add", "once-a") == ["stage", "profile"] and built.exists()
    world.use(pnpm=12).run("add", world.local("linked", bundle("once-linked")))
    assert runs("add", "once-c") == ["stage", "profile"]
    assert (world.profile / "node_modules/once-linked/index.js").exists()


@needs_sh
def test_commands_that_are_scripts_work_in_the_profile(world):
    """As on Windows."""
    world.env["pnpm_config_prefer_symlinked_executables"] = "false"
    world.run("add", "once-a")
    script = world.profile / "node_modules/.bin/once-tool"
    before = world.files()
    world.run("add", "once-b", "once-c", "--dry-run")
    assert world.files() == before and not script.is_symlink() and "scratch" not in script.read_text(encoding="utf-8")
    assert world.execute([script]).status == 0


def test_a_virtual_store_that_is_recorded_in_full_follows_the_packages(each_pnpm):
    """As on Windows."""
    world, log = each_pnpm, each_pnpm.wrap_pnpm()
    in_full = 'sed -i.old "s|\\".pnpm\\"|\\"$PWD/node_modules/.pnpm\\"|" node_modules/.modules.yaml'
    world.env["DSHPM_PNPM"] = world.script("windows-pnpm", f'"{world.env["DSHPM_PNPM"]}" "$@" && {in_full}')
    for name in ("once-d", "once-a"):
        world.run("add", name)
        made = json.loads((world.profile / "node_modules/.modules.yaml").read_bytes())
        assert made["virtualStoreDir"] == str(world.profile / "node_modules/.pnpm")
    assert installs(log) == ["stage", "stage"]
