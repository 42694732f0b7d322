"""add and update."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.audit import report as audits
from dsh_pm.cli import complete
from dsh_pm.cli.command import INSTALLS, command
from dsh_pm.cli.commands import audit as audit_command
from dsh_pm.cli.commands import values
from dsh_pm.cli.session import Session
from dsh_pm.cli.suggest import suggestions
from dsh_pm.edits import plan as plans
from dsh_pm.edits import update as updates
from dsh_pm.edits.add import AddOptions, plan_add
from dsh_pm.edits.builds import Consent, ask_last
from dsh_pm.profile.model import Profile
from dsh_pm.sources import spec


@command(INSTALLS)
def add(
    session: Session,
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="npm names, git sources, folders or archives.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Reinstall, and rewrite its presets' packaged files.")] = False,
    config: Annotated[list[str] | None, typer.Option("--config", metavar="KEY=VALUE", help="Set a config key.")] = None,
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Allow a plugin that excludes this DSH, or copies a part of it.")
    ] = False,
    audit: Annotated[
        bool, typer.Option("--audit", help="Audit first; stop on an unmet requirement or a high risk.")
    ] = False,
) -> None:
    """Install plugins and switch them on: all of them, or none.

    \b
    Examples:
      dshpm add @icelily/dsh-gitbash-preset
      dshpm add github:owner/repo#v1.2.0 --dry-run
      dshpm add ./my-plugin ./toolkit-v1.zip -p desktop
      dshpm add dsh-reminder --config thresholdMinutes=5
    """
    session.means_to_change = True
    options = AddOptions(session.consent, force, accept_risk, [values.setting(text) for text in config or ()])
    parsed = [spec.parse(text, Path.cwd()) for text in sources]

    def gate(made: plans.Plan) -> None:
        audit_command.gate(session, made)

    def make(profile: Profile) -> plans.Plan:
        def with_consent(consent: Consent) -> plans.Plan:
            return plan_add(profile, parsed, session.resolver, replace(options, consent=consent))

        return ask_last(session.consent, with_consent, gate if audit else None)

    with suggestions("add", parsed):
        session.change(f"add {' '.join(sources)}", make)


@command(INSTALLS)
def update(
    session: Session,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME...]", help="All plugins by default.", autocompletion=complete.plugins),
    ] = None,
    latest: Annotated[bool, typer.Option("--latest", help="Go beyond the recorded range or pinned commit.")] = False,
) -> None:
    """Move plugins to the newest version that supports this DSH.

    \b
    Examples:
      dshpm update --dry-run
      dshpm update dsh-mnemon --latest
    """

    def make(profile: Profile) -> plans.Plan:
        def with_consent(consent: Consent) -> plans.Plan:
            after = updates.update(profile.require_existing(), names or [], session.resolver, consent, latest)
            return plans.make(profile, after)

        made = ask_last(session.consent, with_consent)
        return replace(made, findings=(*made.findings, *audits.gains(made)))

    session.change(" ".join(["update", *(names or ())]), make)
