"""Which rows get the services that they wait for, and which provide one that is taken."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

from dsh_pm.analysis import advice, row_code
from dsh_pm.analysis.resolve import File, HostModule
from dsh_pm.analysis.row_code import Provisions, RowCode
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import loading as codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats.values import mapping
from dsh_pm.host import releases
from dsh_pm.profile.compose import Row, Tier, inserted_by
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.plugins import plugins


class Services:
    def __init__(self, profile: Profile, rows: list[Row], added: Mapping[Row, RowCode]) -> None:
        """`rows` is the whole tree; `added` has the code of those that may be on and are not DSH's own."""
        self._profile, self._rows, self._added = profile, rows, added
        self._surface, self._code = profile.host.surface, row_code.of_profile(profile)
        self._provisions: dict[tuple[Row, bool], Provisions] = {}

    def provisions(self, row: Row, with_lazy: bool = True) -> Provisions:
        if (row, with_lazy) not in self._provisions:
            code = self._added[row]
            if isinstance(code.target, HostModule):
                names = self._surface.provided_by(code.target.specifier)
                found = Provisions(dict.fromkeys(names or (), row.origin.place()), names is None)
            else:
                found = self._code.provisions(code, with_lazy)
            self._provisions[row, with_lazy] = found
        return self._provisions[row, with_lazy]

    @cached_property
    def _in_box(self) -> dict[str, Row]:
        rows = (row for row in self._rows if row.origin.layer.tier is Tier.IN_BOX and row.is_on is not False)
        return {name: row for row in rows for name in self._surface.provided_by(str(row.module)) or ()}

    def _awaited(self, row: Row) -> dict[str, Place | None]:
        code = self._added[row]
        names = self._surface.awaited_by(code.target.specifier) if isinstance(code.target, HostModule) else ()
        found: dict[str, Place | None] = {**dict.fromkeys(sorted(names or ())), **dict(code.entry.awaited)}
        return {**found, **_injected(row)} if code.loads else {}

    def _unmet(self, with_lazy: bool) -> dict[Row, list[str]]:
        """Start every row that can start, until no more can."""
        awaited = {row: list(self._awaited(row)) for row in self._added}
        if not any(awaited.values()):
            return {}
        there = {*(self._surface.launcher_services or ()), *self._in_box}
        while any(name not in there for names in awaited.values() for name in names):
            if not (ready := [row for row, names in awaited.items() if there.issuperset(names)]):
                return {row: [name for name in names if name not in there] for row, names in awaited.items()}
            for row in ready:
                there.update(self.provisions(row, with_lazy).names)
                del awaited[row]
        return {}

    def missing(self, is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
        """With `is_alone`, other plugins may yet be added, so only a service of DSH's own is missed for certain."""
        # Files that load later are read only if the others leave a service missing.
        unmet = self._unmet(with_lazy=False) and self._unmet(with_lazy=True)
        for row, names in unmet.items():
            for name in names:
                finding = self._why_missing(row, name, unmet)
                yield row, replace(self._alone(finding, name) if is_alone else finding, at=self._awaited(row)[name])

    def missing_by_override(self, row: Row) -> Iterator[Finding]:
        """For one of DSH's own rows, whose `inject` a plugin replaces."""
        for name, at in _injected(row).items():
            is_there = name in self._in_box or name in (self._surface.launcher_services or ())
            if not (is_there or any(name in self.provisions(other).names for other in self._added)):
                yield replace(self._alone(self._why_missing(row, name, {}), name), at=at)

    def _alone(self, finding: Finding, name: str) -> Finding:
        is_doubtful = finding.is_error and not self._is_of_another_host(name)
        return finding.as_warning() if is_doubtful else finding

    def _is_of_another_host(self, name: str) -> bool:
        return not self._surface.providers(name) and bool(releases.last_version_with(lambda it: it.providers(name)))

    def _why_missing(self, row: Row, name: str, unmet: Mapping[Row, list[str]]) -> Finding:
        profile = self._profile
        # The Desktop app adds services of its own.
        if self._surface.launcher_services is None or profile.unknown_bundles or profile.layout.name == "desktop":
            return codes.HOST_SERVICES_UNKNOWN(host=profile.host, service=name, subject=row.label)
        others = [other for other in self._added if other is not row]
        if unsure := next((other for other in others if self.provisions(other).is_open), None):
            return codes.PROVIDER_UNKNOWN(service=name, provider=unsure.label)
        if waiting := next((other for other in unmet if name in self.provisions(other).names), None):
            return codes.PROVIDER_WAITS(service=name, provider=waiting.label)
        if off := self._provider_that_is_off(name):
            return codes.PROVIDER_OFF(service=name, provider=off)
        if modules := self._surface.providers(name):
            return codes.PROVIDER_ABSENT(service=name, provider=modules[0])
        missing = codes.SERVICE_MISSING(service=name, host=profile.host)
        return advice.with_last_host(missing, lambda surface: surface.providers(name))

    def _provider_that_is_off(self, name: str) -> str | None:
        off = [(row.label, row) for row in self._rows if row.is_on is False]
        for plugin in plugins(self._profile).values():
            layers = bundle_layers(plugin.package) if plugin.package and plugin.dormant_rows else []
            off += [(plugin.name, row) for layer in layers for row in inserted_by(layer)]
        for label, row in off:
            is_plugin = row.origin.layer.tier is not Tier.IN_BOX and isinstance(row.module, str)
            if row.module in (self._surface.providers(name) or ()) or (
                is_plugin and name in self._code.provisions(self._code.of(row), with_lazy=False).names
            ):
                return label
        return None

    def clashes(self) -> Iterator[tuple[Row, Finding]]:
        certain: dict[str, Row] = {}
        for row, code in self._added.items():
            for name, at in self._always_provided(row, code).items():
                other = certain.setdefault(name, self._in_box.get(name, row))
                if (
                    other is not row
                    and other.id != (row.id or "")
                    and not (_isolates(row, name) or _isolates(other, name))
                ):
                    is_sure = other.is_on and isinstance(code.target, File)
                    kind = codes.SERVICE_CLASH if is_sure else codes.POSSIBLE_SERVICE_CLASH
                    yield row, kind(service=name, other=other.label, subject=row.label, at=at, see=other.origin.place())

    def _always_provided(self, row: Row, code: RowCode) -> dict[str, Place]:
        if isinstance(code.target, HostModule):
            return self.provisions(row).names
        return dict(code.entry.provided) if code.loads else {}


def _injected(row: Row) -> dict[str, Place]:
    given = row.fields.get("inject")
    names = given if isinstance(given, (list, dict)) else ()
    return {name: row.setters("inject")[-1].place("inject") for name in names if isinstance(name, str)}


def _isolates(row: Row | None, service: str) -> bool:
    """A row with `isolate` has a service of that name to itself."""
    return row is not None and (service in mapping(row.fields.get("isolate")) or _isolates(row.parent, service))
