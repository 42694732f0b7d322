"""What dshpm says of DSH's page, compared with the real page in Chromium."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time

import psutil
import pytest
from support.plugins import bundle, tgz
from support.world import HOSTS, OLD

from dsh_pm.host import releases

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH to load the page")

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-logging=stderr",
]
REPORTS = """{ apply(ctx) {
  const timer = setInterval(() => {
    const isDead = document.body.innerText.includes('Failed to load plugins')
    if (!isDead && document.querySelector('[data-dsh-boot]')) return
    clearInterval(timer)
    const services = Reflect.ownKeys(ctx.reflect.store).map((key) => ctx.reflect.store[key].name)
    console.log(`PAGE ${JSON.stringify({ isDead, services, text: document.body.innerText })} END`)
  }, 50)
} }"""


def with_page(name, result, version="1.0.0"):
    script = f"window.__ModuleLoader__.load({{ id: '{name}', factory: (require) => ({result}) }})"
    exports = {".": "./index.js", "./client": "./client.js", "./package.json": "./package.json"}
    dsh = {"bundle": {"patch": "./cordis.patch.yml"}, "client": {"platform": "web"}}
    return bundle(name, version, files={"client.js": script}, exports=exports, dsh=dsh)


def waiting_for(name, *services, version="1.0.0"):
    return with_page(name, f"{{ inject: {list(services)}, apply() {{}} }}", version)


@contextlib.contextmanager
def running_until(pattern, command, world):
    """Yield the first group of the pattern, once the program has printed it."""
    log = world.folder / f"{os.path.basename(command[0])}.log"
    with open(log, "wb") as sink:
        streams = {"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink}
        program = psutil.Popen(list(map(str, command)), env=world.env, cwd=world.work, **streams)
    try:
        deadline = time.monotonic() + 120
        while not (match := re.search(pattern, output := log.read_text(encoding="utf-8", errors="replace"))):
            assert program.poll() is None and time.monotonic() < deadline, output
            time.sleep(0.05)
        yield match[1]
    finally:
        for process in [*program.children(recursive=True), program]:
            with contextlib.suppress(psutil.Error):
                process.kill()
        program.wait()


def load_page(world):
    """Return what the plugin with REPORTS saw in the real page."""
    host = [*HOSTS[world.host], "--profile", "web", "--no-open", "--port", "0"]
    with running_until(r"dsh web: (http://127\.0\.0\.1:\S+)\s", host, world) as url:
        browser = [CHROMIUM, *FLAGS, f"--user-data-dir={tempfile.mkdtemp(dir=world.folder)}", url]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            browser.append("--no-sandbox")  # Chromium does not start as root without it.
        with running_until(r"PAGE (\{.*\}) END", browser, world) as report:
            return json.loads(report)


@needs_chromium
@pytest.mark.used_home
def test_rescue_revives_a_dead_page_whose_services_are_then_the_measured_ones(world):
    world.use(host=OLD)
    world.create(
        spy=with_page("spy", REPORTS),
        otter=waiting_for("otter", "slots", "uiConversation"),
        heron=with_page("heron", "{ apply(ctx) { ctx.provide('pond', {}) } }"),
        eel=waiting_for("eel", "pond", "loader", "remote.commands"),
    )
    page = load_page(world)
    assert page["isDead"] and "otter: pending (waiting for service: uiConversation)" in page["text"]
    doctor = world.json("doctor", status=1)
    (error,) = [finding for finding in doctor.json["findings"] if finding["severity"] == "error"]
    assert error["code"] == "client-service-missing" and "'uiConversation'" in error["message"]

    rescue = world.json("rescue")
    assert (rescue.result["disabled"], rescue.result["verdict"]) == (["otter"], "starts")
    assert "reading the files, and not a start, showed that otter" in rescue.out
    assert world.lost() == []

    page = load_page(world)
    assert not page["isDead"]
    assert "client-service-missing" not in world.json("doctor").codes
    measured = set().union(*releases.shipped(OLD).page["services"]["provided"].values())
    assert set(page["services"]) == measured | {"pond"}


@needs_chromium
def test_the_page_is_dead_without_a_row_of_its_own_that_others_wait_for(world):
    world.use(host=OLD)
    world.create("- {id: ui-layout, disabled: true}\n", spy=with_page("spy", REPORTS))
    assert load_page(world)["isDead"]
    assert world.json("doctor", status=1).codes == ["client-service-missing"]


def test_update_holds_back_a_version_that_would_kill_the_page(world):
    world.use(host=OLD)
    world.registry.publish(tgz(waiting_for("page-otter", "slots")))
    world.run("add", "page-otter")
    world.registry.publish(tgz(waiting_for("page-otter", "slots", "locale", version="1.1.0")))
    world.registry.publish(tgz(waiting_for("page-otter", "slots", "uiConversation", version="1.2.0")))
    assert "uiConversation" in world.run("update").text
    assert world.version("page-otter") == "1.1.0"
    assert "uiConversation" in world.run("info", "page-otter@1.2.0", status=None).text
    folder = world.local("page-otter", waiting_for("page-otter", "uiConversation"))
    assert "uiConversation" in world.run("lint", folder, status=None).text
