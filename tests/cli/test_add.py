import json
import shutil

import pytest
from support.plugins import bundle, plain, write
from support.registry import free_port
from support.world import NEW, OLD

HAND_INSERT = """\
# My plugins
- insert:
    # the docs
    - id: docs
      name: dsh-docs   # installed by hand
      config:
        folder: 'D:\\notes'
        port: !!js 40 + 2
# the end
"""


@pytest.fixture(autouse=True)
def stock(registry):
    registry.publish(bundle("otter"), plain("@pond/heron"), bundle("dsh-docs", row="docs", config="{folder: x}"))


@pytest.mark.used_home
def test_a_bundle_is_listed_and_a_plain_plugin_gets_a_row_and_both_boot(each_host):
    each_host.run("add", "otter", "@pond/heron")
    assert each_host.dependencies == {"@pond/heron": "^1.0.0", "otter": "^1.0.0"}
    assert each_host.bundles == ["otter"]
    assert each_host.patch.read_text(encoding="utf-8").endswith(
        "\n- insert:\n    - id: heron\n      name: '@pond/heron'\n"
    )
    assert each_host.marks() == ["@pond/heron@1.0.0 null", "otter@1.0.0 null"]


def test_a_new_profile_is_what_dsh_would_create(each_host):
    each_host.dump()
    made_by_dsh = {
        name: (each_host.profile / name).read_bytes()
        for name in ("package.json", "cordis.patch.yml", "pnpm-workspace.yaml")
    }
    shutil.rmtree(each_host.home)
    each_host.run("add", "otter")
    each_host.run("remove", "otter")
    assert {name: (each_host.profile / name).read_bytes() for name in made_by_dsh} == made_by_dsh


def test_desktop_is_managed_only_where_it_exists(world):
    world.refuses("no-profile", "add", "otter", "-p", "desktop")
    world.create()
    world.profile.rename(world.profile.with_name("desktop"))
    world.run("add", "otter", "-p", "desktop")
    assert [plugin["name"] for plugin in world.json("list", "-p", "desktop").result["plugins"]] == ["otter"]


def test_a_batch_takes_one_pnpm_run_and_a_repeat_takes_none(each_pnpm):
    log = each_pnpm.wrap_pnpm()
    each_pnpm.run("add", "otter", "@pond/heron", "dsh-docs")
    assert len(log.read_text(encoding="utf-8").splitlines()) == 1
    before, log = each_pnpm.files(), each_pnpm.wrap_pnpm()
    assert each_pnpm.json("add", "otter", "@pond/heron@^1").json["changed"] is False
    assert each_pnpm.json("remove", "never-there").json["changed"] is False
    assert (each_pnpm.files(), log.read_text(encoding="utf-8")) == (before, "")


def test_a_warm_cache_spares_the_host_too(world):
    starts = world.folder / "starts"
    world.env["DSHPM_DSH"] = world.script("dsh", f'echo >> "{starts}"; exec "{world.env["DSHPM_DSH"]}" "$@"')
    world.run("add", "otter", "--config", "a=0")
    world.run("doctor")  # It reads the config schema.
    starts.unlink()
    log = world.wrap_pnpm()
    for command in (
        "add otter",
        "list",
        "doctor",
        "show otter",
        "config set otter a 1",
        "disable otter",
        "enable otter",
    ):
        world.run(*command.split())
    assert not starts.exists() and log.read_text(encoding="utf-8") == ""


def test_force_reinstalls_a_damaged_package(each_pnpm):
    each_pnpm.run("add", "otter")
    index = each_pnpm.profile / "node_modules/otter/index.js"
    index.unlink()
    assert each_pnpm.states() == {"otter": "broken"}
    each_pnpm.run("add", "otter", "--force")
    assert "MARK" in index.read_text(encoding="utf-8")


def test_a_dry_run_prints_the_real_plan_and_writes_nothing(world):
    dry = world.json("add", "@pond/heron", "--dry-run")
    assert not world.home.exists()
    assert "-[]\n+- insert:\n+    - id: heron\n" in dry.result["diff"]
    world.run("add", "@pond/heron", "--check", status=3)
    real = world.json("add", "@pond/heron")
    assert (real.json["actions"], real.result["diff"]) == (dry.json["actions"], dry.result["diff"])
    world.run("add", "@pond/heron", "--check", status=0)


@pytest.mark.used_home
def test_a_hand_written_insert_becomes_an_override_and_keeps_all(each_host):
    each_host.create(HAND_INSERT)
    assert "is now an override" in each_host.run("add", "dsh-docs").out
    assert each_host.patch.read_text(encoding="utf-8") == (
        "# My plugins\n# the docs\n- id: docs\n  name: dsh-docs   # installed by hand\n"
        "  config:\n    folder: 'D:\\notes'\n    port: !!js 40 + 2\n# the end\n" + each_host.planted_patch
    )
    assert each_host.marks() == ['dsh-docs@1.0.0 {"folder":"D:\\\\notes","port":42}']


def test_a_hand_written_insert_under_another_id_takes_the_bundles_id(world):
    world.create(
        "- insert: [{id: mine, name: dsh-docs}, {id: other, name: cordis:group}]\n- id: mine\n  config: {folder: y}\n"
    )
    world.run("add", "dsh-docs")
    assert world.json("config", "get", "docs").result["value"] == {"folder": "y"}
    assert world.json("list").result["plugins"][0]["rows"] == ["docs"]


@pytest.mark.parametrize("place", ["in-box", "bundle", "profile", "home", "nested", "disabled"])
def test_a_clash_is_refused_with_both_places(world, place):
    row = "webserver" if place == "in-box" else "taken"
    mine = {
        "profile": "- insert: [{id: taken, name: 'cordis:group'}]\n",
        "nested": "- insert: [{id: g, name: 'cordis:group', group: true, config: [{id: taken, name: 'cordis:group'}]}]\n",
        "disabled": "- insert: [{id: taken, name: ghost, disabled: true}]\n",
    }
    world.create(mine.get(place), **({"first": bundle("first", row="taken")} if place == "bundle" else {}))
    if place == "home":
        (world.home / "cordis.patch.yml").write_text(mine["profile"], encoding="utf-8")
    finding = world.refuses("duplicate-id", "add", "otter", world.local("second", bundle("second", row=row)))
    places = {(finding["file"], finding["line"]), (finding["see"]["file"], finding["see"]["line"])}
    assert (str(world.work / "second/cordis.patch.yml"), 2) in places and len(places) == 2


def test_an_old_error_does_not_block_an_unrelated_add(world):
    world.create("- insert: [{id: left-over, name: ghost}]\n")
    world.run("add", "otter")
    assert world.states() == {"otter": "enabled", "ghost": "missing"}


@pytest.mark.slow("pnpm11")
def test_the_newest_version_that_admits_this_dsh_is_taken(each_pnpm):
    ranges = {"1.0.0": ">=0.1.0-rc.1", "1.1.0": ">=0.1.0-rc.1", "1.2.0": ">=9", "1.3.0": ">=9"}
    each_pnpm.registry.publish(*(bundle("aging", v, engines={"dsh": wanted}) for v, wanted in ranges.items()))
    assert "1.3.0 excludes DSH 0.2.1-rc.2, so 1.1.0 is taken" in each_pnpm.run("add", "aging").out
    assert (each_pnpm.version("aging"), each_pnpm.manifest["dependencies"]["aging"]) == ("1.1.0", "^1.1.0")
    each_pnpm.run("add", "otter")
    assert each_pnpm.version("aging") == "1.1.0"


@pytest.mark.slow("pnpm11")
def test_among_versions_that_are_all_young_the_newest_that_admits_is_taken(each_pnpm):
    ranges = {"1.0.0": "*", "1.1.0": "*", "1.2.0": ">=9"}
    each_pnpm.registry.publish(
        *(bundle("fresh", v, engines={"dsh": wanted}) for v, wanted in ranges.items()), days_old=0
    )
    for profile, source in (("web", "fresh"), ("other", "fresh@^1")):
        each_pnpm.run("add", source, "-p", profile)
        assert each_pnpm.json("list", "-p", profile).result["plugins"][0]["version"] == "1.1.0"


@pytest.mark.used_home
def test_an_excluding_version_needs_accept_risk_and_then_runs(world):
    world.registry.publish(bundle("future", peerDependencies={"@deepseek-ai/dsh-tools": ">=9"}))
    assert "--accept-risk" in world.refuses("incompatible", "add", "future")["hint"]
    world.run("add", "future", "--accept-risk")
    assert json.loads((world.profile / "compatibility.json").read_text(encoding="utf-8")) == {
        "future@1.0.0": [world.host]
    }
    assert world.marks() == ["future@1.0.0 null"]


@pytest.mark.used_home
def test_an_older_host_checks_no_range_so_there_it_is_a_warning(world):
    world.registry.publish(bundle("future", peerDependencies={"@deepseek-ai/dsh-tools": ">=9"}))
    assert world.use(host=OLD).json("add", "future").codes == ["incompatible"]
    assert world.marks() == ["future@1.0.0 null"]


@pytest.mark.parametrize(
    ("wanted", "version", "recorded"),
    [
        ("", "1.1.0", "^1.1.0"),
        ("@1.0.0", "1.0.0", "1.0.0"),
        ("@~1.0", "1.0.0", "~1.0"),
        ("@next", "2.0.0-rc.1", "2.0.0-rc.1"),
    ],
)
def test_versions_ranges_and_tags(world, wanted, version, recorded):
    world.registry.publish(bundle("many"), bundle("many", "1.1.0"))
    world.registry.publish(bundle("many", "2.0.0-rc.1"), tag="next")
    world.run("add", f"many{wanted}")
    assert (world.version("many"), world.manifest["dependencies"]["many"]) == (version, recorded)
    assert world.json("add", f"many{wanted}").json["changed"] is False


def test_the_version_reported_is_the_one_that_pnpms_release_age_allows(each_pnpm):
    each_pnpm.registry.publish(bundle("young"))
    each_pnpm.registry.publish(bundle("young", "1.1.0"), days_old=0)
    install = next(action for action in each_pnpm.json("add", "young").json["actions"] if action["kind"] == "install")
    assert install["version"] == each_pnpm.version("young") == "1.0.0"


@pytest.mark.parametrize(
    ("code", "named", "package"),
    [
        ("not-a-plugin", "not a DSH plugin", plain("library", code="module.exports = (n) => n + 1\n")),
        ("module-missing", "lib/index.js", {**bundle("unbuilt", main="lib/index.js"), "index.js": None}),
        ("module-missing", "./b.js", bundle("half", code="import './b.js'\nexport function apply() {}")),
        ("module-missing", "left-pad", bundle("needy", code="import x from 'left-pad'\nexport function apply() {}")),
        ("module-missing", "ghost", bundle("haunted", patch="- insert: [{id: a, name: ghost}]")),
        ("bundle-invalid", "not in the package", {**bundle("patchless"), "cordis.patch.yml": None}),
        (
            "bundle-invalid",
            "inside the package",
            bundle("climber", dsh={"bundle": {"patch": "../../cordis.patch.yml"}}),
        ),
    ],
)
def test_what_would_not_load_is_refused(world, code, named, package):
    world.registry.publish({name: text for name, text in package.items() if text})
    assert named in world.refuses(code, "add", "otter", json.loads(package["package.json"])["name"])["message"]


def test_an_import_in_a_comment_or_a_lazy_require_is_no_fault(world):
    code = (
        "// import x from './gone.js'\nconst s = `import y from 'nope'`\nexport function apply() { require('nope') }\n"
    )
    world.run("add", world.local("lazy", bundle("lazy", code=code)))
    assert world.states() == {"lazy": "enabled"}


def test_a_part_of_dsh_cannot_be_added(each_host):
    each_host.refuses("host-copy", "add", "@deepseek-ai/dsh-tools")


def test_a_dependency_that_a_killed_install_left_unlisted_is_switched_on(world):
    world.run("add", "otter")
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].pop())
    log = world.wrap_pnpm()
    world.run("add", "otter")
    assert (world.bundles, log.read_text(encoding="utf-8")) == (["otter"], "")


def test_an_in_box_optional_bundle_is_listed_and_not_downloaded(world):
    name, log = "@deepseek-ai/dsh-experimental-ralph-bundle", world.wrap_pnpm()
    world.run("add", name)
    assert (world.bundles, world.manifest["dependencies"], log.read_text(encoding="utf-8")) == ([name], {}, "")
    assert f"# == {name}" in world.dump()
    world.run("remove", name)
    assert world.bundles == []


@pytest.mark.used_home
def test_a_hand_copied_plugin_survives(each_pnpm):
    each_pnpm.use(host=OLD).run("add", "otter")
    write(each_pnpm.profile / "node_modules/@me/mine", plain("@me/mine"))
    each_pnpm.patch.write_text("- insert:\n    - id: mine\n      name: '@me/mine'\n", encoding="utf-8")
    each_pnpm.run("add", "dsh-docs")
    each_pnpm.run("remove", "otter")
    assert "disabled" not in each_pnpm.patch.read_text(encoding="utf-8")
    assert each_pnpm.marks() == ["@me/mine@1.0.0 null", 'dsh-docs@1.0.0 {"folder":"x"}']


def test_of_the_copies_that_pnpm_moved_away_the_last_comes_back_and_the_others_stay(each_pnpm):
    world = each_pnpm
    modules = world.profile / "node_modules"
    world.run("add", "otter")
    world.patch.write_text("- insert: [{id: mine, name: '@me/mine'}]\n", encoding="utf-8")
    for data, other in (("first", "dsh-docs"), ("second", "@pond/heron")):
        write(modules / "@me/mine", {**plain("@me/mine"), "memory.db": data})
        world.dsh("plugin", "--profile", "web", "add", other)
    world.run("doctor", "--fix")
    world.run("remove", "otter")
    assert (modules / "@me/mine/memory.db").read_bytes() == b"second"
    assert sorted(path.read_bytes() for path in modules.glob(".ignored/@me/*/memory.db")) == [b"first", b"second"]


def test_installing_over_a_hand_copied_plugin_can_be_undone(world):
    world.create(otter=bundle("otter", "0.9.0", files={"notes.txt": "mine"}))
    before = world.files()
    world.run("add", "otter")
    assert world.version("otter") == "1.0.0"
    world.run("undo")
    assert world.files() == before


def test_node_modules_from_another_store_is_rebuilt_with_nothing_lost(each_pnpm):
    each_pnpm.run("add", "otter", env={"XDG_DATA_HOME": str(each_pnpm.folder / "other-machine")})
    mine = {"otter/data/notes.txt": "mine", "copied/package.json": "{}"}
    write(each_pnpm.profile / "node_modules", mine)
    each_pnpm.run("add", "dsh-docs")
    assert {name: (each_pnpm.profile / "node_modules" / name).read_text(encoding="utf-8") for name in mine} == mine
    assert each_pnpm.states() == {"otter": "enabled", "dsh-docs": "enabled"}


def test_a_dependency_that_left_the_registry_is_blamed_and_can_be_removed(each_pnpm):
    each_pnpm.create()
    each_pnpm.edit_manifest(lambda manifest: manifest["dependencies"].update({"vanished": "^1.0.0"}))
    assert each_pnpm.refuses("other-dependency", "add", "otter")["hint"].endswith("dshpm remove vanished")
    each_pnpm.run("remove", "vanished")
    each_pnpm.run("add", "otter")


def test_the_profiles_own_registry_and_login_hold(each_pnpm):
    registry = each_pnpm.registry
    registry.publish(bundle("@private/vault"))
    each_pnpm.create()
    assert each_pnpm.json("add", "@private/vault", status=1).codes[0] in ("registry-refused", "not-found")
    each_pnpm.set_registry(f"http://127.0.0.1:{free_port()}/", f"{registry.url[5:]}:_authToken={registry.token}\n")
    (each_pnpm.profile / ".npmrc").write_text(f"@private:registry={registry.url}\n", encoding="utf-8")
    each_pnpm.run("add", "@private/vault")


@pytest.mark.slow("pnpm11")
def test_a_wrong_name_or_version_or_a_dead_registry_is_one_clear_error(each_pnpm):
    assert "ottre" in each_pnpm.refuses("not-found", "add", "otter", "ottre")["message"]
    each_pnpm.refuses("no-such-version", "add", "otter@9")
    each_pnpm.set_registry(f"http://127.0.0.1:{free_port()}/")
    each_pnpm.refuses("network", "add", "otter")
    assert not each_pnpm.home.exists()


@pytest.mark.used_home
def test_config_is_set_at_install(world):
    presets = r"presets=[{files: [{path: 'D:\notes\*.md', label: notes, mode: inline}]}]"
    world.run("add", "dsh-docs", "--config", "thresholdMinutes=5", "--config", presets)
    files = [{"path": "D:\\notes\\*.md", "label": "notes", "mode": "inline"}]
    assert json.loads(world.marks()[0].partition(" ")[2]) == {
        "folder": "x",
        "thresholdMinutes": 5,
        "presets": [{"files": files}],
    }


def test_it_says_whether_to_restart_and_how_to_undo(world):
    assert "Restart DSH to apply this. To go back: dshpm undo -p mine" in world.run("add", "otter", "-p", "mine").out
    assert world.json("config", "set", "otter", "a", "1", "-p", "mine").result["restart"] is False
    assert world.use(host=NEW).json("disable", "otter", "-p", "mine").result["restart"] is False
    assert world.use(host=OLD).json("enable", "otter", "-p", "mine").result["restart"] is True


def test_dsh_plugin_keeps_working_on_the_same_profile(each_host):
    each_host.run("add", "otter")
    assert each_host.dsh("plugin", "--profile", "web", "add", "dsh-docs").status == 0
    shutil.rmtree(each_host.home / ".dshpm")
    assert each_host.states() == {"otter": "enabled", "dsh-docs": "enabled"}
