"""Fetching commits with the user's own git credentials and mirrors, and reading a revision of a local repository."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Refusal
from dsh_pm.formats import ranges
from dsh_pm.sources import spec
from dsh_pm.sources.registry import rank
from dsh_pm.sources.spec import SEMVER, is_commit
from dsh_pm.system import context, filesystem, process

if TYPE_CHECKING:
    import git


_GIT_VARIABLE = "GIT_PYTHON_GIT_EXECUTABLE"
_import_guard = threading.Lock()

_AS_COMMITTED = ("core.autocrlf=false", "core.symlinks=false", "core.longpaths=true")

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
REVISION_UNREADABLE = GIT_FAILED.variant("git could not read the commit {commit}: {cause}", "Fetch it again.")
NO_SUCH_REF = Diagnostic(
    "no-such-ref",
    ERROR,
    message="{address} has no branch or tag '{ref}'",
    hint="It has: {names}.",
    explanation="The repository has no such branch, tag or commit. Pick one of those listed.",
)
EMPTY_REPOSITORY = NO_SUCH_REF.variant("{address} has no branch or tag '{ref}'", "The repository is empty.")
NO_SUCH_COMMIT = NO_SUCH_REF.variant("{address} has no commit {commit}", "Check the hash.")


class Failure(Exception):
    """A git command failed. The text is git's own cause, without the command line that GitCommandError adds."""


@dataclass(frozen=True, eq=False)
class Located:
    """The commit that a source stands for."""

    source: spec.Git
    """With the address that answered, and a browser's path split into ref and folder."""
    commit: str
    """That of its ref; short if the ref is a short hash."""
    is_branch: bool = False
    """The ref moves on by itself, as a version range does too."""
    tags: tuple[str, ...] = ()
    """All that the repository has."""


def locate(source: spec.Git, scratch: Path) -> Located:
    """Ask the repository which commit the source's ref stands for."""
    if is_commit(source.ref):
        return Located(source, source.ref or "")
    reached, listing = _try_addresses(source, scratch, lambda repository, url: repository.ls_remote("--", url))
    commits = _parse_refs(listing)
    tags = tuple(name.removeprefix("refs/tags/") for name in commits if name.startswith("refs/tags/"))
    if source.is_browser_path:
        reached = _split_browser_path(reached, commits)
    ref = reached.ref or "HEAD"
    name = ref
    if ref.startswith(SEMVER):
        in_range = [tag for tag in tags if ranges.satisfies(tag, ref.removeprefix(SEMVER))]
        name = max(in_range, key=rank, default=ref)
    if name in commits:
        return Located(reached, commits[name], is_branch=ref not in tags, tags=tags)
    if re.fullmatch("[0-9a-fA-F]{4,40}", ref):
        return Located(reached, ref.lower(), tags=tags)
    names = [name for name in commits if name != "HEAD" and not name.startswith("refs/")]
    diagnostic = NO_SUCH_REF if names else EMPTY_REPOSITORY
    raise diagnostic.refusal(address=spec.masked(source.url), ref=ref, names=", ".join(names[:12]))


def fetch(located: Located, folder: Path) -> tuple[spec.Git, str]:
    """Check a commit out into an empty folder. Return the source as pnpm must be given it, and the full hash."""

    def download(repository: git.Git, url: str) -> object:
        try:
            return repository.fetch("--quiet", "--depth=1", "--", url, located.commit)
        except Failure:
            # A short hash, or a server that hands out only its refs.
            return repository.fetch("--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")

    address = spec.masked(located.source.url)
    try:
        repository = _open(folder)
        repository.init("--quiet", "--template=")
        source, _output = _try_addresses(located.source, folder, download)
        try:
            commit = repository.rev_parse("--verify", "--quiet", f"{located.commit}^{{commit}}")
        except Failure:
            raise NO_SUCH_COMMIT.refusal(address=address, commit=located.commit) from None
        repository(c=_AS_COMMITTED).checkout("--quiet", commit)
    except Failure as failure:
        raise GIT_FAILED.refusal(address=address, cause=str(failure)) from None
    return source, commit


def fetch_submodules(source: spec.Git, folder: Path) -> None:
    try:
        repository = _open(folder)
        repository.config("remote.origin.url", source.url)  # A submodule's address can be relative to it.
        repository(c=_AS_COMMITTED).submodule("--quiet", "update", "--init", "--recursive", "--checkout")
    except Failure as failure:
        raise SUBMODULE_FAILED.refusal(address=spec.masked(source.url), cause=str(failure)) from None
    for pointer in list(folder.glob("*/**/.git")):
        filesystem.delete_file(pointer)  # It is not one of the submodule's files, and must not be copied with them.


@dataclass(frozen=True)
class Revision:
    """A commit of the user's own repository. Files are read from git's objects, so no hook or filter runs."""

    top: Path
    git_folder: str
    commit: str

    def copy(self, path: Path, scratch: Path) -> Path:
        """Write a file or folder as it was into `scratch`, which stands for the top of the repository."""
        for name, data in self._files(path):
            target = scratch / name
            # A commit can be made by hand, with any name in it.
            if target.resolve().is_relative_to(scratch.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(data)
        return scratch / (self._name(path) or path.name)

    def has_changed(self, path: Path, but_for: Collection[Path] = ()) -> bool:
        """Say whether the commit has the file or folder, and the work tree has it no more or with other content."""
        old_names = set()
        skipped = {self._name(other) for other in but_for}
        for name, old in self._files(path):
            old_names.add(name)
            file = self.top / name
            # A checkout on Windows has other line ends than the commit.
            is_same = file.is_file() and file.read_bytes().replace(b"\r\n", b"\n") == old.replace(b"\r\n", b"\n")
            if not is_same and name not in skipped:
                return True
        if not old_names:
            return False
        listing = self._git().ls_files("-z", "--cached", "--others", "--exclude-standard", "--", self._name(path))
        added = set(listing.split("\0")) - old_names - skipped
        return any((self.top / name).is_file() and not (self.top / name).is_symlink() for name in added)

    def _name(self, path: Path) -> str | None:
        """Return the path as git spells it, or None if it lies outside the repository."""
        real = Path(os.path.realpath(path))
        return real.relative_to(self.top).as_posix() if real.is_relative_to(self.top) else None

    def _git(self) -> git.Git:
        return _open(self.top, {"GIT_LITERAL_PATHSPECS": "1"})(c="core.fsmonitor=")

    def _files(self, path: Path) -> Iterator[tuple[str, bytes]]:
        """Yield the regular files at or under a path. Links and submodules are left out."""
        import git

        name = self._name(path)
        if name is None:
            return
        objects = git.Git(self.top)
        objects.update_environment(GIT_DIR=self.git_folder)
        try:
            for line in self._git().ls_tree("-r", "-z", self.commit, "--", name).split("\0"):
                about, _tab, file = line.partition("\t")
                if about.startswith("100"):
                    _hash, _kind, _size, data = objects.get_object_data(about.split()[2])
                    yield file, data
        except (Failure, ValueError) as failure:
            raise REVISION_UNREADABLE.refusal(commit=self.commit, cause=failure) from None
        finally:
            objects.clear_cache()


def find_revision(folder: Path, name: str) -> Revision | None:
    """Return a revision of the repository that holds the folder, or None if there is no such thing."""
    try:
        repository = _open(folder)
        object_id = repository.rev_parse("--verify", "--quiet", "--end-of-options", name)
        commit = repository.rev_parse("--verify", "--quiet", f"{object_id}^{{commit}}")
        top = Path(os.path.realpath(repository.rev_parse("--show-toplevel")))
        return Revision(top, repository.rev_parse("--absolute-git-dir"), commit)
    except (Failure, Refusal):
        return None


def _try_addresses(source: spec.Git, folder: Path, action: Callable[[git.Git, str], object]) -> tuple[spec.Git, str]:
    """Return the source with the first of its addresses at which the action works, and what git printed.

    pnpm needs that address: it does not read host:path as git does, and pnpm 12 does not try SSH by itself.
    """
    attempts: dict[str, Mapping[str, str]] = {source.url: {}}
    ssh_url = spec.over_ssh(source.url)
    if source.is_relative:
        # In host:path, a plain server means a path in the home folder, and a forge means its own top level.
        attempts = {spec.in_home(source.url): {}, source.url: {}}
    elif ssh_url:
        # The user did not ask for SSH, so a mistyped name must not lead to its questions.
        attempts[ssh_url] = process.NO_PROMPTS
    causes: list[str] = []
    for url, env in attempts.items():
        try:
            return replace(source, url=url, is_relative=False), str(action(_open(folder, env), url))
        except Failure as failure:
            # The message itself names the first address.
            causes.append(f"{spec.masked(url)}: {failure}" if causes else str(failure))
    raise GIT_FAILED.refusal(address=spec.masked(next(iter(attempts))), cause="\n".join(causes))


def _parse_refs(listing: str) -> dict[str, str]:
    """Return the commit of HEAD and of each branch and tag. As in git, a tag wins over a branch."""
    commits = {}
    for line in listing.splitlines():
        commit, _, name = line.partition("\t")
        name = name.removesuffix("^{}")
        commits[name] = commit
        commits[re.sub("^refs/(heads|tags)/", "", name)] = commit
    return commits


def _split_browser_path(source: spec.Git, commits: Mapping[str, str]) -> spec.Git:
    """Take the longest start of the path that is a ref, since a branch's name may have slashes too."""
    parts = (source.ref or "").split("/")
    count = len(parts)
    while count > 1 and "/".join(parts[:count]) not in commits:
        count -= 1
    return replace(source, ref="/".join(parts[:count]), folder="/".join(parts[count:]), is_browser_path=False)


def _open(folder: Path, env: Mapping[str, str] | None = None) -> git.Git:
    """Return a GitPython object whose commands run in the folder, with the caller's environment."""
    program = context.which("git")
    if not program:
        raise GIT_MISSING.refusal()
    _load_gitpython(program)
    import git

    class CallersGit(git.Git):
        # GitPython's `env=` only adds to os.environ, so it cannot keep out a hook's GIT_DIR. Its own runs would also
        # be missing from --verbose, and their ssh children would live on after Ctrl+C.
        def execute(self, command: Sequence[str], **_: object) -> str:  # type: ignore[override]
            status, output, errors = process.run([str(program), *command[1:]], folder, self.environment())
            if status:
                raise Failure(spec.masked(_cause(errors)))
            return output.strip()

    repository = CallersGit(folder)
    repository.update_environment(**_ENV, **(env or {}))
    return repository


def _load_gitpython(program: str) -> None:
    """As it is imported, GitPython runs `git version`. Only a variable keeps it from searching for a git itself."""
    with _import_guard:
        if "git" in sys.modules:
            return
        previous = os.environ.get(_GIT_VARIABLE)
        os.environ[_GIT_VARIABLE] = program
        try:
            import_module("git")
        except ImportError as error:
            raise Failure(" ".join(str(error).split())) from None
        finally:
            del os.environ[_GIT_VARIABLE]
            if previous is not None:
                os.environ[_GIT_VARIABLE] = previous


def _cause(errors: str) -> str:
    """Return git's first error with the line before it, where ssh and the server give the real reason."""
    lines = []
    for line in errors.splitlines():
        line = line.strip()
        if line:
            lines.append(line)
        if line.startswith(("fatal:", "error:")):
            break
    return " ".join(lines[-2:])
