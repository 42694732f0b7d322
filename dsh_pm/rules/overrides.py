"""Overrides that do nothing, or more than their writer meant."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.findings import Caution, Finding, suggest
from dsh_pm.profile.compose import Skip, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins
from dsh_pm.text.values import js_string, mapping


def skipped_items(profile: Profile) -> Iterator[Finding]:
    known = plugins(profile)
    dormant = {row.id for plugin in known.values() for row in plugin.dormant_rows}
    # A layer that cannot be read may well hold the target.
    is_complete = not (
        profile.manifest_file.error
        or profile.unknown_bundles
        or any(plugin.is_listed and not (plugin.package or plugin.is_in_box) for plugin in known.values())
        or any(layer.file and layer.file.error for layer in profile.user_layers)
    )
    for count, skip in enumerate(profile.tree.skipped):
        layer, row_id = skip.origin.layer, js_string(skip.origin.fields.get("id"))
        if layer.tier is Tier.IN_BOX or (skip.reason == "no-target" and (row_id in dormant or not is_complete)):
            continue
        cause, hint = _explain(profile, skip, row_id, with_suggestion=count < 20)
        plugin = None if layer.is_users else layer.name
        yield Caution(
            "item-skipped", f"DSH skips an item of {layer}: {cause}", hint, skip.origin.place(), None, plugin, row_id
        )


def _explain(profile: Profile, skip: Skip, row_id: str, with_suggestion: bool) -> tuple[str, str]:
    fields = skip.origin.fields
    if skip.reason == "no-id":
        cause = "insert: has nothing under it" if "insert" in fields else "it has neither id nor insert"
        return cause, "Delete it, or put its row under '- insert:'."
    if skip.reason == "not-a-group":
        return f"it inserts into row '{row_id}', which is no group", "Drop its id to insert at the top level."
    if skip.target:
        return (
            f"row '{row_id}' is {skip.target.module}, not {fields['name']}",
            "Drop its name: an override never renames.",
        )
    if profile.tree.row(row_id):
        return f"it cannot reach row '{row_id}', which comes later", "Move it below the insert."
    if not skip.origin.layer.is_users:
        return f"this profile has no row '{row_id}'", "The plugin may be made for another DSH version or profile."
    if "name" in fields:
        return f"there is no row '{row_id}' to override", "To add a row, put it under '- insert:'."
    near = suggest(row_id, profile.tree.rows_by_id) if with_suggestion else ""
    return f"there is no row '{row_id}' to override", near + "Correct its id, or delete it."


def replaced_configs(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        if len(row.origins) < 2 or len(setters := row.setters("config")) < 2:
            continue
        beneath, winner = setters[-2:]
        dropped = [key for key in mapping(beneath.fields["config"]) if key not in mapping(winner.fields["config"])]
        if winner.layer.is_users and dropped and row.is_on is not False:
            message = f"an override replaces the whole config, so row '{row.id}' loses {', '.join(dropped)}"
            hint = f"If that is not meant, restate them; 'dshpm config unset {row.id} KEY' brings one back."
            yield Caution(
                "override-drops-keys",
                message,
                hint,
                winner.place("config"),
                beneath.place(),
                owner(profile, row),
                row.id,
            )
        rivals = [setter for setter in setters if setter.layer.tier is Tier.BUNDLE and setter is not row.origin]
        if len(rivals) > 1 and rivals[-2].layer.name != rivals[-1].layer.name:
            loser, last = rivals[-2:]
            message = f"{loser.layer} and {last.layer} both replace the config of row '{row.id}'; {last.layer} wins"
            hint = f"Set the keys that both need: dshpm config set {row.id} KEY VALUE"
            yield Caution("override-conflict", message, hint, last.place(), loser.place(), last.layer.name, row.id)


RULES = (skipped_items, replaced_configs)
