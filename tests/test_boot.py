import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from support.plugins import bundle, preset, under
from support.world import DSHPM, OLD

THROWS = "export function apply() { throw new Error('boom') }"
WAITS = "export const inject = ['lake']\nexport function apply() {}"
PROVIDES = "export function apply(ctx) { ctx.provide('lake', {}) }"
STALE_IMPORT = "import { noSuchName } from '@deepseek-ai/cordis'\nexport function apply() {}"
HANGS = """
import { spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
const child = spawn('sleep', ['600'], { detached: true, stdio: 'ignore' })
writeFileSync(`${homedir()}/scribble`, '')
writeFileSync(process.env.PIDS, `${process.pid} ${child.pid}`)
for (;;);
export function apply() {}
"""
DIARIST = """
import { execSync } from 'node:child_process'
import { appendFileSync, readFileSync } from 'node:fs'
export function apply(ctx, { file, pid }) {
  if (readFileSync(file, 'utf8') !== 'mine') throw new Error('the file did not come along')
  appendFileSync(file, ' and theirs')
  execSync(`setsid sleep 600 >/dev/null 2>&1 & echo $! >'${pid}'`)
  console.log('diarist (v1.0.0): ready')
}
"""


def create(world, **codes):
    world.create(**{name: bundle(name, code=code) for name, code in codes.items()})


@pytest.mark.parametrize(
    ("code", "cause"),
    [(THROWS, "boom"), (WAITS, "lake"), (STALE_IMPORT, "noSuchName")],
    ids=["throws", "waits", "import"],
)
def test_doctor_boot_names_the_plugin_and_the_cause(each_host, code, cause):
    create(each_host, fine=None, faulty=code)
    before = each_host.files()
    run = each_host.json("doctor", "--boot", status=1)
    (finding,) = run.json["findings"]
    assert (finding["code"], finding["plugin"]) == ("boot-failed", "faulty") and cause in finding["message"]
    assert "runs the plugins' code" in run.err and "token=" not in run.text and each_host.files() == before


def test_two_plugins_that_claim_one_service_are_both_named(each_host):
    create(each_host, first=PROVIDES, second=PROVIDES)
    message = each_host.json("doctor", "--boot", status=1).json["findings"][0]["message"]
    assert "first" in message and "second" in message and "together" in message


def test_a_change_that_fails_the_trial_is_not_made(each_host):
    world = each_host
    world.registry.publish(
        bundle("thrower", code=THROWS),
        bundle("otter"),
        bundle("rests", dependencies={"otter": "1"}, code="export * from 'otter'"),
    )
    world.refuses("boot-failed", "add", "thrower", "--boot")
    assert "started with the result" in world.run("add", "rests", "--boot", "--dry-run").out
    assert not world.home.exists()


def test_a_plugin_that_must_be_built_is_tried_after_its_build(world):
    world.registry.publish(bundle("built-thrower", code=THROWS, scripts={"postinstall": "node -e 0"}))
    world.create()
    world.refuses("boot-failed", "add", "built-thrower", "--allow-build", "built-thrower", "--boot")


def test_a_fixed_port_that_is_in_use_does_not_fail_the_trial(world):
    world.create(f"- id: webserver\n  config: {{host: 127.0.0.1, port: {world.github.server.server_port}}}\n")
    assert "started" in world.run("doctor", "--boot").out


@pytest.mark.parametrize("linked", ["profiles/web/node_modules", "profiles/web/node_modules/@pond", ".agent-presets"])
def test_a_trial_writes_through_no_link(world, linked):
    world.use(host=OLD)
    world.registry.publish(bundle("@pond/otter", files=under("presets/brief", preset())))
    world.run("add", "@pond/otter")
    elsewhere = (world.home / linked).rename(world.folder / "elsewhere")
    (world.home / linked).symlink_to(elsewhere)
    before = sorted(elsewhere.rglob("*"))
    world.run("remove", "@pond/otter", "--boot", "--dry-run")
    assert len(before) > 2 and sorted(elsewhere.rglob("*")) == before


def test_a_trial_keeps_to_its_copy_leaves_no_daemon_and_lets_a_plugin_log(world):
    notes, pid = world.home / "notes.txt", world.folder / "pid"
    world.create(
        f"- id: diarist\n  config: {{file: '{notes}', pid: '{pid}'}}\n", diarist=bundle("diarist", code=DIARIST)
    )
    notes.write_text("mine")
    assert "started" in world.run("doctor", "--boot").out and notes.read_text() == "mine"
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(pid.read_text())).status() == psutil.STATUS_ZOMBIE


def test_an_old_fault_hides_no_new_one_and_no_secret_is_printed(world):
    world.use(host=OLD)
    create(world, broken=STALE_IMPORT)
    leaks = "export function apply() { throw new Error('bad apiKey: \"hunter2hunter2\"') }"
    found = world.refuses("boot-failed", "add", world.local("leaky", bundle("leaky", code=leaks)), "--boot")
    assert found["plugin"] == "leaky" and "hunter2" not in found["message"] and "credentials" in found["hint"]


def test_a_profile_kind_that_cannot_be_tried_says_so(world):
    world.refuses("cannot-boot", "doctor", "--boot", "-p", "headless")
    world.refuses("cannot-boot", "bisect", "--dsh-version", "0.2.1-rc.2")


@pytest.mark.parametrize("ending", ["time-out", "ctrl-c"])
def test_every_process_of_a_trial_is_ended(world, ending):
    world.run("doctor", "--boot")
    create(world, hangs=HANGS)
    pids = world.folder / "pids"
    env = {**world.env, "PIDS": str(pids), "DSHPM_BOOT_TIMEOUT": "12" if ending == "time-out" else "600"}
    with subprocess.Popen(
        [*DSHPM, "doctor", "--boot"], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as command:
        while not (pids.exists() and pids.read_text()):
            assert command.poll() is None, command.stdout.read()
            time.sleep(0.1)
        started = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
        if ending == "ctrl-c":
            command.send_signal(signal.SIGINT)
        output = command.communicate(timeout=120)[0]
    assert ("neither up nor dead" if ending == "time-out" else "interrupted") in output
    assert [alive for alive in psutil.wait_procs(started, timeout=3)[1] if alive.status() != psutil.STATUS_ZOMBIE] == []
    assert not (world.user / "scribble").exists()


def test_bisect_finds_one_culprit_among_sixteen_in_about_log_n_boots(world):
    create(world, lake=PROVIDES, duck=WAITS, **{f"p{n}": THROWS if n == 9 else None for n in range(14)})
    before = world.files()
    result = world.json("bisect").result
    assert (result["culprits"], result["remedy"]) == (["p9"], "dshpm disable p9") and result["boots"] <= 8
    assert world.files() == before


def test_bisect_finds_a_pair_that_fails_only_together(each_host):
    create(each_host, a=PROVIDES, b=None, c=PROVIDES)
    result = each_host.json("bisect").result
    assert result["culprits"] == ["a", "c"]
    each_host.run(*result["remedy"].split()[1:])
    assert each_host.json("bisect").result["culprits"] == []


def test_bisect_blames_the_plugin_that_throws_and_not_the_one_that_it_waited_for(world):
    create(world, duck=WAITS.replace("{}", "{ throw new Error('boom') }"), lake=PROVIDES)
    assert world.json("bisect").result["remedy"] == "dshpm disable duck"
