"""Finding the plugins that are to blame, by booting with some of them off."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from typing import TypeVar

from dsh_pm.boot import blame, doubts
from dsh_pm.boot.boot_log import Fault
from dsh_pm.boot.runs import Booter
from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import boot as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.edits import toggle
from dsh_pm.profile.model import Profile

T = TypeVar("T")


def first_failing(among: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> int:
    """The index of the item with which the first items begin to fail. All of them must fail, and none must not."""
    low, high = 0, len(among)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(among[:middle]) else (middle, high)
    return low


def unknown(fault: Fault) -> Finding:
    """The finding for a trial's fault that has a doubt. It names no plugin and no place as the culprit."""
    assert fault.doubt
    return codes.TRIAL_UNKNOWN(cause=blame.cause_of(fault), reason=fault.doubt.reason, subject=fault.key)


class Starts:
    """Asks a witness once for each variant. A trial goes on without the plugins that it cannot judge."""

    def __init__(self, booter: Booter) -> None:
        self.booter = booter
        self.left_out: dict[str, Fault] = {}
        """The plugins and rows that stay off in every trial, each with the doubtful fault that it had."""
        self._seen: dict[Hashable, list[Fault]] = {}

    def remember(self, variant: Profile, faults: list[Fault]) -> None:
        """Take note of a real start that was made before."""
        if self.booter.is_real:
            self._seen[_key(variant)] = faults

    def forget(self) -> None:
        self._seen.clear()

    def faults(self, variant: Profile) -> list[Fault]:
        """A fault in the result has a doubt only where leaving a plugin out cannot remove the doubt."""
        while True:
            tried = variant
            for name in self.left_out:
                with suppress(Refusal):
                    tried = toggle.disable(tried, name)
            faults = self._boot(tried)
            count = len(self.left_out)
            if not self.booter.is_real:
                faults = self._leave_out(variant, faults)
            if len(self.left_out) == count:
                return faults

    def shows(self, variant: Profile, fault: Fault) -> bool:
        """A start that could not tell counts as showing the fault, so that nothing is blamed for its absence."""
        return any(fault.resembles(seen) or (seen.doubt and seen.is_fatal) for seen in self.faults(variant))

    def _boot(self, variant: Profile) -> list[Fault]:
        key = _key(variant)
        if key not in self._seen:
            self._seen[key] = self.booter.boot(variant)
        return self._seen[key]

    def _leave_out(self, profile: Profile, faults: list[Fault]) -> list[Fault]:
        judged = []
        for fault in faults:
            if fault.is_waiting and not fault.doubt:
                fault = fault._replace(doubt=doubts.about_waiting(profile, fault, self.left_out))
            if fault.doubt:
                for name in fault.doubt.suspects:
                    self.left_out.setdefault(name, fault)
            judged.append(fault)
        return judged


def _key(variant: Profile) -> Hashable:
    records = variant.layout.records
    edits = frozenset((path, data) for path, data in variant.edits.items() if records not in path.parents)
    return edits, frozenset(variant.installs)


@dataclass
class Search:
    profile: Profile
    starts: Starts

    @cached_property
    def suspects(self) -> list[str]:
        return blame.running(self.profile)

    def only(self, names: Collection[str]) -> list[Fault]:
        """Start with every other plugin switched off."""
        others = [name for name in self.suspects if name not in names]
        return self.starts.faults(reduce(toggle.disable, others, self.profile))

    def smallest(self, among: list[str], fault: Fault) -> list[str]:
        """A set that shows the fault, and from which no plugin can be spared. The one to do without comes last."""
        named = blame.plugin_of(self.profile, fault)
        # The plugin that the log names is a part of every such set.
        culprits = [named] if named in among and not fault.is_clash else []
        among = [name for name in among if name not in culprits]

        def fails(names: Sequence[str]) -> bool:
            faults = self.only([*names, *culprits])
            # A boot that could not tell would lead the search to a healthy plugin.
            if faults and faults[0].doubt and faults[0].is_fatal:
                raise Refusal(unknown(faults[0]))
            return any(fault.resembles(seen) for seen in faults)

        while among and not fails([]):
            index = first_failing(among, fails)
            culprits, among = [among[index], *culprits], among[:index]
        return sorted(culprits, key=lambda name: name == named)

    def groups(self) -> list[tuple[list[str], str]]:
        """Each smallest set that breaks the start, with its cause."""
        found, rest = [], self.suspects
        while faults := blame.essential(self.profile, self.only(rest)):
            fault = faults[0]
            if fault.doubt:
                raise Refusal(unknown(fault))
            if self.starts.booter.is_hosts_fault(fault):
                raise codes.HOST_ROW_FAILS.refusal(host=self.profile.host, subject=fault.row, cause=fault.cause)
            if not (group := self.smallest(rest, fault)):
                raise codes.FAILS_WITHOUT_PLUGINS.refusal(cause=blame.cause_of(fault))
            found.append((group, fault.cause))
            rest = [name for name in rest if name != group[-1]]
        return found
