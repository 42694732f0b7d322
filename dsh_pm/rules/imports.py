"""Modules that will not load: the one a row names, or one that it imports."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dsh_pm.diagnostics.finding import Caution, Finding, Note, Place
from dsh_pm.formats import syntax
from dsh_pm.presets import model as presets
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import owner
from dsh_pm.rules.files import FIX
from dsh_pm.system import cache


def row_modules(profile: Profile) -> Iterator[Finding]:
    seen: dict[tuple[str, str], list[tuple[str, str, Place | None]]] = {}
    for row in profile.tree.rows:
        layer, module = row.origin.layer, row.module
        if layer.tier is Tier.IN_BOX or row.is_on is False or not isinstance(module, str) or module == presets.MODULE:
            continue
        if (key := (layer.name, module)) not in seen:
            seen[key] = list(faults(profile, row, _base(profile, row)))
        for cause, hint, at in seen[key]:
            kind, message = Finding if row.is_on else Caution, f"row '{row.label}' will not load: {cause}"
            see = row.origin.place() if at else None
            yield kind("module-missing", message, hint, at or row.origin.place(), see, owner(profile, row), row.label)
        if (name := row.package_name) and profile.host.provides(name) is None and not profile.packages.get(name):
            message = f"whether {profile.host} ships {name}, which row '{row.label}' loads, is unknown"
            yield Note("unknown", message, "'dshpm doctor --boot' tries it.", row.origin.place(), subject=row.label)


def _base(profile: Profile, row: Row) -> Path:
    layer = row.origin.layer
    if profile.host.is_strict or not layer.file:
        return profile.layout.folder
    if not layer.package:
        return Path(layer.file.path).parent
    file = Path(layer.file.path)
    return (layer.package.root / file.relative_to(layer.name) if layer.package.is_staged else file).parent


def faults(profile: Profile, row: Row, base: Path) -> Iterator[tuple[str, str, Place | None]]:
    """Why a row's module will not load, what to do, and where if that is not the row itself."""
    module = str(row.module)
    if modules.is_path(module):
        path = modules.to_path(module, base)
        exists = profile.edits[path] is not None if path in profile.edits else path.is_file()
        if not exists and not profile.packages.is_pending(row.origin.layer.name):
            yield f"there is no file {module}", f"This DSH looks for it from {base}.", None
        return
    if ":" in module or module in modules.BUILT_IN or not module:
        return
    name, subpath = modules.split(module) or (module, ".")
    if profile.packages.is_pending(name):
        return
    bundle = row.origin.layer.package
    package = profile.packages.get(name) or (bundle and profile.packages.dependency(bundle, name))
    if not package:
        if profile.host.provides(name) is False:
            hint = FIX if name in profile.manifest.specs else f"Run 'dshpm add {name}', or take the row out."
            yield f"{name} is neither installed nor a part of {profile.host}", hint, None
        return
    declared, start = modules.entry(package, subpath)
    if package.file.error:
        yield f"the package.json of {name} cannot be read: {package.file.error}", "Reinstall it.", package.file.place()
    elif declared is None:
        yield f"{package} does not export '{subpath}'", "Correct the row's name.", None
    elif start is None:
        yield f"{package} has no file {declared}", _unbuilt(profile, package), None
    else:
        yield from _import_faults(profile, package, start)


def _unbuilt(profile: Profile, package: Package) -> str:
    if profile.manifest.specs.get(package.name, "").startswith("link:"):
        return f"Build it first, in {package.real_root}."
    is_archive = profile.manifest.specs.get(package.name, "").endswith(".tgz")
    way = "its git source" if is_archive else "let it build"
    return f"It was not built or not packed. Use its npm release, or {way} with --allow-build {package.name}."


def _import_faults(profile: Profile, package: Package, start: Path) -> Iterator[tuple[str, str, Place | None]]:
    """Files are parsed only if a quick look finds something amiss."""
    quick = modules.loaded_with(start, package)
    if not any(_fault(profile, package, path, module) for path, _, imports in quick for module in imports):
        return
    for path, _, imports in modules.loaded_with(start, package, _eager_imports):
        for module, line in imports.items():
            if fault := _fault(profile, package, path, module):
                yield f"{package} imports '{module}', {fault[0]}", fault[1], package.place(path, line)
                return


def _eager_imports(source: bytes) -> dict[str, int]:
    return cache.remembered("imports", presets.digest(source), lambda: syntax.eager_imports(source))


def _fault(profile: Profile, package: Package, importer: Path, module: str) -> tuple[str, str] | None:
    if module.startswith("."):
        found = modules.relative_import(importer, module)
        return None if found else ("which is not in the package", _unbuilt(profile, package))
    name = modules.package_name(module)
    if not name or name == package.name or profile.packages.is_pending(name):
        return None
    if profile.packages.dependency(package, name):
        return None
    provided = profile.host.provides(name)
    if not profile.packages.is_linked(package):
        missing = f"which neither it nor {profile.host} brings", "It may be made for another DSH. Tell its author."
        return missing if provided is False else None
    if provided is not False and name in package.names("peerDependencies") and not profile.host.is_strict:
        return None
    return "which its linked folder lacks", f"Run 'pnpm install' in {package.real_root}, or add it as file: instead."


RULES = (row_modules,)
