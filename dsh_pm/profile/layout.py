"""Where things are under DSH_HOME, what a new profile holds, and the user's links that nothing is deleted through."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.diagnostics.finding import WARNING, Command, Diagnostic, Finding, Place
from dsh_pm.diagnostics.plugin_codes import BAD_PROFILE
from dsh_pm.formats import json_edit
from dsh_pm.formats.values import Fields
from dsh_pm.system import context, filesystem

ARCHIVES = "dshpm-archives"
"""Inside the profile, so that a copy of the profile works, and deleting dshpm's records breaks nothing."""

SETTINGS = "settings.yaml"
CREDENTIALS = ".credentials.yaml"
ENV = ".env"
ORIGINAL = ".before-rescue"
"""Ends the name of a file's original, which `rescue` keeps beside it."""

EMPTY_PATCH = (
    b"# Your patch layer for this dsh profile, applied after every bundle layer:\n"
    b"# a top-level YAML array of loader patch entries (id-targeted config\n"
    b"# overrides, disables, and insert lists; `!!js` expressions allowed).\n"
    b"[]\n"
)
WORKSPACE = b"packages:\n  - .\n\nnodeLinker: hoisted\nautoInstallPeers: false\n"
WORKSPACE_FIELDS: Fields = {"packages": ["."], "nodeLinker": "hoisted", "autoInstallPeers": False}

_NOT_ON_WINDOWS = r"""(?ix)
    [:*?"<>|\x00-\x1f]
    | [.\ ]$  # Windows drops these, so `web.` would be a second name for `web`.
    | ^(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³])\ *(?:\.|$)  # A device.
    | ^[^.\ ]{1,6}~[0-9]+(?:\.[^.\ ]{1,3})?$  # The short name of another folder.
"""

LINK_KEPT = Diagnostic(
    "link-kept",
    WARNING,
    message="{link} is a link, so it and the files behind it are kept",
    hint="If you do not need them, delete them by hand.",
    explanation="The change would have deleted a link of yours, or files that a link leads to. dshpm never does that. "
    "Delete them by hand if you do not need them.",
)
BROKEN_LINK = Diagnostic(
    "broken-link",
    WARNING,
    message="{link} is a link to {target}, which does not exist",
    hint="Restore what it points to, or delete the link.",
    explanation="A link in the DSH home points to a file or folder that is gone, perhaps on a drive that is not "
    "mounted. dshpm keeps the link and does not write through it. Restore its target, or delete the link.",
)
PROFILE_CASE = BAD_PROFILE.variant(
    "the profile name '{name}' differs from '{other}' only in case", "Use '{other}', or choose another name."
)
PROFILE_ENDING = BAD_PROFILE.variant(
    "the profile name '{name}' ends in a dot or a space, which Windows drops", "Use '{other}', or choose another name."
)


def dsh_home(given: str | None = None) -> Path:
    chosen = given or context.env().get("DSH_HOME", "")
    if not chosen.strip():
        chosen = "~/.dsh"
    return Path(os.path.abspath(context.expand_user(chosen)))


def default_name(env: Mapping[str, str]) -> str:
    """DSH sets DSH_PROFILE in the shell of its own agent."""
    return env.get("DSHPM_PROFILE") or env.get("DSH_PROFILE") or "web"


def implied_name(home: Path, env: Mapping[str, str]) -> str | None:
    """Return the profile that a command without -p reaches. None if the default one does not exist and others do."""
    name = default_name(env)
    # Whoever sets dshpm's own variable has named the profile, as with -p.
    if env.get("DSHPM_PROFILE") or os.path.isdir(home / "profiles" / name) or not profile_names(home):
        return name
    return None


def is_valid_name(name: str, is_windows: bool = os.name == "nt") -> bool:
    if name in ("", ".", "..") or name.lower() == "node_modules" or re.search(r"[/\\\0]", name):
        return False
    return not (is_windows and re.search(_NOT_ON_WINDOWS, name))


def profile_names(home: Path) -> list[str]:
    manifests = sorted(home.glob("profiles/*/package.json"))
    return [file.parent.name for file in manifests if is_valid_name(file.parent.name)]


@dataclass(unsafe_hash=True)
class Layout:
    """Where one profile's files are."""

    home: Path
    name: str

    def __post_init__(self) -> None:
        if not is_valid_name(self.name):
            trimmed = self.name.rstrip(". ")
            wording = PROFILE_ENDING if is_valid_name(trimmed) else BAD_PROFILE
            raise wording.refusal(name=self.name, other=trimmed)
        self.folder = self.home / "profiles" / self.name
        self.manifest = self.folder / "package.json"
        self.patch = self.folder / "cordis.patch.yml"
        self.workspace = self.folder / "pnpm-workspace.yaml"
        self.lock = self.folder / "pnpm-lock.yaml"
        self.write_lock = self.folder / "package.json.lock"
        self.compatibility = self.folder / "compatibility.json"
        self.node_modules = self.folder / "node_modules"

        self.home_patch = self.home / "cordis.patch.yml"
        self.presets = self.home / ".agent-presets"
        self.private_files = (self.home / SETTINGS, self.home / CREDENTIALS, self.home / ENV)

        self.records = self.home / ".dshpm"
        self.preset_receipts = self.records / "presets.json"
        self.own_records = self.records / "profiles" / self.name
        self.receipts = self.own_records / "receipts.json"

    def require_distinct_name(self, reserved: Iterable[str]) -> None:
        """Windows and macOS ignore case, so the name would mean another profile there than on Linux."""
        names = profile_names(self.home)
        if self.name in names:
            return
        for other in (*names, *reserved):
            if other != self.name and other.casefold() == self.name.casefold():
                raise PROFILE_CASE.refusal(name=self.name, other=other)

    def is_private(self, path: Path) -> bool:
        """Tell whether a file may hold any secret in any form, so that its content is never shown."""
        return path in self.private_files or ORIGINAL in path.name

    def is_lock(self, path: Path) -> bool:
        """Tell whether a file is the write lock, or a claim to take it over."""
        return path.name.partition(".takeover-")[0] == self.write_lock.name

    def preset_of(self, path: Path) -> str | None:
        """Return the id of the preset in whose folder a file lies."""
        if self.presets not in path.parents:
            return None
        return path.relative_to(self.presets).parts[0]

    def command(self, name: str, *arguments: str) -> str:
        """Return a command for the user to type, which reaches this profile. `name` may have several words."""
        command = Command((*name.split(), *arguments))
        if self.name != implied_name(self.home, context.env()):
            command = command.for_profile(self.name)
        return str(command)

    def relative(self, path: Path) -> str:
        return path.relative_to(self.home).as_posix()

    def profiles(self) -> list[Layout]:
        return [Layout(self.home, name) for name in profile_names(self.home)]

    def others(self) -> list[Layout]:
        return [other for other in self.profiles() if os.path.normcase(other.name) != os.path.normcase(self.name)]

    def template(self, bundles: list[str]) -> dict[Path, bytes]:
        """Return the files of a new profile, byte for byte as DSH writes them."""
        fields = {"name": f"dsh-profile-{self.name}", "private": True, "dependencies": {}}
        manifest = json_edit.dump({**fields, "dsh": {"profile": {"bundles": bundles}}})
        return {self.manifest: manifest, self.patch: EMPTY_PATCH, self.workspace: WORKSPACE}


def protecting_link(layout: Layout, path: Path) -> Path | None:
    """Return the user's link, such as one into a dotfiles folder, that keeps a file from being deleted."""
    # The profile, the records and the home may themselves be links.
    for root in (layout.folder, layout.records):
        if root in path.parents:
            return filesystem.first_link(path, root)
    return filesystem.first_link(path, layout.home)


def kept_link_warning(link: Path) -> Finding:
    if filesystem.is_broken_link(link):
        return BROKEN_LINK(link=link, target=os.readlink(link), subject=link.name, at=Place(link))
    return LINK_KEPT(link=link, subject=link.name, at=Place(link))


def broken_link_warning(layout: Layout, path: Path) -> Finding | None:
    """Return a warning if the way to a file leads through a link to nothing."""
    for step in (path, *path.parents):
        if step == layout.home:
            break
        if filesystem.is_broken_link(step):
            return kept_link_warning(step)
    return None


def linked_scope(node_modules: Path, name: str) -> Path | None:
    """Return the `@scope` folder of a package, if it is a link."""
    return filesystem.first_link((node_modules / name).parent, node_modules)
