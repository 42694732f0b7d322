"""Plugins that `dsh plugin add` leaves broken or switched off, and that dshpm gets to work."""

import pytest
from support.plugins import bundle, plain

pytestmark = pytest.mark.used_home

TOOLS = "@deepseek-ai/dsh-tools"
CORDIS = "@deepseek-ai/cordis"
SCHEMAS = "@deepseek-ai/schemastery"
STALE = {"dsh": "^0.1.0-rc.6"}


@pytest.fixture
def carrier(registry):
    code = f"import {{ defineTool }} from '{TOOLS}'\nexport function apply() {{ console.log('MARK carrier') }}\n"
    registry.publish(
        plain(TOOLS),
        plain(CORDIS),
        plain(SCHEMAS),
        plain("carried", dependencies={CORDIS: "*"}),
        bundle("carrier", code=code, dependencies={TOOLS: "*", SCHEMAS: "*", "carried": "*"}),
    )


def copies(world):
    return sorted(path.name for path in world.profile.glob("node_modules/@deepseek-ai/*"))


def settings(world):
    return (world.profile / "pnpm-workspace.yaml").read_text(encoding="utf-8")


def test_a_plugin_that_depends_on_dshs_packages_starts_without_its_copies(each_host, carrier):
    world = each_host
    del world.env["DSHPM_NO_BOOT"]
    untouched = world.files()
    preview = world.run("add", "carrier", "--dry-run").text
    assert f"carrier>{TOOLS}" in preview and f"carried>{CORDIS}" in preview and SCHEMAS not in preview
    assert world.files() == untouched

    added = world.json("add", "carrier")
    assert added.result["trial"] == "starts" and added.codes == []
    assert copies(world) == ["schemastery"]
    assert "MARK carrier" in world.boot()
    assert world.lost() == []


def test_the_overrides_go_with_the_plugin_and_come_back_with_it(each_pnpm, carrier):
    world = each_pnpm
    original = settings(world)
    world.run("add", "carrier")
    with_overrides = settings(world)
    assert not world.json("add", "carrier").json["changed"]
    world.run("remove", "carrier")
    assert settings(world) == original
    world.run("undo")
    assert settings(world) == with_overrides and copies(world) == ["schemastery"]
    world.run("undo")
    assert settings(world) == original and copies(world) == []


@pytest.mark.fresh_home
@pytest.mark.parametrize("flags", [[], ["--locked"]], ids=["newest", "locked"])
def test_a_second_machine_gets_no_copies_either(world, carrier, flags):
    world.run("add", "carrier")
    world.run("export", "-o", "setup.yaml", "--lock")
    first = settings(world)
    world.move_home(world.folder / "second")
    world.run("sync", "setup.yaml", *flags)
    assert settings(world) == first and copies(world) == ["schemastery"]
    assert not world.json("sync", "setup.yaml", *flags).json["changed"]


@pytest.mark.fresh_home
def test_an_update_takes_out_the_copy_that_dsh_plugin_installed(each_pnpm, carrier):
    world = each_pnpm
    name = f"grower-{world.folder.name[-6:].strip('_')}"
    world.registry.publish(bundle(name, dependencies={TOOLS: "*"}))
    assert world.dsh("plugin", "--profile", "web", "add", name).status == 0
    assert copies(world) == ["dsh-tools"]
    world.registry.publish(bundle(name, "1.1.0", dependencies={TOOLS: "*", CORDIS: "*"}))
    assert world.json("update").codes == []
    assert world.version(name) == "1.1.0" and copies(world) == []


@pytest.mark.fresh_home
@pytest.mark.parametrize("wanted", ["^7.7.7", "workspace:^"])
def test_a_copy_that_cannot_be_fetched_does_not_keep_the_plugin_out(each_pnpm, carrier, wanted):
    each_pnpm.github.push("pond/monorepo-child", bundle("monorepo-child", dependencies={TOOLS: wanted}))
    each_pnpm.run("add", "github:pond/monorepo-child")
    assert each_pnpm.states() == {"monorepo-child": "enabled"}
    assert settings(each_pnpm).count(TOOLS) == 1


def test_lint_tells_the_author_of_a_copy_since_dsh_plugin_would_install_it(world, carrier):
    folder = world.local("authored", bundle("authored", dependencies={TOOLS: "*"}))
    assert "host-copy" in world.json("lint", folder, status=1).codes
