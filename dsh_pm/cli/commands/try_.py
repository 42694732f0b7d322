"""dshpm try."""

import os
import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from dsh_pm.cli import audit_table, preview
from dsh_pm.cli.arguments import ACCEPT_RISK, AUDIT, SETTINGS, SOURCES, parse_setting
from dsh_pm.cli.command import argument, command, option
from dsh_pm.cli.invocation import Flags, Invocation
from dsh_pm.cli.options import BUILDS, DIFF, DRY_RUN, READS
from dsh_pm.cli.usage import UsageError
from dsh_pm.diagnostics import trying as codes
from dsh_pm.formats import secrets
from dsh_pm.language import _
from dsh_pm.lazy import subprocess
from dsh_pm.operations import config as config_operation
from dsh_pm.operations import try_ as operation
from dsh_pm.planning.plan import Plan


@command(
    SOURCES,
    argument("for_dsh", many=True, required=False, metavar="[-- DSH-ARGS]", help="", after_dashes=True),
    option("--clean", help="Start from DSH's template, without your plugins."),
    SETTINGS,
    ACCEPT_RISK,
    AUDIT,
    shared=(*BUILDS, DRY_RUN, DIFF, *READS),
)
def main(
    cli: Invocation,
    sources: Sequence[str],
    for_dsh: Sequence[str],
    clean: bool,
    config: Sequence[str],
    accept_risk: bool,
    audit: bool,
) -> None:
    """Run DSH with plugins, without installing them.

    DSH runs on a throwaway copy of the profile and on a free port, until you press Ctrl-C. It uses your settings and
    credentials. The plugins run with your rights. What follows -- goes to DSH.

    \b
    Examples:
      dshpm try dsh-reminder
      dshpm try ./my-plugin --clean -- --no-open --port 4000
      dshpm try dsh-reminder -p headless -- "say hello"
    """
    if any(word.partition("=")[0] == "--profile" for word in for_dsh):
        raise UsageError(_("Put --profile before --, so that dshpm copies that profile."))
    session, report = cli.session, cli.report
    settings = [parse_setting(text) for text in config]
    on_audit = partial(audit_table.show, report) if audit else None
    plan = operation.plan(session, sources, settings, clean=clean, accept_risk=accept_risk, on_audit=on_audit)
    words = ["add", *sources, *_options(cli.flags, config, accept_risk)]
    to_add = session.layout.command(subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words))
    report.result.update(command=secrets.replace_in_text(to_add), status=None)
    if session.options.dry_run:
        _show(cli, plan)
        return
    status = report.result["status"] = operation.run(session, plan, for_dsh, partial(_show, cli), report.as_json)
    cli.tell_notices()
    report.say(_("DSH has stopped. To install: {command}").format(command=to_add))
    if status:
        raise codes.DSH_FAILED.refusal(host=session.host, status=status)


def _show(cli: Invocation, plan: Plan) -> None:
    is_dry = cli.session.options.dry_run
    cli.heading()
    preview.show_plan(cli.report, plan, cli.flags.diff, with_diff=is_dry)
    cli.report.say(
        _("This was a dry run, and DSH was not started.")
        if is_dry
        else _("Starting DSH on a throwaway copy. Ctrl-C ends it, and deletes the copy with its conversations.")
    )


def _options(flags: Flags, settings: Sequence[str], accept_risk: bool) -> Iterator[str]:
    """Those that `add` needs for the same result."""
    for text in settings:
        key, value = parse_setting(text)
        is_plain = secrets.mask_at(config_operation.parse_key(key), value) == value
        yield from ("--config", text if is_plain else f"{key}={secrets.MASK}")
    for flag, values in (("--allow-build", flags.allow_build), ("--deny-build", flags.deny_build)):
        yield from (word for value in values for word in (flag, value))
    yield from ["--accept-risk"] if accept_risk else ()
    yield from ["--dsh", flags.dsh] if flags.dsh else ()
