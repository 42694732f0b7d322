"""Trial boots."""

from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.host import HOST_FAILED

BOOT = Diagnostic(
    "boot",
    INFO,
    message="{host} started with the result",
    hint="",
    explanation="DSH started in a trial boot, and every row that should run did. There is nothing to do.",
)
BOOT_FAILED = Diagnostic(
    "boot-failed",
    ERROR,
    message="{plugin} breaks the start: {cause}",
    hint="{advice}",
    explanation="In a trial boot DSH died or hung, or a row did not run. Fix the config or `disable` the plugin that "
    "is named, or run `dshpm rescue`.",
)
PLUGINS_CLASH = BOOT_FAILED.variant("{plugin} breaks the start together with {others}: {cause}", "{advice}")
PLUGIN_FAILS = BOOT_FAILED.variant("{plugin} causes a fault at the start: {cause}", "{advice}")
HOST_DIES = BOOT_FAILED.variant("{host} does not start: {cause}", "{advice}")
ROW_FAILS = BOOT_FAILED.variant("{host} does not start cleanly: {cause}", "{advice}")
FAILS_WITHOUT_PLUGINS = BOOT_FAILED.variant(
    "the start fails even with every plugin off: {cause}",
    "'dshpm doctor' may find the cause in a file, and 'dshpm rescue' makes DSH start again.",
)
FAILED_BEFORE = BOOT_FAILED.variant("as before this change, {fault}", "{advice}", WARNING)
NOT_FULLY_TRIED = BOOT_FAILED.variant(
    "the change could not be tried in full, because of a fault that was there before it: {fault}", "{advice}", WARNING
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
CLEAN_PROFILE_FAILS = HOST_FAILED.variant(
    "the fault is in DSH itself: {host} does not start even with a clean profile: {cause}",
    "Reinstall DSH, or check the Node.js version that it needs.",
)
HOST_ROW_FAILS = HOST_FAILED.variant(
    "the fault is in DSH itself: {host} does not start even with a clean profile: row '{subject}': {cause}",
    "It starts without that row: dshpm disable {subject}",
)
