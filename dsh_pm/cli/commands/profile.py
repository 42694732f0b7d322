"""dshpm profile."""

from typing import TYPE_CHECKING

from dsh_pm.cli import complete
from dsh_pm.cli.command import Group, argument, option
from dsh_pm.cli.invocation import WOULD_CHANGE, Invocation
from dsh_pm.cli.options import BOOT, CHANGES, PROFILE, READS
from dsh_pm.cli.report import Cell
from dsh_pm.formats import yaml_render
from dsh_pm.language import _, plural, term
from dsh_pm.operations import profile as operation
from dsh_pm.operations import profile_diff

if TYPE_CHECKING:
    from dsh_pm.setup_file.compare import Difference

main = Group("List, copy, compare and remove profiles.\n\n\b\nExample:\n  dshpm profile copy web work")

# The profiles are arguments here, so there is no -p.
_READS = [each for each in READS if each is not PROFILE]
_CHANGES = [each for each in CHANGES if each is not PROFILE]


@main.command("list", shared=READS)
def list_profiles(cli: Invocation) -> None:
    """List the profiles, each with its app, plugins and health.

    \b
    Example:
      dshpm profile list
    """
    cli.report.result["profiles"] = found = operation.list_profiles(cli.session)
    titles: list[Cell] = [(title, "dim") for title in (_("name"), _("app"), _("plugins"), _("health"))]
    rows: list[list[Cell]] = [
        [
            (each["name"], "bold" if each["default"] else ""),
            each["app"] or "-",
            "-" if each["plugins"] is None else str(each["plugins"]),
            _health(each),
        ]
        for each in found
    ]
    cli.report.table([titles, *rows] if rows else [[_("No profiles yet. DSH or 'dshpm add' creates the first.")]])
    if any(each["errors"] or each["warnings"] for each in found):
        cli.report.say(_("For details, run 'dshpm doctor --all'."))


def _health(profile: "operation.ProfileFields") -> Cell:
    if count := profile["errors"]:
        text = plural("{count} error: {problem}", "{count} errors, such as: {problem}", count)
        return text.format(count=count, problem=profile["problem"]), "red"
    if count := profile["warnings"]:
        return plural("{count} warning", "{count} warnings", count).format(count=count), "yellow"
    return _("no problems found"), "green"


@main.command(
    "copy",
    argument("source", metavar="FROM", help="A profile.", complete=complete.profiles),
    argument("target", metavar="TO", help="The name of the new profile."),
    shared=_CHANGES,
)
def copy_profile(cli: Invocation, source: str, target: str) -> None:
    """Copy a profile with its plugins, config and presets.

    It needs no network. To start the copy, run 'dsh --profile TO'.

    \b
    Example:
      dshpm profile copy web work
    """
    cli.show_change(operation.copy(cli.session, source, target))


@main.command(
    "remove",
    argument("name", help="A profile.", complete=complete.profiles),
    shared=[each for each in _CHANGES if each is not BOOT],
)
def remove_profile(cli: Invocation, name: str) -> None:
    """Remove a profile. 'dshpm undo -p NAME' brings it back.

    \b
    Example:
      dshpm profile remove work --dry-run
    """
    cli.show_change(operation.remove(cli.session, name))


@main.command(
    "diff",
    argument("a", help="A profile or a set-up file.", complete=complete.profiles),
    argument("b", help="A profile or a set-up file.", complete=complete.profiles),
    option("--check", help="Exit 3 if they differ."),
    shared=_READS,
)
def diff_profiles(cli: Invocation, a: str, b: str, check: bool) -> None:
    """Compare the plugins, versions, states and config of two profiles.

    \b
    Examples:
      dshpm profile diff web work
      dshpm profile diff web dshpm.yml --check
    """
    differences, findings = profile_diff.diff(cli.session, a, b)
    cli.report.result.update(a=a, b=b, differences=differences)
    titles: list[Cell] = ["", "", (a, "bold"), (b, "bold")]
    cli.report.table([titles, *map(_cells, differences)] if differences else [[_("No differences found.")]])
    cli.report.tell(findings)
    if check and differences:
        cli.status = WOULD_CHANGE


def _cells(difference: "Difference") -> list[Cell]:
    kind, key = difference["kind"], difference["key"]
    a, b = (
        _("(none)") if side not in difference else yaml_render.inline(value) if key else str(value or "-")
        for side, value in (("a", difference.get("a")), ("b", difference.get("b")))
    )
    if kind == "state":
        a, b = term(a), term(b)
    if kind == "preset":
        a, b = (_("installed") if side in difference else _("(none)") for side in "ab")
    b = _("{value} (differs)").format(value=b) if a == b else b
    return [(term(kind), "dim"), f"{difference['name']} {key or ''}".strip(), (a, "red"), (b, "green")]
