"""How Node finds the file behind a module name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from dsh_pm.formats import syntax
from dsh_pm.formats.values import MAX_BYTES, Value
from dsh_pm.profile.manifest import is_package_name
from dsh_pm.profile.package import Package

BUILT_IN = frozenset(
    re.split(
        r"\s+",
        """assert async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel dns
        domain events fs http http2 https inspector module net os path perf_hooks process punycode querystring
        readline repl stream string_decoder sys timers tls trace_events tty url util v8 vm wasi worker_threads zlib""",
    )
)
_CONDITIONS = ("node", "node-addons", "module-sync", "import", "default")
_SUFFIXES = ("", ".js", ".json", ".node", "/index.js", "/index.json", "/index.node")
_EXPORTS_APPLY = (
    rb"export\s+(?:async\s+)?(?:function\s*\*?|const|let|var)\s*apply\b|export\s*\{[^}]*\bapply\b|exports\.apply\b"
)
_EXPORTS_DEFAULT = rb"export\s+default|module\.exports\s*=|\bas default\b"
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


def is_path(module: Value) -> bool:
    return isinstance(module, str) and (module.startswith(("./", "../", "file:")) or os.path.isabs(module))


def to_path(module: str, base: Path) -> Path:
    if module.startswith("file:"):
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        module = url2pathname(urlsplit(module).path)
    return Path(os.path.normpath(os.path.join(base, module.partition("?")[0])))


def entry(package: Package, subpath: str = ".") -> tuple[str | None, Path | None]:
    """The file that the manifest names for a subpath (None if it exports none), and where it is, if it exists."""
    exports = package.fields.get("exports")
    if exports is None and subpath == ".":
        main = package.fields.get("main")
        declared = main if isinstance(main, str) and main else "index.js"
        choices = [declared + suffix for suffix in _SUFFIXES] + ["index.js"]
    elif (target := subpath if exports is None else _exported(exports, subpath)) is None:
        return None, None
    else:
        declared, choices = target, [target]
    paths = (package.inside(choice) for choice in choices)
    return declared, next((path for path in paths if path and os.path.isfile(path)), None)


def _exported(exports: Value, subpath: str) -> str | None:
    if not (isinstance(exports, dict) and any(key.startswith(".") for key in exports)):
        exports = {".": exports}
    if subpath in exports:
        return _target(exports[subpath])
    for pattern in sorted(exports, key=lambda key: (-key.find("*"), -len(key))):
        head, star, tail = pattern.partition("*")
        if star and subpath.startswith(head) and subpath.endswith(tail) and len(subpath) >= len(pattern):
            target = _target(exports[pattern])
            return target and target.replace("*", subpath[len(head) : len(subpath) - len(tail)])
    return None


def _target(value: Value) -> str | None:
    if isinstance(value, dict):
        value = [choice for condition, choice in value.items() if condition in _CONDITIONS]
    if isinstance(value, list):
        return next(filter(None, map(_target, value)), None)
    return value if isinstance(value, str) else None


def relative_import(importer: Path, module: str) -> Path | None:
    """The file behind `./x`, with the suffixes that `require` tries."""
    base = str(to_path(module, importer.parent))
    return next((Path(base + suffix) for suffix in _SUFFIXES if os.path.isfile(base + suffix)), None)


def loaded_with(
    start: Path, package: Package, find_imports: Callable[[bytes], dict[str, int]] = syntax.possible_imports
) -> Iterator[tuple[Path, bytes, dict[str, int]]]:
    """An entry file and the package's files that it imports, each with its source and its imports."""
    queue, seen = [start], {start}
    for path in queue:
        if path.suffix not in (".js", ".mjs", ".cjs") or path.stat().st_size > MAX_BYTES:
            continue
        source = path.read_bytes()
        imports = find_imports(source)
        yield path, source, imports
        for module in imports:
            found = relative_import(path, module) if module.startswith(".") else None
            if found and found not in seen and found.is_relative_to(package.root):
                seen.add(found)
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
    sources = (source for _, source, _ in loaded_with(start, package)) if start else ()
    return any(
        re.search(_EXPORTS_APPLY, source) or (re.search(_EXPORTS_DEFAULT, source) and re.search(_TAKES_CONTEXT, source))
        for source in sources
    )
