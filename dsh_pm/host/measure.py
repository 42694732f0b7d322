"""Measuring an installed DSH. The tables that ship and those in the cache both come from here."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

from dsh_pm.diagnostics import general
from dsh_pm.formats.values import Fields, TextError, Value, from_json, leaves, mapping, mappings, same, to_json
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host import releases
from dsh_pm.host.scratch_home import Command, ProbeError, ScratchHome, cause_in, scratch_home
from dsh_pm.host.table import SCOPE, Description, EnvRules, PageServices, Parts, Section, Summary
from dsh_pm.language import _, english
from dsh_pm.system import cache, context, filesystem, process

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
    settings: NotRequired[dict[str, Section]]


@dataclass
class _Answers:
    """What one of the two halves of a measurement has read. Each half fills its own fields."""

    modules: _Modules | None = None
    bundles: dict[str, list[Fields]] = field(default_factory=dict)
    templates: dict[str, list[str]] = field(default_factory=dict)
    started: _Started | None = None
    abilities: dict[str, bool] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    """Each part that could not be read, with the cause."""


@english()
def measure(command: Command, fingerprint: str) -> Parts:
    """Return the table of a DSH. A part that cannot be read is left out, and named under `unknown` with its cause."""
    # Older hosts set up a home as they start, so two starts at once cannot share one.
    with scratch_home(command) as first, scratch_home(command) as second:
        jobs = [partial(_read_surface, first), partial(_read_abilities, second)]
        surface, behaviour = process.side_by_side(lambda job: job(), jobs)

    summary = Summary(
        fingerprint=fingerprint,
        unknown={**surface.unknown, **behaviour.unknown},
        abilities=behaviour.abilities,
        required=None,
        broken={},
        node=None,
        templates=surface.templates or None,
    )
    parts: Parts = {"summary": summary, "bundles": surface.bundles}
    modules = surface.modules
    if not modules:
        return parts

    summary["required"] = modules.get("required")
    summary["broken"] = modules["broken"]
    summary["node"] = modules["node"]["version"]
    # The modes left the row `tools` when executors became packages of their own.
    summary["abilities"]["rejects_tool_mode"] = f"{SCOPE}dsh-tool-executor-native" in modules["packages"]
    if behaviour.abilities.get("dies_on_faulty_row"):
        summary["unknown"].pop("required", None)  # Every row is required.
    private_folders = (str(first.folder), str(context.user_home()))
    parts.update(_parts_from_modules(modules, private_folders))
    if surface.started:
        parts.update(_parts_from_start(modules, surface.started, private_folders))
    return parts


def _read_surface(home: ScratchHome) -> _Answers:
    answers = _Answers()
    try:
        answers.modules = home.ask("probe_modules.mjs")
    except ProbeError as error:
        answers.unknown["packages"] = str(error)
    if answers.modules:
        answers.unknown.update(answers.modules["unknown"])
        answers.templates = answers.modules.get("templates", {})
        try:
            answers.bundles = _outline_bundles(answers.modules)
        except TextError as error:
            answers.unknown["bundles"] = str(error)
    if not answers.templates:
        answers.unknown.pop("templates", None)
        try:
            answers.templates = _create_default_profiles(home)
        except ProbeError as error:
            answers.unknown["templates"] = str(error)
    try:
        answers.started = _start_web_app(home, answers)
        answers.unknown.update(answers.started["unknown"])
    except ProbeError as error:
        answers.unknown["services"] = str(error)
    return answers


def _create_default_profiles(home: ScratchHome) -> dict[str, list[str]]:
    """Let DSH create each default profile, and return their bundles.

    Its command line does not list their names, so those of the newest recorded release are tried.
    """
    templates = {}
    for name in releases.nearest(None).templates:
        home.run("--profile", name, "--dump-default-config")
        bundles = home.listed_bundles(name)
        if bundles:
            templates[name] = bundles
    if not templates:
        raise ProbeError("a dump created no profile")
    return templates


def _read_abilities(home: ScratchHome) -> _Answers:
    try:
        return _Answers(abilities=_try_abilities(home))
    except ProbeError as error:
        return _Answers(unknown={"abilities": str(error)})


def _parts_from_modules(modules: _Modules, private_folders: tuple[str, ...]) -> Parts:
    exports = {name: " ".join(names) for name, names in modules["exports"].items() if len(names) <= _MAX_EXPORTS}
    parts: Parts = {
        "packages": modules["packages"],
        "exports": exports,
        "page": {
            "seeds": modules.get("seeds"),
            "packages": modules["clients"],
            "services": modules.get("page_services"),
        },
        "node": {"builtins": modules["node"]["builtins"]},
    }
    if "schemas" in modules:
        parts["schemas"] = {name: _portable(schema, private_folders) for name, schema in modules["schemas"].items()}
    if "env" in modules:
        parts["env"] = modules["env"]
    return parts


def _parts_from_start(modules: _Modules, started: _Started, private_folders: tuple[str, ...]) -> Parts:
    parts: Parts = {}
    running = started.get("services")
    if running:
        parts["services"] = {"": (sorted(running["launcher"]), [])}
        parts["conditions"] = dict(sorted(running["conditions"].items()))
        provided = {**modules["provided"], **running["provided"]}
        for module, services in sorted(provided.items()):
            if services is not None:
                services = sorted(services)
            parts["services"][module] = (services, modules["awaited"].get(module))

    sections = started.get("settings")
    if sections:
        parts["settings"] = {}
        for name, section in sorted(sections.items()):
            parts["settings"][name] = {**section, "schema": _portable(section["schema"], private_folders)}
    return parts


def _outline_bundles(modules: _Modules) -> dict[str, list[Fields]]:
    bundles = {}
    for name, patch_texts in modules.get("bundles", {}).items():
        items = []
        for text in patch_texts:
            for item in mappings(Document(text).value):
                items.append(_outline(item))
        bundles[name] = mappings(to_json(items))
    return bundles


def _outline(item: Fields) -> Fields:
    """Keep the ids, module names and switches of a patch item, and drop its config, which is DSH's own text."""
    kept: Fields = {key: item[key] for key in ("id", "name", "group", "disabled", "inject", "isolate") if key in item}
    if "insert" in item:
        return {**kept, "insert": [_outline(row) for row in mappings(item["insert"])]}
    if item.get("group"):
        return {**kept, "config": [_outline(row) for row in mappings(item.get("config"))]}
    if "config" not in item:
        return kept
    if item.get("name") == f"{SCOPE}dsh-agent-preset":
        return {**kept, "config": {"id": mapping(item["config"]).get("id")}}
    return {**kept, "config": {}}


def _start_web_app(home: ScratchHome, answers: _Answers) -> _Started:
    """Start the web app, without the rows that this build cannot import."""
    if not answers.modules:
        # A start shows only the web profile's services, and other profiles would seem to lack theirs.
        raise ProbeError(answers.unknown["packages"])
    bundles = answers.templates.get("web") or releases.nearest(None).templates["web"]
    overrides = []
    for name in bundles:
        for item in answers.bundles.get(name, ()):
            for row in mappings(item.get("insert")):
                if row.get("name") in answers.modules["broken"]:
                    overrides.append({"id": row["id"], "disabled": True})
    started: _Started = home.ask(
        "probe_services.mjs", bundles=bundles, overrides=overrides, arguments=["--no-open", "--port", "0"]
    )
    return started


def _portable(schema: Description | None, private_folders: tuple[str, ...]) -> Description:
    """Return a schema without its descriptions, and without defaults that are long texts or paths of this machine."""
    if schema is None:
        return {"nodes": [{"type": "any"}]}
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


def _try_abilities(home: ScratchHome) -> dict[str, bool]:
    """Run the trials in one start. A host that does not survive that needs a start for each dangerous trial."""
    trials = (*_HARMLESS, *_DANGEROUS)
    try:
        ran = _start(home, "all", trials)
    except ProbeError:
        ran = _start(home, "harmless", _HARMLESS)
        for trial in _DANGEROUS:
            if _survives(home, trial):
                ran.append(trial.name)
    if "control" not in ran:
        raise ProbeError("a plain bundle did not run")
    abilities = {}
    for trial in trials:
        if trial.ability:
            did_run = trial.name in ran
            abilities[trial.ability] = did_run == trial.if_it_runs
    return abilities


def _survives(home: ScratchHome, trial: Trial) -> bool:
    try:
        return trial.name in _start(home, trial.name, [trial])
    except ProbeError as error:
        if error.was_stopped:
            raise
        return False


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


def dump_layer(command: Command, identity: str, beneath: tuple[str, ...], bundle: str) -> list[Fields] | None:
    """Return the patch items that an in-box bundle adds to those beneath it, or None if the host does not ship it."""

    def rows_of(bundles: tuple[str, ...]) -> list[Fields] | None:
        return _remembered(f"rows {identity} {bundles}", lambda: _dumped_rows(command, bundles))

    def compare_dumps() -> list[Fields] | None:
        after = rows_of((*beneath, bundle))
        if after is None:
            return None
        return _difference(rows_of(beneath) or [], after)

    return _remembered(f"layer {identity} {beneath} {bundle}", compare_dumps)


def is_retired(command: Command, identity: str, bundle: str) -> bool:
    """Return whether DSH takes the bundle out of a profile that lists it."""

    def dump() -> bool:
        with scratch_home(command) as home:
            home.profile("probe", [bundle])
            home.run("--profile", "probe", "--dump-default-config")
            return bundle not in home.listed_bundles("probe")

    return cache.remembered("host", f"retired {identity} {bundle}", dump)


def _remembered(key: str, compute: Callable[[], list[Fields] | None]) -> list[Fields] | None:
    stored = cache.remembered("host", key, lambda: to_json(compute()))
    if stored is None:
        return None
    return mappings(from_json(stored))


def _dumped_rows(command: Command, bundles: tuple[str, ...]) -> list[Fields] | None:
    if not bundles:
        return []
    step = context.step(_("Reading DSH's own rows of {bundle} (once)").format(bundle=bundles[-1]))
    with step, scratch_home(command) as home:
        home.profile("probe", bundles)
        status, output, errors = home.run("--profile", "probe", "--dump-default-config")
    if _NOT_IN_BOX.search(errors):
        return None
    if status:
        raise general.HOST_FAILED.refusal(program=command[-1], cause=cause_in(errors))
    return mappings(Document(output).value)


def _difference(before: list[Fields], after: list[Fields]) -> list[Fields]:
    overrides = []
    for old, new in zip(before, after, strict=False):
        changed = {key: value for key, value in new.items() if not same(old.get(key), value)}
        if changed:
            overrides.append({"id": new.get("id"), **changed})
    return [*overrides, {"insert": after[len(before) :]}]
