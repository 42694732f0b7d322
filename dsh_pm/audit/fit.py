"""Whether one package loads on one DSH, and why not. None of its code runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import TypedDict

from dsh_pm.changes import activate, add_presets, plan
from dsh_pm.checks import loading, rules
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import Finding, Refusal, Severity
from dsh_pm.formats import json_edit
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.host import releases
from dsh_pm.host.model import Host
from dsh_pm.language import _
from dsh_pm.profile.layout import EMPTY_PATCH, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, unmet_ranges
from dsh_pm.sources.resolver import Candidate


class Verdict(StrEnum):
    LOADS = "loads"
    FAILS = "fails"
    UNKNOWN = "unknown"


class FitFields(TypedDict):
    dsh: str | None
    verdict: str
    reason: str


@dataclass(frozen=True)
class Fit:
    package: Package
    host: Host
    faults: tuple[Finding, ...]
    """Why it would not load, whatever its version range says."""
    doubts: tuple[Finding, ...]
    """What reading cannot settle."""
    remarks: tuple[Finding, ...]
    """Warnings that do not keep it from loading."""
    is_refused: bool
    """This DSH skips it for its version range."""

    @property
    def unmet_ranges(self) -> Mapping[str, object]:
        """The declared ranges that exclude this DSH, by their field."""
        return unmet_ranges(self.package.fields, self.host.version or "")

    @property
    def is_in_range(self) -> bool:
        return not self.unmet_ranges

    @property
    def is_range_only(self) -> bool:
        """Its range keeps it out, and no fault was found in it."""
        return self.is_refused and not self.faults

    @property
    def verdict(self) -> Verdict:
        if self.faults or self.is_refused:
            return Verdict.FAILS
        # The author may know of a need that reading cannot see, such as a method that a later DSH added.
        if self.doubts or not self.host.is_recorded or (self.host.version and self.unmet_ranges):
            return Verdict.UNKNOWN
        return Verdict.LOADS

    @property
    def reason(self) -> str:
        if self.faults:
            return self.faults[0].message
        unmet = self.unmet_ranges
        field = next(iter(unmet), "")
        if self.is_refused and self.doubts:
            text = _("its declared range keeps it out ({field} '{wanted}'), and no certain fault was found in its code")
        elif self.is_refused:
            text = _("only its declared range keeps it out ({field} '{wanted}')")
        elif self.doubts:
            return self.doubts[0].message
        elif not self.host.is_recorded:
            text = _("dshpm has no record of this DSH, so only the declared range was checked")
        elif field and self.host.version:
            text = _("its declared range excludes this DSH ({field} '{wanted}'), so only a start can tell")
        else:
            text = ""
        return text.format(field=field, wanted=unmet.get(field, ""))

    def fields(self) -> FitFields:
        return {"dsh": self.host.version, "verdict": self.verdict.value, "reason": replace_in_text(self.reason)}


def known_hosts(also: Host | None = None) -> list[Host]:
    """Return the hosts, oldest first. `also` replaces its version's table, since it may be another build."""
    hosts = {version: Host(version) for version in releases.versions()}
    if also and also.version:
        hosts[also.version] = also
    return [hosts[version] for version in releases.oldest_first(set(hosts))]


def in_new_profile(scratch: Path, host: Host, candidate: Candidate) -> Fit:
    """Judge the candidate as the only plugin of a new web profile, with the presets that it ships."""
    empty = Profile.open(Layout(scratch, "web"), host)
    profile = _with_candidate(empty, candidate)
    name = candidate.package.name
    try:
        loaded = activate.ensure_loaded(profile, [name])
        with_plugin, left_out = add_presets.try_from_package(loaded, name, add_presets.IfPresent.KEEP)
    except Refusal as refusal:
        return Fit(candidate.package, host, refusal.findings, (), (), profile.is_refused_by_host(candidate.package))
    others = _added_findings(empty, with_plugin, candidate.package)
    others += filter(add_presets.is_fault, left_out)
    return _judge(with_plugin, candidate.package, others, bool(candidate.builds))


def of_candidate(profile: Profile, candidate: Candidate) -> Fit:
    """Judge the candidate in place of the version that the profile has."""
    return of_installed(_with_candidate(profile, candidate), candidate.package, bool(candidate.builds))


def of_installed(profile: Profile, package: Package, will_build: bool = False) -> Fit:
    """Judge the package by its own faults, and not those of the user's rows or of a clash with another."""
    bare = profile.with_manifest(profile.manifest.with_bundles(list(profile.in_box)))
    bare = bare.write(profile.layout.patch, EMPTY_PATCH).write(profile.layout.home_patch, None)
    findings = _added_findings(bare, _with_listed(bare, package), package)
    if any(finding.is_error for finding in findings):
        # The user may have switched the faulty row off, or overridden the faulty value.
        really = _with_listed(profile, package)
        keys = {(finding.code, finding.subject) for finding in rules.check(_exempting(really, package))}
        findings = [finding for finding in findings if (finding.code, finding.subject) in keys]
    return _judge(profile, package, findings, will_build)


def _with_listed(profile: Profile, package: Package) -> Profile:
    if package.is_bundle:
        return activate.list_bundles(profile, [package.name])
    return profile


def _with_candidate(profile: Profile, candidate: Candidate) -> Profile:
    name = candidate.package.name
    profile = profile.with_manifest(profile.manifest.depend(name, candidate.spec))
    return profile.with_installs({name: candidate.install})


def _exempting(profile: Profile, package: Package) -> Profile:
    """Exempt the package from the range check. DSH would not even read a package that its range keeps out."""
    exempted = {**profile.exemptions.fields, f"{package.name}@{package.version}": [profile.host.version]}
    return profile.write(profile.layout.compatibility, json_edit.dump(exempted))


def _added_findings(without: Profile, with_it: Profile, package: Package) -> list[Finding]:
    """Return what the rules say of the package's patch file, dependencies and presets."""
    with_it = _exempting(with_it, package)
    known = (finding.key for finding in rules.check(without) if finding.plugin != package.name)
    blocking = rules.blocking(with_it)
    findings = []
    for finding in plan.new_findings(rules.check(with_it), known):
        if finding.code in plugin_codes.CODES or plugin_codes.INCOMPATIBLE.matches(finding):
            continue
        if finding in blocking:
            finding = finding.as_error()
        findings.append(finding)
    return findings


def _judge(profile: Profile, package: Package, others: list[Finding], will_build: bool) -> Fit:
    """Sort the faults in the package's code, and the `others` that the rules gave, by how certain they are."""
    in_code = loading.load_faults(profile, package)
    faults = []
    doubts = []
    for finding in (*others, *in_code):
        if not finding.is_error:
            continue
        if will_build and finding.absent:
            message = _("{cause}; an install script may make that file").format(cause=finding.message)
            doubts.append(replace(finding.as_warning(), code=general.UNKNOWN.code, message=message, hint=""))
        elif profile.host.is_recorded or finding in in_code:
            faults.append(finding)
        else:
            # What another version's table says of this DSH is no proof.
            doubts.append(finding.as_warning())
    doubts += [finding for finding in in_code if not finding.is_error]
    remarks = tuple(finding for finding in others if finding.severity is Severity.WARNING)
    return Fit(package, profile.host, tuple(faults), tuple(doubts), remarks, profile.is_refused_by_host(package))
