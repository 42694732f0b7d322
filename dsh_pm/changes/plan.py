"""The difference between a profile and the next one, checked by the rules."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.changes import actions, user_files
from dsh_pm.changes.actions import Action
from dsh_pm.checks import config_check, host, rules
from dsh_pm.checks.config import known_secrets
from dsh_pm.diagnostics import general, history_codes, plugin_codes
from dsh_pm.diagnostics.finding import WARNING, Finding, Place, Refusal, format_hint
from dsh_pm.diagnostics.history_codes import ERROR_REMAINS
from dsh_pm.diagnostics.plugin_codes import PROFILE_EXISTS
from dsh_pm.formats import secret_memory, secrets
from dsh_pm.language import _, plural
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import layout as profile_layout
from dsh_pm.profile.installs import Install
from dsh_pm.profile.layout import WORKSPACE, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.system import filesystem

if TYPE_CHECKING:
    from dsh_pm.profile.history import Move
    from dsh_pm.profile.store import Item

_ERRORS_NAMED = 3

MORE_ERRORS_REMAIN = ERROR_REMAINS.variant("more errors remain in {files}: {count}", "'dshpm doctor' lists them all.")
LINKED_SCOPE = general.CANNOT_EDIT.variant(
    "{link} is a link, so changing {plugin} would change the files that it points to",
    "Replace that link with a real folder, and link each package in it instead.",
)
FAULT_ACCEPTED = plugin_codes.RISK_ACCEPTED.variant(
    "allowed at your own risk: {cause}", "If DSH does not start, run 'dshpm undo'.", WARNING
)
FOLDER_IN_THE_WAY = PROFILE_EXISTS.variant("{folder} already exists, but is not a profile", "Move it away first.")


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A change that the rules have accepted."""

    before: Profile
    after: Profile
    files: dict[Path, tuple[bytes | None, bytes | None]]
    """Old and new content, for each file that differs."""
    actions: tuple[Action, ...] = ()
    findings: tuple[Finding, ...] = ()
    """The change's notes, the warnings that it adds, and a warning for the errors that remain."""
    old_errors: tuple[str, ...] = ()
    tolerated: tuple[str, ...] = ()
    """The keys of errors that the result may have."""
    undoes: int | None = None
    restores_lock: bool = False
    """The lock file goes back to the very bytes that went with this package.json, whatever pnpm makes of it."""
    is_exact: bool = False
    """It brings back an earlier state, so pnpm does not run: each package is copied from its `hand_copy`."""
    pnpm_files: Path | None = None
    """For an exact plan: the folder whose records of pnpm replace those in node_modules."""
    secrets: secret_memory.Memory = field(default_factory=secret_memory.current)
    """What the operation knew, so that the diff is masked also after it has ended."""
    new_errors: tuple[str, ...] = ()
    """The keys of the errors that the result has, and of the risks that were accepted for it."""
    modes: Mapping[Path, int] = field(default_factory=dict)
    """The permission bits that some of `files` get. Any other file keeps its own."""
    moves_aside: tuple[Path, ...] = ()
    """Files or folders of the home, of any size, that move into the history."""
    brings_back: Mapping[Path, Item] = field(default_factory=dict)
    """For an undo: those that come back from the history."""
    is_rescue: bool = False
    """Its undo brings faults back on purpose."""

    def __post_init__(self) -> None:
        # A change always says what it is, whoever makes the plan and whatever lines they leave out.
        if self.changed and not self.actions:
            object.__setattr__(self, "actions", actions.of_bookkeeping(self.after, self.files))

    @property
    def changed(self) -> bool:
        return bool(self.files or self.after.installs or self.moves_aside or self.brings_back)

    @property
    def starts_new_profile(self) -> bool:
        """The profile does not exist, and is created on the way, so its name may be mistyped."""
        return self.changed and not self.before.exists

    @property
    def is_judged_in_place(self) -> bool:
        """Some of its packages are complete only once they are installed, so a trial has to wait until then."""
        return any(install and (install.builds or not install.package) for install in self.after.installs.values())

    @cached_property
    def needs_restart(self) -> bool:
        return actions.needs_restart(self.before, self.after, self.files)

    def shown_files(self) -> dict[Path, tuple[bytes | None, bytes | None]]:
        """dshpm's own records and private files are left out. A new profile is compared with DSH's template."""
        known_secrets.learn_config(self.before, self.after)
        layout = self.after.layout
        sides = {path: (self.before.read(path), new) for path, (_, new) in self.files.items()}
        return {
            path: (old, new)
            for path, (old, new) in sorted(sides.items())
            if old != new and layout.records not in path.parents and path != layout.lock and not layout.is_private(path)
        }

    def diff(self) -> str:
        layout = self.after.layout
        with secret_memory.remembering(self.secrets):
            return "".join(secrets.unified(layout.relative(path), *sides) for path, sides in self.shown_files().items())


def errors(profile: Profile) -> tuple[str, ...]:
    """Return the keys of the findings that block."""
    return tuple(finding.key for finding in rules.blocking(profile))


def new_findings(findings: Iterable[Finding], known: Iterable[str]) -> list[Finding]:
    """The findings that the known keys do not account for."""
    left, added = Counter(known), []
    for finding in findings:
        left[finding.key] -= 1
        if left[finding.key] < 0:
            added.append(finding)
    return added


def added_errors(profile: Profile, tolerated: Iterable[str]) -> list[Finding]:
    known = list(tolerated)
    blocking = [finding.as_error() for finding in rules.blocking(profile)]
    return [error for error in new_findings(blocking, known) if not is_accepted_risk(error, known)]


def make(
    before: Profile,
    after: Profile,
    blocks: Callable[[Finding], bool] = lambda _: False,
    tolerated: Iterable[str] = (),
    is_exact: bool = False,
) -> Plan:
    """Refuse for the errors that the change adds, and for each added warning that `blocks`."""
    after = _respecting_links(after)
    notes = tuple(dict.fromkeys(after.notes))
    if after.is_same_as(before):
        return Plan(before, after, {}, findings=notes)
    if after.installs and not is_exact and after.read(after.layout.workspace) is None:
        after = after.write(after.layout.workspace, WORKSPACE)
    if not is_exact:
        after = _with_lock_sections(before, after)
    unchecked = config_check.for_plan(before, after)
    old, old_errors = rules.check(before), errors(before)
    allowed = tuple((Counter(old_errors) | Counter([*tolerated, *map(risk_key, after.accepted_risks)])).elements())
    others = new_findings(
        (finding for finding in rules.check(after) if not finding.is_error), (found.key for found in old)
    )
    others += [note for note in unchecked if note not in others]
    strictly = [found.as_error() for found in others if blocks(found)]
    if blocking := dict.fromkeys(added_errors(after, allowed) + strictly):
        raise Refusal(*(with_override(after, _as_refused(before, error)) for error in blocking))
    files = {path: (before.disk.read(path), data) for path, data in after.edits.items()}
    files = {path: sides for path, sides in files.items() if sides[0] != sides[1]}
    findings = (*notes, *others, *host.unknown_parts(after), *risk_warnings(after), *_remaining_errors(after))
    described = tuple(actions.describe(before, after, files))
    if after.installs and not is_exact:
        described += tuple(user_files.describe(before, after))
    left = (*errors(after), *map(risk_key, after.accepted_risks))
    return Plan(before, after, files, described, findings, old_errors, allowed, is_exact=is_exact, new_errors=left)


def _with_lock_sections(before: Profile, after: Profile) -> Profile:
    """A bundle that is off stands in another section of package.json. A frozen install needs the same in the lock file."""
    if after.installs:
        return after  # pnpm writes the lock file.
    for name in after.manifest.specs:
        section = after.manifest.section(name)
        if section and section != before.manifest.section(name) and (lock := after.read(after.layout.lock)):
            after = after.write(after.layout.lock, lock_file.move_dependency(lock, name, section))
    return after


def _as_refused(before: Profile, error: Finding) -> Finding:
    """Reword a hint that would take a change back, since this change is not made."""
    if plugin_codes.NEEDED_ROW_OFF.matches(error) and error.commands:
        if error.plugin:
            return replace(error, hint=_("Use another version of it, or tell its author."))
        return replace(error, hint=_("Keep it on, or disable those rows first."))
    if plugin_codes.SERVICE_CLASH.matches(error):
        # Of the two rows, the hint must name the one that is on now.
        row = before.tree.row(error.subject or "")
        if row and row.is_on:
            hint = format_hint(_("Only one of them can be on. Run 'dshpm disable {other}' first."), other=row.label)
            return replace(error, hint=hint)
    return error


def _respecting_links(after: Profile) -> Profile:
    """Leave out each deletion that a link protects, and refuse to write where a link leads nowhere."""
    layout, protected = after.layout, {}
    for path, data in after.edits.items():
        if data is None and (link := profile_layout.protecting(layout, path)):
            protected[path] = link
        elif data is not None and (broken := profile_layout.broken(layout, path)):
            raise Refusal(broken.as_error())
    for name in after.installs:
        if link := profile_layout.linked_scope(layout.node_modules, name):
            raise LINKED_SCOPE.refusal(link=link, plugin=name, at=Place(link))
    if not protected:
        return after
    edits = {path: data for path, data in after.edits.items() if path not in protected}
    return replace(after, edits=edits).noting(*map(profile_layout.kept, dict.fromkeys(protected.values())))


def _remaining_errors(after: Profile) -> list[Finding]:
    accepted = list(map(risk_key, after.accepted_risks))
    left = [finding for finding in rules.check(after) if finding.is_error and not is_accepted_risk(finding, accepted)]
    named = [
        history_codes.ERROR_REMAINS(
            code=each.code, cause=each.message, advice=each.hint, at=each.at, plugin=each.plugin
        )
        for each in left[:_ERRORS_NAMED]
    ]
    if rest := left[_ERRORS_NAMED:]:
        names = dict.fromkeys(Path(each.at.file).name if each.at else after.layout.name for each in rest)
        named.append(MORE_ERRORS_REMAIN(count=len(rest), files=", ".join(names)))
    return named


def _is_code_fault(finding: Finding) -> bool:
    return finding.is_error and finding.code in plugin_codes.CODES


def risk_key(plugin: str | None) -> str:
    """Stands for every fault in a plugin's code, since some show only once it is installed and built."""
    return f"accepted-risk {plugin}"


def is_accepted_risk(finding: Finding, tolerated: Collection[str]) -> bool:
    return _is_code_fault(finding) and risk_key(finding.plugin) in tolerated


def risk_warnings(after: Profile) -> list[Finding]:
    accepted = (each for each in rules.check(after) if each.plugin in after.accepted_risks and _is_code_fault(each))
    return [FAULT_ACCEPTED(cause=each.message, at=each.at, plugin=each.plugin) for each in accepted]


def with_faulty_code(profile: Profile) -> set[str | None]:
    return {finding.plugin for finding in rules.check(profile) if _is_code_fault(finding)}


def with_override(after: Profile, error: Finding) -> Finding:
    """Say how to get past a refusal of a plugin that the change installs."""
    if not (after.installs.get(error.plugin or "") and _is_code_fault(error)):
        return error
    return offering_override(error)


def offering_override(error: Finding) -> Finding:
    return replace(error, hint=format_hint(_("{hint} --accept-risk installs it anyway."), hint=error.hint))


def install(profile: Profile, name: str, source: Path) -> Install:
    """`source` is a folder, or a link as it is to be in node_modules."""
    is_link = filesystem.is_link(source)
    root = (profile.layout.node_modules / name).parent / os.readlink(source) if is_link else source
    package = Package.at(Path(os.path.normpath(root)), name, is_staged=not is_link)
    return Install(package, package.version if package else None, hand_copy=source)


def make_exact(before: Profile, after: Profile, tolerated: Iterable[str], pnpm_files: Path | None) -> Plan:
    made = make(before, after, tolerated=tolerated, is_exact=True)
    if after.manifest_file.data is None and not after.manifest_file.error:
        # A profile that is deleted again has no errors: DSH makes a new one.
        made = replace(made, findings=after.notes)
    return replace(made, actions=tuple(_actions(made)), pnpm_files=pnpm_files if after.installs else None)


def _actions(made: Plan) -> Iterator[Action]:
    """Plugins by name, and what they depend on in one line."""
    before, after = made.before, made.after
    locked = {name for each in (before, after) for name in lock_file.package_names(each.read(each.layout.lock))}
    indirect = after.installs.keys() & locked - before.manifest.specs.keys() - after.manifest.specs.keys()
    named = [action for action in made.actions if action.at or action.name not in indirect]
    told = indirect | {action.name for action in named if action.kind == "uninstall"}
    for name, each in after.installs.items():
        if each is None and name not in told:
            yield Action("uninstall", name, _("taken out of node_modules"))
    yield from named
    if indirect:
        detail = plural(
            "{count} package that plugins depend on", "{count} packages that plugins depend on", len(indirect)
        )
        yield Action("reinstall", "node_modules", detail.format(count=len(indirect)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FolderPlan(Plan):
    """Its `files` are those outside the folder, such as presets, and those in which a copy differs from its source."""

    move: Move
    source: Layout | None = None
    """The profile that is copied."""

    @property
    def changed(self) -> bool:
        return True

    @property
    def starts_new_profile(self) -> bool:
        return False

    @property
    def is_judged_in_place(self) -> bool:
        return True

    @property
    def needs_restart(self) -> bool:
        return False

    def shown_files(self) -> dict[Path, tuple[bytes | None, bytes | None]]:
        """A new folder has nothing to be compared with."""
        return {} if self.source else super().shown_files()


def make_folder_plan(before: Profile, after: Profile, move: Move, own: list[actions.Action]) -> FolderPlan:
    layout = after.layout
    sides = {path: (before.disk.read(path), data) for path, data in after.edits.items()}
    files = {
        path: (old, new)
        for path, (old, new) in sides.items()
        if old != new and not (new is None and profile_layout.protecting(layout, path))
    }
    presets = dict.fromkeys(filter(None, map(layout.preset_of, files)))
    kind = "add-preset" if move.arrives else "remove-preset"
    described = (*own, *(actions.Action(kind, name, str(layout.presets / name)) for name in presets))
    return FolderPlan(before, after, files, described, tuple(dict.fromkeys(after.notes)), move=move)


def require_free(layout: Layout) -> None:
    """The lock's own files do not count."""
    folder = layout.folder
    is_plain = folder.is_dir() and not filesystem.is_link(folder)
    if os.path.lexists(folder) and not (is_plain and all(map(layout.is_lock, folder.iterdir()))):
        raise FOLDER_IN_THE_WAY.refusal(folder=folder)
