"""Going back to the state after a change."""

from dsh_pm.diagnostics import history
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

RESTORE = Diagnostic(
    "restore",
    INFO,
    message="goes back to the state after change {id}: {summary}",
    hint="",
    explanation="This is the change whose result is being restored. There is nothing to fix.",
)
FILES_TAKEN = RESTORE.variant(
    "these files of {plugin} are new or changed, and move into the history: {names}",
    "'dshpm undo' brings them back. The history keeps them until you delete them.",
)
NO_CHANGES = history.NO_SUCH_CHANGE.variant(
    "dshpm has not changed profile {profile} yet, so it has no state to go back to",
    "If DSH does not start, run 'dshpm rescue'.",
)
SHARED_HOME_PATCH = Diagnostic(
    "shared-file",
    WARNING,
    message="the home patch file is restored too, and these profiles also use it: {profiles}",
    hint="It adds no error to them. 'dshpm undo' takes the restore back.",
    explanation="The change edits a file that other profiles use too. The preview shows how.",
)
HOME_PATCH_EDITED = SHARED_HOME_PATCH.variant(
    "this edits the home patch file, so it applies to these profiles too: {profiles}", "", INFO
)
SHARED_PRESET = SHARED_HOME_PATCH.variant(
    "missing or unreadable files of preset {id} are restored, and these profiles also use it: {profiles}"
)
NOT_FETCHED = Diagnostic(
    "not-restored",
    WARNING,
    message="{plugin} {version} is not restored: pnpm cannot install that version again",
    hint="Run 'dshpm add' with a source that still has it.",
    explanation="`restore` put back all that it could, but not this part. The message says why: a source is gone, "
    "the history has no copy, or another profile needs the file as it is now.",
)
_MOVE_IT = "Move it away, then run the restore again."
FOLDER_IN_THE_WAY = NOT_FETCHED.variant("{name} cannot be restored, because a folder has its name", _MOVE_IT, ERROR)
FILE_IN_THE_WAY = NOT_FETCHED.variant("{name} cannot be restored, because a file has its name", _MOVE_IT, ERROR)
NOT_COMPARED_ONE = NOT_FETCHED.variant("{plugin} is left as it is: pnpm cannot install a copy to compare it with")
NOT_COMPARED = NOT_FETCHED.variant(
    "the files in node_modules were not checked for damage: {cause}", "Run the restore again when pnpm works."
)
NOT_KEPT = NOT_FETCHED.variant(
    "{plugin} is left as it is: it was copied in by hand, and the history has no copy of it",
    "If it has changed, copy it in again.",
)
COPY_DAMAGED = NOT_FETCHED.variant(
    "{name} is left as it is, because its copy in the history is damaged: {cause}",
    "'dshpm history' lists other states to go back to.",
)
LINK_TARGET_GONE = NOT_FETCHED.variant(
    "{plugin} is a link to {target}, which holds no package now", "Put that folder back. dshpm keeps no copy of it."
)
SWITCHED_OFF = NOT_FETCHED.variant(
    "{plugin} is switched off, because it would not load now: {cause}", "Fix that, then run 'dshpm enable {plugin}'."
)
PARTLY_RECORDED = NOT_FETCHED.variant(
    "change {id} has no full record of the profile, because an older dshpm made it or the record is damaged",
    "Hand-copied folders, and files that no change wrote (such as compatibility.json and presets), stay as they are.",
)
PACKAGES_UNKNOWN = NOT_FETCHED.variant(
    "node_modules is left as it is: after change {id}, package.json could not be read"
)
HOME_PATCH_LEFT = NOT_FETCHED.variant(
    "the home patch file is left as it is, because its old content would break profile {profile}: {cause}",
    "Edit it by hand, if this profile needs the old content.",
)
PRESET_LEFT = NOT_FETCHED.variant("preset {id} keeps its later edits, because these profiles also use it: {profiles}")
PRESET_OF_ALL = NOT_FETCHED.variant(
    "preset {id} was added by hand since, and stays because other profiles may use it",
    "To remove it, run 'dshpm preset remove {id}'.",
)
