"""One line of an audit, and what every check is given."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from dsh_pm.audit.reading import Reading, read_package
from dsh_pm.diagnostics.finding import Diagnostic, Finding, Place
from dsh_pm.language import _, plural
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Source
from dsh_pm.sources.stage import Build
from dsh_pm.system import context


class Verdict(StrEnum):
    NOT_MET = "not met"
    UNKNOWN = "unknown"
    MET = "met"


class Evidence(NamedTuple):
    verdict: Verdict
    text: str
    at: Place | None = None
    hint: str = ""
    """For an unknown, how to find out."""
    stops: bool = False
    """An unmet requirement or a high risk."""
    asks: bool = False
    """Nothing is wrong, but it is for the user to accept."""


@dataclass(frozen=True)
class Check:
    id: str
    evidence: tuple[Evidence, ...]

    @property
    def verdict(self) -> Verdict:
        return min((item.verdict for item in self.evidence), key=list(Verdict).index, default=Verdict.MET)

    @property
    def needs_decision(self) -> bool:
        return any(item.asks or item.verdict is not Verdict.MET for item in self.evidence)


@dataclass(frozen=True)
class Subject:
    profile: Profile
    package: Package
    source: Source | None
    resolver: Resolver
    findings: tuple[Finding, ...]
    """What the rules say of the plugin, in the profile that has it."""
    builds: tuple[Build, ...] = ()
    companions: tuple[Package, ...] = ()
    """Those that are installed in the same change."""
    is_installed: bool = False

    @cached_property
    def reading(self) -> Reading:
        with context.step(_("Reading {package}").format(package=self.package)):
            return read_package(self.package)

    def field(self, *path: str) -> Place:
        return Place("package.json", self.package.file.place(path).line)

    def gaps(self) -> list[Evidence]:
        """Return an unknown for the files that were not read, so that they are never taken for clean."""
        unread = self.reading.unread
        shown = []
        for at, why in unread[:3]:
            shown.append(Evidence(Verdict.UNKNOWN, why, at, _("Read it, or its source, yourself.")))
        count = len(unread) - len(shown)
        if count:
            text = plural("and {count} more such file", "and {count} more such files", count).format(count=count)
            shown.append(Evidence(Verdict.UNKNOWN, text, None, _("Audit the plugin's repository.")))
        return shown


def from_findings(findings: Iterable[Finding], kinds: Sequence[Diagnostic]) -> list[Evidence]:
    evidence = []
    for finding in findings:
        if any(kind.matches(finding) for kind in kinds):
            evidence.append(Evidence(Verdict.NOT_MET, finding.message, finding.at, finding.hint, stops=True))
    return evidence
