"""Rows that collide, and parts of DSH that a profile lacks."""

from dsh_pm.diagnostics.declaration import ERROR, WARNING, Diagnostic

_TWICE = "{later} inserts row '{subject}', which {first} already inserts; {outcome}"
DUPLICATE_ID = Diagnostic(
    "duplicate-id",
    ERROR,
    message=_TWICE,
    hint="Give your row another id. Disabling it does not help.",
    explanation="Two rows have the same id. An older DSH does not start; a newer one drops a row without a word. If "
    "both load the same module, `dshpm doctor --fix` makes one an override. Otherwise give one another id.",
)
DUPLICATE_ROW = DUPLICATE_ID.variant(_TWICE, "Run 'dshpm doctor --fix'.")
DUPLICATE_BY_HAND = DUPLICATE_ID.variant(
    _TWICE, "Delete one of the two by hand. A row in the home patch file serves your other profiles too."
)
DUPLICATE_ID_OF_PLUGIN = DUPLICATE_ID.variant(
    _TWICE, "Only one of the two can be on: remove or disable the other plugin, or tell the authors."
)
EMPTY_IDS = DUPLICATE_ID.variant(
    "the rows of {first} and {subject} have the same empty id; {host} silently drops the first",
    "Give each row an id of its own, or tell the authors.",
    WARNING,
)
ROW_WITHOUT_NAME = Diagnostic(
    "row-without-name",
    ERROR,
    message="row '{row}' has no name, so there is no module to load",
    hint="Add 'name: PACKAGE', or move it out of insert: if it is meant as an override.",
    explanation="An inserted row does not say which module it loads. Add `name:`, or move the item out of `insert:` "
    "if it should change another row.",
)
REPEATED_MODULE = Diagnostic(
    "repeated-module",
    WARNING,
    message="{module} runs twice, as '{first}' and '{row}', which fails if it provides a service",
    hint="Unless you want that, run 'dshpm disable {row}'.",
    explanation="One module runs under two ids. That works for some modules, and fails for one that provides a "
    "service. Disable one of the rows, unless you want both.",
)
PORT_CLASH = Diagnostic(
    "port-clash",
    WARNING,
    message="rows '{first}' and '{row}' both set the port {port}",
    hint="Change one: dshpm config set {row} port VALUE",
    explanation="Two rows set the same port, and only one program can listen on it. Change one with `dshpm config set`.",
)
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
