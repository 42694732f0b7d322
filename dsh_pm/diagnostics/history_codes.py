"""Codes about the history, undo and restore."""

from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic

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
NO_SUCH_CHANGE = Diagnostic(
    "no-such-change",
    ERROR,
    message="profile {profile} has no change {id}",
    hint="'dshpm history' lists the changes.",
    explanation="The history has no change with this id. `dshpm history` lists the last 50.",
)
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
EDITED_MEANWHILE = Diagnostic(
    "edited-meanwhile",
    ERROR,
    message="{name} was edited while dshpm was running",
    hint="Try again.",
    explanation="A person or a program edited a file while dshpm was changing the profile. The change is reverted, "
    "and the edit is kept. Run the command again.",
)
REVERT_FAILED = Diagnostic(
    "revert-failed",
    ERROR,
    message="the change failed ({cause}), and so did reverting it: {error}",
    hint="Quit DSH and free some disk space. The next dshpm command finishes the revert, from {folder}",
    explanation="A failed change could not be reverted in full. Quit DSH, free some disk space, "
    "and run `dshpm doctor --fix`.",
)

RESTORE = Diagnostic(
    "restore",
    INFO,
    message="goes back to the state after change {id}: {summary}",
    hint="",
    explanation="This is the change whose result is being restored. There is nothing to fix.",
)
SHARED_HOME_PATCH = Diagnostic(
    "shared-file",
    WARNING,
    message="the home patch file is restored too, and these profiles also use it: {profiles}",
    hint="It adds no error to them. 'dshpm undo' takes the restore back.",
    explanation="The change edits a file that other profiles use too. The preview shows how.",
)
NOT_FETCHED = Diagnostic(
    "not-restored",
    WARNING,
    message="{plugin} {version} is not restored: pnpm cannot install that version again",
    hint="Run 'dshpm add' with a source that still has it.",
    explanation="`restore` put back all that it could, but not this part. The message says why: a source is gone, "
    "the history has no copy, or another profile needs the file as it is now.",
)
COPY_DAMAGED = NOT_FETCHED.variant(
    "{name} is left as it is, because its copy in the history is damaged: {cause}",
    "'dshpm history' lists other states to go back to.",
)
