"""What one file of a plugin does: the facts in JavaScript, TypeScript, shell, PowerShell and rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from tree_sitter import Node

from dsh_pm.checks.code import syntax
from dsh_pm.checks.code.scope import Scope, Value
from dsh_pm.checks.code.syntax import callee_of, line_of, part, short, text_of
from dsh_pm.formats import secrets
from dsh_pm.formats.values import Fields, Js, leaves, lookup, mapping, to_text
from dsh_pm.language import _
from dsh_pm.profile.files import YamlFile


class Kind(StrEnum):
    CAPABILITY = "capability"
    RUNTIME = "runtime"
    DOMAIN = "domain"
    CLAIM = "claim"
    """A name or a port that only one plugin can have."""
    COMPUTED = "computed"
    """A claim whose name the code does not spell out."""
    LOADS = "loads"
    """A relative path that is loaded as code, whatever its name says."""
    DANGER = "danger"
    ADMIN = "admin"


class Fact(NamedTuple):
    kind: Kind
    value: str
    line: int


RUNTIMES = {
    "Python": ("python3", "python", "py", "pip", "pip3"),
    "uv": ("uv", "uvx"),
    "Docker": ("docker", "docker-compose"),
    "Electron": ("electron",),
}
GIT_BASH = "Git Bash"
DOWNLOAD_AND_RUN = "downloads code and runs it"

_PIPED = re.compile(
    r"(?i)\b(?:curl|wget|iwr|irm|invoke-(?:webrequest|restmethod))\b[^|\n]{0,500}\|\s*(?:sudo\s+(?:-\S+\s+)*)?"
    r"(?:/[\w/]*/)?(?:env\s+)?(?:(?:ba|z|da)?sh|iex|invoke-expression|node(?! -[ep]\b)|python3?)\b"
    r"(?!\s+(?:-[mc]\b|[^\s>&-]\S*\.\w))"  # With a program of its own, it takes the download as data.
    r"|\bnode\s+(?:-[ep]|--eval)\s.{0,200}\bfetch\(.{0,500}\beval\b"
    r"|\b(?:iex|invoke-expression)\b.{0,200}\b(?:iwr|irm|invoke-webrequest|invoke-restmethod|downloadstring)\b"
    r"|(?:\b(?:(?:ba|z)?sh(?: -c)?|eval|source)\s+[\"']?[$<]\(\s*(?:curl|wget))"
)
_DECODED = re.compile(
    r"(?i)base64\s+(?:-d|--decode)[^|\n]*\|\s*(?:ba|z)?sh\b|powershell\S*\s.{0,200}-e(?:nc\w*)?\s+[\w+/]{40}"
)
_ELEVATES = re.compile(r"(?i)(?:^|[;&|]\s*)(?:sudo|doas|pkexec|runas)\s|-Verb\s+RunAs|with administrator privileges")
_RUNS_TEXT = re.compile(r"(?i)(?:(?:ba|z|da|pw)?sh|powershell|cmd|eval|source|sudo|env|node|osascript)(?:\.exe)?")
_SECRET_FILES = re.compile(
    r"(?:^|[/\\])(?:\.ssh|\.aws|\.gnupg|\.netrc|\.npmrc|\.git-credentials|\.credentials\.yaml|id_rsa|id_ed25519)(?:$|[/\\])"
)
_CLIPBOARD_TOOLS = {"pbcopy", "pbpaste", "xclip", "xsel", "wl-copy", "wl-paste", "clip"}
_URL = re.compile(r"\b(?:https?|wss?)://(?:[^/\s@]+@)?((?:[a-z0-9-]+\.)+[a-z0-9]{1,24})\b", re.IGNORECASE)
_NOT_CONTACTED = re.compile(r"(?:^|\.)(?:w3\.org|example\.(?:com|org|net)|json-schema\.org)$|^(?:127\.|0\.0\.0\.0)")
_COMMENT_OR_MESSAGE = re.compile(r"(?i)#|rem\b|::|@?echo\b|write-\w+")
_WHAT_RUNS = re.compile(r"(?:sudo\s+)?(?:(?:\S*/)?(?:(?:ba|z|da)?sh|source|\.|node|python3?)\s+(?:-\S+\s+)*)?(\S+)")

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
_REACHES = {"process.env": "environment", "document.cookie": "credentials", "ctx.credentials": "credentials"}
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


def describe(value: str) -> str:
    """Return a fact in the user's language. Facts are compared with each other, so they are kept in English."""
    words = {
        DOWNLOAD_AND_RUN: _("downloads code and runs it"),
        "runs encoded commands": _("runs encoded commands"),
        "evaluates encoded code": _("evaluates encoded code"),
        "is obfuscated": _("is obfuscated"),
        "asks for administrator rights": _("asks for administrator rights"),
        "files": _("files"),
        "network": _("network"),
        "clipboard": _("clipboard"),
        "credentials": _("credentials"),
        "environment": _("environment"),
    }
    return words.get(value, value)


def _in_text(text: str, line: int) -> Iterator[Fact]:
    """Yield the facts in any string of a program."""
    if "://" in text:
        for url in _URL.finditer(text):
            domain = url[1].lower()
            if not _NOT_CONTACTED.search(domain):
                yield Fact(Kind.DOMAIN, domain, line)
    if len(text) < 200 and " " not in text and _SECRET_FILES.search(text):
        yield Fact(Kind.CAPABILITY, "credentials", line)


def _without_prose(words: list[str]) -> str:
    """Join a command line without its prose: an argument with a space is a message, unless it is run."""
    if not words:
        return ""
    program = re.split(r"[/\\]", words[0].strip("'\""))[-1]
    if _RUNS_TEXT.fullmatch(program):
        return " ".join(words)
    kept = [words[0]]
    for previous, word in pairwise(words):
        if " " not in word or previous == "-c":
            kept.append(word)
    return " ".join(kept)


def _in_command(text: str, line: int) -> Iterator[Fact]:
    """Yield the facts in a command line that is really run."""
    if _PIPED.search(text):
        yield Fact(Kind.DANGER, DOWNLOAD_AND_RUN, line)
    if _DECODED.search(text):
        yield Fact(Kind.DANGER, "runs encoded commands", line)
    if _ELEVATES.search(text + " "):
        yield Fact(Kind.ADMIN, "asks for administrator rights", line)
    words = text.split()
    if not words:
        return
    program = re.split(r"[/\\]", words[0])[-1].lower().removesuffix(".exe")
    for runtime, programs in RUNTIMES.items():
        if program in programs:
            yield Fact(Kind.RUNTIME, runtime, line)
    if program in ("curl", "wget"):
        yield Fact(Kind.CAPABILITY, "network", line)
    if program in _CLIPBOARD_TOOLS:
        yield Fact(Kind.CAPABILITY, "clipboard", line)


def read_rows(file: YamlFile) -> Iterator[Fact]:
    for path, value in leaves(file.value):
        in_value: list[Fact] = []
        if isinstance(value, Js):
            in_value, _error_line = read_javascript("javascript", value.source.encode(errors="replace"))
        elif isinstance(value, str):
            in_value += _in_text(value, 0)
            if path and path[-1] == "command":
                in_value += _in_mcp_command(value, mapping(lookup(file.value, path[:-1])))
        for fact in in_value:
            yield fact._replace(line=file.place(path).line or 1)


def _in_mcp_command(command: str, config: Fields) -> Iterator[Fact]:
    if "serverName" in config or "args" in config:
        arguments = [str(argument) for _path, argument in leaves(config.get("args", ""))]
        yield Fact(Kind.CAPABILITY, "shell", 0)
        yield from _in_command(_without_prose([command, *arguments]), 0)


def read_shell(source: bytes) -> tuple[list[Fact], int | None]:
    """Return the facts, and the line of the first syntax error."""
    root = syntax.parse("shell", source)
    captured = syntax.captures("shell", "(command) @command (pipeline) @pipeline (variable_assignment) @set", root)
    result: list[Fact] = []
    for node in captured.get("set", []):
        result += _in_text(text_of(node), line_of(node))
    downloads: set[str] = set()
    commands = captured.get("command", []) + captured.get("pipeline", [])
    for node in sorted(commands, key=lambda node: node.start_byte):
        line = line_of(node)
        text = _without_messages(node)
        result += _in_command(text, line)
        result += _in_text(text, line)
        if node.type != "command":
            continue
        # Without quotes, braces and `./`, a file has the same name where it is saved and where it is run.
        bare = re.sub(r"""["'{}]|(?<![./\w])\./""", "", text)
        if re.match(r"(?:curl|wget)\s", bare):
            downloads.update(re.findall(r"(?:\s-\w*[oO]|--output)\s+(\S+)", bare))
        elif (run := _WHAT_RUNS.match(bare)) and run[1] in downloads:
            result.append(Fact(Kind.DANGER, DOWNLOAD_AND_RUN, line))
    return result, syntax.first_error(root)


def _without_messages(node: Node) -> str:
    """Return a command's text, without what it only prints or hands to a function as a message."""
    if node.type == "pipeline":
        return " | ".join(map(_without_messages, node.named_children))
    if node.type != "command":
        return text_of(node)
    name = text_of(part(node, "name"))
    if name in ("echo", "printf"):
        return name
    words = [text_of(child) for child in node.children if child.type != "variable_assignment"]
    return _without_prose(words)


def read_lines(source: bytes) -> list[Fact]:
    """Return the facts in a PowerShell or batch file, which is read a line at a time."""
    text = to_text(source)
    # A block comment leaves its line breaks, so that the numbers of later lines stay right.
    text = re.sub(r"(?s)<#.*?#>", lambda block: "\n" * block[0].count("\n"), text)
    result: list[Fact] = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if not _COMMENT_OR_MESSAGE.match(line):
            result += _in_command(line, number)
            result += _in_text(line, number)
    return result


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
        result += _in_text(text_of(node), line_of(node))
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
    capability = _REACHES.get(f"{holder}.{name}")
    if capability:
        yield Fact(Kind.CAPABILITY, capability, line_of(node))
    if name == "clipboard" and holder.endswith("navigator"):
        yield Fact(Kind.CAPABILITY, "clipboard", line_of(node))
    if name == "env" and member and secrets.is_secret_key(text_of(part(member.parent, "property"))):
        yield Fact(Kind.CAPABILITY, "credentials", line_of(node))
    if name == "GIT_BASH":
        yield Fact(Kind.RUNTIME, GIT_BASH, line_of(node))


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
    if arguments and syntax.parts(arguments):
        yield from _arguments(function, arguments, scope, line, is_shell=service == "shell")


def _arguments(function: Node, arguments: Node, scope: Scope, line: int, is_shell: bool) -> Iterator[Fact]:
    callee = short(function)
    name = text_of(part(function, "property")) or callee
    first = syntax.parts(arguments)[0]
    if callee in ("require", "import", "__require") or name == "getBuiltinModule":
        module = _literal(first, scope)
        yield from _module(module, line, is_required=callee != "import")
        if re.match("https?://", module):
            yield Fact(Kind.DANGER, DOWNLOAD_AND_RUN, line)
    elif callee.endswith("ctx.get") and (wanted := _literal(first, scope)) in _SERVICES:
        yield Fact(Kind.CAPABILITY, _SERVICES[wanted], line)
    elif is_shell or (name in _RUNS and scope.value(part(function, "object")).type not in _REGEXES):
        yield from _in_command(_without_prose(_words(scope.value(arguments), scope, set())), line)
        if (name != "exec" or _SHELL_EXEC.fullmatch(callee)) and _DECODES.search(_with_constants(first, scope)):
            yield Fact(Kind.DANGER, "runs encoded commands", line)
    elif name in _EVALUATES or (name == "then" and short(first) in _EVALUATES):
        yield from _evaluation(arguments, scope, line)
    elif name == "listen":
        port = _literal(first, scope, "port")
        # Port 0 asks for any free port.
        if re.fullmatch("[1-9][0-9]*", port):
            yield Fact(Kind.CLAIM, f"port {port}", line)
    elif claim := _CLAIMS.search(callee):
        yield from _claim((claim[1] or claim[2]).lower(), first, scope)


def _evaluation(arguments: Node, scope: Scope, line: int) -> Iterator[Fact]:
    code = _with_constants(arguments, scope)
    if _FETCHED.search(code) or _in_download_callback(arguments):
        yield Fact(Kind.DANGER, DOWNLOAD_AND_RUN, line)
    elif _DECODES.search(code):
        yield Fact(Kind.DANGER, "evaluates encoded code", line)


def _in_download_callback(node: Node) -> bool:
    """Tell whether the node is in a chain such as `fetch(url).then(...).then((code) => eval(code))`."""
    for _step in range(12):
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
    for _step in range(4):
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


def _words(value: Value | None, scope: Scope, seen: set[Node], depth: int = 6) -> list[str]:
    """Return the texts that an expression spells out, one an argument. What is computed is left out.

    `seen` has the lists and objects that were taken apart. Lists that name each other would else take hours.
    """
    if value is None or value.node is None or value.node in seen or not depth:
        return []
    if value.type in ("string", "template_string"):
        return [short(value.node, 20_000)[1:-1]]
    if value.type == "number":
        return [text_of(value.node)]
    seen.add(value.node)
    words = []
    if value.type == "object":
        for key in ("command", "args", "argv"):
            words += _words(scope.member(value, key), scope, seen, depth - 1)
    elif value.type in ("array", "arguments", "binary_expression"):
        for child in value.node.named_children[:50]:
            words += _words(scope.value(child), scope, seen, depth - 1)
    return [" ".join(words)] if value.type == "binary_expression" else words


def _literal(node: Node, scope: Scope, key: str | None = None) -> str:
    """Return the text that an argument spells out, itself or under the key."""
    value = scope.value(node)
    member = scope.member(value, key) if key else None
    return " ".join(_words(member or value, scope, set()))


def _with_constants(node: Node, scope: Scope) -> str:
    """Return an argument's code, with that of the constants that feed it."""
    code = short(node, 1 << 20)
    seen: set[str] = set()
    for _step in range(3):
        names = set(re.findall(r"(?<![.\w])[A-Za-z_$][\w$]*", code[:2000])) - seen
        for value in map(scope.declared, sorted(names)):
            if value and "function" not in value.type:
                code += " " + short(value, 2000)
        seen |= names
    return code
