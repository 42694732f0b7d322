"""Writing a profile as a set-up file, and refusing to overwrite a file that holds more."""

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
from dsh_pm.checks.files import patch_encoding
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Refusal, first_few
from dsh_pm.diagnostics.plugin_codes import NO_TARGET
from dsh_pm.formats import secret_memory, secret_spans, secrets, values, yaml_render
from dsh_pm.formats.values import MISSING, Fields, Js, KeyPath, Value, js_string, lookup, map_leaves, mapping, sequence
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.pnpm import settings
from dsh_pm.profile import history, modules, presets, workspace
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import OFF, Manifest
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.setup_file import read, servers
from dsh_pm.setup_file.patch import rows_set_by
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


def export(profile: Profile, beside: Path | None, with_lock: bool, dsh: str | None) -> tuple[str, list[Finding]]:
    """Paths under `beside`, the folder that the file goes to, are written relative to it."""
    writer = _Writer(profile.require_rows(), beside)
    known_secrets.learn_config(profile)
    entries = {}
    for name, plugin in plugins(profile).items():
        entry = writer.plugin(plugin)
        if entry:
            entries[name] = entry
    entries.update(_template_changes(profile))
    in_load_order = [entries.pop(name) for name in activate.load_order(profile) if name in entries]
    own_presets = list(writer.presets())
    items = list(writer.patch())  # It fills `writer.servers` too.
    builds = {}
    for key, is_allowed in sorted(profile.build_decisions.items()):
        builds[settings.package_of(key)] = is_allowed
    fields: Fields = {
        # A file that names no DSH stays readable for releases that know only the first format.
        "version": read.VERSION if dsh else read.FIRST_VERSION,
        "profile": profile.layout.name,
        "dsh": dsh,
        "plugins": [*in_load_order, *entries.values()],
        "presets": own_presets,
        "mcp": writer.servers,
        "patch": items,
        "builds": builds,
    }
    if with_lock:
        pnpm_fields = mapping(profile.yaml(profile.layout.workspace).value)
        fields["release-age-exclude"] = pnpm_fields.get("minimumReleaseAgeExclude")
    writer.notes.extend(patch_encoding(profile.user_layers[0]))  # The export has the same wrong characters.
    if profile.user_layers[1].items:
        writer.notes.append(HOME_PATCH())
    for name in workspace.settings(profile).table("patchedDependencies"):
        writer.notes.append(PATCHED(name=name))
    if writer.variables:
        writer.notes.append(SECRETS(names=", ".join(dict.fromkeys(writer.variables.values()))))
    body = yaml_render.dump({key: value for key, value in fields.items() if value or key == "plugins"})
    return f"# A DSH profile. To apply it: dshpm sync FILE\n{body}", writer.notes


def pinned_source(profile: Profile, name: str) -> Source | None:
    """Return the source of a dependency. That of a repository names the commit that is installed."""
    source = install.recorded_source(profile, name)
    if isinstance(source, Git):
        return replace(source, ref=install.installed_commit(profile, name) or source.ref)
    return source


def _template_changes(profile: Profile) -> Fields:
    """DSH's own bundles are named only where they are not those that a new profile of this name starts with."""
    template = list(profile.host.template(profile.layout.name))
    listed = profile.manifest.bundles
    is_in_order = listed[: len(template)] == template
    entries: Fields = {}
    for name in listed:
        if name not in plugins(profile) and not (is_in_order and name in template):
            entries[name] = name
    for name in template:
        if name not in listed:
            entries[name] = {"source": name, "enabled": False}
    return entries


class _Writer:
    def __init__(self, profile: Profile, beside: Path | None) -> None:
        self.profile = profile
        self.beside = beside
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
        if secret_spans.has_token(text):
            return self._new_variable(words, text)
        return text

    def _new_variable(self, words: KeyPath, secret: Value) -> str:
        stem = "_".join(str(word) for word in words if word not in ("config", "insert"))
        stem = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", stem)
        stem = re.sub(r"\W+", "_", stem, flags=re.ASCII).strip("_").upper() or "SECRET"
        if stem[0].isdigit():
            stem = f"DSH_{stem}"
        if (stem, secret) not in self.variables:
            name = stem
            while self.taken[name]:
                self.taken[stem] += 1
                name = f"{stem}_{self.taken[stem]}"
            self.taken[name] += 1
            self.variables[stem, secret] = name
        return read.reference(self.variables[stem, secret], is_number=isinstance(secret, (int, float)))

    def public(self, value: Value, owner: str) -> Value:
        """Return the value with references in place of its secrets."""

        def refer(path: KeyPath, secret: Value) -> Value:
            row = owner
            for depth in range(len(path)):
                row_id = lookup(value, (*path[:depth], "id"))
                if isinstance(row_id, str):
                    row = row_id
            reference = self.variable((row, _last_name(path)), secret)
            return Js(reference) if isinstance(secret, Js) else reference

        return secrets.replace(map_leaves(value, _escaped), refer)

    def server(self, name: str, entry: Fields) -> Value:
        def refer(path: KeyPath, secret: Value) -> Value:
            words = (str(entry.get("id") or default_id(name)), _last_name(path))
            reference = servers.without_secret(secret, partial(self.variable, words))
            return Js(reference) if isinstance(secret, Js) else reference

        fields = mapping(map_leaves(entry, partial(servers.with_references, escape=_escaped)))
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
        profile = self.profile
        name = plugin.name
        entry: Fields = {"source": name}
        origin = install.origin_source(profile, name)
        match pinned_source(profile, name):
            case Npm(wanted=wanted):
                entry["source"] = f"{name}@{plugin.version or wanted}"
            case Git() as source:
                entry["source"] = str(source)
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
        profile = self.profile
        name = plugin.name
        entry = self.source(plugin)
        if not entry:
            self.notes.append(NO_KNOWN_SOURCE(name=name))
            return None
        if plugin.is_bundle and (not plugin.is_listed or profile.manifest.section(name) == OFF):
            entry["enabled"] = plugin.is_listed
        if f"{name}@{plugin.version}" in profile.exemptions.fields or name in plan.with_faulty_code(profile):
            entry["accept-risk"] = True
        is_loaded = plugin.is_bundle or plugin.rows
        if not is_loaded and plugin.package and not modules.looks_like_plugin(plugin.package):
            entry["enabled"] = False
        if entry.keys() == {"source"}:
            return self.public(entry["source"], name)
        return self.public(entry, name)

    def presets(self) -> Iterator[Value]:
        for preset in presets.presets(self.profile).values():
            use = preset.users.get(self.profile.layout.name)
            if not preset.file or (use is None and not preset.row and self.profile.host.preset_form is PresetForm.ROW):
                continue
            package = lookup(use, ("package",))
            source = preset.receipt.get("source")
            entry: Fields = {"id": preset.id}
            if isinstance(source, str) and not isinstance(package, str):
                if os.path.isabs(source):
                    source = self.path(Path(source), _("preset '{id}'").format(id=preset.id))
                entry["source"] = self.public(source, preset.id)
            for name, data in self.profile.files_under(preset.folder).items():
                if presets.digest(data) == preset.packaged.get(name):
                    continue
                text = data.decode(errors="replace")
                if name == presets.ROWS_FILE and isinstance(preset.file.value, list):
                    entry["rows"] = self.public(preset.file.value, preset.id)
                elif "\ufffd" in text or "\0" in text:
                    self.notes.append(BINARY_FILE(name=name, id=preset.id))
                else:
                    refer = partial(self.variable, (preset.id, name))
                    mapping(entry.setdefault("files", {}))[name] = secrets.replace_in_file(
                        read.escape(text), refer, is_code=secrets.is_code_file(name), name=name
                    )
            if len(entry) > 1:
                yield entry

    def patch(self) -> Iterator[Value]:
        profile = self.profile
        skipped = _skipped_items(profile)
        generated = {}
        for preset in presets.presets(profile).values():
            if preset.row and preset.file and presets.is_row_generated(profile, preset):
                generated[preset.row.origin.path[0]] = preset.id
        has_rows_above = False  # Until then, a server needs no item to mark its place.
        for index, item in enumerate(profile.user_layers[0].items):
            if not isinstance(item, dict) or index in skipped:
                self.notes.append(ITEM_LEFT_OUT(at=profile.yaml(profile.layout.patch).place((index,))))
            elif index in generated and len(item["insert"]) == 1:
                yield {"preset": generated[index]}
            elif names := self._take_servers(item):
                if len(names) > 1:
                    yield {"mcp": names}
                elif has_rows_above:
                    yield {"mcp": names[0]}
                else:
                    continue
            else:
                self._note_local_modules(item)
                yield self.public(item, "row")
            has_rows_above |= "insert" in mapping(item)

    def _take_servers(self, item: Fields) -> list[str]:
        """Write an item under `mcp` if that says the same, and return the names of its servers."""
        entries = servers.entries(item)
        if entries.keys() & self.servers.keys():
            return []
        for name, entry in entries.items():
            self.servers[name] = self.server(name, entry)
        return list(entries)

    def _note_local_modules(self, item: Fields) -> None:
        for path, value in values.leaves(item):
            if path[-1:] == ("name",) and modules.is_path(value) and "config" not in path:
                self.notes.append(LOCAL_MODULE(path=value))


def _skipped_items(profile: Profile) -> set[int]:
    """Return the positions of the items that DSH skips, but for overrides of a plugin that is only switched off."""
    dormant: set[str | None] = set()
    for plugin in plugins(profile).values():
        dormant.update(row.id for row in plugin.dormant_rows)
    positions = set()
    for skip in profile.tree.skipped:
        if skip.origin.layer.tier is Tier.PROFILE:
            index = int(skip.origin.path[0])
            row_id = mapping(profile.user_layers[0].items[index]).get("id")
            if not values.truthy(row_id) or js_string(row_id) not in dormant:
                positions.add(index)
    return positions


def _last_name(path: KeyPath) -> str:
    for step in reversed(path):
        if isinstance(step, str):
            return step
    return "login"


def _escaped(value: Value) -> Value:
    if isinstance(value, Js):
        return Js(read.escape(value.source))
    return read.escape(value) if isinstance(value, str) else value


def old_value(path: Path) -> Value:
    """Return what the file that an export would replace holds: MISSING for nothing, and None if it cannot be read."""
    try:
        return read.parse(path).value if path.is_file() else MISSING
    except Refusal:
        return None


def has_same_profile(old: Value, text: str) -> bool:
    """Say whether an export holds what the old file does, apart from the versions of the format and of DSH."""
    versions = {"version": None, "dsh": None}
    return values.same(mapping(old) | versions, mapping(Document(text).value) | versions)


def require_nothing_lost(profile: Profile, path: Path, old: Value, text: str) -> None:
    """Refuse to overwrite a file that names more than `text`. What a change of dshpm's took out is meant to go."""
    if old is not MISSING and not _is_setup_file(old):
        raise OTHER_FILE.refusal(path=path)
    base = path.absolute().parent
    kept = dict(_named(Document(text).value, base))
    lost = {key: label for key, label in _named(old, base) if key not in kept}
    if kept and lost:
        for key in _had_before(profile):
            lost.pop(key, None)
            if not lost:
                return  # A long history is slow to read.
    if lost:
        names = first_few(list(lost.values()), _MOST_NAMED)
        raise WOULD_OVERWRITE.refusal(path=path, profile=profile.layout.name, names=names)


def _is_setup_file(value: Value) -> bool:
    if isinstance(value, list):
        # A patch file is a list too, but not one of sources.
        return all("source" in item for item in value if isinstance(item, dict))
    return isinstance(value, dict) and value.keys() <= mapping(read.schema()["properties"]).keys()


def _named(value: Value, base: Path) -> Iterator[tuple[_Key, str]]:
    """Yield each thing that a file names, with its label.

    An outline will not do here: the old file may not be valid, and an outline does not have a file's presets.
    """
    fields = {"plugins": value} if isinstance(value, list) else mapping(value)
    archives = 0
    for kind in ("plugins", "presets"):
        for item in sequence(fields.get(kind)):
            entry = mapping(item)
            text = js_string(entry.get("source", item))
            identity = text
            with suppress(Refusal):
                identity = _identity(spec.parse(text, base, bare_folders=False))
            if not identity:  # An archive's name changes with its version, so archives are only counted.
                identity = str(archives)
                archives += 1
            if "id" in entry:
                yield ("preset", str(entry["id"])), str(entry["id"])
            if "id" not in entry or (kind == "presets" and "source" in entry):
                yield (kind, identity), text
    for name, server in mapping(fields.get("mcp")).items():
        yield ("row", js_string(mapping(server).get("id") or default_id(name))), name
    for label in rows_set_by(sequence(fields.get("patch"))):
        yield ("row", label), label.rstrip("'")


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


def _had_before(profile: Profile) -> Iterator[_Key]:
    layout = profile.layout
    snapshots = history.snapshots(layout)
    for data in history.earlier_contents(snapshots, layout.relative(layout.manifest)):
        manifest = Manifest.of(data)
        for name in manifest.bundles:
            yield "plugins", name
        for name, text in manifest.specs.items():
            yield "plugins", name
            yield "plugins", _identity(spec.recorded(name, text, layout.folder))
    for data in history.earlier_contents(snapshots, layout.relative(layout.patch)):
        for label in rows_set_by(YamlFile.of(data).items):
            yield "row", label
    for snapshot in snapshots:
        for name in snapshot.items("before"):
            preset_id = layout.preset_of(layout.home / name)
            if preset_id:
                yield "preset", preset_id
