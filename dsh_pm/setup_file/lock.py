"""sync --locked: holding a set-up file against the pnpm lock file beside it."""

from __future__ import annotations

import re
from pathlib import Path

from dsh_pm.changes import install
from dsh_pm.changes.builds import Consent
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


def ensure(
    profile: Profile, setup: Setup, resolver: Resolver, consent: Consent, prune: bool
) -> tuple[Profile, list[str]]:
    """Install the file's plugins at their locked versions, and return the package name of each."""
    start = profile
    path = profile.layout.lock
    lock = YamlFile.read(read.lock_beside(Path(setup.file.path)))
    if lock.error or "lockfileVersion" not in mapping(lock.value):
        cause = _("it does not exist") if lock.data is None else _("it is not a pnpm lock file")
        raise LOCK_UNUSABLE.refusal(path=lock.path, cause=lock.error or cause, at=lock.place())
    sources = _locked_sources(profile, setup, lock)
    if _is_met(profile, lock):
        sources = [Npm(source.name) if isinstance(source, Recorded) else source for source in sources]
        profile, names = install.ensure(profile, sources, resolver, consent, accepts_risk=True)
    else:
        profile = profile.write(path, lock.data)
        profile, names = install.ensure(profile, sources, resolver, consent, force=True)
        others = start.manifest.specs.keys() - names
        if others and not prune:
            # Left out of the lock file, the plugins that stay would be resolved again, and move.
            merged = lock_file.carry_over(others, start.yaml(path).value, lock.value)
            profile = profile.write(path, yaml_render.dump(merged).encode())
    for name, entry in zip(names, setup.plugins, strict=True):
        if isinstance(entry.source, Archive):
            _check_archive(profile, lock, name, entry)
        elif isinstance(entry.source, Git):
            profile = _on_its_ref(start, profile, lock, name, entry, resolver)
    return profile, names


def _is_met(profile: Profile, lock: YamlFile) -> bool:
    """Tell whether the profile's own lock file holds every locked package, with the same dependencies."""
    own = profile.yaml(profile.layout.lock).value
    if not lock_file.snapshots(lock.value).items() <= lock_file.snapshots(own).items():
        return False
    own_versions = {name: version for name, (_spec, version) in lock_file.direct(own).items()}
    for name, (_spec, version) in lock_file.direct(lock.value).items():
        if own_versions.get(name) != version or not profile.packages.get(name):
            return False
    return True


def _locked_sources(profile: Profile, setup: Setup, lock: YamlFile) -> list[Source | Recorded]:
    """Return the set-up file's plugins, as the lock file has them."""
    unclaimed = lock_file.direct(lock.value)
    errors = []
    sources: list[Source | Recorded] = []
    for entry in setup.plugins:
        assert entry.source is not None
        if install.is_in_box(profile, entry.source):
            sources.append(entry.source)
        elif claim := _claim(entry.source, unclaimed, profile.layout.folder):
            name, locked_source = claim
            del unclaimed[name]
            sources.append(locked_source)
        elif isinstance(entry.source, Folder):
            errors.append(LOCK_FOLDER(source=entry.source, at=entry.at))
        else:
            errors.append(LOCK_MISMATCH(source=entry.source, at=entry.at))
    errors += [LOCK_EXTRA(name=name, at=Place(lock.path)) for name in unclaimed]
    if errors:
        raise Refusal(*errors)
    return sources


def _claim(source: Source, unclaimed: dict[str, tuple[str, str]], folder: Path) -> tuple[str, Source | Recorded] | None:
    """Return the name of the locked dependency that a source stands for, and what to install for it."""
    for name, (text, locked) in unclaimed.items():
        theirs = spec.recorded(name, text, folder)
        version = locked.partition("(")[0]
        if isinstance(source, Npm) and isinstance(theirs, Npm) and name == source.name:
            if source.wanted and ranges.is_range(source.wanted) and not ranges.satisfies(version, source.wanted):
                return None
            return name, Recorded(name, text)
        if isinstance(source, Git) and isinstance(theirs, Git) and theirs.url == source.url:
            is_commit_locked = not spec.is_commit(source.ref) or (source.ref or "") in version
            if is_commit_locked and source.folder in ("", theirs.folder):
                if spec.is_commit(theirs.ref):
                    return name, theirs
                return name, Recorded(name, text)
        if isinstance(source, Archive) and isinstance(theirs, Archive):
            return name, source
    return None


def _check_archive(profile: Profile, lock: YamlFile, name: str, entry: Entry) -> None:
    """dshpm's copy has the archive's hash in its name. Of one that pnpm took itself, the version is compared."""
    text, locked = lock_file.direct(lock.value).get(name, ("", ""))
    package = profile.packages.get(name)
    version = lookup(lock.value, ("packages", f"{name}@{locked.partition('(')[0]}", "version"))
    if text.startswith(f"file:{ARCHIVES}/"):
        is_same = text == profile.manifest.specs[name]
    else:
        is_same = package is not None and package.version == version
    if not is_same:
        raise LOCK_OTHER_ARCHIVE.refusal(source=entry.source, package=package, at=entry.at)


def _on_its_ref(
    start: Profile, profile: Profile, lock: YamlFile, name: str, entry: Entry, resolver: Resolver
) -> Profile:
    """A branch may have moved on from the locked commit; a tag or a short hash must lead to it."""
    source = entry.source
    assert isinstance(source, Git)
    if name not in profile.installs and install.installed_as(start, source) == name:
        return profile
    if source.ref:
        located = git.locate(source, resolver.scratch())
        source = located.source
        _spec, locked = lock_file.direct(lock.value)[name]
        if not located.is_branch and not re.search(rf"[/#]{located.commit}", locked):
            raise LOCK_OTHER_COMMIT.refusal(source=entry.source, at=entry.at)
    return profile.with_origin(name, str(source))
