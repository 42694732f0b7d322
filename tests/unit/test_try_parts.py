"""The parts of try that need no DSH."""

import json
import os
import subprocess
import sys

import pytest
from support.plugins import write

from dsh_pm.formats.yaml_document import Document
from dsh_pm.host import find
from dsh_pm.operations import try_
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import filesystem
from dsh_pm.trial import scratch, try_run


@pytest.mark.parametrize("record", ['{{"version": 1, "pid": {pid}}}', '{{"pid": -1}}', '{{"pid": "x"}}', "{{", ""])
def test_a_recorded_id_that_is_now_another_programs_is_left_alone(tmp_path, record):
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as other:
        folder = write(tmp_path / "try", {"run.json": record.format(pid=other.pid), ".dsh/.credentials.yaml": ""})
        (note,) = try_run.clear_up_after_kill(folder)
        other.communicate(b"\n")
    assert other.returncode == 0 and not folder.exists() and "ended" not in note.message


def test_a_copy_that_cannot_be_deleted_is_named_and_loses_its_credentials(tmp_path, monkeypatch):
    def in_use(path):
        if path.is_dir():
            raise PermissionError(13, "in use")
        path.unlink()

    folder = write(tmp_path / "try", {".dsh/.credentials.yaml": ""})
    monkeypatch.setattr(filesystem, "delete", in_use)
    assert [each.code for each in try_run.delete(folder)] == ["try-left-behind"] and not list(folder.glob(".dsh/.c*"))


@pytest.mark.parametrize(
    ("arguments", "port"), [([], 0), (["--port", "81"], 81), (["--port=1", "--port=82"], 82), (["--port", "x"], 0)]
)
def test_the_port_is_a_free_one_unless_it_is_given(arguments, port):
    assert try_._port(arguments) == port


def test_credentials_in_another_place_are_copied_too(tmp_path):
    real, keys = Layout(tmp_path / "home", "web"), write(tmp_path / "vault", {"keys.yaml": "A: b\n"}) / "keys.yaml"
    host, _ = find.find(None, "0.1.0-rc.8", real.home, "web")
    patch = [{"id": "credentials", "config": {"path": str(keys), "watch": False}}]
    profile = Profile.open(real, host).write(real.patch, json.dumps(patch).encode())
    layer = try_run.write_layer(profile, scratch.layout_in(tmp_path / "try", "web"), 0, tmp_path)
    configs = {item["id"]: item["config"] for item in Document(layer.read_text(encoding="utf-8")).value}
    (copied,) = (tmp_path / "try").glob("*/keys.yaml")
    assert (
        configs["credentials"] == {"path": str(copied), "watch": False}
        and copied.read_text(encoding="utf-8") == "A: b\n"
    )
    assert configs["webserver"]["port"] == 0


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no pipes in folders")
def test_a_pipe_that_a_config_names_gets_its_folder_in_the_copy(tmp_path):
    real = Layout(tmp_path / "home", "web")
    pipe = real.home / "run" / "otter.pipe"
    pipe.parent.mkdir(parents=True)
    os.mkfifo(pipe)
    host, _ = find.find(None, "0.1.0-rc.8", real.home, "web")
    patch = [{"insert": [{"id": "otter", "name": "otter", "config": {"listen": str(pipe)}}]}]
    profile = Profile.open(real, host).write(real.patch, json.dumps(patch).encode())
    copy = scratch.layout_in(tmp_path / "try", "web")
    (override,) = scratch.moved_configs(profile, copy)
    assert override["config"] == {"listen": str(copy.home / "run" / "otter.pipe")}
    assert os.listdir(copy.home / "run") == []
