"""Plans that copy packages into place without pnpm: a restore, and the undo of one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.language import _, plural
from dsh_pm.planning import plan
from dsh_pm.planning.actions import Action
from dsh_pm.pnpm import lock_file
from dsh_pm.profile.installs import Install
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.system import filesystem


def install(profile: Profile, name: str, source: Path) -> Install:
    """`source` is a folder, or a link as it is to be in node_modules."""
    is_link = filesystem.is_link(source)
    root = (profile.layout.node_modules / name).parent / os.readlink(source) if is_link else source
    package = Package.at(Path(os.path.normpath(root)), name, is_staged=not is_link)
    return Install(package, package.version if package else None, hand_copy=source)


def make(before: Profile, after: Profile, tolerated: Iterable[str], pnpm_files: Path | None) -> plan.Plan:
    made = plan.make(before, after, tolerated=tolerated, is_exact=True)
    if after.manifest_file.data is None and not after.manifest_file.error:
        # A profile that is deleted again has no errors: DSH makes a new one.
        made = replace(made, findings=after.notes)
    return replace(made, actions=tuple(_actions(made)), pnpm_files=pnpm_files if after.installs else None)


def _actions(made: plan.Plan) -> Iterator[Action]:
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
