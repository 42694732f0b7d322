"""Rules for DSH itself: what is wrong or unknown in it, and the parts that a profile cannot do without."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from dsh_pm.checks import loading
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, Severity, first_few
from dsh_pm.diagnostics.general import UNKNOWN
from dsh_pm.diagnostics.plugin_codes import NEEDED_ROW_OFF
from dsh_pm.formats.values import Js
from dsh_pm.host.model import BASE_BUNDLE
from dsh_pm.profile.compose import Layer, Row, Tier, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import BUNDLES

_MAX_NAMES = 6
_ON_SYSTEM = r"process\.platform ([!=]==) '(\w+)'"

NEEDED_ROW_OFF_BY_PLUGIN = NEEDED_ROW_OFF.variant(
    "{plugin} turns off row '{subject}', and these rows wait for its service: {rows}",
    "Run 'dshpm disable {plugin}', or turn the row on again with 'dshpm enable {subject}'.",
)
NEEDED_ROW_ABSENT = NEEDED_ROW_OFF.variant(
    "no row provides the service '{subject}', and these rows wait for it: {rows}",
    "Put back the bundle or row that provides it, or disable those rows.",
)
BUNDLE_NEEDED = Diagnostic(
    "bundle-needed",
    ERROR,
    message="profile {profile} needs {subject}, which is not in dsh.profile.bundles",
    hint="Run 'dshpm doctor --fix'.",
    explanation="The profile's list of bundles lacks `@deepseek-ai/dsh-base` or the app that the profile runs, so DSH "
    "does not start, or starts with nothing to use. `dshpm doctor --fix` puts the bundle back.",
)
NO_HOST_BUNDLE = BUNDLE_NEEDED.variant(
    "dsh.profile.bundles lists none of DSH's own bundles, so only plugins will run",
    "Unless you want that, put {subject} first in the list.",
    WARNING,
)
_TRY = "'dshpm doctor --boot' starts DSH for real. To read it again, run 'dshpm cache clean'."
UNKNOWN_PACKAGES = UNKNOWN.variant(
    "the packages of {host} are unknown, so imported names, config values and page modules were not checked: {cause}",
    _TRY,
    WARNING,
)
UNKNOWN_SERVICES = UNKNOWN.variant(
    "the services of {host} are unknown, so rows that wait for a service were not checked: {cause}", _TRY, WARNING
)
UNKNOWN_ABILITIES = UNKNOWN.variant(
    "how {host} treats a faulty row or bundle is unknown, so it was guessed from the version: {cause}", _TRY, WARNING
)
UNKNOWN_SEEDS = UNKNOWN.variant(
    "the page modules of {host} are unknown, so what plugins require in the browser was not checked: {cause}",
    "Open DSH's page after you add a plugin.",
    WARNING,
)
UNKNOWN_TEMPLATES = UNKNOWN.variant(
    "the default profiles of {host} are unknown, so those of DSH {other} were assumed: {cause}", _TRY, WARNING
)
UNKNOWN_BUNDLES = UNKNOWN.variant(
    "the list of bundles in {host} is unknown, so that of DSH {other} was assumed: {cause}", _TRY, WARNING
)
UNKNOWN_REQUIRED = UNKNOWN.variant("which rows {host} must have in order to start is unknown: {cause}", _TRY)
UNKNOWN_ENV = UNKNOWN.variant("which variables {host} refuses in a .env file is unknown: {cause}", _TRY)
UNKNOWN_PARTS = {
    "env": UNKNOWN_ENV,
    "packages": UNKNOWN_PACKAGES,
    "services": UNKNOWN_SERVICES,
    "abilities": UNKNOWN_ABILITIES,
    "seeds": UNKNOWN_SEEDS,
    "templates": UNKNOWN_TEMPLATES,
    "bundles": UNKNOWN_BUNDLES,
    "required": UNKNOWN_REQUIRED,
}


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
        yield BUNDLE_NEEDED(at=profile.manifest_file.place(BUNDLES), subject=name, profile=profile.layout.name)
    if not (missing or profile.in_box or profile.unknown_bundles or _is_replaced(profile, BASE_BUNDLE)):
        yield NO_HOST_BUNDLE(at=profile.manifest_file.place(BUNDLES), subject=BASE_BUNDLE)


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
            yield NEEDED_ROW_ABSENT(at=at, subject=service, severity=severity, rows=_listed(rows))
    for needed, rows in off.items():
        setter = needed.setters("disabled")[-1]
        wording = NEEDED_ROW_OFF_BY_PLUGIN if setter.layer.package else plugin_codes.NEEDED_ROW_OFF
        plugin = setter.layer.name if setter.layer.package else None
        at, severity = setter.place("disabled"), severities[needed]
        yield wording(at=at, plugin=plugin, subject=needed.label, severity=severity, rows=_listed(rows))


def _severity(profile: Profile, service: str) -> Severity | None:
    """Whether a plugin provides the service in the row's place."""
    provided, may_provide_others = loading.provided_by_plugins(profile)
    return None if service in provided else Severity.WARNING if may_provide_others else Severity.ERROR


NEEDED_RULES = (needed_bundles, needed_rows)


def unknown_parts(profile: Profile) -> Iterator[Finding]:
    for part, cause in profile.host.unknown_parts.items():
        wording = UNKNOWN_PARTS[part]
        yield wording(subject=part, host=profile.host, cause=cause, other=profile.host.known.version)


def broken_rows(profile: Profile) -> Iterator[Finding]:
    """A host that survives such a row runs as it was built, and the user can do nothing better."""
    host = profile.host
    if not (broken := host.broken_modules) or not host.abilities.dies_on_faulty_row:
        return
    for row in profile.tree.rows:
        if row.origin.layer.tier is Tier.IN_BOX and row.is_on and row.module in broken:
            yield general.HOST_ROW_BROKEN(
                at=row.origin.place(), subject=row.label, host=host, package=broken[row.module]
            )


RULES = (unknown_parts, broken_rows)
