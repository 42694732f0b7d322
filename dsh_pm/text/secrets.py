"""Telling secrets by the keys that hold them, and keeping them out of what is printed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from dsh_pm.text.values import Js, KeyPath, TextError, Value
from dsh_pm.text.yaml_document import Document

MASK = "***"

_WORD = (
    r"(?:(?:api|access|secret|private|app|auth|license|signing|encryption|account|master|send|sub\w*)[-_ ]?key"
    r"|token|secret|passw(?:or)?d|passphrase|credential|authorization|cookie|webhook(?:[-_]?url)?|密钥|密码)"
)
_VAGUE_WORD = r"(?<![a-z])(?:key|pass|pwd|pat|auth|dsn)"
"""These also name harmless things, such as a key on the keyboard, so their value must look the part."""
_LOOKS_THE_PART = r"[^\s'\",]{8,}"
_KEY = rf"(?i)(?:{_WORD}|api[-_]?keys|secrets|passwords|credentials|cookies|^tokens)[-_]?[0-9]*$"
_IN_TEXT = (
    r"(?i)(?:(?<=://)(?!git@)(?P<user>[^/\s@'\"]+)(?=@)"
    rf"|(?:{_WORD}|{_VAGUE_WORD})=(?P<assigned>[^\s&'\",\]}}]+)"
    r"|\bBearer (?P<bearer>[\w.~+/=-]{8,})"
    r"|\b(?P<known>(?:sk-|gh[pousr]_|github_pat_|xox[abp]-)[\w-]{16,}))"
)
_MAY_HOLD_ONE = re.compile(r"(?i)://|=|bearer|sk-|gh._|github_|xox")
_IN_LINE = (
    rf"""(?i)((?:{_WORD}|{_VAGUE_WORD}(?=\W+{_LOOKS_THE_PART}))["']?\s*[:=]\s*)"""
    r"""(?![\s!|>\[{*&]|true\b|false\b)("[^"]*"|'[^']*'|[^\r\n]+)"""
)


def is_secret_key(key: str | int, value: Value = "a-long-value") -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key))
    is_opaque = isinstance(value, str) and re.fullmatch(_LOOKS_THE_PART, value)
    return bool(re.search(_KEY, words) or (is_opaque and re.search(rf"(?i){_VAGUE_WORD}$", words)))


def replace_in_text(text: str, replacement: Callable[[str], str] = lambda _: MASK, is_code: bool = False) -> str:
    """Replace credentials in URLs, tokens of well-known shapes and, except in code, `token=...`."""

    def replace(found: re.Match[str]) -> str:
        group = found.lastgroup or ""
        if is_code and group == "assigned":
            return found[0]
        return found[0][: found.start(group) - found.start()] + replacement(found[group])

    return re.sub(_IN_TEXT, replace, text) if _MAY_HOLD_ONE.search(text) else text


def replace(value: Value, replacement: Callable[[KeyPath, Value], Value], path: KeyPath = ()) -> Value:
    """A copy in which `replacement` gave each secret, whole value or part of a string."""
    secret = set(_secret_paths(value, path))

    def copy(item: Value, here: KeyPath) -> Value:
        if here in secret:
            return replacement(here, item)
        if isinstance(item, dict):
            return {key: copy(inner, (*here, key)) for key, inner in item.items()}
        if isinstance(item, list):
            return [copy(inner, (*here, index)) for index, inner in enumerate(item)]
        return replace_in_text(item, lambda part: str(replacement(here, part))) if isinstance(item, str) else item

    return copy(value, path)


def mask(value: Value, path: KeyPath = ()) -> Value:
    return replace(value, lambda _path, _secret: MASK, path)


def mask_lines(text: str) -> list[str]:
    """The lines of a YAML, JSON or other file, one for one, with secrets masked."""
    with suppress(TextError):
        document = Document(text)
        nodes = [node for path in _secret_paths(document.value, ()) if (node := document.node(path))]
        spans = {(node.start, node.end) for node in nodes}
        # A secret that is reached through an alias is spelt out at its anchor.
        values = {id(node.value) for node in nodes}
        for node in document.root.walk() if document.root else ():
            if isinstance(node.value, str) and len(node.value) > 3 and id(node.value) in values:
                spans.add((node.start, node.end))
        text = document.text
        for start, end in sorted(spans, reverse=True):
            text = text[:start] + re.sub(r"\S[^\r\n]*", MASK, text[start:end]) + text[end:]
    return [replace_in_text(re.sub(_IN_LINE, rf"\1{MASK}", line)) for line in text.split("\n")]


def _secret_paths(value: Value, path: KeyPath, flagged: bool = False) -> Iterator[KeyPath]:
    flagged = flagged or bool(path and is_secret_key(path[-1], value))
    if isinstance(value, dict):
        plural = flagged and str(path[-1]).endswith("s")
        for key, item in value.items():
            yield from _secret_paths(item, (*path, key), plural or (flagged and key == "value"))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            flag = value[index - 1] if index else None
            follows_flag = isinstance(flag, str) and flag.startswith("--") and is_secret_key(flag)
            yield from _secret_paths(item, (*path, index), flagged or follows_flag)
    elif flagged and isinstance(value, Js):
        if re.search(r"""(['"`])[\w.+/=-]{8,}\1(?![\])])""", value.source):
            yield path
    elif flagged and value not in (None, "") and not isinstance(value, bool):
        yield path
