"""What the expressions of one JavaScript file stand for, as far as its constants and imports tell."""

from __future__ import annotations

import re

from tree_sitter import Node

from dsh_pm.analysis.tree import NAMES
from dsh_pm.formats import syntax
from dsh_pm.formats.syntax import text_of

_BINDINGS_QUERY = """
(variable_declarator name: (identifier) value: (_)) @constant
(import_specifier alias: (identifier)) @import
(pair_pattern value: (identifier)) @pattern
"""
_NAME_AND_VALUE = {"constant": ("name", "value"), "import": ("alias", "name"), "pattern": ("value", "key")}


def short(node: Node | None, limit: int = 200) -> str:
    """A long node is not copied: in a chain of calls, that would take quadratic time."""
    return text_of(node) if node and node.end_byte - node.start_byte <= limit else ""


class Scope:
    """Blocks are not told apart: the whole file is one scope."""

    def __init__(self, language: str, root: Node) -> None:
        captured = syntax.captures(language, _BINDINGS_QUERY, root)
        self.bindings: dict[str, Node] = {}
        for kind, (name_field, value_field) in _NAME_AND_VALUE.items():
            for node in sorted(captured.get(kind, []), key=lambda node: node.start_byte):
                value = node.child_by_field_name(value_field)
                if value:
                    self.bindings[text_of(node.child_by_field_name(name_field))] = value

    def value(self, node: Node) -> Node:
        for _ in range(3):
            if node.type in NAMES:
                node = self.bindings.get(text_of(node), node)
        return node

    def function(self, node: Node) -> Node:
        """The function behind an alias, `promisify(f)`, or a compiler's `(0, module.f)`."""
        for _ in range(4):
            behind = self.value(node)
            if behind.type == "call_expression" and short(behind.child_by_field_name("function")).endswith("promisify"):
                behind = behind.child_by_field_name("arguments") or behind
            elif behind.type not in ("parenthesized_expression", "sequence_expression", "arguments"):
                return behind if behind.type in ("identifier", "property_identifier", "member_expression") else node
            node = next(reversed(behind.named_children), behind)
        return node

    def member(self, node: Node, key: str) -> Node | None:
        """The value of a key, if the node is an object that spells it out."""
        node = self.value(node)
        if node.type != "object":
            return None
        for member in node.named_children:
            if member.type == "pair" and short(member.child_by_field_name("key")).strip("'\"") == key:
                return member.child_by_field_name("value")
            if member.type in NAMES and text_of(member) == key:
                return member
        return None

    def words(self, node: Node | None, depth: int = 6) -> list[str]:
        """The texts that an expression spells out, one for each argument. What is computed is left out."""
        if node is None or not depth:
            return []
        node = self.value(node)
        if node.type in ("string", "template_string"):
            return [short(node, 20_000)[1:-1]]
        if node.type == "number":
            return [text_of(node)]
        words = []
        if node.type == "object":
            for key in ("command", "args", "argv"):
                words += self.words(self.member(node, key), depth - 1)
        elif node.type in ("array", "arguments", "binary_expression"):
            for child in node.named_children[:50]:
                words += self.words(child, depth - 1)
        if node.type == "binary_expression":
            return [" ".join(words)]
        return words

    def literal(self, node: Node | None) -> str:
        return " ".join(self.words(node))

    def origin(self, node: Node) -> str:
        """An argument's code, with that of the constants that feed it."""
        code = short(node, 1 << 20)
        seen: set[str] = set()
        for _ in range(3):
            names = set(re.findall(r"(?<![.\w])[A-Za-z_$][\w$]*", code[:2000])) - seen
            for name in sorted(names):
                value = self.bindings.get(name)
                if value and "function" not in value.type:
                    code += " " + short(value, 2000)
            seen |= names
        return code
