"""Whether a plugin fits this machine and this profile."""

from __future__ import annotations

import platform
import shutil
import sys
from collections.abc import Iterator

from dsh_pm.audit import facts, reading
from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.audit.facts import Kind
from dsh_pm.formats import ranges
from dsh_pm.formats.values import leaves, lookup
from dsh_pm.host.model import WEB_BUNDLE
from dsh_pm.presets import git_bash
from dsh_pm.profile.package import unmet_ranges
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import process

_NODE_CPUS = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "x86": "ia32", "i686": "ia32", "armv7l": "arm"}
_FAULTS = ("incompatible", "host-copy", "module-missing", "bundle-invalid", "not-a-plugin", "preset-form")


def requirements(subject: Subject) -> Iterator[Evidence]:
    host, fields = subject.profile.host, subject.package.fields
    yield from (faults := subject.from_findings(_FAULTS))
    if host.version is None and unmet_ranges(fields, ""):
        yield Evidence(Verdict.UNKNOWN, "no DSH was found to hold its range against", None, "Give --dsh-version V.")
    elif not faults:
        yield Evidence(Verdict.MET, f"it admits {host}" if unmet_ranges(fields, "") else "it states no DSH range")
    if isinstance(wanted := lookup(fields, ("engines", "node")), str):
        yield _node(subject, wanted)
    machine = platform.machine().lower()
    for key, here in (("os", sys.platform), ("cpu", _NODE_CPUS.get(machine, machine))):
        if named := [name for _, name in leaves(fields.get(key)) if isinstance(name, str)]:
            allowed = [name for name in named if not name.startswith("!")]
            fits = f"!{here}" not in named and (not allowed or here in allowed or "any" in allowed)
            text = f"it is made for {', '.join(named)}, and this is {here}"
            yield Evidence(Verdict.MET if fits else Verdict.NOT_MET, text, subject.field(key), stops=not fits)
    if lookup(fields, ("dsh", "client", "platform")) == "web" and WEB_BUNDLE not in subject.profile.manifest.bundles:
        text = f"it has a web page part, and profile {subject.profile.layout.name} has no web app"
        yield Evidence(Verdict.NOT_MET, text, subject.field("dsh", "client"), "Use it with -p web.", stops=True)


def _node(subject: Subject, wanted: str) -> Evidence:
    at, node = subject.field("engines", "node"), shutil.which("node")
    version = process.run([node, "--version"], timeout=30).stdout.strip() if node else ""
    if not ranges.parse_version(version):
        return Evidence(
            Verdict.UNKNOWN, f"it wants Node {wanted}, and no node is on PATH", at, "Ask which Node your DSH runs on."
        )
    fits = ranges.satisfies(version, wanted, prereleases=True)
    return Evidence(
        Verdict.MET if fits else Verdict.NOT_MET, f"it wants Node {wanted}; PATH has {version}", at, stops=not fits
    )


def runtimes(subject: Subject) -> Iterator[Evidence]:
    needed = dict(subject.reading.facts[Kind.RUNTIME])
    if "electron" in subject.package.names("peerDependencies"):
        needed.setdefault("Electron", subject.field("peerDependencies", "electron"))
    for runtime, at in needed.items():
        if runtime == facts.GIT_BASH:
            bash = git_bash.find() if sys.platform == "win32" else shutil.which("bash")
            found = None if bash and git_bash.is_wsl_launcher(bash) else bash
        elif runtime == "Electron" and (
            subject.profile.layout.name == "desktop" or "electron" in subject.package.dependencies
        ):
            found = "it comes with the plugin or the Desktop app"
        else:
            found = next(filter(None, map(shutil.which, facts.RUNTIMES[runtime])), None)
        if found:
            yield Evidence(Verdict.MET, f"it uses {runtime}, which is here ({found})", at)
        else:
            yield Evidence(
                Verdict.NOT_MET, f"it uses {runtime}, which is not on PATH", at, f"Install {runtime}.", stops=True
            )
    yield from subject.gaps()[:1] or [Evidence(Verdict.MET, "it starts none of the known ones")] * (not needed)


def conflicts(subject: Subject) -> Iterator[Evidence]:
    found = subject.from_findings(("duplicate-id", "port-clash", "mcp-name-clash", "preset-id"))
    claims = subject.reading.facts[Kind.CLAIM]
    packages = {p.name: p.package for p in plugins(subject.profile).values() if p.package and p.rows}
    packages.update((package.name, package) for package in subject.companions)
    others = [package for name, package in packages.items() if name != subject.package.name]
    for other in others if claims else ():
        for claim, there in reading.read(other).facts[Kind.CLAIM].items():
            if claim in claims:
                text = f"{other.name} claims the {claim} too, at {there}"
                found.append(Evidence(Verdict.NOT_MET, text, claims[claim], f"Do without {other.name}.", stops=True))
    text = f"its rows, and {len(claims)} names or ports in its code, meet none of {len(others)} other plugins"
    yield from found or [Evidence(Verdict.MET, text)]
    for kind, at in subject.reading.facts[Kind.COMPUTED].items() if others else ():
        yield Evidence(Verdict.UNKNOWN, f"it computes the name of a {kind}", at, "'dshpm add --boot' shows a clash.")
    yield from subject.gaps()[:1] if others else ()
