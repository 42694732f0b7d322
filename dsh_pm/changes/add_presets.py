"""Installing presets, on their own or with the package that ships them."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

from dsh_pm.changes import preset_rows
from dsh_pm.changes.remove import leave_to_bundle
from dsh_pm.checks.presets import folder_faults
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.config_codes import ADAPTED, NO_PRESET, PRESET_BROKEN, PRESET_ID, PRESET_KEPT, PRESET_PERSONA
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Finding, Refusal
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Js
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _, term
from dsh_pm.profile import files, presets
from dsh_pm.profile.compose import inserted_by
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import Package
from dsh_pm.profile.presets import ROWS_FILE, Preset
from dsh_pm.sources import trees
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Folder, Git, Npm, Source
from dsh_pm.system import context, filesystem

ALREADY_A_ROW = PRESET_KEPT.variant("preset '{id}' is already a row of {layer}")
PERSONA_ADAPTED = ADAPTED.variant("preset '{id}': its persona gets '{key}'")
WINDOWS_ONLY = Diagnostic(
    "windows-only",
    WARNING,
    message="row '{row}' of preset '{id}' is Windows-only, and this is not Windows, so it stays off",
    hint="",
    explanation="A row of the preset is switched on only on Windows, so it does nothing on this system.",
)
GIT_BASH = Diagnostic(
    "git-bash",
    INFO,
    message="preset '{id}' uses Git Bash, which needs full access or a one-time escalation",
    hint="Grant that in DSH; dshpm never loosens the sandbox.",
    explanation="The preset runs commands in Git Bash, which needs full access. Install Git for Windows, "
    "or set `GIT_BASH` to its `bash.exe`.",
)
GIT_BASH_MISSING = GIT_BASH.variant(
    "Git Bash is missing: it is not in GIT_BASH, Git's usual folders or PATH",
    "Install Git for Windows, or set GIT_BASH to its bin\\bash.exe.",
    WARNING,
)
BASH_IS_WSL = GIT_BASH_MISSING.variant(
    "the bash.exe that would be used is WSL's launcher, {path}, not Git Bash", GIT_BASH_MISSING.hint
)
FORM_ASSUMED = general.UNKNOWN.variant(
    "no DSH was found, so preset '{id}' is installed as a {form}, as the newest DSH reads it",
    "For an older DSH, give --dsh PATH or --dsh-version 0.1.0-rc.8.",
    WARNING,
)


class IfPresent(Enum):
    KEEP = auto()
    FOLLOW = auto()
    """Rewrite it unless the user has edited it."""
    FORCE = auto()


@dataclass(frozen=True, eq=False, repr=False)
class PackagedPreset:
    """A preset as its source holds it."""

    id: str
    folder: Path
    source: str
    version: str | None
    origin: str | None = None
    package: str | None = None
    """The plugin that it comes and goes with."""


def is_fault(finding: Finding) -> bool:
    """Return whether a preset would not work. The host starts in spite of that, so `doctor` only warns."""
    return finding.code in (PRESET_BROKEN.code, PRESET_ID.code, PRESET_PERSONA.code)


def find(profile: Profile, source: Source, resolver: Resolver) -> list[PackagedPreset]:
    """Fetch a source, and return the presets that it holds."""
    if isinstance(source, Npm):
        package = resolver.resolve(profile, [source])[0].package
        packaged_presets = _presets_in(package.root, package.name, f"{package.name}@{package.version}", package.version)
    else:
        tree = resolver.tree(source)
        address = str(source)
        exact_source = address.removeprefix("link:")
        if isinstance(tree.source, Git):
            address = tree.source.folder or tree.source.url
            exact_source = str(replace(tree.source, ref=tree.id))
        name = tree.root.name
        if name.isdecimal() and not isinstance(source, Folder):  # The folder of a download has only a number.
            name = re.sub(r"\.(git|zip|tgz|tar(\.gz)?)$", "", address.partition("?")[0], flags=re.IGNORECASE)
        packaged_presets = _presets_in(tree.root, name, exact_source, Package("", tree.root).version)
    if not packaged_presets:
        raise NO_PRESET.refusal(source=source)
    return [replace(packaged, origin=str(source)) for packaged in packaged_presets]


def _presets_in(root: Path, name: str, source: str, version: str | None) -> list[PackagedPreset]:
    packaged_presets = []
    for folder in trees.preset_folders(root):
        preset_id = name.rpartition("/")[2] if folder == root else folder.name
        packaged_presets.append(PackagedPreset(preset_id, folder, source, version))
    return packaged_presets


def add(profile: Profile, packaged: PackagedPreset, if_present: IfPresent) -> Profile:
    written = add_folder(profile, packaged, if_present)
    root = profile.layout.presets / packaged.id
    is_rewritten = written.read(root / ROWS_FILE) != profile.read(root / ROWS_FILE)
    return preset_rows.ensure(written, packaged.id, refresh=is_rewritten or if_present is IfPresent.FORCE)


def add_from_package(profile: Profile, name: str, if_present: IfPresent, with_rows: bool = True) -> Profile:
    """Add a plugin's presets. One that cannot be installed is left out, and does not keep the plugin out."""
    profile, left_out = try_from_package(profile, name, if_present, with_rows)
    return profile.noting(*left_out)


def try_from_package(
    profile: Profile, name: str, if_present: IfPresent, with_rows: bool = True
) -> tuple[Profile, list[Finding]]:
    """Add those of a plugin's presets that can be installed, and return why the others cannot."""
    package = profile.packages.get(name) if name in profile.manifest.specs else None
    if package is None:
        return profile, []
    left_out = []
    bundle_preset_ids: set[str | None] = set()
    for layer in bundle_layers(package):
        bundle_preset_ids.update(map(presets.id_of, inserted_by(layer)))
    add_preset = add if with_rows else add_folder
    for packaged in _presets_in(package.root, name, name, package.version):
        if packaged.id in bundle_preset_ids and profile.host.preset_form is PresetForm.ROW:
            profile = leave_to_bundle(profile, packaged.id)
            continue
        try:
            profile = add_preset(profile, replace(packaged, package=name), if_present)
        except Refusal as refusal:
            cause = refusal.findings[0]
            text = _("the preset '{id}' of {plugin} is left out: {cause}")
            message = text.format(id=packaged.id, plugin=name, cause=cause.message)
            left_out.append(replace(cause, message=message, plugin=name, severity=WARNING))
    return profile, left_out


def add_folder(profile: Profile, packaged: PackagedPreset, if_present: IfPresent) -> Profile:
    """Write a preset's folder, and record where it came from and that this profile uses it."""
    layout = profile.layout
    present = presets.presets(profile).get(packaged.id)
    contents = _read_contents(profile, packaged)
    is_forced = if_present is IfPresent.FORCE
    if present and present.row and not present.file:
        layer = present.row.origin.layer
        # A bundle that serves every DSH has both forms, and one that reads folders needs the folder.
        may_add_folder = is_forced if layer.is_users else profile.host.preset_form is PresetForm.FOLDER
        if not may_add_folder:
            return profile.noting(ALREADY_A_ROW(id=packaged.id, layer=layer))

    hashes = {name: presets.digest(data) for name, data in contents.items()}
    record = {"source": packaged.source, "origin": packaged.origin, "version": packaged.version, "files": hashes}
    may_follow = if_present is IfPresent.FOLLOW and present and present.packaged
    if present and present.file and not is_forced and (not may_follow or presets.edited_files(profile, present)):
        differing = [name for name, data in contents.items() if profile.read(present.folder / name) != data]
        if differing:
            profile = profile.noting(PRESET_KEPT(id=packaged.id, files=", ".join(differing[:3])))
        if present.packaged:
            record = {}
    else:
        profile = _write_files(profile, packaged, contents, present.packaged if present else {})
    if not present or layout.name not in present.users or is_forced:
        profile = profile.noting(*_advise(profile, packaged.id, contents))

    for key, value in record.items():
        profile = profile.with_receipt(layout.preset_receipts, ("presets", packaged.id, key), value)
    if present and "package" in present.users.get(layout.name, {}):
        return profile
    receipt = ("presets", packaged.id, "profiles", layout.name, "package")
    return profile.with_receipt(layout.preset_receipts, receipt, packaged.package)


def _write_files(
    profile: Profile, packaged: PackagedPreset, contents: dict[str, bytes], old_hashes: dict[str, str]
) -> Profile:
    """Write the packaged files, and take out the unedited ones that the new release no longer has."""
    root = profile.layout.presets / packaged.id
    old_hashes = {filesystem.name_on_disk(root, name): digest for name, digest in old_hashes.items()}
    dropped = old_hashes.keys() - contents.keys()
    if dropped:
        for name, data in profile.files_under(root).items():
            if name in dropped and presets.digest(data) == old_hashes[name]:
                profile = profile.write(root / name, None)
    for name, data in contents.items():
        profile = profile.write(root / name, data)
    if contents[ROWS_FILE] != files.read(packaged.folder / ROWS_FILE):
        profile = profile.noting(PERSONA_ADAPTED(id=packaged.id, key=profile.host.persona_key))
    return profile


def _read_contents(profile: Profile, packaged: PackagedPreset) -> dict[str, bytes]:
    """Return the files to write, checked, and adapted if this host reads the folder itself."""
    if not presets.is_valid_id(packaged.id):
        raise PRESET_ID.refusal(preset=packaged.id)
    contents = {}
    for path in files.files_under(packaged.folder):
        name = path.relative_to(packaged.folder).as_posix()
        if name != ROWS_FILE:
            # Where case is ignored, a release that renames Helper.mjs to helper.mjs only changes that one file.
            name = filesystem.name_on_disk(profile.layout.presets / packaged.id, name)
        contents[name] = files.read(path) or b""
    label = None
    if not Path(packaged.source).exists():
        label = f"{packaged.source}: {packaged.id}/{ROWS_FILE}"
    file = files.YamlFile.read(packaged.folder / ROWS_FILE, lambda _path: contents.get(ROWS_FILE, b""), label)
    preset = Preset(packaged.id, packaged.folder, file, None, {})
    errors = [fault.as_error() for fault in folder_faults(profile, preset)]
    if errors:
        raise Refusal(*errors)
    if profile.host.preset_form is PresetForm.FOLDER:
        target = profile.layout.presets / packaged.id / ROWS_FILE
        adapted = with_persona(profile.write(target, file.data), preset, target)
        contents[ROWS_FILE] = adapted.read(target) or b""
    return contents


def with_persona(profile: Profile, preset: Preset, file: Path) -> Profile:
    """Give each persona in a folder the key that this host reads, beside the one that it has."""
    wanted = profile.host.persona_key
    for row, other in presets.missing_persona_keys(preset.folder_rows(), wanted):
        put = partial(yaml_edit.put, path=(*row.origin.path, "config", wanted), value=row.config[other])
        profile = profile.edit(file, put)
    return profile


def _advise(profile: Profile, preset_id: str, contents: dict[str, bytes]) -> list[Finding]:
    advice: list[Finding] = []
    if profile.host.version is None:
        advice.append(FORM_ASSUMED(id=preset_id, form=term(profile.host.preset_form)))
    has_row_for_other_systems = re.search(rb"""process\.platform\s*===?\s*['"]+win32""", contents[ROWS_FILE])
    if sys.platform != "win32" and not has_row_for_other_systems:
        folder = profile.layout.presets / preset_id
        for row in Preset(preset_id, folder, profile.yaml(folder / ROWS_FILE), None, {}).folder_rows():
            switch = row.fields.get("disabled")
            if isinstance(switch, Js) and re.fullmatch(r"""process\.platform\s*!==?\s*['"]win32['"]""", switch.source):
                advice.append(WINDOWS_ONLY(row=row.label, id=preset_id, at=row.origin.place("disabled")))
    if any(b"GIT_BASH" in data or b"bash.exe" in data for data in contents.values()):
        advice += git_bash_advice(preset_id, presets.find_bash(context.env()), sys.platform == "win32")
    return advice


def git_bash_advice(preset_id: str, bash: str | None, is_windows: bool) -> list[Finding]:
    advice = [GIT_BASH(id=preset_id)]
    if bash and presets.is_wsl_launcher(bash):
        advice.append(BASH_IS_WSL(path=bash))
    elif is_windows and not bash:
        advice.append(GIT_BASH_MISSING())
    return advice
