"""Choosing among versions by what their code needs, and overriding that."""

from dsh_pm.diagnostics import packages
from dsh_pm.diagnostics.declaration import INFO, WARNING, Diagnostic

PASSED_OVER = packages.HELD_BACK.variant(
    "{package} does not load on {host}, so {version} is taken: {cause}",
    "To take the newer one anyway, add that exact version with --accept-risk.",
)
UPDATE_DOES_NOT_LOAD = packages.HELD_BACK.variant(
    "{plugin} stays as it is, since its update does not load on {host}: {cause}",
    "To take it anyway, run 'dshpm update {plugin} --accept-risk'.",
    WARNING,
)
SEARCH_ENDED = packages.HELD_BACK.variant(
    "the {count} versions of {plugin} before this one do not load on {host} either, and older ones were not tried"
)
FAULT_ACCEPTED = packages.RISK_ACCEPTED.variant(
    "allowed at your own risk: {cause}", "If DSH does not start, run 'dshpm undo'.", WARNING
)
_EXCLUDES = "{package} requires {field} '{wanted}', which excludes {host}; that DSH will not load it"
INCOMPATIBLE_BUT_COMPLETE = packages.INCOMPATIBLE.variant(
    _EXCLUDES + ". Nothing that it uses is missing from this DSH, so it may still work",
    "To try it, run 'dshpm add' for {plugin} with --accept-risk --boot. Or use a version that supports this DSH.",
)
INCOMPATIBLE_AND_UNREAD = packages.INCOMPATIBLE.variant(
    _EXCLUDES + ". dshpm found no certain fault in its code, but {cause}", INCOMPATIBLE_BUT_COMPLETE.hint
)
INCOMPATIBLE_AND_BROKEN = packages.INCOMPATIBLE.variant(
    _EXCLUDES + ". It would fail even if you forced it: {cause}",
    "Use a version that supports this DSH, or another DSH.",
)
INCOMPATIBLE_AND_UNBUILT = packages.INCOMPATIBLE.variant(INCOMPATIBLE_AND_BROKEN.message, "{advice}")
DEPRECATED = Diagnostic(
    "deprecated",
    WARNING,
    message="{package} is deprecated: {reason}",
    hint="'dshpm info {plugin}' lists its other versions.",
    explanation="The author has marked this version as one that should not be used. dshpm takes such a version only "
    "if you name it exactly, or if `add` finds no other that fits.",
)
DEPRECATED_SKIPPED = DEPRECATED.variant(
    "{plugin} {newest} is deprecated, so {version} is taken: {reason}",
    "To take it anyway: dshpm add {plugin}@{newest}",
    INFO,
)
WHAT_CHANGED = Diagnostic(
    "what-changed",
    INFO,
    message="what changed in {plugin}: {url}",
    hint="",
    explanation="The page shows the commits between the installed version and the new one. If the package does not "
    "record its commits, it shows those between the days of the two releases, or only the repository.",
)
