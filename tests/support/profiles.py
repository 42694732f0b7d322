"""Profiles that are written straight to disk, and judged in-process against a host's table."""

import json

from dsh_pm.checks import rules
from dsh_pm.host.model import Host
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from support.plugins import under, write

APPLY = "export function apply() {}\n"
WEB = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-web-app"]


def write_profile(home, packages, patch="[]\n", files=None, name="web"):
    """Each package with a patch file is a listed bundle."""
    bundles = [*WEB, *(package for package, content in packages.items() if "cordis.patch.yml" in content)]
    own = {"package.json": json.dumps({"dsh": {"profile": {"bundles": bundles}}}), "cordis.patch.yml": patch}
    for package, content in packages.items():
        own.update(under(f"node_modules/{package}", content))
    write(home / "profiles" / name, {**own, **(files or {})})
    return home


def open_profile(home, version="0.2.1-rc.2"):
    return Profile.open(Layout(home, "web"), Host(version))


def check(home, version="0.2.1-rc.2"):
    return list(rules.check(open_profile(home, version)))
