"""Fetching a DSH that is not installed, to measure it. Its table stays in the cache, and its files do not."""

from __future__ import annotations

from pathlib import Path

from dsh_pm.diagnostics import migrate as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import json_edit, yaml_render
from dsh_pm.formats.values import mapping
from dsh_pm.host import find, releases
from dsh_pm.host.model import BASE_BUNDLE, Host
from dsh_pm.language import _
from dsh_pm.pnpm import failure as failures
from dsh_pm.pnpm import run
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.package import Package
from dsh_pm.sources import registry
from dsh_pm.system import context, progress

PACKAGE = "@deepseek-ai/dsh"
_MAX_SHOWN = 6
_FOR_PLUGINS = ("overrides", "patchedDependencies", "packageExtensions", "pnpmfile")
# DSH's own ranges also admit later releases of its libraries, with which an older DSH does not start.
_SETTINGS = {"nodeLinker": "hoisted", "autoInstallPeers": True, "resolutionMode": "time-based"}


def measured(version: str, folder: Path) -> Host:
    """`folder` is a scratch project with the user's registry. If a part stays unknown, the host runs from there."""
    known = registry.Releases.of(PACKAGE, folder).newest_first()
    if version not in known:
        raise codes.NOT_IN_REGISTRY.refusal(version=version, package=PACKAGE, versions=", ".join(known[:_MAX_SHOWN]))
    if not (node := context.which("node")):
        raise codes.NO_NODE.refusal(version=version)
    entry = _install(version, folder)
    try:
        host = find.installed((node, str(entry)))
    except Refusal as refusal:
        raise codes.DOES_NOT_RUN.refusal(version=version, cause=refusal.findings[0].message) from None
    if host.version != version:
        raise codes.DOES_NOT_RUN.refusal(version=version, cause=_("it calls itself {host}").format(host=host))
    if not host.is_recorded:
        raise codes.DOES_NOT_RUN.refusal(version=version, cause=next(iter(host.unknown_parts.values()), ""))
    if (base := Package.at(folder / "node_modules" / BASE_BUNDLE, BASE_BUNDLE)) and base.version != version:
        progress.announce(_("From this registry, {host} is installed with {package}.").format(host=host, package=base))
    return Host(version) if releases.of_version(version) else host


def _install(version: str, folder: Path) -> Path:
    """Return the file that starts it."""
    workspace = folder / "pnpm-workspace.yaml"
    own = {key: value for key, value in mapping(YamlFile.read(workspace).value).items() if key not in _FOR_PLUGINS}
    workspace.write_bytes(yaml_render.dump({**own, **_SETTINGS}).encode())
    (folder / "package.json").write_bytes(json_edit.dump({"private": True, "dependencies": {PACKAGE: version}}))
    try:
        with progress.step(_("Fetching DSH {version}").format(version=version)):
            run.install(folder)
    except failures.Failure as failure:
        raise codes.NOT_INSTALLABLE.refusal(version=version, cause=failure.summary) from None
    package = Package(PACKAGE, folder / "node_modules" / PACKAGE)
    declared = package.fields.get("bin")
    declared = declared.get("dsh") if isinstance(declared, dict) else declared
    if not (isinstance(declared, str) and (entry := package.inside(declared)) and entry.is_file()):
        raise codes.DOES_NOT_RUN.refusal(version=version, cause=_("its package has no command 'dsh'"))
    return entry
