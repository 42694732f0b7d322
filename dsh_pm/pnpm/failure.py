"""What a failed pnpm run means. The cause comes from error codes, since the rest of the text holds package names."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from dsh_pm.diagnostics import general, source_codes
from dsh_pm.diagnostics.finding import Diagnostic, Refusal
from dsh_pm.diagnostics.source_codes import FAILED, NO_SUCH_VERSION, PNPM_FAILED_TEXT
from dsh_pm.formats import secrets
from dsh_pm.formats.values import mapping
from dsh_pm.system import context

_MAX_LINES = 8
_MAX_WIDTH = 1000
"""Only a line too long to be a sentence, such as minified code, is cut."""
_NOISE = r"Progress|\W*WARN|at |Packages|✓|[+↓-]+$|This error happened while installing a direct dependency"
_HEADING = r"ERR_PNPM_|^\W*(ERROR|Error|E[A-Z]{3,})\b"
_CODE = r"(?<![\w/@.-])(?:ERR_[A-Z_\d]+|E[A-Z_\d]{3,})(?![\w/@-])"
# pnpm 12 gives no code for an error of the system, but that error's own text and number.
_SYSTEM_ERROR = r"[^:(]+ \(os error \d+\)"
# The `add` of pnpm 12 has one code for every answer of a registry.
_HTTP_STATUS = r"HTTP status client error \((\d+)"
_MISSING_VERSION = r"No matching version found for (?P<name>@?[^@\s]+)@(?P<wanted>\S+)"

DISK_FULL = general.DISK_FULL.variant(PNPM_FAILED_TEXT, "Free some disk space and try again.")
FILES_IN_USE = general.FILES_IN_USE.variant(
    PNPM_FAILED_TEXT,
    "Quit DSH, which may have these files open. Check that you can write to the folder, and try again.",
)
PATCH_FAILED = FAILED.variant(
    PNPM_FAILED_TEXT, "Fix the patch, or delete it from patchedDependencies in pnpm-workspace.yaml."
)

# Windows gives an error's text in the user's language, so its number decides. No other system ends it with a full stop.
_ON_WINDOWS = r"[.。] \(os error ({})\)"

_CAUSES = (
    ("ENOSPC|No space left", DISK_FULL),
    (_ON_WINDOWS.format("39|112"), DISK_FULL),
    ("EPERM|EBUSY|EACCES|EROFS|Permission denied|not permitted|Read-only file", FILES_IN_USE),
    (_ON_WINDOWS.format("5|32|33"), FILES_IN_USE),
    ("FETCH_40[13]|E40[13]", source_codes.REGISTRY_REFUSED),
    ("FETCH_404|E404|PACKAGE_NOT_FOUND", source_codes.NOT_FOUND),
    ("RELEASE_AGE|NO_MATURE", source_codes.TOO_NEW),
    ("NO_MATCHING_VERSION|NO_VERSIONS", NO_SUCH_VERSION),
    ("_PATCH", PATCH_FAILED),
    (
        r"ECONN|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|E(NET|HOST)UNREACH|NETWORK|META_FETCH|FETCH_\d|Connection ",
        source_codes.NETWORK,
    ),
)
# These failures have a general code, or none. No package name can hold one of the phrases.
_NO_ANSWER = r"fetch failed|error sending request|timed out|resolve host|Failed to connect|unable to access"
_UNTRUSTED = r"peer certificate|verify the first certificate|self.signed certificate|issuer certificate"
_FORGE = r"codeload\.github\.com|unable to access|git (ls-remote|fetch|clone)"
_PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")

_BAD_INPUT = (
    r"ERR_PNPM_\w*(GIT|PEER|ENGINE|CATALOG|OVERRIDE|TRUST|EXOTIC|TARBALL|LINKED|OFFLINE|LOCKFILE|CONFIG|VERSION_UNION)"
    r"|(?i:pnpmfile|pnpm-workspace\.yaml|pnpm-lock\.yaml|yaml.?(parse|exception))"
)

SCRIPT_FAILED = FAILED.variant(
    "the {script} script of {package} failed:\n{output}",
    "Fix what the script reports, or give --deny-build {package} to install without running it.",
)
BEHIND_PROXY = general.NETWORK.variant(
    PNPM_FAILED_TEXT,
    "Check the network, and the proxy {proxy} in {variable}; NO_PROXY names the hosts that skip it. "
    "To use a mirror, write registry=URL in ~/.npmrc.",
)
FORGE_UNREACHABLE = general.NETWORK.variant(
    PNPM_FAILED_TEXT,
    "Check the network. To use a proxy, set HTTPS_PROXY. A mirror in git's url.MIRROR.insteadOf serves repositories, "
    "but not an archive that the lock file names: remove that plugin and add it again.",
)
UNTRUSTED = general.NETWORK.variant(
    PNPM_FAILED_TEXT, "If your network has its own certificate authority, write cafile=FILE in ~/.npmrc."
)
NO_LATEST_VERSION = NO_SUCH_VERSION.variant(
    PNPM_FAILED_TEXT, "It has no 'latest' tag. Name a version or a tag after an @."
)
NO_VERSION_OF_DEPENDENCY = NO_SUCH_VERSION.variant(
    PNPM_FAILED_TEXT,
    "A package needs a version of {name} that your registry lacks. Try an older version of the plugin, or tell its "
    "author. If you use a mirror, it may be out of date.",
)


class FailedScript(NamedTuple):
    folder: str
    """pnpm shortens a long one to `...` and its end."""
    name: str
    lines: list[str]
    """Its command, and the end of what it printed."""


class Failure(Exception):
    def __init__(self, output: str) -> None:
        super().__init__(output)
        self.script = _failed_script(output)
        lines = _telling_lines(output)
        shown = lines[-3:]
        for index, line in enumerate(lines):
            if re.search(_HEADING, line):
                lines = lines[index:]
                shown = lines[:_MAX_LINES]
                break
        self._report = "\n".join(lines)
        # pnpm may break a phrase over two lines.
        self._unwrapped_report = " ".join(self._report.split())
        self.summary = _summarize(shown)

    @property
    def cause(self) -> Diagnostic:
        if self.script:
            return SCRIPT_FAILED
        codes = re.findall(_CODE, self._report)
        for status in re.findall(_HTTP_STATUS, self._unwrapped_report):
            codes.append(f"FETCH_{status}")
        codes += re.findall(_SYSTEM_ERROR, self.summary)
        text = "\n".join(codes)
        for pattern, cause in _CAUSES:
            if re.search(pattern, text):
                return cause
        if re.search(_NO_ANSWER, self._report):
            return source_codes.NETWORK
        return FAILED

    @property
    def is_server_busy(self) -> bool:
        """The server has answered, and asks for patience: status 429."""
        return not self.script and bool(re.search(r"FETCH_429|\(429 Too Many", self._unwrapped_report))

    @property
    def is_about_inputs(self) -> bool:
        """A source or a setting stopped pnpm, and not the disk, a script or a crash."""
        if self.cause is FAILED:
            return bool(re.search(_BAD_INPUT, self._report))
        return self.cause not in (SCRIPT_FAILED, DISK_FULL, FILES_IN_USE)

    @property
    def is_archive_missing(self) -> bool:
        return bool(re.search(r"ENOENT.* open '.*\.(tgz|tar|tar\.gz)'", self.summary))

    def blames(self, names: Collection[str]) -> str | None:
        """Return the first of the packages that the error names."""
        if self.script:
            folder_end = self.script.folder.removeprefix("...")
            for name in names:
                if f"/node_modules/{name}".endswith(folder_end) or folder_end.endswith(f"_modules/{name}"):
                    return name
        text = re.sub("%2f", "/", self.summary, flags=re.IGNORECASE)
        for name in names:
            if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text):
                return name
        return None

    def refusal(self, failure: str, plugin: str | None = None, built: Collection[str] = ()) -> Refusal:
        """`failure` says what pnpm could not do. `built` are the packages whose scripts were to run."""
        if self.script:
            output = "\n".join(f"  {secrets.shortened(line, _MAX_WIDTH)}" for line in self.script.lines)
            package = self.blames(built) or self.script.folder.rpartition("node_modules/")[2]
            return SCRIPT_FAILED.refusal(script=self.script.name, package=package, output=output, plugin=plugin)
        diagnostic = self.cause
        cause = self.summary
        missing = re.search(_MISSING_VERSION, self._unwrapped_report)
        if diagnostic is source_codes.NETWORK:
            # pnpm names the address. The hint names the setting that redirects it.
            variable = next(filter(context.env().get, _PROXY_VARIABLES), None)
            if re.search(_UNTRUSTED, self._report):
                diagnostic = UNTRUSTED
            elif re.search(_FORGE, self._report):
                diagnostic = FORGE_UNREACHABLE
            elif variable:
                proxy = context.env()[variable].rpartition("@")[2]  # What stands before the @ is a password.
                return BEHIND_PROXY.refusal(failure=failure, cause=cause, plugin=plugin, variable=variable, proxy=proxy)
        elif diagnostic is NO_SUCH_VERSION and missing:
            if missing["name"] != plugin:
                return NO_VERSION_OF_DEPENDENCY.refusal(failure=failure, cause=cause, plugin=plugin, name=missing[1])
            if missing["wanted"] == "latest":
                diagnostic = NO_LATEST_VERSION
        return diagnostic.refusal(failure=failure, cause=cause, plugin=plugin)


def _telling_lines(output: str) -> list[str]:
    """Return pnpm's lines without their frames, and without progress, warnings and stack traces."""
    lines = []
    for framed in _without_json(output).splitlines():
        line = framed.strip(" \t│×╰─▶├")
        if line and not re.match(_NOISE, line):
            lines.append(line)
    return lines


def _summarize(lines: list[str]) -> str:
    summary = []
    for index, line in enumerate(lines):
        earlier = lines[:index]
        # pnpm 12 gives a chain of causes on one line, and then each cause again.
        if line not in earlier and f": {line}" not in "\n".join(earlier):
            summary.append(secrets.shortened(line, _MAX_WIDTH))
    return "\n  ".join(summary)


def _without_json(output: str) -> str:
    """With --json, pnpm starts with its error as an object. It becomes the line that it is otherwise."""
    with suppress(ValueError):
        fields, end = json.JSONDecoder().raw_decode(output)
        error = mapping(mapping(fields).get("error"))
        if error:
            return " ".join(map(str, error.values())) + output[end:]
    return output


def _failed_script(output: str) -> FailedScript | None:
    """pnpm starts each line of a script's output with its folder and name, as in `node_modules/a install: text`."""
    failed = re.search(r"^(\S+) ([\w-]+): Failed\r?$", output, re.MULTILINE)
    if not failed:
        return None
    folder, name = failed.groups()
    prefix = f"{folder} {name}"
    commands = []
    printed = []
    for line in output[: failed.start()].splitlines():
        if line.startswith(f"{prefix}$"):
            commands.append(line.removeprefix(prefix))
        elif line.startswith(f"{prefix}:"):
            text = line[len(f"{prefix}: ") :]
            # After an exception, Node's stack would push the message itself out of the last lines.
            if text.strip() and not re.match(r"\s+at ", text):
                printed.append(text)
    if "-" in name:
        # pnpm builds a git source by running a package manager in a scratch folder.
        name = "prepare"
    return FailedScript(folder.replace("\\", "/"), name, commands + printed[-_MAX_LINES:])
