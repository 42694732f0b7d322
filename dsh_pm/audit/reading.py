"""Reading all the code of a package, one file at a time, so that memory follows the largest file."""

from __future__ import annotations

import filecmp
import os
import re
from functools import lru_cache
from pathlib import Path

from dsh_pm.analysis import pieces
from dsh_pm.audit import javascript, rows, scripts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.dataclasses import dataclass, field
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import leaves, lookup, mapping
from dsh_pm.language import _
from dsh_pm.profile import fingerprints
from dsh_pm.profile.files import YamlFile, files_under, names_under
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import PATCH_FIELD, Package

MAX_FILE_BYTES = 2 << 20
_MAX_PUNCTUATION = 400_000
"""A constant may be used anywhere in its file, so a file is read whole or not at all."""
_FOR_MAINTAINERS = re.compile(
    r"(?:^|/)(?:tests?|__tests__|examples?|\.github)/|\.(?:test|spec)\.|(?:release|publish)[\w-]*\.sh$"
)
LIFECYCLE = ("preinstall", "install", "postinstall", "prepare")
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

    def add(self, name: str, found: list[Fact]) -> None:
        unused = (Kind.RUNTIME, Kind.CLAIM, Kind.COMPUTED) if _FOR_MAINTAINERS.search(name) else ()
        for fact in sorted(found, key=lambda fact: fact.line):
            if fact.kind not in unused:
                self.facts[fact.kind].setdefault(fact.value, Place(name, fact.line))

    def skip(self, name: str, why: str, line: int | None = None) -> None:
        self.unread.append((Place(name, line), why))


@lru_cache(maxsize=512)
def read(package: Package, only: frozenset[str] | None = None) -> Reading:
    """Once for each package, since every plugin of a change is held against all the others."""
    reading = Reading()
    declared = lookup(package.fields, PATCH_FIELD)
    patches = {package.inside(str(relative)) for _path, relative in leaves(declared)}
    for path in files_under(package.root):
        name = path.relative_to(package.root).as_posix()
        reading.files.append(name)
        if (only is None or name in only) and (language := "rows" if path in patches else _language(path)):
            _read_file(reading, path, name, language)
    for script, command in mapping(package.fields.get("scripts")).items():
        if script in LIFECYCLE:
            line = package.file.place(("scripts", script)).line or 1
            reading.add(
                "package.json",
                [fact._replace(line=line) for fact in scripts.read_shell(str(command).encode(errors="replace"))[0]],
            )
    return reading


def _language(path: Path) -> str | None:
    if path.name.endswith((".d.ts", ".d.mts", ".d.cts")):
        return None
    if path.name.endswith(("cordis.yml", "cordis.patch.yml")):
        return "rows"
    if path.suffix:
        return _LANGUAGES.get(path.suffix.lower())
    with open(path, "rb") as file:
        first = file.readline(100)
    if first.startswith(b"#!"):
        return "javascript" if b"node" in first else "shell" if b"sh" in first else "other"
    return "other" if first.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe")) else None


def _read_file(reading: Reading, path: Path, name: str, language: str) -> None:
    if language == "other":
        return reading.skip(name, _("this file is a binary, or in a language that is not read"))
    if path.stat().st_size > MAX_FILE_BYTES:
        return reading.skip(name, _("this file is over {size} MiB").format(size=MAX_FILE_BYTES >> 20))
    if language == "rows":
        file = YamlFile.read(path)
        reading.add(name, list(rows.read(file)))
        return reading.skip(name, _("this file does not parse"), file.error.line) if file.error else None
    source = path.read_bytes()
    if language == "page":
        return (
            reading.skip(name, _("this file is a page with scripts")) if re.search(rb"(?i)<script\b", source) else None
        )
    if language == "lines":
        reading.add(name, scripts.read_lines(source))
        return reading.skip(name, _("this file was only searched line by line"))
    if pieces.is_dense(source, _MAX_PUNCTUATION):
        return reading.skip(name, _("this file is too dense to parse"))
    found, broken = scripts.read_shell(source) if language == "shell" else javascript.read(language, source)
    reading.add(name, found)
    for fact in found:
        if fact.kind is Kind.LOADS and _is_passed_over(path.parent, fact.value):
            reading.skip(name, _("this file loads {path}, which is not read").format(path=fact.value), fact.line)
    if line := broken or _first_minified_line(source):
        reading.skip(name, _("this file does not parse") if broken else _("this file is minified"), line)
    return None


def _is_passed_over(folder: Path, relative: str) -> bool:
    target = folder / relative
    is_odd = os.path.isfile(target) and target.suffix != ".json" and _language(target) != "javascript"
    return is_odd or "node_modules" in relative


def _first_minified_line(source: bytes) -> int | None:
    """Some minifiers wrap their lines at 500 columns."""
    lines = [(n, line) for n, line in enumerate(source.split(b"\n"), 1) if len(line) > 400]
    dense = [(n, len(line)) for n, line in lines if line.count(b";") + line.count(b"(") > min(50, len(line) / 25)]
    return dense[0][0] if sum(length for _, length in dense) > 1000 else None


def changed_files(layout: Layout, package: Package) -> dict[str, str] | None:
    """Each file that was "changed", "added" or "deleted" since the install. None without a record."""
    if (then := fingerprints.recorded(layout, package)) is None:
        return None
    now = fingerprints.hashes(package)
    names = sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
    return {name: "added" if name not in then else "deleted" if name not in now else "changed" for name in names}


def gained_capabilities(layout: Layout, old: Package, new: Package) -> dict[str, Place]:
    """What the old version could do is read from the files that are still as installed."""
    changed = changed_files(layout, old) or {}
    intact = set(names_under(old.root)) - changed.keys()
    had, has = read(old, frozenset(intact)), read(new)
    kinds = (Kind.CAPABILITY, Kind.DANGER, Kind.ADMIN)
    gained = {value: at for kind in kinds for value, at in has.facts[kind].items() if value not in had.facts[kind]}
    for at, why in has.unread:
        if not (at.file in intact and filecmp.cmp(old.root / at.file, new.root / at.file, shallow=False)):
            return {**gained, _("code with unknown capabilities: {reason}").format(reason=why): at}
    return gained
