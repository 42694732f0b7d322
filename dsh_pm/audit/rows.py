"""Facts from a patch or preset file, whose `!!js` expressions and MCP commands run like any other code."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.audit import facts, javascript
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.formats.values import Js, leaves, lookup, mapping
from dsh_pm.profile.files import YamlFile


def read(file: YamlFile) -> Iterator[Fact]:
    for path, value in leaves(file.value):
        found: list[Fact] = []
        if isinstance(value, Js):
            found = javascript.read("javascript", value.source.encode(errors="replace"))[0]
        elif isinstance(value, str):
            found = list(facts.in_text(value, 0))
            if (
                path[-1:] == ("command",)
                and {"serverName", "args"} & (config := mapping(lookup(file.value, path[:-1]))).keys()
            ):
                words = [value, *(str(word) for _, word in leaves(config.get("args", "")))]
                found += [Fact(Kind.CAPABILITY, "shell", 0), *facts.in_arguments(words, 0)]
        yield from (fact._replace(line=file.place(path).line or 1) for fact in found)
