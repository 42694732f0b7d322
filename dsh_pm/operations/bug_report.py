"""What a maintainer needs to know of a profile, with nothing secret or personal in it."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dsh_pm import __version__
from dsh_pm.checks.config import known_secrets
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.formats import personal, secrets
from dsh_pm.formats.values import leaves
from dsh_pm.host.model import Host
from dsh_pm.operations import doctor, listing
from dsh_pm.operations.session import Session
from dsh_pm.pnpm import run
from dsh_pm.profile.layout import CREDENTIALS, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import context, process


class PluginLine(NamedTuple):
    name: str
    version: str
    state: str
    source: str


class BugReport(NamedTuple):
    profile: str
    versions: dict[str, str | None]
    plugins: list[PluginLine] | None
    """None if the profile cannot be read."""
    findings: list[Finding]


def bug_report(session: Session) -> BugReport:
    """What keeps `doctor` from finishing is a finding too. The session's notices move into the report."""
    # Even where DSH or the profile is not found, the home's files say what must be hidden.
    profile = Profile(Layout(session.home, "web"), Host())
    listed = []
    is_read = False
    try:
        profile = Profile(session.layout, Host())
        profile = session.open().require_existing()
        listed = list(listing.describe(profile).values())
        known_secrets.learn_config(profile)
        is_read = not profile.manifest_file.error
        findings = doctor.doctor(session).findings
    except Refusal as refusal:
        findings = list(refusal.findings)
    with suppress(Refusal):
        known_secrets.learn_home(profile.layout, session.options.cwd)
    censored = _censor(profile, session.options.cwd)
    lines = []
    for plugin in listed:
        columns = (plugin.name, plugin.version or "-", plugin.state, _kind_of(plugin.source or ""))
        lines.append(PluginLine(*map(censored, columns)))
    public = []
    for finding in (*session.notices, *findings):
        message = secrets.hide(finding.message, [layer.items for layer in profile.user_layers])
        finding = replace(finding, message=message, plugin=finding.plugin and censored(finding.plugin))
        public.append(finding.rewritten(censored))
    session.notices = []
    versions = _versions(session.host_version)
    return BugReport(censored(session.profile_name), versions, lines if is_read or lines else None, public)


def _kind_of(source: str) -> str:
    """A range stays. Of a place, only its kind does, since dshpm cannot know whether a repository is private."""
    if not re.search(r"[:/\\]", source) or source.startswith("npm:"):
        return source
    if source.startswith(("link:", "file:")):
        return source[:4]
    return "url" if re.match(r"https?://.*\.(?:tgz|tar\.gz)", source) else "git"


def _versions(dsh: str | None) -> dict[str, str | None]:
    node = context.which("node")
    pnpm = None
    with suppress(Refusal):
        pnpm = run.present()
    return {
        "dshpm": __version__,
        "DSH": dsh,
        "Node": _version_of([node], {}) if node else None,
        "pnpm": _version_of(pnpm.command, pnpm.env) if pnpm else None,
        "Python": platform.python_version(),
        "System": f"{platform.system()} {platform.release()} {platform.machine()}",
    }


def _version_of(command: Sequence[str], env: Mapping[str, str]) -> str | None:
    with suppress(OSError):
        output = process.run([*command, "--version"], Path(Path(command[0]).anchor), env, timeout=60).stdout
        version = re.search(r"\d+\.\d+[\w.-]*", output)
        if version:
            return version[0]
    return None


def _censor(profile: Profile, cwd: Path) -> Callable[[str], str]:
    """Return what makes a text fit to publish. A plugin's error can quote anything that the plugin could read."""
    layout = profile.layout
    user = context.user_home()
    env = context.env()
    files = [layout.patch, layout.home_patch, layout.manifest, layout.workspace, *layout.private_files]
    files += [layout.folder / ".npmrc", user / ".npmrc"]
    texts = []
    values = list(env.values())
    for path in files:
        file = profile.yaml(path)
        texts.append((file.data or b"").decode(errors="replace"))
        values += [value for _key, value in leaves(file.value) if isinstance(value, str)]

    paths = set()
    for value in (*values, str(user), str(cwd)):
        place = re.sub(r"\A(?:link|file):", "", value)
        if personal.is_path(place):
            paths.add(place)
    real_home = os.path.realpath(layout.home)
    folders = {str(layout.home): "$DSH_HOME", real_home: "$DSH_HOME"}
    for name, plugin in plugins(profile).items():
        if plugin.package and not plugin.package.real_root.is_relative_to(real_home):
            folders[str(plugin.package.real_root)] = f"<{name}>"

    labels = dict.fromkeys([platform.node(), *personal.hosts("\n".join([*texts, *values]))], personal.ADDRESS)
    for name in (user.name, env.get("USER", ""), env.get("USERNAME", ""), env.get("LOGNAME", "")):
        labels[name] = "<user>"
    words = {word: label for word, label in labels.items() if len(word) > 1}
    hidden = _secrets(profile, texts)

    def censored(text: str) -> str:
        text = secrets.replace_in_text(secrets.hide_all(text, hidden))
        return personal.without_words(personal.without_places(text, folders, paths), words)

    return censored


def _secrets(profile: Profile, texts: list[str]) -> list[str]:
    """The files are read as text, so that one which does not parse counts too."""
    hidden: list[str] = []

    def note(secret: str) -> str:
        hidden.append(secret.strip())
        return secret

    for text in texts:
        secrets.replace_in_file(text, note, is_code=False)
    for name, text in context.env().items():
        if name != "PWD" and secrets.is_secret_key(name, text):
            hidden.append(text)
    for path, value in leaves(profile.yaml(profile.layout.home / CREDENTIALS).value):
        if isinstance(value, str) and path[-1:] != ("kind",):
            hidden.append(value)
    return hidden
