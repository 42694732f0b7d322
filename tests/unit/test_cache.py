import io
import json
import os
import stat
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from support.plugins import write

from dsh_pm.cli import app
from dsh_pm.system import cache, filesystem

USERS = {
    "notes.txt": "mine",
    "scratch/boot-firmware/a.c": "mine",
    "pnpm/package.json": "{}",
    f"host/{'0123abcd' * 4}.json": '{"mine": 1}',
    "imports/deadbeef.json": "[]",
}


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("DSHPM_CACHE_DIR", str(tmp_path / "mine"))
    return write(tmp_path / "mine", USERS)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8")
        for path in folder.rglob("*")
        if path.is_file()
    }


def run(*arguments):
    with redirect_stdout(io.TextIOWrapper(out := io.BytesIO())):
        app.dispatch(["cache", *arguments, "--json"])
        return json.loads(out.getvalue())["result"]


@pytest.mark.parametrize("damage", [b"", b"[]", b"null", b'{"key": null}', b'{"key": []}', b"\xff", None])
def test_a_damaged_entry_is_made_again(folder, damage):
    cache.remembered("host", "key", lambda: {"a": 1})
    file = cache.entry("host", "key")
    file.write_bytes(file.read_bytes().replace(b'{"a": 1}', b"null") if damage is None else damage)
    assert cache.remembered("host", "key", lambda: {"a": 2}) == {"a": 2}
    assert cache.remembered("host", "key", lambda: {"a": 3}) == {"a": 2}


def test_keys_with_the_same_checksum_have_an_entry_each(folder):
    cache.save("host", "plumless", 1)
    cache.save("host", "buckeroo", 2)
    assert (cache.load("host", "plumless"), cache.load("host", "buckeroo")) == (1, 2)


def test_clean_removes_only_what_is_dshpms(folder):
    cache.save("host", "key", 1)
    write(cache.pnpm_folder(), {"package.json": "{}"})
    write(folder / "scratch/dshpm-2000000000-boot-abcdefgh", {"left": "by a kill"})
    in_use, before = cache.scratch("sources"), contents(folder)
    assert run("dir") == {"folder": str(folder)}
    assert len(run("clean", "--dry-run")["removed"]) == 3 and contents(folder) == before
    run("clean")
    assert contents(folder) == USERS and in_use.is_dir()


def test_the_sweep_of_old_scratch_folders_spares_the_users(folder):
    in_use, left = cache.scratch("try"), folder / f"scratch/dshpm-{2**31 - 1}-boot-abcdefgh"
    left.mkdir()
    for old in (in_use, left, folder / "scratch/boot-firmware"):
        os.utime(old, (0, 0))
    cache.scratch("boot")
    assert contents(folder) == USERS and not left.exists() and in_use.exists()


@pytest.mark.skipif(os.name == "nt", reason="a symbolic link needs a privilege")
def test_deleting_never_follows_a_link(folder, tmp_path):
    tree = write(tmp_path / "tree", {"read-only/own": ""})
    for name, target in {"folder": folder, "file": folder / "notes.txt", "broken": tmp_path / "none"}.items():
        (tree / "read-only" / name).symlink_to(target)
    (tree / "read-only").chmod(0o500)
    filesystem.delete(tree)
    assert not tree.exists() and contents(folder) == USERS


def test_on_windows_a_read_only_file_is_deleted_and_a_blocked_rename_is_tried_again(monkeypatch, tmp_path):
    unlink, replace, blocks = os.unlink, os.replace, [PermissionError(), PermissionError()]

    def unlink_as_windows(path, dir_fd=None):
        if not os.stat(path, dir_fd=dir_fd).st_mode & stat.S_IWRITE:
            raise PermissionError
        unlink(path, dir_fd=dir_fd)

    def replace_as_windows(source, target):
        if blocks:
            raise blocks.pop()
        replace(source, target)

    (write(tmp_path / "clone", {".git/a.pack": ""}) / ".git/a.pack").chmod(0o444)
    monkeypatch.setattr(filesystem, "_IS_WINDOWS", True)
    monkeypatch.setattr(filesystem, "unlimited", Path)
    monkeypatch.setattr(os, "unlink", unlink_as_windows)
    monkeypatch.setattr(os, "replace", replace_as_windows)
    filesystem.rename(tmp_path / "clone", tmp_path / "moved")
    cache.discard(tmp_path / "moved")
    assert os.listdir(tmp_path) == []
