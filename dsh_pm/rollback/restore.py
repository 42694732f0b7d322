"""restore: the profile as it was right after a change, whatever has happened since."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import history as history_codes
from dsh_pm.diagnostics import profiles as profile_codes
from dsh_pm.diagnostics import restore as codes
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.edits import toggle
from dsh_pm.formats.values import MAX_BYTES
from dsh_pm.language import _
from dsh_pm.planning import config_check, exact, plan
from dsh_pm.planning.actions import Action
from dsh_pm.profile import history, moves, states
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.states import State
from dsh_pm.profile.store import PRIVATE, Damaged, Item, Store, mode_of
from dsh_pm.rollback import restore_files, restore_packages
from dsh_pm.rollback.restore_packages import Wanted
from dsh_pm.system import filesystem


class _Copy(NamedTuple):
    """A stored file. Entries that are still in an older format each have a store of their own."""

    store: Store
    item: Item


def restore(profile: Profile, wanted: int | None, scratch: Path, may_build: bool) -> plan.Plan:
    """`scratch` is an empty folder that lasts until the plan is applied."""
    layout, entries = profile.layout, history.entries(profile.layout)
    own = [each for each in entries if not (isinstance(each, Snapshot) and each.is_outside)]
    if not (fitting := own if wanted is None else [each for each in entries if each.id == wanted]):
        name = profile.require_existing().layout.name
        raise (codes.NO_CHANGES if wanted is None else history_codes.NO_SUCH_CHANGE).refusal(profile=name, id=wanted)
    snapshot = fitting[-1]
    if isinstance(snapshot, history.Unusable):
        raise Refusal(snapshot.finding.as_error())
    if damage := history.damage(snapshot, ["after"]):
        raise Refusal(damage.as_error())
    if moves.is_removal(snapshot):
        raise profile_codes.NO_STATE_AFTER_REMOVAL.refusal(id=snapshot.id, name=layout.name)
    _require_right_kinds(layout)
    others = [entry for entry in entries if isinstance(entry, Snapshot)]
    after = profile.noting(codes.RESTORE(id=snapshot.id, summary=snapshot.summary))
    state = states.load(snapshot)
    if state:
        old: dict[Path, _Copy | None] = dict.fromkeys(states.fixed_files(layout))
        old |= {layout.home / name: _Copy(snapshot.store, item) for name, item in state["files"].items()}
        after = _with_files(after, old, is_whole=True)
        packages = _recorded(snapshot.store, state, scratch)
    else:
        old = _reconstructed(layout, snapshot, others)
        after = _with_files(after, old, is_whole=False).noting(codes.PARTLY_RECORDED(id=snapshot.id))
        packages = _inferred(after, [entry for entry in others if entry.id > snapshot.id], scratch)
    if after.manifest_file.error or after.manifest_file.data is None:
        after, pnpm_files = after.noting(codes.PACKAGES_UNKNOWN(id=snapshot.id)), None
    else:
        after, pnpm_files = restore_packages.restore(after, packages, scratch, may_build)
    # With no state, the errors that the next entry found are the nearest to those of this one.
    near = (key for each in [each for each in others if each.id >= snapshot.id][:2] for key in each.record["errors"])
    tolerated = config_check.tolerating(after, state["errors"] if state else list(near))
    if after.installs or after.edits:
        after = _without_failing(after, tolerated)
    return _with_modes(exact.make(profile, after, tolerated, pnpm_files), old)


def _require_right_kinds(layout: Layout) -> None:
    """The history could not hold what stands in the place, so the restore could not be undone."""
    for path in filter(Path.is_dir, states.fixed_files(layout)):
        raise codes.FOLDER_IN_THE_WAY.refusal(name=path.name, at=Place(path))
    if layout.node_modules.is_file():
        raise codes.FILE_IN_THE_WAY.refusal(name=layout.node_modules.name, at=Place(layout.node_modules))


def _reconstructed(layout: Layout, snapshot: Snapshot, others: Sequence[Snapshot]) -> dict[Path, _Copy | None]:
    """For a change with no state: each file as that change or an earlier one left it, or as a later one found it."""
    old: dict[Path, _Copy | None] = {}
    later = [entry for entry in reversed(others) if entry.id > snapshot.id]
    earlier = [entry for entry in others if entry.id <= snapshot.id]
    for entry in [*later, *earlier]:
        items = entry.items("before" if entry.id > snapshot.id else "after")
        for name in entry.paths:
            old[layout.home / name] = _Copy(entry.store, items[name]) if name in items else None
    return old


def _with_files(profile: Profile, old: Mapping[Path, _Copy | None], is_whole: bool) -> Profile:
    contents: dict[Path, bytes | None] = {}
    for path, copy in old.items():
        if copy is None:
            contents[path] = None
        elif copy.item.get("size", 0) <= MAX_BYTES:  # A larger archive is left to pnpm's store.
            try:
                contents[path] = copy.store.read(copy.item)
            except Damaged as error:
                contents[path] = profile.read(path)
                profile = profile.noting(codes.COPY_DAMAGED(name=path.name, cause=error, at=Place(path)))
    return restore_files.restore(profile, contents, is_whole)


def _with_modes(made: plan.Plan, old: Mapping[Path, _Copy | None]) -> plan.Plan:
    """Give the restored files their old modes, but open none to more users than it is open to now."""
    layout = made.after.layout
    changed = dict(made.files)
    actions = list(made.actions)
    modes = {}
    for path, copy in old.items():
        if copy is None:
            continue
        current = mode_of(path)
        mode = copy.item["mode"]
        if current is None:
            modes[path] = mode or PRIVATE
            continue
        if mode is None:
            continue
        mode &= current | 0o700
        if path in changed:
            modes[path] = mode
        elif mode != current and current & 0o200 and not states.is_archive(layout, path):
            modes[path] = mode
            changed[path] = (made.before.read(path), made.before.read(path))
            detail = _("mode {mode} (was {previous})").format(mode=f"{mode:o}", previous=f"{current:o}")
            actions.append(Action("edit-file", path.name, detail, at=Place(path)))
    return replace(made, files=changed, actions=tuple(actions), modes=modes)


def _recorded(store: Store, state: State, scratch: Path) -> Wanted:
    sources: dict[str, Path | Damaged | None] = {}
    for name, item in state["copies"].items():
        sources[name] = _extracted(store, item, scratch / "copies" / name) if item else None
    for name, target in state["links"].items():
        link = scratch / "links" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        filesystem.link_folder(target, link)
        sources[name] = link
    return Wanted(state["packages"], sources, state["time_ns"])


def _extracted(store: Store, item: Item, target: Path) -> Path | Damaged:
    try:
        store.extract(item, target)
    except Damaged as error:
        return error
    return target


def _inferred(profile: Profile, later: Sequence[Snapshot], scratch: Path) -> Wanted:
    """With no state, a hand-copied plugin can come from the change that replaced it, or from where pnpm moved it."""
    folder = profile.layout.node_modules
    specs = profile.manifest.specs
    loaded = {*profile.manifest.bundles, *(row.package_name or "" for row in profile.tree.rows)} - {""}
    sources: dict[str, Path | Damaged | None] = {}
    for name in sorted(loaded):
        if name in specs and not states.is_folder_copy(specs[name]):
            continue
        replacing = next((entry for entry in later if name in entry.record["packages"]), None)
        if replacing and name in replacing.record["replaced"]:
            sources[name] = _extracted(replacing.store, replacing.record["replaced"][name], scratch / "copies" / name)
        elif (folder / name).is_dir():
            sources[name] = folder / name
        elif (folder / ".ignored" / name).is_dir():
            sources[name] = folder / ".ignored" / name
    return Wanted(None, sources)


def _without_failing(profile: Profile, tolerated: Sequence[str]) -> Profile:
    """Switch off each plugin that worked then and cannot now, so that the rest starts."""
    causes = {each.plugin: each.message for each in reversed(plan.added_errors(profile, tolerated)) if each.plugin}
    for name, cause in causes.items():
        with suppress(Refusal):
            if (off := toggle.disable(profile, name)).edits != profile.edits:
                profile = off.noting(codes.SWITCHED_OFF(plugin=name, cause=cause))
    return profile
