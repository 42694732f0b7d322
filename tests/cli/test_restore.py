"""restore, and the history of what others changed."""

import json
import shutil

import pytest
from support.plugins import bundle, plain, preset, tgz, write
from support.world import OLD

pytestmark = [pytest.mark.used_home, pytest.mark.slow("pnpm11")]

MINE = "- insert: [{id: mine, name: mine}, {id: own, name: ./own.mjs}]\n"


def overwrite(path, text):
    """A new file, since an edit in place would reach the store that all tests share."""
    path.unlink()
    path.write_text(text, encoding="utf-8")


def history(world):
    return [(each["id"], each["outside"]) for each in reversed(world.json("history").result["changes"])]


def without_lock_files(files):
    return {path: data for path, data in files.items() if not path.endswith("lock.yaml")}


def restores_and_undoes(world, good, *arguments):
    broken, before = world.files(), history(world)
    assert broken != good
    dry = world.json("restore", *arguments, "--dry-run")
    assert (world.files(), history(world)) == (broken, before)
    run = world.json("restore", *arguments)
    assert world.files() == good and run.json["actions"] == dry.json["actions"] != []
    assert not world.json("restore", str(run.result["change"])).json["changed"]
    world.run("undo")
    assert world.files() == broken
    world.run("undo", str(run.result["change"] + 1))
    assert world.files() == good and world.lost() == []
    return run


def install_all_kinds(world):
    tool = plain("rs-tool", bin={"rs-tool": "index.js"}, files={"lib/deep.js": "export {}"})
    world.registry.publish(tool, bundle("rs-otter", dependencies={"rs-tool": "1"}), bundle("rs-late"))
    world.registry.publish(bundle("rs-otter", "1.1.0"))
    world.create(MINE, mine=plain("mine"))
    write(world.profile, {"own.mjs": "export function apply() {}"})
    write(world.work, {"packed.tgz": tgz(bundle("packed"))})
    world.run("preset", "add", world.local("brief", preset()))
    world.run("add", "rs-otter@1.0.0", "./packed.tgz", world.local("linked", bundle("linked")))
    return world.files()


def test_damaged_and_deleted_files_come_back(world):
    modules = world.profile / "node_modules"
    good = install_all_kinds(world)
    overwrite(modules / "rs-tool/lib/deep.js", "broken(")
    (modules / "rs-otter/index.js").unlink()
    (modules / "linked").unlink()
    write(modules, {"mine/index.js": "broken(", "stray/package.json": "{}", "packed/added.js": ""})
    write(world.profile, {"package.json": "{", "cordis.patch.yml": "\t- [", "compatibility.json": "{}", "own.mjs": "("})
    write(world.home, {"cordis.patch.yml": "", ".agent-presets/brief/agent.cordis.yml": "["})
    (world.profile / "pnpm-workspace.yaml").unlink()
    assert restores_and_undoes(world, good).codes == ["shared-file"]
    shown = world.json("history", "3")
    edited = [each["name"] for each in shown.json["actions"] if each["kind"] == "edit-file"]
    assert {"package.json", "cordis.patch.yml"} <= set(edited)
    assert '-  "private": true' in shown.result["diff"]
    shutil.rmtree(world.profile)
    # DSH writes its logs and its root file again by itself.
    good = {path: data for path, data in good.items() if not path.endswith(("pnpm.log", "web/cordis.yml"))}
    restores_and_undoes(world, good, "2")
    world.run("add", "rs-late")
    assert world.json("doctor").codes == [] and (modules / "mine/index.js").exists()


def test_what_dsh_plugin_did_is_taken_back_and_the_host_starts(world):
    good = install_all_kinds(world)
    for words in (["add", "rs-late", "rs-otter@1.1.0"], ["remove", "packed"]):
        assert world.dsh("plugin", "--profile", "web", *words).status == 0
    world.run("config", "set", "rs-late", "a", "1")
    shown = world.json("history", "3").json["actions"]
    assert {(each["kind"], each["name"], each["version"]) for each in shown} >= {
        ("install", "rs-late", "1.0.0"),
        ("update", "rs-otter", "1.1.0"),
        ("uninstall", "packed", "1.0.0"),
    }
    write(world.profile, {"node_modules/rs-late/late.db": "mine", "node_modules/rs-otter/otter.db": "mine"})
    preview = world.run("restore", "2").text
    assert "history: late.db\n" in preview and "history: otter.db\n" in preview
    assert {path: data for path, data in world.files().items() if path in good} == good
    assert not (world.profile / "node_modules/rs-late").exists()
    assert [mark.split()[0] for mark in world.marks()] == [
        "linked@1.0.0",
        "mine@1.0.0",
        "packed@1.0.0",
        "rs-otter@1.0.0",
    ]
    assert world.dsh("plugin", "--profile", "web", "add", "rs-late").status == 0


def test_no_way_back_takes_out_the_hand_copied_plugins_that_dsh_plugin_moved_away(world):
    world.registry.publish(bundle("rs-late"))
    world.run("config", "set", "used-clock", "a", "1")
    assert world.dsh("plugin", "--profile", "web", "add", "rs-late").status == 0 and world.lost()
    fix = world.json("doctor", "--fix").result["change"]
    for way_back in (["restore", str(fix - 1)], ["undo", str(fix)]):
        run = world.json(*way_back)
        assert run.codes == ["not-restored"] * 2 and world.json("doctor").codes == []
        assert not [loss for loss in world.lost() if "node_modules" in loss]


def test_an_edit_in_place_that_reached_pnpms_store_is_repaired(each_pnpm):
    world, name = each_pnpm, f"rs-store{each_pnpm.folder.name[-2:]}"
    world.registry.publish(bundle(name))
    world.run("add", name)
    good = world.files()
    (world.profile / "node_modules" / name / "index.js").write_text("broken(", encoding="utf-8")
    restores_and_undoes(world, good)


def test_a_built_package_is_built_again_but_not_by_a_dry_run(world):
    log = world.folder / "ran.log"
    script = f"const fs = require('fs'); fs.writeFileSync('out.js', ''); fs.appendFileSync({json.dumps(str(log))}, 'x')"
    world.registry.publish(bundle("rs-built", scripts={"install": "node build.cjs"}, files={"build.cjs": script}))
    world.run("add", "rs-built", "--allow-build", "rs-built")
    good = world.files()
    (world.profile / "node_modules/rs-built/out.js").unlink()
    assert world.json("restore", "--dry-run").json["changed"] and log.read_text(encoding="utf-8") == "x"
    world.run("restore")
    assert world.files() == good


def test_what_others_changed_is_an_entry_that_a_plain_undo_passes_over(world):
    world.create(MINE.replace(", {id: own, name: ./own.mjs}", ""), mine=plain("mine"))
    world.refuses("no-such-change", "restore")
    world.run("config", "set", "mine", "a", "1")
    first = world.files()
    write(world.home, {"cordis.patch.yml": "- id: timer\n  config: {apiKey: hunter2hunter2}\n"})
    write(world.profile, {"node_modules/mine/added.js": ""})
    edited = world.files()
    world.run("config", "set", "mine", "a", "2", "--dry-run")
    assert history(world) == [(1, False), (2, True)]
    world.run("config", "set", "mine", "a", "2")
    assert history(world) == [(1, False), (2, True), (3, False)]
    shown = world.run("history", "2").text
    assert "+  config: {apiKey: " in shown and "override 'timer'" in shown and "hunter2" not in shown
    world.run("undo")
    assert world.files() == edited
    assert "undoes change 1" in world.run("undo", "--dry-run").out
    world.run("restore", "1")
    assert world.files() == first
    world.run("restore", "2")
    assert world.files() == edited
    world.run("undo", "2")
    assert without_lock_files(world.files()) == without_lock_files(first)
    world.refuses("no-such-change", "history", "99")


def test_shared_files_are_restored_only_where_no_other_profile_is_harmed(world):
    world.use(host=OLD).create(mine=plain("mine"))
    home_patch, rows = world.home / "cordis.patch.yml", world.home / ".agent-presets/brief/agent.cordis.yml"
    home_patch.write_text(old := "- insert: [{id: shared, name: mine}]\n", encoding="utf-8")
    world.run("preset", "add", brief := world.local("brief", preset()))
    home_patch.write_text("[]\n", encoding="utf-8")
    world.run("preset", "add", brief, "-p", "other")
    rows.write_text(edited := rows.read_text(encoding="utf-8") + "# Edited.\n", encoding="utf-8")
    run = world.json("restore")
    assert run.codes == ["not-restored"] * 2 and not run.json["changed"]
    for other in ("other", "headless"):
        write(world.home / "profiles" / other / "node_modules/mine", plain("mine"))
    assert sorted(world.json("restore").codes) == ["not-restored", "shared-file"]
    assert (home_patch.read_text(encoding="utf-8"), rows.read_text(encoding="utf-8")) == (old, edited)


def test_plugins_from_deleted_archives_come_back_with_an_empty_store(world):
    write(world.use(host=OLD).work, {f"{name}.tgz": tgz(bundle(name)) for name in ("ours", "theirs")})
    assert world.dsh("plugin", "--profile", "web", "add", world.work / "theirs.tgz").status == 0
    for moved in (world.profile / "node_modules/.ignored").iterdir():  # pnpm puts hand-copied plugins there.
        moved.rename(moved.parent.parent / moved.name)
    world.run("add", "./ours.tgz")
    good = world.files()
    for folder in (world.profile / "node_modules", world.profile / "dshpm-archives"):
        shutil.rmtree(folder)
    for archive in world.work.glob("*.tgz"):
        archive.unlink()
    (world.profile / "node_modules").write_text("", encoding="utf-8")
    world.refuses("not-restored", "restore")
    (world.profile / "node_modules").unlink()
    assert world.json("restore", env={"XDG_DATA_HOME": str(world.folder / "data")}).codes == []
    assert world.files() == good


def test_a_risk_that_was_accepted_stays_accepted(world):
    world.use(host=OLD).run("add", world.local("risky", bundle("risky", code="import 'lost'")), "--accept-risk")
    good = world.files()
    world.patch.unlink()
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].pop())
    assert "not-restored" not in world.json("restore").codes and world.files() == good


def test_a_plugin_that_cannot_come_back_is_switched_off(world):
    world.use(host=OLD).run("add", folder := world.local("gone", bundle("gone")), world.local("stays", bundle("stays")))
    world.run("remove", "gone", "stays")
    shutil.rmtree(folder)
    assert "not-restored" in world.json("restore", "1").codes and world.bundles == ["stays"]
