"""pnpm 12 fetches from the big forges over HTTPS even if package.json says SSH. git can be told to use SSH anyway."""

from __future__ import annotations

import re
from pathlib import Path

from dsh_pm.system import process

_PINNED = r'"git\+ssh://git@(github\.com|gitlab\.com|bitbucket\.org)/([\w./-]+?)(\.git)?#[0-9a-f]{40}'


def redirects(folder: Path) -> dict[str, str]:
    """The variables that send git to SSH for each repository that the project records so. The user's own stay."""
    manifest = folder / "package.json"
    if "git+ssh:" not in (text := manifest.read_text("utf-8", "replace") if manifest.is_file() else ""):
        return {}
    found = re.findall(_PINNED, text)
    given = process.environment().get("GIT_CONFIG_COUNT", "")
    env = {}
    for index, (host, path, suffix) in enumerate(found, int(given) if given.isdecimal() else 0):
        env[f"GIT_CONFIG_KEY_{index}"] = f"url.ssh://git@{host}/{path}{suffix}.insteadOf"
        env[f"GIT_CONFIG_VALUE_{index}"] = f"https://{host}/{path}.git"
        env["GIT_CONFIG_COUNT"] = str(index + 1)
    return env
