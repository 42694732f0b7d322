"""Reading all the code of a package, one file at a time, so that memory follows the largest file."""

from __future__ import annotations

import filecmp
import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from dsh_pm.audit import facts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.checks.code import syntax
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import leaves, lookup
from dsh_pm.language import _
from dsh_pm.profile import fingerprints
from dsh_pm.profile.files import YamlFile, files_under, names_under
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import INSTALL_SCRIPTS, PATCH_FIELD, Package
from dsh_pm.system import filesystem

MAX_FILE_BYTES = 2 << 20
_MAX_PUNCTUATION = 400_000
"""A constant may be used anywhere in its file, so a file is read whole or not at all."""
_FOR_MAINTAINERS = re.compile(
    r"(?:^|/)(?:tests?|__tests__|examples?|\.github)/|\.(?:test|spec)\.|(?:release|publish)[\w-]*\.sh$"
)
_LANGUAGES = {
    **dict.fromkeys([".js", ".mjs", ".cjs", ".jsx"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
    ".tsx": "tsx",
    **dict.fromkeys([".html", ".htm", ".vue", ".svelte"], "page"),
    **dict.fromkeys([".sh", ".bash", ".zsh", ".command"], "shell"),
    **dict.fromkeys([".ps1", ".psm1", ".bat", ".cmd"], "lines"),
    **dict.fromkeys([".py", ".rb", ".pl", ".vbs", ".node", ".wasm", ".exe", ".dll", ".so", ".dylib"], "other"),
}


@dataclass
class Reading:
    facts: dict[Kind, dict[str, Place]] = field(default_factory=lambda: {kind: {} for kind in Kind})
    """For each kind, the first place of each value."""
    unread: list[tuple[Place, str]] = field(default_factory=list)
    """Files that could not be read in full, and why."""
    files: list[str] = field(default_factory=list)

    def add(self, name: str, in_file: list[Fact]) -> None:
        is_for_maintainers = _FOR_MAINTAINERS.search(name)
        for fact in sorted(in_file, key=lambda fact: fact.line):
            if is_for_maintainers and fact.kind in (Kind.RUNTIME, Kind.CLAIM, Kind.COMPUTED):
                continue
            self.facts[fact.kind].setdefault(fact.value, Place(name, fact.line))

    def skip(self, name: str, why: str, line: int | None = None) -> None:
        self.unread.append((Place(name, line), why))


@lru_cache(maxsize=512)
def read_package(package: Package, only: frozenset[str] | None = None) -> Reading:
    """Read a package. The result is kept, since every plugin of a change is compared with all the others."""
    reading = Reading()
    declared = lookup(package.fields, PATCH_FIELD)
    patches = {package.inside(str(relative)) for _path, relative in leaves(declared)}
    for path in files_under(package.root):
        name = path.relative_to(package.root).as_posix()
        reading.files.append(name)
        if only is not None and name not in only:
            continue
        language = "rows" if path in patches else _language(path)
        if language:
            _read_file(reading, path, name, language)
    for script, command in package.scripts(*INSTALL_SCRIPTS, "prepare").items():
        line = package.file.place(("scripts", script)).line or 1
        in_script, _error_line = facts.read_shell(command.encode(errors="replace"))
        reading.add("package.json", [fact._replace(line=line) for fact in in_script])
    return reading


def _language(path: Path) -> str | None:
    if path.name.endswith((".d.ts", ".d.mts", ".d.cts")):
        return None
    if path.name.endswith(("cordis.yml", "cordis.patch.yml")):
        return "rows"
    if path.suffix:
        return _LANGUAGES.get(path.suffix.lower())
    with open(filesystem.unlimited(path), "rb") as file:
        first = file.readline(100)
    if first.startswith(b"#!"):
        if b"node" in first:
            return "javascript"
        return "shell" if b"sh" in first else "other"
    # These bytes start a program for Linux or macOS.
    if first.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe")):
        return "other"
    return None


def _read_file(reading: Reading, path: Path, name: str, language: str) -> None:
    if language == "other":
        reading.skip(name, _("this file is a binary, or in a language that is not read"))
    elif filesystem.unlimited(path).stat().st_size > MAX_FILE_BYTES:
        reading.skip(name, _("this file is over {size} MiB").format(size=MAX_FILE_BYTES >> 20))
    elif language == "rows":
        file = YamlFile.read(path)
        reading.add(name, list(facts.read_rows(file)))
        if file.error:
            reading.skip(name, _("this file does not parse"), file.error.line)
    elif language == "page":
        if re.search(rb"(?i)<script\b", filesystem.unlimited(path).read_bytes()):
            reading.skip(name, _("this file is a page with scripts"))
    elif language == "lines":
        reading.add(name, facts.read_lines(filesystem.unlimited(path).read_bytes()))
        reading.skip(name, _("this file was only searched line by line"))
    else:
        _parse_file(reading, path, name, language)


def _parse_file(reading: Reading, path: Path, name: str, language: str) -> None:
    source = filesystem.unlimited(path).read_bytes()
    if syntax.is_dense(source, _MAX_PUNCTUATION):
        reading.skip(name, _("this file is too dense to parse"))
        return
    if language == "shell":
        in_file, error_line = facts.read_shell(source)
    else:
        in_file, error_line = facts.read_javascript(language, source)
    reading.add(name, in_file)
    for fact in in_file:
        if fact.kind is Kind.LOADS and _is_passed_over(path.parent, fact.value):
            reading.skip(name, _("this file loads {path}, which is not read").format(path=fact.value), fact.line)
    if error_line:
        reading.skip(name, _("this file does not parse"), error_line)
    elif minified_line := _first_minified_line(source):
        reading.skip(name, _("this file is minified"), minified_line)


def _is_passed_over(folder: Path, relative: str) -> bool:
    target = folder / relative
    is_file = os.path.isfile(filesystem.unlimited(target))
    is_odd = is_file and target.suffix != ".json" and _language(target) != "javascript"
    return is_odd or "node_modules" in relative


def _first_minified_line(source: bytes) -> int | None:
    first = None
    minified_bytes = 0
    for number, line in enumerate(source.split(b"\n"), 1):
        # Some minifiers wrap their lines at 500 columns. A long line with little punctuation is text or data.
        if len(line) > 400 and line.count(b";") + line.count(b"(") > min(50, len(line) / 25):
            first = first or number
            minified_bytes += len(line)
    return first if minified_bytes > 1000 else None


def changed_files(layout: Layout, package: Package) -> dict[str, str] | None:
    """Return the files that were "changed", "added" or "deleted" since the install, or None without a record."""
    recorded = fingerprints.recorded(layout, package)
    if recorded is None:
        return None
    current = fingerprints.hashes(package)
    changes = {}
    for name in sorted(recorded.keys() | current.keys()):
        if name not in recorded:
            changes[name] = "added"
        elif name not in current:
            changes[name] = "deleted"
        elif recorded[name] != current[name]:
            changes[name] = "changed"
    return changes


def gained_capabilities(layout: Layout, old: Package, new: Package) -> dict[str, Place]:
    """Return what only the new version can do. Of the old one, only the files that are as installed count."""
    changed = changed_files(layout, old) or {}
    intact = set(names_under(old.root)) - changed.keys()
    before = read_package(old, frozenset(intact))
    after = read_package(new)
    gained = {}
    for kind in (Kind.CAPABILITY, Kind.DANGER, Kind.ADMIN):
        for value, at in after.facts[kind].items():
            if value not in before.facts[kind]:
                gained[value] = at
    for at, why in after.unread:
        old_file = filesystem.unlimited(old.root / at.file)
        new_file = filesystem.unlimited(new.root / at.file)
        if not (at.file in intact and filecmp.cmp(old_file, new_file, shallow=False)):
            return {**gained, _("code with unknown capabilities: {reason}").format(reason=why): at}
    return gained
