"""The facts of the config check: which schema each row must fit, and when a plugin may be imported to learn it.

A plugin's schema is code, so the real DSH imports it in a scratch home, and the answer is cached.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache as memoised
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TypedDict

from dsh_pm.checks.config.schema import Schema
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Diagnostic
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, Value, same
from dsh_pm.host import scratch_home
from dsh_pm.host.model import Host, PresetForm
from dsh_pm.host.table import Description
from dsh_pm.language import _
from dsh_pm.profile import modules, presets
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.files import files_under
from dsh_pm.profile.model import Profile
from dsh_pm.profile.modules import CODE_SUFFIXES
from dsh_pm.profile.package import Package
from dsh_pm.system import cache, context, filesystem

TIME_LIMIT_S = 20
_MAX_CAUSE = 300
_CACHE_KIND = "schemas"

NO_MODULE = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its module was not found", "'dshpm doctor' says more."
)
NOT_INSTALLED = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because its plugin is not installed yet",
    "A real run checks it after the install, and changes nothing if it is wrong.",
)
NOT_IMPORTED = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because dshpm imports no plugin for a row that may be off",
    "Once the row is on, 'dshpm doctor' checks its config.",
)
DRY_RUN = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because a dry run does not import its plugin",
    "A real run checks it, and changes nothing if it is wrong. After 'dshpm config keys {row}', a dry run does too.",
)
NO_HOST = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because only an installed DSH can import its plugin",
    "Give one with --dsh PATH.",
)
UNKNOWN_HOST = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because dshpm has not read the schemas of {host}",
    "Give a working DSH of that version with --dsh PATH.",
)
IMPORT_FAILED = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its plugin could not be imported: {cause}",
    "'dshpm config keys {row}' tries again, and 'dshpm doctor --boot' starts it in a trial.",
)
UNREADABLE_SCHEMA = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its validator cannot describe itself",
    "'dshpm doctor --boot' tries the config in a trial.",
)


@dataclass(frozen=True)
class NoSchema:
    reason: Diagnostic
    """The note that says why the config is unchecked."""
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
    def loads_module(self) -> bool:
        return isinstance(self.row.module, str) and not self.row.is_group

    @property
    def is_on(self) -> bool | None:
        """A row inside a preset also depends on the row that holds the preset."""
        holder = self.preset.row if self.preset else None
        if holder is None or holder.is_on or self.row.is_on is False:
            return self.row.is_on
        return holder.is_on

    @property
    def config_origin(self) -> Origin:
        """The item that sets its config last or, if none does, the one that inserts the row."""
        setters = self.row.setters("config")
        return setters[-1] if setters else self.row.origin

    @property
    def is_in_box(self) -> bool:
        """Its config is as DSH ships it."""
        return self.config_origin.layer.tier is Tier.IN_BOX

    @property
    def is_overridden(self) -> bool:
        """Its config is not the one that its plugin or preset came with."""
        if self.is_in_box or not self.row.setters("config"):
            return False
        preset = self.preset
        if preset and preset.file:
            return presets.digest(preset.file.data or b"") != preset.packaged.get(presets.ROWS_FILE)
        layer = self.config_origin.layer
        return layer.is_users or layer.name != self.row.origin.layer.name


class Answer(TypedDict, total=False):
    """What the import of one module gave."""

    schema: Description
    error: str


@dataclass(frozen=True)
class Module:
    """A plugin's file that a row loads."""

    name: str
    file: Path
    root: Path | None
    """Its package's folder. None for a loose file."""
    dependencies: tuple[str, ...] = ()
    """Their names and versions."""

    @cached_property
    def key(self) -> str:
        """The name of its content in the cache."""
        return _content_key(self)


ImportedSchemas = tuple[tuple[ConfiguredRow, Schema | NoSchema], ...]
"""Each row that the rules judge, with its schema. After one more import, it is another value."""


@lru_cache(maxsize=4)
def all_rows(profile: Profile) -> tuple[ConfiguredRow, ...]:
    """Return the rows that load a module, with those inside the presets that this host reads."""
    candidates = list(map(ConfiguredRow, profile.tree.rows))
    reads_rows = profile.host.preset_form is PresetForm.ROW
    for preset in presets.presets(profile, in_box=True).values():
        inner_rows = preset.inner_rows() if reads_rows else preset.folder_rows()
        for row in inner_rows:
            candidates.append(ConfiguredRow(row, preset))
    return tuple(configured for configured in candidates if configured.loads_module)


def overridden(profile: Profile) -> list[ConfiguredRow]:
    return [configured for configured in all_rows(profile) if configured.is_overridden]


def changed(before: Profile, after: Profile, arriving: Collection[str]) -> list[ConfiguredRow]:
    """Return the overridden rows that a change switches on, or gives another config or an arriving package."""
    old_configs = {(old.label, old.row.module): old.config for old in overridden(before) if old.is_on}
    changed_rows = []
    for new in overridden(after):
        old_config = old_configs.get((new.label, new.row.module), MISSING)
        is_new_code = new.row.package_name in arriving or new.row.origin.layer.name in arriving
        if new.is_on and (is_new_code or not same(old_config, new.config)):
            changed_rows.append(new)
    return changed_rows


def is_config_known(profile: Profile, row: Row) -> bool:
    """The built-in table holds no config, so only an installed DSH can tell that of its own rows."""
    setters = row.setters("config")
    return bool(profile.host.command) or not setters or setters[-1].layer.tier is not Tier.IN_BOX


def gather_schemas(profile: Profile) -> ImportedSchemas:
    """Read from the table and the cache what the rules need to know. This runs no plugin."""
    # Many rows may load one plugin. They share its schema, which grows as it is used.
    schema_for = memoised(partial(_imported_schema, profile.host))
    schemas = []
    for configured, source in _rows_to_check(profile).items():
        if isinstance(source, Module):
            source = schema_for(source, configured.is_on)
        schemas.append((configured, source))
    return tuple(schemas)


@lru_cache(maxsize=4)
def _rows_to_check(profile: Profile) -> dict[ConfiguredRow, Module | Schema | NoSchema]:
    host_schema = memoised(partial(_host_schema, profile.host))
    sources = {}
    for configured in all_rows(profile):
        if configured.is_in_box or configured.is_on is False:
            continue
        # A plugin is taken to know its own config. It may not know this version of the host's modules.
        row = configured.row
        if configured.is_overridden or profile.host.owns(row.package_name or ""):
            sources[configured] = _locate(profile, configured) or host_schema(str(row.module), row.package_name)
    return sources


def schema_of(profile: Profile, configured: ConfiguredRow, with_texts: bool = False) -> Schema | NoSchema:
    """Return one row's schema. Only `with_texts` can start DSH, and nothing here runs a plugin."""
    row = configured.row
    source = _locate(profile, configured) or _host_schema(profile.host, str(row.module), row.package_name, with_texts)
    if isinstance(source, Module):
        return _imported_schema(profile.host, source, configured.is_on)
    return source


def _imported_schema(host: Host, module: Module, is_on: bool | None) -> Schema | NoSchema:
    answer = cached(host, module)
    if answer is None:
        if not host.command:
            return NoSchema(NO_HOST)
        if is_on and context.is_dry_run():
            return NoSchema(DRY_RUN)
        return NoSchema(NOT_IMPORTED)
    if "error" in answer:
        return NoSchema(IMPORT_FAILED, secrets.shortened(answer["error"], _MAX_CAUSE))
    schema = Schema(answer["schema"])
    if schema.type == "unknown":
        return NoSchema(UNREADABLE_SCHEMA)
    return schema


def _host_schema(host: Host, name: str, package_name: str | None, with_texts: bool = False) -> Schema | NoSchema:
    if name in host.surface.schemas:
        return Schema(host.described_schema(name) if with_texts else host.surface.schemas[name])
    if package_name and host.provides(package_name) and not host.surface.schemas:
        return NoSchema(UNKNOWN_HOST)
    return NoSchema(NO_MODULE)


def _locate(profile: Profile, configured: ConfiguredRow) -> Module | NoSchema | None:
    """Return the plugin's file that a row loads, or None if the module is the host's or is missing."""
    row = configured.row
    name = str(row.module)
    bundle = row.origin.layer.package
    if bundle and bundle.name in profile.installs and not profile.host.provides(row.package_name or ""):
        return NoSchema(NOT_INSTALLED)

    if modules.is_path(name):
        path = file_of(profile, configured)
        if path in profile.edits:
            return NoSchema(NOT_INSTALLED)
        if not os.path.isfile(filesystem.unlimited(path)):
            return None
        holder = bundle if bundle and path.is_relative_to(bundle.root) else None
        return _module(profile, name, path, holder)

    parts = modules.split(name)
    if not parts or profile.host.owns(parts[0]):
        return None
    package_name, subpath = parts
    package = profile.packages.get(package_name)
    if not package and bundle:
        package = profile.packages.dependency(bundle, package_name)
    if package_name in profile.installs or (package and package.is_staged):
        return NoSchema(NOT_INSTALLED)
    if not package:
        return None
    file = modules.entry(package, subpath)[1]
    return _module(profile, name, file, package) if file else None


@lru_cache(maxsize=64)
def _module(profile: Profile, name: str, file: Path, package: Package | None) -> Module:
    """Rows that load one plugin share one Module, since its key takes a walk over the plugin's files."""
    if not package:
        return Module(name, file, None)
    dependencies = []
    for dependency_name in package.dependencies:
        dependency = profile.packages.dependency(package, dependency_name)
        if dependency:
            dependencies.append(str(dependency))
    return Module(name, file, package.root, tuple(dependencies))


def file_of(profile: Profile, configured: ConfiguredRow) -> Path:
    """Return the file of a row whose name is a path, such as `./x`."""
    file = configured.row.origin.layer.file
    preset = configured.preset
    base = profile.layout.folder
    if file and preset and preset.file is file:
        base = preset.folder
    elif file and not preset and profile.host.abilities.resolves_from_patch_file:
        base = Path(file.path).parent
    return modules.to_path(str(configured.row.module), base)


def import_schemas(profile: Profile, rows: Iterable[ConfiguredRow], retry: bool = False) -> bool:
    """Learn the schemas of those rows whose plugins are installed and on. Return True if plugin code ran.

    With `retry`, an import that failed before is tried again.
    Every import of a plugin goes through here, so that this function alone keeps a dry run from running any.
    """
    host = profile.host
    if context.is_dry_run() or not host.command:
        return False
    waiting = {}
    for configured in rows:
        module = configured.is_on and _locate(profile, configured)
        if isinstance(module, Module):
            answer = cached(host, module)
            if answer is None or (retry and "error" in answer):
                waiting[module.file.as_uri()] = module
    if not waiting:
        return False
    while waiting:
        # A module that exits or hangs ends the start, so the ones after it need another.
        for url, answer in _import(host.command, waiting).items():
            module = waiting.pop(url)
            # A plugin may write into its own folder when it is imported, which gives it another key.
            for key in {module.key, _content_key(module)}:
                cache.save(_CACHE_KIND, key, {**_answers_by_host(key), host.identity: answer})
    return True


def import_changed(before: Profile, real: Profile, arriving: Collection[str]) -> bool:
    """Import the code that a real run has installed or is switching on. Return True if any ran."""
    return import_schemas(real, changed(before, real, arriving))


def _import(command: tuple[str, ...], by_url: dict[str, Module]) -> dict[str, Answer]:
    names = ", ".join(module.name for module in by_url.values())
    step = context.step(_("Importing {names} to read the config schema (once)").format(names=names))
    try:
        with step, scratch_home.scratch_home(command) as home:
            answers: dict[str, Answer] = home._replace(time_limit=TIME_LIMIT_S).ask(
                "probe_plugins.mjs", {"urls": list(by_url)}
            )
    except scratch_home.ProbeError as error:
        return dict.fromkeys(by_url, Answer(error=str(error)))
    return answers


def cached(host: Host, module: Module) -> Answer | None:
    """Return what an earlier import gave. With no DSH installed, the answer of any DSH will do."""
    try:
        answers = _answers_by_host(module.key)
    except OSError as error:
        return {"error": error.strerror or str(error)}
    if host.command:
        return answers.get(host.identity)
    for answer in answers.values():
        if "schema" in answer:
            return answer
    return None


def _answers_by_host(key: str) -> dict[str, Answer]:
    with suppress(KeyError):
        return dict(cache.load(_CACHE_KIND, key))
    return {}


def _content_key(module: Module) -> str:
    """Name a module by its content. Its files are read again only when their sizes or times have changed."""
    folder = module.root or module.file.parent
    if module.root:
        paths = [path for path in files_under(folder) if path.suffix in (*CODE_SUFFIXES, ".json")]
    else:
        # Beside a loose file, JSON is DSH's own state.
        paths = [path for path in sorted(folder.iterdir()) if path.suffix in CODE_SUFFIXES and path.is_file()]

    def hash_contents() -> str:
        total = hashlib.sha256()
        for path in paths:
            total.update(os.fsencode(path.relative_to(folder)))
            total.update(hashlib.sha256(filesystem.unlimited(path).read_bytes()).digest())
        return total.hexdigest()

    stamps = []
    for path in paths:
        status = filesystem.unlimited(path).stat()
        stamps.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    stamps_hash = hashlib.sha256(ascii(stamps).encode()).hexdigest()
    content = cache.remembered(_CACHE_KIND, f"files {stamps_hash}", hash_contents)
    return " ".join([content, os.path.relpath(module.file, folder), *module.dependencies])
