"""Rules for DSH itself: what is wrong or unknown in it, what a profile must keep of it, and what it has dropped."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import lru_cache

from dsh_pm.checks.code.row_code import Code
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, Place, Severity, error_if, first_few
from dsh_pm.diagnostics.general import UNKNOWN
from dsh_pm.diagnostics.plugin_codes import NEEDED_ROW_OFF
from dsh_pm.formats.values import Fields, Js, mapping, same, sequence
from dsh_pm.host.model import BASE_BUNDLE
from dsh_pm.language import _
from dsh_pm.profile.compose import Layer, Origin, Row, Tier, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import BUNDLES
from dsh_pm.profile.plugins import owner

_MAX_NAMES = 6
_TOOLS = "@deepseek-ai/dsh-tools"
_OLD_NUMBER = re.compile(r"[-+]?0b[01]+|[-+]0[ox]\w+")
"""The spellings of a number that js-yaml reads, and YAML 1.2 does not."""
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
ROW_REJECTED = Diagnostic(
    "row-rejected",
    ERROR,
    message="{host} rejects row '{row}': {field} must be {expected}",
    hint="Fix that line by hand. If the row is a plugin's, use another version of it, or tell its author.",
    explanation="A newer DSH checks the fields of each row, and does not start a row that has a wrong one. `disabled` "
    "must be `true`, `false` or a `!!js` condition, and a group needs a list as its `config`, even an empty one. The "
    "row `tools` no longer takes `mode` or `maxParallelSubCalls`.",
)
TOOL_MODE_REJECTED = ROW_REJECTED.variant(
    "{host} rejects row '{row}': its config no longer takes {field}",
    "Run 'dshpm config unset {row} {field}'. The rows tool-executor-native and tool-executor-ptc now choose the mode.",
)
NUMBER_AS_TEXT = Diagnostic(
    "number-as-text",
    WARNING,
    message="{host} reads {subject} as text, not as a number",
    hint="Write {number} instead.",
    explanation="A newer DSH reads YAML 1.2, in which `0b101` and `-0x1f` are text. Write the number in decimal.",
)
READS_CTX_ROOT = Diagnostic(
    "reads-ctx-root",
    WARNING,
    message="row '{subject}' seems to read ctx.root, which throws an error on {host}",
    hint="Use a newer version of the plugin, or tell its author.",
    explanation="A newer DSH has no `ctx.root`, so a plugin fails at the moment that it reads it. That can be long "
    "after the start, where a trial does not see it. The plugin must use `ctx[Context.root]`.",
)
UNKNOWN_PART = UNKNOWN.variant(
    "a part of {host} could not be read, so {effect}: {cause}",
    "'dshpm doctor --boot' starts DSH in a trial. To read it again, run 'dshpm cache clean'.",
    WARNING,
)
UNKNOWN_PAGE = UNKNOWN.variant(UNKNOWN_PART.message, "Open DSH's page after you add a plugin.", WARNING)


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
    rows = inserted_by(layer)
    present = sum(row.id in profile.tree.rows_by_id for row in rows)
    return present > len(rows) / 2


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


def failure_severity(profile: Profile, row: Row) -> Severity:
    """It is an error if DSH certainly does not start when this row fails."""
    is_fatal = row.is_on and (profile.host.abilities.dies_on_faulty_row or row in _vital_rows(profile))
    return error_if(is_fatal)


@lru_cache(maxsize=4)
def _vital_rows(profile: Profile) -> list[Row]:
    """Return the rows that DSH requires, and those that provide a service which one of them waits for."""
    surface = profile.host.surface
    required = surface.summary.get("required") or ()
    vital = [row for row in profile.tree.rows if row.is_on and row.id in required]
    # The list grows during the loop, since a provider may wait for another.
    for row in vital:
        providers: set[str] = set()
        for service in awaited_by(profile, row):
            providers.update(surface.providers(service) or ())
        for other in profile.tree.rows:
            if str(other.module) in providers and other.is_on and other not in vital:
                vital.append(other)
    return vital


def needed_rows(profile: Profile, code: Code) -> Iterator[Finding]:
    waiting = unmet_services(profile)
    may_provide_others = [row for row, plugin in code.running.items() if plugin.may_provide_others]
    severity = error_if(not may_provide_others)

    waiting_for_row: dict[Row, list[Row]] = {}
    for service, rows in waiting.items():
        if any(service in plugin.may_provide for plugin in code.running.values()):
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
        plugin = _plugin_of(setter)
        # The name of a service may come from a base class, which reading does not follow. A trial shows what runs.
        if any(row.origin.layer.name == plugin for row in may_provide_others):
            continue
        wording = NEEDED_ROW_OFF_BY_PLUGIN if plugin else NEEDED_ROW_OFF
        at = setter.place("disabled")
        labels = _format_labels(rows)
        yield wording(at=at, plugin=plugin, subject=needed.label, row=needed.id, severity=severity, rows=labels)


@lru_cache(maxsize=1)
def unmet_services(profile: Profile) -> dict[str, list[Row]]:
    """Return the services that no running part of DSH provides, with the in-box rows that wait for them."""
    surface = profile.host.surface
    if surface.launcher_services is None or not profile.has_readable_manifest or profile.unknown_bundles:
        return {}
    if missing_bundles(profile):
        return {}  # That is the one cause of them all.
    provided = set(surface.launcher_services or ())
    conditions: dict[str, list[str]] = {}
    for row in profile.tree.rows:
        services = surface.provided_by(str(row.module))
        if not services or _is_on_here(row) is False:
            continue
        provided.update(services)
        own_conditions = surface.conditions.get(str(row.module))
        if own_conditions and all(setter.layer.tier is Tier.IN_BOX for setter in row.setters("config")):
            conditions.update(own_conditions)

    waiting: dict[str, list[Row]] = {}
    for row in profile.tree.rows:
        if not _is_on_here(row) or row.origin.layer.tier is not Tier.IN_BOX:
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


def _plugin_of(item: Origin) -> str | None:
    return item.layer.name if item.layer.package else None


def _format_labels(rows: list[Row]) -> str:
    labels = dict.fromkeys(row.label for row in rows)
    return first_few(list(labels), _MAX_NAMES)


def unknown_parts(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    effects = {
        "packages": _("imported names, config values and page modules were not checked"),
        "services": _("rows that wait for a service were not checked"),
        "abilities": _("how it treats a faulty row or bundle was guessed from the version"),
        "seeds": _("the modules that plugins require in the browser were not checked"),
        "page_services": _("the services that plugins wait for in the browser were not checked"),
        "templates": _("the default profiles of DSH {other} were assumed"),
        "bundles": _("the bundles of DSH {other} were assumed"),
        "schemas": _("the config of its rows was not checked"),
        "settings": _("settings.yaml was not checked"),
        "required": _("it is unknown which rows it must have in order to start"),
        "env": _("it is unknown which variables it refuses in a .env file"),
    }
    for part, cause in host.unknown_parts.items():
        wording = UNKNOWN_PAGE if part in ("seeds", "page_services") else UNKNOWN_PART
        severity = Severity.INFO if part in ("settings", "required", "env") else Severity.WARNING
        effect = effects[part].format(other=host.known.version)
        yield wording(subject=part, host=host, effect=effect, cause=cause, severity=severity)


def needs_trial(before: Profile, after: Profile) -> bool:
    """Return whether the change touches rows, while a part of DSH that the rules for rows need is unknown."""
    if after.host.unknown_parts.keys().isdisjoint(("packages", "services", "schemas", "abilities")):
        return False
    old_rows = [row.fields for row in before.tree.rows]
    new_rows = [row.fields for row in after.tree.rows]
    return not same(old_rows, new_rows)


def broken_rows(profile: Profile) -> Iterator[Finding]:
    """A host that survives such a row runs as it was built, and the user can do nothing better."""
    host = profile.host
    if not host.abilities.dies_on_faulty_row:
        return
    for row in profile.tree.rows:
        package = host.broken_modules.get(str(row.module))
        if package and row.origin.layer.tier is Tier.IN_BOX and row.is_on:
            yield general.HOST_ROW_BROKEN(
                at=row.origin.place(), subject=row.label, row=row.id, host=host, package=package
            )


def rejected_rows(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    if not host.abilities.validates_rows:
        return
    for row in profile.tree.rows:
        for field, expected in _wrong_fields(row.fields):
            setter = (row.setters(field) or row.setters("group"))[-1]
            if setter.layer.tier is not Tier.IN_BOX:
                yield ROW_REJECTED(
                    at=setter.place(field),
                    plugin=owner(profile, row),
                    subject=f"{row.label} {field}",
                    row=row.label,
                    host=host,
                    field=field,
                    expected=expected,
                )


def _wrong_fields(fields: Fields) -> Iterator[tuple[str, str]]:
    """Yield each field that the loader rejects, with what it must be. Its guide is silent on null, so that passes."""
    if not isinstance(fields.get("disabled"), bool | Js | None):
        yield "disabled", _("true, false or a !!js condition")
    if not isinstance(fields.get("group"), bool | None):
        yield "group", _("true or false")
    if fields.get("group") is True and not isinstance(fields.get("config"), list):
        yield "config", _("a list of rows, or []")

    inject = fields.get("inject")
    has_other_item = any(not isinstance(name, str) for name in sequence(inject))
    if has_other_item or not isinstance(inject, list | dict | Js | None):
        yield "inject", _("a list of service names")

    isolate = fields.get("isolate")
    has_other_scope = any(scope is not True and not isinstance(scope, str) for scope in mapping(isolate).values())
    if has_other_scope or not isinstance(isolate, dict | Js | None):
        yield "isolate", _("a mapping whose values are true or text")


def tool_modes(profile: Profile) -> Iterator[Finding]:
    if not profile.host.abilities.rejects_tool_mode:
        return
    for row in profile.tree.rows:
        if row.module != _TOOLS or row.is_on is False:
            continue
        for key in ("mode", "maxParallelSubCalls"):
            if key not in row.config:
                continue
            setter = row.setters("config")[-1]
            if setter.layer.tier is not Tier.IN_BOX:
                yield TOOL_MODE_REJECTED(
                    at=setter.place("config", key),
                    plugin=_plugin_of(setter),
                    subject=f"{row.label} {key}",
                    row=row.label,
                    config_path=(key,),
                    host=profile.host,
                    field=key,
                )


def numbers_read_as_text(profile: Profile) -> Iterator[Finding]:
    # The loader that validates rows came with YAML 1.2.
    if not profile.host.abilities.validates_rows:
        return
    for layer in profile.tree.layers:
        document = layer.file.document if layer.file else None
        if not (layer.file and document and document.root):
            continue
        for node in document.root.walk():
            spelling = document.text[node.start : node.end]
            if isinstance(node.value, int) and _OLD_NUMBER.fullmatch(spelling):
                at = Place(layer.file.place().file, document.line_at(node.start))
                yield NUMBER_AS_TEXT(at=at, subject=spelling, number=node.value, host=profile.host)


def root_readers(profile: Profile, code: Code) -> Iterator[Finding]:
    """Only the text of a row's entry file is searched, so this is a warning, and finding nothing proves nothing."""
    if profile.host.abilities.has_ctx_root:
        return
    for row, plugin in code.running.items():
        if plugin.entry and plugin.entry.surface.ctx_root:
            at = plugin.entry.place(plugin.entry.surface.ctx_root)
            yield READS_CTX_ROOT(at=at, plugin=owner(profile, row), subject=row.label, row=row.label, host=profile.host)


RULES = (
    unknown_parts,
    broken_rows,
    needed_bundles,
    needed_rows,
    rejected_rows,
    tool_modes,
    numbers_read_as_text,
    root_readers,
)
