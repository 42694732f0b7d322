"""Kills all through a migration that updates one plugin, switches one off and converts a preset."""

import shutil

import pytest
from support.plugins import bundle, preset, under, write
from support.systems import KILLED, copy_with_links
from support.world import FAULTY, NEW, OLD

from dsh_pm.profile.layout import Layout
from dsh_pm.system import context
from dsh_pm.transaction import apply

pytestmark = pytest.mark.used_home

OLD_ONLY = "import { installSettingsSection } from '@deepseek-ai/dsh-settings'\nexport function apply() {}\n"
MIGRATE = ["migrate", "--dsh-version", NEW]
STRIDE = 6
"""test_kills.py kills the same transaction at every step. Set this to 1 to do that here too."""


def test_after_a_kill_the_profile_is_the_old_one_or_the_new_one(world, registry):
    registry.publish(bundle("migrant", code=OLD_ONLY), bundle("migrant", "2.0.0"))
    world.create(stuck=bundle("stuck", code=OLD_ONLY))
    world.run("add", "migrant@1.0.0", "--dsh-version", OLD)
    write(world.home, under(".agent-presets/brief", preset()))
    copy_with_links(world.home, start := world.folder / "start")
    before = world.files()
    steps = int(world.execute([*FAULTY, "kill", 0, *MIGRATE]).err.split()[-1])
    after, ends = world.files(), []
    assert (
        world.version("migrant") == "2.0.0"
        and world.bundles == ["migrant"]
        and "brief" in world.patch.read_text(encoding="utf-8")
    )
    for step in [*range(1, steps, STRIDE), steps]:
        shutil.rmtree(world.home)
        copy_with_links(start, world.home)
        assert world.execute([*FAULTY, "kill", step, *MIGRATE]).status == KILLED
        with context.use(context.Context(world.env)):  # What the next command does first.
            apply.recover(Layout(world.home, "web"), wait=False)
        assert world.files() in (before, after), step
        ends.append(world.files() == after)
    assert ends == sorted(ends) and ends.count(False) > 5 and ends[-1]
    world.use(host=OLD).run("undo")
    assert world.files() == before and world.lost() == []
