"""Finding the host and pnpm on machines that are set up in other ways."""

import shutil
import sys
import venv
from pathlib import Path

import environment
import pytest
from support.plugins import bundle, preset, tgz, write
from support.systems import needs_junctions, needs_symlinks
from support.world import NEW, OLD


@pytest.fixture
def bare(world):
    """A Python that sees dshpm, with no `dsh` beside it."""
    venv.create(folder := world.folder / "python")
    del world.env["DSHPM_DSH"]
    paths = [str(environment.ROOT), *(path for path in sys.path if path.endswith("site-packages"))]
    next(folder.glob("**/site-packages")).joinpath("dshpm.pth").write_text("\n".join(paths), encoding="utf-8")
    return lambda *arguments: world.execute(
        [folder / environment.SCRIPTS / "python", "-m", "dsh_pm", *arguments, "--json"]
    )


@needs_symlinks
def test_the_host_is_found_on_path_in_npxs_cache_or_beside_dshpm(world, bare):
    assert world.json("list").json["host"]["version"] == NEW
    cached = world.user / ".npm/_npx/0123abcd"
    cached.parent.mkdir(parents=True)
    cached.symlink_to(environment.TOOLS / "older-host")
    assert bare("list").json["host"]["version"] == OLD
    world.script("dsh", f'exec "{environment.newer_host()}" "$@"')
    assert bare("list").json["host"]["version"] == NEW


@needs_junctions
def test_with_no_host_the_table_judges_and_the_rest_is_unknown(world, bare):
    assert bare("add", world.local("clash", bundle("clash", row="webserver"))).codes == ["duplicate-id"]
    run = bare("add", world.local("picky", bundle("picky", engines={"dsh": ">=9"})))
    assert (run.status, run.json["host"]["version"], run.json["findings"][0]["code"]) == (0, None, "unknown")
    assert "is installed as a row" in bare("preset", "add", world.local("brief", preset())).out


def test_a_host_that_does_not_run_is_named(world):
    world.refuses("host-failed", "list", "--dsh", "/no/such/dsh")
    assert (
        "Error: too old"
        in world.refuses("host-failed", "list", "--dsh", world.script("broken", "echo 'Error: too old' >&2; exit 1"))[
            "message"
        ]
    )


@needs_symlinks
def test_without_pnpm_it_is_fetched_through_npm_once(world):
    """The loopback registry serves the real pnpm 12 binary."""
    native = environment.pnpm(12).parent
    name = f"@pnpm/{native.name}"
    binary = tgz({file.name: file.read_bytes() for file in native.iterdir()}, executable=["pnpm"], level=1)
    world.registry.publish(
        binary, {"package.json": f'{{"name": "pnpm", "version": "12.30.1", "optionalDependencies": {{"{name}": "*"}}}}'}
    )
    world.registry.publish(bundle("otter"))
    del world.env["DSHPM_PNPM"]
    world.env["DSHPM_CACHE_DIR"] = str(world.folder / "cache")
    world.env["PATH"] = f"{world.bin}:{environment.node().parent}"
    assert "Install pnpm 11 or later" in world.refuses("pnpm-missing", "add", "otter")["hint"]
    unbuilt = world.bin / "pnpm"
    unbuilt.write_text("# No system starts a script that lacks a #! line.\n", encoding="utf-8")
    unbuilt.chmod(0o755)
    assert f"{unbuilt} does not run" in world.refuses("pnpm-missing", "add", "otter")["message"]
    unbuilt.unlink()
    (world.bin / "npm").symlink_to(Path(shutil.which("npm")).resolve())
    (world.bin / "pnpm").symlink_to(world.script("old-pnpm", "echo 10.1.0"))
    assert "fetches pnpm 12" in world.run("add", "otter").err
    assert "fetches" not in world.run("remove", "otter").err


def test_without_git_only_git_sources_fail(world):
    world.env["PATH"] = str(world.bin)
    world.refuses("git-missing", "add", "github:pond/any")
    world.run("add", write(world.work / "p", bundle("p")))
