"""A package's browser part: DSH reads its declaration at the start, and the page loads its file as a plain script."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from dsh_pm.checks.code import resolve
from dsh_pm.checks.code.link import Format, Linker, Module
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import WARNING, Finding, Severity
from dsh_pm.diagnostics.plugin_codes import CLIENT_INVALID, CLIENT_MODULE_MISSING
from dsh_pm.formats.values import MISSING, KeyPath, Value, lookup, mapping
from dsh_pm.profile import modules
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package

FIELD = ("dsh", "client")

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


def is_declared(package: Package) -> bool:
    return lookup(package.fields, FIELD) is not MISSING


def is_for_web(package: Package) -> bool:
    return bool(lookup(package.fields, (*FIELD, "platform")) == "web")


class Page:
    def __init__(self, profile: Profile, linker: Linker, loaded: Mapping[str, Package | None], is_alone: bool) -> None:
        """`loaded` has each package that a row names; None stands for one of DSH's own."""
        self._profile = profile
        self._linker = linker
        self._loaded = loaded
        self._is_alone = is_alone

    def findings(self, package: Package) -> Iterator[Finding]:
        exports = package.fields.get("exports")
        is_hidden = exports is not None and not modules.exported(exports, "./package.json", modules.REQUIRE_CONDITIONS)
        if is_hidden and not self._profile.host.abilities.finds_unexported_manifest:
            yield CLIENT_IGNORED(host=self._profile.host, package=package, at=package.file.place(("exports",)))
        elif field := _invalid_field(package):
            yield CLIENT_FIELD(field=".".join(map(str, field)), package=package, at=package.file.place(field))
        elif is_for_web(package):
            yield from self._file_findings(package, mapping(exports).get("./client"))
            other = self._circle(package)
            if other:
                yield CLIENT_CIRCLE(package=package, other=other, at=package.file.place((*FIELD, "external")))

    def _externals(self, package: Package) -> list[Package]:
        names = lookup(package.fields, (*FIELD, "external"))
        if not isinstance(names, list):
            return []
        externals = []
        for name in names:
            other = self._loaded.get(str(name).removesuffix("/client"))
            if other and is_for_web(other):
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

    def _file_findings(self, package: Package, declared: Value) -> Iterator[Finding]:
        relative = declared.get("default") if isinstance(declared, dict) else declared
        if not isinstance(relative, str):
            yield plugin_codes.CLIENT_INVALID(package=package, at=package.file.place(FIELD))
        elif not (file := self._linker.resolver.file(f"{package.real_root}/{relative}", package)):
            at = package.file.place(("exports", "./client"))
            how = resolve.to_build(self._profile, package)
            missing = CLIENT_NOT_BUILT(package=package, file=relative, advice=how, at=at)
            yield replace(missing, absent=package.inside(relative))
        else:
            surface = self._linker.store.surface(file.path, "javascript")
            yield from self._script_findings(package, Module(file, Format.COMMONJS, surface))

    def _script_findings(self, package: Package, script: Module) -> Iterator[Finding]:
        surface = script.surface
        name = package.name
        ids = {page_id.removesuffix("/client") if page_id else None: line for page_id, line in surface.page_ids}
        if not ids or (surface.module_syntax and not surface.unread):
            yield CLIENT_NOT_BUNDLED(package=package, at=script.place(surface.module_syntax or 1))
            return
        self._linker.compile([script])
        yield from self._linker.syntax_findings(script)
        if not (name in ids or None in ids or surface.unread):
            other, line = next(iter(ids.items()))
            yield CLIENT_WRONG_ID(package=package, id=other, name=name, at=script.place(line))
        for specifier, line in dict(reversed(surface.page_requires)).items():
            if specifier.removesuffix("/client") not in ids and (fault := self._absence(package, specifier)):
                yield replace(fault, at=script.place(line))

    def _absence(self, package: Package, specifier: str) -> Finding | None:
        host = self._profile.host
        name = specifier.removesuffix("/client")
        seeds = host.surface.page_seeds
        in_box = host.surface.page_packages
        other = self._loaded.get(name)
        if other and is_for_web(other):
            return None
        if seeds is None or in_box is None or self._profile.packages.is_pending(name):
            return PAGE_UNKNOWN(host=host, module=specifier, package=package)
        if specifier in seeds or (name in in_box and name in self._loaded):
            return None
        if name in in_box:
            # Some in-box rows start others that no list names.
            has_row = any(row.module == name for row in self._profile.tree.rows)
            severity = Severity.ERROR if has_row and not self._is_alone else Severity.WARNING
            return CLIENT_MODULE_OFF(package=package, module=specifier, name=name, severity=severity)
        if name != specifier and not name.startswith("@deepseek-ai/") and name != "react-dom":
            severity = Severity.WARNING if self._is_alone else Severity.ERROR
            return CLIENT_MODULE_OFF(package=package, module=specifier, name=name, severity=severity)
        return resolve.with_last_host(
            plugin_codes.CLIENT_MODULE_MISSING(package=package, module=specifier, host=host),
            lambda surface: specifier in (surface.page_seeds or ()) or name in (surface.page_packages or ()),
        )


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
