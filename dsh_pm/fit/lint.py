"""What an author must hear of a packed plugin: its faults, and where its declared range and its code disagree."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import general, packages
from dsh_pm.diagnostics import lint as codes
from dsh_pm.diagnostics import loading as loading_codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.diagnostics.presets import is_about_preset
from dsh_pm.fit.packed import Packed
from dsh_pm.fit.verdict import Fit
from dsh_pm.formats.values import MISSING, lookup, mapping
from dsh_pm.language import _
from dsh_pm.presets.model import ROWS_FILE
from dsh_pm.profile import modules
from dsh_pm.profile.package import PATCH_FIELD, dsh_ranges, range_path, unmet_ranges
from dsh_pm.sources import trees


def restated(packed: Packed, fit: Fit) -> Fit:
    """The fit with each finding in the author's words and files. What is only not built yet is a doubt, not a fault."""
    faults = []
    doubts = []
    for fault in fit.faults:
        finding = _for_author(packed, fault)
        if codes.NOT_BUILT.matches(finding):
            doubts.append(finding)
        else:
            faults.append(finding)
    doubts += [_for_author(packed, doubt) for doubt in fit.doubts]
    remarks = [_for_author(packed, remark) for remark in fit.remarks]
    return replace(fit, faults=tuple(faults), doubts=tuple(doubts), remarks=tuple(remarks))


def needs_build(fits: Sequence[Fit]) -> bool:
    return any(codes.NOT_BUILT.matches(doubt) for fit in fits for doubt in fit.doubts)


def findings(packed: Packed, fits: Sequence[Fit]) -> list[Finding]:
    """`fits` are restated. On a DSH that the range excludes, a fault is no news, unless it is there on every DSH."""
    in_range = [fit for fit in fits if fit.is_in_range]
    if not in_range:
        everywhere = [fault for fault in fits[0].faults if all(fault in fit.faults for fit in fits)]
        in_range = [replace(fits[-1], faults=tuple(everywhere))]
    by_place: dict[tuple[str, Place | str | None], list[Finding]] = {}
    for fit in in_range:
        of_version: dict[tuple[str, Place | str | None], list[Finding]] = {}
        for finding in (*fit.faults, *fit.doubts, *fit.remarks):
            place = finding.subject if is_about_preset(finding) else finding.at
            of_version.setdefault((finding.code, place), []).append(finding)
        # What several versions say of one line is said once, in the words of the first.
        by_place = of_version | by_place
    unique = list(dict.fromkeys(chain.from_iterable(by_place.values())))
    if packed.source.file.has_bom and packed.source.is_bundle:
        unique.append(codes.MANIFEST_BOM(at=packed.field()))
    unique.sort(key=lambda finding: not finding.is_error)
    return [*unique, *_disagreements(packed, fits)]


def _disagreements(packed: Packed, fits: Sequence[Fit]) -> Iterator[Finding]:
    fields = packed.candidate.package.fields
    declared = dsh_ranges(fields)
    at = packed.field(*range_path(next(iter(declared), "engines.dsh")))
    if lookup(fields, ("dsh", "engines")) is not MISSING and "engines.dsh" not in declared:
        yield codes.RANGE_IGNORED(at=packed.field("dsh", "engines"))
    if not any(fit.is_in_range for fit in fits):
        yield codes.NO_KNOWN_HOST(versions=_versions(fits), at=at)
    working = [fit for fit in fits if not fit.faults]
    failing = [fit for fit in fits if fit.faults and fit.is_in_range]
    if failing and working:
        kind = codes.RANGE_TOO_WIDE if declared else codes.RANGE_MISSING
        yield kind(failing=_versions(failing), working=_versions(working), at=at)
    for fit in working:
        unmet = unmet_ranges(fields, fit.host.version or "")
        if unmet and fit.host.is_recorded and not fit.doubts:
            field, wanted = next(iter(unmet.items()))
            kind = codes.RANGE_TOO_NARROW if fit.is_refused else codes.RANGE_UNCHECKED
            yield kind(field=field, wanted=wanted, host=fit.host, at=packed.field(*range_path(field)))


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
    """A preset is judged where it would be installed, which is outside the package."""
    if not is_about_preset(finding):
        return None
    line = None
    if finding.at and str(finding.at.file).endswith(ROWS_FILE):
        line = finding.at.line
    for folder in trees.preset_folders(packed.source.root):
        if folder.name == finding.subject:
            return Place(folder / ROWS_FILE, line)
    return None


def _missing_file(packed: Packed, file: Path, at: Place) -> Finding:
    source = packed.source
    name = file.relative_to(source.root).as_posix()
    if any(os.path.isfile(f"{file}{suffix}") for suffix in modules.SUFFIXES):
        return codes.NOT_PACKED(file=name, at=at, see=packed.field("files") if "files" in source.fields else None)
    declared = mapping(source.fields.get("scripts"))
    for script in ("prepack", "prepare"):
        if declared.get(script) and not packed.has_run_scripts:
            return codes.NOT_BUILT(file=name, script=script, name=source.name, at=at)
    if declared.get("prepublishOnly"):
        return codes.NOT_BUILT_BY_PACKING(file=name, script="prepublishOnly", name=source.name, at=at)
    if declared.get("build") and not packed.has_run_scripts:
        return codes.NEEDS_BUILD(file=name, at=at)
    return codes.NO_FILE(file=name, at=at)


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
