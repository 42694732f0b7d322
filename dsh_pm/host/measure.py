"""Measuring an installed DSH. The tables that ship and those in the cache both come from here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import NotRequired, TypedDict, TypeVar

from dsh_pm.dataclasses import dataclass, field
from dsh_pm.formats.values import Fields, TextError, Value, leaves, mapping, mappings, to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host import trials
from dsh_pm.host.parts import Description, EnvRules, NodeFields, Parts, Section, Summary
from dsh_pm.host.scratch_home import Command, ProbeError, ScratchHome, scratch_home
from dsh_pm.host.table import SCOPE
from dsh_pm.language import english
from dsh_pm.system import context, process

T = TypeVar("T")

_MAX_EXPORTS = 1000
"""A longer list is generated constants, and would be most of the table."""
_MAX_DEFAULT_LENGTH = 80


class _Node(TypedDict):
    version: str
    builtins: list[str]


class _Modules(TypedDict):
    """The answer of probe_modules.mjs."""

    packages: dict[str, list[str]]
    exports: dict[str, list[str]]
    schemas: dict[str, Description | None]
    awaited: dict[str, list[str] | None]
    provided: dict[str, list[str] | None]
    broken: dict[str, str]
    unknown: dict[str, str]
    bundles: dict[str, list[str]]
    clients: list[str]
    node: _Node
    required: NotRequired[list[str]]
    templates: NotRequired[dict[str, list[str]]]
    seeds: NotRequired[list[str]]
    env: NotRequired[EnvRules]


class _Started(TypedDict):
    """The answer of probe_services.mjs."""

    provided: dict[str, list[str] | None]
    launcher: list[str]
    conditions: dict[str, dict[str, list[str]]]
    settings: NotRequired[dict[str, Section]]


@dataclass
class _Answers:
    modules: _Modules | None = None
    bundles: dict[str, list[Fields]] = field(default_factory=dict)
    started: _Started | None = None
    abilities: dict[str, bool] = field(default_factory=dict)


@english()
def measure(command: Command, fingerprint: str) -> Parts:
    """A part that cannot be read is left out, and named under `unknown` with its cause."""
    unknown: dict[str, str] = {}
    read = _Answers()

    def attempt(part: str, ask: Callable[[], T]) -> T | None:
        try:
            return ask()
        except (ProbeError, TextError) as error:
            unknown[part] = str(error)
            return None

    # Older hosts set up a home as they start, so two starts at once cannot share one.
    with scratch_home(command) as first, scratch_home(command) as second:

        def read_surface() -> None:
            read.modules = attempt("packages", lambda: first.ask("probe_modules.mjs"))
            read.bundles = attempt("bundles", lambda: _bundles(read.modules)) or {}
            read.started = attempt("services", lambda: _boot(first, read.modules, read.bundles))

        def read_abilities() -> None:
            read.abilities = attempt("abilities", lambda: trials.measure(second)) or {}

        process.side_by_side(lambda job: job(), [read_surface, read_abilities])
    modules = read.modules
    unknown.update(modules["unknown"] if modules else {})
    if read.abilities.get("dies_on_faulty_row"):
        unknown.pop("required", None)  # Every row is required.
    summary = Summary(
        fingerprint=fingerprint,
        unknown=unknown,
        abilities=read.abilities,
        required=modules.get("required") if modules else None,
        broken=modules["broken"] if modules else {},
        node=modules["node"]["version"] if modules else None,
        templates=modules.get("templates") if modules else None,
    )
    surface = _surface(modules, read.started, [str(first.folder), str(context.user_home())]) if modules else {}
    return {"summary": summary, "bundles": read.bundles, **surface}


def _surface(modules: _Modules, started: _Started | None, places: list[str]) -> Parts:
    exports = {name: " ".join(names) for name, names in modules["exports"].items() if len(names) <= _MAX_EXPORTS}
    parts: Parts = {
        "packages": modules["packages"],
        "exports": exports,
        "schemas": {name: _portable(schema, places) for name, schema in modules["schemas"].items()},
        "page": {"seeds": modules.get("seeds"), "packages": modules["clients"]},
        "node": {"builtins": modules["node"]["builtins"]},
    }
    if "env" in modules:
        parts["env"] = modules["env"]
    if started:
        provided = {**modules["provided"], **started["provided"]}
        both = {name: (_sorted(provided[name]), modules["awaited"].get(name)) for name in sorted(provided)}
        parts["services"] = {"": (sorted(started["launcher"]), []), **both}
        parts["conditions"] = dict(sorted(started["conditions"].items()))
    if started and (sections := started.get("settings")):
        parts["settings"] = {
            name: {**sections[name], "schema": _portable(sections[name]["schema"], places)} for name in sorted(sections)
        }
    return parts


def _sorted(names: Iterable[str] | None) -> list[str] | None:
    return None if names is None else sorted(names)


def _bundles(modules: _Modules | None) -> dict[str, list[Fields]]:
    return {
        name: mappings(to_json([_outline(item) for text in texts for item in mappings(Document(text).value)]))
        for name, texts in (modules["bundles"] if modules else {}).items()
    }


def _outline(item: Fields) -> Fields:
    """Ids, module names and switches, and no config, which is DSH's own text."""
    kept: Fields = {key: item[key] for key in ("id", "name", "group", "disabled", "inject", "isolate") if key in item}
    if "insert" in item:
        return {**kept, "insert": [_outline(row) for row in mappings(item["insert"])]}
    if item.get("group"):
        return {**kept, "config": [_outline(row) for row in mappings(item.get("config"))]}
    if "config" in item:
        is_preset = item.get("name") == f"{SCOPE}dsh-agent-preset"
        return {**kept, "config": {"id": mapping(item["config"]).get("id")} if is_preset else {}}
    return kept


def _boot(home: ScratchHome, modules: _Modules | None, bundles: dict[str, list[Fields]]) -> _Started:
    """Start the web app, without the rows that this build cannot import."""
    if not modules or not (template := (modules.get("templates") or {}).get("web")):
        raise ProbeError("its web profile is unknown")
    rows = [row for name in template for item in bundles.get(name, ()) for row in mappings(item.get("insert"))]
    off = [{"id": row["id"], "disabled": True} for row in rows if row.get("name") in modules["broken"]]
    started: _Started = home.ask(
        "probe_services.mjs", bundles=template, overrides=off, arguments=["--no-open", "--port", "0"]
    )
    return started


def _portable(schema: Description | None, places: list[str]) -> Description:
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


def _without_default(node: NodeFields) -> NodeFields:
    rest = node.copy()
    del rest["default"]
    return {**rest, "opaqueDefault": True}
