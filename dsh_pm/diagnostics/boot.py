"""Trial boots."""

from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.host import HOST_FAILED

BOOT = Diagnostic(
    "boot",
    INFO,
    message="{host} started with the result, in a trial on a copy",
    hint="",
    explanation="DSH started in a trial boot, and every row that should run did. There is nothing to do.",
)
BOOT_FAILED = Diagnostic(
    "boot-failed",
    ERROR,
    message="in a trial, {plugin} breaks the start: {cause}",
    hint="{advice}",
    explanation="In a trial on a copy, or in the real start that `rescue` makes, DSH died or hung, or a row did not run. Fix the config or `disable` the plugin that "
    "is named, or run `dshpm rescue`.",
)
PLUGINS_CLASH = BOOT_FAILED.variant("in a trial, {plugin} breaks the start together with {others}: {cause}", "{advice}")
PLUGIN_FAILS = BOOT_FAILED.variant("in a trial, {plugin} causes a fault at the start: {cause}", "{advice}")
HOST_DIES = BOOT_FAILED.variant("in a trial, {host} does not start: {cause}", "{advice}")
ROW_FAILS = BOOT_FAILED.variant("in a trial, {host} does not start cleanly: {cause}", "{advice}")
FAILS_WITHOUT_PLUGINS = BOOT_FAILED.variant(
    "in a trial, the start fails even with every plugin off: {cause}",
    "'dshpm doctor' may find the cause in a file, and 'dshpm rescue' makes DSH start again.",
)
FAILED_BEFORE = BOOT_FAILED.variant("as before this change, {fault}", "{advice}", WARNING)
TRIAL_UNKNOWN = Diagnostic(
    "trial-unknown",
    ERROR,
    message="the trial could not tell, because {reason}. It saw: {cause}",
    hint="To start your real home, run 'dshpm rescue'. It changes nothing if that works.",
    explanation="A trial runs on a copy, which lacks your credentials, your conversations and your other files. The "
    "copy or this machine may have caused the fault, so it proves nothing about any plugin. A change with `--boot` "
    "is then not made. `dshpm rescue` starts your real home, and changes nothing if that works.",
)
NO_CHANGE_WITHOUT_PROOF = TRIAL_UNKNOWN.variant(
    "--boot makes a change only if the trial shows that it starts", "To make it anyway, leave out --boot."
)
NOT_FULLY_TRIED = TRIAL_UNKNOWN.variant(
    "the change could not be tried in full, because of a fault that was there before it: {fault}", "{advice}"
)
LEFT_OUT = TRIAL_UNKNOWN.variant("the result was tried without {name}: {why}", TRIAL_UNKNOWN.hint, WARNING)
CLEAN_PROFILE_SLOW = TRIAL_UNKNOWN.variant(
    "the trial could not tell, because even a clean profile was too slow: {cause}",
    "Try again when this machine is less busy, or give DSH more seconds with DSHPM_BOOT_TIMEOUT.",
)
CANNOT_BOOT = Diagnostic(
    "cannot-boot",
    ERROR,
    message="a trial boot needs an installed DSH",
    hint="Name one with --dsh PATH.",
    explanation="No trial boot is possible here, most often because no DSH is installed. Name one with `--dsh PATH`.",
)
OTHER_HOSTS_BUNDLE = CANNOT_BOOT.variant(
    "the profile lists {bundle}, which is not a part of {host}", "Name the DSH that runs this profile with --dsh PATH."
)
ROW_NEEDS_ID = CANNOT_BOOT.variant(
    "a trial boot cannot control the row of {module}, because the row has no id", "Give the row an id."
)
ONLY_THE_APP_STARTS = CANNOT_BOOT.variant(
    "only the Desktop app can start the profile 'desktop'", "Open the app to see whether it starts."
)
UNSAFE_NAME = CANNOT_BOOT.variant(
    "the name '{name}' cannot be passed safely to dsh.cmd", "Start DSH yourself to see whether it starts."
)
CLEAN_PROFILE_FAILS = HOST_FAILED.variant(
    "the fault is in DSH itself: {host} does not start even with a clean profile: {cause}",
    "Reinstall DSH, or check the Node.js version that it needs.",
)
HOST_ROW_FAILS = HOST_FAILED.variant(
    "the fault is in DSH itself: {host} does not start even with a clean profile: row '{subject}': {cause}",
    "It starts without that row: dshpm disable {subject}",
)
