"""What differs on Windows, and on a disk that ignores case: programs, open files, links, long paths and text."""

import errno
import io
import os
import stat
import subprocess
import sys
from functools import partial

import environment
import pytest
from support.plugins import preset, write
from support.profiles import write_profile
from support.systems import IS_WINDOWS, needs_junctions, needs_sh, needs_symlinks
from support.windows import StandIn

from dsh_pm.cli import terminal
from dsh_pm.cli.options import UsageError
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import yaml_render
from dsh_pm.formats.values import Js, to_utf8
from dsh_pm.operations import history
from dsh_pm.operations import plugins as plugin_operations
from dsh_pm.operations.session import Options, Session
from dsh_pm.pnpm import state
from dsh_pm.profile import files, layout
from dsh_pm.sources import archive
from dsh_pm.system import context, filesystem, process, windows
from dsh_pm.transaction import writes
from dsh_pm.trial import scratch

on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="it calls Windows")
on_real_windows = pytest.mark.skipif(
    not IS_WINDOWS or environment.IS_WINE, reason="it needs a real Windows: Wine has no junctions or access lists"
)


def programs(folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).touch(mode=0o755)
    return folder


@pytest.mark.parametrize("entry", ["", ".", "bin", "./bin"])
def test_a_program_is_never_taken_from_the_current_folder(tmp_path, monkeypatch, entry):
    monkeypatch.chdir(programs(tmp_path, "node", "node.cmd"))
    programs(tmp_path / "bin", "node", "node.cmd")
    empty = programs(tmp_path / "empty")
    with context.use(context.Context({"PATH": f"{entry}{os.pathsep}{empty}"})):
        assert context.which("node") is None
        assert context.which("./node").startswith(str(tmp_path / "node"))
        assert process.environment()["PATH"] == str(empty)
        with pytest.raises(FileNotFoundError):
            process.run(["node"])


def test_on_windows_a_script_is_not_taken_for_a_program(tmp_path, monkeypatch):
    scripts = programs(tmp_path / "scripts", "git", "git.js", "git.vbs")
    (scripts / "git.exe").mkdir()
    real = programs(tmp_path / "real", "git", "git.cmd")
    monkeypatch.setattr(context, "_IS_WINDOWS", True)
    with context.use(context.Context({"PATH": f'{scripts}{os.pathsep}"{real}"', "PATHEXT": ".JS;.VBS;.EXE;.CMD"})):
        assert context.which("git") == context.which("git.cmd") == str(real / "git.cmd")


def test_a_program_that_needs_no_folder_does_not_start_in_the_current_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with context.use(context.Context(os.environ)):
        write(tmp_path, {"plugin.txt": ""})
        assert process.run([sys.executable, "-c", "open('plugin.txt')"], tmp_path).status == 0
        assert process.run([sys.executable, "-c", "open('plugin.txt')"]).status == 1


@on_windows
@pytest.mark.skipif(environment.IS_WINE, reason="Wine's cmd.exe ignores NoDefaultCurrentDirectoryInExePath")
def test_a_cmd_file_does_not_take_its_own_program_from_the_current_folder(tmp_path):
    write(tmp_path / "plugin", {"inner.cmd": "@echo plugin"})
    write(tmp_path / "bin", {"outer.cmd": "@inner", "inner.cmd": "@echo real"})
    with context.use(context.Context({**os.environ, "PATH": str(tmp_path / "bin")})):
        assert process.run(["outer"], tmp_path / "plugin").stdout.strip() == "real"


@needs_sh
def test_gitpython_does_not_search_for_a_git_of_its_own(tmp_path):
    write(tmp_path, {"git": "#!/bin/sh\n: > ran\n", "bin/git": "#!/bin/sh\necho git version 2.50.0\n"})
    for name in ("git", "bin/git"):
        (tmp_path / name).chmod(0o755)
    script = "import sys; from dsh_pm.sources import git; git._load_gitpython(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, tmp_path / "bin/git"], cwd=tmp_path, env={"PATH": "."}, check=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("call", ["open", "replace", "unlink"])
def test_a_write_a_rename_and_a_deletion_wait_for_a_scanner(tmp_path, monkeypatch, call):
    StandIn(monkeypatch)
    real = getattr(os, call)
    blocked = []

    def held_at_first(path, *arguments, **options):
        if os.path.lexists(path) or call == "open":
            blocked.append(path)
            if len(blocked) <= 2:
                raise PermissionError(errno.EACCES, "The file is in use")
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, call, held_at_first)
    writes.replace_file(tmp_path / "a", b"new", tmp_path)
    assert (tmp_path / "a").read_bytes() == b"new"
    writes.replace_file(tmp_path / "a", None, tmp_path)
    assert len(blocked) > 2 and os.listdir(tmp_path) == []


@on_windows
def test_a_file_is_in_use_only_while_it_is_open(tmp_path, monkeypatch):
    monkeypatch.setattr(filesystem, "_PAUSES_S", ())
    file = write(tmp_path, {"数据/memory.db": "x"}) / "数据/memory.db"
    with open(file, "rb"):
        assert filesystem.file_in_use([tmp_path]) == file
    assert filesystem.file_in_use([tmp_path, tmp_path / "gone"]) is None


def test_the_long_form_of_a_windows_path_and_the_way_back():
    forms = {r"C:\a\b": r"\\?\C:\a\b", r"\\server\share\a": r"\\?\UNC\server\share\a"}
    for path, long_form in forms.items():
        assert filesystem.extended(path) == filesystem.extended(long_form) == long_form
        assert filesystem.ordinary(long_form) == filesystem.ordinary(path) == path


def test_a_path_of_over_260_characters_is_copied_packed_read_and_deleted(tmp_path):
    name = "/".join(["a-long-folder-name" * 3] * 6) + "/index.js"
    write(filesystem.unlimited(tmp_path / "package"), {name: "deep", "package.json": "{}"})
    filesystem.copy(tmp_path / "package", tmp_path / "copy")
    state.clone(tmp_path / "copy", tmp_path / "clone")
    archive.pack(tmp_path / "clone", tmp_path / "a.tgz", with_node_modules=False)
    unpacked = archive.unpack(tmp_path / "a.tgz", "a.tgz", tmp_path / "unpacked")
    assert sorted(files.names_under(unpacked)) == [name, "package.json"]
    assert files.read(unpacked / name) == b"deep" and state.count_files(unpacked) == 2
    for path in tmp_path.iterdir():
        filesystem.delete(path)
    assert os.listdir(tmp_path) == []


def test_a_junction_is_laid_out_as_windows_documents_it():
    header = bytes.fromhex("030000a0 2400 0000") + bytes.fromhex("0000 1000 1200 0800")
    assert windows.junction_data("C:\\a") == header + "\\??\\C:\\a\0C:\\a\0".encode("utf-16-le")


@needs_junctions
def test_a_linked_folder_is_copied_as_a_link_and_is_not_entered_even_if_it_is_broken(tmp_path):
    outside = write(tmp_path / "outside", {"users.txt": "mine"})
    package = write(tmp_path / "package", {"index.js": ""})
    filesystem.link_folder(str(outside), package / "link")
    filesystem.link_folder(str(tmp_path / "gone"), package / "broken")
    for copier in (filesystem.copy, state.clone):
        copy = tmp_path / "copy"
        copier(package, copy)
        assert (copy / "link").samefile(outside) and filesystem.is_broken_link(copy / "broken")
        assert [name for name, _status in filesystem.entries_under(copy)] == ["broken", "index.js", "link"]
        assert list(files.names_under(copy)) == ["index.js"]
        assert [parent for parent, _folders, _names in filesystem.walk(copy)] == [copy]
        filesystem.delete(copy)
    assert os.listdir(outside) == ["users.txt"]


@needs_symlinks
def test_links_are_copied_without_developer_mode(tmp_path, monkeypatch):
    package = write(tmp_path / "package", {"lib/index.js": "code"})
    (package / "to-folder").symlink_to("lib")
    (package / "to-file").symlink_to("lib/index.js")
    symlink = os.symlink

    def without_privilege(target, path, **options):
        if options:  # The stand-in's own junctions have none.
            error = OSError(errno.EINVAL, "A required privilege is not held")
            error.winerror = 1314
            raise error
        symlink(target, path)

    stand_in = StandIn(monkeypatch)
    monkeypatch.setattr(os, "symlink", without_privilege)
    filesystem.copy(package, tmp_path / "copy")
    assert stand_in.junctions == [(tmp_path / "copy/to-folder", str(package / "lib"))]
    assert (tmp_path / "copy/to-file").read_bytes() == b"code"


def test_on_windows_a_private_file_stays_private_when_it_is_written_again(tmp_path, monkeypatch):
    stand_in = StandIn(monkeypatch)
    writes.replace_file(tmp_path / "plain", b"1", tmp_path)
    writes.replace_file(tmp_path / "secret", b"1", tmp_path, mode=filesystem.PRIVATE)
    (tmp_path / "secret").chmod(0o666)  # Windows reports this for every file that can be written.
    writes.replace_file(tmp_path / "secret", b"2", tmp_path)
    assert stand_in.is_private(tmp_path / "secret") and not stand_in.is_private(tmp_path / "plain")


def test_on_windows_an_access_list_that_was_set_by_hand_outlives_a_write(tmp_path, monkeypatch):
    stand_in = StandIn(monkeypatch)
    file = write(tmp_path, {"patch.yml": "1"}) / "patch.yml"
    stand_in.access_lists[file.stat().st_ino] = "only my team"
    writes.replace_file(file, b"2", tmp_path)
    assert stand_in.access_lists == {file.stat().st_ino: "only my team"}


@on_real_windows
def test_a_written_file_keeps_its_real_access_list(tmp_path):
    write(tmp_path, {"patch.yml": "1"})
    only_me = ["/inheritance:r", "/grant:r", f"{os.environ['USERNAME']}:F"]
    subprocess.run(["icacls", "patch.yml", *only_me], cwd=tmp_path, check=True)
    before = subprocess.check_output(["icacls", "patch.yml"], cwd=tmp_path)
    writes.replace_file(tmp_path / "patch.yml", b"2", tmp_path)
    assert subprocess.check_output(["icacls", "patch.yml"], cwd=tmp_path) == before


def test_on_windows_a_private_folder_does_not_get_the_mode_that_locks_the_user_out(tmp_path, monkeypatch):
    stand_in = StandIn(monkeypatch)
    filesystem.make_private_folder(tmp_path / "records")
    (tmp_path / "plain").mkdir()
    assert stand_in.is_private(tmp_path / "records")
    assert stat.S_IMODE((tmp_path / "records").stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)


@on_real_windows
def test_the_access_list_of_a_private_file_names_the_user_and_nobody_else(tmp_path):
    filesystem.make_private_folder(tmp_path / "records")
    filesystem.write(tmp_path / "records/inherits", b"")
    writes.replace_file(tmp_path / "secret", b"1", tmp_path, mode=filesystem.PRIVATE)
    writes.replace_file(tmp_path / "secret", b"2", tmp_path)
    assert filesystem.mode_of(tmp_path / "secret") == filesystem.PRIVATE
    for name in ("records", "records/inherits", "secret"):
        listing = subprocess.check_output(["icacls", name], cwd=tmp_path, encoding="oem")
        assert listing.count("(F)") == listing.count(":(") == 3
        assert f"\\{os.environ['USERNAME']}:".lower() in listing.lower()


def test_yaml_in_ascii_has_the_same_value():
    value = {
        "名字": "你好 é 😀",
        "lines": ["第一行\n第二行\n", "上\n下", "C:\\用户\\a"],
        "code": Js("process.env.名 ?? '中'"),
        "last": "中\n\n",
        "plain": 1,
    }
    text = yaml_render.in_ascii("# 注释\n" + yaml_render.dump(value))
    assert text.isascii() and "plain: 1\n" in text
    assert files.parse_yaml(text.encode("ascii")).value == value


@on_windows
def test_the_output_of_node_and_of_cmd_exe_are_both_read(monkeypatch):
    monkeypatch.setattr(windows, "console_encoding", lambda: "cp936")
    assert process.decode("你好\n".encode() + "不是内部命令\r\n".encode("cp936")) == "你好\n不是内部命令\r\n"


def test_through_a_pipe_on_windows_an_export_is_the_same_in_every_code_page(monkeypatch, capsysbinary):
    monkeypatch.setattr(terminal, "_is_windows_pipe", lambda _stream: True)
    monkeypatch.setattr(windows, "console_encoding", lambda: "cp936")
    terminal.write_yaml("text: 你好 😀\n")
    saved_by_powershell = capsysbinary.readouterr().out.decode("cp936").encode("utf-16")
    assert files.parse_yaml(to_utf8(saved_by_powershell)).value == {"text": "你好 😀"}


def test_input_that_powershell_has_turned_into_question_marks_is_refused(monkeypatch):
    def read(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return terminal.read_input()

    monkeypatch.setattr(terminal, "_is_windows_pipe", lambda _stream: True)
    for whole in ("text: 你好??".encode(), b"text: !!js a ?? b", "text: 你好".encode("utf-16")):
        assert read(whole) == whole
    with pytest.raises(UsageError):
        read('{"text": "你好"}'.encode("ascii", "replace"))


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("file:///D:/pond/a.mjs", "/D:/pond/a.mjs"),
        ("file://D:/pond/a.mjs", "/D:/pond/a.mjs"),
        (r"file://D:\pond\a.mjs", "/D:/pond/a.mjs"),
        ("file://localhost/D:/pond/a.mjs", "/D:/pond/a.mjs"),
        ("file://server/pond/a.mjs", "//server/pond/a.mjs"),
    ],
)
def test_on_windows_a_file_address_keeps_its_drive_or_server(monkeypatch, url, path):
    monkeypatch.setattr(filesystem, "_IS_WINDOWS", True)
    monkeypatch.setattr("urllib.request.url2pathname", str)
    assert filesystem.to_path(url) == path


def test_on_windows_a_profile_cannot_have_a_second_name_or_that_of_a_device():
    for name in ("web.", "web ", "web::$DATA", "nul", "CON.txt", "com1", "aux .x", "MYPROF~1", "a\tb"):
        assert not layout.is_valid_name(name, is_windows=True) and layout.is_valid_name(name, is_windows=False)
    for name in ("web", "web.2", "console", "com10", "my web", "工作", "a~b"):
        assert layout.is_valid_name(name, is_windows=True)


@pytest.mark.parametrize(("name", "cause"), [("web.", "ends in a dot"), ("web ", "or a space"), ("..", "not a valid")])
def test_a_refused_profile_name_says_if_its_end_is_the_cause(tmp_path, monkeypatch, name, cause):
    monkeypatch.setattr(layout, "is_valid_name", partial(layout.is_valid_name, is_windows=True))
    with pytest.raises(Refusal, match=cause):
        layout.Layout(tmp_path, name)


def test_a_setting_that_spells_the_home_in_another_way_leads_into_the_copy(tmp_path):
    home = write(tmp_path / "用户/.dsh", {})
    copy = scratch.layout_in(tmp_path / "trial", "web")
    with_slashes = home.as_posix()
    spellings = [with_slashes, with_slashes.replace("/", "\\"), with_slashes.replace("/", "\\\\")]
    if os.path.exists(with_slashes.upper()):
        spellings.append(with_slashes.upper())
    for spelling in spellings:
        moved = scratch.with_paths_moved(f"a: {spelling}/db\nb: {spelling}-old\n".encode(), home, copy)
        assert moved.decode() == f"a: {copy.home.as_posix()}/db\nb: {spelling}-old\n"
    assert scratch._move_into_copy(f"{with_slashes}/db", layout.Layout(home, "web"), copy) == str(copy.home / "db")


def test_a_trial_copies_a_package_whose_paths_are_too_long_in_the_copy(tmp_path):
    name = "/".join(["a-long-folder-name" * 3] * 6) + "/index.js"
    write(filesystem.unlimited(tmp_path / "home/package"), {name: "deep"})
    copy = scratch.layout_in(tmp_path / "trial", "web")
    scratch.bring(tmp_path / "home/package", layout.Layout(tmp_path / "home", "web"), copy)
    assert files.read(copy.home / "package" / name) == b"deep"


class PresetHome:
    def __init__(self, folder):
        self.folder = folder
        self.path = write_profile(folder / "home", {})
        self.installed = self.path / ".agent-presets/brief"

    def run(self, operation, *arguments, **options):
        env = {"HOME": str(self.folder), "PATH": "", "DSHPM_CACHE_DIR": str(self.folder / "cache")}
        with Session(Options(env=env, cwd=self.folder, home=str(self.path), dsh_version="0.2.1-rc.2")) as session:
            return operation(session, *arguments, **options)

    def add(self, extra):
        filesystem.delete(self.folder / "brief")
        write(self.folder / "brief", preset() | extra)
        return self.run(plugin_operations.add_presets, ["./brief"], force=True)

    def helpers(self):
        return [path.read_bytes() for path in self.installed.rglob("*.mjs")]


@pytest.fixture
def home(tmp_path):
    if not (write(tmp_path, {"probe": ""}) / "PROBE").exists():
        pytest.skip("this disk does not ignore case")
    return PresetHome(tmp_path)


@pytest.mark.parametrize("content", [b"// old", b"// new"])
def test_a_file_of_a_preset_outlives_a_release_that_changes_the_case_of_its_name(home, content):
    home.add({"Lib/Helper.mjs": "// old"})
    home.add({"lib/helper.mjs": content, "other.txt": ""})
    assert home.helpers() == [content] == [(home.installed / "lib/helper.mjs").read_bytes()]
    home.run(history.undo)
    assert home.helpers() == [b"// old"]


@pytest.mark.parametrize("way_back", [history.undo, history.restore])
def test_undo_and_restore_keep_a_file_whose_name_the_user_put_in_another_case(home, way_back):
    home.add({"Helper.mjs": "// old"})
    home.add({"Helper.mjs": "// new"})
    (home.installed / "Helper.mjs").rename(home.installed / "helper.mjs")
    home.run(way_back, 1 if way_back is history.restore else None)
    assert home.helpers() == [b"// old"]
