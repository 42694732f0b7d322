"""Reading pnpm-lock.yaml, and carrying what one has resolved over to another."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path

from dsh_pm.formats.values import MISSING, Fields, Value, lookup, mapping

_LOCKED_NAME = re.compile(r"(?m)^ +'?((?:@[^/\s]+/)?[^@\s':]+)(?:@|'?:\s+specifier)")
_INTEGRITY = re.compile(r"(?m)^  '?(\S.*?)'?:\r?\n    resolution: \{.*?integrity: ([^\s,}]+)")
_OWN_SECTIONS = re.compile(r"(?m)^  \.:(?P<newline>\r?\n)(?P<sections>(?:    \w+:\r?\n(?:      .*\n)+)+)")
_SECTION = re.compile(r"(?m)^    (\w+):\r?\n((?:      .*\n)+)")
_ENTRY = re.compile(r"""(?m)^      ['"]?(?P<name>[^\s'":]+).*\n(?:        .*\n)*""")


def _sections(lock: Value) -> Fields:
    return mapping(lookup(lock, ("importers", ".")))


def direct(lock: Value) -> dict[str, tuple[str, str]]:
    """The specifier and the locked version of each of the project's own dependencies."""
    entries = {name: mapping(entry) for part in _sections(lock).values() for name, entry in mapping(part).items()}
    return {name: (str(entry.get("specifier")), str(entry.get("version"))) for name, entry in entries.items()}


def snapshots(lock: Value) -> Fields:
    return mapping(lookup(lock, ("snapshots",)))


def carry_over(names: Collection[str], source: Value, target: Value) -> Value:
    """`target`, and from `source` the named dependencies with all that they bring. Nothing is resolved anew."""
    known, carried = snapshots(source), {}
    todo = [(name, version) for name, (_, version) in direct(source).items() if name in names]
    for name, version in todo:
        key = version if version in known else f"{name}@{version}"  # An alias spells out the package's own name.
        if key in known and key not in carried:
            fields = carried[key] = mapping(known[key])
            needed = mapping(fields.get("dependencies")) | mapping(fields.get("optionalDependencies"))
            todo += [(other, str(wanted)) for other, wanted in needed.items()]
    packages = {key: lookup(source, ("packages", key)) for key in (key.partition("(")[0] for key in carried)}
    sections = dict(_sections(target))
    for section, entries in _sections(source).items():
        if kept := {name: entry for name, entry in mapping(entries).items() if name in names}:
            sections[section] = mapping(sections.get(section)) | kept
    return {
        **mapping(target),
        "importers": {".": sections},
        "packages": {key: each for key, each in packages.items() if each is not MISSING}
        | mapping(lookup(target, ("packages",))),
        "snapshots": carried | snapshots(target),
    }


def package_names(lock: bytes | None) -> set[str]:
    """Found without parsing, which would take long."""
    return set(_LOCKED_NAME.findall((lock or b"").decode(errors="replace")))


def integrities(lock: bytes) -> dict[str, str]:
    """Return the hash of each package's archive, by pnpm's id of the package. This too is found without parsing."""
    return dict(_INTEGRITY.findall(lock.decode(errors="replace")))


def move_dependency(lock: bytes, name: str, section: str) -> bytes:
    """Move one of the project's dependencies to another section, and write the lines as pnpm would."""
    text = lock.decode(errors="surrogateescape")
    projects = list(_OWN_SECTIONS.finditer(text))
    if not projects:
        return lock
    # pnpm 12 may write a document about itself in front of the project's.
    project = projects[-1]
    sections: dict[str, dict[str, str]] = {}
    for heading, body in _SECTION.findall(project["sections"]):
        sections[heading] = {entry["name"]: entry[0] for entry in _ENTRY.finditer(body)}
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


# Making pnpm's files work in another folder. They name archives and linked folders by relative paths.


def relocate(data: bytes, old: Path, new: Path) -> bytes:
    """Paths that lead out of `old` lead to the same place from `new`."""

    def moved(found: re.Match[bytes]) -> bytes:
        target = Path(os.path.normpath(old.resolve() / os.fsdecode(found[2])))
        path = Path(os.path.relpath(target, new.resolve())) if target.drive == new.resolve().drive else target
        return found[1] + os.fsencode(path.as_posix())

    # A path with a space in it is moved by its first part.
    return re.sub(rb"""\b(file:|link:)(\.\./[^\s"',:(){}\\]*[^\s"',:(){}\\/])""", moved, data)
