"""Rules for rows that collide or name no module, and for overrides that do nothing or too much."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Place, suggest
from dsh_pm.diagnostics.plugin_codes import DUPLICATE_ID, INSERTED_TWICE, NO_TARGET
from dsh_pm.formats.values import Value, js_string, lookup, mapping, same
from dsh_pm.language import _
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Origin, Row, Skip, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins, used_elsewhere

_MAX_SUGGESTIONS = 20

OFF_BY_DEFAULT = Diagnostic(
    "off-by-default",
    INFO,
    message="{plugin} stays off, because all its rows are disabled by default",
    hint="To switch it on, run 'dshpm enable {plugin}'.",
    explanation="The plugin's own patch file disables all its rows, often because they need a config first. "
    "`dshpm enable` switches them on.",
)
EMPTY_INSERT = NO_TARGET.variant(
    "DSH skips an item of {layer}: insert: has nothing under it", "Delete it, or put its row under '- insert:'."
)
NO_ID = NO_TARGET.variant(
    "DSH skips an item of {layer}: it has neither id nor insert", "Delete it, or put its row under '- insert:'."
)
NOT_A_GROUP = NO_TARGET.variant(
    "DSH skips an item of {layer}: it inserts into row '{subject}', which is not a group",
    "Remove its id to insert at the top level.",
)
OTHER_NAME = NO_TARGET.variant(
    "DSH skips an item of {layer}: row '{subject}' is {module}, not {name}",
    "Remove its name: an override cannot rename a row.",
)
TARGET_COMES_LATER = NO_TARGET.variant(
    "DSH skips an item of {layer}: it cannot reach row '{subject}', which comes later", "Move it below the insert."
)
OTHER_CASE = NO_TARGET.variant(
    "DSH skips an item of {layer}: there is no row '{subject}', and ids are case-sensitive", "Did you mean '{other}'?"
)
NOT_IN_PROFILE = NO_TARGET.variant(
    "DSH skips an item of {layer}: this profile has no row '{subject}'",
    "The plugin may be made for another DSH version or profile.",
)
MISSING_INSERT = NO_TARGET.variant(NO_TARGET.message, "To add a row, put it under '- insert:'.")
DROPS_KEYS = Diagnostic(
    "override-drops-keys",
    WARNING,
    message="an override replaces the whole config, so row '{subject}' loses {keys}",
    hint="If you need them, repeat them in the override; 'dshpm config unset {subject} KEY' brings one back.",
    explanation="DSH never merges configs, so an override loses each key that it leaves out. "
    "`dshpm config unset` brings one back.",
)
OVERRIDE_CONFLICT = Diagnostic(
    "override-conflict",
    WARNING,
    message="{loser} and {plugin} both replace the config of row '{subject}'; {plugin} wins",
    hint="Set the keys that both need: dshpm config set {subject} KEY VALUE",
    explanation="Two bundles replace one row's config, and the later one wins. Use `dshpm config set` for the keys "
    "that both need.",
)
DUPLICATE_ROW = DUPLICATE_ID.variant(INSERTED_TWICE, "Run 'dshpm doctor --fix'.")
DUPLICATE_BY_HAND = DUPLICATE_ID.variant(
    INSERTED_TWICE, "Delete one of the two by hand. A row in the home patch file serves your other profiles too."
)
DUPLICATE_ID_OF_PLUGIN = DUPLICATE_ID.variant(
    INSERTED_TWICE, "Only one of the two can be on: remove or disable the other plugin, or tell the authors."
)
EMPTY_IDS = DUPLICATE_ID.variant(
    "the rows of {first} and {subject} have the same empty id; {host} silently drops the first",
    "Give each row an id of its own, or tell the authors.",
    WARNING,
)
ROW_WITHOUT_NAME = Diagnostic(
    "row-without-name",
    ERROR,
    message="row '{row}' has no name, so there is no module to load",
    hint="Add 'name: PACKAGE', or move it out of insert: if it is meant as an override.",
    explanation="An inserted row does not say which module it loads. Add `name:`, or move the item out of `insert:` "
    "if it should change another row.",
)
ROW_WITHOUT_ID = Diagnostic(
    "row-without-id",
    WARNING,
    message="the row for {row} has no id, so DSH starts it twice",
    hint="Add 'id: NAME' to the row.",
    explanation="DSH starts a row with no id twice, and no override can reach it. Give the row an id.",
)
STRAY_FIELD = Diagnostic(
    "stray-field",
    WARNING,
    message="'{field}' is no field of a row, and the plugin does not get it as config",
    hint="{suggestion}If it is a config key, indent it under 'config:'.",
    explanation="A row or an override has a field that DSH does not read. Most often it is a config key with too "
    "little indent, or a misspelled `disabled`.",
)
REPEATED_MODULE = Diagnostic(
    "repeated-module",
    WARNING,
    message="{module} runs twice, as '{first}' and '{row}', which fails if it provides a service",
    hint="Unless you want that, run 'dshpm disable {row}'.",
    explanation="One module runs under two ids. That works for some modules, and fails for one that provides a "
    "service. Disable one of the rows, unless you want both.",
)


def _inserter(row: Row) -> str:
    return str(row.origin.layer.package or row.origin.layer)


def is_mcp_client(row: Row) -> bool:
    return "mcp-client" in str(row.module)


def can_become_override(profile: Profile, first: Row, row: Row) -> bool:
    """Return whether `doctor --fix` can turn this second insert of an id into an override of the first."""
    layer = row.origin.layer
    if not layer.is_users or row.module != first.module:
        return False
    if row.is_group and not same(row.origin.fields, first.origin.fields):
        return False
    if layer.tier is not Tier.HOME or first.origin.layer is layer:
        return True
    # Other profiles may get the row from the home patch file alone.
    if row.package_name in profile.manifest.specs:
        return not used_elsewhere(profile, row.package_name or "")
    return not profile.layout.others()


def clash(diagnostic: Diagnostic, profile: Profile, first: Row, row: Row, /, *path: str, **values: Any) -> Finding:
    """Return a finding about a row that collides with an earlier one, as a whole or in the value at the path."""
    at = _place(row, path)
    see = _place(first, path)
    values = {"first": first.label, "subject": row.id, **values}
    return diagnostic(at=at, see=see, plugin=owner(profile, row), row=row.label, host=profile.host, **values)


def _place(row: Row, path: tuple[str, ...]) -> Place:
    return row.setters(path[0])[-1].place(*path) if path else row.origin.place()


def sharing(profile: Profile, *path: str) -> Iterator[tuple[Value, Row, Row]]:
    """Yield each value that a running row has at the path after an earlier one, with the earlier row and that row."""
    first_rows: dict[str | int, Row] = {}
    for row in profile.tree.rows:
        value = lookup(row.fields, path)
        if value and isinstance(value, (str, int)) and row.is_on:
            first = first_rows.setdefault(value, row)
            # Rows with one id count as one, since `duplicate_ids` reports them.
            if (first.id or first) != (row.id or row):
                yield value, first, row


def duplicate_ids(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    for first, *later in profile.tree.rows_by_id.values():
        for row in later:
            if host.abilities.dies_on_duplicate_id and row.parent is first.parent:
                outcome = _("{host} does not start").format(host=host)
            else:
                outcome = _("{host} silently drops one").format(host=host)
            if not row.origin.layer.is_users:
                wording = DUPLICATE_ID_OF_PLUGIN
            elif row.module != first.module:
                wording = DUPLICATE_ID
            elif can_become_override(profile, first, row):
                wording = DUPLICATE_ROW
            else:
                wording = DUPLICATE_BY_HAND
            yield clash(wording, profile, first, row, later=_inserter(row), first=_inserter(first), outcome=outcome)


def empty_ids(profile: Profile) -> Iterator[Finding]:
    """No override can reach an id such as '', but a host that keeps the last row of each id compares it too."""
    if profile.host.abilities.dies_on_duplicate_id:
        return
    first_rows: dict[str, Row] = {}
    for row in profile.tree.rows:
        if row.id is None and row.fields.get("id") is not None:
            first = first_rows.setdefault(js_string(row.fields["id"]), row)
            if first is not row:
                yield clash(EMPTY_IDS, profile, first, row, subject=row.label)


def nameless_rows(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        if not (isinstance(row.module, str) and row.module) and row.is_on is not False:
            yield ROW_WITHOUT_NAME(at=row.origin.place(), plugin=owner(profile, row), subject=row.id, row=row.label)


def rows_without_id(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        is_users_plugin = row.origin.layer.is_users and isinstance(row.module, str) and not row.is_group
        if is_users_plugin and row.fields.get("id") is None and row.is_on is not False:
            yield ROW_WITHOUT_ID(at=row.origin.place(), subject=row.label, row=row.label)


def stray_fields(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        for path in patch.stray_fields(list(layer.items))[:_MAX_SUGGESTIONS]:
            field = str(path[-1])
            at = layer.file.place(path) if layer.file else None
            yield STRAY_FIELD(at=at, subject=field, field=field, suggestion=suggest(field, patch.ROW_FIELDS))


def repeated_modules(profile: Profile) -> Iterator[Finding]:
    # A bundle that loads a module twice shows that the module is made for it.
    made_to_repeat = {presets.MODULE}
    loaded = set()
    for row in profile.tree.rows:
        use = (row.origin.layer.name, str(row.module))
        if row.is_on and not row.origin.layer.is_users:
            if use in loaded:
                made_to_repeat.add(str(row.module))
            loaded.add(use)

    for module, first, row in sharing(profile, "name"):
        may_repeat = str(module) in made_to_repeat or str(module).startswith("cordis:") or is_mcp_client(row)
        if row.origin.layer.tier is not Tier.IN_BOX and not may_repeat:
            yield clash(REPEATED_MODULE, profile, first, row, module=module)


def shared_ports(profile: Profile) -> Iterator[Finding]:
    for port, first, row in sharing(profile, "config", "port"):
        yield clash(plugin_codes.PORT_CLASH, profile, first, row, "config", "port", port=port)


def skipped_items(profile: Profile) -> Iterator[Finding]:
    if not profile.tree.skipped:
        return
    dormant_ids: set[str | None] = set()
    for plugin in plugins(profile).values():
        dormant_ids.update(row.id for row in plugin.dormant_rows)
    by_lower_case = {row_id.casefold(): row_id for row_id in (*dormant_ids, *profile.tree.rows_by_id) if row_id}
    is_complete = _are_all_layers_known(profile)

    for count, skip in enumerate(profile.tree.skipped):
        layer = skip.origin.layer
        row_id = js_string(skip.origin.fields.get("id"))
        if layer.tier is Tier.IN_BOX:
            continue
        # A layer that cannot be read may well hold the target.
        if skip.reason == "no-target" and (row_id in dormant_ids or not is_complete):
            continue
        other = by_lower_case.get(row_id.casefold())
        diagnostic = _explain_skip(profile, skip, row_id, has_twin=other is not None)
        suggestion = ""
        if diagnostic is NO_TARGET and count < _MAX_SUGGESTIONS:
            suggestion = suggest(row_id, profile.tree.rows_by_id)
        yield diagnostic(
            at=skip.origin.place(),
            plugin=None if layer.is_users else layer.name,
            subject=row_id,
            row=row_id,
            layer=layer,
            other=other,
            module=skip.target.module if skip.target else None,
            name=skip.origin.fields.get("name"),
            suggestion=suggestion,
        )


def _are_all_layers_known(profile: Profile) -> bool:
    if profile.manifest_file.error or profile.unknown_bundles or not profile.has_readable_patches:
        return False
    for name, plugin in plugins(profile).items():
        if plugin.package or plugin.is_in_box:
            continue
        # A package that an undo has yet to install may be a bundle that is off.
        if plugin.is_listed or profile.packages.is_pending(name):
            return False
    return True


def _explain_skip(profile: Profile, skip: Skip, row_id: str, has_twin: bool) -> Diagnostic:
    fields = skip.origin.fields
    if skip.reason == "no-id":
        return EMPTY_INSERT if "insert" in fields else NO_ID
    if skip.reason == "not-a-group":
        return NOT_A_GROUP
    if skip.target:
        return OTHER_NAME
    if profile.tree.row(row_id):
        return TARGET_COMES_LATER
    if has_twin:
        return OTHER_CASE
    if not skip.origin.layer.is_users:
        return NOT_IN_PROFILE
    return MISSING_INSERT if "name" in fields else NO_TARGET


def ignored_for_case(profile: Profile, row_id: str) -> list[Finding]:
    """Return a finding for each override that was probably meant for the row, and that DSH skips."""
    findings = []
    for skip in profile.tree.skipped:
        given = js_string(skip.origin.fields.get("id"))
        if given != row_id and given.casefold() == row_id.casefold() and not profile.tree.row(given):
            findings.append(OTHER_CASE(at=skip.origin.place(), subject=given, layer=skip.origin.layer, other=row_id))
    return findings


def replaced_configs(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        setters = row.setters("config")
        if len(setters) < 2:
            continue
        beneath, winner = setters[-2:]
        # The user's own override settles a conflict of bundles, since it wins over both.
        if not winner.layer.is_users:
            yield from _find_conflict(row, setters)
            continue
        kept = mapping(winner.fields["config"])
        dropped = [key for key in mapping(beneath.fields["config"]) if key not in kept]
        if dropped and row.is_on is not False:
            at = winner.place("config")
            keys = ", ".join(dropped)
            yield DROPS_KEYS(
                at=at, see=beneath.place(), plugin=owner(profile, row), subject=row.id, row=row.id, keys=keys
            )


def _find_conflict(row: Row, setters: list[Origin]) -> Iterator[Finding]:
    rivals = [setter for setter in setters if setter.layer.tier is Tier.BUNDLE and setter is not row.origin]
    if len(rivals) < 2:
        return
    loser, winner = rivals[-2:]
    if loser.layer.name != winner.layer.name:
        yield OVERRIDE_CONFLICT(
            at=winner.place(), see=loser.place(), plugin=winner.layer.name, subject=row.id, loser=loser.layer
        )


def off_by_default(profile: Profile) -> Iterator[Finding]:
    for plugin in plugins(profile).values():
        if plugin.is_off_by_default:
            yield OFF_BY_DEFAULT(at=plugin.rows[0].origin.place("disabled"), plugin=plugin.name)


RULES = (
    duplicate_ids,
    empty_ids,
    nameless_rows,
    rows_without_id,
    stray_fields,
    repeated_modules,
    shared_ports,
    skipped_items,
    replaced_configs,
    off_by_default,
)
