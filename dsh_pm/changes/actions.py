"""A plan in words. Each line is read off the two profiles, so none can claim what the plan does not do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.findings import Place
from dsh_pm.profile.compose import Layer, Origin, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.text.values import MISSING, js_string, leaves, lookup, same, truthy

SIGNS = {
    **dict.fromkeys(["create-profile", "install", "enable", "add-row", "add-override", "add-preset"], "+"),
    **dict.fromkeys(["uninstall", "disable", "remove-row", "remove-override", "remove-preset"], "-"),
}


@dataclass(frozen=True)
class Action:
    kind: str
    name: str
    detail: str
    version: str | None = None
    at: Place | None = None

    @property
    def sign(self) -> str:
        return SIGNS.get(self.kind, "~")


def describe(before: Profile, after: Profile, files: Collection[Path]) -> Iterator[Action]:
    layout = after.layout
    if not before.exists:
        yield Action("create-profile", layout.name, f"new profile in {layout.folder}")
    yield from (listing := list(_packages(before, after)))
    if before.manifest.bundles != after.manifest.bundles and not listing:
        yield Action("edit-file", "package.json", "the list of bundles changes", at=Place(layout.manifest))
    told = {layout.manifest} if listing or before.manifest.bundles != after.manifest.bundles else set()
    for old, new in zip(before.user_layers, after.user_layers, strict=True):
        if (path := after.file_of(new)) in files and old.file and not old.file.error:
            actions = list(_items(old, new))
            told.update([path] * bool(actions))
            yield from actions
    yield from _presets(before, after, files)
    for key, allowed in after.build_decisions.items():
        if before.build_decisions.get(key) != allowed:
            told.add(layout.workspace)
            yield Action("decide-build", key, "its scripts may run" if allowed else "its scripts do not run")
    for path in files:
        is_hidden = path == layout.lock or layout.records in path.parents or layout.presets in path.parents
        if path not in told and not is_hidden and before.read(path) != after.read(path):
            verb = "created" if before.read(path) is None else "deleted" if after.read(path) is None else "edited"
            yield Action("edit-file", path.name, verb, at=Place(path))


def _packages(before: Profile, after: Profile) -> Iterator[Action]:
    old, new = before.manifest, after.manifest
    was_listed, is_listed = set(old.bundles), set(new.bundles)
    for name in dict.fromkeys([*after.installs, *new.bundles, *old.bundles, *new.specs, *old.specs]):
        package = before.packages.installed(name)
        was = package.version if package else None
        install, spec = after.installs.get(name), new.specs.get(name, "copied in by hand")
        if install and not (was and name in old.specs):
            yield Action("install", name, spec, install.version)
        elif install and was == install.version and old.specs[name] == spec:
            yield Action("reinstall", name, spec, was)
        elif install:
            yield Action(
                "update", name, f"{spec} (was {was if was != install.version else old.specs[name]})", install.version
            )
        elif name in old.specs and name not in new.specs:
            yield Action("uninstall", name, old.specs[name], was)
        elif (name in was_listed) != (name in is_listed):
            on = name in is_listed
            yield Action("enable" if on else "disable", name, "listed in bundles" if on else "taken off bundles", was)
        elif name in new.specs and (old.specs.get(name), old.section(name)) != (spec, new.section(name)):
            yield Action("record", name, f"{spec} in {new.section(name)}", was)
        elif name in new.specs and before.origin(name) != after.origin(name):
            yield Action("record", name, f"follows {after.origin(name) or spec}", was)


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
    for key, origin in new.items():
        kind, label, _ = key
        converted = next((was for was in gone if was[:2] == ("row", label)), None) if kind == "override" else None
        if key in old:
            if not same(old[key].fields, origin.fields):
                yield Action(f"edit-{kind}", label, f"{kind} '{label}': {_keys(old[key], origin)}", at=origin.place())
        elif converted:
            del gone[converted]
            yield Action(
                "convert-row", label, f"insert of '{label}' is now an override; its config is kept", at=origin.place()
            )
        else:
            what = (
                f"loads {origin.fields.get('name')}"
                if kind == "row"
                else f"sets {', '.join(k for k in origin.fields if k != 'id')}"
            )
            yield Action(f"add-{kind}", label, f"{kind} '{label}' {what}", at=origin.place())
    for (kind, label, _), origin in gone.items():
        yield Action(f"remove-{kind}", label, f"{kind} '{label}'", at=origin.place())


def _keys(old: Origin, new: Origin) -> str:
    paths = dict.fromkeys(path for side in (new, old) for path, _ in leaves(side.fields))
    changed = [path for path in paths if not same(lookup(old.fields, path), lookup(new.fields, path))]
    words = [".".join(map(str, path)) + " unset" * (lookup(new.fields, path) is MISSING) for path in changed[:3]]
    return ", ".join(words) + f" and {len(changed) - 3} more" * (len(changed) > 3)


def _presets(before: Profile, after: Profile, files: Collection[Path]) -> Iterator[Action]:
    root = after.layout.presets
    for name, count in Counter(path.relative_to(root).parts[0] for path in files if root in path.parents).items():
        had, has = (bool(profile.files_under(root / name)) for profile in (before, after))
        kind = "edit" if had and has else "add" if has else "remove"
        yield Action(f"{kind}-preset", name, f"preset, {count} file{'s' * (count > 1)} in {root / name}")
