"""add, update and sync with plugins whose code does not load."""

import itertools

import pytest
from support.plugins import bundle
from support.profiles import APPLY

NUMBERS = itertools.count()
DROPPED = "import { installSettingsSection } from '@deepseek-ai/dsh-settings'\n" + APPLY


@pytest.fixture
def name():
    return f"loadable-{next(NUMBERS)}"


def messages(run, code):
    return [finding["message"] for finding in run.json["findings"] if finding["code"] == code]


def test_add_takes_the_newest_version_that_loads_and_says_why(world, name):
    world.registry.publish(
        bundle(name, "1.0.0"),
        bundle(name, "1.1.0"),
        bundle(name, "1.2.0", engines={"dsh": ">=9"}),
        bundle(name, "1.3.0", code="export function apply( {}"),
        bundle(name, "1.4.0", code=DROPPED),
    )
    (why,) = messages(world.json("add", name), "held-back")
    assert world.version(name) == "1.1.0" and "1.4.0 does not load" in why and "installSettingsSection" in why
    finding = world.refuses("export-missing", "add", f"{name}@1.4.0")
    assert (finding["file"], finding["line"]) == (f"{name}/index.js", 1) and "--accept-risk" in finding["hint"]


def test_update_passes_over_what_does_not_load_unless_the_risk_is_accepted(world, name):
    other = f"{name}-other"
    world.registry.publish(bundle(name), bundle(other))
    world.run("add", name, other)
    world.registry.publish(bundle(name, "1.1.0", code=DROPPED), bundle(other, "1.1.0"))
    (why,) = messages(world.json("update"), "held-back")
    assert (world.version(name), world.version(other)) == ("1.0.0", "1.1.0") and "installSettingsSection" in why
    assert messages(world.json("update", name, "--accept-risk"), "risk-accepted")
    assert (world.version(name), world.states()[name]) == ("1.1.0", "broken")
    world.run("add", name)
    assert world.version(name) == "1.0.0"


def test_accept_risk_covers_a_fault_that_shows_after_the_build_and_travels_in_a_set_up_file(world, name):
    world.registry.publish(bundle(name, code=DROPPED, scripts={"postinstall": "node -e 0"}))
    world.refuses("export-missing", "add", name, "--allow-build", name)
    world.run("add", name, "--allow-build", name, "--accept-risk")
    text = world.run("export").out
    assert "accept-risk: true" in text
    world.move_home(world.folder / "elsewhere")
    (world.work / "dshpm.yml").write_text(text, encoding="utf-8")
    world.run("sync", "dshpm.yml")
    assert world.version(name) == "1.0.0"


def test_audit_reads_the_code_of_a_plugin_that_is_off(world):
    world.create(otter=bundle("otter", code=DROPPED))
    world.edit_manifest(lambda manifest: manifest["dependencies"].update(otter="1.0.0"))
    world.run("disable", "otter")
    assert world.json("doctor").codes == []
    assert "installSettingsSection" in world.run("audit", "otter", status=1).out


def test_a_warm_doctor_starts_no_program_and_loads_no_parser(world):
    world.create(otter=bundle("otter"), heron=bundle("heron", code="let a: number"))
    first = world.json("doctor", status=1).json
    run = world.json("doctor", "-v", status=1, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = [line for line in run.err.splitlines() if line.startswith("import time:")]
    assert run.json == first and len(imported) == len(run.err.splitlines())
    assert not any("tree_sitter" in line for line in imported)


def test_another_new_plugin_that_may_provide_anything_does_not_hide_a_fault(world, name):
    waits = "export const inject = ['apiProxy']\nexport function apply() {}"
    vague = "export function apply(ctx, config) { if (config?.name) ctx.provide(config.name, {}) }"
    world.registry.publish(bundle(name), bundle(name, "1.1.0", code=waits), bundle(f"{name}-vague", code=vague))
    (why,) = messages(world.json("add", name, f"{name}-vague"), "held-back")
    assert "apiProxy" in why and world.version(name) == "1.0.0"


def test_of_several_plugins_only_the_one_at_fault_is_held_back(world, name):
    sound, waker = f"{name}-sound", f"{name}-waker"
    asleep = f"- insert: [{{id: awake, name: {sound}}}, {{id: asleep, name: not-there, disabled: true}}]\n"
    world.registry.publish(bundle(name), bundle(name, "1.1.0", code=DROPPED))
    world.registry.publish(bundle(sound), bundle(sound, "1.1.0", patch=asleep))
    world.registry.publish(bundle(waker, patch="- id: asleep\n  disabled: false\n"))
    # Alone it loads, so the fault is not one to look for an older version for.
    assert world.json("add", sound, waker, status=1).codes == ["module-missing"]
    (why,) = messages(world.json("add", sound, name), "held-back")
    assert name in why and (world.version(name), world.version(sound)) == ("1.0.0", "1.1.0")
