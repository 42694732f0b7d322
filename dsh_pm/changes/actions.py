"""A plan in words, and whether it needs a restart. Each line is read off the two profiles, so it cannot claim more."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import MISSING, differing_paths, js_string, lookup, same, truthy
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.language import _, plural
from dsh_pm.pnpm import lock_file, state
from dsh_pm.profile import compose, fingerprints, history
from dsh_pm.profile.compose import Layer, Origin, inserted_by
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.plugins import plugins

SIGNS = {
    **dict.fromkeys(["create-profile", "install", "enable", "add-row", "add-override", "add-preset"], "+"),
    **dict.fromkeys(["remove-profile", "uninstall", "disable", "remove-row", "remove-override", "remove-preset"], "-"),
}
_MOST_FILES_OF_A_FOLDER = 10


@dataclass(frozen=True)
class Action:
    """One line of a preview."""

    kind: str
    name: str
    detail: str
    version: str | None = None
    at: Place | None = None
    own_sign: str = ""
    """The sign to show, where the kind does not tell it."""

    @property
    def sign(self) -> str:
        return self.own_sign or SIGNS.get(self.kind, "~")


def creation(layout: Layout, has_patch_file: bool) -> Action:
    """A folder that has lost only its package.json is no profile to DSH, but it is not new to the user."""
    detail = _("new profile in {folder}")
    if has_patch_file:
        detail = _("the missing package.json is written in {folder}")
    return Action("create-profile", layout.name, detail.format(folder=layout.folder))


def describe(before: Profile, after: Profile, files: Collection[Path]) -> Iterator[Action]:
    layout = after.layout
    if not before.exists:
        yield creation(layout, has_patch_file=layout.patch.exists())
    described_files = set()
    # The plugins of a package.json that cannot be read do not come or go: they are unknown.
    known = [profile.manifest for profile in (before, after) if not profile.manifest_file.error] or [after.manifest]
    package_actions = list(_describe_packages(before, after, known[0], known[-1]))
    if known[0].bundles != known[-1].bundles and not package_actions:
        detail = _("the list of bundles changes")
        package_actions.append(Action("edit-file", "package.json", detail, at=Place(layout.manifest)))
    if package_actions and len(known) == 2:
        described_files.add(layout.manifest)
    yield from package_actions
    yield from _describe_bundle_overrides(before, after)

    for old, new in zip(before.user_layers, after.user_layers, strict=True):
        path = after.file_of(new)
        is_readable = old.file and not old.file.error and not (new.file and new.file.error)
        if path in files and is_readable:
            for action in _describe_items(old, new):
                described_files.add(path)
                yield action
    yield from _describe_presets(before, after, files)
    for key, allowed in after.build_decisions.items():
        if before.build_decisions.get(key) != allowed:
            described_files.add(layout.workspace)
            yield Action("decide-build", key, _("its scripts may run") if allowed else _("its scripts do not run"))
    yield from _describe_files(before, after, files, described_files)


def of_bookkeeping(after: Profile, files: Collection[Path]) -> tuple[Action, ...]:
    """Return the lines that a preview leaves out as noise, for a change that has no other."""
    lines = []
    for path in files:
        lines.append(Action("edit-file", path.name, _("edited"), at=Place(path)))
    for name, install in after.installs.items():
        kind = "reinstall" if install else "uninstall"
        lines.append(Action(kind, name, _("in node_modules")))
    return tuple(lines)


def of_exact_plan(before: Profile, after: Profile, actions: Iterable[Action]) -> tuple[Action, ...]:
    """Name each plugin, and put what they depend on into one line."""
    lock = after.layout.lock
    locked = lock_file.package_names(before.read(lock)) | lock_file.package_names(after.read(lock))
    indirect = locked.intersection(after.installs).difference(before.manifest.specs, after.manifest.specs)
    named = [action for action in actions if action.at or action.name not in indirect]
    if not before.exists:
        # A template stands in for the missing package.json, but its bundles were never listed.
        named = [action for action in named if action.kind != "disable"]
    uninstalled = {action.name for action in named if action.kind == "uninstall"}
    lines = []
    for name, install in after.installs.items():
        if install is None and name not in indirect and name not in uninstalled:
            lines.append(Action("uninstall", name, _("taken out of node_modules")))
    lines += named
    if indirect:
        count = len(indirect)
        detail = plural("{count} package that plugins depend on", "{count} packages that plugins depend on", count)
        lines.append(Action("reinstall", "node_modules", detail.format(count=count)))
    return tuple(lines)


def _describe_files(before: Profile, after: Profile, files: Collection[Path], described: set[Path]) -> Iterator[Action]:
    layout = after.layout
    for path in files:
        is_hidden = path == layout.lock or layout.records in path.parents or layout.presets in path.parents
        if is_hidden or path in described or before.read(path) == after.read(path):
            continue
        if before.read(path) is None:
            yield Action("edit-file", path.name, _("created"), at=Place(path), own_sign="+")
        elif after.read(path) is None:
            yield Action("edit-file", path.name, _("deleted"), at=Place(path), own_sign="-")
        else:
            yield Action("edit-file", path.name, _("edited"), at=Place(path), own_sign="~")


def _describe_packages(before: Profile, after: Profile, old: Manifest, new: Manifest) -> Iterator[Action]:
    enabled = set(new.bundles) - set(old.bundles)
    disabled = set(old.bundles) - set(new.bundles)
    indirect = after.installs.keys() - new.specs.keys()
    if indirect:
        indirect &= lock_file.package_names(after.read(after.layout.lock))
    for name in dict.fromkeys([*after.installs, *new.bundles, *old.bundles, *new.specs, *old.specs]):
        package = before.packages.installed(name)
        old_version = package.version if package else None
        install = after.installs.get(name)
        spec = new.specs.get(name, _("copied in by hand"))
        if install and name in indirect:
            yield Action("reinstall", name, _("a dependency, with your files in it"), install.version)
        elif install:
            yield _describe_install(name, old.specs.get(name), old_version, spec, install.version)
        elif name in old.specs and name not in new.specs:
            yield Action("uninstall", name, old.specs[name], old_version)
        elif name in enabled:
            yield Action("enable", name, _("listed in bundles"), old_version)
        elif name in disabled:
            yield Action("disable", name, _("taken off bundles"), old_version)
        elif name in new.specs and (old.specs.get(name) != spec or old.section(name) != new.section(name)):
            detail = _("{spec} in {section}").format(spec=spec, section=new.section(name))
            yield Action("record", name, detail, old_version)
        elif name in new.specs and before.origin(name) != after.origin(name):
            yield Action("record", name, _("follows {source}").format(source=after.origin(name) or spec), old_version)


def _describe_install(
    name: str, old_spec: str | None, old_version: str | None, spec: str, version: str | None
) -> Action:
    if not old_version or old_spec is None:
        return Action("install", name, spec, version)
    if old_version == version and old_spec == spec:
        return Action("reinstall", name, spec, version)
    previous = old_version if old_version != version else old_spec
    return Action("update", name, _("{spec} (was {previous})").format(spec=spec, previous=previous), version)


def _describe_bundle_overrides(before: Profile, after: Profile) -> Iterator[Action]:
    """Say what a bundle starts to change in the rows of DSH or of another plugin."""
    old: dict[tuple[str, str], list[object]] = {}
    for override in compose.foreign_overrides(before.tree):
        old.setdefault((override.plugin, override.row.label), []).append(override.item.fields)
    for override in compose.foreign_overrides(after.tree):
        earlier = old.get((override.plugin, override.row.label), [])
        if not any(same(fields, override.item.fields) for fields in earlier):
            yield Action("override-row", override.row.label, override.describe(), at=override.item.place())


class _ItemKey(NamedTuple):
    """What makes a row or an override of a patch file the same one before and after a change."""

    kind: str
    label: str
    occurrence: int

    def __str__(self) -> str:
        if self.kind == "row":
            return _("row '{row}'").format(row=self.label)
        return _("override '{row}'").format(row=self.label)


def _index_items(layer: Layer) -> dict[_ItemKey, Origin]:
    entries = [("row", row.label, row.origin) for row in inserted_by(layer) if row.parent is None]
    for index, item in enumerate(layer.items):
        if isinstance(item, dict) and not truthy(item.get("insert")):
            entries.append(("override", js_string(item.get("id")), Origin(layer, (index,), item)))
    seen: Counter[tuple[str, str]] = Counter()
    origins = {}
    for kind, label, origin in entries:
        seen[kind, label] += 1
        origins[_ItemKey(kind, label, seen[kind, label])] = origin
    return origins


def _describe_items(before: Layer, after: Layer) -> Iterator[Action]:
    old = _index_items(before)
    new = _index_items(after)
    gone = {key: origin for key, origin in old.items() if key not in new}
    gone_rows: dict[str, list[_ItemKey]] = {}
    for key in gone:
        if key.kind == "row":
            gone_rows.setdefault(key.label, []).append(key)
    for key, origin in new.items():
        if key in old:
            if not same(old[key].fields, origin.fields):
                detail = _("{item}: {keys}").format(item=key, keys=_format_changed_keys(old[key], origin))
                yield Action(f"edit-{key.kind}", key.label, detail, at=origin.place())
        elif key.kind == "row":
            detail = _("row '{row}' loads {module}").format(row=key.label, module=origin.fields.get("name"))
            yield Action("add-row", key.label, detail, at=origin.place())
        elif gone_rows.get(key.label):
            del gone[gone_rows[key.label].pop(0)]
            detail = _("insert of '{row}' is now an override; its config is kept").format(row=key.label)
            yield Action("convert-row", key.label, detail, at=origin.place())
        else:
            names = ", ".join(name for name in origin.fields if name != "id")
            detail = _("override '{row}' sets {keys}").format(row=key.label, keys=names)
            yield Action("add-override", key.label, detail, at=origin.place())
    for key, origin in gone.items():
        yield Action(f"remove-{key.kind}", key.label, str(key), at=origin.place())


def _format_changed_keys(old: Origin, new: Origin) -> str:
    changed = []
    for path in differing_paths(new.fields, old.fields):
        key = format_key(path)
        if lookup(new.fields, path) is MISSING:
            key = _("{key} unset").format(key=key)
        changed.append(key)
    shown = ", ".join(changed[:3])
    if len(changed) > 3:
        return _("{keys} and {count} more").format(keys=shown, count=len(changed) - 3)
    return shown


def _describe_presets(before: Profile, after: Profile, files: Collection[Path]) -> Iterator[Action]:
    for name, count in Counter(map(after.layout.preset_of, files)).items():
        if not name:
            continue
        folder = after.layout.presets / name
        if not after.files_under(folder):
            kind = "remove-preset"
        elif before.files_under(folder):
            kind = "edit-preset"
        else:
            kind = "add-preset"
        detail = plural("preset, {count} file in {folder}", "preset, {count} files in {folder}", count)
        yield Action(kind, name, detail.format(count=count, folder=folder))


def needs_restart(before: Profile, after: Profile, files: Iterable[Path]) -> bool:
    """Return False only if it is certain that a running DSH takes up the change by itself.

    A host reloads the user's patch files, and a newer one the list of bundles. It imports a module that is new to it,
    but never one that it has imported before.
    """
    idle = _idle_bundles(after) - set(before.manifest.bundles)
    installs = {name: install for name, install in after.installs.items() if name not in idle}
    if idle and not installs and _running_rows(before) == _running_rows(after):
        return False
    if not (before.exists and _watches_files(before) and _watches_files(after)):
        return True
    if not (after.host.version and after.host.abilities.reloads_bundles):
        listed = [name for name in after.manifest.bundles if name not in idle]
        # Adding an idle bundle asked for no restart, so the host may not know it yet.
        if before.manifest.bundles != listed or _idle_bundles(before) - _idle_bundles(after):
            return True
    for name, install in installs.items():
        old = before.packages.installed(name)
        package = install.package if install else old
        if package and lookup(package.fields, ("dsh", "client")) is not MISSING:
            return True  # An open page keeps the browser code that it has loaded.
        if install and (old or not package):
            return True
    arriving = [name for name, install in installs.items() if install]
    if arriving and _was_installed_earlier(before.layout, arriving):
        return True
    return any(_is_read_only_once(before, after, path) for path in files)


def _running_rows(profile: Profile) -> list[object]:
    return [row.fields for row in profile.tree.rows if row.is_on is not False]


def _idle_bundles(profile: Profile) -> set[str]:
    """Return the bundles that are listed and have no effect."""
    names = {name for name, plugin in plugins(profile).items() if plugin.is_off_by_default}
    if names:
        for override in compose.foreign_overrides(profile.tree):
            names.discard(override.plugin)
    return names


def _watches_files(profile: Profile) -> bool:
    row = profile.tree.row("hmr")
    return profile.host.abilities.reloads_without_hmr_row or bool(row and row.is_on is not False)


def _was_installed_earlier(layout: Layout, names: list[str]) -> bool:
    """Return whether the history has one of the packages. A host that still runs may then have its old code."""
    for text in history.earlier_contents(history.snapshots(layout), layout.relative(layout.manifest)):
        if any(f'"{name}"'.encode() in text for name in names):
            return True
    return False


def _is_read_only_once(before: Profile, after: Profile, path: Path) -> bool:
    layout = after.layout
    reloaded_or_unused = (layout.manifest, layout.patch, layout.home_patch, layout.workspace, layout.lock)
    if path in reloaded_or_unused or layout.records in path.parents:
        return False
    return path == layout.compatibility or None not in (before.read(path), after.read(path))


def _touched_packages(before: Profile, after: Profile) -> list[str]:
    """Return the packages that the change names, and the dependencies that pnpm will move or drop with them."""
    names = list(after.installs)
    for package in before.packages.brought_by(map(before.packages.installed, after.installs)):
        if after.packages.get(package.name) is None:
            names.append(package.name)
    old = state.locations(before.layout.node_modules)
    for stage in after.packages.stages:
        for location, package_id in state.locations(stage).items():
            name = location.removeprefix("node_modules/")
            # Where the profile names a version itself, pnpm nests the other one.
            if old.get(location, package_id) != package_id and name not in after.manifest.specs:
                names.append(state.top_level(location))
    return names


def describe_user_files(before: Profile, after: Profile) -> Iterator[Action]:
    """Name the user's files inside the packages that are replaced or taken out, such as a plugin's database."""
    for name, files in fingerprints.user_files(before.layout, _touched_packages(before, after)).items():
        folder = f"node_modules/{name}"
        if files.unknown:
            detail = _("dshpm cannot tell which files are yours, so undo can bring the whole folder back")
            yield Action("keep-file", folder, detail)
        for top, group in groupby(files.paths, lambda path: path.partition("/")[0]):
            paths = list(group)
            if len(paths) > _MOST_FILES_OF_A_FOLDER:
                count = plural("{count} file", "{count} files", len(paths)).format(count=len(paths))
                yield Action("keep-file", f"{folder}/{top}/", f"{count}: {_describe_fate(after, name, paths)}")
            else:
                for path in paths:
                    yield Action("keep-file", f"{folder}/{path}", _describe_fate(after, name, [path]))


def _describe_fate(after: Profile, name: str, paths: list[str]) -> str:
    """Say what becomes of files. They are kept for undo in every case."""
    install = after.installs.get(name)
    # An undo does not know beforehand which dependencies the earlier version has.
    is_known = all(other is None or other.package for other in after.installs.values())
    if install and install.package:
        taken = [path for path in paths if _is_place_taken(install.package.root, path)]
        if not taken:
            return _("carried over to the new version")
        if taken == paths:
            return _("replaced by the new version's; undo brings yours back")
    elif not install and (name in after.installs or (is_known and after.packages.get(name) is None)):
        return _("taken out with the package; undo brings it back")
    return _("kept, and carried over unless the new version has its own")


def _is_place_taken(root: Path, path: str) -> bool:
    """Say whether a package has this path, or has a file where the path needs a folder."""
    return (root / path).exists() or any((root / folder).is_file() for folder in Path(path).parents)
