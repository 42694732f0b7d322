"""The step of action.yml: install dshpm from this checkout, and run it. Its inputs are INPUT_* variables."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TEMP = Path(os.environ["RUNNER_TEMP"])
WOULD_CHANGE = 3


def fail(message):
    print("::error title=dshpm::" + message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
    sys.exit(1)


def given(name):
    return os.environ[f"INPUT_{name.upper().replace('-', '_')}"]


def flag(name):
    if given(name).lower() not in ("true", "false", ""):
        fail(f"The input '{name}' is '{given(name)}'. Write true or false.")
    return [f"--{name}"] if given(name).lower() == "true" else []


def dshpm(*arguments):
    """Run dshpm. It is installed once in a job, and stays out of the job's own Python.

    The current folder is the pull request's checkout. -P keeps Python from importing a pip.py or dsh_pm from there.
    """
    folder = TEMP / "dshpm"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "installed").exists():
        venv.create(folder, symlinks=os.name != "nt")
        install = [sys.executable, "-P", "-m", "pip", "--python", python, "install", "--quiet", ROOT]
        if subprocess.run(install, cwd=TEMP).returncode:
            fail("pip could not install dshpm. Its own message is in the log.")
        (folder / "installed").touch()
    return subprocess.run([python, "-P", "-X", "utf8", "-m", "dsh_pm", *arguments]).returncode


def git(folder, *arguments):
    """None if it fails."""
    done = subprocess.run(["git", "-C", folder, *arguments], stdout=subprocess.PIPE)
    return None if done.returncode else done.stdout


def commit_of(folder, ref):
    found = git(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    return found.decode().strip() if found else None


def pull_request_base(folder):
    """GitHub's merge commit is made on the newest base, which the event may not name. A shallow clone has its text."""
    if os.environ["PULL_REQUEST_BASE"] and os.environ.get("GITHUB_EVENT_NAME") == "pull_request":
        header = (git(folder, "cat-file", "commit", "HEAD") or b"").partition(b"\n\n")[0]
        parents = [line[7:].decode() for line in header.splitlines() if line.startswith(b"parent ")]
        if len(parents) == 2 and commit_of(folder, "HEAD") == os.environ.get("GITHUB_SHA"):
            return parents[0]
    return os.environ["PULL_REQUEST_BASE"]


def base_of(file):
    """Return the base's commit, which a shallow checkout has to fetch first. With no base, return an empty file."""
    folder = file.parent
    ref = given("base") or pull_request_base(folder)
    if ref in ("", "none"):
        return os.devnull
    commit = commit_of(folder, ref)
    if not commit:
        depth = ["--depth=1"] if git(folder, "rev-parse", "--is-shallow-repository") == b"true\n" else []
        if git(folder, "fetch", "--quiet", "--no-tags", *depth, "--", "origin", ref) is None:
            fail(f"git could not fetch the base '{ref}'. Check the name, or give actions/checkout 'fetch-depth: 0'.")
        commit = commit_of(folder, "FETCH_HEAD")
    # A file wins over a revision, so a pull request could bring its own base.
    if Path(commit).exists():
        fail(f"The checkout has a file that is named after the base, {commit}. Remove it.")
    return commit


def preview(options):
    if not (file := Path(given("file"))).is_file():
        fail(f"There is no file {file}. Run actions/checkout first, or set the input 'file'.")
    status = dshpm("sync", "--check", *flag("locked"), f"--base={base_of(file)}", *options, "--", file)
    if status not in (0, WOULD_CHANGE):
        return status
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        print(f"changed={'true' if status else 'false'}", file=outputs)
    return 0


def main():
    # Windows would otherwise start a git.exe that the pull request has put into the current folder.
    os.environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # noqa: SIM112
    options = [*flag("strict"), *([f"--dsh-version={given('dsh-version')}"] if given("dsh-version") else [])]
    if given("command") == "preview":
        return preview(options)
    if given("command") == "lint":
        return dshpm("lint", *options, "--", given("folder"))
    return fail(f"The input 'command' is '{given('command')}'. Write preview or lint.")


if __name__ == "__main__":
    sys.exit(main())
