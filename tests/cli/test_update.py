import itertools

import pytest
from support.plugins import bundle, plain, preset, under

pytestmark = pytest.mark.slow("pnpm11")

NUMBERS = itertools.count()


@pytest.fixture
def name():
    """A package that no other test has published newer versions of."""
    return f"moving-{next(NUMBERS)}"


def test_update_stays_in_range_and_latest_crosses_it_and_both_mind_the_host(each_pnpm, name):
    world = each_pnpm
    world.registry.publish(bundle(name))
    world.run("add", name)
    assert "up to date" in world.run("list", "--outdated").out
    unfit = {"engines": {"dsh": ">=9"}}
    world.registry.publish(
        bundle(name, "1.1.0"), bundle(name, "1.2.0", **unfit), bundle(name, "2.0.0"), bundle(name, "3.0.0", **unfit)
    )
    (behind,) = world.json("list", "--outdated").result["plugins"]
    assert (behind["installed"], behind["compatible"], behind["newest"]) == ("1.0.0", "2.0.0", "3.0.0")
    assert "3.0.0 excludes DSH" in behind["reason"] and "outside ^1.0.0" in behind["reason"]
    assert "update takes 1.1.0" in behind["reason"]
    world.run("update")
    assert (world.version(name), world.manifest["dependencies"][name]) == ("1.1.0", "^1.1.0")
    assert world.json("update").json["changed"] is False
    world.run("update", name, "--latest")
    assert world.version(name) == "2.0.0"
    world.run("undo")
    assert world.version(name) == "1.1.0"


def test_a_git_source_follows_the_ref_that_it_came_from(world, name):
    first = world.github.push(f"pond/{name}", bundle(name))
    stable = world.github.push(f"pond/{name}", {}, branch="stable")
    world.run("add", f"github:pond/{name}#stable")
    world.github.push(f"pond/{name}", bundle(name, "9.0.0"))
    assert world.json("list", "--outdated").result["plugins"] == []
    moved = world.github.push(f"pond/{name}", bundle(name, "1.1.0"), branch="stable")
    assert world.json("list", "--outdated").result["plugins"][0]["newest"] == moved[:7]
    assert f"https://github.com/pond/{name}/compare/{stable[:12]}...{moved[:12]}\n" in world.run("update").out
    assert world.manifest["dependencies"][name].endswith(moved)
    world.run("add", f"github:pond/{name}#{first}")
    assert "pinned to a commit" in world.run("update").out
    world.run("update", "--latest")
    assert world.version(name) == "9.0.0"


def test_an_update_that_would_add_an_error_is_refused(world, name):
    world.registry.publish(bundle(name))
    world.run("add", name)
    world.registry.publish(bundle(name, "1.1.0", row="webserver"))
    world.refuses("duplicate-id", "update")


def test_config_is_kept_and_changed_defaults_and_new_capabilities_are_pointed_out(world, name):
    world.registry.publish(bundle(name, config="{a: 1, b: 1}"))
    world.run("add", name, "--config", "a=5")
    world.registry.publish(
        bundle(name, "1.1.0", config="{a: 1, b: 2}", code="import 'node:child_process'\nexport function apply() {}")
    )
    run = world.json("update")
    assert (
        run.codes == ["default-changed", "capability-gained"]
        and "default for b" in run.out
        and "have: shell" in run.out
    )
    assert world.json("config", "get", name).result["value"] == {"a": 5, "b": 1}


def test_presets_follow_their_package_unless_edited(world, name):
    def release(version):
        return bundle(
            name,
            version,
            files={**under("presets/kept", preset(f"v{version}")), **under("presets/mine", preset(f"v{version}"))},
        )

    world.registry.publish(release("1.0.0"))
    world.run("add", name)
    world.run("config", "set", "mine/persona", "complete", "true")
    world.registry.publish(release("1.1.0"))
    world.run("update")
    assert [world.json("config", "get", f"{each}/persona", "prefix").result["value"] for each in ("kept", "mine")] == [
        "v1.1.0",
        "v1.0.0",
    ]


@pytest.mark.used_home
def test_a_plain_plugin_that_became_a_bundle_keeps_its_config_and_its_switch(world, name):
    world.registry.publish(plain(name))
    world.run("add", name, "--config", "a=1")
    world.run("disable", name)
    world.registry.publish(bundle(name, "1.1.0", row="renamed"))
    world.run("update")
    assert world.states() == {name: "disabled"}
    world.run("enable", name)
    assert world.marks() == [f'{name}@1.1.0 {{"a":1}}']


def test_latest_moves_from_a_version_tag_to_the_newest(world, name):
    for version in ("1.0.0", "1.10.0", "1.9.0", "2.0.0-rc.1"):
        world.github.push(f"pond/{name}", bundle(name, version), tag=f"v{version}")
    world.run("add", f"github:pond/{name}#v1.0.0")
    (behind,) = world.json("list", "--outdated").result["plugins"]
    assert behind["newest"] == "v1.10.0" and behind["changes"].endswith(f"{name}/compare/v1.0.0...v1.10.0")
    assert world.json("update").json["changed"] is False
    world.run("update", "--latest")
    assert world.version(name) == "1.10.0"
    assert world.json("list", "--outdated").result["plugins"] == []


def test_a_git_plugin_that_changed_its_name_stays_and_the_way_over_works(world, name):
    world.github.push(f"pond/{name}", bundle(name, row="same"))
    world.run("add", f"github:pond/{name}", "--config", "a=1")
    world.github.push(f"pond/{name}", bundle("@pond/new-name", row="same"))
    assert world.json("update").codes == ["renamed"]
    world.refuses("renamed", "add", f"github:pond/{name}", "--force")
    for command in world.refuses("renamed", "update", name)["hint"].split("dshpm ")[1:]:
        world.run(*command.removesuffix(", then ").split())
    assert world.json("config", "get", "@pond/new-name").result["value"] == {"a": 1}
