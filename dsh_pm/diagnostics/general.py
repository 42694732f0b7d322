"""Codes that several areas report. An area adds its own wording with `variant`."""

from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic

NOT_FOUND = Diagnostic(
    "not-found",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Check the path.",
    explanation="A package, file or folder does not exist. Check its name, and for a package the registry in `.npmrc`.",
)
TOO_LARGE = Diagnostic(
    "too-large",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Make the file smaller.",
    explanation="A file or an archive is larger than one of dshpm's limits. Check that it is the file you meant.",
)
DISK_FULL = Diagnostic(
    "disk-full",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Free some disk space and try again.",
    explanation="The disk has no space left. Free some, and run the command again.",
)
FILES_IN_USE = Diagnostic(
    "files-in-use",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Check that you can write there, and quit DSH if it has the file open.",
    explanation="A file cannot be written. Quit DSH, which may have it open, and check the permissions.",
)
NETWORK = Diagnostic(
    "network",
    ERROR,
    message="could not reach {address}: {cause}",
    hint="Check the network and your proxy settings.",
    explanation="A registry or another address did not answer. Check the network, and your mirror and proxy settings.",
)
INTERRUPTED = Diagnostic(
    "interrupted",
    ERROR,
    message="the command was interrupted",
    hint="",
    explanation="This command, or an earlier one, was stopped before it finished. Its change is reverted. "
    "Run it again if you still want it.",
)
LOCKED = Diagnostic(
    "locked",
    ERROR,
    message="another program keeps changing the profile",
    hint="Wait for it to finish, and try again.",
    explanation="Another program is changing the profile. dshpm waits up to 120 seconds for its lock. "
    "Let that program finish, or stop it.",
)
NO_PROFILE = Diagnostic(
    "no-profile",
    ERROR,
    message="there is no profile '{name}' in {home}",
    hint="'dshpm profile list' shows the profiles.",
    explanation="No profile has that name. `dshpm profile list` shows them. `dshpm add` creates a new one.",
)
CANNOT_EDIT = Diagnostic(
    "cannot-edit",
    ERROR,
    message="{name}: {cause}",
    hint="{advice}",
    explanation="dshpm cannot make this edit without changing something else too, as with a YAML alias. "
    "Make the edit by hand.",
)
NEWER_FORMAT = Diagnostic(
    "newer-format",
    ERROR,
    message="a newer dshpm wrote this file, in format {version}",
    hint="Upgrade dshpm.",
    explanation="A newer dshpm wrote the file, in a format that this one cannot read. Upgrade dshpm.",
)
UNKNOWN = Diagnostic(
    "unknown",
    INFO,
    message="no DSH was found, so the newest known DSH was assumed, and version ranges were not checked",
    hint="Give --dsh PATH or --dsh-version V.",
    explanation="dshpm could not check something: DSH is not installed, a part of it could not be read, or a `!!js` "
    "expression decides. Give `--dsh` or `--dsh-version`, or start DSH in a trial with `--boot`.",
)
UNCHANGED = Diagnostic(
    "unchanged",
    INFO,
    message="{name} is already as requested",
    hint="",
    explanation="The profile is already as you asked, so there was nothing to do.",
)
MASKED = Diagnostic(
    "masked",
    WARNING,
    message="the home patch file replaces the config of row '{row}', so this edit has no effect",
    hint="Edit it there. That file applies to all profiles.",
    explanation="A later layer, a group or a setting overrides the value, so the edit has no effect. Edit it there.",
)
IN_BOX = Diagnostic(
    "in-box",
    ERROR,
    message="'{name}' is part of DSH itself",
    hint="To switch a row off, run 'dshpm disable ROW'.",
    explanation="The package or row comes with DSH, so it cannot be removed. You can `disable` its rows.",
)
NOT_A_PLUGIN = Diagnostic(
    "not-a-plugin",
    ERROR,
    message="{package} is not a DSH plugin",
    hint="Check the name.",
    explanation="The source holds no DSH plugin. Check the name, or name the folder that holds the plugin.",
)
BAD_KEY = Diagnostic(
    "bad-key",
    ERROR,
    message="{cause}",
    hint="Write a key like this: presets.0.files.0.path",
    explanation="The config key is not valid, or does not fit the shape of the config. Join its parts with dots, "
    "as in `presets.0.files.0.path`.",
)
BAD_SOURCE = Diagnostic(
    "bad-source",
    ERROR,
    message="'{text}' is not a valid source: {cause}",
    hint="Give an npm name, a git address, a folder or an archive.",
    explanation="The text is not an npm name, a git address, a folder or an archive; or two sources give the same "
    "package.",
)

USAGE = Diagnostic(
    "usage",
    ERROR,
    message="{cause}",
    hint="For the usage and an example, run '{command} --help'.",
    explanation="A command, option or argument is wrong. Add `--help` to see the usage, with an example.",
)
NEEDS_DASHES = USAGE.variant("{cause}", "If it belongs to the server's command, write -- before that command.")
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
UNRECORDED_HOST = UNKNOWN.variant(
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

FIX_THE_FILE = "Run 'dshpm doctor --fix'."

PAST_LIMIT = TOO_LARGE.variant(
    "dshpm cannot check {name}: {cause}",
    "DSH itself may still read it. To use dshpm, make the file smaller or simpler.",
)
PATCH_SYNTAX = Diagnostic(
    "patch-syntax",
    ERROR,
    message="{layer} cannot be read, so DSH will not start: {cause}",
    hint="{advice}",
    explanation="A patch file is not valid YAML. `dshpm doctor --fix` fixes items after `[]`, an unquoted "
    "`@scope/name`, a Windows path in double quotes, and tabs that can stand for only one indent. Fix anything else by hand.",
)
BAD_VALUE = Diagnostic(
    "bad-value",
    ERROR,
    message="the value is not valid YAML: {cause}",
    hint="""For plain text, put YAML's quotes inside the shell's: "'*.md'".""",
    explanation="A value on the command line is read as YAML, and this one is not valid. Put it in quotes.",
)
QUOTE_IN_PATH = BAD_VALUE.variant(
    "the path has a double quote in it, because Windows reads a backslash before the closing quote as an escape",
    "Leave out the backslash at the end of the path.",
)
SETTING_WITHOUT_VALUE = BAD_KEY.variant("--config {key} has no value", "Write --config KEY=VALUE.")
SETTING_WITH_WIDE_SIGN = BAD_KEY.variant(
    "--config {key} is followed by a full-width equals sign (＝, U+FF1D)", "Type the ASCII sign: --config KEY=VALUE."
)

HOST_FAILED = Diagnostic(
    "host-failed",
    ERROR,
    message="{program} does not run as DSH: {cause}",
    hint="Name a working DSH with --dsh PATH, or check against a version with --dsh-version V.",
    explanation="The program that dshpm took for DSH is missing or does not run. Check `--dsh` and `DSHPM_DSH`, or "
    "give `--dsh-version` to work without an installed DSH.",
)
HOST_ROW_BROKEN = Diagnostic(
    "host-row-broken",
    ERROR,
    message="{host} will not start: its own row '{subject}' imports {package}, which this build of DSH does not have",
    hint="Run 'dshpm disable {subject}', or install another build of DSH.",
    explanation="The installed DSH is incomplete: one of its own rows imports a package that it does not have, and "
    "this DSH stops when a row fails. Disable that row, or install another build.",
)

BAD_SETUP = Diagnostic(
    "bad-setup",
    ERROR,
    message="{cause}",
    hint="{advice}",
    explanation="The set-up file has a mistake on the line that is shown. Fix that line.",
)
BAD_PRESET_ID = BAD_SETUP.variant("this preset needs one valid id", "Write 'id:' with a-z, 0-9 and '-'.")
ENV_MISSING = Diagnostic(
    "env-missing",
    ERROR,
    message="the environment variable {name} is not set",
    hint="Set each missing variable, and run the command again.",
    explanation="The set-up file uses an environment variable that is not set, or is empty. Set it.",
)
LOCK_MISMATCH = Diagnostic(
    "lock-mismatch",
    ERROR,
    message="{source} is in the set-up file, but not in the lock file",
    hint="Sync without --locked, then write the lock file again: dshpm export -o FILE --lock",
    explanation="The set-up file and its lock file do not agree. Sync without `--locked`, then run "
    "`dshpm export -o FILE --lock`.",
)
NO_BASE = Diagnostic(
    "base-left-out",
    INFO,
    message="the base {path} is missing or empty, so everything counts as new",
    hint="",
    explanation="`sync --base` compares with less than the whole base file: it is missing, or some of it cannot be "
    "applied. The preview shows as new what the base lacks, and cannot show the removal of an item that is left out.",
)
