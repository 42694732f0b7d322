"""doctor --fix: making package.json and the patch files readable."""

from __future__ import annotations

from dsh_pm.diagnostics import packages as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import json_edit, yaml_edit
from dsh_pm.formats.bom import is_utf16, to_utf8
from dsh_pm.formats.values import mapping, sequence
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_repair import has_escaped_path, quote_windows_paths, repaired_list
from dsh_pm.profile.model import Profile


def readable(profile: Profile) -> Profile:
    """Making a file readable may bring faults to light, but adds none."""
    return _patch_files(_manifest(profile))


def _manifest(profile: Profile) -> Profile:
    data = profile.manifest_file.data or b""
    if not (is_utf16(data) or profile.manifest_file.has_bom or (data and profile.manifest_file.error)):
        return profile
    plain = to_utf8(data)
    return profile.write(profile.layout.manifest, json_edit.repaired(plain) or plain)


def _patch_files(profile: Profile) -> Profile:
    for layer in profile.user_layers:
        if layer.file and layer.file.data is not None and (document := repaired_list(layer.file.data)):
            file = profile.file_of(layer)
            profile = profile.write(file, _with_paths_quoted(document).to_bytes())
            try:
                profile = profile.edit(file, _items)
            except Refusal as refusal:
                profile = profile.noting(codes.NOT_FIXED(cause=refusal, next_step=""))
    return profile


def _with_paths_quoted(document: Document) -> Document:
    text = document.text
    nodes = [node for node in (document.root.walk() if document.root else ()) if has_escaped_path(document, node)]
    for node in sorted(nodes, key=lambda node: -node.start):
        text = text[: node.start] + quote_windows_paths(text[node.start : node.end]) + text[node.end :]
    return Document(document.bom + text) if nodes else document


def _items(document: Document) -> Document:
    """Drop items that hold nothing, and give a lone row under `insert:` its dash."""
    for index, item in reversed(list(enumerate(sequence(document.value)))):
        if item in (None, {"insert": None}):
            document = yaml_edit.delete(document, (index,), keep_comments=True)
        elif "name" in mapping(row := mapping(item).get("insert")):
            document = yaml_edit.put(document, (index, "insert"), [document.written((index, "insert"), row)])
    return document
