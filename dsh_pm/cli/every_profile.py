"""--all: one command for each profile in turn, with one report and one exit status."""

from collections.abc import Callable, Iterable

from dsh_pm.cli.invocation import FAILED, INTERRUPTED, OK, WOULD_CHANGE, Invocation
from dsh_pm.cli.report import Report
from dsh_pm.cli.usage import UsageError
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import profiles as codes
from dsh_pm.formats.values import Fields
from dsh_pm.language import _
from dsh_pm.operations import results
from dsh_pm.profile.layout import profile_names


class _PartOfReport(Report):
    def finish(self, ok: bool) -> None:
        """The whole command prints the one JSON document."""


class _ForOneProfile(Invocation):
    """Its heading comes first, so that a failure stands under the name of its profile."""

    def __init__(self, whole: Invocation, name: str, is_change: bool) -> None:
        super().__init__(replace(whole.flags, profile=name), is_change)
        self.report = _PartOfReport(**vars(self.report))
        self._has_heading = False

    def heading(self) -> None:
        if self._has_heading:
            self.tell_notices()
        else:
            self._has_heading = True
            super().heading()

    def run(self, work: Callable[[], None]) -> int:
        def headed() -> None:
            self.heading()
            work()

        return super().run(headed)

    def fields(self) -> Fields:
        report = self.report
        return {
            "name": self.session.profile_name,
            "ok": self.status in (OK, WOULD_CHANGE),
            "changed": report.changed,
            "errors": sum(each.is_error for each in report.findings),
            "host": {"version": report.host_version},
            "actions": [results.action_fields(each) for each in report.actions],
            "result": report.result,
            "findings": [results.finding_fields(each) for each in report.findings],
        }


def run(cli: Invocation, work: Callable[[Invocation], None], only: Iterable[str] | None = None) -> None:
    """A failure in one profile does not stop the rest. Ctrl-C does."""
    if cli.flags.profile is not None:
        raise UsageError(_("--all covers every profile, so it cannot be used with -p."))
    is_change, cli.is_change, cli.is_for_all = cli.is_change, False, True
    report, parts = cli.report, list[_ForOneProfile]()
    for name in profile_names(cli.session.home) if only is None else only:
        if parts:
            report.say("")
        parts.append(part := _ForOneProfile(cli, name, is_change))
        if part.run(lambda: work(parts[-1])) == INTERRUPTED:
            break
    report.result["profiles"] = [part.fields() for part in parts]
    report.changed = any(part.report.changed for part in parts)
    report.actions = [action for part in parts for action in part.report.actions]
    report.findings += [finding for part in parts for finding in part.report.findings]
    statuses = [part.status for part in parts]
    cli.status = next((status for status in (INTERRUPTED, FAILED, WOULD_CHANGE) if status in statuses), OK)
    if failed := [part.session.profile_name for part in parts if part.status == FAILED]:
        report.tell([codes.FAILED_PROFILES(count=len(failed), total=len(parts), names=", ".join(failed))])
    elif not parts:
        report.say(_("No profiles yet. DSH or 'dshpm add' creates the first."))
