"""restore: the profile as it was right after a change, whatever has happened since."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dsh_pm.diagnostics import history as history_codes
from dsh_pm.diagnostics import profiles as profile_codes
from dsh_pm.diagnostics import restore as codes
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.edits import toggle
from dsh_pm.planning import config_check, exact, plan
from dsh_pm.profile import files, history, moves, states
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.states import State
from dsh_pm.rollback import restore_files, restore_packages, undo
from dsh_pm.rollback.restore_packages import Wanted
from dsh_pm.system import filesystem


def restore(profile: Profile, wanted: int | None, scratch: Path, may_build: bool) -> plan.Plan:
    """`scratch` is an empty folder that lasts until the plan is applied."""
    layout, entries = profile.layout, history.entries(profile.layout)
    own = [each for each in entries if not (isinstance(each, Snapshot) and each.is_outside)]
    if not (fitting := own if wanted is None else [each for each in entries if each.id == wanted]):
        name = profile.require_existing().layout.name
        raise (codes.NO_CHANGES if wanted is None else history_codes.NO_SUCH_CHANGE).refusal(profile=name, id=wanted)
    snapshot = undo.usable(fitting[-1], layout)
    if moves.is_removal(snapshot.folder, layout):
        raise profile_codes.NO_STATE_AFTER_REMOVAL.refusal(id=snapshot.id, name=layout.name)
    _require_right_kinds(layout)
    others = [each for each in entries if isinstance(each, Snapshot)]
    after = profile.noting(codes.RESTORE(id=snapshot.id, summary=snapshot.summary))
    state = states.load(snapshot)
    if state and (old := states.contents(layout, state)):
        after = restore_files.restore(after, old | _archives(layout, state), is_whole=True)
        packages = _recorded(layout, state, scratch)
    else:
        sound = [each for each in others if not history.damage(each, layout)]
        after = restore_files.restore(after, states.reconstructed(layout, snapshot, sound), is_whole=False)
        after = after.noting(codes.PARTLY_RECORDED(id=snapshot.id))
        packages = _inferred(after, [each for each in sound if each.id > snapshot.id])
    if after.manifest_file.error or after.manifest_file.data is None:
        after, pnpm_files = after.noting(codes.PACKAGES_UNKNOWN(id=snapshot.id)), None
    else:
        after, pnpm_files = restore_packages.restore(after, packages, scratch, may_build)
    # With no state, the errors that the next entry found are the nearest to those of this one.
    near = (key for each in [each for each in others if each.id >= snapshot.id][:2] for key in each.record["errors"])
    tolerated = config_check.tolerating(after, state["errors"] if state else list(near))
    if after.installs or after.edits:
        after = _without_failing(after, tolerated)
    return exact.make(profile, after, tolerated, pnpm_files)


def _require_right_kinds(layout: Layout) -> None:
    """The history could not hold what stands in the place, so the restore could not be undone."""
    for path in filter(Path.is_dir, states.fixed_files(layout)):
        raise codes.FOLDER_IN_THE_WAY.refusal(name=path.name, at=Place(path))
    if layout.node_modules.is_file():
        raise codes.FILE_IN_THE_WAY.refusal(name=layout.node_modules.name, at=Place(layout.node_modules))


def _archives(layout: Layout, state: State) -> dict[Path, bytes | None]:
    found: dict[Path, bytes | None] = {}
    for relative, name in state["files"].items():
        with suppress(OSError):  # One that is too large to read is left to pnpm's store.
            if states.is_archive(layout, path := layout.home / relative) and (
                data := files.read(states.kept(layout) / name)
            ):
                found[path] = data
    return found


def _recorded(layout: Layout, state: State, scratch: Path) -> Wanted:
    sources: dict[str, Path | None] = {}
    for name, copy in state["copies"].items():
        sources[name] = source if copy and (source := states.kept(layout) / copy).exists() else None
    for name, target in state["links"].items():
        (link := scratch / "links" / name).parent.mkdir(parents=True, exist_ok=True)
        filesystem.link_folder(target, link)
        sources[name] = link
    return Wanted(state["packages"], sources, state["time_ns"])


def _inferred(profile: Profile, later: Sequence[Snapshot]) -> Wanted:
    """With no state, a hand-copied plugin can come from the change that replaced it, or from where pnpm moved it."""
    folder, specs = profile.layout.node_modules, profile.manifest.specs
    loaded = {*profile.manifest.bundles, *(row.package_name or "" for row in profile.tree.rows)} - {""}
    sources: dict[str, Path | None] = {}
    for name in sorted(name for name in loaded if name not in specs or states.is_folder_copy(specs[name])):
        places = [each.folder / history.HAND_COPIED / name for each in later if name in each.record["packages"]][:1]
        places += [folder / name, folder / ".ignored" / name]
        if source := next(filter(Path.is_dir, places), None):
            sources[name] = source
    return Wanted(None, sources)


def _without_failing(profile: Profile, tolerated: Sequence[str]) -> Profile:
    """Switch off each plugin that worked then and cannot now, so that the rest starts."""
    causes = {each.plugin: each.message for each in reversed(plan.added_errors(profile, tolerated)) if each.plugin}
    for name, cause in causes.items():
        with suppress(Refusal):
            if (off := toggle.disable(profile, name)).edits != profile.edits:
                profile = off.noting(codes.SWITCHED_OFF(plugin=name, cause=cause))
    return profile
