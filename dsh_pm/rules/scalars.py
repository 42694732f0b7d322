"""YAML that loads, and means something else than its writer thinks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dsh_pm.findings import Caution, Finding, Place
from dsh_pm.profile.model import Profile
from dsh_pm.text.values import Js
from dsh_pm.text.yaml_document import Document
from dsh_pm.text.yaml_mend import has_escaped_path
from dsh_pm.text.yaml_parse import Node


def misleading_text(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        document = layer.file and layer.file.document
        if not (layer.file and document and document.root and re.search(r"<<|!!js|\\", document.text)):
            continue
        for node in document.root.walk():
            for culprit, code, message, hint in _traps(document, node):
                yield Caution(code, message, hint, Place(layer.file.path, document.line_at(culprit.start)))


def _traps(document: Document, node: Node) -> Iterator[tuple[Node, str, str, str]]:
    if has_escaped_path(document, node):
        message = "in double quotes, the backslashes of this path turn into tabs, line breaks and the like"
        yield node, "escaped-path", message, "Use single quotes. 'dshpm doctor --fix' does so."
    if node.style == "js-as-key" or any(isinstance(key.value, Js) for key in node.keys):
        message = "the ': ' in this !!js expression makes it a mapping, so it is never evaluated"
        yield node, "js-as-key", message, 'Put the expression in quotes: !!js "a ? b : c".'
    for key in node.keys:
        if key.value == "<<":
            yield key, "merge-key", "DSH takes << as a plain key, and merges nothing", "Write the keys out."


def switches(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        switch = row.fields.get("disabled")
        if isinstance(switch, str) and switch and (setter := row.setters("disabled")[-1]).layer.is_users:
            message = f"'disabled: {switch}' is text, and any text switches row '{row.label}' off"
            hint = "Write true or false."
            yield Caution("disabled-as-text", message, hint, setter.place("disabled"), subject=row.label)


RULES = (misleading_text, switches)
