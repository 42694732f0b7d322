"""Telling secrets by the keys that hold them, and keeping them out of what is printed."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator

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
    r"(?i)(?:(?<=://)(?!git@)(?P<user>[^/\s'\"]+|[^/\s:'\"]+:(?![0-9]+/)[^\s@'\"]+)(?=@)"
    rf"|^[\w-]*{_WORD}: (?P<header>\S.*)$"
    rf"|(?:{_WORD}|{_VAGUE_WORD})=(?P<assigned>[^\s&'\",\]}}]+)"
    r"|\bBearer (?P<bearer>[\w.~+/=-]{8,})"
    r"|\b(?P<known>(?:sk-|gh[pousr]_|github_pat_|xox[abp]-)[\w-]{16,}))"
)
_MAY_HOLD_ONE = re.compile(r"(?i)://|=|^[\w-]+: |bearer|sk-|gh._|github_|xox")
_IN_LINE = (
    rf"""(?i)((?:{_WORD}|{_VAGUE_WORD}(?=\W+{_LOOKS_THE_PART}))["']?\s*[:=]\s*)"""
    r"""(?![\s!|>\[{*&]|true\b|false\b)("[^"]*"|'[^']*'|[^\r\n]+)"""
)
_IN_CODE = rf"""(?i)({_WORD}["']?\s*[:=]\s*)("[^"\n]*"|'[^'\n]*')"""
_BELOW_A_KEY = rf"(?im)^(( *)(?:- +)?[\w'\"-]*{_WORD}s?['\"]?:[ \t]*(?:[|>][^\n]*)?\r?\n)((?:\2[ \t]+[^\n]*\n?)+)"
_AFTER_A_FLAG = rf"(?i)(--[\w-]*{_WORD}['\"]?(?:,[ \t]*|\s*\n\s*- +))[^\s,\]]+"


def is_secret_key(key: str | int, value: Value = "a-long-value") -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key))
    is_opaque = isinstance(value, str) and re.fullmatch(_LOOKS_THE_PART, value)
    return bool(re.search(_KEY, words) or (is_opaque and re.search(rf"(?i){_VAGUE_WORD}$", words)))


def replace_in_text(text: str, replacement: Callable[[str], str] = lambda _: MASK, only: Collection[str] = ()) -> str:
    """Replace credentials in URLs, `token=...`, a header's value, and tokens of well-known shapes."""

    def replace(found: re.Match[str]) -> str:
        group = found.lastgroup or ""
        if only and group not in only:
            return found[0]
        return found[0][: found.start(group) - found.start()] + replacement(found[group])

    return re.sub(_IN_TEXT, replace, text) if _MAY_HOLD_ONE.search(text) else text


def replace_in_file(text: str, replacement: Callable[[str], str], is_code: bool) -> str:
    """In code, only a string literal can be a secret; `token = read()` is none."""

    def replace(found: re.Match[str]) -> str:
        key, value = found.groups()
        if value[0] in "\"'":
            return key + value[0] + replacement(value[1:-1]) + value[-1] if value[2:] else found[0]
        return key + replacement(value)

    return replace_in_text(
        re.sub(_IN_CODE if is_code else _IN_LINE, replace, text), replacement, only=("user", "bearer", "known")
    )


def replace(value: Value, replacement: Callable[[KeyPath, Value], Value]) -> Value:
    """A copy in which `replacement` gave each secret, whole value or part of a string."""
    secret = set(_secret_paths(value, ()))

    def copy(item: Value, here: KeyPath) -> Value:
        if here in secret:
            return replacement(here, item)
        if isinstance(item, dict):
            return {key: copy(inner, (*here, key)) for key, inner in item.items()}
        if isinstance(item, list):
            return [copy(inner, (*here, index)) for index, inner in enumerate(item)]
        return replace_in_text(item, lambda part: str(replacement(here, part))) if isinstance(item, str) else item

    return copy(value, ())


def mask(value: Value) -> Value:
    return replace(value, lambda _path, _secret: MASK)


def mask_lines(text: str) -> list[str]:
    """The lines of a YAML, JSON or other file, one for one, with secrets masked."""
    try:
        document = Document(text)
    except TextError:
        text = re.sub(_BELOW_A_KEY, lambda found: found[1] + re.sub(r"\S[^\r\n]*", MASK, found[3]), text)
        text = re.sub(_AFTER_A_FLAG, rf"\1{MASK}", text)
    else:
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
        is_pair = flagged or is_secret_key(str(value.get("name", "")))
        for key, item in value.items():
            yield from _secret_paths(item, (*path, key), plural or (is_pair and key == "value"))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            flag = value[index - 1] if index else None
            follows_flag = isinstance(flag, str) and flag.startswith("--") and is_secret_key(flag)
            yield from _secret_paths(item, (*path, index), flagged or follows_flag)
    elif flagged and isinstance(value, Js):
        if re.search(r"""(['"`])[\w.+/=-]{8,}\1(?![\])])""", value.source):
            yield path
    elif flagged and isinstance(value, str) and value:
        yield path
    elif flagged and type(value) is int and re.search("(?i)pass|secret|密码", str(path[-1:])):
        yield path  # Under other keys, such as maxToken, a number is a quantity.
