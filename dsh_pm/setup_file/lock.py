"""sync --locked: holding a set-up file against the pnpm lock file beside it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.changes import install
from dsh_pm.changes.builds import Consent
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.diagnostics.general import LOCK_MISMATCH
from dsh_pm.formats import ranges, yaml_render
from dsh_pm.formats.values import lookup, mapping
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import read
from dsh_pm.setup_file.read import Entry, Setup
from dsh_pm.sources import git, spec
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Recorded, Source

LOCK_UNUSABLE = LOCK_MISMATCH.variant("{path} cannot be used: {cause}", LOCK_MISMATCH.hint)
LOCK_FOLDER = LOCK_MISMATCH.variant("{source} is a folder, and a folder cannot be locked", LOCK_MISMATCH.hint)
LOCK_EXTRA = LOCK_MISMATCH.variant("{name} in the lock file matches nothing in the set-up file", LOCK_MISMATCH.hint)
LOCK_OTHER_ARCHIVE = LOCK_MISMATCH.variant(
    "{source} now holds {package}, and is not the archive that was locked", LOCK_MISMATCH.hint
)
LOCK_OTHER_COMMIT = LOCK_MISMATCH.variant(
    "{source} is in the set-up file, but the lock file has another commit", LOCK_MISMATCH.hint
)


@dataclass(frozen=True)
class _Lock:
    file: YamlFile
    sources: list[Source | Recorded]
    """The set-up file's plugins, as the lock file has them."""

    def is_met(self, profile: Profile) -> bool:
        """Whether the profile's own lock file holds every locked package, with the same dependencies."""
        own = profile.yaml(profile.layout.lock).value
        have, versions = lock_file.snapshots(own), {name: pair[1] for name, pair in lock_file.direct(own).items()}
        return all(have.get(key) == value for key, value in lock_file.snapshots(self.file.value).items()) and all(
            versions.get(name) == version and profile.packages.get(name)
            for name, (_spec, version) in lock_file.direct(self.file.value).items()
        )


def ensure(
    profile: Profile, setup: Setup, resolver: Resolver, consent: Consent, prune: bool
) -> tuple[Profile, list[str]]:
    """Install the file's plugins at their locked versions, and return the package name of each."""
    start, path, lock = profile, profile.layout.lock, _read(profile, setup)
    if lock.is_met(profile):
        sources = [Npm(source.name) if isinstance(source, Recorded) else source for source in lock.sources]
        profile, names = install.ensure(profile, sources, resolver, consent, accepts_risk=True)
    else:
        profile, names = install.ensure(
            profile.write(path, lock.file.data), lock.sources, resolver, consent, force=True
        )
        if not prune and (others := start.manifest.specs.keys() - names):
            # Left out of the lock file, the plugins that stay would be resolved again, and move.
            merged = lock_file.carry_over(others, start.yaml(path).value, lock.file.value)
            profile = profile.write(path, yaml_render.dump(merged).encode())
    for name, entry in zip(names, setup.plugins, strict=True):
        if isinstance(entry.source, Archive):
            _check_archive(profile, lock, name, entry)
        elif isinstance(entry.source, Git):
            profile = _on_its_ref(start, profile, lock, name, entry, resolver)
    return profile, names


def _read(profile: Profile, setup: Setup) -> _Lock:
    file = YamlFile.read(read.lock_beside(Path(setup.file.path)))
    if file.error or "lockfileVersion" not in mapping(file.value):
        cause = file.error or (_("it is not a pnpm lock file") if file.data is not None else _("it does not exist"))
        raise LOCK_UNUSABLE.refusal(path=file.path, cause=cause, at=file.place())
    unclaimed, errors = lock_file.direct(file.value), []
    sources: list[Source | Recorded] = []
    for entry in setup.plugins:
        assert entry.source is not None
        if install.is_in_box(profile, entry.source):
            sources.append(entry.source)
        elif found := _claim(entry.source, unclaimed, profile.layout.folder):
            del unclaimed[found[0]]
            sources.append(found[1])
        elif isinstance(entry.source, Folder):
            errors.append(LOCK_FOLDER(source=entry.source, at=entry.at))
        else:
            errors.append(general.LOCK_MISMATCH(source=entry.source, at=entry.at))
    errors += [LOCK_EXTRA(name=name, at=Place(file.path)) for name in unclaimed]
    if errors:
        raise Refusal(*errors)
    return _Lock(file, sources)


def _claim(source: Source, unclaimed: dict[str, tuple[str, str]], folder: Path) -> tuple[str, Source | Recorded] | None:
    for name, (text, locked) in unclaimed.items():
        theirs, version = spec.recorded(name, text, folder), locked.partition("(")[0]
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


def _check_archive(profile: Profile, lock: _Lock, name: str, entry: Entry) -> None:
    """dshpm's copy has the archive's hash in its name. Of one that pnpm took itself, the version is compared."""
    text, locked = lock_file.direct(lock.file.value).get(name, ("", ""))
    package = profile.packages.get(name)
    version = lookup(lock.file.value, ("packages", f"{name}@{locked.partition('(')[0]}", "version"))
    is_ours = text.startswith(f"file:{ARCHIVES}/")
    if (text != profile.manifest.specs[name]) if is_ours else (not package or package.version != version):
        raise LOCK_OTHER_ARCHIVE.refusal(source=entry.source, package=package, at=entry.at)


def _on_its_ref(start: Profile, profile: Profile, lock: _Lock, name: str, entry: Entry, resolver: Resolver) -> Profile:
    """A branch may have moved on from the locked commit; a tag or a short hash must lead to it."""
    source = entry.source
    assert isinstance(source, Git)
    if name not in profile.installs and install.installed_as(start, source) == name:
        return profile
    if source.ref:
        found = git.locate(source, resolver.scratch())
        source, locked = found.source, lock_file.direct(lock.file.value)[name][1]
        if not found.is_branch and not re.search(rf"[/#]{found.commit}", locked):
            raise LOCK_OTHER_COMMIT.refusal(source=entry.source, at=entry.at)
    return profile.with_origin(name, str(source))
