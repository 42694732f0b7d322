"""Config values, and the home's settings and credentials."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.declaration import ERROR, WARNING, Diagnostic

INVALID = Diagnostic(
    "invalid-config",
    ERROR,
    message="row '{row}' cannot start: {key} must be {expected}, but is {actual}",
    hint="Give it a valid value: dshpm config set {row} {key} VALUE",
    explanation="The schema of the row's plugin rejects its config. Some versions of DSH then do not start, and others "
    "start without the row. `dshpm config keys ROW` lists what each key accepts. dshpm refuses a change that adds such "
    "a value, even where `doctor` reports it as a warning.",
)
INVALID_DEFAULT = INVALID.variant(
    "row '{row}' cannot start: {key} must be {expected}, and is not set",
    "Set it: dshpm config set {row} {key} VALUE",
)
INCOMPLETE_MAPPING = INVALID.variant(
    "row '{row}' cannot start: {key} must be {expected}, and is not set",
    "Give all its required keys at once: dshpm config set {row} {parent} '{{KEY: VALUE, ...}}'",
)
DROPPED_KEY = INVALID.variant(
    "row '{row}' cannot start: {key} must be {expected}, and this override leaves it out",
    "An override replaces the whole config. To get the key back: dshpm config unset {row} {key}",
)
INVALID_NAME = INVALID.variant(
    "row '{row}' cannot start: the name of the key {key} must be {expected}",
    "Remove it: dshpm config unset {row} {key}",
)
INVALID_WHOLE = INVALID.variant(
    "row '{row}' cannot start: its config must be {expected}, but is {actual}",
    "'dshpm config keys {row}' lists its keys.",
)
NO_CONFIG = INVALID.variant("row '{row}' cannot start: it needs a config", "'dshpm config keys {row}' lists its keys.")
INVALID_IN_PRESET = Diagnostic(
    "preset-config",
    WARNING,
    message="{cause}",
    hint="{advice}",
    explanation="The schema of a row inside a preset rejects that row's config. DSH starts, but the preset fails when "
    "it is used. `dshpm config keys PRESET/ROW` lists what each key accepts.",
)
UNKNOWN_KEY = Diagnostic(
    "unknown-key",
    WARNING,
    message="the schema of row '{row}' has no key {key}",
    hint="{suggestion}'dshpm config keys {row}' lists its keys.",
    explanation="The plugin's schema does not name this key. DSH accepts it, and the plugin most likely ignores it. "
    "Check the spelling, or remove the key with `dshpm config unset`.",
)
MCP_NAME_CLASH = Diagnostic(
    "mcp-name-clash",
    ERROR,
    message="rows '{first}' and '{row}' both set the MCP server name {name}",
    hint="Change one: dshpm config set {row} serverName VALUE",
    explanation="Each MCP server needs its own `serverName`. The second row with the same name fails, and some "
    "versions of DSH then do not start.",
)

NOT_INSTALLED = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because its plugin is not installed yet",
    "A real run checks it after the install, and changes nothing if it is wrong.",
)
NOT_IMPORTED = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because dshpm imports only a plugin that is switched on",
    "Once it is on, 'dshpm doctor' checks its config.",
)
DRY_RUN = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because a dry run does not import its plugin",
    "A real run checks it, and changes nothing if it is wrong.",
)
NO_HOST = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because only an installed DSH can import its plugin",
    "Give one with --dsh PATH.",
)
UNKNOWN_HOST = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because dshpm has not read the schemas of {host}",
    "Give a working DSH of that version with --dsh PATH.",
)
IMPORT_FAILED = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its plugin could not be imported: {cause}",
    "'dshpm config keys {row}' tries again, and 'dshpm doctor --boot' starts it for real.",
)
UNREADABLE_SCHEMA = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its validator cannot describe itself",
    "'dshpm doctor --boot' tries the config for real.",
)
EXPRESSION = general.UNKNOWN.variant(
    "the value of {key} is unchecked, because only DSH evaluates a !!js expression", "--boot tries it for real."
)
NO_SCHEMA = general.UNKNOWN.variant(
    "the plugin of row '{row}' has no config schema, so it accepts any key", "Its README may list its keys."
)
NO_MODULE = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its module was not found", "'dshpm doctor' says more."
)
IN_BOX_CONFIG_UNKNOWN = general.UNKNOWN.variant(
    "the config of the in-box row '{row}' is unknown without an installed DSH", "Give one with --dsh PATH."
)

NO_ROW = Diagnostic(
    "no-row",
    ERROR,
    message="DSH loads no row of {plugin}",
    hint="'dshpm doctor' says why.",
    explanation="The plugin has no row in this profile, so it has no config. `dshpm doctor` says why.",
)
AMBIGUOUS_NAME = Diagnostic(
    "ambiguous-name",
    ERROR,
    message="'{name}' has several rows",
    hint="Name one: {rows}",
    explanation="The name stands for several rows. Give a row id, or PRESET/ROW for a row inside a preset.",
)
NO_SUCH_KEY = Diagnostic(
    "no-such-key",
    ERROR,
    message="row '{row}' does not set {key}",
    hint="It sets: {keys}. 'dshpm config keys {row}' shows the defaults.",
    explanation="The row's config does not hold that key. `dshpm config keys ROW` lists every key with its default.",
)
NO_KEYS = NO_SUCH_KEY.variant(
    "row '{row}' does not set {key}", "It has no config. 'dshpm config keys {row}' shows the defaults."
)
KEY_DOES_NOT_FIT = general.BAD_KEY.variant("cannot set {key}: {cause}", "'dshpm config get' shows the config.")
IS_GROUP = general.CANNOT_EDIT.variant("'{row}' is a group, and its config is its rows", "Name one of those rows.")
GENERATED_ROW = general.CANNOT_EDIT.variant("dshpm adds the row '{row}' itself", "It has no config.")
NO_ID = general.CANNOT_EDIT.variant(
    "the row of {module} has no id, so an override cannot reach it", "Tell the plugin's author."
)
NOT_SET = general.UNCHANGED.variant("{key} is not set by you, so there is nothing to unset")

SETTING_MASKS = general.MASKED.variant(
    "{file} sets {section}.{key}, which wins over {key} in the config of row '{row}'",
    "Change it in DSH's settings, or delete it from {file}.",
)
BAD_SETTINGS = Diagnostic(
    "settings-invalid",
    ERROR,
    message="DSH cannot read {file}: it is not valid {format}",
    hint="Fix that line by hand, or move the file away to start with the default settings.",
    explanation="DSH reads `settings.yaml` in its home at each start, and fails if the file does not parse or is not a "
    "mapping. A section with a wrong value is a warning: DSH starts, and ignores that section.",
)
SETTINGS_NOT_A_MAPPING = BAD_SETTINGS.variant(
    "DSH cannot read {file}: it must be a mapping of sections", "Write each section as 'NAME:' with its keys below."
)
SETTINGS_UNOPENED = BAD_SETTINGS.variant("DSH cannot read {file}: {cause}", "Check the file and its permissions.")
BAD_SETTING = BAD_SETTINGS.variant(
    "DSH ignores the section {section} of {file}: {key} must be {expected}", "Fix that line by hand.", WARNING
)
BAD_CREDENTIALS = Diagnostic(
    "credentials-invalid",
    ERROR,
    message="DSH cannot read {file}: it is not valid YAML",
    hint="Fix that line by hand. Put a value that has special characters in single quotes.",
    explanation="DSH reads `.credentials.yaml` in its home at each start, and fails if the file does not parse, has "
    "the layout of another DSH version, or can be read by other users. dshpm never prints its values.",
)
CREDENTIALS_UNOPENED = BAD_CREDENTIALS.variant("DSH cannot read {file}: {cause}", "Check the file and its permissions.")
CREDENTIALS_EXPOSED = BAD_CREDENTIALS.variant(
    "DSH refuses {file}, because other users have access to it (mode {mode})", "Run: chmod 600 {path}"
)
CREDENTIALS_NOT_A_MAPPING = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a mapping is expected here",
    "Write each entry as 'NAME: VALUE', with a space after the colon.",
)
CREDENTIALS_TOO_NEW = BAD_CREDENTIALS.variant(
    "{host} cannot read {file}, which a newer DSH wrote",
    "Use the newer DSH, or give each DSH its own DSH_HOME. This one reads only lines of 'NAME: VALUE'.",
)
CREDENTIALS_VERSION = BAD_CREDENTIALS.variant(
    "{host} cannot read {file}: it reads only 'version: 1'", "Use the DSH that wrote the file, or fix that line."
)
CREDENTIALS_NOT_UPGRADED = BAD_CREDENTIALS.variant(
    "{host} cannot upgrade {file} from the older layout, because it has a byte order mark or a document marker",
    "Save it as UTF-8 without a BOM, and delete any line that starts with ---, ... or %.",
)
STRAY_CREDENTIAL = BAD_CREDENTIALS.variant(
    "{host} cannot read {file}: an entry is outside refs:", "Move that line under 'refs:', and indent it."
)
CREDENTIAL_NAME = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a name in it is not valid",
    "A name has only letters, digits and _, as in DEEPSEEK_API_KEY.",
)
CREDENTIAL_VALUE = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a value in it is empty or is not a string", "Put the value in quotes, or delete the line."
)
CREDENTIAL_RECORD = BAD_CREDENTIALS.variant(
    "DSH cannot read {file}: a record in it is not valid", "Delete that record, and sign in again in DSH."
)
ENV_REFUSED = Diagnostic(
    "env-refused",
    ERROR,
    message="{host} does not start, because the .env file in its home sets {subject}",
    hint="Delete that line. Set the variable in the shell that starts DSH, or in the system's settings.",
    explanation="DSH reads the `.env` file in its home, and the one in the folder where it is started. It stops if "
    "one of them sets a variable that decides how programs start or where they connect, such as `PATH`, "
    "`DEEPSEEK_BASE_URL` or any name that starts with `DSH_`. Set such a variable in the shell instead.",
)
ENV_REFUSED_HERE = ENV_REFUSED.variant(
    "{host} does not start in the current folder, because the .env file here sets {subject}",
    "Start DSH in another folder, or delete that line and set the variable in the shell.",
)
ENV_ONLY_IN_HOME = ENV_REFUSED.variant(
    ENV_REFUSED_HERE.message, "Start DSH in another folder, or move that line to {home_file}"
)
FILE_UNCHECKED = general.UNKNOWN.variant(
    "{file} was not checked, because it uses a YAML tag or is over one of dshpm's limits",
    "A value that starts with ! needs quotes.",
)
FILE_UNLOCATED = general.UNKNOWN.variant(
    "the file of row '{row}' was not checked, because a !!js expression gives its path"
)
