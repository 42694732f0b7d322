"""Taking paths, addresses and names out of a text that is going to be published."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

PATH = "<path>"
ADDRESS = "<address>"

_ROOT = r"(?:(?<![A-Za-z0-9_>.*~/\\-])(?!(?<=:)//)(?:~\w*|\.\.)?[/\\]+(?=[^\s/\\])|(?<![A-Za-z0-9])[A-Za-z]:[/\\]+)"
_QUOTED_PATH = rf"""(?<=(['"`]))(?:link:|file:)?{_ROOT}[^\n]*?(?=\1(?!\w))"""
# A folder's name may hold spaces. It is better to take a few words too many than to leave a part of the path.
_BARE_PATH = rf"""{_ROOT}(?:[^/\\\n:,;"<>]{{1,80}}[/\\]+)*(?:[^\s:,;"<>]*[^\s:,;'"`<>().])?"""
_IN_A_PACKAGE = r"(?s).*[/\\](node_modules[/\\].*)"
_URL = r"""(?i)(?<![a-z0-9+.-])(?!file:)([a-z][\w+.-]*://)([^\s"<>]*[^\s'"`<>(),.;:])"""
_LOOPBACK = r"(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])(?::\d+)?(?![\w.:@-])"
_ADDRESSES = (
    r"(?<![\w.+-])[\w.+-]+@[A-Za-z][\w-]*(?:\.[A-Za-z][\w-]*)+(?::[\w./~#-]+)?",
    r"(?<![\w.])(?!127\.|0\.0\.0\.0)\d{1,3}(?:\.\d{1,3}){3}(?!\w)",
    r"(?:(?<=ENOTFOUND )|(?<=EAI_AGAIN ))[\w.-]*\w",
)


def is_path(text: str) -> bool:
    return bool(re.match(rf"{_ROOT}[^\n]+\Z", text))


def hosts(text: str) -> set[str]:
    """Return the machines that the URLs in a text lead to."""
    named = re.findall(r"//(?:[^\s/]*@)?([\w-]+(?:\.[\w-]+)+)", text)
    return {host for host in named if not re.match(_LOOPBACK, host)}


def without_places(text: str, folders: Mapping[str, str], paths: Iterable[str] = ()) -> str:
    """Replace paths and addresses with labels.

    Each of `folders` gets its own label, and what lies in it stays. Of any other path only a package's files stay.
    `paths` are known to be paths to their last word, which a text alone does not show.
    """
    text = re.sub(_URL, _url_label, text)
    for folder in sorted(folders, key=len, reverse=True):
        text = re.sub(_any_spelling(folder), folders[folder].replace("\\", r"\\"), text)
    for path in sorted(paths, key=len, reverse=True):
        text = re.sub(_any_spelling(path) + r"(?![/\\])", PATH, text)
    for pattern in (_QUOTED_PATH, _BARE_PATH):
        text = re.sub(pattern, _path_label, text.replace("file://", "/"))
    return re.sub("|".join(_ADDRESSES), ADDRESS, text)


def without_words(text: str, labels: Mapping[str, str]) -> str:
    """Replace whole words, in any case. Chinese has no spaces, so only ASCII letters and digits continue a word."""
    for word in sorted(labels, key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![a-z0-9<]){re.escape(word)}(?![a-z0-9>])", labels[word], text)
    return text


def _any_spelling(path: str) -> str:
    """Return a pattern for the path as any system writes it, inside a JSON string, or as a file URL."""
    pattern = ""
    for character in path.rstrip("/\\"):
        if character in "/\\":
            pattern += r"[/\\]+"
        else:
            percent_encoded = "%" + character.encode(errors="replace").hex("%")
            pattern += f"(?:{re.escape(character)}|{percent_encoded})"
    return rf"(?i)(?<![a-z0-9_>.-])(?:file:/*)?{pattern}(?![\w-]|\.\w)"


def _url_label(url: re.Match[str]) -> str:
    scheme, rest = url.groups()
    loopback = re.match(_LOOPBACK, rest)
    if loopback:
        return scheme + loopback[0]
    return scheme + ADDRESS


def _path_label(path: re.Match[str]) -> str:
    inside = re.fullmatch(_IN_A_PACKAGE, path[0])
    if inside:
        return f"{PATH}/{inside[1]}"
    return PATH
