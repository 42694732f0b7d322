"""Check that dshpm installs with no compiler: each dependency has a wheel for each Python on each system."""

import subprocess
import sys

from environment import ROOT, install_uv

PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
SYSTEMS = [
    "x86_64-pc-windows-msvc",
    "aarch64-pc-windows-msvc",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-unknown-linux-musl",
]


def problem_on(uv, system, python):
    """Return what uv says against an install from wheels alone, or None."""
    resolve = [uv, "pip", "compile", "--quiet", "--python", sys.executable]
    resolve += ["--python-platform", system, "--python-version", python]
    # pip takes the newest version even if it must compile it. Asked for wheels at once, uv would take an older one.
    newest = subprocess.run([*resolve, ROOT / "pyproject.toml"], capture_output=True)
    if newest.returncode:
        return newest.stderr.decode(errors="replace")
    wheels = subprocess.run([*resolve, "--only-binary", ":all:", "-"], input=newest.stdout, capture_output=True)
    if wheels.returncode:
        return wheels.stderr.decode(errors="replace")
    return None


def main():
    uv = install_uv()
    failures = 0
    for system in SYSTEMS:
        for python in PYTHONS:
            problem = problem_on(uv, system, python)
            if problem:
                failures += 1
                print(f"Python {python} on {system}:\n{problem}")
    total = len(SYSTEMS) * len(PYTHONS)
    print(f"{total - failures} of {total} pairs of a Python and a system need no compiler.")
    if failures:
        sys.exit(1)


if __name__ == "__main__":
    main()
