"""Ending the faults that only a boot shows: crashes, hangs and clashes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dsh_pm import rules
from dsh_pm.boot import blame, false_alarms, search
from dsh_pm.boot.boot_log import Fault
from dsh_pm.boot.runs import Booter
from dsh_pm.dataclasses import dataclass, field, replace
from dsh_pm.diagnostics import boot, rows
from dsh_pm.diagnostics import rescue as codes
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.edits import toggle
from dsh_pm.formats.values import Js, KeyPath, leaves, mapping
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Origin, Row
from dsh_pm.profile.layout import CREDENTIALS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.rescue import by_rules, files, remedies
from dsh_pm.rescue.remedies import Remedy

_MAX_KEYS = 3


class Line(NamedTuple):
    """An override or a row in one of the user's patch files."""

    file: Path
    path: KeyPath


@dataclass
class Boots:
    booter: Booter
    spared: list[str] = field(default_factory=list)
    """Plugins that may fail only in a trial. They stay on, and later trials leave them out."""
    guessed: list[str] = field(default_factory=list)
    """Plugins that a search blamed, where the log did not."""
    _seen: dict[frozenset[tuple[Path, bytes | None]], list[Fault]] = field(default_factory=dict)

    def faults(self, profile: Profile) -> list[Fault]:
        return blame.essential(profile, self._boot(profile))

    def _boot(self, profile: Profile) -> list[Fault]:
        variant = reduce(toggle.disable, [name for name in self.spared if name in blame.running(profile)], profile)
        read = (edit for edit in variant.edits.items() if variant.layout.records not in edit[0].parents)
        if (key := frozenset(read)) not in self._seen:
            self._seen[key] = self.booter.boot(variant)
        return self._seen[key]

    def _shows(self, profile: Profile, fault: Fault) -> bool:
        return any(fault.resembles(each) for each in self._boot(profile))

    def settle(self, profile: Profile) -> Profile:
        """The last boot is always one of the result."""
        unfixable: set[str] = set()
        while todo := [fault for fault in self.faults(profile) if fault.key not in unfixable]:
            self._refuse_hosts_fault(profile, todo[0])
            after = self._end_clear(profile, todo)
            after = self._end_unclear(profile, todo[0]) if after is profile else after
            if after is not profile:
                profile = by_rules.settle(after)
            elif todo[0].is_fatal:
                self.booter.boot_clean_again()
                self._refuse_hosts_fault(profile, todo[0])
                raise codes.CANNOT_RESCUE.refusal(host=profile.host, cause=blame.cause_of(todo[0]))
            else:
                unfixable.add(todo[0].key)
                profile = profile.noting(codes.FAULT_STAYS(cause=blame.cause_of(todo[0]), subject=todo[0].key))
        return self._give_back(profile)

    def _refuse_hosts_fault(self, profile: Profile, fault: Fault) -> None:
        if self.booter.is_hosts_fault(fault):
            raise boot.HOST_ROW_FAILS.refusal(host=profile.host, subject=fault.row, cause=fault.cause)

    def _end_clear(self, profile: Profile, faults: list[Fault]) -> Profile:
        """All that the log names, at once. A row that waits may only wait for one of those."""
        for fault in [each for each in faults if not each.is_waiting] or faults:
            row, plugin = blame.row_of(profile, fault), blame.plugin_of(profile, fault)
            is_gone = plugin not in blame.running(profile) if plugin else row and row.is_on is False
            if is_gone or plugin in self.spared:
                continue
            if plugin and false_alarms.applies(profile, fault):
                self.spared.append(plugin)
                advice = false_alarms.hint(fault)
                profile = profile.noting(codes.NOT_JUDGED(plugin=plugin, cause=blame.cause_of(fault), advice=advice))
            else:
                fixed = self._first_fix(fault, _edits_for(profile, fault))
                profile = fixed or next(remedies.possible(_switches_for(profile, fault)), profile)
        return profile

    def _first_fix(self, fault: Fault, choices: Iterable[Profile]) -> Profile | None:
        return next((each for each in choices if not self._shows(each, fault)), None)

    def _end_unclear(self, profile: Profile, fault: Fault) -> Profile:
        for finding in filter(rows.NEEDED_ROW_OFF.matches, rules.check(profile) if fault.is_waiting else ()):
            if fixed := self._first_fix(fault, islice(by_rules.fixes(profile, finding), 1)):
                return fixed
        # None stands for all that is no plugin, so that no boot is spent on ruling it out.
        suspects = [None, *(name for name in blame.running(profile) if name not in self.spared)]

        def only(names: Sequence[str | None]) -> Profile:
            return reduce(toggle.disable, [name for name in suspects if name and name not in names], profile)

        if culprit := suspects[search.first_failing(suspects, lambda names: self._shows(only(names), fault))]:
            if fixed := self._end_in_overrides(profile, culprit, fault):
                return fixed
            self.guessed.append(culprit)
            return remedies.plugin_off(profile, culprit, blame.cause_of(fault))
        return self._end_in_users_files(profile, only([]), fault) or profile

    def _end_in_overrides(self, profile: Profile, plugin: str, fault: Fault) -> Profile | None:
        """The plugin may be fine but for what the user set. One boot tells."""
        lines = {
            line: (row, origin)
            for line, (row, origin) in _users_lines(profile).items()
            if origin is not row.origin and owner(profile, row) == plugin and origin.fields.get("disabled") is not False
        }
        if not lines or self._shows(reduce(_left_out, reversed(lines), profile), fault):
            return None
        edits = (edit for row, origin in lines.values() for edit in _for_line(profile, row, origin, fault))
        return self._first_fix(fault, remedies.possible(edits))

    def _end_in_users_files(self, profile: Profile, bare: Profile, fault: Fault) -> Profile | None:
        """The fault stays with every plugin off, so the same search goes over the user's settings and lines."""
        settings = [path for path in profile.layout.private_files if files.is_replaceable(profile, path)]
        lines = _users_lines(profile)
        suspects: list[Path | Line | None] = [None, *settings, *(line for line in _users_lines(bare) if line in lines)]

        def fails(kept: Sequence[Path | Line | None]) -> bool:
            return self._shows(reduce(_left_out, reversed(suspects[len(kept) :]), bare), fault)

        culprit, cause = suspects[search.first_failing(suspects, fails)], blame.cause_of(fault)
        if culprit is None:
            return None
        if isinstance(culprit, Path):
            return self._first_fix(fault, files.last_resorts(profile, culprit, cause))
        choices = list(remedies.possible(_for_line(profile, *lines[culprit], fault)))
        # Another line may have the same fault, so the last choice stands even if the fault stays.
        return self._first_fix(fault, choices[:-1]) or next(reversed(choices), None)

    def _give_back(self, profile: Profile) -> Profile:
        """A search can blame a plugin for what another did with its service. With that one off too, it may be fine."""
        for name in self.guessed:
            off = [note.plugin for note in profile.notes if codes.PLUGIN_OFF.matches(note) and note.plugin]
            if name in off[:-1]:
                with suppress(Refusal):
                    notes = tuple(note for note in profile.notes if note.plugin != name)
                    after = replace(toggle.enable(profile, name), notes=notes)
                    if len(by_rules.proven(after)) <= len(by_rules.proven(profile)) and not self.faults(after):
                        profile = after
        return profile


def _edits_for(profile: Profile, fault: Fault) -> Iterator[Profile]:
    """Edits of the file or the config that the log points to. Only a boot shows whether one helps."""
    cause, row = blame.cause_of(fault), blame.row_of(profile, fault)
    if file := blame.file_of(profile, fault):
        line = re.search(r"at line (\d+)", fault.cause)
        if file.name != CREDENTIALS:  # A trial has only stand-ins for what this file holds.
            yield from files.replacements(profile, Place(file, int(line[1]) if line else None), cause)
        yield from files.last_resorts(profile, file, cause)
    config = blame.config_of(profile, fault)
    if row and config and config.layer.is_users and not fault.is_clash and not row.is_group:
        edits = list(_key_resets(profile, row, config, fault))
        if config is not row.origin:
            edits.append(partial(remedies.without_field, profile, config, "config", cause))
        yield from remedies.possible(edits)
    for origin in row.origins[1:] if row else ():
        # A plain switch cannot fail, where a condition or an `inject` can.
        odd = [
            key
            for key, value in origin.fields.items()
            if key not in ("id", "name", "config") and type(value) is not bool
        ]
        if origin.layer.is_users:
            yield from remedies.possible(partial(remedies.without_field, profile, origin, key, cause) for key in odd)


def _key_resets(profile: Profile, row: Row, origin: Origin, fault: Fault) -> Iterator[Remedy]:
    """For the key that the log names, or else for each that holds code."""
    config = mapping(origin.fields.get("config"))
    words = re.findall(r"\$\.(\w+)", fault.cause) or re.findall(r"\w+", fault.cause)
    with_code = [key for key, value in config.items() if any(isinstance(leaf, Js) for _, leaf in leaves(value))]
    for key in [word for word in words if word in config][:1] or with_code[:_MAX_KEYS] or [""]:
        yield from list(remedies.key_resets(profile, row, origin, [key], blame.cause_of(fault)))[-1:]


def _switches_for(profile: Profile, fault: Fault) -> Iterator[Remedy]:
    """Where the user's own row loads a plugin a second time, that row goes and the plugin stays."""
    row, plugin = blame.row_of(profile, fault), blame.plugin_of(profile, fault)
    twins = [other for other in profile.tree.rows if row and other.module == row.module and other.is_on is not False]
    mine = [other for other in twins if other.origin.layer.is_users and (other is row or fault.is_clash)]
    if mine:
        yield partial(remedies.row_off, profile, row if row and row in mine else mine[-1], fault.cause)
    if plugin:
        yield partial(remedies.plugin_off, profile, plugin, blame.cause_of(fault), None, _rival(profile, fault, plugin))


def _rival(profile: Profile, fault: Fault, plugin: str) -> str | None:
    """A clash often names the other side, as in: has been registered at <name>."""
    words = set(re.findall(r"[@\w./-]+", fault.cause)) if fault.is_clash else set()
    owners = (owner(profile, row) for row in profile.tree.rows if {row.label, str(row.module)} & words)
    return next((name for name in owners if name and name != plugin), None)


def _users_lines(profile: Profile) -> dict[Line, tuple[Row, Origin]]:
    """The user's overrides and rows, in the order in which DSH applies them."""
    found = {
        Line(profile.file_of(origin.layer), origin.path): (row, origin)
        for row in profile.tree.rows
        for origin in row.origins
        if origin.layer.is_users
        # Without the switch of a row that this DSH cannot load, nothing starts.
        if str(row.module) not in profile.host.broken_modules
    }
    return dict(sorted(found.items(), key=lambda item: (item[0].file != profile.layout.patch, item[0].path)))


def _left_out(profile: Profile, suspect: Path | Line | None) -> Profile:
    if isinstance(suspect, Line):
        with suppress(Refusal):
            return profile.edit(suspect.file, partial(patch.take_out, path=suspect.path))
    return profile.write(suspect, None) if isinstance(suspect, Path) else profile


def _for_line(profile: Profile, row: Row, origin: Origin, fault: Fault) -> Iterator[Remedy]:
    cause = blame.cause_of(fault)
    if "config" in origin.fields and not row.is_group:
        yield from _key_resets(profile, row, origin, fault)
    if origin is row.origin:
        yield partial(remedies.row_off, profile, row, cause)
        yield partial(remedies.without_item, profile, origin, cause)
    else:
        yield from remedies.field_removals(profile, row, origin, cause)
