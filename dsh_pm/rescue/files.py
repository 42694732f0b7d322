"""Replacing a file that DSH cannot read, with the original kept beside it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from dsh_pm import rules
from dsh_pm.boot import overlay, sandbox
from dsh_pm.boot.boot_log import Fault
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import rescue as codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import mapping
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.layout import CREDENTIALS, ENV, ORIGINAL, SETTINGS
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


def without_fault(profile: Profile, path: Path, cause: str) -> Iterator[Profile]:
    """Ways to make DSH accept a private file that it has rejected, with the least loss first."""
    if not is_replaceable(profile, path):
        return
    if path.name == ENV:
        yield from replacements(profile, Place(path), cause)
        return
    if path.name == CREDENTIALS:
        file = profile.yaml(path)
        for name in mapping(mapping(file.value).get("records")):
            if name.rpartition("/")[2] in cause and file.document:
                data = yaml_edit.delete(file.document, ("records", name)).to_bytes()
                yield _replaced(profile, path, data, cause)

    # DSH has named the file. A reading may know the line better than its message does.
    places = [finding.at for finding in rules.check(profile) if finding.at and finding.at.file == path]
    if line := re.search(r"at line (\d+)", cause):
        places.append(Place(path, int(line[1])))
    for place in dict.fromkeys(places):
        yield from replacements(profile, place, cause)
    if path.name == SETTINGS:
        yield from without_section(profile, path, cause)
        yield _replaced(profile, path, b"{}\n", cause)


def without_section(profile: Profile, path: Path, cause: str) -> Iterator[Profile]:
    """The settings, without a section that DSH's message names."""
    file = profile.yaml(path)
    for key in mapping(file.value):
        if re.search(rf"(?<![\w-]){re.escape(key)}(?![\w-])", cause):
            yield _replaced(profile, path, salvage.mapping_file(profile, path, file.place((key,)).line), cause)


def rejected_record(profile: Profile, fault: Fault) -> Path | None:
    """The conversation or record that a real start failed on. DSH's error seldom names it."""
    opened = [path for path in fault.opened if path not in profile.edits and path.is_file()]
    named = [path for path in opened if str(path) in fault.cause or f"unit '{path.stem}'" in fault.cause]
    if named:
        return named[0]
    # DSH reads the conversations one after the other, and stops at the first that is damaged.
    conversations = [path for path in opened if profile.layout.home / overlay.SESSIONS in path.parents]
    return conversations[-1] if conversations and "session" in fault.cause.lower() else None


def set_aside(profile: Profile, path: Path, cause: str) -> Profile:
    """The file is not read, since it may be large. The plan moves it into the history."""
    note = codes.SET_ASIDE(name=profile.layout.relative(path), cause=cause, at=Place(path), subject=path.name)
    return replace(profile, edits={**profile.edits, path: None}).noting(note)


def records_set_aside(profile: Profile) -> tuple[Path, ...]:
    folders = [profile.layout.home / name for name in sandbox.DATA_FOLDERS]
    return tuple(path for path in profile.edits if any(folder in path.parents for folder in folders))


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
