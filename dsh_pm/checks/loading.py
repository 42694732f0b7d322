"""Rules for code that will not load: its modules, its services and its browser part."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dsh_pm.checks.code import browser, row_code, services
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.diagnostics.plugin_codes import PROVIDER_UNKNOWN
from dsh_pm.language import _
from dsh_pm.profile import modules, presets
from dsh_pm.profile.compose import Composition, Layer, Row, Tier, inserted_by
from dsh_pm.profile.installs import Install
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import owner

_PAGE_LOADER = "@deepseek-ai/dsh-client-modules"

ROW_MODULE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether {host} has {name}, which row '{row}' loads", PROVIDER_UNKNOWN.hint
)


def load_faults(
    profile: Profile, package: Package, stage: Path | None = None, unbuilt: tuple[str, ...] = ()
) -> list[Finding]:
    """What reading the package's code finds, if it were switched on in this profile. Version ranges play no part.

    An error is the package's own fault on `profile.host`. What another plugin could supply is only a warning, and what
    could not be read is a note. `stage` is the node_modules folder with a staged package's dependencies,
    and `unbuilt` names the packages whose build scripts have yet to run.
    """
    layers = profile.tree.layers
    if profile.packages.get(package.name) is not package:
        above = (folder for folder in package.root.parents if package.is_staged and folder.name == "node_modules")
        stage = stage or next(above, None)
        profile = with_staged(profile, {package.name: Install(package, package.version, stage, builds=unbuilt)})
    found = faults_together(profile, layers, [package])[package.name]
    if not package.is_staged:
        row_code.of_profile(profile).save()
    return [replace(finding, plugin=package.name) for finding in found]


def faults_together(profile: Profile, layers: list[Layer], packages: Sequence[Package]) -> dict[str, list[Finding]]:
    """The findings of each package, if all were switched on over these layers. The profile must hold them."""
    rows, own = _rows_with(profile, layers, packages)
    found = {name: list(import_faults(profile, own[name])) for name in own}
    # Other plugins can only supply what is missing, so they are read only if something is.
    judged = {row for each in own.values() for row in each}
    alone = [row for row in rows if row.origin.layer.tier is Tier.IN_BOX or row in judged]
    for rule in (service_faults, browser_faults):
        faults = list(rule(profile, rows, is_alone=True)) if any(rule(profile, alone, is_alone=True)) else []
        for name in own:
            found[name] += [finding for row, finding in faults if row in own[name]]
    return {name: [*found[name], *of_overrides(profile, rows, name)] for name in own}


def with_staged(profile: Profile, installs: Mapping[str, Install]) -> Profile:
    """The profile in which to judge these packages. Their code is read together, which is quicker than one by one."""
    # A stage may be filled again with other versions, so what is seen in it is not remembered.
    seen = {key: each for key, each in profile.seen.items() if key[0] == profile.layout.node_modules}
    profile = replace(profile, seen=seen).with_installs(installs)
    bundles = [each.package for each in installs.values() if each.package and each.package.is_bundle]
    rows = (row for package in bundles for layer in bundle_layers(package) for row in inserted_by(layer))
    row_code.of_profile(profile).read_all(plugin_rows(rows))
    return profile


def inside_preset(profile: Profile, inner: list[Row], base: Path) -> Iterator[tuple[Row, Finding]]:
    """Why the rows of a preset will not load. `base` is the folder that `./x` starts from."""
    code = row_code.of_profile(profile)
    own = {row: code.of(row, base) for row in inner if row.is_on is not False and isinstance(row.module, str)}
    yield from ((row, finding) for row, each in own.items() for finding in each.findings if finding.is_error)
    if any(each.entry.awaited for each in own.values()):
        rows = profile.tree.rows
        linked = services.Services(
            profile, [*rows, *inner], {**{row: code.of(row) for row in plugin_rows(rows)}, **own}
        )
        yield from (
            (row, each) for row, each in linked.missing() if each.is_error and row in own and own[row].entry.awaited
        )


def _rows_with(
    profile: Profile, before: list[Layer], packages: Sequence[Package]
) -> tuple[list[Row], dict[str, list[Row]]]:
    """The tree with the packages on, and the rows of each in it."""
    own: dict[str, list[Row]] = {package.name: [] for package in packages}
    layers = [layer for layer in before if not layer.is_users and layer.name not in own]
    for package in packages:
        name = package.name
        if package.is_bundle:
            layers += bundle_layers(package)
        elif all(row.package_name != name for row in profile.tree.rows) and modules.looks_like_plugin(package):
            layers.append(Layer(name, Tier.BUNDLE, [{"insert": [{"name": name}]}], package=package))
    rows, names = Composition([*layers, *profile.user_layers]).rows, tuple(own)
    for row in rows:
        loaded = row.package_name if str(row.module).startswith(names) else None
        for name in own.keys() & {row.origin.layer.name, loaded}:
            own[name].append(row)
    return rows, own


def plugin_rows(rows: Iterable[Row]) -> list[Row]:
    """The rows that may be on, and load a module that DSH itself did not choose."""
    return [
        row
        for row in rows
        if row.origin.layer.tier is not Tier.IN_BOX
        and row.is_on is not False
        and isinstance(row.module, str)
        and row.module != presets.MODULE
    ]


def about(profile: Profile, row: Row, finding: Finding) -> Finding:
    """Tie a finding to its row. It is no error while a `!!js` condition may keep the row off."""
    at, see = (finding.at, finding.see or row.origin.place()) if finding.at else (row.origin.place(), None)
    severity = Severity.WARNING if finding.is_error and not row.is_on else finding.severity
    return replace(finding, at=at, see=see, plugin=owner(profile, row), subject=row.label, severity=severity)


def as_cause(row: Row, finding: Finding) -> Finding:
    if finding.severity is Severity.INFO:
        return finding
    text = _("row '{row}' will not load: {cause}") if finding.is_error else _("row '{row}' may not load: {cause}")
    return replace(finding, message=text.format(row=row.label, cause=finding.message))


def import_faults(profile: Profile, rows: Iterable[Row]) -> Iterator[Finding]:
    if added := plugin_rows(rows):
        row_code.of_profile(profile).read_all(added)
    for row in added:
        for finding in row_code.of_profile(profile).of(row).findings:
            yield about(profile, row, as_cause(row, finding))
        if (name := row.package_name) and not profile.packages.get(name) and profile.host.provides(name) is None:
            yield about(profile, row, ROW_MODULE_UNKNOWN(host=profile.host, name=name, row=row.label))


def row_modules(profile: Profile) -> Iterator[Finding]:
    return import_faults(profile, profile.tree.rows)


def keep_readings(profile: Profile) -> None:
    """Save what the rules have read, so that the next command need not open those files."""
    if plugin_rows(profile.tree.rows):
        row_code.of_profile(profile).save()


IMPORT_RULES = (row_modules,)


def browser_faults(profile: Profile, rows: list[Row], is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
    """Only a row that names a package as a whole brings its browser part, and only in a profile with a page."""
    loaded: dict[str, Package | None] = {str(row.module): None for row in rows if row.is_on is not False}
    if _PAGE_LOADER not in loaded or not (added := plugin_rows(rows)):
        return
    code = row_code.of_profile(profile)
    declaring: dict[Package, Row] = {}
    for row in added:
        package = code.of(row).package
        if package and row.module == package.name and browser.is_declared(package):
            loaded[package.name] = package
            declaring.setdefault(package, row)
    for package, row in declaring.items():
        for finding in browser.Page(profile, code.linker, loaded, is_alone).findings(package):
            yield row, about(profile, row, finding)


def browser_parts(profile: Profile) -> Iterator[Finding]:
    return (finding for _, finding in browser_faults(profile, profile.tree.rows))


BROWSER_RULES = (browser_parts,)


def _services(profile: Profile, rows: list[Row]) -> services.Services:
    code = row_code.of_profile(profile)
    return services.Services(profile, rows, {row: code.of(row) for row in plugin_rows(rows)})


def provided_by_plugins(profile: Profile) -> tuple[set[str], bool]:
    """The services that rows other than DSH's own may provide, and whether they may provide still others."""
    rows = plugin_rows(profile.tree.rows)
    found = list(map(_services(profile, profile.tree.rows).provisions, rows)) if rows else []
    return {name for each in found for name in each.names}, any(each.is_open for each in found)


def service_faults(profile: Profile, rows: list[Row], is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
    if not plugin_rows(rows):
        return
    linked = _services(profile, rows)
    for row, finding in linked.missing(is_alone):
        yield row, about(profile, row, as_cause(row, finding))
    for row, finding in () if is_alone else linked.clashes():
        yield row, about(profile, row, finding)


def of_overrides(profile: Profile, rows: list[Row], bundle: str) -> Iterator[Finding]:
    """The services that a bundle makes DSH's own rows wait for in vain."""
    for row in rows:
        is_overridden = len(row.origins) > 1 and row.origin.layer.tier is Tier.IN_BOX and row.is_on
        if is_overridden and any(setter.layer.name == bundle for setter in row.setters("inject")[-1:]):
            yield from (as_cause(row, each) for each in _services(profile, rows).missing_by_override(row))


def plugin_services(profile: Profile) -> Iterator[Finding]:
    if not profile.has_readable_patches:
        return  # A provider's row may be in the file that cannot be read.
    for _row, finding in service_faults(profile, profile.tree.rows):
        yield finding


SERVICE_RULES = (plugin_services,)
