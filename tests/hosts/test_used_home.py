"""Life in a home that has been used."""

import re

import pytest
from support.plugins import bundle
from support.used_home import SECRETS
from support.world import MID, NEW, OLD

pytestmark = pytest.mark.used_home


@pytest.mark.parametrize("host", [OLD, MID, NEW])
def test_the_used_home_is_healthy_and_a_loss_in_it_is_noticed(world, host):
    world.use(host=host)
    assert world.json("doctor").codes == [] and world.lost() == [] and world.starts() == 2
    assert SECRETS["api key"] in (world.home / ".credentials.yaml").read_text(encoding="utf-8")
    (world.profile / "node_modules/used-diary/memory.db").unlink()
    (world.home / ".env").write_text("", encoding="utf-8")
    world.patch.write_text(world.planted_patch.replace("# Copied from a friend.\n", ""), encoding="utf-8")
    assert len(world.lost()) == 3


@pytest.mark.parametrize(("host", "pnpm", "repair"), [(OLD, 11, ["rescue"]), (NEW, 12, ["doctor", "--fix"])])
@pytest.mark.slow(OLD)
def test_hand_copied_plugins_that_dsh_plugin_moved_away_come_back(world, host, pnpm, repair):
    world.use(host=host, pnpm=pnpm).registry.publish(bundle("newcomer"))
    assert world.dsh("plugin", "--profile", "web", "add", "newcomer").status == 0
    assert not (world.profile / "node_modules/used-diary").exists()
    findings = world.json("doctor", status=1).json["findings"]
    assert {finding["hint"] for finding in findings} == {"Run 'dshpm doctor --fix'."}

    world.run(*repair)
    assert world.lost() == [] and world.json("doctor").codes == []
    assert "USED reader" in world.boot()
    # The profile still loads them, so undo does not take them away again.
    assert "not-restored" in world.json("undo").codes
    assert world.lost() == []


def test_pruning_to_the_profiles_own_export_keeps_hand_copied_plugins(world):
    world.run("export", "-o", "dshpm.yml")
    variables = re.findall(r"\$\{env:(\w+)", (world.work / "dshpm.yml").read_text(encoding="utf-8"))
    world.run("sync", "dshpm.yml", "--prune", env=dict.fromkeys(variables, SECRETS["mcp token"]))
    assert world.lost() == []
