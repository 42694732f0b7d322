"""What an author must hear of a packed plugin: its faults, and where its declared range and its code disagree."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import general, packages
from dsh_pm.diagnostics import lint as codes
from dsh_pm.diagnostics import loading as loading_codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.diagnostics.presets import is_about_preset
from dsh_pm.fit import packed as packing
from dsh_pm.fit.packed import Packed
from dsh_pm.fit.verdict import Fit
from dsh_pm.formats.values import MISSING, lookup
from dsh_pm.language import _
from dsh_pm.presets.model import ROWS_FILE
from dsh_pm.profile import modules
from dsh_pm.profile.package import PATCH_FIELD, dsh_ranges, range_path, unmet_ranges
from dsh_pm.sources import trees


def restated(packed: Packed, fit: Fit) -> Fit:
    """With each finding in the author's words and files. What is only not built yet is a doubt, and no fault."""
    faults = [_for_author(packed, each) for each in fit.faults]
    unbuilt = [each for each in faults if codes.NOT_BUILT.matches(each)]
    return replace(
        fit,
        faults=tuple(each for each in faults if each not in unbuilt),
        doubts=(*unbuilt, *(_for_author(packed, each) for each in fit.doubts)),
        remarks=tuple(_for_author(packed, each) for each in fit.remarks),
    )


def needs_build(fits: Sequence[Fit]) -> bool:
    return any(codes.NOT_BUILT.matches(each) for fit in fits for each in fit.doubts)


def findings(packed: Packed, fits: Sequence[Fit]) -> list[Finding]:
    """`fits` are restated. On a DSH that the range excludes, a fault is no news, unless it is there on every DSH."""
    everywhere = [each for each in fits[0].faults if all(each in fit.faults for fit in fits)]
    claimed = [fit for fit in fits if fit.is_in_range]
    found: dict[tuple[str, Place | str | None], list[Finding]] = {}
    for fit in claimed or fits[-1:]:
        own: dict[tuple[str, Place | str | None], list[Finding]] = {}
        for each in (*(fit.faults if claimed else everywhere), *fit.doubts, *fit.remarks):
            own.setdefault((each.code, each.subject if is_about_preset(each) else each.at), []).append(each)
        # What several versions say of one line is said once, in the words of the first.
        found = {**own, **found}
    once = dict.fromkeys(each for group in found.values() for each in group)
    if packed.source.file.has_bom and packed.source.is_bundle:
        once[codes.MANIFEST_BOM(at=packed.field())] = None
    return [*sorted(once, key=lambda each: not each.is_error), *_disagreements(packed, fits)]


def _disagreements(packed: Packed, fits: Sequence[Fit]) -> Iterator[Finding]:
    fields = packed.candidate.package.fields
    declared = dsh_ranges(fields)
    at = packed.field(*range_path(next(iter(declared), "engines.dsh")))
    if lookup(fields, ("dsh", "engines")) is not MISSING and "engines.dsh" not in declared:
        yield codes.RANGE_IGNORED(at=packed.field("dsh", "engines"))
    if not any(fit.is_in_range for fit in fits):
        yield codes.NO_KNOWN_HOST(versions=_versions(fits), at=at)
    working, failing = [fit for fit in fits if not fit.faults], [fit for fit in fits if fit.faults and fit.is_in_range]
    if failing and working:
        kind = codes.RANGE_TOO_WIDE if declared else codes.RANGE_MISSING
        yield kind(failing=_versions(failing), working=_versions(working), at=at)
    for fit in (fit for fit in working if not fit.doubts and fit.host.is_recorded):
        for field, wanted in list(unmet_ranges(fields, fit.host.version or "").items())[:1]:
            kind = codes.RANGE_TOO_NARROW if fit.is_refused else codes.RANGE_UNCHECKED
            yield kind(field=field, wanted=wanted, host=fit.host, at=packed.field(*range_path(field)))


def _versions(fits: Sequence[Fit]) -> str:
    return ", ".join(str(fit.host.version) for fit in fits)


def _for_author(packed: Packed, finding: Finding) -> Finding:
    at = packed.place(finding.at) or _in_preset(packed, finding)
    is_in_dependency = not at and finding.at is not None and isinstance(finding.at.file, str)
    if finding.is_error and finding.absent and (file := packed.in_source(finding.absent)):
        return _missing_file(packed, file, _declaration(packed, file) or at or packed.field())
    if is_in_dependency:
        name = modules.package_name(str(finding.at and finding.at.file)) or ""
        return replace(finding, at=packed.field("dependencies", name), see=finding.at, hint=_advice(finding))
    at = at or packed.field(*(["main"] if "main" in packed.source.fields else ["exports"]))
    return replace(finding, at=at, see=packed.place(finding.see), hint=_advice(finding))


def _in_preset(packed: Packed, finding: Finding) -> Place | None:
    """A preset is judged where it would be installed, which is outside the package."""
    folders = trees.preset_folders(packed.source.root) if is_about_preset(finding) else []
    line = finding.at.line if finding.at and str(finding.at.file).endswith(ROWS_FILE) else None
    return next((Place(folder / ROWS_FILE, line) for folder in folders if folder.name == finding.subject), None)


def _missing_file(packed: Packed, file: Path, at: Place) -> Finding:
    source = packed.source
    name = file.relative_to(source.root).as_posix()
    if any(os.path.isfile(f"{file}{suffix}") for suffix in modules.SUFFIXES):
        return codes.NOT_PACKED(file=name, at=at, see=packed.field("files") if "files" in source.fields else None)
    on_pack = {} if packed.has_run_scripts else packing.scripts(source, packing.ON_PACK[:2])
    if script := next(iter(on_pack or packing.scripts(source, ("prepublishOnly",))), None):
        kind = codes.NOT_BUILT if on_pack else codes.NOT_BUILT_BY_PACKING
        return kind(file=name, script=script, name=source.name, at=at)
    kind = codes.NEEDS_BUILD if packing.scripts(source, ("build",)) and not packed.has_run_scripts else codes.NO_FILE
    return kind(file=name, at=at)


def _declaration(packed: Packed, file: Path) -> Place | None:
    """The field of package.json that names the file."""
    fields = packed.candidate.package.fields
    for path in (("exports", "./client"), ("exports",), ("main",), PATCH_FIELD):
        if file.relative_to(packed.source.root).as_posix() in str(lookup(fields, path)):
            return packed.field(*path)
    return None


def _advice(finding: Finding) -> str:
    """The rules' own hints are for a plugin's users."""
    if finding.code == general.UNKNOWN.code or not finding.is_error:
        return _("Only a start can show it: dshpm try FOLDER") if finding.code in loading_codes.CODES else ""
    advice = {
        loading_codes.MODULE_MISSING.code: _(
            'Fix the import, list the package under "dependencies", or leave this DSH out of your range.'
        ),
        loading_codes.EXPORT_MISSING.code: _("Fix the import, or leave this DSH out of your range."),
        loading_codes.SERVICE_MISSING.code: _("Stop waiting for that service, or leave this DSH out of your range."),
        packages.HOST_COPY.code: _('Move that package from "dependencies" to "peerDependencies".'),
        general.NOT_A_PLUGIN.code: _("Export a function 'apply' from the main file, or declare dsh.bundle."),
    }
    return advice.get(finding.code) or _("For more: dshpm explain {code}").format(code=finding.code)
