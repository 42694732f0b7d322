"""Measuring an installed DSH. The tables that ship and those in the cache both come from here."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired, TypedDict, TypeVar

from dsh_pm.diagnostics import general
from dsh_pm.formats import yaml_document
from dsh_pm.formats.values import Fields, TextError, Value, from_json, leaves, mapping, mappings, same, to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host import identity
from dsh_pm.host import scratch_home as host_scratch_home
from dsh_pm.host.scratch_home import Command, ProbeError, ScratchHome, scratch_home
from dsh_pm.host.table import SCOPE, Description, EnvRules, NodeFields, Parts, Section, Summary
from dsh_pm.language import _, english
from dsh_pm.system import cache, context, filesystem, process

T = TypeVar("T")

_MAX_EXPORTS = 1000
"""A longer list is generated constants, and would be most of the table."""
_MAX_DEFAULT_LENGTH = 80

_NOT_IN_BOX = re.compile("cannot resolve profile bundle|declares no dsh.bundle")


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
            read.abilities = attempt("abilities", lambda: measure_abilities(second)) or {}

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


class Trial(NamedTuple):
    name: str
    """Also the mark that the trial's row leaves when it runs."""
    ability: str
    if_it_runs: bool
    """The ability's value if DSH starts and the row runs."""
    files: Mapping[str, Value]
    bundles: Sequence[str] = ()
    rows: Sequence[Value] = ()
    link: str | None = None
    """A folder of the trial's files that is linked into node_modules, under its own name."""


def _code(mark: str) -> str:
    return f"export function apply() {{ (globalThis.dshpmRan ??= []).push('{mark}') }}"


def _rows(name: str, ability: str, if_it_runs: bool, more: Sequence[Value] = (), bundles: Sequence[str] = ()) -> Trial:
    rows = [*more, {"id": name, "name": f"./{name}.mjs"}]
    return Trial(name, ability, if_it_runs, {f"{name}.mjs": _code(name)}, bundles, rows)


def _bundle(name: str, ability: str, if_it_runs: bool, module: str | None = None, **fields: Value) -> Trial:
    manifest = {"name": name, "version": "1.0.0", "main": "main.mjs", "dsh": {"bundle": {"patch": "./rows.yml"}}}
    files = {
        "package.json": {**manifest, **fields},
        "rows.yml": [{"insert": [{"id": name, "name": module or name}]}],
        "main.mjs": _code(name),
        "node_modules/inner/package.json": {"name": "inner", "version": "1.0.0", "main": "main.mjs"},
        "node_modules/inner/main.mjs": _code(name),
    }
    return Trial(name, ability, if_it_runs, {f"node_modules/{name}/{path}": files[path] for path in files}, [name])


def _linked(name: str, ability: str) -> Trial:
    """A plugin outside the home's profiles, whose imports Node by itself cannot find."""
    folder, peer = f"../../{name}", "@deepseek-ai/cordis"
    manifest = {"name": name, "version": "1.0.0", "main": "main.mjs", "peerDependencies": {peer: "*"}}
    files = {f"{folder}/package.json": manifest, f"{folder}/main.mjs": f"import '{peer}'\n{_code(name)}"}
    return Trial(name, ability, True, files, rows=[{"id": name, "name": name}], link=folder)


_HARMLESS = (
    _bundle("control", "", True),
    _bundle("peers", "checks_version_ranges", False, peerDependencies={"@deepseek-ai/dsh": "<0.0.1"}),
    _bundle("engines", "reads_engines", False, engines={"dsh": "<0.0.1"}),
)
_DANGEROUS = (
    _rows("faulty-row", "dies_on_faulty_row", False, [{"id": "absent", "name": "./absent.mjs"}]),
    _rows("same-id", "dies_on_duplicate_id", False, [{"id": "same-id", "name": "./same-id.mjs"}]),
    _rows("faulty-bundle", "dies_on_faulty_bundle", False, bundles=["absent"]),
    _bundle("twice", "dies_on_repeated_bundle", False)._replace(bundles=["twice", "twice"]),
    _bundle("list", "reads_patch_lists", True, dsh={"bundle": {"patch": ["./rows.yml"]}}),
    _bundle("relative", "resolves_from_patch_file", True, "./main.mjs"),
    _bundle("nested", "resolves_from_bundle", True, "inner", dependencies={"inner": "1.0.0"}),
    _linked("linked", "shares_peers_with_links"),
)


def measure_abilities(home: ScratchHome) -> dict[str, bool]:
    """One start answers for a host that survives them all. Any other needs a start for each dangerous trial."""
    trials = (*_HARMLESS, *_DANGEROUS)
    try:
        ran = _start(home, "all", trials)
    except ProbeError:
        ran = _start(home, "harmless", _HARMLESS)
        ran += [trial.name for trial in _DANGEROUS if _survives(home, trial)]
    if "control" not in ran:
        raise ProbeError("a plain bundle did not run")
    return {trial.ability: (trial.name in ran) == trial.if_it_runs for trial in trials if trial.ability}


def _survives(home: ScratchHome, trial: Trial) -> bool:
    try:
        return trial.name in _start(home, trial.name, [trial])
    except ProbeError as error:
        if error.was_stopped:
            raise
        return False


def _start(home: ScratchHome, name: str, trials: Sequence[Trial]) -> list[str]:
    profile = f"trial-{name}"
    folder = home.profile(profile, files={path: content for trial in trials for path, content in trial.files.items()})
    (folder / "node_modules").mkdir(exist_ok=True)
    for trial in trials:
        if trial.link:
            filesystem.link_folder(str((folder / trial.link).resolve()), folder / "node_modules" / trial.name)
    rows = [{"insert": trial.rows} for trial in trials if trial.rows]
    bundles = [bundle for trial in trials for bundle in trial.bundles]
    return list(home.ask("probe_start.mjs", bundles=bundles, overrides=rows, name=profile))


def dump_layer(command: identity.Command, identity: str, beneath: tuple[str, ...], bundle: str) -> list[Fields] | None:
    """The patch items that an in-box bundle adds to those beneath it; None if the host does not ship it."""

    def remembered(key: str, compute: Callable[[], list[Fields] | None]) -> list[Fields] | None:
        found = cache.remembered("host", key, lambda: to_json(compute()))
        return None if found is None else mappings(from_json(found))

    def rows(bundles: tuple[str, ...]) -> list[Fields] | None:
        return remembered(f"rows {identity} {bundles}", lambda: _dumped_rows(command, bundles))

    def ask() -> list[Fields] | None:
        after = rows((*beneath, bundle))
        return None if after is None else _difference(rows(beneath) or [], after)

    return remembered(f"layer {identity} {beneath} {bundle}", ask)


def _dumped_rows(command: identity.Command, bundles: tuple[str, ...]) -> list[Fields] | None:
    if not bundles:
        return []
    step = context.step(_("Reading DSH's own rows of {bundle} (once)").format(bundle=bundles[-1]))
    with step, host_scratch_home.scratch_home(command) as home:
        home.profile("probe", bundles)
        status, output, errors = home.run("--profile", "probe", "--dump-default-config")
    if _NOT_IN_BOX.search(errors):
        return None
    if status:
        raise general.HOST_FAILED.refusal(program=command[-1], cause=host_scratch_home.cause_in(errors))
    return mappings(yaml_document.Document(output).value)


def _difference(before: list[Fields], after: list[Fields]) -> list[Fields]:
    overrides = []
    for old, new in zip(before, after, strict=False):
        if changed := {key: value for key, value in new.items() if not same(old.get(key), value)}:
            overrides.append({"id": new.get("id"), **changed})
    return [*overrides, {"insert": after[len(before) :]}]
