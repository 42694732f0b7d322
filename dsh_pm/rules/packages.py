"""Packages that are absent, made for another DSH, or a second copy of DSH's own."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.findings import Caution, Finding, Note
from dsh_pm.host.model import SCOPE
from dsh_pm.pnpm import state
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, unmet_ranges
from dsh_pm.profile.plugins import plugins
from dsh_pm.rules.files import FIX


def missing_packages(profile: Profile) -> Iterator[Finding]:
    for name, plugin in plugins(profile).items():
        section = profile.manifest.section(name)
        if section and not (plugin.package or plugin.is_listed or profile.packages.is_pending(name)):
            at = profile.manifest_file.place((section, name))
            yield Caution("package-missing", f"the dependency {name} is not installed", FIX, at, plugin=name)


def _in_use(profile: Profile) -> Iterator[Package]:
    loaded = [row.package_name for row in profile.tree.rows if row.origin.layer.tier != Tier.IN_BOX and row.is_on]
    for name in dict.fromkeys([*profile.manifest.bundles, *loaded]):
        if name and name not in profile.in_box and (package := profile.packages.get(name)):
            yield package


def version_ranges(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    for package in _in_use(profile):
        if host.version is None and unmet_ranges(package.fields, ""):
            message = f"whether {package} admits your DSH is unknown, since no DSH was found"
            yield Note("unknown", message, "Give --dsh PATH or --dsh-version V.", plugin=package.name)
        elif unmet := profile.excludes_host(package):
            field, wanted = next(iter(unmet.items()))
            at = package.file.place(("engines", "dsh") if field == "engines.dsh" else ("peerDependencies", field))
            kind, outcome = (
                (Caution, "does not check, and loads it") if host.is_strict else (Finding, "will not load it")
            )
            message = f"{package} wants {field} '{wanted}', which excludes {host}; that DSH {outcome}"
            hint = f"Use a version that admits this DSH, or add {package.name} with --accept-risk."
            yield kind("incompatible", message, hint, at, plugin=package.name, subject=package.version)


def host_copies(profile: Profile) -> Iterator[Finding]:
    """A copy of a package that holds a service breaks DSH. A copy of a plain library only may."""
    packages, specs = profile.packages, profile.manifest.specs
    folders = [profile.layout.node_modules, *packages.stages]
    names = {f"{SCOPE}{name}" for folder in folders for name in state.names(folder / SCOPE)}
    for name in sorted(name for name in names if profile.host.owns(name)):
        copy = packages.get(name)
        if not copy or (state.is_link(copy.root) and name not in specs):
            continue
        chains = packages.closure(map(packages.get, specs))
        chain = next((chain for chain in chains if chain[-1].name == name), [copy])
        is_loaded = any(row.package_name == name for row in profile.tree.rows if row.origin.layer.tier is Tier.IN_BOX)
        kind = Finding if is_loaded or name == f"{SCOPE}cordis" else Caution
        if len(chain) > 1:
            message = f"{' > '.join(map(str, chain[:-1]))} brings a second copy of DSH's own {name}"
            at, hint = chain[-2].file.place(("dependencies", name)), "Its author must make that a peer dependency."
        else:
            message = f"the profile holds a second copy of DSH's own {name}"
            at, hint = copy.file.place(), f"Run 'dshpm remove {name}', or delete its folder if it is no dependency."
        outcome = "which stops the start or every tool call" if kind is Finding else "which may not match the host"
        yield kind("host-copy", f"{message}, {outcome}", hint, at, plugin=chain[0].name, subject=name)


def linked_dependencies(profile: Profile) -> Iterator[Finding]:
    for name, plugin in plugins(profile).items():
        if plugin.package and (plugin.spec or "").startswith("link:"):
            for needed in plugin.package.names("dependencies"):
                if not profile.packages.dependency(plugin.package, needed):
                    message = f"{name} is linked, so nothing installs its dependency {needed}, which is missing"
                    hint = f"Run 'pnpm install' in {plugin.package.real_root}, or add it as file: instead."
                    at = plugin.package.file.place(("dependencies", needed))
                    yield Caution("link-dependency", message, hint, at, plugin=name, subject=needed)


RULES = (missing_packages, version_ranges, host_copies, linked_dependencies)
