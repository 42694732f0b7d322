"""A DSH that dshpm has never seen, one behind a wrapper, and one that cannot be read."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import environment
import pytest
from support.plugins import bundle
from support.systems import needs_symlinks
from support.world import HOSTS, MID, NEW, OLD

from dsh_pm.host import releases
from dsh_pm.host.model import BASE_BUNDLE, Host

UNSEEN = "0.1.1-test.1"
DESCRIBED = "@deepseek-ai/dsh-time-context"
GONE = "@deepseek-ai/dsh-tmux-context"


@pytest.fixture(scope="module")
def unseen_host(tmp_path_factory):
    """The older host under another version, with a package less, an export more and a description."""
    real, modules = environment.TOOLS / "older-host/node_modules", tmp_path_factory.mktemp("unseen") / "node_modules"
    leave_out = shutil.ignore_patterns("*.map", "*.ts", "*.md", GONE.split("/")[1])
    shutil.copytree(real / "@deepseek-ai", modules / "@deepseek-ai", ignore=leave_out, symlinks=True)
    for other in real.iterdir():
        if other.name != "@deepseek-ai":
            (modules / other.name).symlink_to(other)
    manifest = modules / "@deepseek-ai/dsh/package.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_bytes()), "version": UNSEEN}), encoding="utf-8")
    with open(modules / "@deepseek-ai/dsh-tools/lib/index.js", "a", encoding="utf-8") as code:
        code.write("\nexport const brandNew = 1\n")
    with open(modules / DESCRIBED / "lib/index.js", "a", encoding="utf-8") as code:
        code.write("\nConfig.meta.description = 'Tells the time.'\n")
    return modules / "@deepseek-ai/dsh/lib/bin.js"


def wrap(world, command, before=""):
    """Returns a function that gives the arguments of each start of DSH since it was last called."""
    log = world.folder / "starts.log"
    log.write_text("", encoding="utf-8")
    world.env["DSHPM_DSH"] = world.script("dsh", f'echo "$*" >> "{log}"\n{before}\nexec {command} "$@"')
    seen = []

    def starts():
        new = log.read_text(encoding="utf-8").splitlines()[len(seen) :]
        seen.extend(new)
        return new

    return starts


@needs_symlinks
def test_an_unseen_host_is_measured_once_even_by_two_commands_at_once(world, unseen_host, monkeypatch):
    world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
    starts = wrap(world, f'node "{unseen_host}"')
    world.create(f"- id: tools\n  disabled: true\n- insert: [{{id: tmux, name: '{GONE}', disabled: false}}]\n")
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: world.json("doctor", status=1), range(2)))
    for run in runs:
        assert (run.json["host"]["version"], sorted(run.codes)) == (UNSEEN, ["module-missing", "needed-row-off"])
    assert starts() and list((world.folder / "cache/scratch").iterdir()) == []

    assert world.json("doctor", status=1).codes == runs[0].codes
    world.run("list")
    assert starts() == []

    monkeypatch.setenv("DSHPM_CACHE_DIR", world.env["DSHPM_CACHE_DIR"])
    assert releases.versions() == [OLD, UNSEEN, MID, NEW]
    named, recorded = Host(UNSEEN), Host(OLD)
    assert named.abilities == recorded.abilities and named.surface.page_seeds == recorded.surface.page_seeds
    new_names = named.surface.export_names("@deepseek-ai/dsh-tools") - recorded.surface.export_names(
        "@deepseek-ai/dsh-tools"
    )
    assert new_names == {"brandNew"}
    installed = Host(UNSEEN, (str(environment.node()), str(unseen_host)))
    assert installed.described_schema(DESCRIBED)["texts"] == {"0": {"": "Tells the time."}}
    assert "texts" not in named.described_schema(DESCRIBED)
    assert releases.last_version_with(lambda surface: surface.resolves("@deepseek-ai/dsh-host-apiproxy")) == UNSEEN


@needs_symlinks
def test_a_part_that_cannot_be_read_is_reported_and_the_rest_is_used(world, unseen_host):
    world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
    wrap(
        world,
        f'node "{unseen_host}"',
        'case "$*" in *probe_services*|*trial-*) echo "Error: no luck" >&2; exit 1;; esac',
    )
    world.create(f"- insert: [{{id: tmux, name: '{GONE}'}}]\n")
    findings = world.json("doctor", status=1).json["findings"]
    assert [each["code"] for each in findings if each["severity"] == "error"] == ["module-missing"]
    unknown = [each["message"] for each in findings if (each["code"], each["severity"]) == ("unknown", "warning")]
    assert len(unknown) == 2 and all("no luck" in message for message in unknown)
    assert any("wait for a service" in message for message in unknown)


def test_a_host_that_runs_no_probe_is_still_used_for_what_it_can_tell(world):
    wrap(world, f'"{HOSTS[NEW][0]}"', 'case "$*" in *probe_*) echo "Error: no luck" >&2; exit 1;; esac')
    run = world.json("add", world.local("otter", bundle("otter")), "--dry-run")
    assert (run.json["host"]["version"], set(run.codes)) == (NEW, {"unknown"})
    world.create()
    assert set(world.json("doctor").codes) == {"unknown"}


@needs_symlinks
def test_an_upgrade_behind_a_wrapper_is_noticed_and_a_known_build_is_not_measured(world):
    current = world.folder / "current dsh"
    current.symlink_to(HOSTS[MID][0])
    starts = wrap(world, f'"{current}"')
    assert world.json("list").json["host"]["version"] == MID
    assert not any("probe_modules" in arguments for arguments in starts())
    world.run("list")
    assert starts() == []
    current.unlink()
    current.symlink_to(HOSTS[NEW][0])
    assert world.json("list").json["host"]["version"] == NEW


@pytest.mark.used_home
def test_the_middle_host_is_judged_by_its_own_table(world):
    world.use(host=MID).create()
    assert world.json("doctor").codes == []
    world.refuses("needed-row-off", "disable", "tools")
    (world.home / "cordis.patch.yml").unlink()
    assert world.json("doctor", status=1).codes == ["host-row-broken"]
    assert world.json("doctor", "--dsh-version", MID).codes == []
    world.run("disable", "session-title-llm")
    world.edit_manifest(lambda manifest: manifest["dsh"]["profile"]["bundles"].remove(BASE_BUNDLE))
    assert "bundle-needed" in world.json("doctor", status=1).codes
    world.run("doctor", "--fix")
    world.boot()
