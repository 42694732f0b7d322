"""Stand-ins for what only Windows does. On Windows itself, `loaded` loads a real library."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from dsh_pm.system import filesystem
from support.systems import IS_WINDOWS


class StandIn:
    """Takes the place of dsh_pm.system.windows, and notes what it was asked for."""

    def __init__(self, monkeypatch):
        self.in_use = set()
        self.private = set()
        self.access_lists = {}
        self.junctions = []
        monkeypatch.setattr(filesystem, "windows", self, raising=False)
        monkeypatch.setattr(filesystem, "_IS_WINDOWS", True)
        monkeypatch.setattr(filesystem, "_PAUSES_S", (0, 0))
        monkeypatch.setattr(filesystem, "extended", str)

    def is_in_use(self, file):
        return file in self.in_use

    def make_private(self, path):
        self.private.add(path.stat().st_ino)

    def is_private(self, path):
        return path.exists() and path.stat().st_ino in self.private

    def copy_access_list(self, source, target):
        if source.exists() and not self.is_private(source):
            self.access_lists[target.stat().st_ino] = self.access_lists.pop(source.stat().st_ino, None)

    def make_junction(self, target, path):
        self.junctions.append((path, target))
        os.symlink(target, path)


@contextmanager
def loaded(file, monkeypatch):
    """Make a native module, and keep it loaded as DSH would."""
    file.parent.mkdir(exist_ok=True)
    with monkeypatch.context() as patch:
        if IS_WINDOWS:
            import _ctypes

            patch.setattr(filesystem, "_PAUSES_S", (0, 0))
            shutil.copyfile(Path(sys.base_prefix, "DLLs/select.pyd"), file)
            library = _ctypes.LoadLibrary(str(file))
            try:
                yield
            finally:
                _ctypes.FreeLibrary(library)
            return
        file.write_bytes(b"MZ")
        StandIn(patch).in_use.add(file)
        unlink = filesystem.delete

        def delete(path):
            if file.is_relative_to(path):
                raise PermissionError(13, "Access is denied", str(file))
            unlink(path)

        patch.setattr(filesystem, "delete", delete)
        yield
