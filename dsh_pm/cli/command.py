"""The options that commands share, and the one place where failures become output and an exit status."""

import errno
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from dsh_pm.cli import complete, terminal
from dsh_pm.cli.session import Options, Session
from dsh_pm.diagnostics.finding import Finding, Place, Refusal

Command = Callable[..., None]

_OPTIONS: dict[str, Any] = {
    "allow_build": Annotated[
        list[str] | None,
        typer.Option("--allow-build", metavar="NAME", help="Let this package run its install scripts."),
    ],
    "deny_build": Annotated[
        list[str] | None, typer.Option("--deny-build", metavar="NAME", help="Install this package without its scripts.")
    ],
    "dry_run": Annotated[bool, typer.Option("--dry-run", help="Show the change as a diff, and write nothing.")],
    "check": Annotated[bool, typer.Option("--check", help="A dry run that exits 3 if something would change.")],
    "boot": Annotated[
        bool, typer.Option("--boot", help="Try it with the real DSH in a scratch copy. Runs plugin code.")
    ],
    "profile": Annotated[
        str | None,
        typer.Option(
            "--profile", "-p", metavar="NAME", help="The profile; web by default.", autocompletion=complete.profiles
        ),
    ],
    "json": Annotated[bool, typer.Option("--json", help="Print one JSON document.")],
    "dsh": Annotated[str | None, typer.Option("--dsh", metavar="PATH", envvar="DSHPM_DSH", help="DSH's executable.")],
    "dsh_version": Annotated[
        str | None, typer.Option("--dsh-version", metavar="V", help="Judge against this DSH version, installed or not.")
    ],
}
READS = ("profile", "json", "dsh", "dsh_version")
CHANGES = ("dry_run", "check", "boot", *READS)
INSTALLS = ("allow_build", "deny_build", *CHANGES)

_ADVICE = {
    errno.ENOSPC: ("disk-full", "Free some disk space and try again."),
    errno.EDQUOT: ("disk-full", "Free some disk space and try again."),
    errno.ENOENT: ("not-found", "Check the path."),
    errno.EISDIR: ("not-found", "That is a folder; a file belongs there."),
    errno.EFBIG: ("too-large", "Make the file smaller."),
}
_IN_USE = ("files-in-use", "Check that you can write there, and quit DSH if it holds the file open.")


def command(shared: tuple[str, ...]) -> Callable[[Command], Command]:
    """Turn a function whose first parameter is the Session into one that typer can call."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run(**arguments: Any) -> None:
            session = Session(Options(**{name: arguments.pop(name) for name in shared}))
            raise typer.Exit(_guarded(session, functools.partial(function, session, **arguments)))

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = list(inspect.signature(function).parameters.values())[1:]
        added = [
            inspect.Parameter(name, keyword, default=getattr(Options, name), annotation=_OPTIONS[name])
            for name in shared
        ]
        vars(run)["__signature__"] = inspect.Signature([*own, *added])
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return run

    return decorate


def _guarded(session: Session, work: Callable[[], None]) -> int:
    failure: tuple[Finding, ...] = ()
    try:
        work()
    except Refusal as refusal:
        failure, session.status = refusal.findings, 1
    except BrokenPipeError:
        raise
    except OSError as error:
        code, hint = _ADVICE.get(error.errno or 0, _IN_USE)
        at = Place(str(error.filename2 or error.filename)) if error.filename else None
        failure, session.status = (Finding(code, f"a file operation failed: {error.strerror or error}", hint, at),), 1
    except (KeyboardInterrupt, typer.Abort):
        failure, session.status = (Finding("interrupted", "the command was interrupted"),), 130
    finally:
        session.close()
    session.report.tell(map(session.locate, failure))
    is_intact = all(finding.code != "revert-failed" for finding in failure)
    if failure and session.means_to_change and is_intact and not session.options.json:
        terminal.say("Nothing was changed.", stream=sys.stderr)
    session.report.finish(ok=session.status in (0, 3))
    return session.status
