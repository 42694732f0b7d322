"""Packing a plugin, and telling its author of its faults and of where its declared range and its code disagree."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from dsh_pm.audit.fit import Fit
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.formats.values import MISSING, KeyPath, leaves, lookup
from dsh_pm.host.model import Host
from dsh_pm.language import _
from dsh_pm.pnpm import run
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile import files, modules
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import PATCH_FIELD, Package, dsh_ranges, range_path
from dsh_pm.profile.presets import ROWS_FILE
from dsh_pm.sources import trees
from dsh_pm.sources.resolver import Candidate, Resolver
from dsh_pm.sources.spec import Archive, Folder
from dsh_pm.system import context, filesystem

ON_PACK = ("prepack", "prepare", "postpack")

NOT_A_FOLDER = general.BAD_SOURCE.variant(
    "{path} is not a folder", "Give the folder that holds package.json. For a tarball, run 'dshpm info'."
)
PACK_FAILED = Diagnostic(
    "pack-failed",
    ERROR,
    message="pnpm could not pack {package}: {cause}",
    hint="Fix that, so that 'pnpm pack' works in the folder.",
    explanation="`lint` judges the files that `pnpm pack` puts into the tarball, and packing failed. A package with "
    "`workspace:` dependencies can be packed only after `pnpm install`.",
)
NO_VERSION = PACK_FAILED.variant("package.json has no version, so it cannot be published", 'Add "version": "0.1.0".')
MANIFEST_BOM = plugin_codes.BUNDLE_INVALID.variant(
    "package.json starts with a byte order mark, which 'npm publish' keeps and DSH cannot read",
    "Save it as UTF-8 without one.",
    WARNING,
)
NOT_PACKED = Diagnostic(
    "not-packed",
    ERROR,
    message="{file} is needed to load the plugin, and is in the folder, but would not be published",
    hint='Add it to "files" in package.json. Without "files", .npmignore or .gitignore decides.',
    explanation="The plugin needs a file that the published package would not have. Add it to `files` in "
    "`package.json`, or build it before you publish.",
)
NO_FILE = NOT_PACKED.variant("{file} is needed to load the plugin, and does not exist", "Create it, or fix the name.")
NEEDS_BUILD = NOT_PACKED.variant(
    NO_FILE.message, 'If the script "build" makes it, run that first. Publishing runs it only if "prepack" calls it.'
)
NOT_BUILT = Diagnostic(
    "not-built",
    ERROR,
    message='{file} does not exist yet, so the plugin was not judged; the script "{script}" may make it',
    hint="Build the plugin first, or let lint run that script with --allow-build {name}.",
    explanation="A file that the plugin needs is missing, and a script that runs at publishing may make it. `lint` "
    "runs no script without your consent. Build first, or give `--allow-build NAME`.",
)
NOT_BUILT_BY_PACKING = NOT_BUILT.variant(NOT_BUILT.message, "Run that script first. Packing does not run it.")
RANGE_TOO_WIDE = Diagnostic(
    "range-too-wide",
    ERROR,
    message="the declared range includes DSH {failing}, where the plugin does not load",
    hint="Fix the faults, or narrow the range. None was found on DSH {working}.",
    explanation="The plugin's DSH range (`engines.dsh`, or else its `@deepseek-ai/dsh*` peers) includes a DSH on "
    "which it does not load. A plugin with no range claims every DSH. Fix the code, or narrow the range.",
)
RANGE_MISSING = RANGE_TOO_WIDE.variant(
    "the plugin declares no DSH range, and does not load on DSH {failing}",
    'Fix the faults, or declare a range in "engines": {{"dsh": "..."}}. None was found on DSH {working}.',
)
RANGE_TOO_NARROW = Diagnostic(
    "range-too-narrow",
    WARNING,
    message="{field} '{wanted}' excludes {host}, which therefore skips the plugin, but nothing that it uses is missing",
    hint="Try it on that DSH, and widen the range if it works. A prerelease such as 0.2.1-rc.2 is below 0.2.1.",
    explanation="The plugin's DSH range excludes a DSH that has all that its code needs to load. Test it there, and "
    "widen the range.",
)
NO_KNOWN_HOST = RANGE_TOO_NARROW.variant(
    "the declared range includes no DSH that dshpm knows ({versions})",
    "Check the range. To judge it against another DSH, give --dsh PATH.",
)
RANGE_IGNORED = Diagnostic(
    "range-ignored",
    WARNING,
    message="DSH does not read dsh.engines",
    hint='Write the range as "engines": {{"dsh": "..."}}.',
    explanation="DSH takes a plugin's range from `engines.dsh`, or else from its `@deepseek-ai/dsh*` peers. It does "
    "not read `dsh.engines`.",
)


def restated(packed: Packed, fit: Fit) -> Fit:
    """Put the findings in the author's words and files. What is only not built yet becomes a doubt."""
    faults = []
    doubts = []
    for fault in fit.faults:
        finding = _for_author(packed, fault)
        if NOT_BUILT.matches(finding):
            doubts.append(finding)
        else:
            faults.append(finding)
    for doubt in fit.doubts:
        doubts.append(_for_author(packed, doubt))
    remarks = [_for_author(packed, remark) for remark in fit.remarks]
    return replace(fit, faults=tuple(faults), doubts=tuple(doubts), remarks=tuple(remarks))


def needs_build(fits: Sequence[Fit]) -> bool:
    for fit in fits:
        for doubt in fit.doubts:
            if NOT_BUILT.matches(doubt):
                return True
    return False


def author_findings(packed: Packed, fits: Sequence[Fit]) -> list[Finding]:
    """Merge the findings of the restated `fits`, errors first."""
    by_place: dict[tuple[str, Place | str | None], list[Finding]] = {}
    for fit in _relevant_fits(fits):
        of_version: dict[tuple[str, Place | str | None], list[Finding]] = {}
        for finding in (*fit.faults, *fit.doubts, *fit.remarks):
            place = finding.preset or finding.at
            of_version.setdefault((finding.code, place), []).append(finding)
        # What several versions say of one line is said once, in the words of the first.
        by_place = of_version | by_place
    unique = list(dict.fromkeys(chain.from_iterable(by_place.values())))
    if packed.source.file.has_bom and packed.source.is_bundle:
        unique.append(MANIFEST_BOM(at=packed.field()))
    unique.sort(key=lambda finding: not finding.is_error)
    return [*unique, *_range_findings(packed, fits)]


def _relevant_fits(fits: Sequence[Fit]) -> list[Fit]:
    """Return the fits in the declared range. Outside it a fault is no news, unless it is there on every DSH."""
    in_range = [fit for fit in fits if fit.is_in_range]
    if in_range:
        return in_range
    everywhere = []
    for fault in fits[0].faults:
        if all(fault in fit.faults for fit in fits):
            everywhere.append(fault)
    return [replace(fits[-1], faults=tuple(everywhere))]


def _range_findings(packed: Packed, fits: Sequence[Fit]) -> Iterator[Finding]:
    """Yield where the declared range and the code disagree."""
    fields = packed.candidate.package.fields
    declared = dsh_ranges(fields)
    first_field = next(iter(declared), "engines.dsh")
    at = packed.field(*range_path(first_field))
    if lookup(fields, ("dsh", "engines")) is not MISSING and "engines.dsh" not in declared:
        yield RANGE_IGNORED(at=packed.field("dsh", "engines"))
    if not any(fit.is_in_range for fit in fits):
        yield NO_KNOWN_HOST(versions=_versions(fits), at=at)
    working = []
    failing = []
    for fit in fits:
        if not fit.faults:
            working.append(fit)
        elif fit.is_in_range:
            failing.append(fit)
    if failing and working:
        kind = RANGE_TOO_WIDE if declared else RANGE_MISSING
        yield kind(failing=_versions(failing), working=_versions(working), at=at)
    for fit in working:
        if fit.is_refused and fit.host.is_recorded and not fit.doubts:
            field, wanted = next(iter(fit.unmet_ranges.items()))
            yield RANGE_TOO_NARROW(field=field, wanted=wanted, host=fit.host, at=packed.field(*range_path(field)))


def _versions(fits: Sequence[Fit]) -> str:
    return ", ".join(str(fit.host.version) for fit in fits)


def _for_author(packed: Packed, finding: Finding) -> Finding:
    at = packed.place(finding.at) or _in_preset(packed, finding)
    if finding.is_error and finding.absent:
        file = packed.in_source(finding.absent)
        if file:
            return _missing_file(packed, file, _declaration(packed, file) or at or packed.field())
    if not at and finding.at and isinstance(finding.at.file, str):
        # The fault is in a dependency, so the author's own line is the one that asks for it.
        name = modules.package_name(finding.at.file) or ""
        return replace(finding, at=packed.field("dependencies", name), see=finding.at, hint=_advice(finding))
    if not at:
        at = packed.field("main" if "main" in packed.source.fields else "exports")
    return replace(finding, at=at, see=packed.place(finding.see), hint=_advice(finding))


def _in_preset(packed: Packed, finding: Finding) -> Place | None:
    """Return the author's file for a finding about a preset, which is judged where it would be installed."""
    if not finding.preset:
        return None
    line = None
    if finding.at and str(finding.at.file).endswith(ROWS_FILE):
        line = finding.at.line
    for folder in trees.preset_folders(packed.source.root):
        if folder.name == finding.preset:
            return Place(folder / ROWS_FILE, line)
    return None


def _missing_file(packed: Packed, file: Path, at: Place) -> Finding:
    source = packed.source
    name = file.relative_to(source.root).as_posix()
    if any(os.path.isfile(filesystem.unlimited(f"{file}{suffix}")) for suffix in modules.SUFFIXES):
        if "files" in source.fields:
            return NOT_PACKED(file=name, at=at, see=packed.field("files"))
        return NOT_PACKED(file=name, at=at)
    for script in source.scripts("prepack", "prepare"):
        if not packed.has_run_scripts:
            return NOT_BUILT(file=name, script=script, name=source.name, at=at)
    if source.scripts("prepublishOnly"):
        return NOT_BUILT_BY_PACKING(file=name, script="prepublishOnly", name=source.name, at=at)
    if source.scripts("build") and not packed.has_run_scripts:
        return NEEDS_BUILD(file=name, at=at)
    return NO_FILE(file=name, at=at)


def _declaration(packed: Packed, file: Path) -> Place | None:
    """Return the field of package.json that names the file."""
    fields = packed.candidate.package.fields
    for path in (("exports", "./client"), ("exports",), ("main",), PATCH_FIELD):
        if file.relative_to(packed.source.root).as_posix() in str(lookup(fields, path)):
            return packed.field(*path)
    return None


def _advice(finding: Finding) -> str:
    """Return a hint for the author. The rules' own hints are for a plugin's users."""
    if finding.code == general.UNKNOWN.code or not finding.is_error:
        if finding.code in plugin_codes.CODES:
            return _("Only a start can show it: dshpm try FOLDER")
        return ""
    advice = {
        plugin_codes.MODULE_MISSING.code: _(
            'Fix the import, list the package under "dependencies", or leave this DSH out of your range.'
        ),
        plugin_codes.EXPORT_MISSING.code: _("Fix the import, or leave this DSH out of your range."),
        plugin_codes.SERVICE_MISSING.code: _("Stop waiting for that service, or leave this DSH out of your range."),
        plugin_codes.HOST_COPY.code: _('Move that package from "dependencies" to "peerDependencies".'),
        general.NOT_A_PLUGIN.code: _("Export a function 'apply' from the main file, or declare dsh.bundle."),
    }
    return advice.get(finding.code) or _("For more: dshpm explain {code}").format(code=finding.code)


def find_package(folder: Path) -> Package:
    """Return the plugin in the folder, or the only one further down."""
    if not trees.require_path(folder).is_dir():
        raise NOT_A_FOLDER.refusal(path=folder)
    try:
        package = trees.find_plugin(trees.Tree(Folder(folder), folder))[1]
    except Refusal as refusal:
        # To `lint`, a folder is a plain path, and no source.
        as_source = str(Folder(folder))
        as_path = folder.as_posix()
        raise Refusal(refusal.findings[0].rewritten(lambda text: text.replace(as_source, as_path))) from None
    if not package.version:
        raise NO_VERSION.refusal(at=package.file.place())
    return package


@dataclass(frozen=True)
class Packed:
    source: Package
    """The author's folder."""
    candidate: Candidate
    """Its tarball, installed with its dependencies as a user would get it."""
    has_run_scripts: bool

    def in_source(self, path: Path) -> Path | None:
        """Return the author's file for a path in the installed package."""
        root = self.candidate.package.real_root
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(root) or "node_modules" in real.relative_to(root).parts:
            return None
        return self.source.root / real.relative_to(root)

    def place(self, at: Place | None) -> Place | None:
        """Return the place in the author's files. It is None outside the package, or in a generated file."""
        label = f"{self.source.name}/"
        if not at or not str(at.file).startswith(label):
            return None
        name = str(at.file).removeprefix(label)
        if name == "package.json":
            # Packing lays this file out anew, so its lines differ.
            return self.field(*self._path_at(at.line))
        file = self.source.root / name
        if not file.is_file():
            return None
        return Place(file, at.line)

    def field(self, *path: str | int) -> Place:
        """Return the place of a field in the author's package.json, where `publishConfig` may replace it."""
        if path and lookup(self.source.fields, ("publishConfig", path[0])) is not MISSING:
            path = ("publishConfig", *path)
        return self.source.file.place(path)

    def _path_at(self, line: int | None) -> KeyPath:
        file = self.candidate.package.file
        for path, _value in leaves(file.fields):
            for length in range(len(path) + 1):
                if file.place(path[:length]).line == line:
                    return path[:length]
        return ()


def pack(source: Package, resolver: Resolver, with_scripts: bool) -> Packed:
    try:
        with context.step(_("Packing {package}").format(package=source)):
            tarball = run.pack(source.root, resolver.scratch(), with_scripts)
    except Failure as failure:
        cause = "\n".join(failure.script.lines) if failure.script else failure.summary
        raise PACK_FAILED.refusal(package=source, cause=cause, at=source.file.place()) from None
    layout = Layout(resolver.scratch(), "web")
    # The author's own registry may be the only one that has the dependencies.
    profile = Profile.open(layout, Host()).write(layout.folder / ".npmrc", _npmrc(source.root))
    # Most of the author's users install with `dsh plugin add`.
    profile = replace(profile, keeps_host_copies=True)
    candidates = resolver.resolve(profile, [Archive(tarball)], must_load=False)
    return Packed(source, candidates[0], with_scripts)


def _npmrc(folder: Path) -> bytes | None:
    """Return the package's own .npmrc, or that of its workspace."""
    own = files.read(folder / ".npmrc")
    if own:
        return own
    for parent in folder.parents:
        if (parent / "pnpm-workspace.yaml").is_file():
            return files.read(parent / ".npmrc")
    return own
