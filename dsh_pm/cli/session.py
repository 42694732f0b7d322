"""One run of one command: its profile, its host, and the way of a change from plan to disk."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import typer

from dsh_pm.cli import terminal
from dsh_pm.cli.report import Report
from dsh_pm.diagnostics.finding import Caution, Finding, Note, Refusal, refuse
from dsh_pm.edits import config_check
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.host import find
from dsh_pm.host.model import Host
from dsh_pm.profile import history
from dsh_pm.profile.layout import Layout, dsh_home
from dsh_pm.profile.model import Profile

if TYPE_CHECKING:
    from dsh_pm.edits.builds import Consent
    from dsh_pm.edits.plan import Plan
    from dsh_pm.sources.resolver import Resolver

_MAX_ROUNDS = 200


@dataclass
class Options:
    profile: str | None = None
    json: bool = False
    dsh: str | None = None
    dsh_version: str | None = None
    dry_run: bool = False
    check: bool = False
    boot: bool = False
    allow_build: Sequence[str] | None = None
    deny_build: Sequence[str] | None = None


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.is_dry = options.dry_run or options.check
        self.report = Report(options.json, options.profile or "web", dsh_home(), dry_run=self.is_dry)
        self.status = 0
        self._planning: Profile | None = None
        self.means_to_change = False
        self.locate: Callable[[Finding], Finding] = lambda finding: finding

    @cached_property
    def layout(self) -> Layout:
        self.report.profile = "web" if self.options.profile is None else self.options.profile
        return Layout(dsh_home(), self.report.profile)

    @cached_property
    def host(self) -> Host:
        host, problems = find.find(self.options.dsh, self.options.dsh_version, self.layout.home)
        self.report.host_version = host.version
        self.report.tell(problems)
        return host

    @cached_property
    def resolver(self) -> Resolver:
        from dsh_pm.sources.resolver import Resolver

        return Resolver(self._get_ready)

    @cached_property
    def consent(self) -> Consent:
        from functools import cache

        from dsh_pm.edits.builds import Consent

        allowed, denied = self.options.allow_build or (), self.options.deny_build or ()
        if both := [name for name in allowed if name in denied]:
            raise typer.BadParameter(f"--allow-build and --deny-build both name {both[0]}.")
        given = dict.fromkeys(allowed, True) | dict.fromkeys(denied, False)
        return Consent(given, cache(terminal.ask_to_build) if terminal.can_ask() and not self.options.json else None)

    def _get_ready(self) -> None:
        """What a change will need anyway: the findings of the profile as it is, and the code that applies it."""
        if self._planning:
            from dsh_pm import rules

            rules.check(self._planning)
            for module in ("changes.preset_add", "changes.toggle", "changes.actions", "apply.transaction"):
                importlib.import_module(f"dsh_pm.{module}")
            importlib.import_module("hashlib")

    def close(self) -> None:
        if "resolver" in vars(self):
            self.resolver.close()

    def open(self, to_change: bool = False) -> Profile:
        """The profile, once a change that a killed command left has been reverted."""
        layout, is_writing = self.layout, to_change and not self.is_dry
        if history.interrupted(layout) or (
            not self.is_dry and layout.write_lock.exists() and os.access(layout.folder, os.W_OK)
        ):
            if self.is_dry:
                message = "a change was cut short or is under way, so this plan starts from its halfway state"
                self.report.tell([Caution("interrupted", message, "Any command that is no dry run reverts it.")])
            else:
                from dsh_pm.transaction import apply

                self.report.tell(apply.recover(layout, wait=is_writing))
        return Profile.open(layout, self.host)

    def heading(self) -> None:
        host = self.host
        about = f"DSH {host.version}" if host.version else f"no DSH found; ids as in {host.known.version}"
        self.report.say((f"Profile {self.layout.name}", "bold"), f" ({about})")
        if host.version and not host.command and not host.is_recorded:
            message = f"dshpm has no record of {host}, and takes it to behave like {host.known.version}"
            hint = (
                "Version ranges are judged exactly; its own row ids and packages are not. Install it, and give --dsh."
            )
            self.report.tell([Note("unknown", message, hint)])

    def change(self, summary: str, make: Callable[[Profile], Plan]) -> Plan:
        """Plan without the lock, for which DSH's settings wait only briefly. Plan again if overtaken."""
        self.means_to_change = True
        for _ in range(_MAX_ROUNDS):
            profile = self._planning = self.open(to_change=True)
            try:
                plan = self._tried(make(profile))
            except Refusal:
                if self._is_overtaken(profile):
                    continue
                raise
            diff = plan.diff() if plan.changed and (self.is_dry or self.options.json) else ""
            if not plan.changed and self._is_overtaken(profile):
                continue
            if self.is_dry or not plan.changed or self._apply(plan, summary):
                if plan.changed and not self.is_dry:
                    plan = replace(plan, findings=config_check.once_applied(plan.findings, plan.before))
                self._show(plan, diff)
                return plan
        raise refuse("locked", "the profile keeps changing under dshpm", "Let the other program finish.")

    def _is_overtaken(self, profile: Profile) -> bool:
        return not self.is_dry and (profile.disk.is_stale() or history.interrupted(self.layout) is not None)

    def _awaits_install(self, plan: Plan) -> bool:
        return any(install and (install.builds or not install.package) for install in plan.after.installs.values())

    def _tried(self, plan: Plan) -> Plan:
        if not self.options.boot or not plan.changed or (self._awaits_install(plan) and not self.is_dry):
            return plan
        if self._awaits_install(plan):
            note: Finding = Caution(
                "cannot-boot", "the result can be tried only after pnpm has run", "A real run tries it."
            )
        else:
            note = self._try(plan.after, plan.before)
        return replace(plan, findings=(*plan.findings, note))

    def _try(self, after: Profile, before: Profile | None = None) -> Finding:
        from dsh_pm.boot import trial

        return trial.try_change(after, before)

    def _apply(self, plan: Plan, summary: str) -> bool:
        from dsh_pm.transaction import apply

        verify = self._try if self.options.boot and self._awaits_install(plan) else None
        self.report.result["change"] = apply.apply(plan, replace_in_text(summary), verify)
        self.means_to_change = self.report.result["change"] is None
        return not self.means_to_change

    def _show(self, plan: Plan, diff: str) -> None:
        report = self.report
        self.means_to_change = False
        report.changed = plan.changed
        report.result.update(restart=plan.changed and plan.needs_restart, change=report.result.get("change"))
        self.heading()
        report.show_plan(plan.actions, [self.locate(finding) for finding in plan.findings])
        report.show_diff(diff)
        if not plan.changed:
            report.say("Nothing to change.")
        elif self.is_dry:
            report.say(
                "This was a dry run, and nothing was written." + " DSH would need a restart." * plan.needs_restart
            )
            self.status = 3 if self.options.check else 0
        else:
            effect = "Restart DSH to apply this." if plan.needs_restart else "A running DSH needs no restart."
            suffix = f" -p {self.layout.name}" * (self.layout.name != "web")
            way = f"To redo: dshpm undo {report.result['change']}" if plan.undoes else "To go back: dshpm undo"
            report.say(f"{effect} {way}{suffix}")
