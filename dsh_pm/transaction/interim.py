"""The state that a profile holds while it changes: one that boots whenever the change is cut short."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import yaml_edit
from dsh_pm.planning.plan import Plan
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins


def contents_during(plan: Plan, at_risk: Collection[str]) -> dict[Path, bytes | None]:
    """The files with nothing on that goes, is yet to come, or rests on a package in `at_risk`."""
    before, after, layout = plan.before, plan.after, plan.after.layout
    off = _resting_on(before, set(at_risk)) if at_risk else set()
    during = _with_rows_off(before, off)
    contents = {path: during.read(path) for path in (layout.home_patch, layout.patch, layout.workspace)}
    changes_rows = layout.patch in plan.files or layout.home_patch in plan.files
    if (after.installs or changes_rows) and after.has_readable_manifest:
        kept = [name for name in before.manifest.bundles if name in after.manifest.bundles and name not in off]
        base = after if after.installs else before
        with suppress(Refusal):
            contents[layout.manifest] = base.with_manifest(base.manifest.with_bundles(kept)).read(layout.manifest)
    return {path: data for path, data in contents.items() if data is not None}


def switched_off(profile: Profile, names: Collection[str]) -> Profile:
    """The profile with these packages off, and whatever rests on them."""
    off = _resting_on(profile, set(names))
    profile = _with_rows_off(profile, off)
    with suppress(Refusal):
        profile = profile.with_manifest(profile.manifest.unlist(*off))
    return profile


def _with_rows_off(before: Profile, off: Collection[str]) -> Profile:
    edited = before
    for row in before.tree.rows:
        if row.origin.layer.is_users and row.package_name in off and row.is_on is not False:
            holder = (row.setters("disabled") or row.origins)[-1]
            with suppress(Refusal):
                put = partial(yaml_edit.put, path=(*holder.path, "disabled"), value=True)
                edited = edited.edit(before.file_of(holder.layer), put)
    return edited


def _resting_on(profile: Profile, at_risk: set[str]) -> set[str]:
    """Those packages, and the plugins that depend on them or load them."""
    needs = {}
    for name, plugin in plugins(profile).items():
        brings = {each.name for each in profile.packages.brought_by([plugin.package])}
        loads = {row.package_name for row in plugin.rows if row.origin.layer.tier is Tier.BUNDLE}
        needs[name] = brings | loads | set(plugin.package.names("peerDependencies") if plugin.package else ())
    while more := {name for name, needed in needs.items() if name not in at_risk and needed & at_risk}:
        at_risk |= more
    return at_risk
