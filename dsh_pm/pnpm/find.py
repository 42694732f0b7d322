"""Where pnpm 11 or later is, fetching it if need be."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dsh_pm.dataclasses import dataclass, field
from dsh_pm.diagnostics import pnpm as codes
from dsh_pm.language import _
from dsh_pm.system import cache, context, desktop, filesystem, process, progress

_guard = threading.Lock()


@dataclass(frozen=True)
class Pnpm:
    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


def executable() -> Pnpm:
    with _guard:  # Look-ups that run side by side must not each download pnpm.
        return present() or Pnpm([_fetch()])


def present() -> Pnpm | None:
    """The one to use, if it need not be fetched."""
    if chosen := context.env().get("DSHPM_PNPM"):
        if not (found := context.which(chosen)):
            raise codes.BAD_VARIABLE.refusal(path=chosen)
        return Pnpm([os.path.abspath(found)])
    if (found := context.which("pnpm")) and _major(Pnpm([found])) >= 11:
        return Pnpm([os.path.abspath(found)])
    if (app := desktop.find()) and (own := app.pnpm()) and _major(Pnpm(*own)) >= 11:
        return Pnpm(*own)
    found = _fetched(cache.pnpm_folder()) or _fetched(cache.folder() / "pnpm")
    return Pnpm([found]) if found else None


def _major(pnpm: Pnpm) -> int:
    def ask() -> int:
        outcome = process.run([*pnpm.command, "--version"], Path(cache.folder().anchor), pnpm.env, timeout=60)
        return int(outcome.stdout.partition(".")[0] if outcome.status == 0 else "")

    with suppress(OSError, ValueError):
        return cache.remembered("pnpm-version", cache.identity(pnpm.command), ask)
    return 0


def _fetched(prefix: Path) -> str | None:
    binaries = (str(file) for file in prefix.glob("node_modules/@pnpm/exe.*/pnpm*"))
    return next((binary for binary in binaries if _major(Pnpm([binary])) >= 12), None)


def _fetch() -> str:
    if not (npm := context.which("npm")):
        raise codes.MISSING.refusal()
    target = cache.pnpm_folder()
    with cache.temporary("pnpm") as scratch:
        (scratch / "package.json").write_text("{}")
        progress.announce(
            _("pnpm 11 or later is not on PATH, so dshpm fetches pnpm 12 into {folder}, once.").format(folder=target)
        )
        with progress.step(_("Fetching pnpm")):
            outcome = process.run([npm, "install", "pnpm@12", "--ignore-scripts", "--no-audit", "--no-fund"], scratch)
        if outcome.status == 0 and not _fetched(target):
            cache.discard(target)
            with suppress(OSError):  # Another dshpm may have been quicker.
                filesystem.rename(scratch, target)
    if not (found := _fetched(target)):
        lines = outcome.stderr.strip().splitlines()
        raise codes.DOWNLOAD_FAILED.refusal(cause=lines[0]) if lines else codes.NO_BUILD.refusal()
    return found
