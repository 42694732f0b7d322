"""A profile as a set-up file."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from dsh_pm.changes import activate, install, plan
from dsh_pm.changes.mcp_server import default_id
from dsh_pm.checks.config import known_secrets
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import NO_TARGET
from dsh_pm.formats import secret_memory, secret_spans, secrets, yaml_render
from dsh_pm.formats.values import (
    MISSING,
    Fields,
    Js,
    KeyPath,
    Value,
    js_string,
    leaves,
    lookup,
    map_leaves,
    mapping,
    mappings,
    truthy,
)
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.pnpm import settings
from dsh_pm.profile import history, modules, presets, workspace
from dsh_pm.profile.compose import Tier, inserted_in
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import OFF, Manifest
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.setup_file import read
from dsh_pm.setup_file import servers as setup_servers
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Source, is_commit

_Key = tuple[str, str]
"""A kind of thing, and which one it is, apart from its version."""
_MOST_NAMED = 8

SECRETS = Diagnostic(
    "secrets",
    INFO,
    message="secrets are left out; 'dshpm sync' reads them from {names}",
    hint="",
    explanation="The export names environment variables in place of secrets. Set them before you run `sync`.",
)
NOT_PORTABLE = Diagnostic(
    "not-portable",
    WARNING,
    message="{name} comes from {path}, a path on this machine",
    hint="On another machine, you must set this up in another way.",
    explanation="The export depends on something that only this machine has. Publish or copy what is named.",
)
HOME_PATCH = NOT_PORTABLE.variant("the home patch file applies to all profiles, and is not exported", NOT_PORTABLE.hint)
NO_KNOWN_SOURCE = NOT_PORTABLE.variant(
    "{name} has no source that dshpm can install from, and is left out", NOT_PORTABLE.hint
)
BINARY_FILE = NOT_PORTABLE.variant("{name} of preset '{id}' is not a text file, and is left out", NOT_PORTABLE.hint)
LOCAL_MODULE = NOT_PORTABLE.variant("a row loads the file {path}, which is not exported", NOT_PORTABLE.hint)
PATCHED = NOT_PORTABLE.variant(
    "pnpm patches {name} (patchedDependencies), and the patch is not exported",
    "On another machine, copy the patch and its entry in pnpm-workspace.yaml. Without them the package is not patched.",
)
ITEM_LEFT_OUT = NO_TARGET.variant("DSH skips this item, so it is not exported", "'dshpm doctor' says why.")
WOULD_OVERWRITE = Diagnostic(
    "would-overwrite",
    ERROR,
    message="{path} names what profile {profile} does not have, and the export would drop it: {names}",
    hint="To apply the file to this profile, run 'dshpm sync {path}'. To overwrite the file, add --force.",
    explanation="`export -o` would replace a file and lose what it holds. To apply that file, use `sync`. "
    "To replace it, add `--force`.",
)
OTHER_FILE = WOULD_OVERWRITE.variant(
    "{path} exists, and is not a set-up file that dshpm can read", "Give another name, or add --force to overwrite it."
)


def export(profile: Profile, beside: Path | None, with_lock: bool) -> tuple[str, list[Finding]]:
    """Paths under `beside`, the folder that the file goes to, are written relative to it."""
    writer = _Writer(profile.require_rows(), beside)
    known_secrets.learn_config(profile)
    known, order = plugins(profile), activate.load_order(profile)
    entries = {name: entry for name, plugin in known.items() if (entry := writer.plugin(plugin))} | _template_changes(
        profile
    )
    pnpm_fields = mapping(profile.yaml(profile.layout.workspace).value)
    own_presets, items = list(writer.presets()), list(writer.patch())
    fields = {
        "version": read.VERSION,
        "profile": profile.layout.name,
        "plugins": [entries[name] for name in dict.fromkeys([*order, *entries]) if name in entries],
        "presets": own_presets,
        "mcp": writer.servers,
        "patch": items,
        "builds": {settings.package_of(key): allowed for key, allowed in sorted(profile.build_decisions.items())},
        "release-age-exclude": pnpm_fields.get("minimumReleaseAgeExclude") if with_lock else None,
    }
    if profile.user_layers[1].items:
        writer.notes.append(HOME_PATCH())
    writer.notes += [PATCHED(name=name) for name in workspace.settings(profile).table("patchedDependencies")]
    if writer.variables:
        writer.notes.append(SECRETS(names=", ".join(dict.fromkeys(writer.variables.values()))))
    body = yaml_render.dump({key: value for key, value in fields.items() if value or key == "plugins"})
    return f"# A DSH profile. To apply it: dshpm sync FILE\n{body}", writer.notes


def _template_changes(profile: Profile) -> Fields:
    """DSH's own bundles are named only where they are not those that a new profile of this name starts with."""
    template, listed = list(profile.host.template(profile.layout.name)), profile.manifest.bundles
    own = [name for name in dict.fromkeys(listed) if name not in plugins(profile)]
    is_in_order = listed[: len(template)] == template
    named: Fields = {name: name for name in own if not (is_in_order and name in template)}
    return named | {name: {"source": name, "enabled": False} for name in template if name not in listed}


class _Writer:
    def __init__(self, profile: Profile, beside: Path | None) -> None:
        self.profile, self.beside = profile, beside
        self.notes: list[Finding] = []
        self.variables: dict[tuple[str, Value], str] = {}
        """The name for each secret, by the name that it would like to have."""
        self.taken: Counter[str] = Counter()
        self.servers: Fields = {}

    def variable(self, words: KeyPath, secret: Value) -> str:
        """Write a secret as references. What a variable gave to `sync` is written as that variable again."""
        text = secret.source if isinstance(secret, Js) else str(secret)
        known = secret_memory.current().find(text, secrets.last_key(words))
        pieces = []
        position = 0
        for start, end, name in sorted(known, key=lambda occurrence: (occurrence.start, -occurrence.end)):
            if name and start >= position and self._claim(name, text[start:end]):
                is_number = isinstance(secret, (int, float)) and text[start:end] == text
                pieces += [self._beside_variable(words, text[position:start]), read.reference(name, is_number)]
                position = end
        if not pieces:
            return self._new_variable(words, secret)
        return "".join([*pieces, self._beside_variable(words, text[position:])])

    def _claim(self, name: str, value: str) -> bool:
        """A variable cannot stand for two values, such as its old one and its new one."""
        if (name, value) not in self.variables and not self.taken[name]:
            self.taken[name] += 1
            self.variables[name, value] = name
        return self.variables.get((name, value)) == name

    def _beside_variable(self, words: KeyPath, text: str) -> str:
        return self._new_variable(words, text) if secret_spans.has_token(text) else text

    def _new_variable(self, words: KeyPath, secret: Value) -> str:
        parts = (re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(word)) for word in words if word not in ("config", "insert"))
        stem = re.sub(r"\W+", "_", "_".join(parts), flags=re.ASCII).strip("_").upper() or "SECRET"
        stem = f"DSH_{stem}" if stem[0].isdigit() else stem
        if (stem, secret) not in self.variables:
            name = stem
            while self.taken[name]:
                self.taken[stem] += 1
                name = f"{stem}_{self.taken[stem]}"
            self.taken[name] += 1
            self.variables[stem, secret] = name
        return read.reference(self.variables[stem, secret], is_number=isinstance(secret, (int, float)))

    def public(self, value: Value, owner: str) -> Value:
        """The value with references in place of its secrets."""

        def refer(path: KeyPath, secret: Value) -> Value:
            ids = [lookup(value, (*path[:depth], "id")) for depth in range(len(path))]
            row = next((found for found in reversed(ids) if isinstance(found, str)), owner)
            key = next((step for step in reversed(path) if isinstance(step, str)), "login")
            reference = self.variable((row, key), secret)
            return Js(reference) if isinstance(secret, Js) else reference

        return secrets.replace(map_leaves(value, _escaped), refer)

    def server(self, name: str, entry: Fields) -> Value:
        def refer(path: KeyPath, secret: Value) -> Value:
            words = (
                str(entry.get("id") or default_id(name)),
                next(step for step in reversed(path) if isinstance(step, str)),
            )
            reference = setup_servers.without_secret(secret, partial(self.variable, words))
            return Js(reference) if isinstance(secret, Js) else reference

        fields = mapping(map_leaves(entry, partial(setup_servers.with_references, escape=_escaped_js)))
        # With its name, the entry is masked as the config of a server.
        public = mapping(secrets.replace({**fields, "serverName": name}, refer))
        del public["serverName"]
        return public

    def path(self, path: Path, what: str) -> str:
        if self.beside and path.is_relative_to(self.beside):
            return f"./{path.relative_to(self.beside).as_posix()}"
        self.notes.append(NOT_PORTABLE(name=what, path=path))
        return path.as_posix()

    def source(self, plugin: Plugin) -> Fields | None:
        profile, name = self.profile, plugin.name
        entry: Fields = {"source": name}
        origin = install.origin_source(profile, name)
        match install.recorded_source(profile, name):
            case Npm(wanted=wanted):
                entry["source"] = f"{name}@{plugin.version or wanted}"
            case Git() as source:
                entry["source"] = str(replace(source, ref=install.installed_commit(profile, name) or source.ref))
                if isinstance(origin, Git) and not is_commit(origin.ref):
                    entry["ref"] = origin.ref or "HEAD"
            case Folder(path, is_link):
                entry["source"] = ("link:" if is_link else "file:") + self.path(path, name)
            case Archive(location):
                if isinstance(origin, Archive) and (isinstance(origin.location, str) or origin.location.exists()):
                    location = origin.location
                entry["source"] = location if isinstance(location, str) else self.path(location, name)
            case _ if not plugin.is_in_box:
                return None
        return entry

    def plugin(self, plugin: Plugin) -> Value:
        profile, name = self.profile, plugin.name
        if not (entry := self.source(plugin)):
            self.notes.append(NO_KNOWN_SOURCE(name=name))
            return None
        if plugin.is_bundle and (not plugin.is_listed or profile.manifest.section(name) == OFF):
            entry["enabled"] = plugin.is_listed
        if f"{name}@{plugin.version}" in profile.exemptions.fields or name in plan.with_faulty_code(profile):
            entry["accept-risk"] = True
        if (
            not plugin.is_bundle
            and not plugin.rows
            and plugin.package
            and not modules.looks_like_plugin(plugin.package)
        ):
            entry["enabled"] = False
        return self.public(entry if len(entry) > 1 else entry["source"], name)

    def presets(self) -> Iterator[Value]:
        for preset in presets.presets(self.profile).values():
            use = preset.users.get(self.profile.layout.name)
            if not preset.file or (use is None and not preset.row and self.profile.host.preset_form is PresetForm.ROW):
                continue
            package, source = lookup(use, ("package",)), preset.receipt.get("source")
            entry: Fields = {"id": preset.id}
            if isinstance(source, str) and not isinstance(package, str):
                entry["source"] = self.public(
                    self.path(Path(source), _("preset '{id}'").format(id=preset.id))
                    if os.path.isabs(source)
                    else source,
                    preset.id,
                )
            for name, data in self.profile.files_under(preset.folder).items():
                if presets.digest(data) == preset.packaged.get(name):
                    continue
                if name == presets.ROWS_FILE and isinstance(preset.file.value, list):
                    entry["rows"] = self.public(preset.file.value, preset.id)
                elif "\ufffd" in (text := data.decode(errors="replace")) or "\0" in text:
                    self.notes.append(BINARY_FILE(name=name, id=preset.id))
                else:
                    refer = partial(self.variable, (preset.id, name))
                    mapping(entry.setdefault("files", {}))[name] = secrets.replace_in_file(
                        read.escape(text), refer, is_code=secrets.is_code_file(name), name=name
                    )
            if len(entry) > 1:
                yield entry

    def patch(self) -> Iterator[Value]:
        profile, layer = self.profile, self.profile.user_layers[0]
        dormant = {row.id for plugin in plugins(profile).values() for row in plugin.dormant_rows}
        skipped = {skip.origin.path[0]: skip for skip in profile.tree.skipped if skip.origin.layer.tier is Tier.PROFILE}
        generated = {
            preset.row.origin.path[0]: preset.id
            for preset in presets.presets(profile).values()
            if preset.row and preset.file and presets.is_row_generated(profile, preset)
        }
        has_rows_above = False  # Until then, a server needs no item to mark its place.
        for index, item in enumerate(layer.items):
            if not isinstance(item, dict) or (
                index in skipped and (js_string(item.get("id")) not in dormant or not truthy(item.get("id")))
            ):
                self.notes.append(ITEM_LEFT_OUT(at=profile.yaml(profile.layout.patch).place((index,))))
            elif index in generated and len(item["insert"]) == 1:
                yield {"preset": generated[index]}
            elif (servers := setup_servers.entries(item)) and not servers.keys() & self.servers.keys():
                self.servers |= {name: self.server(name, entry) for name, entry in servers.items()}
                if has_rows_above or len(servers) > 1:
                    yield {"mcp": list(servers) if len(servers) > 1 else next(iter(servers))}
                else:
                    continue
            else:
                for path, value in leaves(item):
                    if path[-1:] == ("name",) and modules.is_path(value) and "config" not in path:
                        self.notes.append(LOCAL_MODULE(path=value))
                yield self.public(item, "row")
            has_rows_above |= "insert" in mapping(item)


def _escaped(value: Value) -> Value:
    if isinstance(value, Js):
        return _escaped_js(value)
    return read.escape(value) if isinstance(value, str) else value


def _escaped_js(expression: Js) -> Js:
    return Js(read.escape(expression.source))


def require_nothing_lost(profile: Profile, path: Path, text: str) -> None:
    """What was in the profile and was taken out by a change of dshpm's is meant to go."""
    if not path.is_file():
        return
    try:
        old = read.parse(path).value
    except Refusal:
        raise OTHER_FILE.refusal(path=path) from None
    if old is MISSING:
        return
    if not isinstance(old, (dict, list)) or mapping(old).keys() - mapping(read.schema()["properties"]).keys():
        raise OTHER_FILE.refusal(path=path)
    base = path.absolute().parent
    kept = dict(_named(Document(text).value, base))
    lost = {key: label for key, label in _named(old, base) if key not in kept}
    had = _had_before(profile) if kept else iter(())
    while lost and (key := next(had, None)):
        lost.pop(key, None)
    if lost:
        names = ", ".join(list(lost.values())[:_MOST_NAMED]) + (", ..." if len(lost) > _MOST_NAMED else "")
        raise WOULD_OVERWRITE.refusal(path=path, profile=profile.layout.name, names=names)


def _named(value: Value, base: Path) -> Iterator[tuple[_Key, str]]:
    fields = {"plugins": value} if isinstance(value, list) else mapping(value)
    lists = {key: items for key, items in fields.items() if isinstance(items, list)}
    archives = 0
    for kind in ("plugins", "presets"):
        for item in lists.get(kind, ()):
            text = js_string(mapping(item).get("source", item))
            key = (kind, text)
            with suppress(Refusal):
                key = (kind, _identity(spec.parse(text, base, bare_folders=False)))
            if not key[1]:  # An archive's name changes with its version, so archives are only counted.
                key, archives = (kind, str(archives)), archives + 1
            yield (("preset", str(item["id"])), str(item["id"])) if "id" in mapping(item) else (key, text)
            if kind == "presets" and "source" in mapping(item):
                yield key, text
    for name, entry in mapping(fields.get("mcp")).items():
        yield ("row", js_string(mapping(entry).get("id") or default_id(name))), name
    yield from ((key, key[1]) for key in _rows(lists.get("patch", [])))


def _identity(source: Source | None) -> str:
    match source:
        case Npm(name=name):
            return name
        case Git(url=url, folder=folder):
            return f"{url}#{folder}"
        case Folder(path=path):
            return str(path)
        case Archive() | None:
            return ""


def _rows(items: list[Value]) -> Iterator[_Key]:
    yield from (("row", row.label) for row in inserted_in(items))
    yield from (("row", js_string(item["id"])) for item in mappings(items) if "id" in item)


def _had_before(profile: Profile) -> Iterator[_Key]:
    layout = profile.layout
    snapshots = history.snapshots(layout)
    for data in history.earlier_contents(snapshots, layout.relative(layout.manifest)):
        manifest = Manifest.of(data)
        yield from (("plugins", name) for name in [*manifest.specs, *manifest.bundles])
        yield from (("plugins", _identity(spec.recorded(*pair, layout.folder))) for pair in manifest.specs.items())
    for data in history.earlier_contents(snapshots, layout.relative(layout.patch)):
        yield from _rows(YamlFile.of(data).items)
    for snapshot in snapshots:
        for name in snapshot.items("before"):
            if preset_id := layout.preset_of(layout.home / name):
                yield ("preset", preset_id)
