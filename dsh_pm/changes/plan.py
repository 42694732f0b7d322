"""The difference between a profile and the next one, checked by the rules."""

from __future__ import annotations

import difflib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dsh_pm.changes import actions
from dsh_pm.changes.actions import Action
from dsh_pm.checks import host, rules
from dsh_pm.checks.config import known_secrets, report
from dsh_pm.checks.files import patch_encoding
from dsh_pm.diagnostics import config_codes, general, plugin_codes
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Finding, Place, Refusal, format_hint
from dsh_pm.diagnostics.history_codes import ERROR_REMAINS, SHARED_HOME_PATCH
from dsh_pm.diagnostics.plugin_codes import PROFILE_EXISTS
from dsh_pm.formats import secret_memory, secrets
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import history
from dsh_pm.profile.layout import (
    WORKSPACE,
    Layout,
    broken_link_warning,
    kept_link_warning,
    linked_scope,
    protecting_link,
)
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Install, Package
from dsh_pm.profile.store import Item
from dsh_pm.system import filesystem

Files = dict[Path, tuple[bytes | None, bytes | None]]
"""Old and new content, for each file that differs."""

_CLOSE = 0.66
"""One wrong letter in three, as in 'wen' for 'web'."""

_ERRORS_NAMED = 3

MORE_ERRORS_REMAIN = ERROR_REMAINS.variant("more errors remain in {files}: {count}", "'dshpm doctor' lists them all.")
LINKED_SCOPE = general.CANNOT_EDIT.variant(
    "{link} is a link, so changing {plugin} would change the files that it points to",
    "Replace that link with a real folder, and link each package in it instead.",
)
FAULT_ACCEPTED = plugin_codes.RISK_ACCEPTED.variant(
    "allowed at your own risk: {cause}", "If DSH does not start, run 'dshpm undo'.", WARNING
)
HOME_PATCH_EDITED = SHARED_HOME_PATCH.variant(
    "this edits the home patch file, so it applies to these profiles too: {profiles}", "", INFO
)
SIMILAR_PROFILE = Diagnostic(
    "similar-profile",
    WARNING,
    message="this creates a new profile '{name}'. Did you mean '{other}'?",
    hint="Check the name. Once the profile exists, 'dshpm profile remove {name}' removes it.",
    explanation="A change creates its profile if there is none, and this name is close to that of another profile. "
    "If it is a typing mistake, remove the new profile with `dshpm profile remove`.",
)
FOLDER_IN_THE_WAY = PROFILE_EXISTS.variant("{folder} already exists, but is not a profile", "Move it away first.")


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A change that the rules have accepted."""

    before: Profile
    after: Profile
    files: Files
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
    already_installed: tuple[str, ...] = ()
    """For an add: the plugins that were asked for, and are left as they are."""
    must_start: bool = False
    """The user wants the new code only if a trial sees it start, so a trial that cannot tell refuses it too."""

    def __post_init__(self) -> None:
        # A change always says what it is, whoever makes the plan and whatever lines they leave out.
        if self.changed and not self.actions:
            object.__setattr__(self, "actions", actions.of_bookkeeping(self.after, self.files))

    @property
    def changed(self) -> bool:
        return bool(self.files or self.after.installs or self.moves_aside or self.brings_back)

    @property
    def is_judged_in_place(self) -> bool:
        """Some of its packages are complete only once they are installed, so a trial has to wait until then."""
        return any(install.builds or not install.package for install in self.after.installs.values() if install)

    @cached_property
    def needs_restart(self) -> bool:
        return actions.needs_restart(self.before, self.after, self.files)

    def shown_files(self) -> Files:
        """dshpm's own records and private files are left out. A new profile is compared with DSH's template."""
        known_secrets.learn_config(self.before, self.after)
        layout = self.after.layout
        shown = {}
        for path, (_on_disk, new) in sorted(self.files.items()):
            if layout.records in path.parents or path == layout.lock or layout.is_private(path):
                continue
            old = self.before.read(path)
            if old != new:
                shown[path] = (old, new)
        return shown

    def diff(self) -> str:
        parts = []
        with secret_memory.remembering(self.secrets):
            for path, (old, new) in self.shown_files().items():
                parts.append(secrets.unified(self.after.layout.relative(path), old, new))
        return "".join(parts)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FolderPlan(Plan):
    """Its `files` are those outside the folder, such as presets, and those in which a copy differs from its source."""

    move: history.Move
    source: Layout | None = None
    """The profile that is copied."""

    changed = True
    is_judged_in_place = True
    needs_restart = False

    def shown_files(self) -> Files:
        """A new folder has nothing to be compared with."""
        return {} if self.source else super().shown_files()


def make(
    before: Profile,
    after: Profile,
    blocks: Callable[[Finding], bool] = lambda _: False,
    tolerated: Iterable[str] = (),
    is_exact: bool = False,
) -> Plan:
    """Plan the change. Refuse it for the errors that it adds, and for each added warning that `blocks`."""
    after = _respect_links(after)
    if after.is_same_as(before):
        return Plan(before, after, {}, findings=tuple(dict.fromkeys(after.notes)))
    if not is_exact:
        after = _update_pnpm_files(before, after)
    files = _changed_files(before, after)
    after = after.noting(*_notes_on_files(before, after, files))

    unchecked = report.for_plan(before, after)
    old_errors = errors(before)
    risks = [_risk_key(plugin) for plugin in after.accepted_risks]
    allowed = tuple((Counter(old_errors) | Counter([*tolerated, *risks])).elements())
    known = [finding.key for finding in rules.check(before)]
    warnings = new_findings([finding for finding in rules.check(after) if not finding.is_error], known)
    warnings += [note for note in unchecked if note not in warnings]

    refusals = added_errors(after, allowed)
    refusals += [warning.as_error() for warning in warnings if blocks(warning)]
    if refusals:
        raise Refusal(*(_reword_hint(before, after, error) for error in dict.fromkeys(refusals)))

    notes = [note for note in dict.fromkeys(after.notes) if note not in warnings]
    findings = report.said_once([*notes, *warnings, *host.unknown_parts(after), *remaining_errors(after)], after)
    described = tuple(actions.describe(before, after, files))
    if after.installs and not is_exact:
        described += tuple(actions.describe_user_files(before, after))
    new_errors = (*errors(after), *risks)
    return Plan(
        before, after, files, described, findings, old_errors, allowed, is_exact=is_exact, new_errors=new_errors
    )


def make_exact(before: Profile, after: Profile, tolerated: Iterable[str], pnpm_files: Path | None) -> Plan:
    """Plan a return to an earlier state, whose packages are copied into place."""
    plan = make(before, after, tolerated=tolerated, is_exact=True)
    if after.manifest_file.data is None and not after.manifest_file.error:
        # A profile that is deleted again has no errors: DSH makes a new one.
        plan = replace(plan, findings=after.notes)
    described = actions.of_exact_plan(plan.before, plan.after, plan.actions)
    return replace(plan, actions=described, pnpm_files=pnpm_files if after.installs else None)


def install(profile: Profile, name: str, source: Path) -> Install:
    """Return an install that copies `source`, which is a folder, or a link as it is to be in node_modules."""
    is_link = filesystem.is_link(source)
    root = source
    if is_link:
        root = (profile.layout.node_modules / name).parent / os.readlink(source)
    package = Package.at(Path(os.path.normpath(root)), name, is_staged=not is_link)
    return Install(package, package.version if package else None, hand_copy=source)


def make_folder_plan(before: Profile, after: Profile, move: history.Move, own: list[Action]) -> FolderPlan:
    """Plan a move of the whole folder. `own` describes the move itself."""
    layout = after.layout
    files = {}
    for path, (old, new) in _changed_files(before, after).items():
        if new is not None or not protecting_link(layout, path):
            files[path] = (old, new)
    kind = "add-preset" if move.arrives else "remove-preset"
    presets = dict.fromkeys(map(layout.preset_of, files))
    described = own + [Action(kind, name, str(layout.presets / name)) for name in presets if name]
    return FolderPlan(before, after, files, tuple(described), tuple(dict.fromkeys(after.notes)), move=move)


def require_free(layout: Layout) -> None:
    """Refuse if anything stands where the profile's folder is to be. The lock's own files do not count."""
    folder = layout.folder
    if not os.path.lexists(folder):
        return
    is_plain_folder = folder.is_dir() and not filesystem.is_link(folder)
    if not (is_plain_folder and all(layout.is_lock(path) for path in folder.iterdir())):
        raise FOLDER_IN_THE_WAY.refusal(folder=folder)


def _changed_files(before: Profile, after: Profile) -> Files:
    files = {}
    for path, new in after.edits.items():
        old = before.disk.read(path)
        if old != new:
            files[path] = (old, new)
    return files


def _notes_on_files(before: Profile, after: Profile, files: Files) -> Iterator[Finding]:
    """Say what follows from writing these files, whichever command does it."""
    layout = after.layout
    if not before.exists:
        yield from warn_of_similar_name(after)
    if layout.home_patch in files and not any(map(SHARED_HOME_PATCH.matches, after.notes)):
        others = ", ".join(other.name for other in layout.others())
        if others:
            yield HOME_PATCH_EDITED(profiles=others)
    for layer in after.user_layers:
        if after.file_of(layer) in files:  # An edit keeps the old bytes, and adds its own as UTF-8.
            yield from patch_encoding(layer)


def warn_of_similar_name(new: Profile, known_to_user: str | None = None) -> list[Finding]:
    """Warn if the name of a profile that is about to be created looks like a typing mistake."""
    name = new.layout.name
    # A name that DSH uses, or that has a history, is no mistake.
    if name in new.host.templates or history.numbered(new.layout):
        return []
    others = {other.name for other in new.layout.others()} | {"web"}
    others.discard(known_to_user or "")
    close = difflib.get_close_matches(name, sorted(others), n=1, cutoff=_CLOSE)
    if not close:
        return []
    return [SIMILAR_PROFILE(name=name, other=close[0])]


def _respect_links(after: Profile) -> Profile:
    """Leave out each deletion that a link protects, and refuse to write where a link leads nowhere."""
    layout = after.layout
    edits = dict(after.edits)
    notes = []
    for path, data in after.edits.items():
        if data is not None:
            broken = broken_link_warning(layout, path)
            if broken:
                raise Refusal(broken.as_error())
        elif link := protecting_link(layout, path):
            del edits[path]
            notes.append(kept_link_warning(link))
    for name in after.installs:
        link = linked_scope(layout.node_modules, name)
        if link:
            raise LINKED_SCOPE.refusal(link=link, plugin=name, at=Place(link))
    if not notes:
        return after
    return replace(after, edits=edits).noting(*notes)


def _update_pnpm_files(before: Profile, after: Profile) -> Profile:
    layout = after.layout
    if after.installs:
        # pnpm writes the lock file itself, and only needs its settings.
        if after.read(layout.workspace) is None:
            after = after.write(layout.workspace, WORKSPACE)
        return after
    # A bundle that is off stands in another section of package.json. A frozen install needs the same in the lock file.
    for name in after.manifest.specs:
        section = after.manifest.section(name)
        if not section or section == before.manifest.section(name):
            continue
        lock = after.read(layout.lock)
        if lock:
            after = after.write(layout.lock, lock_file.move_dependency(lock, name, section))
    return after


def errors(profile: Profile) -> tuple[str, ...]:
    """Return the keys of the findings that block."""
    return tuple(finding.key for finding in rules.blocking(profile))


def tolerating(profile: Profile, keys: Sequence[str]) -> list[str]:
    """Add the keys of the profile's wrong values, since their schemas may have been unknown when `keys` was made."""
    tolerated = list(keys)
    for finding in rules.blocking(profile):
        is_wrong_value = config_codes.INVALID.matches(finding) or config_codes.MCP_NAME_CLASH.matches(finding)
        if is_wrong_value and finding.key not in keys:
            tolerated.append(finding.key)
    return tolerated


def new_findings(findings: Iterable[Finding], known: Iterable[str]) -> list[Finding]:
    """Return the findings that the known keys do not account for. One key accounts for one finding."""
    unused = Counter(known)
    added = []
    for finding in findings:
        if unused[finding.key]:
            unused[finding.key] -= 1
        else:
            added.append(finding)
    return added


def added_errors(profile: Profile, tolerated: Iterable[str]) -> list[Finding]:
    """Return, as errors, the findings that block and are not tolerated."""
    keys = list(tolerated)
    added = map(Finding.as_error, new_findings(rules.blocking(profile), keys))
    return [error for error in added if not (_is_code_fault(error) and _risk_key(error.plugin) in keys)]


def remaining_errors(after: Profile) -> list[Finding]:
    """Return a warning for each accepted fault, for each of the first few other errors, and one for all the rest."""
    warnings = []
    others = []
    for finding in rules.check(after):
        if finding.plugin in after.accepted_risks and _is_code_fault(finding):
            warnings.append(FAULT_ACCEPTED(cause=finding.message, at=finding.at, plugin=finding.plugin))
        elif finding.is_error:
            others.append(finding)
    for error in others[:_ERRORS_NAMED]:
        note = ERROR_REMAINS(code=error.code, cause=error.message, advice=error.hint, at=error.at, plugin=error.plugin)
        warnings.append(note)
    rest = others[_ERRORS_NAMED:]
    if rest:
        names = dict.fromkeys(Path(error.at.file).name if error.at else after.layout.name for error in rest)
        warnings.append(MORE_ERRORS_REMAIN(count=len(rest), files=", ".join(names)))
    return warnings


def _reword_hint(before: Profile, after: Profile, error: Finding) -> Finding:
    """Fit a rule's hint to a refusal. A hint that would take the change back is wrong, since the change is not made."""
    if plugin_codes.NEEDED_ROW_OFF.matches(error) and error.commands:
        if error.plugin:
            error = replace(error, hint=_("Use another version of it, or tell its author."))
        else:
            error = replace(error, hint=_("Keep it on, or disable those rows first."))
    elif plugin_codes.SERVICE_CLASH.matches(error):
        # Of the two rows, the hint must name the one that is on now.
        row = before.tree.row(error.row or "")
        if row and row.is_on:
            hint = format_hint(_("Only one of them can be on. Run 'dshpm disable {other}' first."), other=row.label)
            error = replace(error, hint=hint)
    # A reading may be wrong, but a file that was never built stays missing.
    if _is_code_fault(error) and after.installs.get(error.plugin or "") and not error.absent:
        return replace(error, hint=format_hint(_("{hint}\nTo install it anyway, give --accept-risk."), hint=error.hint))
    return error


def with_faulty_code(profile: Profile) -> set[str | None]:
    """Return the names of the plugins whose code has an error."""
    return {finding.plugin for finding in rules.check(profile) if _is_code_fault(finding)}


def _is_code_fault(finding: Finding) -> bool:
    return finding.is_error and finding.code in plugin_codes.CODES


def _risk_key(plugin: str | None) -> str:
    """This key stands for every fault in a plugin's code, since some show only once it is installed and built."""
    return f"accepted-risk {plugin}"
