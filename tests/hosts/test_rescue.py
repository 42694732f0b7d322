"""rescue with real boots. What it does with each kind of fault is in tests/unit/test_rescue_steps.py."""

import os

import pytest
from support import plugins
from support.plugins import bundle, plain
from support.world import MID, NEW, OLD

THROWS = "export function apply() { throw new Error('boom') }"
EXITS = "export function apply() { process.exit(3) }"
STALE = "import { noSuchName } from '@deepseek-ai/cordis'\nexport function apply() {}"
OVERRIDES = "- id: fine\n  config: {minutes: 5}\n- id: webserver\n  config: {host: 127.0.0.1, port: eighty}\n"


@pytest.mark.parametrize("host", [OLD, MID, NEW])
def test_several_faults_at_once_are_one_change_that_undo_takes_back(world, host):
    broken = {"stale": bundle("stale", code=STALE), "thrower": bundle("thrower", code=THROWS)}
    world.use(host=host).create(OVERRIDES + "- id: [\n", fine=bundle("fine"), **broken)
    plugins.write(world.home, {"cordis.patch.yml": "", "settings.yaml": "pond: [hunter2\n"})
    before = world.files()
    assert world.json("doctor", status=1).result["remedy"] == "dshpm rescue"
    run = world.json("rescue")
    assert (run.result["disabled"], run.result["boots"]) == (["stale", "thrower"], 2) and "hunter2" not in run.text
    assert set(before.values()) - set(world.files().values()) == {b"", before["profiles/web/package.json"]}
    assert "faults-return" in world.json("undo").codes and world.files() == before
    if host == OLD:  # The strictest host confirms the trial's verdict.
        world.run("undo", "2")
        assert world.marks() == ['fine@1.0.0 {"minutes":5}']


def test_a_plugin_that_ends_the_process_is_found_and_a_dry_run_writes_nothing(world):
    world.use(host=OLD).create(a=bundle("a"), exits=bundle("exits", code=EXITS))
    before = world.files()
    run = world.run("rescue", "--dry-run")
    assert "exits is now off" in run.err and "exit code 3" in run.err and "dshpm enable exits" in run.err
    assert "started with the result" in run.out and world.files() == before


def test_a_healthy_profile_is_not_changed_and_a_program_that_holds_its_port_is_named(world):
    port = world.github.server.server_port
    config = f"{{host: 127.0.0.1, port: !!js 'ctx.webStartup.port ?? {port}'}}"
    world.use(host=OLD).create(f"- id: webserver\n  config: {config}\n", fine=bundle("fine"))
    before, run = world.files(), world.json("rescue")
    assert (run.json["changed"], run.result["disabled"], run.result["boots"]) == (False, [], 1)
    assert run.codes == ["port-in-use"] and f"(process {os.getpid()}) is listening on port {port}" in run.out
    assert world.files() == before


def test_a_home_in_which_dsh_has_started_is_healthy_and_keeps_its_api_key(world):
    world.create()
    credentials = world.home / ".credentials.yaml"
    credentials.touch(0o600)
    credentials.write_text("version: 1\nrefs:\n  DEEPSEEK_API_KEY: sk-hunter2hunter2\n")
    world.boot()
    before = world.files()
    assert b"browser-session" in before[".credentials.yaml"]
    assert world.json("doctor", "--boot").codes == []
    assert not world.json("rescue").json["changed"]
    assert world.files() == before


def test_a_dsh_that_cannot_start_a_clean_profile_is_blamed_and_nothing_changes(world):
    world.use(host=MID).create(thrower=bundle("thrower", code=THROWS))
    (world.home / "cordis.patch.yml").unlink()
    assert "the fault is in DSH itself" in world.refuses("host-failed", "rescue")["message"]


def test_credentials_that_others_can_read_become_private_and_are_never_shown(world):
    world.create()
    credentials = plugins.write(world.home, {".credentials.yaml": "POND: hunter2\nEMPTY: ''\n"}) / ".credentials.yaml"
    credentials.chmod(0o644)
    assert "hunter2" not in world.json("rescue", "--diff", "--dsh-version", NEW).text
    assert credentials.read_text().startswith("POND: hunter2\n") and "EMPTY" not in credentials.read_text()
    assert {path.stat().st_mode & 0o777 for path in world.home.glob(".credentials*")} == {0o600}


def test_files_that_cannot_be_repaired_come_back_from_the_history(world):
    world.registry.publish(bundle("rescued-otter"), plain("rescued-heron"))
    world.run("add", "rescued-otter", "rescued-heron")
    good = world.files()
    plugins.write(world.profile, {"package.json": "\0\0\0", "cordis.patch.yml": "\0\0\0"})
    run = world.json("rescue", "--dsh-version", NEW)
    assert run.codes == ["file-replaced", "file-replaced", "cannot-boot"] and run.result["boots"] == 0
    kept = {f"profiles/web/{name}.before-rescue": b"\0\0\0" for name in ("package.json", "cordis.patch.yml")}
    assert world.files() == good | kept


def test_a_copy_of_dshs_own_package_goes_and_the_plugin_that_brought_it_stays(world):
    tools, library = "@deepseek-ai/dsh-tools", "@deepseek-ai/dsh-scope"
    world.registry.publish(plain(library, "0.0.7"), plain(tools, "0.0.7", dependencies={library: "0.0.7"}))
    world.registry.publish(bundle("rescued-carrier", dependencies={tools: "0.0.7"}), bundle("rescued-later"))
    world.dsh("plugin", "--profile", "web", "add", "rescued-carrier")
    before, scope, no_pnpm = world.files(), world.profile / "node_modules/@deepseek-ai", {"DSHPM_PNPM": "absent"}
    assert len(list(scope.iterdir())) == 2
    assert world.json("rescue", env=no_pnpm).result["disabled"] == []
    assert not scope.exists() and world.bundles == ["rescued-carrier"]
    assert "faults-return" in world.json("undo", env=no_pnpm).codes and world.files() == before
    world.run("rescue", "--dsh-version", NEW)
    world.run("add", "rescued-later", env={"CI": "true"})
    assert not scope.exists() and world.json("doctor").codes == []


def test_disable_all_is_safe_mode(world):
    rows = "- insert:\n    - {id: heron, name: heron}\n    - {id: own, name: ./own.mjs}\n"
    world.create(rows, otter=bundle("otter"), heron=plain("heron"))
    (world.profile / "own.mjs").write_text(THROWS)
    before = world.files()
    world.run("disable", status=2)
    world.run("disable", "--all")
    assert world.bundles == [] and world.patch.read_text().count("disabled: true") == 2
    world.run("undo")
    assert world.files() == before
