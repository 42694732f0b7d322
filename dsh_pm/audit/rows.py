"""Facts from a patch or preset file, whose `!!js` expressions and MCP commands run like any other code."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.audit import facts, javascript
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.formats.values import Fields, Js, leaves, lookup, mapping
from dsh_pm.profile.files import YamlFile


def read_rows(file: YamlFile) -> Iterator[Fact]:
    for path, value in leaves(file.value):
        in_value: list[Fact] = []
        if isinstance(value, Js):
            in_value, _error_line = javascript.read("javascript", value.source.encode(errors="replace"))
        elif isinstance(value, str):
            in_value += facts.in_text(value, 0)
            if path and path[-1] == "command":
                in_value += _in_mcp_command(value, mapping(lookup(file.value, path[:-1])))
        for fact in in_value:
            yield fact._replace(line=file.place(path).line or 1)


def _in_mcp_command(command: str, config: Fields) -> Iterator[Fact]:
    if "serverName" in config or "args" in config:
        arguments = [str(argument) for _path, argument in leaves(config.get("args", ""))]
        yield Fact(Kind.CAPABILITY, "shell", 0)
        yield from facts.in_arguments([command, *arguments], 0)
