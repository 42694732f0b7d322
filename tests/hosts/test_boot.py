import re
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from support import plugins, used_home
from support.plugins import bundle, preset, under
from support.systems import needs_signals, needs_symlinks
from support.world import DSHPM, MID, NEW, OLD

pytestmark = pytest.mark.used_home

THROWS = "export function apply() { throw new Error('boom') }"
WAITS = "export const inject = ['lake']\nexport function apply() {}"
PROVIDES = "export function apply(ctx) { ctx.provide('lake', {}) }"
STALE_IMPORT = "import { noSuchName } from '@deepseek-ai/cordis'\nexport function apply() {}"
HANGS = """
import { spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
const child = spawn('node', ['-e', 'setTimeout(() => {}, 600_000)'], { detached: true, stdio: 'ignore' })
writeFileSync(`${homedir()}/scribble`, '')
writeFileSync(process.env.PIDS, `${process.pid} ${child.pid}`)
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
export function apply() {}
"""
DIARIST = """
import { execFileSync } from 'node:child_process'
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs'
// It leaves a process that has lost its parent, in a session of its own.
const LEAVES_AN_ORPHAN = `
  const orphan = child_process.spawn('node', ['-e', 'setTimeout(() => {}, 600_000)'], { detached: true, stdio: 'ignore' })
  orphan.unref()
  orphan.pid`
export function apply(ctx, { file, pid }) {
  if (readFileSync(file, 'utf8') !== 'mine') throw new Error('the file did not come along')
  appendFileSync(file, ' and theirs')
  writeFileSync(pid, execFileSync('node', ['-p', LEAVES_AN_ORPHAN]))
  console.log('diarist (v1.0.0): ready')
}
"""
CHECKS_THE_SOCKET = """
export const inject = ['webServer']
export function apply(ctx) {
  const { address } = ctx.webServer.server.address()
  if (address !== '127.0.0.1') throw new Error(`it listens on ${address}`)
}
"""
SHOWS_THE_CREDENTIALS = """
import { readFileSync } from 'node:fs'
const text = readFileSync(`${process.env.DSH_HOME}/.credentials.yaml`, 'utf8')
export function apply() { throw new Error(text.replace(/\\W+/g, ' ')) }
"""
MOUNTS_A_PRESET = """
export const inject = ['agentPresets']
export function apply(ctx) { ctx.get('loader').await().then(() => ctx.agentPresets.standingKeyFor?.('minimal')) }
"""
NEEDS_A_FILE = """
import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
export function apply() { if (!existsSync(`${homedir()}/.config/otter.json`)) throw new Error('not set up') }
"""
DIES_ON_A_TASK = "export function apply(ctx) { ctx.on('agent/created', () => process.exit(9)) }"
KNOCKS_OUT = """
export function apply(ctx) {
  const victim = [...ctx.get('loader').entries()].find((entry) => entry.options.id === 'command-goal')
  ctx.get('loader').await().then(() => victim.fiber.dispose())
}
"""


def boot_findings(world):
    return [each for each in world.json("doctor", "--boot", status=1).json["findings"] if each["code"] == "boot-failed"]


def create(world, **codes):
    world.create(**{name: bundle(name, code=code) for name, code in codes.items()})


def spare_starts(world):
    """Switch the home's own plugins off. One fails in every copy, which costs a start, and each lengthens a search."""
    world.run("disable", *used_home.PLUGINS)


@pytest.mark.parametrize(
    ("host", "names"), [(NEW, ["throws", "waits", "stale"]), (OLD, ["throws", "stale"]), (OLD, ["waits"])]
)
def test_doctor_boot_names_each_plugin_and_its_cause(world, host, names):
    faults = {"throws": (THROWS, "boom"), "waits": (WAITS, "lake"), "stale": (STALE_IMPORT, "noSuchName")}
    create(world.use(host=host), fine=None, **{name: faults[name][0] for name in names})
    before = world.files()
    run = world.json("doctor", "--boot", status=1)
    found = [each for each in run.json["findings"] if each["code"] == "boot-failed"]
    assert sorted(each["plugin"] for each in found) == sorted(names)
    assert all(faults[each["plugin"]][1] in each["message"] for each in found)
    assert "runs the plugins' code" in run.err and "token=" not in run.text and world.files() == before


def test_two_plugins_that_claim_one_service_are_both_named(world):
    create(world, first=PROVIDES, second=PROVIDES)
    spare_starts(world)
    message = boot_findings(world)[0]["message"]
    assert "first" in message and "second" in message and "together" in message


def test_a_change_that_fails_the_trial_is_not_made(world):
    world.registry.publish(
        bundle("thrower", code=THROWS),
        bundle("otter"),
        bundle("rests", dependencies={"otter": "1"}, code="export * from 'otter'"),
    )
    world.refuses("boot-failed", "add", "thrower", "--boot")
    before = world.use(host=OLD).files()
    assert "tried without used-reader" in world.run("add", "rests", "--boot", "--dry-run").err
    assert world.files() == before and world.starts() == 2


@pytest.mark.slow(OLD)
def test_a_plugin_that_misses_a_file_of_the_users_is_not_blamed_and_is_not_passed(each_host):
    """Its error does not name the file."""
    plugins.write(each_host.user, {".config/otter.json": "{}"})
    spare_starts(each_host)
    otter = each_host.local("otter", bundle("otter", code=NEEDS_A_FILE))
    finding = each_host.refuses("trial-unknown", "add", otter, "--boot")
    assert finding["plugin"] is None and "otter.json exists, but is not in the copy" in finding["message"]


def test_doctor_and_bisect_say_when_a_trial_cannot_tell(world):
    run = world.json("doctor", "--boot", status=1)
    assert run.codes == ["trial-unknown"] and "remedy" not in run.result
    world.refuses("trial-unknown", "bisect")


def test_a_time_out_on_a_slow_machine_blames_nobody(world):
    world.refuses("trial-unknown", "disable", "used-clock", "--boot", env={"DSHPM_BOOT_TIMEOUT": "0.1"})


def test_a_plugin_that_must_be_built_is_tried_after_its_build(world):
    world.registry.publish(bundle("built-thrower", code=THROWS, scripts={"postinstall": "node -e 0"}))
    world.create()
    spare_starts(world)
    world.refuses("boot-failed", "add", "built-thrower", "--allow-build", "built-thrower", "--boot")


@pytest.mark.parametrize(("host", "address"), [(OLD, "0.0.0.0"), (NEW, "127.0.0.1")])
def test_a_healthy_profile_passes_and_the_trial_keeps_to_its_copy(world, host, address):
    """Its port is in use. Plugins write, log, leave a daemon, mount a preset, and lie beside the home patch file."""
    notes, pid = world.home / "notes.txt", world.folder / "pid"
    world.use(host=host).create(
        f"- id: webserver\n  config: {{host: {address}, port: {world.github.server.server_port}}}\n"
        f"- id: diarist\n  config: {{file: '{notes}', pid: '{pid}'}}\n",
        spy=bundle("spy", code=CHECKS_THE_SOCKET),
        diarist=bundle("diarist", code=DIARIST),
        mounts=bundle("mounts", code=MOUNTS_A_PRESET),
    )
    rows = "- insert:\n    - id: mine\n      name: ./mine.mjs\n"
    modules = {"mine.mjs": "export * from './more.mjs'", "more.mjs": PROVIDES}
    plugins.write(world.home, {"notes.txt": "mine", **({"cordis.patch.yml": rows, **modules} if host == NEW else {})})
    world.run("disable", "used-reader")
    before = world.files()
    # The newer DSH has put its login record beside the API key, and would die on a stand-in for it.
    assert host == OLD or b"browser-session" in before[".credentials.yaml"]
    run = world.run("doctor", "--boot")
    assert f"{host} started" in run.out and notes.read_text(encoding="utf-8") == "mine"
    codes = re.findall(r"(?m)^\w+\[([\w-]+)\]", run.text)
    assert set(codes) <= {"override-drops-keys"} and world.files() == before
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(pid.read_text(encoding="utf-8"))).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("host", "config", "cause"),
    [
        (OLD, "{host: 127.0.0.1, port: !!js \"'eigh' + 'ty'\"}", "expected number but got eighty"),
        (NEW, "{host: 0.0.0.0, port: 3080}", "wildcard"),
    ],
)
def test_a_bad_address_fails_the_trial_and_is_blamed_before_a_skipped_plugin(world, host, config, cause):
    world.use(host=host).create(f"- id: webserver\n  config: {config}\n", old=bundle("old", engines={"dsh": "0.0.1"}))
    spare_starts(world)
    first = boot_findings(world)[0]
    assert cause in first["message"] and (first["plugin"], first["file"]) == (None, str(world.patch))


def test_the_settings_and_the_shape_of_the_credentials_count_and_no_value_is_shown(world):
    world.use(host=OLD).create(spy=bundle("spy", code=SHOWS_THE_CREDENTIALS))
    credentials = world.home / ".credentials.yaml"
    credentials.write_text("POND_API_KEY: hunter2hunter2\n", encoding="utf-8")
    credentials.chmod(0o600)
    (world.home / "settings.yaml").write_text("a: [hunter2\n", encoding="utf-8")
    findings = world.json("doctor", "--boot", status=1).json["findings"]
    blamed = [finding["file"] for finding in findings if finding["code"] == "boot-failed"]
    assert blamed == [str(world.home / "settings.yaml")]
    assert "POND_API_KEY dshpm stand in" in str(findings) and "hunter2" not in str(findings)
    world.create()
    (world.home / "settings.yaml").unlink()
    credentials.write_text("version: 1\nrefs:\n  POND_API_KEY: hunter2hunter2\n", encoding="utf-8")
    assert [finding["file"] for finding in boot_findings(world)] == [str(credentials)]


@pytest.mark.parametrize(("host", "name"), [(OLD, "headless"), (MID, "headless"), (NEW, "acp"), (NEW, "custom")])
@pytest.mark.fresh_home
@pytest.mark.slow(MID, "custom")
def test_a_profile_with_no_web_app_is_tried_and_runs_no_task(world, host, name):
    world.use(host=host)
    world.run("add", world.local("watcher", bundle("watcher", code=DIES_ON_A_TASK)), "-p", name)
    assert "started" in world.run("doctor", "--boot", "-p", name).out


@pytest.mark.fresh_home
def test_bisect_finds_the_plugin_that_knocks_out_a_row_of_dsh_in_a_headless_profile(world):
    world.create(fine=bundle("fine"), rough=bundle("rough", code=KNOCKS_OUT))
    world.edit_manifest(lambda fields: fields["dsh"]["profile"]["bundles"].__setitem__(1, "@deepseek-ai/dsh-headless"))
    world.profile.rename(world.profile.with_name("headless"))
    assert world.json("bisect", "-p", "headless").result["remedy"] == "dshpm disable rough -p headless"


@pytest.mark.fresh_home
def test_a_row_that_ends_a_clean_profile_too_is_the_fault_of_dsh(world):
    world.use(host=MID).create()
    (world.home / "cordis.patch.yml").unlink()
    found = world.refuses("host-failed", "bisect")
    assert found["hint"].endswith("dshpm disable session-title-llm")


def test_the_all_clear_says_that_no_plugin_was_started(world):
    last = world.run("doctor", "--dsh-version", NEW).out.splitlines()[-1]
    assert last == "No problems found. No plugin was started; to try them on a copy, add --boot."


@pytest.mark.fresh_home
@needs_symlinks
def test_a_trial_writes_through_no_link(world):
    world.use(host=OLD)
    world.registry.publish(bundle("@pond/otter", files=under("presets/brief", preset())))
    world.run("add", "@pond/otter")
    (elsewhere := world.folder / "elsewhere").mkdir()
    for linked in (world.profile / "node_modules", world.home / ".agent-presets"):
        linked.symlink_to(linked.rename(elsewhere / linked.name))
    before = sorted(elsewhere.rglob("*"))
    world.run("remove", "@pond/otter", "--boot", "--dry-run")
    assert len(before) > 6 and sorted(elsewhere.rglob("*")) == before


def test_an_old_fault_hides_no_new_one_and_no_secret_is_printed(world):
    world.use(host=OLD)
    create(world, broken=STALE_IMPORT)
    spare_starts(world)
    leaks = "export function apply() { throw new Error('missing apiKey: \"hunter2hunter2\"') }"
    found = world.refuses("boot-failed", "add", world.local("leaky", bundle("leaky", code=leaks)), "--boot")
    assert found["plugin"] == "leaky" and "hunter2" not in found["message"]


def test_a_profile_that_cannot_be_tried_says_so(world):
    world.create("- insert:\n    - name: '@deepseek-ai/dsh-headless'\n      config: {task: spend money}\n")
    world.refuses("cannot-boot", "doctor", "--boot")
    world.refuses("cannot-boot", "bisect", "--dsh-version", "0.2.1-rc.2")


@pytest.mark.parametrize("ending", ["time-out", pytest.param("ctrl-c", marks=needs_signals)])
def test_every_process_of_a_trial_is_ended(world, ending):
    create(world.use(host=OLD), hangs=HANGS)
    spare_starts(world)
    pids = world.folder / "pids"
    env = {**world.env, "PIDS": str(pids), "DSHPM_BOOT_TIMEOUT": "12" if ending == "time-out" else "600"}
    with subprocess.Popen(
        [*DSHPM, "doctor", "--boot"], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as command:
        while not (pids.exists() and pids.read_text(encoding="utf-8")):
            assert command.poll() is None, command.stdout.read()
            time.sleep(0.1)
        started = [psutil.Process(int(pid)) for pid in pids.read_text(encoding="utf-8").split()]
        if ending == "ctrl-c":
            command.send_signal(signal.SIGINT)
        output = command.communicate(timeout=120)[0]
    assert ("had not finished starting" if ending == "time-out" else "interrupted") in output
    assert [alive for alive in psutil.wait_procs(started, timeout=3)[1] if alive.status() != psutil.STATUS_ZOMBIE] == []
    assert not (world.user / "scribble").exists()


def test_bisect_finds_a_pair_that_fails_only_together(world):
    create(world.use(host=OLD), a=PROVIDES, b=None, c=PROVIDES)
    spare_starts(world)
    result = world.json("bisect").result
    assert result["culprits"] == ["a", "c"]
    world.run(*result["remedy"].split()[1:])
    assert world.json("bisect").result["culprits"] == []
