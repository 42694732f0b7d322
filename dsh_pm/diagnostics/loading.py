"""Plugin code that will not load."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.declaration import ERROR, WARNING, Diagnostic

MODULE_MISSING = Diagnostic(
    "module-missing",
    ERROR,
    message="{importer} imports '{module}', which is not one of its dependencies and does not come with {host}",
    hint="It may be made for another DSH. Use another version of it, or tell its author.",
    explanation="DSH cannot find a row's module, or something that the module imports when it loads. "
    "Install or build it, use a version of the plugin that is made for this DSH, or remove the row.",
)
ROW_FILE_MISSING = MODULE_MISSING.variant("there is no file {module}", "This DSH looks for it from {folder}.")
ROW_PACKAGE_MISSING = MODULE_MISSING.variant(
    "{name} is not installed and does not come with {host}", "Run 'dshpm add {name}', or remove the row."
)
ROW_DEPENDENCY_MISSING = ROW_PACKAGE_MISSING.variant(ROW_PACKAGE_MISSING.message, "Run 'dshpm doctor --fix'.")
ROW_PACKAGE_OUT_OF_REACH = MODULE_MISSING.variant(
    "{name} is installed only for {bundle}, and {host} looks for it from the profile", "Run 'dshpm add {name}'."
)
ROW_IS_ADDRESS = MODULE_MISSING.variant(
    "{module} is neither the name of a package nor a path", "Install it with 'dshpm add', and use its package name."
)
ROW_BUILT_IN_UNKNOWN = MODULE_MISSING.variant(
    "{module} is neither cordis:group nor cordis:include", "Check the name, or run 'dshpm doctor --boot'.", WARNING
)
MANIFEST_UNREADABLE = MODULE_MISSING.variant("the package.json of {name} cannot be read: {cause}", "Reinstall it.")
NOT_EXPORTED = MODULE_MISSING.variant(
    "{package} does not export '{subpath}'", "Fix the name, or use a version that exports it."
)
NOT_EXPORTED_BY_HOST = MODULE_MISSING.variant("{name} in {host} does not export '{subpath}'", MODULE_MISSING.hint)
NOT_MAPPED = MODULE_MISSING.variant(
    "{importer} imports '{module}', which the \"imports\" of its package.json do not define", "Tell its author."
)
NO_SUCH_BUILT_IN = MODULE_MISSING.variant(
    "{importer} imports '{module}', which Node does not have", "It may be made for another runtime. Tell its author."
)
PACKAGE_FILE_MISSING = MODULE_MISSING.variant("{package} has no file {file}", "{advice}")
FILE_MISSING = MODULE_MISSING.variant("{importer} imports '{module}', which does not exist", "{advice}")
EXTENSION_MISSING = MODULE_MISSING.variant(
    "{importer} imports '{module}', but an ES module must give the full file name, '{full}'",
    "Fix the import, or tell the plugin's author.",
)
LINK_LACKS_PACKAGE = MODULE_MISSING.variant(
    "{importer} imports '{module}', which its linked folder lacks",
    "Run 'pnpm install' in {folder}, or add it as file: instead.",
)
LINK_LACKS_DEPENDENCY = MODULE_MISSING.variant(LINK_LACKS_PACKAGE.message, "Run 'pnpm add {name}' in {folder}")
LINK_LACKS_PEER = MODULE_MISSING.variant(
    LINK_LACKS_PACKAGE.message,
    "DSH lends its own copy to a plugin that asks for it. List {name} under peerDependencies in its package.json.",
)
LINK_LACKS_HOST = MODULE_MISSING.variant(
    LINK_LACKS_PACKAGE.message, "This DSH lends no package to a linked folder. Install a copy: dshpm add file:{folder}"
)
OUTSIDE_PROFILE = MODULE_MISSING.variant(
    "{importer} imports '{module}', which Node cannot find from outside the profile's folder",
    "Move the file into {folder}, or install the package next to it.",
)

EXPORT_MISSING = Diagnostic(
    "export-missing",
    ERROR,
    message="{importer} imports '{name}' from '{module}', which does not export it",
    hint="Use another version of the plugin, or tell its author.",
    explanation="A plugin imports a name that the module does not export, so Node does not load the plugin. "
    "Most often it was made for another DSH. Run `dshpm update`, or use a DSH that has the name.",
)
HOST_EXPORT_MISSING = EXPORT_MISSING.variant(
    "{importer} imports '{name}' from '{module}', which does not export it in {host}", MODULE_MISSING.hint
)
COMMONJS_EXPORT_MISSING = EXPORT_MISSING.variant(
    "{importer} imports '{name}' from '{module}', a CommonJS module in which Node does not find that name",
    "The plugin must import the default export instead. Tell its author.",
)
EXPORT_AMBIGUOUS = EXPORT_MISSING.variant(
    "{importer} imports '{name}' from '{module}', which has it from two 'export *' lines", EXPORT_MISSING.hint
)

SYNTAX_ERROR = Diagnostic(
    "syntax-error",
    ERROR,
    message="{importer} has a syntax error in {file}",
    hint="Fix that line, use another version of the plugin, or tell its author.",
    explanation="A file that the plugin loads does not parse. Fix it, or use another version. It is only a warning "
    "when dshpm's own parser rejects the file and there is no `node` on PATH to confirm that.",
)
CONFIRMED_SYNTAX_ERROR = SYNTAX_ERROR.variant("{importer} has a syntax error in {file}: {cause}", SYNTAX_ERROR.hint)
POSSIBLE_SYNTAX_ERROR = SYNTAX_ERROR.variant(
    "{importer} seems to have a syntax error in {file}", "Add --boot to try it in DSH.", WARNING
)

MODULE_FORMAT = Diagnostic(
    "module-format",
    ERROR,
    message="{importer} uses '{name}' in {file}, which is an ES module and does not have it",
    hint='A CommonJS file needs the extension .cjs, or a package.json without "type": "module". Tell its author.',
    explanation="A file is not written in the format that its extension or its package.json declares, or Node cannot "
    "load that kind of file. The plugin's author must fix it, or publish the built files.",
)
MODULE_IN_COMMONJS = MODULE_FORMAT.variant(
    "{importer} uses ES module syntax in {file}, which is declared as CommonJS",
    'An ES module needs the extension .mjs, or "type": "module" in package.json. Tell its author.',
)
UNKNOWN_EXTENSION = MODULE_FORMAT.variant(
    "{importer} loads {file}, and Node cannot import that kind of file", "Use a built release, or tell its author."
)
TYPESCRIPT_INSTALLED = MODULE_FORMAT.variant(
    "{importer} loads {file}, and Node does not run TypeScript from node_modules", UNKNOWN_EXTENSION.hint
)
JSON_WITHOUT_TYPE = MODULE_FORMAT.variant(
    "{importer} imports {file} without \"with {{ type: 'json' }}\"", "Fix the import, or tell the plugin's author."
)

ENTRY_NOT_A_PLUGIN = general.NOT_A_PLUGIN.variant(
    "{importer} exports no function 'apply' and no default export, so it is not a plugin",
    "Check the row's name, or tell the plugin's author.",
)
DEFAULT_NOT_A_PLUGIN = general.NOT_A_PLUGIN.variant(
    "the default export of {importer} is not a function and has no function 'apply', so it is not a plugin",
    ENTRY_NOT_A_PLUGIN.hint,
)

CONFIG_NOT_A_SCHEMA = general.NOT_A_PLUGIN.variant(
    "the 'Config' of {importer} is plain data, and DSH needs a schema there",
    "It must be made with @deepseek-ai/schemastery. Tell the plugin's author.",
)
INJECT_NOT_A_LIST = general.NOT_A_PLUGIN.variant(
    "the 'inject' of {importer} is not a list of services", "Write it as ['name'], or tell the plugin's author."
)

SERVICE_MISSING = Diagnostic(
    "service-missing",
    ERROR,
    message="it waits for the service '{service}', which nothing in this profile provides",
    hint="Add the plugin that provides it, or use a version that is made for {host}.",
    explanation="A plugin waits for a service (`inject`) that no row that is on provides, so it never starts. Add or "
    "enable the provider. It is only a warning when another plugin may compute the name; `--boot` then shows it.",
)
PROVIDER_OFF = SERVICE_MISSING.variant(
    "it waits for the service '{service}', and its provider '{provider}' is off",
    "Run 'dshpm enable {provider}', or disable this row too.",
)
PROVIDER_ABSENT = SERVICE_MISSING.variant(
    "it waits for the service '{service}', and no row in this profile loads its provider, {provider}",
    "Use a profile that has it, such as web, or add a row for it.",
)
PROVIDER_WAITS = SERVICE_MISSING.variant(
    "it waits for the service '{service}', whose provider '{provider}' never starts either",
    "Fix the provider first. Two plugins cannot wait for each other.",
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
POSSIBLE_SERVICE_CLASH = SERVICE_CLASH.variant(
    "rows '{subject}' and '{other}' may both provide the service '{service}'", PROVIDER_UNKNOWN.hint, WARNING
)

CLIENT_INVALID = Diagnostic(
    "client-invalid",
    ERROR,
    message='{package} declares dsh.client, but its "exports" give no file for "./client"',
    hint="Use another version of it, or tell its author.",
    explanation="A plugin's browser part (`dsh.client`) is declared wrongly, was not built, or was not built for "
    "DSH's page. DSH then does not start, or its page does not load. Build it, or use a published release.",
)
CLIENT_FIELD = CLIENT_INVALID.variant("{field} in the package.json of {package} is not valid", CLIENT_INVALID.hint)
CLIENT_NOT_BUILT = CLIENT_INVALID.variant("{package} has no file {file}, its browser part", "{advice}")
CLIENT_NOT_BUNDLED = CLIENT_INVALID.variant(
    "the browser part of {package} is not built for DSH's page: it must be a plain script that calls "
    "window.__ModuleLoader__.load",
    CLIENT_INVALID.hint,
)
CLIENT_WRONG_ID = CLIENT_INVALID.variant(
    "the browser part of {package} registers as '{id}', and the page waits for '{name}'", CLIENT_INVALID.hint
)
CLIENT_CIRCLE = CLIENT_INVALID.variant(
    "the browser parts of {package} and {other} need each other, by their dsh.client.external",
    "Disable one of them, or tell their authors.",
)
CLIENT_IGNORED = CLIENT_INVALID.variant(
    '{host} may ignore the browser part of {package}, since its "exports" lack "./package.json"',
    "Tell its author.",
    WARNING,
)
CLIENT_MODULE_MISSING = Diagnostic(
    "client-module-missing",
    ERROR,
    message="the browser part of {package} requires '{module}', which the page of {host} does not have",
    hint=MODULE_MISSING.hint,
    explanation="A plugin's browser part requires a module that is not in DSH's page. DSH starts, but its page "
    "shows only an error. Use a version that is made for this DSH, or enable the plugin that brings the module.",
)
CLIENT_MODULE_OFF = CLIENT_MODULE_MISSING.variant(
    "the browser part of {package} requires '{module}', and no row that is on loads {name}",
    "Add or enable {name}, or disable this plugin too.",
)

UNREAD = general.UNKNOWN.variant(
    "dshpm could not read all of {file}, so it may have missed a fault in {importer}", PROVIDER_UNKNOWN.hint
)
HOST_MODULE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether {host} has '{module}' as {importer} needs it", PROVIDER_UNKNOWN.hint
)
HOST_SERVICES_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether {host} provides the service '{service}', which row '{subject}' waits for",
    PROVIDER_UNKNOWN.hint,
)
PAGE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether the page of {host} has '{module}', which {package} requires", "Open the page to see."
)
ROW_MODULE_UNKNOWN = general.UNKNOWN.variant(
    "it is unknown whether {host} has {name}, which row '{row}' loads", PROVIDER_UNKNOWN.hint
)

CODES = frozenset(
    each.code
    for each in (
        MODULE_MISSING, EXPORT_MISSING, SYNTAX_ERROR, MODULE_FORMAT, ENTRY_NOT_A_PLUGIN,
        SERVICE_MISSING, SERVICE_CLASH, CLIENT_INVALID, CLIENT_MODULE_MISSING,
    )
)  # fmt: skip
"""What reading a plugin's code can find, and --accept-risk overrides."""
