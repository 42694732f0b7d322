"""From a specifier to a module, as Node and this DSH do it, in a profile whose planned installs are done."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dsh_pm.checks.code import store
from dsh_pm.checks.code.store import Store
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.diagnostics.plugin_codes import MANIFEST_UNREADABLE, MODULE_MISSING
from dsh_pm.formats.values import Fields, LimitError, mapping
from dsh_pm.host import releases
from dsh_pm.host.table import split_specifier
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import INSTALL_SCRIPTS, Package, is_package_name
from dsh_pm.system import filesystem

if TYPE_CHECKING:
    from dsh_pm.host.table import Table

_SCHEME = re.compile(r"[a-zA-Z][\w+.-]*:")

_ON_GIT_INSTALL = ("prepare", "prepublish", "prepack", "publish")

NOT_EXPORTED = MODULE_MISSING.variant(
    "{package} does not export '{subpath}'", "Fix the name, or use a version that exports it."
)
NOT_EXPORTED_BY_HOST = MODULE_MISSING.variant("{name} in {host} does not export '{subpath}'", MODULE_MISSING.hint)
NOT_MAPPED = MODULE_MISSING.variant(
    "{importer} imports '{module}', which the \"imports\" of its package.json do not define", "Tell its author."
)
NO_SUCH_BUILT_IN = MODULE_MISSING.variant(
    "{importer} imports '{module}', which Node does not have", "It may be made for another runtime. Tell its author."
)
PACKAGE_FILE_MISSING = MODULE_MISSING.variant("{package} has no file {file}", "{advice}")
FILE_MISSING = MODULE_MISSING.variant("{importer} imports '{module}', which does not exist", "{advice}")
EXTENSION_MISSING = MODULE_MISSING.variant(
    "{importer} imports '{module}', but an ES module must give the full file name, '{full}'",
    "Fix the import, or tell the plugin's author.",
)
LINK_LACKS_PACKAGE = MODULE_MISSING.variant(
    "{importer} imports '{module}', which its linked folder lacks",
    "Run 'pnpm install' in {folder}, or add it as file: instead.",
)
LINK_LACKS_DEPENDENCY = MODULE_MISSING.variant(LINK_LACKS_PACKAGE.message, "Run 'pnpm add {name}' in {folder}")
LINK_LACKS_PEER = MODULE_MISSING.variant(
    LINK_LACKS_PACKAGE.message,
    "DSH shares its own copy with a plugin that asks for it. List {name} under peerDependencies in its package.json.",
)
LINK_LACKS_HOST = MODULE_MISSING.variant(
    LINK_LACKS_PACKAGE.message,
    "A linked folder cannot use the packages of this DSH. Install a copy: dshpm add file:{folder}",
)
OUTSIDE_PROFILE = MODULE_MISSING.variant(
    "{importer} imports '{module}', which Node cannot find from outside the profile's folder",
    "Move the file into {folder}, or install the package next to it.",
)


class File(NamedTuple):
    path: str
    """Its real path."""
    package: Package | None

    def __str__(self) -> str:
        return str(self.package or os.path.basename(self.path))


@dataclass(frozen=True)
class HostModule:
    """A module that comes with DSH or with its Node, and that the host's table describes."""

    specifier: str

    @property
    def is_built_in(self) -> bool:
        return self.specifier.startswith("node:")


@dataclass(frozen=True)
class Opaque:
    """A module that is there, and whose content is not read."""

    is_plugin_code: bool = False


Target = File | HostModule | Opaque | Finding


class Scope(NamedTuple):
    """The nearest package.json above a file."""

    folder: str
    fields: Fields


class Resolver:
    def __init__(self, profile: Profile, store: Store) -> None:
        self._profile = profile
        self._store = store
        self._host = profile.host
        self._node_modules = os.path.realpath(profile.layout.node_modules)
        self._profiles = os.path.realpath(profile.layout.folder.parent)
        self._stages = {os.path.realpath(stage) for stage in profile.packages.stages}
        self._unbuilt: set[str] = set()
        for install in filter(None, profile.installs.values()):
            self._unbuilt.update(install.builds)
        self._real_folders: dict[str, str] = {}
        self._scopes: dict[str, Scope] = {}
        self._targets: dict[tuple[str, str, bool], Target] = {}

    def resolve(self, specifier: str, importer: File, is_require: bool = False) -> Target:
        key = (specifier, importer.path.rpartition(os.sep)[0], is_require)
        if key not in self._targets:
            self._targets[key] = self._resolve(specifier, importer, is_require)
        return self._targets[key]

    def scope(self, folder: str) -> Scope:
        if folder not in self._scopes:
            manifest = os.path.join(folder, "package.json")
            parent = os.path.dirname(folder)
            if self._store.is_file(manifest):
                fields = JsonFile.read(Path(manifest), lambda path: self._store.content(str(path))).fields
                self._scopes[folder] = Scope(folder, fields)
            elif parent == folder or os.path.basename(parent) == "node_modules":
                self._scopes[folder] = Scope(folder, {})
            else:
                self._scopes[folder] = self.scope(parent)
        return self._scopes[folder]

    def file(self, path: str, package: Package | None) -> File | None:
        folder, name = os.path.split(os.path.normpath(path))
        if "\0" in path:
            return None
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        path = os.path.join(self._real_folders[folder], name)
        if not self._store.is_file(path):
            return None
        return File(os.path.realpath(path) if filesystem.is_link(path) else path, package)

    def in_package(self, package: Package, subpath: str, is_require: bool = False) -> Target:
        if package.name in self._unbuilt or isinstance(package.file.error, LimitError):
            return Opaque(is_plugin_code=True)
        if package.file.error:
            return MANIFEST_UNREADABLE(name=package.name, cause=package.file.error)
        root = str(package.real_root)
        scope = Scope(root, package.fields)
        self._scopes.setdefault(root, scope)
        self._real_folders[root] = root
        return self._in_scope(scope, package, subpath, is_require)

    def _in_host(self, specifier: str, is_require: bool) -> Target:
        name, subpath = split_specifier(specifier)
        # The host's table lists what `import` finds. `require` may find more in a library.
        may_be_unlisted = is_require and not name.startswith("@deepseek-ai/dsh")
        if subpath == "." or may_be_unlisted or self._host.surface.resolves(specifier) is not False:
            return HostModule(specifier)
        missing = NOT_EXPORTED_BY_HOST(name=name, subpath=subpath, host=self._host)
        return with_last_host(missing, lambda surface: surface.resolves(specifier))

    def _resolve(self, specifier: str, importer: File, is_require: bool) -> Target:
        folder = os.path.dirname(importer.path)
        if specifier in (".", "..") or modules.is_path(specifier):
            return self._relative(specifier, folder, importer, is_require)
        if specifier.startswith("#"):
            scope = self.scope(folder)
            target = modules.mapped(mapping(scope.fields.get("imports")), specifier, _conditions(is_require))
            if not target or target.startswith("#"):
                return NOT_MAPPED(importer=importer, module=specifier)
            return self.resolve(target, importer._replace(path=os.path.join(scope.folder, "package.json")), is_require)
        unnamed = self.without_package(specifier, importer)
        if unnamed:
            return unnamed
        name, subpath = split_specifier(specifier)
        scope = self.scope(folder)
        if importer.package and scope.fields.get("name") == name and scope.fields.get("exports") is not None:
            return self._in_scope(scope, importer.package, subpath, is_require)
        return self._bare(specifier, importer, is_require)

    def without_package(self, specifier: str, importer: File | str) -> Target | None:
        """None if the specifier is neither a built-in module nor an address."""
        name = specifier.removeprefix("node:")
        known = self._host.surface.node_builtins
        if name in modules.BUILT_IN or name in (known or ()) or specifier in (known or ()):
            return HostModule(f"node:{name}")
        if specifier.startswith("data:"):
            return Opaque()
        if name != specifier or name.partition("/")[0] in modules.BUILT_IN:
            if known is None or store.has_built_in(f"node:{name}"):
                return Opaque()
            # `string_decoder/` asks for the npm package of that name.
            return NO_SUCH_BUILT_IN(importer=importer, module=specifier) if name != specifier else None
        if known is None and name.startswith("_"):
            return Opaque()
        return NO_SUCH_BUILT_IN(importer=importer, module=specifier) if _SCHEME.match(specifier) else None

    def _relative(self, specifier: str, folder: str, importer: File, is_require: bool) -> Target:
        if is_require:
            path = os.path.join(folder, specifier)
            file = self._search(path, importer.package)
        else:
            path = url_path(specifier, folder)
            file = self.file(path, importer.package)
        if file:
            return file
        near = self._search(path, importer.package)
        if near:
            full = specifier.rstrip("/") + near.path.removeprefix(os.path.normpath(path)).replace(os.sep, "/")
            return EXTENSION_MISSING(importer=importer, module=specifier, full=full)
        how = to_build(self._profile, importer.package)
        missing = FILE_MISSING(importer=importer, module=specifier, advice=how)
        return replace(missing, absent=Path(os.path.normpath(path)))

    def _search(self, path: str, package: Package | None) -> File | None:
        """Look for a path as `require` does: as a file, with an extension, or as a folder."""
        if not path.endswith(("/", "/.", "/..")):
            for suffix in modules.SUFFIXES[:4]:
                file = self.file(path + suffix, package)
                if file:
                    return file
        return self._main(os.path.normpath(path), package)

    def _main(self, folder: str, package: Package | None) -> File | None:
        if "\0" in folder:
            return None
        names = []
        scope = self.scope(folder)
        main = scope.fields.get("main")
        if scope.folder == folder and isinstance(main, str) and main:
            names = [main + suffix for suffix in modules.SUFFIXES]
        for name in [*names, "index.js", "index.json", "index.node"]:
            file = self.file(os.path.join(folder, name), package)
            if file:
                return file
        return None

    def _in_scope(self, scope: Scope, package: Package, subpath: str, is_require: bool) -> Target:
        exports = scope.fields.get("exports")
        declared = subpath
        if exports is not None:
            target = modules.exported(exports, subpath, _conditions(is_require))
            if not target:
                return NOT_EXPORTED(package=package, subpath=subpath)
            declared = target
            file = self.file(url_path(target, scope.folder), package)
        elif subpath == ".":
            declared = str(scope.fields.get("main") or "index.js")
            file = self._main(scope.folder, package)
        elif is_require:
            file = self._search(os.path.join(scope.folder, subpath), package)
        else:
            file = self.file(url_path(subpath, scope.folder), package)
        if file:
            return file
        how = to_build(self._profile, package)
        missing = PACKAGE_FILE_MISSING(package=package, file=declared, advice=how)
        return replace(missing, absent=Path(os.path.normpath(os.path.join(scope.folder, declared))))

    def _bare(self, specifier: str, importer: File, is_require: bool) -> Target:
        """Look in each node_modules above the importer. The host's packages come right after the profile's."""
        name, subpath = split_specifier(specifier)
        is_staged = bool(importer.package and importer.package.is_staged)
        reaches_profile = is_staged
        for folder in map(str, Path(importer.path).parents):
            node_modules = os.path.join(folder, "node_modules")
            if node_modules == self._node_modules or folder == self._profiles:
                reaches_profile = True
                break
            if self._is_shared_peer(folder, name, importer):
                return self._in_host(specifier, is_require)
            if "\0" not in name and (package := self._profile.packages.at(Path(node_modules), name, is_staged)):
                return self.in_package(package, subpath, is_require)
            loose = self._loose(node_modules, specifier, is_require)
            if loose:
                return loose
            if node_modules in self._stages:
                break
        if not reaches_profile:
            return self._missing_outside(specifier, name, importer)
        target = self.from_profile(specifier, is_require) or self._loose(self._node_modules, specifier, is_require)
        if target:
            return target
        missing = MODULE_MISSING(importer=importer, module=specifier, host=self._host)
        return with_last_host(missing, lambda surface: surface.has_package(name))

    def _missing_outside(self, specifier: str, name: str, importer: File) -> Finding:
        package = importer.package
        if package is None:
            return OUTSIDE_PROFILE(importer=importer, module=specifier, folder=self._profile.layout.folder)
        # `pnpm install` brings only what package.json names.
        if name in package.names("dependencies") or name in package.names("devDependencies"):
            wording = LINK_LACKS_PACKAGE
        elif not self._host.provides(name):
            wording = LINK_LACKS_DEPENDENCY
        elif self._host.abilities.shares_peers_with_links:
            wording = LINK_LACKS_PEER
        else:
            wording = LINK_LACKS_HOST
        return wording(importer=importer, module=specifier, name=name, folder=package.real_root)

    def _loose(self, node_modules: str, specifier: str, is_require: bool) -> File | None:
        """A package needs no package.json."""
        path = os.path.join(node_modules, specifier)
        if is_require:
            return self._search(path, None)
        return self._main(path, None) if split_specifier(specifier)[1] == "." else self.file(path, None)

    def _is_shared_peer(self, folder: str, name: str, importer: File) -> bool:
        if not (importer.package and self._profile.packages.is_linked(importer.package)):
            return False
        scope = self.scope(folder)
        is_peer = scope.folder == folder and name in mapping(scope.fields.get("peerDependencies"))
        return is_peer and self._host.abilities.shares_peers_with_links and self._host.provides(name) is not False

    def from_profile(self, specifier: str, is_require: bool = False) -> Target | None:
        name, subpath = split_specifier(specifier)
        packages = self._profile.packages
        if not is_package_name(name):
            return None
        if packages.is_pending(name):
            return Opaque(is_plugin_code=True)
        package = packages.get(name)
        is_own = package and (package.is_staged or name in self._profile.installs or packages.installed(name))
        if package and (is_own or not self._host.provides(name)):
            return self.in_package(package, subpath, is_require)
        return None if self._host.provides(name) is False else self._in_host(specifier, is_require)


def url_path(specifier: str, folder: str) -> str:
    """To `import`, a specifier is an address: it can have a query, a fragment and escapes."""
    if specifier.startswith("file:"):
        return str(modules.to_path(specifier, Path(folder)))
    path = re.split("[?#]", specifier)[0].replace("\\", "/")
    if "%" in path:
        path = str(modules.to_path(f"file:{path}", Path(folder)))
    return os.path.join(folder, path)


def _conditions(is_require: bool) -> tuple[str, ...]:
    return modules.REQUIRE_CONDITIONS if is_require else modules.IMPORT_CONDITIONS


def with_last_host(finding: Finding, has_it: Callable[[Table], object]) -> Finding:
    version = releases.last_version_with(has_it)
    if not version:
        return finding
    message = _("{cause}; the last DSH known to have it is {version}").format(cause=finding.message, version=version)
    return replace(finding, message=message)


def to_build(profile: Profile, package: Package | None) -> str:
    """How to get a file that a package lacks."""
    if package is None:
        return _("Create the file, or fix the import.")
    spec = profile.manifest.specs.get(package.name, "")
    if spec.startswith("link:"):
        return _("Build it first, in {folder}.").format(folder=package.real_root)
    is_git = spec.startswith(("git", "bitbucket:"))
    if package.scripts(*INSTALL_SCRIPTS) or (is_git and package.scripts(*_ON_GIT_INSTALL)):
        text = _("Its install script may make that file. Let the script run with --allow-build {name}.")
    elif ":" not in spec:
        text = _("It was published without that file. Try another version, or tell its author.")
    else:
        text = _("It is not built, and no install script builds it. Build it yourself, and add the folder.")
    return text.format(name=package.name)
