"""Reading pnpm-lock.yaml, and carrying what one has resolved over to another."""

from __future__ import annotations

import re
from collections.abc import Collection

from dsh_pm.formats.values import MISSING, Fields, Value, lookup, mapping

_LOCKED_NAME = re.compile(r"(?m)^ +'?((?:@[^/\s]+/)?[^@\s':]+)(?:@|'?:\s+specifier)")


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
