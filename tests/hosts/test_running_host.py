"""What dshpm says about a restart, against a DSH that keeps running; and the main job on a real plugin."""

import contextlib
import subprocess
import time

import psutil
import pytest
from support.plugins import bundle, plain, preset
from support.world import HOSTS, NEW, OLD

pytestmark = pytest.mark.used_home

TALKER = """
export function apply(ctx, config) {
  console.log('START NAME ' + JSON.stringify(config ?? null))
  ctx.effect(() => () => console.log('STOP NAME'))
}
"""
PRESET_WATCHER = """
export const inject = ['agentPresets']
export function apply(ctx) {
  const show = async () => console.log('PRESETS ' + (await ctx.agentPresets.list()).map(({ id }) => id).includes('NAME'))
  const timer = setInterval(show, 200)
  ctx.effect(() => () => clearInterval(timer))
}
"""


def talker(make, name, version="1.0.0"):
    return make(name, version, code=TALKER.replace("NAME", f"{name}@{version}"))


@contextlib.contextmanager
def running(world):
    """Yields a check that a change shows in the host exactly if dshpm says that it needs no restart."""
    log, command = world.folder / "host.log", [*HOSTS[world.host], "--profile", "web", "--no-open", "--port", "0"]

    def shows(text, since, seconds):
        deadline = time.monotonic() + seconds
        while text.encode() not in log.read_bytes()[since:] and time.monotonic() < deadline and host.poll() is None:
            time.sleep(0.05)
        return text.encode() in log.read_bytes()[since:]

    def check(command, effect):
        since = log.stat().st_size
        restart = world.json(*command.split()).result["restart"]
        assert shows(effect, since, 1.5 if restart else 30) != restart, (
            command,
            log.read_text(errors="replace", encoding="utf-8"),
        )
        assert host.poll() is None
        return restart

    with open(log, "wb") as sink:
        options = {"env": world.env, "cwd": world.work, "stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink}
        host = psutil.Popen(list(map(str, command)), **options)
    try:
        assert shows("dsh web: http", 0, 120), log.read_text(errors="replace", encoding="utf-8")
        time.sleep(1)
        yield check
    finally:
        with contextlib.suppress(psutil.Error):
            for process in [*host.children(recursive=True), host]:
                process.kill()
        host.wait()


@pytest.mark.slow(OLD)
def test_a_restart_is_asked_for_exactly_when_the_running_host_misses_the_change(each_host):
    world, is_new = each_host, each_host.host == NEW
    world.create(
        first=talker(bundle, "first"),
        watcher=bundle("watcher", code=PRESET_WATCHER.replace("NAME", "brief")),
    )
    world.local("brief", preset())
    for folder, files in {
        "one": talker(plain, "single"),
        "two": talker(plain, "single", "2.0.0"),
        "late": talker(bundle, "late"),
    }.items():
        world.local(folder, files)
    with running(world) as check:
        assert not check("config set first a 1", 'START first@1.0.0 {"a":1}')
        assert not check("add file:one", "START single@1.0.0")
        assert not check("remove single", "STOP single")
        assert check("add file:two", "START single@2.0.0")
        assert check("add file:late", "START late") != is_new
        assert not check("preset add ./brief", "PRESETS true")
        assert not check("preset remove brief", "PRESETS false")
        assert check("disable late", "STOP late") != is_new
        world.run("disable", "hmr")
        time.sleep(1)
        assert check("config set first a 2", 'START first@1.0.0 {"a":2}') == is_new


def test_the_real_preset_comes_and_goes_and_each_time_dsh_starts_and_needs_no_rescue(each_host, gitbash):
    world = each_host
    del world.env["DSHPM_NO_BOOT"]
    world.create(watcher=bundle("watcher", code=PRESET_WATCHER.replace("NAME", "minimal-gitbash")))
    for command in (["add", gitbash], ["add", gitbash, "--force"], ["remove", gitbash], ["undo"]):
        world.run(*command)
        has_it = command[0] != "remove"
        assert (gitbash in world.bundles) == (world.profile / "node_modules" / gitbash).exists() == has_it
        output = world.boot()
        assert output.split("PRESETS ")[-1].startswith(str(has_it).lower()), output

        before, starts = world.files(), world.starts()
        rescue = world.json("rescue")
        assert not rescue.json["changed"] and rescue.codes == [], rescue.text
        assert world.starts() == starts + 1
        assert world.files() == before and world.lost() == []
