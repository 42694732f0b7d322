"""The steps that every way of applying a plan has, as they are for a plan that only writes files."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from dsh_pm.changes import plan
from dsh_pm.changes.plan import Plan
from dsh_pm.checks.config import report, rows
from dsh_pm.diagnostics import history_codes
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.profile import files
from dsh_pm.profile.history import PnpmRun, Snapshot
from dsh_pm.profile.model import Profile
from dsh_pm.transaction import journal, revert, writes

T = TypeVar("T")
Verifier = Callable[[Profile], T]


class Transaction:
    """`apply` calls the public steps in the order in which they stand here, all under the lock."""

    snapshot: Snapshot

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.layout = plan.after.layout
        self.during: dict[Path, bytes | None] = {}
        self._written: dict[Path, bytes | None] = {}

    def paths_to_replace(self) -> list[Path]:
        """Return the files and folders that the change may replace or delete."""
        return [*self.plan.files, *self.plan.moves_aside]

    def begin(self, summary: str) -> bool:
        """Record what a revert needs. Return False if the plan turns out to be out of date."""
        self._begin(summary, at_risk=(), pnpm=None)
        return True

    def change(self, verify: Verifier[T] | None) -> T | None:
        """Return what `verify` says of the installed packages, if the change installs any."""
        self._write(self.during)
        if self._import_schemas(self.plan.after):
            self._refuse_new_errors(self.plan.after)
        self._write_result()
        return None

    def finish(self) -> None:
        """Make the change count as made."""
        journal.finish(self.snapshot, self.plan.new_errors)

    def put_back(self) -> list[Finding]:
        """Revert after a failure in `change` or `finish`, and return what the user must know of that."""
        return revert.revert(self.snapshot)

    def tidy(self) -> None:
        journal.tidy(self.snapshot)

    def close(self) -> None:
        """Clear up, whatever the outcome."""

    def _begin(self, summary: str, at_risk: Collection[str], pnpm: PnpmRun | None) -> None:
        for path, data in writes.contents_during(self.plan, at_risk).items():
            if data != self.plan.before.disk.read(path):
                self.during[path] = data
        self.snapshot = journal.begin(self.plan, summary, self.during, pnpm)

    def _write(self, contents: dict[Path, bytes | None]) -> None:
        for path, data in writes.in_safe_order(self.layout, contents):
            now = files.read(path)
            if now != self._written.get(path, self.plan.before.disk.read(path)):
                raise history_codes.EDITED_MEANWHILE.refusal(name=path.name, at=Place(path))
            mode = None
            if data == self.plan.after.read(path):
                mode = self.plan.modes.get(path)
            if now != data or mode is not None:
                writes.put(self.layout, path, data, mode=mode)
            self._written[path] = data

    def _write_result(self, without: Collection[Path] = ()) -> None:
        paths = [path for path in [*self.plan.files, *self.during] if path not in without]
        self._write({path: self.plan.after.read(path) for path in paths})
        record = self.snapshot.record
        for move, items in ((writes.take_out, record["moved_aside"]), (writes.put_in, record["brought_back"])):
            for name, item in items.items():
                path = self.layout.home / name
                if not move(self.snapshot.store, item, path):
                    raise history_codes.EDITED_MEANWHILE.refusal(name=name, at=Place(path))

    def _import_schemas(self, real: Profile) -> bool:
        """Import the config schemas of the result. An undo needs none: it brings back what was, right or wrong."""
        return not self.plan.undoes and rows.import_changed(self.plan.before, real, self.plan.after.installs)

    def _refuse_new_errors(self, real: Profile) -> None:
        added = plan.added_errors(real, self.plan.tolerated)
        if added:
            raise Refusal(*report.for_refusal(added, self.plan.before, self.plan.after))
