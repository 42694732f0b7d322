"""Reading a set-up file whose variables may not be set, for a comparison."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from dsh_pm.formats.values import Js, Value
from dsh_pm.setup_file import read as setup_file

_FIRST_STAND_IN = 739_104_628_550_000
"""Digits, so that a variable which has to be a number is one too."""
_SHORTEST_TO_SEARCH_FOR = 4


class Variables(Mapping[str, str]):
    """An environment that has every variable, and remembers which were asked for."""

    def __init__(self, env: Mapping[str, str], stand_ins: bool = True) -> None:
        """Without `stand_ins`, a variable that is not set is empty."""
        self._env, self._stand_ins = env, stand_ins
        self._used: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        stand_in = str(_FIRST_STAND_IN + len(self._used)) if self._stand_ins else ""
        return self._used.setdefault(name, self._env.get(name) or stand_in)

    def __iter__(self) -> Iterator[str]:
        return iter(self._used)

    def __len__(self) -> int:
        return len(self._used)

    def unset(self) -> list[str]:
        return [name for name in self._used if not self._env.get(name)]

    def unset_in(self, value: Value) -> list[str]:
        return [name for name, text in self._used.items() if not self._env.get(name) and text in str(value)]

    def hidden(self, value: Value) -> Value:
        """A single value with references in place of what came from variables, which may be secret under any key."""
        if isinstance(value, Js):
            return Js(str(self.hidden(value.source)))
        for name, text in sorted(self._used.items(), key=lambda item: -len(item[1])):
            if text == str(value) or (len(text) >= _SHORTEST_TO_SEARCH_FOR and text in str(value)):
                value = str(value).replace(text, setup_file.reference(name))
        return value
