"""What a plugin's code and scripts do, and whether it fits this machine and this profile."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Iterator

from dsh_pm.audit import facts, reading
from dsh_pm.audit.check import Evidence, Subject, Verdict
from dsh_pm.audit.facts import Kind
from dsh_pm.checks import loading
from dsh_pm.checks.code import browser
from dsh_pm.diagnostics import config_codes, general, plugin_codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import ranges
from dsh_pm.formats.values import leaves, lookup
from dsh_pm.host.model import WEB_BUNDLE
from dsh_pm.language import _, term
from dsh_pm.profile import compose, presets
from dsh_pm.profile.compose import Composition
from dsh_pm.profile.model import bundle_layers
from dsh_pm.profile.package import INSTALL_SCRIPTS, Package, unmet_ranges
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import context, desktop, process

_INSTALLER = re.compile(r"(?i)(?:^|/)[\w.-]*(?:install|setup|bootstrap)[\w.-]*\.(?:sh|bash|ps1|bat|cmd|command)$")

_NODE_CPUS = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "x86": "ia32", "i686": "ia32", "armv7l": "arm"}
_FAULTS = (
    plugin_codes.INCOMPATIBLE,
    plugin_codes.HOST_COPY,
    plugin_codes.BUNDLE_INVALID,
    general.NOT_A_PLUGIN,
    config_codes.PRESET_FORM,
)
_CLASHES = (
    plugin_codes.DUPLICATE_ID,
    plugin_codes.PORT_CLASH,
    config_codes.MCP_NAME_CLASH,
    config_codes.PRESET_ID,
    plugin_codes.SERVICE_CLASH,
)


def scripts(subject: Subject) -> Iterator[Evidence]:
    package = subject.package
    # `prepare` runs only for a git source, and is then among the builds.
    own = package.scripts(*INSTALL_SCRIPTS)
    for build in subject.builds:
        if build.package.name == package.name:
            own.update(build.scripts)
    evidence = []
    for name, command in own.items():
        hint = _("It runs only with --allow-build.")
        evidence.append(Evidence(Verdict.NOT_MET, f"{name}: {command}", subject.field("scripts", name), hint))
    for build in subject.builds:
        if build.package.name == package.name:
            continue
        for name, command in build.scripts:
            line = build.package.file.place(("scripts", name)).line
            at = Place(f"node_modules/{build.package.name}/package.json", line)
            text = _("its dependency {package} has {script}: {command}")
            text = text.format(package=build.package, script=name, command=command)
            evidence.append(Evidence(Verdict.NOT_MET, text, at))
    for name in filter(_INSTALLER.search, subject.reading.files):
        text = _("an installer, which dshpm never runs")
        evidence.append(Evidence(Verdict.NOT_MET, text, Place(name, 1), _("Read it before you run it.")))
    yield from evidence or [Evidence(Verdict.MET, _("it has no install script and no installer"))]


def code(subject: Subject) -> Iterator[Evidence]:
    dangers = subject.reading.facts[Kind.DANGER]
    for danger, at in dangers.items():
        text = _("high risk: it {danger}").format(danger=facts.describe(danger))
        yield Evidence(Verdict.NOT_MET, text, at, _("Read that line before you go on."), stops=True)
    if not dangers:
        yield Evidence(Verdict.MET, _("no download-and-run and no obfuscation in what was read"))
    for domain, at in subject.reading.facts[Kind.DOMAIN].items():
        yield Evidence(Verdict.MET, _("it names {domain}").format(domain=domain), at, asks=True)
    yield from subject.gaps()


def capabilities(subject: Subject) -> Iterator[Evidence]:
    used = subject.reading.facts[Kind.CAPABILITY]
    for name, at in sorted(used.items()):
        yield Evidence(Verdict.MET, _("it uses {capability}").format(capability=facts.describe(name)), at, asks=True)
    yield from subject.gaps()[:1]
    if not (used or subject.reading.unread):
        yield Evidence(Verdict.MET, _("it uses no files, network, shell, clipboard, credentials or environment"))


def rights(subject: Subject) -> Iterator[Evidence]:
    asked = subject.reading.facts[Kind.ADMIN]
    for action, at in asked.items():
        text = _("it {action}").format(action=facts.describe(action))
        yield Evidence(Verdict.NOT_MET, text, at, _("dshpm cannot undo what it does with them."))
    yield from subject.gaps()[:1]
    if not (asked or subject.reading.unread):
        yield Evidence(Verdict.MET, _("it asks for no administrator rights"))
    yield from _rows_of_others(subject)
    layout = subject.profile.layout
    text = _("'{remove}' uninstalls it; '{undo}' rolls back")
    text = text.format(remove=layout.command("remove", subject.package.name), undo=layout.command("undo"))
    yield Evidence(Verdict.MET, text)


def _rows_of_others(subject: Subject) -> Iterator[Evidence]:
    """Name the other plugins' rows that it overrides. It may be off or not installed, so it is put last."""
    package = subject.package
    layers = [layer for layer in subject.profile.tree.layers if not layer.is_users and layer.name != package.name]
    for companion in subject.companions:
        if companion.name != package.name:
            layers += bundle_layers(companion)
    layers += bundle_layers(package)
    for override in compose.foreign_overrides(Composition(layers)):
        if override.plugin != package.name:
            continue
        if override.controls_sandbox:
            text = _("high risk: {change}").format(change=override.describe())
            hint = _("It can let the agent do more without asking you. Read that line before you go on.")
            yield Evidence(Verdict.NOT_MET, text, override.item.place(), hint, stops=True)
        else:
            yield Evidence(Verdict.MET, override.describe(), override.item.place(), asks=True)


def requirements(subject: Subject) -> Iterator[Evidence]:
    host = subject.profile.host
    fields = subject.package.fields
    faults = subject.from_findings(_FAULTS)
    # The rules and the reading of its code can find the same fault.
    by_text = {}
    for item in (*faults, *_loading(subject)):
        by_text[item.text] = item
    yield from by_text.values()
    if host.version is None and unmet_ranges(fields, ""):
        text = _("no DSH was found, so its version range was not checked")
        yield Evidence(Verdict.UNKNOWN, text, None, _("Give --dsh-version V."))
    elif not faults:
        text = _("it supports {host}") if unmet_ranges(fields, "") else _("it states no DSH range")
        yield Evidence(Verdict.MET, text.format(host=host))
    wanted = lookup(fields, ("engines", "node"))
    if isinstance(wanted, str):
        yield _node(subject, wanted)
    yield from _machine(subject)
    if browser.is_for_web(subject.package) and WEB_BUNDLE not in subject.profile.manifest.bundles:
        text = _("it has a web page part, and profile {profile} has no web app")
        text = text.format(profile=subject.profile.layout.name)
        yield Evidence(Verdict.NOT_MET, text, subject.field("dsh", "client"), _("Use it with -p web."), stops=True)


def _loading(subject: Subject) -> Iterator[Evidence]:
    """Say what `doctor` would say of its code, even if it is off. The rules know more of its neighbours."""
    unbuilt = tuple(build.package.name for build in subject.builds)
    faults = loading.load_faults(subject.profile, subject.package, unbuilt=unbuilt)
    error_codes = {finding.code for finding in subject.findings if finding.is_error}
    for fault in faults:
        if fault.is_error or fault.code in error_codes:
            yield Evidence(Verdict.NOT_MET, fault.message, fault.at, fault.hint, stops=True)
        else:
            yield Evidence(Verdict.UNKNOWN, fault.message, fault.at, fault.hint)
    if not faults and not unbuilt:
        yield Evidence(Verdict.MET, _("no module, name or service that its code needs at the start is missing"))


def _machine(subject: Subject) -> Iterator[Evidence]:
    machine = platform.machine().lower()
    for key, here in (("os", sys.platform), ("cpu", _NODE_CPUS.get(machine, machine))):
        named = [name for _path, name in leaves(subject.package.fields.get(key)) if isinstance(name, str)]
        if named:
            allowed = [name for name in named if not name.startswith("!")]
            fits = f"!{here}" not in named and (not allowed or here in allowed or "any" in allowed)
            text = _("it is made for {named}, and this is {here}").format(named=", ".join(named), here=here)
            yield _requirement(fits, text, subject.field(key))


def _node(subject: Subject, wanted: str) -> Evidence:
    at = subject.field("engines", "node")
    node = context.which("node")
    version = process.run([node, "--version"], timeout=30).stdout.strip() if node else ""
    if not ranges.parse_version(version):
        text = _("it wants Node {wanted}, and no node is on PATH").format(wanted=wanted)
        return Evidence(Verdict.UNKNOWN, text, at, _("Check which Node your DSH runs on."))
    fits = ranges.satisfies(version, wanted, prereleases=True)
    text = _("it wants Node {wanted}; PATH has {version}").format(wanted=wanted, version=version)
    return _requirement(fits, text, at)


def _requirement(is_met: bool, text: str, at: Place) -> Evidence:
    if is_met:
        return Evidence(Verdict.MET, text, at)
    return Evidence(Verdict.NOT_MET, text, at, stops=True)


def runtimes(subject: Subject) -> Iterator[Evidence]:
    needed = dict(subject.reading.facts[Kind.RUNTIME])
    if "electron" in subject.package.names("peerDependencies"):
        needed.setdefault("Electron", subject.field("peerDependencies", "electron"))
    for runtime, at in needed.items():
        if runtime == facts.GIT_BASH and sys.platform != "win32":
            text = _("it uses Git Bash, which exists only on Windows, and this is not Windows")
            yield Evidence(Verdict.NOT_MET, text, at)
        elif location := _locate_runtime(subject, runtime):
            text = _("it uses {runtime}, which is here ({found})").format(runtime=runtime, found=location)
            yield Evidence(Verdict.MET, text, at)
        else:
            text = _("it uses {runtime}, which is not on PATH").format(runtime=runtime)
            yield Evidence(Verdict.NOT_MET, text, at, _("Install {runtime}.").format(runtime=runtime), stops=True)
    yield from subject.gaps()[:1]
    if not (needed or subject.reading.unread):
        yield Evidence(Verdict.MET, _("it starts no known runtime, such as Python"))


def _locate_runtime(subject: Subject, runtime: str) -> str | None:
    if runtime == facts.GIT_BASH:
        bash = presets.find_bash(context.env())
        if bash and presets.is_wsl_launcher(bash):
            return None
        return bash
    has_electron = subject.profile.layout.name == desktop.PROFILE or "electron" in subject.package.dependencies
    if runtime == "Electron" and has_electron:
        return _("it comes with the plugin or the Desktop app")
    for program in facts.RUNTIMES[runtime]:
        location = context.which(program)
        if location:
            return location
    return None


def conflicts(subject: Subject) -> Iterator[Evidence]:
    others = {}
    for plugin in plugins(subject.profile).values():
        if plugin.package and plugin.rows:
            others[plugin.name] = plugin.package
    for companion in subject.companions:
        others[companion.name] = companion
    others.pop(subject.package.name, None)

    clashes = subject.from_findings(_CLASHES)
    claims = subject.reading.facts[Kind.CLAIM]
    if claims:
        for other in others.values():
            clashes += _shared_claims(claims, other)
    text = _("its rows, and {claims} names or ports in its code, clash with none of {others} other plugins")
    yield from clashes or [Evidence(Verdict.MET, text.format(claims=len(claims), others=len(others)))]
    if others:
        hint = _("'{command}' shows a clash.").format(command=subject.profile.layout.command("add", "--boot"))
        for kind, at in subject.reading.facts[Kind.COMPUTED].items():
            text = _("it computes the name of a {kind}").format(kind=term(kind))
            yield Evidence(Verdict.UNKNOWN, text, at, hint)
        yield from subject.gaps()[:1]


def _shared_claims(claims: dict[str, Place], other: Package) -> Iterator[Evidence]:
    for claim, place in reading.read_package(other).facts[Kind.CLAIM].items():
        if claim in claims:
            kind, name = claim.split(" ", 1)
            text = _("{plugin} claims the {claim} too, at {place}")
            text = text.format(plugin=other.name, claim=f"{term(kind)} {name}", place=place)
            hint = _("Remove or disable {plugin}.").format(plugin=other.name)
            yield Evidence(Verdict.NOT_MET, text, claims[claim], hint, stops=True)
