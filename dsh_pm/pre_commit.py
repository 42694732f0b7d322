"""The pre-commit hook `dshpm-preview`. pre-commit calls it with the hook's `args`, and then the changed files."""

import subprocess
import sys
from pathlib import Path

from dsh_pm.cli import terminal

_LOCK_SUFFIX = ".lock.yaml"
_SUFFIXES = (".yml", ".yaml", ".json")


def _set_up_file(changed: Path) -> Path:
    """The file itself, or for a lock file the set-up file beside it."""
    if not changed.name.endswith(_LOCK_SUFFIX):
        return changed
    stem = changed.name.removesuffix(_LOCK_SUFFIX)
    for suffix in _SUFFIXES:
        file = changed.with_name(stem + suffix)
        if file.exists():
            return file
    return changed.with_name(f"{stem}.yml")


def main(arguments: list[str]) -> int:
    """Preview each set-up file once, and return the worst exit status."""
    options = list(arguments)
    files: list[Path] = []
    while options and Path(options[-1]).is_file() and options[-2:-1] not in (["--base"], ["--dsh"]):
        files.insert(0, _set_up_file(Path(options.pop())))

    terminal.prepare_streams()
    worst = 0
    for file in dict.fromkeys(files):
        # With an empty base, the result does not depend on the profile of whoever commits.
        command = [sys.executable, "-P", "-m", "dsh_pm", "sync", "--dry-run", "--base=/dev/null", *options]
        if file.with_name(file.stem + _LOCK_SUFFIX).exists():
            command.append("--locked")
        terminal.say(f"{file}:")
        worst = max(worst, abs(subprocess.run([*command, "--", str(file)]).returncode))
    return worst


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
