"""How Node finds the file behind a module name."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TypeGuard

from dsh_pm.formats.values import MAX_BYTES, Fields, Value
from dsh_pm.profile.package import Package, is_package_name
from dsh_pm.system import filesystem

BUILT_IN = frozenset(
    re.split(
        r"\s+",
        """assert async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel dns
        domain events fs http http2 https inspector module net os path perf_hooks process punycode querystring
        readline repl stream string_decoder sys timers tls trace_events tty url util v8 vm wasi worker_threads zlib""",
    )
)
IMPORT_CONDITIONS = ("node", "node-addons", "module-sync", "import", "default")
REQUIRE_CONDITIONS = ("node", "node-addons", "module-sync", "require", "default")
SUFFIXES = ("", ".js", ".json", ".node", "/index.js", "/index.json", "/index.node")
_EXPORTS_APPLY = (
    rb"export\s+(?:async\s+)?(?:function\s*\*?|const|let|var)\s*apply\b|export\s*\{[^}]*\bapply\b|exports\.apply\b"
)
_EXPORTS_DEFAULT = rb"export\s+default|module\.exports\s*=|\bas default\b"
_RELATIVE_IMPORT = rb"""(?:from|import|require\()\s*["'](\.[^"'\s]*)["']"""
_TAKES_CONTEXT = rb"(?<![.\w])apply\s*[(:,}]|\(\s*_?ctx\b"


def split(module: Value) -> tuple[str, str] | None:
    """`@a/b/c` is the package `@a/b` and the subpath `./c`. None for a path, a URL or a built-in."""
    if not isinstance(module, str):
        return None
    parts = module.split("/")
    count = 2 if module.startswith("@") else 1
    name = "/".join(parts[:count])
    return (name, "/".join([".", *parts[count:]])) if is_package_name(name) and name not in BUILT_IN else None


def package_name(module: Value) -> str | None:
    return found[0] if (found := split(module)) else None


def is_path(module: Value) -> TypeGuard[str]:
    return isinstance(module, str) and (module.startswith(("./", "../", "file:")) or os.path.isabs(module))


def to_path(module: str, base: Path) -> Path:
    if module.startswith("file:"):
        module = filesystem.to_path(module)
    return Path(os.path.normpath(os.path.join(base, module.partition("?")[0])))


def entry(package: Package, subpath: str = ".") -> tuple[str | None, Path | None]:
    """The file that the manifest names for a subpath (None if it exports none), and where it is, if it exists."""
    exports = package.fields.get("exports")
    if exports is None and subpath == ".":
        main = package.fields.get("main")
        declared = main if isinstance(main, str) and main else "index.js"
        choices = [declared + suffix for suffix in SUFFIXES] + ["index.js"]
    elif (target := subpath if exports is None else exported(exports, subpath)) is None:
        return None, None
    else:
        declared, choices = target, [target]
    paths = (package.inside(choice) for choice in choices)
    return declared, next((path for path in paths if path and os.path.isfile(path)), None)


def exported(exports: Value, subpath: str, conditions: Collection[str] = IMPORT_CONDITIONS) -> str | None:
    """The path that a package's `exports` give for a subpath."""
    if not (isinstance(exports, dict) and any(key.startswith(".") for key in exports)):
        exports = {".": exports}
    target = mapped(exports, subpath, conditions)
    return target if target and target.startswith("./") else None


def mapped(table: Fields, key: str, conditions: Collection[str]) -> str | None:
    """Look a key up in `exports` or `imports`. Of the patterns that match, the most specific one decides."""
    if key in table:
        return _target(table[key], conditions) or None
    for pattern in sorted(table, key=lambda each: (-each.find("*"), -len(each))):
        head, star, tail = pattern.partition("*")
        if star and key.startswith(head) and key.endswith(tail) and len(key) >= len(pattern):
            target = _target(table[pattern], conditions)
            return target.replace("*", key[len(head) : len(key) - len(tail)]) if target else None
    return None


def _target(value: Value, conditions: Collection[str]) -> str | None:
    """None if no condition matches, and the empty string for a `null`, which ends the search."""
    if isinstance(value, dict):
        chosen = (_target(choice, conditions) for condition, choice in value.items() if condition in conditions)
        return next((target for target in chosen if target is not None), None)
    if isinstance(value, list):
        targets = list(filter(None, (_target(choice, conditions) for choice in value)))
        return next((target for target in targets if target.startswith("./")), next(iter(targets), None))
    return value if isinstance(value, str) else ""


def _own_sources(start: Path, package: Package) -> Iterator[bytes]:
    """An entry file, and the package's files that it seems to import."""
    queue = [start]
    for path in queue:
        if path.suffix not in (".js", ".mjs", ".cjs") or path.stat().st_size > MAX_BYTES:
            continue
        yield (source := path.read_bytes())
        for relative in re.findall(_RELATIVE_IMPORT, source):
            base = str(to_path(relative.decode(errors="replace"), path.parent))
            found = next((Path(base + suffix) for suffix in SUFFIXES if os.path.isfile(base + suffix)), None)
            if found and found not in queue and found.is_relative_to(package.root):
                queue.append(found)


def looks_like_plugin(package: Package) -> bool:
    """Whether a package that is no bundle is meant to be loaded by a row."""
    needs = package.dependencies + package.names("peerDependencies")
    keywords = package.fields.get("keywords")
    if "dsh" in package.fields or any(name == "cordis" or name.startswith("@deepseek-ai/") for name in needs):
        return True
    if isinstance(keywords, list) and {"dsh-plugin", "cordis-plugin", "cordis"} & set(map(str, keywords)):
        return True
    start = entry(package)[1]
    sources = _own_sources(start, package) if start else ()
    return any(
        re.search(_EXPORTS_APPLY, source) or (re.search(_EXPORTS_DEFAULT, source) and re.search(_TAKES_CONTEXT, source))
        for source in sources
    )
