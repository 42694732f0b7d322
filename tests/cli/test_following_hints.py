"""The hints whose commands install or remove a package. tests/unit/test_hints.py follows the others."""

import pytest
from support import hints
from support.plugins import bundle, plain


@pytest.fixture(scope="module", autouse=True)
def published(registry):
    registry.publish(plain("hint-heron"), bundle("hint-peer", peerDependencies={"@deepseek-ai/cordis": "*"}))


def runner(world, dsh):
    return lambda words: world.json(*words, "--dsh-version", dsh, status=None).json


@pytest.mark.parametrize("case", hints.WITH_PNPM, ids=str)
def test_the_command_in_a_hint_ends_its_finding(world, case):
    hints.follow(case, world.home, runner(world, case.dsh))


def test_a_linked_plugin_that_dsh_lends_nothing_to_works_as_a_copy(world):
    folder = world.local("my otter", bundle("otter", code="export function apply() {}\n"))
    world.run("add", f"link:{folder}", "--dsh-version", hints.OLD, "-p", hints.PROFILE)
    (folder / "index.js").write_text("import '@deepseek-ai/dsh-tools'\nexport function apply() {}\n", encoding="utf-8")
    hints.follow_in_profile(hints.LINKED, world.home, runner(world, hints.OLD))
