"""The part of a plan's diff that a person would have edited: no new, deleted, copied or generated text."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import diff
from dsh_pm.planning.plan import Plan
from dsh_pm.presets import forms as preset_forms
from dsh_pm.presets import model as presets
from dsh_pm.profile.model import Profile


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
            for line, lines in diff.changed_lines(path.name, old, new, skipped):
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
