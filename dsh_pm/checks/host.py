"""Rules for DSH itself: what is wrong or unknown in it, and the parts that a profile cannot do without."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from dsh_pm.checks import loading
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, Severity, first_few
from dsh_pm.diagnostics.general import UNKNOWN
from dsh_pm.diagnostics.plugin_codes import NEEDED_ROW_OFF
from dsh_pm.formats.values import Js
from dsh_pm.host.model import BASE_BUNDLE
from dsh_pm.profile.compose import Layer, Row, Tier, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import BUNDLES

_MAX_NAMES = 6
_ON_SYSTEM = r"process\.platform (?P<operator>[!=]==) '(?P<platform>\w+)'"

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
UNKNOWN_SCHEMAS = UNKNOWN.variant(
    "the config schemas of {host} are unknown, so the config of its rows was not checked: {cause}", _TRY, WARNING
)
UNKNOWN_SETTINGS = UNKNOWN.variant(
    "the settings of {host} are unknown, so settings.yaml was not checked: {cause}", _TRY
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
    "schemas": UNKNOWN_SCHEMAS,
    "settings": UNKNOWN_SETTINGS,
}


def missing_bundles(profile: Profile) -> list[str]:
    """Return DSH's own bundles that the list lacks: those beneath a listed app, or the app that the name stands for."""
    listed = profile.manifest.bundles
    wanted: list[str] = []
    for template in profile.host.templates.values():
        app = template[-1]
        if app in listed:
            wanted += template
    if not wanted and not profile.unknown_bundles:
        wanted = profile.host.templates.get(profile.layout.name, [])
    return [name for name in dict.fromkeys(wanted) if name not in listed and not _is_replaced(profile, name)]


def with_missing_bundles(profile: Profile) -> list[str]:
    """Return the list with the missing bundles beneath every plugin, since a plugin may override their rows."""
    bundles = list(profile.manifest.bundles)
    for name in missing_bundles(profile):
        position = 0
        if name != BASE_BUNDLE and BASE_BUNDLE in bundles:
            position = bundles.index(BASE_BUNDLE) + 1
        bundles.insert(position, name)
    return bundles


def _is_replaced(profile: Profile, bundle: str) -> bool:
    """A fork of a bundle inserts most of the same rows."""
    layer = Layer(bundle, Tier.IN_BOX, profile.host.known.bundles.get(bundle, []))
    ids = [row.id for row in inserted_by(layer)]
    present = sum(row_id in profile.tree.rows_by_id for row_id in ids)
    return present > len(ids) / 2


def needed_bundles(profile: Profile) -> Iterator[Finding]:
    if not profile.has_readable_manifest:
        return
    missing = missing_bundles(profile)
    for name in missing:
        yield BUNDLE_NEEDED(at=profile.manifest_file.place(BUNDLES), subject=name, profile=profile.layout.name)
    if not (missing or profile.in_box or profile.unknown_bundles or _is_replaced(profile, BASE_BUNDLE)):
        yield NO_HOST_BUNDLE(at=profile.manifest_file.place(BUNDLES), subject=BASE_BUNDLE)


def awaited_by(profile: Profile, row: Row) -> set[str]:
    """Return the services that a row waits for, by the host's table and by the row's own `inject`."""
    services = set(profile.host.surface.awaited_by(str(row.module)) or ())
    injected = row.fields.get("inject")
    if isinstance(injected, (list, dict)):
        services.update(name for name in injected if isinstance(name, str))
    return services


def needed_rows(profile: Profile) -> Iterator[Finding]:
    surface = profile.host.surface
    if surface.launcher_services is None or not profile.has_readable_manifest or profile.unknown_bundles:
        return
    if missing_bundles(profile):
        return  # That is the one cause of them all.
    waiting = _unmet_services(profile)
    if not waiting:
        return
    provided_by_plugins, may_provide_others = loading.provided_by_plugins(profile)
    severity = Severity.WARNING if may_provide_others else Severity.ERROR

    waiting_for_row: dict[Row, list[Row]] = {}
    for service, rows in waiting.items():
        if service in provided_by_plugins:
            continue
        needed = _row_to_switch_on(profile, service)
        if needed:
            waiting_for_row.setdefault(needed, []).extend(rows)
        else:
            setters = rows[0].setters("inject") or [rows[0].origin]
            at = setters[-1].place("inject")
            yield NEEDED_ROW_ABSENT(at=at, subject=service, severity=severity, rows=_format_labels(rows))

    for needed, rows in waiting_for_row.items():
        setter = needed.setters("disabled")[-1]
        plugin = setter.layer.name if setter.layer.package else None
        wording = NEEDED_ROW_OFF_BY_PLUGIN if plugin else NEEDED_ROW_OFF
        at = setter.place("disabled")
        yield wording(at=at, plugin=plugin, subject=needed.label, severity=severity, rows=_format_labels(rows))


def _unmet_services(profile: Profile) -> dict[str, list[Row]]:
    """Return the services that no running part of DSH provides, with the in-box rows that wait for them."""
    surface = profile.host.surface
    switches = {row: _is_on_here(row) for row in profile.tree.rows}
    provided = set(surface.launcher_services or ())
    conditions: dict[str, list[str]] = {}
    for row, is_on in switches.items():
        services = surface.provided_by(str(row.module))
        if is_on is False or not services:
            continue
        provided.update(services)
        own_conditions = surface.conditions(str(row.module))
        if own_conditions and all(setter.layer.tier is Tier.IN_BOX for setter in row.setters("config")):
            conditions.update(own_conditions)

    waiting: dict[str, list[Row]] = {}
    for row, is_on in switches.items():
        if not is_on or row.origin.layer.tier is not Tier.IN_BOX:
            continue
        awaited = awaited_by(profile, row)
        for service in list(awaited):
            awaited.update(conditions.get(service, ()))
        for service in sorted(awaited - provided):
            waiting.setdefault(service, []).append(row)
    return waiting


def _is_on_here(row: Row) -> bool | None:
    """DSH picks its shell rows by a condition on the system, whose names are the same in Python and in Node."""
    switch = row.fields.get("disabled")
    if not isinstance(switch, Js) or row.parent:
        return row.is_on
    disabled_if = re.fullmatch(_ON_SYSTEM, switch.source)
    if not disabled_if:
        return row.is_on
    if disabled_if["operator"] == "===":
        return sys.platform != disabled_if["platform"]
    return sys.platform == disabled_if["platform"]


def _row_to_switch_on(profile: Profile, service: str) -> Row | None:
    """Return the row whose `disabled` keeps the service off: a provider, or a group that holds one."""
    providers = profile.host.surface.providers(service) or ()
    first = None
    for row in profile.tree.rows:
        if row.module not in providers:
            continue
        switch = row
        while switch.parent and switch.parent.is_on is False:
            switch = switch.parent
        # Of several providers, take the one that DSH itself would have on.
        if switch.setters("disabled")[-1].layer.tier is not Tier.IN_BOX:
            return switch
        first = first or switch
    return first


def _format_labels(rows: list[Row]) -> str:
    labels = dict.fromkeys(row.label for row in rows)
    return first_few(list(labels), _MAX_NAMES)


def unknown_parts(profile: Profile) -> Iterator[Finding]:
    for part, cause in profile.host.unknown_parts.items():
        wording = UNKNOWN_PARTS[part]
        yield wording(subject=part, host=profile.host, cause=cause, other=profile.host.known.version)


def broken_rows(profile: Profile) -> Iterator[Finding]:
    """A host that survives such a row runs as it was built, and the user can do nothing better."""
    host = profile.host
    broken = host.broken_modules
    if not broken or not host.abilities.dies_on_faulty_row:
        return
    for row in profile.tree.rows:
        if row.origin.layer.tier is Tier.IN_BOX and row.is_on and row.module in broken:
            yield general.HOST_ROW_BROKEN(
                at=row.origin.place(), subject=row.label, host=host, package=broken[row.module]
            )


RULES = (unknown_parts, broken_rows)
NEEDED_RULES = (needed_bundles, needed_rows)
