"""Naming a profile or a plugin, switching rows on and off, and overrides."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

BAD_PROFILE = Diagnostic(
    "bad-profile",
    ERROR,
    message="'{name}' is not a valid profile name",
    hint="Give a plain name, such as web.",
    explanation="A profile's name is the name of its folder. It cannot be a path, and cannot differ from another "
    "profile's name only in case, since Windows and macOS would use one folder for both.",
)
PROFILE_CASE = BAD_PROFILE.variant(
    "the profile name '{name}' differs from '{other}' only in case", "Use '{other}', or choose another name."
)
UNKNOWN_NAME = Diagnostic(
    "unknown-name",
    ERROR,
    message="profile {profile} has no plugin or row '{name}'",
    hint="{suggestion}'dshpm list' shows what is installed.",
    explanation="No plugin or row has that name. Names are case-sensitive. `dshpm list` shows them.",
)
NOT_A_PLUGIN = general.NOT_A_PLUGIN.variant(
    "{package} is not a DSH plugin: it declares no dsh.bundle, and exports no apply() or plugin class",
    "Check the name; 'dshpm search WORDS' finds plugins.",
)

IN_BOX = general.IN_BOX.variant("{name} is part of DSH itself", "Switch its rows one by one.")
KEPT_OFF = general.MASKED.variant("the home patch file comes later, and keeps row '{row}' off", general.MASKED.hint)
KEPT_ON = general.MASKED.variant("the home patch file comes later, and keeps row '{row}' on", general.MASKED.hint)
GROUP_IS_OFF = general.MASKED.variant(
    "row '{row}' is in the group '{group}', which is off", "Run 'dshpm enable {group}'."
)
CONDITION_DECIDES = general.UNKNOWN.variant("a !!js condition decides whether row '{row}' runs")
ROW_WITHOUT_ID = general.CANNOT_EDIT.variant("the row of {module} has no id", "Switch its bundle instead.")
OFF_BY_DEFAULT = Diagnostic(
    "off-by-default",
    INFO,
    message="{plugin} stays off, because all its rows are disabled by default",
    hint="To switch it on, run 'dshpm enable {plugin}'.",
    explanation="The plugin's own patch file disables all its rows, often because they need a config first. "
    "`dshpm enable` switches them on.",
)

NO_TARGET = Diagnostic(
    "item-skipped",
    WARNING,
    message="DSH skips an item of {layer}: there is no row '{subject}' to override",
    hint="{suggestion}Fix its id, or delete it.",
    explanation="DSH ignores an item of a patch file: no row has its id, its `name` is not the row's, it inserts into "
    "a row that is not a group, or it has no `id`. Fix the item, or delete it.",
)
EMPTY_INSERT = NO_TARGET.variant(
    "DSH skips an item of {layer}: insert: has nothing under it", "Delete it, or put its row under '- insert:'."
)
NO_ID = NO_TARGET.variant(
    "DSH skips an item of {layer}: it has neither id nor insert", "Delete it, or put its row under '- insert:'."
)
NOT_A_GROUP = NO_TARGET.variant(
    "DSH skips an item of {layer}: it inserts into row '{subject}', which is not a group",
    "Remove its id to insert at the top level.",
)
OTHER_NAME = NO_TARGET.variant(
    "DSH skips an item of {layer}: row '{subject}' is {module}, not {name}",
    "Remove its name: an override cannot rename a row.",
)
TARGET_COMES_LATER = NO_TARGET.variant(
    "DSH skips an item of {layer}: it cannot reach row '{subject}', which comes later", "Move it below the insert."
)
OTHER_CASE = NO_TARGET.variant(
    "DSH skips an item of {layer}: there is no row '{subject}', and ids are case-sensitive", "Did you mean '{other}'?"
)
NOT_IN_PROFILE = NO_TARGET.variant(
    "DSH skips an item of {layer}: this profile has no row '{subject}'",
    "The plugin may be made for another DSH version or profile.",
)
MISSING_INSERT = NO_TARGET.variant(NO_TARGET.message, "To add a row, put it under '- insert:'.")
DROPS_KEYS = Diagnostic(
    "override-drops-keys",
    WARNING,
    message="an override replaces the whole config, so row '{subject}' loses {keys}",
    hint="If you need them, repeat them in the override; 'dshpm config unset {subject} KEY' brings one back.",
    explanation="DSH never merges configs, so an override loses each key that it leaves out. "
    "`dshpm config unset` brings one back.",
)
OVERRIDE_CONFLICT = Diagnostic(
    "override-conflict",
    WARNING,
    message="{loser} and {plugin} both replace the config of row '{subject}'; {plugin} wins",
    hint="Set the keys that both need: dshpm config set {subject} KEY VALUE",
    explanation="Two bundles replace one row's config, and the later one wins. Use `dshpm config set` for the keys "
    "that both need.",
)
