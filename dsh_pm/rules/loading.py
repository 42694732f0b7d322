"""Whether one package loads on a DSH, whether it is installed, staged, off or skipped for its version range."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dsh_pm.analysis import row_code
from dsh_pm.analysis import services as service_links
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Composition, Layer, Row, Tier, inserted_by
from dsh_pm.profile.installs import Install
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import Package
from dsh_pm.rules import browser, imports, services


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
    found = {name: list(imports.of_rows(profile, own[name])) for name in own}
    # Other plugins can only supply what is missing, so they are read only if something is.
    judged = {row for each in own.values() for row in each}
    alone = [row for row in rows if row.origin.layer.tier is Tier.IN_BOX or row in judged]
    for rule in (services.of_rows, browser.of_rows):
        faults = list(rule(profile, rows, is_alone=True)) if any(rule(profile, alone, is_alone=True)) else []
        for name in own:
            found[name] += [finding for row, finding in faults if row in own[name]]
    return {name: [*found[name], *services.of_overrides(profile, rows, name)] for name in own}


def with_staged(profile: Profile, installs: Mapping[str, Install]) -> Profile:
    """The profile in which to judge these packages. Their code is read together, which is quicker than one by one."""
    # A stage may be filled again with other versions, so what is seen in it is not remembered.
    seen = {key: each for key, each in profile.seen.items() if key[0] == profile.layout.node_modules}
    profile = replace(profile, seen=seen).with_installs(installs)
    bundles = [each.package for each in installs.values() if each.package and each.package.is_bundle]
    rows = (row for package in bundles for layer in bundle_layers(package) for row in inserted_by(layer))
    row_code.of_profile(profile).read_all(imports.plugin_rows(rows))
    return profile


def inside_preset(profile: Profile, inner: list[Row], base: Path) -> Iterator[tuple[Row, Finding]]:
    """Why the rows of a preset will not load. `base` is the folder that `./x` starts from."""
    code = row_code.of_profile(profile)
    own = {row: code.of(row, base) for row in inner if row.is_on is not False and isinstance(row.module, str)}
    yield from ((row, finding) for row, each in own.items() for finding in each.findings if finding.is_error)
    if any(each.entry.awaited for each in own.values()):
        rows = profile.tree.rows
        linked = service_links.Services(
            profile, [*rows, *inner], {**{row: code.of(row) for row in imports.plugin_rows(rows)}, **own}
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
