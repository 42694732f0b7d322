"""Rows that collide, or that name no module."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from dsh_pm.diagnostics import rows as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats.values import KeyPath, Value, js_string, lookup, same
from dsh_pm.language import _
from dsh_pm.presets import model as presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, used_elsewhere


def _inserter(row: Row) -> str:
    return str(row.origin.layer.package or row.origin.layer)


def is_mcp_client(row: Row) -> bool:
    return "mcp-client" in str(row.module)


def can_become_override(profile: Profile, first: Row, row: Row) -> bool:
    """Whether `doctor --fix` can turn this second insert of an id into an override of the first."""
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


def duplicate_ids(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    for first, *later in profile.tree.rows_by_id.values():
        for row in later:
            dies = host.abilities.dies_on_duplicate_id and row.parent is first.parent
            outcome = (_("{host} does not start") if dies else _("{host} silently drops one")).format(host=host)
            if not row.origin.layer.is_users:
                wording = codes.DUPLICATE_ID_OF_PLUGIN
            elif row.module != first.module:
                wording = codes.DUPLICATE_ID
            elif can_become_override(profile, first, row):
                wording = codes.DUPLICATE_ROW
            else:
                wording = codes.DUPLICATE_BY_HAND
            yield wording(
                at=row.origin.place(),
                see=first.origin.place(),
                plugin=owner(profile, row),
                subject=row.id,
                later=_inserter(row),
                first=_inserter(first),
                outcome=outcome,
            )


def empty_ids(profile: Profile) -> Iterator[Finding]:
    """No override can reach an id such as '', but a host that keeps the last row of each id compares it too."""
    if profile.host.abilities.dies_on_duplicate_id:
        return
    rows = [row for row in profile.tree.rows if row.id is None and row.fields.get("id") is not None]
    for row, later in combinations(rows, 2):
        if js_string(row.fields["id"]) == js_string(later.fields["id"]):
            at, see, plugin = later.origin.place(), row.origin.place(), owner(profile, later)
            yield codes.EMPTY_IDS(
                at=at, see=see, plugin=plugin, subject=later.label, first=row.label, host=profile.host
            )


def nameless_rows(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        if not (isinstance(row.module, str) and row.module) and row.is_on is not False:
            yield codes.ROW_WITHOUT_NAME(
                at=row.origin.place(), plugin=owner(profile, row), subject=row.id, row=row.label
            )


def _sharing(profile: Profile, path: KeyPath) -> Iterator[tuple[Value, list[Row]]]:
    groups: dict[str | int, list[Row]] = {}
    for row in profile.tree.rows:
        if (value := lookup(row.fields, path)) and isinstance(value, (str, int)) and row.is_on:
            groups.setdefault(value, []).append(row)
    return ((value, rows) for value, rows in groups.items() if len({row.id or id(row) for row in rows}) > 1)


def repeated_modules(profile: Profile) -> Iterator[Finding]:
    for module, rows in _sharing(profile, ("name",)):
        first, layers = rows[0], [row.origin.layer.name for row in rows if not row.origin.layer.is_users]
        # A bundle that loads a module twice shows that the module is made for it.
        is_meant = len(set(layers)) < len(layers) or str(module).startswith("cordis:") or module == presets.MODULE
        for row in () if is_meant or is_mcp_client(first) else rows[1:]:
            if row.origin.layer.tier is not Tier.IN_BOX:
                yield codes.REPEATED_MODULE(
                    at=row.origin.place(),
                    see=first.origin.place(),
                    plugin=owner(profile, row),
                    subject=row.id,
                    module=module,
                    first=first.label,
                    row=row.label,
                )


def shared_ports(profile: Profile) -> Iterator[Finding]:
    for port, (first, *later) in _sharing(profile, ("config", "port")):
        for row in later:
            at, see = (each.setters("config")[-1].place("config", "port") for each in (row, first))
            plugin = owner(profile, row)
            yield codes.PORT_CLASH(
                at=at, see=see, plugin=plugin, subject=row.id, first=first.label, row=row.label, port=port
            )


RULES = (duplicate_ids, empty_ids, nameless_rows, repeated_modules, shared_ports)
