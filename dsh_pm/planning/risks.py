"""--accept-risk, for the faults that reading a plugin's code finds."""

from __future__ import annotations

from collections.abc import Collection

from dsh_pm import rules
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import loading as codes
from dsh_pm.diagnostics import versions
from dsh_pm.diagnostics.finding import Finding, format_hint
from dsh_pm.language import _
from dsh_pm.profile.model import Profile


def _is_code_fault(finding: Finding) -> bool:
    return finding.is_error and finding.code in codes.CODES


def key(plugin: str | None) -> str:
    """Stands for every fault in a plugin's code, since some show only once it is installed and built."""
    return f"accepted-risk {plugin}"


def is_accepted(finding: Finding, tolerated: Collection[str]) -> bool:
    return _is_code_fault(finding) and key(finding.plugin) in tolerated


def warnings(after: Profile) -> list[Finding]:
    accepted = (each for each in rules.check(after) if each.plugin in after.accepted_risks and _is_code_fault(each))
    return [versions.FAULT_ACCEPTED(cause=each.message, at=each.at, plugin=each.plugin) for each in accepted]


def with_faulty_code(profile: Profile) -> set[str | None]:
    return {finding.plugin for finding in rules.check(profile) if _is_code_fault(finding)}


def with_override(after: Profile, error: Finding) -> Finding:
    """Say how to get past a refusal of a plugin that the change installs."""
    if not (after.installs.get(error.plugin or "") and _is_code_fault(error)):
        return error
    return offering_override(error)


def offering_override(error: Finding) -> Finding:
    return replace(error, hint=format_hint(_("{hint} --accept-risk installs it anyway."), hint=error.hint))
