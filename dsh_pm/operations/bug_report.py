"""What a maintainer needs to know of a profile, with nothing secret or personal in it."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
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

_USER_VARIABLES = ("USER", "USERNAME", "LOGNAME")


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
    findings = [*session.notices, *findings]
    session.notices = []
    with suppress(Refusal):
        known_secrets.learn_home(profile.layout, session.options.cwd)
    public = Public.of(profile, session.options.cwd)
    lines = []
    for plugin in listed:
        columns = (plugin.name, plugin.version or "-", plugin.state, _kind_of(plugin.source or ""))
        lines.append(PluginLine(*map(public.text, columns)))
    return BugReport(
        public.text(session.profile_name),
        _versions(session.host_version),
        lines if is_read or lines else None,
        [public.finding(finding) for finding in findings],
    )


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


class Public(NamedTuple):
    """Makes a text fit to publish. A plugin's error can quote anything that the plugin could read."""

    profile: Profile
    secrets: list[str]
    folders: dict[str, str]
    paths: list[str]
    words: dict[str, str]

    @classmethod
    def of(cls, profile: Profile, cwd: Path) -> Public:
        layout = profile.layout
        user = context.user_home()
        env = context.env()
        files = [layout.patch, layout.home_patch, layout.manifest, layout.workspace, *layout.private_files]
        files += [layout.folder / ".npmrc", user / ".npmrc"]
        texts = []
        values = []
        for path in files:
            file = profile.yaml(path)
            texts.append((file.data or b"").decode(errors="replace"))
            values += [value for _key, value in leaves(file.value) if isinstance(value, str)]
        values += env.values()

        paths = set()
        for value in (*values, str(user), str(cwd)):
            place = re.sub(r"\A(?:link|file):", "", value)
            if personal.is_path(place):
                paths.add(place)

        machines = [platform.node(), *personal.hosts("\n".join([*texts, *values]))]
        labels = dict.fromkeys(machines, personal.ADDRESS)
        labels[user.name] = "<user>"
        for variable in _USER_VARIABLES:
            labels[env.get(variable, "")] = "<user>"
        words = {word: label for word, label in labels.items() if len(word) > 1}
        return cls(profile, list(_secrets(profile, texts)), _folders(profile), list(paths), words)

    def text(self, text: str) -> str:
        text = secrets.hide_all(text, self.secrets)
        text = personal.without_places(secrets.replace_in_text(text), self.folders, self.paths)
        return personal.without_words(text, self.words)

    def finding(self, finding: Finding) -> Finding:
        message = secrets.hide(finding.message, [layer.items for layer in self.profile.user_layers])
        plugin = finding.plugin and self.text(finding.plugin)
        return replace(finding, message=message, plugin=plugin).rewritten(self.text)


def _secrets(profile: Profile, texts: list[str]) -> Iterator[str]:
    """The files are read as text, so that one which does not parse counts too."""
    in_files: list[str] = []

    def note(secret: str) -> str:
        in_files.append(secret.strip())
        return secret

    for text in texts:
        secrets.replace_in_file(text, note, is_code=False)
    yield from in_files
    for name, text in context.env().items():
        if name != "PWD" and secrets.is_secret_key(name, text):
            yield text
    for path, value in leaves(profile.yaml(profile.layout.home / CREDENTIALS).value):
        if isinstance(value, str) and path[-1:] != ("kind",):
            yield value


def _folders(profile: Profile) -> dict[str, str]:
    home = profile.layout.home
    labels = {str(home): "$DSH_HOME", os.path.realpath(home): "$DSH_HOME"}
    for name, plugin in plugins(profile).items():
        if plugin.package and not plugin.package.real_root.is_relative_to(os.path.realpath(home)):
            labels[str(plugin.package.real_root)] = f"<{name}>"
    return labels
