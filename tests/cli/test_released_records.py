"""What the releases stored keeps opening and undoing. tests/unit/test_history.py tests the conversion itself."""

import shutil
from pathlib import Path

import pytest
from support.plugins import write

FIXTURE = Path(__file__).parents[1] / "fixtures/released"
OLD_HISTORY = FIXTURE / "home/.dshpm/profiles/web/history"


@pytest.fixture
def released(world):
    for file in filter(Path.is_file, [*FIXTURE.glob("home/**/*"), *FIXTURE.glob("work/**/*")]):
        data = file.read_bytes()
        if file.suffix == ".json":
            data = data.replace(b"/home/user", world.folder.as_posix().encode())
        write(world.folder, {file.relative_to(FIXTURE).as_posix(): data})
    assert world.execute([world.pnpm, "install"], cwd=world.profile).status == 0
    world.history = world.home / ".dshpm/profiles/web/history"
    return world


def test_every_record_opens(released):
    assert released.json("list").codes == ["interrupted"]
    assert released.json("config", "get", "heron").result["value"] == {"depth": 3}
    assert released.json("doctor").codes == []
    assert [change["id"] for change in released.json("history").result["changes"]] == [4, 3, 2, 1]
    (brief,) = released.json("preset", "list").result["presets"]
    assert (Path(brief["source"]), brief["edited"], brief["loads"]) == (released.work / "brief", False, True)
    released.run("sync", "dshpm.yml", "--check")
    released.run("enable", "otter")
    assert released.bundles == ["otter", "heron"]
    write(released.profile, {"node_modules/heron/added.js": "export {}"})
    assert "added.js" in released.run("audit", "heron", status=None).out


def test_every_change_is_undone(released):
    for number in (4, 3, 2):
        released.run("undo")
        for name in ("package.json", "cordis.patch.yml"):
            before = OLD_HISTORY / f"{number}/before/profiles/web/{name}"
            assert (released.profile / name).read_bytes() == before.read_bytes()
    released.run("undo")
    assert released.states() == {} and not (released.home / ".agent-presets").exists()


def test_a_snapshot_that_lost_its_copies_is_not_applied(released):
    for number in (4, 5):
        shutil.rmtree(released.history / f"{number}/before")
    before = released.files()
    assert released.json("list").codes == ["damaged-record"] and released.files() == before
    released.refuses("damaged-record", "undo", "4")


def test_a_first_snapshot_that_lost_its_copies_is_not_taken_for_a_new_profile(released):
    for number in (1, 2, 4, 5):
        shutil.rmtree(released.history / str(number))
    shutil.rmtree(released.history / "3/before")
    released.refuses("damaged-record", "undo")


def test_a_patch_file_whose_copy_may_be_lost_is_not_deleted(released):
    (released.history / "5/before/profiles/web/cordis.patch.yml").unlink()
    before = released.files()
    assert released.json("list").codes == ["damaged-record"] and released.files() == before


def test_what_the_second_release_stored_opens_and_is_restored_and_undone(world):
    shutil.copytree(FIXTURE / "67df947", world.folder, dirs_exist_ok=True)
    assert world.execute([world.pnpm, "install"], cwd=world.profile).status == 0
    shutil.copytree(FIXTURE / "67df947/home/profiles", world.home / "profiles", dirs_exist_ok=True)  # pnpm moved mine.
    memory = world.profile / "node_modules/mine/memory.db"
    assert world.json("list").codes == ["interrupted"]
    changes = world.json("history").result["changes"]
    assert [change["id"] for change in changes if not change["outside"]] == [5, 4, 2, 1] and len(changes) == 5
    assert "damaged-record" not in world.json("doctor").codes
    world.run("sync", "dshpm.yml", "--check")
    assert "not-restored" not in world.json("restore", "3").codes and memory.exists()
    for _change in range(5):
        world.run("undo")
    assert world.patch.read_text(encoding="utf-8") == "# Mine.\n- insert: [{id: mine, name: mine}]\n# A note by hand.\n"
    assert memory.exists() and not (world.profile / "node_modules/otter").exists()


def test_a_released_change_is_restored_and_shown(released):
    released.run("list")
    shutil.rmtree(released.profile / "node_modules/heron")
    assert released.json("restore", "1").codes == ["not-restored"]
    for name in ("package.json", "cordis.patch.yml", "pnpm-lock.yaml"):
        assert (released.profile / name).read_bytes() == (OLD_HISTORY / f"1/after/profiles/web/{name}").read_bytes()
    assert released.states() == {"otter": "enabled", "heron": "enabled"}
    assert not (released.home / ".agent-presets").exists()
    shown = [(each["kind"], each["name"], each["version"]) for each in released.json("history", "1").json["actions"]]
    assert shown[:3] == [("create-profile", "web", None), ("install", "otter", "1.0.0"), ("install", "heron", "1.0.0")]
