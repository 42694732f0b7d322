"""Finding pnpm, its failures, and its settings."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

_INSTALL_PNPM = "Install pnpm 11 or later. Or install Node.js with npm, and dshpm downloads pnpm itself."
MISSING = Diagnostic(
    "pnpm-missing",
    ERROR,
    message="neither pnpm 11 or later nor npm is on PATH",
    hint=_INSTALL_PNPM,
    explanation="dshpm needs pnpm 11 or later, or npm to download it. Install one of them, or correct `DSHPM_PNPM`.",
)
BAD_VARIABLE = MISSING.variant("DSHPM_PNPM is set to {path}, which is not a program", "Correct it, or unset it.")
DOWNLOAD_FAILED = MISSING.variant(
    "npm could not download pnpm 12: {cause}",
    "To use a mirror, write registry=URL in ~/.npmrc. To use a proxy, set HTTPS_PROXY. Or install pnpm 11 or later.",
)
NO_BUILD = MISSING.variant("pnpm 12 has no build for this machine", _INSTALL_PNPM)

_FAILED = "{failure}: {cause}"
FAILED = Diagnostic(
    "pnpm-failed",
    ERROR,
    message=_FAILED,
    hint="Fix what pnpm reports, and try again.",
    explanation="pnpm or an install script failed, or pnpm did not install what was planned. Fix what it reports.",
)
SCRIPT_FAILED = FAILED.variant(
    "the {script} script of {package} failed:\n{output}",
    "Fix what the script reports, or give --deny-build {package} to install without running it.",
)
NOT_INSTALLED = FAILED.variant("pnpm reported success but did not install {plugin}", "Check DSHPM_PNPM.")
OTHER_VERSION = FAILED.variant(
    "pnpm installed {package}, not the {plugin} {version} that was planned", "Try again, or name the version."
)
PATCH_FAILED = FAILED.variant(_FAILED, "Fix the patch, or delete it from patchedDependencies in pnpm-workspace.yaml.")
DISK_FULL = general.DISK_FULL.variant(_FAILED, "Free some disk space and try again.")
FILES_IN_USE = general.FILES_IN_USE.variant(
    _FAILED, "Quit DSH, which may have these files open. Check that you can write to the folder, and try again."
)
NOT_FOUND = general.NOT_FOUND.variant(_FAILED, "Check the name and the registry in .npmrc.")
NETWORK = general.NETWORK.variant(
    _FAILED, "Check the network. To use a mirror, write registry=URL in ~/.npmrc. To use a proxy, set HTTPS_PROXY."
)
BEHIND_PROXY = general.NETWORK.variant(
    _FAILED,
    "Check the network, and the proxy {proxy} in {variable}; NO_PROXY names the hosts that skip it. "
    "To use a mirror, write registry=URL in ~/.npmrc.",
)
FORGE_UNREACHABLE = general.NETWORK.variant(
    _FAILED,
    "Check the network. To use a proxy, set HTTPS_PROXY. A mirror in git's url.MIRROR.insteadOf serves repositories, "
    "but not an archive that the lock file names: remove that plugin and add it again.",
)
UNTRUSTED = general.NETWORK.variant(
    _FAILED, "If your network has its own certificate authority, write cafile=FILE in ~/.npmrc."
)
REGISTRY_REFUSED = Diagnostic(
    "registry-refused",
    ERROR,
    message=_FAILED,
    hint="Check your login to the registry in .npmrc.",
    explanation="The registry answered 401 or 403. Check your login in `.npmrc`.",
)
NO_SUCH_VERSION = Diagnostic(
    "no-such-version",
    ERROR,
    message=_FAILED,
    hint="Leave the version out to get the newest.",
    explanation="The registry has no version that matches the range or tag. Leave it out to get the newest.",
)
NO_LATEST_VERSION = NO_SUCH_VERSION.variant(_FAILED, "It has no 'latest' tag. Name a version or a tag after an @.")
NO_VERSION_OF_DEPENDENCY = NO_SUCH_VERSION.variant(
    _FAILED,
    "A package needs a version of {name} that your registry lacks. Try an older version of the plugin, or tell its "
    "author. If you use a mirror, it may be out of date.",
)
TOO_NEW = Diagnostic(
    "too-new",
    ERROR,
    message=_FAILED,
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
FOLDER_MISSING = OTHER_DEPENDENCY.variant(
    "{plugin}, another dependency of this profile, cannot be installed: its folder {path} no longer exists",
    "Put the folder back, or run: dshpm remove {plugin}",
)

AUTO_INSTALL_PEERS = Diagnostic(
    "pnpm-setting",
    WARNING,
    message="'autoInstallPeers: false' is missing, so pnpm will install second copies of DSH's own packages",
    hint="Run 'dshpm doctor --fix'.",
    explanation="A setting in `pnpm-workspace.yaml` stops the change, or would break the profile. Edit that setting. "
    "`dshpm doctor --fix` restores `autoInstallPeers: false` if it is missing.",
)
HOST_PEER = AUTO_INSTALL_PEERS.variant(
    "{package} has DSH's own {peer} as a peer, and without 'autoInstallPeers: false' pnpm installs a second copy",
    "Set 'autoInstallPeers: false' in pnpm-workspace.yaml. If the line is missing, 'dshpm doctor --fix' adds it.",
)
UNUSED_PATCH = AUTO_INSTALL_PEERS.variant(
    "patchedDependencies has a patch for {key}, which does not apply to {package}",
    "Move the patch to the new version, or delete that line.",
)
ALL_BUILDS_ALLOWED = AUTO_INSTALL_PEERS.variant(
    "the scripts of {package} cannot be denied, because pnpm's dangerouslyAllowAllBuilds is on",
    "Turn that setting off.",
)
SCRIPTS_IGNORED = AUTO_INSTALL_PEERS.variant(
    "the scripts of {package} are allowed but do not run, because pnpm's ignoreScripts is on",
    "Turn that setting off, then run 'dshpm add {plugin} --force'.",
)
SETTINGS_KEPT = AUTO_INSTALL_PEERS.variant(
    "pnpm-workspace.yaml cannot be edited, so any settings for {plugin} stay in it", "Delete them by hand."
)
SETTING_REMOVED = Diagnostic(
    "setting-removed",
    INFO,
    message="{setting} is removed from pnpm-workspace.yaml together with {plugin}",
    hint="",
    explanation="A pnpm setting applied only to the removed plugin, so it is removed too. Patch files stay on disk.",
)
OLDER_PNPM = Diagnostic(
    "older-pnpm",
    WARNING,
    message="pnpm {major} installed this profile; this change reinstalls it from the store of pnpm 11 or later",
    hint="After that, 'dsh plugin' fails with pnpm {major}. Upgrade pnpm, or run 'pnpm install' in {folder}.",
    explanation="pnpm 10 and older use another store, and refuse a `node_modules` that a newer pnpm made. "
    "Upgrade pnpm, or run `pnpm install` in the profile to move it back.",
)
