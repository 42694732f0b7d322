"""Dotted keys and YAML values as people type them on a command line."""

from __future__ import annotations

import re

from dsh_pm.formats.values import KeyPath, TextError, Value
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_render import Written
from dsh_pm.formats.yaml_repair import quote_windows_paths
from dsh_pm.language import _

_STEP = re.compile(r"""(?:\[([0-9]{1,9})\]|"([^"]*)"|'([^']*)'|([^.\[\]"']+))(?:\.(?!$)|(?=\[)|$)""")


def parse_key(text: str) -> KeyPath:
    """`a.0.b` and `a[0].b` reach into a list; `a."x.y"` names a key that holds a dot or `=`."""
    path: list[str | int] = []
    at = 0
    while at < len(text) or not path:
        if not (step := _STEP.match(text, at)):
            raise TextError(_("'{key}' is not a valid dotted key").format(key=text))
        index, double, single, bare = step.groups()
        if index or (bare and re.fullmatch("0|[1-9][0-9]{0,8}", bare)):
            path.append(int(index or bare))
        else:
            path.append(bare or double or single or "")
        at = step.end()
    return tuple(path)


def format_key(path: KeyPath) -> str:
    return ".".join(f'"{step}"' if re.search("[.=]", str(step)) else str(step) for step in path)


def parse_value(text: str) -> Value:
    """YAML, except that backslashes in a Windows path and a # or line break in bare text stay what they are."""
    document = Document(quote_windows_paths(text))
    root = document.root
    if root is None or (root.style == "" and document.text[root.end :].strip() and not text.startswith("!")):
        return text
    if root.style == "" and isinstance(root.value, str) and "\n" in text.strip():
        return text
    if any(key.children for node in root.walk() for key in node.keys):
        raise TextError(_("its braces are read as a mapping inside a key"))
    if root.style == "block" and text.startswith("!!js "):
        raise TextError(_("the expression is read as a mapping; put it in quotes after !!js"))
    if isinstance(root.value, float) and "\n" not in text:
        return Written(root.value, (text.strip(),), False)
    return root.value
