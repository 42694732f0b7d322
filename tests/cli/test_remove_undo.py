import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from support.plugins import bundle, plain, write
from support.systems import IS_WINDOWS

from dsh_pm.profile import history

OTHERS = "# Keep me.\n- id: webserver  # and me\n  disabled: false\n"


@pytest.fixture(autouse=True)
def stock(registry):
    registry.publish(bundle("otter"), plain("@pond/heron"), bundle("dsh-docs", row="docs", config="{folder: x}"))
    registry.publish(bundle("two"), bundle("two", "2.0.0"))


@pytest.mark.parametrize(
    "text",
    [
        "# note\n[]\n",
        "[] # note\n",
        "\ufeff# 注释\r\n[]\r\n",
        "[]",
        OTHERS,
        "[{id: webserver, disabled: false}]\n",
        "---\n  - {id: timer}\n...\n",
    ],
)
def test_add_then_remove_gives_the_files_back(world, text):
    world.create(text)
    before = {name: (world.profile / name).read_bytes() for name in os.listdir(world.profile)}
    world.run("add", "@pond/heron", "dsh-docs")
    world.run("config", "set", "docs", "folder", "y")
    world.run("uninstall", "dsh-docs", "heron")
    assert {name: (world.profile / name).read_bytes() for name in before} == before
    assert not (world.profile / "node_modules/dsh-docs").exists()


def test_a_manifest_keeps_its_layout(world):
    world.create()
    text = '{\r\n\t"dependencies": {},\r\n\t"dsh": { "profile": { "bundles": ["@deepseek-ai/dsh-base"] } }\r\n}'
    (world.profile / "package.json").write_bytes(text.encode())
    world.run("add", "otter")
    added = text.replace("{},", '{\r\n\t\t"otter": "^1.0.0"\r\n\t},').replace('base"]', 'base", "otter"]')
    assert (world.profile / "package.json").read_bytes().decode() == added


@pytest.mark.parametrize("name", ["dsh-docs", "@pond/heron"])
def test_keep_config_serves_the_next_add(world, name):
    world.run("add", name, "--config", "folder=mine")
    world.run("remove", name, "--keep-config")
    assert world.states() == {}
    world.run("add", name)
    assert world.json("config", "get", name, "folder").result["value"] == "mine"
    assert world.json("doctor").codes == []


def test_the_override_of_a_disabled_bundle_comes_back_with_no_warning(world):
    world.run("add", "dsh-docs", "--config", "folder=mine")
    world.run("disable", "dsh-docs")
    world.run("remove", "dsh-docs")
    assert world.json("undo").codes == []
    assert world.json("doctor").codes == []


def test_it_says_what_depended_on_it(world):
    world.registry.publish(bundle("rider", peerDependencies={"otter": "*"}, patch="- id: otter\n  config: {a: 1}\n"))
    world.run("add", "otter", "rider")
    run = world.json("remove", "otter")
    assert run.codes == ["dependent", "item-skipped"] and "rider depends on otter" in run.out


def test_a_package_that_another_bundles_row_loads_is_not_pulled_from_under_it(world):
    world.registry.publish(bundle("loader", patch="- insert: [{id: loaded, name: '@pond/heron'}]\n"))
    world.run("add", "@pond/heron", "loader")
    assert world.refuses("module-missing", "remove", "@pond/heron")["plugin"] == "loader"


@pytest.mark.parametrize("damage", ["duplicate", "after-brackets", "tabs", "no-modules", "bom"])
def test_remove_works_on_a_broken_profile(world, damage):
    world.run("add", "otter", "two")
    insert = "- insert:\n    - id: otter\n      name: otter\n"
    texts = {"duplicate": insert, "after-brackets": "[]\n" + insert, "tabs": "- id: a\n\tb: 1\n"}
    if damage in texts:
        world.patch.write_text(texts[damage], encoding="utf-8")
    elif damage == "bom":
        (world.profile / "package.json").write_bytes(b"\xef\xbb\xbf" + (world.profile / "package.json").read_bytes())
    else:
        shutil.rmtree(world.profile / "node_modules")
    broken = world.patch.read_bytes()
    world.run("remove", "otter")
    assert (world.bundles, list(world.manifest["dependencies"])) == (["two"], ["two"])
    assert world.json("doctor", status=None).codes == ["patch-syntax"] * (damage == "tabs")
    world.run("undo")
    assert (world.patch.read_bytes(), world.bundles) == (broken, ["otter", "two"])


def test_a_name_that_is_only_listed_is_dropped(world):
    world.create()
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].append("ghost"))
    world.run("remove", "ghost")
    assert world.bundles == []


def test_a_home_row_goes_unless_another_profile_has_the_package(world):
    world.run("add", "@pond/heron", "-p", "other")
    (world.home / "profiles/other/cordis.patch.yml").write_text("[]\n", encoding="utf-8")
    (world.home / "cordis.patch.yml").write_text("- insert: [{id: heron, name: '@pond/heron'}]\n", encoding="utf-8")
    world.run("add", "@pond/heron", "-p", "web")
    world.refuses("module-missing", "remove", "@pond/heron")
    shutil.rmtree(world.home / "profiles/other")
    world.run("remove", "@pond/heron")
    assert (world.home / "cordis.patch.yml").read_text(encoding="utf-8") == "[]\n"


def test_a_near_miss_is_suggested_and_dsh_itself_stays(world):
    world.run("add", "otter")
    assert "Did you mean 'otter'?" in world.run("remove", "oter").out
    world.refuses("in-box", "remove", "@deepseek-ai/dsh-base")
    world.refuses("in-box", "remove", "webserver")


@pytest.mark.used_home
def test_undo_brings_the_old_code_back(each_pnpm):
    each_pnpm.run("add", "two@1")
    before = each_pnpm.files()
    each_pnpm.run("add", "two@2")
    each_pnpm.run("undo")
    assert each_pnpm.files() == before
    assert each_pnpm.marks() == ["two@1.0.0 null"]


def test_each_undo_goes_further_back_and_undoing_an_undo_redoes(world):
    world.create()
    states = [world.files()]
    for command in ("add otter", "add @pond/heron", "disable otter", "remove heron"):
        world.run(*command.split())
        states.append(world.files())
    for state in reversed(states[:-1]):
        world.run("undo")
        assert world.files() == state
    assert world.json("undo").json["changed"] is False
    world.run("undo", "8")
    assert world.files() == states[1]
    changes = world.json("history").result["changes"]
    assert [change["id"] for change in changes if change["undone"]] == [8, 4, 3, 2]


def test_an_older_change_is_undone_alone_with_its_exact_version(world):
    world.registry.publish(bundle("creep"))
    world.run("add", "creep")
    world.registry.publish(bundle("creep", "1.1.0"))
    world.run("update")
    world.run("add", "otter")
    world.run("undo", "2")
    assert (world.version("creep"), world.manifest["dependencies"]) == ("1.0.0", {"creep": "^1.0.0", "otter": "^1.0.0"})


def test_a_later_hand_edit_is_kept(world):
    world.create("[]\n")
    world.run("add", "@pond/heron")
    world.patch.write_text(world.patch.read_text(encoding="utf-8") + OTHERS, encoding="utf-8")
    world.edit_manifest(lambda manifest: manifest.update(description="mine"))
    world.run("undo")
    assert (world.patch.read_text(encoding="utf-8"), world.manifest["description"], world.manifest["dependencies"]) == (
        OTHERS,
        "mine",
        {},
    )


def test_an_overlapping_or_dependent_hand_edit_stops_the_undo(world):
    world.run("add", "@pond/heron")
    world.patch.write_text(world.patch.read_text(encoding="utf-8") + "      config: {mine: 1}\n", encoding="utf-8")
    assert "dshpm history" in world.refuses("undo-conflict", "undo")["hint"]
    world.run("add", "otter")
    world.patch.write_text(
        world.patch.read_text(encoding="utf-8") + "- insert: [{id: second, name: otter}]\n", encoding="utf-8"
    )
    world.refuses("module-missing", "undo")


def test_a_copy_is_private_and_can_be_found_by_hand_and_the_summary_has_no_secret(world):
    world.create(otter=bundle("otter"))
    before = world.patch.read_bytes()
    world.run("config", "set", "otter", "apiKey", "hunter2-hunter2")
    listing = world.json("history")
    folder = Path(listing.result["changes"][0]["folder"])
    record = json.loads((folder / "change.json").read_bytes())
    (part,) = record["copies"]["before"]["profiles/web/cordis.patch.yml"]["parts"]
    copy = folder.parent.parent / "store" / part
    assert copy.read_bytes() == before and "hunter2" not in listing.out
    if not IS_WINDOWS:  # It has no permission bits.
        assert [stat.S_IMODE(path.stat().st_mode) for path in (world.home / ".dshpm", copy)] == [0o700, 0o600]


def test_the_history_is_bounded(world):
    world.create(otter=bundle("otter"))
    world.run("config", "set", "otter", "n", "1")
    folder = world.home / ".dshpm/profiles/web/history"
    for number in range(2, history.KEPT + 1):
        shutil.copytree(folder / "1", folder / str(number))
    write(world.profile, {"dshpm-archives/old-0123456789ab.tgz": "unused"})
    world.run("config", "set", "otter", "n", "2")
    assert sorted(map(int, os.listdir(folder))) == list(range(2, history.KEPT + 2))
    assert os.listdir(world.profile / "dshpm-archives") == []


def test_a_snapshot_of_format_1_opens_and_a_newer_one_is_refused(world):
    world.create("- id: timer\n  disabled: false\n")
    record = {
        "version": 1,
        "time": "2026-12-25T10:00:00Z",
        "summary": "enable timer",
        "undoes": None,
        "files": ["profiles/web/cordis.patch.yml"],
        "packages": {},
        "errors": [],
        "pnpm": None,
    }
    copies = {
        "before/profiles/web/cordis.patch.yml": "[]\n",
        "after/profiles/web/cordis.patch.yml": world.patch.read_text(encoding="utf-8"),
    }
    folder = write(
        world.home / ".dshpm/profiles/web/history/1", {"change.json": json.dumps({**record, "version": 3}), **copies}
    )
    world.refuses("newer-format", "undo")
    write(folder, {"change.json": json.dumps(record)})
    world.run("undo")
    assert world.patch.read_text(encoding="utf-8") == "[]\n"


def test_an_add_is_undone_after_the_plugin_was_switched_off(world):
    world.run("add", "otter")
    world.run("disable", "otter")
    world.run("undo", "1")
    assert world.states() == {} and not (world.profile / "node_modules/otter").exists()


def test_undo_brings_back_the_copy_of_a_folder_that_has_moved_on(world):
    for version in ("1.0.0", "2.0.0"):
        shutil.rmtree(world.work / "f", ignore_errors=True)
        world.run("add", f"file:{world.local('f', bundle('f', version))}")
    world.run("undo")
    assert world.version("f") == "1.0.0"
