"""Reading a source, and fetching it with git or as a download."""

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.declaration import ERROR, INFO, WARNING, Diagnostic

_FORMS = "Give an npm name, github:owner/repo, a git URL, a folder, or a .tgz or .zip."
_FRAGMENTS = "Write #REF, #semver:RANGE, #path:/folder or #REF&path:/folder."

BAD_TEXT = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: it is empty, starts with '-', or has a control character", _FORMS
)
BAD_URL = general.BAD_SOURCE.variant("'{text}' is not a valid source: {cause}", _FORMS)
BAD_NAME = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: it is neither a package name nor an existing folder", _FORMS
)
BAD_VERSION = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: '{wanted}' is not a version, range or tag", _FORMS
)
WINDOWS_PATH = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: it is a Windows path, and this is not Windows", "Give a path on this machine."
)
BAD_REPOSITORY = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: a repository is named owner/repo",
    "For a subfolder, write owner/repo#path:/folder.",
)
NO_HOST = general.BAD_SOURCE.variant("'{text}' is not a valid source: it has no host name", _FORMS)
NPM_PAGE = general.BAD_SOURCE.variant("'{text}' is not a valid source: it is a web page", "Give the package's name.")
GITHUB_PAGE = general.BAD_SOURCE.variant(
    "'{text}' is not a valid source: this page does not name a branch, tag or commit",
    "Give github:{repository}, with #TAG for one release, or the address of a release's archive.",
)
BAD_FRAGMENT = general.BAD_SOURCE.variant("'#{text}' is not a branch, tag, commit or version range", _FRAGMENTS)
UNSAFE_FRAGMENT = general.BAD_SOURCE.variant(
    "'{text}' is not valid: a ref cannot start with '-', and a folder must be inside its repository", _FRAGMENTS
)

GIT_MISSING = Diagnostic(
    "git-missing",
    ERROR,
    message="git sources need git, which is not on PATH",
    hint="Install git.",
    explanation="dshpm fetches git sources with your own git. Install it, and put it on PATH.",
)
GIT_FAILED = Diagnostic(
    "git-failed",
    ERROR,
    message="git could not fetch {address}: {cause}",
    hint="Check the address, and that git can read the repository without asking for a password. "
    "To use a proxy, set HTTPS_PROXY. To use a mirror, set url.MIRROR.insteadOf with 'git config --global'.",
    explanation="git could not read the repository. Check the address, the network and your credentials. "
    "Without a terminal, git and ssh may not ask for a password, so use a credential helper or ssh-agent.",
)
SUBMODULE_FAILED = GIT_FAILED.variant("git could not fetch the submodules of {address}: {cause}", GIT_FAILED.hint)
NO_SUCH_REF = Diagnostic(
    "no-such-ref",
    ERROR,
    message="{address} has no branch or tag '{ref}'",
    hint="It has: {names}.",
    explanation="The repository has no such branch, tag or commit. Pick one of those listed.",
)
EMPTY_REPOSITORY = NO_SUCH_REF.variant("{address} has no branch or tag '{ref}'", "The repository is empty.")
NO_SUCH_COMMIT = NO_SUCH_REF.variant("{address} has no commit {commit}", "Check the hash.")

NO_SUCH_PATH = general.NOT_FOUND.variant("{path} does not exist", "{suggestion}Check the path.")
NO_SUCH_FOLDER = general.NOT_FOUND.variant("{address} has no folder '{folder}' at {commit}", "Check the path.")
SEVERAL_PLUGINS = Diagnostic(
    "several-plugins",
    ERROR,
    message="{source} contains {count} plugins",
    hint="Name one:{choices}",
    explanation="The source contains more than one plugin. Name one of those listed.",
)
SEVERAL_IN_ARCHIVE = SEVERAL_PLUGINS.variant(
    "{source} contains {count} plugins", "Unpack it and add one of these folders:{choices}"
)
NO_MANIFEST = general.NOT_A_PLUGIN.variant("{source} has no package.json", "Check the source.")
ONLY_PRESETS = general.NOT_A_PLUGIN.variant(
    "{source} has no package.json", "It contains presets: dshpm preset add {source}"
)
BAD_MANIFEST = general.NOT_A_PLUGIN.variant("the package.json of {source} cannot be read: {cause}", "Fix it there.")
NO_PACKAGE_NAME = general.NOT_A_PLUGIN.variant("the package.json of {source} has no name", "Fix it there.")
BAD_PACKAGE_NAME = general.NOT_A_PLUGIN.variant(
    "the package.json of {source} cannot be used: {name!r} is not a valid package name", "Fix it there."
)

BAD_ARCHIVE = Diagnostic(
    "bad-archive",
    ERROR,
    message="{archive} cannot be unpacked: {cause}",
    hint="Download it again.",
    explanation="An archive is damaged, its file names are not UTF-8, or one of its paths points outside it. "
    "Download it again, or unpack it and add the folder.",
)
NOT_AN_ARCHIVE = BAD_ARCHIVE.variant(
    "{archive} cannot be unpacked: it is neither a zip nor a tar file", "Download it again."
)
UNFINISHED_ARCHIVE = BAD_ARCHIVE.variant(
    "{archive} cannot be unpacked: it is empty or starts with zeros, like an unfinished download", "Download it again."
)
NAMES_NOT_UTF8 = BAD_ARCHIVE.variant(
    "the file names in {archive} are not UTF-8 but in a code page such as GBK",
    "Unpack it yourself, and add the folder.",
)
PATH_OUTSIDE = BAD_ARCHIVE.variant(
    "{archive} contains '{member}', which points outside its folder", "Do not install it."
)
TOO_MANY_BYTES = general.TOO_LARGE.variant(
    "{archive} unpacks to more than the limit of {limit} GiB", "Check that it is a plugin."
)
TOO_MANY_ENTRIES = general.TOO_LARGE.variant(
    "{archive} unpacks to more than the limit of {limit:,} entries", "Check that it is a plugin."
)

DOWNLOAD_TOO_LARGE = general.TOO_LARGE.variant(
    "{address} is larger than the limit of {limit} MiB", "Check the address."
)
DOWNLOAD_FAILED = general.NETWORK.variant(
    "could not download {address}: {cause}", "Check the address and the network. To use a proxy, set {variable}."
)
PROXY_FAILED = general.NETWORK.variant(
    "could not download {address} through the proxy {proxy}: {cause}",
    "Check the address, and the proxy in {variable} or your system settings. To skip the proxy, set NO_PROXY.",
)
UNTRUSTED = general.NETWORK.variant(
    "could not download {address} securely: {cause}",
    "If your network has its own certificate authority, set SSL_CERT_FILE to the file with its certificate.",
)
CATALOG_OFFLINE = general.NETWORK.variant("{message}", "{advice} To use another index, set DSHPM_CATALOG.")

BAD_CATALOG = Diagnostic(
    "bad-catalog",
    ERROR,
    message="{location} is not JSON: {cause}",
    hint="Check DSHPM_CATALOG.",
    explanation="The plugin index is missing or has the wrong format. Check `DSHPM_CATALOG`.",
)
NO_CATALOG = BAD_CATALOG.variant("there is no index at {location}", "Check DSHPM_CATALOG.")
NO_PLUGIN_LIST = BAD_CATALOG.variant("{location} has no list of plugins", "Check DSHPM_CATALOG.")
NEWER_CATALOG = BAD_CATALOG.variant(
    "{location} has format {format}, and this dshpm reads only format 1", "Update dshpm, or check DSHPM_CATALOG."
)
CATALOG_NOT_FETCHED = BAD_CATALOG.variant("only 'dshpm search' fetches {location}", "Run 'dshpm search WORDS' first.")
CATALOG_FROM_NPM = general.NETWORK.variant(
    "the index could not be read at {address}, so it comes from the npm package {package}",
    "To go straight there, set DSHPM_CATALOG=npm:{package}",
    INFO,
)
NO_CATALOG_ON_NPM = general.NETWORK.variant(
    "the npm package {package}, which holds the same index, could not be used either: {cause}",
    "Check the registry in your .npmrc, or name another index in DSHPM_CATALOG.",
)
STALE_CATALOG = Diagnostic(
    "stale-catalog",
    WARNING,
    message="the index could not be fetched, so a copy that is {days:.0f} days old is used",
    hint="{cause}. {advice}",
    explanation="The plugin index could not be fetched, so an older copy is used. Check the network, or name a "
    "mirror in `DSHPM_CATALOG`.",
)
