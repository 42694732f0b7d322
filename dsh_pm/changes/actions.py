"""A plan in words. Each line is read off the two profiles, so none can claim what the plan does not do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import MISSING, js_string, leaves, lookup, same, truthy
from dsh_pm.language import _, plural
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import compose, history
from dsh_pm.profile.compose import Layer, Origin, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins

SIGNS = {
    **dict.fromkeys(["create-profile", "install", "enable", "add-row", "add-override", "add-preset"], "+"),
    **dict.fromkeys(["remove-profile", "uninstall", "disable", "remove-row", "remove-override", "remove-preset"], "-"),
}


@dataclass(frozen=True)
class Action:
    """One line of a preview."""

    kind: str
    name: str
    detail: str
    version: str | None = None
    at: Place | None = None
    own_sign: str = ""
    """Where the kind does not tell."""

    @property
    def sign(self) -> str:
        return self.own_sign or SIGNS.get(self.kind, "~")


def describe(before: Profile, after: Profile, files: Collection[Path]) -> Iterator[Action]:
    layout = after.layout
    if not before.exists:
        yield Action("create-profile", layout.name, _("new profile in {folder}").format(folder=layout.folder))
    listing = list(_packages(before, after))
    if before.manifest.bundles != after.manifest.bundles and not listing:
        listing = [Action("edit-file", "package.json", _("the list of bundles changes"), at=Place(layout.manifest))]
    yield from listing
    yield from _rows_of_others(before, after)
    told = {layout.manifest} if listing else set()
    for old, new in zip(before.user_layers, after.user_layers, strict=True):
        path = after.file_of(new)
        is_readable = old.file and not old.file.error and not (new.file and new.file.error)
        if path in files and is_readable and (actions := list(_items(old, new))):
            told.add(path)
            yield from actions
    yield from _presets(before, after, files)
    for key, allowed in after.build_decisions.items():
        if before.build_decisions.get(key) != allowed:
            told.add(layout.workspace)
            yield Action("decide-build", key, _("its scripts may run") if allowed else _("its scripts do not run"))
    yield from _files(before, after, [path for path in files if path not in told])


def of_bookkeeping(after: Profile, files: Collection[Path]) -> tuple[Action, ...]:
    """The lines that a preview leaves out as noise, for a change that has no other."""
    lines = [Action("edit-file", path.name, _("edited"), at=Place(path)) for path in files]
    for name, install in after.installs.items():
        kind = "reinstall" if install else "uninstall"
        lines.append(Action(kind, name, _("in node_modules")))
    return tuple(lines)


def _files(before: Profile, after: Profile, paths: list[Path]) -> Iterator[Action]:
    layout = after.layout
    for path in paths:
        is_hidden = path == layout.lock or layout.records in path.parents or layout.presets in path.parents
        if not is_hidden and (old := before.read(path)) != (new := after.read(path)):
            sign = "+" if old is None else "-" if new is None else "~"
            verb = {"+": _("created"), "-": _("deleted"), "~": _("edited")}[sign]
            yield Action("edit-file", path.name, verb, at=Place(path), own_sign=sign)


def _packages(before: Profile, after: Profile) -> Iterator[Action]:
    old, new = before.manifest, after.manifest
    was_listed, is_listed = set(old.bundles), set(new.bundles)
    indirect = after.installs.keys() - new.specs.keys()
    if indirect:
        indirect &= lock_file.package_names(after.read(after.layout.lock))
    for name in dict.fromkeys([*after.installs, *new.bundles, *old.bundles, *new.specs, *old.specs]):
        package = before.packages.installed(name)
        was = package.version if package else None
        install, spec = after.installs.get(name), new.specs.get(name, _("copied in by hand"))
        if install and name in indirect:
            yield Action("reinstall", name, _("a dependency, with your files in it"), install.version)
        elif install:
            yield _install(name, old.specs.get(name), was, spec, install.version)
        elif name in old.specs and name not in new.specs:
            yield Action("uninstall", name, old.specs[name], was)
        elif (name in was_listed) != (name in is_listed):
            kind, detail = (
                ("enable", _("listed in bundles")) if name in is_listed else ("disable", _("taken off bundles"))
            )
            yield Action(kind, name, detail, was)
        elif name in new.specs and (old.specs.get(name), old.section(name)) != (spec, new.section(name)):
            yield Action("record", name, _("{spec} in {section}").format(spec=spec, section=new.section(name)), was)
        elif name in new.specs and before.origin(name) != after.origin(name):
            yield Action("record", name, _("follows {source}").format(source=after.origin(name) or spec), was)


def _install(name: str, old_spec: str | None, old_version: str | None, spec: str, version: str | None) -> Action:
    if not old_version or old_spec is None:
        return Action("install", name, spec, version)
    if (old_version, old_spec) == (version, spec):
        return Action("reinstall", name, spec, version)
    previous = old_version if old_version != version else old_spec
    return Action("update", name, _("{spec} (was {previous})").format(spec=spec, previous=previous), version)


def _rows_of_others(before: Profile, after: Profile) -> Iterator[Action]:
    """What a bundle starts to change in the rows of DSH or of another plugin."""
    old: dict[tuple[str, str], list[object]] = {}
    for found in compose.find(before.tree):
        old.setdefault((found.plugin, found.row.label), []).append(found.item.fields)
    for found in compose.find(after.tree):
        if not any(same(fields, found.item.fields) for fields in old.get((found.plugin, found.row.label), ())):
            yield Action("override-row", found.row.label, found.describe(), at=found.item.place())


def _index(layer: Layer) -> dict[tuple[str, str, int], Origin]:
    entries = [("row", row.label, row.origin) for row in inserted_by(layer) if row.parent is None]
    for index, item in enumerate(layer.items):
        if isinstance(item, dict) and not truthy(item.get("insert")):
            entries.append(("override", js_string(item.get("id")), Origin(layer, (index,), item)))
    seen: Counter[tuple[str, str]] = Counter()
    found = {}
    for kind, label, origin in entries:
        seen[kind, label] += 1
        found[kind, label, seen[kind, label]] = origin
    return found


def _items(before: Layer, after: Layer) -> Iterator[Action]:
    old, new = _index(before), _index(after)
    gone = {key: origin for key, origin in old.items() if key not in new}
    gone_rows: dict[str, list[tuple[str, str, int]]] = {}
    for key in gone:
        if key[0] == "row":
            gone_rows.setdefault(key[1], []).append(key)
    for key, origin in new.items():
        kind, label = key[:2]
        if key in old:
            if not same(old[key].fields, origin.fields):
                detail = _("{item}: {keys}").format(item=_label(kind, label), keys=_keys(old[key], origin))
                yield Action(f"edit-{kind}", label, detail, at=origin.place())
        elif kind == "override" and gone_rows.get(label):
            del gone[gone_rows[label].pop(0)]
            detail = _("insert of '{row}' is now an override; its config is kept").format(row=label)
            yield Action("convert-row", label, detail, at=origin.place())
        else:
            yield Action(f"add-{kind}", label, _added(kind, label, origin), at=origin.place())
    for key, origin in gone.items():
        yield Action(f"remove-{key[0]}", key[1], _label(key[0], key[1]), at=origin.place())


def _label(kind: str, label: str) -> str:
    return (_("row '{row}'") if kind == "row" else _("override '{row}'")).format(row=label)


def _added(kind: str, label: str, origin: Origin) -> str:
    if kind == "row":
        return _("row '{row}' loads {module}").format(row=label, module=origin.fields.get("name"))
    keys = ", ".join(key for key in origin.fields if key != "id")
    return _("override '{row}' sets {keys}").format(row=label, keys=keys)


def _keys(old: Origin, new: Origin) -> str:
    paths = dict.fromkeys(leaf[0] for side in (new, old) for leaf in leaves(side.fields))
    changed = [path for path in paths if not same(lookup(old.fields, path), lookup(new.fields, path))]
    shown = ", ".join(
        (_("{key} unset") if lookup(new.fields, path) is MISSING else "{key}").format(key=".".join(map(str, path)))
        for path in changed[:3]
    )
    return _("{keys} and {count} more").format(keys=shown, count=len(changed) - 3) if len(changed) > 3 else shown


def _presets(before: Profile, after: Profile, files: Collection[Path]) -> Iterator[Action]:
    root = after.layout.presets
    for name, count in Counter(filter(None, map(after.layout.preset_of, files))).items():
        had, has = (bool(profile.files_under(root / name)) for profile in (before, after))
        kind = "edit" if had and has else "add" if has else "remove"
        detail = plural("preset, {count} file in {folder}", "preset, {count} files in {folder}", count)
        yield Action(f"{kind}-preset", name, detail.format(count=count, folder=root / name))


# Whether a running DSH takes up a change by itself. Where that is not certain, a restart is asked for.
#
# A host reloads the user's patch files, and a newer one the list of bundles. It imports a module that is new to it,
# but never one that it has imported before.


def needs_restart(before: Profile, after: Profile, files: Iterable[Path]) -> bool:
    idle = _idle_bundles(after) - set(before.manifest.bundles)
    installed = [name for name in after.installs if name not in idle]
    if idle and not installed and _running(before) == _running(after):
        return False
    return (
        not (before.exists and _watches_files(before) and _watches_files(after))
        or _needs_new_bundle_list(before, after, idle)
        or any(_replaces_code(before, after, name) for name in installed)
        or _any_was_removed(before, [name for name in installed if after.installs[name]])
        or any(_is_read_only_once(before, after, path) for path in files)
    )


def _running(profile: Profile) -> list[object]:
    return [row.fields for row in profile.tree.rows if row.is_on is not False]


def _idle_bundles(profile: Profile) -> set[str]:
    """Those that are listed and have no effect."""
    names = {name for name, plugin in plugins(profile).items() if plugin.is_off_by_default}
    return names and names - {found.plugin for found in compose.find(profile.tree)}


def _watches_files(profile: Profile) -> bool:
    row = profile.tree.row("hmr")
    return profile.host.abilities.reloads_without_hmr_row or bool(row and row.is_on is not False)


def _needs_new_bundle_list(before: Profile, after: Profile, idle: set[str]) -> bool:
    if after.host.version and after.host.abilities.reloads_bundles:
        return False
    listed = [name for name in after.manifest.bundles if name not in idle]
    # Adding an idle bundle asked for no restart, so the host may not know it yet.
    woken = _idle_bundles(before) - _idle_bundles(after)
    return list(before.manifest.bundles) != listed or bool(woken)


def _replaces_code(before: Profile, after: Profile, name: str) -> bool:
    install = after.installs[name]
    package = install.package if install else before.packages.installed(name)
    if package and lookup(package.fields, ("dsh", "client")) is not MISSING:
        return True  # An open page keeps the browser code that it has loaded.
    return install is not None and (not package or bool(before.packages.installed(name)))


def _any_was_removed(profile: Profile, names: list[str]) -> bool:
    """Then a host that still runs may have the old code."""
    if not names:
        return False
    layout = profile.layout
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
