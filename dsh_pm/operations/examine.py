"""Judge a plugin without running it: info, audit and lint."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypedDict

from dsh_pm.audit import fit, report
from dsh_pm.audit import lint as linting
from dsh_pm.audit.fit import FitFields
from dsh_pm.changes import activate
from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import js_string, mapping
from dsh_pm.host.model import Host
from dsh_pm.language import _
from dsh_pm.operations.search import suggestions
from dsh_pm.operations.session import Session
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Layer, Tier, inserted_by
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import INSTALL_SCRIPTS, Package, dsh_ranges
from dsh_pm.profile.plugins import find_plugin
from dsh_pm.sources import registry, spec, trees
from dsh_pm.sources.resolver import Candidate
from dsh_pm.sources.spec import Git, Npm, Source
from dsh_pm.system import context


class RowFields(TypedDict):
    id: str | None
    module: str


@dataclass
class Info:
    name: str
    source: str
    kind: str
    rows: list[RowFields]
    version: str | None = None
    description: str | None = None
    license: str | None = None
    homepage: str | None = None
    ranges: dict[str, str] = field(default_factory=dict)
    versions: list[str] = field(default_factory=list)
    """In the registry, newest first."""
    tags: dict[str, str] = field(default_factory=dict)
    presets: list[str] = field(default_factory=list)
    scripts: list[dict[str, str]] = field(default_factory=list)


def info(session: Session, text: str) -> tuple[Info, list[FitFields]]:
    """Describe the version that was asked for, where `add` may pass over one that does not load."""
    source = spec.parse(text, session.options.cwd)
    resolver = session.resolver
    hosts = fit.known_hosts(session.host)
    if isinstance(source, Npm):
        having = [host for host in hosts if source.name in host.known.bundles or host.owns(source.name)]
        if having:
            # A package that comes with DSH is never fetched.
            items = having[-1].known.bundles.get(source.name, [])
            rows = _rows_of([Layer(source.name, Tier.IN_BOX, items)])
            described = Info(source.name, "in-box", "bundle" if items else "plugin", rows)
            return described, [_in_host(host, host in having) for host in hosts]
    # Of the profile, only its registry and pnpm settings count.
    profile = Profile(session.assumed_layout, Host())
    with suggestions("info", [source]):
        (candidate,) = resolver.resolve(profile, [source], must_load=False)
    session.notices += filter(plugin_codes.DEPRECATED.matches, candidate.notes)
    home = resolver.scratch()
    described = _describe(candidate, source, Profile.open(Layout(home, "web"), hosts[-1]))
    if isinstance(source, Npm):
        try:
            releases = registry.Releases.of(described.name, resolver.project(profile), described.version)
        except Refusal as refusal:
            session.notices += [finding.as_warning() for finding in refusal.findings]
        else:
            described.versions = releases.newest_first()
            described.tags = {tag: str(version) for tag, version in mapping(releases.latest.get("dist-tags")).items()}
    return described, [fit.in_new_profile(home, host, candidate).fields() for host in hosts]


def _rows_of(layers: Iterable[Layer]) -> list[RowFields]:
    rows: list[RowFields] = []
    for layer in layers:
        rows += [{"id": row.id, "module": replace_in_text(js_string(row.module))} for row in inserted_by(layer)]
    return rows


def _describe(candidate: Candidate, source: Source, empty: Profile) -> Info:
    package = candidate.package

    def text(key: str) -> str | None:
        value = package.fields.get(key)
        return replace_in_text(value) if isinstance(value, str) else None

    rows: list[RowFields] = []
    if package.is_bundle:
        rows = _rows_of(bundle_layers(package))
    elif modules.looks_like_plugin(package):
        rows = [{"id": activate.free_id(empty, package.name), "module": package.name}]
    presets = []
    for folder in trees.preset_folders(package.root):
        presets.append(package.name if folder == package.root else folder.name)
    return Info(
        name=package.name,
        source=replace_in_text(candidate.spec if isinstance(source, Git) else str(source)),
        kind="bundle" if package.is_bundle else "plugin",
        rows=rows,
        version=package.version,
        description=text("description"),
        license=text("license"),
        homepage=text("homepage"),
        ranges={key: js_string(wanted) for key, wanted in dsh_ranges(package.fields).items()},
        presets=presets,
        scripts=_scripts(candidate),
    )


def _scripts(candidate: Candidate) -> list[dict[str, str]]:
    """Those of a linked folder count too: a link does not run them, but any other way to install it does."""
    package = candidate.package
    commands = {}
    for name, command in package.scripts(*INSTALL_SCRIPTS).items():
        commands[package.name, name] = command
    for build in candidate.builds:
        for name, command in build.scripts:
            commands[build.package.name, name] = command
    scripts = []
    for (owner, name), command in commands.items():
        scripts.append({"package": owner, "name": name, "command": replace_in_text(command)})
    return scripts


def _in_host(host: Host, has_it: bool) -> FitFields:
    if not host.is_recorded:
        return {"dsh": host.version, "verdict": fit.Verdict.UNKNOWN, "reason": _("dshpm has no record of this DSH")}
    if has_it:
        return {"dsh": host.version, "verdict": fit.Verdict.LOADS, "reason": _("it comes with this DSH")}
    return {"dsh": host.version, "verdict": fit.Verdict.FAILS, "reason": _("this DSH does not have it")}


def audit(session: Session, source: str) -> report.Audit:
    """Audit a source, or the installed plugin of that name."""
    profile = session.open()
    resolver = session.resolver
    plugin = find_plugin(profile, source)
    if plugin and plugin.package:
        return report.of_installed(profile, plugin, plugin.package, resolver)
    parsed = spec.parse(source, session.options.cwd)
    with suggestions("audit", [parsed]):
        candidate = resolver.resolve(profile, [parsed])[0]
    return report.of_candidate(profile, candidate, parsed, resolver)


class Linted(NamedTuple):
    package: Package
    fits: list[fit.Fit]
    findings: list[Finding]


def lint(session: Session, folder: str = ".") -> Linted:
    """Check a plugin's folder for its author. An installed DSH is looked for only if the caller names one."""
    options = session.options
    resolver = session.resolver
    source = linting.find_package(Path(os.path.abspath(options.cwd / context.expand_user(folder))))
    hosts = fit.known_hosts(session.host if options.dsh or options.dsh_version else None)

    def judge(with_scripts: bool) -> Linted:
        packed = linting.pack(source, resolver, with_scripts)
        home = resolver.scratch()
        fits = [linting.restated(packed, fit.in_new_profile(home, host, packed.candidate)) for host in hosts]
        return Linted(source, fits, linting.author_findings(packed, fits))

    allowed = options.builds.get(source.name)
    linted = judge(bool(allowed))
    scripts = source.scripts(*linting.ON_PACK)
    if allowed is None and options.ask and scripts and linting.needs_build(linted.fits):
        lines = [_("{package} runs code when it is packed:").format(package=source)]
        for name, command in scripts.items():
            lines.append(f"  {name}: {command}")
        if options.ask("\n".join(lines), _("Run it?")):
            return judge(True)
    return linted
