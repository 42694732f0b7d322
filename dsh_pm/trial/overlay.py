"""What dshpm adds to a start: one last layer, given with --patch, so that the user's files are tried as they are."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Fields, Value, same, sequence
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import WEB_SERVER
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Row
from dsh_pm.profile.layout import ORIGINAL
from dsh_pm.profile.model import Profile
from dsh_pm.system import context

SESSIONS = "sessions"
PROBE_ROW = "dshpm-trial"
_SERVICE = "dshpmTrial"
_RUNNERS = ("@deepseek-ai/dsh-headless", "@deepseek-ai/dsh-acp", "@deepseek-ai/dsh-sdk-jsonrpc-server")
"""These would call the model, or end DSH when its input ends."""
_APP_ARGUMENTS = {
    "@deepseek-ai/dsh-web-app/startup": ["--no-open", "--port", "0"],
    "@deepseek-ai/dsh-headless/startup": ["no task"],
}
_UNSET: Fields = {"config": {}, "disabled": False}
"""An override cannot take a field away, but these values mean the same."""


def held_rows(profile: Profile) -> list[Row]:
    return [row for row in profile.tree.rows if row.module in _RUNNERS and row.is_on is not False]


def web_servers(profile: Profile) -> list[Row]:
    return [row for row in profile.tree.rows if row.module == WEB_SERVER and row.is_on is not False]


def unreachable_rows(profile: Profile) -> list[Row]:
    """Return the rows that a trial must override, and cannot for lack of an id."""
    return [row for row in (*held_rows(profile), *web_servers(profile)) if row.id is None]


def layer(profile: Profile, overrides: Sequence[Fields], probe: Path, report: Path) -> bytes:
    items: list[Value] = [*overrides, *_probe_items(profile, probe, report)]
    return yaml_edit.put(Document.from_bytes(b""), (), items).to_bytes()


def app_arguments(profile: Profile) -> list[str]:
    """Return the arguments that keep the app from opening a browser, or from asking for a task."""
    for module, arguments in _APP_ARGUMENTS.items():
        if any(row.module == module for row in profile.tree.rows):
            return arguments
    return []


def difference(on_disk: Profile, variant: Profile) -> list[Fields]:
    """Return the overrides that make the profile on disk start like the variant, as far as overrides can."""
    overrides: list[Fields] = []
    for row in on_disk.tree.rows:
        if row.id is None:
            continue
        wanted = variant.tree.row(row.id)
        if wanted is None:
            overrides.append({"id": row.fields["id"], "disabled": True})
            continue
        fields: Fields = {}
        for key in {**row.fields, **wanted.fields}:
            # The rows of a group get overrides of their own.
            if key in ("id", "name") or (key == "config" and row.is_group):
                continue
            value = wanted.fields.get(key, _UNSET.get(key))
            if not same(value, row.fields.get(key, _UNSET.get(key))):
                fields[key] = value
        if fields:
            overrides.append({"id": row.fields["id"], **fields})
    return overrides


def can_hide(variant: Profile, path: Path) -> bool:
    """Whether it is a conversation that the variant lacks. Any other file, DSH would write anew if it were hidden."""
    is_deleted = path in variant.edits and variant.edits[path] is None
    return is_deleted and variant.layout.home / SESSIONS in path.parents


def can_imitate(on_disk: Profile, variant: Profile) -> bool:
    """Whether `difference`, and hiding conversations, give exactly the variant's start."""
    for path in {*variant.edits, *on_disk.edits}:
        is_applied = path in variant.edits and path in on_disk.edits and variant.edits[path] == on_disk.edits[path]
        if not (is_applied or can_hide(variant, path) or _matters_only_through_rows(on_disk, path)):
            return False

    # DSH fails on a bundle that it cannot load, or on an id that is there twice, whatever a later layer says.
    loaded = {layer.name for layer in on_disk.tree.layers}
    bundles = on_disk.manifest.bundles
    for bundle in bundles:
        if bundle not in loaded and bundle not in variant.manifest.bundles:
            return False
    if len(set(bundles)) < len(bundles):
        return False
    if any(len(copies) > 1 for copies in on_disk.tree.rows_by_id.values()):
        return False

    present = {(row.id, str(row.module)) for row in on_disk.tree.rows}
    if any((row.id, str(row.module)) not in present for row in variant.tree.rows):
        return False
    return variant.installs == on_disk.installs and same(_rows_without_id(on_disk), _rows_without_id(variant))


def _matters_only_through_rows(on_disk: Profile, path: Path) -> bool:
    layout = on_disk.layout
    if path in (layout.patch, layout.home_patch):
        return patch.loads(on_disk.yaml(path))
    if path == layout.manifest:
        return on_disk.has_readable_manifest and not on_disk.manifest_file.has_bom
    return ORIGINAL in path.name or layout.records in path.parents


def _rows_without_id(profile: Profile) -> list[Value]:
    return [row.fields for row in profile.tree.rows if row.id is None]


def _probe_items(profile: Profile, probe: Path, report: Path) -> Iterator[Fields]:
    held = held_rows(profile)
    config = {
        "file": str(report),
        "service": _SERVICE,
        "owner": os.getpid(),
        "nodeOptions": context.env().get("NODE_OPTIONS", ""),
        "held": [[row.id, row.module] for row in held],
    }
    yield {"insert": [{"id": PROBE_ROW, "name": probe.as_uri(), "config": config}]}
    for row in held:
        yield {"id": row.fields["id"], "disabled": True}
    for row in web_servers(profile):
        # It waits for the probe, and so cannot listen before the probe has moved it.
        wanted = row.fields.get("inject")
        if isinstance(wanted, dict):
            yield {"id": row.fields["id"], "inject": {**wanted, _SERVICE: None}}
        else:
            yield {"id": row.fields["id"], "inject": [*sequence(wanted), _SERVICE]}
