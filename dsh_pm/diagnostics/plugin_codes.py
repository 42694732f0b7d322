"""Codes about plugins, their rows and their code, and about whole profiles."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic

BAD_PROFILE = Diagnostic(
    "bad-profile",
    ERROR,
    message="'{name}' is not a valid profile name",
    hint="Give a plain name, such as web.",
    explanation="A profile's name is the name of its folder. It cannot be a path, and cannot differ from another "
    "profile's name only in case, since Windows and macOS would use one folder for both.",
)
UNKNOWN_NAME = Diagnostic(
    "unknown-name",
    ERROR,
    message="profile {profile} has no plugin or row '{name}'",
    hint="{suggestion}'dshpm list' shows what is installed.",
    explanation="No plugin or row has that name. Names are case-sensitive. `dshpm list` shows them.",
)

NO_TARGET = Diagnostic(
    "item-skipped",
    WARNING,
    message="DSH skips an item of {layer}: there is no row '{subject}' to override",
    hint="{suggestion}Fix its id, or delete it.",
    explanation="DSH ignores an item of a patch file: no row has its id, its `name` is not the row's, it inserts into "
    "a row that is not a group, or it has no `id`. Fix the item, or delete it.",
)

PACKAGE_MISSING = Diagnostic(
    "package-missing",
    WARNING,
    message="the dependency {plugin} is not installed",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A dependency in `package.json` is not in `node_modules`. `dshpm doctor --fix` installs it.",
)
INCOMPATIBLE = Diagnostic(
    "incompatible",
    ERROR,
    message="{package} requires {field} '{wanted}', which excludes {host}; that DSH will not load it",
    hint="Use a version that supports this DSH, or add {plugin} with --accept-risk.",
    explanation="The plugin's version range excludes this DSH. Use another version of either, or add the plugin with "
    "`--accept-risk`. It is only a warning on a DSH that does not check ranges.",
)
HOST_COPY = Diagnostic(
    "host-copy",
    ERROR,
    message="{chain} brings a second copy of DSH's own {subject}, {effect}",
    hint="Its author must make that a peer dependency.",
    explanation="The profile has a second copy of one of DSH's own packages. It is an error if DSH itself loads that "
    "package, and a warning otherwise. `dshpm add` installs a plugin without such copies, and says so. "
    "`dshpm add NAME --force` takes them out of a plugin that was installed in another way.",
)
RISK_ACCEPTED = Diagnostic(
    "risk-accepted",
    INFO,
    message="{package} excludes {host}, and is allowed at your own risk",
    hint="",
    explanation="You accepted the risk, so dshpm recorded an exemption for this version of the plugin on this "
    "version of DSH.",
)

HELD_BACK = Diagnostic(
    "held-back",
    INFO,
    message="{name}: {reason}",
    hint="",
    explanation="A newer version was not installed, or dshpm could not look for one. The message says why. "
    "Try `dshpm update --latest`, or upgrade DSH.",
)

NOT_INSTALLED = general.UNCHANGED.variant("{name} is not installed", "{suggestion}")
NOT_FIXED = Diagnostic(
    "not-mended",
    WARNING,
    message="left as it is: {cause}",
    hint="{next_step}",
    explanation="`dshpm doctor --fix` has no safe fix for this problem. Follow the hint.",
)

TRY_OTHER_RELEASE = "Use another release of it, such as the one on npm, or tell its author."
BUNDLE_INVALID = Diagnostic(
    "bundle-invalid",
    ERROR,
    message="DSH cannot read the package.json of {plugin}, {outcome}: {cause}",
    hint=TRY_OTHER_RELEASE,
    explanation="This DSH cannot use a bundle's `package.json` or patch file. Use another release of the bundle.",
)

INSERTED_TWICE = "{later} inserts row '{subject}', which {first} already inserts; {outcome}"
DUPLICATE_ID = Diagnostic(
    "duplicate-id",
    ERROR,
    message=INSERTED_TWICE,
    hint="Give your row another id. Disabling it does not help.",
    explanation="Two rows have the same id. An older DSH does not start; a newer one drops a row without a word. If "
    "both load the same module, `dshpm doctor --fix` makes one an override. Otherwise give one another id.",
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
    message="with row '{subject}' off, these rows wait for its service: {rows}",
    hint="Keep it on ('dshpm enable {subject}'), or disable those rows too.",
    explanation="One of DSH's own rows is off or absent, and other rows wait for its service. DSH then does not start, "
    "or starts without them. Enable the row, or disable the plugin that turns it off. It is only a warning if a "
    "plugin may provide the same service; `--boot` tells, and `disable --accept-risk` goes ahead.",
)

MODULE_MISSING = Diagnostic(
    "module-missing",
    ERROR,
    message="{importer} imports '{module}', which is not one of its dependencies and does not come with {host}",
    hint="It may be made for another DSH. Use another version of it, or tell its author.",
    explanation="DSH cannot find a row's module, or something that the module imports when it loads. "
    "Install or build it, use a version of the plugin that is made for this DSH, or remove the row.",
)
MANIFEST_UNREADABLE = MODULE_MISSING.variant("the package.json of {name} cannot be read: {cause}", "Reinstall it.")

EXPORT_MISSING = Diagnostic(
    "export-missing",
    ERROR,
    message="{importer} imports '{name}' from '{module}', which does not export it",
    hint="Use another version of the plugin, or tell its author.",
    explanation="A plugin imports a name that the module does not export, so Node does not load the plugin. "
    "Most often it was made for another DSH. Run `dshpm update`, or use a DSH that has the name.",
)

SYNTAX_ERROR = Diagnostic(
    "syntax-error",
    ERROR,
    message="{importer} has a syntax error in {file}",
    hint="Fix that line, use another version of the plugin, or tell its author.",
    explanation="A file that the plugin loads does not parse. Fix it, or use another version. It is only a warning "
    "when dshpm's own parser rejects the file and there is no `node` on PATH to confirm that.",
)

MODULE_FORMAT = Diagnostic(
    "module-format",
    ERROR,
    message="{importer} uses '{name}' in {file}, which is an ES module and does not have it",
    hint='A CommonJS file needs the extension .cjs, or a package.json without "type": "module". Tell its author.',
    explanation="A file is not written in the format that its extension or its package.json declares, or Node cannot "
    "load that kind of file. The plugin's author must fix it, or publish the built files.",
)

ENTRY_NOT_A_PLUGIN = general.NOT_A_PLUGIN.variant(
    "{importer} exports no function 'apply' and no default export, so it is not a plugin",
    "Check the row's name, or tell the plugin's author.",
)

SERVICE_MISSING = Diagnostic(
    "service-missing",
    ERROR,
    message="it waits for the service '{service}', which nothing in this profile provides",
    hint="Add the plugin that provides it, or use a version that is made for {host}.",
    explanation="A plugin waits for a service (`inject`) that no row that is on provides, so it never starts. Add or "
    "enable the provider. It is only a warning when another plugin may compute the name; `--boot` then shows it.",
)
PROVIDER_UNKNOWN = SERVICE_MISSING.variant(
    "it waits for the service '{service}', and only a start can show whether '{provider}' provides it",
    "Run 'dshpm doctor --boot', or add --boot to the command.",
    WARNING,
)
SERVICE_CLASH = Diagnostic(
    "service-clash",
    ERROR,
    message="row '{subject}' provides the service '{service}', which row '{other}' already provides",
    hint="Only one of them can be on. Run 'dshpm disable {other}', or disable this one.",
    explanation="Two rows provide the same service, and DSH fails to start the second one. Disable one of them. "
    "It is only a warning when one of them provides the service under a condition.",
)

CLIENT_INVALID = Diagnostic(
    "client-invalid",
    ERROR,
    message='{package} declares dsh.client, but its "exports" give no file for "./client"',
    hint="Use another version of it, or tell its author.",
    explanation="A plugin's browser part (`dsh.client`) is declared wrongly, was not built, or was not built for "
    "DSH's page. DSH then does not start, or its page does not load. Build it, or use a published release.",
)
CLIENT_MODULE_MISSING = Diagnostic(
    "client-module-missing",
    ERROR,
    message="the browser part of {package} requires '{module}', which the page of {host} does not have",
    hint=MODULE_MISSING.hint,
    explanation="A plugin's browser part requires a module that is not in DSH's page. DSH starts, but its page "
    "shows only an error. Use a version that is made for this DSH, or enable the plugin that brings the module.",
)
CLIENT_SERVICE_MISSING = Diagnostic(
    "client-service-missing",
    ERROR,
    message="the browser part of {package} waits for the service '{service}', which the page of {host} does not have",
    hint=SERVICE_MISSING.hint,
    explanation="A browser part waits for a service (`inject`) that nothing in DSH's page provides. DSH starts, but "
    'its page shows only "Failed to load plugins". Use a version that is made for this DSH, or enable the provider. '
    "It is only a warning when another browser part may provide the service.",
)

CODES = frozenset(
    diagnostic.code
    for diagnostic in (
        MODULE_MISSING, EXPORT_MISSING, SYNTAX_ERROR, MODULE_FORMAT, ENTRY_NOT_A_PLUGIN,
        SERVICE_MISSING, SERVICE_CLASH, CLIENT_INVALID, CLIENT_MODULE_MISSING, CLIENT_SERVICE_MISSING,
    )
)  # fmt: skip
"""What reading a plugin's code can find, and --accept-risk overrides."""

DEPRECATED = Diagnostic(
    "deprecated",
    WARNING,
    message="{package} is deprecated: {reason}",
    hint="'dshpm info {plugin}' lists its other versions.",
    explanation="The author has marked this version as one that should not be used. dshpm takes such a version only "
    "if you name it exactly, or if `add` finds no other that fits.",
)

PROFILE_EXISTS = Diagnostic(
    "profile-exists",
    ERROR,
    message="there is already a profile '{name}', in {folder}",
    hint="Choose another name, or first run 'dshpm profile remove {name}'.",
    explanation="`profile copy` and `undo` never write over a profile, or over other files in its folder. Choose "
    "another name, or remove that profile first.",
)
DESKTOP_PROFILE = BAD_PROFILE.variant(
    "the desktop profile belongs to the Desktop app, so dshpm does not create or remove it",
    "You can change its plugins with '-p desktop', or copy it to another name.",
)
FAILED_PROFILES = Diagnostic(
    "profiles-failed",
    ERROR,
    message="{count} of {total} profiles failed: {names}",
    hint="To see one alone, run the command with '-p NAME' instead of --all.",
    explanation="With `--all`, a failure in one profile does not stop the others. This names the profiles that "
    "failed. Their own findings give the causes.",
)


def stopper(check: str, explanation: str) -> Diagnostic:
    """Declare the code of an audit check that stops an install. The check's evidence gives the words."""
    return Diagnostic(f"audit-{check}", ERROR, message="{text}", hint="{advice}", explanation=explanation)
