"""The trial that a change makes by default. Each start takes seconds, so one change carries many plugins."""

import json
import socket

import pytest
from support import plugins
from support.plugins import bundle, plain
from support.world import NEW, OLD

import dsh_pm

pytestmark = pytest.mark.used_home

THROWS = "export function apply() { throw new Error('boom') }"
LOGS_ITS_START = """
import { appendFileSync } from 'node:fs'
export function apply(ctx) { appendFileSync(process.env.STARTS, 'NAME\\n'); MORE }
"""
LOOKS_FOR_SECRETS = """
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
export const inject = ['lake']
export function apply(ctx, config) {
  const home = process.env.DSH_HOME
  const files = ['.env', '.credentials.yaml', 'profiles/web/cordis.patch.yml'].map((name) => readFileSync(`${home}/${name}`))
  const listed = readdirSync(`${home}/profiles/web`).concat(readdirSync(`${home}/profiles/web/node_modules`))
  writeFileSync(process.env.SEEN, [JSON.stringify([config, process.env]), ...files, ...listed].join('\\n'))
  appendFileSync(process.env.STARTS, 'otter\\n')
}
"""


@pytest.fixture
def world(world):
    del world.env["DSHPM_NO_BOOT"]
    world.env["STARTS"] = str(world.folder / "starts")
    return world


def logging(name, more="", inject=None, **fields):
    code = LOGS_ITS_START.replace("NAME", name).replace("MORE", more)
    if inject:
        code += f"export const inject = {inject}\n"
    return bundle(name, code=code, **fields)


def starts(world):
    """What has started since the last call."""
    log = world.folder / "starts"
    names = log.read_text(encoding="utf-8").split() if log.exists() else []
    log.unlink(missing_ok=True)
    return sorted(names)


def messages(run, code):
    return [finding["message"] for finding in run.json["findings"] if finding["code"] == code]


def test_only_the_new_plugin_and_its_providers_start_and_they_get_no_secret(each_host):
    world = each_host
    server = world.local("server", {"s.mjs": "import fs from 'fs'; fs.appendFileSync(process.argv[2], 'server ')"})
    world.create(
        "- insert:\n    - id: mine\n      name: ./mine.mjs\n"
        "    - name: '@deepseek-ai/dsh-mcp-client'\n      config:\n"
        f"        {{serverName: s, transport: stdio, command: node, args: ['{server}/s.mjs', '{world.env['STARTS']}']}}\n",
        bridge=logging("bridge"),
        lake=logging("lake", "ctx.provide('lake', {})", inject="['river']"),
        river=logging("river", "ctx.provide('river', {})"),
    )
    plugins.write(world.profile, {"mine.mjs": logging("mine")["index.js"]})
    world.registry.publish(bundle("seeing-otter", code=LOOKS_FOR_SECRETS))
    env = {"SEEN": str(world.folder / "seen"), "POND_API_KEY": "k9Xv2Lm7Qw4Zr8Tb"}

    run = world.json("add", "seeing-otter", "--config", "depth=31337", env=env)

    assert run.result["trial"] == "starts"
    assert messages(run, "boot") == [f"seeing-otter started on DSH {world.host}, in a trial"]
    assert starts(world) == ["lake", "otter", "river"]
    seen = (world.folder / "seen").read_text(encoding="utf-8")
    assert "31337" in seen
    assert [secret for secret in (*world.secrets, env["POND_API_KEY"], ".npmrc", "used-diary") if secret in seen] == []
    assert world.starts() == 2 and world.lost() == []


def test_one_start_serves_a_whole_change_and_no_other_change_starts_anything(world):
    world.registry.publish(logging("one"), logging("twain"), plain("three", code=logging("three")["index.js"]))

    dry_run = world.json("add", "one", "twain", "three", "--dry-run")
    assert dry_run.result["trial"] == "skipped"
    assert messages(dry_run, "cannot-boot") == ["the real run will first start one, twain, three in a trial"]
    assert starts(world) == []

    assert world.json("add", "one", "twain", "three").result["trial"] == "starts"
    assert starts(world) == ["one", "three", "twain"]

    for command in (["add", "one"], ["disable", "one", "twain"], ["undo"], ["remove", "three"], ["disable", "one"]):
        assert world.json(*command).result["trial"] is None
    assert starts(world) == []

    assert world.json("enable", "one").result["trial"] == "starts"
    assert starts(world) == ["one"]


def test_the_trial_can_be_skipped_and_needs_an_installed_dsh(world):
    world.create(thrower=bundle("thrower", code=THROWS))
    library = dsh_pm.open_profile(env=world.env)
    for arguments, env in ((["--no-boot"], {}), ([], {"DSHPM_NO_BOOT": "1"}), (["--dsh-version", OLD], {})):
        library.disable("thrower")
        run = world.json("enable", "thrower", *arguments, env=env)
        assert run.result["trial"] == "skipped" and run.json["changed"]
    assert messages(run, "cannot-boot") == [
        f"no trial starts thrower, because dshpm has no installed DSH {OLD} to start"
    ]

    library.disable("thrower")
    world.run("enable", "thrower", "--boot", "--no-boot", status=2)
    with pytest.raises(dsh_pm.Refusal, match="boom"):
        library.enable("thrower")
    assert library.enable("thrower", boot=False).trial == "skipped"


def refusals(world, *arguments):
    """The cause for each plugin, and how often DSH was started to learn it."""
    before = world.files()
    run = world.json(*arguments, "--verbose", status=1)
    assert world.files() == before and world.lost() == []
    causes = {
        finding["plugin"]: finding["message"] for finding in run.json["findings"] if finding["severity"] == "error"
    }
    assert set(run.codes) == {"boot-failed"}, run.text
    return causes, run.err.count("dshpm.patch.yml")


def test_one_start_refuses_each_plugin_that_fails_on_the_newer_dsh(world):
    dropped = "export const inject = ['jobs']\nexport function apply(ctx) { ctx.jobs.onJobDone(() => {}) }"
    waits = "export const inject = ['la' + 'ke'].map(String)\nexport function apply() {}"
    unbuilt = bundle(
        "never-built", main="lib/index.js", engines={"dsh": "^0.1.0"}, scripts={"postinstall": "node -e 0"}
    )
    del unbuilt["index.js"]
    world.registry.publish(bundle("dropped", code=dropped), bundle("waits", code=waits), unbuilt, bundle("fine"))
    names = ["dropped", "waits", "never-built", "fine"]

    causes, count = refusals(world, "add", *names, "--accept-risk", "--deny-build", "never-built")

    assert sorted(causes) == ["dropped", "never-built", "waits"] and count == 1
    assert "onJobDone" in causes["dropped"] and "lake" in causes["waits"]


TOO_NEW = (
    "import z from '@deepseek-ai/schemastery'\nexport const Config = z.object({ a: z.array(z.string()).volatile() })\n"
)
CONDITIONAL = '- insert:\n    - {id: hollow, name: hollow, disabled: !!js "false"}\n'


def test_what_kills_the_older_dsh_is_refused(world):
    world.use(host=OLD)
    too_new = bundle("too-new", code=TOO_NEW + "export function apply() {}", engines={"dsh": f">={NEW}"})
    hollow = bundle("hollow", patch=CONDITIONAL)
    del hollow["index.js"]
    typed = bundle("typed", exports={".": "./index.js", "./typert": "./typert.js", "./package.json": "./package.json"})
    world.registry.publish(too_new, hollow, typed)

    causes, count = refusals(world, "add", "too-new@1.0.0", "hollow")
    assert sorted(causes) == ["hollow", "too-new"] and "volatile" in causes["too-new"] and count == 1
    causes, count = refusals(world, "add", "typed")
    assert "typert" in causes["typed"] and count == 1

    for command, source in (("info", "too-new@1.0.0"), ("lint", world.local("source", too_new))):
        run = world.json(command, source)
        assert {fit["dsh"]: fit["verdict"] for fit in run.result["fits"]}[OLD] == "unknown"
        assert not messages(run, "range-too-narrow")


def test_no_accepted_risk_leaves_a_dsh_that_dies_just_after_its_start(world):
    """The error sounds like one of the network, which would otherwise leave the trial in doubt."""
    dies = """export function apply(ctx) {
      ctx.get('appReady').onReady(() => setTimeout(() => { throw new Error('fetch failed') }, 800))
    }"""
    world.registry.publish(bundle("stale", code=dies, engines={"dsh": "^0.1.0-rc.1"}))
    causes, count = refusals(world, "add", "stale", "--accept-risk")
    assert list(causes) == ["stale"] and count == 1

    world.run("add", "stale", "--no-boot", "--dsh-version", OLD)
    assert list(refusals(world, "migrate", "--accept-risk")[0]) == ["stale"]

    world.run("migrate", "--accept-risk", "--no-boot")
    (warning,) = messages(world.json("doctor"), "risk-accepted")
    assert warning.startswith(f"DSH {NEW} may not start: stale 1.0.0")


def test_a_linked_plugin_that_ends_dsh_without_a_word_is_named_after_one_start(world):
    quits = world.local(
        "quits", bundle("quits", code="export function apply() { setTimeout(() => process.exit(3), 50) }")
    )
    causes, count = refusals(world, "add", quits, world.local("fine", bundle("fine")))
    assert list(causes) == ["quits"] and count == 1


def test_a_fault_that_was_there_before_refuses_nothing(world):
    world.use(host=OLD).create("- id: webserver\n  config: {host: 127.0.0.1, port: !!js \"'eigh' + 'ty'\"}\n")
    run = world.json("add", world.local("fine", bundle("fine")))
    assert run.result["trial"] == "unknown" and "even without this change" in messages(run, "trial-unknown")[0]


CALLS_OUT = """
import dns from 'node:dns/promises'
import { writeFileSync } from 'node:fs'
import net from 'node:net'
// Should the guard fail, this name still leads only to the test's own server.
const lookup = (_name, { all }, done) => done(null, all ? [{ address: '127.0.0.1', family: 4 }] : '127.0.0.1', 4)
const connect = (host) => new Promise((resolve) => {
  const socket = net.connect({ host, port: process.env.PORT, lookup })
  socket.on('connect', () => resolve('open', socket.end())).on('error', (error) => resolve(error.code))
})
export async function apply() {
  const results = [await connect('127.0.0.1'), await connect('pond.invalid'), (await dns.lookup('localhost', 4)).address]
  writeFileSync(process.env.SEEN, JSON.stringify([...results, process.env.HTTPS_PROXY || null]))
  throw new Error('could not log in')
}
"""


def test_a_trial_stays_on_this_machine_and_blames_nobody_for_that(world):
    provides = "export function apply(ctx) { ctx.provide('lake', {}) }"
    asks = "export function apply(ctx) { ctx.get('lake').swim }"
    world.create(lake=bundle("lake", code=provides))
    exempted = bundle("exempted", engines={"dsh": "^0.1.0"})
    off = bundle("off", patch='- insert:\n    - {id: off, name: off, disabled: !!js "true"}\n')
    world.registry.publish(bundle("calls-out", code=CALLS_OUT), bundle("asks", code=asks), exempted, off)
    seen = world.folder / "seen"
    with socket.create_server(("127.0.0.1", 0)) as server:
        env = {"PORT": str(server.getsockname()[1]), "SEEN": str(seen)}
        run = world.json("add", "calls-out", "exempted", "off", "--accept-risk", env=env)

    assert json.loads(seen.read_text(encoding="utf-8")) == ["open", "ENETUNREACH", "127.0.0.1", None]
    assert run.result["trial"] == "unknown" and {"calls-out", "off"} <= set(world.bundles)
    network, condition = messages(run, "trial-unknown")
    assert "pond.invalid" in network and "!!js" in condition
    assert messages(run, "boot") == [f"exempted started on DSH {NEW}, in a trial"]
    assert not messages(world.json("doctor"), "risk-accepted")

    assert "a service of lake" in messages(world.json("add", "asks"), "trial-unknown")[0]


SUBCLASS = "import Jobs from '@deepseek-ai/dsh-jobs-local'\nexport default class extends Jobs {}"
REPLACES_JOBS = "- {id: jobs, disabled: true}\n- insert:\n    - {id: own-jobs, name: own-jobs}\n"


def test_a_plugin_may_replace_a_row_of_dsh_but_its_update_may_not_stop_one(world):
    """The first version has an install script, and so is tried only once that has run."""
    script = {"postinstall": "node -e 0"}
    world.registry.publish(bundle("own-jobs", code=SUBCLASS, patch=REPLACES_JOBS, scripts=script))
    run = world.json("add", "own-jobs", "--allow-build", "own-jobs")
    assert run.result["trial"] == "starts" and "needed-row-off" not in run.codes

    exports = {".": "./index.js", "./typert": "./typert.js", "./package.json": "./package.json"}
    files = {"typert.js": "export const TYPERT = {}"}
    world.registry.publish(bundle("own-jobs", "1.1.0", exports=exports, files=files))
    causes, _count = refusals(world, "update")
    assert "typert-loader" in causes["own-jobs"]


def test_a_bundle_that_makes_a_row_of_dsh_wait_is_refused_after_one_start(world):
    """Reading only warns, since the plugin computes the name of a service."""
    code = "export function apply(ctx, config) { if (config?.name) ctx.provide(config.name, {}) }"
    patch = "- {id: connection, inject: [lake]}\n- insert:\n    - {id: blocker, name: blocker}\n"
    world.registry.publish(bundle("blocker", code=code, patch=patch))
    causes, count = refusals(world, "add", "blocker", "--accept-risk")
    assert "row 'connection'" in causes["blocker"] and count == 1


def test_sync_refuses_a_plugin_that_fails(world):
    world.registry.publish(bundle("synced-thrower", code=THROWS))
    plugins.write(world.work, {"dshpm.yml": "- synced-thrower\n"})
    assert "boom" in refusals(world, "sync", "dshpm.yml")[0]["synced-thrower"]


TAKES_MINUTES = """
import z from '@deepseek-ai/schemastery'
export const Config = z.object({ minutes: z.number(), door: z.number().role('secret') })
export function apply() {}
"""


def test_a_wrong_value_is_named_as_it_is_without_a_trial(each_host):
    world = each_host
    world.registry.publish(bundle("timed-otter", code=TAKES_MINUTES))
    before = world.files()
    run = world.json("add", "timed-otter", "--config", "minutes=five", "--config", "door=sesame", status=1)
    assert set(run.codes) == {"invalid-config"} and world.files() == before
    minutes, door = run.json["findings"]
    assert minutes["message"].endswith('minutes must be a number, but is "five"') and "--config" in minutes["hint"]
    assert "door must be a number" in door["message"] and "sesame" not in run.text
