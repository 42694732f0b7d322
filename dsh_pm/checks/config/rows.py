"""Which schema a row's config must fit, and when a plugin may be imported to learn it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypedDict

from dsh_pm.checks.config.schema import Schema
from dsh_pm.formats.values import MISSING, Value, same
from dsh_pm.host import scratch_home
from dsh_pm.host.model import Host, PresetForm
from dsh_pm.host.table import Description
from dsh_pm.language import _
from dsh_pm.profile import modules, presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.files import files_under
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.system import cache, context

_ANYTHING: Description = {"nodes": [{"type": "any"}]}

TIME_LIMIT_S = 20
_KIND = "schemas"
_CODE = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".json")


class Reason(Enum):
    NOT_FOUND = auto()
    """The module is missing, which another rule reports."""
    NOT_INSTALLED = auto()
    NOT_IMPORTED = auto()
    DRY_RUN = auto()
    NO_HOST = auto()
    UNKNOWN_HOST = auto()
    IMPORT_FAILED = auto()
    UNREADABLE = auto()
    """It is a validator that cannot describe itself."""


@dataclass(frozen=True)
class NoSchema:
    reason: Reason
    cause: str = ""


@dataclass(frozen=True)
class ConfiguredRow:
    row: Row
    preset: presets.Preset | None = None
    """The preset that the row is inside."""

    @property
    def label(self) -> str:
        return f"{self.preset.id}/{self.row.label}" if self.preset else self.row.label

    @property
    def config(self) -> Value:
        return self.row.fields.get("config", MISSING)

    @property
    def is_on(self) -> bool | None:
        holder = self.preset and self.preset.row
        return holder.is_on if holder and holder.is_on is not True and self.row.is_on is not False else self.row.is_on

    @property
    def is_in_box(self) -> bool:
        """Its config is as DSH ships it."""
        return (self.row.setters("config") or self.row.origins[:1])[-1].layer.tier is Tier.IN_BOX

    @property
    def is_overridden(self) -> bool:
        """Its config is not the one that its plugin or preset came with."""
        if not (setters := self.row.setters("config")):
            return False
        if (preset := self.preset) and preset.file:
            return presets.digest(preset.file.data or b"") != preset.packaged.get(presets.ROWS_FILE)
        layer = setters[-1].layer
        return layer.is_users or layer.name != self.row.origin.layer.name


def all_rows(profile: Profile, in_box: bool = True) -> Iterator[ConfiguredRow]:
    """The rows that load a module, with those inside the presets that this host reads.

    Without `in_box`, only those whose config is not as DSH ships it.
    """
    found = [ConfiguredRow(row) for row in profile.tree.rows if in_box or not _is_untouched(row)]
    is_row_form = profile.host.preset_form is PresetForm.ROW
    for preset in presets.presets(profile, in_box=True).values():
        if in_box or not (is_row_form and preset.row and _is_untouched(preset.row)):
            inner = preset.inner_rows() if is_row_form else preset.folder_rows()
            found += [ConfiguredRow(row, preset) for row in inner]
    loading = (each for each in found if isinstance(each.row.module, str) and not each.row.is_group)
    return (each for each in loading if in_box or not each.is_in_box)


def _is_untouched(row: Row) -> bool:
    return len(row.origins) == 1 and row.origin.layer.tier is Tier.IN_BOX


def schema_of(profile: Profile, each: ConfiguredRow, with_texts: bool = False) -> Schema | NoSchema:
    """From the host's table or the cache. Only `with_texts` can start DSH, and nothing here runs a plugin."""
    host, name = profile.host, str(each.row.module)
    if (module := _locate(profile, each)) is None:
        if name in host.surface.schemas:
            return Schema((host.described_schema if with_texts else host.surface.schema)(name) or _ANYTHING)
        is_unread = each.row.package_name and host.provides(each.row.package_name) and not host.surface.schemas
        return NoSchema(Reason.UNKNOWN_HOST if is_unread else Reason.NOT_FOUND)
    if isinstance(module, NoSchema):
        return module
    if (answer := _answer(profile, module)) is None:
        if not host.command:
            return NoSchema(Reason.NO_HOST)
        if each.is_on and context.imports() is not context.Imports.ANY:
            return NoSchema(Reason.DRY_RUN)
        return NoSchema(Reason.NOT_IMPORTED)
    if "error" in answer:
        return NoSchema(Reason.IMPORT_FAILED, answer["error"])
    schema = Schema(answer["schema"])
    return NoSchema(Reason.UNREADABLE) if schema.type == "unknown" else schema


@lru_cache(maxsize=64)
def _answer(profile: Profile, module: Module) -> Answer | None:
    """Finding it walks the plugin's files, and many rows may load one plugin."""
    return cached(profile.host, module)


def import_schemas(profile: Profile, rows: Iterable[ConfiguredRow], retry: bool = False) -> bool:
    """Learn the schemas of those rows whose plugins are installed and on. True if plugin code ran.

    Every import of a plugin goes through here, so that this function alone decides what a dry run may import.
    """
    if context.imports() is context.Imports.NONE:
        return False
    wanted = _running_modules(profile, rows)
    if wanted and context.imports() is context.Imports.INSTALLED:
        installed = _installed_modules(profile)
        wanted = [module for module in wanted if module in installed]
    if not wanted or not import_missing(profile.host, wanted, retry):
        return False
    _answer.cache_clear()
    return True


def _running_modules(profile: Profile, rows: Iterable[ConfiguredRow]) -> list[Module]:
    running = []
    for row in rows:
        module = _locate(profile, row) if row.is_on else None
        if isinstance(module, Module):
            running.append(module)
    return running


def _installed_modules(profile: Profile) -> set[Module]:
    """The modules that DSH already loads from the profile's own node_modules, whatever the change would make of it.

    A linked folder or a loose file is left out: it may be a checkout, whose code changes with each `git pull`.
    """
    on_disk = Profile.open(profile.layout, profile.host)
    node_modules = profile.layout.node_modules.resolve()
    running = _running_modules(on_disk, all_rows(on_disk))
    return {module for module in running if module.file.resolve().is_relative_to(node_modules)}


def overridden(profile: Profile) -> list[ConfiguredRow]:
    return [each for each in all_rows(profile, in_box=False) if each.is_overridden]


def changed(before: Profile, after: Profile, arriving: Collection[str]) -> list[ConfiguredRow]:
    """The overridden rows of `after` that a change switches on, or gives another config or an arriving package."""
    if not (now := [each for each in overridden(after) if each.is_on]):
        return []
    old = {(each.label, each.row.module): each for each in overridden(before) if each.is_on}

    def is_kept(each: ConfiguredRow) -> bool:
        was = old.get((each.label, each.row.module))
        is_new_code = each.row.package_name in arriving or each.row.origin.layer.name in arriving
        return was is not None and same(was.config, each.config) and not is_new_code

    return [each for each in now if not is_kept(each)]


def _locate(profile: Profile, each: ConfiguredRow) -> Module | NoSchema | None:
    """The plugin's file that a row loads. None if the module is the host's, or is missing."""
    name, bundle = str(each.row.module), each.row.origin.layer.package
    if bundle and bundle.name in profile.installs and not profile.host.provides(each.row.package_name or ""):
        return NoSchema(Reason.NOT_INSTALLED)
    if modules.is_path(name):
        path = modules.to_path(name, _base(profile, each))
        if path in profile.edits:
            return NoSchema(Reason.NOT_INSTALLED)
        is_packaged = bundle and path.is_relative_to(bundle.root)
        return _module(profile, name, path, bundle if is_packaged else None) if path.is_file() else None
    if not (parts := modules.split(name)) or profile.host.owns(parts[0]):
        return None
    package = profile.packages.get(parts[0]) or (bundle and profile.packages.dependency(bundle, parts[0]))
    if parts[0] in profile.installs or (package and package.is_staged):
        return NoSchema(Reason.NOT_INSTALLED)
    file = modules.entry(package, parts[1])[1] if package else None
    return _module(profile, name, file, package) if file else None


def _module(profile: Profile, name: str, file: Path, package: Package | None) -> Module:
    needed = (profile.packages.dependency(package, other) for other in package.dependencies) if package else ()
    return Module(name, file, package.root if package else None, tuple(map(str, filter(None, needed))))


def _base(profile: Profile, each: ConfiguredRow) -> Path:
    file = each.row.origin.layer.file
    if each.preset:
        return each.preset.folder if each.preset.file is file and file else profile.layout.folder
    return Path(file.path).parent if file and profile.host.abilities.resolves_from_patch_file else profile.layout.folder


def is_config_known(profile: Profile, row: Row) -> bool:
    """The built-in table holds no config."""
    setters = row.setters("config")
    return bool(profile.host.command) or not setters or setters[-1].layer.tier is not Tier.IN_BOX


# The schemas of plugins. A schema is code, so the real DSH imports it in a scratch home, and the answer is cached.


class Answer(TypedDict, total=False):
    schema: Description
    error: str


class Module(NamedTuple):
    name: str
    file: Path
    root: Path | None
    """Its package's folder. None for a loose file."""
    dependencies: tuple[str, ...] = ()
    """Their names and versions."""

    def key(self) -> str:
        """Names its content. The files are read again only when their sizes or times have changed."""
        folder = self.root or self.file.parent
        files = files_under(folder) if self.root else [path for path in sorted(folder.iterdir()) if path.is_file()]
        # Beside a loose file, JSON is DSH's own state.
        code = [path for path in files if path.suffix in (_CODE if self.root else _CODE[:-1])]

        def digest() -> str:
            total = hashlib.sha256()
            for path in code:
                total.update(os.fsencode(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
            return total.hexdigest()

        stamps = [(str(path), (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in code]
        content = cache.remembered(_KIND, f"files {hashlib.sha256(ascii(stamps).encode()).hexdigest()}", digest)
        return " ".join([content, os.path.relpath(self.file, folder), *self.dependencies])


def cached(host: Host, module: Module) -> Answer | None:
    """What an earlier import gave. With no DSH installed, the answer of any DSH will do."""
    try:
        answers = _answers(module.key())
    except OSError as error:
        return {"error": error.strerror or str(error)}
    if host.command:
        return answers.get(host.identity)
    return next((answer for answer in answers.values() if "schema" in answer), None)


def _answers(key: str) -> dict[str, Answer]:
    try:
        answers: dict[str, Answer] = cache.load(_KIND, key)
    except KeyError:
        return {}
    return answers


def import_missing(host: Host, modules: Iterable[Module], retry: bool = False) -> bool:
    """Import those that have no answer yet, or with `retry` no schema. This runs their code. True if any ran."""
    if not host.command:
        return False
    answers = {module: cached(host, module) for module in dict.fromkeys(modules)}
    todo = [module for module, answer in answers.items() if answer is None or (retry and "error" in answer)]
    waiting = {module.file.as_uri(): module for module in todo}
    while waiting:
        # A module that exits or hangs ends the start, so the ones after it need another.
        for url, answer in _import(host.command, waiting).items():
            key = waiting.pop(url).key()
            cache.save(_KIND, key, {**_answers(key), host.identity: answer})
    return bool(todo)


def _import(command: tuple[str, ...], modules: dict[str, Module]) -> dict[str, Answer]:
    names = ", ".join(module.name for module in modules.values())
    step = context.step(_("Importing {names} to read the config schema (once)").format(names=names))
    try:
        with step, scratch_home.scratch_home(command) as home:
            answers: dict[str, Answer] = home._replace(time_limit=TIME_LIMIT_S).ask(
                "probe_plugins.mjs", {"urls": list(modules)}
            )
    except scratch_home.ProbeError as error:
        return {url: {"error": str(error)} for url in modules}
    return answers
