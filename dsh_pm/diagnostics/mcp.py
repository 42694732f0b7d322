"""MCP servers: adding, importing and testing them."""

from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.packages import NOT_INSTALLED
from dsh_pm.diagnostics.plugins import UNKNOWN_NAME

NO_TARGET = Diagnostic(
    "mcp-invalid",
    ERROR,
    message="server '{name}' has no command and no URL",
    hint="Give it one of the two. On the command line: -- COMMAND, or --url URL.",
    explanation="DSH cannot use this description of an MCP server. A server has a name, and either a command (with "
    "`args`, `env` and `cwd`) or an HTTP URL (with `headers`).",
)
TWO_TARGETS = NO_TARGET.variant("server '{name}' has both a command and a URL", "Keep one of the two.")
BAD_NAME = NO_TARGET.variant(
    "'{name}' is not a valid server name", "Use up to 32 letters, digits, '_' and '-', such as '{valid}'."
)
NOT_FOR_URL = NO_TARGET.variant(
    "server '{name}' has a URL, and '{key}' is only for a command", "To send a token to a URL, use a header."
)
NOT_FOR_COMMAND = NO_TARGET.variant(
    "server '{name}' has a command, and '{key}' is only for a URL", "To give a token to a command, use 'env'."
)
BAD_URL = NO_TARGET.variant("the URL of server '{name}' is not valid", "Write it like this: https://example.com/mcp")
BAD_CHARACTER = NO_TARGET.variant(
    "'{key}' of server '{name}' has an empty name, or a character that cannot be sent",
    "Check for spaces in names and for line breaks. A header must be in Latin letters.",
)
BAD_VARIABLE = NO_TARGET.variant(
    "an --env with no value is not the name of a variable", "Write --env KEY=VALUE, or --env KEY to pass it on."
)
WRONG_TYPE = NO_TARGET.variant("'{key}' of server '{name}' has the wrong type", "Write it like this: {example}")
OTHER_TRANSPORT = NO_TARGET.variant(
    "server '{name}' uses the transport '{transport}', and DSH has only stdio and Streamable HTTP",
    "Use its Streamable HTTP address, which often ends in /mcp, or a command that bridges to it.",
)
EDITOR_ONLY = NO_TARGET.variant(
    "server '{name}' uses {placeholder}, which DSH cannot fill in", "Write the value in its place."
)
UNREADABLE = NO_TARGET.variant("the file cannot be read: {cause}", "Fix it. Comments and trailing commas are allowed.")
BAD_TOML = NO_TARGET.variant(UNREADABLE.message, "Fix it. A TOML file must be saved as UTF-8.")
TOO_LARGE = NO_TARGET.variant(UNREADABLE.message, "Copy the servers into a file of their own, and import that.")
NO_SERVERS = NO_TARGET.variant(
    "the file names no MCP servers", 'Write it like this: {{"mcpServers": {{"NAME": {{"command": "..."}}}}}}'
)
NONE_USABLE = NO_TARGET.variant("DSH cannot use any server in the file", "See the warnings above.")

EXISTS = Diagnostic(
    "mcp-exists",
    ERROR,
    message="server '{name}' already exists, with other values for: {keys}",
    hint="To replace it, add --force. To keep both, choose another name.",
    explanation="The profile has an MCP server of this name with other values. `--force` replaces them.",
)
FROM_BUNDLE = Diagnostic(
    "mcp-from-bundle",
    ERROR,
    message="server '{name}' is a part of {plugin}",
    hint="Switch it off with 'dshpm disable {row}', or remove the plugin.",
    explanation="A bundle or a preset brings this MCP server, so it cannot be removed alone. Disable it, or remove "
    "what brings it.",
)
FROM_PRESET = FROM_BUNDLE.variant(
    "server '{name}' is a part of the preset '{preset}'", "Delete its row in the preset, or remove the preset."
)
UNKNOWN = UNKNOWN_NAME.variant("there is no MCP server '{name}'", "{suggestion}'dshpm mcp list' shows all servers.")
NOT_THERE = NOT_INSTALLED.variant(UNKNOWN.message, UNKNOWN.hint)
STAYS_OFF = Diagnostic(
    "mcp-note",
    INFO,
    message="this server is switched off",
    hint="To switch it on: dshpm enable {name}",
    explanation="Something to know about an MCP server that was added, imported or tested. Nothing is wrong.",
)
NAME_IS_SHARED = STAYS_OFF.variant(
    "'{name}' is also the name of a plugin or a row", "For enable, disable, config and show, call this server '{row}'."
)
RENAMED = STAYS_OFF.variant("'{name}' is not a valid server name in DSH, so the server is named '{valid}'")
INPUT = STAYS_OFF.variant("DSH cannot ask for {input}, so server '{name}' reads the variable {variable}")
FILLED_IN = STAYS_OFF.variant("in server '{name}', {placeholder} is now {value}")

SKIPPED = Diagnostic(
    "mcp-not-imported",
    WARNING,
    message="not imported: {cause}",
    hint="{advice}",
    explanation="The file has a server or a field that DSH cannot express. All the rest is imported. With `--strict`, "
    "nothing is.",
)
FIELD_LEFT_OUT = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: DSH has no such setting",
    "Check that the server works without it: dshpm mcp test {valid}",
)
OTHER_KIND = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: DSH has no such setting for the transport {transport}",
    "A command takes 'args', 'env' and 'cwd'. A URL takes 'headers'.",
)
TIMEOUT = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: some clients mean seconds, and others milliseconds",
    "To limit each tool call: dshpm config set {valid} toolCallTimeoutMs MILLISECONDS",
)
ENV_FILE = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: DSH cannot read a file of variables for one server",
    "Set the variables where DSH starts, and add the server with --env KEY for each.",
)
OTHER_PROJECT = SKIPPED.variant(
    "the servers of the project {folder} are left out: {names}", "To import them, run this command in that folder."
)
NAMED_TWICE = SKIPPED.variant(
    "the file has two servers named '{name}', and the second is left out", "To import both, rename one."
)
KEPT_AS_TEXT = SKIPPED.variant(
    "server '{name}' uses {placeholder}, which stays as it is",
    "If it stands for a value, write the value in its place.",
)
MAYBE_SSE = SKIPPED.variant(
    "the URL of server '{name}' ends in /sse, and DSH does not have the SSE transport", OTHER_TRANSPORT.hint
)

PLACEHOLDER = Diagnostic(
    "mcp-placeholder",
    WARNING,
    message="'{key}' of server '{name}' looks like a placeholder, and not like a real value",
    hint="Set your own value: dshpm config set {name} {key} VALUE",
    explanation="The README of an MCP server often has a text such as `<YOUR_TOKEN>` where your own value belongs. "
    "The server is added with that text, and will probably fail until you replace it.",
)
COMMAND_MISSING = Diagnostic(
    "mcp-command-missing",
    WARNING,
    message="the command of server '{name}' was not found: {command}",
    hint="Install it, put it on PATH, or give its full path.",
    explanation="The command or folder of an MCP server was not found on this machine. DSH starts without the "
    "server's tools until it is there.",
)
ONE_WORD = COMMAND_MISSING.variant(
    "the command of server '{name}' was not found: '{command} ...' is one word with spaces in it",
    "DSH uses no shell. Write the command and each argument as its own word, with no quotes around them all.",
)
FOLDER_MISSING = COMMAND_MISSING.variant("the folder of server '{name}' was not found: {folder}", "Check the path.")
RELATIVE_PATH = COMMAND_MISSING.variant(
    "server '{name}' finds {path} only if DSH starts in this folder", "Give the full path, or add --cwd ."
)
VARIABLE_UNSET = Diagnostic(
    "mcp-variable-unset",
    WARNING,
    message="server '{name}' reads the variable {variable}, which is not set here",
    hint="Set it where DSH starts, or in {file}.",
    explanation="An MCP server gets a value from an environment variable when DSH starts. Set the variable there, or "
    "in `$DSH_HOME/.env`.",
)
VARIABLE_NOT_FOR_FILE = VARIABLE_UNSET.variant(
    VARIABLE_UNSET.message, "Set it where DSH starts. DSH does not start if a .env file sets this name."
)

FAILED = Diagnostic(
    "mcp-failed",
    ERROR,
    message="server '{name}' failed: {cause}{output}",
    hint="Check its command or URL, and its token: dshpm show {name}",
    explanation="DSH's client could not get the list of tools from the MCP server. The message has the cause, and the "
    "last lines that the server printed.",
)
NOT_STARTED = FAILED.variant(
    "the command of server '{name}' could not be started: {cause}{output}",
    "Check that the command is installed and on PATH, and that its folder exists.",
)
EXITED = FAILED.variant(
    "the command of server '{name}' ended with exit status {status}{output}",
    "Check its arguments and variables: dshpm show {name}",
)
NO_ANSWER = FAILED.variant(
    "server '{name}' did not answer within {seconds:g} s{output}",
    "Check that it is an MCP server. If its first start downloads it, allow more time with --timeout.",
)
HOST_FAILED = FAILED.variant("DSH stopped before it could test server '{name}'{output}", "Run 'dshpm doctor'.")
NEEDS_HOST = FAILED.variant(
    "the test uses DSH's own MCP client, and no DSH was found",
    "Leave out --dsh-version, give its path with --dsh, or install one: pip install 'dsh-pm[host]'",
)
