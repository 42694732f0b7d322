"""The user's overrides of rows that DSH has dropped, renamed or given another module."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from dsh_pm.audit import fit
from dsh_pm.changes import config
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Place, Refusal
from dsh_pm.formats import yaml_edit, yaml_render
from dsh_pm.formats.values import KeyPath, from_json, js_string, lookup, mapping, mappings
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import PRESET_REGISTRIES, Host, PresetForm
from dsh_pm.language import _
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Layer, Origin, Row, Skip, Tier, inserted_by
from dsh_pm.profile.layout import SETTINGS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins

OVERRIDE_DROPPED = Diagnostic(
    "override-dropped",
    WARNING,
    message="{host} has no row '{subject}', so your override of it is now a comment at the end of the file",
    hint="{advice}",
    explanation="You override a row that another version of DSH has and this one does not, so DSH skips the override. "
    "`migrate` keeps it as a comment. Uncomment it if you go back to the other DSH.",
)
ID_CHANGED = Diagnostic(
    "override-moved",
    INFO,
    message="{host} calls the row '{subject}' '{new}', and your override now does too",
    hint="",
    explanation="One of DSH's own rows has another id or module in this version. `migrate` changed your override so "
    "that it still reaches the row.",
)
MODULE_CHANGED = ID_CHANGED.variant("in {host} the row '{subject}' loads {module}, and your override now names that")
DEFAULT_CARRIED = ID_CHANGED.variant("your default preset '{preset}' is now set in the row '{subject}'")


def settle(profile: Profile) -> Profile:
    """Only an id that is DSH's own in another version is touched. Any other may be a plugin's, or a slip."""
    elsewhere = [_own_rows(host) for host in fit.known_hosts() if host.version != profile.host.version]
    defaults = []
    # From the end, so that an edit moves no item that is still to come.
    for skip in reversed(profile.tree.skipped):
        if not skip.origin.layer.is_users:
            continue
        row_id = js_string(skip.origin.fields.get("id"))
        with suppress(Refusal):
            profile = _adapt_override(profile, skip, row_id, elsewhere)
        if row_id in PRESET_REGISTRIES.values() and not profile.tree.row(row_id):
            chosen = mapping(skip.origin.fields.get("config"))
            defaults.append(chosen.get("selectedDefault") or chosen.get("default"))
    if profile.host.preset_form is PresetForm.ROW:
        # This DSH drops that section of settings.yaml, which used to win over the row.
        settings = profile.yaml(profile.layout.home / SETTINGS)
        defaults.insert(0, lookup(settings.value, presets.DEFAULT_SETTING))
    for name in defaults:
        if isinstance(name, str):
            return _with_default(profile, name)
    return profile


def _own_rows(host: Host) -> dict[str | None, Row]:
    """Return the rows of all of a DSH's bundles, by id. Of two with one id, an optional bundle's wins."""
    rows = {}
    for bundle in sorted(host.known.bundles, key=lambda bundle: bundle not in host.template_bundles):
        for row in inserted_by(Layer(bundle, Tier.IN_BOX, mappings(from_json(host.known.bundles[bundle])))):
            rows[row.id] = row
    return rows


def _adapt_override(profile: Profile, skip: Skip, row_id: str, elsewhere: list[dict[str | None, Row]]) -> Profile:
    """`elsewhere` has the own rows of each other DSH."""
    origin = skip.origin
    target = skip.target
    modules = []
    ids_beside_it: set[str | None] = set()
    for rows in elsewhere:
        if row_id in rows:
            modules.append(rows[row_id].module)
            ids_beside_it.update(rows)
    if not modules or "insert" in origin.fields:
        return profile
    file = profile.file_of(origin.layer)
    if target:
        if target.origin.layer.tier is not Tier.IN_BOX or origin.fields.get("name") not in modules:
            return profile
        note = MODULE_CHANGED(subject=row_id, module=target.module, host=profile.host, at=Place(file))
        return profile.edit(file, partial(yaml_edit.put, path=(*origin.path, "name"), value=target.module)).noting(note)
    if _is_still_used(profile, origin, row_id):
        return profile
    successors = []
    for row in profile.tree.rows:
        if row.origin.layer.tier is Tier.IN_BOX and row.module in modules and row.id not in ids_beside_it:
            successors.append(row.id)
    if len(successors) == 1:
        note = ID_CHANGED(subject=row_id, new=successors[0], host=profile.host, at=Place(file))
        return profile.edit(file, partial(yaml_edit.put, path=(*origin.path, "id"), value=successors[0])).noting(note)
    note = OVERRIDE_DROPPED(subject=row_id, host=profile.host, advice=_advice(profile, row_id), at=Place(file))
    heading = f"{profile.host} has no row '{row_id}', so dshpm migrate turned this override into a comment:"
    return profile.edit(file, partial(_commented_out, path=origin.path, heading=heading)).noting(note)


def _is_still_used(profile: Profile, origin: Origin, row_id: str) -> bool:
    """A plugin that is off may have the id. The home patch file also serves the other profiles."""
    served = [profile]
    if origin.layer.tier is Tier.HOME:
        served += [Profile(layout, profile.host) for layout in profile.layout.others()]
    for other in served:
        if other.tree.row(row_id) or any(row_id in plugin.row_ids for plugin in plugins(other).values()):
            return True
    return False


def _advice(profile: Profile, row_id: str) -> str:
    row = _own_rows(profile.host).get(row_id)
    if row and row.origin.layer.name not in profile.host.template_bundles:
        advice = _("The row is now in an optional bundle. To use it, run '{command}', and uncomment the override.")
        return advice.format(command=profile.layout.command("enable", row.origin.layer.name))
    return _("If you still need the setting, look for the row that has it now.")


def _commented_out(document: Document, path: KeyPath, heading: str) -> Document:
    """Move an override into a comment at the end of the file, where that is valid in every style of list."""
    item = document.written(path, lookup(document.value, path))
    lines = [heading, *"\n".join(yaml_render.list_item(item)).split("\n")]
    rest = patch.take_out(document, path, keep_comments=True)
    text = rest.text
    if not text.endswith("\n"):
        text += document.eol
    for line in lines:
        text += f"# {line}".rstrip() + document.eol
    return rest.with_text(text)


def _with_default(profile: Profile, preset_id: str) -> Profile:
    """The two forms of presets are served by different rows, and the default preset moves from one to the other."""
    known = presets.offered_ids(profile)
    if preset_id not in known:
        preset_id = presets.OTHER_NAMES.get(preset_id, "")
    if preset_id == "standard":
        return profile  # It is the default anyway.
    row = presets.registry(profile)
    if not row or preset_id not in known or any(setter.layer.is_users for setter in row.setters("config")):
        return profile
    if profile.host.command:
        profile = config.set_key(profile, row.label, ("default",), preset_id)
    else:  # A table holds no config to restate.
        item = {"id": row.id, "config": {"default": preset_id}}
        profile = profile.edit(profile.layout.patch, partial(patch.append, item=item))
    return profile.noting(DEFAULT_CARRIED(preset=preset_id, subject=row.label))
