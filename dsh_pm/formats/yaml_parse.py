"""YAML text to a tree of values that remember where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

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
    if not text.isascii():
        text = re.sub(_UNDECODED, "\ufffd", text)
    with suppress(ImportError, YAMLError):
        return _parse_in_c(text)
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


def _parse_in_c(text: str) -> Node | None:
    """This parser is much faster, but it raises ImportError on Windows ARM64, which has no build of it."""
    # The loaders there refer to themselves, so their buffers would stay until Python collects cycles.
    from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]

    events = iter(CParser(text).get_event, None)
    return _Builder(text, events).document()


def _parse_in_python(text: str, adjusted: str) -> Node | None:
    """The parser reads `adjusted`, which has the length of `text`, so that positions hold for both."""
    from ruamel.yaml import YAML

    events = YAML(typ="safe", pure=True).parse(adjusted)
    return _Builder(text, events).document()


def _text_error(text: str, error: Exception) -> TextError:
    mark = getattr(error, "problem_mark", None)
    index = mark.index if mark else getattr(error, "position", 0)
    cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
    if "tag" in cause:
        # A password that starts with ! is read as a tag, so the parser's quotation is left out.
        cause = re.sub(r" '.{3,}'", "", cause)
    return TextError(cause, text.count("\n", 0, index) + 1, _hint_for(cause))


def _hint_for(problem: str) -> str:
    """The parser's errors have no codes, only its own English text."""
    if "\\t" in problem:
        return _("Indent with spaces, not tabs.")
    if "'@'" in problem:
        return _("Put a name that starts with @ in quotes.")
    if "escape" in problem:
        return _("Put a Windows path in single quotes.")
    return ""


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
            raise too_deep(self.line(start))
        else:
            node = self.collection(event, kind == "MappingStartEvent", depth)
        self.size += 1 if node.children else node.size  # Children have counted themselves.
        if self.size > MAX_VALUES:
            cause = _("it holds more than dshpm's limit of {count:,} values, with aliases expanded")
            raise LimitError(cause.format(count=MAX_VALUES), self.line(start))
        if node.height > MAX_DEPTH:
            raise too_deep(self.line(start))
        if event.anchor and kind != "AliasEvent":
            self.anchors[event.anchor] = node
        return node

    def alias(self, event: Any) -> Node:
        start = event.start_mark.index
        target = self.anchors.get(event.anchor)
        if target is None:
            hint = _("Put text that starts with * in quotes.")
            raise TextError(_("the alias on this line has no anchor before it"), self.line(start), hint)
        node = Node(target.value, start, event.end_mark.index, "alias")
        node.size = target.size
        node.height = target.height
        return node

    def scalar(self, event: Any) -> Node:
        style = event.style or ""
        tag = event.tag
        text: str = event.value
        if style == ">":
            text = text.replace("\a", "")  # The Python parser marks folds.
        node = Node(text, event.start_mark.index, event.end_mark.index, style)
        node.size += len(text) // 64  # A long text counts as many values.
        if style in ("|", ">"):
            node.end = node.start + len(_trim_block_text(self.text[node.start : node.end]))
        if tag is None:
            if not style:
                node.value = yaml_render.resolve(text)
        elif tag == _TAG + "js" and not style and _HIDDEN_COLON in text:
            rest = parse(text.partition(_HIDDEN_COLON)[2])
            node.value = {js_string(Js(text)): rest.value if rest else None}
            node.style = "js-as-key"
        elif tag == _TAG + "js" and (text or style):
            node.value = Js(text)
        elif tag not in ("!", _TAG + "str"):
            node.value = yaml_render.resolve(text)
            if type(node.value) not in _TYPES.get(tag.removeprefix(_TAG), ()):
                raise self.bad_tag(node.start)
        return node

    def collection(self, event: Any, is_mapping: bool, depth: int) -> Node:
        start = event.start_mark.index
        fields: Fields = {}
        items: list[Value] = []
        if is_mapping:
            node = Node(fields, start, start, "block")
            own_tag = _TAG + "map"
        else:
            node = Node(items, start, start, "block")
            own_tag = _TAG + "seq"
        if event.tag not in (None, "!", own_tag):
            raise self.bad_tag(start)
        for inner in self.events:
            if type(inner).__name__ in ("MappingEndEvent", "SequenceEndEvent"):
                break
            if is_mapping:
                key = self.node(inner, depth + 1)
                child = self.node(next(self.events), depth + 1)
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
