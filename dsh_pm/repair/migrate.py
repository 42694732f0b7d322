"""The steps of a migration, and what became of each plugin."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from dsh_pm.audit.fit import Fit, Verdict, known_hosts, of_candidate, of_installed
from dsh_pm.changes import activate, install, update
from dsh_pm.changes.builds import Consent
from dsh_pm.checks import rules
from dsh_pm.checks.config import rows
from dsh_pm.diagnostics import boot_codes, general, plugin_codes, source_codes
from dsh_pm.diagnostics.boot_codes import NOT_MEASURED
from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Refusal
from dsh_pm.formats import json_edit, ranges, yaml_render
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import mapping
from dsh_pm.host import find, releases
from dsh_pm.host.model import BASE_BUNDLE, Host
from dsh_pm.language import _
from dsh_pm.pnpm import run
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile import presets
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.repair import by_rules, fix, overrides
from dsh_pm.sources import registry
from dsh_pm.sources.resolver import MAX_TRIES, Candidate, Resolver
from dsh_pm.sources.spec import Git, Npm
from dsh_pm.system import context

PACKAGE = "@deepseek-ai/dsh"
_MAX_SHOWN = 6
_FOR_PLUGINS = ("overrides", "patchedDependencies", "packageExtensions", "pnpmfile")
# DSH's own ranges also admit later releases of its libraries, with which an older DSH does not start.
_SETTINGS = {"nodeLinker": "hoisted", "autoInstallPeers": True, "resolutionMode": "time-based"}

OFF_FOR_FAULT = boot_codes.PLUGIN_OFF.variant(
    "{plugin} is switched off, since no version of it was found that loads on {host}",
    "Once a version loads on that DSH: '{update}', then '{enable}'.",
)
OFF_FOR_RANGE = boot_codes.PLUGIN_OFF.variant(
    "{plugin} is switched off, since its declared range excludes {host}; no fault was found in its code",
    "To keep it on, migrate with --accept-risk. If this change is already made, undo it first.",
)
CANNOT_MIGRATE = Diagnostic(
    "cannot-migrate",
    ERROR,
    message="the profile cannot be made to work on {host}, because of the errors above",
    hint="Fix those, and migrate again, or stay with your DSH.",
    explanation="`migrate` changes nothing unless the result has no error. Either a fault remains that switching "
    "things off does not fix, or another version of a plugin could not be looked up.",
)
APP_MISSING = CANNOT_MIGRATE.variant(
    "this profile runs the app {subject}, which {host} does not have", "Use a DSH that has it, such as {other}."
)
LOOK_UP_FAILED = CANNOT_MIGRATE.variant(
    "{plugin} does not load on {host}, and its other versions could not be looked up",
    "Try again. To go on without it, run '{command}' first. 'dshpm rescue' needs no network.",
)
_INSTALL_IT = "Install it in another way, and give --dsh PATH."
NOT_IN_REGISTRY = NOT_MEASURED.variant(
    "your registry has no version {version} of {package}; its newest are {versions}",
    "Check the version. If it is only on PyPI or in the Desktop app, install it, and give --dsh PATH.",
)
NOT_INSTALLABLE = NOT_MEASURED.variant("pnpm could not install DSH {version}: {cause}", _INSTALL_IT)
NO_NODE = NOT_MEASURED.variant("DSH {version} from npm needs Node, and there is no node on PATH", _INSTALL_IT)
DOES_NOT_RUN = NOT_MEASURED.variant("DSH {version} was fetched, but could not be measured: {cause}", _INSTALL_IT)


class PluginFields(TypedDict):
    name: str
    outcome: Literal["kept", "updated", "disabled"]
    version: str | None
    reason: str
    previous: str | None
    """The version before the change."""
    verdict: str
    """Whether `version` loads on that DSH."""
    range_only: bool
    """Only its declared range kept the previous version out."""
    as_before: bool
    """It stays on and loads, and there is no more to say."""


class Migration(NamedTuple):
    profile: Profile
    plugins: list[PluginFields]


def migrate(profile: Profile, resolver: Resolver, consent: Consent, accept_risk: bool) -> Migration:
    """Make the profile work on `profile.host`, or refuse if the rules still find an error in the result."""
    start = fix.readable(profile).require_rows()
    rows.import_schemas(start, rows.overridden(start))
    _require_app(start)
    choices = _choose(start, resolver, accept_risk)
    after = fix.repair(_apply(start, choices, consent, accept_risk), resolver, consent).profile
    if profile.host.is_recorded:
        after = overrides.settle(after)
    # Where another version's table stands in, an error is only a guess.
    if profile.host.is_recorded or profile.host.command:
        after = by_rules.settle(by_rules.without_broken_rows(after))
        errors = rules.errors(after)
        if errors:
            raise Refusal(*errors, CANNOT_MIGRATE(host=profile.host))
    outcomes = []
    for name, plugin in plugins(start).items():
        # To a DSH that reads presets from folders, the module of a preset's row looks like a missing plugin.
        if name != presets.MODULE:
            outcomes.append(_outcome(after, plugin, choices.get(name)))
    return Migration(after.noting(*after.switched_off.values()), outcomes)


def _require_app(profile: Profile) -> None:
    """Without its app a profile would start, and be of no use."""
    for other in known_hosts():
        for bundles in other.templates.values():
            app = plugins(profile).get(bundles[-1])
            if app and not (app.package or app.is_in_box or app.spec):
                raise APP_MISSING.refusal(host=profile.host, subject=app.name, other=other)


def _outcome(after: Profile, old: Plugin, choice: Choice | None) -> PluginFields:
    new = plugins(after).get(old.name)
    was_on = activate.is_running(old)
    is_on = new and activate.is_running(new)
    fit = None
    if new and choice and not choice.other and (choice.fit.verdict is Verdict.LOADS or not is_on):
        fit = choice.fit
    elif new and new.package:
        # The change may have settled what was in doubt, such as a service of another plugin.
        will_build = bool(choice and choice.other and choice.other.builds)
        fit = of_installed(after, new.package, will_build)
    verdict = Verdict.FAILS
    if fit and (is_on or not was_on):
        verdict = fit.verdict
    elif is_on:
        verdict = Verdict.LOADS

    outcome: Literal["kept", "updated", "disabled"]
    if was_on and not is_on:
        outcome, reason = "disabled", _why_off(after, old, choice)
    elif choice and choice.other:
        outcome, reason = "updated", _why_moved(choice.fit, choice.other.package.version)
    else:
        outcome, reason = "kept", _why_kept(fit, choice, was_on, after.layout.command("enable", old.name))
    is_as_before = outcome == "kept" and not reason
    if is_as_before:
        reason = _("it loads")
    return {
        "name": old.name,
        "outcome": outcome,
        "version": (new or old).version,
        "reason": replace_in_text(reason),
        "previous": old.version,
        "verdict": verdict,
        "range_only": bool(choice and choice.fit.is_range_only),
        "as_before": is_as_before,
    }


def _why_off(after: Profile, old: Plugin, choice: Choice | None) -> str:
    if choice and choice.fit.verdict is Verdict.FAILS and not choice.other:
        return choice.fit.reason
    if old.name in after.switched_off:
        return after.switched_off[old.name].cause
    return _("it is not installed, and does not come with {host}").format(host=after.host)


def _why_moved(old: Fit, version: str | None) -> str:
    text = _("{version} does not load: {cause}")
    if is_older(version, old.package.version):
        text = _("an older version, since {version} does not load: {cause}")
    return text.format(version=old.package.version, cause=old.reason)


def _why_kept(fit: Fit | None, choice: Choice | None, was_on: bool, enable: str) -> str:
    if not was_on:
        if fit and fit.verdict is Verdict.LOADS:
            return _("it is off, and would load: {command}").format(command=enable)
        if fit:
            return _("it is off; {cause}").format(cause=fit.reason)
        return _("it is off")
    if choice and choice.fit.is_range_only:
        return _("exempted at your own risk: {cause}").format(cause=choice.fit.reason)
    if fit and fit.verdict is Verdict.UNKNOWN:
        return _("it may load: {cause}").format(cause=fit.reason)
    return fit.reason if fit else ""


class Choice(NamedTuple):
    fit: Fit
    """Of the installed version."""
    other: Candidate | None = None
    """The version to take instead."""


def _choose(profile: Profile, resolver: Resolver, accept_risk: bool) -> dict[str, Choice]:
    """Choose a version for each installed plugin. One that is off is judged, and never looked up."""
    choices = {}
    for name, plugin in plugins(profile).items():
        if not plugin.package:
            continue
        fit = of_installed(profile, plugin.package)
        other = None
        if fit.verdict is Verdict.FAILS and activate.is_running(plugin):
            other = _other_version(profile, plugin, resolver)
        # Who accepts the risk would rather keep the installed version than go back to an older one.
        if other and accept_risk and fit.is_range_only and is_older(other.package.version, plugin.version):
            other = None
        choices[name] = Choice(fit, other)
    return choices


def _apply(profile: Profile, choices: dict[str, Choice], consent: Consent, accept_risk: bool) -> Profile:
    others = []
    failing = []
    for name, choice in choices.items():
        if choice.other:
            others.append(choice.other)
        elif choice.fit.verdict is Verdict.FAILS and activate.is_running(plugins(profile)[name]):
            failing.append(choice.fit)
    profile = update.move(profile, others, consent)
    for fit in failing:
        if fit.is_range_only and accept_risk:
            profile = install.accept_range(profile, fit.package.name)
        # A second copy of one of DSH's packages can be taken out, and the plugin stay.
        elif fit.is_refused or not all(map(plugin_codes.HOST_COPY.matches, fit.faults)):
            profile = _switched_off(profile, fit)
    return profile


def is_older(version: str | None, than: str | None) -> bool:
    return ranges.satisfies(version or "", f"<{than}", prereleases=True)


def _switched_off(profile: Profile, fit: Fit) -> Profile:
    name = fit.package.name
    wording = OFF_FOR_RANGE if fit.is_range_only else OFF_FOR_FAULT
    note = wording(
        plugin=name,
        host=profile.host,
        at=fit.faults[0].at if fit.faults else None,
        update=profile.layout.command("update", name, "--latest"),
        enable=profile.layout.command("enable", name),
    )
    return activate.disable(profile, name).noting(note)


def _other_version(profile: Profile, plugin: Plugin, resolver: Resolver) -> Candidate | None:
    """A look-up that fails proves nothing, so it stops the change and costs no plugin."""
    try:
        for candidate in _candidates(profile, plugin, resolver):
            is_same_plugin = candidate.package.name == plugin.name
            if is_same_plugin and of_candidate(profile, candidate).verdict is not Verdict.FAILS:
                return candidate
    except Refusal as refusal:
        no_such_version = (general.NOT_FOUND.code, source_codes.NO_SUCH_VERSION.code, source_codes.TOO_NEW.code)
        if refusal.findings[0].code not in no_such_version:
            command = profile.layout.command("disable", plugin.name)
            stop = LOOK_UP_FAILED(plugin=plugin.name, host=profile.host, command=command)
            raise Refusal(*refusal.findings, stop) from None
    return None


def _candidates(profile: Profile, plugin: Plugin, resolver: Resolver) -> Iterator[Candidate]:
    """Yield other versions, newest first. Of a repository there is one: what `update --latest` would take."""
    match install.recorded_source(profile, plugin.name):
        case Npm():
            yield from _from_registry(profile, plugin.name, resolver)
        case Git():
            (status,) = update.look_up(profile, [plugin], resolver, latest=True)
            if status.failure:
                raise Refusal(status.failure)
            yield from resolver.resolve(profile, [status.target] if status.target else [])


def _from_registry(profile: Profile, name: str, resolver: Resolver) -> Iterator[Candidate]:
    """The resolver passes over faulty code. A version may still fail for its patch file or its dependencies."""
    origin = install.origin_source(profile, name)
    wanted = None
    if isinstance(origin, Npm) and not ranges.is_range(origin.wanted or "*"):
        wanted = origin.wanted
    for _round in range(MAX_TRIES):
        candidate = resolver.newest_that_loads(profile, name, wanted)
        if not candidate:
            return
        version = candidate.package.version or ""
        spec = ranges.moved_to(profile.manifest.specs[name], version)
        pinned = replace(candidate.install, is_pinned=spec != version)
        yield replace(candidate, spec=spec, install=pinned, origin=profile.origin(name), notes=())
        wanted = f"<{version}"


def measured(version: str, folder: Path) -> Host:
    """Fetch a DSH that is not installed, and measure it. Its table stays in the cache, and its files do not.

    `folder` is a scratch project with the user's registry. If a part stays unknown, the host runs from there.
    """
    known = registry.Releases.of(PACKAGE, folder).newest_first()
    if version not in known:
        raise NOT_IN_REGISTRY.refusal(version=version, package=PACKAGE, versions=", ".join(known[:_MAX_SHOWN]))
    node = context.which("node")
    if not node:
        raise NO_NODE.refusal(version=version)
    entry = _install(version, folder)
    try:
        host = find.installed((node, str(entry)))
    except Refusal as refusal:
        raise DOES_NOT_RUN.refusal(version=version, cause=refusal.findings[0].message) from None
    if host.version != version:
        raise DOES_NOT_RUN.refusal(version=version, cause=_("it calls itself {host}").format(host=host))
    if not host.is_recorded:
        raise DOES_NOT_RUN.refusal(version=version, cause=next(iter(host.unknown_parts.values()), ""))
    base = Package.at(folder / "node_modules" / BASE_BUNDLE, BASE_BUNDLE)
    if base and base.version != version:
        context.announce(_("From this registry, {host} is installed with {package}.").format(host=host, package=base))
    return Host(version) if releases.of_version(version) else host


def _install(version: str, folder: Path) -> Path:
    """Return the file that starts it."""
    workspace = folder / "pnpm-workspace.yaml"
    own = dict(mapping(YamlFile.read(workspace).value))
    for key in _FOR_PLUGINS:
        own.pop(key, None)
    workspace.write_bytes(yaml_render.dump({**own, **_SETTINGS}).encode())
    (folder / "package.json").write_bytes(json_edit.dump({"private": True, "dependencies": {PACKAGE: version}}))
    try:
        with context.step(_("Fetching DSH {version}").format(version=version)):
            run.install(folder)
    except Failure as failure:
        raise NOT_INSTALLABLE.refusal(version=version, cause=failure.summary) from None
    package = Package(PACKAGE, folder / "node_modules" / PACKAGE)
    declared = package.fields.get("bin")
    if isinstance(declared, dict):
        declared = declared.get("dsh")
    entry = package.inside(declared) if isinstance(declared, str) else None
    if not (entry and entry.is_file()):
        raise DOES_NOT_RUN.refusal(version=version, cause=_("its package has no command 'dsh'"))
    return entry
