"""Resolving refs and fetching commits, with the user's own git credentials and mirrors."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dsh_pm.diagnostics.finding import ERROR, Diagnostic
from dsh_pm.formats import ranges
from dsh_pm.sources import spec
from dsh_pm.sources.spec import SEMVER, is_commit
from dsh_pm.system import context, process

T = TypeVar("T")

_AS_COMMITTED = ("core.autocrlf=false", "core.symlinks=false")

_ENV = {
    "LANGUAGE": "C",
    "LC_ALL": "C",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}

GIT_MISSING = Diagnostic(
    "git-missing",
    ERROR,
    message="git sources need git, which is not on PATH",
    hint="Install git.",
    explanation="dshpm fetches git sources with your own git. Install it, and put it on PATH.",
)
GIT_FAILED = Diagnostic(
    "git-failed",
    ERROR,
    message="git could not fetch {address}: {cause}",
    hint="Check the address, and that git can read the repository without asking for a password. "
    "To use a proxy, set HTTPS_PROXY. To use a mirror, set url.MIRROR.insteadOf with 'git config --global'.",
    explanation="git could not read the repository. Check the address, the network and your credentials. "
    "Without a terminal, git and ssh may not ask for a password, so use a credential helper or ssh-agent.",
)
SUBMODULE_FAILED = GIT_FAILED.variant("git could not fetch the submodules of {address}: {cause}", GIT_FAILED.hint)
NO_SUCH_REF = Diagnostic(
    "no-such-ref",
    ERROR,
    message="{address} has no branch or tag '{ref}'",
    hint="It has: {names}.",
    explanation="The repository has no such branch, tag or commit. Pick one of those listed.",
)
EMPTY_REPOSITORY = NO_SUCH_REF.variant("{address} has no branch or tag '{ref}'", "The repository is empty.")
NO_SUCH_COMMIT = NO_SUCH_REF.variant("{address} has no commit {commit}", "Check the hash.")


@dataclass(frozen=True, eq=False)
class Located:
    source: spec.Git
    """With a browser's path split into ref and folder."""
    commit: str
    """That of its ref; short if the ref is a short hash."""
    is_branch: bool = False
    """The ref moves on by itself, as a version range does too."""
    tags: tuple[str, ...] = ()
    """All that the repository has."""
    reached_at: str | None = None
    """The address that answered, if one was asked."""


def locate(source: spec.Git, scratch: Path) -> Located:
    if is_commit(source.ref):
        return Located(source, source.ref or "")
    url, listing = _try_each(source, scratch, lambda git, url: str(git.ls_remote("--", url)))
    known, ref = _refs(listing), source.ref or "HEAD"
    tags = tuple(name.removeprefix("refs/tags/") for name in known if name.startswith("refs/tags/"))
    if source.is_browser_path:
        source = _split_browser_path(source, known)
        ref = source.ref or ref
    if ref.startswith(SEMVER) and (tag := _highest(tags, ref.removeprefix(SEMVER))):
        return Located(source, known[tag], True, tags, url)
    if ref in known or re.fullmatch("[0-9a-fA-F]{4,40}", ref):
        return Located(source, known.get(ref, ref.lower()), ref in known and ref not in tags, tags, url)
    names = [name for name in known if name != "HEAD" and not name.startswith("refs/")]
    diagnostic = NO_SUCH_REF if names else EMPTY_REPOSITORY
    raise diagnostic.refusal(address=spec.masked(source.url), ref=ref, names=", ".join(names[:12]))


def fetch(found: Located, folder: Path) -> tuple[spec.Git, str]:
    """Check a commit out into an empty folder. Return the source as pnpm must be given it, and the full hash."""
    source, git = found.source, Git(folder)
    try:
        git.init("--quiet", "--template=")
        url = _try_each(source, folder, lambda git, url: _download(git, url, found.commit), found.reached_at)[0]
        full = _full_hash(git, found)
        git(c=_AS_COMMITTED).checkout("--quiet", full)
        if (folder / ".gitmodules").is_file():
            git.config("remote.origin.url", url)  # A submodule's address can be relative to it.
    except Failure as failure:
        raise GIT_FAILED.refusal(address=spec.masked(source.url), cause=spec.masked(str(failure))) from None
    # pnpm does not read host:path as git does, and pnpm 12 does not try SSH by itself.
    return replace(source, url=url, is_relative=False), full


def fetch_submodules(source: spec.Git, folder: Path) -> None:
    try:
        Git(folder)(c=_AS_COMMITTED).submodule("--quiet", "update", "--init", "--recursive", "--checkout")
    except Failure as failure:
        cause = spec.masked(str(failure))
        raise SUBMODULE_FAILED.refusal(address=spec.masked(source.url), cause=cause) from None
    for pointer in list(folder.glob("*/**/.git")):
        pointer.unlink()  # It is not one of the submodule's files, and must not be copied with them.


def _try_each(
    source: spec.Git, folder: Path, action: Callable[[Git, str], T], only: str | None = None
) -> tuple[str, T]:
    """The first of the source's addresses at which the action works, and its result."""
    ssh, failures = spec.over_ssh(source.url), []
    # In host:path, a plain server means a path in the home folder, and a forge means its own top level.
    urls = [spec.in_home(source.url), source.url] if source.is_relative else filter(None, [source.url, ssh])
    for url in [only] if only else urls:
        # The user did not ask for SSH, so a mistyped name must not lead to its questions.
        env = process.NO_PROMPTS if url == ssh and not only else None
        try:
            return url, action(Git(folder, env), url)
        except Failure as failure:
            failures.append((spec.masked(url), spec.masked(str(failure))))
    (first, cause), *others = failures
    raise GIT_FAILED.refusal(address=first, cause="\n".join([cause, *map(": ".join, others)]))


def _download(git: Git, url: str, commit: str) -> None:
    try:
        git.fetch("--quiet", "--depth=1", "--", url, commit)
    except Failure:
        # A short hash, or a server that hands out only its refs.
        git.fetch("--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")


def _full_hash(git: Git, found: Located) -> str:
    try:
        return str(git.rev_parse("--verify", "--quiet", f"{found.commit}^{{commit}}"))
    except Failure:
        raise NO_SUCH_COMMIT.refusal(address=spec.masked(found.source.url), commit=found.commit) from None


def _refs(listing: str) -> dict[str, str]:
    """The commit of HEAD and of each branch and tag. As in git, a tag wins over a branch."""
    found = {}
    for line in listing.splitlines():
        commit, _, name = line.partition("\t")
        name = name.removesuffix("^{}")
        found[name] = found[re.sub("^refs/(heads|tags)/", "", name)] = commit
    return found


def _split_browser_path(source: spec.Git, known: Mapping[str, str]) -> spec.Git:
    parts = (source.ref or "").split("/")
    count = next((n for n in range(len(parts), 0, -1) if "/".join(parts[:n]) in known), 1)
    return replace(source, ref="/".join(parts[:count]), folder="/".join(parts[count:]), is_browser_path=False)


def _highest(tags: tuple[str, ...], wanted: str) -> str | None:
    versions = {
        tag: version for tag in tags if ranges.satisfies(tag, wanted) and (version := ranges.parse_version(tag))
    }
    return max(versions, key=versions.__getitem__, default=None)


def _import_without_running_git() -> object:
    """As it is imported, GitPython runs `git version` with all of os.environ, and fails if that does."""
    settings = {"GIT_PYTHON_GIT_EXECUTABLE": os.path.join(os.path.dirname(__file__), "none")}
    settings["GIT_PYTHON_REFRESH"] = "quiet"
    previous = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        return importlib.import_module("git")
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(previous)


if TYPE_CHECKING:
    import git
else:
    git = _import_without_running_git()


class Failure(Exception):
    """Its text is the cause that git gave."""


class Git(git.Git):
    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        super().__init__(folder)
        self.update_environment(**_ENV, **(env or {}))

    def execute(self, command: Sequence[str], **_: object) -> str:  # type: ignore[override]
        """GitPython's own adds all of os.environ, and has no way to leave out GIT_DIR."""
        if not (program := context.which("git")):
            raise GIT_MISSING.refusal()
        status, output, errors = process.run([program, *command[1:]], Path(str(self.working_dir)), self.environment())
        if status:
            raise Failure(_cause(errors))
        return output.strip()


def _cause(errors: str) -> str:
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    end = next((index for index, line in enumerate(lines) if line.startswith(("fatal:", "error:"))), len(lines) - 1)
    # ssh and the server give the real reason on the line before git's own.
    return " ".join(lines[max(end - 1, 0) : end + 1])
