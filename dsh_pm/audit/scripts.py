"""Facts from shell scripts, and from the Windows scripts for which there is no grammar here."""

from __future__ import annotations

import re

from tree_sitter import Node

from dsh_pm.audit import facts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.formats import syntax
from dsh_pm.formats.syntax import line_of, text_of

_PRINTS = ("echo", "printf")
_WHAT_RUNS = re.compile(r"(?:sudo\s+)?(?:(?:\S*/)?(?:(?:ba|z|da)?sh|source|\.|node|python3?)\s+(?:-\S+\s+)*)?(\S+)")


def read_shell(source: bytes) -> tuple[list[Fact], int | None]:
    root = syntax.parse("shell", source)
    found = syntax.captures("shell", "(command) @command (pipeline) @pipeline (variable_assignment) @set", root)
    result = [fact for node in found.get("set", []) for fact in facts.in_text(text_of(node), line_of(node))]
    downloads: set[str] = set()
    for node in sorted([*found.get("command", []), *found.get("pipeline", [])], key=lambda node: node.start_byte):
        line, text = line_of(node), _without_messages(node)
        result += [*facts.in_command(text, line), *facts.in_text(text, line)]
        bare = re.sub(r"""["'{}]|(?<![./\w])\./""", "", text) if node.type == "command" else ""
        if re.match(r"(?:curl|wget)\s", bare):
            downloads.update(re.findall(r"(?:\s-\w*[oO]|--output)\s+(\S+)", bare))
        elif (run := _WHAT_RUNS.match(bare)) and run[1] in downloads:
            result.append(Fact(Kind.DANGER, facts.DOWNLOAD_AND_RUN, line))
    return result, syntax.first_error(root)


def _without_messages(node: Node) -> str:
    """A command's text, without what it only prints or hands to a function of the script as a message."""
    if node.type == "pipeline":
        return " | ".join(map(_without_messages, node.named_children))
    if node.type != "command":
        return text_of(node)
    name = text_of(node.child_by_field_name("name"))
    words = [text_of(child) for child in node.children if child.type != "variable_assignment"]
    return name if name in _PRINTS else facts.without_prose(words)


def read_lines(source: bytes) -> list[Fact]:
    """PowerShell and batch files, a line at a time."""
    text = re.sub(r"(?s)<#.*?#>", lambda block: "\n" * block[0].count("\n"), source.decode("utf-8-sig", "replace"))
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    code = [(number, line) for number, line in lines if not re.match(r"(?i)#|rem\b|::|@?echo\b|write-\w+", line)]
    return [fact for number, line in code for fact in (*facts.in_command(line, number), *facts.in_text(line, number))]
