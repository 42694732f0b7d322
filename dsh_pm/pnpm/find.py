"""Where pnpm 11 or later is, fetching it if need be."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dsh_pm.diagnostics.finding import ERROR, Diagnostic
from dsh_pm.language import _
from dsh_pm.system import cache, context, desktop, filesystem, process

_guard = threading.Lock()

_INSTALL_PNPM = "Install pnpm 11 or later. Or install Node.js with npm, and dshpm downloads pnpm itself."
MISSING = Diagnostic(
    "pnpm-missing",
    ERROR,
    message="neither pnpm 11 or later nor npm is on PATH",
    hint=_INSTALL_PNPM,
    explanation="dshpm needs pnpm 11 or later, or npm to download it. Install one of them, or correct `DSHPM_PNPM`.",
)
BAD_VARIABLE = MISSING.variant("DSHPM_PNPM is set to {path}, which is not a program", "Correct it, or unset it.")
DOWNLOAD_FAILED = MISSING.variant(
    "npm could not download pnpm 12: {cause}",
    "To use a mirror, write registry=URL in ~/.npmrc. To use a proxy, set HTTPS_PROXY. Or install pnpm 11 or later.",
)
NO_BUILD = MISSING.variant("pnpm 12 has no build for this machine", _INSTALL_PNPM)


@dataclass(frozen=True)
class Pnpm:
    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


def executable() -> Pnpm:
    with _guard:  # Look-ups that run side by side must not each download pnpm.
        return present() or Pnpm([context.once("fetched pnpm", _fetch)])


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
    program = _fetched(cache.pnpm_folder())
    if program:
        return Pnpm([program])
    return None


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


def _fetched(prefix: Path) -> str | None:
    for binary in prefix.glob("node_modules/@pnpm/exe.*/pnpm*"):
        if _major_version(Pnpm([str(binary)])) >= 12:
            return str(binary)
    return None


def _fetch() -> str:
    npm = context.which("npm")
    if not npm:
        raise MISSING.refusal()
    scratch = cache.scratch("pnpm")
    atexit.register(cache.discard, scratch)
    (scratch / "package.json").write_text("{}")
    command = [npm, "install", "pnpm@12", "--ignore-scripts", "--no-audit", "--no-fund"]
    if scratch.parent == (cache.folder() / "scratch").resolve():
        target = cache.pnpm_folder()
        context.announce(
            _("pnpm 11 or later is not on PATH, so dshpm fetches pnpm 12 into {folder}, once.").format(folder=target)
        )
    else:
        target = scratch  # The cache is read-only, so this pnpm lasts for one command.
        command += ["--cache", "npm-cache"]
    with context.step(_("Fetching pnpm")):
        outcome = process.run(command, scratch)
    if outcome.status == 0 and not _fetched(target):
        cache.discard(target)
        with suppress(OSError):  # Another dshpm may have been quicker.
            filesystem.rename(scratch, target)
    program = _fetched(target)
    if program:
        return program
    errors = outcome.stderr.strip().splitlines()
    if errors:
        raise DOWNLOAD_FAILED.refusal(cause=errors[0])
    raise NO_BUILD.refusal()
