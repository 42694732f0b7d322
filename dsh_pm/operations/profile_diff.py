"""Compare two profiles or set-up files."""

from __future__ import annotations

import os

from dsh_pm.config import known_secrets
from dsh_pm.diagnostics import profiles as codes
from dsh_pm.diagnostics.finding import Finding, suggest
from dsh_pm.operations.session import Session
from dsh_pm.profile.layout import profile_names
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import outline
from dsh_pm.setup_file import read as setup_file
from dsh_pm.setup_file.compare import Comparison, Difference
from dsh_pm.setup_file.variables import Variables


def diff(session: Session, a: str, b: str) -> tuple[list[Difference], list[Finding]]:
    variables = Variables(session.options.env)
    first, second = (_open(session, name, variables) for name in (a, b))
    compared = Comparison(_outline(session, first, second), _outline(session, second, first), variables)
    unset = ", ".join(dict.fromkeys(compared.unset))
    return compared.differences, [codes.VARIABLES_NOT_SET(names=unset)] if unset else []


def _open(session: Session, name: str, variables: Variables) -> Profile | setup_file.Setup:
    """A profile wins over a file of its name, which can be given as ./NAME."""
    names, file = profile_names(session.home), session.options.cwd / name
    if name not in names and os.path.isfile(file):
        return setup_file.read(file, variables)
    if name not in names and name not in session.host.templates:
        raise codes.NOTHING_TO_COMPARE.refusal(name=name, suggestion=suggest(name, names))
    profile = session.of_profile(name).open()
    known_secrets.learn_config(profile)
    return profile


def _outline(session: Session, side: Profile | setup_file.Setup, other: Profile | setup_file.Setup) -> outline.Outline:
    if isinstance(side, Profile):
        return outline.of_profile(side)
    profile = other if isinstance(other, Profile) else None
    return outline.of_setup(side, profile.host if profile else session.host, profile)
