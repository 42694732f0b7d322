import os
import subprocess

import pytest
from support.plugins import bundle, plain, zipped
from support.systems import not_on_windows
from support.world import DSHPM

pytestmark = pytest.mark.slow("pnpm11")

LEAVES_A_TRACE = "node -e \"require('fs').appendFileSync(process.env.TRACE, 'x')\""


@pytest.fixture
def trace(world):
    world.registry.publish(
        plain("native", scripts={"postinstall": LEAVES_A_TRACE}),
        bundle("uses-native", dependencies={"native": "1"}),
        bundle("otter"),
    )
    world.env["TRACE"] = str(world.folder / "trace")
    return world.folder / "trace"


def test_a_dependencys_script_is_shown_and_needs_a_decision(world, trace):
    finding = world.refuses("build-undecided", "add", "uses-native")
    assert LEAVES_A_TRACE in finding["message"] and "--allow-build native" in finding["hint"]
    world.run("add", "uses-native", "--allow-build", "native", "--dry-run")
    assert not trace.exists()


@pytest.mark.parametrize("allowed", [True, False])
def test_the_answer_is_recorded_so_that_later_adds_work(each_pnpm, trace, allowed):
    each_pnpm.run("add", "uses-native", "--allow-build" if allowed else "--deny-build", "native")
    assert f"native: {str(allowed).lower()}" in (each_pnpm.profile / "pnpm-workspace.yaml").read_text(encoding="utf-8")
    assert each_pnpm.dsh("plugin", "--profile", "web", "add", "otter").status == 0
    assert trace.exists() == allowed


def test_a_denial_can_be_turned_into_a_yes(each_pnpm, trace):
    each_pnpm.run("add", "uses-native", "--deny-build", "native")
    each_pnpm.run("add", "uses-native", "--allow-build", "native")
    assert trace.read_text(encoding="utf-8") == "x"
    assert each_pnpm.json("add", "uses-native", "--allow-build", "native").json["changed"] is False


@pytest.mark.used_home
def test_a_git_plugin_is_built_only_on_a_yes(each_pnpm, trace):
    build = "node -e \"require('fs').copyFileSync('source.js', 'built.js')\""
    files = bundle("from-source", main="built.js", scripts={"prepare": f"{LEAVES_A_TRACE} && {build}"})
    files["source.js"] = files.pop("index.js")
    each_pnpm.github.push("pond/from-source", files)
    each_pnpm.refuses("build-undecided", "add", "github:pond/from-source")
    finding = each_pnpm.refuses("module-missing", "add", "github:pond/from-source", "--deny-build", "from-source")
    assert "built.js" in finding["message"] and "--allow-build" in finding["hint"] and not trace.exists()
    each_pnpm.run("add", "github:pond/from-source", "--allow-build", "from-source")
    assert each_pnpm.marks() == ["from-source@1.0.0 null"]


def test_a_build_that_leaves_the_entry_missing_is_put_back(world):
    files = bundle("lazy-build", main="built.js", scripts={"postinstall": "node -e 0"})
    del files["index.js"]
    world.registry.publish(files)
    world.create()
    world.refuses("module-missing", "add", "lazy-build", "--allow-build", "lazy-build")


@pytest.mark.parametrize("kind", ["file", "zip"])
def test_a_local_packages_script_is_approved_under_the_key_that_pnpm_wants(each_pnpm, trace, kind):
    files = bundle("local-build", scripts={"postinstall": LEAVES_A_TRACE})
    folder = each_pnpm.local("it", {**files, "it.zip": zipped(files)})
    each_pnpm.run("add", f"file:{folder}" if kind == "file" else folder / "it.zip", "--allow-build", "local-build")
    assert trace.read_text(encoding="utf-8") == "x"


@pytest.mark.parametrize("answer", ["y", ""])
@not_on_windows("it needs a POSIX terminal")
def test_a_terminal_is_asked_and_the_default_is_no(world, trace, answer):
    ours, theirs = os.openpty()
    os.write(ours, f"{answer}\n".encode())
    done = subprocess.run(
        [*DSHPM, "add", "uses-native"], env=world.env, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, timeout=120
    )
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 0 and "postinstall: node -e" in shown
    assert trace.exists() == (answer == "y")


def test_an_add_that_dsh_plugin_left_at_a_script_is_decided_and_finished(each_pnpm, trace):
    assert each_pnpm.dsh("plugin", "--profile", "web", "add", "uses-native").status != 0
    each_pnpm.refuses("build-undecided", "add", "uses-native")
    assert not trace.exists()
    each_pnpm.run("add", "uses-native", "--allow-build", "native")
    assert trace.exists()
    assert each_pnpm.dsh("plugin", "--profile", "web", "add", "otter").status == 0
    each_pnpm.run("add", "otter", "--allow-build", "otter", "--check")


def test_what_a_dependencys_script_wrote_goes_with_the_yes(world):
    writes = {"postinstall": "node -e \"require('fs').writeFileSync('built', '')\""}
    world.registry.publish(plain("writer", scripts=writes), bundle("uses-writer", dependencies={"writer": "1"}))
    built = world.profile / "node_modules/writer/built"
    for flag in ("--allow-build", "--deny-build"):
        world.run("add", "uses-writer", flag, "writer")
        assert built.exists() == (flag == "--allow-build")
    world.run("undo")
    assert built.exists()
    world.run("add", "uses-writer", "--allow-build", "writer", "--deny-build", "writer", status=2)
