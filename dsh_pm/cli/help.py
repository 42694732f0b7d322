"""Help pages, in which a Chinese character takes two columns."""

from __future__ import annotations

import inspect
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence

from dsh_pm.cli.command import Command, Group, Parameter
from dsh_pm.cli.report import pad, width_of
from dsh_pm.language import _

_MAX_NAME_WIDTH = 24
_VERBATIM = "\b\n"
_WIDE = "\u2e80-\u9fff\uff00-\uffef“”"
_WORD = re.compile(rf"\s*[（“]?(?:[{_WIDE}]|[^\s{_WIDE}]+)[，。；：、！？）”]*")
"""A line can end after any Chinese character, but not before its punctuation."""


def page(path: Sequence[str], command: Command | Group, sections: Mapping[str, Sequence[str]] | None = None) -> str:
    """`sections` sorts a group's commands under titles."""
    width = max(min(shutil.get_terminal_size().columns, 80) - 2, 50)
    arguments = [each for each in command.parameters if not each.flags]
    pieces = ["COMMAND [ARGS]..."] if isinstance(command, Group) else [each.metavar or "" for each in arguments]
    usage = _("Usage: {words}").format(words=" ".join([*path, "[OPTIONS]", *pieces]))
    blocks = [usage, *("\n".join(f"  {line}" for line in _lines(text, width - 2)) for text in _paragraphs(command))]
    tables: dict[str, list[tuple[str, str]]] = {}
    if isinstance(command, Group):
        for title, names in (sections or {_("Commands"): list(command.names())}).items():
            tables[title] = [(name, _(summary(command.get(name)))) for name in names]
    names_width = max((len(name) for rows in tables.values() for name, _text in rows), default=0)
    blocks += [_table(title, rows, names_width, width) for title, rows in tables.items()]
    options = [each for each in command.parameters if each.flags]
    for title, parameters in ((_("Arguments"), arguments), (_("Options"), options)):
        if rows := [_row(each) for each in parameters if each.help]:
            blocks.append(_table(title, rows, min(max(len(name) for name, _text in rows), _MAX_NAME_WIDTH), width))
    return "\n\n".join(blocks)


def summary(command: Command | Group) -> str:
    return _paragraphs(command)[0]


def texts(command: Command | Group) -> Iterator[str]:
    """All that a command's page passes to the translation."""
    yield from (text.split("\n")[1] if text.startswith(_VERBATIM) else text for text in _paragraphs(command))
    yield from (each.help for each in command.parameters)


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for word in _WORD.findall(text):
        if lines[-1] and width_of(lines[-1] + word) > width:
            lines.append("")
        lines[-1] += word if lines[-1] else word.lstrip()
    return lines


def _paragraphs(command: Command | Group) -> list[str]:
    found = inspect.cleandoc(command.help).split("\n\n")
    return [text if text.startswith(_VERBATIM) else " ".join(text.split()) for text in found]


def _lines(paragraph: str, width: int) -> list[str]:
    if not paragraph.startswith(_VERBATIM):
        return wrapped(_(paragraph), width)
    title, *examples = paragraph.removeprefix(_VERBATIM).split("\n")
    return [_(title), *examples]


def _row(parameter: Parameter) -> tuple[str, str]:
    name = " ".join(filter(None, [", ".join(sorted(parameter.flags, key=len)), parameter.metavar]))
    if parameter.default is None:
        return name, _(parameter.help)
    return name, _("{text} Default: {value}.").format(text=_(parameter.help), value=parameter.default)


def _table(title: str, rows: Sequence[tuple[str, str]], names_width: int, width: int) -> str:
    lines = [_("{title}:").format(title=title)]
    for name, text in rows:
        own_line = [""] if len(name) > names_width else []
        for index, line in enumerate([*own_line, *wrapped(text, width - names_width - 4)]):
            lines.append(f"  {pad('' if index else name, names_width)}  {line}".rstrip())
    return "\n".join(lines)
