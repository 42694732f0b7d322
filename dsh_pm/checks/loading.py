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


def row_modules(profile: Profile) -> Iterator[Finding]:
    return _import_faults(profile, profile.tree.rows)


def plugin_services(profile: Profile) -> Iterator[Finding]:
    if not profile.has_readable_patches:
        return  # A provider's row may be in the file that cannot be read.
    for _row, finding in _service_faults(profile, profile.tree.rows):
        yield finding


def browser_parts(profile: Profile) -> Iterator[Finding]:
    for _row, finding in _browser_faults(profile, profile.tree.rows):
        yield finding
    page = _page(profile, profile.tree.rows, is_alone=False)
    if page:
        yield from page.needed_rows_off()


RULES = (row_modules, plugin_services, browser_parts)


def keep_readings(profile: Profile) -> None:
    """Save what the rules have read, so that the next command need not open those files."""
    if plugin_rows(profile.tree.rows):
        row_code.of_profile(profile).save()


def plugin_rows(rows: Iterable[Row]) -> list[Row]:
    """Return the rows that may be on, and load a module that DSH itself did not choose."""
    selected = []
    for row in rows:
        if row.origin.layer.tier is Tier.IN_BOX or row.is_on is False:
            continue
        if isinstance(row.module, str) and row.module != presets.MODULE:
            selected.append(row)
    return selected


def provided_by_plugins(profile: Profile) -> tuple[set[str], bool]:
    """Return the services that rows other than DSH's own may provide, and whether they may provide still others."""
    rows = plugin_rows(profile.tree.rows)
    if not rows:
        return set(), False
    linked = link_services(profile, profile.tree.rows)
    names: set[str] = set()
    may_provide_others = False
    for row in rows:
        provisions = linked.provisions(row)
        names.update(provisions.names)
        if provisions.is_open:
            may_provide_others = True
    return names, may_provide_others


def load_faults(
    profile: Profile, package: Package, stage: Path | None = None, unbuilt: tuple[str, ...] = ()
) -> list[Finding]:
    """Return what the package's code shows, if it were switched on in this profile. Version ranges play no part.

    An error is the package's own fault on `profile.host`. What another plugin could supply is only a warning, and what
    could not be read is a note. `stage` is the node_modules folder with a staged package's dependencies,
    and `unbuilt` names the packages whose build scripts have yet to run.
    """
    layers = profile.tree.layers
    if profile.packages.get(package.name) is not package:
        install = Install(package, package.version, stage or _stage_of(package), builds=unbuilt)
        profile = with_staged(profile, {package.name: install})
    findings = faults_together(profile, layers, [package])[package.name]
    if not package.is_staged:
        row_code.of_profile(profile).save()
    return [replace(finding, plugin=package.name) for finding in findings]


def _stage_of(package: Package) -> Path | None:
    if package.is_staged:
        for folder in package.root.parents:
            if folder.name == "node_modules":
                return folder
    return None


def with_staged(profile: Profile, installs: Mapping[str, Install]) -> Profile:
    """Return the profile in which to judge these packages. Their code is read together, which is quicker."""
    # A stage may be filled again with other versions, so what is seen in it is not remembered.
    seen = {}
    for (folder, name), package in profile.seen.items():
        if folder == profile.layout.node_modules:
            seen[folder, name] = package
    profile = replace(profile, seen=seen).with_installs(installs)

    rows: list[Row] = []
    for install in installs.values():
        if install.package and install.package.is_bundle:
            for layer in bundle_layers(install.package):
                rows += inserted_by(layer)
    row_code.of_profile(profile).read_all(plugin_rows(rows))
    return profile


def faults_together(profile: Profile, layers: list[Layer], packages: Sequence[Package]) -> dict[str, list[Finding]]:
    """Return the findings of each package, if all were switched on over these layers. The profile must hold them."""
    rows = _compose_with(profile, layers, packages)
    own_rows = _rows_by_package(rows, packages)
    findings = {}
    judged: set[Row] = set()
    for name, own in own_rows.items():
        findings[name] = list(_import_faults(profile, own))
        judged.update(own)

    # Other plugins can only supply what is missing, so they are read only if something is.
    without_others = [row for row in rows if row.origin.layer.tier is Tier.IN_BOX or row in judged]
    for find_faults in (_service_faults, _browser_faults):
        if not any(find_faults(profile, without_others, is_alone=True)):
            continue
        for row, finding in find_faults(profile, rows, is_alone=True):
            for name, own in own_rows.items():
                if row in own:
                    findings[name].append(finding)

    for name in own_rows:
        findings[name] += _override_faults(profile, rows, name)
    return findings


def _compose_with(profile: Profile, before: list[Layer], packages: Sequence[Package]) -> list[Row]:
    """Return the rows of the tree in which the packages are on."""
    names = {package.name for package in packages}
    layers = [layer for layer in before if not layer.is_users and layer.name not in names]
    for package in packages:
        name = package.name
        if package.is_bundle:
            layers += bundle_layers(package)
        elif all(row.package_name != name for row in profile.tree.rows) and modules.looks_like_plugin(package):
            layers.append(Layer(name, Tier.BUNDLE, [{"insert": [{"name": name}]}], package=package))
    return Composition([*layers, *profile.user_layers]).rows


def _rows_by_package(rows: list[Row], packages: Sequence[Package]) -> dict[str, list[Row]]:
    """A row belongs to the package that inserts it, and to the one that it loads."""
    own_rows: dict[str, list[Row]] = {package.name: [] for package in packages}
    names = tuple(own_rows)
    for row in rows:
        owners = {row.origin.layer.name}
        # The first test is much quicker than the second, and rules out most rows.
        if str(row.module).startswith(names) and row.package_name:
            owners.add(row.package_name)
        for name in owners:
            if name in own_rows:
                own_rows[name].append(row)
    return own_rows


def inside_preset(profile: Profile, inner: list[Row], base: Path) -> Iterator[tuple[Row, Finding]]:
    """Yield why the rows of a preset will not load. `base` is the folder that `./x` starts from."""
    code = row_code.of_profile(profile)
    may_load = [row for row in inner if row.is_on is not False and isinstance(row.module, str)]
    readings = code.by_row(may_load, base)
    waiting = set()
    for row, reading in readings.items():
        if reading.entry.awaited:
            waiting.add(row)
        for finding in reading.findings:
            if finding.is_error:
                yield row, finding
    if not waiting:
        return
    outer = code.by_row(plugin_rows(profile.tree.rows))
    linked = services.Services(profile, [*profile.tree.rows, *inner], outer | readings)
    for row, finding in linked.missing():
        if finding.is_error and row in waiting:
            yield row, finding


def _import_faults(profile: Profile, rows: Iterable[Row]) -> Iterator[Finding]:
    added = plugin_rows(rows)
    if not added:
        return
    code = row_code.of_profile(profile)
    code.read_all(added)
    for row in added:
        for finding in code.of(row).findings:
            yield _tie_to_row(profile, row, _as_cause(row, finding))
        name = row.package_name
        if name and not profile.packages.get(name) and profile.host.provides(name) is None:
            yield _tie_to_row(profile, row, ROW_MODULE_UNKNOWN(host=profile.host, name=name, row=row.label))


def _page(profile: Profile, rows: list[Row], is_alone: bool) -> browser.Page | None:
    """Return None for a profile that has no page."""
    if not any(row.module == _PAGE_LOADER and row.is_on is not False for row in rows):
        return None
    code = row_code.of_profile(profile)
    return browser.Page(profile, rows, code.by_row(plugin_rows(rows)), is_alone)


def _browser_faults(profile: Profile, rows: list[Row], is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
    page = _page(profile, rows, is_alone)
    if not page:
        return
    for package, row in page.parts.items():
        for finding in page.findings(package):
            yield row, _tie_to_row(profile, row, finding)


def _service_faults(profile: Profile, rows: list[Row], is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
    if not plugin_rows(rows):
        return
    linked = link_services(profile, rows)
    for row, finding in linked.missing(is_alone):
        yield row, _tie_to_row(profile, row, _as_cause(row, finding))
    if not is_alone:
        for row, finding in linked.clashes():
            yield row, _tie_to_row(profile, row, finding)


def _override_faults(profile: Profile, rows: list[Row], bundle: str) -> Iterator[Finding]:
    """Yield a finding for each service that a bundle makes DSH's own rows wait for in vain."""
    for row in rows:
        if len(row.origins) == 1 or row.origin.layer.tier is not Tier.IN_BOX or not row.is_on:
            continue
        setters = row.setters("inject")
        if setters and setters[-1].layer.name == bundle:
            for finding in link_services(profile, rows).missing_by_override(row):
                yield _as_cause(row, finding)


def link_services(profile: Profile, rows: list[Row]) -> services.Services:
    code = row_code.of_profile(profile)
    return services.Services(profile, rows, code.by_row(plugin_rows(rows)))


def _tie_to_row(profile: Profile, row: Row, finding: Finding) -> Finding:
    # It is no error while a `!!js` condition may keep the row off.
    if finding.is_error and not row.is_on:
        finding = finding.as_warning()
    if finding.at:
        finding = replace(finding, see=finding.see or row.origin.place())
    else:
        finding = replace(finding, at=row.origin.place(), see=None)
    return replace(finding, plugin=owner(profile, row), subject=row.label, row=row.label)


def _as_cause(row: Row, finding: Finding) -> Finding:
    if finding.severity is Severity.INFO:
        return finding
    text = _("row '{row}' will not load: {cause}") if finding.is_error else _("row '{row}' may not load: {cause}")
    return replace(finding, message=text.format(row=row.label, cause=finding.message))
