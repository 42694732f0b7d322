"""try, on the real hosts."""

import contextlib
import http.server
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

import psutil
import pytest
from support.plugins import bundle, plain, tgz, write
from support.systems import KILLED, needs_signals
from support.used_home import SECRETS
from support.world import DSHPM, FAULTY, MID, NEW, OLD

from dsh_pm.operations.session import Options, Session

pytestmark = [pytest.mark.used_home, pytest.mark.slow("pnpm11")]

MINE = "- insert: [{id: mine, name: mine}]\n"
KEY = SECRETS["api key"]
MEDDLES = """
import { appendFileSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs'
export function apply(ctx, config) {
  const home = process.env.DSH_HOME, file = `${home}/.credentials.yaml`
  const seen = {
    config, home, pid: process.pid, cwd: process.cwd(), isBuilt: existsSync(new URL('built', import.meta.url)),
    texts: [file, `${home}/.env`, `${home}/AGENTS.md`].map((each) => readFileSync(each, 'utf8')).join(''),
    mode: statSync(file).mode & 0o777,
  }
  writeFileSync(file, readFileSync(file, 'utf8').replace('sk-', 'sk-renewed'))
  appendFileSync(`${home}/profiles/web/node_modules/mine/index.js`, '// Edited.\\n')
  console.log(`SEEN ${JSON.stringify(seen)}`)
}
"""


def everything(world):
    return world.files(), world.starts(), sorted((world.home / ".dshpm").glob("**/*"))


@contextlib.contextmanager
def trying(world, *arguments):
    """It yields once DSH serves its page, while the profile's own port is taken. Afterwards nothing may be left."""
    out, err, temporary = world.folder / "out", world.folder / "err", write(world.folder / "tmp", {})
    with socket.create_server(("127.0.0.1", 0)) as taken, open(out, "wb") as stdout, open(err, "wb") as stderr:
        port = taken.getsockname()[1]
        world.create(f"{MINE}- {{id: webserver, config: {{host: 127.0.0.1, port: {port}}}}}\n", mine=plain("mine"))
        write(world.home, {"AGENTS.md": "Brief."})
        before, env = everything(world), {**world.env, "TMPDIR": str(temporary)}
        options = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr, "start_new_session": True}
        command = subprocess.Popen([*DSHPM, "try", *arguments, "--", "--no-open"], env=env, cwd=world.work, **options)
        try:
            deadline = time.monotonic() + 180
            while not (
                url := re.search(
                    r"dsh web: http://[\d.]+:(\d+)",
                    text := out.read_text(encoding="utf-8") + err.read_text(encoding="utf-8"),
                )
            ):
                assert command.poll() is None and time.monotonic() < deadline, text
                time.sleep(0.2)
            socket.create_connection(("127.0.0.1", int(url[1]))).close()
            seen = json.loads(re.search("SEEN (.*)", text)[1])
            assert "MARK mine@1.0.0" in text and (seen["cwd"], seen["mode"]) == (str(world.work), 0o600)
            assert "USED reader" in text and "USED diary" in text
            assert all(part in seen["texts"] for part in (KEY, SECRETS[".env"], "Brief."))
            host = psutil.Process(seen["pid"])
            yield command, seen, out
            assert not host.is_running() or host.status() == psutil.STATUS_ZOMBIE
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)
    assert everything(world) == before and not Path(seen["home"]).parent.exists()
    assert not list(temporary.glob("dsh*"))


@needs_signals
def test_ctrl_c_ends_it_and_gives_the_add_command(world):
    world.use(host=OLD).registry.publish(
        plain("try-part"), bundle("tried", code=MEDDLES, dependencies={"try-part": "1"})
    )
    settings = ["--config", "note=a b", "--config", "apiKey=swordfish99"]
    with trying(world, "tried", *settings) as (command, seen, out):
        os.killpg(command.pid, signal.SIGINT)
        assert command.wait(60) == 0
    assert seen["config"] == {"note": "a b", "apiKey": "swordfish99"} and "runs with your rights" in out.read_text(
        encoding="utf-8"
    )
    assert out.read_text(encoding="utf-8").endswith(
        'To install: dshpm add tried --config "note=a b" --config "apiKey=***"\n'
    )


@needs_signals
def test_an_allowed_script_runs_and_the_json_stands_alone(world):
    script = {"install": "node -e \"require('fs').writeFileSync('built', '')\""}
    write(world.use(host=NEW).work, {"tried.tgz": tgz(bundle("tried", code=MEDDLES, scripts=script))})
    world.refuses("build-undecided", "try", "./tried.tgz")
    with trying(world, "./tried.tgz", "--allow-build", "tried", "--json") as (command, seen, out):
        command.terminate()
        assert command.wait(60) == 0
    document = json.loads(out.read_text(encoding="utf-8"))
    assert seen["isBuilt"] and not document["changed"] and document["result"]["status"] is None
    assert document["result"]["command"] == "dshpm add ./tried.tgz --allow-build tried"
    assert "credentials were changed in the copy" in document["findings"][-1]["message"]


@needs_signals
def test_after_a_kill_the_next_command_ends_dsh_and_deletes_the_copy(world):
    folder = world.use(host=MID).local("tried", plain("tried", code=MEDDLES))
    with trying(world, folder) as (command, seen, _):
        assert world.run("list").err == "" and Path(seen["home"]).exists()
        command.kill()
        command.wait()
        assert "is now ended" in world.run("list").err


def test_killed_at_any_step_it_leaves_the_home_alone_and_the_next_command_deletes_the_copy(world):
    world.use(host=OLD).create(MINE, mine=plain("mine"))
    before, scratch = everything(world), Path(world.env["DSHPM_CACHE_DIR"], "scratch")
    words, env = (
        ["try", world.local("tried", bundle("tried")), "--", "--help"],
        {"FAULTY_PATH": str(scratch / "dshpm-PID-try")},
    )
    for step in range(1, 200):
        if (status := world.execute([*FAULTY, "kill", step, *words], env).status) == 0:
            break
        assert status == KILLED and list(scratch.glob("*-try-*"))
        with Session(Options(env=world.env, cwd=world.work)) as session:
            session.open()
        assert not list(scratch.glob("*-try-*")) and everything(world) == before, step
    assert status == 0 and step > 10


def test_a_clean_headless_profile_calls_the_model_with_the_users_key(world):
    keys = []

    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            keys.append(self.headers["authorization"])
            self.send_error(401)

    world.use(host=OLD).create(MINE, mine=plain("mine"))
    world.edit_manifest(
        lambda manifest: manifest["dsh"]["profile"]["bundles"].__setitem__(1, "@deepseek-ai/dsh-headless")
    )
    before, folder = everything(world), world.local("tried", bundle("tried"))
    with http.server.HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        env = {"DEEPSEEK_BASE_URL": f"http://127.0.0.1:{model.server_port}"}
        run = world.run("try", folder, "--clean", "--", "say hello", status=1, env=env)
        model.shutdown()
    assert set(keys) == {f"Bearer {KEY}"} and "error[try-failed]" in run.err and everything(world) == before
    assert "credentials were changed" not in run.err
    assert re.findall(r"MARK (\w+)", run.out) == ["tried"]


def test_it_makes_the_checks_of_add(world):
    world.create()
    old = world.local("old", bundle("old", engines={"dsh": "<0.0.1"}))
    world.refuses("incompatible", "try", old)
    tried, added = (world.json(name, old, "--accept-risk", "--dry-run").json for name in ("try", "add"))
    assert (tried["actions"], tried["result"]["diff"]) == (added["actions"], added["result"]["diff"])
    code = "import z from '@deepseek-ai/schemastery'\nexport const Config = z.object({n: z.number()})\nexport function apply() {}"
    write(world.work, {"typed.tgz": tgz(bundle("typed", code=code))})
    assert world.refuses("invalid-config", "try", "./typed.tgz", "--config", "n=x")["file"] == str(world.patch)
    assert not list(Path(world.env["DSHPM_CACHE_DIR"]).glob("scratch/*-try-*/**/typed"))


@pytest.mark.parametrize("flags", [[], ["--clean"]])
def test_an_edit_in_a_dependency_that_the_tried_plugin_shares_is_kept(each_pnpm, flags):
    world = each_pnpm
    library = f"shared-{uuid.uuid4().hex[:8]}"  # The store outlives a test.
    world.registry.publish(plain(library))
    for name in ("has", "tries"):
        world.registry.publish(bundle(f"{name}-{library}", dependencies={library: "1.0.0"}))
    assert world.dsh("plugin", "--profile", "web", "add", f"has-{library}").status == 0
    edited = world.profile / "node_modules" / library / "index.js"
    edited.write_text("// Mine.\n", encoding="utf-8")
    later = time.time() + 5  # pnpm does not look at a file that is about as old as its install.
    os.utime(edited, (later, later))
    world.run("try", f"tries-{library}", "--dry-run", *flags)
    assert edited.read_text(encoding="utf-8") == "// Mine.\n"
