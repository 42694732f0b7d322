"""What `lint` tells a plugin's author."""

from dsh_pm.diagnostics import bundles, general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

NOT_A_FOLDER = general.BAD_SOURCE.variant(
    "{path} is not a folder", "Give the folder that holds package.json. For a tarball, run 'dshpm info'."
)
PACK_FAILED = Diagnostic(
    "pack-failed",
    ERROR,
    message="pnpm could not pack {package}: {cause}",
    hint="Fix that, so that 'pnpm pack' works in the folder.",
    explanation="`lint` judges the files that `pnpm pack` puts into the tarball, and packing failed. A package with "
    "`workspace:` dependencies can be packed only after `pnpm install`.",
)
NO_VERSION = PACK_FAILED.variant("package.json has no version, so it cannot be published", 'Add "version": "0.1.0".')
MANIFEST_BOM = bundles.BUNDLE_INVALID.variant(
    "package.json starts with a byte order mark, which 'npm publish' keeps and DSH cannot read",
    "Save it as UTF-8 without one.",
    WARNING,
)

NOT_PACKED = Diagnostic(
    "not-packed",
    ERROR,
    message="{file} is needed to load the plugin, and is in the folder, but would not be published",
    hint='Add it to "files" in package.json. Without "files", .npmignore or .gitignore decides.',
    explanation="The plugin needs a file that the published package would not have. Add it to `files` in "
    "`package.json`, or build it before you publish.",
)
NO_FILE = NOT_PACKED.variant("{file} is needed to load the plugin, and does not exist", "Create it, or fix the name.")
NEEDS_BUILD = NOT_PACKED.variant(
    NO_FILE.message, 'If the script "build" makes it, run that first. Publishing runs it only if "prepack" calls it.'
)
NOT_BUILT = Diagnostic(
    "not-built",
    ERROR,
    message='{file} does not exist yet, so the plugin was not judged; the script "{script}" may make it',
    hint="Build the plugin first, or let lint run that script with --allow-build {name}.",
    explanation="A file that the plugin needs is missing, and a script that runs at publishing may make it. `lint` "
    "runs no script without your consent. Build first, or give `--allow-build NAME`.",
)
NOT_BUILT_BY_PACKING = NOT_BUILT.variant(NOT_BUILT.message, "Run that script first. Packing does not run it.")

RANGE_TOO_WIDE = Diagnostic(
    "range-too-wide",
    ERROR,
    message="the declared range includes DSH {failing}, where the plugin does not load",
    hint="Fix the faults, or narrow the range. None was found on DSH {working}.",
    explanation="The plugin's DSH range (`engines.dsh`, or else its `@deepseek-ai/dsh*` peers) includes a DSH on "
    "which it does not load. A plugin with no range claims every DSH. Fix the code, or narrow the range.",
)
RANGE_MISSING = RANGE_TOO_WIDE.variant(
    "the plugin declares no DSH range, and does not load on DSH {failing}",
    'Fix the faults, or declare a range in "engines": {{"dsh": "..."}}. None was found on DSH {working}.',
)
RANGE_TOO_NARROW = Diagnostic(
    "range-too-narrow",
    WARNING,
    message="{field} '{wanted}' excludes {host}, which therefore skips the plugin, but nothing that it uses is missing",
    hint="Try it on that DSH, and widen the range if it works. A prerelease such as 0.2.1-rc.2 is below 0.2.1.",
    explanation="The plugin's DSH range excludes a DSH that has all that its code needs to load. Test it there, and "
    "widen the range. It is only a note for a DSH that does not check ranges, since nobody is locked out.",
)
RANGE_UNCHECKED = RANGE_TOO_NARROW.variant(
    "{field} '{wanted}' excludes {host}, but nothing that the plugin uses is missing there", "", INFO
)
NO_KNOWN_HOST = RANGE_TOO_NARROW.variant(
    "the declared range includes no DSH that dshpm knows ({versions})",
    "Check the range. To judge it against another DSH, give --dsh PATH.",
)
RANGE_IGNORED = Diagnostic(
    "range-ignored",
    WARNING,
    message="DSH does not read dsh.engines",
    hint='Write the range as "engines": {{"dsh": "..."}}.',
    explanation="DSH takes a plugin's range from `engines.dsh`, or else from its `@deepseek-ai/dsh*` peers. It does "
    "not read `dsh.engines`.",
)
