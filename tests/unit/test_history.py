"""The history, undo and restore, in this process. Every plugin is copied in by hand, so neither pnpm nor Node runs."""

import errno
import json
import os
import shutil
import stat
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import pytest
from support.plugins import bundle, plain, preset, write
from support.profiles import check, write_profile

from dsh_pm.changes import plan
from dsh_pm.checks import files
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import change, plugins
from dsh_pm.operations import history as listing
from dsh_pm.operations.history import restore, undo
from dsh_pm.operations.session import Options, Session
from dsh_pm.profile import history, old_history
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.store import PART_BYTES, Store
from dsh_pm.system import filesystem
from dsh_pm.transaction import journal

RELEASED = Path(__file__).parents[1] / "fixtures/released"
posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")


class Killed(BaseException):
    pass


class Home:
    def __init__(self, folder, name="web"):
        self.folder = folder
        self.layout = Layout(folder / "home", name)
        self.patch = self.layout.patch
        self.otter = self.layout.node_modules / "otter"
        self.store = Store(self.layout).folder

    def run(self, operation, *arguments, dry_run=False):
        options = Options(
            env={"DSHPM_CACHE_DIR": str(self.folder / "cache"), "HOME": str(self.folder), "PATH": ""},
            cwd=self.folder,
            home=str(self.layout.home),
            profile=self.layout.name,
            dsh_version="0.2.1-rc.2",
            dry_run=dry_run,
        )
        with Session(options) as session:
            return operation(session, *arguments)

    def change(self, contents, summary="edit", **fields):
        def make(profile):
            after = profile
            for path, data in contents.items():
                after = after.write(path, data)
            return replace(plan.make(profile, after), **fields)

        return self.run(change.run, summary, make)

    def set(self, value, **fields):
        return self.change({self.patch: f"- id: otter\n  config:\n    depth: {value}\n".encode()}, **fields)

    def refuses(self, code, operation, *arguments):
        before = self.files()
        with pytest.raises(Refusal) as raised:
            self.run(operation, *arguments)
        assert raised.value.findings[0].code == code and self.files() == before
        return raised.value.findings[0]

    def files(self, with_records=False):
        paths = [path for path in self.layout.home.rglob("*") if path.is_file()]
        return {path: path.read_bytes() for path in paths if with_records or self.layout.records not in path.parents}

    def ids(self):
        return [entry.id for entry in history.entries(self.layout)]

    def stored(self, data):
        return [path for path in self.store.iterdir() if path.read_bytes() == data]

    def as_if_killed(self):
        entry = history.numbered(self.layout)[-1]
        (entry / history.DONE).rename(entry / history.PENDING)


@pytest.fixture
def home(tmp_path):
    write_profile(tmp_path / "home", {"otter": bundle("otter")})
    return Home(tmp_path)


@pytest.fixture
def short_history(monkeypatch):
    monkeypatch.setattr(history, "KEPT", 3)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def said(outcome):
    return "\n".join(finding.message for finding in outcome.plan.findings)


def test_each_undo_goes_one_change_further_back_and_can_be_undone(home):
    states = [home.files()]
    for value in (1, 2):
        home.set(value)
        states.append(home.files())
    for expected in (states[1], states[0]):
        home.run(undo)
        assert home.files() == expected
    assert "no change to undo" in said(home.run(undo))
    assert "already undone" in said(home.run(undo, 1))
    home.run(undo, 4)
    assert home.files() == states[1]
    home.refuses("no-such-change", undo, 99)


def test_the_history_quotes_a_path_with_a_space(home):
    write(home.folder / "my presets/brief", preset())
    home.run(plugins.add_presets, ["./my presets/brief"])
    assert home.run(listing.history)[0][0]["summary"] == 'preset add "./my presets/brief"'


def test_undo_keeps_a_later_edit_and_refuses_one_in_the_same_place(home):
    home.set(1)
    home.set(2)
    edited = home.patch.read_text(encoding="utf-8") + "- id: timer\n  disabled: false\n"
    home.patch.write_text(edited.replace("depth: 2", "depth: 7"), encoding="utf-8")
    assert "dshpm history 2" in home.refuses("undo-conflict", undo).hint
    home.patch.write_text(edited, encoding="utf-8")
    home.run(undo)
    assert home.patch.read_text(encoding="utf-8") == edited.replace("depth: 2", "depth: 1")


def test_restore_takes_back_what_others_did_and_undo_returns_it(home):
    write(home.layout.presets / "brief", preset())
    home.refuses("no-such-change", restore)
    home.set(1)
    good = home.files()
    write(home.layout.folder, {"cordis.patch.yml": "\t[", "node_modules/stray/package.json": "{}"})
    write(home.layout.home, {"cordis.patch.yml": "[]", ".agent-presets/brief/agent.cordis.yml": "["})
    (home.otter / "index.js").unlink()
    broken = home.files(with_records=True)
    assert home.run(restore, dry_run=True).plan.changed and home.files(with_records=True) == broken
    broken = home.files()
    home.run(restore)
    assert home.files() == good
    fields, shown = home.run(listing.entry, 2)
    assert fields["outside"] and {"stray", "cordis.patch.yml"} <= {action.name for action in shown.actions}
    home.run(undo)
    assert home.files() == broken


def test_restore_works_beside_a_presets_file_that_is_too_large_to_keep(home):
    write(home.layout.presets / "brief", preset(**{"model.bin": bytes(9 << 20)}))
    home.set(1)
    good = home.files()
    home.patch.unlink()
    home.run(restore)
    assert home.files() == good


def test_a_file_that_restore_takes_from_a_plugin_is_named_and_outlasts_pruning(home, short_history):
    home.set(1)
    write(home.otter, {"data/memory.db": "the only copy"})
    outcome = home.run(restore)
    assert "data/memory.db" in said(outcome) and not (home.otter / "data").exists()
    for value in range(2, 8):
        home.set(value)
    assert home.ids() == [outcome.change, 6, 7, 8]
    assert not home.stored(b"- id: otter\n  config:\n    depth: 2\n")
    home.run(undo, outcome.change)
    assert (home.otter / "data/memory.db").read_text(encoding="utf-8") == "the only copy"
    for value in range(4):
        home.set(value)
    assert "already undone" in said(home.run(undo, outcome.change))


def test_a_plugins_own_data_is_no_outside_change_but_its_code_is(home):
    home.set(1)
    write(home.otter, {"data/starts.log": "started"})
    assert [entry["outside"] for entry in home.run(listing.history)[0]] == [False]
    write(home.otter, {"lib/more.js": "// Mine."})
    assert [entry["outside"] for entry in home.run(listing.history)[0]] == [True, False]
    assert not home.run(restore, 2).plan.changed


def test_a_plugin_that_grows_too_large_to_keep_is_no_outside_change(home, monkeypatch):
    monkeypatch.setattr("dsh_pm.profile.states._MAX_BYTES", 5000)
    home.set(1)
    write(home.otter, {"memory.db": bytes(9000)})
    assert [entry["outside"] for entry in home.run(listing.history)[0]] == [False]


def test_a_database_is_not_held_in_memory_to_find_outside_changes(home):
    home.set(1)
    write(home.otter, {"memory.db": os.urandom(8 * PART_BYTES)})
    tracemalloc.start()
    journal.unrecorded(home.layout)
    _now, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * PART_BYTES


def test_a_locked_file_costs_only_the_copy_of_its_plugin(home, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(Store, "save_content", lambda _store, path: failing(errno.EACCES)(path))
        home.set(1)
    good = home.files()
    home.patch.unlink()
    assert "otter is left as it is" in said(home.run(restore)) and home.files() == good


def test_code_that_a_row_loads_by_path_comes_back_whatever_its_name(home):
    names = ["my code/插件 1.mjs", "lib/a.js.d/b.js", "lib/c.cjs"]
    write(home.layout.folder, dict.fromkeys(names, "export function apply() {}"))
    rows = f"- insert: [{{id: a, name: './{names[0]}'}}]\n"
    rows += f"- insert:\n  - id: b\n    name: ./{names[1]}\n# ./run --with ./{names[2]} and "
    home.change({home.patch: rows.encode() + "./旧.js\n".encode("gbk")})
    good = home.files()
    for name in names:
        (home.layout.folder / name).unlink()
    home.run(restore)
    assert home.files() == good


def test_the_hint_of_an_undo_names_an_entry_that_exists(home):
    home.set(1)
    (history.folder(home.layout) / "2").mkdir()  # A kill came before the record was written.
    write(home.layout.home, {"cordis.patch.yml": "[]\n"})
    assert "dshpm restore 1" in home.run(undo).plan.findings[-1].hint


def test_a_hand_edit_that_restore_replaced_outlasts_pruning(home, short_history):
    rows = write(home.layout.presets / "brief", preset()) / "agent.cordis.yml"
    home.set(1)
    write(rows.parent, preset("My own words."))
    outcome = home.run(restore)
    for value in range(2, 6):
        home.set(value)
    assert "My own words." not in rows.read_text(encoding="utf-8")
    home.run(undo, outcome.change)
    assert "My own words." in rows.read_text(encoding="utf-8")


def test_the_next_change_repairs_a_damaged_copy_of_a_sound_plugin(home):
    home.set(1)
    code = (home.otter / "index.js").read_bytes()
    (part,) = home.stored(code)
    part.write_bytes(code.upper())
    os.utime(part, (0, time.time() + 1))  # The clock of the disk may be coarse.
    home.set(2)
    (home.otter / "index.js").unlink()
    home.run(restore, 1)
    assert (home.otter / "index.js").read_bytes() == code


def test_the_undo_of_a_restore_names_what_a_plugin_wrote_since(home):
    home.set(1)
    (home.otter / "index.js").unlink()
    home.run(restore)
    write(home.otter, {"memory.db": "new"})
    outcome = home.run(undo)
    assert "memory.db" in said(outcome)
    home.run(undo, outcome.change)
    assert (home.otter / "memory.db").read_text(encoding="utf-8") == "new"


@pytest.fixture
def repaired(home):
    """Entry 2 lacks the hand-copied plugins, which pnpm has moved away. Change 3 brings them back."""
    modules = home.layout.node_modules
    write(modules / "reader", plain("reader"))
    home.change({home.patch: b"- insert: [{id: reader, name: reader}]\n"})
    for name in ("otter", "reader"):
        filesystem.move(modules / name, modules / ".ignored" / name)
    assert home.run(restore).change == 3
    filesystem.delete(modules / ".ignored")
    return home


@pytest.mark.parametrize("way_back", [(restore, 2), (undo, 3)])
def test_going_back_keeps_the_hand_copied_plugins_that_are_still_loaded(repaired, way_back):
    good = repaired.files()
    outcome = repaired.run(*way_back)
    assert said(outcome).count("is not taken out") == 2 and repaired.files() == good
    assert "still has an error" not in said(outcome)


def test_an_undo_that_changes_no_file_does_not_stop_the_next_one(repaired):
    repaired.change({repaired.layout.folder / "note": b"mine"})
    (repaired.layout.folder / "note").unlink()
    assert [repaired.run(undo, *wanted).plan.undoes for wanted in ([4], [], [])] == [4, 3, 1]


def test_restore_brings_back_a_hand_copied_plugin_that_the_state_lacks_and_loads(repaired):
    good = repaired.files()
    repaired.change({repaired.patch: b"[]\n"})
    filesystem.delete(repaired.layout.node_modules / "reader")
    repaired.run(restore, 2)
    assert repaired.files() == good


def test_no_hint_installs_a_hand_copied_plugin_from_a_registry(repaired):
    filesystem.delete(repaired.layout.node_modules / "reader")
    (finding,) = [finding for finding in check(repaired.layout.home) if finding.is_error]
    assert "copied in by hand" in finding.hint and not finding.commands


def test_no_bundle_is_said_to_come_or_go_with_a_manifest_that_cannot_be_read(home):
    home.set(1)
    home.layout.manifest.write_text("{", encoding="utf-8")
    for shown in (home.run(restore).plan, home.run(undo).plan, home.run(listing.entry, 2)[1]):
        assert [(action.kind, action.name) for action in shown.actions] == [("edit-file", "package.json")]


def test_a_deleted_file_of_the_users_outlasts_pruning(home, short_history):
    notes = write(home.layout.presets / "brief", preset(**{"notes.md": "mine"})) / "notes.md"
    home.change({notes: None})
    for value in range(4):
        home.set(value)
    home.run(undo, 1)
    assert notes.read_text(encoding="utf-8") == "mine"


def test_restore_never_applies_a_damaged_copy(home):
    npmrc = write(home.layout.folder, {".npmrc": "fund=false\n"}) / ".npmrc"
    home.set(1)
    for data in ((home.otter / "index.js").read_bytes(), npmrc.read_bytes()):
        home.stored(data)[0].write_bytes(b"x" * len(data))
    outcome = home.run(restore)
    assert not outcome.plan.changed and said(outcome).count("its copy in the history is damaged") == 2
    home.stored(home.patch.read_bytes())[0].unlink()
    home.refuses("damaged-record", restore)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("[]\n# damaged\n", encoding="utf-8")])
def test_undo_and_revert_never_apply_a_damaged_copy(home, damage):
    home.set(1)
    first = home.patch.read_bytes()
    home.set(2)
    damage(home.stored(first)[0])
    home.refuses("damaged-record", undo)
    assert [finding.subject for finding in files.damaged_history(home.layout)] == ["1", "2"]
    home.as_if_killed()
    before = home.files()
    assert home.run(lambda session: session.open() and session.notices)[0].code == "damaged-record"
    assert home.files() == before


def test_undo_never_applies_a_damaged_copy_of_a_package(home):
    home.set(1)
    write(home.otter, {"memory.db": "mine"})
    home.run(restore)
    home.stored(b"mine")[0].write_text("mind", encoding="utf-8")
    home.refuses("damaged-record", undo)


def test_a_damaged_state_falls_back_on_the_copies_of_the_change(home, monkeypatch):
    monkeypatch.setattr("dsh_pm.sources.fresh_install.install", lambda *_arguments: home.folder / "no-packages")
    home.set(1)
    good = home.files()
    (home.store / history.last_change(home.layout).record["state"]["parts"][0]).write_text("{}", encoding="utf-8")
    home.patch.unlink()
    assert "no full record" in said(home.run(restore)) and home.files() == good


@posix_only
def test_restore_brings_modes_back(home):
    write(home.layout.folder, {".npmrc": "fund=false\n", "node_modules/otter/key": "k"})
    private = [home.layout.folder / ".npmrc", home.patch, home.otter / "key"]
    for path in private:
        path.chmod(0o600)
    home.set(1)
    assert mode(home.patch) == 0o600
    for disturb in (Path.unlink, lambda path: path.chmod(0o644)):
        for path in private:
            disturb(path)
        home.run(restore, 1)
        assert [mode(path) for path in private] == [0o600] * 3
    assert {mode(path) for path in home.store.iterdir()} == {0o600} and mode(home.store) == 0o700


@posix_only
@pytest.mark.parametrize("how", ["undo", "revert"])
def test_undo_and_revert_bring_modes_back(home, how):
    script = write(home.layout.folder, {"run.sh": "true"}) / "run.sh"
    script.chmod(0o750)
    home.patch.chmod(0o664)
    home.change({script: None, home.patch: b"[] # secret\n"}, modes={home.patch: 0o600})
    assert mode(home.patch) == 0o600
    if how == "undo":
        home.run(undo)
    else:
        home.as_if_killed()
        home.run(Session.open)
    assert (mode(script), mode(home.patch)) == (0o750, 0o664)


@posix_only
def test_a_file_that_the_user_made_private_since_stays_private(home):
    home.patch.chmod(0o644)
    home.set(1)
    home.set(2)
    home.patch.chmod(0o600)
    home.run(undo)
    home.run(restore, 2)
    assert mode(home.patch) == 0o600


def test_a_growing_log_is_not_stored_whole_each_time(home):
    log = write(home.otter, {"model.bin": os.urandom(2 * PART_BYTES), "log": os.urandom(3 * PART_BYTES)}) / "log"
    for value in range(10):
        home.set(value)
        with log.open("ab") as file:
            file.write(b"started\n")
    size = sum(path.stat().st_size for path in home.layout.records.rglob("*") if path.is_file())
    assert size < 5.2 * PART_BYTES


@pytest.mark.parametrize("moved", ["sessions/one/log.zstd", "sessions/one"])
def test_a_large_file_or_a_folder_is_moved_aside_and_back(home, short_history, moved):
    write(home.layout.home, {"sessions/one/log.zstd": bytes(9 << 20)})
    path = home.layout.home / moved
    before = home.files()
    home.change({}, moves_aside=(path,))
    assert not path.exists()
    home.as_if_killed()
    home.run(Session.open)
    assert home.files() == before

    home.change({}, moves_aside=(path,))
    for value in range(4):
        home.set(value)
    path.write_text("another", encoding="utf-8")
    outcome = home.run(undo, 1)
    assert (home.layout.home / "sessions/one/log.zstd").read_bytes() == bytes(9 << 20)
    home.run(undo, outcome.change)
    assert path.read_text(encoding="utf-8") == "another"


def test_a_revert_keeps_a_file_that_was_moved_aside_if_another_has_taken_its_name(home):
    log = write(home.layout.home, {"sessions/one/log": "old"}) / "sessions/one/log"
    home.change({}, moves_aside=(log,))
    home.as_if_killed()
    log.write_bytes(b"new")
    assert "log.dshpm-kept" in home.run(lambda session: session.open() and session.notices)[-1].message
    assert {path.name: path.read_bytes() for path in log.parent.iterdir()} == {"log": b"new", "log.dshpm-kept": b"old"}


def test_a_lock_that_a_power_cut_filled_with_zeros_is_taken_over(home):
    home.layout.write_lock.write_bytes(bytes(6))
    os.utime(home.layout.write_lock, (time.time() - 60,) * 2)
    assert home.set(1).change == 1


def test_a_rescued_file_that_dsh_wrote_again_comes_back_and_the_newer_one_is_kept(home):
    credentials = write(home.layout.home, {".credentials.yaml": "KEY: [\n"}) / ".credentials.yaml"
    home.change({credentials: b"{}\n"}, is_rescue=True)
    credentials.write_text("LOGIN: new\n", encoding="utf-8")
    outcome = home.run(undo)
    assert credentials.read_text(encoding="utf-8") == "KEY: [\n"
    home.run(undo, outcome.change)
    assert credentials.read_text(encoding="utf-8") == "LOGIN: new\n"


@pytest.mark.parametrize(("summary", "is_rescue"), [("rescue", False), ("anything", True)])
def test_a_rescue_is_known_by_its_field_and_not_by_its_summary(home, summary, is_rescue):
    home.set(1, summary=summary, is_rescue=is_rescue)
    assert len(home.run(undo).plan.findings) == 1 + is_rescue


def test_a_change_that_fails_leaves_nothing_in_the_store(home, monkeypatch):
    monkeypatch.setattr(journal, "finish", lambda *_arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        home.set("hunter2")
    assert home.files(with_records=True) == home.files()


def failing(number):
    def fail(path, *_arguments, **_options):
        raise OSError(number, os.strerror(number), str(path))

    return fail


def test_the_cause_of_a_failure_is_told_with_the_notes_of_its_revert(home, monkeypatch):
    def edit_and_fail(*_arguments):
        home.patch.write_bytes(b"\t[")
        failing(errno.ENOSPC)(home.patch)

    monkeypatch.setattr(journal, "finish", edit_and_fail)
    with pytest.raises(Refusal) as raised:
        home.set(1)
    cause, note = raised.value.findings
    assert cause.is_error and os.strerror(errno.ENOSPC) in cause.message and "dshpm-kept" in note.message


def test_a_full_disk_in_restore_is_called_so(home, monkeypatch):
    home.set(1)
    (home.otter / "index.js").unlink()
    monkeypatch.setattr(shutil, "copyfile", failing(errno.ENOSPC))
    monkeypatch.setattr(shutil, "copy2", failing(errno.ENOSPC))  # On Windows it does not call copyfile.
    home.refuses("disk-full", restore)


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_a_read_only_cache_is_called_so_and_does_not_stop_a_plain_undo(home, monkeypatch, number):
    home.set(1)
    mkdir = Path.mkdir

    def mkdir_outside_the_cache(path, *arguments, **options):
        if path.is_relative_to(home.folder / "cache"):
            failing(number)(path)
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", mkdir_outside_the_cache)
    assert "DSHPM_CACHE_DIR" in home.refuses("read-only", restore).hint
    assert home.run(undo).change == 2


def released(tmp_path, release, name="web"):
    source = RELEASED / "67df947" if release == "67df947" else RELEASED
    shutil.copytree(source / "home", tmp_path / "home")
    return Home(tmp_path, name)


def contents_of(home):
    """All that the history holds, in a form that does not depend on its format."""
    held = []
    for entry in history.entries(home.layout):
        sides = [{path: entry.read(side, path) for path in entry.paths} for side in ("before", "after")]
        packages = home.folder / "extracted"
        for name, item in entry.record["replaced"].items():
            entry.store.extract(item, packages / name)
        replaced = {path: path.read_bytes() for path in packages.rglob("*") if path.is_file()}
        filesystem.delete(packages)
        held.append((entry.summary, entry.is_outside, "state" in entry.record, sides, replaced))
    return held


@pytest.mark.parametrize(("release", "count"), [("d8c5fc0", 4), ("67df947", 5)])
def test_an_old_history_is_read_without_a_write_and_converted_without_a_loss(tmp_path, release, count):
    home = released(tmp_path, release)
    on_disk = home.files(with_records=True)
    held = contents_of(home)
    assert len(held) == count and not list(files.damaged_history(home.layout))
    for _summary, _is_outside, has_state, _sides, _replaced in held:
        assert has_state == (release == "67df947")
    for number, (_summary, _is_outside, _has_state, sides, _replaced) in enumerate(held, 1):
        old_copy = history.folder(home.layout) / f"{number}/after/profiles/web/cordis.patch.yml"
        assert sides[1][home.patch] == old_copy.read_bytes()
        assert home.run(listing.entry, number, dry_run=True)[0]["id"] == number
    assert home.files(with_records=True) == on_disk

    journal.upgrade(home.layout)
    assert contents_of(home) == held
    for entry in history.numbered(home.layout):
        assert json.loads(history.record_file(entry).read_bytes())["version"] == 2 and len(os.listdir(entry)) == 1
    assert not (home.layout.own_records / "kept").exists()


@pytest.mark.parametrize("step", ["rename", "delete"])
def test_a_conversion_that_is_killed_loses_nothing_and_goes_on(tmp_path, monkeypatch, step):
    home = released(tmp_path, "67df947")
    held = contents_of(home)
    real = getattr(filesystem, step)
    calls = []

    def once_then_killed(*paths):
        if os.path.lexists(paths[0]):
            calls.append(paths)
        if len(calls) > 1:
            raise Killed
        real(*paths)

    kills = 0
    while (home.layout.own_records / "kept").exists():
        calls.clear()
        with monkeypatch.context() as patched:
            patched.setattr(filesystem, step, once_then_killed)
            try:
                journal.upgrade(home.layout)
            except Killed:
                kills += 1
        assert contents_of(home) == held and kills < 100
    assert kills > 10


def test_a_reader_that_meets_a_running_conversion_sees_the_whole_entry(tmp_path, monkeypatch):
    home = released(tmp_path, "67df947")
    held = contents_of(home)
    convert = old_history.convert

    def convert_too_late(*arguments):
        monkeypatch.setattr(old_history, "convert", convert)
        journal.upgrade(home.layout)
        return convert(*arguments)

    monkeypatch.setattr(old_history, "convert", convert_too_late)
    assert contents_of(home) == held


def test_a_damaged_old_entry_is_left_as_it_is(tmp_path):
    home = released(tmp_path, "67df947")
    copy = history.folder(home.layout) / "2/before/profiles/web/package.json"
    copy.write_text("{}", encoding="utf-8")
    journal.upgrade(home.layout)
    assert [finding.subject for finding in files.damaged_history(home.layout)] == ["2"]
    assert copy.read_text(encoding="utf-8") == "{}" and (home.layout.own_records / "kept").exists()


def test_an_old_restore_is_undone_with_the_file_that_it_took(tmp_path):
    home = released(tmp_path, "67df947")
    home.run(undo, 5)  # The fixture has no copy of otter, which a plain undo would take for an outside change.
    assert "depth" not in home.patch.read_text(encoding="utf-8")
    home.run(undo)
    assert (home.layout.node_modules / "mine/memory.db").read_text(encoding="utf-8") == "What the user told it.\n"
    assert home.patch.read_text(encoding="utf-8").endswith("# A note by hand.\n")


def test_a_profile_that_an_old_release_removed_comes_back(tmp_path):
    home = released(tmp_path, "67df947", "spare")
    home.run(undo)
    assert (
        "depth: 3" in home.patch.read_text(encoding="utf-8") and (home.layout.node_modules / "mine/index.js").exists()
    )
    home.run(undo)
    assert not home.layout.folder.exists()
