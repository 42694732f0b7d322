"""try: the copy of the profile that DSH runs on. Unlike a trial boot, it gets the user's real credentials."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import count
from pathlib import Path

from dsh_pm.changes.plan import Plan, added_errors
from dsh_pm.checks import config_check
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
    """A new profile in the same home, for the same app and registry. It is never written there."""
    real = profile.layout
    candidates = (Layout(real.home, f"clean-{number}") for number in count(1))
    layout = next(each for each in candidates if not (each.folder.exists() or each.own_records.exists()))
    clean = Profile(layout, profile.host, edits=layout.template(profile.template))
    return clean.write(layout.folder / ".npmrc", profile.read(real.folder / ".npmrc"))


def make(plan: Plan, copy: Layout) -> list[Finding]:
    """Return the plan's findings, as they are once the code is installed. An error that shows only then is raised."""
    after = _built(plan.after, copy.home.parent)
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
    config_check.for_result(plan.before, result, after.installs)
    if errors := [each for each in added_errors(result, plan.tolerated) if each.plugin in after.installs]:
        raise Refusal(*(_in_real_home(each, after.layout, copy) for each in errors))
    findings = config_check.once_applied(plan.findings, plan.before, result)
    return [_in_real_home(each, after.layout, copy) for each in findings]


def _built(profile: Profile, folder: Path) -> Profile:
    """With the packages whose scripts are to run installed by pnpm, in the folder."""
    todo = {name: each for name, each in profile.installs.items() if each and (each.builds or not each.package)}
    if not todo:
        return profile
    exact = profile
    for name, each in todo.items():
        if each.archive:
            exact = exact.write(profile.layout.folder / ARCHIVES / each.archive.name, each.archive.read_bytes())
        if each.is_pinned and each.version:
            exact = exact.with_manifest(exact.manifest.depend(name, each.version))
    stage = fresh_install.install(exact, todo, folder, scripts=True, is_new=True)
    for name in dict.fromkeys(name for plugin, each in todo.items() for name in (plugin, *each.builds)):
        if package := Package.at(stage / name, name, is_staged=True):
            profile = profile.with_installs({name: Install(package, package.version, stage)})
        elif name in todo:
            raise source_codes.NOT_INSTALLED.refusal(plugin=name)
    return profile


def _in_real_home(finding: Finding, real: Layout, copy: Layout) -> Finding:
    def moved(text: str) -> str:
        return text.replace(str(copy.folder), str(real.folder)).replace(str(copy.home), str(real.home))

    return finding.rewritten(moved)


def bring_private_files(real: Layout, copy: Layout) -> None:
    for path in real.private_files:
        if path.is_file() and (data := files.read(path)) is not None:
            is_secret = path.name == CREDENTIALS
            _write_private(
                copy.home / path.name, data if is_secret else scratch.with_paths_moved(data, real.home, copy)
            )


def _write_private(path: Path, data: bytes) -> None:
    path.unlink(missing_ok=True)
    path.touch(0o600)
    path.write_bytes(data)


def credentials(layout: Layout) -> set[str]:
    """The values alone, since DSH may give the file another form, or add to it, at any start."""
    return {value for _key, value in leaves(YamlFile.read(layout.home / CREDENTIALS).value) if isinstance(value, str)}


def write_layer(profile: Profile, copy: Layout, port: int, cwd: Path) -> Path:
    """The last layer, for DSH's --patch. It keeps the copy off the real DSH's port and files."""
    configs = {item["id"]: item["config"] for item in scratch.moved_configs(profile, copy)}
    moves = [(row, {"port": port}) for row in overlay.web_servers(profile)]
    for row, keys in (*moves, *_private_files_elsewhere(profile, copy, cwd)):
        configs[row.fields["id"]] = mapping(configs.get(row.fields["id"], row.fields.get("config"))) | mapping(keys)
    items = ({"id": row_id, "config": config} for row_id, config in configs.items())
    (layer := copy.home.with_name("try.patch.yml")).write_bytes(
        reduce(patch.append, items, Document.from_bytes(b"[]\n")).to_bytes()
    )
    return layer


def _private_files_elsewhere(profile: Profile, copy: Layout, cwd: Path) -> Iterator[tuple[Row, Fields]]:
    """Settings and credentials that a row's config has put in another place get a copy too."""
    for row in profile.tree.rows:
        if not (row.id and (name := FILE_NAMES.get(str(row.module)))):
            continue
        config = row.config
        path, home = config.get("path"), config.get("dshHome")
        if isinstance(given := path or home, str):
            source = cwd / context.expand_user(given) / ("" if path else name)
            (target := copy.home.with_name(f"{name}.d") / source.name).parent.mkdir(exist_ok=True)
            if (data := files.read(source)) is not None:
                _write_private(target, data)
            yield row, {"path": str(target)}
