"""The edits that may end a fault. Each result carries a note of what was lost, why, and how to get it back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dsh_pm.changes import activate
from dsh_pm.diagnostics.boot_codes import CONFIG_OUT, PLUGIN_OFF
from dsh_pm.diagnostics.finding import INFO, Diagnostic, Finding, Place, Refusal
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Fields, Js, Value, assigned, js_string, leaves, mapping, same
from dsh_pm.language import _
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Origin, Row
from dsh_pm.profile.model import Profile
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


class Culprit(NamedTuple):
    """A plugin, by its name, or a row that is at fault."""

    target: str | Row
    cause: str
    at: Place | None = None
    rival: str | None = None
    """The plugin that cannot be on together with it."""


class WrongKey(NamedTuple):
    row: Row
    origin: Origin
    """The user's row or override that sets the config."""
    key: str | None
    """None if the config only lacks keys that the row would have without it."""
    cause: str


def possible(remedies: Iterable[Remedy]) -> Iterator[Profile]:
    """An edit can be refused, as where a YAML alias would carry it further."""
    for remedy in remedies:
        with suppress(Refusal):
            yield remedy()


def switch_off(profile: Profile, *culprits: Culprit) -> Profile:
    """Any number of plugins and rows costs the same few edits."""
    profile.require_readable()
    rows = []
    notes = []
    bundles = []
    reasons = {}
    for target, cause, at, rival in culprits:
        target = _with_its_plugin(profile, target)
        if isinstance(target, Row):
            rows.append((target, False))
            notes.append(_row_note(profile, target, cause, at))
            continue
        note = PLUGIN_OFF(plugin=target, cause=cause, advice=_way_back(profile, target, rival), at=at)
        reasons[target] = replace(note, cause=cause)
        if plugins(profile)[target].is_bundle:
            bundles.append(target)
    after = activate.unlist_bundle(activate.switch_rows(profile, rows), *bundles)
    # What is left of a plugin now are the user's rows that load it.
    left = [(row, False) for row in after.tree.rows if owner(after, row) in reasons]
    after = activate.switch_rows(after, left).noting(*notes)
    return replace(after, switched_off={**after.switched_off, **reasons})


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


def _with_its_plugin(profile: Profile, target: str | Row) -> str | Row:
    """A plugin's last row that is on stands for the plugin."""
    name = isinstance(target, Row) and owner(profile, target)
    if not name or name == presets.MODULE:
        return target
    for other in plugins(profile)[name].rows:
        if other is not target and other.is_on is not False:
            return target
    return name


def _row_note(profile: Profile, row: Row, cause: str, at: Place | None) -> Finding:
    if row.id is None:
        return ROW_WITHOUT_ID_OFF(subject=row.label, cause=cause, at=row.origin.place())
    command = profile.layout.command("enable", row.label)
    return ROW_OFF(subject=row.label, cause=cause, command=command, at=at or row.origin.place())


def has_only_a_switch(row: Row) -> bool:
    """Whether it is the user's own row, with no field or value that could be taken out to keep it on."""
    if not row.origin.layer.is_users or len(row.origins) > 1 or row.is_on is not True:
        return False
    return row.fields.keys() <= {"id", "name", "config"} and (row.module == MCP_CLIENT or not has_code(row.config))


def has_code(value: Value) -> bool:
    return any(isinstance(leaf, Js) for _path, leaf in leaves(value))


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
    """Put back the keys that the user's config left out; and then, with those, one of its own keys at a time."""
    config = mapping(origin.fields.get("config"))
    # Without its arguments or variables, a server would stay on and do something else.
    if not config or row.is_group or (origin is row.origin and row.module == MCP_CLIENT):
        return
    beneath = _config_beneath(row, origin)
    if beneath.keys() - config.keys():
        yield partial(reset_keys, profile, WrongKey(row, origin, None, cause))
    for key in keys:
        if key not in config or same(config[key], beneath.get(key, MISSING)):
            continue
        # With nothing of the user's left, the whole override goes instead.
        if origin is row.origin or not same(_reset(config, beneath, key), beneath):
            yield partial(reset_keys, profile, WrongKey(row, origin, key, cause))


def reset_keys(profile: Profile, *wrong_keys: WrongKey) -> Profile:
    """Give each key the value that it has without the user's config, with one edit of each file."""
    after = profile
    changes: list[tuple[Origin, str, Value]] = []
    for row, origin, key, cause in wrong_keys:
        config = mapping(origin.fields["config"])
        reset = _reset(config, _config_beneath(row, origin), key)
        changes.append((origin, "config", reset))
        keys = [name for name in reset if name not in config]
        if key is not None:
            keys.insert(0, key)
        file = profile.file_of(origin.layer)
        after, kept = files.keep_original(after, file)
        command = profile.layout.command("config set", row.label, keys[0], "VALUE")
        note = KEYS_RESET(subject=row.label, keys=", ".join(keys), cause=cause, command=command, kept=kept)
        after = after.noting(replace(note, plugin=owner(profile, row), at=Place(file)))
    return _put_all(after, changes)


def _config_beneath(row: Row, origin: Origin) -> Fields:
    """Return the config that the row has without the one that `origin` sets."""
    setters = row.setters("config")
    earlier = setters[: setters.index(origin)]
    return mapping(earlier[-1].fields["config"]) if earlier else {}


def _reset(config: Fields, beneath: Fields, key: str | None) -> Fields:
    reset = dict(config)
    for name, value in beneath.items():
        reset.setdefault(name, value)
    if key is None:
        return reset
    return assigned(reset, (key,), beneath.get(key, MISSING))


def removals(profile: Profile, row: Row, origin: Origin, cause: str, at: Place | None = None) -> Iterator[Remedy]:
    """Yield the ways to take one field of the user's override or row out, and then all of it.

    A row that the user inserted keeps its config: without it, the row is seldom what they wanted.
    """
    is_insert = origin is row.origin
    fields = origin.fields.keys() - {"id", "name"}
    for field in sorted(origin.fields, key=lambda field: field == "config"):
        if field in fields and not (is_insert and field in ("config", "group")):
            yield partial(take_out, profile, origin, cause, field)
    if is_insert:
        yield partial(switch_off, profile, Culprit(row, cause, at))
    if is_insert or len(fields) > 1:
        yield partial(take_out, profile, origin, cause)


def take_out(profile: Profile, origin: Origin, cause: str, field: str | None = None) -> Profile:
    """Take one of the user's overrides or rows out, or only one field of it."""
    file = profile.file_of(origin.layer)
    after, kept = files.keep_original(profile, file)
    label = js_string(origin.fields.get("id") or origin.fields.get("name"))
    if field is None:
        after = after.edit(file, partial(patch.take_out, path=origin.path))
        return after.noting(ITEM_OUT(subject=label, cause=cause, kept=kept, at=Place(file)))
    keys = list(mapping(origin.fields.get("config")))
    command = profile.layout.command("config set", label, keys[0] if len(keys) == 1 else "KEY", "VALUE")
    wording = CONFIG_OUT if field == "config" else FIELD_OUT
    note = wording(subject=label, field=field, cause=cause, command=command, kept=kept, at=Place(file))
    return after.edit(file, partial(patch.unset, path=origin.path, key=field)).noting(note)


def rename_rows(profile: Profile, causes: Mapping[Row, str]) -> Profile:
    """Give each of the user's rows an id of its own. The overrides that reach it follow."""
    changes: list[tuple[Origin, str, Value]] = []
    notes = {}
    for row, cause in causes.items():
        row_id = activate.free_id(profile, row.label)
        # A third row with the same id waits for the next pass.
        if row_id not in notes:
            for origin in row.origins:
                changes.append((origin, "id", row_id))
            notes[row_id] = ROW_RENAMED(subject=row.label, new=row_id, cause=cause, at=row.origin.place())
    return _put_all(profile, changes).noting(*notes.values())
