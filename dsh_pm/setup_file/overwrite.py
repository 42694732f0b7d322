"""export -o must not replace a team's file with the profile of a machine that never synced it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dsh_pm.diagnostics import setup as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats.values import MISSING, Value, js_string, mapping, mappings
from dsh_pm.formats.yaml_document import Document
from dsh_pm.mcp.server import default_id
from dsh_pm.profile import history
from dsh_pm.profile.compose import inserted_in
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.manifest import Manifest
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import read as setup_file
from dsh_pm.setup_file import schema as setup_schema
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Source

_Key = tuple[str, str]
"""A kind of thing, and which one it is, apart from its version."""
_MOST_NAMED = 8


def require_nothing_lost(profile: Profile, path: Path, text: str) -> None:
    """What was in the profile and was taken out by a change of dshpm's is meant to go."""
    if not path.is_file():
        return
    try:
        old = setup_file.parse(path).value
    except Refusal:
        raise codes.OTHER_FILE.refusal(path=path) from None
    if old is MISSING:
        return
    if not isinstance(old, (dict, list)) or mapping(old).keys() - mapping(setup_schema.schema()["properties"]).keys():
        raise codes.OTHER_FILE.refusal(path=path)
    base = path.absolute().parent
    kept = dict(_named(Document(text).value, base))
    lost = {key: label for key, label in _named(old, base) if key not in kept}
    had = _had_before(profile) if kept else iter(())
    while lost and (key := next(had, None)):
        lost.pop(key, None)
    if lost:
        names = ", ".join(list(lost.values())[:_MOST_NAMED]) + (", ..." if len(lost) > _MOST_NAMED else "")
        raise codes.WOULD_OVERWRITE.refusal(path=path, profile=profile.layout.name, names=names)


def _named(value: Value, base: Path) -> Iterator[tuple[_Key, str]]:
    fields = {"plugins": value} if isinstance(value, list) else mapping(value)
    lists = {key: items for key, items in fields.items() if isinstance(items, list)}
    archives = 0
    for kind in ("plugins", "presets"):
        for item in lists.get(kind, ()):
            text = js_string(mapping(item).get("source", item))
            key = (kind, text)
            with suppress(Refusal):
                key = (kind, _identity(spec.parse(text, base, bare_folders=False)))
            if not key[1]:  # An archive's name changes with its version, so archives are only counted.
                key, archives = (kind, str(archives)), archives + 1
            yield (("preset", str(item["id"])), str(item["id"])) if "id" in mapping(item) else (key, text)
            if kind == "presets" and "source" in mapping(item):
                yield key, text
    for name, entry in mapping(fields.get("mcp")).items():
        yield ("row", js_string(mapping(entry).get("id") or default_id(name))), name
    yield from ((key, key[1]) for key in _rows(lists.get("patch", [])))


def _identity(source: Source | None) -> str:
    match source:
        case Npm(name=name):
            return name
        case Git(url=url, folder=folder):
            return f"{url}#{folder}"
        case Folder(path=path):
            return str(path)
        case Archive() | None:
            return ""


def _rows(items: list[Value]) -> Iterator[_Key]:
    yield from (("row", row.label) for row in inserted_in(items))
    yield from (("row", js_string(item["id"])) for item in mappings(items) if "id" in item)


def _had_before(profile: Profile) -> Iterator[_Key]:
    layout = profile.layout
    snapshots = history.snapshots(layout)
    for data in history.earlier_contents(snapshots, layout.relative(layout.manifest)):
        manifest = Manifest.of(data)
        yield from (("plugins", name) for name in [*manifest.specs, *manifest.bundles])
        yield from (("plugins", _identity(spec.recorded(*pair, layout.folder))) for pair in manifest.specs.items())
    for data in history.earlier_contents(snapshots, layout.relative(layout.patch)):
        yield from _rows(YamlFile.of(data).items)
    for snapshot in snapshots:
        for name in snapshot.items("before"):
            if preset_id := layout.preset_of(layout.home / name):
                yield ("preset", preset_id)
