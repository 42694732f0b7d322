"""Finding the plugins that are to blame, by booting with some of them off."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, reduce
from typing import TypeVar

from dsh_pm.boot import blame
from dsh_pm.boot.boot_log import Fault
from dsh_pm.boot.runs import Booter
from dsh_pm.dataclasses import dataclass, field
from dsh_pm.diagnostics import boot as codes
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


@dataclass
class Search:
    profile: Profile
    booter: Booter
    _seen: dict[frozenset[str], list[Fault]] = field(default_factory=dict)

    @cached_property
    def suspects(self) -> list[str]:
        return blame.running(self.profile)

    def only(self, names: Collection[str]) -> list[Fault]:
        """Start with every other plugin switched off."""
        if (key := frozenset(names)) not in self._seen:
            variant = reduce(toggle.disable, [name for name in self.suspects if name not in key], self.profile)
            self._seen[key] = self.booter.boot(variant)
        return self._seen[key]

    def smallest(self, among: list[str], fault: Fault) -> list[str]:
        """A set that shows the fault, and from which no plugin can be spared. The one to do without comes last."""
        named = blame.plugin_of(self.profile, fault)
        # The plugin that the log names is a part of every such set.
        culprits = [named] if named in among and not fault.is_clash else []
        among = [name for name in among if name not in culprits]

        def fails(names: Sequence[str]) -> bool:
            return any(fault.resembles(each) for each in self.only([*names, *culprits]))

        while among and not fails([]):
            index = first_failing(among, fails)
            culprits, among = [among[index], *culprits], among[:index]
        return sorted(culprits, key=lambda name: name == named)

    def groups(self) -> list[tuple[list[str], str]]:
        """Each smallest set that breaks the start, with its cause."""
        found, rest = [], self.suspects
        while faults := blame.essential(self.profile, self.only(rest)):
            fault = faults[0]
            if self.booter.is_hosts_fault(fault):
                raise codes.HOST_ROW_FAILS.refusal(host=self.profile.host, subject=fault.row, cause=fault.cause)
            if not (group := self.smallest(rest, fault)):
                raise codes.FAILS_WITHOUT_PLUGINS.refusal(cause=blame.cause_of(fault))
            found.append((group, fault.cause))
            rest = [name for name in rest if name != group[-1]]
        return found
