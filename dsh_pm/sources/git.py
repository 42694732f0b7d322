"""Resolving refs and fetching commits, with the user's own git credentials and mirrors."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from dsh_pm.dataclasses import dataclass, replace
from dsh_pm.diagnostics import sources as codes
from dsh_pm.formats import ranges
from dsh_pm.sources import address, git_program
from dsh_pm.sources.spec import SEMVER, Git, is_commit
from dsh_pm.system import process

T = TypeVar("T")

_AS_COMMITTED = ("core.autocrlf=false", "core.symlinks=false")


@dataclass(frozen=True, eq=False)
class Located:
    source: Git
    """With a browser's path split into ref and folder."""
    commit: str
    """That of its ref; short if the ref is a short hash."""
    is_branch: bool = False
    """The ref moves on by itself, as a version range does too."""
    tags: tuple[str, ...] = ()
    """All that the repository has."""
    reached_at: str | None = None
    """The address that answered, if one was asked."""


def locate(source: Git, scratch: Path) -> Located:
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
    diagnostic = codes.NO_SUCH_REF if names else codes.EMPTY_REPOSITORY
    raise diagnostic.refusal(address=address.masked(source.url), ref=ref, names=", ".join(names[:12]))


def fetch(found: Located, folder: Path) -> tuple[Git, str]:
    """Check a commit out into an empty folder. Return the source as pnpm must be given it, and the full hash."""
    source, git = found.source, git_program.Git(folder)
    try:
        git.init("--quiet", "--template=")
        url = _try_each(source, folder, lambda git, url: _download(git, url, found.commit), found.reached_at)[0]
        full = _full_hash(git, found)
        git(c=_AS_COMMITTED).checkout("--quiet", full)
        if (folder / ".gitmodules").is_file():
            git.config("remote.origin.url", url)  # A submodule's address can be relative to it.
    except git_program.Failure as failure:
        raise codes.GIT_FAILED.refusal(address=address.masked(source.url), cause=address.masked(str(failure))) from None
    # pnpm does not read host:path as git does, and pnpm 12 does not try SSH by itself.
    return replace(source, url=url, is_relative=False), full


def fetch_submodules(source: Git, folder: Path) -> None:
    try:
        git_program.Git(folder)(c=_AS_COMMITTED).submodule("--quiet", "update", "--init", "--recursive", "--checkout")
    except git_program.Failure as failure:
        cause = address.masked(str(failure))
        raise codes.SUBMODULE_FAILED.refusal(address=address.masked(source.url), cause=cause) from None
    for pointer in list(folder.glob("*/**/.git")):
        pointer.unlink()  # It is not one of the submodule's files, and must not be copied with them.


def _try_each(
    source: Git, folder: Path, action: Callable[[git_program.Git, str], T], only: str | None = None
) -> tuple[str, T]:
    """The first of the source's addresses at which the action works, and its result."""
    ssh, failures = address.over_ssh(source.url), []
    # In host:path, a plain server means a path in the home folder, and a forge means its own top level.
    urls = [address.in_home(source.url), source.url] if source.is_relative else filter(None, [source.url, ssh])
    for url in [only] if only else urls:
        # The user did not ask for SSH, so a mistyped name must not lead to its questions.
        env = process.NO_PROMPTS if url == ssh and not only else None
        try:
            return url, action(git_program.Git(folder, env), url)
        except git_program.Failure as failure:
            failures.append((address.masked(url), address.masked(str(failure))))
    (first, cause), *others = failures
    raise codes.GIT_FAILED.refusal(address=first, cause="\n".join([cause, *map(": ".join, others)]))


def _download(git: git_program.Git, url: str, commit: str) -> None:
    try:
        git.fetch("--quiet", "--depth=1", "--", url, commit)
    except git_program.Failure:
        # A short hash, or a server that hands out only its refs.
        git.fetch("--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")


def _full_hash(git: git_program.Git, found: Located) -> str:
    try:
        return str(git.rev_parse("--verify", "--quiet", f"{found.commit}^{{commit}}"))
    except git_program.Failure:
        raise codes.NO_SUCH_COMMIT.refusal(address=address.masked(found.source.url), commit=found.commit) from None


def _refs(listing: str) -> dict[str, str]:
    """The commit of HEAD and of each branch and tag. As in git, a tag wins over a branch."""
    found = {}
    for line in listing.splitlines():
        commit, _, name = line.partition("\t")
        name = name.removesuffix("^{}")
        found[name] = found[re.sub("^refs/(heads|tags)/", "", name)] = commit
    return found


def _split_browser_path(source: Git, known: Mapping[str, str]) -> Git:
    parts = (source.ref or "").split("/")
    count = next((n for n in range(len(parts), 0, -1) if "/".join(parts[:n]) in known), 1)
    return replace(source, ref="/".join(parts[:count]), folder="/".join(parts[count:]), is_browser_path=False)


def _highest(tags: tuple[str, ...], wanted: str) -> str | None:
    versions = {
        tag: version for tag in tags if ranges.satisfies(tag, wanted) and (version := ranges.parse_version(tag))
    }
    return max(versions, key=versions.__getitem__, default=None)
