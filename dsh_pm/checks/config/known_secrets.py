"""Learning the secrets that no key's name gives away, and remembering them from one command to the next.

Every command calls `learn_home`, so the modules for schemas are imported only by the functions that need them.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

from dsh_pm.checks.config import home_files
from dsh_pm.formats import json_edit, secret_memory, secret_spans, secrets, values
from dsh_pm.formats.secret_memory import Fingerprint, Secret
from dsh_pm.formats.values import Js, KeyPath, Value, js_string, leaves, lookup, mappings, to_text
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.profile import files, modules, receipts
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.layout import CREDENTIALS, ENV, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import plugins

if TYPE_CHECKING:
    from dsh_pm.checks.config.rows import ConfiguredRow

_SECRET_ROLE = rb"""\.role\(\s*(?:["'`]secret["'`]|[\w$]|`\$)"""
"""A role that the code computes may be that one too."""
_LITERAL_SECRET_ROLE = rb"""\.role\(\s*["'`]secret["'`]"""
"""In a dependency, `.role(x)` is most likely a call of another kind."""
_ARGUMENTS = rb"""\((?:"[^"]*"|'[^']*'|`[^`]*`|\([^()]*\)|[^()])*+\)"""
_PLAIN_DECLARATION = rb"""(?m)(?:^|[{,])\s*+["']?([\w$-]+)["']?\s*:\s*[\w$]+(?:\s*\.\s*\w+|%b)*+\s*\Z""" % _ARGUMENTS
"""A key that is spelled out, and one chain of calls up to the role, as in `door: z.string().required()`."""
_LONGEST_DECLARATION = 1000
_MANY_FILES = 200


class Record(TypedDict):
    version: int
    salt: str
    values: list[Fingerprint]
    places: dict[str, dict[str, str]]
    """For each profile, the variable that a row's key last got its whole value from."""


def record_path(layout: Layout) -> Path:
    """One file serves the home, since profiles share presets and are copied. No undo or restore takes it back."""
    return layout.records / "secrets.json"


def learn_home(layout: Layout, cwd: Path) -> None:
    """Learn what earlier commands stored, and the values of the credentials and of the .env files that DSH reads."""
    memory = secret_memory.current()
    record = _read_record(layout)
    for fingerprint in record["values"]:
        memory.recall(record["salt"], fingerprint)
    for name, value in [*_credentials(layout), *env_file(layout.home), *env_file(cwd)]:
        if not secret_spans.is_harmless(name, value) or secrets.is_secret_key(name, value):
            # These files also hold plain settings, which may well stand in a config too.
            is_token = secrets.is_secret_key(name, value) or secret_spans.has_token(value)
            memory.learn(value, Secret(name, is_token and secret_memory.is_unique(value)))


def env_file(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield the names and values in a folder's .env."""
    # Some password managers put a pipe there, and reading it would wait for ever.
    data = files.read_or_empty(folder / ENV) if os.path.isfile(folder / ENV) else b""
    for entry in re.finditer(home_files.ENV_ENTRY, to_text(data)):
        name, quoted, rest = entry.groups()
        value = quoted[1:-1] if quoted else rest.partition("#")[0]
        yield name, value.strip()


def _credentials(layout: Layout) -> Iterator[tuple[str, str]]:
    if not os.path.isfile(layout.home / CREDENTIALS):
        return
    for path, value in leaves(YamlFile.read(layout.home / CREDENTIALS).value):
        if path and isinstance(value, str) and path[-1] != "kind":
            yield secrets.last_key(path), value


def learn_config(*profiles: Profile) -> None:
    """Learn the values that a schema marks as secret, those that stand where a variable's secret stood, and copies."""
    from dsh_pm.checks.config import rows
    from dsh_pm.checks.config.schema import Schema, is_secret

    memory = secret_memory.current()
    for profile in profiles:
        places = _read_record(profile.layout)["places"].get(profile.layout.name, {})
        configs = list(_configs(profile))
        for configured, config in configs:
            schema = rows.schema_of(profile, configured)
            marked_keys: set[str | None] = set()
            if not isinstance(schema, Schema):
                marked_keys = _keys_marked_in_code(profile, configured)
            for path, text in _texts(config):
                key = secrets.last_key(path)
                variable = places.get(_place(configured, path))
                if (key, text) in memory.written_out or _variable_of(text, key):
                    variable = None
                is_marked = is_secret(schema, path) if isinstance(schema, Schema) else bool(marked_keys & set(path))
                if is_marked or variable:
                    memory.learn(text, Secret(key, secret_memory.is_unique(text), variable), store=True)
                elif None in marked_keys:
                    # This is only a doubt, so it holds under this key alone, and until the schema is known.
                    memory.learn(text, Secret(key, is_unique=False))
        _learn_copies([config for _configured, config in configs])


def _learn_copies(configs: list[Value]) -> None:
    """Learn each secret that also stands where nothing gives it away, through an alias or written out again."""
    hidden: list[tuple[KeyPath, Value]] = []

    def hide(path: KeyPath, secret: Value) -> Value:
        hidden.append((path, secret))
        return secrets.MASK

    masked = secrets.replace(configs, hide)
    if not hidden:
        return
    shown_text = "\n".join(text for _path, text in _texts(masked))
    # An alias gives the very object that its anchor has.
    shown_keys: dict[int, list[str]] = {}
    for path, value in leaves(configs):
        if lookup(masked, path) == value:
            shown_keys.setdefault(id(value), []).append(secrets.last_key(path))

    memory = secret_memory.current()
    for path, secret in hidden:
        text = str(secret)
        if len(text) < secret_memory.SHORTEST_TO_SEARCH_FOR or text not in shown_text:
            continue
        is_unique = secret_memory.is_unique(text)
        for key in shown_keys.get(id(secret), []):
            memory.learn(text, Secret(key, is_unique))
        if is_unique and any(secrets.is_secret_key(step, secret) for step in path):
            memory.learn(text, Secret(secrets.last_key(path), is_unique))


def _configs(profile: Profile) -> Iterator[tuple[ConfiguredRow, Value]]:
    """Yield each config that the user wrote, also those that a later one hides and those of bundles that are off."""
    from dsh_pm.checks.config import rows

    for configured in rows.overridden(profile):
        yield configured, configured.config
        for setter in configured.row.setters("config")[:-1]:
            if setter.layer.is_users:
                yield configured, setter.fields["config"]
    dormant = {}
    for plugin in plugins(profile).values():
        for dormant_row in plugin.dormant_rows:
            dormant[dormant_row.id] = dormant_row
    for layer in profile.user_layers:
        for item in mappings(layer.items):
            row = dormant.get(js_string(item.get("id")))
            if row:
                yield rows.ConfiguredRow(row), item.get("config")


def _texts(config: Value) -> Iterator[tuple[KeyPath, str]]:
    """Yield each value that could be a secret. An expression is one only if it spells out a value."""
    for path, value in leaves(config):
        if path and isinstance(value, (str, int, float)) and not isinstance(value, bool):
            yield path, str(value)
        elif path and isinstance(value, Js) and secrets.secrets_in({"secret": value}):
            yield path, value.source


def _place(configured: ConfiguredRow, path: KeyPath) -> str:
    return f"{configured.label} {format_key(path)}"


def _variable_of(text: str, key: str) -> str | None:
    """Return the variable that is known to have given the whole text."""
    for start, end, variable in secret_memory.current().find(text, key):
        if variable and (start, end) == (0, len(text)):
            return variable
    return None


def _keys_marked_in_code(profile: Profile, configured: ConfiguredRow) -> set[str | None]:
    """Read the keys with `.role('secret')` from a plugin's source. None stands for a key that only an import shows."""
    from dsh_pm.checks.config import rows

    row = configured.row
    package = profile.packages.get(row.package_name or "") or row.origin.layer.package
    if package:
        marked = set(_marked_in_package(package, _SECRET_ROLE))
        for dependency in _schema_suppliers(profile, package):
            marked |= _marked_in_package(dependency, _LITERAL_SECRET_ROLE)
        return marked
    if modules.is_path(row.module):
        return _marked_in(modules.sources_from(rows.file_of(profile, configured)), _SECRET_ROLE)
    return set()


def _schema_suppliers(profile: Profile, plugin: Package) -> list[Package]:
    """Return the dependencies that may make a part of a plugin's schema. To search all would take many seconds."""
    suppliers = []
    made_for_dsh = [plugin]
    for importer in made_for_dsh:
        for name in importer.dependencies + importer.names("peerDependencies"):
            package = profile.packages.dependency(importer, name)
            if not package or package in suppliers or profile.host.owns(name):
                continue
            if re.search(rb"schemastery|cordis|@deepseek-ai/", package.file.data or b""):
                made_for_dsh.append(package)
                suppliers.append(package)
            elif len(list(islice(files.names_under(package.root), _MANY_FILES))) < _MANY_FILES:
                suppliers.append(package)
    return suppliers


@lru_cache(maxsize=256)
def _marked_in_package(package: Package, role_pattern: bytes) -> set[str | None]:
    paths = [path for path in files.files_under(package.root) if path.suffix in modules.CODE_SUFFIXES]
    return _marked_in(map(files.read_or_empty, paths), role_pattern)


def _marked_in(sources: Iterable[bytes], role_pattern: bytes) -> set[str | None]:
    marked: set[str | None] = set()
    for source in sources:
        for role in re.finditer(role_pattern, source):
            declaration = source[max(role.start() - _LONGEST_DECLARATION, 0) : role.start()]
            plain = re.search(_PLAIN_DECLARATION, declaration)
            marked.add(plain[1].decode() if plain else None)
    return marked


def updated_record(after: Profile) -> bytes | None:
    """Return the record with what this operation has learned, or None if that is nothing new."""
    memory = secret_memory.current()
    if not memory.to_store:
        return None
    layout = after.layout
    old = _read_record(layout)
    salt = old["salt"] or secret_memory.new_salt()
    fingerprints = list(old["values"])
    stored = {(fingerprint["hash"], fingerprint["key"], fingerprint["variable"]) for fingerprint in fingerprints}
    for value, secret in memory.to_store:
        fingerprint = secret_memory.fingerprint_of(salt, value, secret)
        if (fingerprint["hash"], secret.key, secret.variable) not in stored:
            fingerprints.append(fingerprint)
    places = dict(old["places"].get(layout.name, {}))
    for configured, config in _configs(after):
        for path, text in _texts(config):
            key = secrets.last_key(path)
            variable = _variable_of(text, key)
            # A position in a list says nothing once the list is edited.
            if variable and secret_memory.is_unique(text) and isinstance(path[-1], str):
                places[_place(configured, path)] = variable
            elif (key, text) in memory.written_out:
                places.pop(_place(configured, path), None)
    all_places = {**old["places"], layout.name: places}
    new = Record(version=receipts.VERSION, salt=salt, values=fingerprints, places=all_places)
    return None if new == old else json_edit.dump(dict(new))


def _read_record(layout: Layout) -> Record:
    """Its damaged parts are left out. A newer format is refused, since its secrets would be printed."""
    file = JsonFile.read(record_path(layout))
    receipts.check_version(file)
    empty = Record(version=receipts.VERSION, salt="", values=[], places={})
    if not file.fields:
        return empty
    valid = values.checked(file.fields, Record)[0]
    if not lookup(valid, ("salt",)) or not isinstance(valid, dict):
        return empty
    return cast(Record, {**empty, **valid})


def gains_secret(path: Path, old: bytes | None, new: bytes | None) -> bool:
    """Return whether the new content of a file holds a secret that the old one did not."""
    if new is None:
        return False
    added = _secrets_in_file(path, new)
    return bool(added and added - _secrets_in_file(path, old or b""))


def _secrets_in_file(path: Path, data: bytes) -> set[str]:
    if path.suffix in (".yml", ".yaml") and not path.name.endswith("lock.yaml"):
        file = YamlFile.of(data)
        if file.document:
            return set(map(str, secrets.secrets_in(file.value)))
    # In code and prose, the name of a secret is too common to judge by.
    text = data.decode(errors="replace")
    spans = secret_memory.current().spans(text, path.name) + secret_spans.shaped(text)
    return {text[start:end] for start, end in spans}
