"""Running DSH on a throwaway copy of a profile."""

from dsh_pm.diagnostics import boot
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

RIGHTS = Diagnostic(
    "try",
    INFO,
    message="the plugin runs with your rights: it can read and change your files, and use your keys and the network",
    hint="The copy protects only your profile. It is not a sandbox.",
    explanation="A note from `try`, which runs DSH on a throwaway copy of the profile. The plugin can do all that you "
    "can, so try only code that you trust. `audit` looks at a plugin without running it.",
)
CREDENTIALS_DROPPED = RIGHTS.variant(
    "the credentials were changed in the copy; your own are as they were",
    "If DSH renewed a login there, you may have to log in again.",
)
CLEARED_UP = RIGHTS.variant("an earlier 'dshpm try' was killed; its copy of the profile is now deleted")
ENDED_DSH = RIGHTS.variant(
    "an earlier 'dshpm try' was killed; its DSH (process {pid}) is now ended, and its copy of the profile is deleted"
)
LEFT_BEHIND = Diagnostic(
    "try-left-behind",
    WARNING,
    message="the copy of the profile in {folder} could not be deleted: {cause}",
    hint="Close the program that uses it. The next dshpm command deletes it.",
    explanation="`try` could not delete its throwaway copy, which can hold keys from your profile. Another program may "
    "have a file open in it. Close that program and run any dshpm command, or delete the folder.",
)
DSH_FAILED = Diagnostic(
    "try-failed",
    ERROR,
    message="{host} ended with status {status}",
    hint="Its own output above says why. Your profile was not changed.",
    explanation="The DSH that `try` started failed. The cause may be the plugin, the profile, or the arguments after "
    "`--`. With `--clean`, `try` leaves out your other plugins.",
)
NO_HOST = boot.CANNOT_BOOT.variant("'dshpm try' needs an installed DSH", "Name one with --dsh PATH.")
