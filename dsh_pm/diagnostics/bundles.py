"""Entries of dsh.profile.bundles that DSH cannot use."""

from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic
from dsh_pm.diagnostics.general import UNKNOWN

_FIX = "Run 'dshpm doctor --fix'."
_OTHER_RELEASE = "Use another release of it, such as the one on npm, or tell its author."

BUNDLE_MISSING = Diagnostic(
    "bundle-missing",
    ERROR,
    message="the bundle {plugin} is listed but not installed, {outcome}",
    hint=_FIX,
    explanation="A bundle in `dsh.profile.bundles` is not installed. `dshpm doctor --fix` installs it, or removes the "
    "name if it is not a dependency.",
)
BUNDLE_INVALID = Diagnostic(
    "bundle-invalid",
    ERROR,
    message="DSH cannot read the package.json of {plugin}, {outcome}: {cause}",
    hint=_OTHER_RELEASE,
    explanation="This DSH cannot use a bundle's `package.json` or patch file. Use another release of the bundle.",
)
MANIFEST_BOM = BUNDLE_INVALID.variant(
    "DSH cannot read the package.json of {plugin}, {outcome}: it starts with a byte order mark", _OTHER_RELEASE
)
PATCH_LIST = BUNDLE_INVALID.variant(
    "{package} lists several patch files, which needs a newer DSH, {outcome}", _OTHER_RELEASE
)
PATCH_UNREADABLE = BUNDLE_INVALID.variant(
    "the patch file of {package} cannot be read, {outcome}: {cause}", _OTHER_RELEASE
)
PATCH_MISSING = BUNDLE_INVALID.variant(
    "the patch file of {package} cannot be read, {outcome}: it is not in the package", _OTHER_RELEASE
)
PATCH_INVALID = BUNDLE_INVALID.variant("in the patch file of {package}, {cause}, {outcome}", _OTHER_RELEASE)
NOT_A_BUNDLE = Diagnostic(
    "not-a-bundle",
    ERROR,
    message="{plugin} is listed as a bundle but does not declare dsh.bundle, {outcome}",
    hint=_FIX,
    explanation="A plain plugin is listed in `dsh.profile.bundles`. `dshpm doctor --fix` gives it a row instead.",
)
BUNDLE_REPEATED = Diagnostic(
    "bundle-repeated",
    ERROR,
    message="{subject} is listed {count} times, so {host} will not start",
    hint=_FIX,
    explanation="A bundle is listed more than once. An older DSH does not start; a newer one loads it once. "
    "`dshpm doctor --fix` removes the copies.",
)
BUNDLE_REPEATED_HARMLESSLY = BUNDLE_REPEATED.variant("{subject} is listed {count} times", _FIX, WARNING)
BUNDLE_UNLISTED = Diagnostic(
    "bundle-unlisted",
    INFO,
    message="{plugin} is installed but not listed, so it is off",
    hint="'dshpm enable {plugin}' switches it on; 'dshpm disable {plugin}' keeps it off.",
    explanation="A bundle is installed but not in `dsh.profile.bundles`. DSH's plugin page turns a bundle off in this "
    "way, and an install that was cut short leaves it so too. Run `dshpm enable` or `dshpm disable`.",
)
UNKNOWN_BUNDLE = UNKNOWN.variant(
    "{subject} seems to be a part of DSH, and its rows are unknown", "Name the DSH that uses it with --dsh."
)
