"""One use of one profile: what the caller handed in, and the host and scratch space that follow from it."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from dsh_pm.checks import rules
from dsh_pm.checks.config import known_secrets
from dsh_pm.diagnostics import config_codes, general
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Place, Refusal, first_few
from dsh_pm.diagnostics.general import NOT_FOUND
from dsh_pm.diagnostics.history_codes import DAMAGED_RECORD
from dsh_pm.formats import secret_memory
from dsh_pm.host import find
from dsh_pm.host.model import Host
from dsh_pm.language import _
from dsh_pm.profile import history, store
from dsh_pm.profile.layout import Layout, default_name, dsh_home, implied_name, profile_names
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, context, filesystem

if TYPE_CHECKING:
    from dsh_pm.changes import builds
    from dsh_pm.sources.resolver import Resolver

_MAX_NAMES = 3

DAMAGED_COPY = DAMAGED_RECORD.variant(
    "the history is damaged: {cause}", "'dshpm doctor' names the changes that are affected.", ERROR
)
IS_A_FOLDER = NOT_FOUND.variant("a file operation failed: {cause}", "This is a folder. Give the path of a file.")
NAME_TOO_LONG = NOT_FOUND.variant("a file operation failed: {cause}", "Give a shorter name or path.")
NO_CURRENT_FOLDER = NOT_FOUND.variant(
    "the current folder no longer exists", "Go to another folder, and run the command again."
)
READ_ONLY = Diagnostic(
    "read-only",
    ERROR,
    message="the disk cannot be written: {cause}",
    hint="Make that disk writable and try again.",
    explanation="dshpm has to write to a disk or to its cache folder, and that place is read-only. Make it writable. "
    "`DSHPM_CACHE_DIR` moves the cache to another folder.",
)
CACHE_READ_ONLY = READ_ONLY.variant(
    "dshpm's cache cannot be written: {cause}", "Make {folder} writable, or set DSHPM_CACHE_DIR to another folder."
)
WHICH_PROFILE = general.NO_PROFILE.variant(
    "the default profile '{name}' does not exist in {home}, which has: {names}",
    "Name one with -p, or set DSHPM_PROFILE. To create '{name}', name it with -p.",
)
HALF_CHANGED = general.INTERRUPTED.variant(
    "another change was interrupted or is still running, so this preview starts from a half-changed profile",
    "Any command that is not a dry run reverts an interrupted change.",
    WARNING,
)
DSH_CHANGED = Diagnostic(
    "dsh-changed",
    INFO,
    message="your last change was for DSH {version}; on {host} this no longer loads: {names}. Run '{command}'.",
    hint="",
    explanation="DSH's version is not the one of the profile's last change, and a plugin, row or preset does not load "
    "on this one. `dshpm migrate --dry-run` shows what would make the profile work on it.",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Options:
    """All that an operation knows of its caller. What is None comes from `env`, or has its default."""

    env: Mapping[str, str]
    cwd: Path
    home: str | None = None
    profile: str | None = None
    dsh: str | None = None
    dsh_version: str | None = None
    dry_run: bool = False
    boot: bool = False
    no_boot: bool = False
    """Whether to skip the trial that new plugin code gets by default. DSHPM_NO_BOOT in `env` does the same."""
    strict: bool = False
    builds: Mapping[str, bool] = field(default_factory=dict)
    """Whether each named package may run its install scripts."""
    ask: Callable[[str, str], bool] | None = None
    """Shows a text and asks a yes-or-no question about it. None if nobody can be asked."""
    choose: Callable[[str, Sequence[str]], str] | None = None
    """Shows a text and asks for one of the answers. None if nobody can be asked."""
    listener: context.Listener = field(default_factory=context.Listener)


class Session:
    """Operations run inside its `with` block, in the thread that entered it."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.notices: list[Finding] = []
        """What came up on the way and is no part of the outcome, such as a killed change that was reverted."""
        self.has_changed = False
        self.has_compared_hosts = False
        """Whether the installed DSH was compared with the one of the last change. That is done once."""
        self.while_fetching: Callable[[], object] = lambda: None
        """Work to do while pnpm downloads."""
        self.suggested_profile: str | None = None
        """The profile that a set-up file names."""
        self._stack = ExitStack()

    def __enter__(self) -> Session:
        own_context = context.Context(self.options.env, self.options.listener, self.options.dry_run)
        self._stack.enter_context(context.use(own_context))
        self._stack.enter_context(secret_memory.remembering())
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stack.close()
        if isinstance(error, OSError):
            with context.use(context.Context(self.options.env)):
                raise _file_failure(error) from error

    @property
    def profile_name(self) -> str:
        if self.options.profile is not None:
            return self.options.profile
        return self.suggested_profile or self.default_profile

    @property
    def default_profile(self) -> str:
        return default_name(self.options.env)

    @cached_property
    def home(self) -> Path:
        with context.use(context.Context(self.options.env)):
            return dsh_home(self.options.home)

    @cached_property
    def layout(self) -> Layout:
        """Where the profile is. dshpm asks or refuses if nobody has named one and the default one is missing."""
        is_named = self.options.profile is not None or self.suggested_profile
        if not is_named and implied_name(self.home, self.options.env) is None:
            self._choose_profile()
        return Layout(self.home, self.profile_name)

    @property
    def assumed_layout(self) -> Layout:
        """The layout for a command that works without a profile too, and so never asks for one."""
        return Layout(self.home, self.profile_name)

    def _choose_profile(self) -> None:
        names = profile_names(self.home)
        if not self.options.choose:
            raise WHICH_PROFILE.refusal(name=self.default_profile, home=self.home, names=", ".join(names))
        text = _("The default profile '{name}' does not exist. Name one with -p, or choose one now.")
        chosen = self.options.choose(text.format(name=self.default_profile), tuple(names))
        self.options = replace(self.options, profile=chosen)
        # The Desktop app's profile has a DSH of its own.
        vars(self).pop("host", None)

    @cached_property
    def host(self) -> Host:
        executable = self.options.dsh or self.options.env.get("DSHPM_DSH")
        host, problems = find.find(executable, self.options.dsh_version, self.home, self.profile_name)
        self.notices += problems
        return host

    @property
    def host_version(self) -> str | None:
        """None also if the host has not been looked for."""
        return self.host.version if "host" in vars(self) else None

    @cached_property
    def resolver(self) -> Resolver:
        from dsh_pm.sources.resolver import Resolver

        made = Resolver(lambda: self.while_fetching())
        self._stack.callback(made.close)
        return made

    @cached_property
    def consent(self) -> builds.Consent:
        from dsh_pm.changes import builds

        def ask_to_build(package: str, scripts: str) -> bool:
            heading = _("{package} wants to run code to install:").format(package=package)
            return bool(ask and ask(f"{heading}\n{scripts}", _("Run it?")))

        ask = self.options.ask
        return builds.Consent(self.options.builds, ask_to_build if ask else None)

    def of_profile(self, name: str) -> Session:
        """Return a session for another profile. It ends with this one, and its notices are this one's."""
        other = Session(replace(self.options, profile=name))
        other.notices = self.notices
        other._stack = self._stack
        return other

    def move_to(self, home: Path) -> None:
        """Work in a scratch home from now on, with the DSH that the real home leads to."""
        _host = self.host
        self.layout = Layout(home, self.profile_name)

    def with_profile_in_hint(self, finding: Finding) -> Finding:
        """Add -p to the commands of a finding's hint, if they need it to reach the profile that it is about."""
        name = self.profile_name
        if finding.at:
            folder = Path(finding.at.file).parent
            if folder.parent == self.home / "profiles":
                name = folder.name
        if name == implied_name(self.home, self.options.env):
            return finding
        return finding.for_profile(name)

    def clear_up_tries(self) -> None:
        """What a killed `try` left holds a copy of the credentials, so any command clears it up."""
        for folder in cache.abandoned("try"):
            from dsh_pm.trial import try_run

            self.notices += try_run.clear_up_after_kill(folder)

    def open(self, to_change: bool = False) -> Profile:
        """Return the profile, after reverting a change that a killed command left."""
        layout = self.layout
        known_secrets.learn_home(layout, self.options.cwd)
        self.clear_up_tries()
        if self.options.dry_run:
            if history.interrupted(layout):
                self.notices.append(HALF_CHANGED())
        elif history.interrupted(layout) or (layout.write_lock.exists() and os.access(layout.folder, os.W_OK)):
            from dsh_pm.transaction import apply

            self.notices += apply.recover(layout, wait=to_change)
        profile = Profile.open(layout, self.host)
        if not self.has_compared_hosts and self.host.command:
            self.has_compared_hosts = True
            self._compare_hosts(profile)
        return profile

    def _compare_hosts(self, profile: Profile) -> None:
        """Note what loaded on the DSH of the last change, and does not load on this one."""
        version = history.last_dsh(profile.layout)
        if not version or version == self.host.version:
            return
        notice = since(profile, version, profile.layout.command("migrate"))
        if notice:
            self.notices.append(notice)


def _file_failure(error: OSError) -> Refusal:
    causes = {
        errno.ENOSPC: general.DISK_FULL,
        errno.EDQUOT: general.DISK_FULL,
        errno.EROFS: READ_ONLY,
        errno.ENOENT: NOT_FOUND,
        errno.ENOTDIR: NOT_FOUND,
        errno.ELOOP: NOT_FOUND,
        errno.EISDIR: IS_A_FOLDER,
        errno.ENAMETOOLONG: NAME_TOO_LONG,
        errno.EFBIG: general.TOO_LARGE,
    }
    at = None
    if error.filename:
        at = Place(filesystem.ordinary(str(error.filename2 or error.filename)))
    if isinstance(error, store.Damaged):
        return DAMAGED_COPY.refusal(cause=error)
    if at and error.errno in (errno.EACCES, errno.EROFS):
        path = Path(os.path.realpath(at.file))
        folder = cache.folder().resolve()
        # A cache that does not exist yet fails at the first of its parents that cannot be made.
        if path.is_relative_to(folder) or folder.is_relative_to(path):
            return CACHE_READ_ONLY.refusal(cause=error.strerror, folder=folder, at=at)
    return causes.get(error.errno or 0, general.FILES_IN_USE).refusal(cause=error.strerror or error, at=at)


def since(profile: Profile, version: str, command: str) -> Finding | None:
    """Name what no longer loads. A fault that the earlier DSH `version` would have too is not the new one's doing."""
    from dsh_pm.changes import plan

    faults = _faults(profile)
    if not faults:
        return None
    earlier = _faults(Profile(profile.layout, Host(version), profile.disk))
    names = []
    for finding in plan.new_findings(faults, [fault.key for fault in earlier]):
        names.append(finding.plugin or finding.subject or finding.code)
    if not names:
        return None
    shown = first_few(list(dict.fromkeys(names)), _MAX_NAMES)
    return DSH_CHANGED(host=profile.host, version=version, names=shown, command=command)


def _faults(profile: Profile) -> list[Finding]:
    """DSH starts without a preset or with a wrong value, so those are no errors, but they do not load either."""
    unread = (config_codes.FOLDER_NOT_READ.code, config_codes.PRESET_BROKEN.code, config_codes.PRESET_PERSONA.code)
    blocking = set(rules.blocking(profile))
    return [finding for finding in rules.check(profile) if finding in blocking or finding.code in unread]
