"""Which rows get the services that they wait for, and which provide one that is taken."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from dsh_pm.checks.code import resolve, row_code
from dsh_pm.checks.code.resolve import File, HostModule
from dsh_pm.checks.code.row_code import Provisions, RowCode
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import WARNING, Finding, Place
from dsh_pm.diagnostics.plugin_codes import PROVIDER_UNKNOWN, SERVICE_CLASH, SERVICE_MISSING
from dsh_pm.formats.values import mapping
from dsh_pm.host import releases
from dsh_pm.profile.compose import Row, Tier, inserted_by
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.plugins import plugins

PROVIDER_OFF = SERVICE_MISSING.variant(
    "it waits for the service '{service}', and its provider '{provider}' is off",
    "Run 'dshpm enable {provider}', or disable this row too.",
)
PROVIDER_ABSENT = SERVICE_MISSING.variant(
    "it waits for the service '{service}', and no row in this profile loads its provider, {provider}",
    "Use a profile that has it, such as web, or add a row for it.",
)
PROVIDER_WAITS = SERVICE_MISSING.variant(
    "it waits for the service '{service}', whose provider '{provider}' never starts either",
    "Fix the provider first. Two plugins cannot wait for each other.",
)
POSSIBLE_SERVICE_CLASH = SERVICE_CLASH.variant(
    "rows '{subject}' and '{other}' may both provide the service '{service}'", PROVIDER_UNKNOWN.hint, WARNING
)
HOST_SERVICES_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether {host} provides the service '{service}', which row '{subject}' waits for",
    PROVIDER_UNKNOWN.hint,
)


class Services:
    def __init__(self, profile: Profile, rows: list[Row], added: Mapping[Row, RowCode]) -> None:
        """`rows` is the whole tree; `added` has the code of those that may be on and are not DSH's own."""
        self._profile = profile
        self._rows = rows
        self._added = added
        self._surface = profile.host.surface
        self._code = row_code.of_profile(profile)
        self._provisions: dict[tuple[Row, bool], Provisions] = {}

    def provisions(self, row: Row, with_lazy: bool = True) -> Provisions:
        if (row, with_lazy) not in self._provisions:
            code = self._added[row]
            if isinstance(code.target, HostModule):
                names = self._surface.provided_by(code.target.specifier)
                provisions = Provisions(dict.fromkeys(names or (), row.origin.place()), names is None)
            else:
                provisions = self._code.provisions(code, with_lazy)
            self._provisions[row, with_lazy] = provisions
        return self._provisions[row, with_lazy]

    @cached_property
    def in_box(self) -> dict[str, Row]:
        """For each service of DSH's own that is on, the row that provides it."""
        providers = {}
        for row in self._rows:
            if row.origin.layer.tier is Tier.IN_BOX and row.is_on is not False:
                for name in self._surface.provided_by(str(row.module)) or ():
                    providers[name] = row
        return providers

    def awaited(self, row: Row) -> dict[str, Place | None]:
        code = self._added[row]
        awaited: dict[str, Place | None] = {}
        if not code.loads:
            return awaited
        if isinstance(code.target, HostModule):
            awaited = dict.fromkeys(sorted(self._surface.awaited_by(code.target.specifier) or ()))
        awaited.update(code.entry.awaited)
        awaited.update(_injected(row))
        return awaited

    def _unmet(self, with_lazy: bool) -> dict[Row, list[str]]:
        """Start every row that can start, and return the services that the others still wait for."""
        waiting = {row: list(self.awaited(row)) for row in self._added}
        if not any(waiting.values()):
            return {}
        available = {*(self._surface.launcher_services or ()), *self.in_box}
        while not all(map(available.issuperset, waiting.values())):
            ready = [row for row, names in waiting.items() if available.issuperset(names)]
            if not ready:
                for row, names in waiting.items():
                    waiting[row] = [name for name in names if name not in available]
                return waiting
            for row in ready:
                available.update(self.provisions(row, with_lazy).names)
                del waiting[row]
        return {}

    def missing(self, is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
        """With `is_alone`, other plugins may yet be added, so only a service of DSH's own is missed for certain."""
        # Files that load later are read only if the others leave a service missing.
        unmet = self._unmet(with_lazy=False) and self._unmet(with_lazy=True)
        for row, names in unmet.items():
            for name in names:
                finding = self._why_missing(row, name, unmet)
                if is_alone:
                    finding = self._alone(finding, name)
                yield row, replace(finding, at=self.awaited(row)[name])

    def missing_by_override(self, row: Row) -> Iterator[Finding]:
        """For one of DSH's own rows, whose `inject` a plugin replaces."""
        for name, at in _injected(row).items():
            if name in self.in_box or name in (self._surface.launcher_services or ()):
                continue
            if not any(name in self.provisions(other).names for other in self._added):
                finding = self._why_missing(row, name, {})
                yield replace(self._alone(finding, name), at=at)

    def _alone(self, finding: Finding, name: str) -> Finding:
        is_doubtful = finding.is_error and not self._is_of_another_host(name)
        return finding.as_warning() if is_doubtful else finding

    def _is_of_another_host(self, name: str) -> bool:
        return not self._surface.providers(name) and bool(releases.last_version_with(lambda it: it.providers(name)))

    def _why_missing(self, row: Row, name: str, unmet: Mapping[Row, list[str]]) -> Finding:
        profile = self._profile
        # The Desktop app adds services of its own.
        if self._surface.launcher_services is None or profile.unknown_bundles or profile.layout.name == "desktop":
            note = HOST_SERVICES_UNKNOWN(host=profile.host, service=name, subject=row.label)
            return note if profile.host.version else replace(note, unchecked=row.label)
        for other in self._added:
            if other is not row and self.provisions(other).is_open:
                return plugin_codes.PROVIDER_UNKNOWN(service=name, provider=other.label)
        for other in unmet:
            if name in self.provisions(other).names:
                return PROVIDER_WAITS(service=name, provider=other.label)
        off = self._provider_that_is_off(name)
        if off:
            return PROVIDER_OFF(service=name, provider=off)
        modules = self._surface.providers(name)
        if modules:
            return PROVIDER_ABSENT(service=name, provider=modules[0])
        missing = plugin_codes.SERVICE_MISSING(service=name, host=profile.host)
        return resolve.with_last_host(missing, lambda surface: surface.providers(name))

    def _provider_that_is_off(self, name: str) -> str | None:
        off = [(row.label, row) for row in self._rows if row.is_on is False]
        for plugin in plugins(self._profile).values():
            if plugin.package and plugin.dormant_rows:
                for layer in bundle_layers(plugin.package):
                    off += [(plugin.name, row) for row in inserted_by(layer)]
        for label, row in off:
            if row.module in (self._surface.providers(name) or ()):
                return label
            is_plugin = row.origin.layer.tier is not Tier.IN_BOX and isinstance(row.module, str)
            if is_plugin and name in self._code.provisions(self._code.of(row), with_lazy=False).names:
                return label
        return None

    def clashes(self) -> Iterator[tuple[Row, Finding]]:
        providers: dict[str, Row] = {}
        for row, code in self._added.items():
            for name, at in self._always_provided(row, code).items():
                other = providers.setdefault(name, self.in_box.get(name, row))
                if other is row or other.id == (row.id or "") or _isolates(row, name) or _isolates(other, name):
                    continue
                is_sure = other.is_on and isinstance(code.target, File)
                kind = plugin_codes.SERVICE_CLASH if is_sure else POSSIBLE_SERVICE_CLASH
                yield row, kind(service=name, other=other.label, subject=row.label, at=at, see=other.origin.place())

    def _always_provided(self, row: Row, code: RowCode) -> dict[str, Place]:
        if isinstance(code.target, HostModule):
            return self.provisions(row).names
        return dict(code.entry.provided) if code.loads else {}


def _injected(row: Row) -> dict[str, Place]:
    given = row.fields.get("inject")
    if not isinstance(given, (list, dict)):
        return {}
    return {name: row.setters("inject")[-1].place("inject") for name in given if isinstance(name, str)}


def _isolates(row: Row | None, service: str) -> bool:
    """A row with `isolate` has a service of that name to itself."""
    return row is not None and (service in mapping(row.fields.get("isolate")) or _isolates(row.parent, service))
