"""Help pages. Click's own cannot be translated, and count a Chinese character as one column."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence

from click import Command, Context, Group, Parameter

from dsh_pm.cli.report import pad, width_of
from dsh_pm.language import _

_MAX_NAME_WIDTH = 24
_VERBATIM = "\b\n"
_WIDE = "\u2e80-\u9fff\uff00-\uffef“”"
_WORD = re.compile(rf"\s*[（“]?(?:[{_WIDE}]|[^\s{_WIDE}]+)[，。；：、！？）”]*")
"""A line can end after any Chinese character, but not before its punctuation."""


def page(ctx: Context, sections: Mapping[str, Sequence[str]] | None = None) -> str:
    """`sections` sorts a group's commands under titles."""
    command, width = ctx.command, ctx.make_formatter().width
    usage = _("Usage: {words}").format(words=" ".join([ctx.command_path, *command.collect_usage_pieces(ctx)]))
    blocks = [usage, *("\n".join(f"  {line}" for line in _lines(text, width - 2)) for text in _paragraphs(command))]
    tables: dict[str, list[tuple[str, str]]] = {}
    if isinstance(command, Group):
        for title, names in (sections or {_("Commands"): command.list_commands(ctx)}).items():
            tables[title] = [(name, _(_paragraphs(command.get_command(ctx, name))[0])) for name in names]
    names_width = max((len(name) for rows in tables.values() for name, _text in rows), default=0)
    blocks += [_table(title, rows, names_width, width) for title, rows in tables.items()]
    for title, kind in ((_("Arguments"), "argument"), (_("Options"), "option")):
        if rows := [_row(each, ctx) for each in command.get_params(ctx) if each.param_type_name == kind]:
            blocks.append(_table(title, rows, min(max(len(name) for name, _text in rows), _MAX_NAME_WIDTH), width))
    return "\n\n".join(blocks)


def texts(command: Command) -> Iterator[str]:
    """All that a command's page passes to the translation."""
    yield from (text.split("\n")[1] if text.startswith(_VERBATIM) else text for text in _paragraphs(command))
    yield from filter(None, (getattr(each, "help", None) for each in command.params))


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for word in _WORD.findall(text):
        if lines[-1] and width_of(lines[-1] + word) > width:
            lines.append("")
        lines[-1] += word if lines[-1] else word.lstrip()
    return lines


def _paragraphs(command: Command | None) -> list[str]:
    found = inspect.cleandoc((command and command.help) or "").split("\n\n")
    return [text if text.startswith(_VERBATIM) else " ".join(text.split()) for text in found]


def _lines(paragraph: str, width: int) -> list[str]:
    if not paragraph.startswith(_VERBATIM):
        return wrapped(_(paragraph), width)
    title, *examples = paragraph.removeprefix(_VERBATIM).split("\n")
    return [_(title), *examples]


def _row(parameter: Parameter, ctx: Context) -> tuple[str, str]:
    name, _english = parameter.get_help_record(ctx) or ("", "")
    if "--help" in parameter.opts:
        return name, _("Show this help.")
    text = _(getattr(parameter, "help", None) or "")
    if type(parameter.default) in (str, int):
        text = _("{text} Default: {value}.").format(text=text, value=parameter.default)
    return name, text


def _table(title: str, rows: Sequence[tuple[str, str]], names_width: int, width: int) -> str:
    lines = [_("{title}:").format(title=title)]
    for name, text in rows:
        own_line = [""] if len(name) > names_width else []
        for index, line in enumerate([*own_line, *wrapped(text, width - names_width - 4)]):
            lines.append(f"  {pad('' if index else name, names_width)}  {line}".rstrip())
    return "\n".join(lines)
