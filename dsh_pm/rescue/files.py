"""Replacing a file that DSH cannot read, with the original kept beside it."""

from __future__ import annotations

import os
import re
from itertools import count
from pathlib import Path

from dsh_pm.diagnostics import rescue as codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import mapping
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.layout import CREDENTIALS, EMPTY_PATCH, ENV, ORIGINAL, SETTINGS
from dsh_pm.profile.model import Profile
from dsh_pm.rescue import salvage

_NOW_PRIVATE = b"# dshpm made this file private (mode 600), as DSH requires.\n"


def keep_original(profile: Profile, path: Path) -> tuple[Profile, Path]:
    """The file as it is on disk is kept once, however often the rescue edits it."""
    original = profile.disk.read(path)
    names = (path.with_name(f"{path.name}{ORIGINAL}{f'-{n}' if n > 1 else ''}") for n in count(1))
    kept = next(name for name in names if profile.read(name) in (None, original))
    return profile.write(kept, original), kept


def is_replaceable(profile: Profile, path: Path) -> bool:
    layout = profile.layout
    is_known = (
        path in (*layout.private_files, layout.manifest, layout.patch, layout.home_patch)
        or layout.presets in path.parents
    )
    # What dshpm cannot open, it cannot keep.
    return is_known and profile.yaml(path).data is not None


def replacements(profile: Profile, at: Place, cause: str) -> list[Profile]:
    """Ways to make the file readable, with the least loss first."""
    path = Path(at.file)
    if not is_replaceable(profile, path):
        return []
    found = []
    if path.name == CREDENTIALS and path not in profile.edits and os.name != "nt" and path.stat().st_mode & 0o077:
        # A change is made of contents, and dshpm always writes this file with mode 600.
        data = profile.read(path) or b""
        private = profile.write(path, data + (b"" if data.endswith(b"\n") else b"\n") + _NOW_PRIVATE)
        found.append(private.noting(codes.MADE_PRIVATE(name=path.name, at=Place(path))))
    if (saved := _saved(profile, path, at.line, cause)) is not None and saved != profile.read(path):
        found.append(_replaced(profile, path, saved, cause))
    return found


def last_resorts(profile: Profile, path: Path, cause: str) -> list[Profile]:
    """For a file that DSH rejects though it parses: without a section that DSH's message names, then empty."""
    file, layout = profile.yaml(path), profile.layout
    # A trial has only stand-ins for the secrets in these two, so it cannot show that the real file is at fault.
    if path == layout.manifest or path.name in (CREDENTIALS, ENV) or not is_replaceable(profile, path):
        return []
    named = [key for key in mapping(file.value) if path.name == SETTINGS and re.search(rf"\b{re.escape(key)}\b", cause)]
    contents = [salvage.mapping_file(profile, path, file.place((key,)).line) for key in named]
    contents.append(b"{}\n" if layout.is_private(path) else EMPTY_PATCH)
    return [_replaced(profile, path, data, cause) for data in contents if data != file.data]


def _replaced(profile: Profile, path: Path, data: bytes, cause: str) -> Profile:
    after, kept = keep_original(profile, path)
    note = codes.FILE_REPLACED(name=path.name, cause=cause, kept=kept, at=Place(path), subject=path.name)
    return after.write(path, data).noting(note)


def _saved(profile: Profile, path: Path, line: int | None, cause: str) -> bytes | None:
    layout = profile.layout
    if path == layout.manifest:
        return salvage.manifest(profile)
    if path in (layout.patch, layout.home_patch):
        return None if patch.loads(profile.yaml(path)) else salvage.patch_file(profile, path)
    if layout.presets in path.parents:
        is_broken = not isinstance(profile.yaml(path).value, list)
        return salvage.last_good(profile, path, lambda data: bool(YamlFile.of(data).items)) if is_broken else None
    if path.name == ENV:
        return salvage.env_file(profile, path, cause)
    return (salvage.credentials if path.name == CREDENTIALS else salvage.mapping_file)(profile, path, line)
