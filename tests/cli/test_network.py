"""What docs/network.md says, with every server on loopback."""

import json
import socket

import pytest
from support.plugins import bundle, tgz
from support.world import NEW

pytestmark = pytest.mark.slow("pnpm11")

OFFLINE = ("--dsh-version", NEW)
NO_RETRIES = "fetch-retries=0\n"


@pytest.fixture
def dead():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def proxy(url):
    return dict.fromkeys(["HTTPS_PROXY", "https_proxy"], url)


def test_an_npm_mirror_is_named_when_it_fails_and_a_profile_can_have_its_own(world, dead):
    world.registry.publish(bundle("mirrored"))
    world.set_registry(f"http://{dead}/", NO_RETRIES)
    world.create()
    found = world.refuses("network", "add", "mirrored", *OFFLINE, env=proxy(""))
    assert f"http://{dead}/mirrored" in found["message"] and found["message"].count("Connection refused") == 1
    assert "registry=URL" in found["hint"] and "set HTTPS_PROXY" in found["hint"]
    world.run("add", "mirrored", "--dry-run", *OFFLINE, env={"pnpm_config_registry": world.registry.url})
    (world.profile / ".npmrc").write_text(f"registry={world.registry.url}\n", encoding="utf-8")
    world.run("add", "mirrored", *OFFLINE)
    assert world.version("mirrored") == "1.0.0"


def test_a_registry_behind_a_proxy_with_its_own_certificate_authority(world, dead):
    registry, files = "https://api.github.com/npm/", bundle("proxied")  # Only the stand-in's proxy knows these files.
    manifest = {**json.loads(files["package.json"]), "dist": {"tarball": f"{registry}proxied.tgz"}}
    about = {"name": "proxied", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    about["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z"}
    world.github.files.update({"/npm/proxied": json.dumps(about).encode(), "/npm/proxied.tgz": tgz(files)})
    del world.env["SSL_CERT_FILE"], world.env["NODE_EXTRA_CA_CERTS"]
    (world.user / ".npmrc").write_text(f"registry={registry}\n{NO_RETRIES}", encoding="utf-8")
    assert "cafile=" in world.refuses("network", "add", "proxied", *OFFLINE)["hint"]

    world.set_registry(registry, NO_RETRIES)
    found = world.refuses("network", "add", "proxied", *OFFLINE, env=proxy(f"http://me:hunter2@{dead}"))
    assert f"{registry}proxied" in found["message"] and f"the proxy {dead} in https_proxy" in found["hint"].lower()
    assert "hunter2" not in json.dumps(found)
    world.run("add", "proxied", *OFFLINE)
    assert world.version("proxied") == "1.0.0"


def test_a_github_mirror_serves_git_and_pnpm_and_is_not_recorded(each_pnpm, dead):
    world = each_pnpm
    commit, blocked = world.github.push("net/far", bundle("far")), proxy(f"http://{dead}")
    world.set_registry(world.registry.url, NO_RETRIES)
    found = world.refuses("git-failed", "add", "github:net/far", *OFFLINE, env=blocked)
    assert "https://github.com/net/far.git" in found["message"] and "insteadOf" in found["hint"]
    world.execute(["git", "config", "--global", f"url.{world.github.url}/.insteadOf", "https://github.com/"])
    world.run("add", "github:net/far", *OFFLINE, env=blocked)
    assert world.manifest["dependencies"] == {"far": f"github:net/far#{commit}"} and world.version("far") == "1.0.0"


def test_an_archive_of_github_in_the_lock_file_is_named_with_the_way_to_the_mirror(world, dead):
    world.github.push("net/locked", bundle("locked"))
    world.set_registry(world.registry.url, NO_RETRIES)
    world.run("add", "github:net/locked", *OFFLINE)
    world.run("export", "-o", "dshpm.yml", "--lock", *OFFLINE)
    world.execute(["git", "config", "--global", f"url.{world.github.url}/.insteadOf", "https://github.com/"])
    elsewhere = {**proxy(f"http://{dead}"), "XDG_DATA_HOME": str(world.folder / "empty-store")}
    world.move_home(world.folder / "second")
    found = world.refuses("network", "sync", "dshpm.yml", "--locked", *OFFLINE, env=elsewhere)
    assert "codeload.github.com" in found["message"] and "add it again" in found["hint"]
    world.run("sync", "dshpm.yml", *OFFLINE, env=elsewhere)
