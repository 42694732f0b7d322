"""Facts from JavaScript and TypeScript."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dsh_pm.audit import facts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.text import secrets, syntax
from dsh_pm.text.syntax import text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_QUERY = """
[(import_statement source: (string) @module) (export_statement source: (string) @module)]
[(call_expression) (new_expression)] @call
(string_fragment) @text
(member_expression property: (property_identifier) @reach
  (#any-of? @reach "env" "clipboard" "credentials" "cookie" "GIT_BASH"))
(variable_declarator name: (identifier) value: (_)) @binding
"""
_MODULES = {
    "files": "fs fs-extra graceful-fs chokidar",
    "network": "http https http2 net tls dgram dns undici axios node-fetch got ws ky",
    "shell": "child_process execa cross-spawn shelljs node-pty zx sudo-prompt",
    "clipboard": "clipboardy copy-paste",
    "credentials": "keytar",
    "environment": "dotenv",
}
_CAPABILITY_OF = {module: capability for capability, modules in _MODULES.items() for module in modules.split()}
_SERVICES = {"fs": "files", "shell": "shell", "subprocess": "shell", "web": "network", "credentials": "credentials"}
_REACHES = {"env": "environment", "clipboard": "clipboard", "credentials": "credentials", "cookie": "credentials"}
_RUNS = {"exec", "execSync", "execFile", "execFileSync", "execAsync", "execFileAsync", "spawn", "spawnSync", "execa"}
_EVALUATES = {"eval", "Function", "runInThisContext", "runInNewContext", "runInContext", "Script"}
_CONNECTS = {"fetch", "WebSocket", "XMLHttpRequest", "EventSource", "sendBeacon"}
_FETCHED = re.compile(r"\bfetch\s*\(|\b(?:https?|axios|got)\s*\.\s*get\s*\(|\bresponseText\b")
_DECODES = re.compile(r"""\batob\s*\(|\bfrom\s*\([^)]*["'](?:base64|hex)["']|\bfromCharCode\b|(?:\\x[0-9a-f]{2}){12}""")
_CLAIMS = re.compile(
    r"\b(tool|command|skill)s?\b[?.]*(?:register\w*|add|define)$|\b(?:define|register)(Tool|Command|Skill)$"
)


def read(language: str, source: bytes) -> tuple[list[Fact], int | None]:
    """The facts, and the line of the first syntax error."""
    root = syntax.parse(language, source)
    found = syntax.captures(language, _QUERY, root)
    bindings = {
        text_of(node.child_by_field_name("name")): node.child_by_field_name("value")
        for node in found.get("binding", [])
    }
    result = [fact for node in found.get("module", []) for fact in _module(text_of(node)[1:-1], _line(node))]
    result += [fact for node in found.get("call", []) for fact in _call(node, bindings)]
    result += [fact for node in found.get("text", []) for fact in facts.in_text(text_of(node), _line(node))]
    result += [fact for node in found.get("reach", []) for fact in _reach(node)]
    mangled = [node for name, node in bindings.items() if node and re.fullmatch("_0x[0-9a-f]{4,}", name)]
    if len(mangled) >= 3:
        result.append(Fact(Kind.DANGER, "is obfuscated", min(map(_line, mangled))))
    return result, syntax.first_error(root)


def _line(node: Node) -> int:
    return node.start_point[0] + 1


def _module(name: str, line: int) -> Iterator[Fact]:
    package = name.removeprefix("node:").partition("/")[0]
    if package in _CAPABILITY_OF:
        yield Fact(Kind.CAPABILITY, _CAPABILITY_OF[package], line)
    if package == "electron":
        yield Fact(Kind.RUNTIME, "Electron", line)
    if package == "sudo-prompt":
        yield Fact(Kind.ADMIN, "asks for administrator rights", line)


def _reach(node: Node) -> Iterator[Fact]:
    member, name = node.parent, text_of(node)
    holder = _short(member.child_by_field_name("object")) if member else ""
    if (name, holder) in (("env", "process"), ("cookie", "document"), ("credentials", "ctx")) or (
        name == "clipboard" and holder.endswith("navigator")
    ):
        yield Fact(Kind.CAPABILITY, _REACHES[name], _line(node))
    if name == "env" and member and member.parent:
        variable = text_of(member.parent.child_by_field_name("property"))
        if secrets.is_secret_key(variable):
            yield Fact(Kind.CAPABILITY, "credentials", _line(node))
    if name == "GIT_BASH":
        yield Fact(Kind.RUNTIME, facts.GIT_BASH, _line(node))


def _short(node: Node | None, limit: int = 200) -> str:
    """A long node is not copied: in a chain of calls, that would take quadratic time."""
    return text_of(node) if node and node.end_byte - node.start_byte <= limit else ""


def _literal(node: Node | None, bindings: dict[str, Node | None], depth: int = 3) -> str:
    """The text that an expression spells out, through constants. What is computed is left out."""
    if node is None or not depth:
        return ""
    if node.type in ("string", "template_string"):
        return _short(node, 20_000)[1:-1]
    if node.type in ("identifier", "shorthand_property_identifier"):
        return _literal(bindings.get(text_of(node)), bindings, depth - 1)
    if node.type in ("array", "arguments", "binary_expression"):
        return " ".join(
            filter(None, (_literal(child, bindings, depth - (node.type[0] == "b")) for child in node.named_children))
        )
    return text_of(node) if node.type == "number" else ""


def _origin(node: Node, bindings: dict[str, Node | None]) -> str:
    """An argument's code, with that of the constants that feed it."""
    code, seen = _short(node, 1 << 20), set[str]()
    for _ in range(3):
        names = {name for name in re.findall(r"(?<![.\w])[A-Za-z_$][\w$]*", code[:2000]) if name in bindings} - seen
        values = [value for name in sorted(names) if (value := bindings[name]) and "function" not in value.type]
        code, seen = " ".join([code, *(_short(value, 2000) for value in values)]), seen | names
    return code


def _call(node: Node, bindings: dict[str, Node | None]) -> Iterator[Fact]:
    function = node.child_by_field_name("function") or node.child_by_field_name("constructor")
    arguments, line = node.child_by_field_name("arguments"), _line(node)
    callee = _short(function)
    name = (
        text_of(function.child_by_field_name("property"))
        if function and function.type == "member_expression"
        else callee
    )
    first = arguments.named_children[0] if arguments and arguments.named_child_count else None
    if name in _CONNECTS:
        yield Fact(Kind.CAPABILITY, "network", line)
    if (service := re.match(r"(?:this\.)?ctx\.(\w+)\.", callee)) and service[1] in _SERVICES:
        yield Fact(Kind.CAPABILITY, _SERVICES[service[1]], line)
    if first is None or arguments is None:
        return
    if callee in ("require", "import", "__require"):
        yield from _module(module := _literal(first, bindings), line)
        if re.match("https?://", module):
            yield Fact(Kind.DANGER, facts.DOWNLOAD_AND_RUN, line)
    elif callee.endswith("ctx.get") and (wanted := _literal(first, bindings)) in _SERVICES:
        yield Fact(Kind.CAPABILITY, _SERVICES[wanted], line)
    elif name in _RUNS and (
        name != "exec" or re.fullmatch(r"exec|(?:cp|\w*child_?process\w*|shell|require\(.*\))\.exec", callee, re.I)
    ):
        yield from facts.in_command(_literal(arguments, bindings), line)
        if _DECODES.search(_origin(first, bindings)):
            yield Fact(Kind.DANGER, "runs encoded commands", line)
    elif name in _EVALUATES:
        code = _origin(arguments, bindings)
        is_fetched = _FETCHED.search(code) or _in_download_callback(node)
        if is_fetched or _DECODES.search(code):
            yield Fact(Kind.DANGER, facts.DOWNLOAD_AND_RUN if is_fetched else "evaluates encoded code", line)
    elif name == "listen" and (port := _literal(first, bindings)).isdigit() and int(port):
        yield Fact(Kind.CLAIM, f"port {port}", line)
    elif (claim := _CLAIMS.search(callee)) and (claimed := _claimed_name(first, bindings)):
        yield Fact(Kind.CLAIM, f"{(claim[1] or claim[2]).lower()} '{claimed}'", line)


def _in_download_callback(node: Node) -> bool:
    """As in `fetch(url).then(...).then((code) => eval(code))`."""
    above = node.parent
    for _ in range(12):
        if above is None:
            return False
        if above.type == "call_expression" and _FETCHED.search(
            _short(above.child_by_field_name("function"), 1000) + "("
        ):
            return True
        above = above.parent
    return False


def _claimed_name(node: Node, bindings: dict[str, Node | None]) -> str:
    for member in node.named_children if node.type == "object" else ():
        if member.type == "pair" and text_of(member.child_by_field_name("key")).strip("'\"") == "name":
            node = member.child_by_field_name("value") or member
    name = _literal(node, bindings)
    return name if re.fullmatch(r"[\w:/.-]+", name) else ""
