"""What a file exports as CommonJS. Node finds the names without running it, from a few fixed spellings."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

from dsh_pm.analysis.bindings import Expression, Form
from dsh_pm.analysis.statements import Statements
from dsh_pm.analysis.surface import Shape
from dsh_pm.analysis.tree import Tree, first_part, key_of, part, parts
from dsh_pm.formats.syntax import text_of

_NAME = re.compile(rb"""exports\s*(?:\.\s*([\w$\x80-\xff]+)\s*=|[\[,]\s*["']([^"'\n]*)["'])""")
_REEXPORT = re.compile(rb"exports\s*=\s*require\s*\(|__export(?:Star)?\(\s*require|exports\s*(?:\[|,)\s*[\w$]")
_BUNDLED = re.compile(rb"module\.exports\s*=\s*__toCommonJS\(([\w$]+)\)")
_MENTION = re.compile(rb"exports(?![\w$])")


def assigned_names(source: bytes) -> set[str] | None:
    """None if it passes on the names of other modules."""
    if _REEXPORT.search(source):
        return None
    return {(dotted or quoted).decode(errors="replace") for dotted, quoted in _NAME.findall(source)}


def literal_names(tree: Tree) -> Iterator[str | None]:
    """The names in each `module.exports = {...}`. None stands for those of another module."""
    for word in tree.words(b"exports", rb"\s*=\s*\{"):
        assignment = word.parent.parent if word.parent else None
        value = part(assignment, "right")
        while value and value.type != "object":
            value = first_part(value)
        for member in parts(value):
            if member.type == "spread_element":
                if tree.mentions(member, b"require"):
                    yield None
            elif not _has_plain_start(part(member, "value")):
                break
            else:
                yield key_of(member)


def _has_plain_start(value: Node | None) -> bool:
    """Node stops reading at the first value that does not begin with a name."""
    return value is None or value.type == "call_expression" or bool(re.match(r"[^\W\d]|\$", text_of(value)[:1]))


def exported_value(source: bytes, statements: Statements) -> Shape | None:
    """`module.exports`, if only the top level touches it."""
    bundled = _BUNDLED.search(source) if statements.export_lists else None
    if bundled and (members := statements.export_lists.get(bundled[1].decode())):
        plugin = members.get("default") or Expression(Form.OBJECT, 1, members=members)
        return statements.bindings.shape(plugin) if members.keys() & {"default", "apply"} else None
    assignments = sorted(statements.commonjs_assignments, key=lambda assignment: assignment[1].line)
    is_marked = b'defineProperty(exports, "__esModule"' in source
    if len(_MENTION.findall(source)) > len(assignments) + is_marked or re.search(rb"this\s*[.,)]\s*apply", source):
        return _inject_only(assignments, statements) if is_marked else None
    value = written = Expression(Form.OBJECT, 1)
    for member, assigned in assignments:
        if member is None:
            written = assigned
            value = statements.bindings.behind(assigned)
        else:
            value.members[member] = assigned
    if is_marked:
        value.members["__esModule"] = Expression(Form.SCALAR)
    return statements.bindings.shape(written, is_main=True)


def _inject_only(assignments: list[tuple[str | None, Expression]], statements: Statements) -> Shape | None:
    """TypeScript's output names `exports` all over, but assigns each export at the top level."""
    members = {member or "default": value for member, value in assignments}
    if "default" in members or "apply" not in members:
        return None
    return statements.bindings.shape(Expression(Form.OBJECT, 1, members=members))
