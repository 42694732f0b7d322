"""A real MCP server on the official SDK, reached by each real DSH."""

import json
import os
import subprocess
import sys
import time

import environment
import psutil
import pytest
from support.plugins import write
from support.systems import needs_oldest_dsh
from support.world import MID, NEW, OLD

SERVER = [
    environment.node(),
    environment.ROOT / "tests/support/mcp_server.mjs",
    environment.TOOLS / "older-host/node_modules",
]
TOKEN = "hunter2-for-the-pond"
TEXT = '`${1 + 1}` \\n "笔记" $HOME; \''
WATCHER = """export const inject = ["tools"];
export function apply(ctx) {
  const timer = setInterval(() => {
    if (!ctx.tools.get("mcp__near__feed") || !ctx.tools.get("mcp__far__feed")) return;
    console.log("Both servers have tools");
    clearInterval(timer);
  }, 50);
}
"""


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    command = [*SERVER, "http", tmp_path_factory.mktemp("mcp") / "log", TOKEN]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
        finally:
            server.kill()


def mcp(world, *words, **options):
    return world.run("mcp", words[0], "--json", *words[1:], **options)


def calls(log):
    return [json.loads(line) for line in log.read_text("utf-8").splitlines()]


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("host", [OLD, MID, NEW])
@pytest.mark.used_home
@needs_oldest_dsh
def test_dsh_starts_with_the_tools_of_added_and_imported_servers(world, far, host):
    log = world.folder / "calls.log"
    world.use(host=host).create("- insert: [{id: watcher, name: ./watcher.mjs}]\n")
    write(world.profile, {"watcher.mjs": WATCHER})
    write(world.home, {".env": f"FAR_TOKEN={TOKEN}\n"})
    words = [*SERVER, "stdio", log, "--json", TEXT + "${env:POND_TOKEN}" + TEXT]
    added = mcp(world, "add", "near", "--env", "POND_TOKEN", "--env", "UNSET_TOKEN", "--cwd", ".", "--", *words)
    assert added.codes == ["mcp-variable-unset"] * 2
    servers = {"far": {"url": far, "headers": {"Authorization": "Bearer ${FAR_TOKEN}"}}, "gone": {"command": "absent"}}
    imported = mcp(world, "import", "-", stdin=None, input=json.dumps({"mcpServers": servers}).encode())
    assert imported.codes == ["mcp-command-missing"] and TOKEN not in world.patch.read_text("utf-8")

    world.env["POND_TOKEN"] = TOKEN
    world.boot(until="Both servers have tools")
    call = calls(log)[-1]
    assert call["args"] == ["--json", TEXT + TOKEN + TEXT] and os.path.samefile(call["cwd"], world.work)
    assert (call["env"]["POND_TOKEN"], call["env"]["UNSET_TOKEN"]) == (TOKEN, "")

    before = world.files()
    tested = mcp(world, "test", "near")
    assert tested.result["tools"] == [
        {"name": "mcp__near__count", "description": "Counts with ***"},
        {"name": "mcp__near__feed", "description": "Feeds the otters"},
    ]
    again = calls(log)[-1]
    assert again["pid"] != call["pid"] and again["args"] == call["args"] and not is_running(again["pid"])
    assert world.files() == before


@pytest.mark.parametrize("host", [OLD, NEW], ids=["sdk1", "sdk2"])
@needs_oldest_dsh
def test_a_failed_test_says_why_and_leaves_no_process(world, far, host):
    pids = world.folder / "pids"
    stuck = f"""const child = require("child_process").spawn(process.execPath, ["-e", "setInterval(() => 0, 1e3)"],
        {{detached: true}}); require("fs").appendFileSync({json.dumps(str(pids))}, process.pid + " " + child.pid + " ");
        console.error("Please log in"); process.on("SIGTERM", () => 0)"""
    servers = {
        "far": {"url": far, "headers": {"Authorization": "Bearer ${FAR_TOKEN}"}},
        "gone": {"command": "absent"},
        "dies": {"command": "node", "args": ["-e", "console.error('Bad', process.env.A); process.exit(3)"]},
        "stuck": {"command": "node", "args": ["-e", stuck]},
    }
    servers["dies"]["env"] = {"A": "${FAR_TOKEN}"}
    write(world.use(host=host).work, {"servers.json": json.dumps({"servers": servers})})
    mcp(world, "import", "servers.json")
    for name, flags, words in [
        ("far", [], "HTTP 401"),
        ("gone", [], "could not be started"),
        ("dies", [], "exit status 3\nBad ***"),
        ("stuck", ["--timeout", "3"], "within 3 s\nPlease log in"),
    ]:
        found = world.refuses("mcp-failed", "mcp", "test", name, *flags, env={"FAR_TOKEN": "hunter3-is-wrong"})
        assert words in found["message"] and "hunter" not in found["message"]
    assert [is_running(int(pid)) for pid in pids.read_text(encoding="utf-8").split()] == [False, False]
    write(world.home, {".env": f"FAR_TOKEN={TOKEN}\n"})
    assert "far works, and has 2 tools" in world.run("mcp", "test", "far").out


@pytest.mark.skipif(os.name == "nt", reason="it relies on POSIX signals")
def test_a_killed_test_ends_its_server(world):
    pid_file = world.folder / "pid"
    stuck = f"""process.on("SIGTERM", () => 0); setInterval(() => 0, 1e3);
        require("fs").writeFileSync({json.dumps(str(pid_file))}, String(process.pid))"""
    mcp(world.use(host=NEW), "add", "stuck", "--", "node", "-e", stuck)
    command = [sys.executable, "-m", "dsh_pm", "mcp", "test", "stuck", "--timeout", "600"]
    with subprocess.Popen(command, env=world.env, cwd=world.work) as testing:
        try:
            wait_until(lambda: pid_file.exists() and pid_file.read_text(encoding="utf-8"))
            started = psutil.Process(testing.pid).children(recursive=True)
        finally:
            testing.kill()
    assert int(pid_file.read_text(encoding="utf-8")) in [process.pid for process in started]
    wait_until(lambda: not any(is_running(process.pid) for process in started))


def wait_until(is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_dry_run_the_list_and_a_forgotten_separator(world):
    words = ["add", "far", "--url", "https://pond.example/mcp?key=hunter2222", "-H", "X-Api-Key: hunter3333"]
    preview = world.run("mcp", *words, "--dry-run")
    assert "serverName: far" in preview.out and "hunter" not in preview.text and not world.home.exists()
    server = {"name": "far", "transport": "streamable-http", "target": "https://pond.example/mcp?key=***"}
    assert mcp(world, *words).result["servers"] == [server | {"enabled": True, "id": "mcp-far", "source": "profile"}]
    assert world.run("mcp", "list").out.split()[-5:] == ["far", "enabled", "profile", *list(server.values())[1:]]
    assert "write -- before" in world.run("mcp", "add", "a", "npx", "-y", "a", status=2).err
