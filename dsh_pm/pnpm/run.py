"""The pnpm commands that dshpm uses, and where pnpm 11 or later is. It is fetched if need be.

Sources reach pnpm through package.json, never through its command line, where `pnpm.cmd`
would hand `^`, `&` and `%` to cmd.exe. Only package names and versions go there.
"""

from __future__ import annotations

import atexit
import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics import source_codes
from dsh_pm.diagnostics.finding import ERROR, Diagnostic
from dsh_pm.formats.values import Fields, mapping
from dsh_pm.language import _
from dsh_pm.pnpm.failure import Failure
from dsh_pm.pnpm.settings import Settings
from dsh_pm.system import cache, context, desktop, filesystem, process

Env = dict[str, str] | None
OnStart = Callable[[int], object] | None
"""Gets the id of pnpm's process, while it runs."""

# pnpm's own back-off takes 70 s to report a registry that is down. pnpm 11 compares these two as text.
_QUICK_RETRIES = ("--config.fetch-retry-mintimeout=1000", "--config.fetch-retry-maxtimeout=2000")
MARKER_FLAG = "--config.optimistic-repeat-install=false"
"""Without it pnpm does not notice a package that is gone from node_modules. It also tells our pnpm from others."""
# No package has this name, so nothing is updated: pnpm only installs what package.json asks for.
_UPDATE_NOTHING = ("update", "--no-save", "@dshpm/nothing", "--config.frozen-lockfile=false")
_INSTALL_OPTIONS = (
    "--reporter=append-only",
    "--config.confirm-modules-purge=false",
    MARKER_FLAG,
    # Scripts that nobody has decided on do not run; they must not fail an unrelated change either.
    "--config.strict-dep-builds=false",
)

_CANNOT_WRITE = r"EROFS|EACCES|EPERM|SQLITE|\(os error (1|5|13|30)\)|readonly database|unable to open database"
_PINNED = r'"git\+ssh://git@(github\.com|gitlab\.com|bitbucket\.org)/([\w./-]+?)(\.git)?#[0-9a-f]{40}'
_guard = threading.Lock()

_INSTALL_PNPM = "Install pnpm 11 or later. Or install Node.js with npm, and dshpm downloads pnpm itself."
MISSING = Diagnostic(
    "pnpm-missing",
    ERROR,
    message="{cause}, and there is no npm on PATH to download pnpm",
    hint=_INSTALL_PNPM,
    explanation="dshpm needs pnpm 11 or later, or npm to download it. Install one of them, or correct `DSHPM_PNPM`.",
)
BAD_VARIABLE = MISSING.variant("DSHPM_PNPM is set to {path}, which is not a program", "Correct it, or unset it.")
DOWNLOAD_FAILED = MISSING.variant(
    "npm could not download pnpm 12: {cause}",
    "To use a mirror, write registry=URL in ~/.npmrc. To use a proxy, set HTTPS_PROXY. Or install pnpm 11 or later.",
)
NO_BUILD = MISSING.variant("pnpm 12 has no build for this machine", _INSTALL_PNPM)


def install(
    folder: Path, scripts: bool = False, on_start: OnStart = None, env: Env = None, latest: Sequence[str] = ()
) -> None:
    """Bring node_modules into line with package.json. With `scripts`, the builds in allowBuilds run.

    The packages named in `latest` are added to package.json, with the range that pnpm chooses.
    """
    command = ["install", "--no-frozen-lockfile"]
    if latest:
        command = ["add"] + [f"{name}@latest" for name in latest]
    options = list(_INSTALL_OPTIONS)
    if not scripts:
        options.append("--ignore-scripts")
        # pnpm 11 starts about a tenth sooner with a larger young heap. Scripts would inherit the setting.
        env = {"NODE_OPTIONS": f"--max-semi-space-size=128 {context.env().get('NODE_OPTIONS', '')}", **(env or {})}
    try:
        _run([*command, *options], folder, on_start, env)
    except Failure as failure:
        if latest or not failure.is_archive_missing:
            raise
        # The `install` of pnpm 11 reads every local archive again. Its `update` uses the copy in the store.
        _run([*_UPDATE_NOTHING, *options], folder, on_start, env)


def view(folder: Path, name: str, version: str | None = None) -> Fields:
    """Return a version's manifest, with the package's `versions` and `dist-tags`."""
    wanted = f"{name}@{version}" if version else name
    return _run_for_json(["view", wanted], folder)


def pack(folder: Path, into: Path, scripts: bool) -> Path:
    """Make the tarball that publishing the folder would upload. Without `scripts`, none of its code runs."""
    # pnpm packs bundled dependencies only with this linker. A folder that names another package manager is packed too.
    options = ["--config.node-linker=hoisted", "--config.pm-on-fail=ignore"]
    if not scripts:
        options += ["--config.ignore-scripts=true", "--config.ignore-pnpmfile=true"]
    # Where pnpm is Corepack's shim, the folder's own files could choose the program that Corepack fetches and runs.
    env = {"COREPACK_ENV_FILE": "0", "COREPACK_ENABLE_PROJECT_SPEC": "0"}
    output = _run(["pack", "--pack-destination", str(into), *options], folder, env=env)
    tarballs = list(into.glob("*.tgz"))
    if not tarballs:
        raise Failure(output)
    return tarballs[0]


def settings(folder: Path) -> Settings:
    """Return the folder's settings, together with the user's global ones and those from the environment."""
    return Settings(_run_for_json(["config", "list"], folder))


def _run_for_json(arguments: Sequence[str], folder: Path) -> Fields:
    output = _run([*arguments, "--json"], folder)
    try:
        return mapping(json.loads(output[output.index("{") :]))
    except ValueError:
        raise Failure(output) from None


def _run(arguments: Sequence[str], folder: Path, on_start: OnStart = None, env: Env = None) -> str:
    """Run pnpm with short waits. A busy server, or a user who has chosen the waits, then gets pnpm's own."""
    try:
        return _run_once([*arguments, *_QUICK_RETRIES], folder, on_start, env)
    except Failure as failure:
        if context.is_dry_run() and re.search(_CANNOT_WRITE, str(failure)):
            # A dry run must work where pnpm's folders are read-only. Its result is not taken over, so any store will do.
            with cache.temporary("store") as scratch:
                own_folders = {f"pnpm_config_{name}_dir": str(scratch / name) for name in ("store", "cache", "state")}
                return _run_once([*arguments, *_QUICK_RETRIES], folder, env={**(env or {}), **own_folders})
        should_wait = failure.is_server_busy or (failure.cause is source_codes.NETWORK and _has_retry_settings(folder))
        if not should_wait:
            raise
    with context.step(_("Waiting for the registry, as pnpm's fetch-retry settings say")):
        return _run_once(arguments, folder, on_start, env)


def _has_retry_settings(folder: Path) -> bool:
    try:
        listing = _run_once(["config", "list", "--json"], folder)
    except Failure:
        return False
    return bool(re.search(r'"fetch-?retry-?(mintimeout|maxtimeout|factor)"', listing, re.IGNORECASE))


def _run_once(arguments: Sequence[str], folder: Path, on_start: OnStart = None, env: Env = None) -> str:
    pnpm = executable()
    env = {**pnpm.env, "NO_COLOR": "1", **_git_ssh_redirects(folder), **(env or {})}
    command = [*pnpm.command, *arguments, "--config.update-notifier=false"]
    status, output, errors = process.run(command, folder, env, None, on_start)
    if status:
        silence = _("it ended with status {status}, and printed nothing").format(status=status)
        raise Failure(f"{output}\n{errors}".strip() or silence)
    return output


def _git_ssh_redirects(folder: Path) -> dict[str, str]:
    """Return the variables that send git to SSH for each repository that the project records so.

    pnpm 12 fetches from the big forges over HTTPS even if package.json says SSH.
    """
    manifest = folder / "package.json"
    if not manifest.is_file():
        return {}
    repositories = re.findall(_PINNED, manifest.read_text("utf-8-sig", "replace"))
    if not repositories:
        return {}
    # The user's own settings keep their numbers.
    users_count = process.environment().get("GIT_CONFIG_COUNT", "")
    first_free = int(users_count) if users_count.isdecimal() else 0
    env = {"GIT_CONFIG_COUNT": str(first_free + len(repositories))}
    for index, (host, path, suffix) in enumerate(repositories, first_free):
        env[f"GIT_CONFIG_KEY_{index}"] = f"url.ssh://git@{host}/{path}{suffix}.insteadOf"
        env[f"GIT_CONFIG_VALUE_{index}"] = f"https://{host}/{path}.git"
    return env


class Pnpm(NamedTuple):
    command: Sequence[str]
    env: Mapping[str, str] = {}


def executable() -> Pnpm:
    with _guard:  # Look-ups that run side by side must not each download pnpm.
        return present() or context.once("fetched pnpm", _fetch)


def present() -> Pnpm | None:
    """Return the pnpm to use, if it need not be fetched."""
    chosen = context.env().get("DSHPM_PNPM")
    if chosen:
        program = context.which(chosen)
        if not program:
            raise BAD_VARIABLE.refusal(path=chosen)
        return Pnpm([program])
    program = context.which("pnpm")
    if program and _major_version(Pnpm([program])) >= 11:
        return Pnpm([program])
    app = desktop.find()
    bundled = app.pnpm() if app else None
    if bundled and _major_version(Pnpm(*bundled)) >= 11:
        return Pnpm(*bundled)
    return _fetched(cache.pnpm_folder())


def _major_version(pnpm: Pnpm) -> int:
    """Return 0 for a pnpm that does not run. That answer is not remembered."""

    def ask() -> int:
        outcome = process.run([*pnpm.command, "--version"], Path(cache.folder().anchor), pnpm.env, timeout=60)
        if outcome.status != 0:
            raise ValueError(outcome.stderr)
        return int(outcome.stdout.partition(".")[0])

    with suppress(OSError, ValueError):
        return cache.remembered("pnpm-version", cache.identity(pnpm.command), ask)
    return 0


def _fetched(prefix: Path) -> Pnpm | None:
    for binary in prefix.glob("node_modules/@pnpm/exe.*/pnpm*"):
        pnpm = Pnpm([str(binary)])
        if _major_version(pnpm) >= 12:
            return pnpm
    return None


def _fetch() -> Pnpm:
    cause = _("pnpm 11 or later is not on PATH")
    program = context.which("pnpm")
    if program and not _major_version(Pnpm([program])):
        cause = _("{path} does not run (pnpm 12 needs its install script, which may have been skipped)").format(
            path=program
        )
    npm = context.which("npm")
    if not npm:
        raise MISSING.refusal(cause=cause)
    scratch = cache.scratch("pnpm")
    atexit.register(cache.discard, scratch)
    (scratch / "package.json").write_text("{}")
    command = [npm, "install", "pnpm@12", "--ignore-scripts", "--no-audit", "--no-fund"]
    if scratch.parent == (cache.folder() / "scratch").resolve():
        target = cache.pnpm_folder()
        context.announce(_("{cause}, so dshpm fetches pnpm 12 into {folder}, once.").format(cause=cause, folder=target))
    else:
        target = scratch  # The cache is read-only, so this pnpm lasts for one command.
        command += ["--cache", "npm-cache"]
    with context.step(_("Fetching pnpm")):
        outcome = process.run(command, scratch)
    if outcome.status == 0 and not _fetched(target):
        cache.discard(target)
        with suppress(OSError):  # Another dshpm may have been quicker.
            filesystem.rename(scratch, target)
    pnpm = _fetched(target)
    if pnpm:
        return pnpm
    errors = outcome.stderr.strip().splitlines()
    if errors:
        raise DOWNLOAD_FAILED.refusal(cause=errors[0])
    raise NO_BUILD.refusal()
