"""Parts of DSH that a profile cannot do without: its own bundles, and the rows whose services others wait for."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from dsh_pm.diagnostics import rows as codes
from dsh_pm.diagnostics.finding import Finding, Severity, first_few
from dsh_pm.formats.values import Js
from dsh_pm.host.model import BASE_BUNDLE
from dsh_pm.profile.compose import Layer, Row, Tier, inserted_by
from dsh_pm.profile.manifest import BUNDLES
from dsh_pm.profile.model import Profile
from dsh_pm.rules import services

_MAX_NAMES = 6
_ON_SYSTEM = r"process\.platform ([!=]==) '(\w+)'"


def missing_bundles(profile: Profile) -> list[str]:
    """The bundles of DSH's own that the list lacks: those beneath a listed app, or the app that the name stands for."""
    templates, listed = profile.host.templates, profile.manifest.bundles
    used = [bundles for bundles in templates.values() if bundles[-1] in listed]
    if not used and not profile.unknown_bundles:
        used = [templates.get(profile.layout.name, [])]
    wanted = dict.fromkeys(name for bundles in used for name in bundles)
    return [name for name in wanted if name not in listed and not _is_replaced(profile, name)]


def with_missing_bundles(profile: Profile) -> list[str]:
    """The list with each of them put back beneath every plugin, since a plugin may override their rows."""
    bundles = list(profile.manifest.bundles)
    for name in missing_bundles(profile):
        is_above_base = name != BASE_BUNDLE and BASE_BUNDLE in bundles
        bundles.insert(bundles.index(BASE_BUNDLE) + 1 if is_above_base else 0, name)
    return bundles


def _is_replaced(profile: Profile, bundle: str) -> bool:
    """A fork of a bundle inserts most of the same rows."""
    ids = [row.id for row in inserted_by(Layer(bundle, Tier.IN_BOX, profile.host.known.bundles.get(bundle, [])))]
    return 2 * sum(row_id in profile.tree.rows_by_id for row_id in ids) > len(ids)


def needed_bundles(profile: Profile) -> Iterator[Finding]:
    if not profile.has_readable_manifest:
        return
    missing = missing_bundles(profile)
    for name in missing:
        yield codes.BUNDLE_NEEDED(at=profile.manifest_file.place(BUNDLES), subject=name, profile=profile.layout.name)
    if not (missing or profile.in_box or profile.unknown_bundles or _is_replaced(profile, BASE_BUNDLE)):
        yield codes.NO_HOST_BUNDLE(at=profile.manifest_file.place(BUNDLES), subject=BASE_BUNDLE)


def awaited_by(profile: Profile, row: Row) -> set[str]:
    own = row.fields.get("inject")
    names = [name for name in own if isinstance(name, str)] if isinstance(own, (list, dict)) else []
    return {*names, *(profile.host.surface.awaited_by(str(row.module)) or ())}


def _is_on_here(row: Row) -> bool | None:
    """DSH picks its shell rows by a condition on the system, whose names are the same in Python and in Node."""
    switch = row.fields.get("disabled")
    if isinstance(switch, Js) and not row.parent and (test := re.fullmatch(_ON_SYSTEM, switch.source)):
        return (sys.platform == test[2]) == (test[1] == "!==")
    return row.is_on


def _waiting(profile: Profile) -> dict[str, list[Row]]:
    """The services that no running part of DSH provides, with the in-box rows that wait for them."""
    surface, rows = profile.host.surface, {row: _is_on_here(row) for row in profile.tree.rows}
    provided = set(surface.launcher_services or ())
    conditions: dict[str, list[str]] = {}
    for row, is_on in rows.items():
        if is_on is not False and (names := surface.provided_by(str(row.module))):
            provided.update(names)
            own = surface.conditions(str(row.module))
            if own and all(setter.layer.tier is Tier.IN_BOX for setter in row.setters("config")):
                conditions.update(own)
    waiting: dict[str, list[Row]] = {}
    for row, is_on in rows.items():
        if is_on and row.origin.layer.tier is Tier.IN_BOX and (awaited := awaited_by(profile, row)):
            awaited.update([needed for service in awaited for needed in conditions.get(service, ())])
            for service in sorted(awaited - provided):
                waiting.setdefault(service, []).append(row)
    return waiting


def _switch_of(row: Row) -> Row:
    """The row whose `disabled` keeps this one off: a group that holds it, or itself."""
    return _switch_of(row.parent) if row.parent and row.parent.is_on is False else row


def _listed(rows: list[Row]) -> str:
    return first_few(list(dict.fromkeys(row.label for row in rows)), _MAX_NAMES)


def needed_rows(profile: Profile) -> Iterator[Finding]:
    surface = profile.host.surface
    if surface.launcher_services is None or not profile.has_readable_manifest or profile.unknown_bundles:
        return
    if missing_bundles(profile):
        return  # That is the one cause of them all.
    off: dict[Row, list[Row]] = {}
    severities: dict[Row, Severity] = {}
    for service, rows in _waiting(profile).items():
        if not (severity := _severity(profile, service)):
            continue
        modules = surface.providers(service) or ()
        switches = [_switch_of(row) for row in profile.tree.rows if row.module in modules]
        if switches:
            # Of several providers, the one that DSH itself would have on.
            needed = max(switches, key=lambda row: row.setters("disabled")[-1].layer.tier is not Tier.IN_BOX)
            off.setdefault(needed, []).extend(rows)
            severities[needed] = Severity.ERROR if severities.get(needed) is Severity.ERROR else severity
        else:
            at = (rows[0].setters("inject") or [rows[0].origin])[-1].place("inject")
            yield codes.NEEDED_ROW_ABSENT(at=at, subject=service, severity=severity, rows=_listed(rows))
    for needed, rows in off.items():
        setter = needed.setters("disabled")[-1]
        wording = codes.NEEDED_ROW_OFF_BY_PLUGIN if setter.layer.package else codes.NEEDED_ROW_OFF
        plugin = setter.layer.name if setter.layer.package else None
        at, severity = setter.place("disabled"), severities[needed]
        yield wording(at=at, plugin=plugin, subject=needed.label, severity=severity, rows=_listed(rows))


def _severity(profile: Profile, service: str) -> Severity | None:
    """Whether a plugin provides the service in the row's place."""
    provided, may_provide_others = services.provided_by_plugins(profile)
    return None if service in provided else Severity.WARNING if may_provide_others else Severity.ERROR


RULES = (needed_bundles, needed_rows)
