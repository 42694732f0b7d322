"""Where pnpm 11 or later is, fetching it if need be."""

from __future__ import annotations

import os
import shutil
import threading
from contextlib import suppress
from functools import cache as memoised
from pathlib import Path

from dsh_pm import cache, filesystem, process, progress
from dsh_pm.findings import refuse

_INSTALL_HINT = "Install pnpm 11 or later, or Node.js with npm, through which dshpm fetches pnpm itself."


_guard = threading.Lock()


def executable() -> str:
    with _guard:  # Look-ups that run side by side must not each fetch pnpm.
        return _find()


@memoised
def _find() -> str:
    if chosen := os.environ.get("DSHPM_PNPM"):
        if not (found := shutil.which(chosen)):
            raise refuse("pnpm-missing", f"DSHPM_PNPM names {chosen}, which is no program", "Correct it, or unset it.")
        return os.path.abspath(found)
    if (found := shutil.which("pnpm")) and _major(found) >= 11:
        return os.path.abspath(found)
    return _fetched(cache.pnpm_folder()) or _fetched(cache.folder() / "pnpm") or _fetch()


def _major(program: str) -> int:
    def ask() -> int:
        status, output, _ = process.run([program, "--version"], Path(Path.cwd().anchor), timeout=60)
        return int(output.partition(".")[0] if status == 0 else "")

    with suppress(OSError, ValueError):
        return cache.remembered("pnpm-version", cache.identity([program]), ask)
    return 0


def _fetched(prefix: Path) -> str | None:
    binaries = (str(file) for file in prefix.glob("node_modules/@pnpm/exe.*/pnpm*"))
    return next((binary for binary in binaries if _major(binary) >= 12), None)


def _fetch() -> str:
    if not (npm := shutil.which("npm")):
        raise refuse("pnpm-missing", "neither pnpm 11 or later nor npm is on PATH", _INSTALL_HINT)
    scratch, target = cache.scratch("pnpm"), cache.pnpm_folder()
    try:
        (scratch / "package.json").write_text("{}")
        progress.announce(f"pnpm 11 or later is not on PATH, so dshpm fetches pnpm 12 into {target}, once.")
        with progress.step("Fetching pnpm"):
            outcome = process.run([npm, "install", "pnpm@12", "--ignore-scripts", "--no-audit", "--no-fund"], scratch)
        if outcome.status == 0 and not _fetched(target):
            cache.discard(target)
            with suppress(OSError):  # Another dshpm may have been quicker.
                filesystem.rename(scratch, target)
    finally:
        cache.discard(scratch)
    if not (found := _fetched(target)):
        cause = next(iter(outcome.stderr.strip().splitlines()), "there is no build for this machine")
        raise refuse("pnpm-missing", f"npm could not fetch pnpm 12: {cause}", _INSTALL_HINT)
    return found
