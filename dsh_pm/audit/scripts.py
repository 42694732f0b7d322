"""Facts from shell scripts, and from the Windows scripts for which there is no grammar here."""

from __future__ import annotations

import re

from tree_sitter import Node

from dsh_pm.audit import facts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.formats import syntax
from dsh_pm.formats.syntax import line_of, text_of

_PRINTS = ("echo", "printf")
_COMMENT_OR_MESSAGE = re.compile(r"(?i)#|rem\b|::|@?echo\b|write-\w+")
_WHAT_RUNS = re.compile(r"(?:sudo\s+)?(?:(?:\S*/)?(?:(?:ba|z|da)?sh|source|\.|node|python3?)\s+(?:-\S+\s+)*)?(\S+)")


def read_shell(source: bytes) -> tuple[list[Fact], int | None]:
    """The facts, and the line of the first syntax error."""
    root = syntax.parse("shell", source)
    captured = syntax.captures("shell", "(command) @command (pipeline) @pipeline (variable_assignment) @set", root)
    result: list[Fact] = []
    for node in captured.get("set", []):
        result += facts.in_text(text_of(node), line_of(node))
    downloads: set[str] = set()
    commands = captured.get("command", []) + captured.get("pipeline", [])
    for node in sorted(commands, key=lambda node: node.start_byte):
        line = line_of(node)
        text = _without_messages(node)
        result += facts.in_command(text, line)
        result += facts.in_text(text, line)
        if node.type != "command":
            continue
        # Without quotes, braces and `./`, a file has the same name where it is saved and where it is run.
        bare = re.sub(r"""["'{}]|(?<![./\w])\./""", "", text)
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
    """The facts in a PowerShell or batch file, which is read a line at a time."""
    text = source.decode("utf-8-sig", "replace")
    # A block comment leaves its line breaks, so that the numbers of later lines stay right.
    text = re.sub(r"(?s)<#.*?#>", lambda block: "\n" * block[0].count("\n"), text)
    result: list[Fact] = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if not _COMMENT_OR_MESSAGE.match(line):
            result += facts.in_command(line, number)
            result += facts.in_text(line, number)
    return result
