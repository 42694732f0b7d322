"""sync --locked: holding a set-up file against the pnpm lock file beside it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from dsh_pm.changes import install, setup_file
from dsh_pm.changes.setup_file import Entry, Setup
from dsh_pm.findings import Finding, Place, Refusal, refuse
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Recorded, Source
from dsh_pm.text import ranges
from dsh_pm.text.values import Value, lookup, mapping

_REWRITE = "Sync without --locked, then write the lock file again: dshpm export -o FILE --lock"


@dataclass(frozen=True)
class Lock:
    file: YamlFile
    sources: list[Source | Recorded]
    """The set-up file's plugins, as the lock file has them."""

    def is_met(self, profile: Profile) -> bool:
        """Whether the profile's own lock file holds every locked package, wired in the same way."""
        own = profile.yaml(profile.layout.lock).value
        wanted, have = (mapping(mapping(value).get("snapshots")) for value in (self.file.value, own))
        versions = {name: mapping(entry).get("version") for name, entry in _direct(own).items()}
        return all(have.get(key) == value for key, value in wanted.items()) and all(
            versions.get(name) == mapping(entry).get("version") and profile.packages.get(name)
            for name, entry in _direct(self.file.value).items()
        )


def _direct(lock: Value) -> dict[str, Value]:
    sections = mapping(lookup(lock, ("importers", "."))).values()
    return {name: entry for section in sections for name, entry in mapping(section).items()}


def read(profile: Profile, setup: Setup) -> Lock:
    file = YamlFile.read(setup_file.lock_beside(Path(setup.file.path)))
    if file.error or "lockfileVersion" not in mapping(file.value):
        cause = file.error or ("it is no pnpm lock file" if file.data is not None else "it does not exist")
        raise refuse("lock-mismatch", f"{file.path} cannot be used: {cause}", _REWRITE, file.place())
    unclaimed, faults = _direct(file.value), []
    sources: list[Source | Recorded] = []
    for entry in setup.plugins:
        assert entry.source is not None
        if install.is_in_box(profile, entry.source):
            sources.append(entry.source)
        elif found := _claim(entry, unclaimed):
            del unclaimed[found[0]]
            sources.append(found[1])
        else:
            cause = (
                "a folder cannot be locked" if isinstance(entry.source, Folder) else "the lock file does not have it"
            )
            faults.append(
                Finding("lock-mismatch", f"{entry.source} is in the set-up file, but {cause}", _REWRITE, entry.at)
            )
    for name in unclaimed:
        message = f"{name} is in the lock file, but not so in the set-up file"
        faults.append(Finding("lock-mismatch", message, _REWRITE, Place(file.path)))
    if faults:
        raise Refusal(*faults)
    return Lock(file, sources)


def _claim(entry: Entry, unclaimed: dict[str, Value]) -> tuple[str, Source | Recorded] | None:
    source = entry.source
    for name, locked in unclaimed.items():
        text, version = str(mapping(locked).get("specifier")), str(mapping(locked).get("version")).partition("(")[0]
        theirs = spec.recorded(name, text, Path.cwd())
        if isinstance(source, Npm) and isinstance(theirs, Npm) and name == source.name:
            fits = not source.wanted or not ranges.is_range(source.wanted) or ranges.satisfies(version, source.wanted)
            return (name, Recorded(name, text)) if fits else None
        if isinstance(source, Git) and isinstance(theirs, Git) and theirs.url == source.url:
            is_commit_locked = not spec.is_commit(source.ref) or (source.ref or "") in version
            if is_commit_locked and source.folder in ("", theirs.folder):
                return name, theirs if spec.is_commit(theirs.ref) else Recorded(name, text)
        if isinstance(source, Archive) and isinstance(theirs, Archive):
            return name, source
    return None
