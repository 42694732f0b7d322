"""List, copy, compare and remove whole profiles."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TypedDict

from dsh_pm.changes import profiles
from dsh_pm.changes.plan import Plan
from dsh_pm.checks import rules
from dsh_pm.checks.config import known_secrets
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import Finding, Refusal, Severity, suggest
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.layout import profile_names
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.setup_file import compare, read
from dsh_pm.setup_file.compare import Comparison, Difference
from dsh_pm.setup_file.read import Variables
from dsh_pm.system import desktop

NOTHING_TO_COMPARE = general.NOT_FOUND.variant(
    "there is no profile and no set-up file '{name}'", "{suggestion}'dshpm profile list' shows the profiles."
)
VARIABLES_NOT_SET = general.UNKNOWN.variant(
    "values that come from these variables were not compared, because they are not set: {names}"
)


class ProfileFields(TypedDict):
    name: str
    app: str | None
    plugins: int | None
    """None if its files cannot be read."""
    errors: int
    warnings: int
    problem: str | None
    """Its first error."""
    default: bool
    folder: str


def list_profiles(session: Session) -> list[ProfileFields]:
    return [_describe(session, name) for name in profile_names(session.home)]


def _describe(session: Session, name: str) -> ProfileFields:
    own = session.of_profile(name)
    own.host  # noqa: B018 - A DSH that cannot be found fails the command, since it is no fault of the profile.
    fields = ProfileFields(
        name=name,
        app=None,
        plugins=None,
        errors=1,
        warnings=0,
        problem=None,
        default=name == session.default_profile,
        folder=str(own.layout.folder),
    )
    try:
        profile = own.open()
        findings = rules.check(profile)
    except (Refusal, OSError) as error:
        return fields | {"problem": replace_in_text(str(error))}
    errors = [replace_in_text(finding.message) for finding in findings if finding.is_error]
    return fields | {
        "app": _app(profile),
        "plugins": None if profile.manifest_file.error else len(plugins(profile)),
        "errors": len(errors),
        "warnings": sum(finding.severity is Severity.WARNING for finding in findings),
        "problem": next(iter(errors), None),
    }


def _app(profile: Profile) -> str | None:
    """Return the template of DSH whose bundles the profile lists."""
    if profile.layout.name == desktop.PROFILE:
        return desktop.PROFILE
    for name, bundles in profile.host.templates.items():
        if bundles and bundles[-1] in profile.manifest.bundles:
            return name
    return None


def copy(session: Session, source: str, target: str) -> change.Outcome:
    """The change belongs to the new profile, so the session turns to that one."""
    _select(session, target)
    original = session.of_profile(source)

    def make(profile: Profile) -> Plan:
        opened = original.open(to_change=True).require_existing()
        return profiles.copy(replace(opened, host=profile.host, disk=profile.disk), profile)

    return change.run(session, change.summary_of("profile", "copy", source, target), make)


def remove(session: Session, name: str) -> change.Outcome:
    _select(session, name)

    def make(profile: Profile) -> Plan:
        if not profile.require_existing().exists:
            raise general.NO_PROFILE.refusal(name=name, home=session.home)
        return profiles.remove(profile)

    return change.run(session, change.summary_of("profile", "remove", name), make, boot=False)


def _select(session: Session, name: str) -> None:
    session.options = replace(session.options, profile=name)
    if name.casefold() == desktop.PROFILE:
        raise plugin_codes.DESKTOP_PROFILE.refusal()


def diff(session: Session, a: str, b: str) -> tuple[list[Difference], list[Finding]]:
    variables = Variables(session.options.env)
    first = _open(session, a, variables)
    second = _open(session, b, variables)
    compared = Comparison(_outline(session, first, second), _outline(session, second, first), variables)
    unset = ", ".join(dict.fromkeys(compared.unset))
    if unset:
        return compared.differences, [VARIABLES_NOT_SET(names=unset)]
    return compared.differences, []


def _open(session: Session, name: str, variables: Variables) -> Profile | read.Setup:
    """A profile wins over a file of its name, which can be given as ./NAME."""
    names = profile_names(session.home)
    file = session.options.cwd / name
    if name not in names and os.path.isfile(file):
        return read.read(file, variables)
    if name not in names and name not in session.host.templates:
        raise NOTHING_TO_COMPARE.refusal(name=name, suggestion=suggest(name, names))
    profile = session.of_profile(name).open()
    known_secrets.learn_config(profile)
    return profile


def _outline(session: Session, side: Profile | read.Setup, other: Profile | read.Setup) -> compare.Outline:
    if isinstance(side, Profile):
        return compare.of_profile(side)
    if isinstance(other, Profile):
        return compare.of_setup(side, other.host, other)
    return compare.of_setup(side, session.host, None)
