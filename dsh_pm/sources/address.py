"""Addresses of repositories and downloads: the other ways to reach one, and how to show one."""

from __future__ import annotations

import re

from dsh_pm.formats.secrets import MASK

FORGES = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org", "sourcehut": "git.sr.ht"}


def masked(text: str) -> str:
    """Without the login and the query of an address, since a signed link has its secret there."""
    text = re.sub(r"(^|://)(?!git@)[^/\s]+@", rf"\1{MASK}@", text)
    return re.sub(r"\?[^\s'\"#]+", f"?{MASK}", text)


def over_ssh(url: str) -> str | None:
    """Where pnpm tries next if a forge does not give a repository over HTTPS."""
    host, _, path = url.removeprefix("https://").partition("/")
    return f"ssh://git@{host}/{path}" if host in FORGES.values() else None


def in_home(url: str) -> str:
    """The ssh:// URL of the same path, but in the user's home folder on the server."""
    host, _, path = url.removeprefix("ssh://").partition("/")
    return f"ssh://{host}/~/{path}"
