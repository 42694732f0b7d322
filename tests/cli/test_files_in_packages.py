"""A user's files inside a package are named, kept and brought back, and nothing in the cache reaches the profile."""

import json

import pytest
from support.plugins import bundle, plain, write
from support.world import DSHPM, OLD

pytestmark = [pytest.mark.used_home, pytest.mark.slow("pnpm11")]


def kept(run):
    return {action["name"] for action in run.json["actions"] if action["kind"] == "keep-file"}


def install(world, by, spec):
    if by == "dshpm":
        world.run("add", spec)
    else:
        run = world.dsh("plugin", "--profile", "web", "add", spec)
        assert run.status == 0, run.text


@pytest.mark.parametrize("by", ["dshpm", "dsh"])
def test_a_database_and_an_edited_patch_outlive_update_remove_and_undo(each_pnpm, by):
    world, name = each_pnpm, f"keeper-{by}-{len(str(each_pnpm.pnpm))}"
    world.registry.publish(bundle(name, files={"old.txt": name, "example.json": "{}"}))
    install(world, by, name)
    world.registry.publish(bundle(name, "1.1.0"))
    folder = world.profile / "node_modules" / name
    edited = (folder / "cordis.patch.yml").read_text(encoding="utf-8") + "# Mine.\n"
    mine = {"memory.db": "first", "记忆/settings.json": "{}", "cordis.patch.yml": edited}
    write(folder, mine)
    before = world.files()

    for command in (["update", name], ["remove", name], ["add", name, "--force"]):
        assert kept(world.json(*command, "--dry-run")) == {f"node_modules/{name}/{path}" for path in mine}
        assert world.files() == before

    assert "memory.db" in world.run("update", name).out
    assert world.version(name) == "1.1.0"
    assert (folder / "memory.db").read_text(encoding="utf-8") == "first" and (folder / "记忆/settings.json").exists()
    assert not (folder / "old.txt").exists() and "Mine" not in (folder / "cordis.patch.yml").read_text(encoding="utf-8")

    (folder / "memory.db").write_text("second", encoding="utf-8")
    world.run("undo")
    assert world.files() == before | {f"profiles/web/node_modules/{name}/memory.db": b"second"}

    before = world.files()
    assert kept(world.json("remove", name)) == {f"node_modules/{name}/{path}" for path in mine}
    assert not folder.exists()
    world.run("undo")
    assert world.files() == before


def test_files_in_dependencies_that_move_or_go_are_kept(each_pnpm):
    world, name = each_pnpm, f"holder-{len(str(each_pnpm.pnpm))}"
    moves, goes = f"{name}-moves", f"{name}-goes"
    world.registry.publish(plain(moves), plain(moves, "2.0.0"), plain(goes))
    world.registry.publish(bundle(name, dependencies={moves: "1.0.0", goes: "1.0.0"}))
    world.run("add", name)
    world.registry.publish(bundle(name, "1.1.0", dependencies={moves: "2.0.0"}))
    modules = world.profile / "node_modules"
    write(modules, {f"{moves}/model.bin": "a", f"{goes}/model.bin": "b"})
    before = world.files()
    assert kept(world.json("update", name)) == {f"node_modules/{each}/model.bin" for each in (moves, goes)}
    assert world.version(moves) == "2.0.0" and (modules / moves / "model.bin").read_text(encoding="utf-8") == "a"
    assert not (modules / goes).exists()
    updated = world.files()
    undone = world.json("undo")
    assert "by hand" not in undone.out
    change = undone.result["change"]
    assert world.files() == before
    world.run("undo", change)
    assert world.files() == updated


def test_a_package_without_files_of_the_users_has_none_named(each_pnpm):
    world = each_pnpm
    world.registry.publish(plain("tidy-part", bin={"tidy": "cli.js"}, files={"cli.js": "#!/usr/bin/env node\n"}))
    files = {"empty": "", "文档/" + "long-name-" * 5: "text"}
    world.registry.publish(bundle("tidy", dependencies={"tidy-part": "1.0.0"}, files=files))
    install(world, "dsh", "tidy")
    assert kept(world.json("remove", "tidy", "--dry-run")) == set()


def test_a_dry_run_leaves_the_mode_of_a_command_alone(each_pnpm):
    world, name = each_pnpm, f"tool-{len(str(each_pnpm.pnpm))}"
    script = {"cli.js": f"#!/usr/bin/env node\n// {name}\n"}
    world.registry.publish(bundle(name, bin={name: "cli.js"}, files=script), bundle("bystander"))
    install(world, "dsh", name)
    command = world.profile / "node_modules" / name / "cli.js"
    command.chmod(0o600)
    mode = command.stat().st_mode
    for arguments in (["bystander"], [name, "--force"]):
        world.run("add", *arguments, "--dry-run")
        assert command.stat().st_mode == mode


def test_a_file_that_is_deleted_from_the_cache_is_installed_all_the_same(each_pnpm):
    world = each_pnpm
    world.registry.publish(bundle("thinned", files={"data/words.txt": "otter"}))
    delete = 'case "$PWD" in */scratch/*) rm -f node_modules/thinned/data/words.txt;; esac'
    world.env["DSHPM_PNPM"] = world.script("thinning-pnpm", f'"{world.pnpm}" "$@" || exit\n{delete}')
    world.run("add", "thinned")
    assert (world.profile / "node_modules/thinned/data/words.txt").read_text(encoding="utf-8") == "otter"


def test_the_lock_file_follows_disable_and_enable(each_pnpm):
    world = each_pnpm
    world.registry.publish(bundle("@pond/frozen"))
    world.run("add", "@pond/frozen")
    lock = world.profile / "pnpm-lock.yaml"
    before = lock.read_bytes()
    world.run("disable", "@pond/frozen")
    assert "@pond/frozen" in json.dumps(world.manifest["devDependencies"])
    run = world.execute([world.pnpm, "install", "--frozen-lockfile"], cwd=world.profile)
    assert run.status == 0, run.text
    world.run("enable", "@pond/frozen")
    assert lock.read_bytes() == before


def test_a_git_plugin_that_was_renamed_upstream_stays_when_there_is_no_lock_file(each_pnpm):
    world, name = each_pnpm.use(host=OLD), f"drifting-{len(str(each_pnpm.pnpm))}"
    world.github.push(f"pond/{name}", bundle(name))
    world.registry.publish(bundle("bystander"))
    install(world, "dsh", f"github:pond/{name}")
    world.github.push(f"pond/{name}", bundle(f"{name}-renamed"))
    (world.profile / "pnpm-lock.yaml").unlink()
    folder = f"profiles/web/node_modules/{name}/"
    before = {path: data for path, data in world.files().items() if path.startswith(folder)}
    world.run("add", "bystander")
    assert {path: data for path, data in world.files().items() if path.startswith(folder)} == before
    assert world.states()[name] == "enabled" and world.version("bystander") == "1.0.0"


def test_what_a_script_built_is_not_taken_for_the_users(each_pnpm):
    world, name = each_pnpm, f"built-{len(str(each_pnpm.pnpm))}"
    scripts = {"postinstall": "node -e \"require('fs').writeFileSync('built.bin', 'x')\""}
    world.registry.publish(bundle(name, scripts=scripts))
    with open(world.profile / "pnpm-workspace.yaml", "a", encoding="utf-8") as workspace:
        workspace.write(f"\nallowBuilds:\n  {name}: true\n")
    install(world, "dsh", name)
    assert (world.profile / "node_modules" / name / "built.bin").exists()
    assert kept(world.json("remove", name, "--dry-run")) == set()


def test_an_update_that_is_killed_loses_no_file(world):
    world.registry.publish(bundle("mortal"))
    world.run("add", "mortal")
    world.registry.publish(bundle("mortal", "1.1.0", files={"notes.txt": "theirs"}))
    folder = write(world.profile / "node_modules/mortal", {"memory.db": "mine", "notes.txt": "mine"})
    before = world.files()
    world.wrap_pnpm(after="kill -9 $PPID")
    assert world.execute([*DSHPM, "update", "mortal"]).status != 0
    assert not (folder / "memory.db").exists()
    world.use(pnpm=12).run("add", "mortal")
    assert world.files() == before


def test_a_dry_run_keeps_an_edit_in_a_package_that_the_new_plugin_also_needs(each_pnpm):
    world = each_pnpm
    shared = f"edited-lib-{len(str(world.pnpm))}"
    world.registry.publish(plain(shared, files={"notes.txt": shared}))
    for name in (f"{shared}-first", f"{shared}-second"):
        world.registry.publish(bundle(name, dependencies={shared: "1.0.0"}))
    install(world, "dsh", f"{shared}-first")
    notes = world.profile / "node_modules" / shared / "notes.txt"
    notes.write_text("mine", encoding="utf-8")
    world.run("add", f"{shared}-second", "--dry-run")
    assert notes.read_text(encoding="utf-8") == "mine"
