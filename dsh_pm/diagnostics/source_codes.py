"""Codes about sources and pnpm."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic

PNPM_FAILED_TEXT = "{failure}: {cause}"
FAILED = Diagnostic(
    "pnpm-failed",
    ERROR,
    message=PNPM_FAILED_TEXT,
    hint="Fix what pnpm reports, and try again.",
    explanation="pnpm or an install script failed, or pnpm did not install what was planned. Fix what it reports.",
)
NOT_INSTALLED = FAILED.variant("pnpm reported success but did not install {plugin}", "Check DSHPM_PNPM.")
NOT_FOUND = general.NOT_FOUND.variant(PNPM_FAILED_TEXT, "Check the name and the registry in .npmrc.")
NETWORK = general.NETWORK.variant(
    PNPM_FAILED_TEXT,
    "Check the network. To use a mirror, write registry=URL in ~/.npmrc. To use a proxy, set HTTPS_PROXY.",
)
REGISTRY_REFUSED = Diagnostic(
    "registry-refused",
    ERROR,
    message=PNPM_FAILED_TEXT,
    hint="Check your login to the registry in .npmrc.",
    explanation="The registry answered 401 or 403. Check your login in `.npmrc`.",
)
NO_SUCH_VERSION = Diagnostic(
    "no-such-version",
    ERROR,
    message=PNPM_FAILED_TEXT,
    hint="Leave the version out to get the newest.",
    explanation="The registry has no version that matches the range or tag. Leave it out to get the newest.",
)
TOO_NEW = Diagnostic(
    "too-new",
    ERROR,
    message=PNPM_FAILED_TEXT,
    hint="Wait, or list it under minimumReleaseAgeExclude in pnpm-workspace.yaml.",
    explanation="The version is newer than pnpm's `minimumReleaseAge` allows. Wait, or list it under "
    "`minimumReleaseAgeExclude` in `pnpm-workspace.yaml`.",
)
OTHER_DEPENDENCY = Diagnostic(
    "other-dependency",
    ERROR,
    message="{plugin}, another dependency of this profile, cannot be installed: {cause}",
    hint="Remove it first: dshpm remove {plugin}",
    explanation="pnpm installs all dependencies of a profile together, and another one of them fails. Remove that one.",
)

AUTO_INSTALL_PEERS = Diagnostic(
    "pnpm-setting",
    WARNING,
    message="'autoInstallPeers: false' is missing, so pnpm will install second copies of DSH's own packages",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A setting in `pnpm-workspace.yaml` stops the change, or would break the profile. Edit that setting. "
    "`dshpm doctor --fix` restores `autoInstallPeers: false` if it is missing.",
)
