"""Lock, snapshot, pnpm, verify, write; or put all back."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics import host as host_codes
from dsh_pm.diagnostics import pnpm as pnpm_codes
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.planning import config_check
from dsh_pm.planning import plan as plans
from dsh_pm.planning.plan import Plan
from dsh_pm.pnpm import state
from dsh_pm.profile import files, fingerprints, history
from dsh_pm.profile.history import PnpmRun, Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.system import desktop, filesystem, process
from dsh_pm.transaction import adopt, after_revert, interim, journal, lock, node_modules, revert, run_pnpm, swap, writes

Verifier = Callable[[Profile], object]


def apply(plan: Plan, summary: str, verify: Verifier | None = None) -> int | None:
    """Return the id of the change, or None if the profile is no longer as the plan found it."""
    layout = plan.after.layout
    if layout.name.lower() == desktop.PROFILE and (pid := desktop.running_pid(layout.home)):
        raise host_codes.DESKTOP_RUNNING.refusal(pid=pid)
    # Fetching pnpm must not hold the lock.
    has_pnpm = bool(plan.after.installs) and not plan.is_exact and run_pnpm.prepare(plan.after)
    with ExitStack() as until_unlocked, lock.locked(layout):
        if history.interrupted(layout) or plan.before.disk.is_stale():
            return None
        return _Transaction(plan, summary, has_pnpm).run(verify, until_unlocked)


class _Transaction:
    def __init__(self, plan: Plan, summary: str, has_pnpm: bool) -> None:
        self.plan, self.layout, self.installs = plan, plan.after.layout, plan.after.installs
        self.has_pnpm = has_pnpm
        self.staged = adopt.find(plan.after) if self.installs and not plan.is_exact else None
        self.survey = self.take_survey() if self.installs else None
        found = self.survey
        at_risk = [*found.replaced, *found.foreign, *found.unstable] if found else []
        self.during = {
            path: data
            for path, data in interim.contents_during(plan, at_risk).items()
            if data != plan.before.disk.read(path)
        }
        archives = [install.archive for install in self.installs.values() if install and install.archive]
        self.archives = [file for file in archives if not (self.layout.folder / ARCHIVES / file.name).exists()]
        staged = [name for stage in plan.after.packages.stages for name in state.names(stage)]
        arriving = [*self.installs, *(swap.pnpm_files(plan) if plan.is_exact else staged)]
        names = [file.name for file in self.archives]
        pnpm = PnpmRun(present=found.present, arriving=arriving, archives=names) if found else None
        self.snapshot: Snapshot = journal.begin(plan, summary, self.during, pnpm)
        self.written: dict[Path, bytes | None] = {}

    def take_survey(self) -> node_modules.Survey:
        if self.plan.is_exact:
            return swap.survey(self.plan)
        return node_modules.survey(self.plan, self.staged.changed if self.staged else ())

    def run(self, verify: Verifier | None, until_unlocked: ExitStack) -> int:
        plan, layout = self.plan, self.layout
        try:
            self.write_all(self.during)
            if plan.is_exact:
                self.swap(verify)
            elif self.survey:
                self.install(self.survey)
                self.verify(verify)
            elif self.import_schemas(plan.after):
                self.judge(plan.after)
            pnpms = (layout.workspace, layout.lock) if self.survey else ()
            final = {path: plan.after.read(path) for path in [*plan.files, *self.during] if path not in pnpms}
            self.write_all(final)
            journal.move_files(self.snapshot, layout)
            if self.survey and plan.restores_lock:
                writes.put(layout, layout.lock, plan.after.read(layout.lock))
            until_unlocked.enter_context(process.uninterrupted())
            journal.finish(self.snapshot, layout, plan.new_errors, self.irreplaceable())
        except BaseException as error:
            until_unlocked.enter_context(process.uninterrupted())
            self.put_back(error)
            raise
        journal.tidy(self.snapshot, layout)
        self.fingerprint()
        return self.snapshot.id

    def irreplaceable(self) -> list[str]:
        """The replaced packages that pnpm could not fetch again: hand copies, and copies of a folder that has moved on."""
        specs, found = self.plan.before.manifest.specs, self.survey
        if found and self.plan.is_exact:
            return found.replaced
        copies = {name for name, spec in specs.items() if spec.startswith("file:") and not spec.endswith(".tgz")}
        return [name for name in found.replaced if name in copies or name in found.foreign] if found else []

    def write_all(self, contents: dict[Path, bytes | None]) -> None:
        for path, data in writes.in_safe_order(self.layout, contents):
            now = files.read(path)
            if now != self.written.get(path, self.plan.before.disk.read(path)):
                raise codes.EDITED_MEANWHILE.refusal(name=path.name, at=Place(path))
            mode = self.plan.modes.get(path) if data == self.plan.after.read(path) else None
            if now != data or mode is not None:
                writes.put(self.layout, path, data, mode=mode)
            self.written[path] = data

    def swap(self, verify: Verifier | None) -> None:
        after, layout = self.plan.after, self.layout
        if self.survey:
            self.write_all(
                {path: after.read(path) for path in (layout.workspace, layout.lock) if path in self.plan.files}
            )
            swap.install(self.plan, self.snapshot.folder / history.BACKUP, self.survey)
        if verify:
            verify(Profile(layout, after.host, edits=after.edits))

    def install(self, found: node_modules.Survey) -> None:
        after, layout, backup = self.plan.after, self.layout, self.snapshot.folder / history.BACKUP
        self.write_all({path: after.read(path) for path in (layout.workspace, layout.lock) if path in self.plan.files})
        for archive in self.archives:
            target = layout.folder / ARCHIVES / archive.name
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(archive, writes.partial_of(target))
            filesystem.rename(writes.partial_of(target), target)
        node_modules.set_aside(layout.node_modules, backup, found)
        if self.staged:
            adopt.take(self.staged, after)
            return
        if pins := {
            name: each.version for name, each in self.installs.items() if each and each.is_pinned and each.version
        }:
            # pnpm keeps a locked version that fits the range, so a first run locks the exact one.
            ranged = files.read(layout.manifest)
            exact = after.write(layout.manifest, ranged)
            for name, version in pins.items():
                exact = exact.with_manifest(exact.manifest.depend(name, version))
            journal.keep(self.snapshot, layout, "pinned", layout.manifest, exact.read(layout.manifest))
            self.write_all({layout.manifest: exact.read(layout.manifest)})
            self.pnpm()
            self.write_all({layout.manifest: ranged})
        self.pnpm()
        node_modules.bring_back_the_users(layout.node_modules, backup, found)
        for name, install in self.installs.items():
            if install and install.hand_copy:
                filesystem.delete(layout.node_modules / name)
                shutil.copytree(install.hand_copy, layout.node_modules / name, symlinks=True)

    def pnpm(self) -> None:
        after, layout = self.plan.after, self.layout
        if not (self.has_pnpm and run_pnpm.run_pnpm(after)):
            node_modules.bring_back_the_others(
                layout.node_modules, self.snapshot.folder / history.BACKUP, self.installs
            )
            writes.put(layout, layout.lock, run_pnpm.lock_without_removed(after))

    def verify(self, also: Verifier | None) -> None:
        """Judge the packages that are really there, before any is switched on."""
        after = self.plan.after
        real = Profile(after.layout, after.host, edits=after.edits)
        for name, install in self.installs.items():
            package = real.packages.installed(name)
            if install and (not package or (install.version and package.version != install.version)):
                code = pnpm_codes.OTHER_VERSION if package else pnpm_codes.NOT_INSTALLED
                raise code.refusal(package=package, version=install.version, plugin=name)
        self.import_schemas(real)
        self.judge(real)
        if also:
            also(real)

    def import_schemas(self, real: Profile) -> bool:
        """An undo brings back what was there, right or wrong."""
        return not self.plan.undoes and config_check.for_result(self.plan.before, real, self.installs)

    def judge(self, real: Profile) -> None:
        if added := plans.added_errors(real, self.plan.tolerated):
            raise Refusal(*added)

    def put_back(self, cause: BaseException) -> None:
        try:
            # An edit made while a script could run may be the script's.
            has_scripts = any(install and install.builds for install in self.installs.values())
            notes = revert.revert(self.snapshot, self.layout, keep_edits=not has_scripts)
            notes += after_revert.salvage(self.plan) if self.survey else []
        except OSError as error:
            reason = str(cause) or type(cause).__name__
            raise codes.REVERT_FAILED.refusal(cause=reason, error=error, folder=self.snapshot.folder) from None
        if notes:
            raise Refusal(*(cause.findings if isinstance(cause, Refusal) else ()), *notes) from None

    def fingerprint(self) -> None:
        for name, install in self.installs.items():
            if self.plan.is_exact and (self.plan.undoes or name not in self.plan.after.manifest.specs):
                continue  # Damaged code that an undo brings back must not pass for the original.
            package = Package.at(self.layout.node_modules / name, name) if install else None
            try:
                record = fingerprints.take(package) if package and not filesystem.is_link(package.root) else None
                writes.replace_file(fingerprints.file(self.layout, name), record, self.layout.records, durable=False)
            except OSError:
                return  # `audit` then says that it has nothing to compare with.


def recover(layout: Layout, wait: bool) -> list[Finding]:
    """Revert what a killed command left. With `wait`, also let a running writer finish first."""
    if wait or not lock.is_held(layout):
        with lock.locked(layout), process.uninterrupted():
            return revert.recover(layout)
    return []
