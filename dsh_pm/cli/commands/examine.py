"""dshpm search, info, audit, try and lint: the commands that look at a plugin without installing it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dsh_pm.cli import options, tables
from dsh_pm.cli.command import Command, Context, Group
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import BUILDS, CHECKS, READS, UsageError, complete_plugins
from dsh_pm.diagnostics.boot_codes import DSH_FAILED
from dsh_pm.diagnostics.finding import Refusal, first_few, quoted
from dsh_pm.formats import secrets
from dsh_pm.language import _, plural

if TYPE_CHECKING:
    from dsh_pm.changes.plan import Plan
    from dsh_pm.operations.search import MatchFields

commands = Group()

_MOST_ITEMS = 8


@commands.command("search", READS)
def search(
    cli: Invocation,
    words: Annotated[list[str] | None, Argument(metavar="[WORDS...]", help="In English or Chinese.")] = None,
    category: Annotated[
        str | None, Option("--category", metavar="NAME", help="Only this category, such as memory or theme.")
    ] = None,
    limit: Annotated[int, Option("--limit", metavar="N", min=1, help="How many matches to show.")] = 20,
) -> None:
    """Search the community plugin index, or list its most starred plugins.

    $ dshpm search git bash
    $ dshpm search 记忆
    $ dshpm search --category theme
    """
    from dsh_pm.operations import search as operation

    report = cli.report
    total, matches, categories, findings = operation.search(cli.session, words or [], limit=limit, category=category)
    report.result.update(total=total, matches=matches, categories=categories)
    for match in matches:
        _show_match(cli, match)
    if total > limit:
        report.say(_("{count} more; --limit shows them.").format(count=total - limit))
    if not matches and category:
        report.say(_("No plugin in this category matches. Try again without --category."))
    elif not matches:
        report.say(_("No plugin in the index matches. Try other words, or 'dshpm search' alone."))
        report.say(_("For a plugin that the index lacks, run 'dshpm info SOURCE'."))
    if categories and not category and not (words and matches):
        report.say(_("--category takes: {names}").format(names=", ".join(categories)))
    report.tell(findings)


def _show_match(cli: Invocation, match: "MatchFields") -> None:
    report = cli.report
    stars = ""
    if match["stars"]:
        stars = "  " + plural("{count} star", "{count} stars", match["stars"]).format(count=match["stars"])
    mark = "  " + _("[installed]") if match["installed"] else ""
    report.say((match["name"], "bold"), (stars, "dim"), (mark, "green"))
    if match["description"]:
        report.say("  ", " ".join(match["description"].split()))
    if match["excludes_dsh"]:
        text = _("For DSH {range}, which excludes this DSH ({version})")
        report.say("  ", (text.format(range=match["dsh"], version=cli.session.host.version), "yellow"))
    elif match["dsh"]:
        report.say("  ", _("For DSH {range}").format(range=match["dsh"]))
    if match["registry"]:
        report.say("  ", _("From the registry {address}").format(address=match["registry"]))
    if match["source"]:
        report.say("  ", (f"dshpm add {quoted(match['source'])}", "cyan"))
    if match["page"]:
        report.say("  ", (match["page"], "dim"))


@commands.command("info", READS)
def info(cli: Invocation, source: Annotated[str, Argument(metavar="SOURCE", help="Whatever add takes.")]) -> None:
    """Show a plugin before you install it, and which DSH versions load it.

    It runs none of the plugin's code, and needs no profile.

    $ dshpm info dsh-mnemon
    $ dshpm info github:owner/repo
    """
    from dsh_pm.operations import examine

    plugin, fits = examine.info(cli.session, source)
    cli.tell_notices()
    report = cli.report
    report.result.update(vars(plugin))
    report.say((f"{plugin.name} {plugin.version or ''}".strip(), "bold"))
    if plugin.description:
        report.say(plugin.description)
    some = partial(first_few, most=_MOST_ITEMS)
    lines = [
        [_("source"), plugin.source],
        [_("homepage"), plugin.homepage or ""],
        [_("license"), plugin.license or ""],
        [_("versions"), some(plugin.versions)],
        [_("tags"), some([f"{tag} {version}" for tag, version in plugin.tags.items()])],
        [_("rows"), some([row["id"] or row["module"] for row in plugin.rows]) or _("none")],
        [_("presets"), some(plugin.presets)],
    ]
    scripts = ["{package} {name}: {command}".format_map(script) for script in plugin.scripts]
    lines += [[_("install script"), script] for script in scripts or [_("none")]]
    ranges = [f"{field} {wanted}" for field, wanted in plugin.ranges.items()]
    lines.append([_("DSH range"), some(ranges) or _("none")])
    report.say()
    report.table([[label, text] for label, text in lines if text])
    report.say()
    host = cli.session.host
    tables.show_fits(report, fits, yours=host.version if host.command else None)


@commands.command("audit", READS)
def audit(
    cli: Invocation,
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="Whatever add takes, or an installed plugin.", autocompletion=complete_plugins),
    ],
) -> None:
    """Read a plugin without running it, and report on nine checks.

    It exits 1 on an unmet requirement or a high risk.

    $ dshpm audit github:owner/repo
    $ dshpm audit dsh-mnemon --json
    """
    from dsh_pm.operations import examine

    result = examine.audit(cli.session, source)
    cli.heading()
    tables.show_audits(cli.report, [result])
    problems = result.blockers()
    if problems:
        raise Refusal(*problems)


class _TryCommand(Command):
    """What follows -- goes to DSH. Typer would add it to the sources."""

    def arrange(self, ctx: Context, words: list[str]) -> list[str]:
        if "--" not in words:
            return words
        dashes = words.index("--")
        ctx.params["for_dsh"] = words[dashes + 1 :]
        return words[:dashes]

    def collect_usage_pieces(self, ctx: Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- DSH-ARGS]"]


@commands.command("try", (*BUILDS, "dry_run", "diff", *READS), cls=_TryCommand)
def try_plugins(
    cli: Invocation,
    sources: options.Sources,
    for_dsh: Sequence[str] = (),
    clean: Annotated[bool, Option("--clean", help="Start from DSH's template, without your plugins.")] = False,
    config: options.Settings = None,
    accept_risk: options.AcceptRisk = False,
    audit: options.AuditFirst = False,
) -> None:
    """Run DSH with plugins, without installing them.

    DSH runs on a throwaway copy of the profile and on a free port, until you press Ctrl-C. It uses your settings and
    credentials. The plugins run with your rights. What follows -- goes to DSH.

    $ dshpm try dsh-reminder
    $ dshpm try ./my-plugin --clean -- --no-open --port 4000
    $ dshpm try dsh-reminder -p headless -- "say hello"
    """
    from dsh_pm.operations import try_

    if any(word.partition("=")[0] == "--profile" for word in for_dsh):
        raise UsageError(_("Put --profile before --, so that dshpm copies that profile."))
    session = cli.session
    report = cli.report
    settings = [options.parse_setting(text) for text in config or []]
    on_audit = partial(tables.show_audits, report) if audit else None
    plan = try_.plan(session, sources, settings, clean=clean, accept_risk=accept_risk, on_audit=on_audit)
    to_add = _add_command(cli, sources, config or [], accept_risk)
    report.result.update(command=secrets.replace_in_text(to_add), status=None)
    if session.options.dry_run:
        _show_try(cli, plan)
        return
    status = try_.run(session, plan, for_dsh, partial(_show_try, cli), report.as_json)
    report.result["status"] = status
    cli.tell_notices()
    report.say(_("DSH has stopped. To install: {command}").format(command=to_add))
    if status:
        raise DSH_FAILED.refusal(host=session.host, status=status)


def _show_try(cli: Invocation, plan: "Plan") -> None:
    from dsh_pm.cli import preview

    is_dry_run = cli.session.options.dry_run
    cli.heading()
    preview.show_plan(cli.report, plan, cli.flags.diff, with_diff=is_dry_run)
    if is_dry_run:
        closing = _("This was a dry run, and DSH was not started.")
    else:
        closing = _("Starting DSH on a throwaway copy. Ctrl-C ends it, and deletes the copy with its conversations.")
    cli.report.say(closing)


def _add_command(cli: Invocation, sources: list[str], settings: list[str], accept_risk: bool) -> str:
    """Return the `add` that gives the same result as this `try`."""
    from dsh_pm.operations.config import parse_key

    words = list(sources)
    for text in settings:
        key, value = options.parse_setting(text)
        is_secret = secrets.mask_at(parse_key(key), value) != value
        words += ["--config", f"{key}={secrets.MASK}" if is_secret else text]
    for name in cli.flags.allow_build or []:
        words += ["--allow-build", name]
    for name in cli.flags.deny_build or []:
        words += ["--deny-build", name]
    if accept_risk:
        words.append("--accept-risk")
    if cli.flags.dsh:
        words += ["--dsh", cli.flags.dsh]
    return cli.session.layout.command("add", *words)


@commands.command("lint", (*BUILDS, *CHECKS))
def lint(
    cli: Invocation,
    folder: Annotated[str, Argument(metavar="[FOLDER]", help="The plugin's folder.", callback=options.not_empty)] = ".",
) -> None:
    """Check a plugin before you publish it, against every known DSH.

    It reads the files that would be published, and runs none of them. It needs no DSH and no profile. It exits 1 if
    the plugin fails on a DSH that its range includes.

    $ dshpm lint
    $ dshpm lint packages/plugin --strict
    """
    from dsh_pm.operations import examine

    package, fits, findings = examine.lint(cli.session, folder)
    cli.report.result.update(name=package.name, version=package.version)
    cli.report.say((_("{package}, as it would be published").format(package=package), "bold"))
    tables.show_fits(cli.report, [fit.fields() for fit in fits])
    cli.report.tell(findings)
    cli.fail_if_any_error(findings)
