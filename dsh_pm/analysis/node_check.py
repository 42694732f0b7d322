"""A second opinion on a syntax error, since the grammar can lag behind V8. `node --check` runs none of the code."""

from __future__ import annotations

import re
from typing import NamedTuple

from dsh_pm.analysis.store import digest
from dsh_pm.system import cache, context, process

_OLDEST_NODE = 20


class Verdict(NamedTuple):
    line: int | None
    """None if the file parses."""
    cause: str


def check(source: bytes, is_module: bool) -> Verdict | None:
    """None if there is no Node to ask, or only one too old to trust."""
    if not (node := context.which("node")):
        return None
    key = f"{cache.identity([node])} {is_module} {digest(source)}"
    found = cache.remembered("syntax", key, lambda: _ask(node, source, is_module))
    return found and Verdict(*found)


def _ask(node: str, source: bytes, is_module: bool) -> Verdict | None:
    folder = cache.scratch("syntax")
    try:
        file = folder / ("checked.mjs" if is_module else "checked.cjs")
        file.write_bytes(source)
        outcome = process.run([node, "--check", str(file)], env={"NODE_OPTIONS": "", "NO_COLOR": "1"}, timeout=60)
    except OSError:
        return None
    finally:
        cache.discard(folder)
    if outcome.status == 0:
        return Verdict(None, "")
    line = re.search(r"(?m)checked\.[mc]js:(\d+)\s*$", outcome.stderr)
    cause = re.findall(r"(?m)^SyntaxError: (.{1,200})", outcome.stderr)
    version = re.search(r"Node\.js v(\d+)\S*\s*\Z", outcome.stderr)
    is_trusted = version and int(version[1]) >= _OLDEST_NODE
    return Verdict(int(line[1]), cause[-1].strip()) if line and cause and is_trusted else None
