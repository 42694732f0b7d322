"""What a source means, as a user types it or as package.json records it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import ranges
from dsh_pm.formats.secrets import MASK
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.package import is_package_name
from dsh_pm.system import context

SEMVER = "semver:"

_ARCHIVE_SUFFIXES = (".zip", ".tgz", ".tar.gz", ".tar")
_REPOSITORY = r"(\w[\w.-]*)/([\w.][\w.-]*?)(?:\.git)?"
_SHORTHAND_PATHS = {"gitlab": r"\w[\w.-]*(?:/\w[\w.-]*)+", "sourcehut": r"~\w[\w.-]*/\w[\w.-]*"}
_SCP = r"(?:(?P<user>\w[\w.+-]*)@)?(?P<host>\w[\w.-]*|\[[0-9a-fA-F:]+\]):(?!//)(?P<path>[\w~/.].*)"
_UNTYPABLE = r"[\x00-\x1f\x7f\ud800-\udfff]"

FORGES = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org", "sourcehut": "git.sr.ht"}

_PROTOCOLS = {"npm", "jsr", "file", "link", "workspace", "catalog", "gist", *FORGES}
"""In name@protocol:rest, they make an npm alias, which looks like user@host:path."""

_FORMS = "Give an npm name, github:owner/repo, a git URL, a folder, or a .tgz or .zip."
_FRAGMENTS = "Write #REF, #semver:RANGE, #path:/folder or #REF&path:/folder."
INVALID = general.BAD_SOURCE.variant("'{text}' is not a valid source: {cause}", _FORMS)
WINDOWS_PATH = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: it is a Windows path, and this is not Windows", "Give a path on this machine."
)
BAD_REPOSITORY = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: a repository is named owner/repo",
    "For a subfolder, write owner/repo#path:/folder.",
)
NPM_PAGE = general.BAD_SOURCE.variant("'{text}' is not a valid source: it is a web page", "Give the package's name.")
GITHUB_PAGE = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: this page does not name a branch, tag or commit",
    "Give github:{repository}, with #TAG for one release, or the address of a release's archive.",
)
BAD_FRAGMENT = general.BAD_SOURCE.variant("'#{text}' is not a branch, tag, commit or version range", _FRAGMENTS)
UNSAFE_FRAGMENT = general.BAD_SOURCE.variant(
    "'{text}' is not valid: a ref cannot start with '-', and a folder must be inside its repository", _FRAGMENTS
)


@dataclass(frozen=True)
class Npm:
    """A package in the registry."""

    name: str
    wanted: str | None = None
    """A version, a range or a tag."""
    is_explicit: bool = field(default=False, compare=False)
    """The registry is meant, so a link or a git copy of the same name will not do."""
    alias: str | None = None
    """The name under which the profile has it, where package.json says `npm:name@range`."""

    def __str__(self) -> str:
        return f"{self.name}@{self.wanted}" if self.wanted else self.name


@dataclass(frozen=True)
class Git:
    """A repository, or a folder in one."""

    url: str = field(compare=False)
    ref: str | None = None
    """A branch, a tag, a commit, or `semver:` and a range of tags."""
    folder: str = ""
    is_browser_path: bool = False
    """`ref` is what followed /tree/ in an address, so it may end in a folder."""
    is_relative: bool = field(default=False, compare=False)
    """It was written as host:path. Only the server knows whether that path starts in the user's home folder."""
    repository: str = ""
    """What two sources are compared by: the same for each address that dshpm may try. It follows from `url`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "repository", (over_ssh(self.url) or self.url).replace("/~/", "/", 1))

    def __str__(self) -> str:
        """Write the source as pnpm reads it."""
        github = re.fullmatch(rf"https://github\.com/{_REPOSITORY}", self.url)
        if github:
            address = f"github:{github[1]}/{github[2]}"
        elif self.url.startswith("git://"):
            address = self.url
        else:
            address = f"git+{self.url}"
        fragments = []
        if self.ref:
            fragments.append(self.ref)
        if self.folder:
            fragments.append(f"path:/{self.folder}")
        if fragments:
            address += "#" + "&".join(fragments)
        return address


@dataclass(frozen=True)
class Folder:
    """A folder on this machine, to link or to copy."""

    path: Path
    is_link: bool = True

    def __str__(self) -> str:
        return ("link:" if self.is_link else "file:") + self.path.as_posix()


@dataclass(frozen=True)
class Archive:
    """A tarball or a zip file."""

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
    if not text or text.startswith("-") or (not text.isprintable() and re.search(_UNTYPABLE, text)):
        raise INVALID.refusal(text=text, cause=_("it is empty, starts with '-', or has a control character"))
    scheme, _separator, rest = text.partition(":")
    if scheme in ("link", "file") and rest:
        if text.startswith("file://"):
            return _local(text, base, is_link=False)
        return _local(rest, base, is_link=scheme == "link")
    if scheme == "npm":
        return _npm(rest, is_explicit=True)
    remote = _remote(text)
    if remote:
        return remote
    if _is_path(text) or (bare_folders and _is_folder_here(text, base)):
        return _local(text, base, is_link=True)
    if re.fullmatch(rf"{_REPOSITORY}(#.*)?", text, re.ASCII):
        return _shorthand("github", text)
    return _npm(text, is_explicit=not bare_folders)


def recorded(name: str, spec: str, profile_folder: Path) -> Source | None:
    """Return the source behind a dependency in package.json, or None if only pnpm knows its kind."""
    if ranges.is_range(spec) or _is_tag(spec):
        return Npm(name, spec)
    try:
        source = parse(spec, profile_folder, bare_folders=False)
    except Refusal:
        return None
    return None if isinstance(source, Npm) else source


def aliased(name: str, spec: str) -> Npm | None:
    """Return the package behind a dependency such as `"beaver": "npm:otter@^1.0.0"`."""
    if not spec.startswith("npm:"):
        return None
    try:
        return replace(_npm(spec.removeprefix("npm:"), is_explicit=True), alias=name)
    except Refusal:
        return None


def is_commit(ref: str | None) -> bool:
    return bool(ref and re.fullmatch("[0-9a-f]{40}", ref))


def _is_path(text: str) -> bool:
    has_start = re.match(r"[./~]|[A-Za-z]:[\\/]", text)
    return bool(has_start) or "\\" in text or text.lower().endswith(("/", *_ARCHIVE_SUFFIXES))


def _is_folder_here(text: str, base: Path) -> bool:
    if text.startswith("@"):
        return False
    if "/" in text:
        return os.path.isdir(base / text.partition("/")[0])
    return any(os.path.isfile(base / text / name) for name in ("package.json", "agent.cordis.yml"))


def _is_tag(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", text, re.ASCII))


def _npm(text: str, is_explicit: bool) -> Npm:
    name = text
    wanted = ""
    at = text.find("@", 1)  # An @ at the start belongs to the scope.
    if at > 0:
        name = text[:at]
        wanted = text[at + 1 :].strip()
    if not is_package_name(name):
        raise INVALID.refusal(text=text, cause=_("it is neither a package name nor an existing folder"))
    if wanted and not (ranges.is_range(wanted) or _is_tag(wanted)):
        raise INVALID.refusal(text=text, cause=_("'{wanted}' is not a version, range or tag").format(wanted=wanted))
    return Npm(name, wanted or None, is_explicit)


def _local(text: str, base: Path, is_link: bool) -> Folder | Archive:
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\", text):
        raise WINDOWS_PATH.refusal(text=text)
    try:
        path = modules.to_path(text, base) if text.startswith("file://") else base / context.expand_user(text)
    except ValueError as error:
        raise INVALID.refusal(text=text, cause=error) from None
    path = Path(os.path.abspath(path))
    is_archive = path.name.lower().endswith(_ARCHIVE_SUFFIXES) and not os.path.isdir(path)
    if is_archive or os.path.isfile(path):
        return Archive(path)
    return Folder(path, is_link)


def _remote(text: str) -> Git | Archive | None:
    scheme, colon, rest = text.partition(":")
    if scheme in FORGES:
        return _shorthand(scheme, rest)
    if scheme == "gist" and (gist := re.fullmatch(r"(?:[\w-]+/)?(\w+)(?:#(.*))?", rest, re.ASCII)):
        return _git(f"https://gist.github.com/{gist[1]}.git", gist[2] or "")
    if re.match(r"((git\+)?(https?|ssh|git)|git\+(file|ftps?)|ssh\+git)://", text, re.IGNORECASE):
        scheme = scheme.lower().removesuffix("+git")
        # npm and pnpm also take ssh://host:path, unless the path looks like a port.
        scp = re.fullmatch(_SCP, rest.removeprefix("//"), re.ASCII)
        if scheme.endswith("ssh") and scp and not re.match(r"\d*(/|$)", scp["path"]):
            return _scp(scp)
        return _url(f"{scheme}:{rest}")
    if re.match(r"(www\.)?github\.com/", text):
        return _url(f"https://{text}")
    if colon:
        scp = re.fullmatch(_SCP, text, re.ASCII)
        if scp and _means_a_server(scp):
            return _scp(scp)
    return None


def _means_a_server(scp: re.Match[str]) -> bool:
    """Tell host:path from an npm alias, a Windows drive or a mistyped protocol."""
    if scp["user"]:
        return scp["user"] == "git" or scp["host"] not in _PROTOCOLS
    is_host = len(scp["host"]) > 1 and scp["host"] not in _PROTOCOLS
    return is_host and ("." in scp["host"] or scp["path"].partition("#")[0].endswith(".git"))


def _scp(scp: re.Match[str]) -> Git:
    path, _separator, fragment = scp["path"].partition("#")
    server = scp["host"]
    if scp["user"]:
        server = f"{scp['user']}@{server}"
    is_relative = not path.startswith(("/", "~")) and scp["host"] not in FORGES.values()
    return replace(_git(f"ssh://{server}/{path.removeprefix('/')}", fragment), is_relative=is_relative)


def _shorthand(forge: str, text: str) -> Git:
    address, _separator, fragment = text.partition("#")
    path = address.removesuffix("/").removesuffix(".git")
    if not re.fullmatch(_SHORTHAND_PATHS.get(forge, _REPOSITORY), path, re.ASCII):
        raise BAD_REPOSITORY.refusal(text=text)
    if forge != "sourcehut":
        path += ".git"
    return _git(f"https://{FORGES[forge]}/{path}", fragment)


def _url(text: str) -> Git | Archive:
    address, _separator, fragment = text.partition("#")
    try:
        url = urlsplit(address.removeprefix("git+"))
    except ValueError as error:
        raise INVALID.refusal(text=text, cause=error) from None
    if url.scheme != "file" and (not url.hostname or url.hostname.startswith("-") or url.netloc.startswith("-")):
        raise INVALID.refusal(text=text, cause=_("it has no host name"))
    is_web = not address.startswith("git+") and url.scheme in ("http", "https")
    if is_web and (url.path.lower().endswith(_ARCHIVE_SUFFIXES) or url.hostname == "codeload.github.com"):
        return Archive(address)
    if is_web and url.netloc in ("www.npmjs.com", "npmjs.com"):
        raise NPM_PAGE.refusal(text=text)
    page = re.fullmatch(rf"/{_REPOSITORY}(?:/(releases/tag|[\w-]+)(?:/(.+?))?)?/?", url.path, re.ASCII)
    if not (page and url.scheme in ("http", "https") and url.netloc.removeprefix("www.") == "github.com"):
        return _git(address.removeprefix("git+"), fragment)
    is_heading = fragment == "readme" or url.query.startswith("tab=") or ("%" in fragment and SEMVER not in fragment)
    if is_heading:
        fragment = ""
    return _github_page(text, page, fragment)


def _github_page(text: str, page: re.Match[str], fragment: str) -> Git:
    owner, name, kind, rest = page.groups()
    repository = f"https://github.com/{owner}/{name}.git"
    if not kind:
        return _git(repository, fragment)
    if not (rest and kind in ("tree", "blob", "commit", "commits", "releases/tag")):
        raise GITHUB_PAGE.refusal(text=text, repository=f"{owner}/{name}")
    rest = unquote(rest)
    if kind == "blob":
        rest = rest.rpartition("/")[0]  # The page of a file stands for its folder.
    _require_safe(rest, rest)
    return Git(repository, rest or None, "", is_browser_path=kind in ("tree", "blob") and "/" in rest)


def _git(url: str, fragment: str) -> Git:
    refs = []
    folders = []
    for part in re.split("&|::", unquote(fragment)):
        if part.startswith("path:"):
            folders.append(part.removeprefix("path:").strip("/"))
        elif part:
            refs.append(part)
    ref = "".join(refs)
    folder = "".join(folders)
    is_range = ref.startswith(SEMVER) and ranges.is_range(ref.removeprefix(SEMVER))
    if len(folders) > 1 or len(refs) > 1 or (not is_range and re.search(r"[\s~^:?*\[]", ref)):
        raise BAD_FRAGMENT.refusal(text=fragment)
    _require_safe("" if is_range else ref, folder)
    return Git(url, ref or None, folder)


def _require_safe(ref: str, folder: str) -> None:
    if ref.startswith(("-", "+")) or ".." in folder.split("/") or re.search(r"[\\:\x00-\x1f]", ref + folder):
        raise UNSAFE_FRAGMENT.refusal(text=ref or folder)


def masked(text: str) -> str:
    """Hide the login of an address, and its query too, since a signed link has its secret there."""
    text = re.sub(r"(^|://)(?!git@)[^/\s]+@", rf"\1{MASK}@", text)
    return re.sub(r"\?[^\s'\"#]+", f"?{MASK}", text)


def over_ssh(url: str) -> str | None:
    """Return the address that pnpm tries next if a forge does not give a repository over HTTPS."""
    host, _separator, path = url.removeprefix("https://").partition("/")
    return f"ssh://git@{host}/{path}" if host in FORGES.values() else None


def in_home(url: str) -> str:
    """Return the ssh:// URL of the same path, but in the user's home folder on the server."""
    host, _separator, path = url.removeprefix("ssh://").partition("/")
    return f"ssh://{host}/~/{path}"
