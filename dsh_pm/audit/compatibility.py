"""Whether a plugin fits this machine and this profile."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterator

from dsh_pm.audit import facts, reading
from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.audit.facts import Kind
from dsh_pm.diagnostics import bundles, config, general, packages, presets, rows
from dsh_pm.diagnostics import loading as loading_codes
from dsh_pm.formats import ranges
from dsh_pm.formats.values import leaves, lookup
from dsh_pm.host.model import WEB_BUNDLE
from dsh_pm.language import _, term
from dsh_pm.presets import git_bash
from dsh_pm.profile.package import unmet_ranges
from dsh_pm.profile.plugins import plugins
from dsh_pm.rules import loading
from dsh_pm.system import context, desktop, process

_NODE_CPUS = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "x86": "ia32", "i686": "ia32", "armv7l": "arm"}
_FAULTS = (packages.INCOMPATIBLE, packages.HOST_COPY, bundles.BUNDLE_INVALID, general.NOT_A_PLUGIN, presets.PRESET_FORM)
_CLASHES = (rows.DUPLICATE_ID, rows.PORT_CLASH, config.MCP_NAME_CLASH, presets.PRESET_ID, loading_codes.SERVICE_CLASH)


def requirements(subject: Subject) -> Iterator[Evidence]:
    host, fields = subject.profile.host, subject.package.fields
    faults = subject.from_findings(_FAULTS)
    yield from {each.text: each for each in (*faults, *_loading(subject))}.values()
    if host.version is None and unmet_ranges(fields, ""):
        text = _("no DSH was found, so its version range was not checked")
        yield Evidence(Verdict.UNKNOWN, text, None, _("Give --dsh-version V."))
    elif not faults:
        text = _("it supports {host}") if unmet_ranges(fields, "") else _("it states no DSH range")
        yield Evidence(Verdict.MET, text.format(host=host))
    if isinstance(wanted := lookup(fields, ("engines", "node")), str):
        yield _node(subject, wanted)
    yield from _machine(subject)
    if lookup(fields, ("dsh", "client", "platform")) == "web" and WEB_BUNDLE not in subject.profile.manifest.bundles:
        text = _("it has a web page part, and profile {profile} has no web app").format(
            profile=subject.profile.layout.name
        )
        yield Evidence(Verdict.NOT_MET, text, subject.field("dsh", "client"), _("Use it with -p web."), stops=True)


def _loading(subject: Subject) -> Iterator[Evidence]:
    """What `doctor` would say of its code, even if it is off. The rules know more of its neighbours."""
    unbuilt = tuple(build.package.name for build in subject.builds)
    found = loading.load_faults(subject.profile, subject.package, unbuilt=unbuilt)
    for each in found:
        stops = each.is_error or any(each.code == other.code and other.is_error for other in subject.findings)
        yield Evidence(Verdict.NOT_MET if stops else Verdict.UNKNOWN, each.message, each.at, each.hint, stops=stops)
    if not found and not unbuilt:
        yield Evidence(Verdict.MET, _("no module, name or service that its code needs at the start is missing"))


def _machine(subject: Subject) -> Iterator[Evidence]:
    machine = platform.machine().lower()
    for key, here in (("os", sys.platform), ("cpu", _NODE_CPUS.get(machine, machine))):
        if named := [name for _path, name in leaves(subject.package.fields.get(key)) if isinstance(name, str)]:
            allowed = [name for name in named if not name.startswith("!")]
            fits = f"!{here}" not in named and (not allowed or here in allowed or "any" in allowed)
            text = _("it is made for {named}, and this is {here}").format(named=", ".join(named), here=here)
            yield Evidence(Verdict.MET if fits else Verdict.NOT_MET, text, subject.field(key), stops=not fits)


def _node(subject: Subject, wanted: str) -> Evidence:
    at, node = subject.field("engines", "node"), context.which("node")
    version = process.run([node, "--version"], timeout=30).stdout.strip() if node else ""
    if not ranges.parse_version(version):
        text = _("it wants Node {wanted}, and no node is on PATH").format(wanted=wanted)
        return Evidence(Verdict.UNKNOWN, text, at, _("Check which Node your DSH runs on."))
    fits = ranges.satisfies(version, wanted, prereleases=True)
    text = _("it wants Node {wanted}; PATH has {version}").format(wanted=wanted, version=version)
    return Evidence(Verdict.MET if fits else Verdict.NOT_MET, text, at, stops=not fits)


def runtimes(subject: Subject) -> Iterator[Evidence]:
    needed = dict(subject.reading.facts[Kind.RUNTIME])
    if "electron" in subject.package.names("peerDependencies"):
        needed.setdefault("Electron", subject.field("peerDependencies", "electron"))
    for runtime, at in needed.items():
        if runtime == facts.GIT_BASH and sys.platform != "win32":
            text = _("it uses Git Bash, which exists only on Windows, and this is not Windows")
            yield Evidence(Verdict.NOT_MET, text, at)
        elif found := _find(subject, runtime):
            yield Evidence(
                Verdict.MET, _("it uses {runtime}, which is here ({found})").format(runtime=runtime, found=found), at
            )
        else:
            text = _("it uses {runtime}, which is not on PATH").format(runtime=runtime)
            yield Evidence(Verdict.NOT_MET, text, at, _("Install {runtime}.").format(runtime=runtime), stops=True)
    yield from (gaps := subject.gaps()[:1])
    if not (needed or gaps):
        yield Evidence(Verdict.MET, _("it starts no known runtime, such as Python"))


def _find(subject: Subject, runtime: str) -> str | None:
    if runtime == facts.GIT_BASH:
        bash = git_bash.find(context.env())
        return None if bash and git_bash.is_wsl_launcher(bash) else bash
    if runtime == "Electron" and (
        subject.profile.layout.name == desktop.PROFILE or "electron" in subject.package.dependencies
    ):
        return _("it comes with the plugin or the Desktop app")
    return next(filter(None, map(context.which, facts.RUNTIMES[runtime])), None)


def conflicts(subject: Subject) -> Iterator[Evidence]:
    found = subject.from_findings(_CLASHES)
    claims = subject.reading.facts[Kind.CLAIM]
    present = {p.name: p.package for p in plugins(subject.profile).values() if p.package and p.rows}
    present.update((package.name, package) for package in subject.companions)
    others = [package for name, package in present.items() if name != subject.package.name]
    for other in others if claims else ():
        for claim, there in reading.read(other).facts[Kind.CLAIM].items():
            if claim in claims:
                kind, name = claim.split(" ", 1)
                text = _("{plugin} claims the {claim} too, at {place}").format(
                    plugin=other.name, claim=f"{term(kind)} {name}", place=there
                )
                hint = _("Remove or disable {plugin}.").format(plugin=other.name)
                found.append(Evidence(Verdict.NOT_MET, text, claims[claim], hint, stops=True))
    text = _("its rows, and {claims} names or ports in its code, clash with none of {others} other plugins")
    yield from found or [Evidence(Verdict.MET, text.format(claims=len(claims), others=len(others)))]
    for kind, at in subject.reading.facts[Kind.COMPUTED].items() if others else ():
        text = _("it computes the name of a {kind}").format(kind=term(kind))
        yield Evidence(Verdict.UNKNOWN, text, at, _("'dshpm add --boot' shows a clash."))
    yield from subject.gaps()[:1] if others else ()
