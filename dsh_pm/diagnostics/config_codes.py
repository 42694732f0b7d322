"""Codes about config, MCP servers and presets."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.plugin_codes import UNKNOWN_NAME

INVALID = Diagnostic(
    "invalid-config",
    ERROR,
    message="row '{row}' cannot start: {key} must be {expected}, but is {actual}",
    hint="Give it a valid value: dshpm config set {row} {key} VALUE",
    explanation="The schema of the row's plugin rejects its config. Some versions of DSH then do not start, and others "
    "start without the row. `dshpm config keys ROW` lists what each key accepts. dshpm refuses a change that adds such "
    "a value, even where `doctor` reports it as a warning.",
)
MCP_NAME_CLASH = Diagnostic(
    "mcp-name-clash",
    ERROR,
    message="rows '{first}' and '{row}' both set the MCP server name {name}",
    hint="Change one: dshpm config set {row} serverName VALUE",
    explanation="Each MCP server needs its own `serverName`. The second row with the same name fails, and some "
    "versions of DSH then do not start.",
)
EXPRESSION = general.UNKNOWN.variant(
    "the value of {key} is unchecked, because only DSH evaluates a !!js expression",
    "--boot starts DSH with it in a trial.",
)
PLACEHOLDER = Diagnostic(
    "config-placeholder",
    WARNING,
    message="{key} looks like a placeholder, and not like a real value",
    hint="Set that key to your own value.",
    explanation="A config value stands for something that nothing fills in: a README's `<YOUR_KEY>`, or `${env:NAME}` "
    "outside a set-up file and `mcp add`. Set your own value. For a variable, give `!!js process.env.NAME`.",
)
BAD_SETTINGS = Diagnostic(
    "settings-invalid",
    ERROR,
    message="DSH cannot read {file}: it is not valid {format}",
    hint="Fix that line by hand, or move the file away to start with the default settings.",
    explanation="DSH reads `settings.yaml` in its home at each start, and fails if the file does not parse or is not a "
    "mapping. A section with a wrong value is a warning: DSH starts, and ignores that section.",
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

NO_TARGET = Diagnostic(
    "mcp-invalid",
    ERROR,
    message="server '{name}' has no command and no URL",
    hint="Give it one of the two. On the command line: -- COMMAND, or --url URL.",
    explanation="DSH cannot use this description of an MCP server. A server has a name, and either a command (with "
    "`args`, `env` and `cwd`) or an HTTP URL (with `headers`).",
)
UNKNOWN = UNKNOWN_NAME.variant("there is no MCP server '{name}'", "{suggestion}'dshpm mcp list' shows all servers.")
STAYS_OFF = Diagnostic(
    "mcp-note",
    INFO,
    message="this server is switched off",
    hint="To switch it on: dshpm enable {name}",
    explanation="Something to know about an MCP server that was added, imported or tested. Nothing is wrong.",
)

FAILED = Diagnostic(
    "mcp-failed",
    ERROR,
    message="server '{name}' failed: {cause}{output}",
    hint="Check its command or URL, and its token: dshpm show {name}",
    explanation="DSH's client could not get the list of tools from the MCP server. The message has the cause, and the "
    "last lines that the server printed.",
)

PRESET_ID = Diagnostic(
    "preset-id",
    ERROR,
    message="'{preset}' is not a valid preset id",
    hint="The id is the name of the folder: a-z, 0-9 and '-', not starting with '-'. Rename the folder.",
    explanation="A preset's id is not valid, or belongs to another preset. Rename its folder, or change `config.id`.",
)
PRESET_FORM = Diagnostic(
    "preset-form",
    ERROR,
    message="{host} reads presets from folders, and does not start with the row for '{preset}'",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A preset is a folder where this DSH reads rows, or a row where it reads folders. "
    "`dshpm doctor --fix` converts it.",
)
FOLDER_NOT_READ = PRESET_FORM.variant(
    "{host} no longer reads preset folders, so '{preset}' does not appear", PRESET_FORM.hint, WARNING
)
PRESET_BROKEN = Diagnostic(
    "preset-broken",
    WARNING,
    message="preset '{preset}' will not load, since {name} is broken: {cause}",
    hint="Fix that line by hand.",
    explanation="A preset's file, one of its rows, or the code that runs its commands will not work. "
    "Fix it by hand, or install it again with `dshpm preset add --force`.",
)
PRESET_PERSONA = Diagnostic(
    "preset-persona",
    WARNING,
    message="the persona of preset '{preset}' has '{found}' where {host} wants '{wanted}'",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A persona has `text` where this DSH reads `prefix`, or the reverse. `dshpm doctor --fix` adds the key.",
)
PRESET_STALE = Diagnostic(
    "preset-stale",
    WARNING,
    message="the row of preset '{preset}' no longer matches its folder, and DSH uses the row",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A preset's folder was edited after its row was written. `dshpm doctor --fix` writes the row again, "
    "unless the row itself was edited too.",
)
NO_PRESET = Diagnostic(
    "no-preset",
    ERROR,
    message="{source} contains no preset",
    hint="A preset is a folder with an agent.cordis.yml.",
    explanation="The source contains no folder with an `agent.cordis.yml`. Check the source.",
)
PRESET_KEPT = Diagnostic(
    "preset-kept",
    INFO,
    message="preset '{id}' is left as it is; the packaged copy differs in {files}",
    hint="--force rewrites the packaged files.",
    explanation="A preset, its folder or your edits of it were kept. `dshpm preset add --force` rewrites "
    "the packaged files.",
)
PRESET_DEFAULT = Diagnostic(
    "preset-default",
    INFO,
    message="'{id}' was the default preset, which is now '{default}'",
    hint="",
    explanation="DSH opens each new conversation with the default preset, so that preset must exist. When you remove "
    "it, dshpm resets the default. `dshpm doctor --fix` changes `code` to `ptc`, or the reverse, for your DSH.",
)
ADAPTED = Diagnostic(
    "adapted",
    INFO,
    message="preset '{id}': {change}",
    hint="",
    explanation="A preset was adapted so that it works with this DSH. There is nothing to fix.",
)
