"""Finding and measuring DSH."""

from dsh_pm.diagnostics.declaration import ERROR, WARNING, Diagnostic
from dsh_pm.diagnostics.general import UNKNOWN

HOST_FAILED = Diagnostic(
    "host-failed",
    ERROR,
    message="{program} does not run as DSH: {cause}",
    hint="Name a working DSH with --dsh PATH, or check against a version with --dsh-version V.",
    explanation="The program that dshpm took for DSH is missing or does not run. Check `--dsh` and `DSHPM_DSH`, or "
    "give `--dsh-version` to work without an installed DSH.",
)
HOST_MISSING = HOST_FAILED.variant("there is no DSH at {program}", "Check --dsh and DSHPM_DSH.")
BAD_VERSION = Diagnostic(
    "bad-version",
    ERROR,
    message="'{text}' is not a valid DSH version",
    hint="Give one such as 0.2.1-rc.2.",
    explanation="`--dsh-version` takes a version as npm writes it (0.2.1-rc.2) or as PyPI does (0.2.1rc2).",
)
HOST_ROW_BROKEN = Diagnostic(
    "host-row-broken",
    ERROR,
    message="{host} will not start: its own row '{subject}' imports {package}, which this build of DSH does not have",
    hint="Run 'dshpm disable {subject}', or install another build of DSH.",
    explanation="The installed DSH is incomplete: one of its own rows imports a package that it does not have, and "
    "this DSH stops when a row fails. Disable that row, or install another build.",
)

DESKTOP_RUNNING = Diagnostic(
    "desktop-running",
    ERROR,
    message="the Desktop app is running (process {pid}), and its profile can be changed only while it is closed",
    hint="Quit DeepSeek Harness fully, also from the tray or the Dock, and try again. --dry-run works meanwhile.",
    explanation="The Desktop app owns the profile `desktop`, and holds its files open while it runs. Quit the app "
    "fully; closing its window may leave it running.",
)

_TRY = "'dshpm doctor --boot' starts DSH for real. To read it again, run 'dshpm cache clean'."
UNKNOWN_PACKAGES = UNKNOWN.variant(
    "the packages of {host} are unknown, so imported names, config values and page modules were not checked: {cause}",
    _TRY,
    WARNING,
)
UNKNOWN_SERVICES = UNKNOWN.variant(
    "the services of {host} are unknown, so rows that wait for a service were not checked: {cause}", _TRY, WARNING
)
UNKNOWN_ABILITIES = UNKNOWN.variant(
    "how {host} treats a faulty row or bundle is unknown, so it was guessed from the version: {cause}", _TRY, WARNING
)
UNKNOWN_SEEDS = UNKNOWN.variant(
    "the page modules of {host} are unknown, so what plugins require in the browser was not checked: {cause}",
    "Open DSH's page after you add a plugin.",
    WARNING,
)
UNKNOWN_TEMPLATES = UNKNOWN.variant(
    "the default profiles of {host} are unknown, so those of DSH {other} were assumed: {cause}", _TRY, WARNING
)
UNKNOWN_BUNDLES = UNKNOWN.variant(
    "the list of bundles in {host} is unknown, so that of DSH {other} was assumed: {cause}", _TRY, WARNING
)
UNKNOWN_REQUIRED = UNKNOWN.variant("which rows {host} must have in order to start is unknown: {cause}", _TRY)
UNKNOWN_ENV = UNKNOWN.variant("which variables {host} refuses in a .env file is unknown: {cause}", _TRY)
UNKNOWN_PARTS = {
    "env": UNKNOWN_ENV,
    "packages": UNKNOWN_PACKAGES,
    "services": UNKNOWN_SERVICES,
    "abilities": UNKNOWN_ABILITIES,
    "seeds": UNKNOWN_SEEDS,
    "templates": UNKNOWN_TEMPLATES,
    "bundles": UNKNOWN_BUNDLES,
    "required": UNKNOWN_REQUIRED,
}
