"""Files that the host cannot load."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.diagnostics import files as codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats import json_edit, ranges, yaml_repair
from dsh_pm.formats.bom import is_utf16
from dsh_pm.formats.values import LimitError
from dsh_pm.language import _
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Layer
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile


def manifest(profile: Profile) -> Iterator[Finding]:
    file, data = profile.manifest_file, profile.manifest_file.data or b""
    if isinstance(file.error, LimitError):
        yield codes.PAST_LIMIT(name="package.json", cause=file.error, at=file.place())
    elif file.error:
        code = codes.MANIFEST_FIXABLE if is_utf16(data) or json_edit.repaired(data) else codes.MANIFEST_INVALID
        yield code(cause=file.error, at=file.place())
    elif problem := profile.manifest.malformed:
        yield codes.MANIFEST_FIELD(field=".".join(map(str, problem[0])), kind=problem[1], at=file.place(problem[0]))
    if file.has_bom:
        yield codes.MANIFEST_BOM(at=Place(file.path, 1))


def patch_files(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        if layer.file:
            yield from _patch_file(layer, layer.file)


def _patch_file(layer: Layer, file: YamlFile) -> Iterator[Finding]:
    top, data = Place(file.path, 1), file.data or b""
    if isinstance(file.error, LimitError):
        yield codes.PAST_LIMIT(name=layer, cause=file.error, at=file.place(), subject=layer.name)
    elif is_utf16(data):
        code = codes.PATCH_UTF16_FIXABLE if yaml_repair.repaired_list(data) else codes.PATCH_UTF16
        yield code(layer=layer, at=top, subject=layer.name)
    elif file.error:
        code = codes.PATCH_SYNTAX_FIXABLE if data and yaml_repair.repaired_list(data) else codes.PATCH_SYNTAX
        advice = file.error.hint or _("Fix that line by hand.")
        yield code(layer=layer, cause=file.error, advice=advice, at=file.place(), subject=layer.name)
    elif patch.is_blank(file):
        yield codes.PATCH_EMPTY(layer=layer, at=top, subject=layer.name)
    elif file.document:
        for path, cause, advice in patch.malformed(file.value):
            yield codes.PATCH_SHAPE(layer=layer, cause=cause, advice=advice, at=file.place(path), subject=layer.name)


def encodings(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        if layer.file and layer.file.document and (data := layer.file.data):
            try:
                data.decode()
            except UnicodeDecodeError as error:
                at = Place(layer.file.path, data.count(b"\n", 0, error.start) + 1)
                yield codes.PATCH_ENCODING(layer=layer, at=at, subject=layer.name)


def exemptions(profile: Profile) -> Iterator[Finding]:
    file = profile.exemptions
    if not profile.host.abilities.checks_version_ranges:
        return
    if file.error or file.has_bom:
        yield codes.EXEMPTIONS_UNREADABLE(cause=file.error or _("it starts with a byte order mark"), at=file.place())
    for key, versions in file.fields.items():
        exact = [key.rpartition("@")[2], *versions] if isinstance(versions, list) else [""]
        if not all(ranges.parse_version(str(version)) for version in exact):
            yield codes.EXEMPTION_INVALID(at=file.place((key,)), subject=key)


def side_files(profile: Profile) -> Iterator[Finding]:
    if (workspace := profile.yaml(profile.layout.workspace)).error:
        yield codes.WORKSPACE_INVALID(cause=workspace.error, at=workspace.place())


RULES = (manifest, patch_files, encodings, exemptions, side_files)
