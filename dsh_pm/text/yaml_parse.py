"""YAML text to a tree of values that remember where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from dsh_pm.text import scalars
from dsh_pm.text.values import MAX_BYTES, MAX_DEPTH, Js, TextError, Value, js_string

MAX_VALUES = 500_000
"""Counted with aliases expanded, so that a small file cannot stand for a huge value."""

_TAG = "tag:yaml.org,2002:"
_TYPES: dict[str, tuple[type, ...]] = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_UNDECODED = re.compile("[\udc80-\udcff]")
_HARMLESS_TABS = r"(?m)^[ \t]+(?=#|\r?$)|(?<=[-:])\t[ \t]*|\t[ \t]*(?=#|\r?$)"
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
    from _ruamel_yaml import CParser
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if len(text) > MAX_BYTES:
        raise TextError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    text = _UNDECODED.sub("\ufffd", text)
    try:
        return _Builder(text, iter(CParser(text).get_event, None)).document()
    except YAMLError:
        # The C parser reads YAML 1.1. js-yaml also takes `{url: http://x}`, and tabs on blank lines.
        spaced = re.sub(_HARMLESS_TABS, lambda found: found[0].replace("\t", " "), text)
        spaced = re.sub(_JS_WITH_COLON, rf"\1{_HIDDEN_COLON}", spaced)
    try:
        return _Builder(text, iter(YAML(typ="safe", pure=True).parse(spaced))).document()
    except (YAMLError, AssertionError, ValueError) as error:
        if isinstance(error, TextError):
            raise
        mark = getattr(error, "problem_mark", None)
        index = mark.index if mark else getattr(error, "position", 0)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise TextError(cause, text.count("\n", 0, index) + 1) from None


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
                    raise self.error("it holds a second YAML document", event.start_mark.index)
                root = self.node(next(self.events), 1)
        return root

    def error(self, cause: str, index: int) -> TextError:
        return TextError(cause, self.text.count("\n", 0, index) + 1)

    def node(self, event: Any, depth: int) -> Node:
        kind, start = type(event).__name__, event.start_mark.index
        if kind == "ScalarEvent":
            node = self.scalar(event)
        elif kind == "AliasEvent":
            if not (target := self.anchors.get(event.anchor)):
                raise self.error(f"the alias *{event.anchor} has no anchor before it", start)
            node = Node(target.value, start, event.end_mark.index, "alias")
            node.size, node.height = target.size, target.height
        elif depth > MAX_DEPTH:
            raise self.error(f"it nests deeper than the limit of {MAX_DEPTH} levels", start)
        else:
            node = self.collection(event, kind == "MappingStartEvent", depth)
        self.size += 1 if node.children else node.size
        if self.size > MAX_VALUES:
            raise self.error(f"it holds more than the limit of {MAX_VALUES:,} values, with aliases expanded", start)
        if node.height > MAX_DEPTH:
            raise self.error(f"it nests deeper than the limit of {MAX_DEPTH} levels", start)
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
            value = text if style else scalars.resolve(text)
        elif tag == _TAG + "js" and not style and _HIDDEN_COLON in text:
            rest = parse(text.partition(_HIDDEN_COLON)[2])
            value, style = {js_string(Js(text)): rest and rest.value}, "js-as-key"
        elif tag == _TAG + "js" and (text or style):
            value = Js(text)
        elif tag not in ("!", _TAG + "str"):
            value = scalars.resolve(text)
            if type(value) not in _TYPES.get(tag.removeprefix(_TAG), ()):
                raise self.error(f"the tag {tag.replace(_TAG, '!!')} is unknown, or does not fit its value", start)
        node = Node(value, start, end, style)
        node.size += len(text) >> 6
        return node

    def collection(self, event: Any, is_mapping: bool, depth: int) -> Node:
        start = event.start_mark.index
        if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
            raise self.error(f"the tag {event.tag.replace(_TAG, '!!')} cannot stand on a list or a mapping", start)
        node = Node({} if is_mapping else [], start, start, "flow" if event.flow_style else "block")
        while type(inner := next(self.events)).__name__ not in ("MappingEndEvent", "SequenceEndEvent"):
            child = self.node(inner, depth + 1)
            if is_mapping:
                key, child = child, self.node(next(self.events), depth + 1)
                if (name := js_string(key.value)) in node.value:
                    raise self.error(f"the key '{name}' is given twice", key.start)
                node.keys.append(key)
                node.value[name] = child.value
            else:
                node.value.append(child.value)
            node.children.append(child)
            node.size += child.size
            node.height = max(node.height, child.height + 1)
        # A block's end mark would swallow the comments that follow it.
        node.end = inner.end_mark.index if event.flow_style else node.children[-1].end
        return node
