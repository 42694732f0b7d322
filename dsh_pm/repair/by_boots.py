"""Ending the faults that a start of DSH shows. Reading suggests edits, and the next start judges them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import activate
from dsh_pm.checks import loading, rules
from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.formats.values import Js, KeyPath, leaves, mapping
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Origin, Row
from dsh_pm.profile.layout import SETTINGS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.repair import by_rules, files, remedies
from dsh_pm.repair.remedies import Remedy
from dsh_pm.trial import blame, overlay, verdict
from dsh_pm.trial.boot_log import Fault
from dsh_pm.trial.runs import Booter
from dsh_pm.trial.verdict import Starts

_MAX_KEYS = 3
_MAX_ROUNDS = 5


class Line(NamedTuple):
    """An override or a row in one of the user's patch files."""

    file: Path
    path: KeyPath


class Attempt(NamedTuple):
    """A profile, and the faults of its start."""

    profile: Profile
    faults: list[Fault]

    @property
    def is_up(self) -> bool:
        return not any(fault.is_fatal for fault in self.faults)


class RealHome(NamedTuple):
    """What a rescue can do only where it starts the user's own home."""

    apply: Callable[[Profile], None]
    """Put a variant on disk, in place of the one that was applied before."""
    copy: Callable[[], Booter]
    """Get a witness that makes trials."""


class Rescuer:
    """Finds the variant of a profile that starts with the least loss."""

    def __init__(self, profile: Profile, booter: Booter, home: RealHome | None, edits_private_files: bool) -> None:
        self.starts = Starts(booter)
        self._original = profile
        self._on_disk = profile
        self._home = home
        self._edits_private_files = edits_private_files
        self._trials: Starts | None = None
        self._guessed: list[str] = []
        """The plugins that a search or a reading blamed, where the log did not."""
        self.page_faults: list[Finding] = []
        """The faults of the page that were ended. No start shows those."""

    @property
    def boots_of_copy(self) -> int:
        """How often a copy was started beside the real home."""
        return self._trials.booter.count if self._trials else 0

    def rescue(self, faults: list[Fault]) -> Attempt:
        """`faults` are those of the profile as it is. With a real home, the result is on disk and was started there."""
        self.starts.remember(self._original, faults)
        first = Attempt(self._original, blame.essential(self._original, faults))
        attempt = first
        # A start of the applied files can show more than one with a --patch layer did.
        for _round in range(_MAX_ROUNDS):
            attempt = self._fix_page(self._retry_guessed_plugins(self._fix_all(attempt)))
            if not self._home or attempt.profile is self._on_disk:
                break
            expected = attempt.faults
            self._apply(attempt.profile)
            if attempt.profile is self._original:
                break
            attempt = self._attempt(attempt.profile)
            if not _has_ended(attempt.faults, expected):
                break

        has_ended_fault = bool(self.page_faults) or _has_ended(first.faults, attempt.faults)
        has_helped = has_ended_fault and (attempt.is_up or not first.is_up)
        if attempt.profile is not self._original and not has_helped:
            self._apply(self._original)
            self.page_faults = []
            return first
        return attempt

    def _apply(self, variant: Profile) -> None:
        if self._home and variant is not self._on_disk:
            self._home.apply(variant)
            self._on_disk = variant
            self.starts.forget()

    def _attempt(self, variant: Profile) -> Attempt:
        """Start a variant. Where no --patch layer can stand for it, it is applied first."""
        if self._home and not overlay.can_imitate(self._on_disk, variant):
            self._apply(variant)
        return Attempt(variant, blame.essential(variant, self.starts.faults(variant)))

    def _fix_all(self, attempt: Attempt) -> Attempt:
        """Apply fixes until DSH starts, and return the last attempt that ended a fault."""
        best = attempt
        unfixable: set[str] = set()
        while True:
            todo = [fault for fault in attempt.faults if not fault.doubt and fault.key not in unfixable]
            if not todo:
                break
            fixed = self._fix(attempt.profile, todo)
            if fixed:
                attempt = self._attempt(fixed)
                if _has_ended(best.faults, attempt.faults):
                    best = attempt
            elif todo[0].is_fatal:
                break
            else:
                unfixable.add(todo[0].key)
        return best

    def _fix_page(self, attempt: Attempt) -> Attempt:
        """A start does not open the page, so here reading decides. The next start shows what the fix has cost."""
        while attempt.is_up:
            code = loading.read(attempt.profile, attempt.profile.tree.rows)
            faults = [finding for finding in loading.browser_parts(attempt.profile, code) if finding.is_error]
            if not faults:
                break
            fixed = by_rules.settle(attempt.profile, faults.__contains__)
            if not _differs(fixed, attempt.profile):
                break
            self.page_faults += faults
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
        if any(self.starts.booter.is_hosts_fault(fault) for fault in faults if fault.is_fatal):
            return None
        if not (profile.has_readable_manifest and profile.has_readable_patches):
            return None
        return self._fix_named(profile, faults) or self._fix_by_search(profile, worst)

    def _first_that_helps(self, fault: Fault, choices: Iterable[Profile]) -> Profile | None:
        """Return the first choice whose start no longer has this very fault. It may have another."""
        for choice in choices:
            if _has_ended([fault], self._attempt(choice).faults):
                return choice
        return None

    def _fix_home_file(self, profile: Profile, fault: Fault) -> Profile | None:
        """Settings, credentials, `.env` and conversations are edited only where DSH's own code rejected them."""
        if not self._edits_private_files or fault.is_waiting or not blame.is_dshs_own(profile, fault):
            return None
        cause = blame.testimony(fault)
        file = blame.file_of(profile, fault)
        if file:
            if file not in profile.layout.private_files:
                return None
            return self._first_that_helps(fault, files.without_fault(profile, file, cause))

        record = files.rejected_record(profile, fault)
        if record:
            choice = files.set_aside(profile, record, cause)
            faults = self._attempt(choice).faults
            # Two damaged files can give the same words. DSH has then come as far as a file that it did not reach.
            has_come_further = any(set(later.opened) - set(fault.opened) for later in faults)
            return choice if has_come_further or _has_ended([fault], faults) else None
        if "setting" in fault.cause.lower():
            settings = profile.layout.home / SETTINGS
            return self._first_that_helps(fault, files.without_section(profile, settings, cause))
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
            fixed = by_rules.repair(profile, partial(by_rules.is_about, names))
            return fixed if _differs(fixed, profile) else None

        # The log names no plugin. The user's files come first, since the next log may well name one.
        for is_wanted in (_names_no_plugin, None):
            fixed = by_rules.repair(profile, is_wanted)
            if _differs(fixed, profile) and _has_ended(faults, self._attempt(fixed).faults):
                switched_off = _switched_off(profile, fixed)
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
                plain_rows.append(remedies.RowFault(row, blame.testimony(fault)))
        if len(plain_rows) > 1:
            return remedies.rows_off(profile, plain_rows)

        fixed = profile
        for fault in failed:
            row = blame.row_of(fixed, fault)
            plugin = blame.plugin_of(fixed, fault)
            if (plugin and plugin not in blame.running(fixed)) or (row and row.is_on is False):
                continue
            edited = self._first_without(fault, _config_edits(fixed, fault), self.starts)
            fixed = edited or next(remedies.possible(_switches_for(fixed, fault)), fixed)
        return fixed if _differs(fixed, profile) else None

    def _first_without(self, fault: Fault, choices: Iterable[Profile], witness: Starts) -> Profile | None:
        """Return the first choice in whose start the fault's row does not fail at all."""
        for choice in choices:
            if witness is self.starts:
                self._attempt(choice)
            if not witness.shows(choice, fault):
                return choice
        return None

    def _witness_for_search(self, profile: Profile, fault: Fault) -> Starts:
        """A copy is safer to start many times, but it serves only if it fails just as the real home does."""
        if not self._home:
            return self.starts
        if self._trials is None:
            self._trials = Starts(self._home.copy())
        in_copy = blame.essential(profile, self._trials.faults(profile))
        if in_copy and not in_copy[0].doubt and in_copy[0].is_same(fault):
            return self._trials
        return self.starts

    def _fix_by_search(self, profile: Profile, fault: Fault) -> Profile | None:
        if fault.is_waiting:
            for finding in filter(plugin_codes.NEEDED_ROW_OFF.matches, rules.check(profile)):
                fixed = self._first_without(fault, islice(by_rules.fixes(profile, finding), 1), self.starts)
                if fixed:
                    return fixed

        witness = self._witness_for_search(profile, fault)
        plugins_to_try = [name for name in blame.running(profile) if name not in witness.left_out]
        # None stands for all that is no plugin, so that no boot is spent on ruling it out.
        suspects = [None, *plugins_to_try]

        def only(names: Sequence[str | None]) -> Profile:
            variant = profile
            for name in suspects:
                if name and name not in names:
                    variant = activate.disable(variant, name)
            return variant

        culprit = suspects[verdict.first_failing(suspects, lambda names: witness.shows(only(names), fault))]
        if culprit is None:
            return self._search_users_lines(profile, only([]), fault, witness)
        fixed = self._search_overrides(profile, culprit, fault, witness)
        if fixed:
            return fixed
        self._guessed.append(culprit)
        return remedies.plugin_off(profile, culprit, blame.testimony(fault))

    def _search_overrides(self, profile: Profile, plugin: str, fault: Fault, witness: Starts) -> Profile | None:
        """The plugin may be fine but for what the user set. One boot tells."""
        lines = {}
        for line, (row, origin) in _users_lines(profile).items():
            is_override = origin is not row.origin and origin.fields.get("disabled") is not False
            if is_override and owner(profile, row) == plugin:
                lines[line] = (row, origin)
        if not lines or witness.shows(_without_lines(profile, list(lines)), fault):
            return None
        edits: list[Remedy] = []
        for row, origin in lines.values():
            edits += _for_line(profile, row, origin, fault)
        return self._first_without(fault, remedies.possible(edits), witness)

    def _search_users_lines(self, profile: Profile, bare: Profile, fault: Fault, witness: Starts) -> Profile | None:
        """The fault stays with every plugin off, so the same search goes over the user's rows and overrides."""
        lines = _users_lines(profile)
        lines_to_try = [line for line in _users_lines(bare) if line in lines]
        suspects = [None, *lines_to_try]

        def fails(kept: Sequence[Line | None]) -> bool:
            return witness.shows(_without_lines(bare, suspects[len(kept) :]), fault)

        culprit = suspects[verdict.first_failing(suspects, fails)]
        if culprit is None:
            return None
        choices = list(remedies.possible(_for_line(profile, *lines[culprit], fault)))
        # Another line may have the same fault, so the last choice stands even if the fault stays.
        fixed = self._first_without(fault, choices[:-1], witness) or next(reversed(choices), profile)
        return fixed if _differs(fixed, profile) else None

    def _retry_guessed_plugins(self, attempt: Attempt) -> Attempt:
        """A plugin can be blamed for what another one did. With that other one off too, it may be fine."""
        guessed = self._guessed
        self._guessed = []
        switched_off = _switched_off(self._original, attempt.profile)
        if len(switched_off) < 2:
            return attempt
        for name in guessed:
            if name not in switched_off or not attempt.is_up:
                continue
            with suppress(Refusal):
                notes = tuple(note for note in attempt.profile.notes if note.plugin != name)
                retry = self._attempt(replace(activate.enable(attempt.profile, name), notes=notes))
                if _all_among(retry.faults, attempt.faults):
                    attempt = retry
        return attempt


def _has_ended(faults: list[Fault], later: list[Fault]) -> bool:
    """Whether one of the faults is gone from a later start. A start that could not tell shows no such thing."""
    if any(fault.doubt and fault.is_fatal and not fault.row for fault in later):
        return False
    return not _all_among(faults, later)


def _all_among(faults: list[Fault], others: list[Fault]) -> bool:
    for fault in faults:  # noqa: SIM110
        if not any(map(fault.is_same, others)):
            return False
    return True


def _switched_off(before: Profile, after: Profile) -> list[str]:
    running = set(blame.running(after))
    return [name for name in blame.running(before) if name not in running]


def _differs(variant: Profile, profile: Profile) -> bool:
    return variant.edits != profile.edits or variant.installs.keys() != profile.installs.keys()


def _names_no_plugin(finding: Finding) -> bool:
    return finding.plugin is None


def _config_edits(profile: Profile, fault: Fault) -> Iterator[Profile]:
    """Edits of what the user set for the row that failed. Only a boot shows whether one helps."""
    row = blame.row_of(profile, fault)
    if row is None:
        return
    cause = blame.testimony(fault)
    config = blame.config_of(profile, fault)
    if config and config.layer.is_users and not fault.is_clash and not row.is_group:
        edits = list(_key_resets(profile, row, config, fault))
        if config is not row.origin:
            edits.append(partial(remedies.without_field, profile, config, "config", cause))
        yield from remedies.possible(edits)
    for origin in row.origins[1:]:
        for key, value in origin.fields.items():
            # A plain switch cannot fail, where a condition or an `inject` can.
            if origin.layer.is_users and key not in ("id", "name", "config") and type(value) is not bool:
                yield from remedies.possible([partial(remedies.without_field, profile, origin, key, cause)])


def _key_resets(profile: Profile, row: Row, origin: Origin, fault: Fault) -> Iterator[Remedy]:
    """Yield a reset of the key that the log names, or else of each key that holds code."""
    config = mapping(origin.fields.get("config"))
    words = re.findall(r"\$\.(\w+)", fault.cause) or re.findall(r"\w+", fault.cause)
    keys = [word for word in words if word in config][:1]
    if not keys:
        for key, value in config.items():
            if any(isinstance(leaf, Js) for _path, leaf in leaves(value)):
                keys.append(key)
    # With no key to reset, the keys that the user's config left out can still come back.
    for key in keys[:_MAX_KEYS] or [""]:
        resets = list(remedies.key_resets(profile, row, origin, [key], blame.testimony(fault)))
        if resets:
            yield resets[-1]


def _switches_for(profile: Profile, fault: Fault) -> Iterator[Remedy]:
    """Where the user's own row loads a plugin a second time, that row goes and the plugin stays."""
    cause = blame.testimony(fault)
    row = blame.row_of(profile, fault)
    if row and row.origin.layer.is_users and row.is_on is not False:
        yield partial(remedies.row_off, profile, row, cause)
    elif row and fault.is_clash:
        for other in reversed(profile.tree.rows):
            if other.origin.layer.is_users and other.module == row.module and other.is_on is not False:
                yield partial(remedies.row_off, profile, other, cause)
                break
    plugin = blame.plugin_of(profile, fault)
    if plugin:
        yield partial(remedies.plugin_off, profile, plugin, cause, None, _rival(profile, fault, plugin))


def _rival(profile: Profile, fault: Fault, plugin: str) -> str | None:
    """A clash often names the other side, as in: has been registered at <name>."""
    if not fault.is_clash:
        return None
    words = set(re.findall(r"[@\w./-]+", fault.cause))
    for row in profile.tree.rows:
        if row.label in words or str(row.module) in words:
            name = owner(profile, row)
            if name and name != plugin:
                return name
    return None


def _users_lines(profile: Profile) -> dict[Line, tuple[Row, Origin]]:
    """Return the user's overrides and rows, in the order in which DSH applies them."""
    lines = {}
    for row in profile.tree.rows:
        # Without the switch of a row that this DSH cannot load, nothing starts.
        if str(row.module) in profile.host.broken_modules:
            continue
        for origin in row.origins:
            if origin.layer.is_users:
                lines[Line(profile.file_of(origin.layer), origin.path)] = (row, origin)
    in_order = sorted(lines, key=lambda line: (line.file != profile.layout.patch, line.path))
    return {line: lines[line] for line in in_order}


def _without_lines(profile: Profile, lines: Sequence[Line | None]) -> Profile:
    # From the end, so that an edit moves no line that is still to come.
    for line in reversed(lines):
        if line:
            with suppress(Refusal):
                profile = profile.edit(line.file, partial(patch.take_out, path=line.path))
    return profile


def _for_line(profile: Profile, row: Row, origin: Origin, fault: Fault) -> Iterator[Remedy]:
    cause = blame.testimony(fault)
    if "config" in origin.fields and not row.is_group:
        yield from _key_resets(profile, row, origin, fault)
    if origin is row.origin:
        yield partial(remedies.row_off, profile, row, cause)
        yield partial(remedies.without_item, profile, origin, cause)
    else:
        yield from remedies.field_removals(profile, row, origin, cause)
