"""Read a plugin without running it."""

from __future__ import annotations

from dsh_pm.audit import report as audits
from dsh_pm.operations.session import Session
from dsh_pm.operations.suggest import suggestions
from dsh_pm.profile.plugins import find_plugin
from dsh_pm.sources import spec


def audit(session: Session, source: str) -> audits.Audit:
    """The source can also be the name of an installed plugin."""
    profile, resolver = session.open(), session.resolver
    if (plugin := find_plugin(profile, source)) and plugin.package:
        return audits.of_installed(profile, plugin, plugin.package, resolver)
    parsed = spec.parse(source, session.options.cwd)
    with suggestions("audit", [parsed]):
        candidate = resolver.resolve(profile, [parsed])[0]
    return audits.of_candidate(profile, candidate, parsed, resolver)
