"""The web page that shows what changed between two versions. No tag name is guessed, so no link leads nowhere."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Value, mapping
from dsh_pm.sources import spec
from dsh_pm.sources.registry import Releases

_COMPARE = {
    "github.com": "compare/{old}...{new}",
    "gitee.com": "compare/{old}...{new}",
    "codeberg.org": "compare/{old}...{new}",
    "gitlab.com": "-/compare/{old}...{new}",
    "bitbucket.org": "branches/compare/{new}%0D{old}",
}


def between_refs(url: str, old: str, new: str) -> str | None:
    """For two commits or tags of a git repository."""
    if not (old and (page := _page(url))):
        return None
    return f"{page}/" + _COMPARE[urlsplit(page).netloc].format(old=_ref(old), new=_ref(new))


def between_versions(releases: Releases, old: str | None, new: str | None) -> str | None:
    """By the commits that npm recorded. Without those, by the days of the two releases, or else the repository."""
    repository = releases.latest.get("repository")
    if not (old and new and old != new and (page := _page(mapping(repository).get("url", repository)))):
        return None
    with suppress(Refusal):  # The installed version may have been taken off the registry.
        if (last := _commit(releases, new)) and (first := _commit(releases, old)):
            return between_refs(page, first, last)
    times = (str(mapping(releases.latest.get("time")).get(version)) for version in (old, new))
    days = sorted(time[:10] for time in times if re.match(r"\d{4}-\d\d-\d\d", time, re.ASCII))
    if len(days) < 2 or urlsplit(page).netloc != "github.com":
        return page
    folder = mapping(repository).get("directory")
    within = f"/HEAD/{quote(folder.strip('./'))}" if isinstance(folder, str) and folder.strip("./") else ""
    return f"{page}/commits{within}?since={days[0]}&until={days[1]}"


def _commit(releases: Releases, version: str) -> str | None:
    # The text comes from a package, and goes onto pnpm's command line.
    commit = releases.manifest(version).get("gitHead") if ranges.parse_version(version) else None
    return commit if isinstance(commit, str) and spec.is_commit(commit) else None


def _ref(text: str) -> str:
    return text[:12] if spec.is_commit(text) else quote(text, safe="/@", errors="replace")


def _page(address: Value) -> str | None:
    """A repository's front page, without any login, if it is on a site whose pages are known."""
    with suppress(Refusal):
        if isinstance(address, str) and isinstance(source := spec.parse(address, Path(), False), spec.Git):
            url = urlsplit(source.url)
            path = url.path.rstrip("/").removesuffix(".git")
            if url.hostname in _COMPARE and re.fullmatch(r"(/\w[\w.-]*){2,}", path, re.ASCII):
                return f"https://{url.hostname}{path}"
    return None
