"""Measuring abilities: small profiles, each with one oddity, and what DSH makes of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dsh_pm.formats.values import Value
from dsh_pm.host.scratch_home import ProbeError, ScratchHome
from dsh_pm.system import filesystem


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


def measure(home: ScratchHome) -> dict[str, bool]:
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
