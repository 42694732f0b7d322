import json
import shutil

import pytest
from support.plugins import bundle, plain, write, zipped

pytestmark = pytest.mark.slow("pnpm11")


@pytest.fixture(autouse=True)
def stock(registry):
    registry.publish(bundle("otter"))


def lock(world, text):
    """A hand-written file with its lock file, and an empty home to sync it into."""
    write(world.work, {"dshpm.yml": text})
    world.run("sync", "dshpm.yml")
    shutil.copyfile(world.profile / "pnpm-lock.yaml", world.work / "dshpm.lock.yaml")
    world.move_home(world.folder / "second")


def test_locked_reproduces_transitive_versions_and_fails_on_disagreement(each_pnpm):
    world, leaf, top = (
        each_pnpm,
        f"leaf-{each_pnpm.pnpm.parent.name.strip('.')}",
        f"top-{each_pnpm.pnpm.parent.name.strip('.')}",
    )
    world.registry.publish(plain(leaf), days_old=0)
    world.registry.publish(bundle(top, dependencies={leaf: "^1.0.0"}))
    world.github.push("pond/locked", bundle("locked"))
    world.run("add", top, "github:pond/locked", "otter")
    world.run("disable", "otter")
    world.run("export", "-o", "dshpm.yml", "--lock")
    world.registry.publish(plain(leaf, "1.1.0"))
    world.move_home(world.folder / "second")
    shutil.rmtree(world.env["XDG_CACHE_HOME"], ignore_errors=True)
    world.run("sync", "dshpm.yml")
    assert world.version(leaf) == "1.1.0"
    for home in ("second", "third"):
        world.move_home(world.folder / home)
        world.run("sync", "dshpm.yml", "--locked")
        assert world.version(leaf) == "1.0.0"
        world.run("sync", "dshpm.yml", "--locked", "--check")
    file = world.work / "dshpm.yml"
    file.write_text(file.read_text(encoding="utf-8").replace("otter@1.0.0", "otter@2.0.0"), encoding="utf-8")
    assert world.refuses("lock-mismatch", "sync", "dshpm.yml", "--locked")["line"] == 9


def test_plugins_that_the_file_does_not_name_keep_their_versions(each_pnpm):
    world, major = each_pnpm, each_pnpm.pnpm.parent.name.strip(".")
    leaf, top, other, repository = (f"{word}-{major}" for word in ("own-leaf", "own-top", "other-top", "pond/own"))
    world.registry.publish(plain(leaf), bundle(top, dependencies={leaf: "^1.0.0"}))
    world.registry.publish(bundle(other, dependencies={leaf: "^1.0.0"}))
    world.github.push(repository, bundle("own-git"))
    assert world.dsh("plugin", "--profile", "web", "add", top, f"github:{repository}").status == 0
    first = world.home
    world.registry.publish(plain(leaf, "1.1.0"), bundle(top, "1.1.0"))
    world.github.push(repository, bundle("own-git", "9.0.0"))
    shutil.rmtree(world.env["XDG_CACHE_HOME"], ignore_errors=True)
    world.move_home(world.folder / "author")
    lock(world, f"[{other}]")
    world.move_home(first)
    log = world.wrap_pnpm()
    world.run("sync", "dshpm.yml", "--locked")
    assert log.read_text(encoding="utf-8").count("profiles/web") == 1
    assert [world.version(name) for name in (top, "own-git")] == ["1.0.0", "1.0.0"]
    assert sorted(
        json.loads(file.read_bytes())["version"] for file in world.profile.glob(f"**/{leaf}/package.json")
    ) == [
        "1.0.0",
        "1.1.0",
    ]
    world.run("sync", "dshpm.yml", "--locked", "--check")
    assert world.dsh("plugin", "--profile", "web", "add", "otter").status == 0


def test_a_tag_or_a_hash_must_lead_to_the_locked_commit_and_a_branch_may_move_on(world):
    old = world.github.push("pond/tagged", bundle("tagged"), tag="v1")
    lock(world, "[github:pond/tagged#v1]")
    new = world.github.push("pond/tagged", bundle("tagged", "2.0.0"), tag="v2")
    for fitting in ("v1", old[:10], "main"):
        write(world.work, {"dshpm.yml": f"[github:pond/tagged#{fitting}]"})
        world.run("sync", "dshpm.yml", "--locked")
        asked = len(world.github.requests)
        world.run("sync", "dshpm.yml", "--locked", "--check")
        assert (world.version("tagged"), len(world.github.requests)) == ("1.0.0", asked)
    for ref, code in (("v2", "lock-mismatch"), (new[:10], "lock-mismatch"), ("absent", "no-such-ref")):
        write(world.work, {"dshpm.yml": f"[github:pond/tagged#{ref}]"})
        world.refuses(code, "sync", "dshpm.yml", "--locked")


def test_an_archive_must_be_the_one_that_was_locked(world):
    write(world.work, {"kit.zip": zipped(bundle("kit"))})
    lock(world, "[./kit.zip]")
    world.run("sync", "dshpm.yml", "--locked")
    world.run("sync", "dshpm.yml", "--locked", "--check")
    write(world.work, {"kit.zip": zipped(bundle("kit", "2.0.0"))})
    for home in ("second", "third"):
        world.move_home(world.folder / home)
        assert world.refuses("lock-mismatch", "sync", "dshpm.yml", "--locked")["line"] == 1
