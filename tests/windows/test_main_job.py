"""The main job with the Windows DSH, in a used home whose path has spaces and Chinese."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from support.plugins import bundle, plain, preset, tgz, write
from support.systems import KILLED, needs_junctions
from support.used_home import SECRETS
from support.world import DSHPM, UsedWorld

NOTES = r"D:\新 笔记\temp\notes.md"
THROWS = "export function apply() { throw new Error('坏了') }\n"
ENDS_ON_REQUEST = """
import { existsSync } from 'node:fs'
export function apply() {
  console.log(`GUEST in ${process.env.DSH_HOME}`)
  setInterval(() => existsSync('please-end') && process.exit(0), 100)
}
"""
# By then the new package is in place, and the change is not yet marked as done.
DIES_BEFORE_THE_RECORD = """
import os, sys

def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("change.json"):
        os.kill(os.getpid(), 9)

sys.addaudithook(hook)
import dsh_pm.__main__
"""


@pytest.fixture
def world(tmp_path, registry, github):
    registry.publish(bundle("win-otter"), bundle("win-otter", "1.1.0"))
    used = UsedWorld(tmp_path / "张 三", tmp_path.parent / "本地 数据", registry, github)
    yield used
    assert used.lost() == []


@pytest.fixture
def second_drive(tmp_path):
    if "SECOND_DRIVE" not in os.environ:
        pytest.skip("SECOND_DRIVE does not name a folder on another drive than the temporary folder")
    with tempfile.TemporaryDirectory(dir=os.environ["SECOND_DRIVE"]) as folder:
        assert Path(folder).drive != tmp_path.drive
        yield Path(folder).resolve()


def test_plugins_are_added_configured_updated_and_removed_and_all_is_undone(world):
    before = world.files()
    write(world.work, {"我的 下载/heron.tgz": tgz(plain("win-heron"))})
    folder = world.local("我的 插件", bundle("win-newt"))

    world.run("add", "win-otter@1.0.0", r".\我的 下载\heron.tgz", f"file:{folder}")
    world.run("config", "set", "win-otter", "notes", NOTES)
    world.run("update", "win-otter", "--latest")
    assert world.marks() == [
        "win-heron@1.0.0 null",
        "win-newt@1.0.0 null",
        r'win-otter@1.1.0 {"notes":"D:\\新 笔记\\temp\\notes.md"}',
    ]

    world.run("remove", "win-otter", "win-heron")
    assert world.states() == {"win-newt": "enabled"}
    assert not (world.profile / "node_modules/win-otter").exists()
    world.run("undo")
    assert world.version("win-otter") == "1.1.0"
    assert world.json("config", "get", "win-otter", "notes").result["value"] == NOTES

    for _ in range(3):
        world.run("undo")
    assert profile_files(world.files()) == profile_files(before)


def profile_files(files):
    """A start of DSH writes elsewhere in the home, and the copy of an archive stays while the history names it."""
    return {
        name: content
        for name, content in files.items()
        if name.startswith("profiles/web/") and "/dshpm-archives/" not in name
    }


def test_pnpm_11_works_through_its_cmd_file(world):
    world.use(pnpm=11)
    before = world.files()
    write(world.work, {"我的 下载 & 100%/heron.tgz": tgz(plain("win-heron"))})
    world.run("add", "win-otter", r".\我的 下载 & 100%\heron.tgz")
    assert world.states() == {"win-otter": "enabled", "win-heron": "enabled"}
    world.run("undo")
    assert profile_files(world.files()) == profile_files(before)


@needs_junctions
def test_a_linked_folder_loads_and_outlives_its_removal(world):
    folder = world.local("我的 插件", bundle("win-newt"))
    world.run("add", folder)
    assert (world.profile / "node_modules/win-newt").samefile(folder)
    assert world.marks() == ["win-newt@1.0.0 null"]
    world.run("remove", "win-newt")
    assert (folder / "index.js").is_file()


def test_force_rewrites_the_git_bash_preset_and_undo_brings_the_edit_back(world, gitbash):
    world.run("preset", "add", gitbash)
    rows = world.home / ".agent-presets/minimal-gitbash/agent.cordis.yml"
    packaged = rows.read_bytes()
    edited = packaged + "# 我改的。\r\n".encode()
    rows.write_bytes(edited)

    world.run("preset", "add", gitbash, "--force")
    assert rows.read_bytes() == packaged
    world.run("undo")
    assert rows.read_bytes() == edited


def test_an_export_sets_up_a_second_home_on_another_drive(world, second_drive):
    world.local("brief", preset("请简短回答。"))
    world.run("add", "win-otter", "--config", f"notes={NOTES}")
    world.run("preset", "add", r".\brief")
    world.run("export", "-o", "我的 配置.yml")
    exported = (world.work / "我的 配置.yml").read_text(encoding="utf-8")
    variables = dict.fromkeys(re.findall(r"\$\{env:(\w+)", exported), SECRETS["mcp token"])

    first_home = world.home
    world.move_home(second_drive / "第二个 家")
    # A set-up file cannot bring a plugin that was copied in by hand.
    shutil.copytree(first_home / "profiles/web/node_modules/used-reader", world.home / "node_modules/used-reader")
    shutil.copy(first_home / "used-reader.json", world.home)
    world.run("sync", "我的 配置.yml", env=variables)
    world.run("sync", "我的 配置.yml", "--check", env=variables)
    assert world.marks() == [r'win-otter@1.1.0 {"notes":"D:\\新 笔记\\temp\\notes.md"}']
    assert "请简短回答。" in (world.home / ".agent-presets/brief/agent.cordis.yml").read_text(encoding="utf-8")
    world.move_home(first_home)


def test_new_code_is_tried_by_default(world):
    del world.env["DSHPM_NO_BOOT"]
    world.registry.publish(bundle("win-thrower", code=THROWS))
    refusal = world.refuses("boot-failed", "add", "win-thrower")
    assert refusal["plugin"] == "win-thrower"
    assert "坏了" in refusal["message"]

    assert world.json("add", "win-otter").result["trial"] == "starts"
    assert world.starts() == 2


def test_try_serves_a_copy_and_leaves_nothing(world):
    world.registry.publish(bundle("win-guest", code=ENDS_ON_REQUEST))
    before = world.files()
    log = world.folder / "try.log"
    with open(log, "wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        command = subprocess.Popen(
            [*DSHPM, "try", "win-guest", "--", "--no-open"], env=world.env, cwd=world.work, **streams
        )
    try:
        port = wait_for(r"dsh web: http://[\d.]+:(\d+)", log, command)
        socket.create_connection(("127.0.0.1", int(port))).close()
        copy = Path(wait_for(r"GUEST in (.+)", log, command))
        assert copy.is_dir()
        started = psutil.Process(command.pid).children(recursive=True)
    finally:
        (world.work / "please-end").touch()
    assert command.wait(120) == 0, log.read_bytes()
    assert psutil.wait_procs(started, timeout=30)[1] == []
    assert not copy.exists()
    assert world.files() == before
    assert world.starts() == 2


def wait_for(pattern, log, command):
    """Return the pattern's group, once the command has written it to the log."""
    deadline = time.monotonic() + 180
    while True:
        text = log.read_text(encoding="utf-8", errors="replace")
        match = re.search(pattern, text)
        if match:
            return match[1]
        assert command.poll() is None and time.monotonic() < deadline, text
        time.sleep(0.2)


def test_rescue_repairs_a_windows_path_and_switches_off_a_plugin_that_throws(world):
    override = '- id: mine\n  config: {folder: "C:\\Users\\张三"}\n'
    world.create(override, mine=bundle("mine"), thrower=bundle("thrower", code=THROWS))
    assert "DSH starts" in world.run("rescue").out
    assert world.states() == {"mine": "enabled", "thrower": "disabled"}
    assert world.json("config", "get", "mine", "folder").result["value"] == r"C:\Users\张三"


def test_after_a_kill_in_an_update_dsh_starts_and_the_next_command_puts_all_back(world):
    world.run("add", "win-otter@1.0.0")
    before = world.files()
    killed = world.execute([sys.executable, "-c", DIES_BEFORE_THE_RECORD, "update", "win-otter", "--latest"])
    assert killed.status == KILLED, killed.text
    assert world.version("win-otter") == "1.1.0"

    world.boot()
    assert "interrupted" in world.json("list").codes
    assert profile_files(world.files()) == profile_files(before)
