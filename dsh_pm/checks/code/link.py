"""Linking a module graph as Node would: every file parses, every import resolves, every imported name exists."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dsh_pm.checks.code import resolve, store
from dsh_pm.checks.code.resolve import File, HostModule, Resolver, Target
from dsh_pm.checks.code.store import Script, Store
from dsh_pm.checks.code.surface import EMPTY, Doubt, Import, Surface
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import WARNING, Finding, Place
from dsh_pm.diagnostics.plugin_codes import (
    EXPORT_MISSING,
    MODULE_FORMAT,
    MODULE_MISSING,
    PROVIDER_UNKNOWN,
    SYNTAX_ERROR,
)
from dsh_pm.profile.model import Profile

_LANGUAGES = {
    **dict.fromkeys(["", ".js", ".mjs", ".cjs"], "javascript"),
    **dict.fromkeys([".ts", ".mts", ".cts"], "typescript"),
    ".json": "json",
}
_MAX_REEXPORTS = 100

HOST_EXPORT_MISSING = EXPORT_MISSING.variant(
    "{importer} imports '{name}' from '{module}', which does not export it in {host}", MODULE_MISSING.hint
)
COMMONJS_EXPORT_MISSING = EXPORT_MISSING.variant(
    "{importer} imports '{name}' from '{module}', a CommonJS module in which Node does not find that name",
    "The plugin must import the default export instead. Tell its author.",
)
EXPORT_AMBIGUOUS = EXPORT_MISSING.variant(
    "{importer} imports '{name}' from '{module}', which has it from two 'export *' lines", EXPORT_MISSING.hint
)
CONFIRMED_SYNTAX_ERROR = SYNTAX_ERROR.variant("{importer} has a syntax error in {file}: {cause}", SYNTAX_ERROR.hint)
POSSIBLE_SYNTAX_ERROR = SYNTAX_ERROR.variant(
    "{importer} seems to have a syntax error in {file}", "Add --boot to try it in DSH.", WARNING
)
MODULE_IN_COMMONJS = MODULE_FORMAT.variant(
    "{importer} uses ES module syntax in {file}, which is declared as CommonJS",
    'An ES module needs the extension .mjs, or "type": "module" in package.json. Tell its author.',
)
UNKNOWN_EXTENSION = MODULE_FORMAT.variant(
    "{importer} loads {file}, and Node cannot import that kind of file", "Use a built release, or tell its author."
)
TYPESCRIPT_INSTALLED = MODULE_FORMAT.variant(
    "{importer} loads {file}, and Node does not run TypeScript from node_modules", UNKNOWN_EXTENSION.hint
)
JSON_WITHOUT_TYPE = MODULE_FORMAT.variant(
    "{importer} imports {file} without \"with {{ type: 'json' }}\"", "Fix the import, or tell the plugin's author."
)
UNREAD = general.UNKNOWN.variant(
    "dshpm could not read all of {file}, so it may have missed a fault in {importer}", PROVIDER_UNKNOWN.hint
)
HOST_MODULE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether {host} has '{module}' as {importer} needs it", PROVIDER_UNKNOWN.hint
)


class Format(Enum):
    MODULE = auto()
    COMMONJS = auto()
    JSON = auto()
    OTHER = auto()


class Lookup(Enum):
    MISSING = auto()
    AMBIGUOUS = auto()
    UNKNOWN = auto()


@dataclass(eq=False, repr=False)
class Module:
    """A file as Node would load it."""

    file: File
    format: Format
    surface: Surface
    digest: str

    @cached_property
    def name(self) -> str:
        root = self.file.package.real_root if self.file.package else os.path.dirname(self.file.path)
        return os.path.relpath(self.file.path, root).replace(os.sep, "/")

    @cached_property
    def language(self) -> str | None:
        return _LANGUAGES.get(os.path.splitext(self.file.path)[1])

    def place(self, line: int | None = None) -> Place:
        path = Path(self.file.path)
        package = self.file.package
        return package.place(path, line) if package else Place(path, line)


class Binding(NamedTuple):
    module: Module | HostModule
    name: str


class Linker:
    """A linker keeps what it has read, so rows that share files pay for them once."""

    def __init__(self, profile: Profile) -> None:
        self._host = profile.host
        self.store = Store(profile.layout.folder, profile.edits)
        self.resolver = Resolver(profile, self.store)
        self._modules: dict[str, Module] = {}
        self._findings: dict[Module, list[Finding]] = {}
        self._targets: dict[Module, list[Target]] = {}
        self._rejected: set[str] = set()

    def module(self, file: File) -> Module:
        if file.path not in self._modules:
            extension = os.path.splitext(file.path)[1]
            language = _LANGUAGES.get(extension)
            surface, digest = self.store.read(file.path, language) if language else (EMPTY, "")
            self._modules[file.path] = Module(file, self._format(file, extension, surface), surface, digest)
        return self._modules[file.path]

    def _format(self, file: File, extension: str, surface: Surface) -> Format:
        if extension == ".json":
            return Format.JSON
        if extension not in _LANGUAGES:
            return Format.OTHER
        if extension in (".mjs", ".mts"):
            return Format.MODULE
        if extension in (".cjs", ".cts"):
            return Format.COMMONJS
        declared = self.resolver.scope(os.path.dirname(file.path)).fields.get("type")
        if declared == "module" or (declared != "commonjs" and surface.module_syntax):
            return Format.MODULE
        return Format.COMMONJS

    def target(self, module: Module, specifier: str) -> Target:
        return self.resolver.resolve(specifier, module.file, module.format is Format.COMMONJS)

    def targets(self, module: Module) -> list[Target]:
        """The target of each of the module's imports, in their order."""
        if module not in self._targets:
            self._targets[module] = [
                self.resolver.resolve(given.specifier, module.file, given.is_require)
                for given in module.surface.imports
            ]
        return self._targets[module]

    def graph(self, entry: File, with_lazy: bool = False) -> list[Module]:
        """The files that load with the entry, nearest first."""
        modules = [self.module(entry)]
        seen = {entry.path}
        for module in modules:
            targets = list(self.targets(module))
            if with_lazy:
                targets += [self.target(module, name) for name in module.surface.lazy_imports]
            for target in targets:
                if isinstance(target, File) and target.path not in seen:
                    seen.add(target.path)
                    modules.append(self.module(target))
        return modules

    def findings(self, entry: File) -> Iterator[Finding]:
        """Yield the faults of the files that load with the entry. `compile` must have seen them."""
        fault = self._kind_fault(entry, entry, Import("", 0))
        if fault:
            yield fault
            return
        graph = self.graph(entry)
        has_shim = any(module.surface.sets_globals for module in graph)
        for module in graph:
            if module not in self._findings:
                self._findings[module] = [*self.syntax_findings(module), *self._import_findings(module)]
            yield from self._findings[module]
            if module.format is Format.MODULE and module.surface.commonjs_global and not has_shim:
                line, name = module.surface.commonjs_global
                yield MODULE_FORMAT(importer=module.file, name=name, file=module.name, at=module.place(line))

    def compile(self, graphs: list[list[Module]]) -> None:
        """Let Node look for the syntax errors that the grammar lets through."""
        groups = []
        for graph in graphs:
            scripts = []
            for module in graph:
                if module.language == "javascript" and module.digest:
                    scripts.append(Script(module.file.path, module.digest, module.format is Format.MODULE))
            groups.append(scripts)
        self._rejected |= self.store.rejected(groups)

    def syntax_findings(self, module: Module) -> Iterator[Finding]:
        surface = module.surface
        doubt = surface.doubt
        if not doubt and module.digest in self._rejected:
            doubt = Doubt(1, is_certain=False)
        if module.format is Format.COMMONJS and surface.module_syntax and not surface.doubt:
            at = module.place(surface.module_syntax)
            yield MODULE_IN_COMMONJS(importer=module.file, file=module.name, at=at)
        elif doubt and (fault := self._syntax_error(module, *doubt)):
            yield fault
        elif surface.unread:
            yield UNREAD(importer=module.file, file=module.name, at=module.place(surface.unread))

    def _syntax_error(self, module: Module, line: int, is_certain: bool) -> Finding | None:
        file = module.file
        verdict = None
        if module.language == "javascript":
            verdict = store.check_syntax(self.store.content(file.path), module.format is Format.MODULE)
        if verdict is None:
            kind = SYNTAX_ERROR if is_certain else POSSIBLE_SYNTAX_ERROR
            return kind(importer=file, file=module.name, at=module.place(line))
        if verdict.line is None:
            return None
        at = module.place(verdict.line)
        if not (module.surface.doubt or verdict.holds_for(self._host.surface.node_version)):
            return POSSIBLE_SYNTAX_ERROR(importer=file, file=module.name, at=at)
        return CONFIRMED_SYNTAX_ERROR(importer=file, file=module.name, cause=verdict.cause, at=at)

    def _import_findings(self, module: Module) -> Iterator[Finding]:
        for given, target in zip(module.surface.imports, self.targets(module), strict=True):
            fault = None
            if isinstance(target, Finding):
                fault = target
            elif isinstance(target, File):
                fault = self._kind_fault(target, module.file, given)
            elif isinstance(target, HostModule) and self._is_unknown(target, given):
                fault = HOST_MODULE_UNKNOWN(importer=module.file, module=given.specifier, host=self._host)
            if fault:
                yield replace(fault, at=module.place(given.line))
                continue
            for name, line in given.names:
                binding = self.lookup(target, name)
                if binding in (Lookup.MISSING, Lookup.AMBIGUOUS) and not self._passes_on(target, name):
                    yield replace(self._missing_name(module, given, target, name, binding), at=module.place(line))

    def _passes_on(self, target: Target, name: str) -> bool:
        """Whether the name is re-exported from a module that lacks it. That line has the fault, not each importer."""
        if not isinstance(target, File):
            return False
        module = self.module(target)
        if name not in module.surface.reexports:
            return False
        specifier, original = module.surface.reexports[name]
        source = self.target(module, specifier)
        return not (isinstance(source, File) and original in self.module(source).surface.reexports)

    def _is_unknown(self, target: HostModule, given: Import) -> bool:
        surface = self._host.surface
        if target.is_built_in:
            return False
        if given.names:
            return surface.export_names(target.specifier) is None
        return not given.is_require and surface.resolves(target.specifier) is None

    def _kind_fault(self, target: File, importer: File, given: Import) -> Finding | None:
        """Whether Node loads this kind of file in this way."""
        module = self.module(target)
        if module.language == "typescript":
            is_installed = f"{os.sep}node_modules{os.sep}" in target.path
            return TYPESCRIPT_INSTALLED(importer=importer, file=module.name) if is_installed else None
        if given.is_require:
            return None
        if module.format is Format.JSON and not given.has_attributes:
            return JSON_WITHOUT_TYPE(importer=importer, file=module.name)
        if module.format is Format.OTHER and not target.path.endswith(".wasm"):
            return UNKNOWN_EXTENSION(importer=importer, file=module.name)
        return None

    def _missing_name(self, module: Module, given: Import, target: Target, name: str, why: object) -> Finding:
        if isinstance(target, HostModule) and not target.is_built_in:
            missing = HOST_EXPORT_MISSING(importer=module.file, name=name, module=given.specifier, host=self._host)
            return resolve.with_last_host(
                missing, lambda surface: name in (surface.export_names(target.specifier) or ())
            )
        kind = EXPORT_AMBIGUOUS if why is Lookup.AMBIGUOUS else EXPORT_MISSING
        if isinstance(target, File) and self.module(target).format is Format.COMMONJS:
            kind = COMMONJS_EXPORT_MISSING
        return kind(importer=module.file, name=name, module=given.specifier)

    def lookup(self, target: Target, name: str, seen: set[Binding] | None = None, depth: int = 0) -> Binding | Lookup:
        """Where an exported name is declared, by the language's rules for re-exports."""
        if isinstance(target, HostModule):
            return self._lookup_in_host(target, name)
        if not isinstance(target, File) or depth > _MAX_REEXPORTS:
            return Lookup.UNKNOWN
        module = self.module(target)
        surface = module.surface
        binding = Binding(module, name)
        if module.format is not Format.MODULE:
            return _lookup_in_script(module, name)
        if name in surface.exports:
            return binding
        seen = seen or set()
        if binding in seen:
            return Lookup.MISSING
        seen.add(binding)
        if name in surface.reexports:
            specifier, original = surface.reexports[name]
            return self.lookup(self.target(module, specifier), original, seen, depth + 1)
        results: set[Binding | Lookup] = set()
        if surface.unread:
            results.add(Lookup.UNKNOWN)
        # `export *` passes on every name but the default.
        if name != "default":
            for star in surface.stars:
                results.add(self.lookup(self.target(module, star), name, seen, depth + 1))
        return _of_stars(results)

    def _lookup_in_host(self, target: HostModule, name: str) -> Binding | Lookup:
        names = self._host.surface.export_names(target.specifier)
        if names is None:
            return Lookup.UNKNOWN
        if name in names:
            return Binding(target, name)
        is_newer = target.is_built_in and store.has_built_in(target.specifier, name)
        return Lookup.UNKNOWN if is_newer else Lookup.MISSING


def _lookup_in_script(module: Module, name: str) -> Binding | Lookup:
    names = module.surface.commonjs_names
    if name == "default":
        return Binding(module, name)
    if module.format is Format.OTHER or names is None:
        return Lookup.UNKNOWN
    is_found = name in names or (name == "module.exports" and module.format is Format.COMMONJS)
    return Binding(module, name) if is_found else Lookup.MISSING


def _of_stars(results: set[Binding | Lookup]) -> Binding | Lookup:
    bindings = [result for result in results if isinstance(result, Binding)]
    # The host's table does not say where a name is declared.
    declarers = {result.module for result in bindings if isinstance(result.module, Module)}
    if Lookup.AMBIGUOUS in results or len(declarers) > 1:
        return Lookup.AMBIGUOUS
    if len(bindings) == 1:
        return bindings[0]
    if bindings or Lookup.UNKNOWN in results:
        return Lookup.UNKNOWN
    return Lookup.MISSING
