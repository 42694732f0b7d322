"""Where things are under DSH_HOME, and what a new profile holds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import plugins as codes
from dsh_pm.diagnostics.finding import Command
from dsh_pm.formats import json_edit
from dsh_pm.formats.values import Fields
from dsh_pm.system import context

ARCHIVES = "dshpm-archives"
"""Inside the profile, so that a copy of the profile works, and deleting dshpm's records breaks nothing."""

SETTINGS, CREDENTIALS, ENV = "settings.yaml", ".credentials.yaml", ".env"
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


def dsh_home(given: str | None = None) -> Path:
    chosen = given or context.env().get("DSH_HOME", "")
    return Path(os.path.abspath(context.expand_user(chosen if chosen.strip() else "~/.dsh")))


def default_name(env: Mapping[str, str]) -> str:
    return env.get("DSHPM_PROFILE") or "web"


def is_valid_name(name: str) -> bool:
    forbidden = set("/\\\0") | set(':*?"<>|' if os.name == "nt" else "")
    return name not in ("", ".", "..", "node_modules") and not forbidden & set(name)


def profile_names(home: Path) -> list[str]:
    return list(filter(is_valid_name, (file.parent.name for file in sorted(home.glob("profiles/*/package.json")))))


@dataclass(frozen=True)
class Layout:
    """Where one profile's files are."""

    home: Path
    name: str

    def __post_init__(self) -> None:
        if not is_valid_name(self.name):
            raise codes.BAD_PROFILE.refusal(name=self.name)

    def require_distinct_name(self, reserved: Iterable[str]) -> None:
        """Windows and macOS ignore case, so the name would mean another profile there than on Linux."""
        names = profile_names(self.home)
        twins = [name for name in (*names, *reserved) if name.casefold() == self.name.casefold()]
        if twins and self.name not in (*names, twins[0]):
            raise codes.PROFILE_CASE.refusal(name=self.name, other=twins[0])

    @cached_property
    def folder(self) -> Path:
        return self.home / "profiles" / self.name

    @cached_property
    def manifest(self) -> Path:
        return self.folder / "package.json"

    @cached_property
    def patch(self) -> Path:
        return self.folder / "cordis.patch.yml"

    @cached_property
    def home_patch(self) -> Path:
        return self.home / "cordis.patch.yml"

    @cached_property
    def workspace(self) -> Path:
        return self.folder / "pnpm-workspace.yaml"

    @cached_property
    def lock(self) -> Path:
        return self.folder / "pnpm-lock.yaml"

    @cached_property
    def write_lock(self) -> Path:
        return self.folder / "package.json.lock"

    @cached_property
    def compatibility(self) -> Path:
        return self.folder / "compatibility.json"

    @cached_property
    def node_modules(self) -> Path:
        return self.folder / "node_modules"

    @cached_property
    def presets(self) -> Path:
        return self.home / ".agent-presets"

    @cached_property
    def records(self) -> Path:
        return self.home / ".dshpm"

    @cached_property
    def own_records(self) -> Path:
        return self.records / "profiles" / self.name

    @cached_property
    def receipts(self) -> Path:
        return self.own_records / "receipts.json"

    @cached_property
    def preset_receipts(self) -> Path:
        return self.records / "presets.json"

    @cached_property
    def private_files(self) -> tuple[Path, ...]:
        return tuple(self.home / name for name in (SETTINGS, CREDENTIALS, ENV))

    def is_private(self, path: Path) -> bool:
        """Whether it is a file that may hold any secret in any form, so that its content is never shown."""
        return path in self.private_files or ORIGINAL in path.name

    def is_lock(self, path: Path) -> bool:
        """The write lock, or a claim to take it over."""
        return path.name.partition(".takeover-")[0] == self.write_lock.name

    def preset_of(self, path: Path) -> str | None:
        """The id of the preset in whose folder it lies."""
        return path.relative_to(self.presets).parts[0] if self.presets in path.parents else None

    def command(self, name: str, *arguments: str) -> str:
        """Return a command for the user to type, which reaches this profile. `name` may have several words."""
        command = Command((*name.split(), *arguments))
        if self.name != default_name(context.env()):
            command = command.for_profile(self.name)
        return str(command)

    def relative(self, path: Path) -> str:
        return path.relative_to(self.home).as_posix()

    def profiles(self) -> list[Layout]:
        return [Layout(self.home, name) for name in profile_names(self.home)]

    def others(self) -> list[Layout]:
        return [other for other in self.profiles() if os.path.normcase(other.name) != os.path.normcase(self.name)]

    def template(self, bundles: list[str]) -> dict[Path, bytes]:
        """The files of a new profile, byte for byte as DSH writes them."""
        fields = {"name": f"dsh-profile-{self.name}", "private": True, "dependencies": {}}
        manifest = json_edit.dump({**fields, "dsh": {"profile": {"bundles": bundles}}})
        return {self.manifest: manifest, self.patch: EMPTY_PATCH, self.workspace: WORKSPACE}
