"""Rules for files: those that DSH cannot load or will misread, and dshpm's own records."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dsh_pm.diagnostics import general, history_codes
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, Place
from dsh_pm.diagnostics.general import FIX_THE_FILE, PATCH_SYNTAX
from dsh_pm.formats import yaml_repair
from dsh_pm.formats.values import Js, LimitError, is_utf16
from dsh_pm.formats.yaml_document import Document, Node
from dsh_pm.language import _
from dsh_pm.profile import history, patch, presets, receipts
from dsh_pm.profile.compose import Layer
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.layout import Layout, broken_link_warning
from dsh_pm.profile.model import Profile, is_fixable
from dsh_pm.profile.package import is_exact_version

MANIFEST_INVALID = Diagnostic(
    "manifest-invalid",
    ERROR,
    message="package.json cannot be read: {cause}",
    hint="Fix it by hand, or run 'dshpm rescue', which keeps what can be read and uses the last good copy.",
    explanation="`package.json` is not valid JSON, or a field has the wrong type. `dshpm doctor --fix` fixes UTF-16, "
    "comments and trailing commas. Fix anything else by hand.",
)
MANIFEST_FIXABLE = MANIFEST_INVALID.variant(MANIFEST_INVALID.message, FIX_THE_FILE)
MANIFEST_FIELD = MANIFEST_INVALID.variant("{field} in package.json must be {kind}", "Fix it by hand.")
MANIFEST_BOM = Diagnostic(
    "manifest-bom",
    ERROR,
    message="package.json starts with a byte order mark, so DSH will not start",
    hint=FIX_THE_FILE,
    explanation="`package.json` starts with a byte order mark, which stops DSH. Run `dshpm doctor --fix`.",
)
PATCH_UTF16 = Diagnostic(
    "patch-utf16",
    ERROR,
    message="{layer} is saved as UTF-16, as Windows PowerShell's > does, so DSH will not start",
    hint="Save it as UTF-8.",
    explanation="A patch file is UTF-16, as Windows PowerShell's `>` writes it. Run `dshpm doctor --fix`.",
)
PATCH_UTF16_FIXABLE = PATCH_UTF16.variant(PATCH_UTF16.message, FIX_THE_FILE)
PATCH_SYNTAX_FIXABLE = PATCH_SYNTAX.variant(PATCH_SYNTAX.message, FIX_THE_FILE)
PATCH_EMPTY = Diagnostic(
    "patch-empty",
    ERROR,
    message="{layer} holds no list, not even [], so DSH will not start",
    hint=FIX_THE_FILE,
    explanation="A patch file is empty or holds only comments. Run `dshpm doctor --fix`.",
)
PATCH_SHAPE = Diagnostic(
    "patch-shape",
    ERROR,
    message="in {layer}, {cause}, so DSH will not start",
    hint="{advice}",
    explanation="A patch file is not a list, an item or a row is not a mapping, or `insert:` does not hold a list. "
    "`dshpm doctor --fix` fixes an empty item and a single row with no dash. Fix anything else by hand.",
)
PATCH_ENCODING = Diagnostic(
    "patch-encoding",
    WARNING,
    message="{layer} is not UTF-8 (it may be GBK), so DSH reads its text wrongly",
    hint="Save it as UTF-8.",
    explanation="A patch file is not UTF-8, so DSH gets wrong characters from it. Save it as UTF-8.",
)
EXEMPTION_INVALID = Diagnostic(
    "exemption-invalid",
    WARNING,
    message="DSH ignores the exemption for {subject}",
    hint='Write each entry as "name@1.2.3": ["0.2.1-rc.2"], with exact versions.',
    explanation="DSH ignores `compatibility.json`, or one entry of it. Write valid JSON with exact versions.",
)
EXEMPTIONS_UNREADABLE = EXEMPTION_INVALID.variant("DSH ignores compatibility.json: {cause}", EXEMPTION_INVALID.hint)
WORKSPACE_INVALID = Diagnostic(
    "workspace-invalid",
    WARNING,
    message="pnpm cannot read pnpm-workspace.yaml, so no package can be changed: {cause}",
    hint="Fix that line by hand.",
    explanation="`pnpm-workspace.yaml` is not valid YAML. Fix it by hand.",
)
ESCAPED_PATH = Diagnostic(
    "escaped-path",
    WARNING,
    message="in double quotes, the backslashes of this path turn into tabs, line breaks and other characters",
    hint="Use single quotes. 'dshpm doctor --fix' does this for you.",
    explanation="Double quotes turn the `\\t` or `\\n` of a Windows path into other characters. "
    "Run `dshpm doctor --fix`.",
)
JS_AS_KEY = Diagnostic(
    "js-as-key",
    WARNING,
    message="the ': ' in this !!js expression makes it a mapping, so it is never evaluated",
    hint='Put the expression in quotes: !!js "a ? b : c".',
    explanation="Without quotes, `!!js a ? b : c` is read as a mapping. Put the expression in quotes.",
)
MERGE_KEY = Diagnostic(
    "merge-key",
    WARNING,
    message="DSH reads << as an ordinary key, and merges nothing",
    hint="Write each key in full.",
    explanation="DSH does not support YAML's `<<` merge key. Write each key in full.",
)
DISABLED_AS_TEXT = Diagnostic(
    "disabled-as-text",
    WARNING,
    message="'disabled: {text}' is text, and any text switches row '{subject}' off",
    hint="Write true or false.",
    explanation="`disabled: no` is text to DSH, and any text disables the row. Write `true` or `false`.",
)


def manifest(profile: Profile) -> Iterator[Finding]:
    file = profile.manifest_file
    if isinstance(file.error, LimitError):
        yield general.PAST_LIMIT(name="package.json", cause=file.error, at=file.place())
    elif file.error:
        code = MANIFEST_FIXABLE if is_fixable(file) else MANIFEST_INVALID
        yield code(cause=file.error, at=file.place())
    elif profile.manifest.malformed:
        path, kind = profile.manifest.malformed
        yield MANIFEST_FIELD(field=".".join(map(str, path)), kind=kind, at=file.place(path))
    if file.has_bom:
        yield MANIFEST_BOM(at=Place(file.path, 1))


def patch_files(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        if layer.file:
            yield from _check_patch_file(layer, layer.file)


def _check_patch_file(layer: Layer, file: YamlFile) -> Iterator[Finding]:
    top = Place(file.path, 1)
    if isinstance(file.error, LimitError):
        yield general.PAST_LIMIT(name=layer, cause=file.error, at=file.place(), subject=layer.name)
    elif is_utf16(file.data or b""):
        code = PATCH_UTF16_FIXABLE if is_fixable(file) else PATCH_UTF16
        yield code(layer=layer, at=top, subject=layer.name)
    elif file.error:
        code = PATCH_SYNTAX_FIXABLE if is_fixable(file) else PATCH_SYNTAX
        advice = file.error.hint or _("Fix that line by hand.")
        yield code(layer=layer, cause=file.error, advice=advice, at=file.place(), subject=layer.name)
    elif patch.is_blank(file):
        yield PATCH_EMPTY(layer=layer, at=top, subject=layer.name)
    elif file.document:
        for path, cause, advice in patch.malformed(file.value):
            yield PATCH_SHAPE(layer=layer, cause=cause, advice=advice, at=file.place(path), subject=layer.name)
    yield from patch_encoding(layer)


def patch_encoding(layer: Layer) -> Iterator[Finding]:
    file = layer.file
    if file and file.data and file.document:
        try:
            file.data.decode()
        except UnicodeDecodeError as error:
            line = file.data.count(b"\n", 0, error.start) + 1
            yield PATCH_ENCODING(layer=layer, at=Place(file.path, line), subject=layer.name)


def exemptions(profile: Profile) -> Iterator[Finding]:
    file = profile.exemptions
    if not profile.host.abilities.checks_version_ranges:
        return
    if file.error or file.has_bom:
        yield EXEMPTIONS_UNREADABLE(cause=file.error or _("it starts with a byte order mark"), at=file.place())
    for key, host_versions in file.fields.items():
        if not _is_exact_exemption(key, host_versions):
            yield EXEMPTION_INVALID(at=file.place((key,)), subject=key)


def _is_exact_exemption(key: str, host_versions: object) -> bool:
    if not isinstance(host_versions, list):
        return False
    plugin_version = key.rpartition("@")[2]
    return all(map(is_exact_version, [plugin_version, *host_versions]))


def side_files(profile: Profile) -> Iterator[Finding]:
    workspace = profile.yaml(profile.layout.workspace)
    if workspace.error:
        yield WORKSPACE_INVALID(cause=workspace.error, at=workspace.place())


def misleading_text(profile: Profile) -> Iterator[Finding]:
    for layer in profile.user_layers:
        if not (layer.file and layer.file.document):
            continue
        document = layer.file.document
        # Few files have any of these marks, and the search is much quicker than the walk.
        if not (document.root and re.search(r"<<|!!js|\\", document.text)):
            continue
        for node in document.root.walk():
            for culprit, diagnostic in _find_traps(document, node):
                yield diagnostic(at=Place(layer.file.path, document.line_at(culprit.start)))


def _find_traps(document: Document, node: Node) -> Iterator[tuple[Node, Diagnostic]]:
    if yaml_repair.has_escaped_path(document, node):
        yield node, ESCAPED_PATH
    if node.style == "js-as-key" or any(isinstance(key.value, Js) for key in node.keys):
        yield node, JS_AS_KEY
    for key in node.keys:
        if key.value == "<<":
            yield key, MERGE_KEY


def switches(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        switch = row.fields.get("disabled")
        if not (isinstance(switch, str) and switch):
            continue
        setter = row.setters("disabled")[-1]
        if setter.layer.is_users:
            yield DISABLED_AS_TEXT(text=switch, at=setter.place("disabled"), subject=row.label, row=row.label)


def damaged_receipts(profile: Profile) -> Iterator[Finding]:
    for file in (profile.receipts, profile.json(profile.layout.preset_receipts)):
        yield from _check_record(file, receipts.Receipts)


def broken_links(profile: Profile) -> Iterator[Finding]:
    layout = profile.layout
    folders = [layout.presets / name for name in presets.folder_names(layout)]
    for path in (layout.manifest, layout.patch, layout.home_patch, layout.workspace, layout.presets, *folders):
        finding = broken_link_warning(layout, path)
        if finding:
            yield finding


def damaged_history(layout: Layout) -> Iterator[Finding]:
    """Only `doctor` runs this: it reads every snapshot and every list of hashes, which no change needs."""
    from dsh_pm.profile import fingerprints

    for entry in history.entries(layout):
        finding = entry.finding if isinstance(entry, history.Unusable) else history.damage(entry)
        if finding:
            yield finding.as_warning()
    for path in sorted(fingerprints.folder(layout).glob("*.json")):
        yield from _check_record(JsonFile.read(path), fingerprints.Record)


def _check_record(file: JsonFile, shape: object) -> Iterator[Finding]:
    if file.data is None and not file.error:
        return
    newer = receipts.newer_format(file)
    if newer:
        yield newer.as_warning()
        return
    name = Path(file.path).name
    for cause, at in islice(receipts.faults(file, shape), 1):
        yield history_codes.DAMAGED_RECORD(name=name, cause=cause, at=at, subject=name)


RULES = (manifest, patch_files, exemptions, side_files, damaged_receipts, broken_links, misleading_text, switches)
