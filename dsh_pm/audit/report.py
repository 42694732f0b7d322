"""The audit of a source or an installed plugin."""

from __future__ import annotations

from dataclasses import dataclass

from dsh_pm.audit import evidence, facts, reading
from dsh_pm.audit.check import Check, Subject
from dsh_pm.changes import activate, install, plan
from dsh_pm.changes.builds import Consent
from dsh_pm.changes.plan import Plan
from dsh_pm.checks import rules
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.diagnostics.plugin_codes import stopper
from dsh_pm.language import _
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.sources.resolver import Candidate, Resolver
from dsh_pm.sources.spec import Source

REQUIREMENTS = stopper(
    "requirements", "The plugin needs another DSH, Node, system or profile, or its rows would not load."
)
RUNTIMES = stopper("runtimes", "The plugin starts a program that is not on PATH, such as Python. Install it.")
CONFLICTS = stopper("conflicts", "The plugin uses a row id, a port or a name that another plugin uses. Keep one.")
PROVENANCE = stopper(
    "provenance", "A file of the plugin has changed since it was installed. `dshpm add NAME --force` restores it."
)
CODE = stopper("code", "The plugin downloads code and runs it, or hides its code. Read that line before you go on.")
DEPENDENCIES = stopper(
    "dependencies", "The name of a dependency differs by one letter from a well-known one. Check that it is real."
)
RIGHTS = stopper(
    "rights",
    "The plugin changes a row that controls DSH's sandbox or approvals. Read that line before you go on.",
)
_CHECKS = {
    "requirements": (evidence.requirements, REQUIREMENTS),
    "runtimes": (evidence.runtimes, RUNTIMES),
    "conflicts": (evidence.conflicts, CONFLICTS),
    "provenance": (evidence.provenance, PROVENANCE),
    "scripts": (evidence.scripts, None),
    "code": (evidence.code, CODE),
    "dependencies": (evidence.dependencies, DEPENDENCIES),
    "capabilities": (evidence.capabilities, None),
    "rights": (evidence.rights, RIGHTS),
}
"""Each check, with the code of its evidence that stops an install."""
CAPABILITY_GAINED = Diagnostic(
    "capability-gained",
    WARNING,
    message="{new} gains what {old} did not have: {gained}",
    hint="'dshpm audit {plugin}' shows more.",
    explanation="The new version can do something that the old one could not. Run `dshpm audit` on it.",
)


@dataclass(frozen=True)
class Audit:
    package: Package
    checks: list[Check]

    def blockers(self) -> list[Finding]:
        name = self.package.name
        findings = []
        for check in self.checks:
            _run_check, blocker = _CHECKS[check.id]
            for item in check.evidence:
                if blocker and item.stops:
                    text = item.text if name in item.text else f"{self.package}: {item.text}"
                    findings.append(blocker(text=text, advice=item.hint, at=item.at, plugin=name))
        return findings


def disclaimer() -> str:
    return _("This is a static reading of the plugin's own files, and no guarantee.")


def _run(subject: Subject) -> Audit:
    return Audit(subject.package, [Check(name, tuple(run(subject))) for name, (run, _blocker) in _CHECKS.items()])


def of_installed(profile: Profile, plugin: Plugin, package: Package, resolver: Resolver) -> Audit:
    findings = tuple(finding for finding in rules.check(profile) if finding.plugin == plugin.name)
    source = install.recorded_source(profile, plugin.name)
    return _run(Subject(profile, package, source, resolver, findings, is_installed=True))


def of_candidate(profile: Profile, candidate: Candidate, source: Source | None, resolver: Resolver) -> Audit:
    package = candidate.package
    try:
        installed = install.put(profile, [candidate], Consent(ask=lambda *_: False))
        loaded = activate.ensure_loaded(installed, [package.name])
        known = (finding.key for finding in rules.check(profile))
        findings = tuple(plan.new_findings(rules.check(loaded), known))
    except Refusal as refusal:
        findings = refusal.findings
    return _run(Subject(profile, package, source, resolver, findings, candidate.builds))


def of_plan(made: Plan, resolver: Resolver) -> list[Audit]:
    """Audit each package that the plan installs, or finds installed. The plan has passed the rules already."""
    candidates = {}
    for candidate in resolver.candidates():
        if candidate.package.name in made.after.installs:
            candidates[candidate.package.name] = candidate
    companions = tuple(candidate.package for candidate in candidates.values())
    audits = []
    for name, candidate in candidates.items():
        source = install.recorded_source(made.after, name)
        subject = Subject(made.before, candidate.package, source, resolver, made.findings, candidate.builds, companions)
        audits.append(_run(subject))
    for plugin in plugins(made.after).values():
        if plugin.name in made.already_installed and plugin.package:
            audits.append(of_installed(made.after, plugin, plugin.package, resolver))
    return audits


def gains(made: Plan) -> list[Finding]:
    """Warn of what an updated package can do that its old version could not."""
    findings = []
    for name, planned in made.after.installs.items():
        old = made.before.packages.installed(name)
        if not old or not planned or not planned.package:
            continue
        new = planned.package
        for capability, at in reading.gained_capabilities(made.before.layout, old, new).items():
            place = Place(f"{name}/{at.file}", at.line)
            gained = facts.describe(capability)
            findings.append(CAPABILITY_GAINED(new=new, old=old, gained=gained, at=place, plugin=name))
    return findings
