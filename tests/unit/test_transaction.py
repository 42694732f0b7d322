"""The ways of applying a plan, in-process. A stand-in writes what pnpm would; tests/cli and tests/crash use pnpm."""

import errno
import json
import os
import shutil
from contextlib import suppress
from itertools import count

import pytest
from support.plugins import bundle, write
from support.profiles import open_profile, write_profile
from support.windows import loaded

from dsh_pm.changes import plan
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import change, history, plugins, profiles
from dsh_pm.operations.session import Options, Session
from dsh_pm.pnpm import failure, lock_file, run, state
from dsh_pm.profile.package import Install, Package
from dsh_pm.sources import preinstall
from dsh_pm.system import filesystem
from dsh_pm.transaction import apply, journal, node_modules, revert

RELEASES = {
    "1.0.0": bundle("otter", files={"old.txt": "1"}),
    "2.0.0": bundle("otter", "2.0.0", files={"notes.txt": "theirs"}),
}


def install_like_pnpm(folder, *_arguments, **_options):
    manifest = json.loads((folder / "package.json").read_bytes())
    wanted = manifest.get("dependencies", {}) | manifest.get("devDependencies", {})
    locations = {}
    for name, version in wanted.items():
        locations[f"{name}@{version}"] = [f"node_modules/{name}"]
        if not (folder / "node_modules" / name).exists():
            write(folder / "node_modules" / name, RELEASES[version])
    record = {"nodeLinker": "hoisted", "storeDir": "gone", "hoistedLocations": locations}
    lock = f"# {wanted}\n"
    write(folder / "node_modules", {".modules.yaml": json.dumps(record), ".pnpm/lock.yaml": lock})
    write(folder, {"pnpm-lock.yaml": lock})


class Home:
    def __init__(self, folder):
        self.folder = folder
        self.path = write_profile(folder / "home", {"by-hand": bundle("by-hand")})
        self.profile = self.path / "profiles/web"
        self.otter = self.profile / "node_modules/otter"

    def run(self, operation, *arguments):
        env = {"HOME": str(self.folder), "PATH": "", "DSHPM_CACHE_DIR": str(self.folder / "cache")}
        with Session(Options(env=env, cwd=self.folder, home=str(self.path), dsh_version="0.2.1-rc.2")) as session:
            return operation(session, *arguments)

    def install(self, version, is_staged=True):
        return self.run(change.run, f"add otter@{version}", lambda before: self.plan(before, version, is_staged))

    def plan(self, before, version, is_staged):
        after = before.with_manifest(before.manifest.depend("otter", version))
        after = after.with_manifest(
            after.manifest.with_bundles(list(dict.fromkeys([*after.manifest.bundles, "otter"])))
        )
        stage = self.folder / "the-stage/project"
        filesystem.delete(stage)
        inputs = preinstall.inputs(after)
        write(stage, {"package.json": json.dumps(after.manifest.fields)})
        write(stage, {"pnpm-workspace.yaml": inputs["pnpm-workspace.yaml"]})
        install_like_pnpm(stage)
        if is_staged:
            (stage / preinstall.BASE).write_bytes(preinstall.digest(inputs))
        package = Package.at(stage / "node_modules/otter", "otter", is_staged=True)
        return plan.make(before, after.with_installs({"otter": Install(package, version, stage / "node_modules")}))

    def files(self):
        paths = [path for path in self.path.rglob("*") if path.is_file() and ".dshpm" not in path.parts]
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "executable", lambda: run.Pnpm(["pnpm"]))
    monkeypatch.setattr(run, "install", install_like_pnpm)
    monkeypatch.setattr(os, "fsync", lambda _file: None)
    made = Home(tmp_path)
    made.install("1.0.0")
    write(made.otter, {"memory.db": "mine", "notes.txt": "mine"})
    return made


def kept(outcome):
    actions = [action for action in outcome.plan.actions if action.kind == "keep-file"]
    return {action.name.removeprefix("node_modules/"): action.detail for action in actions}


def fail_pnpm(monkeypatch, output):
    def fail(*_arguments, **_options):
        raise failure.Failure(output)

    monkeypatch.setattr(run, "install", fail)


def test_a_file_is_not_called_carried_over_where_the_new_version_has_a_file_in_place_of_its_folder(home):
    (home.otter / "notes.txt").unlink()
    write(home.otter, {"notes.txt/monday": "mine"})
    fates = kept(home.install("2.0.0"))
    assert fates["otter/notes.txt/monday"] == "replaced by the new version's; undo brings yours back"


@pytest.mark.parametrize("is_staged", [True, False], ids=["taken over", "pnpm runs"])
def test_an_update_carries_over_what_the_new_version_lacks_and_undo_brings_back_the_rest(home, is_staged):
    before = home.files()
    assert kept(home.install("2.0.0", is_staged)) == {
        "otter/memory.db": "carried over to the new version",
        "otter/notes.txt": "replaced by the new version's; undo brings yours back",
    }
    assert (home.otter / "memory.db").read_text(encoding="utf-8") == "mine" and (home.otter / "notes.txt").read_text(
        encoding="utf-8"
    ) == "theirs"
    assert not (home.otter / "old.txt").exists()
    home.run(history.undo)
    assert home.files() == before


def test_a_file_that_was_carried_over_or_brought_back_is_still_the_users(home):
    home.install("2.0.0")
    assert "otter/memory.db" in kept(home.run(history.undo))
    assert "otter/memory.db" in kept(home.run(plugins.remove, ["otter"]))


def test_undo_keeps_the_newer_database_without_the_log_of_the_older(home):
    write(home.otter, {"memory.db-wal": "log"})
    home.install("2.0.0")
    (home.otter / "memory.db-wal").unlink()
    write(home.otter, {"memory.db": "newer"})
    home.run(history.undo)
    assert (home.otter / "memory.db").read_text(encoding="utf-8") == "newer" and not (
        home.otter / "memory.db-wal"
    ).exists()


def test_where_nothing_knows_the_original_data_is_carried_over_and_code_is_not(home):
    shutil.rmtree(home.path / ".dshpm/profiles/web/hashes")
    write(home.otter, {"stale.js": ""})
    before = home.files()
    assert {"otter", "otter/memory.db"} <= kept(home.install("2.0.0")).keys()
    assert (home.otter / "memory.db").exists() and not (home.otter / "stale.js").exists()
    home.run(history.undo)
    assert home.files() == before


def test_a_folder_of_many_files_takes_one_line(home):
    write(home.otter, {f"cache/{number}": "" for number in range(30)})
    assert kept(home.run(plugins.remove, ["otter"]))["otter/cache/"].startswith("30 files: taken out")


def test_a_removal_works_when_pnpm_cannot_run(home, monkeypatch):
    fail_pnpm(monkeypatch, "ERR_PNPM_META_FETCH_FAIL")
    home.run(plugins.remove, ["otter"])
    assert not home.otter.exists() and (home.profile / "node_modules/by-hand/index.js").exists()


def test_a_failure_of_pnpm_puts_all_back(home, monkeypatch):
    before = home.files()
    fail_pnpm(monkeypatch, "ENOSPC: no space left")
    with pytest.raises(Refusal) as refused:
        home.install("2.0.0", is_staged=False)
    assert refused.value.findings[0].code == "disk-full" and home.files() == before


@pytest.mark.parametrize("has_packages", [True, False])
def test_a_failed_change_keeps_what_pnpm_had_moved_away_earlier(home, monkeypatch, has_packages):
    if not has_packages:
        shutil.rmtree(home.profile / "node_modules")
    write(home.profile / "node_modules/.ignored/otter", {"memory.db": "the only copy"})
    before = home.files()
    fail_pnpm(monkeypatch, "ENOSPC: no space left")
    with pytest.raises(Refusal):
        home.install("2.0.0", is_staged=False)
    assert home.files() == before


def test_a_package_that_a_failed_change_damaged_is_installed_again_with_the_users_files(home):
    write(home.otter, {"old.txt": "edited"})
    (home.otter / "index.js").unlink()
    assert revert.reinstall(open_profile(home.path).layout, ["otter"]) == []
    assert (home.otter / "index.js").exists() and (home.otter / "memory.db").read_text(encoding="utf-8") == "mine"
    assert (home.otter / "old.txt.dshpm-kept").read_text(encoding="utf-8") == "edited"


def test_a_file_that_leaves_the_cache_during_the_take_over_is_noticed(home, monkeypatch):
    before = home.files()
    take = node_modules.take

    def take_after_a_cleaner(result, after):
        (after.packages.stages[0] / "otter/notes.txt").unlink()
        take(result, after)

    monkeypatch.setattr(node_modules, "take", take_after_a_cleaner)
    with pytest.raises(Refusal, match="deleted from the cache"):
        home.install("2.0.0")
    assert home.files() == before


def test_restore_swaps_a_hand_copied_plugin_back_in(home):
    home.run(plugins.remove, ["otter"])
    before = home.files()
    shutil.rmtree(home.profile / "node_modules/by-hand")
    home.run(history.restore, None)
    assert home.files() == before


def test_a_profile_is_copied_removed_and_brought_back_whole(home):
    home.run(profiles.copy, "web", "spare")
    assert (home.path / "profiles/spare/node_modules/otter/memory.db").read_text(encoding="utf-8") == "mine"
    before = home.files()
    home.run(profiles.remove, "web")
    assert not home.profile.exists()
    home.run(history.undo)
    assert home.files() == before


def break_renames(monkeypatch, start, is_lasting):
    """Fail the rename of that number. Failing all later ones too stops the revert, as a kill would."""
    replace, steps, failed = os.replace, count(), []

    def rename(source, target):
        step = next(steps)
        if step == start or (is_lasting and step > start):
            failed.append(step)
            raise OSError(errno.EIO, "Injected failure")
        replace(source, target)

    monkeypatch.setattr(os, "replace", rename)
    return failed


CHANGES = {
    "files": lambda home: home.run(plugins.disable, ["otter"]),
    "take over": lambda home: home.install("2.0.0"),
    "pnpm": lambda home: home.run(plugins.remove, ["otter"]),
    "folder": lambda home: home.run(profiles.copy, "web", "spare"),
}


@pytest.mark.parametrize("is_lasting", [False, True], ids=["failure", "kill"])
@pytest.mark.parametrize("way", CHANGES)
def test_a_change_that_stops_at_any_rename_loses_nothing(home, monkeypatch, way, is_lasting):
    before = home.files()
    saved = shutil.copytree(home.path, home.folder / "saved")
    CHANGES[way](home)
    after = home.files()
    reverted = 0
    for start in count():
        shutil.rmtree(home.path)
        shutil.copytree(saved, home.path)
        with monkeypatch.context() as patch, suppress(Refusal):
            failed = break_renames(patch, start, is_lasting)
            CHANGES[way](home)
        home.run(Session.open)
        assert home.files() in (before, after)
        reverted += home.files() == before
        if not failed:
            break
    assert reverted > 2 and home.files() == after != before


def test_a_command_that_only_reads_works_when_the_revert_fails(home, monkeypatch):
    before = home.files()

    def die(*_arguments, **_options):
        break_renames(patch, 0, is_lasting=True)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(run, "install", die)
        with pytest.raises(Refusal):
            home.run(plugins.remove, ["otter"])
        assert home.run(lambda session: session.open() and session.notices)[0].code == "revert-failed"
    home.run(Session.open)
    assert home.files() == before


def test_a_revert_ends_where_it_would_need_pnpm_and_there_is_none(home, monkeypatch):
    home.install("2.0.0")
    entry = home.path / ".dshpm/profiles/web/history/2"
    (entry / "change.json").rename(entry / "pending.json")
    manifest = json.loads((home.profile / "package.json").read_bytes())
    manifest["dependencies"]["heron"] = "1.0.0"
    write(home.profile, {"package.json": json.dumps(manifest)})
    monkeypatch.undo()
    notices = home.run(lambda session: session.open() and session.notices)
    assert "pnpm could not restore node_modules" in notices[-1].message and not entry.exists()


def test_a_revert_ends_where_node_modules_is_an_empty_mount(home, monkeypatch):
    modules = home.profile / "node_modules"
    shutil.rmtree(modules)
    modules.mkdir()
    before, rmdir = home.files(), os.rmdir

    def rmdir_of_a_mount(path, **options):
        if os.fspath(path).endswith(str(modules)):
            raise OSError(errno.EBUSY, "Device or resource busy")
        rmdir(path, **options)

    monkeypatch.setattr(os, "rmdir", rmdir_of_a_mount)
    fail_pnpm(monkeypatch, "ENOSPC: no space left")
    with pytest.raises(Refusal) as refused:
        home.install("2.0.0", is_staged=False)
    assert [finding.code for finding in refused.value.findings] == ["disk-full"]
    assert home.files() == before and not state.names(modules)


@pytest.mark.parametrize("way", ["take over", "pnpm"])
def test_a_change_to_a_package_that_dsh_has_loaded_is_refused_before_the_first_write(home, monkeypatch, way):
    addon = home.otter / "build/addon.node"
    with loaded(addon, monkeypatch):
        before = home.files()
        with monkeypatch.context() as patch, pytest.raises(Refusal) as refused:
            patch.setattr(journal, "begin", lambda *_arguments: pytest.fail("The change has begun."))
            CHANGES[way](home)
        (finding,) = refused.value.findings
        assert (finding.code, finding.at.file) == ("files-in-use", addon)
        assert home.files() == before
        assert home.run(plugins.disable, ["otter"]).plan.changed
    assert CHANGES[way](home).plan.changed


def test_a_failed_change_is_reverted_around_another_package_that_dsh_has_loaded(home, monkeypatch):
    def fail_late(_real):
        (home.profile / "node_modules/by-hand/index.js").unlink()
        raise KeyboardInterrupt

    def install(session):
        apply.apply(home.plan(session.open(), "2.0.0", is_staged=True), "update", fail_late)

    with loaded(home.profile / "node_modules/by-hand/addon.node", monkeypatch):
        before = home.files()
        with pytest.raises(KeyboardInterrupt):
            home.run(install)
        assert home.files() == before


def test_a_plan_is_not_applied_to_a_profile_that_changed_meanwhile(home):
    plan = home.plan(open_profile(home.path), "2.0.0", is_staged=True)
    write(home.profile, {"cordis.patch.yml": "# Edited.\n[]\n"})
    before = home.files()
    assert apply.apply(plan, "update") is None and home.files() == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_dependency_moves_between_the_sections_of_a_lock_file_and_back(newline):
    def lock(*lines):
        return newline.join(["importers:", "", "  .:", *lines, "", "packages:", ""]).encode()

    scoped = ["      '@pond/otter':", "        specifier: ^1.0.0", "        version: 1.0.0"]
    other = ["      heron:", "        specifier: 2.0.0", "        version: 2.0.0"]
    on = lock("    dependencies:", *scoped, *other)
    off = lock("    dependencies:", *other, "    devDependencies:", *scoped)
    assert lock_file.move_dependency(on, "@pond/otter", "devDependencies") == off
    assert lock_file.move_dependency(off, "@pond/otter", "dependencies") == on
    assert lock_file.move_dependency(on, "absent", "devDependencies") == on
