"""What any command can report, whatever it does."""

from dsh_pm.diagnostics import boot, general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

USAGE = Diagnostic(
    "usage",
    ERROR,
    message="{cause}",
    hint="For the usage and an example, run '{command} --help'.",
    explanation="A command, option or argument is wrong. Add `--help` to see the usage, with an example.",
)
NEEDS_DASHES = USAGE.variant("{cause}", "If it belongs to the server's command, write -- before that command.")
LOCK_NEEDS_OUTPUT = USAGE.variant("the lock file is written beside the set-up file", "Name the set-up file too.")
UNKNOWN_CODE = general.NOT_FOUND.variant(
    "there is no code '{code}'", "{suggestion}A code is the word in brackets, as in error[duplicate-id]."
)
INTERNAL = Diagnostic(
    "internal",
    ERROR,
    message="dshpm failed unexpectedly: {cause}",
    hint="This is a bug in dshpm. Please report it, with the log in {log}",
    explanation="dshpm met an error that it does not know. That is a bug. A change that was under way is reverted. "
    "Please report it, with the log that the message names.",
)
INTERNAL_WITHOUT_LOG = INTERNAL.variant(INTERNAL.message, "This is a bug in dshpm. Please report it.")
STRICT = Diagnostic(
    "strict",
    ERROR,
    message="there are warnings, and --strict treats them as errors",
    hint="Fix the warnings, or leave --strict out.",
    explanation="With `--strict`, a warning fails the command as an error does, and a change is not applied. "
    "Fix the warnings, or leave `--strict` out.",
)
HALF_CHANGED = general.INTERRUPTED.variant(
    "another change was interrupted or is still running, so this preview starts from a half-changed profile",
    "Any command that is not a dry run reverts an interrupted change.",
    WARNING,
)
BOOT_AFTER_PNPM = boot.CANNOT_BOOT.variant(
    "the result can be started only after pnpm has installed it", "A real run starts it.", WARNING
)
UNRECORDED_HOST = general.UNKNOWN.variant(
    "dshpm has no record of {host}, and assumes that it behaves like {nearest}",
    "Version ranges are checked exactly, but its rows and packages are not. Install it, and give --dsh.",
    INFO,
)
NO_SUMMARY = Diagnostic(
    "no-summary",
    WARNING,
    message="the step summary could not be written: {cause}",
    hint="Check GITHUB_STEP_SUMMARY. In a container, mount the file that it names.",
    explanation="Under GitHub Actions a preview is also written to the file that `GITHUB_STEP_SUMMARY` names, and that "
    "failed. The preview in the log and the exit status are not affected.",
)
