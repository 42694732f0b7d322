"""Which rows get the services that they wait for, and which provide one that is taken."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from dsh_pm.checks.code import resolve
from dsh_pm.checks.code.row_code import Code
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import WARNING, Finding, Place
from dsh_pm.diagnostics.plugin_codes import PROVIDER_UNKNOWN, SERVICE_CLASH, SERVICE_MISSING
from dsh_pm.formats.values import mapping
from dsh_pm.host import releases
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile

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
    def __init__(self, profile: Profile, code: Code) -> None:
        self._profile = profile
        self._code = code
        self._running = code.running
        self._surface = profile.host.surface

    @cached_property
    def in_box(self) -> dict[str, Row]:
        """For each service of DSH's own that is on, the row that provides it."""
        providers = {}
        for row in self._code.rows:
            if row.origin.layer.tier is Tier.IN_BOX and row.is_on is not False:
                for name in self._surface.provided_by(str(row.module)) or ():
                    providers[name] = row
        return providers

    def awaited(self, row: Row) -> dict[str, Place | None]:
        code = self._running[row]
        return {**code.awaited, **_injected(row)} if code.loads else {}

    @cached_property
    def unmet(self) -> dict[Row, dict[str, Place | None]]:
        """The services that each row still waits for, once every row that can start has started."""
        waiting = {row: self.awaited(row) for row in self._running}
        for row in self._code.rows:
            # One of DSH's own rows counts where a bundle has replaced its `inject`.
            is_overridden = len(row.origins) > 1 and row.origin.layer.tier is Tier.IN_BOX and row.is_on
            if is_overridden and any(setter.layer.package for setter in row.setters("inject")[-1:]):
                waiting[row] = _injected(row)
        if not any(waiting.values()):
            return {}
        available = {*(self._surface.launcher_services or ()), *self.in_box}
        while ready := [row for row, names in waiting.items() if available.issuperset(names)]:
            for row in ready:
                del waiting[row]
                available.update(self._may_provide(row))
        for row, names in waiting.items():
            waiting[row] = {name: at for name, at in names.items() if name not in available}
        return waiting

    def _may_provide(self, row: Row) -> frozenset[str]:
        return self._running[row].may_provide if row in self._running else frozenset()

    @property
    def knows_host(self) -> bool:
        """Whether all of DSH's own services are known. The Desktop app adds some."""
        profile = self._profile
        has_unknown_rows = profile.unknown_bundles or profile.layout.name == "desktop"
        return self._surface.launcher_services is not None and not has_unknown_rows

    def missing(self, row: Row, is_alone: bool = False) -> Iterator[Finding]:
        """With `is_alone`, other plugins may yet be added, so only a service of DSH's own is missed for certain."""
        for name, at in self.unmet.get(row, {}).items():
            finding = replace(self._why_missing(row, name), at=at)
            if is_alone and finding.is_error and not self._is_of_another_host(name):
                finding = finding.as_warning()
            yield finding

    def _is_of_another_host(self, name: str) -> bool:
        return not self._surface.providers(name) and bool(releases.last_version_with(lambda it: it.providers(name)))

    def _why_missing(self, row: Row, name: str) -> Finding:
        host = self._profile.host
        if not self.knows_host:
            note = HOST_SERVICES_UNKNOWN(host=host, service=name, subject=row.label)
            return note if host.version else replace(note, unchecked=row.label)
        for other, code in self._running.items():
            if other is not row and code.may_provide_others:
                return PROVIDER_UNKNOWN(service=name, provider=other.label)
        for other in self.unmet:
            if name in self._may_provide(other):
                return PROVIDER_WAITS(service=name, provider=other.label)
        for label, names in self._code.switched_off:
            if name in names:
                return PROVIDER_OFF(service=name, provider=label)
        modules = self._surface.providers(name)
        if modules:
            return PROVIDER_ABSENT(service=name, provider=modules[0])
        return resolve.with_last_host(SERVICE_MISSING(service=name, host=host), lambda it: it.providers(name))

    def clashes(self) -> Iterator[tuple[Row, Finding]]:
        providers: dict[str, Row] = {}
        for row, code in self._running.items():
            if not code.loads:
                continue
            for name, at in code.provided.items():
                other = providers.setdefault(name, self.in_box.get(name, row))
                if other is row or other.id == (row.id or "") or _isolates(row, name) or _isolates(other, name):
                    continue
                kind = SERVICE_CLASH if other.is_on and code.entry else POSSIBLE_SERVICE_CLASH
                at = at or row.origin.place()
                yield row, kind(service=name, other=other.label, subject=row.label, at=at, see=other.origin.place())


def _injected(row: Row) -> dict[str, Place | None]:
    given = row.fields.get("inject")
    if not isinstance(given, (list, dict)):
        return {}
    return {name: row.setters("inject")[-1].place("inject") for name in given if isinstance(name, str)}


def _isolates(row: Row | None, service: str) -> bool:
    """A row with `isolate` has a service of that name to itself."""
    return row is not None and (service in mapping(row.fields.get("isolate")) or _isolates(row.parent, service))
