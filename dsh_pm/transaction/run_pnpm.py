"""pnpm's run in the profile, and what its failure means for the change."""

from __future__ import annotations

from dsh_pm.diagnostics import pnpm as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import yaml_render
from dsh_pm.formats.values import mapping
from dsh_pm.language import _
from dsh_pm.pnpm import failure as failures
from dsh_pm.pnpm import find, lock_file, run, state
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import workspace
from dsh_pm.profile.model import Profile
from dsh_pm.system import progress
from dsh_pm.transaction import lock

# A removal brings no new code, so pnpm's checks of the packages that stay must not stop it.
_FOR_REMOVAL = {
    "pnpm_config_trust_lockfile": "true",
    "pnpm_config_allow_unused_patches": "true",
    "pnpm_config_strict_peer_dependencies": "false",
    "pnpm_config_engine_strict": "false",
}


def prepare(after: Profile) -> bool:
    """Find or download pnpm. False if there is none, and the change is a removal that can do without it."""
    try:
        find.executable()
    except Refusal as refusal:
        if any(after.installs.values()) or _is_still_needed(after):
            raise
        _announce_removal(str(refusal))
        return False
    return True


def run_pnpm(after: Profile) -> bool:
    """False if pnpm could not run, and the change is a removal that can do without it."""
    is_removal = not any(after.installs.values())
    # What was inspected a moment ago is in pnpm's cache and store. Without that, its store is unknown.
    env = (
        {"pnpm_config_prefer_offline": "true"} if after.packages.stages else state.same_store(after.layout.node_modules)
    )
    env |= _FOR_REMOVAL if is_removal else {}
    try:
        with progress.step(_("Running pnpm")), lock.announcing_pnpm(after.layout) as announce:
            run.install(after.layout.folder, _runs_scripts(after), announce, env)
    except failures.Failure as failure:
        other = _other_dependency(after, failure)
        if not (is_removal and (other or failure.is_about_inputs)) or _is_still_needed(after):
            raise _refusal(after, failure, other) from None
        _announce_removal(failure.summary)
        return False
    return True


def lock_without_removed(after: Profile) -> bytes | None:
    """The lock file as pnpm would leave it after a removal."""
    file = after.yaml(after.layout.lock)
    if not lock_file.direct(file.value):
        return file.data
    rest = {
        key: value for key, value in mapping(file.value).items() if key not in ("importers", "packages", "snapshots")
    }
    return yaml_render.dump(lock_file.carry_over(after.manifest.specs, file.value, rest)).encode()


def _announce_removal(cause: str) -> None:
    text = _("pnpm could not run, so dshpm removes the plugin itself; its dependencies stay for now. Cause: {cause}")
    progress.announce(text.format(cause=" ".join(cause.split())))


def _runs_scripts(after: Profile) -> bool:
    is_planned = any(install and install.builds for install in after.installs.values())
    return is_planned or any(after.build_decisions.values()) or workspace.settings(after).all_builds is True


def _is_still_needed(after: Profile) -> bool:
    """A plugin that stays depends on one that goes, and only pnpm can give it a copy."""
    staying = [after.packages.installed(name) for name in after.manifest.specs]
    return any(name in after.installs for each in after.packages.brought_by(staying) for name in each.dependencies)


def _other_dependency(after: Profile, failure: failures.Failure) -> str | None:
    """The dependency that failed, if the change does not touch it."""
    if failure.cause not in (codes.NOT_FOUND, codes.NO_SUCH_VERSION, codes.FAILED) or failure.blames(after.installs):
        return None
    others = [name for name in after.manifest.specs if name not in after.installs]
    gone = [name for name, path in workspace.missing_sources(after).items() if path.name in failure.summary]
    return failure.blames(others) or next(iter(gone), None)


def _refusal(after: Profile, failure: failures.Failure, other: str | None) -> Refusal:
    if other:
        return codes.OTHER_DEPENDENCY.refusal(plugin=other, cause=failure.summary)
    built = [name for install in after.installs.values() if install for name in install.builds]
    built += map(package_of, after.build_decisions)
    return failure.refusal(_("pnpm could not update the profile"), failure.blames(after.installs), built)
