"""What a preview shows of a plan: the config values that change, and the lines that a person would edit."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import Plan
from dsh_pm.checks.config import known_secrets, rows
from dsh_pm.checks.config import schema as config_schema
from dsh_pm.checks.config.rows import ConfiguredRow
from dsh_pm.checks.config.schema import Schema
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, Js, KeyPath, Value, assigned, lookup, mapping, same
from dsh_pm.formats.yaml_render import inline
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.language import _
from dsh_pm.profile import preset_forms, presets
from dsh_pm.profile.model import Profile

_EDITS = ("add-override", "edit-override", "remove-override", "edit-row", "convert-row", "edit-preset")


class Change(NamedTuple):
    key: str
    old: str
    new: str


def changes(plan: Plan) -> dict[Action, list[Change]]:
    """By the action that makes them. An override restates a whole config, and only what differs is here."""
    edits = [action for action in plan.actions if action.kind in _EDITS]
    if not edits:
        return {}
    known_secrets.learn_config(plan.before, plan.after)
    of_rows = {action.name: action for action in reversed(edits) if action.kind != "edit-preset"}
    of_presets = {action.name: action for action in edits if action.kind == "edit-preset"}
    old = {each.label: each for each in rows.all_rows(plan.before)}
    found: dict[Action, list[Change]] = {}
    for each in rows.all_rows(plan.after):
        holder = each.preset.row if each.preset else each.row
        action = (each.preset and of_presets.get(each.preset.id)) or (holder and of_rows.get(holder.label))
        if action and (each.label in old or not each.preset):
            found.setdefault(action, []).extend(_of_row(plan, old.get(each.label), each))
    return found


def _schema(profile: Profile, each: ConfiguredRow) -> Schema | None:
    return found if isinstance(found := rows.schema_of(profile, each), Schema) else None


def _of_row(plan: Plan, was: ConfiguredRow | None, now: ConfiguredRow) -> Iterator[Change]:
    sides = [was.config if was else _as_packaged(now), now.config]
    sides = [{} if side is MISSING or side is None else side for side in sides]
    if presets.id_of(now.row):  # The rows inside it are compared one by one.
        sides = [assigned(side, ("plugins",), MISSING) if isinstance(side, dict) else side for side in sides]
    if not (paths := list(_differing(sides[0], sides[1]))):
        return
    schema = _schema(plan.after, now) or (_schema(plan.before, was) if was else None)
    masked = [config_schema.masked(schema, side) for side in sides]
    is_known = [not was or rows.is_config_known(plan.before, was.row), rows.is_config_known(plan.after, now.row)]
    for path in paths:
        values = [_found(side, safe, path) for side, safe in zip(sides, masked, strict=True)]
        if secrets.MASK in values:  # What replaces a secret, or was replaced by one, is likely one too.
            values = [value if value is MISSING or isinstance(value, Js) else secrets.MASK for value in values]
        key = format_key((now.row.label, *path) if now.preset else path) or "config"
        yield Change(key, *map(_text, values, is_known))


def _as_packaged(each: ConfiguredRow) -> Value:
    """The config of a row that is new, without the user's overrides."""
    setters = [setter for setter in each.row.setters("config") if not setter.layer.is_users]
    return setters[-1].fields["config"] if setters else MISSING


def _differing(old: Value, new: Value, path: KeyPath = ()) -> Iterator[KeyPath]:
    """A list that changes its length is one value."""
    if same(old, new):
        return
    steps: Collection[str | int] = ()
    if all(isinstance(side, dict) or side is MISSING for side in (old, new)):
        steps = dict.fromkeys(key for side in (new, old) for key in mapping(side))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        steps = range(len(new))
    if not steps:
        yield path
    for step in steps:
        yield from _differing(lookup(old, (step,)), lookup(new, (step,)), (*path, step))


def _found(config: Value, masked: Value, path: KeyPath) -> Value:
    if lookup(config, path) is MISSING:
        return MISSING
    return secrets.MASK if (value := lookup(masked, path)) is MISSING else value


def _text(value: Value, is_known: bool) -> str:
    if value is MISSING:
        return _("(not set)") if is_known else _("(DSH's default)")
    return secrets.MASK if value == secrets.MASK else inline(value)


class Hunk(NamedTuple):
    at: Place
    lines: list[str]
    """Each starts with - or +. Secrets are masked."""


def hunks(plan: Plan) -> Iterator[Hunk]:
    for path, (old, new) in plan.shown_files().items():
        if _is_edited_by_hand(plan, path, old, new):
            skipped: tuple[set[int], set[int]] = set(), set()
            # Rows that are left out on one side alone would look added or deleted.
            if plan.before.has_readable_patches and plan.after.has_readable_patches:
                skipped = _generated_lines(plan.before, path), _generated_lines(plan.after, path)
            for line, lines in secrets.changed_lines(path.name, old, new, skipped):
                # An empty patch file holds [], which comes and goes with the first row.
                if not any(skipped) or any(text[1:].strip() not in ("", "[]") for text in lines):
                    yield Hunk(Place(path, line), lines)


def _is_edited_by_hand(plan: Plan, path: Path, old: bytes | None, new: bytes | None) -> bool:
    layout = plan.after.layout
    if path in (layout.patch, layout.home_patch):
        return True
    if old is None or new is None or path == layout.folder / preset_forms.ADAPTER:
        return False
    if layout.presets in path.parents:
        return not (_is_as_packaged(plan.before, path, old) and _is_as_packaged(plan.after, path, new))
    # The other actions say all that changes in package.json and pnpm-workspace.yaml, but for a repair.
    is_repair = path == layout.manifest and plan.before.manifest_file.error is not None
    return is_repair or any(action.kind == "edit-file" and action.at == Place(path) for action in plan.actions)


def _is_as_packaged(profile: Profile, path: Path, data: bytes) -> bool:
    name, *inside = path.relative_to(profile.layout.presets).parts
    preset = presets.presets(profile).get(name)
    return preset is not None and preset.packaged.get("/".join(inside)) == presets.digest(data)


def _generated_lines(profile: Profile, path: Path) -> set[int]:
    """The rows that dshpm wrote from the folders of presets."""
    document = profile.yaml(path).document if path == profile.layout.patch else None
    found: set[int] = set()
    for preset in presets.presets(profile).values() if document else ():
        if not (document and preset.row and presets.is_row_generated(profile, preset)):
            continue
        origin = preset.row.origin
        is_alone = len(origin.path) == 3 and origin.layer.items[int(origin.path[0])] == {"insert": [origin.fields]}
        where = origin.path[:1] if is_alone else origin.path
        if origin.layer is profile.user_layers[0] and (node := document.node(where)):
            found.update(range(document.line(where), document.line_at(node.end - 1) + 1))
    return found
