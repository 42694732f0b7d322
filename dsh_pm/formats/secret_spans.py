"""Where secrets stand in text. Each search goes on from the end of the last value, so the time is linear."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache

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
    return merged(_without_placeholders(text, _labelled(text, kind)) + shaped(text))


def shaped(text: str) -> list[Span]:
    """Find the logins in URLs, and the tokens of well-known shapes."""
    lowered = _lower(text)
    spans = []
    for key, pattern in _SHAPES.items():
        if key in lowered:
            for match in _regex(pattern).finditer(lowered):
                spans.append(match.span(1))
    return _without_placeholders(text, spans)


def _lower(text: str) -> str:
    """Lower the case and keep all positions. İ is the only letter whose lower case is longer."""
    return text.replace("İ", "i").lower()


def _without_placeholders(text: str, spans: Iterable[Span]) -> list[Span]:
    return [span for span in spans if not _regex(_NOT_A_SECRET).fullmatch(text, *span)]


def shifted(spans: Iterable[Span], offset: int) -> list[Span]:
    """Turn the spans in a part of a text, which starts at `offset`, into spans in the whole text."""
    return [(offset + start, offset + end) for start, end in spans]


def is_path(text: str) -> bool:
    """Say whether the text is a path. Base64 may start with a slash too, and then has long runs of mixed letters."""
    is_shaped = _regex(r"(?:~|\.{0,2}|[A-Za-z]:)[/\\][^+=\n]*").fullmatch(text)
    return bool(is_shaped) and all(len(word) < 20 or word.isalpha() for word in re.findall("[A-Za-z0-9]+", text))


def has_token(text: str) -> bool:
    """Say whether a part of the text is neither a word, a small number nor a version."""
    return not all(_regex(_PLAIN_WORD).fullmatch(word) for word in re.findall("[A-Za-z0-9]+", text))


def is_harmless(name: str, value: str) -> bool:
    """Say whether the value of a variable, a header or a URL's parameter is plainly no secret."""
    if _regex(_HARMLESS_VALUE).fullmatch(value) or is_path(value):
        return True
    return bool(_regex(_HARMLESS_NAME).search(name)) and not re.search(r"://|[A-Za-z0-9]{20}", value)


def in_setting(name: str, value: str) -> list[Span]:
    """Find the secret parts of a variable or a header of an MCP server. Their names are too many to guess."""
    text = _without_references(value)
    if is_harmless(name, text.replace("\0", "")):
        return []
    if re.fullmatch(r"https?://\S+", text):
        return in_argument(value)
    return _between_references(text, [(0, len(text))])


def in_argument(value: str) -> list[Span]:
    """Find the secret parts of an MCP server's URL, or of a word of its command."""
    text = _without_references(value)
    spans = []
    for url in _regex(_URL).finditer(text):
        for label in _regex(r"(?=[a-z]*[0-9])[a-z0-9]{20,}(?=\.)").finditer(text, *url.span("host")):
            spans.append(label.span())
        for segment in _regex("[^/]+").finditer(text, *url.span("path")):
            if has_token(segment[0]):
                spans.append(segment.span())
        for parameter in _regex(r"[?&#](?:([\w.\[\]-]*)=(?!=|$))?([^&#]*)").finditer(text, *url.span("query")):
            if not is_harmless(parameter[1] or "", parameter[2]):
                spans.append(parameter.span(2))
    for assignment in _regex(_ASSIGNMENT).finditer(text):
        group = "whole" if assignment["name"] else "word"
        name = assignment["name"] or assignment["inner_name"]
        spans += shifted(in_setting(name, assignment[group]), assignment.start(group))
    spans += _in_json_fields(text)
    token = _regex(_BARE_TOKEN).fullmatch(text)
    if token and not token[1].isalpha() and re.search("[A-Za-z0-9]{16}", token[1]):
        spans.append(token.span(1))
    return _between_references(text, spans)


def _in_json_fields(text: str) -> Iterator[Span]:
    for field in _regex(_JSON_FIELD).finditer(text):
        if has_token(field["value"]):
            yield from shifted(in_setting(field["name"], field["value"]), field.start("value"))


def in_unparsed_servers(text: str) -> Iterator[Span]:
    """Find the secrets of MCP servers in YAML that cannot be parsed, or that is commented out."""
    if "serverName" not in text:
        return
    for settings in _regex(r"""\b(?:env|headers)["']?: *\{([^}]*)""").finditer(text):
        yield settings.span(1)
    yield from below_keys(text, "env|headers")
    for word in _regex(r"""[^\s"',\[\]]+""").finditer(text):
        yield from shifted(in_argument(word[0]), word.start())


def _without_references(text: str) -> str:
    """Put as many NULs in the place of each reference to a variable, so that positions stay."""
    return _regex(_REFERENCE).sub(lambda reference: "\0" * len(reference[0]), text)


def _between_references(text: str, spans: Iterable[Span]) -> list[Span]:
    parts = []
    for span in spans:
        for part in _regex("[^\0]+").finditer(text, *span):
            if not re.fullmatch(r"\W*|(?i:bearer|basic|token) ", part[0]):
                parts.append(part.span())
    return parts


def merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, with those that overlap joined."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            last_start, last_end = result.pop()
            result.append((last_start, max(end, last_end)))
        else:
            result.append((start, end))
    return result


def below_keys(text: str, keys: str = f"{WORD}|{VAGUE_WORD}") -> Iterator[Span]:
    """Find the lines that are indented under a secret key, in YAML that cannot be parsed."""
    label = _regex(rf"(?i)[\s#-]*+['\"]?[\w.-]{{0,80}}(?:{keys})['\"]?[ \t]*+:(?!\S)")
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


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    """Compile a pattern at its first use, which most commands never come to."""
    return re.compile(pattern)


def _next_label(text: str, lowered: str, at: int) -> re.Match[str] | None:
    while part := _MAY_HOLD_ONE.search(lowered, at):
        for start in range(max(at, part.start() - _LONGEST_PREFIX), part.start() + 1):
            label = _regex(_LABEL).match(text, start)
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
        if not label["vague"] or label["assigned"] or _regex(OPAQUE).search(text, start, end):
            yield start, end
            at = end
        elif end - start > 200:
            at = end  # To search a long value again for each label in it would take quadratic time.


def _enclosed(text: str, at: int) -> Span | None:
    """Find what is between quotes, or a whole list or mapping."""
    if _regex(r"''[^\s,\]}']").match(text, at):  # Quoted inside YAML's single quotes.
        end = text.find("''", at + 2)
        if end < 0:
            end = len(text)
        return at + 2, end
    opening = _regex(_QUOTE).match(text, at)
    if opening:
        return opening.end(), _closing_quote(text, opening)
    if not text.startswith(("[", "{"), at):
        return None
    depth = 0
    position = at
    while mark := _regex(rf"[\[\]{{}}]|(?<![\w\\]){_QUOTE}").search(text, position):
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
    for match in _regex(rf"(?<!\\)(\\*+)({quote}++)").finditer(text, opening.end()):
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
    if label["vague"] and not label["assigned"] and not _regex(r"[^\s'\",]{8}").match(text, label.end()):
        return label.end()
    value = _regex(_bare_value_pattern(label, before, kind)).match(text, label.end())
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
