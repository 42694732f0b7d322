"""Adding, updating, removing and repairing packages."""

from dsh_pm.diagnostics import files, general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

PACKAGE_MISSING = Diagnostic(
    "package-missing",
    WARNING,
    message="the dependency {plugin} is not installed",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A dependency in `package.json` is not in `node_modules`. `dshpm doctor --fix` installs it.",
)
SOURCE_MISSING = Diagnostic(
    "source-missing",
    WARNING,
    message="{plugin} was installed from {path}, which no longer exists, so it cannot be installed again",
    hint="Put it back, add the plugin from another source, or run 'dshpm remove {plugin}'.",
    explanation="The archive or folder of a `file:` dependency was moved or deleted. The installed copy still works. "
    "Put the source back, or add the plugin again from another one.",
)
INCOMPATIBLE = Diagnostic(
    "incompatible",
    ERROR,
    message="{package} requires {field} '{wanted}', which excludes {host}; that DSH will not load it",
    hint="Use a version that supports this DSH, or add {plugin} with --accept-risk.",
    explanation="The plugin's version range excludes this DSH. Use another version of either, or add the plugin with "
    "`--accept-risk`. It is only a warning on a DSH that does not check ranges.",
)
INCOMPATIBLE_UNCHECKED = INCOMPATIBLE.variant(
    "{package} requires {field} '{wanted}', which excludes {host}; that DSH does not check, and loads it",
    "If it does not work, use a version that supports this DSH.",
    WARNING,
)
SUPPORT_UNKNOWN = general.UNKNOWN.variant(
    "no DSH was found, so it is unknown whether {package} supports yours", "Give --dsh PATH or --dsh-version V."
)
HOST_COPY = Diagnostic(
    "host-copy",
    ERROR,
    message="{chain} brings a second copy of DSH's own {subject}, {effect}",
    hint="Its author must make that a peer dependency.",
    explanation="The profile has a second copy of one of DSH's own packages. It is an error if DSH itself loads that "
    "package, and a warning otherwise. Remove the plugin that brings it.",
)
HOST_COPY_IN_PROFILE = HOST_COPY.variant(
    "the profile has a second copy of DSH's own {subject}, {effect}",
    "Run 'dshpm remove {subject}', or delete its folder if it is not a dependency.",
)
HOST_PACKAGE = HOST_COPY.variant(
    "{plugin} is a part of {host}", "A row can use it without installing it. A second copy would hide DSH's own."
)
LINK_DEPENDENCY = Diagnostic(
    "link-dependency",
    WARNING,
    message="{plugin} is linked, so nothing installs its dependency {subject}, which is missing",
    hint="Run 'pnpm install' in {folder}, or add it as file: instead.",
    explanation="pnpm does not install the dependencies of a linked folder. Run `pnpm install` in that folder.",
)

SAME_PACKAGE = general.BAD_SOURCE.variant("{first} and {second} are both {plugin}", "Give only one of them.")
CONFIG_NEEDS_ONE_PLUGIN = general.BAD_KEY.variant(
    "--config needs exactly one plugin", "Add the plugins, then run 'dshpm config set'."
)
ALREADY_INSTALLED = general.UNCHANGED.variant(
    "{package} is already installed ({spec})", "'dshpm update {plugin}' looks for a newer one; --force reinstalls it."
)
RENAMED = Diagnostic(
    "renamed",
    ERROR,
    message="{source} now calls its package {name}, so {plugin} stays as it is",
    hint="To switch: dshpm remove {plugin} --keep-config, then dshpm add {source}",
    explanation="The source now holds a package with another name. Remove the old plugin, and add the source again.",
)
RISK_ACCEPTED = Diagnostic(
    "risk-accepted",
    INFO,
    message="{package} excludes {host}, and is allowed at your own risk",
    hint="",
    explanation="`--accept-risk` recorded an exemption for this version of the plugin on this version of DSH.",
)
BUILD_UNDECIDED = Diagnostic(
    "build-undecided",
    ERROR,
    message="{package} wants to run code to install:\n{scripts}",
    hint="{how}",
    explanation="A package has install scripts, and there is no terminal to ask you. Give `--allow-build NAME` or "
    "`--deny-build NAME`.",
)
DEPENDENCY_BUILD_UNDECIDED = BUILD_UNDECIDED.variant(
    "{package}, which {plugin} needs, wants to run code to install:\n{scripts}", "{how}"
)
BUILD_RUNS = Diagnostic(
    "build",
    INFO,
    message="{package} runs:\n{scripts}",
    hint="",
    explanation="These are the install scripts of a package, and whether they run. To change that, add the plugin "
    "again with `--allow-build` or `--deny-build`.",
)
BUILD_SKIPPED = BUILD_RUNS.variant("{package} does not run:\n{scripts}")

HELD_BACK = Diagnostic(
    "held-back",
    INFO,
    message="{name}: {reason}",
    hint="",
    explanation="A newer version was not installed, or dshpm could not look for one. The message says why. "
    "Try `dshpm update --latest`, or upgrade DSH.",
)
OLDER_VERSION_CHOSEN = HELD_BACK.variant("{plugin} {newest} excludes {host}, so {version} is taken")
NEWER_TOO_NEW = HELD_BACK.variant("{name}: the newer versions are younger than pnpm's minimumReleaseAge")
OVERRIDDEN = HELD_BACK.variant("{name}: 'overrides' in pnpm-workspace.yaml decides its version")
DEFAULT_CHANGED = Diagnostic(
    "default-changed",
    WARNING,
    message="{plugin} changed its default for {key}, and your override of row '{row}' sets its own value",
    hint="'dshpm config unset {row} {key}' takes the new default.",
    explanation="The new version has another default for a key that you override. Unset the key to use the new one.",
)
OLD_DEFAULT_KEPT = DEFAULT_CHANGED.variant(
    "{plugin} changed its default for {key}, and your override of row '{row}' repeats the old one", DEFAULT_CHANGED.hint
)

NOT_INSTALLED = general.UNCHANGED.variant("{name} is not installed", "{suggestion}")
IS_A_SERVER = general.UNCHANGED.variant(
    "{name} is an MCP server, and not a plugin", "To remove it: dshpm mcp remove {name}"
)
IN_BOX_ROW = general.IN_BOX.variant("{name} is a part of DSH itself", "'dshpm disable {name}' switches it off.")
IN_BOX_BUNDLE = general.IN_BOX.variant("{name} is a part of DSH itself", "The profile cannot start without it.")
PEER_REMOVED = Diagnostic(
    "dependent",
    WARNING,
    message="{plugin} depends on {name} as a peer, and may not work without it",
    hint="Remove {plugin} too, or run 'dshpm undo'.",
    explanation="Another plugin depends on the removed one. If it stops working, remove it too, or run `dshpm undo`.",
)
COPY_KEPT = PEER_REMOVED.variant("{dependent} depends on {name}, so pnpm keeps a copy for it", severity=INFO)
ROWS_KEPT = files.PATCH_SYNTAX.variant(
    "{layer} cannot be read, so any rows and overrides in it stay: {cause}", "Correct it by hand.", WARNING
)
FIXED_TO_EDIT = Diagnostic(
    "mended",
    INFO,
    message="{layer} did not load, and is fixed so that it can be edited",
    hint="",
    explanation="A patch file did not load, and the change had to edit it, so dshpm fixed it first.",
)
NOT_FIXED = Diagnostic(
    "not-mended",
    WARNING,
    message="left as it is: {cause}",
    hint="{next_step}",
    explanation="`dshpm doctor --fix` has no safe fix for this problem. Follow the hint.",
)
CANNOT_REINSTALL = NOT_FIXED.variant("{cause}", "{next_step} If it is gone for good: dshpm remove {name}")
PRESET_ID_NOT_ACCEPTED = NOT_FIXED.variant(
    "the row of preset '{preset}' cannot become a folder: {host} does not accept that id",
    "Give it another id, or run 'dshpm preset remove'.",
)
PRESET_FORMS_DIFFER = NOT_FIXED.variant(
    "the row and the folder of preset '{preset}' differ, and only you know which is right",
    "Copy the row's edits into the folder, and delete the row.",
)
