"""The config values that a plan changes, as the plugins will see them, with secrets masked."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from dsh_pm.config import keys, known_secrets, rows
from dsh_pm.config.rows import ConfiguredRow
from dsh_pm.config.schema import Schema
from dsh_pm.formats import secrets
from dsh_pm.formats.arguments import format_key
from dsh_pm.formats.values import MISSING, Js, KeyPath, Value, assigned, lookup, mapping, same
from dsh_pm.formats.yaml_render import inline
from dsh_pm.language import _
from dsh_pm.planning.actions import Action
from dsh_pm.presets import model as presets
from dsh_pm.profile.model import Profile

if TYPE_CHECKING:
    from dsh_pm.planning.plan import Plan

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
    masked = [keys.masked(schema, side) for side in sides]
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
