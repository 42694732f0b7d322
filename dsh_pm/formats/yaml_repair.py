"""YAML as people type it: keys and values on a command line, and repairs for text that does not load."""

from __future__ import annotations

import re
from collections.abc import Callable

from dsh_pm.formats.values import KeyPath, LimitError, TextError, Value, is_utf16, same, spliced
from dsh_pm.formats.yaml_document import BOM, Document, Node
from dsh_pm.formats.yaml_render import Written, single_quoted
from dsh_pm.language import _

_WINDOWS_PATH = r'"((?:[A-Za-z]:|\.\.?)\\[^\\"\r\n][^"\r\n]*)"'
"""A double-quoted Windows path with single backslashes, which YAML reads as escapes."""

_EMPTY_LIST = r"(?m)^\[[ \t]*\][ \t]*(?:(?=#)|\r?\n|\Z)"
_TAB_INDENT = r"(?m)^ *\t[ \t]*"
_TAB_WIDTHS = (2, 4, 8, 1, 3, 5, 6, 7, *range(9, 17))
"""The usual widths come first, since the first one that loads is written."""
_SCOPED_NAME = r"(?<=[ \[,])(@[\w.-]+/[\w./-]+)(?=[ \t]*(?:[,\]}#]|\r?$))"
_ONLY_MARKS = r"[-+|>?:!]+"
"""A separator or a prompt. YAML would read it as an empty text, list or mapping."""
_LARGEST_EXACT_INTEGER = 2**53 - 1
"""JavaScript rounds a larger one."""

_STEP = re.compile(r"""(?:\[([0-9]{1,9})\]|"([^"]*)"|'([^']*)'|([^.\[\]"']+))(?:\.(?!$)|(?=\[)|$)""")


def quote_windows_paths(text: str) -> str:
    return re.sub(_WINDOWS_PATH, lambda path: single_quoted(path[1]), text)


def parse_with_windows_paths(text: str) -> Document:
    """Parse text in which a value in double quotes may be a Windows path. Quotes inside another value stay."""
    text = text.removeprefix(BOM)
    # With slashes the text parses, and every value keeps its place.
    with_slashes = Document(re.sub(_WINDOWS_PATH, lambda path: path[0].replace("\\", "/"), text))
    splices = []
    for node in with_slashes.walk():
        written = text[node.start : node.end]
        if node.style == '"' and re.fullmatch(_WINDOWS_PATH, written):
            splices.append((node.start, node.end, quote_windows_paths(written)))
    return Document(spliced(text, splices))


def has_escaped_path(document: Document, node: Node) -> bool:
    return node.style == '"' and bool(re.fullmatch(_WINDOWS_PATH, document.text[node.start : node.end]))


def repaired_list(data: bytes, makes_sense: Callable[[Value], bool]) -> Document | None:
    """Return the list that the bytes were meant to hold, or None if that takes a person to tell.

    A tab can stand for several indents. `makes_sense` rules out the readings that nobody would mean.
    """
    try:
        text = data.decode("utf-16") if is_utf16(data) else data.decode("utf-8", "surrogateescape")
    except UnicodeError:
        return None
    bom = BOM if text.startswith(BOM) else ""
    text = text.removeprefix(bom)
    document = _repaired(bom, text)
    if document is None and re.search(_TAB_INDENT, text):
        return _without_tabs(bom, text, makes_sense)
    return document


def _without_tabs(bom: str, text: str, makes_sense: Callable[[Value], bool]) -> Document | None:
    """Indent with spaces, if all widths of a tab that give a sensible value give the same one."""
    reading = None
    for width in _TAB_WIDTHS:
        document = _repaired(bom, _expand_tabs(text, width))
        if document is None or not makes_sense(document.value):
            continue
        if reading and not same(reading.value, document.value):
            return None
        reading = reading or document
    if reading is None:
        return None
    # In a block of text, a tab may be meant as a part of that text.
    lines = text.split("\n")
    lines_taken_out = max(0, text.count("\n") - reading.text.count("\n"))
    for node in reading.walk():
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
            return _as_list(Document(bom + text))
        except LimitError:
            return None
        except TextError as error:
            repaired = _repair_line(text, error.line or 1)
            if repaired == text:
                return None
            text = repaired
    return None


def _as_list(document: Document) -> Document | None:
    """Return the document if it is a list. One that holds no value gets an empty list."""
    if isinstance(document.value, list):
        return document
    if document.root and document.value is not None:
        return None
    text = document.text
    if text and not text.endswith("\n"):
        text += document.eol
    try:
        return document.with_text(text + "[]" + document.eol)
    except TextError:
        return None


def _repair_line(text: str, line: int) -> str:
    lines = text.split("\n")
    if line <= len(lines):
        old = lines[line - 1]
        for repaired in (re.sub(_SCOPED_NAME, r"'\1'", old), quote_windows_paths(old)):
            if repaired != old:
                lines[line - 1] = repaired
                return "\n".join(lines)
    if re.search(r"(?m)^ *- ", text) or len(re.findall(_EMPTY_LIST, text)) > 1:
        return re.sub(_EMPTY_LIST, "", text, count=1)
    return text


def parse_key(text: str) -> KeyPath:
    """`a.0.b` and `a[0].b` reach into a list; `a."x.y"` names a key that holds a dot or `=`."""
    path: list[str | int] = []
    at = 0
    while at < len(text) or not path:
        step = _STEP.match(text, at)
        if not step:
            raise TextError(_("'{key}' is not a valid dotted key").format(key=text))
        index, double, single, bare = step.groups()
        if index or (bare and re.fullmatch("0|[1-9][0-9]{0,8}", bare)):
            path.append(int(index or bare))
        else:
            path.append(bare or double or single or "")
        at = step.end()
    return tuple(path)


def format_key(path: KeyPath) -> str:
    """Write a path as `parse_key` reads it."""
    words = []
    for step in path:
        word = str(step)
        if '"' in word:
            word = f"'{word}'"
        elif not word or re.search(r"[.=\[\]']", word):
            word = f'"{word}"'
        words.append(word)
    return ".".join(words)


def parse_value(text: str) -> Value:
    """Read YAML, except that backslashes in a Windows path and a # or line break in bare text stay what they are."""
    if re.fullmatch(_ONLY_MARKS, text):
        return text
    document = parse_with_windows_paths(text)
    root = document.root
    if root is None or (root.style == "" and _loses_words(document.text, root)):
        return text
    quotes = []
    for node in root.walk():
        if any(key.children for key in node.keys):
            raise TextError(_("its braces are read as a mapping inside a key"))
        written = document.text[node.start : node.end]
        if node.style == "" and _loses_digits(written, node.value):
            quotes.append((node.start, node.end, single_quoted(written)))
    if root.style == "block" and text.startswith("!!js "):
        raise TextError(_("the expression is read as a mapping; put it in quotes after !!js"))
    if quotes:
        return Document(spliced(document.text, quotes)).value
    if isinstance(root.value, float) and "\n" not in text:
        return Written(root.value, (text.strip(),), is_block=False)
    return root.value


def _loses_words(text: str, root: Node) -> bool:
    """Say whether YAML would drop a part of a text without quotes."""
    has_comment = bool(text[root.end :].strip()) and not text.startswith("!")
    has_line_break = isinstance(root.value, str) and "\n" in text.strip()
    # After an &, YAML would take the first word for an anchor.
    return has_comment or has_line_break or text.startswith("&")


def _loses_digits(written: str, value: Value) -> bool:
    """Say whether DSH would lose a part of a PIN, a telephone number or a long id by reading it as a number."""
    if re.fullmatch(r"0[0-9]+|\+[0-9]{7,}", written):
        return True
    if re.fullmatch(r"-?[0-9]+|0x[0-9a-fA-F]+", written) and isinstance(value, (int, float)):
        return abs(value) > _LARGEST_EXACT_INTEGER
    return False
