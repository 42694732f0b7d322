"""add and update."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.changes import plan as plans
from dsh_pm.changes.add import Choices
from dsh_pm.changes.add import add as add_sources
from dsh_pm.cli import complete
from dsh_pm.cli.command import INSTALLS, command
from dsh_pm.cli.commands import values
from dsh_pm.cli.session import Session
from dsh_pm.cli.suggest import suggestions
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
    accept_risk: Annotated[bool, typer.Option("--accept-risk", help="Take a version that excludes this DSH.")] = False,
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
    choices = Choices(session.consent, force, accept_risk, [values.setting(text) for text in config or ()])
    parsed = [spec.parse(text, Path.cwd()) for text in sources]

    def make(profile: Profile) -> plans.Plan:
        made = plans.make(profile, add_sources(profile, parsed, session.resolver, choices), plans.is_install_fault)
        if audit:
            from dsh_pm.cli.commands.audit import gate

            gate(session, made)
        return made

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
    """Move plugins to the newest version that admits this DSH.

    \b
    Examples:
      dshpm update --dry-run
      dshpm update dsh-mnemon --latest
    """
    from dsh_pm.audit.report import gains
    from dsh_pm.changes.update import update as update_plugins

    def make(profile: Profile) -> plans.Plan:
        after = update_plugins(profile.require_existing(), names or [], session.resolver, session.consent, latest)
        made = plans.make(profile, after, plans.is_install_fault)
        return replace(made, findings=(*made.findings, *gains(made)))

    session.change(" ".join(["update", *(names or ())]), make)
