"""The two pnpm commands that dshpm uses, and what their failures mean.

Sources reach pnpm through package.json, never through its command line, where `pnpm.cmd`
would hand `^`, `&` and `%` to cmd.exe.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from dsh_pm import process
from dsh_pm.findings import Refusal, refuse
from dsh_pm.pnpm import find
from dsh_pm.text.values import Value, mapping

Env = dict[str, str] | None

_SETTINGS = (
    # pnpm's own back-off takes 70 s to report a registry that is down. pnpm 11 compares these two as text.
    "--config.fetch-retry-mintimeout=1000",
    "--config.fetch-retry-maxtimeout=2000",
    "--config.update-notifier=false",
)
TELLTALE_FLAG = "--config.optimistic-repeat-install=false"
"""Without it pnpm does not notice a package that is gone from node_modules. It also tells our pnpm from others."""
_INSTALL = (
    "install",
    "--reporter=append-only",
    "--no-frozen-lockfile",
    "--config.confirm-modules-purge=false",
    TELLTALE_FLAG,
    # Scripts that nobody has decided on do not run; they must not fail an unrelated change either.
    "--config.strict-dep-builds=false",
)
_ENV = {"NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0"}
_CAUSES = (
    ("ENOSPC|No space left", "disk-full", "Free some disk space and try again."),
    (
        "EPERM|EBUSY|EACCES|EROFS|ermission denied|Access is denied|used by another process",
        "files-in-use",
        "Quit DSH, which may hold these files open, check that you can write to the folder, and try again.",
    ),
    ("FETCH_40[13]", "registry-refused", "Check your login to the registry in .npmrc."),
    ("FETCH_404|E404|PACKAGE_NOT_FOUND", "not-found", "Check the name and the registry in .npmrc."),
    ("NO_MATCHING_VERSION|NO_VERSIONS", "no-such-version", "Leave the version out to get the newest."),
    ("RELEASE_AGE|NO_MATURE", "too-new", "Wait, or list it under minimumReleaseAgeExclude in pnpm-workspace.yaml."),
    (
        "(?i)ECONN|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|FETCH_|timed? ?out|fetch failed|error sending|connect|resolve host",
        "network",
        "Check the network and the registry and proxy settings in .npmrc.",
    ),
)


class Failure(Exception):
    def __init__(self, output: str) -> None:
        super().__init__(output)
        lines = [line.strip(" \t│×╰─▶├") for line in output.splitlines()]
        lines = [line for line in lines if line and not re.match(r"Progress|\W*WARN|at |Packages|[+-]+$", line)]
        start = next((i for i, line in enumerate(lines) if re.search(r"ERR_|^\W*(ERROR|Error|E[A-Z]{3,})", line)), None)
        self.summary = " ".join(lines[-3:] if start is None else lines[start : start + 4])[:600]

    def blames(self, names: Collection[str]) -> str | None:
        """The first of the packages that the error names."""
        text = re.sub("%2f", "/", self.summary, flags=re.IGNORECASE)
        return next((name for name in names if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)), None)

    def refusal(self, doing: str, plugin: str | None = None) -> Refusal:
        causes = ((code, hint) for pattern, code, hint in _CAUSES if re.search(pattern, self.summary))
        code, hint = next(causes, ("pnpm-failed", "Mend what pnpm reports, and try again."))
        return refuse(code, f"pnpm could not {doing}: {self.summary}", hint, plugin=plugin)


def install(
    folder: Path, scripts: bool = False, on_start: Callable[[int], object] | None = None, env: Env = None
) -> None:
    """Bring node_modules into line with package.json. With `scripts`, the builds in allowBuilds run."""
    if not scripts:
        # pnpm 11 starts about a tenth sooner with a larger young heap. Scripts would inherit the setting.
        env = {"NODE_OPTIONS": f"--max-semi-space-size=128 {os.environ.get('NODE_OPTIONS', '')}", **(env or {})}
    _run(_INSTALL if scripts else [*_INSTALL, "--ignore-scripts"], folder, on_start, env)


def view(folder: Path, name: str, version: str | None = None) -> dict[str, Value]:
    """A version's manifest, with the package's `versions` and `dist-tags`."""
    output = _run(["view", f"{name}@{version}" if version else name, "--json"], folder)
    try:
        return mapping(json.loads(output[output.index("{") :]))
    except ValueError:
        raise Failure(output) from None


def _run(
    arguments: Sequence[str], folder: Path, on_start: Callable[[int], object] | None = None, env: Env = None
) -> str:
    status, output, errors = process.run(
        [find.executable(), *arguments, *_SETTINGS], folder, _ENV | (env or {}), None, on_start
    )
    if status:
        raise Failure(f"{output}\n{errors}".strip() or f"it ended with status {status}, and printed nothing")
    return output
