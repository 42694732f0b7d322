"""dshpm profile, export and sync: the commands for whole profiles."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dsh_pm.cli import tables, terminal
from dsh_pm.cli.command import Group
from dsh_pm.cli.invocation import WOULD_CHANGE, Invocation
from dsh_pm.cli.options import CHECKS, INSTALLS, PREVIEWS, READS, UsageError, complete_profiles
from dsh_pm.cli.terminal import Cell
from dsh_pm.formats import yaml_render
from dsh_pm.language import _, plural, term
from dsh_pm.operations import profiles
from dsh_pm.operations import sync as operation
from dsh_pm.setup_file.compare import Difference

commands = Group()
profile = commands.group("profile", "List, copy, compare and remove profiles.", "dshpm profile copy web work")


@profile.command("list", READS)
def list_profiles(cli: Invocation) -> None:
    """List the profiles, each with its app, plugins and health.

    $ dshpm profile list
    """
    listed = profiles.list_profiles(cli.session)
    cli.report.result["profiles"] = listed
    if not listed:
        cli.report.say(_("No profiles yet. DSH or 'dshpm add' creates the first."))
        return
    rows = [tables.titles("dim", _("name"), _("app"), _("plugins"), _("health"))]
    for fields in listed:
        name = (fields["name"], "bold" if fields["default"] else "")
        plugins = "-" if fields["plugins"] is None else str(fields["plugins"])
        rows.append([name, fields["app"] or "-", plugins, _health(fields)])
    cli.report.table(rows)
    if any(fields["errors"] or fields["warnings"] for fields in listed):
        cli.report.say(_("For details, run 'dshpm doctor --all'."))


def _health(fields: profiles.ProfileFields) -> Cell:
    errors = fields["errors"]
    warnings = fields["warnings"]
    if errors:
        text = plural("{count} error: {problem}", "{count} errors, such as: {problem}", errors)
        return text.format(count=errors, problem=fields["problem"]), "red"
    if warnings:
        return plural("{count} warning", "{count} warnings", warnings).format(count=warnings), "yellow"
    return _("no problems found"), "green"


# The next three commands take profiles as arguments, so they have no -p.
@profile.command("copy", (*PREVIEWS, "boot", *CHECKS))
def copy_profile(
    cli: Invocation,
    source: Annotated[str, Argument(metavar="FROM", help="A profile.", autocompletion=complete_profiles)],
    target: Annotated[str, Argument(metavar="TO", help="The name of the new profile.")],
) -> None:
    """Copy a profile with its plugins, config and presets.

    It needs no network. To start the copy, run 'dsh --profile TO'.

    $ dshpm profile copy web work
    """
    cli.show_change(profiles.copy(cli.session, source, target))


@profile.command("remove", (*PREVIEWS, *CHECKS))
def remove_profile(
    cli: Invocation, name: Annotated[str, Argument(metavar="NAME", help="A profile.", autocompletion=complete_profiles)]
) -> None:
    """Remove a profile. 'dshpm undo -p NAME' brings it back.

    $ dshpm profile remove work --dry-run
    """
    cli.show_change(profiles.remove(cli.session, name))


@profile.command("diff", CHECKS)
def diff_profiles(
    cli: Invocation,
    a: Annotated[str, Argument(metavar="A", help="A profile or a set-up file.", autocompletion=complete_profiles)],
    b: Annotated[str, Argument(metavar="B", help="A profile or a set-up file.", autocompletion=complete_profiles)],
    check: Annotated[bool, Option("--check", help="Exit 3 if they differ.")] = False,
) -> None:
    """Compare the plugins, versions, states and config of two profiles.

    $ dshpm profile diff web work
    $ dshpm profile diff web dshpm.yml --check
    """
    differences, findings = profiles.diff(cli.session, a, b)
    cli.report.result.update(a=a, b=b, differences=differences)
    if differences:
        cli.report.table([tables.titles("bold", "", "", a, b), *map(_difference_row, differences)])
    else:
        cli.report.say(_("No differences found."))
    cli.report.tell(findings)
    if check and differences:
        cli.status = WOULD_CHANGE


def _difference_row(difference: Difference) -> list[Cell]:
    a = _side(difference, "a")
    b = _side(difference, "b")
    if a == b:
        b = _("{value} (differs)").format(value=b)
    subject = f"{difference['name']} {difference['key'] or ''}".strip()
    return [(term(difference["kind"]), "dim"), subject, (a, "red"), (b, "green")]


def _side(difference: Difference, side: Literal["a", "b"]) -> str:
    if side not in difference:
        return _("(none)")
    if difference["kind"] == "preset":
        return _("installed")
    value = difference[side]
    text = yaml_render.inline(value) if difference["key"] else str(value or "-")
    return term(text) if difference["kind"] == "state" else text


@commands.command("export", READS)
def export(
    cli: Invocation,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")] = None,
    lock: Annotated[bool, Option("--lock", help="Also copy pnpm's lock file beside FILE, for sync --locked.")] = False,
    force: Annotated[bool, Option("--force", help="Overwrite FILE even if it names what the profile lacks.")] = False,
) -> None:
    """Write the profile as one set-up file, without its secrets.

    $ dshpm export > dshpm.yml
    $ dshpm export -o dshpm.yml --lock
    """
    if lock and not output:
        raise UsageError(_("--lock needs --output, to know where the lock file goes."))
    cli.report.stdout_is_data = True
    text, findings = operation.export(cli.session, output, lock=lock, force=force)
    cli.report.result["text"] = text
    if not (output or cli.flags.json):
        terminal.write_yaml(text)
    cli.report.tell(findings)


@commands.command("sync", INSTALLS)
def sync(
    cli: Invocation,
    file: Annotated[Path, Argument(metavar="FILE", help="A set-up file, as export writes it.")],
    prune: Annotated[bool, Option("--prune", help="Remove plugins, rows and presets that it does not name.")] = False,
    locked: Annotated[bool, Option("--locked", help="Take every version from the lock file beside it.")] = False,
    base: Annotated[
        str | None,
        Option("--base", metavar="BASE", help="Compare with this set-up file or git revision, not with the profile."),
    ] = None,
) -> None:
    """Make the profile match a set-up file, as one change.

    $ dshpm sync dshpm.yml
    $ dshpm sync dshpm.yml --prune --check
    $ dshpm sync dshpm.yml --base origin/main --dry-run
    """
    if base is None:
        cli.show_change(operation.sync(cli.session, file, prune=prune, locked=locked))
    elif cli.session.options.dry_run:
        cli.show_change(operation.preview(cli.session, file, base, locked=locked))
    else:
        raise UsageError(_("--base only previews. Add --dry-run or --check."))
