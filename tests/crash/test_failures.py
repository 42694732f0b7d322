import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support.plugins import bundle, plain, write
from support.systems import needs_sh, needs_signals, needs_symlinks
from support.world import DSHPM, OLD


@pytest.fixture
def installed(world):
    world.registry.publish(bundle("otter"), bundle("two"), bundle("two", "2.0.0"), plain("@pond/heron"))
    world.use(host=OLD).run("add", "two@1.0.0", "@pond/heron")
    return world


def wait_for(file):
    deadline = time.monotonic() + 60
    while not (file.exists() and file.read_text(encoding="utf-8").strip()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return psutil.Process(int(file.read_text(encoding="utf-8")))


@pytest.mark.parametrize("command", ["add otter", "add two@2", "remove two heron"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_pnpm_that_fails_before_or_after_its_work(installed, command, when):
    installed.wrap_pnpm(**{when: "echo 'ERR_PNPM_BOOM it broke'; exit 1"})
    assert "it broke" in installed.refuses("pnpm-failed", *command.split())["message"]
    assert len(installed.json("history").result["changes"]) == 1


@pytest.mark.used_home
def test_pnpm_that_deletes_half_a_package_and_fails_with_eperm(installed):
    installed.wrap_pnpm(
        after="rm node_modules/two/index.js; : > _tmp_678_0b15f688; echo 'EPERM: operation not permitted, unlink'; exit 1"
    )
    assert "Quit DSH" in installed.refuses("files-in-use", "add", "two@2")["hint"]
    assert installed.marks() == ["@pond/heron@1.0.0 null", "two@1.0.0 null"]


def test_damage_to_a_package_that_the_change_did_not_touch_is_mended(installed):
    once = installed.folder / "once"
    installed.wrap_pnpm(
        before=f"[ -e {once} ] || {{ touch {once}; rm node_modules/two/index.js; echo EPERM; exit 1; }}"
    )
    installed.refuses("files-in-use", "add", "otter")


def test_pnpm_that_reports_success_and_does_nothing(installed):
    installed.wrap_pnpm(before="exit 0")
    installed.refuses("pnpm-failed", "add", "otter")


def test_a_failed_first_change_leaves_no_profile(world):
    world.registry.publish(bundle("otter"))
    world.wrap_pnpm(after="exit 1")
    world.refuses("pnpm-failed", "add", "otter")
    assert not world.profile.exists()


def test_a_hand_edit_during_the_change_is_not_overwritten(installed):
    installed.wrap_pnpm(after="printf -- '- id: timer\\n  disabled: false\\n' >> cordis.patch.yml")
    before = installed.patch.read_text(encoding="utf-8")
    assert installed.json("remove", "heron", status=1).codes == ["edited-meanwhile"]
    assert installed.patch.read_text(encoding="utf-8") == before + "- id: timer\n  disabled: false\n"
    assert installed.states() == {"two": "enabled", "@pond/heron": "enabled"}


@needs_signals
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_while_pnpm_runs(installed, name):
    ending = signal.Signals[name]
    before, pid = installed.files(), installed.folder / "pid"
    installed.wrap_pnpm(
        after=f"echo $$ > {pid}; sleep {2 if ending == signal.SIGKILL else 600}; touch node_modules/two/late"
    )
    with subprocess.Popen([*DSHPM, "add", "two@2"], env=installed.env, stderr=subprocess.DEVNULL) as command:
        pnpm = wait_for(pid)
        command.send_signal(ending)
    if ending == signal.SIGKILL:
        assert "Waiting for a pnpm that is still running" in installed.run("list").err
    assert not pnpm.is_running() or pnpm.status() == psutil.STATUS_ZOMBIE
    assert installed.files() == before


@pytest.mark.used_home
def test_what_dsh_plugin_adds_after_a_kill_survives_the_revert(installed):
    installed.wrap_pnpm(after="kill -9 $PPID")
    installed.run("add", "two@2", status=-9)
    assert installed.dsh("plugin", "--profile", "web", "add", "otter").status == 0
    installed.wrap_pnpm()
    assert installed.json("list", "--dsh-version", OLD).codes == ["interrupted"]
    assert installed.marks() == ["@pond/heron@1.0.0 null", "otter@1.0.0 null", "two@1.0.0 null"]


def test_a_dry_run_after_a_kill_warns_and_writes_nothing(installed):
    installed.wrap_pnpm(after="kill -9 $PPID")
    installed.run("add", "otter", status=-9)
    halfway = installed.files()
    assert "interrupted" in installed.json("disable", "two", "--dry-run").codes and installed.files() == halfway


def test_a_registry_that_stalls(each_pnpm):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        each_pnpm.set_registry(f"http://127.0.0.1:{silent.getsockname()[1]}/")
        each_pnpm.env.update(pnpm_config_fetch_timeout="500", pnpm_config_fetch_retries="0")
        each_pnpm.refuses("network", "add", "otter")


def test_a_registry_that_dies_between_the_inspection_and_the_install(installed):
    installed.wrap_pnpm(before="export pnpm_config_registry=http://127.0.0.1:9/ pnpm_config_fetch_retries=0")
    installed.refuses("network", "add", "otter")


def test_a_pnpm_whose_pid_was_never_recorded_is_waited_for(installed):
    before = installed.files()
    installed.wrap_pnpm(before="sleep 0.5; rm -r .plugin-manager; kill -9 $PPID; sleep 2")
    installed.run("add", "otter", status=-9)
    assert "Waiting for a pnpm" in installed.run("list").err
    assert installed.files() == before


def in_own_mounts(world, script):
    if (
        not shutil.which("unshare")
        or world.execute(["unshare", "-rm", "mount", "-t", "tmpfs", "none", world.bin]).status
    ):
        pytest.skip("this machine does not let a test mount a file system of its own")
    world.script("dshpm", f'exec "{sys.executable}" -m dsh_pm "$@"')
    return world.execute(["unshare", "-rm", "sh", "-c", script])


def test_a_disk_that_is_full_at_any_point(installed):
    """A real file system with a little more room each time, until the change fits."""
    shutil.copytree(installed.home, installed.work / "start", symlinks=True)
    run = in_own_mounts(
        installed,
        """
        mount -t tmpfs -o size=1m none "$DSH_HOME" && cp -a start/. "$DSH_HOME"
        for room in $(seq 0 8 400); do
          cat /dev/zero > "$DSH_HOME/filler" 2>/dev/null; truncate -s "-${room}K" "$DSH_HOME/filler"
          dshpm add otter two@2 2>&1 && exit
          diff -r start/profiles "$DSH_HOME/profiles" || exit 9
        done; exit 8
        """,
    )
    assert run.status == 0 and run.out.count("error[disk-full]") > 3 and "Traceback" not in run.out, run.text


@pytest.mark.fresh_home
def test_a_disk_that_is_full_at_any_point_of_a_restore(world):
    world.create(mine=bundle("mine", files={"model.bin": os.urandom(100_000)}))
    world.run("config", "set", "mine", "a", "1")
    write(world.profile, {"node_modules/mine/memory.db": os.urandom(50_000)})
    (world.profile / "node_modules/mine/model.bin").unlink()
    shutil.copytree(world.home, world.work / "start", symlinks=True)
    run = in_own_mounts(
        world,
        """
        mount -t tmpfs -o size=1m none "$DSH_HOME" && cp -a start/. "$DSH_HOME"
        for room in $(seq 0 24 600); do
          cat /dev/zero > "$DSH_HOME/filler" 2>/dev/null; truncate -s "-${room}K" "$DSH_HOME/filler"
          dshpm restore 2>&1 && exit
          diff -r start/profiles "$DSH_HOME/profiles" || exit 9
        done; exit 8
        """,
    )
    assert run.status == 0 and run.out.count("error[") == run.out.count("error[disk-full]") > 3, run.text


@pytest.mark.fresh_home
def test_an_old_history_on_a_read_only_disk_can_be_read(world):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/released/67df947/home", world.home)
    shutil.rmtree(world.home / ".dshpm/profiles/web/history/6")
    run = in_own_mounts(
        world,
        'mount --bind "$DSH_HOME" "$DSH_HOME" && mount -o remount,ro,bind "$DSH_HOME" '
        "&& dshpm history 4 && dshpm undo 4 --dry-run && dshpm undo -p spare --dry-run",
    )
    assert run.status == 0 and "undoes change 4: restore 2" in run.out, run.text


def test_a_read_only_folder(installed):
    run = in_own_mounts(
        installed,
        'mount --bind "$DSH_HOME" "$DSH_HOME" && mount -o remount,ro,bind "$DSH_HOME" && dshpm list && dshpm add otter',
    )
    assert run.status == 1 and "Read-only file system" in run.err and "error[read-only]" in run.err


@pytest.mark.parametrize(
    ("file", "text", "line"), [("cordis.patch.yml", "- id: a\n  b: [\n", 3), ("package.json", '{\n  "a": 1,\n}', 3)]
)
def test_a_broken_patch_file_or_manifest_gets_its_line(installed, file, text, line):
    write(installed.profile, {file: text})
    finding = installed.refuses("unreadable", "add", "otter")
    assert (finding["file"], finding["line"]) == (str(installed.profile / file), line)


@needs_symlinks
def test_a_patch_file_that_is_a_link_stays_one_and_keeps_its_mode(installed):
    real = installed.patch.rename(installed.work / "dotfile.yml")
    real.chmod(0o640)
    installed.patch.symlink_to(real)
    installed.run("disable", "heron")
    assert (
        installed.patch.is_symlink()
        and "disabled" in real.read_text(encoding="utf-8")
        and os.stat(real).st_mode & 0o777 == 0o640
    )


@pytest.mark.used_home
def test_plugins_that_pnpm_damages_and_cannot_install_again_are_switched_off(installed):
    installed.wrap_pnpm(before="rm -f node_modules/two/index.js node_modules/@pond/heron/index.js; exit 1")
    assert "revert-failed" not in installed.json("add", "otter", status=1).codes
    assert installed.marks() == []
    installed.wrap_pnpm()
    installed.run("add", "two", "--force")
    installed.run("enable", "two")
    assert installed.states()["two"] == "enabled"


@pytest.mark.parametrize(("pnpm", "cache"), [(11, "read-only"), (12, "read-only"), (12, "in the workspace")])
@pytest.mark.slow("11")
@needs_sh
def test_a_dry_run_writes_only_the_temp_folder(world, pnpm, cache):
    """DSH's agent runs so: its home, dshpm's cache and pnpm's store are all read-only."""
    world.use(pnpm=pnpm)
    world.registry.publish(bundle("boxed-first"), bundle("boxed-second"), bundle("boxed-third"))
    del world.env["XDG_DATA_HOME"], world.env["XDG_CACHE_HOME"]
    world.run("add", "boxed-first", "boxed-second")
    world.registry.publish(bundle("boxed-first", "1.1.0"))
    warm_cache = world.env.pop("DSHPM_CACHE_DIR")
    temp = world.work / "temp"
    temp.mkdir()
    world.env["TMPDIR"] = str(temp)
    if cache == "in the workspace":
        world.env["DSHPM_CACHE_DIR"] = str(world.work / "cache")
    else:  # With an empty one, each command would measure DSH.
        shutil.copytree(warm_cache, world.user / ".cache/dsh-pm", ignore=shutil.ignore_patterns("scratch", "dshpm-*"))
    lines = []
    for folder in ('"$DSH_HOME"', '"$HOME"'):
        lines.append(f"mount --bind {folder} {folder} && mount -o remount,ro,bind {folder}")
    if cache == "read-only":
        lines.append('DSHPM_CACHE_DIR="$HOME/empty" dshpm add boxed-third --dry-run --strict')
    for command in ("add boxed-third", "update", "remove boxed-second", "undo", "restore"):
        lines.append(f"dshpm {command} --dry-run --strict")
    run = in_own_mounts(world, " && ".join([*lines, "dshpm list", "dshpm doctor"]))
    assert run.status == 0 and "+ boxed-third 1.0.0" in run.out and "boxed-first 1.1.0" in run.out, run.text
    assert not list(temp.glob("dshpm-*"))
