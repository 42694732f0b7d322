"""Rows that collide, and parts of DSH that a profile lacks."""

from dsh_pm.diagnostics.declaration import ERROR, WARNING, Diagnostic

NEEDED_ROW_OFF = Diagnostic(
    "needed-row-off",
    ERROR,
    message="row '{subject}' is off, and these rows wait for its service: {rows}",
    hint="Keep it on ('dshpm enable {subject}'), or disable those rows too.",
    explanation="One of DSH's own rows is off or absent, and other rows wait for its service. DSH then does not start, "
    "or starts without them. Enable the row, or disable the plugin that turns it off. It is only a warning if a "
    "plugin may provide the same service; `--boot` tells, and `disable --accept-risk` goes ahead.",
)
NEEDED_ROW_OFF_BY_PLUGIN = NEEDED_ROW_OFF.variant(
    "{plugin} turns off row '{subject}', and these rows wait for its service: {rows}",
    "Run 'dshpm disable {plugin}', or turn the row on again with 'dshpm enable {subject}'.",
)
NEEDED_ROW_ABSENT = NEEDED_ROW_OFF.variant(
    "no row provides the service '{subject}', and these rows wait for it: {rows}",
    "Put back the bundle or row that provides it, or disable those rows.",
)
BUNDLE_NEEDED = Diagnostic(
    "bundle-needed",
    ERROR,
    message="profile {profile} needs {subject}, which is not in dsh.profile.bundles",
    hint="Run 'dshpm doctor --fix'.",
    explanation="The profile's list of bundles lacks `@deepseek-ai/dsh-base` or the app that the profile runs, so DSH "
    "does not start, or starts with nothing to use. `dshpm doctor --fix` puts the bundle back.",
)
NO_HOST_BUNDLE = BUNDLE_NEEDED.variant(
    "dsh.profile.bundles lists none of DSH's own bundles, so only plugins will run",
    "Unless you want that, put {subject} first in the list.",
    WARNING,
)
