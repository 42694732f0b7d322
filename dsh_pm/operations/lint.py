"""Judge a plugin as it would be published."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics.finding import Finding
from dsh_pm.fit import lint as linting
from dsh_pm.fit import packed as packing
from dsh_pm.fit import verdict
from dsh_pm.language import _
from dsh_pm.operations.session import Session
from dsh_pm.profile.package import Package
from dsh_pm.system import context


class Linted(NamedTuple):
    package: Package
    fits: list[verdict.Fit]
    findings: list[Finding]


def lint(session: Session, folder: str = ".") -> Linted:
    """It looks for an installed DSH only if the caller names one."""
    options, resolver = session.options, session.resolver
    source = packing.find(Path(os.path.abspath(options.cwd / context.expand_user(folder))))
    hosts = verdict.known_hosts(session.host if options.dsh or options.dsh_version else None)

    def judge(with_scripts: bool) -> Linted:
        packed, home = packing.pack(source, resolver, with_scripts), resolver.scratch()
        fits = [linting.restated(packed, verdict.in_new_profile(home, host, packed.candidate)) for host in hosts]
        return Linted(source, fits, linting.findings(packed, fits))

    allowed = options.builds.get(source.name)
    linted = judge(bool(allowed))
    scripts = packing.scripts(source, packing.ON_PACK)
    if allowed is None and options.ask and scripts and linting.needs_build(linted.fits):
        lines = [_("{package} runs code when it is packed:").format(package=source)]
        lines += [f"  {name}: {command}" for name, command in scripts.items()]
        if options.ask("\n".join(lines), _("Run it?")):
            return judge(True)
    return linted
