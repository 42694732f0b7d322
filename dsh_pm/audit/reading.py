"""Reading all the code of a package, one file at a time, so that memory follows the largest file."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from dsh_pm.audit import javascript, scripts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.findings import Place
from dsh_pm.profile import fingerprints
from dsh_pm.profile.files import files_under
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import Package
from dsh_pm.text.values import mapping

MAX_FILE_BYTES = 2 << 20
LIFECYCLE = ("preinstall", "install", "postinstall", "prepare")
_LANGUAGES = {
    **dict.fromkeys([".js", ".mjs", ".cjs", ".jsx"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
    ".tsx": "tsx",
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
        for fact in sorted(found, key=lambda fact: fact.line):
            self.facts[fact.kind].setdefault(fact.value, Place(name, fact.line))


def read(package: Package, only: Collection[str] | None = None) -> Reading:
    reading = Reading()
    for path in files_under(package.root):
        name = path.relative_to(package.root).as_posix()
        reading.files.append(name)
        if (only is None or name in only) and (language := _language(path)):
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
    if path.suffix:
        return _LANGUAGES.get(path.suffix.lower())
    with open(path, "rb") as file:
        first = file.readline(100)
    if first.startswith(b"#!"):
        return "javascript" if b"node" in first else "shell" if b"sh" in first else "other"
    return "other" if first.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe")) else None


def _read_file(reading: Reading, path: Path, name: str, language: str) -> None:
    if language == "other" or path.stat().st_size > MAX_FILE_BYTES:
        why = (
            "is a binary, or in a language that is not read"
            if language == "other"
            else f"is over {MAX_FILE_BYTES >> 20} MiB"
        )
        reading.unread.append((Place(name), why))
        return
    source = path.read_bytes()
    if language == "lines":
        reading.add(name, scripts.read_lines(source))
        reading.unread.append((Place(name), "was only searched line by line"))
        return
    found, broken = scripts.read_shell(source) if language == "shell" else javascript.read(language, source)
    reading.add(name, found)
    long_line = next(
        (
            n
            for n, line in enumerate(source.split(b"\n"), 1)
            if len(line) > 1000 and line.count(b";") + line.count(b"(") > 50
        ),
        None,
    )
    if broken or long_line:
        reading.unread.append((Place(name, broken or long_line), "does not parse" if broken else "is minified"))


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
    intact = {path.relative_to(old.root).as_posix() for path in files_under(old.root)} - changed.keys()
    had, has = read(old, intact), read(new)
    kinds = (Kind.CAPABILITY, Kind.DANGER, Kind.ADMIN)
    return {value: at for kind in kinds for value, at in has.facts[kind].items() if value not in had.facts[kind]}
