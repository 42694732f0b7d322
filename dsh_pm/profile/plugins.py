"""The plugins and MCP servers of a profile, and finding one by the name that a user gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import Refusal, suggest
from dsh_pm.formats.values import lookup
from dsh_pm.profile import receipts
from dsh_pm.profile.compose import Row, Tier, inserted_by
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import Package, is_package_name

MCP_CLIENT = "@deepseek-ai/dsh-mcp-client"


@dataclass(frozen=True, eq=False, repr=False)
class Plugin:
    """A package as the user sees it in the list."""

    name: str
    spec: str | None
    """None if it is no dependency: in-box, copied in by hand, or only named."""
    package: Package | None
    is_listed: bool
    is_in_box: bool
    rows: tuple[Row, ...]
    """Its rows in the tree: those of its own layer, and the user's that load its modules."""
    dormant_rows: tuple[Row, ...]
    """The rows of a bundle that is off or skipped."""

    @property
    def is_bundle(self) -> bool:
        if self.is_in_box:
            return True
        if self.package:
            return self.package.is_bundle
        return self.is_listed

    @property
    def is_off_by_default(self) -> bool:
        """Its own patch file disables all its rows, and the user has not switched any."""
        if not self.is_listed or all(row.is_group for row in self.rows):
            return False
        for row in self.rows:
            if not row.is_group and row.is_on is not False:
                return False
            for setter in row.setters("disabled"):
                if setter.layer.name != self.name:
                    return False
        return True

    @property
    def version(self) -> str | None:
        return self.package.version if self.package else None

    @property
    def row_ids(self) -> list[str]:
        return list(dict.fromkeys(row.id for row in (*self.rows, *self.dormant_rows) if row.id))


@lru_cache(maxsize=2)
def plugins(profile: Profile) -> dict[str, Plugin]:
    """Return the plugins in load order. The bundles of DSH's templates are the host itself, and are left out."""
    manifest = profile.manifest
    rows = _rows_by_plugin(profile)
    stock = profile.host.template_bundles.intersection(profile.in_box).difference(manifest.specs)
    stock = stock.union(profile.unknown_bundles)
    listed = set(manifest.bundles)
    loaded = {layer.name for layer in profile.tree.layers if layer.tier is Tier.BUNDLE}
    # A bundle that was copied in by hand leaves no trace in DSH's files once it is off.
    hand_copied = [name for name in receipts.order(profile.receipts) if is_hand_copied_bundle(profile, name)]
    by_name = {}
    for name in dict.fromkeys([*manifest.bundles, *rows, *manifest.specs, *hand_copied]):
        if name in stock:
            continue
        is_in_box = name in profile.in_box
        package = None if is_in_box else profile.packages.get(name)
        dormant = []
        if package and package.is_bundle and name not in loaded:
            for layer in bundle_layers(package):
                dormant += inserted_by(layer)
        spec = manifest.specs.get(name)
        own_rows = tuple(rows.get(name, ()))
        by_name[name] = Plugin(name, spec, package, name in listed, is_in_box, own_rows, tuple(dormant))
    return by_name


def _rows_by_plugin(profile: Profile) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {}
    for row in profile.tree.rows:
        layer = row.origin.layer
        if not layer.is_users:
            rows.setdefault(layer.name, []).append(row)
            continue
        name = row.package_name
        if name and (name in profile.manifest.specs or profile.host.provides(name) is False):
            rows.setdefault(name, []).append(row)
    return rows


def is_hand_copied_bundle(profile: Profile, name: str) -> bool:
    if name in profile.manifest.specs or name in profile.host.known.bundles or not is_package_name(name):
        return False
    package = profile.packages.get(name)
    return package is not None and package.is_bundle


def owner(profile: Profile, row: Row) -> str | None:
    """Return the name of the plugin that a row belongs to."""
    name = row.package_name if row.origin.layer.is_users else row.origin.layer.name
    if name not in plugins(profile):
        return None
    return name


def find_plugin(profile: Profile, name: str) -> Plugin | None:
    """Find a plugin by its package name, or by the id of one of its rows."""
    known = plugins(profile)
    if name in known:
        return known[name]
    for plugin in reversed(known.values()):
        if name in plugin.row_ids:
            return plugin
    return None


def require_plugin(profile: Profile, name: str) -> Plugin:
    plugin = find_plugin(profile, name)
    if plugin is None:
        raise unknown_name(profile, name)
    return plugin


def near_miss(profile: Profile, name: str) -> str:
    """Suggest the name that the user may have meant. The names of plugins come before those of DSH's own rows."""
    own_names = list(plugins(profile))
    for plugin in plugins(profile).values():
        own_names += plugin.row_ids
    own_names += sorted({server_name(row) for row in server_rows(profile)} - {name})
    row_ids = profile.tree.rows_by_id
    for candidate in (*own_names, *row_ids):
        if candidate.casefold() == name.casefold():
            return suggest(candidate, [candidate])
    return suggest(name, own_names) or suggest(name, row_ids)


def unknown_name(profile: Profile, name: str) -> Refusal:
    suggestion = near_miss(profile, name)
    return plugin_codes.UNKNOWN_NAME.refusal(profile=profile.layout.name, name=name, suggestion=suggestion)


def used_elsewhere(profile: Profile, name: str) -> list[str]:
    """Return the other profiles that have the package, and so may rely on a home-level row for it."""
    return [other.name for other in profile.layout.others() if (other.node_modules / name).exists()]


def server_name(row: Row) -> str:
    """A row with no readable name is known by its id."""
    name = lookup(row.fields, ("config", "serverName"))
    if isinstance(name, str) and name:
        return name
    return row.label


def server_rows(profile: Profile) -> list[Row]:
    """Return the rows of MCP servers. Those of bundles that are off come last."""
    rows = list(profile.tree.rows)
    for plugin in plugins(profile).values():
        rows += plugin.dormant_rows
    return [row for row in rows if row.module == MCP_CLIENT]


def servers_by_name(profile: Profile) -> dict[str, Row]:
    """Of several rows with one name, the result has the one that runs."""
    loaded = set(profile.tree.rows)
    servers: dict[str, Row] = {}
    for row in sorted(server_rows(profile), key=lambda row: (row not in loaded, row.is_on is False)):
        servers.setdefault(server_name(row), row)
    return servers


def find_server(profile: Profile, name: str) -> Row | None:
    return servers_by_name(profile).get(name)
