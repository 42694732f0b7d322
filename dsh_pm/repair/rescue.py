"""A rescue from its first start to its verdict. Reading suggests edits, and the next start of DSH judges them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import activate
from dsh_pm.checks import loading, rules
from dsh_pm.diagnostics import boot_codes, plugin_codes
from dsh_pm.diagnostics.boot_codes import PLUGIN_OFF
from dsh_pm.diagnostics.finding import WARNING, Finding, Place, Refusal
from dsh_pm.formats.values import KeyPath, mapping, to_text
from dsh_pm.language import _
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins, used_elsewhere
from dsh_pm.repair import by_rules, files, remedies
from dsh_pm.repair.remedies import Culprit, Remedy
from dsh_pm.trial import blame, doubts, runs
from dsh_pm.trial.boot_log import Fault, certain, is_up
from dsh_pm.trial.runs import Witness
from dsh_pm.trial.verdict import Verdict, fewest_that_fail, with_only

_MAX_KEYS = 3
_MAX_ROUNDS = 5
_MODULE_OF_A_ROW = r"""(?m)^[^#\n]*\bname:[ \t]*['"]?([@\w./-]+)"""

OFF_ELSEWHERE = PLUGIN_OFF.variant(
    "row '{subject}' is in the home patch file, so it is now off in these profiles too: {profiles}",
    "To keep it there, move the row into the patch file of each profile that needs it.",
)
ROW_LOST = PLUGIN_OFF.variant(
    "{plugin} is now off: its row was in a part of the patch file that could not be saved",
    "To get it back: '{command}'. Its config is in the original file.",
)
STILL_FAILS = boot_codes.BOOT_FAILED.variant("{host} does not start: {cause}", "{advice}")
FAULT_STAYS = boot_codes.BOOT_FAILED.variant(
    "DSH came up with a fault that no plugin or override explains: {cause}",
    "'dshpm doctor' may say more.",
    WARNING,
)
ERRORS_BY_READING = boot_codes.BOOT_FAILED.variant(
    "the start did not show a fault that reading the files finds: {cause}", "'dshpm doctor' lists all of them.", WARNING
)
PAGE_BY_READING = PLUGIN_OFF.variant(
    "reading the files, and not a start, showed that {plugin} kept DSH's page from loading",
    "dshpm does not open the page. Restart DSH, and load the page again.",
)


class Rescue(NamedTuple):
    profile: Profile
    disabled: list[str]
    verdict: Verdict
    findings: list[Finding]
    """What the last start says of the result, and what the rescue cost beyond its edits."""


class Attempt(NamedTuple):
    """A profile, and the faults of its start."""

    profile: Profile
    faults: list[Fault]


def by_reading(profile: Profile) -> Rescue:
    """Rescue a profile that no DSH can start here."""
    return _result(profile, by_rules.repair(profile), Verdict.UNKNOWN, [])


class Rescuer:
    """Finds the variant of the witness's profile that starts with the least loss.

    `trials` may stand in for a witness of the real home during a search.
    `apply` puts a variant on disk, in place of the one before. Only a witness of the real home needs that.
    """

    def __init__(
        self, witness: Witness, trials: Witness, apply: Callable[[Profile], object], edits_private_files: bool = True
    ) -> None:
        self._witness = witness
        self._trials = trials
        self._write = apply
        self._edits_private_files = edits_private_files
        self._original = witness.profile
        self._guessed: list[str] = []
        """The plugins that a search or a reading blamed, where the log did not."""
        self._page_fixes: dict[str | None, Finding] = {}
        """A note for each plugin or row that was blamed for the page, whose faults no start shows."""

    def rescue(self, faults: list[Fault]) -> Rescue:
        """`faults` are those of the profile as it is. With a real home, the result is on disk and was started there."""
        after, left = self._best_attempt(Attempt(self._original, blame.essential(self._original, faults)))
        findings = [self._describe(after, fault) for fault in left]
        for fault in self._witness.left_out.values():
            findings.append(blame.unknown(fault).as_warning())
        verdict = Verdict.STARTS
        if not is_up(certain(left)):
            verdict = Verdict.FAILS
        elif self._witness.left_out or certain(left) != left:
            verdict = Verdict.UNKNOWN
        errors = rules.errors(after)
        if after is not self._original:
            findings += self._page_fixes.values()
        elif errors and not left:
            findings.append(ERRORS_BY_READING(cause=errors[0].message, at=errors[0].at))
        return _result(self._original, after, verdict, [*findings, *doubts.taken_ports(after)])

    def _describe(self, profile: Profile, fault: Fault) -> Finding:
        """Name a fault that the rescue could not end."""
        if fault.doubt:
            return blame.unknown(fault)
        cause = blame.testimony(fault)
        if not fault.is_fatal:
            return FAULT_STAYS(cause=cause, subject=fault.key)
        file = blame.file_of(profile, fault)
        if not file:
            self._witness.boot_clean_again()
            advice = _(
                "A clean profile starts. Look for other files in the profile's folder, such as a package in node_modules."
            )
            return self._witness.blame_host(fault) or STILL_FAILS(host=profile.host, cause=cause, advice=advice)
        advice = _("That file is not in DSH's home, so dshpm leaves it alone. Fix it, or start DSH in another folder.")
        if profile.layout.home in file.parents:
            advice = _("Fix that file by hand.")
        return STILL_FAILS(host=profile.host, cause=cause, advice=advice, at=Place(file))

    def _best_attempt(self, first: Attempt) -> Attempt:
        attempt = first
        # A start of the applied files can show more than one with a --patch layer did.
        for _round in range(_MAX_ROUNDS):
            attempt = self._fix_page(self._retry_guessed_plugins(self._fix_all(attempt)))
            if not self._apply(attempt.profile) or attempt.profile is self._original:
                break
            expected = attempt.faults
            attempt = self._attempt(attempt.profile)
            if not _has_ended(attempt.faults, expected):
                break

        has_ended_fault = self._page_fixes or _has_ended(first.faults, attempt.faults)
        is_no_worse = is_up(attempt.faults) or not is_up(first.faults)
        if attempt.profile is self._original or (has_ended_fault and is_no_worse):
            return attempt
        self._apply(self._original)
        return first

    def _apply(self, variant: Profile) -> bool:
        """Return whether the real home has changed."""
        if not self._witness.is_real or variant is self._witness.profile:
            return False
        self._write(variant)
        self._witness.now_on_disk(variant)
        return True

    def _attempt(self, variant: Profile) -> Attempt:
        """Start a variant. Where no --patch layer can stand for it, it is applied first."""
        if self._witness.is_real and not runs.can_imitate(self._witness.profile, variant):
            self._apply(variant)
        return Attempt(variant, blame.essential(variant, self._witness.faults(variant)))

    def _fix_all(self, attempt: Attempt) -> Attempt:
        """Apply fixes until DSH starts, and return the last attempt that ended a fault."""
        best = attempt
        unfixable: set[str] = set()
        while True:
            todo = [fault for fault in certain(attempt.faults) if fault.key not in unfixable]
            if not todo:
                return best
            fixed = self._fix(attempt.profile, todo)
            if fixed:
                attempt = self._attempt(fixed)
                if _has_ended(best.faults, attempt.faults):
                    best = attempt
            elif todo[0].is_fatal:
                return best
            else:
                unfixable.add(todo[0].key)

    def _fix_page(self, attempt: Attempt) -> Attempt:
        """A start does not open the page, so here reading decides. The next start shows what the fix has cost."""
        while is_up(attempt.faults):
            code = loading.read(attempt.profile, attempt.profile.tree.rows)
            faults = [finding for finding in loading.browser_parts(attempt.profile, code) if finding.is_error]
            fixed = faults and _if_changed(attempt.profile, by_rules.settle(attempt.profile, faults.__contains__))
            if not fixed:
                break
            for finding in faults:
                name = finding.plugin or finding.row
                self._page_fixes[name] = PAGE_BY_READING(plugin=name)
            attempt = self._fix_all(self._attempt(fixed))
        return attempt

    def _fix(self, profile: Profile, faults: list[Fault]) -> Profile | None:
        """Return the profile after the next step, trying first what costs the user least."""
        for fault in faults:
            fixed = self._fix_home_file(profile, fault)
            if fixed:
                return fixed

        worst = faults[0]
        file = blame.file_of(profile, worst)
        if file and file not in (profile.layout.patch, profile.layout.home_patch, profile.layout.manifest):
            return None  # No plugin is to blame for this file.
        fixed = self._fix_by_reading(profile, faults)
        if fixed:
            return fixed
        if not (profile.has_readable_manifest and profile.has_readable_patches):
            return None
        for fault in faults:
            if fault.is_fatal and self._witness.blame_host(fault):
                return None
        return self._fix_named(profile, faults) or self._fix_by_search(profile, worst)

    def _fix_home_file(self, profile: Profile, fault: Fault) -> Profile | None:
        """Settings, credentials, `.env` and conversations are edited only where DSH's own code rejected them."""
        if not self._edits_private_files or fault.is_waiting or not blame.is_dshs_own(profile, fault):
            return None
        for choice in files.without_fault(profile, fault):
            faults = self._attempt(choice).faults
            # Two damaged records can give the same words. DSH has then come as far as one that it did not reach.
            is_set_aside = files.records_set_aside(choice) != files.records_set_aside(profile)
            has_come_further = is_set_aside and faults and set(faults[0].opened) - set(fault.opened)
            if has_come_further or _has_ended([fault], faults):
                return choice
        return None

    def _fix_by_reading(self, profile: Profile, faults: list[Fault]) -> Profile | None:
        """The rules know the line and the least edit. They act only where the start has a fault that they explain."""
        if not any(blame.is_dshs_own(profile, fault) for fault in faults):
            names: set[str | None] = set()
            for fault in faults:
                row = blame.row_of(profile, fault)
                names.add(blame.plugin_of(profile, fault))
                if row:
                    names.add(row.id)
            names.discard(None)
            fixed = by_rules.repair(profile, lambda finding: finding.plugin in names or finding.row in names)
            return _if_changed(profile, fixed)

        # The log names no plugin. The user's files come first, since the next log may well name one.
        for is_wanted in (lambda finding: finding.plugin is None, None):
            fixed = by_rules.repair(profile, is_wanted)
            if _if_changed(profile, fixed) and _has_ended(faults, self._attempt(fixed).faults):
                switched_off = blame.switched_off(profile, fixed)
                if len(switched_off) > 1:
                    self._guessed += switched_off
                return fixed
        return None

    def _fix_named(self, profile: Profile, faults: list[Fault]) -> Profile | None:
        """End all the faults that the log names, at once. A row that waits may only wait for one of those."""
        failed = [fault for fault in faults if not fault.is_waiting] or faults
        plain_rows = []
        for fault in failed:
            row = blame.row_of(profile, fault)
            if row and not fault.is_clash and remedies.has_only_a_switch(row):
                plain_rows.append(Culprit(row, blame.testimony(fault)))
        if len(plain_rows) > 1:
            return remedies.switch_off(profile, *plain_rows)

        fixed = profile
        for fault in failed:
            row = blame.row_of(fixed, fault)
            plugin = blame.plugin_of(fixed, fault)
            if (plugin and plugin not in blame.running(fixed)) or (row and row.is_on is False):
                continue
            edited = row and self._first_without(fault, remedies.possible(_config_edits(fixed, row, fault)))
            fixed = edited or next(remedies.possible(_switches(fixed, row, fault)), fixed)
        return _if_changed(profile, fixed)

    def _first_without(
        self, fault: Fault, choices: Iterable[Profile], witness: Witness | None = None
    ) -> Profile | None:
        """Return the first choice in whose start the fault's row does not fail at all."""
        witness = witness or self._witness
        for choice in choices:
            if witness is self._witness:
                self._attempt(choice)
            if not witness.shows(choice, fault):
                return choice
        return None

    def _fix_by_search(self, profile: Profile, fault: Fault) -> Profile | None:
        if fault.is_waiting:
            fixed = self._first_without(fault, _with_needed_row(profile))
            if fixed:
                return fixed

        witness = self._witness_for_search(profile, fault)
        suspects = [name for name in blame.running(profile) if name not in witness.left_out]
        count = fewest_that_fail(
            len(suspects), lambda count: witness.shows(with_only(profile, suspects[:count]), fault)
        )
        if count == 0:
            return self._search_users_lines(profile, fault, witness)
        plugin = suspects[count - 1]
        fixed = self._search_overrides(profile, plugin, fault, witness)
        if fixed:
            return fixed
        self._guessed.append(plugin)
        return remedies.switch_off(profile, Culprit(plugin, blame.testimony(fault)))

    def _witness_for_search(self, profile: Profile, fault: Fault) -> Witness:
        """A copy is safer to start many times, but it serves only if it fails just as the real home does."""
        try:
            in_copy = blame.essential(profile, self._trials.faults(profile))
        except OSError:
            return self._witness  # A file may be locked, or the disk too full for a copy.
        if in_copy and not in_copy[0].doubt and in_copy[0].is_same(fault):
            return self._trials
        return self._witness

    def _search_overrides(self, profile: Profile, plugin: str, fault: Fault, witness: Witness) -> Profile | None:
        """The plugin may be fine but for what the user set. One boot tells."""
        lines = []
        edits: list[Remedy] = []
        for line, (row, origin) in _users_lines(profile).items():
            is_override = origin is not row.origin and origin.fields.get("disabled") is not False
            if is_override and owner(profile, row) == plugin:
                lines.append(line)
                edits += _for_line(profile, row, origin, fault)
        if not lines or witness.shows(_without_lines(profile, lines), fault):
            return None
        return self._first_without(fault, remedies.possible(edits), witness)

    def _search_users_lines(self, profile: Profile, fault: Fault, witness: Witness) -> Profile | None:
        """The fault stays with every plugin off, so the same search goes over the user's rows and overrides."""
        bare = with_only(profile, ())
        lines = _users_lines(profile)
        suspects = [line for line in _users_lines(bare) if line in lines]
        count = fewest_that_fail(
            len(suspects), lambda count: witness.shows(_without_lines(bare, suspects[count:]), fault)
        )
        if count == 0:
            return None
        choices = list(remedies.possible(_for_line(profile, *lines[suspects[count - 1]], fault)))
        # Another line may have the same fault, so the last choice stands even if the fault stays.
        fixed = self._first_without(fault, choices[:-1], witness) or next(reversed(choices), profile)
        return _if_changed(profile, fixed)

    def _retry_guessed_plugins(self, attempt: Attempt) -> Attempt:
        """A plugin can be blamed for what another one did. With that other one off too, it may be fine."""
        guessed = self._guessed
        self._guessed = []
        switched_off = blame.switched_off(self._original, attempt.profile)
        if len(switched_off) < 2 or not is_up(attempt.faults):
            return attempt
        for name in guessed:
            if name not in switched_off:
                continue
            still_off = dict(attempt.profile.switched_off)
            still_off.pop(name, None)
            with suppress(Refusal):
                retry = self._attempt(replace(activate.enable(attempt.profile, name), switched_off=still_off))
                if _all_among(retry.faults, attempt.faults) and is_up(retry.faults):
                    attempt = retry
        return attempt


def _result(original: Profile, after: Profile, verdict: Verdict, findings: list[Finding]) -> Rescue:
    if after is original:
        return Rescue(after, [], verdict, findings)
    readable = by_rules.readable(original)
    # To a DSH that reads presets from folders, the module of a preset's row looks like a missing plugin.
    disabled = [name for name in blame.switched_off(readable, after) if name != presets.MODULE]
    losses = list(_off_elsewhere(readable, after))
    # A broken patch file may have named plugins that nothing loads now.
    named = set()
    for layer in original.user_layers:
        if layer.file and layer.file.error:
            named.update(re.findall(_MODULE_OF_A_ROW, to_text(layer.file.data or b"")))
    for name, plugin in plugins(after).items():
        if name in named and not (plugin.rows or plugin.is_bundle):
            disabled.append(name)
            losses.append(ROW_LOST(plugin=name, command=after.layout.command("enable", name)))
    return Rescue(after, disabled, verdict, [*losses, *findings])


def _off_elsewhere(before: Profile, after: Profile) -> Iterator[Finding]:
    """No layer comes after the home patch file, so its rows cannot be switched off for one profile alone."""
    for row in after.tree.rows:
        old = before.tree.row(row.label)
        if row.origin.layer.tier is Tier.HOME and row.is_on is False and old and old.is_on is not False:
            if row.package_name and after.host.provides(row.package_name) is False:
                names = used_elsewhere(after, row.package_name)
            else:
                names = [other.name for other in after.layout.others()]
            if names:
                yield OFF_ELSEWHERE(subject=row.label, profiles=", ".join(names), at=row.origin.place())


def _has_ended(faults: list[Fault], later: list[Fault]) -> bool:
    """Whether one of the faults is gone from a later start. A start that could not tell shows no such thing."""
    could_not_tell = any(fault.doubt and fault.is_fatal and not fault.row for fault in later)
    return not (could_not_tell or _all_among(faults, later))


def _all_among(faults: list[Fault], others: list[Fault]) -> bool:
    return all(any(map(fault.is_same, others)) for fault in faults)


def _if_changed(profile: Profile, variant: Profile) -> Profile | None:
    is_same = variant.edits == profile.edits and variant.installs.keys() == profile.installs.keys()
    return None if is_same else variant


def _with_needed_row(profile: Profile) -> Iterator[Profile]:
    """Yield the profile with each row on again that DSH's own rows may need."""
    for finding in filter(plugin_codes.NEEDED_ROW_OFF.matches, rules.check(profile)):
        fixed = by_rules.first_fix(profile, finding)
        if fixed:
            yield fixed


def _config_edits(profile: Profile, row: Row, fault: Fault) -> Iterator[Remedy]:
    """Yield edits of what the user set for the row that failed. Only a boot shows whether one helps."""
    cause = blame.testimony(fault)
    config = blame.config_of(profile, fault)
    if config and config.layer.is_users and not fault.is_clash and not row.is_group:
        yield from _key_resets(profile, row, config, fault)
        if config is not row.origin:
            yield partial(remedies.take_out, profile, config, cause, "config")
    for origin in row.origins[1:]:
        for key, value in origin.fields.items():
            # A plain switch cannot fail, where a condition or an `inject` can.
            if origin.layer.is_users and key not in ("id", "name", "config") and type(value) is not bool:
                yield partial(remedies.take_out, profile, origin, cause, key)


def _key_resets(profile: Profile, row: Row, origin: Origin, fault: Fault) -> Iterator[Remedy]:
    """Yield a reset of the key that the log names, or else of each key that holds code."""
    config = mapping(origin.fields.get("config"))
    words = re.findall(r"\$\.(\w+)", fault.cause) or re.findall(r"\w+", fault.cause)
    keys = [word for word in words if word in config][:1]
    if not keys:
        keys = [key for key in config if remedies.has_code(config[key])]
    # With no key to reset, the keys that the user's config left out can still come back.
    for key in keys[:_MAX_KEYS] or [""]:
        yield from list(remedies.key_resets(profile, row, origin, [key], blame.testimony(fault)))[-1:]


def _for_line(profile: Profile, row: Row, origin: Origin, fault: Fault) -> Iterator[Remedy]:
    yield from _key_resets(profile, row, origin, fault)
    yield from remedies.removals(profile, row, origin, blame.testimony(fault))


def _switches(profile: Profile, row: Row | None, fault: Fault) -> Iterator[Remedy]:
    """Where the user's own row loads a plugin a second time, that row goes and the plugin stays."""
    cause = blame.testimony(fault)
    if row and row.origin.layer.is_users:
        yield partial(remedies.switch_off, profile, Culprit(row, cause))
    elif row and fault.is_clash:
        for other in reversed(profile.tree.rows):
            if other.origin.layer.is_users and other.module == row.module and other.is_on is not False:
                yield partial(remedies.switch_off, profile, Culprit(other, cause))
                break
    plugin = blame.plugin_of(profile, fault)
    if plugin:
        yield partial(remedies.switch_off, profile, Culprit(plugin, cause, rival=_rival(profile, fault, plugin)))


def _rival(profile: Profile, fault: Fault, plugin: str) -> str | None:
    """A clash often names the other side, as in: has been registered at <name>."""
    words = set(re.findall(r"[@\w./-]+", fault.cause))
    for row in profile.tree.rows:
        is_named = fault.is_clash and (row.label in words or str(row.module) in words)
        if is_named and owner(profile, row) not in (None, plugin):
            return owner(profile, row)
    return None


class _Line(NamedTuple):
    """An override or a row in one of the user's patch files. Lines sort in the order in which DSH applies them."""

    is_in_home: bool
    path: KeyPath
    file: Path


def _users_lines(profile: Profile) -> dict[_Line, tuple[Row, Origin]]:
    lines = {}
    for row in profile.tree.rows:
        for origin in row.origins:
            # Without the switch of a row that this DSH cannot load, nothing starts.
            if origin.layer.is_users and str(row.module) not in profile.host.broken_modules:
                lines[_Line(origin.layer.tier is Tier.HOME, origin.path, profile.file_of(origin.layer))] = (row, origin)
    return dict(sorted(lines.items()))


def _without_lines(profile: Profile, lines: Sequence[_Line]) -> Profile:
    # From the end, so that an edit moves no line that is still to come.
    for line in reversed(lines):
        with suppress(Refusal):
            profile = profile.edit(line.file, partial(patch.take_out, path=line.path))
    return profile
