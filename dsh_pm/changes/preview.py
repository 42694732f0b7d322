"""What a preview shows of a plan: the config values that change, and the lines that a person would edit."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes.actions import Action
from dsh_pm.changes.config import known_schema
from dsh_pm.changes.plan import Plan
from dsh_pm.checks.config import known_secrets, rows
from dsh_pm.checks.config import schema as config_schema
from dsh_pm.checks.config.rows import ConfiguredRow
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, Js, KeyPath, Value, assigned, differing_paths, lookup
from dsh_pm.formats.yaml_render import inline
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.language import _
from dsh_pm.profile import presets
from dsh_pm.profile.model import Profile

_ROW_EDITS = ("add-override", "edit-override", "remove-override", "edit-row", "convert-row")


class Change(NamedTuple):
    key: str
    old: str
    new: str


def changes(plan: Plan) -> dict[Action, list[Change]]:
    """Return the values that differ, by the action that changes them. An override restates the others too."""
    row_actions: dict[str, Action] = {}
    preset_actions = {}
    for action in plan.actions:
        if action.kind == "edit-preset":
            preset_actions[action.name] = action
        elif action.kind in _ROW_EDITS:
            row_actions.setdefault(action.name, action)
    if not row_actions and not preset_actions:
        return {}
    known_secrets.learn_config(plan.before, plan.after)
    old_rows = {old.label: old for old in rows.all_rows(plan.before)}
    by_action: dict[Action, list[Change]] = {}
    for new in rows.all_rows(plan.after):
        old = old_rows.get(new.label)
        cause = None
        if not new.preset:
            cause = row_actions.get(new.row.label)
        elif old and new.preset.id in preset_actions:
            cause = preset_actions[new.preset.id]
        elif old and new.preset.row:
            cause = row_actions.get(new.preset.row.label)
        if cause:
            by_action.setdefault(cause, []).extend(_compare_rows(plan, old, new))
    return by_action


def _compare_rows(plan: Plan, old: ConfiguredRow | None, new: ConfiguredRow) -> Iterator[Change]:
    old_config = _comparable(old.config if old else _packaged_config(new), new)
    new_config = _comparable(new.config, new)
    paths = list(differing_paths(new_config, old_config, whole_lists=True))
    if not paths:
        return
    schema = known_schema(plan.after, new)
    if old and not schema:
        schema = known_schema(plan.before, old)
    old_masked = config_schema.masked(schema, old_config)
    new_masked = config_schema.masked(schema, new_config)
    is_old_known = not old or rows.is_config_known(plan.before, old.row)
    is_new_known = rows.is_config_known(plan.after, new.row)
    for path in paths:
        old_value = _masked_value(old_config, old_masked, path)
        new_value = _masked_value(new_config, new_masked, path)
        # What replaces a secret, or was replaced by one, is likely one too.
        is_secret = secrets.MASK in (old_value, new_value)
        key = format_key((new.row.label, *path) if new.preset else path) or "config"
        yield Change(key, _format(old_value, is_old_known, is_secret), _format(new_value, is_new_known, is_secret))


def _comparable(config: Value, configured: ConfiguredRow) -> Value:
    if config is MISSING or config is None:
        return {}
    if presets.id_of(configured.row) and isinstance(config, dict):
        return assigned(config, ("plugins",), MISSING)  # The rows inside a preset are compared one by one.
    return config


def _packaged_config(configured: ConfiguredRow) -> Value:
    """Return the config of a row without the user's overrides."""
    for setter in reversed(configured.row.setters("config")):
        if not setter.layer.is_users:
            return setter.fields["config"]
    return MISSING


def _masked_value(config: Value, masked: Value, path: KeyPath) -> Value:
    if lookup(config, path) is MISSING:
        return MISSING
    value = lookup(masked, path)
    if value is MISSING:
        return secrets.MASK  # A value that holds this one is masked as a whole.
    return value


def _format(value: Value, is_known: bool, is_secret: bool) -> str:
    if value is MISSING:
        return _("(not set)") if is_known else _("(DSH's default)")
    if is_secret and not isinstance(value, Js):
        return secrets.MASK
    return inline(value)


class Hunk(NamedTuple):
    at: Place
    lines: list[str]
    """Every line starts with - or +. Secrets are masked."""


def hunks(plan: Plan) -> Iterator[Hunk]:
    for path, (old, new) in plan.shown_files().items():
        if not _is_edited_by_hand(plan, path, old, new):
            continue
        skipped: tuple[set[int], set[int]] = set(), set()
        # Rows that are left out on one side alone would look added or deleted.
        if plan.before.has_readable_patches and plan.after.has_readable_patches:
            skipped = _generated_lines(plan.before, path), _generated_lines(plan.after, path)
        for line, lines in secrets.changed_lines(path.name, old, new, skipped):
            # An empty patch file holds [], which comes and goes with the first row.
            is_noise = any(skipped) and all(text[1:].strip() in ("", "[]") for text in lines)
            if not is_noise:
                yield Hunk(Place(path, line), lines)


def _is_edited_by_hand(plan: Plan, path: Path, old: bytes | None, new: bytes | None) -> bool:
    layout = plan.after.layout
    if path in (layout.patch, layout.home_patch):
        return True
    if old is None or new is None or path == layout.folder / presets.ADAPTER:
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
    """Return the lines of the rows that dshpm wrote from the folders of presets."""
    if path != profile.layout.patch:
        return set()
    document = profile.yaml(path).document
    if not document:
        return set()
    lines: set[int] = set()
    for preset in presets.presets(profile).values():
        if not preset.row or not presets.is_row_generated(profile, preset):
            continue
        origin = preset.row.origin
        is_alone = len(origin.path) == 3 and origin.layer.items[int(origin.path[0])] == {"insert": [origin.fields]}
        key_path = origin.path[:1] if is_alone else origin.path
        node = document.node(key_path)
        if node and origin.layer is profile.user_layers[0]:
            lines.update(range(document.line(key_path), document.line_at(node.end - 1) + 1))
    return lines
