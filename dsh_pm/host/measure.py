"""Measuring an installed DSH. The tables that ship and those in the cache both come from here."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

from dsh_pm.formats.values import Fields, TextError, Value, leaves, mapping, mappings, to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host import releases
from dsh_pm.host.scratch_home import Command, ProbeError, ScratchHome, scratch_home
from dsh_pm.host.table import SCOPE, Description, EnvRules, Page, PageServices, Section, Summary, Table
from dsh_pm.language import english
from dsh_pm.system import context, filesystem, process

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
    awaited: dict[str, list[str] | None]
    provided: dict[str, list[str] | None]
    broken: dict[str, str]
    unknown: dict[str, str]
    clients: list[str]
    node: _Node
    schemas: NotRequired[dict[str, Description | None]]
    bundles: NotRequired[dict[str, list[str]]]
    required: NotRequired[list[str]]
    templates: NotRequired[dict[str, list[str]]]
    seeds: NotRequired[list[str]]
    page_services: NotRequired[PageServices]
    env: NotRequired[EnvRules]


class _Services(TypedDict):
    provided: dict[str, list[str] | None]
    launcher: list[str]
    conditions: dict[str, dict[str, list[str]]]


class _Started(TypedDict):
    """The answer of probe_services.mjs."""

    unknown: dict[str, str]
    services: NotRequired[_Services]
    settings: NotRequired[dict[str, Section] | None]


@english()
def measure(command: Command, version: str, fingerprint: str) -> Table:
    """Return the table of a DSH. A part that cannot be read is left empty, and named under `unknown` with its cause."""
    # Older hosts set up a home as they start, so two starts at once cannot share one.
    with scratch_home(command) as first, scratch_home(command) as second:
        jobs = [partial(_read_surface, first, version), partial(_read_abilities, second, version)]
        table, behaviour = process.side_by_side(lambda job: job(), jobs)

    abilities = behaviour.summary.get("abilities", {})
    unknown = table.unknown | behaviour.unknown
    if table.packages:
        # The modes left the row `tools` when executors became packages of their own.
        abilities["rejects_tool_mode"] = f"{SCOPE}dsh-tool-executor-native" in table.packages
    if abilities.get("dies_on_faulty_row"):
        unknown.pop("required", None)  # Every row is required.
    table.summary |= {"fingerprint": fingerprint, "unknown": unknown, "abilities": abilities}
    return table


def _read_surface(home: ScratchHome, version: str) -> Table:
    try:
        modules: _Modules = home.ask("probe_modules.mjs")
    except ProbeError as error:
        # A start shows only the web profile's services, and other profiles would seem to lack theirs.
        table = Table(version, {"unknown": {"packages": str(error), "services": str(error)}})
    else:
        table = _table_of_modules(home, version, modules)

    if not table.templates:
        table.summary["templates"] = _create_default_profiles(home)
        table.unknown.pop("templates", None)
    if not table.templates:
        table.unknown["templates"] = "a dump created no profile"

    if table.packages:
        try:
            _add_services(table, home, modules)
        except ProbeError as error:
            table.unknown["services"] = str(error)
    return table


def _table_of_modules(home: ScratchHome, version: str, modules: _Modules) -> Table:
    summary = Summary(
        unknown=modules["unknown"],
        required=modules.get("required"),
        broken=modules["broken"],
        node=modules["node"]["version"],
        templates=modules.get("templates", {}),
    )
    table = Table(version, summary, packages=modules["packages"], env=modules.get("env"))
    table.page = Page(seeds=modules.get("seeds"), packages=modules["clients"], services=modules.get("page_services"))
    table.node = {"builtins": modules["node"]["builtins"]}
    for name, exports in modules["exports"].items():
        if len(exports) <= _MAX_EXPORTS:
            table.exports[name] = " ".join(exports)
    for name, schema in modules.get("schemas", {}).items():
        table.schemas[name] = _portable(schema, home)
    try:
        table.bundles = _outline_bundles(modules)
    except TextError as error:
        table.unknown["bundles"] = str(error)
    return table


def _create_default_profiles(home: ScratchHome) -> dict[str, list[str]]:
    """Let DSH create each default profile, and return their bundles.

    Its command line does not list their names, so those of the newest recorded release are tried.
    """
    templates = {}
    for name in releases.nearest(None).templates:
        home.dump(name)
        bundles = home.listed_bundles(name)
        if bundles:
            templates[name] = bundles
    return templates


def _outline_bundles(modules: _Modules) -> dict[str, list[Fields]]:
    bundles = {}
    for name, patch_texts in modules.get("bundles", {}).items():
        items = []
        for text in patch_texts:
            items += _outline_all(Document(text).value)
        bundles[name] = mappings(to_json(items))
    return bundles


def _outline_all(items: Value) -> list[Fields]:
    return list(map(_outline, mappings(items)))


def _outline(item: Fields) -> Fields:
    """Keep the ids, module names and switches of a patch item, and drop its config, which is DSH's own text."""
    kept: Fields = {key: item[key] for key in ("id", "name", "group", "disabled", "inject", "isolate") if key in item}
    if "insert" in item:
        return {**kept, "insert": _outline_all(item["insert"])}
    if item.get("group"):
        return {**kept, "config": _outline_all(item.get("config"))}
    if "config" not in item:
        return kept
    if item.get("name") == f"{SCOPE}dsh-agent-preset":
        return {**kept, "config": {"id": mapping(item["config"]).get("id")}}
    return {**kept, "config": {}}


def _add_services(table: Table, home: ScratchHome, modules: _Modules) -> None:
    """Start the web app, without the rows that this build cannot import, and add what it shows to the table."""
    bundles = table.templates.get("web") or releases.nearest(None).templates["web"]
    overrides = []
    for name in bundles:
        for item in table.bundles.get(name, ()):
            for row in mappings(item.get("insert")):
                if row.get("name") in modules["broken"]:
                    overrides.append({"id": row["id"], "disabled": True})
    arguments = ["--no-open", "--port", "0"]
    started: _Started = home.ask("probe_services.mjs", bundles=bundles, overrides=overrides, arguments=arguments)

    table.unknown.update(started["unknown"])
    running = started.get("services")
    if running:
        table.services[""] = (sorted(running["launcher"]), [])
        table.conditions = dict(sorted(running["conditions"].items()))
        provided = modules["provided"] | running["provided"]
        for module, services in sorted(provided.items()):
            table.services[module] = (services and sorted(services), modules["awaited"].get(module))
    sections = started.get("settings") or {}
    for name, section in sorted(sections.items()):
        table.settings[name] = {**section, "schema": _portable(section["schema"], home)}


def _portable(schema: Description | None, home: ScratchHome) -> Description:
    """Return a schema without its descriptions, and without defaults that are long texts or paths of this machine."""
    if schema is None:
        return {"nodes": [{"type": "any"}]}
    private_folders = (str(home.folder), str(context.user_home()))
    portable: Description = {"nodes": []}
    for node in schema["nodes"]:
        if _is_private(node.get("default"), private_folders):
            node = node.copy()
            del node["default"]
            node["opaqueDefault"] = True
        portable["nodes"].append(node)
    if schema["texts"]:
        portable["hasTexts"] = True
    return portable


def _is_private(default: Value, private_folders: tuple[str, ...]) -> bool:
    for _path, text in leaves(default):
        if not isinstance(text, str):
            continue
        if len(text) > _MAX_DEFAULT_LENGTH:
            return True
        # A lone "/" exists on every machine.
        if os.path.isabs(text) and (text.startswith(private_folders) or (len(text) > 1 and os.path.exists(text))):
            return True
    return False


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


def _code(mark: str, condition: str = "true") -> str:
    leave_mark = f"if ({condition}) (globalThis.dshpmRan ??= []).push('{mark}')"
    return f"export function apply(ctx) {{ try {{ {leave_mark} }} catch {{}} }}"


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
    """Return a trial of a plugin outside the home's profiles, whose imports Node by itself cannot find."""
    folder = f"../../{name}"
    peer = "@deepseek-ai/cordis"
    manifest = {"name": name, "version": "1.0.0", "main": "main.mjs", "peerDependencies": {peer: "*"}}
    files = {f"{folder}/package.json": manifest, f"{folder}/main.mjs": f"import '{peer}'\n{_code(name)}"}
    return Trial(name, ability, True, files, rows=[{"id": name, "name": name}], link=folder)


_HARMLESS = (
    _bundle("control", "", True),
    _bundle("peers", "checks_version_ranges", False, peerDependencies={"@deepseek-ai/dsh": "<0.0.1"}),
    _bundle("engines", "reads_engines", False, engines={"dsh": "<0.0.1"}),
    _bundle("platforms", "reads_platforms", False, dsh={"bundle": {"patch": "./rows.yml", "platforms": ["aix"]}}),
    # A loader that does not validate takes 0 for false.
    _rows("zero", "validates_rows", False)._replace(rows=[{"id": "zero", "name": "./zero.mjs", "disabled": 0}]),
    _rows("root", "has_ctx_root", True)._replace(files={"root.mjs": _code("root", "ctx.root")}),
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


def _read_abilities(home: ScratchHome, version: str) -> Table:
    try:
        ran = _run_trials(home)
    except (ProbeError, OSError) as error:
        # One trial needs a link, which some disks cannot hold.
        return Table(version, {"unknown": {"abilities": str(error)}})
    if "control" not in ran:
        return Table(version, {"unknown": {"abilities": "a plain bundle did not run"}})
    abilities = {}
    for trial in (*_HARMLESS, *_DANGEROUS):
        if trial.ability:
            did_run = trial.name in ran
            abilities[trial.ability] = did_run == trial.if_it_runs
    return Table(version, {"abilities": abilities})


def _run_trials(home: ScratchHome) -> list[str]:
    """Run the trials in one start. A host that does not survive that needs a start for each dangerous trial."""
    with suppress(ProbeError):
        return _start(home, "all", (*_HARMLESS, *_DANGEROUS))
    ran = _start(home, "harmless", _HARMLESS)
    for trial in _DANGEROUS:
        try:
            ran += _start(home, trial.name, [trial])
        except ProbeError as error:
            if error.was_stopped:
                raise
    return ran


def _start(home: ScratchHome, name: str, trials: Sequence[Trial]) -> list[str]:
    """Start one profile with all the trials, and return the names of those whose rows ran."""
    profile = f"trial-{name}"
    bundles: list[str] = []
    inserts = []
    for trial in trials:
        folder = home.profile(profile, files=trial.files)
        (folder / "node_modules").mkdir(exist_ok=True)
        if trial.link:
            filesystem.link_folder(str((folder / trial.link).resolve()), folder / "node_modules" / trial.name)
        bundles += trial.bundles
        if trial.rows:
            inserts.append({"insert": trial.rows})
    return list(home.ask("probe_start.mjs", bundles=bundles, overrides=inserts, name=profile))
