"""try: the copy of the profile that DSH runs on. Unlike a trial boot, it gets the user's real credentials."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dsh_pm.changes.plan import Plan, added_errors
from dsh_pm.checks.config import report, rows
from dsh_pm.checks.config.home_files import FILE_NAMES
from dsh_pm.diagnostics import source_codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.formats.values import Fields, leaves, mapping
from dsh_pm.formats.yaml_document import Document
from dsh_pm.language import _
from dsh_pm.profile import files, patch
from dsh_pm.profile.compose import Row
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.installs import Install
from dsh_pm.profile.layout import ARCHIVES, CREDENTIALS, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.sources import fresh_install
from dsh_pm.system import context
from dsh_pm.trial import overlay, scratch

_INSTRUCTIONS = ("AGENTS.md", "skills")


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


def make(plan: Plan, copy: Layout) -> list[Finding]:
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
    errors = []
    for error in added_errors(result, plan.tolerated):
        if error.plugin in after.installs:
            errors.append(_in_real_home(error, after.layout, copy))
    if errors:
        raise Refusal(*errors)
    findings = report.once_applied(plan.findings, plan.before, result)
    return [_in_real_home(finding, after.layout, copy) for finding in findings]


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


def _in_real_home(finding: Finding, real: Layout, copy: Layout) -> Finding:
    def moved(text: str) -> str:
        return text.replace(str(copy.folder), str(real.folder)).replace(str(copy.home), str(real.home))

    return finding.rewritten(moved)


def bring_private_files(real: Layout, copy: Layout) -> None:
    for path in real.private_files:
        data = files.read(path) if path.is_file() else None
        if data is None:
            continue
        if path.name != CREDENTIALS:
            data = scratch.with_paths_moved(data, real.home, copy)
        _write_private(copy.home / path.name, data)


def _write_private(path: Path, data: bytes) -> None:
    path.unlink(missing_ok=True)
    path.touch(0o600)
    path.write_bytes(data)


def credentials(layout: Layout) -> set[str]:
    """Return the values alone, since DSH may give the file another form, or add to it, at any start."""
    return {value for _key, value in leaves(YamlFile.read(layout.home / CREDENTIALS).value) if isinstance(value, str)}


def write_layer(profile: Profile, copy: Layout, port: int, cwd: Path) -> Path:
    """Write the last layer, for DSH's --patch. It keeps the copy off the real DSH's port and files."""
    configs = {item["id"]: item["config"] for item in scratch.moved_configs(profile, copy)}
    new_keys: list[tuple[Row, Fields]] = []
    for row in overlay.web_servers(profile):
        new_keys.append((row, {"port": port}))
    new_keys += _copy_private_files_elsewhere(profile, copy, cwd)
    for row, keys in new_keys:
        row_id = row.fields["id"]
        config = configs.get(row_id, row.fields.get("config"))
        configs[row_id] = {**mapping(config), **keys}

    document = Document.from_bytes(b"[]\n")
    for row_id, config in configs.items():
        document = patch.append(document, {"id": row_id, "config": config})
    layer = copy.home.with_name("try.patch.yml")
    layer.write_bytes(document.to_bytes())
    return layer


def _copy_private_files_elsewhere(profile: Profile, copy: Layout, cwd: Path) -> Iterator[tuple[Row, Fields]]:
    """Copy the settings and credentials that a row's config has put in another place, and yield the row's new keys."""
    for row in profile.tree.rows:
        file_name = FILE_NAMES.get(str(row.module))
        if not row.id or not file_name:
            continue
        path = row.config.get("path")
        place = path or row.config.get("dshHome")
        if not isinstance(place, str):
            continue
        source = cwd / context.expand_user(place)
        if not path:
            source = source / file_name
        target = copy.home.with_name(f"{file_name}.d") / source.name
        target.parent.mkdir(exist_ok=True)
        data = files.read(source)
        if data is not None:
            _write_private(target, data)
        yield row, {"path": str(target)}
