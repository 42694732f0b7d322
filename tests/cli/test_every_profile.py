"""Commands that cover several profiles, and the links to what an update changes."""

import shutil

import pytest
from support.plugins import bundle, write


def by_name(run, field):
    return {each["name"]: each[field] for each in run.result["profiles"]}


def test_a_broken_profile_stops_neither_the_list_nor_the_doctor(world):
    world.create(otter=bundle("otter"))
    shutil.copytree(world.profile, world.home / "profiles/工作")
    write(world.home / "profiles/bad", {"package.json": "{oops"})
    run = world.json("profile", "list", env={"DSHPM_PROFILE": "工作"})
    assert [
        [each[key] for key in ("name", "app", "plugins", "errors", "default")] for each in run.result["profiles"]
    ] == [
        ["bad", None, None, 1, False],
        ["web", "web", 1, 0, False],
        ["工作", "web", 1, 0, True],
    ]
    run = world.json("doctor", "--all", status=1)
    assert by_name(run, "ok") == {"bad": False, "web": True, "工作": True}
    assert (run.json["profile"], run.codes) == (None, ["manifest-invalid", "profiles-failed"])
    assert "'dshpm rescue -p bad'" in run.json["findings"][0]["hint"]
    assert "'dshpm rescue -p bad'" in world.refuses("unreadable", "profile", "copy", "bad", "twin")["hint"]
    assert "could not be listed" in world.run("doctor", "--report", "-p", "bad", status=1).out
    world.run("doctor", "--all", "-p", "web", status=2)


@pytest.mark.used_home
def test_update_covers_every_profile_and_links_to_what_changed(world):
    def release(version, digit):
        return bundle("everywhere", version, repository="github:pond/everywhere", gitHead=digit * 40)

    world.registry.publish(release("1.0.0", "a"))
    world.run("add", "everywhere")
    world.run("profile", "copy", "web", "work")
    assert world.json("add", world.local("otter", bundle("otter")), "-p", "wrok").codes == ["similar-profile"]
    world.registry.publish(release("1.1.0", "b"))
    shutil.rmtree(world.env["XDG_CACHE_HOME"])
    link = f"https://github.com/pond/everywhere/compare/{'a' * 12}...{'b' * 12}"
    assert [each["changes"] for each in world.json("list", "--outdated").result["plugins"]] == [link]

    world.refuses("unknown-name", "update", "--all", "zebra")
    run = world.json("update", "--all", "everywhere", "--check", status=3)
    assert by_name(run, "changed") == {"web": True, "work": True} and world.version("everywhere") == "1.0.0"
    assert [each["message"].endswith(link) for each in run.json["findings"] if each["code"] == "what-changed"] == [
        True
    ] * 2

    write(world.home / "profiles/bad", {"package.json": "{oops"})
    run = world.json("update", "--all", status=1)
    assert run.json["changed"] and by_name(run, "changed") == {
        "bad": False,
        "headless": False,
        "web": True,
        "work": True,
        "wrok": False,
    }
    world.run("undo", env={"DSHPM_PROFILE": "work"})
    found = world.json("profile", "diff", "web", "work", "--check", status=3).result["differences"]
    assert found == [{"kind": "version", "name": "everywhere", "key": None, "a": "1.1.0", "b": "1.0.0"}]


def test_what_list_all_shows_can_be_switched(world):
    world.create(otter=bundle("otter"))
    before = world.json("list", "--all").result
    assert "otter" not in [each["id"] for each in before["rows"]]
    optional = before["bundles"][1]["name"]
    world.run("enable", optional)
    world.run("disable", "session-stats")
    after = world.json("list", "--all").result
    assert [each["name"] for each in after["bundles"] if each["state"] == "enabled"] == [optional]
    states = [{each["id"]: each["state"] for each in side["rows"]}["session-stats"] for side in (before, after)]
    assert states == ["enabled", "disabled"]


def test_safe_mode_keeps_hand_copied_plugins_in_the_list_and_in_their_order(world):
    world.create("- id: otter\n  config: {minutes: 5}\n", otter=bundle("otter"), heron=bundle("heron"))
    world.run("disable", "--all", "otter", status=2)
    world.run("disable", "--all")
    assert world.states() == {"otter": "disabled", "heron": "disabled"} and world.json("doctor").codes == []
    world.run("enable", "heron", "otter")
    assert world.bundles == ["otter", "heron"]
    world.run("disable", "otter")
    world.run("remove", "otter")
    assert world.states() == {"heron": "enabled"}
