"""Damage to dshpm's own records, and links that lead nowhere."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.presets import model as presets
from dsh_pm.profile import fingerprints, history, links, receipts
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile


def damaged_receipts(profile: Profile) -> Iterator[Finding]:
    for file in (profile.receipts, profile.json(profile.layout.preset_receipts)):
        yield from _damage(file, receipts.Receipts)


def broken_links(profile: Profile) -> Iterator[Finding]:
    layout = profile.layout
    folders = [layout.presets / name for name in presets.folder_names(layout)]
    for path in (layout.manifest, layout.patch, layout.home_patch, layout.workspace, layout.presets, *folders):
        if finding := links.broken(layout, path):
            yield finding


def damaged_history(layout: Layout) -> Iterator[Finding]:
    """Only for `doctor`: it reads every snapshot and every list of hashes, which no change needs."""
    for entry in history.entries(layout):
        finding = entry.finding if isinstance(entry, history.Unusable) else history.damage(entry)
        if finding:
            yield finding.as_warning()
    for path in sorted(fingerprints.folder(layout).glob("*.json")):
        yield from _damage(JsonFile.read(path), fingerprints.Record)


def _damage(file: JsonFile, shape: object) -> Iterator[Finding]:
    if file.data is None and not file.error:
        return
    if newer := receipts.newer_format(file):
        yield newer.as_warning()
        return
    for cause, at in islice(receipts.faults(file, shape), 1):
        name = Path(file.path).name
        yield codes.DAMAGED_RECORD(name=name, cause=cause, at=at, subject=name)


RULES = (damaged_receipts, broken_links)
