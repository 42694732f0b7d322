"""The plugins of a profile, and finding one by the name that a user gives."""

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

CLIENT = "@deepseek-ai/dsh-mcp-client"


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
        return self.is_in_box or (self.package.is_bundle if self.package else self.is_listed)

    @property
    def is_off_by_default(self) -> bool:
        """Its own patch file disables all its rows, and the user has not switched any."""
        rows = [row for row in self.rows if not row.is_group]
        if not (self.is_listed and rows and all(row.is_on is False for row in rows)):
            return False
        return all(setter.layer.name == self.name for row in self.rows for setter in row.setters("disabled"))

    @property
    def version(self) -> str | None:
        return self.package.version if self.package else None

    @property
    def row_ids(self) -> list[str]:
        return list(dict.fromkeys(row.id for row in (*self.rows, *self.dormant_rows) if row.id))


@lru_cache(maxsize=2)
def plugins(profile: Profile) -> dict[str, Plugin]:
    """In load order. The bundles of DSH's templates are the host itself, and are left out."""
    manifest, host = profile.manifest, profile.host
    rows: dict[str, list[Row]] = {}
    for row in profile.tree.rows:
        layer = row.origin.layer
        if not layer.is_users:
            rows.setdefault(layer.name, []).append(row)
        elif (name := row.package_name) and (name in manifest.specs or host.provides(name) is False):
            rows.setdefault(name, []).append(row)
    stock = host.template_bundles.intersection(profile.in_box).difference(manifest.specs).union(profile.unknown_bundles)
    loaded, listed = {layer.name for layer in profile.tree.layers if layer.tier is Tier.BUNDLE}, set(manifest.bundles)
    # A bundle that was copied in by hand leaves no trace in DSH's files once it is off.
    off = [name for name in receipts.order(profile.receipts) if is_hand_copied_bundle(profile, name)]
    found = {}
    for name in dict.fromkeys([*manifest.bundles, *rows, *manifest.specs, *off]):
        if name in stock:
            continue
        is_in_box = name in profile.in_box
        package = None if is_in_box else profile.packages.get(name)
        layers = bundle_layers(package) if package and package.is_bundle and name not in loaded else []
        dormant = tuple(row for layer in layers for row in inserted_by(layer))
        spec = manifest.specs.get(name)
        found[name] = Plugin(name, spec, package, name in listed, is_in_box, tuple(rows.get(name, ())), dormant)
    return found


def is_hand_copied_bundle(profile: Profile, name: str) -> bool:
    if name in profile.manifest.specs or name in profile.host.known.bundles or not is_package_name(name):
        return False
    return bool((package := profile.packages.get(name)) and package.is_bundle)


def owner(profile: Profile, row: Row) -> str | None:
    """The plugin that a row belongs to."""
    name = row.package_name if row.origin.layer.is_users else row.origin.layer.name
    return name if name in plugins(profile) else None


def find_plugin(profile: Profile, name: str) -> Plugin | None:
    """By package name, or by the id of one of its rows."""
    known = plugins(profile)
    return known.get(name) or next((plugin for plugin in reversed(known.values()) if name in plugin.row_ids), None)


def require_plugin(profile: Profile, name: str) -> Plugin:
    if plugin := find_plugin(profile, name):
        return plugin
    raise unknown_name(profile, name)


def near_miss(profile: Profile, name: str) -> str:
    dormant = [row_id for plugin in plugins(profile).values() for row_id in plugin.row_ids]
    server_names = sorted({server_name(row) for row in server_rows(profile)} - {name})
    own, others = [*plugins(profile), *dormant, *server_names], profile.tree.rows_by_id
    if twin := next((each for each in (*own, *others) if each.casefold() == name.casefold()), None):
        return suggest(twin, [twin])
    return suggest(name, own) or suggest(name, others)


def unknown_name(profile: Profile, name: str) -> Refusal:
    return plugin_codes.UNKNOWN_NAME.refusal(
        profile=profile.layout.name, name=name, suggestion=near_miss(profile, name)
    )


def used_elsewhere(profile: Profile, name: str) -> list[str]:
    """The other profiles that have the package, and so may rely on a home-level row for it."""
    return [other.name for other in profile.layout.others() if (other.node_modules / name).exists()]


def server_name(row: Row) -> str:
    """A row with no readable name is known by its id."""
    name = lookup(row.fields, ("config", "serverName"))
    return name if isinstance(name, str) and name else row.label


def server_rows(profile: Profile) -> list[Row]:
    """Those of bundles that are off come last."""
    dormant = [row for plugin in plugins(profile).values() for row in plugin.dormant_rows]
    return [row for row in (*profile.tree.rows, *dormant) if row.module == CLIENT]


def servers_by_name(profile: Profile) -> dict[str, Row]:
    """Of several rows with one name, the result has the one that runs."""
    loaded = set(profile.tree.rows)
    servers: dict[str, Row] = {}
    for row in sorted(server_rows(profile), key=lambda row: (row not in loaded, row.is_on is False)):
        servers.setdefault(server_name(row), row)
    return servers


def find_server(profile: Profile, name: str) -> Row | None:
    return servers_by_name(profile).get(name)
