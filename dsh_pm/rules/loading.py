"""Whether one package loads on a DSH, whether it is installed, staged, off or skipped for its version range."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dsh_pm.analysis import row_code
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Composition, Layer, Row, Tier
from dsh_pm.profile.installs import Install
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import Package
from dsh_pm.rules import browser, imports, services


def load_faults(profile: Profile, package: Package, stage: Path | None = None) -> list[Finding]:
    """What reading the package's code finds, if it were switched on in this profile. Version ranges play no part.

    An error is the package's own fault on `profile.host`. What another plugin could supply is only a warning, and what
    could not be read is a note. `stage` is the node_modules folder that holds a staged package's dependencies.
    """
    if profile.packages.get(package.name) is not package:
        profile = profile.with_installs({package.name: Install(package, package.version, stage)})
    rows, own = _rows_with(profile, package)
    found = list(imports.of_rows(profile, own))
    for rule in (services.of_rows, browser.of_rows):
        found += [finding for row, finding in rule(profile, rows, is_alone=True) if row in own]
    row_code.of_profile(profile).save()
    return [replace(finding, plugin=package.name) for finding in found]


def _rows_with(profile: Profile, package: Package) -> tuple[list[Row], list[Row]]:
    """The tree with the package on, and its rows in it."""
    name = package.name
    layers = [layer for layer in profile.tree.layers if not layer.is_users and layer.name != name]
    if package.is_bundle:
        layers += bundle_layers(package)
    elif all(row.package_name != name for row in profile.tree.rows) and modules.looks_like_plugin(package):
        layers.append(Layer(name, Tier.BUNDLE, [{"insert": [{"name": name}]}], package=package))
    rows = Composition([*layers, *profile.user_layers]).rows
    return rows, [row for row in rows if row.origin.layer.name == name or row.package_name == name]
