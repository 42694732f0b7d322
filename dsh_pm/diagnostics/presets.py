"""Agent presets: what is wrong with one, and what adding or removing one did."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.finding import Finding

PRESET_ID = Diagnostic(
    "preset-id",
    ERROR,
    message="'{subject}' is not a valid preset id",
    hint="The id is the name of the folder: a-z, 0-9 and '-', not starting with '-'. Rename the folder.",
    explanation="A preset's id is not valid, or belongs to another preset. Rename its folder, or change `config.id`.",
)
ID_TAKEN = PRESET_ID.variant("the preset id '{subject}' is already used by {owner}", "Give it another id.")
ID_TAKEN_BY_HOST = PRESET_ID.variant(
    "the preset id '{subject}' is already used by {host}", "Rename its folder.", WARNING
)
FOLDER_SKIPPED = PRESET_ID.variant(
    "{host} skips the preset folder '{subject}'", "It must be a real folder, named with a-z, 0-9 and '-'.", WARNING
)
BUILT_IN = PRESET_ID.variant("'{id}' is a preset of {host} itself", "Only presets that were added can be removed.")
FROM_BUNDLE = PRESET_ID.variant(
    "the preset '{id}' is a row of {bundle}", "Run 'dshpm remove {bundle}', or 'dshpm disable {row}'."
)
PRESET_FORM = Diagnostic(
    "preset-form",
    ERROR,
    message="{host} reads presets from folders, and does not start with the row for '{subject}'",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A preset is a folder where this DSH reads rows, or a row where it reads folders. "
    "`dshpm doctor --fix` converts it.",
)
ROW_OF_PLUGIN = PRESET_FORM.variant(PRESET_FORM.message, "Use a release of the plugin that is made for this DSH.")
FOLDER_NOT_READ = PRESET_FORM.variant(
    "{host} no longer reads preset folders, so '{subject}' does not appear", PRESET_FORM.hint, WARNING
)
PRESET_BROKEN = Diagnostic(
    "preset-broken",
    WARNING,
    message="preset '{subject}' will not load, since {name} is broken: {cause}",
    hint="Fix that line by hand.",
    explanation="A preset's file, one of its rows, or the code that runs its commands will not work. "
    "Fix it by hand, or install it again with `dshpm preset add --force`.",
)
ROW_INCOMPLETE = PRESET_BROKEN.variant(
    "the preset row '{row}' needs config.id and a list config.plugins", "Fix it by hand.", ERROR
)
ROW_NEVER_LOADS = PRESET_BROKEN.variant(
    "profile {profile} offers no presets, so the row for '{subject}' never loads", "Use a profile such as web."
)
INNER_ROW_FAILS = PRESET_BROKEN.variant("row '{row}' of preset '{subject}' will not load: {cause}", "{advice}")
NO_EXECUTE = PRESET_BROKEN.variant(
    "row '{row}' of preset '{subject}' has no execute(), so every bash call will throw",
    "Install the preset with 'dshpm preset add', which adapts it.",
)
PRESET_PERSONA = Diagnostic(
    "preset-persona",
    WARNING,
    message="the persona of preset '{subject}' has '{found}' where {host} wants '{wanted}'",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A persona has `text` where this DSH reads `prefix`, or the reverse. `dshpm doctor --fix` adds the key.",
)
PERSONA_OF_PLUGIN = PRESET_PERSONA.variant(PRESET_PERSONA.message, "Tell the plugin's author.")
PRESET_STALE = Diagnostic(
    "preset-stale",
    WARNING,
    message="the row of preset '{subject}' no longer matches its folder, and DSH uses the row",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A preset's folder was edited after its row was written. `dshpm doctor --fix` writes the row again, "
    "unless the row itself was edited too.",
)
STALE_AND_EDITED = PRESET_STALE.variant(
    PRESET_STALE.message, "Copy your edits of the row into {folder}, delete the row, and run 'dshpm doctor --fix'."
)
NO_PRESET = Diagnostic(
    "no-preset",
    ERROR,
    message="{source} contains no preset",
    hint="A preset is a folder with an agent.cordis.yml.",
    explanation="The source contains no folder with an `agent.cordis.yml`. Check the source.",
)
NO_PRESETS = Diagnostic(
    "no-presets",
    ERROR,
    message="profile {profile} offers no agent presets",
    hint="Use a profile such as web.",
    explanation="Some profiles, such as headless, do not offer agent presets. Use a profile such as web.",
)
PRESET_KEPT = Diagnostic(
    "preset-kept",
    INFO,
    message="preset '{id}' is left as it is; the packaged copy differs in {files}",
    hint="--force rewrites the packaged files.",
    explanation="A preset, its folder or your edits of it were kept. `dshpm preset add --force` rewrites "
    "the packaged files.",
)
ALREADY_A_ROW = PRESET_KEPT.variant("preset '{id}' is already a row of {layer}")
STILL_USED = PRESET_KEPT.variant("the folder of preset '{id}' stays, since profile {profile} uses it")
STILL_USED_BY_SEVERAL = PRESET_KEPT.variant("the folder of preset '{id}' stays, since these profiles use it: {profile}")
EDITS_KEPT = PRESET_KEPT.variant("your edits of preset '{id}' are kept in {folder}")
PRESET_DEFAULT = Diagnostic(
    "preset-default",
    INFO,
    message="'{id}' was the default preset, which is now '{default}'",
    hint="",
    explanation="DSH opens each new conversation with the default preset, so that preset must exist. When you remove "
    "it, dshpm resets the default. `dshpm doctor --fix` changes `code` to `ptc`, or the reverse, for your DSH.",
)
IS_DEFAULT = PRESET_DEFAULT.variant("'{id}' is the default preset", "Choose another default in DSH first.", ERROR)
DEFAULT_UNKNOWN = PRESET_DEFAULT.variant(
    "the default preset is '{subject}', which {host} does not find, so no conversation opens",
    "Change that line to one of these: {names}.",
    ERROR,
)
DEFAULT_UNKNOWN_IN_ROW = PRESET_DEFAULT.variant(
    DEFAULT_UNKNOWN.message, "Choose another one ({names}), for example: dshpm config set {row} {key} {other}", ERROR
)
DEFAULT_RENAMED = PRESET_DEFAULT.variant(
    "the default preset is '{subject}', which {host} calls '{other}', so no conversation opens", PRESET_FORM.hint, ERROR
)
DEFAULT_MAPPED = PRESET_DEFAULT.variant("{host} calls the preset '{subject}' '{other}', so that is now your default")
ADAPTED = Diagnostic(
    "adapted",
    INFO,
    message="preset '{id}': {change}",
    hint="",
    explanation="A preset was adapted so that it works with this DSH. There is nothing to fix.",
)
PERSONA_ADAPTED = ADAPTED.variant("preset '{id}': its persona gets '{key}'")
WINDOWS_ONLY = Diagnostic(
    "windows-only",
    WARNING,
    message="row '{row}' of preset '{id}' is Windows-only, and this is not Windows, so it stays off",
    hint="",
    explanation="A row of the preset is switched on only on Windows, so it does nothing on this system.",
)
GIT_BASH = Diagnostic(
    "git-bash",
    INFO,
    message="preset '{id}' uses Git Bash, which needs full access or a one-time escalation",
    hint="Grant that in DSH; dshpm never loosens the sandbox.",
    explanation="The preset runs commands in Git Bash, which needs full access. Install Git for Windows, "
    "or set `GIT_BASH` to its `bash.exe`.",
)
GIT_BASH_MISSING = GIT_BASH.variant(
    "Git Bash is missing: it is not in GIT_BASH, Git's usual folders or PATH",
    "Install Git for Windows, or set GIT_BASH to its bin\\bash.exe.",
    WARNING,
)
BASH_IS_WSL = GIT_BASH_MISSING.variant(
    "the bash.exe that would be used is WSL's launcher, {path}, not Git Bash", GIT_BASH_MISSING.hint
)
FORM_ASSUMED = general.UNKNOWN.variant(
    "no DSH was found, so preset '{id}' is installed as a {form}, as the newest DSH reads it",
    "For an older DSH, give --dsh PATH or --dsh-version 0.1.0-rc.8.",
    WARNING,
)
NO_SUCH_PRESET = general.UNCHANGED.variant("there is no preset '{id}'", "{suggestion}")
FOLDER_IS_LINK = general.CANNOT_EDIT.variant("{folder} is a link to files of yours", "Delete the link by hand.")


def is_about_preset(finding: Finding) -> bool:
    """Its subject is then the preset's id."""
    return finding.code.startswith("preset-")
