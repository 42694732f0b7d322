"""Finding and measuring DSH."""

from dsh_pm.diagnostics.declaration import ERROR, Diagnostic

HOST_FAILED = Diagnostic(
    "host-failed",
    ERROR,
    message="{program} does not run as DSH: {cause}",
    hint="Name a working DSH with --dsh PATH, or check against a version with --dsh-version V.",
    explanation="The program that dshpm took for DSH is missing or does not run. Check `--dsh` and `DSHPM_DSH`, or "
    "give `--dsh-version` to work without an installed DSH.",
)
