"""YAML as people type it: keys and values on a command line, and repairs for text that does not load."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

from dsh_pm.formats.values import KeyPath, LimitError, TextError, Value, is_utf16, same
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_parse import Node
from dsh_pm.formats.yaml_render import Written
from dsh_pm.language import _

WINDOWS_PATH = r'"((?:[A-Za-z]:|\.\.?)\\[^\\"\r\n][^"\r\n]*)"'
"""A double-quoted Windows path with single backslashes, which YAML reads as escapes."""

_EMPTY_LIST = r"(?m)^\[[ \t]*\][ \t]*(?:(?=#)|\r?\n|\Z)"
_TAB_INDENT = r"(?m)^ *\t[ \t]*"
_TAB_WIDTHS = (2, 4, 8, 1, 3, 5, 6, 7, *range(9, 17))
"""The usual widths come first, since the first one that loads is written."""
_SCOPED_NAME = r"(?<=[ \[,])(@[\w.-]+/[\w./-]+)(?=[ \t]*(?:[,\]}#]|\r?$))"

_STEP = re.compile(r"""(?:\[([0-9]{1,9})\]|"([^"]*)"|'([^']*)'|([^.\[\]"']+))(?:\.(?!$)|(?=\[)|$)""")


def quote_windows_paths(text: str) -> str:
    return re.sub(WINDOWS_PATH, lambda path: "'" + path[1].replace("'", "''") + "'", text)


def has_escaped_path(document: Document, node: Node) -> bool:
    return node.style == '"' and bool(re.fullmatch(WINDOWS_PATH, document.text[node.start : node.end]))


def repaired_list(data: bytes) -> Document | None:
    """The list that the bytes were meant to hold, or None if that takes a person to tell."""
    try:
        text = data.decode("utf-16") if is_utf16(data) else data.decode("utf-8", "surrogateescape")
    except UnicodeError:
        return None
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(bom)
    document = _repaired(bom, text)
    if document is None and re.search(_TAB_INDENT, text):
        return _without_tabs(bom, text)
    return document


def _without_tabs(bom: str, text: str) -> Document | None:
    """Indent with spaces, if every width of a tab that makes the text load gives the same value."""
    reading = None
    for width in _TAB_WIDTHS:
        document = _repaired(bom, _expand_tabs(text, width))
        if document is None:
            continue
        if reading is None:
            reading = document
        elif not same(reading.value, document.value):
            return None
    if reading is None or reading.root is None:
        return None
    # In a block of text, a tab may be meant as a part of that text.
    lines = text.split("\n")
    lines_taken_out = max(0, text.count("\n") - reading.text.count("\n"))
    for node in reading.root.walk():
        if node.style in ("|", ">"):
            block = lines[reading.line_at(node.start) : reading.line_at(node.end) + lines_taken_out]
            if any(re.match(_TAB_INDENT, line) for line in block):
                return None
    return reading


def _expand_tabs(text: str, width: int) -> str:
    return re.sub(_TAB_INDENT, lambda indent: indent[0].expandtabs(width), text)


def _repaired(bom: str, text: str) -> Document | None:
    for _round in range(1000):
        try:
            document = Document(bom + text)
        except LimitError:
            return None
        except TextError as error:
            text, before = _repair_line(text, error.line or 1), text
            if text == before:
                return None
            continue
        if document.value is not None and document.root:
            return document if isinstance(document.value, list) else None
        with suppress(TextError):
            return Document(bom + text + ("" if text[-1:] in "\n" else document.eol) + "[]" + document.eol)
        return None
    return None


def _repair_line(text: str, line: int) -> str:
    lines = text.split("\n")
    repairs: list[Callable[[str], str]] = [lambda old: re.sub(_SCOPED_NAME, r"'\1'", old), quote_windows_paths]
    for repair in repairs:
        if line <= len(lines) and (repaired := repair(lines[line - 1])) != lines[line - 1]:
            return "\n".join([*lines[: line - 1], repaired, *lines[line:]])
    if re.search(r"(?m)^ *- ", text) or len(re.findall(_EMPTY_LIST, text)) > 1:
        return re.sub(_EMPTY_LIST, "", text, count=1)
    return text


def parse_key(text: str) -> KeyPath:
    """`a.0.b` and `a[0].b` reach into a list; `a."x.y"` names a key that holds a dot or `=`."""
    path: list[str | int] = []
    at = 0
    while at < len(text) or not path:
        if not (step := _STEP.match(text, at)):
            raise TextError(_("'{key}' is not a valid dotted key").format(key=text))
        index, double, single, bare = step.groups()
        if index or (bare and re.fullmatch("0|[1-9][0-9]{0,8}", bare)):
            path.append(int(index or bare))
        else:
            path.append(bare or double or single or "")
        at = step.end()
    return tuple(path)


def format_key(path: KeyPath) -> str:
    return ".".join(f'"{step}"' if re.search("[.=]", str(step)) else str(step) for step in path)


def parse_value(text: str) -> Value:
    """YAML, except that backslashes in a Windows path and a # or line break in bare text stay what they are."""
    document = Document(quote_windows_paths(text))
    root = document.root
    if root is None or (root.style == "" and document.text[root.end :].strip() and not text.startswith("!")):
        return text
    if root.style == "" and isinstance(root.value, str) and "\n" in text.strip():
        return text
    if any(key.children for node in root.walk() for key in node.keys):
        raise TextError(_("its braces are read as a mapping inside a key"))
    if root.style == "block" and text.startswith("!!js "):
        raise TextError(_("the expression is read as a mapping; put it in quotes after !!js"))
    if isinstance(root.value, float) and "\n" not in text:
        return Written(root.value, (text.strip(),), False)
    return root.value
