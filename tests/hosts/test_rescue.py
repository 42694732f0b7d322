"""rescue with real starts. What it does with each kind of fault is in tests/unit/test_rescue_steps.py."""

import os
import re

import pytest
from support import plugins
from support.plugins import bundle, plain
from support.systems import needs_modes
from support.world import MID, NEW, OLD

pytestmark = pytest.mark.used_home

THROWS = "export function apply() { throw new Error('boom') }"
EXITS = "export function apply() { process.exit(3) }"
EXITS_IN_THE_REAL_HOME = """
import { existsSync } from 'node:fs'
export function apply() { if (existsSync(`${process.env.DSH_HOME}/profiles/headless`)) process.exit(3) }
"""
STALE = "import { noSuchName } from '@deepseek-ai/cordis'\nexport function apply() {}"
OVERRIDES = "- id: fine\n  config: {minutes: 5}\n- id: webserver\n  config: {host: 127.0.0.1, port: eighty}\n"


@pytest.mark.parametrize("host", [OLD, NEW])
@pytest.mark.slow(NEW)
def test_several_faults_at_once_are_one_change_that_undo_takes_back(world, host):
    broken = {"stale": bundle("stale", code=STALE), "thrower": bundle("thrower", code=THROWS)}
    world.use(host=host).create(OVERRIDES + "- id: [\n", fine=bundle("fine"), **broken)
    plugins.write(world.home, {"cordis.patch.yml": ""})
    before = world.files()
    assert world.json("doctor", status=1).result["remedy"] == "dshpm rescue"
    result = world.json("rescue").result
    assert (result["disabled"], result["witness"], result["verdict"]) == (["stale", "thrower"], "real-start", "starts")
    assert world.lost() == [] and world.marks() == ['fine@1.0.0 {"minutes":5}']
    assert "faults-return" in world.json("undo").codes and world.files() == before


def test_a_plugin_that_ends_the_process_is_found_and_a_dry_run_makes_no_real_start(world):
    world.use(host=OLD).create(a=bundle("a"), exits=bundle("exits", code=EXITS))
    before = world.files()
    run = world.run("rescue", "--dry-run")
    assert "exits is now off" in run.err and "exit code 3" in run.err and "dshpm enable exits" in run.err
    assert "used-reader is now off" not in run.err, run.err
    assert "no real start" in run.out and "DSH starts" not in run.text
    assert world.files() == before and world.starts() == 2


def test_a_fault_that_no_copy_shows_is_searched_for_in_the_real_home(world):
    world.use(host=OLD).create(picky=bundle("picky", code=EXITS_IN_THE_REAL_HOME), fine=bundle("fine"))
    assert world.json("rescue").result["disabled"] == ["picky"] and world.lost() == []
    assert [entry["summary"] for entry in world.json("history").result["changes"]] == ["rescue"]


def test_a_healthy_home_is_not_changed_though_a_plugin_fails_in_every_copy(world):
    before = world.files()
    run = world.run("rescue")
    assert "DSH starts" in run.out and world.starts() == 3
    assert world.files() == before and world.lost() == []


def test_a_program_that_holds_the_users_port_is_named_and_the_healthy_home_is_not_changed(world):
    port = world.github.server.server_port
    config = f"{{host: 127.0.0.1, port: !!js 'ctx.webStartup.port ?? {port}'}}"
    world.use(host=OLD).create(f"- id: webserver\n  config: {config}\n", fine=bundle("fine"))
    before, run = world.files(), world.json("rescue")
    assert (run.json["changed"], run.result["disabled"], run.result["boots"]) == (False, [], 1)
    assert (run.result["witness"], run.result["verdict"], world.starts()) == ("real-start", "starts", 3)
    assert run.codes == ["port-in-use"] and f"(process {os.getpid()}) is listening on port {port}" in run.out
    assert world.files() == before and world.lost() == []


def test_damaged_conversations_and_records_alone_are_moved_aside_and_undo_brings_them_back(world):
    conversations = [f"sessions/{folder}/session-{folder[2]}/session.jsonl.zstd" for folder in ("--a--", "--zoo--")]
    names = [*conversations, "storages/workspace.json"]
    plugins.write(world.use(host=OLD).home, dict.fromkeys(names, bytes(64)))
    before = world.files()
    run = world.run("rescue")
    assert all(name in run.text for name in names) and "DSH starts" in run.out
    # DSH writes its own record anew.
    assert before.keys() - world.files().keys() == set(conversations) and world.lost() == []
    world.run("undo")
    assert world.files() == before


def test_the_env_file_of_the_current_folder_is_named_and_not_edited(each_host):
    text = "HTTPS_PROXY=http://127.0.0.1:9\n"
    env_file = plugins.write(each_host.work, {".env": text}) / ".env"
    finding = each_host.refuses("boot-failed", "rescue")
    assert finding["file"] == str(env_file) and "in a real start" in finding["message"]
    assert env_file.read_text(encoding="utf-8") == text


@pytest.mark.slow(OLD)
def test_only_the_entries_that_dsh_rejects_leave_the_private_files(each_host):
    env_file = each_host.home / ".env"
    credentials = each_host.home / ".credentials.yaml"
    env_file.write_bytes(b"DEEPSEEK_BASE_URL=http://127.0.0.1:9/hunter2\n" + env_file.read_bytes())
    credentials.write_bytes(credentials.read_bytes() + b"POND_KEY: 'hunter2\n")
    before = each_host.files()
    assert "hunter2" not in each_host.run("rescue", "--diff").text and each_host.lost() == []
    each_host.run("undo")
    # A newer DSH leaves a log of each start that fails.
    assert before.items() <= each_host.files().items()


def test_a_login_record_that_dsh_rejects_goes_and_the_api_key_stays(world):
    credentials = world.home / ".credentials.yaml"
    damaged = re.sub(r"secret: .*", "secret: short", credentials.read_text(encoding="utf-8"))
    credentials.write_text(damaged, encoding="utf-8")
    assert world.json("rescue").result["disabled"] == [] and world.secrets[0] in credentials.read_text(encoding="utf-8")
    world.run("undo")
    assert credentials.read_text(encoding="utf-8") == damaged


@pytest.mark.fresh_home
def test_a_dsh_that_cannot_start_a_clean_profile_is_blamed_and_nothing_changes(world):
    world.use(host=MID).create(thrower=bundle("thrower", code=THROWS))
    (world.home / "cordis.patch.yml").unlink()
    before = world.files()
    run = world.json("rescue", status=1)
    assert run.codes == ["host-failed"] and "the fault is in DSH itself" in run.out
    assert before.items() <= world.files().items()


@needs_modes
def test_credentials_that_others_can_read_become_private_only_after_a_real_start(world):
    credentials = world.home / ".credentials.yaml"
    original = credentials.read_text(encoding="utf-8")
    credentials.chmod(0o644)
    world.refuses("cannot-boot", "rescue", "--dsh-version", NEW)
    assert world.json("rescue", "--diff").result["disabled"] == []
    assert credentials.read_text(encoding="utf-8").startswith(original) and credentials.stat().st_mode & 0o777 == 0o600


def test_files_that_cannot_be_repaired_come_back_from_the_history(world):
    world.registry.publish(bundle("rescued-otter"), plain("rescued-heron"))
    world.run("add", "rescued-otter", "rescued-heron")
    good = world.files()
    plugins.write(world.profile, {"package.json": "\0\0\0", "cordis.patch.yml": "\0\0\0"})
    run = world.json("rescue", "--dsh-version", NEW, status=1)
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
    assert "faults-return" in world.json("undo", env=no_pnpm).codes
    # `dsh plugin` moved the hand-copied plugins away. The rescue brought them back, and an undo leaves them there.
    new = ("logs/", "profiles/web/node_modules/used-diary/", "profiles/web/node_modules/used-reader/")
    assert {name: data for name, data in world.files().items() if not name.startswith(new)} == before
    assert world.lost() == []
    world.run("rescue", "--dsh-version", NEW, status=1)
    world.run("add", "rescued-later", env={"CI": "true"})
    assert not scope.exists() and world.json("doctor").codes == []


def test_disable_all_is_safe_mode(world):
    rows = "- insert:\n    - {id: heron, name: heron}\n    - {id: own, name: ./own.mjs}\n"
    world.create(rows, otter=bundle("otter"), heron=plain("heron"))
    (world.profile / "own.mjs").write_text(THROWS, encoding="utf-8")
    before = world.files()
    world.run("disable", status=2)
    world.run("disable", "--all")
    assert world.bundles == [] and world.patch.read_text(encoding="utf-8").count("disabled: true") == 3
    world.run("undo")
    assert world.files() == before
