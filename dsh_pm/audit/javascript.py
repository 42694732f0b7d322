"""Facts from JavaScript and TypeScript."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

from dsh_pm.audit import facts
from dsh_pm.audit.facts import Fact, Kind
from dsh_pm.checks.code import syntax
from dsh_pm.checks.code.scope import Scope, Value
from dsh_pm.checks.code.syntax import callee_of, line_of, part, short, text_of
from dsh_pm.formats import secrets

_QUERY = """
[(import_statement source: (string) @module) (export_statement source: (string) @module)]
[(call_expression) (new_expression)] @call
(string_fragment) @text
(member_expression property: (property_identifier) @reach
  (#any-of? @reach "env" "clipboard" "credentials" "cookie" "GIT_BASH"))
[(variable_declarator name: (object_pattern)) (import_statement)] @unpacking
(variable_declarator name: (identifier) value: (_)) @constant
(import_specifier alias: (identifier)) @import
(pair_pattern value: (identifier)) @pattern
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
_REGEXES = ("regex", "new_expression")
_EVALUATES = {"eval", "Function", "runInThisContext", "runInNewContext", "runInContext", "Script"}
_CONNECTS = {"fetch", "WebSocket", "XMLHttpRequest", "EventSource", "sendBeacon"}
_FETCHED = re.compile(r"\bfetch\s*\(|\b(?:https?|axios|got)\s*\.\s*get\s*\(|\bresponseText\b")
_DECODES = re.compile(r"""\batob\s*\(|\bfrom\s*\([^)]*["'](?:base64|hex)["']|\bfromCharCode\b|(?:\\x[0-9a-f]{2}){12}""")
_CLAIMS = re.compile(
    r"\b(tool|command|skill)s?\b[?.]*(?:register|add|define)$|\b(?:define|register)(Tool|Command|Skill)$"
)
_NAME_AND_VALUE = {"constant": ("name", "value"), "import": ("alias", "name"), "pattern": ("value", "key")}


def read_javascript(language: str, source: bytes) -> tuple[list[Fact], int | None]:
    """Return the facts, and the line of the first syntax error."""
    root = syntax.parse(language, source)
    captured = syntax.captures(language, _QUERY, root)
    # Blocks are not told apart: the whole file is one scope.
    scope = Scope(language)
    for kind, (name, value) in _NAME_AND_VALUE.items():
        for node in sorted(captured.get(kind, []), key=lambda node: node.start_byte):
            scope.declare(text_of(part(node, name)), part(node, value))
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
    mangled = [scope.declared(name) for name in scope.values if re.fullmatch("_0x[0-9a-f]{4,}", name)]
    if len(mangled) >= 3:
        result.append(Fact(Kind.DANGER, "is obfuscated", min(map(line_of, filter(None, mangled)))))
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
    holder = short(part(member, "object"))
    is_clipboard = name == "clipboard" and holder.endswith("navigator")
    if is_clipboard or f"{holder}.{name}" in ("process.env", "document.cookie", "ctx.credentials"):
        yield Fact(Kind.CAPABILITY, _REACHES[name], line_of(node))
    if name == "env" and member and secrets.is_secret_key(text_of(part(member.parent, "property"))):
        yield Fact(Kind.CAPABILITY, "credentials", line_of(node))
    if name == "GIT_BASH":
        yield Fact(Kind.RUNTIME, facts.GIT_BASH, line_of(node))


def _call(node: Node, scope: Scope) -> Iterator[Fact]:
    function = _function(part(node, "function") or part(node, "constructor") or node, scope)
    line = line_of(node)
    on_context = re.match(r"(?:this\.)?ctx\.(\w+)\.", short(function))
    service = _SERVICES.get(on_context[1]) if on_context else None
    if text_of(part(function, "property")) in _CONNECTS or short(function) in _CONNECTS:
        yield Fact(Kind.CAPABILITY, "network", line)
    if service:
        yield Fact(Kind.CAPABILITY, service, line)
    arguments = part(node, "arguments")
    if arguments and arguments.named_child_count:
        yield from _arguments(function, arguments, scope, line, is_shell=service == "shell")


def _arguments(function: Node, arguments: Node, scope: Scope, line: int, is_shell: bool) -> Iterator[Fact]:
    callee = short(function)
    name = text_of(part(function, "property")) or callee
    first = arguments.named_children[0]
    if callee in ("require", "import", "__require") or name == "getBuiltinModule":
        module = _literal(first, scope)
        yield from _module(module, line, is_required=callee != "import")
        if re.match("https?://", module):
            yield Fact(Kind.DANGER, facts.DOWNLOAD_AND_RUN, line)
    elif callee.endswith("ctx.get") and (wanted := _literal(first, scope)) in _SERVICES:
        yield Fact(Kind.CAPABILITY, _SERVICES[wanted], line)
    elif is_shell or (name in _RUNS and scope.value(part(function, "object")).type not in _REGEXES):
        yield from facts.in_arguments(_words(scope.value(arguments), scope), line)
        if (name != "exec" or _SHELL_EXEC.fullmatch(callee)) and _DECODES.search(_with_constants(first, scope)):
            yield Fact(Kind.DANGER, "runs encoded commands", line)
    elif name in _EVALUATES or (name == "then" and short(first) in _EVALUATES):
        yield from _evaluation(arguments, scope, line)
    elif name == "listen":
        port = _literal(first, scope, "port")
        # Port 0 asks for any free port.
        if port.isdigit() and int(port) != 0:
            yield Fact(Kind.CLAIM, f"port {port}", line)
    elif claim := _CLAIMS.search(callee):
        yield from _claim((claim[1] or claim[2]).lower(), first, scope)


def _evaluation(arguments: Node, scope: Scope, line: int) -> Iterator[Fact]:
    code = _with_constants(arguments, scope)
    if _FETCHED.search(code) or _in_download_callback(arguments):
        yield Fact(Kind.DANGER, facts.DOWNLOAD_AND_RUN, line)
    elif _DECODES.search(code):
        yield Fact(Kind.DANGER, "evaluates encoded code", line)


def _in_download_callback(node: Node) -> bool:
    """Tell whether the node is in a chain such as `fetch(url).then(...).then((code) => eval(code))`."""
    for _ in range(12):
        node = node.parent or node
        if _FETCHED.search(short(part(node, "function"), 1000) + "("):
            return True
    return False


def _claim(kind: str, given: Node, scope: Scope) -> Iterator[Fact]:
    name = _literal(given, scope, "name")
    if re.fullmatch(r"[\w:/.-]+", name):
        yield Fact(Kind.CLAIM, f"{kind} '{name}'", line_of(given))
    elif not _CLAIMS.search(callee_of(scope.value(given).node)):
        yield Fact(Kind.COMPUTED, kind, line_of(given))


def _function(node: Node, scope: Scope) -> Node:
    """Return the function behind an alias, `promisify(f)`, or a compiler's `(0, module.f)`."""
    for _ in range(4):
        behind = scope.value(node).node or node
        if callee_of(behind).endswith("promisify"):
            node = syntax.argument(behind, 0) or behind
        elif behind.type == "sequence_expression":
            node = behind.named_children[-1]
        elif behind.type in ("identifier", "property_identifier", "member_expression"):
            return behind
        else:
            break
    return syntax.unwrapped(node) or node


def _words(value: Value | None, scope: Scope, depth: int = 6) -> list[str]:
    """Return the texts that an expression spells out, one an argument. What is computed is left out."""
    if value is None or value.node is None or not depth:
        return []
    if value.type in ("string", "template_string"):
        return [short(value.node, 20_000)[1:-1]]
    if value.type == "number":
        return [text_of(value.node)]
    words = []
    if value.type == "object":
        for key in ("command", "args", "argv"):
            words += _words(scope.member(value, key), scope, depth - 1)
    elif value.type in ("array", "arguments", "binary_expression"):
        for child in value.node.named_children[:50]:
            words += _words(scope.value(child), scope, depth - 1)
    return [" ".join(words)] if value.type == "binary_expression" else words


def _literal(node: Node, scope: Scope, key: str | None = None) -> str:
    """Return the text that an argument spells out, itself or under the key."""
    value = scope.value(node)
    member = scope.member(value, key) if key else None
    return " ".join(_words(member or value, scope))


def _with_constants(node: Node, scope: Scope) -> str:
    """Return an argument's code, with that of the constants that feed it."""
    code = short(node, 1 << 20)
    seen: set[str] = set()
    for _ in range(3):
        names = set(re.findall(r"(?<![.\w])[A-Za-z_$][\w$]*", code[:2000])) - seen
        for value in map(scope.declared, sorted(names)):
            if value and "function" not in value.type:
                code += " " + short(value, 2000)
        seen |= names
    return code
