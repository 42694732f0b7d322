"""Where secrets stand in text. Each search goes on from the end of the last value, so the time is linear."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from enum import Enum

from dsh_pm.formats.values import KeyPath, Value

Span = tuple[int, int]

WORD = (
    r"(?:(?:api|access|secret|private|app|auth|license|signing|encryption|account|master|send|sub\w{0,12})[-_ ]?keys?"
    r"|(?:access|api|auth|bot|refresh)[-_]?tokens|(?<![\w-])tokens|token|secrets?|passw(?:or)?ds?|passphrase"
    r"|credentials?|authorization|cookies?|webhook(?:[-_]?url)?|密钥|密码|令牌)(?:[-_]?(?:value|hash|[0-9]{1,3}))?"
)
VAGUE_WORD = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))(?:keys?|pass|pwd|pat|auth|dsn)"
"""These also name harmless things, such as a key on the keyboard, so their value must look like a secret."""
OPAQUE = r"[^\s'\",]{8,}"

_QUOTE = r"""\\{0,15}["'`]"""
_LABEL = (
    rf"(?i)(?:{WORD}|(?P<vague>{VAGUE_WORD}))(?:"
    rf"(?P<pair>(?:{_QUOTE})?[\s,]++(?:{_QUOTE})?value(?:{_QUOTE})?:[ \t]*+)"
    rf"|(?:{_QUOTE})?(?:(?P<assigned>[=＝](?![=>\s]))|(?P<colon>[ \t]*+[:：=](?![=>])(?:\s*+(?=[\[{{\"'])|[ \t]*+)))"
    rf"|(?P<listed>(?:{_QUOTE})?(?:,\s*+|[ \t]*+(?:#[^\n]{{0,200}})?\r?\n\s*+- ++))"
    r"|(?P<spaced>(?:\s|\\\r?\n)++))"
)
_FLAG_END = r"(?<![\w-])--?(?:\w[\w.-]*)?\Z"
_LINE_START = r"""(?:\A|\n)[ \t#]*+(?:- +['"]?)*[\w.-]*\Z"""
_REST_OF_LINE = r"[^\r\n]*"
_SHAPES = {
    "://": r"://(?!git@)([^/\s'\"]+|[^/\s:'\"]+:(?![0-9]+/)[^\s@'\"]{1,256})(?=@)",
    "sig": r"[?&](?:x-[a-z]{1,8}-)?sig(?:nature)?=([\w%+/=~-]{8,})",  # Whoever has a signed link can use it.
    "bearer ": r"bearer ([\w.~+/=-]{8,})",
    "-u": r"(?<!\S)(?:-u|--user)[ =]['\"]?[^\s:]{1,256}:(?![0-9]+\s)([^\s'\"]+)",
    **{
        start: rf"({start}(?<![\w$]{start})[\w-]{{16,}})"
        for start in ("sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "xoxa-", "xoxb-", "xoxp-")
    },
}
"""Secrets that need no name, in lower case. Each pattern is tried only on a text that holds its key."""
_MAY_HOLD_ONE = re.compile(r"key|token|secret|pass|pwd|pat|auth|dsn|credential|cookie|webhook|密|令")
"""A quick search for a part of each name. A name starts at most `_LONGEST_PREFIX` characters before it."""
_LONGEST_PREFIX = 16
_NOT_A_SECRET = r"(?:VALUE(?:[.,]|[。，]\S*)?|true|false|null|\*\*\*|--[a-z-]+|\$[A-Z_]+|(?:Bearer )?\$+\{[\w:.|]+\}?|process\.env\.\w+|[|>][-+]?|\s*)"

_PLAIN_WORD = (
    r"(?![A-Za-z]*[b-df-hj-np-tv-xz]{6})[A-Za-z]?[a-z]{0,13}"  # Random letters mostly have a run of consonants.
    r"|[A-Z]{1,5}|v?[0-9]{1,5}|v[0-9](?:alpha|beta)[0-9]?|[a-z]{1,5}[0-9]"
)
_HARMLESS_VALUE = (
    r"(?i)|[0-9]{1,5}|true|false|yes|no|on|off|none|null|auto|debug|info|warn|warning|error|production|development"
    r"|localhost|127\.0\.0\.1|utf-?8|\*\*\*|<[\w -]+>"
)
_HARMLESS_NAME = (
    r"(?i)(?:\A|[_-])(?:level|env|mode|model|region|host|port|lang|language|locale|tz|timezone|encoding|format|version"
    r"|timeout|ms|transport|tools|toolsets|features|accept|content-type|user-agent|(?:python|node_)?path|dir|file)\Z"
)
_REFERENCE = r"""\$\{(?:(?:env:)?\w+(?:\|\w+)?|process\.env\.\w+(?: \?\? "")?)\}|\$[A-Z_]+\b"""
_URL = r"""://(?:[^\s/]*@)?(?P<host>[^\s/?#"'`]*)(?P<path>[^\s?#"'`]*)(?P<query>[^\s"'`]*)"""
_ASSIGNMENT = (
    r"\A(?:--env=|-e(?=[A-Z]))?(?P<name>[A-Za-z_]\w*)=(?P<whole>[\s\S]*)"
    r"""|(?<=\s)(?P<inner_name>[A-Z_][A-Z0-9_]*)=(?P<word>"[^"]*"|'[^']*'|\S*)"""
)
_JSON_FIELD = r'"(?P<name>[\w-]+)": *"(?P<value>[^"\s]{8,})"'
_BARE_TOKEN = r"(?:--?[\w-]+=)?((?!-)[\w+=-]{20,}|eyJ[\w.-]{20,})"


class Kind(Enum):
    """What a text is decides how far a value without quotes reaches."""

    MESSAGE = "message"
    """Sentences, in which a word after 'token:' is just a word."""
    VALUE = "value"
    """A string in a config, or a file of settings: the value may fill the line."""
    CODE = "code"
    """Only a literal can be a secret; `token = read()` is not."""


def find(text: str, kind: Kind) -> list[Span]:
    spans = _without_placeholders(text, _labelled(text, kind)) + shaped(text)
    if kind is Kind.VALUE and "\n" in text:
        spans += [*_below_keys(text, f"{WORD}|{VAGUE_WORD}"), *_in_unparsed_servers(text)]
    return spans


def shaped(text: str) -> list[Span]:
    """Find the logins in URLs, and the tokens of well-known shapes."""
    lowered = _lower(text)
    spans = []
    for key, pattern in _SHAPES.items():
        if key in lowered:
            for match in re.finditer(pattern, lowered):
                spans.append(match.span(1))
    return _without_placeholders(text, spans)


def _lower(text: str) -> str:
    """Lower the case and keep all positions. İ is the only letter whose lower case is longer."""
    return text.replace("İ", "i").lower()


def _without_placeholders(text: str, spans: Iterable[Span]) -> list[Span]:
    return [span for span in spans if not re.compile(_NOT_A_SECRET).fullmatch(text, *span)]


def is_path(text: str) -> bool:
    """Say whether the text is a path. Base64 may start with a slash too, and then has long runs of mixed letters."""
    is_shaped = re.fullmatch(r"(?:~|\.{0,2}|[A-Za-z]:)[/\\][^+=\n]*", text)
    return bool(is_shaped) and all(len(word) < 20 or word.isalpha() for word in re.findall("[A-Za-z0-9]+", text))


def has_token(text: str) -> bool:
    """Say whether a part of the text is neither a word, a small number nor a version."""
    return not all(re.fullmatch(_PLAIN_WORD, word) for word in re.findall("[A-Za-z0-9]+", text))


def is_harmless(name: str, value: str) -> bool:
    """Say whether the value of a variable, a header or a URL's parameter is plainly no secret."""
    if re.fullmatch(_HARMLESS_VALUE, value) or is_path(value):
        return True
    return bool(re.search(_HARMLESS_NAME, name)) and not re.search(r"://|[A-Za-z0-9]{20}", value)


def in_server(text: str, path: KeyPath, flag: Value, offset: int = 0) -> list[Span]:
    """Find the secret parts of the text at this path of an MCP server's config. `flag` is the argument before it.

    Here and below, `offset` is where the text starts in the one whose spans are wanted.
    """
    if path[0] in ("env", "headers"):
        return _in_setting(str(path[-1]), text, offset)
    if path[0] not in ("url", "command", "args"):
        return []
    header = re.match(r"(--header=)?([\w-]+): *", text)
    if header and (header[1] or flag in ("--header", "--headers", "-H")):
        return _in_setting(header[2], text[header.end() :], offset + header.end())
    login = re.match(r"[\w.@-]+:(?![/\\])", text)
    if login and flag in ("-u", "--user"):
        return _in_setting("", text[login.end() :], offset + login.end())
    return _in_argument(text, offset)


def _in_setting(name: str, value: str, offset: int) -> list[Span]:
    """Find the secret parts of a variable or a header. Their names are too many to guess."""
    text = _without_references(value)
    if is_harmless(name, text.replace("\0", "")):
        return []
    if re.fullmatch(r"https?://\S+", text):
        return _in_argument(value, offset)
    return _between_references(text, [(0, len(text))], offset)


def _in_argument(value: str, offset: int) -> list[Span]:
    """Find the secret parts of a URL, or of a word of a command."""
    text = _without_references(value)
    spans = list(_in_urls(text))
    for assignment in re.finditer(_ASSIGNMENT, text):
        group = "whole" if assignment["name"] else "word"
        name = assignment["name"] or assignment["inner_name"]
        spans += _in_setting(name, assignment[group], assignment.start(group))
    for field in re.finditer(_JSON_FIELD, text):
        if has_token(field["value"]):
            spans += _in_setting(field["name"], field["value"], field.start("value"))
    token = re.fullmatch(_BARE_TOKEN, text)
    if token and not token[1].isalpha() and re.search("[A-Za-z0-9]{16}", token[1]):
        spans.append(token.span(1))
    return _between_references(text, spans, offset)


def _in_urls(text: str) -> Iterator[Span]:
    for url in re.finditer(_URL, text):
        for label in re.compile(r"(?=[a-z]*[0-9])[a-z0-9]{20,}(?=\.)").finditer(text, *url.span("host")):
            yield label.span()
        for segment in re.compile("[^/]+").finditer(text, *url.span("path")):
            if has_token(segment[0]):
                yield segment.span()
        for parameter in re.compile(r"[?&#](?:([\w.\[\]-]*)=(?!=|$))?([^&#]*)").finditer(text, *url.span("query")):
            if not is_harmless(parameter[1] or "", parameter[2]):
                yield parameter.span(2)


def _in_unparsed_servers(text: str) -> Iterator[Span]:
    """Find the secrets of MCP servers in YAML that cannot be parsed, or that is commented out."""
    if "serverName" not in text:
        return
    for settings in re.finditer(r"""\b(?:env|headers)["']?: *\{([^}]*)""", text):
        yield settings.span(1)
    yield from _below_keys(text, "env|headers")
    for word in re.finditer(r"""[^\s"',\[\]]+""", text):
        yield from _in_argument(word[0], word.start())


def _without_references(text: str) -> str:
    """Put as many NULs in the place of each reference to a variable, so that positions stay."""
    return re.sub(_REFERENCE, lambda reference: "\0" * len(reference[0]), text)


def _between_references(text: str, spans: Iterable[Span], offset: int) -> list[Span]:
    parts = []
    for span in spans:
        for part in re.compile("[^\0]+").finditer(text, *span):
            if not re.fullmatch(r"\W*|(?i:bearer|basic|token) ", part[0]):
                parts.append((offset + part.start(), offset + part.end()))
    return parts


def _below_keys(text: str, keys: str) -> Iterator[Span]:
    """Find the lines that are indented under a secret key, in YAML that cannot be parsed."""
    label = re.compile(rf"(?i)[\s#-]*+['\"]?[\w.-]{{0,80}}(?:{keys})['\"]?[ \t]*+:(?!\S)")
    key_column = None
    start = 0
    for line in text.split("\n"):
        body = line.lstrip(" \t\r#")
        margin = line.removesuffix(body)
        column = len(margin.expandtabs())
        if body.startswith("- "):
            column += 1  # A list may stand in the column of its key.
        if body and key_column is not None and column > key_column:
            yield start + len(margin), start + len(line.rstrip())
        elif body and label.match(line):
            key_column = len(line) - len(line.lstrip(" \t#-"))
        elif body:
            key_column = None
        start += len(line) + 1


def _next_label(text: str, lowered: str, at: int) -> re.Match[str] | None:
    while part := _MAY_HOLD_ONE.search(lowered, at):
        for start in range(max(at, part.start() - _LONGEST_PREFIX), part.start() + 1):
            label = re.compile(_LABEL).match(text, start)
            if label:
                return label
        at = part.start() + 1
    return None


def _labelled(text: str, kind: Kind) -> Iterator[Span]:
    """Find the values that follow a secret's name, as a key or as a flag."""
    lowered = _lower(text)
    at = 0
    while label := _next_label(text, lowered, at):
        at = label.end()
        before = text[max(0, label.start() - 80) : label.start()]
        if (label["listed"] or label["spaced"]) and not re.search(_FLAG_END, before):
            continue
        start, end = _enclosed(text, at) or (at, _bare_end(text, label, before, kind))
        if not label["vague"] or label["assigned"] or re.compile(OPAQUE).search(text, start, end):
            yield start, end
            at = end
        elif end - start > 200:
            at = end  # To search a long value again for each label in it would take quadratic time.


def _enclosed(text: str, at: int) -> Span | None:
    """Find what is between quotes, or a whole list or mapping."""
    if re.compile(r"''[^\s,\]}']").match(text, at):  # Quoted inside YAML's single quotes.
        end = text.find("''", at + 2)
        if end < 0:
            end = len(text)
        return at + 2, end
    opening = re.compile(_QUOTE).match(text, at)
    if opening:
        return opening.end(), _closing_quote(text, opening)
    if not text.startswith(("[", "{"), at):
        return None
    depth = 0
    position = at
    while mark := re.compile(rf"[\[\]{{}}]|(?<![\w\\]){_QUOTE}").search(text, position):
        position = mark.end()
        if mark[0] in "[{":
            depth += 1
        elif mark[0] in "]}":
            depth -= 1
        else:
            position = _closing_quote(text, mark) + len(mark[0])
        if depth == 0:
            return at, position
    return at, len(text)


def _closing_quote(text: str, opening: re.Match[str]) -> int:
    """Find where a quoted text ends. JSON inside a string has backslashes before its quotes, more at each level."""
    escapes = len(opening[0]) - 1
    quote = opening[0][-1]
    for match in re.compile(rf"(?<!\\)(\\*+)({quote}++)").finditer(text, opening.end()):
        backslashes, quotes = match.groups()
        is_same_level = len(backslashes) % (2 * escapes + 2) == escapes
        if not is_same_level:
            if len(quotes) > 1 and not escapes:  # Only the first quote is escaped.
                return match.start(2) + 1
        elif quote != "'":
            return match.start(2) - escapes
        elif len(quotes) % 2:  # YAML doubles a single quote, so only an odd one ends the text.
            return match.end(2) - 1 - escapes
    return len(text)


def _bare_end(text: str, label: re.Match[str], before: str, kind: Kind) -> int:
    """Find where a value without quotes ends."""
    # A vague name is a secret's only if its first word looks like one.
    if label["vague"] and not label["assigned"] and not re.compile(r"[^\s'\",]{8}").match(text, label.end()):
        return label.end()
    value = re.compile(_bare_value_pattern(label, before, kind)).match(text, label.end())
    return value.end() if value else label.end()


def _bare_value_pattern(label: re.Match[str], before: str, kind: Kind) -> str:
    """Return the pattern of the value after this label. It is empty if what follows is no secret."""
    if kind is Kind.CODE:
        is_in_literal = not label["colon"] or re.search(r"""["'`][\w-]*\Z""", before)
        is_quoted_key = label[0].rstrip(": ").endswith(("'", '"'))
        if not is_in_literal or is_quoted_key or label["listed"]:
            return ""
        if label["colon"]:
            return r"""[^"'`\r\n]*"""
        return r"""[^\s"'`&]*"""
    if label["colon"] and kind is Kind.MESSAGE:
        is_header = re.search(r"\A[\w-]*\Z", before) and label[0].endswith(": ")
        return _REST_OF_LINE if is_header else ""
    starts_line = re.search(_LINE_START, before) and not label["spaced"]
    if label["colon"] or label["pair"] or label["listed"] or (starts_line and kind is Kind.VALUE):
        return _REST_OF_LINE
    is_in_query = re.search(r"[?&][\w.-]*\Z", before)
    if is_in_query:
        return r"""[^\s&"']*"""
    return r"""(?:[^\s"'\\]|\\.|["'](?![\s,\]}]|\Z))*+"""
