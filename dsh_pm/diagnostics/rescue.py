"""rescue."""

from dsh_pm.diagnostics import boot
from dsh_pm.diagnostics.declaration import INFO, WARNING, Diagnostic

PLUGIN_OFF = Diagnostic(
    "switched-off",
    WARNING,
    message="{plugin} is now off: {cause}",
    hint="{advice}",
    explanation="`rescue` or `migrate` switched a plugin or a row off, because it stops DSH or does not load. It stays "
    "installed, with its config. Once the cause is fixed, `dshpm enable NAME --boot` tries it and switches it on.",
)
ROW_OFF = PLUGIN_OFF.variant("row '{subject}' is now off: {cause}", "To get it back once that is fixed: '{command}'.")
ROW_WITHOUT_ID_OFF = PLUGIN_OFF.variant(
    ROW_OFF.message, "To get it back once that is fixed, delete 'disabled: true' from the row."
)
OFF_ELSEWHERE = PLUGIN_OFF.variant(
    "row '{subject}' is in the home patch file, so it is now off in these profiles too: {profiles}",
    "To keep it there, move the row into the patch file of each profile that needs it.",
)
NOT_INSTALLED = PLUGIN_OFF.variant(
    "{plugin} is now off: it was listed as a bundle, but is not installed or is not a plugin",
    "To get it back, install it: '{command}'.",
)
ROW_LOST = PLUGIN_OFF.variant(
    "{plugin} is now off: its row was in a part of the patch file that could not be saved",
    "To get it back: '{command}'. Its config is in the original file.",
)
BUNDLE_UNLISTED = PLUGIN_OFF.variant(
    "{plugin} is no longer listed as a bundle, and the home patch file still loads it: {cause}",
    "To list it again, delete its row from the home patch file, and run 'dshpm enable {plugin}'.",
)

CONFIG_OUT = Diagnostic(
    "taken-out",
    WARNING,
    message="your config for row '{subject}' is taken out: {cause}",
    hint="To set a valid value: '{command}'. The original file is kept as {kept}",
    explanation="`rescue` or `migrate` took a value, an override or a row out of a patch file, since DSH fails on it. "
    "The rest of the file is as it was, and the original is kept beside it, with a name that ends in `.before-rescue`.",
)
KEYS_RESET = CONFIG_OUT.variant("row '{subject}' is back to its default for {keys}: {cause}", CONFIG_OUT.hint)
FIELD_OUT = CONFIG_OUT.variant(
    "your '{field}' for row '{subject}' is taken out: {cause}", "The original file is kept as {kept}"
)
ITEM_OUT = CONFIG_OUT.variant("your entry for row '{subject}' is taken out: {cause}", FIELD_OUT.hint)
COPY_OUT = CONFIG_OUT.variant(
    "the profile's own copy of {subject} is taken out, and plugins now get the one in DSH: {cause}",
    "'dshpm undo' puts it back.",
)

FILE_REPLACED = Diagnostic(
    "file-replaced",
    WARNING,
    message="{name} is replaced by what could be saved of it: {cause}",
    hint="Copy back what you miss from the original, which is kept as {kept}",
    explanation="`rescue` could not repair a file. The new one holds the parts that DSH can read, or the last good "
    "copy from the history, or nothing. The original is kept beside it, with a name that ends in `.before-rescue`.",
)
MADE_PRIVATE = FILE_REPLACED.variant("{name} is now readable only by you, as DSH requires", "", INFO)

ROW_RENAMED = Diagnostic(
    "row-renamed",
    INFO,
    message="your row '{subject}' is now called '{new}': {cause}",
    hint="",
    explanation="Your row had the same id as another row, so it got a free one. It keeps its config.",
)

SET_ASIDE = FILE_REPLACED.variant(
    "{name} is moved into dshpm's history, because DSH cannot read it: {cause}", "'dshpm undo' brings it back."
)

STILL_FAILS = boot.BOOT_FAILED.variant("{host} does not start: {cause}", "{advice}")
FAULT_STAYS = boot.BOOT_FAILED.variant(
    "DSH came up with a fault that no plugin or override explains: {cause}",
    "'dshpm doctor' may say more.",
    WARNING,
)
START_UNKNOWN = boot.TRIAL_UNKNOWN.variant(
    "the real start could not tell, because {reason}. It saw: {cause}",
    "Remove that cause and run 'dshpm rescue' again, or start DSH yourself.",
)
ONLY_READ = boot.CANNOT_BOOT.variant("only the files were checked, because {cause}", "{advice}")
ONLY_TRIED = boot.CANNOT_BOOT.variant("DSH was tried only on a copy, because {cause}", "{advice}")
ERRORS_BY_READING = boot.BOOT_FAILED.variant(
    "the start did not show a fault that reading the files finds: {cause}", "'dshpm doctor' lists all of them.", WARNING
)
PORT_IN_USE = Diagnostic(
    "port-in-use",
    WARNING,
    message="{program} (process {pid}) is listening on port {port}, which DSH needs",
    hint="If that is a DSH, stop it before you start another. If not, stop it or give DSH another port.",
    explanation="dshpm starts DSH on a free port, but you cannot start it while another program holds its port. "
    "Stop that program, or choose another port with `dshpm config set webserver port NUMBER`.",
)
FAULTS_RETURN = Diagnostic(
    "faults-return",
    WARNING,
    message="this undoes a rescue, so the faults that it fixed return, and DSH may not start",
    hint="'dshpm rescue' fixes them again.",
    explanation="`undo` puts back the profile as it was before `rescue`, with the faults that kept DSH from starting.",
)
