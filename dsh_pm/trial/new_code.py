"""The default trial: start the code that a change brings, with nothing beside it but what it needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dsh_pm.checks import host, loading
from dsh_pm.checks.code import services
from dsh_pm.checks.config import report, rows
from dsh_pm.checks.config.schema import Schema
from dsh_pm.diagnostics.boot_codes import TRIAL_UNKNOWN
from dsh_pm.diagnostics.finding import WARNING, Finding, Refusal, first_few
from dsh_pm.formats.values import MISSING, KeyPath, Value, assigned
from dsh_pm.language import _, sentences
from dsh_pm.profile.compose import Layer, Row, Tier
from dsh_pm.profile.layout import ENV
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, owner
from dsh_pm.system import context
from dsh_pm.trial import blame, doubts, runs, scratch
from dsh_pm.trial.boot_log import Doubt, Fault, Kind, certain, is_up
from dsh_pm.trial.start import as_patch_file
from dsh_pm.trial.verdict import BOOT, Verdict, remember_started

_MAX_NAMES = 3

STARTED = BOOT.variant("{names} started on {host}, in a trial")
COULD_NOT_TELL = TRIAL_UNKNOWN.variant(
    "a trial could not tell whether {names} will start, because {reason}",
    "If DSH does not start, run 'dshpm undo'.",
    WARNING,
)

NewCode = Mapping[str, Sequence[Row]]
"""The rows that begin to run, by the name of their plugin. A row with no plugin goes by its id."""


class Tried(NamedTuple):
    verdict: Verdict
    """It is never FAILS, since that refuses the change."""
    findings: list[Finding]


class _Run(NamedTuple):
    faults: list[Fault]
    active: frozenset[tuple[str, str]]
    """The id and the module of each row that ran."""
    wrong_values: Mapping[Fault, list[Finding]]
    """What the config check says of a fault, so that a wrong value has one code with or without a trial."""

    def has_run(self, row: Row) -> bool:
        if row.id is None:
            return any(module == row.module for _row_id, module in self.active)
        return any(row_id == row.id for row_id, _module in self.active)


def try_change(before: Profile, after: Profile, new: NewCode, accepted_risks: Collection[str] = ()) -> Tried:
    """Start the new code, and refuse the change if that fails or stops one of DSH's rows.

    With no new code, this judges what the change does to DSH's own rows.
    """
    with context.step(_("Starting {names} in a trial").format(names=_listed(new))):
        unknown = _Trial(before, after, new, accepted_risks).judge()
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in unknown.items():
        names_by_reason.setdefault(reason, []).append(name)
    findings = []
    started = [name for name in new if name not in unknown]
    remember_started(after, started)
    if started or not unknown:
        findings.append(STARTED(names=_listed(started), host=after.host))
    for reason, names in names_by_reason.items():
        findings.append(COULD_NOT_TELL(names=_listed(names), reason=reason, subject=names[0]))
    return Tried(Verdict.UNKNOWN if unknown else Verdict.STARTS, findings)


def _listed(names: Iterable[str]) -> str:
    return first_few(list(names), _MAX_NAMES) or _("the profile")


class _CannotTell(Exception):
    """No further start can judge the code that is left. The argument says why."""


class _Trial:
    """One start is the rule. Another follows only if the first leaves a question open."""

    def __init__(self, before: Profile, after: Profile, new: NewCode, accepted_risks: Collection[str]) -> None:
        self.before = before
        self.after = after
        self.at_risk = set(accepted_risks)
        """The plugins that a range or a reading speaks against. If DSH dies, they get no benefit of the doubt."""
        for name in new:
            package = after.packages.get(name)
            if package and before.excludes_host(package) and not after.excludes_host(package):
                self.at_risk.add(name)
        self.new = dict(new)
        """The new code that has yet to be judged."""
        self.unknown: dict[str, str] = {}
        """Why the trial could not tell, by name."""
        self.left_out: set[str] = set()
        """The plugins that ended DSH, perhaps only because it was a trial."""
        self.wanted_services: set[str] = set()
        """Services that a start has shown to be needed, and that reading did not."""

    def judge(self) -> dict[str, str]:
        """Raise a refusal, or return why the trial could not tell, for each name that it could not judge."""
        try:
            while not self._try_once():
                pass
        except _CannotTell as reason:
            for name in self.new or [_("the profile")]:
                self.unknown[name] = str(reason)
        return self.unknown

    def _try_once(self) -> bool:
        """Start DSH, and return whether all is judged."""
        new_rows = [row for rows in self.new.values() for row in rows]
        rows = self._with_providers(self.after, new_rows)
        run = _start(self.after, self.new, rows)
        for fault in run.faults:
            self.wanted_services.update(fault.services)
        if self._with_providers(self.after, new_rows) != rows:
            return False

        faults = [self._with_doubt(fault, run, rows) for fault in blame.essential(self.after, run.faults)]
        self._refuse_new_faults(certain(faults), rows, run)
        if not is_up(run.faults):
            self._leave_out_suspect(faults[0])
            return False
        for name, own_rows in self.new.items():
            reason = self._why_unknown(name, own_rows, run, faults)
            if reason:
                self.unknown[name] = reason
        return True

    def _with_providers(self, profile: Profile, new_rows: Sequence[Row]) -> set[Row]:
        """Return the new rows, and the rows of other plugins whose services they or DSH's own rows wait for."""
        rows = set(new_rows)
        linked = services.Services(profile, loading.read(profile, profile.tree.rows))
        wanted = set(self.wanted_services)
        for row in profile.tree.rows:
            if row.origin.layer.tier is Tier.IN_BOX and row.is_on:
                wanted.update(host.awaited_by(profile, row))
        candidates = []
        for row in loading.plugin_rows(profile.tree.rows):
            if _name_of(profile, row) not in self.left_out and not row.is_group:
                candidates.append(row)
        while True:
            for row in rows.intersection(candidates):
                wanted.update(linked.awaited(row))
            providers = _providers(profile, candidates, wanted.difference(linked.in_box)) - rows
            if not providers:
                return rows
            rows |= providers

    def _with_doubt(self, fault: Fault, run: _Run, rows: Collection[Row]) -> Fault:
        """Add a doubt if the fault may only come from a plugin that does not run in the trial."""
        if fault.doubt:
            return fault
        culprit = self._culprit(fault)
        for row, code in loading.read(self.after, self.after.tree.rows, with_lazy=True).running.items():
            name = _name_of(self.after, row)
            if row.is_group or name == culprit or run.has_run(row):
                continue
            if fault.is_waiting:
                # An older DSH dies of a row that waits, and then no row is known to have run.
                may_provide = code.may_provide_others and row not in rows
                is_needed = may_provide or not code.may_provide.isdisjoint(fault.services)
            else:
                is_needed = row not in rows and doubts.may_ask_for(self.after, fault, code.may_provide)
            if is_needed:
                reason = _("it may need a service of {plugin}, which did not run in the trial").format(plugin=name)
                return fault._replace(doubt=Doubt(reason, culprit))
        return fault

    def _culprit(self, fault: Fault) -> str | None:
        """Return the new code that the fault names."""
        plugin = blame.plugin_of(self.after, fault)
        if plugin:
            return plugin if plugin in self.new else None
        if fault.row in self.new:
            return fault.row
        row = blame.row_of(self.after, fault)
        setters = row.setters("inject" if fault.is_waiting else "config") if row else []
        if setters and setters[-1].layer.tier is Tier.BUNDLE and setters[-1].layer.name in self.new:
            return setters[-1].layer.name
        # DSH's own rows also load parts of a plugin, and then their error names it.
        for name in self.new:
            if re.search(rf"""["'/\\]{re.escape(name)}["'/\\]""", fault.cause):
                return name
        return None

    def _refuse_new_faults(self, faults: Sequence[Fault], rows: Collection[Row], run: _Run) -> None:
        """Refuse for the certain faults that the change causes. DSH may have some without it too."""
        findings = []
        for fault in filter(self._culprit, faults):
            wrong_values = report.for_refusal(run.wrong_values.get(fault, []), self.before, self.after)
            findings += wrong_values or [self._failure(fault)]
        if findings:
            raise Refusal(*findings)
        if not faults:
            return

        # The log names nobody, so only a start without the new code shows whether that is the cause.
        staying = {row.label for row in rows if _name_of(self.after, row) not in self.new}
        old_rows = [row for row in loading.plugin_rows(self.before.tree.rows) if row.label in staying]
        without = _start(self.before, (), self._with_providers(self.before, old_rows))
        added = [fault for fault in faults if not any(map(fault.resembles, without.faults))]
        if added and not is_up(without.faults):
            raise _fails_anyway(without.faults[0])
        if added:
            raise Refusal(*map(self._failure, added))

    def _leave_out_suspect(self, fault: Fault) -> None:
        """DSH died, and no new code is proved to be the cause. The rest may start without the plugin in doubt."""
        if not fault.doubt:
            raise _fails_anyway(fault)
        suspect = fault.doubt.suspect
        if suspect in self.left_out:
            suspect = None
        is_at_risk = suspect in self.at_risk or (not suspect and self.at_risk.intersection(self.new))
        if is_at_risk and fault.kind is not Kind.HUNG:
            raise Refusal(self._failure(fault))
        if not suspect or self.new.keys() <= {suspect}:
            raise _CannotTell(_with_cause(fault))
        if suspect in self.new:
            self.unknown[suspect] = _with_cause(fault)
            del self.new[suspect]
        self.left_out.add(suspect)

    def _why_unknown(self, name: str, rows: Sequence[Row], run: _Run, faults: Sequence[Fault]) -> str | None:
        """DSH is up, and no fault is proved. Say why the plugin may still fail, or return None if it started."""
        for fault in faults:
            is_about_dsh = not blame.plugin_of(self.after, fault) and not self._culprit(fault)
            if fault.doubt and (is_about_dsh or self._culprit(fault) == name):
                return _with_cause(fault)
        if rows and not any(map(run.has_run, rows)):
            return _("none of its rows ran there; a !!js condition may keep them off")
        return None

    def _failure(self, fault: Fault) -> Finding:
        culprit = self._culprit(fault)
        if culprit is None and len(self.new) == 1:
            (culprit,) = self.new
        if blame.has_bad_config(fault):
            advice = _("Give it a valid config. An add takes one with --config KEY=VALUE.")
        elif culprit:
            advice = _("Use another version of it, or tell its author.")
            if len(self.new) > 1:
                advice = sentences(advice, _("To change the other plugins, name only those."))
        elif self.new:
            advice = _("To find the plugin that causes this, change them one at a time.")
        else:
            advice = _("DSH needs what this change takes away.")
        if not fault.is_fatal:
            advice = sentences(advice, _("To make the change without a trial, add --no-boot."))
        return replace(blame.finding(self.after, fault, [culprit] if culprit else []), hint=advice)


def _with_cause(fault: Fault) -> str:
    assert fault.doubt
    return _("{reason}. It saw: {cause}").format(reason=fault.doubt.reason, cause=blame.cause_of(fault))


def _fails_anyway(fault: Fault) -> _CannotTell:
    reason = _("DSH does not start there even without this change: {cause}")
    return _CannotTell(reason.format(cause=blame.cause_of(fault)))


def _name_of(profile: Profile, row: Row) -> str:
    return owner(profile, row) or row.label


def _providers(profile: Profile, rows: Iterable[Row], wanted: set[str]) -> set[Row]:
    if not wanted:
        return set()
    running = loading.read(profile, profile.tree.rows, with_lazy=True).running
    return {row for row in rows if row.module != MCP_CLIENT and wanted & running[row].may_provide}


def _start(profile: Profile, names: Collection[str], rows: Collection[Row]) -> _Run:
    try:
        with runs.trials(_alone(profile, names, rows), is_sealed=True) as trials:
            faults = trials.boot(trials.profile)
            start = trials.last_start
            faults = [_named_by_stack(profile, fault, start.ended_by, names) for fault in faults]
            copy = Profile(trials.site.layout, profile.host)
            return _Run(faults, start.active, _wrong_values(profile, copy, faults))
    except Refusal as refusal:
        raise _CannotTell(refusal.findings[0].message) from None
    except OSError as error:
        raise _CannotTell(_("its copy could not be made: {cause}").format(cause=error.strerror or error)) from None


def _wrong_values(profile: Profile, copy: Profile, faults: Iterable[Fault]) -> dict[Fault, list[Finding]]:
    """Import the schemas that have rejected a config, and ask them why. Only the copy has the new code installed."""
    rejected = {}
    for fault in filter(blame.has_bad_config, faults):
        row = blame.row_of(copy, fault)
        if row and rows.ConfiguredRow(row).is_overridden:
            rejected[fault] = rows.ConfiguredRow(row)
    rows.import_schemas(copy, list(rejected.values()))
    findings = {}
    for fault, configured in rejected.items():
        schema = rows.schema_of(copy, configured)
        row = blame.row_of(profile, fault)
        if row and isinstance(schema, Schema):
            findings[fault] = list(report.rejections(profile, rows.ConfiguredRow(row), schema))
    return findings


def _named_by_stack(profile: Profile, fault: Fault, stack: str, names: Iterable[str]) -> Fault:
    """Name the new plugin that ended DSH where the log does not. That spares a start without it."""
    if fault.kind is Kind.CRASHED and not fault.module:
        for name in names:
            if doubts.is_in_stack(profile, name, stack):
                return fault._replace(module=name)
    return fault


def _alone(profile: Profile, names: Collection[str], rows: Collection[Row]) -> Profile:
    """Return the profile with only DSH's own rows and these. The named bundles stay even if they have no row."""
    profile.require_rows()
    bundles = {*profile.in_box, *names}
    for row in rows:
        holder: Row | None = row
        while holder:
            bundles.add(holder.origin.layer.name)
            holder = holder.parent
    others = []
    switches: list[Value] = []
    for row in profile.tree.rows:
        layer = row.origin.layer
        is_listed = layer.is_users or layer.name in bundles
        if layer.tier is Tier.IN_BOX or row in rows or (row.is_group and is_listed):
            continue
        others.append(row)
        if is_listed and not layer.is_users:
            if row.id:
                switches.append({"id": row.fields["id"], "disabled": True})
            elif row.is_on is not False:
                raise runs.ROW_NEEDS_ID.refusal(module=row.module)

    listed = [name for name in profile.manifest.bundles if name in bundles]
    narrowed = profile.with_manifest(profile.manifest.with_bundles(listed))
    for layer in profile.user_layers:
        items = _without_rows(profile, layer, others)
        if layer.tier is Tier.PROFILE:
            items += switches
        narrowed = narrowed.write(profile.file_of(layer), as_patch_file(items))
    return narrowed.write(profile.layout.home / ENV, scratch.sealed_env_file(profile))


def _without_rows(profile: Profile, layer: Layer, rows: Iterable[Row]) -> list[Value]:
    """Return the items of a user's layer without the rows. To switch them off would leave their tokens in the copy."""
    origins = [skip.origin for skip in profile.tree.skipped]
    for row in rows:
        origins += row.origins
    paths: set[KeyPath] = {origin.path for origin in origins if origin.layer is layer}
    items = list(layer.items)
    # A deletion moves the items below it, so the last goes first.
    for path in sorted(paths, reverse=True):
        items = assigned(items, path, MISSING)
    return items
