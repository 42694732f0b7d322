"""Life in a home that has been used."""

import pytest
from support.used_home import SECRETS
from support.world import MID, NEW, OLD

pytestmark = pytest.mark.used_home


@pytest.mark.parametrize("host", [OLD, MID, NEW])
def test_the_used_home_is_healthy_and_a_loss_in_it_is_noticed(world, host):
    world.use(host=host)
    assert world.json("doctor").codes == [] and world.lost() == [] and world.starts() == 2
    assert SECRETS["api key"] in (world.home / ".credentials.yaml").read_text()
    (world.profile / "node_modules/used-diary/memory.db").unlink()
    (world.home / ".env").write_text("")
    world.patch.write_text(world.planted_patch.replace("# Copied from a friend.\n", ""), encoding="utf-8")
    assert len(world.lost()) == 3
