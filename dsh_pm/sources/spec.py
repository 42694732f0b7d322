"""What a source means, as a user types it or as package.json records it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from dsh_pm.findings import Refusal, refuse
from dsh_pm.profile import modules
from dsh_pm.profile.manifest import is_package_name
from dsh_pm.text import ranges

_FORGES = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
_ARCHIVE_SUFFIXES = (".zip", ".tgz", ".tar.gz", ".tar")
_REPOSITORY = r"(\w[\w.-]*)/([\w.][\w.-]*?)(?:\.git)?"
_FORMS = "Give an npm name, github:owner/repo, a git URL, a folder, or a .tgz or .zip."


@dataclass(frozen=True)
class Npm:
    name: str
    wanted: str | None = None
    """A version, a range or a tag."""
    is_explicit: bool = field(default=False, compare=False)
    """The registry is meant, so a link or a git copy of the same name will not do."""

    def __str__(self) -> str:
        return f"{self.name}@{self.wanted}" if self.wanted else self.name


@dataclass(frozen=True)
class Git:
    url: str
    ref: str | None = None
    folder: str = ""
    is_browser_path: bool = False
    """`ref` is what followed /tree/ in an address, so it may end in a folder."""

    def __str__(self) -> str:
        """As pnpm reads it."""
        fragment = "&".join(filter(None, [self.ref, self.folder and f"path:/{self.folder}"]))
        if found := re.fullmatch(rf"https://github\.com/{_REPOSITORY}", self.url):
            address = f"github:{found[1]}/{found[2]}"
        else:
            address = self.url if self.url.startswith("git://") else f"git+{self.url}"
        return f"{address}#{fragment}" if fragment else address


@dataclass(frozen=True)
class Folder:
    path: Path
    is_link: bool = True

    def __str__(self) -> str:
        return ("link:" if self.is_link else "file:") + self.path.as_posix()


@dataclass(frozen=True)
class Archive:
    location: Path | str
    """A file, or a URL."""

    def __str__(self) -> str:
        return self.location.as_posix() if isinstance(self.location, Path) else self.location


@dataclass(frozen=True)
class Recorded:
    """A dependency to install again, just as package.json and the lock file have it."""

    name: str
    spec: str

    def __str__(self) -> str:
        return f"{self.name}@{self.spec}"


Source = Npm | Git | Folder | Archive


def parse(text: str, base: Path, bare_folders: bool = True) -> Source:
    """Paths resolve against `base`. With `bare_folders`, a folder there wins over the npm package of its name."""
    text = text.strip()
    if not text or text.startswith("-") or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", text):
        raise _bad(text, "it is empty, starts with '-', or holds a control character")
    scheme, _, rest = text.partition(":")
    if scheme in ("link", "file") and rest:
        return _local(text if text.startswith("file://") else rest, base, is_link=scheme == "link")
    if scheme == "npm":
        return _npm(rest, is_explicit=True)
    if scheme in _FORGES:
        return _shorthand(_FORGES[scheme], rest)
    if re.match(r"(git\+)?(https?|ssh|git)://|git\+file://", text, re.IGNORECASE):
        return _url(text)
    if found := re.fullmatch(r"(\w[\w.-]*@\w[\w-]*\.[\w.-]+):/?([\w~].*)", text):
        return _url(f"ssh://{found[1]}/{found[2]}")
    if re.match(r"(www\.)?github\.com/", text):
        return _url(f"https://{text}")
    first = text.partition("/")[0]
    is_path = (
        re.match(r"[./~]|[A-Za-z]:[\\/]", text) or "\\" in text or text.lower().endswith(("/", *_ARCHIVE_SUFFIXES))
    )
    is_near = (
        os.path.isdir(base / first)
        if "/" in text
        else any(os.path.isfile(base / text / name) for name in ("package.json", "agent.cordis.yml"))
    )
    if is_path or (bare_folders and is_near and not text.startswith("@")):
        return _local(text, base, is_link=True)
    if re.fullmatch(rf"{_REPOSITORY}(#.*)?", text, re.ASCII):
        return _shorthand("github.com", text)
    return _npm(text, is_explicit=not bare_folders)


def recorded(name: str, spec: str, profile_folder: Path) -> Source | None:
    """The source behind a dependency in package.json. None if only pnpm knows its kind."""
    is_npm = ranges.is_range(spec) or _is_tag(spec)
    try:
        source = Npm(name, spec) if is_npm else parse(spec, profile_folder, bare_folders=False)
    except Refusal:
        return None
    return source if is_npm or not isinstance(source, Npm) else None


def is_commit(ref: str | None) -> bool:
    return bool(ref and re.fullmatch("[0-9a-f]{40}", ref))


def _bad(text: str, cause: str, hint: str = _FORMS) -> Refusal:
    return refuse("bad-source", f"'{text}' is no source: {cause}", hint)


def _is_tag(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", text, re.ASCII))


def _npm(text: str, is_explicit: bool) -> Npm:
    at = text.find("@", 1)
    name, wanted = (text, "") if at < 0 else (text[:at], text[at + 1 :].strip())
    if not is_package_name(name):
        raise _bad(text, "it is neither a package name nor a folder that exists")
    if wanted and not (ranges.is_range(wanted) or _is_tag(wanted)):
        raise _bad(text, f"'{wanted}' is no version, range or tag")
    return Npm(name, wanted or None, is_explicit)


def _local(text: str, base: Path, is_link: bool) -> Folder | Archive:
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise _bad(text, "it is a Windows path, and this is not Windows", "Give a path on this machine.")
    try:
        path = modules.to_path(text, base) if text.startswith("file://") else base / os.path.expanduser(text)
    except ValueError as error:
        raise _bad(text, str(error)) from None
    path = Path(os.path.abspath(path))
    is_archive = path.name.lower().endswith(_ARCHIVE_SUFFIXES) and not os.path.isdir(path)
    return Archive(path) if is_archive or os.path.isfile(path) else Folder(path, is_link)


def _shorthand(forge: str, text: str) -> Git:
    address, _, fragment = text.partition("#")
    if not (found := re.fullmatch(rf"{_REPOSITORY}/?", address, re.ASCII)):
        raise _bad(text, "a repository is named owner/repo", "For a subfolder, write owner/repo#path:/folder.")
    return _git(f"https://{forge}/{found[1]}/{found[2]}.git", fragment)


def _url(text: str) -> Git | Archive:
    address, _, fragment = text.partition("#")
    try:
        url = urlsplit(address.removeprefix("git+"))
    except ValueError as error:
        raise _bad(text, str(error)) from None
    if url.scheme != "file" and (not url.hostname or url.hostname.startswith("-") or url.netloc.startswith("-")):
        raise _bad(text, "it names no host")
    is_web = not address.startswith("git+") and url.scheme in ("http", "https")
    if is_web and (url.path.lower().endswith(_ARCHIVE_SUFFIXES) or url.hostname == "codeload.github.com"):
        return Archive(address)
    if is_web and url.netloc in ("www.npmjs.com", "npmjs.com"):
        raise _bad(text, "it is a web page", "Give the package's name.")
    page = re.fullmatch(rf"/{_REPOSITORY}(?:/(releases/tag|[\w-]+)(?:/(.+?))?)?/?", url.path, re.ASCII)
    if not (page and url.scheme in ("http", "https") and url.netloc.removeprefix("www.") == "github.com"):
        return _git(address.removeprefix("git+"), fragment)
    repository = f"https://github.com/{page[1]}/{page[2]}.git"
    if not page[3]:
        is_heading = fragment == "readme" or "%" in fragment or url.query.startswith("tab=")
        return _git(repository, "" if is_heading else fragment)
    if not (page[4] and page[3] in ("tree", "blob", "commit", "commits", "releases/tag")):
        hint = f"Give github:{page[1]}/{page[2]}, with #TAG for one release, or the address of a release's archive."
        raise _bad(text, "it is a page that names no branch, tag or commit", hint)
    rest = unquote(page[4]).rpartition("/")[0] if page[3] == "blob" else unquote(page[4])
    _check(rest, rest)
    return Git(repository, rest or None, "", is_browser_path=page[3] in ("tree", "blob") and "/" in rest)


def _git(url: str, fragment: str) -> Git:
    parts = [part for part in fragment.split("&") if part]
    folders = [part.removeprefix("path:").strip("/") for part in parts if part.startswith("path:")]
    refs = [part for part in parts if not part.startswith("path:")]
    if len(folders) > 1 or len(refs) > 1 or re.search(r"[\s~^:?*\[]", "".join(refs)):
        raise _bad(f"#{fragment}", "it is no branch, tag or commit", "Write #REF, #path:/folder or #REF&path:/folder.")
    _check("".join(refs), "".join(folders))
    return Git(url, refs[0] if refs else None, folders[0] if folders else "")


def _check(ref: str, folder: str) -> None:
    if ref.startswith(("-", "+")) or ".." in folder.split("/") or re.search(r"[\\:\x00-\x1f]", ref + folder):
        raise _bad(ref or folder, "a ref cannot start with '-', and a folder cannot leave its repository")
