"""The three ways to put packages in place: run pnpm, take over its result from the cache, or swap in copies."""

from __future__ import annotations

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics import source_codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.diagnostics.source_codes import FAILED
from dsh_pm.formats import yaml_render
from dsh_pm.formats.values import mapping
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file, run, state
from dsh_pm.pnpm.failure import Failure
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import files, fingerprints, states, workspace
from dsh_pm.profile.fingerprints import UserFiles
from dsh_pm.profile.history import PnpmRun
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.system import context, filesystem
from dsh_pm.transaction import journal, lock, node_modules, revert, writes
from dsh_pm.transaction.base import T, Transaction, Verifier

# A removal brings no new code, so pnpm's checks of the packages that stay must not stop it.
_FOR_REMOVAL = {
    "pnpm_config_trust_lockfile": "true",
    "pnpm_config_allow_unused_patches": "true",
    "pnpm_config_strict_peer_dependencies": "false",
    "pnpm_config_engine_strict": "false",
}

OTHER_VERSION = FAILED.variant(
    "pnpm installed {package}, not the {plugin} {version} that was planned", "Try again, or name the version."
)


class _PackageChange(Transaction, ABC):
    """What the three ways share: all that may be touched is set aside first, and a revert puts it back."""

    def __init__(self, plan: Plan, survey: node_modules.Survey, arriving: Collection[str]) -> None:
        super().__init__(plan)
        self.installs = plan.after.installs
        self.folder = self.layout.node_modules
        self.survey = survey
        self.arriving = [*self.installs, *arriving]
        self.archives: list[Path] = []
        for install in self.installs.values():
            if install and install.archive and not (self.layout.folder / ARCHIVES / install.archive.name).exists():
                self.archives.append(install.archive)
        self.irreplaceable: list[str] = []
        """The packages in the backup that the history is to keep."""
        self.fingerprints: dict[str, bytes | None] = {}

    def paths_to_replace(self) -> list[Path]:
        names = [*self.survey.replaced, *self.survey.unstable]
        return super().paths_to_replace() + [self.folder / name for name in names]

    def begin(self, summary: str) -> bool:
        survey = self.survey
        pnpm = PnpmRun(present=survey.present, arriving=self.arriving, archives=[file.name for file in self.archives])
        self._begin(summary, [*survey.replaced, *survey.foreign, *survey.unstable], pnpm)
        return True

    def change(self, verify: Verifier[T] | None) -> T | None:
        after = self.plan.after
        pnpms_files = (self.layout.workspace, self.layout.lock)
        self._write(self.during)
        self._write({path: after.read(path) for path in pnpms_files if path in self.plan.files})
        for archive in self.archives:
            target = self.layout.folder / ARCHIVES / archive.name
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(archive, writes.partial_of(target))
            filesystem.rename(writes.partial_of(target), target)
        self._replace_packages()
        # The packages that are really there are judged before any is switched on.
        real = Profile(self.layout, after.host, edits=after.edits)
        self._check(real)
        verified = verify(real) if verify else None
        self._write_result(without=pnpms_files)
        if self.plan.restores_lock:
            writes.put(self.layout, self.layout.lock, after.read(self.layout.lock))
        return verified

    def finish(self) -> None:
        journal.finish(self.snapshot, self.plan.new_errors, self.irreplaceable)

    def put_back(self) -> list[Finding]:
        # An edit made while a script could run may be the script's.
        notes = revert.revert(self.snapshot, keep_edits=not node_modules.planned_builds(self.plan.after))
        return notes + revert.salvage(self.plan)

    def tidy(self) -> None:
        super().tidy()
        with suppress(OSError):  # `audit` then says that it has nothing to compare with.
            for name, record in self.fingerprints.items():
                writes.replace_file(fingerprints.file(self.layout, name), record, self.layout.records, durable=False)

    @abstractmethod
    def _replace_packages(self) -> None: ...

    def _check(self, real: Profile) -> None:
        """Refuse a result that is not as planned."""

    def _take_fingerprint(self, name: str) -> None:
        self.fingerprints[name] = None
        package = Package.at(self.folder / name, name)
        if package and not filesystem.is_link(package.root):
            with suppress(OSError):
                self.fingerprints[name] = fingerprints.take(package)


class Swap(_PackageChange):
    """Bring back an earlier node_modules as it was, from copies. All that this replaces is kept."""

    def __init__(self, plan: Plan) -> None:
        folder = plan.after.layout.node_modules
        self.sources: dict[str, Path | None] = {}
        for name, install in plan.after.installs.items():
            self.sources[name] = install.hand_copy if install else None
        present = state.names(folder)
        own_files = []
        if plan.pnpm_files:
            own_files = list(node_modules.OWN_FILES)
            for name in own_files:
                self.sources[name] = plan.pnpm_files / name
                if os.path.lexists(folder / name):
                    present.append(name)
        replaced = [name for name in present if name in self.sources]
        super().__init__(plan, node_modules.Survey(present, replaced, [], [], []), own_files)

    def _replace_packages(self) -> None:
        node_modules.set_aside(self.folder, self.snapshot.backup, self.survey)
        self.irreplaceable = self.survey.replaced
        for name, source in self.sources.items():
            if source and os.path.lexists(source):
                filesystem.copy(source, self.folder / name)
            else:
                writes.remove_empty_folders((self.folder / name).parent, self.layout.folder)
        # Damaged code that an undo brings back must not pass for the original.
        if not self.plan.undoes:
            for name in self.installs.keys() & self.plan.after.manifest.specs.keys():
                self._take_fingerprint(name)


class _Install(_PackageChange):
    """Install packages anew, and look after the user's files in the old ones."""

    def __init__(self, plan: Plan, moving: Collection[str] | None) -> None:
        staged = []
        for stage in plan.after.packages.stages:
            staged += state.names(stage)
        super().__init__(plan, node_modules.survey(plan, moving), staged)

    @abstractmethod
    def _install(self) -> None: ...

    def _replace_packages(self) -> None:
        survey = self.survey
        others = [name for name in (*survey.unstable, *survey.orphans) if name not in survey.foreign]
        holders = fingerprints.user_files(self.layout, [*survey.replaced, *others])
        node_modules.set_aside(self.folder, self.snapshot.backup, survey)
        self._install()
        self._take_fingerprints()
        for name, install in self.installs.items():
            if install and install.hand_copy:
                filesystem.delete(self.folder / name)
                filesystem.copy(install.hand_copy, self.folder / name)
        for name, own in holders.items():
            self._carry_over(name, own)
        for name in survey.replaced:
            # pnpm could not fetch these again: a folder that it copied may have changed since.
            if name in survey.foreign or states.is_folder_copy(self.plan.before.manifest.specs.get(name, "")):
                self._keep(name)

    def _take_fingerprints(self) -> None:
        """Take them before any file of the user's is put in, which would then pass for the package's own."""
        for name, install in self.installs.items():
            is_folder_copy = states.is_folder_copy(self.plan.after.manifest.specs.get(name, ""))
            if not install or (install.hand_copy and is_folder_copy):
                self.fingerprints[name] = None
                continue
            # What a script has built is not in pnpm's store.
            for package in {name, *install.builds}:
                self._take_fingerprint(package)

    def _carry_over(self, name: str, own: UserFiles) -> None:
        old = self.snapshot.backup / name
        new = self.folder / name
        install = self.installs.get(name)
        is_bystander = name not in self.survey.replaced
        if is_bystander and Package(name, old).version == Package(name, new).version:
            # pnpm at most wrote the same package again, so it gets all its files back.
            node_modules.carry_over(old, new, [*own.unknown, *own.paths], replacing=own.edited)
        elif install and install.hand_copy:
            # An undo brings back the old folder, but a database in it must not lose what was written since.
            node_modules.carry_over(old, new, own.paths, replacing=own.added)
        else:
            node_modules.carry_over(old, new, own.paths)
        if not is_bystander or not all(node_modules.is_same_file(old / path, new / path) for path in own.paths):
            self._keep(name)

    def _keep(self, name: str) -> None:
        if name not in self.irreplaceable:
            self.irreplaceable.append(name)
            self.snapshot.record["packages"].setdefault(name, Package(name, self.snapshot.backup / name).version)

    def _check(self, real: Profile) -> None:
        for name, install in self.installs.items():
            if not install:
                continue
            package = real.packages.installed(name)
            if not package:
                raise source_codes.NOT_INSTALLED.refusal(plugin=name)
            if install.version and package.version != install.version:
                raise OTHER_VERSION.refusal(package=package, version=install.version, plugin=name)
        self._import_schemas(real)
        self._refuse_new_errors(real)


class TakeOver(_Install):
    """Use the result of pnpm's run in the cache."""

    def __init__(self, plan: Plan, result: dict[str, int]) -> None:
        super().__init__(plan, result)
        self.result = result

    def _install(self) -> None:
        node_modules.take(self.result, self.plan.after)


class RunPnpm(_Install):
    """Run pnpm in the profile. A removal also works where there is no pnpm, or it cannot run."""

    def __init__(self, plan: Plan, has_pnpm: bool) -> None:
        super().__init__(plan, None)
        self.has_pnpm = has_pnpm

    def paths_to_replace(self) -> list[Path]:
        names = [*self.survey.orphans, *self.survey.foreign]
        return super().paths_to_replace() + [self.folder / name for name in names]

    def begin(self, summary: str) -> bool:
        survey = self.survey
        state.protect_edits(self.layout.node_modules, [*survey.replaced, *survey.unstable, *survey.orphans])
        return super().begin(summary)

    def _install(self) -> None:
        if not self.layout.lock.exists():
            installed_lock = state.installed_lock(self.folder)
            if installed_lock:
                writes.put(self.layout, self.layout.lock, installed_lock)
        pins = {}
        for name, install in self.installs.items():
            if install and install.is_pinned and install.version:
                pins[name] = install.version
        if pins:
            self._lock_versions(pins)
        self._run()
        node_modules.bring_back_hand_copies(self.folder, self.snapshot.backup, self.survey)

    def _lock_versions(self, pins: dict[str, str]) -> None:
        """Lock the exact versions in a first run, since pnpm keeps a locked version that fits the range."""
        path = self.layout.manifest
        with_ranges = files.read(path)
        pinned = self.plan.after.write(path, with_ranges)
        for name, version in pins.items():
            pinned = pinned.with_manifest(pinned.manifest.depend(name, version))
        journal.keep(self.snapshot, "pinned", {path: pinned.read(path)})
        self._write({path: pinned.read(path)})
        self._run()
        self._write({path: with_ranges})

    def _run(self) -> None:
        after = self.plan.after
        if not (self.has_pnpm and _run_pnpm(after)):
            node_modules.bring_back_the_others(self.folder, self.snapshot.backup, self.installs)
            writes.put(self.layout, self.layout.lock, _lock_without_removed(after))


def prepare_pnpm(after: Profile) -> bool:
    """Find or download pnpm. False if there is none, and the change is a removal that can do without it."""
    try:
        run.executable()
    except Refusal as refusal:
        if any(after.installs.values()) or _is_still_needed(after):
            raise
        _announce_removal(str(refusal))
        return False
    return True


def _run_pnpm(after: Profile) -> bool:
    """Run pnpm in the profile. Return False if it could not run, and the change is a removal that needs none."""
    is_removal = not any(after.installs.values())
    # What was inspected a moment ago is in pnpm's cache and store. Without that, its store is unknown.
    env = {"pnpm_config_prefer_offline": "true"}
    if not after.packages.stages:
        env = state.same_store(after.layout.node_modules)
    if is_removal:
        env |= _FOR_REMOVAL
    builds = node_modules.planned_builds(after)
    runs_scripts = any([*builds, *after.build_decisions.values()]) or workspace.settings(after).all_builds is True
    try:
        with context.step(_("Running pnpm")), lock.announcing_pnpm(after.layout) as announce:
            run.install(after.layout.folder, runs_scripts, announce, env)
    except Failure as failure:
        other = _other_dependency(after, failure)
        if is_removal and (other or failure.is_about_inputs) and not _is_still_needed(after):
            _announce_removal(failure.summary)
            return False
        if other:
            raise source_codes.OTHER_DEPENDENCY.refusal(plugin=other, cause=failure.summary) from None
        builds += map(package_of, after.build_decisions)
        raise failure.refusal(_("pnpm could not update the profile"), failure.blames(after.installs), builds) from None
    return True


def _lock_without_removed(after: Profile) -> bytes | None:
    """Return the lock file as pnpm would leave it after a removal."""
    file = after.yaml(after.layout.lock)
    if not lock_file.direct(file.value):
        return file.data
    rest = dict(mapping(file.value))
    for key in ("importers", "packages", "snapshots"):
        rest.pop(key, None)
    return yaml_render.dump(lock_file.carry_over(after.manifest.specs, file.value, rest)).encode()


def _announce_removal(cause: str) -> None:
    text = _("pnpm could not run, so dshpm removes the plugin itself; its dependencies stay for now. Cause: {cause}")
    context.announce(text.format(cause=" ".join(cause.split())))


def _is_still_needed(after: Profile) -> bool:
    """Tell whether a plugin that stays depends on one that goes. Only pnpm can then give it a copy."""
    staying = [after.packages.installed(name) for name in after.manifest.specs]
    for package in after.packages.brought_by(staying):
        if any(name in after.installs for name in package.dependencies):
            return True
    return False


def _other_dependency(after: Profile, failure: Failure) -> str | None:
    """Return the dependency that failed, if the change does not touch it."""
    if failure.cause not in (source_codes.NOT_FOUND, source_codes.NO_SUCH_VERSION, FAILED):
        return None
    if failure.blames(after.installs):
        return None
    blamed = failure.blames([name for name in after.manifest.specs if name not in after.installs])
    if blamed:
        return blamed
    for name, path in workspace.missing_sources(after).items():
        if path.name in failure.summary:
            return name
    return None
