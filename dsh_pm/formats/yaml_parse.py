"""YAML text to a tree of values that remember where they stand."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dsh_pm.formats import yaml_render
from dsh_pm.formats.values import (
    MAX_BYTES,
    MAX_DEPTH,
    Fields,
    Js,
    LimitError,
    TextError,
    Value,
    js_string,
    too_deep,
    too_large,
)
from dsh_pm.language import _

if TYPE_CHECKING:
    from ruamel.yaml.events import Event

MAX_VALUES = 500_000
"""Counted with aliases expanded, so that a small file cannot stand for a huge value."""

_TAG = "tag:yaml.org,2002:"
_TYPES: dict[str, tuple[type, ...]] = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_UNDECODED = "[\udc80-\udcff]"
_HARMLESS_TABS = r"(?m)^[ \t]++(?=#|\r?$)|(?<=[-:])\t[ \t]*|(?<![ \t]) *+\t[ \t]*+(?=#|\r?$)"
_JS_WITH_COLON = r"""(: +!!js +[^'"|>\s][^\n#]*?):(?= )"""
"""js-yaml reads `key: !!js a ? b : c` as a mapping, where other parsers fail."""
_HIDDEN_COLON = "\ue000"


class Node:
    """A value and its span. `children` holds a list's items or a mapping's values; `keys` a mapping's keys."""

    __slots__ = ("children", "end", "height", "keys", "size", "start", "style", "value")

    def __init__(self, value: Value, start: int, end: int, style: str) -> None:
        self.value = value
        self.start = start
        self.end = end
        self.style = style  # "" (plain), a quote, "|", ">", "block", "flow", "alias" or "js-as-key"
        self.children: list[Node] = []
        self.keys: list[Node] = []
        self.size = 1
        self.height = 0

    def walk(self) -> Iterator[Node]:
        yield self
        for child in (*self.keys, *self.children):
            yield from child.walk()


def parse(text: str) -> Node | None:
    """Return the one document in the text, or None if it has only comments."""
    from ruamel.yaml.error import YAMLError

    if len(text) > MAX_BYTES:
        raise too_large()
    text = text if text.isascii() else re.sub(_UNDECODED, "\ufffd", text)
    with suppress(ImportError, YAMLError):
        return _Builder(text, from_c(text)).document()
    # The C parser reads YAML 1.1. js-yaml also takes `{url: http://x}`, and tabs on blank lines.
    spaced = re.sub(_HARMLESS_TABS, lambda found: found[0].replace("\t", " "), text)
    if (hidden := re.sub(_JS_WITH_COLON, rf"\1{_HIDDEN_COLON}", spaced)) != spaced:
        with suppress(YAMLError, AssertionError):  # In {a: !!js x, b: 1} the colon is not the expression's.
            return _Builder(text, from_python(spaced)).document()
        spaced = hidden
    try:
        return _Builder(text, from_python(spaced)).document()
    except (YAMLError, AssertionError, ValueError) as error:
        if isinstance(error, TextError):
            raise
        mark = getattr(error, "problem_mark", None)
        index = mark.index if mark else getattr(error, "position", 0)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        # A password that starts with ! is read as a tag, so the parser's quotation is left out.
        cause = re.sub(r" '.{3,}'", "", cause) if "tag" in cause else cause
        raise TextError(cause, text.count("\n", 0, index) + 1, _hint_for(cause)) from None


def _hint_for(problem: str) -> str:
    """The parser's errors have no codes, only its own English text."""
    hints = {
        "\\t": _("Indent with spaces, not tabs."),
        "'@'": _("Put a name that starts with @ in quotes."),
        "escape": _("Put a Windows path in single quotes."),
    }
    return next((hint for word, hint in hints.items() if word in problem), "")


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
        kind, start = type(event).__name__, event.start_mark.index
        if kind == "ScalarEvent":
            node = self.scalar(event)
        elif kind == "AliasEvent":
            if not (target := self.anchors.get(event.anchor)):
                hint = _("Put text that starts with * in quotes.")
                raise TextError(_("the alias on this line has no anchor before it"), self.line(start), hint)
            node = Node(target.value, start, event.end_mark.index, "alias")
            node.size, node.height = target.size, target.height
        elif depth > MAX_DEPTH:
            raise too_deep(self.line(start))
        else:
            node = self.collection(event, kind == "MappingStartEvent", depth)
        self.size += 1 if node.children else node.size
        if self.size > MAX_VALUES:
            cause = _("it holds more than dshpm's limit of {count:,} values, with aliases expanded")
            raise LimitError(cause.format(count=MAX_VALUES), self.line(start))
        if node.height > MAX_DEPTH:
            raise too_deep(self.line(start))
        if event.anchor and kind != "AliasEvent":
            self.anchors[event.anchor] = node
        return node

    def scalar(self, event: Any) -> Node:
        start, end, style, tag = event.start_mark.index, event.end_mark.index, event.style or "", event.tag
        text: str = event.value
        if style == ">":
            text = text.replace("\a", "")  # The Python parser marks folds.
        if style in ("|", ">"):
            body = self.text[start:end]
            keeps_blank_lines = "+" in body.partition("\n")[0].partition("#")[0]
            end = start + len(body[: body.rfind("\n")].rstrip("\r") if keeps_blank_lines else body.rstrip())
        value: Value = text
        if tag is None:
            value = text if style else yaml_render.resolve(text)
        elif tag == _TAG + "js" and not style and _HIDDEN_COLON in text:
            rest = parse(text.partition(_HIDDEN_COLON)[2])
            value, style = {js_string(Js(text)): rest and rest.value}, "js-as-key"
        elif tag == _TAG + "js" and (text or style):
            value = Js(text)
        elif tag not in ("!", _TAG + "str"):
            value = yaml_render.resolve(text)
            if type(value) not in _TYPES.get(tag.removeprefix(_TAG), ()):
                raise self.bad_tag(start)
        node = Node(value, start, end, style)
        node.size += len(text) >> 6
        return node

    def collection(self, event: Any, is_mapping: bool, depth: int) -> Node:
        start = event.start_mark.index
        if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
            raise self.bad_tag(start)
        fields: Fields = {}
        items: list[Value] = []
        node = Node(fields if is_mapping else items, start, start, "flow" if event.flow_style else "block")
        while type(inner := next(self.events)).__name__ not in ("MappingEndEvent", "SequenceEndEvent"):
            child = self.node(inner, depth + 1)
            if is_mapping:
                key, child = child, self.node(next(self.events), depth + 1)
                if (name := js_string(key.value)) in fields:
                    cause = _("the key '{key}' is given twice").format(key=name)
                    raise TextError(cause, self.line(key.start), _("Keep one of the two."))
                node.keys.append(key)
                fields[name] = child.value
            else:
                items.append(child.value)
            node.children.append(child)
            node.size += child.size
            node.height = max(node.height, child.height + 1)
        # A block's end mark would swallow the comments that follow it.
        node.end = inner.end_mark.index if event.flow_style else node.children[-1].end
        return node


def from_c(text: str) -> Iterator[Event]:
    """Much faster, but it raises ImportError on Windows ARM64, which has no build of it."""
    return iter(importlib.import_module("_ruamel_yaml").CParser(text).get_event, None)


def from_python(text: str) -> Iterator[Event]:
    from ruamel.yaml import YAML

    events: Iterator[Event] = YAML(typ="safe", pure=True).parse(text)
    return events
