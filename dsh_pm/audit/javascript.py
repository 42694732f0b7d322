"""Facts from JavaScript and TypeScript."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

from dsh_pm.audit import facts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.checks.code import syntax
from dsh_pm.checks.code.syntax import line_of, text_of
from dsh_pm.checks.code.tree import NAMES
from dsh_pm.formats import secrets

_QUERY = """
[(import_statement source: (string) @module) (export_statement source: (string) @module)]
[(call_expression) (new_expression)] @call
(string_fragment) @text
(member_expression property: (property_identifier) @reach
  (#any-of? @reach "env" "clipboard" "credentials" "cookie" "GIT_BASH"))
[(variable_declarator name: (object_pattern)) (import_statement)] @unpacking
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
_SHELL_EXEC = re.compile(r"(?i)exec|(?:cp\w*|\w*child_?process\w*|proc|shell|require\(.*\))\.exec")
"""Any other `exec` may be that of a regular expression from elsewhere."""
_EVALUATES = {"eval", "Function", "runInThisContext", "runInNewContext", "runInContext", "Script"}
_CONNECTS = {"fetch", "WebSocket", "XMLHttpRequest", "EventSource", "sendBeacon"}
_FETCHED = re.compile(r"\bfetch\s*\(|\b(?:https?|axios|got)\s*\.\s*get\s*\(|\bresponseText\b")
_DECODES = re.compile(r"""\batob\s*\(|\bfrom\s*\([^)]*["'](?:base64|hex)["']|\bfromCharCode\b|(?:\\x[0-9a-f]{2}){12}""")
_CLAIMS = re.compile(
    r"\b(tool|command|skill)s?\b[?.]*(?:register|add|define)$|\b(?:define|register)(Tool|Command|Skill)$"
)

_BINDINGS_QUERY = """
(variable_declarator name: (identifier) value: (_)) @constant
(import_specifier alias: (identifier)) @import
(pair_pattern value: (identifier)) @pattern
"""
_NAME_AND_VALUE = {"constant": ("name", "value"), "import": ("alias", "name"), "pattern": ("value", "key")}


def read_javascript(language: str, source: bytes) -> tuple[list[Fact], int | None]:
    """Return the facts, and the line of the first syntax error."""
    root = syntax.parse(language, source)
    captured = syntax.captures(language, _QUERY, root)
    scope = Scope(language, root)
    result: list[Fact] = []
    for node in captured.get("module", []):
        result += _module(text_of(node)[1:-1], line_of(node))
    for node in captured.get("call", []):
        result += _call(node, scope)
    for node in captured.get("text", []):
        result += facts.in_text(text_of(node), line_of(node))
    for node in captured.get("reach", []):
        result += _reach(node)
    for node in captured.get("unpacking", []):
        if re.search(r"(?s)\benv\b.*\bprocess\W*$", short(node)):
            result.append(Fact(Kind.CAPABILITY, "environment", line_of(node)))
    # Obfuscators give their variables names such as `_0x3fa2`.
    mangled = [node for name, node in scope.bindings.items() if re.fullmatch("_0x[0-9a-f]{4,}", name)]
    if len(mangled) >= 3:
        result.append(Fact(Kind.DANGER, "is obfuscated", min(map(line_of, mangled))))
    return result, syntax.first_error(root)


def _module(name: str, line: int, is_required: bool = False) -> Iterator[Fact]:
    if name.startswith(".") and (is_required or "node_modules" in name):
        yield Fact(Kind.LOADS, name, line)
    package = name.removeprefix("node:").partition("/")[0]
    if package in _CAPABILITY_OF:
        yield Fact(Kind.CAPABILITY, _CAPABILITY_OF[package], line)
    if package == "electron":
        yield Fact(Kind.RUNTIME, "Electron", line)
    if package == "sudo-prompt":
        yield Fact(Kind.ADMIN, "asks for administrator rights", line)


def _reach(node: Node) -> Iterator[Fact]:
    member = node.parent
    name = text_of(node)
    holder = short(member.child_by_field_name("object")) if member else ""
    is_clipboard = name == "clipboard" and holder.endswith("navigator")
    if is_clipboard or f"{holder}.{name}" in ("process.env", "document.cookie", "ctx.credentials"):
        yield Fact(Kind.CAPABILITY, _REACHES[name], line_of(node))
    if name == "env" and member and member.parent:
        variable = text_of(member.parent.child_by_field_name("property"))
        if secrets.is_secret_key(variable):
            yield Fact(Kind.CAPABILITY, "credentials", line_of(node))
    if name == "GIT_BASH":
        yield Fact(Kind.RUNTIME, facts.GIT_BASH, line_of(node))


def _call(node: Node, scope: Scope) -> Iterator[Fact]:
    written = node.child_by_field_name("function") or node.child_by_field_name("constructor") or node
    function = scope.function(written)
    line = line_of(node)
    callee = short(function)
    name = callee
    if function.type == "member_expression":
        name = text_of(function.child_by_field_name("property"))
    on_context = re.match(r"(?:this\.)?ctx\.(\w+)\.", callee)
    service = _SERVICES.get(on_context[1]) if on_context else None
    yield from _capabilities_of_call(name, service, line)
    arguments = node.child_by_field_name("arguments")
    if arguments is None or not arguments.named_child_count:
        return
    first = arguments.named_children[0]
    if callee in ("require", "import", "__require") or name == "getBuiltinModule":
        yield from _load(scope.literal(first), line, is_required=callee != "import")
    elif callee.endswith("ctx.get") and (wanted := scope.literal(first)) in _SERVICES:
        yield Fact(Kind.CAPABILITY, _SERVICES[wanted], line)
    elif service == "shell" or (name in _RUNS and not _is_of_a_regex(function, scope)):
        yield from facts.in_arguments(scope.words(arguments), line)
        if name != "exec" or _SHELL_EXEC.fullmatch(callee):
            yield from _decoded_command(first, scope, line)
    elif name in _EVALUATES or (name == "then" and short(first) in _EVALUATES):
        yield from _evaluation(arguments, scope, line)
    elif name == "listen":
        yield from _port_claim(first, scope, line)
    elif claim := _CLAIMS.search(callee):
        yield from _claim((claim[1] or claim[2]).lower(), first, scope)


def _load(module: str, line: int, is_required: bool) -> Iterator[Fact]:
    yield from _module(module, line, is_required=is_required)
    if re.match("https?://", module):
        yield Fact(Kind.DANGER, facts.DOWNLOAD_AND_RUN, line)


def _capabilities_of_call(name: str, service: str | None, line: int) -> Iterator[Fact]:
    if name in _CONNECTS:
        yield Fact(Kind.CAPABILITY, "network", line)
    if service:
        yield Fact(Kind.CAPABILITY, service, line)


def _decoded_command(command: Node, scope: Scope, line: int) -> Iterator[Fact]:
    if _DECODES.search(scope.origin(command)):
        yield Fact(Kind.DANGER, "runs encoded commands", line)


def _port_claim(address: Node, scope: Scope, line: int) -> Iterator[Fact]:
    port = scope.literal(scope.member(address, "port") or address)
    # Port 0 asks for any free port.
    if port.isdigit() and int(port) != 0:
        yield Fact(Kind.CLAIM, f"port {port}", line)


def _evaluation(arguments: Node, scope: Scope, line: int) -> Iterator[Fact]:
    code = scope.origin(arguments)
    if _FETCHED.search(code) or _in_download_callback(arguments):
        yield Fact(Kind.DANGER, facts.DOWNLOAD_AND_RUN, line)
    elif _DECODES.search(code):
        yield Fact(Kind.DANGER, "evaluates encoded code", line)


def _is_of_a_regex(function: Node, scope: Scope) -> bool:
    holder = function.child_by_field_name("object")
    return bool(holder and scope.value(holder).type in ("regex", "new_expression"))


def _in_download_callback(node: Node) -> bool:
    """Tell whether the node is in a chain such as `fetch(url).then(...).then((code) => eval(code))`."""
    above = node.parent
    for _ in range(12):
        if above is None:
            return False
        if above.type == "call_expression":
            callee = short(above.child_by_field_name("function"), 1000)
            if _FETCHED.search(f"{callee}("):
                return True
        above = above.parent
    return False


def _claim(kind: str, given: Node, scope: Scope) -> Iterator[Fact]:
    name = scope.literal(scope.member(given, "name") or given)
    if re.fullmatch(r"[\w:/.-]+", name):
        yield Fact(Kind.CLAIM, f"{kind} '{name}'", line_of(given))
    elif not _CLAIMS.search(short(scope.value(given).child_by_field_name("function"))):
        yield Fact(Kind.COMPUTED, kind, line_of(given))


def short(node: Node | None, limit: int = 200) -> str:
    """Return the text of a node, unless it is long: in a chain of calls, copying would take quadratic time."""
    if node is None or node.end_byte - node.start_byte > limit:
        return ""
    return text_of(node)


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
        """Return the function behind an alias, `promisify(f)`, or a compiler's `(0, module.f)`."""
        for _ in range(4):
            behind = self.value(node)
            if behind.type == "call_expression" and short(behind.child_by_field_name("function")).endswith("promisify"):
                behind = behind.child_by_field_name("arguments") or behind
            elif behind.type not in ("parenthesized_expression", "sequence_expression", "arguments"):
                is_name = behind.type in ("identifier", "property_identifier", "member_expression")
                return behind if is_name else node
            node = behind.named_children[-1] if behind.named_children else behind
        return node

    def member(self, node: Node, key: str) -> Node | None:
        """Return the value of a key, if the node is an object that spells it out."""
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
        """Return the texts that an expression spells out, one an argument. What is computed is left out."""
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
        """Return an argument's code, with that of the constants that feed it."""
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
