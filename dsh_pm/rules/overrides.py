"""Overrides that do nothing, or more than their writer meant."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.diagnostics import plugins as codes
from dsh_pm.diagnostics.declaration import Diagnostic
from dsh_pm.diagnostics.finding import Finding, suggest
from dsh_pm.formats.values import js_string, mapping
from dsh_pm.profile.compose import Skip, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins

_MAX_SUGGESTIONS = 20


def skipped_items(profile: Profile) -> Iterator[Finding]:
    known = plugins(profile)
    dormant = {row.id for plugin in known.values() for row in plugin.dormant_rows}
    # A layer that cannot be read may well hold the target.
    is_complete = not (
        profile.manifest_file.error
        or profile.unknown_bundles
        or any(plugin.is_listed and not (plugin.package or plugin.is_in_box) for plugin in known.values())
        or not profile.has_readable_patches
    )
    ids = (*dormant, *profile.tree.rows_by_id) if profile.tree.skipped else ()
    by_lower_case = {row_id.casefold(): row_id for row_id in ids if row_id}
    for count, skip in enumerate(profile.tree.skipped):
        layer, row_id = skip.origin.layer, js_string(skip.origin.fields.get("id"))
        if layer.tier is Tier.IN_BOX or (skip.reason == "no-target" and (row_id in dormant or not is_complete)):
            continue
        other = by_lower_case.get(row_id.casefold())
        diagnostic = _diagnose(profile, skip, row_id, has_twin=other is not None)
        is_worth_a_search = diagnostic is codes.NO_TARGET and count < _MAX_SUGGESTIONS
        yield diagnostic(
            at=skip.origin.place(),
            plugin=None if layer.is_users else layer.name,
            subject=row_id,
            layer=layer,
            other=other,
            module=skip.target and skip.target.module,
            name=skip.origin.fields.get("name"),
            suggestion=suggest(row_id, profile.tree.rows_by_id) if is_worth_a_search else "",
        )


def _diagnose(profile: Profile, skip: Skip, row_id: str, has_twin: bool) -> Diagnostic:
    fields = skip.origin.fields
    if skip.reason == "no-id":
        return codes.EMPTY_INSERT if "insert" in fields else codes.NO_ID
    if skip.reason == "not-a-group":
        return codes.NOT_A_GROUP
    if skip.target:
        return codes.OTHER_NAME
    if profile.tree.row(row_id):
        return codes.TARGET_COMES_LATER
    if has_twin:
        return codes.OTHER_CASE
    if not skip.origin.layer.is_users:
        return codes.NOT_IN_PROFILE
    return codes.MISSING_INSERT if "name" in fields else codes.NO_TARGET


def ignored_for_case(profile: Profile, row_id: str) -> list[Finding]:
    """The overrides that were probably meant for the row, and that DSH skips."""
    wanted = row_id.casefold()
    return [
        codes.OTHER_CASE(at=skip.origin.place(), subject=given, layer=skip.origin.layer, other=row_id)
        for skip in profile.tree.skipped
        if (given := js_string(skip.origin.fields.get("id"))).casefold() == wanted and not profile.tree.row(given)
    ]


def replaced_configs(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        if len(row.origins) < 2 or len(setters := row.setters("config")) < 2:
            continue
        beneath, winner = setters[-2:]
        dropped = [key for key in mapping(beneath.fields["config"]) if key not in mapping(winner.fields["config"])]
        if winner.layer.is_users and dropped and row.is_on is not False:
            at, keys = winner.place("config"), ", ".join(dropped)
            yield codes.DROPS_KEYS(at=at, see=beneath.place(), plugin=owner(profile, row), subject=row.id, keys=keys)
        rivals = [setter for setter in setters if setter.layer.tier is Tier.BUNDLE and setter is not row.origin]
        # The user's own override settles the matter, since it wins over both.
        if not winner.layer.is_users and len(rivals) > 1 and rivals[-2].layer.name != rivals[-1].layer.name:
            loser, last = rivals[-2:]
            yield codes.OVERRIDE_CONFLICT(
                at=last.place(), see=loser.place(), plugin=last.layer.name, subject=row.id, loser=loser.layer
            )


def off_by_default(profile: Profile) -> Iterator[Finding]:
    for plugin in plugins(profile).values():
        if plugin.is_off_by_default:
            yield codes.OFF_BY_DEFAULT(at=plugin.rows[0].origin.place("disabled"), plugin=plugin.name)


RULES = (skipped_items, replaced_configs, off_by_default)
