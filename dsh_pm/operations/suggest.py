"""Pointing to the community index for a name that npm does not have, since most plugins are only on GitHub."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Command, Finding, Refusal, format_hint
from dsh_pm.language import _
from dsh_pm.sources import catalog
from dsh_pm.sources.spec import Npm, Source


@contextmanager
def suggestions(command: str, sources: Iterable[Source]) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        names = {source.name for source in sources if isinstance(source, Npm)}
        raise Refusal(*(_with_suggestion(finding, names, command) for finding in refusal.findings)) from None


def _with_suggestion(finding: Finding, names: set[str], command: str) -> Finding:
    if not general.NOT_FOUND.matches(finding) or finding.plugin not in names:
        return finding
    try:
        entries = catalog.load(timeout=5).named(finding.plugin)
    except Refusal:
        return finding
    source = next((entry.source for entry in entries if entry.source != finding.plugin), None)
    if not source:
        return finding
    hint = format_hint(_("The community index has it: {command}"), command=Command((*command.split(), source)))
    return replace(finding, hint=hint)
