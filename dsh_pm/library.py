"""The Python library: a thin caller of the operations. docs/python.md is its manual.

The names that `dsh_pm` exports are kept in every later release. Nothing else is public.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dsh_pm.diagnostics import finding
from dsh_pm.formats import secret_memory
from dsh_pm.formats.values import to_json
from dsh_pm.operations import config, doctor, history, listing, plugins, results, sync
from dsh_pm.operations.change import Outcome
from dsh_pm.operations.listing import Plugin as Plugin
from dsh_pm.operations.results import Action as Action
from dsh_pm.operations.results import Finding as Finding
from dsh_pm.operations.results import Location as Location
from dsh_pm.operations.session import Options, Session

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a change did or would do, or what `doctor` found."""

    ok: bool
    changed: bool
    dry_run: bool
    actions: list[Action]
    findings: list[Finding]
    diff: str
    change: int | None
    restart: bool
    trial: str | None = None


@dataclass(frozen=True, kw_only=True)
class Export:
    text: str
    findings: list[Finding]


class Refusal(Exception):
    """The operation was refused or failed, and the profile is as it was."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "; ".join(finding.message for finding in self.findings)


def open_profile(
    name: str | None = None,
    *,
    home: StrPath | None = None,
    dsh: StrPath | None = None,
    dsh_version: str | None = None,
    env: Mapping[str, str] | None = None,
) -> Profile:
    """Name a profile. Nothing is read until a method is called, and each call reads it afresh."""
    options = Options(
        env=dict(os.environ if env is None else env),
        cwd=Path.cwd(),
        profile=name,
        home=None if home is None else os.fspath(home),
        dsh=None if dsh is None else os.fspath(dsh),
        dsh_version=dsh_version,
    )
    return Profile(options)


class Profile:
    """Each method does what the command of the same name does. Get one from `open_profile`."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def add(
        self,
        *sources: StrPath,
        config: Mapping[str, object] | None = None,
        force: bool = False,
        accept_risk: bool = False,
        builds: Mapping[str, bool] | None = None,
        dry_run: bool = False,
        boot: bool | None = None,
    ) -> Result:
        with self._session(dry_run, boot, builds) as session:
            texts = []
            for source in sources:
                if isinstance(source, str):
                    texts.append(source)
                else:
                    texts.append(str(Path(source).absolute()))
            settings = list((config or {}).items())
            return _result(session, plugins.add(session, texts, settings, force=force, accept_risk=accept_risk))

    def remove(self, *names: str, keep_config: bool = False, dry_run: bool = False, boot: bool | None = None) -> Result:
        with self._session(dry_run, boot) as session:
            return _result(session, plugins.remove(session, names, keep_config=keep_config))

    def update(
        self,
        *names: str,
        latest: bool = False,
        accept_risk: bool = False,
        builds: Mapping[str, bool] | None = None,
        dry_run: bool = False,
        boot: bool | None = None,
    ) -> Result:
        with self._session(dry_run, boot, builds) as session:
            return _result(session, plugins.update(session, names, latest=latest, accept_risk=accept_risk))

    def enable(self, *names: str, dry_run: bool = False, boot: bool | None = None) -> Result:
        with self._session(dry_run, boot) as session:
            return _result(session, plugins.enable(session, names))

    def disable(
        self, *names: str, accept_risk: bool = False, dry_run: bool = False, boot: bool | None = None
    ) -> Result:
        with self._session(dry_run, boot) as session:
            return _result(session, plugins.disable(session, names, accept_risk=accept_risk))

    def get_config(self, name: str, key: str | None = None, *, reveal: bool = False) -> object:
        """Secrets are masked as by `config get`: those inside a mapping or list, and those that a variable gave."""
        with self._session() as session:
            return to_json(config.get_value(session, name, key).shown(reveal))

    def set_config(
        self, name: str, key: str, value: object, *, dry_run: bool = False, boot: bool | None = None
    ) -> Result:
        with self._session(dry_run, boot) as session:
            return _result(session, config.set_keys(session, name, [(key, value)]))

    def unset_config(self, name: str, key: str, *, dry_run: bool = False, boot: bool | None = None) -> Result:
        with self._session(dry_run, boot) as session:
            return _result(session, config.unset_key(session, name, key))

    def sync(
        self,
        file: StrPath,
        *,
        prune: bool = False,
        locked: bool = False,
        builds: Mapping[str, bool] | None = None,
        dry_run: bool = False,
        boot: bool | None = None,
    ) -> Result:
        with self._session(dry_run, boot, builds) as session:
            return _result(session, sync.sync(session, Path(file), prune=prune, locked=locked))

    def undo(self, change: int | None = None, *, dry_run: bool = False, boot: bool | None = None) -> Result:
        with self._session(dry_run, boot) as session:
            return _result(session, history.undo(session, change))

    def export(self, output: StrPath | None = None, *, lock: bool = False, force: bool = False) -> Export:
        with self._session() as session:
            text, findings = sync.export(session, None if output is None else Path(output), lock=lock, force=force)
            return Export(text=text, findings=_findings(session, *session.notices, *findings))

    def doctor(
        self,
        *,
        fix: bool = False,
        builds: Mapping[str, bool] | None = None,
        dry_run: bool = False,
        boot: bool | None = None,
    ) -> Result:
        """Errors in the profile are its result, and raise nothing."""
        with self._session(dry_run, boot, builds) as session:
            diagnosis = doctor.doctor(session, fix=fix)
            return _result(session, diagnosis.repair, diagnosis.findings)

    def plugins(self) -> list[Plugin]:
        with self._session() as session:
            return listing.list_plugins(session).plugins

    @contextmanager
    def _session(
        self, dry_run: bool = False, boot: bool | None = None, builds: Mapping[str, bool] | None = None
    ) -> Iterator[Session]:
        options = replace(self._options, cwd=Path.cwd(), dry_run=dry_run, builds=builds or {})
        session = Session(replace(options, boot=bool(boot), no_boot=boot is False))
        with secret_memory.remembering():
            try:
                with session:
                    yield session
            except finding.Refusal as refusal:
                raise Refusal(_findings(session, *refusal.findings, *session.notices)) from None


def _findings(session: Session, *findings: finding.Finding) -> list[Finding]:
    return [results.finding(session.with_profile_in_hint(own)) for own in findings]


def _result(session: Session, outcome: Outcome | None, more: Iterable[finding.Finding] = ()) -> Result:
    """`doctor` has no outcome, unless it was to fix the profile."""
    findings = [*session.notices, *(outcome.plan.findings if outcome else ()), *more]
    result = Result(
        ok=not any(finding.is_error for finding in findings),
        changed=False,
        dry_run=session.options.dry_run,
        actions=[],
        findings=_findings(session, *findings),
        diff="",
        change=None,
        restart=False,
    )
    if outcome is None:
        return result
    return replace(
        result,
        changed=outcome.plan.changed,
        actions=list(map(results.action, outcome.plan.actions)),
        diff=outcome.plan.diff(),
        change=outcome.change,
        restart=outcome.restart,
        trial=outcome.trial,
    )
