"""Keeping secrets out of what is printed.

All output is masked by `mask`, for a value, or by `replace_in_text`. Both tell a secret by its key, by its shape, by
its place in an MCP server, and by its value if the operation has learned that.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache, partial
from urllib.parse import quote, quote_plus

from dsh_pm.formats import secret_memory, secret_spans
from dsh_pm.formats.merge import Matcher
from dsh_pm.formats.secret_spans import OPAQUE, VAGUE_WORD, WORD, Kind, Span
from dsh_pm.formats.values import Fields, Js, KeyPath, Splice, TextError, Value, leaves, lookup, spliced, to_text
from dsh_pm.formats.yaml_document import Document, Node
from dsh_pm.formats.yaml_render import inline, plain

MASK = "***"

_JS_WITHOUT_A_SECRET = (
    r"""\b(?:process|ctx|globalThis)(?:\??\.\w+|\[['"]\w+['"]\])++|\.\w+\(\)"""
    r"|\b(?:Bearer|Basic|[Tt]oken|String|Number|undefined|null|true|false)\b"
)
_JS_LITERAL = r"""(?<!env\[)(["'`])((?:\\.|(?!\1)[^\\])*)\1|(?<=env\[)["']\w+["']"""
"""Only the literals of an expression can be secrets."""
_QUANTITY = r"(?i)max|min(?![a-z])|limit|count|budget|timeout|ttl|expir|size|(?<!pi)(?<!th)(?<!ss)[-_]?tokens$"
_VARIABLE = (
    r"(?!\w*_(?:FILE|PATH|DIR|UR[LI]|ENDPOINT|NAME|TYPE|HEADER|ENV|ID)$)"
    r"(?:[A-Z0-9]++_)*(?:(?:TOKEN|SECRET|PASSWORD|API_?KEY)_[A-Z0-9_]+|(?<=_)[AS]K)"
)
"""An environment variable may have the telling word anywhere in its name, as in API_KEY_PROD."""


class _Risk(IntEnum):
    """How likely the keys above a value make it a secret."""

    NONE = 0
    INSIDE_VAGUE = 1
    VAGUE = 2
    CERTAIN = 3


def is_secret_key(key: str | int, value: Value = "a-long-value") -> bool:
    risk = _risk_of(str(key))
    return risk is _Risk.CERTAIN or (risk is _Risk.VAGUE and _is_secret(value, risk, (key,)))


def replace_in_text(text: str) -> str:
    """Mask known secrets, logins in URLs, what follows a secret's name or flag, and tokens of well-known shapes."""
    return _replaced(text, _spans(text, Kind.MESSAGE, ""), lambda _secret: MASK)


def shortened(text: str, width: int) -> str:
    """Cut a long text. It is masked first, since a part of a secret could not be recognised later."""
    if len(text) > width:
        text = replace_in_text(text)
    if len(text) > width:
        text = f"{text[:width]} [...]"
    return text


def replace_in_file(text: str, replacement: Callable[[str], str], is_code: bool, name: str | None = "") -> str:
    """`name` is the file's. With None, the text may quote the value of any key."""
    return _replaced(text, _spans(text, Kind.CODE if is_code else Kind.VALUE, name), replacement)


def _spans(text: str, kind: Kind, key: str | None) -> list[Span]:
    return secret_spans.find(text, kind) + secret_memory.current().spans(text, key)


def _replaced(text: str, spans: list[Span], replacement: Callable[[str], Value]) -> str:
    """Spans that overlap are replaced as one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, last_end = joined.pop()
            end = max(end, last_end)
        joined.append((start, end))
    return spliced(text, [(start, end, str(replacement(text[start:end]))) for start, end in joined])


def last_key(path: KeyPath) -> str:
    """Return the key that a value stands under, also as an item of a list."""
    for step in reversed(path):
        if isinstance(step, str):
            return secret_memory.key_word(step)
    return ""


def is_code_file(name: str) -> bool:
    return name.endswith(("js", ".ts", ".py"))


def replace(value: Value, replacement: Callable[[KeyPath, Value], Value], path: KeyPath = ()) -> Value:
    """Return a copy in which `replacement` gave every secret: a whole value, or a part of a string.

    `path` leads to the value.
    """

    def copy(value: Value, path: KeyPath, risk: _Risk, server: int | None, before: Value = None) -> Value:
        """`server` is the length of the path to the MCP server that the value is in. `before` is the item before it."""
        if isinstance(value, dict):
            if "serverName" in value or ("transport" in value and value.keys() & {"url", "command"}):
                server = len(path)
            fields = {}
            for key, item in value.items():
                fields[key] = copy(item, (*path, key), _risk_in_mapping(value, key, risk), server)
            return fields
        if isinstance(value, list):
            items = []
            for index, item in enumerate(value):
                before = value[index - 1] if index else None
                items.append(copy(item, (*path, index), _risk_in_list(value, before, item, risk), server, before))
            return items
        if risk and _is_secret(value, risk, path):
            return replacement(path, value)
        in_server = () if server is None else path[server:]
        return _replace_parts(value, partial(replacement, path), last_key(path), in_server, before)

    risks = [_risk_of(str(step)) for step in path]
    return copy(value, path, max(risks, default=_Risk.NONE), None)


def _replace_parts(
    value: Value, replacement: Callable[[Value], Value], key: str, in_server: KeyPath, flag: Value
) -> Value:
    if isinstance(value, Js):
        spans = _spans(value.source, Kind.CODE, key)
        if in_server:
            for literal in re.finditer(_JS_LITERAL, value.source):
                spans += secret_spans.in_server(literal[2] or "", in_server, flag, literal.start(2))
        return Js(_replaced(value.source, spans, replacement))
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        return value
    spans = _spans(str(value), Kind.VALUE, key)
    if in_server:
        spans += secret_spans.in_server(str(value), in_server, flag)
    if isinstance(value, str):
        return _replaced(value, spans, replacement)
    # A number is a secret only as a whole.
    return replacement(value) if (0, len(str(value))) in spans else value


def mask(value: Value) -> Value:
    return mask_at((), value)


def mask_at(path: KeyPath, value: Value) -> Value:
    """Mask a value that was taken from this path of a config."""
    return replace(plain(value), lambda _path, _secret: MASK, path)


def hide(text: str, value: Value) -> str:
    """Mask the secrets of a value, and all known ones, wherever another program's output repeats them."""
    memory = secret_memory.Memory()
    for secret in secrets_in(value):
        written = secret.source.strip("'\"`") if isinstance(secret, Js) else str(secret)
        for line in written.splitlines():
            word = re.sub("(?i)^(?:bearer|basic|token) ", "", line.strip())
            memory.learn(word, secret_memory.Secret("", secret_memory.is_unique(word)))
    known = secret_memory.current()
    for plain_text, candidates in [*memory.values.items(), *known.values.items()]:
        for spelling in _escaped_forms(plain_text):
            for candidate in list(candidates):
                memory.learn(spelling, candidate)
    spans = memory.spans(text, key=None) + known.spans(text, key=None)
    return _replaced(text, spans, _blanked)


def _escaped_forms(secret: str) -> set[str]:
    """Return the other ways in which JavaScript writes a secret: in a URL, in a form and in JSON."""
    in_url = quote(secret, safe="!*'()", errors="replace")
    in_form = quote_plus(secret, safe="*", errors="replace").replace("~", "%7E")
    in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
    return {in_url, in_form, in_json} - {secret}


def hide_all(text: str, words: Iterable[str]) -> str:
    """Mask these words wherever they stand."""
    lines = set()
    for word in words:
        lines.update(word.splitlines())
    # The longest goes first, since it may hold a shorter one.
    for line in sorted(lines, key=len, reverse=True):
        if len(line.strip()) >= secret_memory.SHORTEST_TO_SEARCH_FOR:
            text = text.replace(line, MASK)
    return text


def mask_lines(name: str, text: str) -> list[str]:
    """Return the lines of a YAML, JSON or other file, one for one, with secrets masked."""
    if not name.endswith((".yml", ".yaml", ".json")):
        return replace_in_file(text, _blanked, is_code_file(name), name).split("\n")
    with suppress(TextError):
        document = Document(text)
        if document.root and document.root.style in ("block", "flow"):
            return spliced(document.text, [*_value_masks(document), *_comment_masks(document)]).split("\n")
    return replace_in_file(text, _blanked, is_code=False, name=None).split("\n")


@lru_cache(maxsize=4096)
def _risk_of(key: str) -> _Risk:
    ending = key[-80:]
    word = re.search(rf"(?i)(?:(?P<certain>{WORD})|{VAGUE_WORD})\Z", ending)
    if word and word["certain"]:
        return _Risk.CERTAIN
    if word or re.fullmatch(_VARIABLE, ending):
        return _Risk.VAGUE
    return _Risk.NONE


def _inherited(outer: _Risk) -> _Risk:
    return _Risk.INSIDE_VAGUE if outer is _Risk.VAGUE else outer


def _risk_in_mapping(fields: Fields, key: str, outer: _Risk) -> _Risk:
    risk = max(_inherited(outer), _risk_of(key))
    if key == "value":  # As in {name: API_KEY, value: ...}.
        for name in (fields.get("name"), fields.get("key")):
            if isinstance(name, str):
                risk = max(risk, _risk_of(name))
    return risk


def _risk_in_list(items: list[Value], before: Value, item: Value, outer: _Risk) -> _Risk:
    risk = _Risk.NONE
    if isinstance(before, str) and re.fullmatch(r"--?\w[\w.-]*", before):
        is_flag = isinstance(item, str) and re.fullmatch(r"--[a-z-]+", item)
        if not is_flag:
            risk = _risk_of(before.lstrip("-"))
    elif isinstance(before, str) and len(items) == 2:  # A header as [name, value].
        risk = min(_risk_of(before), _Risk.INSIDE_VAGUE)
    return max(_inherited(outer), risk)


def _is_secret(value: Value, risk: _Risk, path: KeyPath) -> bool:
    if isinstance(value, Js):
        is_literal = risk is _Risk.CERTAIN or re.search(r"""['"`][\w.+/=-]{8}""", value.source)
        return bool(is_literal and re.search(r"\w", re.sub(_JS_WITHOUT_A_SECRET, "", value.source)))
    if isinstance(value, (int, float)) and not isinstance(value, bool) and risk is _Risk.CERTAIN:
        key = str(path[-1])
        is_code = isinstance(path[-1], int) or re.search("(?i)pass|secret|密码", key)
        return bool(is_code or abs(value) >= 10_000) and not re.search(_QUANTITY, key)
    if not isinstance(value, str):
        return False
    if risk is _Risk.CERTAIN:
        return value != ""
    return bool(re.fullmatch(OPAQUE, value) and (risk is _Risk.VAGUE or re.search("[0-9]", value)))


def secrets_in(value: Value) -> list[Value]:
    secrets: list[Value] = []
    replace(value, lambda _path, secret: secrets.append(secret))
    return secrets


def _value_masks(document: Document) -> Iterator[Splice]:
    # By identity, since a secret that is reached through an alias is written at its anchor.
    masked_document = mask(document.value)
    masks: dict[int, Value] = {}
    for path, leaf in leaves(document.value):
        masked = lookup(masked_document, path)
        if isinstance(masked, (str, Js)) and masked != leaf and masks.get(id(leaf)) != MASK:
            masks[id(leaf)] = masked
    for node in document.walk():
        if node.children or node.style == "alias":
            continue
        written = document.text[node.start : node.end]
        own_masks = [masks[id(leaf)] for _path, leaf in leaves(node.value) if id(leaf) in masks]
        if MASK in own_masks:
            yield node.start, node.end, _blanked(written)
        elif own_masks:
            yield node.start, node.end, _partly_masked(node, written, own_masks[0])
        elif node.style == "js-as-key":
            yield node.start, node.end, replace_in_file(written, _blanked, is_code=True)
        elif isinstance(node.value, (str, Js)):
            masked = mask(node.value)
            if masked != node.value:
                yield node.start, node.end, _partly_masked(node, written, masked)


def _comment_masks(document: Document) -> Iterator[Splice]:
    """Settings that are commented out hold secrets too."""
    comments = document.comment_spans(0, len(document.text))
    bodies = "\n".join(document.text[start + 1 : end] for start, end in comments)
    masked_bodies = replace_in_file(bodies, _blanked, is_code=False, name=None).split("\n")
    for (start, end), body in zip(comments, masked_bodies, strict=False):
        yield start + 1, end, body


def _partly_masked(node: Node, written: str, masked: Value) -> str:
    if "\n" not in written:
        text = str(node.value)
        if isinstance(masked, str) and written.count(text) == 1:
            return written.replace(text, masked)
        return inline(masked)
    if node.style == "|" and isinstance(masked, str):
        header, _, body = written.partition("\n")
        masked_body = replace_in_file(body, _blanked, is_code=False, name=None)
        if masked_body.count(MASK) >= masked.count(MASK):
            return f"{header}\n{masked_body}"
    return _blanked(written)


def _blanked(text: str) -> str:
    """Put one mask on every line."""
    return re.sub(r"\S[^\r\n]*", MASK, text)


def unified(name: str, before: bytes | None, after: bytes | None) -> str:
    """Return a unified diff. Lines are compared as they are and printed masked, so a changed secret still shows."""
    name = name.replace("\n", "\\n")
    old_name = "/dev/null" if before is None else f"a/{name}"
    new_name = "/dev/null" if after is None else f"b/{name}"
    head = f"--- {old_name}\n+++ {new_name}\n"
    old = _Side(name, before)
    new = _Side(name, after)
    if old.is_binary or new.is_binary:
        return head + "Binary files differ\n"
    if old.text == new.text:
        return head if None in (before, after) else head + "Only the encoding differs\n"
    # difflib.unified_diff can only print the lines that it compares.
    lines = []
    for hunk in Matcher(old.lines, new.lines).get_grouped_opcodes():
        _verb, old_first, _end, new_first, _new_end = hunk[0]
        _verb, _start, old_last, _new_start, new_last = hunk[-1]
        lines.append(f"@@ -{_hunk_range(old_first, old_last)} +{_hunk_range(new_first, new_last)} @@")
        for verb, start, end, new_start, new_end in hunk:
            if verb == "equal":
                lines += old.shown(" ", start, end)
            else:
                lines += old.shown("-", start, end) + new.shown("+", new_start, new_end)
    return head + "\n".join([*lines, ""])


def _hunk_range(start: int, end: int) -> str:
    if start == end:
        return f"{start},0"  # An empty range is named after the line before it.
    return f"{start + 1},{end - start}"


def changed_lines(
    name: str, before: bytes | None, after: bytes | None, skipped: tuple[Container[int], Container[int]]
) -> Iterator[tuple[int, list[str]]]:
    """Yield every run of masked - and + lines, with the number of its first line. Other line ends are no change.

    `skipped` holds the numbers of the old and the new lines to leave out.
    """
    old = _Side(name, before, skipped[0])
    new = _Side(name, after, skipped[1])
    if old.is_binary or new.is_binary:
        return
    matcher = Matcher([line.removesuffix("\r") for line in old.lines], [line.removesuffix("\r") for line in new.lines])
    for verb, start, end, new_start, new_end in matcher.get_opcodes():
        if verb != "equal":
            number = old.numbers[start] if verb == "delete" else new.numbers[new_start]
            yield number, old.shown("-", start, end) + new.shown("+", new_start, new_end)


class _Side:
    """The lines of one version of a file that are compared, with their numbers."""

    def __init__(self, name: str, data: bytes | None, skipped: Container[int] = ()) -> None:
        self.text = to_text(data or b"")
        self.is_binary = "\0" in self.text
        self.numbers: list[int] = []
        self.lines: list[str] = []
        self._masked: list[str] = []
        if self.text and not self.is_binary:
            self._masked = mask_lines(name, self.text)
            for number, line in enumerate(self.text.removesuffix("\n").split("\n"), 1):
                if number not in skipped:
                    self.numbers.append(number)
                    self.lines.append(line)

    def shown(self, mark: str, start: int, end: int) -> list[str]:
        return [mark + self._masked[number - 1].removesuffix("\r") for number in self.numbers[start:end]]
