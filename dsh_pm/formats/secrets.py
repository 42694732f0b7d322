"""Telling secrets by the keys that hold them, and keeping them out of what is printed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import lru_cache

from dsh_pm.formats import secret_spans
from dsh_pm.formats.secret_spans import OPAQUE, VAGUE_WORD, WORD, Kind, Span
from dsh_pm.formats.values import Fields, Js, KeyPath, Splice, TextError, Value, leaves, spliced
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
_SHORTEST_TO_SEARCH_FOR = 4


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
    """Replace logins in URLs, what follows a secret's name or flag, and tokens of well-known shapes."""
    return spliced(text, ((a, b, replacement(text[a:b])) for a, b in secret_spans.find(text, kind)))


def replace_in_file(text: str, replacement: Callable[[str], str], is_code: bool) -> str:
    return spliced(text, ((a, b, replacement(text[a:b])) for a, b in _spans_in_file(text, is_code)))


def is_code_file(name: str) -> bool:
    return name.endswith(("js", ".ts", ".py"))


def replace(value: Value, replacement: Callable[[KeyPath, Value], Value], path: KeyPath = ()) -> Value:
    """A copy in which `replacement` gave each secret, whole value or part of a string. `path` leads to the value."""

    def copy(item: Value, here: KeyPath, risk: _Risk) -> Value:
        if isinstance(item, dict):
            return {key: copy(item[key], (*here, key), inner) for key, inner in _risks_in_mapping(item, risk)}
        if isinstance(item, list):
            return [copy(item[index], (*here, index), inner) for index, inner in _risks_in_list(item, risk)]
        if risk and _is_secret(item, risk, here):
            return replacement(here, item)
        if isinstance(item, Js):
            return Js(replace_in_text(item.source, lambda part: str(replacement(here, part)), Kind.CODE))
        if isinstance(item, str):
            return replace_in_file(item, lambda part: str(replacement(here, part)), is_code=False)
        return item

    return copy(value, path, max((_risk_of(str(step)) for step in path), default=_Risk.NONE))


def mask(value: Value) -> Value:
    return mask_at((), value)


def mask_at(path: KeyPath, value: Value) -> Value:
    """Mask a value that was taken from this path of a config."""
    return replace(plain(value), lambda _path, _secret: MASK, path)


def hide(text: str, value: Value) -> str:
    """Mask the secrets of a value wherever another program's output repeats them."""
    found = _secrets_in(value)
    return hide_all(text, {secret.source.strip("'\"`") if isinstance(secret, Js) else str(secret) for secret in found})


def hide_all(text: str, words: Iterable[str]) -> str:
    for word in sorted({line for text in words for line in text.splitlines()}, key=len, reverse=True):
        if len(word.strip()) >= _SHORTEST_TO_SEARCH_FOR:
            text = text.replace(word, MASK)
    return text


def mask_lines(name: str, text: str) -> list[str]:
    """The lines of a YAML, JSON or other file, one for one, with secrets masked."""
    try:
        document = Document(text) if name.endswith((".yml", ".yaml", ".json")) else None
    except TextError:
        document = None
    if document and document.root and document.root.style in ("block", "flow"):
        return spliced(document.text, _masks(document, document.root)).split("\n")
    return replace_in_file(text, _blanked, is_code_file(name)).split("\n")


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


def _secrets_in(value: Value) -> list[Value]:
    found: list[Value] = []
    replace(value, lambda _path, secret: found.append(secret))
    return found


def _spans_in_file(text: str, is_code: bool) -> list[Span]:
    spans = secret_spans.find(text, Kind.CODE if is_code else Kind.VALUE)
    return spans if is_code or "\n" not in text else secret_spans.merged([*spans, *secret_spans.below_keys(text)])


def _masks(document: Document, root: Node) -> Iterator[Splice]:
    # By identity, since a secret that is reached through an alias is written at its anchor.
    found = _secrets_in(document.value)
    identities = {id(secret) for secret in found}
    for node in root.walk():
        if node.children or node.style == "alias":
            continue
        written = document.text[node.start : node.end]
        if any(id(leaf) in identities for _, leaf in leaves(node.value)):
            yield node.start, node.end, _blanked(written)
        elif node.style == "js-as-key":
            yield node.start, node.end, replace_in_text(written, _blanked, Kind.CODE)
        elif isinstance(node.value, (str, Js)) and (masked := mask(node.value)) != node.value:
            yield node.start, node.end, _partly_masked(node, written, masked)
    # Settings that are commented out hold secrets too.
    comments = document.comment_spans(0, len(document.text))
    bodies = "\n".join(document.text[start + 1 : end] for start, end in comments)
    for (start, end), body in zip(comments, replace_in_file(bodies, _blanked, False).split("\n"), strict=False):
        yield start + 1, end, body


def _partly_masked(node: Node, written: str, masked: Value) -> str:
    if isinstance(masked, str) and "\n" not in written and written.count(text := str(node.value)) == 1:
        return written.replace(text, masked)
    if "\n" not in written:
        return inline(masked)
    if node.style == "|" and isinstance(masked, str):
        header, _, body = written.partition("\n")
        return f"{header}\n{replace_in_file(body, _blanked, is_code=False)}"
    return _blanked(written)


def _blanked(text: str) -> str:
    """One mask for each line."""
    return re.sub(r"\S[^\r\n]*", MASK, text)
