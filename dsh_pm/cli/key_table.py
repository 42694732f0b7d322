"""A row's config keys as a table, for `config keys` and `show`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dsh_pm.cli import terminal
from dsh_pm.cli.report import Report, pad, width_of
from dsh_pm.formats import arguments
from dsh_pm.formats.values import MISSING, Js, Value, to_json
from dsh_pm.language import _

if TYPE_CHECKING:
    from dsh_pm.config.keys import Key

_ALIGNED_UP_TO = 32
"""A longer cell pushes the rest of its own line to the right, and leaves the other lines alone."""
_MAX_NESTED = 48


def show(report: Report, keys: Sequence[Key], indent: str = "") -> None:
    if not (report.is_talking and keys):
        return
    parents = {key.path[:-1] for key in keys}
    titles = [_("key"), _("type"), _("default"), _("value")]
    lines = [_cells(key, key.path in parents) for key in keys]
    widths = [min(max(map(width_of, column)), _ALIGNED_UP_TO) for column in zip(titles, *lines, strict=True)]

    def aligned(cells: list[str]) -> str:
        return indent + "  ".join(map(pad, cells, widths)).rstrip()

    # Past the report, which would mask what --reveal is to show.
    terminal.say((aligned(titles), "dim"))
    for key, cells in zip(keys, lines, strict=True):
        terminal.say(aligned(cells))
        if about := " ".join([*key.description.split(), *([f"({key.limits})"] if key.limits else [])]):
            terminal.say((f"{indent}    {about}", "dim"))


def _cells(key: Key, has_keys_below: bool) -> list[str]:
    default, value = (
        MISSING if has_keys_below and isinstance(each, dict) else each for each in (key.default, key.value)
    )
    return [
        arguments.format_key(key.path),
        key.type,
        _("required") if key.is_required else _cell(default),
        _cell(value),
    ]


def _cell(value: Value) -> str:
    if value is MISSING:
        return "-"
    if isinstance(value, Js):
        return f"!!js {' '.join(value.source.split())}"
    text = json.dumps(to_json(value), ensure_ascii=False)
    return f"{text[:_MAX_NESTED]}..." if isinstance(value, (dict, list)) and len(text) > _MAX_NESTED else text
