"""Code that will not load: the step that reads it, and the rules for its modules, its services and its browser part."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from dsh_pm.checks.code import browser
from dsh_pm.checks.code.link import Format, Module
from dsh_pm.checks.code.row_code import Code, Reader
from dsh_pm.checks.code.services import Services
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.diagnostics.plugin_codes import PROVIDER_UNKNOWN
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.profile import modules, presets
from dsh_pm.profile.compose import Composition, Layer, Row, Tier, inserted_by
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import Install, Package
from dsh_pm.profile.plugins import owner, plugins

ROW_MODULE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether {host} has {name}, which row '{row}' loads", PROVIDER_UNKNOWN.hint
)

_reader = lru_cache(maxsize=4)(Reader)
"""A profile never changes, so all readings of it share the files that they have linked."""


def read_profile(profile: Profile, refused: Iterable[Package] = (), with_lazy: bool = False) -> Code:
    """Read all the code that the rules judge. `refused` are the packages that DSH skips for their version range."""
    code = read(profile, profile.tree.rows, with_lazy)
    in_presets = {}
    for preset in presets.presets(profile).values():
        if profile.host.preset_form is PresetForm.FOLDER:
            in_presets[preset.id] = _read_rows(profile, code.rows, preset.folder_rows(), preset.folder)
        elif preset.row and preset.row.is_on is not False:
            in_presets[preset.id] = _read_rows(profile, code.rows, preset.inner_rows(), profile.layout.folder)
    forced = {package.name: load_faults(profile, package) for package in refused}
    return replace(code, presets=in_presets, forced=forced)


def read(profile: Profile, rows: list[Row], with_lazy: bool = False) -> Code:
    """Read the plugins of a tree of rows, with their browser parts."""
    code = _read_rows(profile, rows, with_lazy=with_lazy)
    if code.running and browser.has_page(rows):
        return with_scripts(profile, code, browser.parts(code))
    return code


def with_scripts(profile: Profile, code: Code, parts: Collection[Package]) -> Code:
    """Add the browser parts that are in the page, and those that could supply a service to them."""
    linker = _reader(profile).linker
    packages = {*parts, *browser.possible_parts(profile, code)}
    if parts:
        # A plugin that is off may have the service that one of them waits for.
        packages.update(plugin.package for plugin in plugins(profile).values() if plugin.package)
    scripts = {}
    for package in filter(browser.is_for_web, packages):
        relative = browser.script_path(package)
        if relative and (file := linker.resolver.file(f"{package.real_root}/{relative}", package)):
            scripts[package] = Module(file, Format.COMMONJS, *linker.store.read(file.path, "javascript"))
    in_page = [package for package in parts if package in scripts]
    linker.compile([[scripts[package]] for package in in_page])
    faults = {package: list(linker.syntax_findings(scripts[package])) for package in in_page}
    linker.store.save()
    return replace(code, scripts=scripts, script_faults=faults)


def _read_rows(
    profile: Profile, rows: list[Row], inner: Sequence[Row] = (), base: Path | None = None, with_lazy: bool = False
) -> Code:
    """`inner` are the rows of a preset, and `base` is the folder that their `./x` starts from."""
    reader = _reader(profile)
    may_load = [row for row in inner if row.is_on is not False and isinstance(row.module, str)]
    running = reader.read(plugin_rows(rows), None, with_lazy) | reader.read(may_load, base, with_lazy)
    code = Code([*rows, *inner], running)
    services = Services(profile, code)
    # Files that load later, and then rows that are off, are read only if the others leave a service missing.
    judged = [row for row in may_load if running[row].entry] if base else rows
    is_short = any(row in services.unmet for row in judged)
    if is_short and not with_lazy:
        return _read_rows(profile, rows, inner, base, with_lazy=True)
    if is_short and services.knows_host:
        code = replace(code, switched_off=_read_switched_off(profile, code.rows))
    reader.linker.store.save()
    return code


def _read_switched_off(profile: Profile, rows: list[Row]) -> list[tuple[str, frozenset[str]]]:
    labels = {row: row.label for row in rows if row.is_on is False}
    for plugin in plugins(profile).values():
        if plugin.package and plugin.dormant_rows:
            for layer in bundle_layers(plugin.package):
                labels.update(dict.fromkeys(inserted_by(layer), plugin.name))
    readings = _reader(profile).read([row for row in labels if isinstance(row.module, str)], None, with_lazy=False)
    return [(labels[row], code.may_provide) for row, code in readings.items()]


def plugin_rows(rows: Iterable[Row]) -> list[Row]:
    """Return the rows that may be on, and load a module that DSH itself did not choose."""
    selected = []
    for row in rows:
        if row.origin.layer.tier is Tier.IN_BOX or row.is_on is False:
            continue
        if isinstance(row.module, str) and row.module != presets.MODULE:
            selected.append(row)
    return selected


def row_modules(profile: Profile, code: Code) -> Iterator[Finding]:
    for row in code.running:
        yield from _import_faults(profile, code, row)


def plugin_services(profile: Profile, code: Code) -> Iterator[Finding]:
    if not profile.has_readable_patches:
        return  # A provider's row may be in the file that cannot be read.
    services = Services(profile, code)
    for row in code.running:
        for finding in services.missing(row):
            yield _tie_to_row(profile, row, _as_cause(row, finding))
    for row, finding in services.clashes():
        yield _tie_to_row(profile, row, finding)


def browser_parts(profile: Profile, code: Code) -> Iterator[Finding]:
    if not browser.has_page(code.rows):
        return
    page = browser.Page(profile, code)
    for package, row in browser.parts(code).items():
        for finding in page.findings(package):
            yield _tie_to_row(profile, row, finding)
    yield from page.needed_rows_off()


RULES = (row_modules, plugin_services, browser_parts)


def inside_preset(profile: Profile, code: Code, preset_id: str) -> Iterator[tuple[Row, Finding]]:
    """Yield why the rows of a preset will not load."""
    with_preset = code.presets[preset_id]
    services = Services(profile, with_preset)
    for row, row_code in with_preset.running.items():
        if row in code.running:
            continue
        findings = list(row_code.findings)
        if row_code.entry and row_code.awaited:
            findings += services.missing(row)
        for finding in findings:
            if finding.is_error:
                yield row, finding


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
        if package.is_staged and not stage:
            stage = next((folder for folder in package.root.parents if folder.name == "node_modules"), None)
        profile = with_staged(profile, {package.name: Install(package, package.version, stage, builds=unbuilt)})
    findings = faults_together(profile, layers, [package])[package.name]
    return [replace(finding, plugin=package.name) for finding in findings]


def with_staged(profile: Profile, installs: Mapping[str, Install]) -> Profile:
    """Return the profile in which to judge these packages."""
    # A stage may be filled again with other versions, so what is seen in it is not remembered.
    seen = {}
    for (folder, name), package in profile.seen.items():
        if folder == profile.layout.node_modules:
            seen[folder, name] = package
    return replace(profile, seen=seen).with_installs(installs)


def faults_together(profile: Profile, layers: list[Layer], packages: Sequence[Package]) -> dict[str, list[Finding]]:
    """Return the findings of each package, if all were switched on over these layers. The profile must hold them."""
    names = [package.name for package in packages]
    rows = _compose_with(profile, layers, packages)
    # Other plugins can only supply what is missing, so they are read only if something is.
    without_others = [row for row in rows if row.origin.layer.tier is Tier.IN_BOX or _belongs(row, names)]
    code = read(profile, without_others)
    findings = {name: list(_own_faults(profile, code, name)) for name in names}
    if any(findings.values()):
        code = read(profile, rows)
        findings = {name: list(_own_faults(profile, code, name)) for name in names}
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


def _belongs(row: Row, packages: Sequence[str]) -> bool:
    """A row belongs to the package that inserts it, and to the one that it loads."""
    return row.origin.layer.name in packages or row.package_name in packages


def _own_faults(profile: Profile, code: Code, name: str) -> Iterator[Finding]:
    own = [row for row in code.running if _belongs(row, [name])]
    services = Services(profile, code)
    for row in own:
        yield from _import_faults(profile, code, row)
    for row in own:
        for finding in services.missing(row, is_alone=True):
            yield _tie_to_row(profile, row, _as_cause(row, finding))
    for package, row in browser.parts(code).items():
        if row in own and browser.has_page(code.rows):
            for finding in browser.Page(profile, code, is_alone=True).findings(package):
                yield _tie_to_row(profile, row, finding)
    for row in services.unmet:
        # The bundle makes one of DSH's own rows wait in vain.
        if row not in code.running and row.setters("inject")[-1].layer.name == name:
            for finding in services.missing(row, is_alone=True):
                yield _as_cause(row, finding)


def _import_faults(profile: Profile, code: Code, row: Row) -> Iterator[Finding]:
    for finding in code.running[row].findings:
        yield _tie_to_row(profile, row, _as_cause(row, finding))
    name = row.package_name
    if name and not profile.packages.get(name) and profile.host.provides(name) is None:
        yield _tie_to_row(profile, row, ROW_MODULE_UNKNOWN(host=profile.host, name=name, row=row.label))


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
