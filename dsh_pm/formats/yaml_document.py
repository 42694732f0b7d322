"""A YAML file as text and value at once: where each value stands, and how it was spelt."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from dsh_pm.formats import values
from dsh_pm.formats.values import MAX_DEPTH, MISSING, Fields, Js, KeyPath, LimitError, TextError, Value, js_string
from dsh_pm.formats.yaml_render import Written, resolve
from dsh_pm.language import _

BOM = "\ufeff"
MAX_VALUES = 500_000
"""Counted with aliases expanded, so that a small file cannot stand for a huge value."""

_TAG = "tag:yaml.org,2002:"
_TYPES: dict[str, tuple[type, ...]] = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_UNDECODED = "[\udc80-\udcff]"
_HARMLESS_TABS = r"(?m)^[ \t]++(?=#|\r?$)|(?<=[-:])\t[ \t]*|(?<![ \t]) *+\t[ \t]*+(?=#|\r?$)"
_JS_WITH_COLON = r"""(: +!!js +[^'"|>\s][^\n#]*?):(?= )"""
"""js-yaml reads `key: !!js a ? b : c` as a mapping, where other parsers fail."""
_BLOCK_TEXT_HEADER = r"[|>][-+0-9]{0,2}[ \t]*+[#\r\n]"
_HIDDEN_COLON = "\ue000"
_COLON = re.compile(r"\s*:")
_COMMENT = re.compile(r"#[^\r\n]*")
_GAP = re.compile(r"(?:\s|#[^\n]*|[&!]\S*)*")


@dataclass(slots=True, eq=False)
class Node:
    """A value and its span. `children` holds a list's items or a mapping's values; `keys` a mapping's keys."""

    value: Value
    start: int
    end: int
    style: str  # "" (plain), a quote, "|", ">", "block", "flow", "alias" or "js-as-key"
    size: int = 1
    height: int = 0
    children: list[Node] = field(default_factory=list)
    keys: list[Node] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in (*self.keys, *self.children):
            yield from child.walk()


class Member(NamedTuple):
    """A key of a mapping, or an item of a list."""

    parent: Node
    position: int
    node: Node
    start: int
    """Where its key or its dash is."""


class Document:
    """A document never changes. It raises TextError for text that js-yaml would not load."""

    def __init__(self, text: str) -> None:
        self.bom = BOM if text.startswith(BOM) else ""
        self.text = text.removeprefix(BOM)
        self.root = parse(self.text)
        self.value: Value = self.root.value if self.root else MISSING
        self._key_positions: dict[Node, dict[str, int]] = {}

    @classmethod
    def from_bytes(cls, data: bytes) -> Document:
        # Bytes that are not UTF-8 pass through an edit untouched.
        return cls(data.decode("utf-8", "surrogateescape"))

    def to_bytes(self) -> bytes:
        return (self.bom + self.text).encode("utf-8", "surrogateescape")

    def with_text(self, text: str) -> Document:
        """Return the same file with another text. It keeps its byte order mark."""
        return Document(self.bom + text)

    @cached_property
    def eol(self) -> str:
        """The line break that most lines have."""
        if self.text.count("\r\n") * 2 > self.text.count("\n"):
            return "\r\n"
        return "\n"

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    def line_at(self, index: int) -> int:
        return bisect_left(self._line_ends, index) + 1

    def line(self, path: KeyPath) -> int:
        """Return the line of the path's key or item, or of the deepest part of it that the text spells out."""
        index = self.root.start if self.root else 0
        for parent, position in self._steps(path):
            index = (parent.keys or parent.children)[position].start
        return self.line_at(index)

    def node(self, path: KeyPath) -> Node | None:
        if not path:
            return self.root
        member = self.member(path)
        return member.node if member else None

    def member(self, path: KeyPath) -> Member | None:
        """Return the path's last step, if the text spells it out."""
        steps = list(self._steps(path))
        if not path or len(steps) < len(path):
            return None
        parent, position = steps[-1]
        return Member(parent, position, parent.children[position], self.opening(parent, position))

    def _steps(self, path: KeyPath) -> Iterator[tuple[Node, int]]:
        """Yield each mapping or list on the path with a position in it, as far as the text spells them out."""
        node = self.root
        for step in path:
            position: str | int | None = step
            if node and node.keys:
                if node not in self._key_positions:
                    self._key_positions[node] = {key: index for index, key in enumerate(values.mapping(node.value))}
                position = self._key_positions[node].get(str(step))
            if not (node and isinstance(position, int) and position < len(node.children)):
                return
            yield node, position
            node = node.children[position]

    def walk(self) -> Iterator[Node]:
        if self.root:
            yield from self.root.walk()

    def opening(self, parent: Node, position: int) -> int:
        """Return where a member starts: at its key or its dash."""
        if parent.keys or parent.style == "flow":
            return (parent.keys or parent.children)[position].start
        if position == 0:
            return self.skip_gap(parent.start)
        return self.skip_gap(parent.children[position - 1].end)

    def skip_gap(self, index: int) -> int:
        gap = _GAP.match(self.text, index)
        return gap.end() if gap else index

    def lines(self, start: int, end: int, margin: int) -> list[str]:
        """Return the lines between two places. Each but the first loses up to `margin` spaces."""
        return re.split(rf"\r?\n {{0,{margin}}}", self.text[start:end])

    def line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def line_end(self, index: int) -> int:
        """Return the end of the line, before its line break."""
        end = self.text.find("\n", index)
        if end < 0:
            return len(self.text)
        if end > index and self.text[end - 1] == "\r":
            return end - 1
        return end

    def column(self, index: int) -> int:
        return index - self.line_start(index)

    def comments(self, start: int, end: int) -> list[str]:
        return [self.text[first:last] for first, last in self.comment_spans(start, end)]

    @cached_property
    def _scalar_spans(self) -> list[tuple[int, int]]:
        return sorted((node.start, node.end) for node in self.walk() if node.style not in ("block", "flow"))

    def comment_spans(self, start: int, end: int) -> list[tuple[int, int]]:
        """Find the comments between two places. A # inside a value does not start one."""
        first = bisect_left(self._scalar_spans, (start,))
        last = bisect_left(self._scalar_spans, (end,))
        comments = []
        for scalar_start, scalar_end in [*self._scalar_spans[first:last], (end, end)]:
            for comment in _COMMENT.finditer(self.text, start, scalar_start):
                comments.append(comment.span())
            start = scalar_end
        return comments

    def written(self, path: KeyPath, value: Value) -> Value:
        """Return `value` with the spelling and comments that it has at the path, if the text spells it out there."""
        node = self.node(path)
        if node is None or node.start == node.end:
            return value
        if node.style != "block":
            text = self.text[node.start : node.end]
            if "\n" in text:
                return value
            return Written(node.value, (text,), is_block=False)
        start = self.opening(node, 0)
        lines = self.lines(start, self.line_end(node.end), self.column(start))
        return Written(node.value, tuple(lines), is_block=True)


def parse(text: str) -> Node | None:
    """Return the one document in the text, or None if it has only comments."""
    from ruamel.yaml.error import YAMLError

    if len(text) > values.MAX_BYTES:
        raise values.too_large()
    if not text.isascii():
        text = re.sub(_UNDECODED, "\ufffd", text)
    if not text.endswith("\n") and re.search(_BLOCK_TEXT_HEADER, text):
        text += "\n"  # js-yaml adds it too, so a | or > text at the end of the file has its last line break.
    # The C parser is much faster, but Windows ARM64 has no build of it.
    with suppress(ImportError, YAMLError):
        # The loaders there refer to themselves, so their buffers would stay until Python collects cycles.
        from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]

        return _Builder(text, iter(CParser(text).get_event, None)).document()
    # The C parser reads YAML 1.1. js-yaml also takes `{url: http://x}`, and tabs on blank lines.
    spaced = re.sub(_HARMLESS_TABS, lambda tabs: tabs[0].replace("\t", " "), text)
    hidden = re.sub(_JS_WITH_COLON, rf"\1{_HIDDEN_COLON}", spaced)
    if hidden != spaced:
        with suppress(YAMLError, AssertionError):  # In {a: !!js x, b: 1} the colon is not the expression's.
            return _parse_in_python(text, spaced)
    try:
        return _parse_in_python(text, hidden)
    except TextError:
        raise
    except (YAMLError, AssertionError, ValueError) as error:
        raise _text_error(text, error) from None


def _parse_in_python(text: str, adjusted: str) -> Node | None:
    """The parser reads `adjusted`, which has the length of `text`, so that positions hold for both."""
    from ruamel.yaml import YAML

    return _Builder(text, YAML(typ="safe", pure=True).parse(adjusted)).document()


def _text_error(text: str, error: Exception) -> TextError:
    mark = getattr(error, "problem_mark", None)
    index = mark.index if mark else getattr(error, "position", 0)
    cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
    if "tag" in cause:
        # A password that starts with ! is read as a tag, so the parser's quotation is left out.
        cause = re.sub(r" '.{3,}'", "", cause)
    line = text.count("\n", 0, index) + 1
    last_two_lines = "".join(text.split("\n")[:line][-2:])
    hint = ""
    if "\\t" in cause:  # The parser's errors have no codes, only its own English text.
        hint = _("Indent with spaces, not tabs.")
    elif "'@'" in cause:
        hint = _("Put a name that starts with @ in quotes.")
    elif "<document start>" in cause:
        cause = _("more text follows after the end of the value")
        hint = _("Delete a [] that stands above the items. Put a text that starts with a bracket in quotes.")
    elif "escape" in cause:
        hint = _("Put a Windows path in single quotes.")
    elif re.search("[\u00a0\u3000\uff1a]", last_two_lines):
        hint = _("This line or the one before it has a space or a colon that is not ASCII. Type that again.")
    return TextError(cause, line, hint)


class _Builder:
    def __init__(self, text: str, events: Iterator[Any]) -> None:
        self.text = text
        self.events = events
        self.anchors: dict[str, Node] = {}
        self.size = 0

    def document(self) -> Node | None:
        root = None
        for event in self.events:
            if type(event).__name__ == "DocumentStartEvent":
                if root:
                    hint = _("Delete the --- line, so that all items form one list.")
                    raise TextError(_("it holds a second YAML document"), self.line(event.start_mark.index), hint)
                root = self.node(next(self.events), 1)
        return root

    def line(self, index: int) -> int:
        return self.text.count("\n", 0, index) + 1

    def bad_tag(self, index: int) -> TextError:
        """Tags and aliases are not quoted in errors: they may be a password that starts with ! or *."""
        hint = _("An expression is written !!js, with two marks. Put text that starts with ! in quotes.")
        return TextError(_("the tag on this line is unknown, or does not fit its value"), self.line(index), hint)

    def node(self, event: Any, depth: int) -> Node:
        kind = type(event).__name__
        start = event.start_mark.index
        if kind == "ScalarEvent":
            node = self.scalar(event)
        elif kind == "AliasEvent":
            node = self.alias(event)
        elif depth > MAX_DEPTH:
            raise values.too_deep(self.line(start))
        else:
            node = self.collection(event, kind == "MappingStartEvent", depth)
        self.size += 1 if node.children else node.size  # Children have counted themselves.
        if self.size > MAX_VALUES:
            cause = _("it holds more than dshpm's limit of {count:,} values, with aliases expanded")
            raise LimitError(cause.format(count=MAX_VALUES), self.line(start))
        if node.height > MAX_DEPTH:
            raise values.too_deep(self.line(start))
        if event.anchor and kind != "AliasEvent":
            self.anchors[event.anchor] = node
        return node

    def alias(self, event: Any) -> Node:
        start = event.start_mark.index
        target = self.anchors.get(event.anchor)
        if target is None:
            hint = _("Put text that starts with * in quotes.")
            raise TextError(_("the alias on this line has no anchor before it"), self.line(start), hint)
        return Node(target.value, start, event.end_mark.index, "alias", target.size, target.height)

    def scalar(self, event: Any) -> Node:
        style = event.style or ""
        tag = event.tag
        text: str = event.value
        if style == ">":
            text = text.replace("\a", "")  # The Python parser marks folds.
        elif style == '"':
            # JSON writes an emoji as two escapes, which the parser leaves as two halves.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        size = 1 + len(text) // 64  # A long text counts as many values.
        node = Node(text, event.start_mark.index, event.end_mark.index, style, size)
        if style in ("|", ">"):
            node.end = node.start + len(_trim_block_text(self.text[node.start : node.end]))
        if tag is None:
            if not style:
                node.value = resolve(text)
        elif tag == _TAG + "js" and not style and _HIDDEN_COLON in text:
            rest = parse(text.partition(_HIDDEN_COLON)[2])
            node.value = {js_string(Js(text)): rest.value if rest else None}
            node.style = "js-as-key"
        elif tag == _TAG + "js" and (text or style):
            node.value = Js(text)
        elif tag not in ("!", _TAG + "str"):
            node.value = resolve(text)
            if type(node.value) not in _TYPES.get(tag.removeprefix(_TAG), ()):
                raise self.bad_tag(node.start)
        return node

    def collection(self, event: Any, is_mapping: bool, depth: int) -> Node:
        start = event.start_mark.index
        fields: Fields = {}
        items: list[Value] = []
        node = Node(fields if is_mapping else items, start, start, "block")
        if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
            raise self.bad_tag(start)
        for inner in self.events:
            if type(inner).__name__ in ("MappingEndEvent", "SequenceEndEvent"):
                break
            if is_mapping:
                key = self.node(inner, depth + 1)
                child = self.node(next(self.events), depth + 1)
                if child.start == child.end:
                    # The Python parser puts an empty value after the next token, which may be lines below.
                    colon = _COLON.match(self.text, key.end)
                    child.start = child.end = colon.end() if colon else key.end
                name = js_string(key.value)
                if name in fields:
                    cause = _("the key '{key}' is given twice").format(key=name)
                    raise TextError(cause, self.line(key.start), _("Keep one of the two."))
                node.keys.append(key)
                fields[name] = child.value
            else:
                child = self.node(inner, depth + 1)
                items.append(child.value)
            node.children.append(child)
            node.size += child.size
            node.height = max(node.height, child.height + 1)
        if event.flow_style:
            node.style = "flow"
            node.end = inner.end_mark.index
        else:
            # A block's end mark would swallow the comments that follow it.
            node.end = node.children[-1].end
        return node


def _trim_block_text(written: str) -> str:
    """Take from the end of a | or > text what is not a part of it. With a + in its header, blank lines are."""
    first_line = written.partition("\n")[0]
    header = first_line.partition("#")[0]
    if "+" in header:
        return written[: written.rfind("\n")].rstrip("\r")
    return written.rstrip()
