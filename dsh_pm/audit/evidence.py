"""The nine checks of an audit: what a plugin does, whether it fits here, and where it comes from."""

from __future__ import annotations

import io
import json
import platform
import re
import sys
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from dsh_pm.audit import facts, reading
from dsh_pm.audit.check import Evidence, Subject, Verdict, from_findings
from dsh_pm.audit.facts import Kind
from dsh_pm.checks import loading
from dsh_pm.checks.code import browser
from dsh_pm.diagnostics import config_codes, general, plugin_codes
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Value, leaves, lookup, mapping
from dsh_pm.host.model import WEB_BUNDLE
from dsh_pm.language import _, term
from dsh_pm.profile import compose, presets
from dsh_pm.profile.compose import Composition
from dsh_pm.profile.model import bundle_layers
from dsh_pm.profile.package import INSTALL_SCRIPTS, Package, unmet_ranges
from dsh_pm.profile.plugins import plugins
from dsh_pm.sources import catalog
from dsh_pm.sources.registry import Releases, days_since
from dsh_pm.sources.spec import Git, Npm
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
_IDLE_DAYS = 365
_UNMAINTAINED_DAYS = 3 * 365
_WELL_KNOWN = re.split(
    r"\s+",
    """axios chalk cheerio chokidar commander cordis cross-env cross-spawn dayjs debug dotenv electron esbuild eslint
    execa express fs-extra inquirer jquery js-yaml jsonwebtoken lodash markdown-it minimatch minimist moment mongoose
    node-fetch nodemailer openai playwright prettier puppeteer react react-dom request rimraf schemastery semver sharp
    socket.io sqlite3 typescript underscore undici webpack yargs""",
)
_LOOKALIKES = {"args", "bargs", "dotenvx", "enquirer", "openapi", "preact", "reqwest", "server", "sqlite", "tslint"}
"""Established packages that happen to lie that close to another."""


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
    others = {companion.name for companion in subject.companions} - {subject.package.name}
    faults = from_findings([finding for finding in subject.findings if finding.plugin not in others], _FAULTS)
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

    clashes = from_findings(subject.findings, _CLASHES)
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


def _repository(address: Value) -> str | None:
    text = address if isinstance(address, str) else str(mapping(address).get("url", ""))
    match = re.search(r"(?:github\.com[/:]|^github:|^)([\w.-]+/[\w.-]+?)(?:\.git)?(?:[/#].*)?$", text)
    if match and ("github" in text or ":" not in text):
        return match[1].lower()
    return None


def provenance(subject: Subject) -> Iterator[Evidence]:
    at = subject.field("repository")
    declared = _repository(subject.package.fields.get("repository"))
    fetched = None
    if isinstance(subject.source, Git):
        fetched = _repository(subject.source.url)
    if fetched and declared and fetched != declared:
        text = _("it comes from {fetched}, but names {declared}").format(fetched=fetched, declared=declared)
        yield Evidence(Verdict.NOT_MET, text, at, _("It may be a fork."))
    repository = fetched or declared
    if repository:
        yield _index_entry(subject, repository, at)
        yield _activity(repository)
    else:
        hint = _("Ask its author where the source is.")
        yield Evidence(Verdict.UNKNOWN, _("it names no GitHub repository"), at, hint)
    if subject.is_installed:
        yield from _changes(subject)


def _index_entry(subject: Subject, repository: str, at: Place) -> Evidence:
    try:
        entries = catalog.load(timeout=10).entries
    except Refusal as refusal:
        text = _("the index could not be read: {cause}").format(cause=refusal)
        return Evidence(Verdict.UNKNOWN, text, None, refusal.findings[0].hint)
    by_name = [entry for entry in entries if entry.npm == subject.package.name]
    by_repository = [entry for entry in entries if _repository(entry.url) == repository]
    if by_name and set(by_name).isdisjoint(by_repository):
        text = _("the index has it at {url}, but it names {repository}")
        return Evidence(Verdict.NOT_MET, text.format(url=by_name[0].url, repository=repository), at)
    if not by_repository:
        text = _("{repository} is not in the index").format(repository=repository)
        return Evidence(Verdict.UNKNOWN, text, at, _("Look at the repository yourself."))
    if isinstance(subject.source, Npm) and not by_name:
        for entry in by_repository:
            if entry.npm:
                text = _("the index gives {name} as the npm package of {repository}")
                return Evidence(Verdict.NOT_MET, text.format(name=entry.npm, repository=repository), at)
        text = _("the index lists {repository} without an npm package").format(repository=repository)
        return Evidence(Verdict.UNKNOWN, text, at, _("See whether the repository's README names this package."))
    if any(entry.archived for entry in by_repository):
        text = _("the index marks {repository} as archived").format(repository=repository)
        return Evidence(Verdict.NOT_MET, text, at)
    text = _("the package and the index agree on {repository}").format(repository=repository)
    return Evidence(Verdict.MET, text, at)


def _activity(repository: str) -> Evidence:
    from dsh_pm.sources import download

    body = io.BytesIO()
    try:
        download.download(f"https://api.github.com/repos/{repository}", body, 1 << 20, timeout=10)
        fields = mapping(json.loads(body.getvalue()))
    except (Refusal, ValueError):
        fields = {}
    days = days_since(fields.get("pushed_at"))
    if days is None:
        hint = _("Open github.com/{repository}.").format(repository=repository)
        return Evidence(Verdict.UNKNOWN, _("GitHub did not say if it is archived or idle"), None, hint)
    if fields.get("archived"):
        return Evidence(Verdict.NOT_MET, _("{repository} is archived").format(repository=repository))
    verdict = Verdict.NOT_MET if days > _IDLE_DAYS else Verdict.MET
    return Evidence(verdict, _("its last push was {days} days ago").format(days=days))


def _changes(subject: Subject) -> Iterator[Evidence]:
    changed = reading.changed_files(subject.profile.layout, subject.package)
    command = subject.profile.layout.command("add", subject.package.name, "--force")
    if changed is None:
        text = _(
            "dshpm has no hashes of this version: it is linked, another tool installed it, or its version was edited"
        )
        yield Evidence(Verdict.UNKNOWN, text, None, _("'{command}' records them.").format(command=command))
        return
    if not changed:
        yield Evidence(Verdict.MET, _("no file has changed since it was installed"))
    for name, how in changed.items():
        text = _("{how} since it was installed").format(how=term(how))
        hint = _("'{command}' restores it.").format(command=command)
        yield Evidence(Verdict.NOT_MET, text, Place(name), hint, stops=how == "changed")


def dependencies(subject: Subject) -> Iterator[Evidence]:
    names = list(subject.package.dependencies)
    if not subject.is_installed:
        names = [name for name in names if not subject.profile.packages.installed(name)]
    folder = subject.resolver.project(subject.profile)
    evidence = []
    for of_dependency in process.side_by_side(lambda name: list(_dependency(subject, folder, name)), names):
        evidence += of_dependency
    if evidence:
        yield from evidence
    elif names:
        yield Evidence(Verdict.MET, _("{count} new, none deprecated, idle or misspelled").format(count=len(names)))
    else:
        yield Evidence(Verdict.MET, _("it adds none"))


def _dependency(subject: Subject, folder: Path, name: str) -> Iterator[Evidence]:
    section = "dependencies" if name in subject.package.names("dependencies") else "optionalDependencies"
    at = subject.field(section, name)
    wanted = str(mapping(subject.package.fields[section])[name])
    famous = near_miss(name)
    if famous:
        text = _("high risk: {name} looks like a typo of {famous}").format(name=name, famous=famous)
        yield Evidence(Verdict.NOT_MET, text, at, stops=True)
    if not ranges.is_range(wanted) and ":" in wanted:
        text = _("{name} comes from {source}, not from the registry").format(name=name, source=wanted)
        yield Evidence(Verdict.UNKNOWN, text, at, _("Audit that source too."))
        return
    try:
        releases = Releases.of(name, folder)
        latest = str(releases.latest.get("version", ""))
        fields = releases.manifest(next(iter(releases.up_to("", wanted)), latest))
    except Refusal:
        text = _("the registry did not answer for {name}").format(name=name)
        yield Evidence(Verdict.UNKNOWN, text, at, _("Run 'npm view {name}'.").format(name=name))
        return
    if fields.get("deprecated"):
        text = _("{name} is deprecated: {reason}").format(name=name, reason=fields["deprecated"])
        yield Evidence(Verdict.NOT_MET, text, at)
    days = releases.age_in_days(latest)
    if days and days > _UNMAINTAINED_DAYS:
        text = _("{name} has had no release for {years} years").format(name=name, years=days // 365)
        yield Evidence(Verdict.NOT_MET, text, at)


def near_miss(name: str) -> str | None:
    """Return the well-known name that is one added, dropped, changed or swapped letter away."""
    if name in _WELL_KNOWN or name in _LOOKALIKES:
        return None
    for famous in _WELL_KNOWN:
        cost = 0
        for edit, start, end, famous_start, famous_end in SequenceMatcher(None, name, famous).get_opcodes():
            if edit != "equal":
                cost += max(end - start, famous_end - famous_start)
        if cost == 1 or (cost == 2 and sorted(name) == sorted(famous)):
            return famous
    return None
