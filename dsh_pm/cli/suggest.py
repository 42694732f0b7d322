"""Pointing to the community index for a name that npm lacks, since most plugins are on GitHub only."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.sources import spec


@contextmanager
def suggestions(command: str, sources: Iterable[spec.Source]) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        names = {source.name for source in sources if isinstance(source, spec.Npm)}
        raise Refusal(*(_with_suggestion(finding, names, command) for finding in refusal.findings)) from None


def _with_suggestion(finding: Finding, names: set[str], command: str) -> Finding:
    if finding.code != "not-found" or finding.plugin not in names:
        return finding
    from dsh_pm.sources import catalog

    try:
        entries = catalog.load(timeout=5).named(finding.plugin)
    except Refusal:
        return finding
    source = next((entry.source for entry in entries if entry.source != finding.plugin), None)
    return replace(finding, hint=f"The community index has it: dshpm {command} {source}") if source else finding
