"""How Node finds the file behind a module name."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeGuard

from dsh_pm.formats.values import Fields, Value, sequence
from dsh_pm.profile.files import read_or_empty
from dsh_pm.profile.package import Package, is_package_name
from dsh_pm.system import filesystem

BUILT_IN = frozenset(
    """assert async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel dns domain
    events fs http http2 https inspector module net os path perf_hooks process punycode querystring readline repl
    stream string_decoder sys timers tls trace_events tty url util v8 vm wasi worker_threads zlib
    """.split()  # noqa: SIM905
)
IMPORT_CONDITIONS = ("node", "node-addons", "module-sync", "import", "default")
REQUIRE_CONDITIONS = ("node", "node-addons", "module-sync", "require", "default")
SUFFIXES = ("", ".js", ".json", ".node", "/index.js", "/index.json", "/index.node")
CODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_EXPORTS_APPLY = (
    rb"export\s+(?:async\s+)?(?:function\s*\*?|const|let|var)\s*apply\b|export\s*\{[^}]*\bapply\b|exports\.apply\b"
)
_EXPORTS_DEFAULT = rb"export\s+default|module\.exports\s*=|\bas default\b"
_RELATIVE_IMPORT = rb"""(?:from|import|require\()\s*["'](\.[^"'\s]*)["']"""
_TAKES_CONTEXT = rb"(?<![.\w])apply\s*[(:,}]|\(\s*_?ctx\b"


def split(module: Value) -> tuple[str, str] | None:
    """Split `@a/b/c` into the package `@a/b` and the subpath `./c`. Return None for a path, a URL or a built-in."""
    if not isinstance(module, str):
        return None
    parts = module.split("/")
    count = 2 if module.startswith("@") else 1
    name = "/".join(parts[:count])
    if name in BUILT_IN or not is_package_name(name):
        return None
    return name, "/".join([".", *parts[count:]])


def package_name(module: Value) -> str | None:
    parts = split(module)
    return parts[0] if parts else None


def is_path(module: Value) -> TypeGuard[str]:
    return isinstance(module, str) and (module.startswith(("./", "../", "file:")) or os.path.isabs(module))


def to_path(module: str, base: Path) -> Path:
    if module.startswith("file:"):
        with suppress(ValueError):  # An address that is not valid names no file.
            module = filesystem.to_path(module)
    return Path(os.path.normpath(os.path.join(base, module.partition("?")[0])))


def entry(package: Package, subpath: str = ".") -> tuple[str | None, Path | None]:
    """Return the file that the manifest names for a subpath, if it exports one, and its path, if it exists."""
    exports = package.fields.get("exports")
    if exports is not None:
        declared = exported(exports, subpath)
        if declared is None:
            return None, None
        choices = [declared]
    elif subpath == ".":
        main = package.fields.get("main")
        declared = main if isinstance(main, str) and main else "index.js"
        choices = [declared + suffix for suffix in SUFFIXES] + ["index.js"]
    else:
        declared = subpath
        choices = [subpath]
    for choice in choices:
        path = package.inside(choice)
        if path and os.path.isfile(filesystem.unlimited(path)):
            return declared, path
    return declared, None


def exported(exports: Value, subpath: str, conditions: Collection[str] = IMPORT_CONDITIONS) -> str | None:
    """Return the path that a package's `exports` give for a subpath."""
    if not (isinstance(exports, dict) and any(key.startswith(".") for key in exports)):
        exports = {".": exports}
    target = mapped(exports, subpath, conditions)
    if target and target.startswith("./"):
        return target
    return None


def mapped(table: Fields, key: str, conditions: Collection[str]) -> str | None:
    """Look a key up in `exports` or `imports`. Of the patterns that match, the most specific one decides."""
    if key in table:
        return _choose_target(table[key], conditions) or None
    for pattern in sorted(table, key=lambda pattern: (pattern.find("*"), len(pattern)), reverse=True):
        head, star, tail = pattern.partition("*")
        if star and key.startswith(head) and key.endswith(tail) and len(key) >= len(pattern):
            target = _choose_target(table[pattern], conditions)
            if not target:
                return None
            return target.replace("*", key.removeprefix(head).removesuffix(tail))
    return None


def _choose_target(value: Value, conditions: Collection[str]) -> str | None:
    """Return None if no condition matches, and the empty string for a `null`, which ends the search."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        for condition, choice in value.items():
            if condition in conditions:
                target = _choose_target(choice, conditions)
                if target is not None:
                    return target
        return None
    if isinstance(value, list):
        fallback = None
        for choice in value:
            target = _choose_target(choice, conditions)
            if target and target.startswith("./"):
                return target
            if target and fallback is None:
                fallback = target
        return fallback
    return ""


def sources_from(start: Path, root: Path | None = None) -> Iterator[bytes]:
    """Yield the content of an entry file, and of the files that it seems to import. `root` is their package."""
    queue = [start]
    for path in queue:
        if path.suffix not in CODE_SUFFIXES:
            continue
        source = read_or_empty(path)
        yield source
        for relative in re.findall(_RELATIVE_IMPORT, source):
            imported = _existing_file(to_path(relative.decode(errors="replace"), path.parent))
            if imported and imported not in queue and (root is None or imported.is_relative_to(root)):
                queue.append(imported)


def _existing_file(base: Path) -> Path | None:
    for suffix in SUFFIXES:
        if os.path.isfile(filesystem.unlimited(f"{base}{suffix}")):
            return Path(f"{base}{suffix}")
    return None


def looks_like_plugin(package: Package) -> bool:
    """Tell whether a package that is no bundle is meant to be loaded by a row."""
    if "dsh" in package.fields:
        return True
    for name in package.dependencies + package.names("peerDependencies"):
        if name == "cordis" or name.startswith("@deepseek-ai/"):
            return True
    for keyword in sequence(package.fields.get("keywords")):
        if keyword in ("dsh-plugin", "cordis-plugin", "cordis"):
            return True
    _declared, start = entry(package)
    if start is None:
        return False
    for source in sources_from(start, package.root):
        if re.search(_EXPORTS_APPLY, source):
            return True
        if re.search(_EXPORTS_DEFAULT, source) and re.search(_TAKES_CONTEXT, source):
            return True
    return False
