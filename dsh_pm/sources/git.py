"""Resolving refs and fetching commits, with the user's own git credentials and mirrors."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from dsh_pm.findings import Refusal, refuse
from dsh_pm.sources.spec import Git, is_commit

_ENV = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}


def _git(source: Git, folder: Path, *arguments: str) -> str:
    try:
        import git  # It fails at import where git is missing.
    except ImportError:
        raise refuse("git-missing", f"{source} needs git, which is not on PATH", "Install git.") from None
    try:
        return str(git.Git(folder).execute(["git", *arguments], env=_ENV))
    except git.GitCommandError as error:
        lines = str(error.stderr).strip().removeprefix("stderr: '").removesuffix("'").strip().splitlines()
        cause = next((line for line in lines if line.startswith(("fatal:", "error:"))), " ".join(lines))
        hint = "Check the address, the network, and that git may read the repository without asking for a password."
        raise refuse("git-failed", f"git could not fetch {source}: {cause}", hint) from None


def _refs(source: Git, scratch: Path) -> dict[str, str]:
    """The commit of HEAD and of each branch and tag. As in git, a tag wins over a branch."""
    found = {}
    for line in _git(source, scratch, "ls-remote", "--", source.url).splitlines():
        commit, _, name = line.partition("\t")
        name = name.removesuffix("^{}")
        found[name] = found[re.sub("^refs/(heads|tags)/", "", name)] = commit
    return found


@dataclass(frozen=True, eq=False)
class Located:
    source: Git
    """With a browser's path split into ref and folder."""
    commit: str
    """That of its ref; short if the ref is a short hash."""
    is_branch: bool = False
    tags: tuple[str, ...] = ()
    """All that the repository has."""


def locate(source: Git, scratch: Path) -> Located:
    if is_commit(source.ref):
        return Located(source, source.ref or "")
    known, ref = _refs(source, scratch), source.ref or "HEAD"
    if source.is_browser_path:
        parts = ref.split("/")
        count = next((n for n in range(len(parts), 0, -1) if "/".join(parts[:n]) in known), 1)
        ref = "/".join(parts[:count])
        source = replace(source, ref=ref, folder="/".join(parts[count:]), is_browser_path=False)
    if ref in known or re.fullmatch("[0-9a-fA-F]{4,40}", ref):
        tags = tuple(name.removeprefix("refs/tags/") for name in known if name.startswith("refs/tags/"))
        return Located(source, known.get(ref, ref.lower()), ref in known and ref not in tags, tags)
    names = [name for name in known if name != "HEAD" and not name.startswith("refs/")]
    hint = f"It has: {', '.join(names[:12])}." if names else "The repository is empty."
    raise refuse("no-such-ref", f"{source.url} has no branch or tag '{ref}'", hint)


def fetch(source: Git, commit: str, folder: Path) -> str:
    """Check a commit out into an empty folder, and return its full hash."""
    _git(source, folder, "init", "--quiet", "--template=")
    try:
        _git(source, folder, "fetch", "--quiet", "--depth=1", "--", source.url, commit)
    except Refusal:
        # A short hash, or a server that hands out only its refs.
        _git(source, folder, "fetch", "--quiet", "--tags", "--", source.url, "+refs/heads/*:refs/remotes/origin/*")
    try:
        full = _git(source, folder, "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}")
    except Refusal:
        raise refuse("no-such-ref", f"{source.url} has no commit {commit}", "Check the hash.") from None
    _git(source, folder, "-c", "core.autocrlf=false", "-c", "core.symlinks=false", "checkout", "--quiet", full)
    return full
