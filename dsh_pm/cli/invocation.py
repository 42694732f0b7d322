"""One run of one command, and the one place where a failure becomes output and an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from dsh_pm.cli import crash_log, preview, step_summary, terminal
from dsh_pm.cli.report import Cell, Report
from dsh_pm.cli.usage import UnknownOption, UsageError
from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics import history as history_codes
from dsh_pm.diagnostics import migrate as migrate_codes
from dsh_pm.diagnostics import operations as codes
from dsh_pm.diagnostics.finding import Finding, Refusal, Severity
from dsh_pm.language import _
from dsh_pm.operations import change
from dsh_pm.operations.session import Options, Session

OK, FAILED, WRONG_USAGE, WOULD_CHANGE, INTERRUPTED = 0, 1, 2, 3, 130


@dataclass(frozen=True)
class Flags:
    """The shared options, as they were typed."""

    profile: str | None = None
    dsh: str | None = None
    dsh_version: str | None = None
    dry_run: bool = False
    check: bool = False
    diff: bool = False
    boot: bool = False
    allow_build: Sequence[str] = ()
    deny_build: Sequence[str] = ()
    strict: bool = False
    json: bool = False
    quiet: bool = False
    verbose: bool = False


class Invocation:
    def __init__(self, flags: Flags, is_change: bool) -> None:
        self.flags, self.is_change, self.status = flags, is_change, OK
        self.session = Session(_options(flags))
        self.report = Report(flags.json, flags.quiet, home=self.session.home, dry_run=self.session.options.dry_run)
        self.report.other_profile = self.session.other_profile
        self.is_for_all = False
        """It covers every profile, so the JSON names none."""
        self._notices_told = 0
        summary = os.environ.get("GITHUB_STEP_SUMMARY") if terminal.in_github_actions() else None
        self._summary = step_summary.StepSummary(Path(summary)) if summary and self.report.dry_run else None

    def heading(self) -> None:
        self.tell_notices()
        host, (name, about) = self.session.host, self._title()
        self.report.say((name, "bold"), about)
        is_told = any(migrate_codes.NOT_MEASURED.matches(notice) for notice in self.session.notices)
        if host.version and not host.command and not host.is_recorded and not is_told:
            self.report.tell([codes.UNRECORDED_HOST(host=host, nearest=host.known.version)])

    def _title(self) -> tuple[str, str]:
        host = self.session.host
        about = str(host) if host.version else _("no DSH found; assuming {version}").format(version=host.known.version)
        return _("Profile {name}").format(name=self.session.layout.name), f" ({about})"

    def show_change(self, outcome: change.Outcome, table: Sequence[Sequence[Cell]] = ()) -> None:
        self.is_change = False
        self.heading()
        self.report.table(table)
        preview.show(self.report, self.session, outcome, whole_diff=self.flags.diff)
        if self._summary:
            self._summary.add("".join(self._title()), outcome.plan)
        if self.flags.check and outcome.plan.changed:
            self.status = WOULD_CHANGE

    def tell_notices(self) -> None:
        notices = self.session.notices[self._notices_told :]
        self._notices_told += len(notices)
        self.report.tell(notices)

    def run(self, work: Callable[[], None]) -> int:
        """Return the exit status."""
        failure = self._failure_of(work)
        self.tell_notices()
        report, session = self.report, self.session
        if not failure and self.flags.strict and any(each.severity is Severity.WARNING for each in report.findings):
            failure, self.status = (codes.STRICT(),), FAILED
        report.tell(failure)
        is_untouched = self.is_change and not session.has_changed and not self.flags.json
        if failure and is_untouched and not any(map(history_codes.REVERT_FAILED.matches, failure)):
            terminal.say(_("Nothing was changed."), stream=sys.stderr)
        report.changed |= session.has_changed
        report.host_version = session.host_version
        report.profile = None if self.is_for_all else report.profile or session.profile_name
        is_ok = self.status in (OK, WOULD_CHANGE)
        if self._summary and (self._summary.actions or failure):
            self._summary.write(report, is_ok)
        report.finish(ok=is_ok)
        return self.status

    def _failure_of(self, work: Callable[[], None]) -> tuple[Finding, ...]:
        try:
            with self.session:
                work()
        except Refusal as refusal:
            self.status = FAILED
            return refusal.findings
        except KeyboardInterrupt:
            self.status = INTERRUPTED
            return (general.INTERRUPTED(),)
        except (BrokenPipeError, UsageError):
            raise
        except Exception as error:
            self.status = FAILED
            return (crash_log.write(error),)
        return ()


def _options(flags: Flags) -> Options:
    allowed, denied = flags.allow_build, flags.deny_build
    if both := [name for name in allowed if name in denied]:
        raise UsageError(_("--allow-build and --deny-build both name {name}.").format(name=both[0]))
    return Options(
        env=os.environ,
        cwd=Path.cwd(),
        profile=flags.profile,
        dsh=flags.dsh,
        dsh_version=flags.dsh_version,
        dry_run=flags.dry_run or flags.check,
        boot=flags.boot,
        strict=flags.strict,
        builds=dict.fromkeys(allowed, True) | dict.fromkeys(denied, False),
        ask=cache(terminal.confirm) if terminal.can_ask() and not flags.json else None,
        listener=terminal.Progress(flags.quiet, flags.verbose),
    )


def fail_early(error: Exception, as_json: bool) -> int:
    """For a failure outside any command. Return the exit status."""
    if isinstance(error, UsageError):
        command, cause = " ".join(error.path), str(error)
        is_servers = command.endswith(" mcp add") and isinstance(error, UnknownOption)
        finding = codes.NEEDS_DASHES(cause=cause) if is_servers else codes.USAGE(cause=cause, command=command)
    else:
        finding = crash_log.write(error)
    report = Report(as_json)
    report.tell([finding])
    report.finish(ok=False)
    return WRONG_USAGE if codes.USAGE.matches(finding) else FAILED
