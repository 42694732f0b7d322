"""A package's browser part: DSH reads its declaration at the start, and the page loads its file as a plain script."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dsh_pm.checks.code import resolve
from dsh_pm.checks.code.link import Module
from dsh_pm.checks.code.row_code import Code
from dsh_pm.checks.code.surface import REMOTES
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import WARNING, Finding, Severity
from dsh_pm.diagnostics.plugin_codes import CLIENT_INVALID, CLIENT_MODULE_MISSING, CLIENT_SERVICE_MISSING
from dsh_pm.formats.values import MISSING, KeyPath, lookup, mapping, sequence
from dsh_pm.host import releases
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import plugins

FIELD = ("dsh", "client")
_PAGE_LOADER = "@deepseek-ai/dsh-client-modules"

CLIENT_FIELD = CLIENT_INVALID.variant("{field} in the package.json of {package} is not valid", CLIENT_INVALID.hint)
CLIENT_NOT_BUILT = CLIENT_INVALID.variant("{package} has no file {file}, its browser part", "{advice}")
CLIENT_NOT_BUNDLED = CLIENT_INVALID.variant(
    "the browser part of {package} is not built for DSH's page: it must be a plain script that calls "
    "window.__ModuleLoader__.load",
    CLIENT_INVALID.hint,
)
CLIENT_WRONG_ID = CLIENT_INVALID.variant(
    "the browser part of {package} registers as '{id}', and the page waits for '{name}'", CLIENT_INVALID.hint
)
CLIENT_CIRCLE = CLIENT_INVALID.variant(
    "the browser parts of {package} and {other} need each other, by their dsh.client.external",
    "Disable one of them, or tell their authors.",
)
CLIENT_IGNORED = CLIENT_INVALID.variant(
    '{host} may ignore the browser part of {package}, since its "exports" lack "./package.json"',
    "Tell its author.",
    WARNING,
)
CLIENT_MODULE_OFF = CLIENT_MODULE_MISSING.variant(
    "the browser part of {package} requires '{module}', and no row that is on loads {name}",
    "Add or enable {name}, or disable this plugin too.",
)
PAGE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether the page of {host} has '{module}', which {package} requires", "Open the page to see."
)
CLIENT_PROVIDER_OFF = CLIENT_SERVICE_MISSING.variant(
    "the browser part of {package} waits for the service '{service}', and no row that is on loads its provider, {name}",
    CLIENT_MODULE_OFF.hint,
)
CLIENT_PROVIDER_UNKNOWN = CLIENT_SERVICE_MISSING.variant(
    "the browser part of {package} waits for the service '{service}', and only the page can show whether {name} "
    "provides it",
    PAGE_UNKNOWN.hint,
    WARNING,
)
PAGE_ROW_OFF = CLIENT_SERVICE_MISSING.variant(
    "row '{subject}' is off, and DSH's page does not load without it: row '{other}' waits for its service '{service}'",
    "Keep row '{subject}' on.",
)
PAGE_SERVICE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether the page of {host} has the service '{service}', which {package} waits for", PAGE_UNKNOWN.hint
)
INJECT_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown which services the browser part of {package} waits for, since its 'inject' could not be read",
    PAGE_UNKNOWN.hint,
)


def has_page(rows: list[Row]) -> bool:
    return any(row.module == _PAGE_LOADER and row.is_on is not False for row in rows)


def is_for_web(package: Package) -> bool:
    return bool(lookup(package.fields, (*FIELD, "platform")) == "web")


def parts(code: Code) -> dict[Package, Row]:
    """Return the plugins that declare a browser part. Only a row that names a package as a whole brings it."""
    rows: dict[Package, Row] = {}
    for row, row_code in code.running.items():
        package = row_code.package
        if package and row.module == package.name and lookup(package.fields, FIELD) is not MISSING:
            rows.setdefault(package, row)
    return rows


def possible_parts(profile: Profile, code: Code) -> Iterator[Package]:
    """Yield the packages that may be in the page. A plugin can add rows for its dependencies while it runs."""
    with_row = {str(row.module) for row in code.rows}
    for package in filter(None, [row_code.package for row_code in code.running.values()]):
        yield package
        for name in mapping(package.fields.get("dependencies")):
            dependency = profile.packages.dependency(package, name)
            if dependency and name not in with_row:
                yield dependency


class Page:
    """DSH's page does not load at all if one browser part fails, or waits for a service that never comes."""

    def __init__(self, profile: Profile, code: Code, is_alone: bool = False) -> None:
        """With `is_alone`, other plugins may yet be added, so only what DSH itself lacks is missed for certain."""
        self._profile = profile
        self._code = code
        self._rows = code.rows
        self._is_alone = is_alone
        self._loaded = {str(row.module) for row in code.rows if row.is_on is not False}
        self._parts = {package.name: package for package in parts(code) if is_for_web(package)}

    def needed_rows_off(self) -> Iterator[Finding]:
        """Yield a finding for each of DSH's own rows that is off, though another of its browser parts waits for it."""
        for row in self._rows:
            if row.origin.layer.tier is not Tier.IN_BOX or row.is_on is not False:
                continue
            switches = row.setters("disabled")
            if not switches or switches[-1].layer.tier is Tier.IN_BOX:
                continue
            finding = next(self._left_waiting(row), None)
            if finding:
                layer = switches[-1].layer
                plugin = None if layer.is_users else layer.name
                yield replace(finding, at=switches[-1].place("disabled"), plugin=plugin)

    def _left_waiting(self, off: Row) -> Iterator[Finding]:
        services = self._profile.host.surface.page_services
        if services is None:
            return
        for service in services["provided"].get(str(off.module), ()):
            for row in self._rows:
                name = str(row.module)
                if not row.is_on or service not in services["awaited"].get(name, ()):
                    continue
                if self._has_service(service, name):
                    continue
                finding = PAGE_ROW_OFF(subject=off.label, row=off.id, service=service, other=row.label)
                is_doubtful = self._has_unknown_parts() or self._possible_provider(service, name)
                yield finding.as_warning() if is_doubtful else finding

    def findings(self, package: Package) -> Iterator[Finding]:
        exports = package.fields.get("exports")
        is_hidden = exports is not None and not modules.exported(exports, "./package.json", modules.REQUIRE_CONDITIONS)
        if is_hidden and not self._profile.host.abilities.finds_unexported_manifest:
            yield CLIENT_IGNORED(host=self._profile.host, package=package, at=package.file.place(("exports",)))
        elif field := _invalid_field(package):
            yield CLIENT_FIELD(field=".".join(map(str, field)), package=package, at=package.file.place(field))
        elif is_for_web(package):
            yield from self._file_findings(package)
            other = self._circle(package)
            if other:
                yield CLIENT_CIRCLE(package=package, other=other, at=package.file.place((*FIELD, "external")))

    def _externals(self, package: Package) -> list[Package]:
        externals = []
        for name in sequence(lookup(package.fields, (*FIELD, "external"))):
            other = self._parts.get(str(name).removesuffix("/client"))
            if other:
                externals.append(other)
        return externals

    def _circle(self, package: Package) -> Package | None:
        """A package that this one must come after in the page, and that must come after this one."""
        before = self._externals(package)
        for other in before:
            more = self._externals(other)
            if package in more:
                return other
            before += [external for external in more if external not in before]
        return None

    def _file_findings(self, package: Package) -> Iterator[Finding]:
        relative = script_path(package)
        script = self._code.scripts.get(package)
        if script:
            yield from self._script_findings(package, script)
        elif relative is None:
            yield CLIENT_INVALID(package=package, at=package.file.place(FIELD))
        else:
            at = package.file.place(("exports", "./client"))
            how = resolve.to_build(self._profile, package)
            missing = CLIENT_NOT_BUILT(package=package, file=relative, advice=how, at=at)
            yield replace(missing, absent=package.inside(relative))

    def _script_findings(self, package: Package, script: Module) -> Iterator[Finding]:
        surface = script.surface
        name = package.name
        ids = {page_id.removesuffix("/client") if page_id else None: line for page_id, line in surface.page_ids}
        was_opened = bool(script.digest)
        if (was_opened and not ids) or (surface.module_syntax and not surface.unread):
            yield CLIENT_NOT_BUNDLED(package=package, at=script.place(surface.module_syntax or 1))
            return
        yield from self._code.script_faults[package]
        if not (name in ids or None in ids or surface.unread):
            other, line = next(iter(ids.items()))
            yield CLIENT_WRONG_ID(package=package, id=other, name=name, at=script.place(line))
        for specifier, line in dict(reversed(surface.page_requires)).items():
            if specifier.removesuffix("/client") not in ids and (fault := self._absence(package, specifier)):
                yield replace(fault, at=script.place(line))
        for service, line in dict(surface.page_awaits).items():
            if service is None:
                yield INJECT_UNKNOWN(package=package, at=script.place(line))
            elif not self._has_service(service, package.name):
                yield replace(self._why_no_service(service, package), at=script.place(line))

    def _services_of(self, package: Package) -> set[str | None]:
        """Return what a plugin's browser part may provide. None stands for names that could not be read."""
        script = self._code.scripts.get(package)
        if script:
            return set(script.surface.services)
        # A build script may still make the file.
        return {None} if package.is_staged and is_for_web(package) else set()

    def _has_service(self, service: str, waiting: str) -> bool:
        for name in self._profile.host.surface.page_providers(service) or ():
            if name == "" or name in self._loaded:
                return True
        # A part that waits does not run, so it cannot serve itself.
        others = [package for name, package in self._parts.items() if name != waiting]
        return any(service in self._services_of(package) for package in others)

    def _why_no_service(self, service: str, package: Package) -> Finding:
        profile = self._profile
        in_box = profile.host.surface.page_providers(service)
        if in_box is None or self._has_unknown_parts():
            return PAGE_SERVICE_UNKNOWN(host=profile.host, service=service, package=package)
        other = self._possible_provider(service, package.name)
        if other:
            return CLIENT_PROVIDER_UNKNOWN(package=package, service=service, name=other.name)
        if in_box:
            severity = self._severity_without(in_box[0])
            return CLIENT_PROVIDER_OFF(package=package, service=service, name=in_box[0], severity=severity)

        finding = CLIENT_SERVICE_MISSING(package=package, service=service, host=profile.host)
        if releases.last_version_with(lambda surface: surface.page_providers(service)):
            return resolve.with_last_host(finding, lambda surface: surface.page_providers(service))
        for plugin in plugins(profile).values():
            if plugin.package and plugin.name != package.name and service in self._services_of(plugin.package):
                finding = CLIENT_PROVIDER_OFF(package=package, service=service, name=plugin.name)
        return finding.as_warning() if self._is_alone else finding

    def _has_unknown_parts(self) -> bool:
        profile = self._profile
        # The Desktop app adds rows of its own, and a provider's row may be in a file that cannot be read.
        if profile.layout.name == "desktop" or profile.unknown_bundles or not profile.has_readable_patches:
            return True
        return any(row_code.is_unread for row_code in self._code.running.values())

    def _possible_provider(self, service: str, waiting: str) -> Package | None:
        for package in possible_parts(self._profile, self._code):
            services = self._services_of(package)
            may_mount = REMOTES in services and service.startswith(REMOTES)
            if package.name != waiting and (service in services or None in services or may_mount):
                return package
        return None

    def _severity_without(self, in_box_package: str) -> Severity:
        # Some in-box rows start others that no list names.
        if not self._is_alone and any(row.module == in_box_package for row in self._rows):
            return Severity.ERROR
        return Severity.WARNING

    def _absence(self, package: Package, specifier: str) -> Finding | None:
        host = self._profile.host
        name = specifier.removesuffix("/client")
        seeds = host.surface.page_seeds
        in_box = host.surface.page_packages
        if name in self._parts:
            return None
        if seeds is None or in_box is None or self._profile.packages.is_pending(name):
            return PAGE_UNKNOWN(host=host, module=specifier, package=package)
        if specifier in seeds or (name in in_box and name in self._loaded):
            return None
        if name in in_box:
            return CLIENT_MODULE_OFF(
                package=package, module=specifier, name=name, severity=self._severity_without(name)
            )
        if name != specifier and not name.startswith("@deepseek-ai/") and name != "react-dom":
            severity = Severity.WARNING if self._is_alone else Severity.ERROR
            return CLIENT_MODULE_OFF(package=package, module=specifier, name=name, severity=severity)
        return resolve.with_last_host(
            CLIENT_MODULE_MISSING(package=package, module=specifier, host=host),
            lambda surface: specifier in (surface.page_seeds or ()) or name in (surface.page_packages or ()),
        )


def script_path(package: Package) -> str | None:
    declared = mapping(package.fields.get("exports")).get("./client")
    if isinstance(declared, dict):
        declared = declared.get("default")
    return declared if isinstance(declared, str) else None


def _invalid_field(package: Package) -> KeyPath | None:
    client = lookup(package.fields, FIELD)
    if not isinstance(client, dict):
        return FIELD
    if not isinstance(client.get("platform"), str):
        return (*FIELD, "platform")
    for key in ("inject", "external"):
        names = client.get(key, [])
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            return (*FIELD, key)
    if is_for_web(package) and {package.name, f"{package.name}/client"} & set(client.get("external", ())):
        return (*FIELD, "external")
    if not isinstance(client.get("immediately", False), bool):
        return (*FIELD, "immediately")
    return None
