"""Running DSH in a home of its own. Even a dump writes to its home, so it never gets the user's."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from dsh_pm.formats import secrets
from dsh_pm.formats.values import Value, lookup, sequence
from dsh_pm.system import cache, process

Command = tuple[str, ...]

PROBE_ROW = "dshpm-probe"
_TIME_LIMIT_S = 180
_MAX_CAUSE = 300


class ProbeError(Exception):
    """DSH did not answer. The text is the cause, in one line."""

    def __init__(self, cause: str, was_stopped: bool = False) -> None:
        super().__init__(cause)
        self.was_stopped = was_stopped
        """It did not end by itself, so its end says nothing about the profile."""


class ScratchHome(NamedTuple):
    command: Command
    folder: Path
    time_limit: float = _TIME_LIMIT_S

    def profile(self, name: str, bundles: Sequence[str] = (), files: Mapping[str, Value] | None = None) -> Path:
        """Make a profile. A file that is not given as text is written as JSON, which is YAML too."""
        folder = self.folder / "profiles" / name
        contents: dict[str, Value] = {"package.json": {"dsh": {"profile": {"bundles": bundles}}}}
        contents.update(files or {})
        for path, content in contents.items():
            text = content if isinstance(content, str) else json.dumps(content)
            file = folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
        return folder

    def listed_bundles(self, name: str) -> list[str]:
        """Return the bundles of a profile as DSH has left them. There are none if it does not exist."""
        manifest = self.folder / "profiles" / name / "package.json"
        if not manifest.exists():
            return []
        bundles = lookup(json.loads(manifest.read_bytes()), ("dsh", "profile", "bundles"))
        return list(map(str, sequence(bundles)))

    @property
    def env(self) -> dict[str, str]:
        return {"DSH_HOME": str(self.folder), "DSH_TELEMETRY_DISABLED": "1"}

    def run(self, *arguments: str, cwd: Path | None = None) -> process.Outcome:
        # DSH leaves folders among the temporary files, so those go where they are deleted with this home.
        env = self.env | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.folder))
        try:
            return process.run([*self.command, *arguments], cwd or self.folder, env, timeout=self.time_limit)
        except OSError as error:
            return process.Outcome(-1, "", str(error))

    def dump(self, name: str) -> process.Outcome:
        """Let DSH print the rows of a profile. It first creates a default profile that does not exist."""
        return self.run("--profile", name, "--dump-default-config")

    def ask(
        self,
        script: str,
        config: Value = None,
        bundles: Sequence[str] = (),
        overrides: Sequence[Value] = (),
        arguments: Sequence[str] = (),
        name: str | None = None,
    ) -> Any:
        """Start a profile whose last row is a script of this package, and return the answer.json that it writes.

        The profile has the script's name unless it is given one. Files that are in it already stay.
        """
        name = name or Path(script).stem
        row = {"id": PROBE_ROW, "name": f"./{script}", "config": config or {}}
        scripts = {file.name: file.read_text("utf-8") for file in Path(__file__).parent.glob("*.mjs")}
        folder = self.profile(name, bundles, {**scripts, "cordis.patch.yml": [*overrides, {"insert": [row]}]})
        outcome = self.run("--profile", name, *arguments, cwd=folder)
        try:
            return json.loads((folder / "answer.json").read_bytes())
        except (OSError, ValueError):
            cause = cause_in(outcome.stderr or outcome.stdout).replace(str(self.folder), "$DSH_HOME")
            raise ProbeError(cause, was_stopped=outcome.status < 0) from None


@contextmanager
def scratch_home(command: Command) -> Iterator[ScratchHome]:
    with cache.temporary("host") as folder:
        yield ScratchHome(command, folder)


def cause_in(output: str) -> str:
    """Return the line that names an error, or else the first line."""
    lines = output.strip().splitlines() or ["no output"]
    errors = [line for line in lines if re.match(r"\s*\w*Error\b", line)]
    first = (errors or lines)[0]
    return secrets.shortened(first.strip(), _MAX_CAUSE)
