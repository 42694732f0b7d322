"""A YAML file as text and value at once: where each value stands, and how it was spelt."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cached_property

from dsh_pm.formats.values import MISSING, KeyPath, Value, mapping
from dsh_pm.formats.yaml_parse import Node, parse
from dsh_pm.formats.yaml_render import Written

BOM = "\ufeff"
_COMMENT = re.compile(r"#[^\r\n]*")
_GAP = re.compile(r"(?:\s|#[^\n]*|[&!]\S*)*")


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
        if self.root is None:
            return 1
        node = self.root
        index = node.start
        for step in path:
            position = self.position(node, step)
            if position is None:
                break
            index = (node.keys or node.children)[position].start
            node = node.children[position]
        return self.line_at(index)

    def node(self, path: KeyPath) -> Node | None:
        if self.root is None:
            return None
        node = self.root
        for step in path:
            position = self.position(node, step)
            if position is None:
                return None
            node = node.children[position]
        return node

    def member(self, path: KeyPath) -> tuple[Node, int] | None:
        """Return the mapping or list that spells out the path's last step, and the position of that step in it."""
        parent = self.node(path[:-1])
        if parent is None or not path:
            return None
        position = self.position(parent, path[-1])
        if position is None:
            return None
        return parent, position

    def position(self, parent: Node, step: str | int) -> int | None:
        if parent.keys:
            if parent not in self._key_positions:
                self._key_positions[parent] = {key: index for index, key in enumerate(mapping(parent.value))}
            return self._key_positions[parent].get(str(step))
        if isinstance(step, int) and step < len(parent.children):
            return step
        return None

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
        if self.root is None:
            return []
        return sorted((node.start, node.end) for node in self.root.walk() if node.style not in ("block", "flow"))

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
        first, *rest = re.split(r"\r?\n", self.text[start : self.line_end(node.end)])
        margin = re.compile(f"^ {{0,{self.column(start)}}}")
        dedented = [margin.sub("", line) for line in rest]
        return Written(node.value, (first, *dedented), is_block=True)
