"""Copying, comparing and removing whole profiles."""

from dsh_pm.diagnostics import general, history, plugins, rows
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

PROFILE_EXISTS = Diagnostic(
    "profile-exists",
    ERROR,
    message="there is already a profile '{name}', in {folder}",
    hint="Choose another name, or first run 'dshpm profile remove {name}'.",
    explanation="`profile copy` and `undo` never write over a profile, or over other files in its folder. Choose "
    "another name, or remove that profile first.",
)
COPY_ONTO_ITSELF = PROFILE_EXISTS.variant("profile {name} cannot be copied onto itself", "Choose another name.")
FOLDER_IN_THE_WAY = PROFILE_EXISTS.variant("{folder} already exists, but is not a profile", "Move it away first.")
CREATED_AGAIN = PROFILE_EXISTS.variant(
    "the removed profile cannot come back, because there is a new profile '{name}'",
    "Run 'dshpm profile remove {name}', and then 'dshpm undo {id} -p {name}'.",
)
PROFILE_IN_USE = Diagnostic(
    "profile-in-use",
    ERROR,
    message="profile {other} loads {what} from the folder of profile {name}",
    hint="Move those files out of {folder}, or remove it from profile {other} first.",
    explanation="Another profile links to a plugin, or loads a file, in the folder of the profile that you want to "
    "remove. It would break. Move those files, or remove the plugin from the other profile first.",
)
DESKTOP_PROFILE = plugins.BAD_PROFILE.variant(
    "the desktop profile belongs to the Desktop app, so dshpm does not create or remove it",
    "You can change its plugins with '-p desktop', or copy it to another name.",
)
NOTHING_TO_COMPARE = general.NOT_FOUND.variant(
    "there is no profile and no set-up file '{name}'", "{suggestion}'dshpm profile list' shows the profiles."
)
SIMILAR_PROFILE = Diagnostic(
    "similar-profile",
    WARNING,
    message="this creates a new profile '{name}'. Did you mean '{other}'?",
    hint="If the name is a typing mistake, 'dshpm profile remove {name}' removes the new profile.",
    explanation="A change creates its profile if there is none, and this name is close to that of another profile. "
    "If it is a typing mistake, remove the new profile with `dshpm profile remove`.",
)
SAME_PORT = rows.PORT_CLASH.variant(
    "row '{subject}' uses the port {port} in both {source} and {name}, so they cannot run at the same time",
    "To change it: dshpm config set {subject} port NUMBER -p {name}",
)
SAME_DEFAULT_PORT = rows.PORT_CLASH.variant(
    "{source} and {name} use the same port by default",
    "To run both at the same time, give one another port: dsh --profile {name} --port NUMBER",
    INFO,
)
PROFILE_KEPT = Diagnostic(
    "profile-kept",
    INFO,
    message="the profile's files are kept in {folder}",
    hint="Delete that folder when you no longer need to undo this.",
    explanation="`profile remove` moves the profile's folder away, so that `undo` can bring it back. dshpm never "
    "deletes the moved folder. Delete it yourself to free the space.",
)
KEPT_FOLDER_GONE = history.DAMAGED_CHANGE.variant(
    "the removed profile cannot come back, because its files are no longer in {folder}",
    "If you moved that folder, move it back.",
)
DAMAGED_MOVE = history.DAMAGED_CHANGE.variant(
    "the record of a copied or removed profile is damaged: {cause}", "A removed profile's files are under {folder}."
)
LATER_CHANGES = history.UNDO_CONFLICT.variant(
    "undoing change {id} would remove profile {name}, which has been changed since",
    "Undo the later changes first, or run 'dshpm profile remove {name}'.",
)
REMOVED_BY = history.UNDO_CONFLICT.variant(
    "profile {name} was removed by change {id}", "To bring it back, run 'dshpm undo {id} -p {name}'."
)
NO_STATE_AFTER_REMOVAL = history.UNDO_CONFLICT.variant(
    "change {id} removed profile {name}, so it left nothing to restore",
    "Give the ID of another entry, or undo the removal with 'dshpm undo {id} -p {name}'.",
)
PRESET_GONE = general.NOT_FOUND.variant(
    "the preset '{id}' was removed from the home later than this profile",
    "Add it again with 'dshpm preset add'.",
    WARNING,
)
VARIABLES_NOT_SET = general.UNKNOWN.variant(
    "values that come from these variables were not compared, because they are not set: {names}"
)
FAILED_PROFILES = Diagnostic(
    "profiles-failed",
    ERROR,
    message="{count} of {total} profiles failed: {names}",
    hint="To see one alone, run the command with '-p NAME' instead of --all.",
    explanation="With `--all`, a failure in one profile does not stop the others. This names the profiles that "
    "failed. Their own findings give the causes.",
)
IN_NO_PROFILE = plugins.UNKNOWN_NAME.variant(
    "no profile has a plugin '{name}'", "'dshpm list -p NAME' shows what is installed."
)
