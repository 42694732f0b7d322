"""What the registry and the index say of a package is read, shown and followed."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.plugins import bundle, plain, write
from support.registry import DIRECT
from support.world import NEW, OLD

from dsh_pm.changes import plan
from dsh_pm.host.model import Host
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile

pytestmark = pytest.mark.slow("pnpm11")


def edit_record(world, name, edit):
    file = world.registry.folder / "storage" / name / "package.json"
    record = json.loads(file.read_bytes())
    edit(record)
    file.write_text(json.dumps(record), encoding="utf-8")


def messages(run):
    return "\n".join(finding["message"] for finding in run.json["findings"])


@pytest.fixture
def forwarding(world):
    """The registry behind a server that can be busy, and can hide the `latest` tag, which verdaccio always adds."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.refusal, b""
            if time.monotonic() > server.busy_until:
                with DIRECT.open(world.registry.url + self.path[1:]) as answer:
                    status, body = 200, answer.read()
                if not self.path.endswith(".tgz"):
                    body = json.dumps({**json.loads(body), **server.replaced}).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.busy_until, server.refusal, server.replaced = 0, 429, {}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.set_registry(f"http://127.0.0.1:{server.server_port}/")
    yield server
    server.shutdown()
    server.server_close()


def test_a_deprecated_version_is_shown_and_taken_only_by_name(each_pnpm):
    world = each_pnpm
    world.registry.publish(bundle("worn", "1.0.0"), bundle("worn", "1.1.0"))
    edit_record(world, "worn", lambda record: record["versions"]["1.1.0"].update(deprecated="It loses notes."))
    assert "It loses notes." in messages(world.json("info", "worn"))
    assert "1.1.0 is deprecated, so 1.0.0 is taken: It loses notes." in messages(world.json("add", "worn"))
    assert world.version("worn") == "1.0.0"
    update = world.json("update", "--latest")
    assert not update.json["changed"] and "1.1.0 is deprecated: It loses notes." in messages(update)
    assert world.json("add", "worn@1.1.0").codes == ["deprecated"]
    assert world.version("worn") == "1.1.0"


def test_update_follows_an_alias(each_pnpm):
    world = each_pnpm
    later = plain("real-otter", "1.2.0", engines={"dsh": ">=9"})
    world.registry.publish(plain("real-otter", "1.0.0"), plain("real-otter", "1.1.0"), later)
    world.create("- insert: [{id: beaver, name: beaver}]\n")
    world.edit_manifest(lambda fields: fields["dependencies"].update(beaver="npm:real-otter@1.0.0"))
    assert world.execute([world.pnpm, "install"], cwd=world.profile).status == 0
    world.edit_manifest(lambda fields: fields["dependencies"].update(beaver="npm:real-otter@^1.0.0"))
    world.run("update")
    assert (world.version("beaver"), world.manifest["dependencies"]) == ("1.1.0", {"beaver": "npm:real-otter@~1.1.0"})
    world.run("undo")
    assert world.version("beaver") == "1.0.0"


def test_an_optional_package_of_dsh_comes_in_the_version_of_the_host(world):
    name = "@deepseek-ai/dsh-subagent-otter"
    world.registry.publish(bundle(name, "0.0.1", engines={"dsh": "0.0.1"}))
    world.registry.publish(*(bundle(name, each, engines={"dsh": each}) for each in (NEW, "0.2.2-rc.1")), tag="next")
    world.run("add", name)
    assert world.version(name) == NEW
    assert not world.json("update", "--latest").json["changed"]


def test_a_package_with_no_latest_tag_is_added_and_updated(each_pnpm, forwarding):
    world = each_pnpm
    world.registry.publish(bundle("untagged", "1.0.0"), bundle("untagged", "1.1.0"))
    forwarding.replaced = {"dist-tags": {"next": "1.0.0"}}
    world.run("add", "untagged@1.0.0")
    assert "1.1.0" in world.run("list", "--outdated").out
    world.run("remove", "untagged")
    world.run("add", "untagged")
    assert world.manifest["dependencies"] == {"untagged": "^1.1.0"}


@pytest.mark.parametrize(("status", "settings"), [(429, ""), (503, "fetchRetryMintimeout: 4000\n")])
def test_a_busy_registry_is_waited_for(world, forwarding, status, settings):
    world.registry.publish(bundle("patient"))
    world.create()
    workspace = world.profile / "pnpm-workspace.yaml"
    workspace.write_text(workspace.read_text(encoding="utf-8") + settings, encoding="utf-8")
    forwarding.refusal, forwarding.busy_until = status, time.monotonic() + 8
    world.run("add", "patient")
    assert world.version("patient") == "1.0.0"


def test_the_answer_on_a_dependencys_script_goes_with_its_last_user(world):
    world.registry.publish(plain("shared-native", scripts={"postinstall": "node -v"}))
    world.registry.publish(*(bundle(name, dependencies={"shared-native": "1"}) for name in ("user-a", "user-b")))
    world.run("add", "user-a", "user-b", "--deny-build", "shared-native")
    workspace = world.profile / "pnpm-workspace.yaml"
    world.run("remove", "user-a")
    assert "shared-native" in workspace.read_text(encoding="utf-8")
    world.run("remove", "user-b")
    assert "allowBuilds" not in workspace.read_text(encoding="utf-8")


def test_a_change_of_bookkeeping_alone_says_what_it_is(world):
    world.create()
    profile = Profile.open(Layout(world.home, "web"), Host(NEW))
    for path in (profile.layout.lock, profile.layout.receipts):
        made = plan.make(profile, profile.write(path, b"{}"))
        assert made.changed and [action.name for action in made.actions] == [path.name]


def test_search_never_points_to_a_strangers_package_of_the_same_name(world, forwarding):
    world.registry.publish(bundle("indexed"))
    own = f"http://127.0.0.1:{forwarding.server_port}"

    def match(registry):
        source = {"type": "npm", "registry": registry}
        entry = {
            "name": "indexed",
            "repository": {"url": "https://github.com/pond/all", "directory": "packages/indexed"},
            "metadata": {"sortKeys": {"github_stars": 12}},
            "versions": [{"version": "1.0.0", "source": source, "engines": {"dsh": ">=0.2.0"}}],
        }
        index = write(world.work, {"index.json": json.dumps({"format": 1, "plugins": [entry]})}) / "index.json"
        return world.json("search", "indexed", env={"DSHPM_CATALOG": str(index)}).result["matches"][0]

    assert match(own)["source"] == "indexed"
    found = match(world.registry.url)
    assert (found["stars"], found["dsh"], found["registry"]) == (12, ">=0.2.0", world.registry.url)
    assert found["url"] == "https://github.com/pond/all/tree/HEAD/packages/indexed"
    assert found["source"].startswith(world.registry.url)
    world.run("add", found["source"])
    assert world.version("indexed") == "1.0.0"


def test_no_hint_offers_what_cannot_help(each_pnpm):
    world = each_pnpm
    world.registry.publish(bundle("scriptless", exports="./built.js"), plain("rare"))
    world.registry.publish(bundle("needs-rare", dependencies={"rare": "^9"}), bundle("ahead", engines={"dsh": ">=9"}))
    assert "--allow-build" not in world.refuses("module-missing", "add", "scriptless")["hint"]
    assert "version of rare" in world.refuses("no-such-version", "add", "needs-rare")["hint"]
    assert "Leave the version out" in world.refuses("no-such-version", "add", "rare@9")["hint"]

    world.github.push("pond/unbuilt", bundle("unbuilt", exports="./built.js", engines={"dsh": ">=9"}))
    hint = world.refuses("incompatible", "add", "github:pond/unbuilt")["hint"]
    assert "is not built" in hint and "DSH" not in hint and "--allow-build" not in hint

    added = world.use(host=OLD).json("add", "ahead")
    assert added.codes == ["incompatible"] and "--accept-risk" not in added.out


def test_a_repository_that_is_not_built_is_pointed_to_its_release_on_npm(world):
    unbuilt = {"exports": "./built.js"}
    world.github.push("pond/raw", bundle("raw", **unbuilt))
    world.github.push("pond/raw-stale", bundle("raw", engines={"dsh": ">=9"}, **unbuilt))
    world.github.push("pond/raw-scripted", bundle("raw", scripts={"prepare": "tsc"}, **unbuilt))
    world.github.push("stranger/raw", bundle("raw", **unbuilt))
    world.registry.publish(bundle("raw-release"))
    codes = {"raw": "module-missing", "raw-stale": "incompatible", "raw-scripted": "build-undecided"}
    entries = [{"name": name, "url": f"https://github.com/pond/{name}", "npm": "raw-release"} for name in codes]
    write(world.work, {"index.json": json.dumps({"plugins": entries})})
    world.env["DSHPM_CATALOG"] = str(world.work / "index.json")

    for name, code in codes.items():
        hint = world.refuses(code, "add", f"github:pond/{name}")["hint"]
        assert hint.endswith("dshpm add raw-release") and "--accept-risk" not in hint
        assert ("--allow-build" in hint) == (name == "raw-scripted")
    assert "npm" not in world.refuses("module-missing", "add", "github:stranger/raw")["hint"]
    world.run("add", "raw-release")
