"""The edits that may end a fault. Each result carries a note of what was lost, why, and how to get it back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dsh_pm.changes import activate
from dsh_pm.diagnostics import boot_codes
from dsh_pm.diagnostics.boot_codes import CONFIG_OUT, PLUGIN_OFF
from dsh_pm.diagnostics.finding import INFO, Diagnostic, Finding, Place, Refusal
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Fields, Js, Value, assigned, js_string, leaves, mapping, same
from dsh_pm.formats.yaml_document import Document
from dsh_pm.language import _
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Origin, Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import OFF
from dsh_pm.profile.plugins import MCP_CLIENT, owner, plugins
from dsh_pm.repair import files

Remedy = Callable[[], Profile]

ROW_OFF = PLUGIN_OFF.variant("row '{subject}' is now off: {cause}", "To get it back once that is fixed: '{command}'.")
ROW_WITHOUT_ID_OFF = PLUGIN_OFF.variant(
    ROW_OFF.message, "To get it back once that is fixed, delete 'disabled: true' from the row."
)
KEYS_RESET = CONFIG_OUT.variant("row '{subject}' is back to its default for {keys}: {cause}", CONFIG_OUT.hint)
FIELD_OUT = CONFIG_OUT.variant(
    "your '{field}' for row '{subject}' is taken out: {cause}", "The original file is kept as {kept}"
)
ITEM_OUT = CONFIG_OUT.variant("your entry for row '{subject}' is taken out: {cause}", FIELD_OUT.hint)
ROW_RENAMED = Diagnostic(
    "row-renamed",
    INFO,
    message="your row '{subject}' is now called '{new}': {cause}",
    hint="",
    explanation="Your row had the same id as another row, so it got a free one. It keeps its config.",
)


class RowFault(NamedTuple):
    row: Row
    cause: str
    at: Place | None = None
    key: str | None = None
    """The key of its config that is wrong, if one is."""


class BundleFault(NamedTuple):
    name: str
    cause: str
    at: Place | None
    rival: str | None = None
    """The plugin that cannot be on together with it."""


def possible(remedies: Iterable[Remedy]) -> Iterator[Profile]:
    """An edit can be refused, as where a YAML alias would carry it further."""
    for remedy in remedies:
        with suppress(Refusal):
            yield remedy()


def plugin_off(profile: Profile, name: str, cause: str, at: Place | None = None, rival: str | None = None) -> Profile:
    note = _plugin_note(profile, name, cause, at, rival)
    return activate.disable(profile, name).noting(note)


def bundles_off(profile: Profile, faults: Sequence[BundleFault]) -> Profile:
    """Do `plugin_off` for many bundles that no row of the user's loads, with one edit of package.json."""
    profile.require_readable()
    manifest = profile.manifest
    notes = []
    for name, cause, at, rival in faults:
        notes.append(_plugin_note(profile, name, cause, at, rival))
        if name in profile.manifest.specs:
            # Older hosts list every bundle in `dependencies` again at each `dsh plugin` command.
            manifest = manifest.depend(name, profile.manifest.specs[name], OFF)
        manifest = manifest.unlist(name)
    return activate.remember_order(profile.with_manifest(manifest), activate.load_order(profile)).noting(*notes)


def _plugin_note(profile: Profile, name: str, cause: str, at: Place | None, rival: str | None = None) -> Finding:
    note = PLUGIN_OFF(plugin=name, cause=cause, advice=_way_back(profile, name, rival), at=at)
    return replace(note, cause=cause)


def _way_back(profile: Profile, name: str, rival: str | None) -> str:
    plugin = plugins(profile)[name]
    command = profile.layout.command
    first = ""
    if rival:
        advice = _("Only one of the two can be on. To swap them: '{first}', then '{enable}'.")
        first = command("disable", rival)
    elif not plugin.package and not plugin.is_in_box:
        advice = _("To get it back, install it: '{first}', then '{enable}'.")
        first = command("doctor --fix") if plugin.spec else command("add", name)
    elif plugin.spec and not plugin.spec.startswith(("link:", "file:")):
        advice = _("To get it back, look for a version that loads: '{first}', then '{enable} --boot'.")
        first = command("update", name, "--latest")
    else:
        advice = _("To get it back once that is fixed: '{enable} --boot'.")
    return advice.format(first=first, enable=command("enable", name))


def row_off(profile: Profile, row: Row, cause: str, at: Place | None = None) -> Profile:
    name = _plugin_that_is(profile, row)
    if name:
        return plugin_off(profile, name, cause, at)
    return activate.switch_row(profile, row, on=False).noting(_row_note(profile, row, cause, at))


def _plugin_that_is(profile: Profile, row: Row) -> str | None:
    """A plugin's last row that is on stands for the plugin."""
    name = owner(profile, row)
    if name is None or name == presets.MODULE:
        return None
    is_last = all(other is row or other.is_on is False for other in plugins(profile)[name].rows)
    return name if is_last else None


def _row_note(profile: Profile, row: Row, cause: str, at: Place | None) -> Finding:
    if row.id is None:
        return ROW_WITHOUT_ID_OFF(subject=row.label, cause=cause, at=row.origin.place())
    command = profile.layout.command("enable", row.label)
    return ROW_OFF(subject=row.label, cause=cause, command=command, at=at or row.origin.place())


def has_only_a_switch(row: Row) -> bool:
    """Whether it is the user's own row, with no field or value that could be taken out to keep it on."""
    if not row.origin.layer.is_users or len(row.origins) > 1 or row.is_on is not True:
        return False
    if row.module != MCP_CLIENT and any(isinstance(leaf, Js) for _path, leaf in leaves(row.config)):
        return False
    return row.fields.keys() <= {"id", "name", "config"}


def rows_off(profile: Profile, faults: Sequence[RowFault]) -> Profile:
    """Do `row_off` for many rows that have only a switch, with one edit of each file."""
    notes = []
    for row, cause, at, _key in faults:
        name = _plugin_that_is(profile, row)
        if name:
            notes.append(_plugin_note(profile, name, cause, at))
        else:
            notes.append(_row_note(profile, row, cause, at))
    return _put_all(profile, [(fault.row.origin, "disabled", True) for fault in faults]).noting(*notes)


def keys_reset(profile: Profile, faults: Sequence[RowFault]) -> Profile:
    """Put one key of many rows back to its default, with one edit of each file."""
    after = profile
    changes: list[tuple[Origin, str, Value]] = []
    notes = []
    for row, cause, _at, key in faults:
        setters = row.setters("config")
        if key is None or not setters[-1].layer.is_users:
            continue
        beneath, dropped = _config_beneath(row, setters[-1])
        changes.append((setters[-1], "config", assigned(row.config, (key,), beneath.get(key, MISSING)) | dropped))
        after, kept = files.keep_original(after, profile.file_of(setters[-1].layer))
        notes.append(_reset_note(profile, row, setters[-1], [key, *dropped], cause, str(kept)))
    return _put_all(after, changes).noting(*notes)


def _put_all(profile: Profile, changes: Sequence[tuple[Origin, str, Value]]) -> Profile:
    """Set one field in each of many rows and overrides."""
    after = profile
    for layer in profile.user_layers:
        items: Value = list(layer.items)
        for origin, field, value in changes:
            if origin.layer.tier is layer.tier:
                items = assigned(items, (*origin.path, field), value)
        if not same(items, list(layer.items)):
            after = after.edit(profile.file_of(layer), partial(yaml_edit.put, path=(), value=items))
    return after


def key_resets(profile: Profile, row: Row, origin: Origin, keys: Iterable[str], cause: str) -> Iterator[Remedy]:
    """Put one key of the user's config back to what it is without that config, then the keys that it left out."""
    if origin is row.origin and row.module == MCP_CLIENT:
        return  # Without its arguments or variables, a server would stay on and do something else.
    config = mapping(origin.fields.get("config"))
    beneath, dropped = _config_beneath(row, origin)
    if config and dropped:
        yield partial(_with_config, profile, row, origin, config | dropped, list(dropped), cause)
    for key in keys:
        if key not in config or same(config[key], beneath.get(key, MISSING)):
            continue
        reset = assigned(config, (key,), beneath.get(key, MISSING)) | dropped
        # With nothing of the user's left, the whole override goes instead.
        if origin is row.origin or not same(reset, beneath):
            yield partial(_with_config, profile, row, origin, reset, [key, *dropped], cause)


def _config_beneath(row: Row, origin: Origin) -> tuple[Fields, Fields]:
    """Return the config that the row has without the one that `origin` sets, and the part of it that is left out."""
    setters = row.setters("config")
    earlier = setters[: setters.index(origin)]
    if not earlier:
        return {}, {}
    config = mapping(origin.fields.get("config"))
    beneath = mapping(earlier[-1].fields["config"])
    return beneath, {key: value for key, value in beneath.items() if key not in config}


def _with_config(profile: Profile, row: Row, origin: Origin, config: Fields, keys: list[str], cause: str) -> Profile:
    after, kept = _edit(profile, origin, partial(yaml_edit.put, path=(*origin.path, "config"), value=config))
    return after.noting(_reset_note(profile, row, origin, keys, cause, kept))


def _reset_note(profile: Profile, row: Row, origin: Origin, keys: list[str], cause: str, kept: str) -> Finding:
    return KEYS_RESET(
        subject=row.label,
        keys=", ".join(keys),
        cause=cause,
        command=profile.layout.command("config set", row.label, keys[0], "VALUE"),
        kept=kept,
        at=Place(profile.file_of(origin.layer)),
        plugin=owner(profile, row),
    )


def without_field(profile: Profile, origin: Origin, field: str, cause: str) -> Profile:
    """Take `config`, `disabled` or another field out of one of the user's overrides or rows."""
    after, kept = _edit(profile, origin, partial(patch.unset, path=origin.path, key=field))
    label = js_string(origin.fields.get("id"))
    at = Place(profile.file_of(origin.layer))
    if field == "config":
        keys = list(mapping(origin.fields["config"]))
        command = profile.layout.command("config set", label, keys[0] if len(keys) == 1 else "KEY", "VALUE")
        return after.noting(boot_codes.CONFIG_OUT(subject=label, cause=cause, command=command, kept=kept, at=at))
    return after.noting(FIELD_OUT(subject=label, field=field, cause=cause, kept=kept, at=at))


def without_item(profile: Profile, origin: Origin, cause: str) -> Profile:
    after, kept = _edit(profile, origin, partial(patch.take_out, path=origin.path))
    label = js_string(origin.fields.get("id") or origin.fields.get("name"))
    return after.noting(ITEM_OUT(subject=label, cause=cause, kept=kept, at=Place(profile.file_of(origin.layer))))


def rename_rows(profile: Profile, faults: Sequence[RowFault]) -> Profile:
    """Give each of the user's rows an id of its own. The overrides that reach it follow."""
    changes: list[tuple[Origin, str, Value]] = []
    notes = {}
    for row, cause, _at, _key in faults:
        row_id = activate.free_id(profile, row.label)
        # A third row with the same id waits for the next pass.
        if row_id not in notes:
            changes += [(origin, "id", row_id) for origin in row.origins]
            notes[row_id] = ROW_RENAMED(subject=row.label, new=row_id, cause=cause, at=row.origin.place())
    return _put_all(profile, changes).noting(*notes.values())


def field_removals(profile: Profile, row: Row, origin: Origin, cause: str) -> Iterator[Remedy]:
    """A row that the user inserted keeps its config: without it, the row is seldom what they wanted."""
    needed = ("id", "name", "config", "group") if origin is row.origin else ("id", "name")
    fields = [field for field in origin.fields if field not in needed]
    for field in sorted(fields, key=lambda field: field == "config"):
        yield partial(without_field, profile, origin, field, cause)
    if origin is not row.origin and len(fields) > 1:
        yield partial(without_item, profile, origin, cause)


def _edit(profile: Profile, origin: Origin, change: Callable[[Document], Document]) -> tuple[Profile, str]:
    path = profile.file_of(origin.layer)
    after, kept = files.keep_original(profile, path)
    return after.edit(path, change), str(kept)
