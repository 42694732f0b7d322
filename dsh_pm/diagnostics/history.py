"""Applying a change, reverting it, and the records that dshpm keeps of it."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

DAMAGED_RECORD = Diagnostic(
    "damaged-record",
    WARNING,
    message="dshpm ignores what it cannot read in {name}: {cause}",
    hint="Fix that line, or delete the file. No plugin depends on it.",
    explanation="One of dshpm's own records in `$DSH_HOME/.dshpm` is damaged. dshpm does not use the damaged part, "
    "and everything else still works. You can delete it: no plugin depends on it.",
)
DAMAGED_CHANGE = DAMAGED_RECORD.variant(
    "the record of change {subject} is damaged, so that change cannot be undone: {cause}",
    "'dshpm undo ID' still undoes any other change. To forget this one, delete the folder {folder}",
)
DAMAGED_COPY = DAMAGED_RECORD.variant(
    "the history is damaged: {cause}", "'dshpm doctor' names the changes that are affected.", ERROR
)
ABANDONED_CHANGE = DAMAGED_RECORD.variant(
    "change {subject} was interrupted and its record is damaged, so it was not reverted and may be half done",
    "Run 'dshpm doctor'. When you no longer need it, delete the folder {folder}",
)
NO_SUCH_CHANGE = Diagnostic(
    "no-such-change",
    ERROR,
    message="profile {profile} has no change {id}",
    hint="'dshpm history' lists the changes.",
    explanation="The history has no change with this id. `dshpm history` lists the last 50.",
)
UNDO = Diagnostic(
    "undo",
    INFO,
    message="undoes change {id}: {summary}",
    hint="",
    explanation="This is the change that is being undone. There is nothing to fix.",
)
NOTHING_TO_UNDO = general.UNCHANGED.variant("there is no change to undo")
ALREADY_UNDONE = general.UNCHANGED.variant("change {id} is already undone")
UNDO_CONFLICT = Diagnostic(
    "undo-conflict",
    ERROR,
    message="{name} was edited after change {id}, in the same place ({place})",
    hint="Revert that edit first, or take the change back by hand: 'dshpm history {id}' shows it.",
    explanation="A later edit overlaps the change, so undoing the change would lose that edit. Revert the edit first, "
    "or take the change back by hand: `dshpm history ID` shows what it did.",
)
ERROR_REMAINS = Diagnostic(
    "error-remains",
    WARNING,
    message="the profile still has an error ({code}): {cause}",
    hint="{advice}",
    explanation="The change did not cause this error and does not fix it, so DSH may still fail to start. "
    "`dshpm doctor` lists all errors, and `dshpm doctor --fix` fixes many.",
)
MORE_ERRORS_REMAIN = ERROR_REMAINS.variant("more errors remain in {files}: {count}", "'dshpm doctor' lists them all.")
LINK_KEPT = Diagnostic(
    "link-kept",
    WARNING,
    message="{link} is a link, so it and the files behind it are kept",
    hint="If you do not need them, delete them by hand.",
    explanation="The change would have deleted a link of yours, or files that a link leads to. dshpm never does that. "
    "Delete them by hand if you do not need them.",
)
LINKED_SCOPE = general.CANNOT_EDIT.variant(
    "{link} is a link, so changing {plugin} would change the files that it points to",
    "Replace that link with a real folder, and link each package in it instead.",
)
BROKEN_LINK = Diagnostic(
    "broken-link",
    WARNING,
    message="{link} is a link to {target}, which does not exist",
    hint="Restore what it points to, or delete the link.",
    explanation="A link in the DSH home points to a file or folder that is gone, perhaps on a drive that is not "
    "mounted. dshpm keeps the link and does not write through it. Restore its target, or delete the link.",
)
EDITED_MEANWHILE = Diagnostic(
    "edited-meanwhile",
    ERROR,
    message="{name} was edited while dshpm was running",
    hint="Try again.",
    explanation="A person or a program edited a file while dshpm was changing the profile. The change is reverted, "
    "and the edit is kept. Run the command again.",
)
REVERTED = general.INTERRUPTED.variant(
    "'{summary}' was interrupted, and has been reverted", "Run it again if you still want it.", WARNING
)
KEPT_ASIDE = general.INTERRUPTED.variant(
    "{name} was edited during the change and is now restored; the edited version is kept as {copy}",
    "Copy over any edit that you want, then delete that file.",
    WARNING,
)
REINSTALL_FAILED = general.INTERRUPTED.variant(
    "pnpm could not restore node_modules: {cause}", "Run 'dshpm doctor'.", WARNING
)
SWITCHED_OFF = general.INTERRUPTED.variant(
    "the failed change damaged {plugin}, which could not be installed again, so it is switched off",
    "Run 'dshpm add {plugin} --force' and 'dshpm enable {plugin}'.",
    WARNING,
)
REVERT_FAILED = Diagnostic(
    "revert-failed",
    ERROR,
    message="the change failed ({cause}), and so did reverting it: {error}",
    hint="Quit DSH and free some disk space. The next dshpm command finishes the revert, from {folder}",
    explanation="A failed change could not be reverted in full. Quit DSH, free some disk space, "
    "and run `dshpm doctor --fix`.",
)
DAMAGE_REMAINS = REVERT_FAILED.variant(
    "the failed change left damage that could not be repaired: {cause}",
    "Quit DSH, then run 'dshpm doctor --fix', or 'dshpm add NAME --force' for a damaged package.",
)
CACHE_CHANGED = general.NOT_FOUND.variant(
    "a file of {plugin} was deleted from the cache before it was installed",
    "Try again. If a cleaner or a virus scanner deletes files there, set DSHPM_CACHE_DIR to another folder.",
)
NOT_REVERTED = REVERT_FAILED.variant(
    "an earlier change did not finish, and could not be reverted: {error}",
    "Remove that cause, and the next dshpm command finishes the revert. Until then, some plugins may be off.",
    WARNING,
)
LOCK_TIMEOUT = general.LOCKED.variant(
    "gave up after waiting {seconds} s for {holder}", "Let it finish, or stop it, and try again."
)
LOCK_LOOKS_STALE = general.LOCKED.variant(
    "the lock names {holder}, which started after the lock was written, so the lock is probably left over",
    "If that program is not changing this profile, delete the lock file and try again.",
)
