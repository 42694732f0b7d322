"""One run of one command, and the one place where a failure becomes output and an exit status."""

from __future__ import annotations

import os
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm import __version__
from dsh_pm.cli import terminal
from dsh_pm.cli.options import Flags, UsageError
from dsh_pm.cli.report import Report
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding, Refusal, Severity
from dsh_pm.diagnostics.history_codes import REVERT_FAILED
from dsh_pm.diagnostics.plugin_codes import FAILED_PROFILES
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import Fields
from dsh_pm.language import _
from dsh_pm.operations.session import NO_CURRENT_FOLDER, Options, Session
from dsh_pm.profile.layout import profile_names

if TYPE_CHECKING:
    from dsh_pm.cli.preview import StepSummary
    from dsh_pm.operations.change import Outcome
    from dsh_pm.repair.migrate import PluginFields

OK = 0
FAILED = 1
WRONG_USAGE = 2
WOULD_CHANGE = 3
INTERRUPTED = 130


class Invocation:
    def __init__(self, flags: Flags, is_change: bool, variables: Mapping[str, str]) -> None:
        """`variables` are added to the environment of the command."""
        self._variables = variables
        self.flags = flags
        self.is_change = is_change
        self.status = OK
        self.session = Session(_options(flags, variables))
        self.report = Report(flags.json, flags.quiet, home=self.session.home, dry_run=self.session.options.dry_run)
        self.report.with_profile_in_hint = self.session.with_profile_in_hint
        self._is_for_all = False
        self._notices_told = 0
        self._title = ""
        self._summary: StepSummary | None = None
        summary_file = os.environ.get("GITHUB_STEP_SUMMARY")
        if summary_file and terminal.in_github_actions() and self.report.dry_run:
            from dsh_pm.cli import preview

            self._summary = preview.StepSummary(Path(summary_file))

    @property
    def is_ok(self) -> bool:
        return self.status in (OK, WOULD_CHANGE)

    def heading(self) -> None:
        """Tell the notices so far. The first time, also say which profile and which DSH the command works on."""
        self.tell_notices()
        if self._title:
            return
        host = self.session.host
        name = _("Profile {name}").format(name=self.session.layout.name)
        about = str(host) if host.version else _("no DSH found; assuming {version}").format(version=host.known.version)
        self._title = f"{name} ({about})"
        self.report.say((name, "bold"), f" ({about})")
        if host.version and not host.command and not host.is_recorded:
            from dsh_pm.diagnostics.boot_codes import NOT_MEASURED

            if not any(map(NOT_MEASURED.matches, self.session.notices)):
                self.report.tell([general.UNRECORDED_HOST(host=host, nearest=host.known.version)])

    def show_change(self, outcome: Outcome, migrated: Sequence[PluginFields] = ()) -> None:
        from dsh_pm.cli import preview

        self.is_change = False
        self.heading()
        preview.show(self.report, self.session, outcome, self.flags.diff, migrated)
        if self._summary:
            self._summary.add(self._title, outcome.plan)
        if self.flags.check and outcome.plan.changed:
            self.status = WOULD_CHANGE

    def tell_notices(self) -> None:
        """Tell those that are new. All stay in the session, since --strict refuses a change for a warning among them."""
        self.report.tell(self.session.notices[self._notices_told :])
        self._notices_told = len(self.session.notices)

    def run(self, work: Callable[[], None]) -> None:
        """Do the work, report its failure, and set `status`."""
        report = self.report
        failure: Sequence[Finding] = ()
        try:
            with self.session:
                work()
        except Refusal as refusal:
            self.status = FAILED
            failure = refusal.findings
        except KeyboardInterrupt:
            self.status = INTERRUPTED
            failure = [general.INTERRUPTED()]
        except UsageError:
            raise
        except Exception as error:
            self.status = FAILED
            failure = [_log_crash(error)]
        self.tell_notices()
        has_warning = any(finding.severity is Severity.WARNING for finding in report.findings)
        if not failure and self.flags.strict and has_warning:
            self.status = FAILED
            failure = [general.STRICT()]
        if failure:
            self._tell_failure(failure)
        report.changed |= self.session.has_changed
        report.host_version = self.session.host_version
        if not self._is_for_all:
            report.profile = report.profile or self.session.profile_name
        if self._summary and (self._summary.actions or failure):
            self._summary.write(report, self.is_ok)

    def _tell_failure(self, failure: Sequence[Finding]) -> None:
        self.report.tell(failure)
        is_untouched = not self.session.has_changed and not any(map(REVERT_FAILED.matches, failure))
        if self.is_change and is_untouched and not self.flags.json:
            terminal.say(_("Nothing was changed."), stream=sys.stderr)

    def fail_if_any_error(self, findings: Iterable[Finding]) -> None:
        if any(finding.is_error for finding in findings):
            self.status = FAILED

    def for_every_profile(self, work: Callable[[Invocation], None], only: Iterable[str] | None = None) -> None:
        """Do the work for each profile in turn. A failure in one does not stop the rest, but Ctrl-C does."""
        if self.flags.profile is not None:
            raise UsageError(_("--all covers every profile, so it cannot be used with -p."))
        report = self.report
        is_change = self.is_change
        self.is_change = False
        self._is_for_all = True
        results: list[Fields] = []
        failed = []
        for name in profile_names(self.session.home) if only is None else only:
            if results:
                report.say()
            part = Invocation(self.flags._replace(profile=name), is_change, self._variables)
            part.run(partial(part._work_under_heading, work))
            errors = sum(finding.is_error for finding in part.report.findings)
            summary = {"name": name, "ok": part.is_ok, "changed": part.report.changed, "errors": errors}
            results.append(summary | part.report.fields())
            report.changed |= part.report.changed
            report.actions = [*report.actions, *part.report.actions]
            report.findings += part.report.findings
            self.status = max(self.status, part.status, key=[OK, WOULD_CHANGE, FAILED, INTERRUPTED].index)
            if part.status == FAILED:
                failed.append(name)
            if part.status == INTERRUPTED:
                break
        report.result["profiles"] = results
        if failed:
            report.tell([FAILED_PROFILES(count=len(failed), total=len(results), names=", ".join(failed))])
        elif not results:
            report.say(_("No profiles yet. DSH or 'dshpm add' creates the first."))

    def _work_under_heading(self, work: Callable[[Invocation], None]) -> None:
        """The heading comes first, so that a failure stands under the right profile's name."""
        self.heading()
        work(self)


def _options(flags: Flags, variables: Mapping[str, str]) -> Options:
    builds = dict.fromkeys(flags.allow_build or [], True)
    for name in flags.deny_build or []:
        if builds.get(name):
            raise UsageError(_("--allow-build and --deny-build both name {name}.").format(name=name))
        builds[name] = False
    if flags.boot and flags.no_boot:
        raise UsageError(_("--boot and --no-boot cannot be used together."))
    try:
        cwd = Path.cwd()
    except FileNotFoundError:  # It may be a plugin's folder, which an update has replaced.
        raise NO_CURRENT_FOLDER.refusal() from None
    can_ask = terminal.can_ask() and not flags.json
    return Options(
        env=ChainMap(dict(variables), os.environ),
        cwd=cwd,
        profile=flags.profile,
        dsh=flags.dsh,
        dsh_version=flags.dsh_version,
        dry_run=flags.dry_run or flags.check,
        boot=flags.boot,
        no_boot=flags.no_boot,
        strict=flags.strict,
        builds=builds,
        ask=cache(terminal.confirm) if can_ask else None,
        choose=cache(terminal.choose) if can_ask else None,
        listener=terminal.Progress(flags.quiet, flags.verbose),
    )


def fail_early(error: Exception, as_json: bool) -> int:
    """Report a failure outside any command, and return the exit status."""
    report = Report(as_json)
    if isinstance(error, UsageError):
        report.tell([error.diagnostic(cause=error, command=error.command)])
    elif isinstance(error, Refusal):
        report.tell(error.findings)
    else:
        report.tell([_log_crash(error)])
    report.finish(ok=False)
    return WRONG_USAGE if isinstance(error, UsageError) else FAILED


def _log_crash(error: Exception) -> Finding:
    """The log leaves the arguments out, since one may be a secret. It is not in the cache, which may be the fault."""
    import platform
    import tempfile
    import traceback

    cause = replace_in_text("".join(traceback.format_exception_only(error))).strip()[:300]
    about = f"dshpm {__version__}, Python {sys.version.split()[0]}, {platform.platform()}"
    text = replace_in_text("".join([about, "\n\n", *traceback.format_exception(error)]))
    try:
        with tempfile.NamedTemporaryFile(prefix="dshpm-", suffix=".log", delete=False) as log:
            log.write(text.encode(errors="backslashreplace"))
    except OSError:
        return general.INTERNAL_WITHOUT_LOG(cause=cause)
    return general.INTERNAL(cause=cause, log=log.name)
