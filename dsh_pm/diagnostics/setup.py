"""Set-up files: export and sync."""

from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.general import NEWER_FORMAT, NOT_FOUND
from dsh_pm.diagnostics.plugins import NO_TARGET as ITEM_SKIPPED
from dsh_pm.diagnostics.presets import NO_PRESET

NO_FILE = NOT_FOUND.variant("there is no file {path}", "'dshpm export -o dshpm.yml' writes one.")
NEWER_VERSION = NEWER_FORMAT.variant(
    "the file has format version {version}, and this dshpm reads version {known}", NEWER_FORMAT.hint
)
OLDER_VERSION = NEWER_FORMAT.variant(NEWER_VERSION.message, "Write 'version: {known}'.")
BAD_SETUP = Diagnostic(
    "bad-setup",
    ERROR,
    message="{cause}",
    hint="{advice}",
    explanation="The set-up file has a mistake on the line that is shown. Fix that line.",
)
UNREADABLE = BAD_SETUP.variant("{name} cannot be read: {cause}", "{advice}")
BAD_ENCODING = BAD_SETUP.variant("{name} is not UTF-8 or UTF-16; it may be GBK", "Save it as UTF-8.")
NOT_A_SETUP = BAD_SETUP.variant(
    "the file is not a list of sources, or a mapping with 'plugins'", "'dshpm export' shows what one looks like."
)
UNKNOWN_KEY = BAD_SETUP.variant("'{key}' is not a valid key here", "{suggestion}The keys are: {keys}.")
WRONG_TYPE = BAD_SETUP.variant("'{key}' must be {kind}", "Write {kind}.")
NOT_TEXT = BAD_SETUP.variant("'{key}' must be text", "Put it in quotes.")
NO_SOURCE = BAD_SETUP.variant("this item names no source", "Write '- SOURCE' or '- source: SOURCE'.")
NO_TARGET = BAD_SETUP.variant("this item has no id and no insert", "{suggestion}Give it one of the two.")
BAD_FILE_NAME = BAD_SETUP.variant(
    "'{key}' must be a path inside the preset", "Correct it: write a relative path with / and with no '..'."
)
BAD_PRESET_ID = BAD_SETUP.variant("this preset needs one valid id", "Write 'id:' with a-z, 0-9 and '-'.")
EMPTY_PRESET = BAD_SETUP.variant("nothing provides the preset '{id}'", "Give it a source or rows.")
NO_SUCH_PRESET = NO_PRESET.variant("{source} has no preset '{id}'", "Check the id.")
NO_SUCH_SERVER = BAD_SETUP.variant("there is no server '{name}' under 'mcp'", "Add it there, or delete this item.")
BAD_CONFIG_KEY = BAD_SETUP.variant("{cause}", "Write a key like this: presets.0.files.0.path")
ESCAPED_PATH = BAD_SETUP.variant(
    "in double quotes, the backslashes of this path turn into other characters", "Use single quotes."
)
NOT_A_NUMBER = BAD_SETUP.variant("the environment variable {name} is not a number", "Fix it, or remove '|number'.")
NAMED_TWICE = BAD_SETUP.variant("{name} is named twice", "Keep this item or the one at line {line}.")
ENV_MISSING = Diagnostic(
    "env-missing",
    ERROR,
    message="the environment variable {name} is not set",
    hint="Set it.",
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
LOCK_UNUSABLE = LOCK_MISMATCH.variant("{path} cannot be used: {cause}", LOCK_MISMATCH.hint)
LOCK_FOLDER = LOCK_MISMATCH.variant("{source} is a folder, and a folder cannot be locked", LOCK_MISMATCH.hint)
LOCK_EXTRA = LOCK_MISMATCH.variant("{name} in the lock file matches nothing in the set-up file", LOCK_MISMATCH.hint)
LOCK_OTHER_ARCHIVE = LOCK_MISMATCH.variant(
    "{source} now holds {package}, and is not the archive that was locked", LOCK_MISMATCH.hint
)
LOCK_OTHER_COMMIT = LOCK_MISMATCH.variant(
    "{source} is in the set-up file, but the lock file has another commit", LOCK_MISMATCH.hint
)
NO_LOCK = LOCK_MISMATCH.variant("profile {name} has no pnpm-lock.yaml", "Add or sync a plugin first.")
SECRETS = Diagnostic(
    "secrets",
    INFO,
    message="secrets are left out; 'dshpm sync' reads them from {names}",
    hint="",
    explanation="The export names environment variables in place of secrets. Set them before you run `sync`.",
)
NOT_PORTABLE = Diagnostic(
    "not-portable",
    WARNING,
    message="{name} comes from {path}, a path on this machine",
    hint="On another machine, you must set this up in another way.",
    explanation="The export depends on something that only this machine has. Publish or copy what is named.",
)
HOME_PATCH = NOT_PORTABLE.variant("the home patch file applies to all profiles, and is not exported", NOT_PORTABLE.hint)
NO_KNOWN_SOURCE = NOT_PORTABLE.variant(
    "{name} has no source that dshpm can install from, and is left out", NOT_PORTABLE.hint
)
BINARY_FILE = NOT_PORTABLE.variant("{name} of preset '{id}' is not a text file, and is left out", NOT_PORTABLE.hint)
LOCAL_MODULE = NOT_PORTABLE.variant("a row loads the file {path}, which is not exported", NOT_PORTABLE.hint)
PATCHED = NOT_PORTABLE.variant(
    "pnpm patches {name} (patchedDependencies), and the patch is not exported",
    "On another machine, copy the patch and its entry in pnpm-workspace.yaml. Without them the package is not patched.",
)
ITEM_LEFT_OUT = ITEM_SKIPPED.variant("DSH skips this item, so it is not exported", "'dshpm doctor' says why.")
WOULD_OVERWRITE = Diagnostic(
    "would-overwrite",
    ERROR,
    message="{path} names what profile {profile} does not have, and the export would drop it: {names}",
    hint="To apply the file to this profile, run 'dshpm sync {path}'. To overwrite the file, add --force.",
    explanation="`export -o` would replace a file and lose what it holds. To apply that file, use `sync`. "
    "To replace it, add `--force`.",
)
OTHER_FILE = WOULD_OVERWRITE.variant(
    "{path} exists, and is not a set-up file that dshpm can read", "Give another name, or add --force to overwrite it."
)
NO_BASE = Diagnostic(
    "base-left-out",
    INFO,
    message="the base {path} is missing or empty, so everything counts as new",
    hint="",
    explanation="`sync --base` compares with less than the whole base file: it is missing, or some of it cannot be "
    "applied. The preview shows as new what the base lacks, and cannot show the removal of an item that is left out.",
)
BASE_UNUSABLE = NO_BASE.variant("the base {path} cannot be applied, so everything counts as new: {cause}")
BASE_OF_OTHER_PROFILE = NO_BASE.variant("the base {path} is for another profile, so everything counts as new")
BASE_ITEM_LEFT_OUT = NO_BASE.variant("the item at {place} cannot be applied, and is left out of the base: {cause}")
STAND_INS = ENV_MISSING.variant(
    "these variables are not set, and a long number stands in for each: {names}",
    "If a check needs another kind of value, set the variable to an example.",
    INFO,
)
