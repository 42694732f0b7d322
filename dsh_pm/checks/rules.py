"""What is wrong with a profile. The same rules serve `doctor` and every change."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from functools import lru_cache
from typing import TYPE_CHECKING

from dsh_pm.checks import files, host, loading, packages, presets, rows
from dsh_pm.checks.code.row_code import Code
from dsh_pm.diagnostics import config_codes, plugin_codes
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, Plugin, plugins

if TYPE_CHECKING:
    from dsh_pm.checks.config.rows import ImportedSchemas

Rule = Callable[..., Iterable[Finding]]
"""Each parameter of a rule names a fact that it needs: `profile`, `code` or `schemas`."""

RULES: tuple[Rule, ...] = (*files.RULES, *packages.RULES, *rows.RULES, *host.RULES, *loading.RULES, *presets.RULES)
"""The rules that need no schema. Findings of one severity are shown in this order."""


def check(profile: Profile, may_import: bool = False) -> tuple[Finding, ...]:
    """Return every finding, errors first.

    A plugin's config is judged by the schema that an earlier import gave. With `may_import`, the plugins whose schemas
    are still unknown are imported first, which runs their code.
    """
    from dsh_pm.checks.config.rows import gather_schemas, import_schemas, overridden

    if may_import:
        import_schemas(profile, overridden(profile))
    return _judge(profile, gather_schemas(profile))


@lru_cache(maxsize=4)
def _judge(profile: Profile, schemas: ImportedSchemas) -> tuple[Finding, ...]:
    """The findings depend on these two values alone, so an import never makes a remembered result wrong."""
    from dsh_pm.checks.config import home_files, report

    of_config = run((*report.RULES, *home_files.RULES), profile=profile, schemas=schemas)
    return _errors_first([*check_without_config(profile), *of_config])


@lru_cache(maxsize=4)
def check_without_config(profile: Profile) -> tuple[Finding, ...]:
    """Return the findings that need no schema. `list` has no time to load those."""
    return _errors_first(run(RULES, profile=profile, code=read_code(profile)))


def run(rules: Iterable[Rule], **facts: object) -> Iterator[Finding]:
    """Give each rule the facts that its parameters name, and yield its findings."""
    for rule in rules:
        needed = [facts[name] for name in inspect.signature(rule).parameters]
        yield from rule(*needed)


def read_code(profile: Profile) -> Code:
    """Gather the facts for the rules. A plugin may provide what DSH's own rows lack in a file that it loads later."""
    return loading.read_profile(profile, packages.refused(profile), with_lazy=bool(host.unmet_services(profile)))


def _errors_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    order = list(Severity)
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: order.index(finding.severity)))


def errors(profile: Profile) -> list[Finding]:
    return [finding for finding in check(profile) if finding.is_error]


def blocking(profile: Profile, may_import: bool = False) -> list[Finding]:
    """Return the findings that no change may add.

    They are the errors, and the config values that make a row fail. Such a value is only a warning where DSH starts
    without the row.
    """
    findings = check(profile, may_import)
    return [finding for finding in findings if finding.is_error or _makes_row_fail(profile, finding)]


def _makes_row_fail(profile: Profile, finding: Finding) -> bool:
    if config_codes.MCP_NAME_CLASH.matches(finding):
        row = profile.tree.row(finding.row or "")
        return row is not None and row.module == MCP_CLIENT
    return config_codes.INVALID.matches(finding)


class State(StrEnum):
    ENABLED = "enabled"
    DISABLED = "disabled"
    INACTIVE = "inactive"
    """Installed, and no row loads it."""
    UNKNOWN = "unknown"
    """A `!!js` condition decides."""
    INCOMPATIBLE = "incompatible"
    MISSING = "missing"
    BROKEN = "broken"


def states(profile: Profile) -> dict[str, State]:
    """Return the state of each plugin, by name."""
    error_codes: dict[str | None, set[str]] = {}
    for finding in check_without_config(profile):
        if finding.is_error:
            error_codes.setdefault(finding.plugin, set()).add(finding.code)

    duplicate_rows = set()
    for copies in profile.tree.rows_by_id.values():
        if len(copies) > 1:
            duplicate_rows.update(copies)

    by_name = {}
    for name, plugin in plugins(profile).items():
        has_duplicate = not duplicate_rows.isdisjoint(plugin.rows)
        by_name[name] = _state(plugin, error_codes.get(name, set()), has_duplicate)
        if plugin.is_listed and plugin.package and profile.host.skips_for_platform(plugin.package.fields):
            by_name[name] = State.INCOMPATIBLE
    return by_name


def _state(plugin: Plugin, error_codes: set[str], has_duplicate: bool) -> State:
    if not (plugin.package or plugin.is_in_box):
        return State.MISSING
    if error_codes == {plugin_codes.INCOMPATIBLE.code}:
        return State.INCOMPATIBLE
    if error_codes or has_duplicate:
        return State.BROKEN
    switches = {row.is_on for row in plugin.rows if not row.is_group}
    if True in switches or (not switches and plugin.is_listed):
        return State.ENABLED
    if None in switches:
        return State.UNKNOWN
    if switches or plugin.is_bundle:
        return State.DISABLED
    return State.INACTIVE
