"""YAML that loads, and means something other than its writer thinks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dsh_pm.diagnostics import files as codes
from dsh_pm.diagnostics.declaration import Diagnostic
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats.values import Js
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_parse import Node
from dsh_pm.formats.yaml_repair import has_escaped_path
from dsh_pm.profile.model import Profile


def misleading_text(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        document = layer.file and layer.file.document
        if not (layer.file and document and document.root and re.search(r"<<|!!js|\\", document.text)):
            continue
        for node in document.root.walk():
            for culprit, code in _traps(document, node):
                yield code(at=Place(layer.file.path, document.line_at(culprit.start)))


def _traps(document: Document, node: Node) -> Iterator[tuple[Node, Diagnostic]]:
    if has_escaped_path(document, node):
        yield node, codes.ESCAPED_PATH
    if node.style == "js-as-key" or any(isinstance(key.value, Js) for key in node.keys):
        yield node, codes.JS_AS_KEY
    yield from ((key, codes.MERGE_KEY) for key in node.keys if key.value == "<<")


def switches(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        switch = row.fields.get("disabled")
        if isinstance(switch, str) and switch and (setter := row.setters("disabled")[-1]).layer.is_users:
            yield codes.DISABLED_AS_TEXT(text=switch, at=setter.place("disabled"), subject=row.label)


RULES = (misleading_text, switches)
