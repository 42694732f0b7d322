"""preset add, remove and list."""

from functools import reduce
from pathlib import Path
from typing import Annotated, TypedDict

import typer

from dsh_pm import rules
from dsh_pm.cli import complete
from dsh_pm.cli.command import CHANGES, READS, command
from dsh_pm.cli.session import Session
from dsh_pm.edits import plan as plans
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.presets import add as preset_add
from dsh_pm.presets import model as presets
from dsh_pm.presets import remove as preset_remove
from dsh_pm.profile.model import Profile
from dsh_pm.sources import spec

app = typer.Typer(
    help="Install, remove and list agent presets.\n\n\b\nExample:\n  dshpm preset add @icelily/dsh-gitbash-preset",
    rich_markup_mode=None,
)


@app.command("add")
@command(CHANGES)
def add(
    session: Session,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Whatever add takes, or a plain folder.")],
    force: Annotated[bool, typer.Option("--force", help="Rewrite the packaged files; extra files stay.")] = False,
) -> None:
    """Install the presets in a source, without its plugin.

    \b
    Examples:
      dshpm preset add @icelily/dsh-gitbash-preset
      dshpm preset add ./my-preset --force
    """
    if_present = preset_add.IfPresent.FORCE if force else preset_add.IfPresent.KEEP

    def make(profile: Profile) -> plans.Plan:
        after = profile.require_rows()
        for text in sources:
            for shipped in preset_add.find(profile, spec.parse(text, Path.cwd()), session.resolver):
                after = preset_add.add(after, shipped, if_present)
        return plans.make(profile, after, preset_add.is_fault)

    session.change(f"preset add {' '.join(sources)}", make)


@app.command("remove")
@command(CHANGES)
def remove(
    session: Session,
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="As preset list shows.", autocompletion=complete.presets)
    ],
) -> None:
    """Take presets out. Edited files are set aside, not lost.

    \b
    Example:
      dshpm preset remove minimal-gitbash
    """
    session.change(
        f"preset remove {' '.join(ids)}",
        lambda profile: plans.make(
            profile, reduce(preset_remove.remove_on_request, ids, profile.require_existing().require_rows())
        ),
    )


@app.command("list")
@command(READS)
def list_presets(session: Session) -> None:
    """List the added presets, and whether this DSH loads them.

    \b
    Example:
      dshpm preset list
    """
    profile, report = session.open().require_existing().require_rows(), session.report
    report.result["presets"] = found = [_summary(profile, preset) for preset in presets.presets(profile).values()]
    session.heading()
    for each in found:
        state = (_("loads"), "green") if each["loads"] else (_("does not load"), "red")
        report.say(
            (each["id"], "bold"), f"  {each['version'] or '-'}  ", state, _(", edited") if each["edited"] else ""
        )
        for label, text in (
            (_("source"), each["source"]),
            (_("folder"), each["folder"]),
            (_("problem"), each["problem"]),
        ):
            if text:
                report.say(f"  {label:8} {text}")
    if not found:
        report.say(_("No added presets. 'dshpm preset add SOURCE' installs one."))


class _Summary(TypedDict):
    id: str
    folder: str | None
    source: str | None
    version: str | None
    edited: bool | None
    loads: bool
    problem: str | None


def _summary(profile: Profile, preset: presets.Preset) -> _Summary:
    faults = [
        found for found in rules.check(profile) if found.code.startswith("preset-") and found.subject == preset.id
    ]
    by_row = profile.host.preset_form is PresetForm.ROW
    is_offered = bool(preset.row and preset.row.is_on is not False) if by_row else bool(preset.file)
    source = preset.receipt.get("source") or (str(preset.row.origin.layer) if preset.row and not preset.file else None)
    return {
        "id": preset.id,
        "folder": str(preset.folder) if preset.file else None,
        "source": replace_in_text(source) if source else None,
        "version": preset.receipt.get("version"),
        "edited": bool(presets.edited_files(profile, preset)) if preset.packaged else None,
        "loads": is_offered
        and bool(presets.registry(profile))
        and all(fault.code == "preset-stale" for fault in faults),
        "problem": faults[0].message if faults else None,
    }
