"""Reading pnpm-lock.yaml, and editing it without resolving anything anew."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path

from dsh_pm.formats.values import MISSING, Fields, Value, lookup, mapping

_LOCKED_NAME = r"(?m)^ +'?((?:@[^/\s]+/)?[^@\s':]+)(?:@|'?:\s+specifier)"
_INTEGRITY = r"(?m)^  '?(\S.*?)'?:\r?\n    resolution: \{.*?integrity: ([^\s,}]+)"
_OWN_SECTIONS = r"(?m)^  \.:(?P<newline>\r?\n)(?P<sections>(?:    \w+:\r?\n(?:      .*\n)+)+)"
_SECTION = r"(?m)^    (\w+):\r?\n((?:      .*\n)+)"
_ENTRY = r"""(?m)^      ['"]?(?P<name>[^\s'":]+).*\n(?:        .*\n)*"""


def _sections(lock: Value) -> Fields:
    return mapping(lookup(lock, ("importers", ".")))


def direct(lock: Value) -> dict[str, tuple[str, str]]:
    """Return the specifier and the locked version of each of the project's own dependencies."""
    dependencies = {}
    for section in _sections(lock).values():
        for name, entry in mapping(section).items():
            fields = mapping(entry)
            dependencies[name] = (str(fields.get("specifier")), str(fields.get("version")))
    return dependencies


def versions(lock: Value) -> dict[str, str]:
    """Return the version of each of the project's own dependencies that has one."""
    known = {}
    for name, (_spec, locked) in direct(lock).items():
        reference = locked.partition("(")[0]
        # A package from git or from an archive is locked by its address, and states its version apart.
        version = lookup(lock, ("packages", f"{name}@{reference}", "version"))
        if not isinstance(version, str):
            version = reference
        if version[:1].isdigit():
            known[name] = version
    return known


def snapshots(lock: Value) -> Fields:
    return mapping(lookup(lock, ("snapshots",)))


def carry_over(names: Collection[str], source: Value, target: Value) -> Value:
    """Return `target` with the named dependencies of `source`, and all that they bring."""
    carried = _snapshots_brought_by(names, source)
    packages = {}
    for key in carried:
        package_id = key.partition("(")[0]
        package = lookup(source, ("packages", package_id))
        if package is not MISSING:
            packages[package_id] = package
    sections = dict(_sections(target))
    for section, entries in _sections(source).items():
        kept = {name: entry for name, entry in mapping(entries).items() if name in names}
        if kept:
            sections[section] = mapping(sections.get(section)) | kept
    return {
        **mapping(target),
        "importers": {".": sections},
        "packages": packages | mapping(lookup(target, ("packages",))),
        "snapshots": carried | snapshots(target),
    }


def _snapshots_brought_by(names: Collection[str], lock: Value) -> Fields:
    known = snapshots(lock)
    brought: Fields = {}
    queue = [(name, version) for name, (_spec, version) in direct(lock).items() if name in names]
    for name, version in queue:
        key = version if version in known else f"{name}@{version}"  # An alias spells out the package's own name.
        if key not in known or key in brought:
            continue
        fields = mapping(known[key])
        brought[key] = fields
        needed = mapping(fields.get("dependencies")) | mapping(fields.get("optionalDependencies"))
        for dependency, locked in needed.items():
            queue.append((dependency, str(locked)))
    return brought


def package_names(lock: bytes | None) -> set[str]:
    """Return the names of all locked packages. The file is not parsed, which would take long."""
    return set(re.findall(_LOCKED_NAME, (lock or b"").decode("utf-8-sig", errors="replace")))


def integrities(lock: bytes) -> dict[str, str]:
    """Return the hash of each package's archive, by pnpm's id of the package. The file is not parsed."""
    return dict(re.findall(_INTEGRITY, lock.decode("utf-8-sig", errors="replace")))


def move_dependency(lock: bytes, name: str, section: str) -> bytes:
    """Move one of the project's dependencies to another section, and write the lines as pnpm would."""
    text = lock.decode(errors="surrogateescape")
    projects = list(re.finditer(_OWN_SECTIONS, text))
    if not projects:
        return lock
    # pnpm 12 may write a document about itself in front of the project's.
    project = projects[-1]
    sections: dict[str, dict[str, str]] = {}
    for heading, body in re.findall(_SECTION, project["sections"]):
        sections[heading] = {entry["name"]: entry[0] for entry in re.finditer(_ENTRY, body)}
    holders = [entries for entries in sections.values() if name in entries]
    if not holders or name in sections.get(section, {}):
        return lock
    sections.setdefault(section, {})[name] = holders[0].pop(name)

    lines = []
    for heading, entries in sorted(sections.items()):
        if entries:
            lines.append(f"    {heading}:{project['newline']}")
            lines += [entries[key] for key in sorted(entries)]
    text = text[: project.start("sections")] + "".join(lines) + text[project.end("sections") :]
    return text.encode(errors="surrogateescape")


def relocate(data: bytes, old: Path, new: Path) -> bytes:
    """Make a file of pnpm's work in `new`. It names archives and linked folders by their paths from `old`."""

    def moved(match: re.Match[bytes]) -> bytes:
        protocol, relative = match.groups()
        return protocol + os.fsencode(moved_path(os.fsdecode(relative), old, new))

    # A path with a space in it is moved by its first part.
    return re.sub(rb"""\b(file:|link:)(\.\./[^\s"',:(){}\\]*[^\s"',:(){}\\/])""", moved, data)


def moved_path(relative: str, old: Path, new: Path) -> str:
    """Return a path from the project `old` as pnpm writes it in the project `new`."""
    path = Path(os.path.normpath(old.resolve() / relative))
    if path.drive == new.resolve().drive:
        path = Path(os.path.relpath(path, new.resolve()))
    return path.as_posix()
