"""Measuring an installed DSH. The tables that ship and those in the cache both come from here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from dsh_pm.formats.values import TextError, Value, leaves, mapping, to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host import trials
from dsh_pm.host.scratch_home import Command, ProbeError, ScratchHome, scratch_home
from dsh_pm.host.table import SCOPE, Parts
from dsh_pm.system import context, process

_MAX_EXPORTS = 1000
"""A longer list is generated constants, and would be most of the table."""
_MAX_DEFAULT_LENGTH = 80


def measure(command: Command, fingerprint: str) -> Parts:
    """A part that cannot be read is left out, and named under `unknown` with its cause."""
    unknown: dict[str, str] = {}

    def attempt(part: str, read: Callable[[], Value]) -> Value:
        try:
            return read()
        except (ProbeError, TextError) as error:
            unknown[part] = str(error)
            return {}

    # Older hosts set up a home as they start, so two starts at once cannot share one.
    with scratch_home(command) as first, scratch_home(command) as second:

        def read_surface() -> tuple[Value, Value, Value]:
            modules = attempt("packages", lambda: first.ask("probe_modules.mjs"))
            bundles = attempt("bundles", lambda: _bundles(modules))
            return modules, bundles, attempt("services", lambda: _boot(first, modules, bundles))

        jobs: list[Callable[[], Value]] = [read_surface, lambda: attempt("abilities", lambda: trials.measure(second))]
        (modules, bundles, booted), abilities = process.side_by_side(lambda job: job(), jobs)
    unknown.update(modules.get("unknown", {}))
    if abilities.get("dies_on_faulty_row"):
        unknown.pop("required", None)  # Every row is required.
    summary = {
        "fingerprint": fingerprint,
        "unknown": unknown,
        "abilities": abilities,
        "required": modules.get("required"),
        "broken": modules.get("broken", {}),
        "node": mapping(modules.get("node")).get("version"),
        "templates": modules.get("templates"),
    }
    return {"summary": summary, "bundles": bundles, **_surface(modules, booted, [str(first.folder)])}


def _surface(modules: Value, booted: Value, places: list[str]) -> Parts:
    if not modules:
        return {}
    places = [*places, str(context.user_home())]
    exports = {name: " ".join(names) for name, names in modules["exports"].items() if len(names) <= _MAX_EXPORTS}
    parts: Parts = {
        "packages": modules["packages"],
        "exports": exports,
        "schemas": {name: _portable(schema, places) for name, schema in modules["schemas"].items()},
        "page": {"seeds": modules.get("seeds"), "packages": modules["clients"]},
        "node": {"builtins": modules["node"]["builtins"]},
    }
    if booted:
        provided = {**modules["provided"], **booted["provided"]}
        both = {name: [_sorted(provided[name]), modules["awaited"].get(name)] for name in sorted(provided)}
        parts["services"] = {"": [sorted(booted["launcher"]), []], **both}
        parts["conditions"] = dict(sorted(booted["conditions"].items()))
    if booted.get("settings"):
        sections = sorted(booted["settings"].items())
        parts["settings"] = {name: {**each, "schema": _portable(each["schema"], places)} for name, each in sections}
    return parts


def _sorted(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else sorted(names)


def _bundles(modules: Value) -> dict[str, Value]:
    return {
        name: to_json([_outline(item) for text in texts for item in Document(text).value])
        for name, texts in modules.get("bundles", {}).items()
    }


def _outline(item: Value) -> Value:
    """Ids, module names and switches, and no config, which is DSH's own text."""
    kept = {key: item[key] for key in ("id", "name", "group", "disabled", "inject", "isolate") if key in item}
    if "insert" in item:
        return {**kept, "insert": [_outline(row) for row in item["insert"]]}
    if item.get("group"):
        return {**kept, "config": [_outline(row) for row in item.get("config") or ()]}
    if "config" in item:
        is_preset = item.get("name") == f"{SCOPE}dsh-agent-preset"
        return {**kept, "config": {"id": mapping(item["config"]).get("id")} if is_preset else {}}
    return kept


def _boot(home: ScratchHome, modules: Value, bundles: dict[str, Value]) -> Value:
    """Start the web app, without the rows that this build cannot import."""
    if not (template := mapping(modules.get("templates")).get("web")):
        raise ProbeError("its web profile is unknown")
    rows = [row for name in template for item in bundles.get(name, ()) for row in item.get("insert", ())]
    off = [{"id": row["id"], "disabled": True} for row in rows if row.get("name") in modules["broken"]]
    return home.ask("probe_services.mjs", bundles=template, overrides=off, arguments=["--no-open", "--port", "0"])


def _portable(schema: Value, places: list[str]) -> Value:
    """A schema without its descriptions, and without defaults that are long texts or paths of this machine."""
    if schema is None:
        return {"nodes": [{"type": "any"}]}
    nodes = [_without_default(node) if _is_private(node.get("default"), places) else node for node in schema["nodes"]]
    return {"nodes": nodes, "hasTexts": True} if schema["texts"] else {"nodes": nodes}


def _is_private(default: Value, places: list[str]) -> bool:
    texts = [text for _, text in leaves(default) if isinstance(text, str)]
    return any(
        len(text) > _MAX_DEFAULT_LENGTH or (os.path.isabs(text) and (text.startswith(tuple(places)) or _exists(text)))
        for text in texts
    )


def _exists(path: str) -> bool:
    return len(path) > 1 and os.path.exists(path)


def _without_default(node: dict[str, Value]) -> dict[str, Value]:
    return {**{key: value for key, value in node.items() if key != "default"}, "opaqueDefault": True}
