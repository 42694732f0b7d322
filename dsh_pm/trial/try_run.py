"""try: DSH in the user's terminal, on a copy with the real credentials; and the end of both, after a kill too."""

from __future__ import annotations

import shlex
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.changes.plan import Plan, added_errors
from dsh_pm.checks.config import report, rows
from dsh_pm.checks.config.home_files import FILE_NAMES
from dsh_pm.diagnostics import source_codes
from dsh_pm.diagnostics.boot_codes import RIGHTS
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, Refusal
from dsh_pm.formats import json_edit
from dsh_pm.formats.values import Value, leaves, mapping
from dsh_pm.language import _
from dsh_pm.profile import files
from dsh_pm.profile.compose import Row
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.layout import ARCHIVES, CREDENTIALS, ENV, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Install, Package
from dsh_pm.sources import fresh_install
from dsh_pm.system import context, filesystem, process
from dsh_pm.trial import scratch
from dsh_pm.trial.start import as_patch_file, web_servers

if TYPE_CHECKING:
    import psutil

_INSTRUCTIONS = ("AGENTS.md", "skills")
_RECORD = "run.json"
_STDERR = 2
_SAME_CTRL_C_S = 1
_SHUTDOWN_S = 6
"""DSH gives itself 5 s to shut down, and stops at once on a second signal."""
_BY_CTRL_C = (130, -signal.SIGINT, 0xC000013A)

CLEARED_UP = RIGHTS.variant("an earlier 'dshpm try' was killed; its copy of the profile is now deleted")
ENDED_DSH = RIGHTS.variant(
    "an earlier 'dshpm try' was killed; its DSH (process {pid}) is now ended, and its copy of the profile is deleted"
)
LEFT_BEHIND = Diagnostic(
    "try-left-behind",
    WARNING,
    message="the copy of the profile in {folder} could not be deleted: {cause}",
    hint="Close the program that uses it. The next dshpm command deletes it.",
    explanation="`try` could not delete its throwaway copy, which can hold keys from your profile. Another program may "
    "have a file open in it. Close that program and run any dshpm command, or delete the folder.",
)


def from_template(profile: Profile) -> Profile:
    """Return a new profile in the same home, for the same app and registry. It is never written there."""
    real = profile.layout
    number = 1
    layout = Layout(real.home, "clean-1")
    while layout.folder.exists() or layout.own_records.exists():
        number += 1
        layout = Layout(real.home, f"clean-{number}")
    clean = Profile(layout, profile.host, edits=layout.template(profile.template))
    return clean.write(layout.folder / ".npmrc", profile.read(real.folder / ".npmrc"))


def make_copy(plan: Plan, copy: Layout) -> list[Finding]:
    """Return the plan's findings, as they are once the code is installed. An error that shows only then is raised."""
    after = _build_packages(plan.after, copy.home.parent)
    with context.step(_("Copying the profile")):
        scratch.fill(after, copy)
        scratch.write_files(after, copy)
        for name in _INSTRUCTIONS:
            scratch.bring(after.layout.home / name, after.layout, copy)
        # Plugins keep their own settings in the home too.
        for path in after.layout.home.glob("*"):
            if path.is_file() and path not in after.edits and not after.layout.is_private(path):
                scratch.bring(path, after.layout, copy)
    result = Profile(copy, after.host)
    rows.import_changed(plan.before, result, after.installs)

    def in_real_home(text: str) -> str:
        return text.replace(str(copy.folder), str(after.layout.folder)).replace(str(copy.home), str(after.layout.home))

    errors = [error for error in added_errors(result, plan.tolerated) if error.plugin in after.installs]
    findings = errors or report.once_applied(plan.findings, plan.before, result)
    findings = [finding.rewritten(in_real_home) for finding in findings]
    if errors:
        raise Refusal(*findings)
    return findings


def _build_packages(profile: Profile, folder: Path) -> Profile:
    """Let pnpm install the packages whose scripts are to run into the folder, and return the profile with them."""
    to_build = {}
    for name, install in profile.installs.items():
        if install and (install.builds or not install.package):
            to_build[name] = install
    if not to_build:
        return profile

    exact = profile
    names = []
    for name, install in to_build.items():
        names += [name, *install.builds]
        if install.archive:
            exact = exact.write(profile.layout.folder / ARCHIVES / install.archive.name, install.archive.read_bytes())
        if install.is_pinned and install.version:
            exact = exact.with_manifest(exact.manifest.depend(name, install.version))
    stage = fresh_install.install(exact, to_build, folder, scripts=True, is_new=True)

    for name in dict.fromkeys(names):
        package = Package.at(stage / name, name, is_staged=True)
        if package:
            profile = profile.with_installs({name: Install(package, package.version, stage)})
        elif name in to_build:
            raise source_codes.NOT_INSTALLED.refusal(plugin=name)
    return profile


def bring_private_files(real: Layout, copy: Layout) -> set[str]:
    """Replace the stand-ins with the user's own settings, credentials and .env. Return the `credentials`."""
    for path in real.private_files:
        data = files.read(path) if path.is_file() else None
        if data and path.name != CREDENTIALS:
            data = scratch.with_paths_moved(data, real.home, copy)
        _write_private(copy.home / path.name, data)
    return credentials(copy)


def _write_private(path: Path, data: bytes | None) -> None:
    if data is not None:
        path.unlink(missing_ok=True)
        path.touch(0o600)
        path.write_bytes(data)


def credentials(layout: Layout) -> set[str]:
    """Return the values alone, since DSH may give the file another form, or add to it, at any start."""
    return {value for _key, value in leaves(YamlFile.read(layout.home / CREDENTIALS).value) if isinstance(value, str)}


def write_layer(profile: Profile, copy: Layout, port: int, cwd: Path) -> Path:
    """Write the last layer, for DSH's --patch. It keeps the copy off the real DSH's port and files."""
    overrides = {item["id"]: item for item in scratch.moved_configs(profile, copy)}

    def set_key(row: Row, key: str, value: Value) -> None:
        row_id = row.fields["id"]
        config = mapping(overrides.get(row_id, row.fields).get("config"))
        overrides[row_id] = {"id": row_id, "config": {**config, key: value}}

    for row in web_servers(profile):
        set_key(row, "port", port)
    # A row's config may have put the settings or the credentials in another place.
    for row in profile.tree.rows:
        file_name = FILE_NAMES.get(str(row.module))
        place = row.config.get("path") or row.config.get("dshHome")
        if not (row.id and file_name and isinstance(place, str)):
            continue
        source = cwd / context.expand_user(place)
        if not row.config.get("path"):
            source = source / file_name
        target = copy.home.with_name(f"{file_name}.d") / source.name
        target.parent.mkdir(exist_ok=True)
        _write_private(target, files.read(source))
        set_key(row, "path", str(target))
    layer = copy.home.with_name("try.patch.yml")
    layer.write_bytes(as_patch_file(list(overrides.values())))
    return layer


def run(command: Sequence[str], folder: Path, cwd: Path, to_stderr: bool) -> int | None:
    """Return DSH's exit status, or None if the user stopped it. It shares dshpm's terminal and process group."""
    import psutil

    temporary = folder / "tmp"
    temporary.mkdir()
    env = {**context.env(), **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))}
    env["DSH_HOME"] = str(folder / scratch.HOME)
    env = process.without_current_folder(env)
    began = time.monotonic()
    host = subprocess.Popen(process.located(command), cwd=cwd, env=env, stdout=_STDERR if to_stderr else None)
    try:
        (folder / _RECORD).write_bytes(json_edit.dump({"version": 1, "pid": host.pid}))
        # On Windows, Ctrl-C does not end a plain wait.
        while host.poll() is None:
            time.sleep(0.1)
        status = host.returncode
    except KeyboardInterrupt:
        status = None
    finally:
        with process.uninterrupted():
            if host.poll() is None:
                _stop(psutil.Process(host.pid), _SAME_CTRL_C_S)
    context.listener().ran(shlex.join(command), time.monotonic() - began, status, "")
    return None if status in _BY_CTRL_C else status


def _stop(host: psutil.Process, patience: float) -> None:
    """End DSH and its descendants only. A browser that it opened has its environment, but is the user's."""
    family = [host, *process.descendants(host.pid)]
    process.wait([host], patience)
    process.stop([host], _SHUTDOWN_S)
    process.kill(family)
    process.wait(family, _SHUTDOWN_S)


def delete(folder: Path) -> list[Finding]:
    with process.uninterrupted():
        for name in (CREDENTIALS, ENV):  # First, in case the rest is cut short.
            with suppress(OSError):
                filesystem.delete(folder / scratch.HOME / name)
        try:
            filesystem.delete(folder)
        except OSError as error:
            if folder.exists():
                return [LEFT_BEHIND(folder=folder, cause=error.strerror or error)]
    return []


def clear_up_after_kill(folder: Path) -> list[Finding]:
    import psutil

    pid = JsonFile.read(folder / _RECORD).fields.get("pid")
    note = CLEARED_UP()
    if isinstance(pid, int):
        with suppress(psutil.Error, OSError, ValueError, OverflowError):
            host = psutil.Process(pid)
            # By now, the id may be another program's.
            if host.environ().get("DSH_HOME") == str(folder.resolve() / scratch.HOME):
                _stop(host, patience=0)
                note = ENDED_DSH(pid=pid)
    return delete(folder) or [note]
