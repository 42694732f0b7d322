"""Keeping secrets out of what is printed.

All output is masked by `mask`, for a value, or by `replace_in_text`. Both tell a secret by its key, by its shape, by
its place in an MCP server, and by its value if the operation has learned that.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from enum import IntEnum
from functools import lru_cache

from dsh_pm.formats import secret_memory, secret_spans
from dsh_pm.formats.merge import Matcher
from dsh_pm.formats.secret_spans import OPAQUE, VAGUE_WORD, WORD, Kind, Span
from dsh_pm.formats.values import (
    Fields,
    Js,
    KeyPath,
    Splice,
    TextError,
    Value,
    leaves,
    lookup,
    sequence,
    spliced,
    to_utf8,
)
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_parse import Node
from dsh_pm.formats.yaml_render import inline, plain

MASK = "***"

_JS_WITHOUT_A_SECRET = (
    r"""\b(?:process|ctx|globalThis)(?:\??\.\w+|\[['"]\w+['"]\])++|\.\w+\(\)"""
    r"|\b(?:Bearer|Basic|[Tt]oken|String|Number|undefined|null|true|false)\b"
)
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


def replace_in_text(text: str, replacement: Callable[[str], str] = lambda _: MASK, kind: Kind = Kind.MESSAGE) -> str:
    """Replace known secrets, logins in URLs, what follows a secret's name or flag, and tokens of well-known shapes."""
    return _replaced(text, secret_spans.find(text, kind) + secret_memory.current().spans(text), replacement)


def replace_in_file(text: str, replacement: Callable[[str], str], is_code: bool, name: str | None = "") -> str:
    """`name` is the file's. With None, the text may quote the value of any key."""
    return _replaced(text, _spans_in_file(text, is_code) + secret_memory.current().spans(text, name), replacement)


def _replaced(text: str, spans: list[Span], replacement: Callable[[str], str]) -> str:
    return spliced(text, ((start, end, replacement(text[start:end])) for start, end in secret_spans.merged(spans)))


def last_key(path: KeyPath) -> str:
    """The key that a value stands under, also as an item of a list."""
    keys = [step for step in path if isinstance(step, str)]
    return secret_memory.key_word(keys[-1]) if keys else ""


def is_code_file(name: str) -> bool:
    return name.endswith(("js", ".ts", ".py"))


def replace(value: Value, replacement: Callable[[KeyPath, Value], Value], path: KeyPath = ()) -> Value:
    """A copy in which `replacement` gave each secret, whole value or part of a string. `path` leads to the value."""

    memory = secret_memory.current()

    def copy(item: Value, here: KeyPath, risk: _Risk, server: Fields, depth: int) -> Value:
        """`server` is the config of the MCP server that the item is in, and `depth` the length of its path."""
        if isinstance(item, dict):
            if "serverName" in item or ("transport" in item and item.keys() & {"url", "command"}):
                server = item
                depth = len(here)
            risks = _risks_in_mapping(item, risk)
            return {key: copy(item[key], (*here, key), inner, server, depth) for key, inner in risks}
        if isinstance(item, list):
            return [copy(item[at], (*here, at), inner, server, depth) for at, inner in _risks_in_list(item, risk)]
        if risk and _is_secret(item, risk, here):
            return replacement(here, item)
        if isinstance(item, bool) or not isinstance(item, (str, int, float, Js)):
            return item
        text = item.source if isinstance(item, Js) else str(item)
        spans = memory.spans(text, last_key(here))
        if server and isinstance(item, Js):
            spans += _spans_in_expression(server, here[depth:], text)
        elif server:
            spans += _spans_in_server(server, here[depth:], text)
        if isinstance(item, (int, float)):
            return replacement(here, item) if (0, len(text)) in spans else item
        spans += _spans_in_file(text, is_code=isinstance(item, Js))
        text = _replaced(text, spans, lambda part: str(replacement(here, part)))
        return Js(text) if isinstance(item, Js) else text

    return copy(value, path, max((_risk_of(str(step)) for step in path), default=_Risk.NONE), {}, 0)


def _spans_in_server(server: Fields, path: KeyPath, text: str) -> list[Span]:
    if path[0] in ("env", "headers"):
        return secret_spans.in_setting(str(path[-1]), text)
    if path[0] not in ("url", "command", "args"):
        return []
    position = path[-1] if isinstance(path[-1], int) else 0
    flag = lookup(sequence(server.get("args")), (position - 1,)) if position else None
    header = re.match(r"(--header=)?([\w-]+): *", text)
    if header and (header[1] or flag in ("--header", "--headers", "-H")):
        spans = secret_spans.in_setting(header[2], text[header.end() :])
        return [(header.end() + start, header.end() + end) for start, end in spans]
    return secret_spans.in_argument(text)


def _spans_in_expression(server: Fields, path: KeyPath, source: str) -> list[Span]:
    """Only the literals of an expression can be secrets."""
    spans = []
    for literal in re.finditer(r"""(?<!env\[)(["'`])((?:\\.|(?!\1)[^\\])*)\1|(?<=env\[)["']\w+["']""", source):
        for start, end in _spans_in_server(server, path, literal[2] or ""):
            spans.append((literal.start(2) + start, literal.start(2) + end))
    return spans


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
    spans = memory.spans(text, key=None) + secret_memory.current().spans(text, key=None)
    return _replaced(text, spans, _blanked)


def hide_all(text: str, words: Iterable[str]) -> str:
    for word in sorted({line for text in words for line in text.splitlines()}, key=len, reverse=True):
        if len(word.strip()) >= secret_memory.SHORTEST_TO_SEARCH_FOR:
            text = text.replace(word, MASK)
    return text


def mask_lines(name: str, text: str) -> list[str]:
    """The lines of a YAML, JSON or other file, one for one, with secrets masked."""
    is_data = name.endswith((".yml", ".yaml", ".json"))
    try:
        document = Document(text) if is_data else None
    except TextError:
        document = None
    if document and document.root and document.root.style in ("block", "flow"):
        return spliced(document.text, _masks(document, document.root)).split("\n")
    return replace_in_file(text, _blanked, is_code_file(name), None if is_data else name).split("\n")


@lru_cache(maxsize=4096)
def _risk_of(key: str) -> _Risk:
    found = re.search(rf"(?i)(?:(?P<certain>{WORD})|{VAGUE_WORD})\Z", key[-80:])
    if found and found["certain"]:
        return _Risk.CERTAIN
    return _Risk.VAGUE if found or re.fullmatch(_VARIABLE, key[-80:]) else _Risk.NONE


def _risks_in_mapping(fields: Fields, outer: _Risk) -> Iterator[tuple[str, _Risk]]:
    inherited = _Risk.INSIDE_VAGUE if outer is _Risk.VAGUE else outer
    names = [name for key in ("name", "key") if isinstance(name := fields.get(key), str)] if "value" in fields else []
    for key in fields:
        yield key, max(inherited, _risk_of(key), *(_risk_of(name) for name in names if key == "value"))


def _risks_in_list(items: list[Value], outer: _Risk) -> Iterator[tuple[int, _Risk]]:
    inherited = _Risk.INSIDE_VAGUE if outer is _Risk.VAGUE else outer
    for index, item in enumerate(items):
        before, risk = items[index - 1] if index else None, _Risk.NONE
        if isinstance(before, str) and re.fullmatch(r"--?\w[\w.-]*", before):
            is_flag = isinstance(item, str) and re.fullmatch(r"--[a-z-]+", item)
            risk = _Risk.NONE if is_flag else _risk_of(before.lstrip("-"))
        elif isinstance(before, str) and len(items) == 2:  # A header as [name, value].
            risk = min(_risk_of(before), _Risk.INSIDE_VAGUE)
        yield index, max(inherited, risk)


def _is_secret(value: Value, risk: _Risk, path: KeyPath) -> bool:
    if isinstance(value, Js):
        is_literal = risk is _Risk.CERTAIN or re.search(r"""['"`][\w.+/=-]{8}""", value.source)
        return bool(is_literal and re.search(r"\w", re.sub(_JS_WITHOUT_A_SECRET, "", value.source)))
    if isinstance(value, (int, float)) and not isinstance(value, bool) and risk is _Risk.CERTAIN:
        key = str(path[-1])
        is_code = isinstance(path[-1], int) or re.search("(?i)pass|secret|密码", key)
        return bool(is_code or abs(value) >= 10_000) and not re.search(_QUANTITY, key)
    if not isinstance(value, str) or risk is _Risk.CERTAIN:
        return isinstance(value, str) and value != ""
    return bool(re.fullmatch(OPAQUE, value) and (risk is _Risk.VAGUE or re.search("[0-9]", value)))


def secrets_in(value: Value) -> list[Value]:
    found: list[Value] = []
    replace(value, lambda _path, secret: found.append(secret))
    return found


def _spans_in_file(text: str, is_code: bool) -> list[Span]:
    spans = secret_spans.find(text, Kind.CODE if is_code else Kind.VALUE)
    if is_code or "\n" not in text:
        return spans
    return [*spans, *secret_spans.below_keys(text), *secret_spans.in_unparsed_servers(text)]


def _masks(document: Document, root: Node) -> Iterator[Splice]:
    # By identity, since a secret that is reached through an alias is written at its anchor.
    masked_document = mask(document.value)
    masks: dict[int, Value] = {}
    for path, leaf in leaves(document.value):
        masked = lookup(masked_document, path)
        if isinstance(masked, (str, Js)) and masked != leaf and masks.get(id(leaf)) != MASK:
            masks[id(leaf)] = masked
    for node in root.walk():
        if node.children or node.style == "alias":
            continue
        written = document.text[node.start : node.end]
        own_masks = [masks[id(leaf)] for _, leaf in leaves(node.value) if id(leaf) in masks]
        if MASK in own_masks:
            yield node.start, node.end, _blanked(written)
        elif own_masks:
            yield node.start, node.end, _partly_masked(node, written, own_masks[0])
        elif node.style == "js-as-key":
            yield node.start, node.end, replace_in_text(written, _blanked, Kind.CODE)
        elif isinstance(node.value, (str, Js)) and (masked := mask(node.value)) != node.value:
            yield node.start, node.end, _partly_masked(node, written, masked)
    # Settings that are commented out hold secrets too.
    comments = document.comment_spans(0, len(document.text))
    bodies = "\n".join(document.text[start + 1 : end] for start, end in comments)
    for (start, end), body in zip(comments, replace_in_file(bodies, _blanked, False, None).split("\n"), strict=False):
        yield start + 1, end, body


def _partly_masked(node: Node, written: str, masked: Value) -> str:
    if isinstance(masked, str) and "\n" not in written and written.count(text := str(node.value)) == 1:
        return written.replace(text, masked)
    if "\n" not in written:
        return inline(masked)
    if node.style == "|" and isinstance(masked, str):
        header, _, body = written.partition("\n")
        masked_body = replace_in_file(body, _blanked, is_code=False, name=None)
        if masked_body.count(MASK) >= masked.count(MASK):
            return f"{header}\n{masked_body}"
    return _blanked(written)


def _blanked(text: str) -> str:
    """One mask for each line."""
    return re.sub(r"\S[^\r\n]*", MASK, text)


def unified(name: str, before: bytes | None, after: bytes | None) -> str:
    """Lines are compared as they are and printed masked, so a changed secret still shows as a change."""
    name = name.replace("\n", "\\n")
    head = (
        f"--- {'/dev/null' if before is None else 'a/' + name}\n+++ {'/dev/null' if after is None else 'b/' + name}\n"
    )
    texts = [_text(before), _text(after)]
    if any("\0" in text for text in texts):
        return head + "Binary files differ\n"
    if texts[0] == texts[1]:
        return head + ("" if before is None or after is None else "Only the encoding differs\n")
    old, new = map(_lines, texts)
    old_masked, new_masked = (mask_lines(name, text) for text in texts)
    lines = []
    for hunk in Matcher(old, new).get_grouped_opcodes():
        lines.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@")
        for verb, start, end, new_start, new_end in hunk:
            lines += [(" " if verb == "equal" else "-") + line for line in old_masked[start:end]]
            if verb != "equal":
                lines += ["+" + line for line in new_masked[new_start:new_end]]
    return head + "".join(line.removesuffix("\r") + "\n" for line in lines)


def changed_lines(
    name: str, before: bytes | None, after: bytes | None, skipped: tuple[Container[int], Container[int]]
) -> Iterator[tuple[int, list[str]]]:
    """Each run of masked - and + lines, with the number of its first line. It leaves out the `skipped` line numbers."""
    texts = [_text(before), _text(after)]
    if any("\0" in text for text in texts):
        return
    old, new = (
        [(number, line.removesuffix("\r")) for number, line in enumerate(_lines(text), 1) if number not in skip]
        for text, skip in zip(texts, skipped, strict=True)
    )
    old_masked, new_masked = (mask_lines(name, text) for text in texts)
    matcher = Matcher([line for _, line in old], [line for _, line in new])
    for verb, start, end, new_start, new_end in matcher.get_opcodes():
        if verb != "equal":
            lines = ["-" + old_masked[number - 1] for number, _ in old[start:end]]
            lines += ["+" + new_masked[number - 1] for number, _ in new[new_start:new_end]]
            first = new[new_start] if new_start < new_end else old[start]
            yield first[0], [line.removesuffix("\r") for line in lines]


def _text(data: bytes | None) -> str:
    return to_utf8(data or b"").decode(errors="replace")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
