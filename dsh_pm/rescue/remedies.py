"""The edits that may end a fault. Each result carries a note of what was lost, why, and how to get it back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from dsh_pm.diagnostics import rescue as codes
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.edits import activate, toggle
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Fields, assigned, js_string, mapping, same
from dsh_pm.formats.yaml_document import Document
from dsh_pm.language import _
from dsh_pm.presets import model as presets
from dsh_pm.profile import patch, servers
from dsh_pm.profile.compose import Origin, Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins
from dsh_pm.rescue import files

Remedy = Callable[[], Profile]


def possible(remedies: Iterable[Remedy]) -> Iterator[Profile]:
    """An edit can be refused, as where a YAML alias would carry it further."""
    for remedy in remedies:
        with suppress(Refusal):
            yield remedy()


def plugin_off(profile: Profile, name: str, cause: str, at: Place | None = None, rival: str | None = None) -> Profile:
    note = codes.PLUGIN_OFF(plugin=name, cause=cause, advice=_way_back(profile, name, rival), at=at)
    return toggle.disable(profile, name).noting(note)


def _way_back(profile: Profile, name: str, rival: str | None) -> str:
    plugin, first = plugins(profile)[name], ""
    if rival:
        advice, first = (
            _("Only one of the two can be on. To swap them: '{first}', then '{enable}'."),
            f"disable {rival}",
        )
    elif not plugin.package and not plugin.is_in_box:
        advice = _("To get it back, install it: '{first}', then '{enable}'.")
        first = "doctor --fix" if plugin.spec else f"add {name}"
    elif plugin.spec and not plugin.spec.startswith(("link:", "file:")):
        advice = _("To get it back, look for a version that loads: '{first}', then '{enable} --boot'.")
        first = f"update {name} --latest"
    else:
        advice = _("To get it back once that is fixed: '{enable} --boot'.")
    return advice.format(first=profile.layout.command(first), enable=profile.layout.command(f"enable {name}"))


def row_off(profile: Profile, row: Row, cause: str, at: Place | None = None) -> Profile:
    """A plugin's last row is the plugin."""
    name = owner(profile, row)
    if (
        name
        and name != presets.MODULE
        and all(other is row or other.is_on is False for other in plugins(profile)[name].rows)
    ):
        return plugin_off(profile, name, cause, at)
    after = toggle.switch_row(profile, row, on=False)
    command = profile.layout.command(f"enable {row.label}")
    if row.id is None:
        return after.noting(codes.ROW_WITHOUT_ID_OFF(subject=row.label, cause=cause, at=row.origin.place()))
    return after.noting(codes.ROW_OFF(subject=row.label, cause=cause, command=command, at=at or row.origin.place()))


def key_resets(profile: Profile, row: Row, origin: Origin, keys: Iterable[str], cause: str) -> Iterator[Remedy]:
    """Put one key of the user's config back to what it is without that config, then the keys that it left out."""
    if origin is row.origin and row.module == servers.CLIENT:
        return  # Without its arguments or variables, a server would stay on and do something else.
    config, setters = mapping(origin.fields.get("config")), row.setters("config")
    earlier = setters[: setters.index(origin)]
    beneath = mapping(earlier[-1].fields["config"]) if earlier else {}
    dropped = {key: value for key, value in beneath.items() if key not in config}
    if config and dropped:
        yield partial(_with_config, profile, row, origin, config | dropped, list(dropped), cause)
    for key in (key for key in keys if key in config and not same(config[key], beneath.get(key, MISSING))):
        reset = assigned(config, (key,), beneath.get(key, MISSING)) | dropped
        # With nothing of the user's left, the whole override goes instead.
        if origin is row.origin or not same(reset, beneath):
            yield partial(_with_config, profile, row, origin, reset, [key, *dropped], cause)


def _with_config(profile: Profile, row: Row, origin: Origin, config: Fields, keys: list[str], cause: str) -> Profile:
    after, kept = _edit(profile, origin, partial(yaml_edit.put, path=(*origin.path, "config"), value=config))
    command = profile.layout.command(f"config set {row.label} {keys[0]} VALUE")
    at, plugin = Place(profile.file_of(origin.layer)), owner(profile, row)
    note = codes.KEYS_RESET(
        subject=row.label, keys=", ".join(keys), cause=cause, command=command, kept=kept, at=at, plugin=plugin
    )
    return after.noting(note)


def without_field(profile: Profile, origin: Origin, field: str, cause: str) -> Profile:
    """Take `config`, `disabled` or another field out of one of the user's overrides or rows."""
    after, kept = _edit(profile, origin, partial(patch.unset, path=origin.path, key=field))
    label, at = js_string(origin.fields.get("id")), Place(profile.file_of(origin.layer))
    if field == "config":
        keys = list(mapping(origin.fields["config"]))
        command = profile.layout.command(f"config set {label} {keys[0] if len(keys) == 1 else 'KEY'} VALUE")
        return after.noting(codes.CONFIG_OUT(subject=label, cause=cause, command=command, kept=kept, at=at))
    return after.noting(codes.FIELD_OUT(subject=label, field=field, cause=cause, kept=kept, at=at))


def without_item(profile: Profile, origin: Origin, cause: str) -> Profile:
    after, kept = _edit(profile, origin, partial(patch.take_out, path=origin.path))
    label = js_string(origin.fields.get("id") or origin.fields.get("name"))
    return after.noting(codes.ITEM_OUT(subject=label, cause=cause, kept=kept, at=Place(profile.file_of(origin.layer))))


def renamed(profile: Profile, row: Row, cause: str) -> Profile:
    """Give the user's row an id of its own. The overrides that reach it follow."""
    row_id, after = activate.free_id(profile, row.label), profile
    for origin in row.origins:
        after = after.edit(
            profile.file_of(origin.layer), partial(yaml_edit.put, path=(*origin.path, "id"), value=row_id)
        )
    return after.noting(codes.ROW_RENAMED(subject=row.label, new=row_id, cause=cause, at=row.origin.place()))


def field_removals(profile: Profile, row: Row, origin: Origin, cause: str) -> Iterator[Remedy]:
    """A row that the user inserted keeps its config: without it, the row is seldom what they wanted."""
    needed = ("id", "name", "config", "group") if origin is row.origin else ("id", "name")
    fields = [field for field in origin.fields if field not in needed]
    for field in sorted(fields, key=lambda field: field == "config"):
        yield partial(without_field, profile, origin, field, cause)
    if origin is not row.origin and fields[1:]:
        yield partial(without_item, profile, origin, cause)


def _edit(profile: Profile, origin: Origin, change: Callable[[Document], Document]) -> tuple[Profile, str]:
    path = profile.file_of(origin.layer)
    after, kept = files.keep_original(profile, path)
    return after.edit(path, change), str(kept)
