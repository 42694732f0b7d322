"""Codes that several areas report. An area adds its own wording with `variant`."""

from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

NOT_FOUND = Diagnostic(
    "not-found",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Check the path.",
    explanation="A package, file or folder does not exist. Check its name, and for a package the registry in `.npmrc`.",
)
IS_A_FOLDER = NOT_FOUND.variant("a file operation failed: {cause}", "This is a folder. Give the path of a file.")
NAME_TOO_LONG = NOT_FOUND.variant("a file operation failed: {cause}", "Give a shorter name or path.")
TOO_LARGE = Diagnostic(
    "too-large",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Make the file smaller.",
    explanation="A file or an archive is larger than one of dshpm's limits. Check that it is the file you meant.",
)
DISK_FULL = Diagnostic(
    "disk-full",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Free some disk space and try again.",
    explanation="The disk has no space left. Free some, and run the command again.",
)
FILES_IN_USE = Diagnostic(
    "files-in-use",
    ERROR,
    message="a file operation failed: {cause}",
    hint="Check that you can write there, and quit DSH if it has the file open.",
    explanation="A file cannot be written. Quit DSH, which may have it open, and check the permissions.",
)
READ_ONLY = Diagnostic(
    "read-only",
    ERROR,
    message="the disk cannot be written: {cause}",
    hint="Make that disk writable and try again.",
    explanation="dshpm has to write to a disk or to its cache folder, and that place is read-only. Make it writable. "
    "`DSHPM_CACHE_DIR` moves the cache to another folder.",
)
CACHE_READ_ONLY = READ_ONLY.variant(
    "dshpm's cache cannot be written: {cause}", "Make {folder} writable, or set DSHPM_CACHE_DIR to another folder."
)
NETWORK = Diagnostic(
    "network",
    ERROR,
    message="could not reach {address}: {cause}",
    hint="Check the network and your proxy settings.",
    explanation="A registry or another address did not answer. Check the network, and your mirror and proxy settings.",
)
INTERRUPTED = Diagnostic(
    "interrupted",
    ERROR,
    message="the command was interrupted",
    hint="",
    explanation="This command, or an earlier one, was stopped before it finished. Its change is reverted. "
    "Run it again if you still want it.",
)
LOCKED = Diagnostic(
    "locked",
    ERROR,
    message="another program keeps changing the profile",
    hint="Wait for it to finish, and try again.",
    explanation="Another program is changing the profile. dshpm waits up to 120 seconds for its lock. "
    "Let that program finish, or stop it.",
)
UNREADABLE = Diagnostic(
    "unreadable",
    ERROR,
    message="{name} cannot be read: {cause}",
    hint="Fix that line by hand. If the file is past repair, run 'dshpm rescue'.",
    explanation="A file that the command needs does not parse. Run `dshpm doctor --fix`, or fix the line by hand.",
)
WRONG_FIELD = UNREADABLE.variant("{field} in package.json must be {kind}", "Fix it by hand.")
NOT_A_LIST = UNREADABLE.variant("cordis.patch.yml does not hold a list", UNREADABLE.hint)
NO_PROFILE = Diagnostic(
    "no-profile",
    ERROR,
    message="there is no profile '{name}' in {home}",
    hint="'dshpm profile list' shows the profiles.",
    explanation="No profile has that name. `dshpm profile list` shows them. `dshpm add` creates a new one.",
)
NO_PROFILE_AMONG = NO_PROFILE.variant(NO_PROFILE.message, "{suggestion}Profiles: {names}.")
NO_PROFILE_YET = NO_PROFILE.variant(NO_PROFILE.message, "There are no profiles yet. 'dshpm add' creates one.")
NO_DESKTOP_PROFILE = NO_PROFILE.variant(
    "there is no desktop profile in {home}", "Start the Desktop app once, which creates it, and quit the app."
)
CANNOT_EDIT = Diagnostic(
    "cannot-edit",
    ERROR,
    message="{name}: {cause}",
    hint="Make this edit by hand, or replace the YAML alias with its value first.",
    explanation="dshpm cannot make this edit without changing something else too, as with a YAML alias. "
    "Make the edit by hand.",
)
NEWER_FORMAT = Diagnostic(
    "newer-format",
    ERROR,
    message="a newer dshpm wrote this file, in format {version}",
    hint="Upgrade dshpm.",
    explanation="A newer dshpm wrote the file, in a format that this one cannot read. Upgrade dshpm.",
)
UNKNOWN = Diagnostic(
    "unknown",
    INFO,
    message="no DSH was found, so the newest known DSH was assumed, and version ranges were not checked",
    hint="Give --dsh PATH or --dsh-version V.",
    explanation="dshpm could not check something: DSH is not installed, a part of it could not be read, or a `!!js` "
    "expression decides. Give `--dsh` or `--dsh-version`, or start DSH for real with `--boot`.",
)
UNCHANGED = Diagnostic(
    "unchanged",
    INFO,
    message="{name} is already as requested",
    hint="",
    explanation="The profile is already as you asked, so there was nothing to do.",
)
MASKED = Diagnostic(
    "masked",
    WARNING,
    message="the home patch file replaces the config of row '{row}', so this edit has no effect",
    hint="Edit it there. That file applies to all profiles.",
    explanation="A later layer, a group or a setting overrides the value, so the edit has no effect. Edit it there.",
)
IN_BOX = Diagnostic(
    "in-box",
    ERROR,
    message="'{name}' is part of DSH itself",
    hint="To switch a row off, run 'dshpm disable ROW'.",
    explanation="The package or row comes with DSH, so it cannot be removed. You can `disable` its rows.",
)
NOT_A_PLUGIN = Diagnostic(
    "not-a-plugin",
    ERROR,
    message="{package} is not a DSH plugin",
    hint="Check the name.",
    explanation="The source holds no DSH plugin. Check the name, or name the folder that holds the plugin.",
)
BAD_KEY = Diagnostic(
    "bad-key",
    ERROR,
    message="{cause}",
    hint="Write a key like this: presets.0.files.0.path",
    explanation="The config key is not valid, or does not fit the shape of the config. Join its parts with dots, "
    "as in `presets.0.files.0.path`.",
)
BAD_SOURCE = Diagnostic(
    "bad-source",
    ERROR,
    message="'{text}' is not a valid source: {cause}",
    hint="Give an npm name, a git address, a folder or an archive.",
    explanation="The text is not an npm name, a git address, a folder or an archive; or two sources give the same "
    "package.",
)
HAND_COPIED = Diagnostic(
    "hand-copied",
    INFO,
    message="{folder} was not installed by pnpm, so it stays",
    hint="Delete it by hand if you do not need it.",
    explanation="A folder in `node_modules` was copied there by hand, so dshpm does not delete it.",
)
