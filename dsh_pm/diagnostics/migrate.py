"""Moving a profile to another DSH."""

from dsh_pm.diagnostics import rescue
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

DSH_CHANGED = Diagnostic(
    "dsh-changed",
    INFO,
    message="your last change was for DSH {version}; on {host} this no longer loads: {names}. Run '{command}'.",
    hint="",
    explanation="DSH's version is not the one of the profile's last change, and a plugin, row or preset does not load "
    "on this one. `dshpm migrate --dry-run` shows what would make the profile work on it.",
)

OFF_FOR_FAULT = rescue.PLUGIN_OFF.variant(
    "{plugin} is switched off, since no version of it was found that loads on {host}",
    "Once there is one: '{update}', then '{enable}'.",
)
OFF_FOR_RANGE = rescue.PLUGIN_OFF.variant(
    "{plugin} is switched off, since its declared range excludes {host}; no fault was found in its code",
    "To keep it on, migrate with --accept-risk. If this change is already made, undo it first.",
)

OVERRIDE_DROPPED = Diagnostic(
    "override-dropped",
    WARNING,
    message="{host} has no row '{subject}', so your override of it is now a comment at the end of the file",
    hint="{advice}",
    explanation="You override a row that another version of DSH has and this one does not, so DSH skips the override. "
    "`migrate` keeps it as a comment. Uncomment it if you go back to the other DSH.",
)
ID_CHANGED = Diagnostic(
    "override-moved",
    INFO,
    message="{host} calls the row '{subject}' '{new}', and your override now does too",
    hint="",
    explanation="One of DSH's own rows has another id or module in this version. `migrate` changed your override so "
    "that it still reaches the row.",
)
MODULE_CHANGED = ID_CHANGED.variant("in {host} the row '{subject}' loads {module}, and your override now names that")
DEFAULT_CARRIED = ID_CHANGED.variant("your default preset '{preset}' is now set in the row '{subject}'")

CANNOT_MIGRATE = Diagnostic(
    "cannot-migrate",
    ERROR,
    message="the profile cannot be made to work on {host}, because of the errors above",
    hint="Fix those, and migrate again, or stay with your DSH.",
    explanation="`migrate` changes nothing unless the result has no error. Either a fault remains that switching "
    "things off does not fix, or another version of a plugin could not be looked up.",
)
APP_MISSING = CANNOT_MIGRATE.variant(
    "this profile runs the app {subject}, which {host} does not have", "Use a DSH that has it, such as {other}."
)
LOOK_UP_FAILED = CANNOT_MIGRATE.variant(
    "{plugin} does not load on {host}, and its other versions could not be looked up",
    "Try again. To go on without it, run '{command}' first. 'dshpm rescue' needs no network.",
)

NOT_MEASURED = Diagnostic(
    "dsh-not-measured",
    ERROR,
    message="dshpm has no record of DSH {version}, so it cannot tell what loads there",
    hint="Give --fetch to download that DSH into the cache and measure it, or install it and give --dsh PATH.",
    explanation="`migrate` needs to know the DSH that it migrates to. With `--fetch` it downloads that version from "
    "your registry, with no install scripts, and starts it in a scratch home. A dry run without that only warns, and "
    "checks the declared ranges.",
)
_INSTALL_IT = "Install it in another way, and give --dsh PATH."
NOT_IN_REGISTRY = NOT_MEASURED.variant(
    "your registry has no version {version} of {package}; its newest are {versions}",
    "Check the version. If it is only on PyPI or in the Desktop app, install it, and give --dsh PATH.",
)
NOT_INSTALLABLE = NOT_MEASURED.variant("pnpm could not install DSH {version}: {cause}", _INSTALL_IT)
NO_NODE = NOT_MEASURED.variant("DSH {version} from npm needs Node, and there is no node on PATH", _INSTALL_IT)
DOES_NOT_RUN = NOT_MEASURED.variant("DSH {version} was fetched, but could not be measured: {cause}", _INSTALL_IT)
NO_HOST = NOT_MEASURED.variant("no DSH was found to migrate to", "Give --dsh PATH or --dsh-version V.")
