"""The ways in which dshpm's own start of DSH can cause a fault that the user's start would not have."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from dsh_pm.checks import rules
from dsh_pm.checks.config import known_secrets
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding
from dsh_pm.formats.values import Js
from dsh_pm.language import _
from dsh_pm.profile import files, modules
from dsh_pm.profile.layout import CREDENTIALS, ENV
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import context
from dsh_pm.trial import blame, scratch
from dsh_pm.trial.boot_log import Doubt, Fault, Kind
from dsh_pm.trial.start import USER_FOLDERS, Site, Start, web_servers

if TYPE_CHECKING:
    import psutil

_PORT = re.compile(r"EADDRINUSE.*?:(\d+)\b(?![.:])")
_SOCKET = re.compile(r"EADDRINUSE(?!.*:\d)")
_LOCKED = re.compile(r"(?i)\block(ed|file)?\b|ELOCKED|[E_]BUSY|EADDRINUSE|already (running|in use)|another instance")
_MACHINE = re.compile(r"\b(ENOSPC|EDQUOT|EMFILE|ENFILE|ENOMEM)\b")
_TERMINAL = re.compile(r"(?i)\b(is)?TTY\b|setRawMode|ENOTTY|(not|needs|requires) an? (interactive )?terminal")
_NETWORK = re.compile(r"\b(ENOTFOUND|EAI_AGAIN|ECONN[A-Z]+|ETIMEDOUT|E(NET|HOST)UNREACH)\b|fetch failed|socket hang up")
_CREDENTIALS = re.compile(r"(?i)api.?key|credential|\btoken\b|secret|password|unauthori[sz]ed|forbidden|\b40[13]\b")
_ABSENT = re.compile(r"(?i)missing|not (set|found|configured)|required|undefined|\bno \w")
_BROKEN_CODE = re.compile(r"SyntaxError|ReferenceError|is not a (function|constructor)|Cannot find|provide an export")
_MISSING_PATH = re.compile(r"(?:ENOENT|Cannot find module)[^']*'([^']+)'")
_MISSING_PACKAGE = re.compile(r"Cannot find (?:package|module) '([@\w][\w./-]*)'")
_SIGKILL = -9

PORT_IN_USE = Diagnostic(
    "port-in-use",
    WARNING,
    message="{program} (process {pid}) is listening on port {port}, which DSH needs",
    hint="If that is a DSH, stop it before you start another. If not, stop it or give DSH another port.",
    explanation="dshpm starts DSH on a free port, but you cannot start it while another program holds its port. "
    "Stop that program, or choose another port with `dshpm config set webserver port NUMBER`.",
)


class Holder(NamedTuple):
    pid: int
    name: str
    is_dsh: bool


def _port_holder(port: int) -> Holder | None:
    """Return the program that listens on a port. Only the user's own processes show their sockets."""
    import psutil

    for program in psutil.process_iter():
        with suppress(psutil.Error):
            links = program.net_connections("tcp")
            if any(link.status == psutil.CONN_LISTEN and link.laddr[1] == port for link in links):
                is_dsh = _is_dsh(program)
                return Holder(program.pid, "DSH" if is_dsh else program.name(), is_dsh)
    return None


def _is_dsh(program: psutil.Process) -> bool:
    return bool(re.search(r"(?i)\bdsh(?![\w-])|deepseek.harness", " ".join(program.cmdline()[:2])))


def _dsh_running_in(home: Path) -> int | None:
    """Return the process id of a DSH that uses this home."""
    import psutil

    for program in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if program.pid == os.getpid() or not _is_dsh(program):
                continue
            its_home = context.expand_user(program.environ().get("DSH_HOME") or "~/.dsh")
            if os.path.samefile(its_home, home):
                return program.pid
    return None


def taken_ports(profile: Profile) -> Iterator[Finding]:
    """dshpm moves the web server to a free port, so no start shows whether the user's own port is free."""
    for row in web_servers(profile):
        port = row.config.get("port")
        # DSH's own config gives the port of the command line, or else a default.
        if isinstance(port, Js):
            default = re.search(r"\?\? *(\d+)$", port.source)
            port = int(default[1]) if default else None
        holder = _port_holder(port) if type(port) is int else None
        if holder:
            yield PORT_IN_USE(program=holder.name, pid=holder.pid, port=port, subject=row.label)


def about(profile: Profile, fault: Fault, start: Start, site: Site) -> Doubt | None:
    """Say why the fault proves nothing, or return None if it stands."""
    if start.status == _SIGKILL:
        return Doubt(_("the system or another program ended DSH"))
    suspect = _suspect(profile, fault)
    if start.refused and fault.kind in (Kind.FAILED, Kind.CRASHED, Kind.HUNG) and not _BROKEN_CODE.search(fault.cause):
        return Doubt(_("it has no network, and code asked for {address}").format(address=start.refused), suspect)
    if fault.kind not in (Kind.FAILED, Kind.CRASHED):
        return None
    reason = _in_any_start(profile, fault, site)
    if site.is_copy and not reason:
        reason = _in_a_trial(profile, fault, site, suspect)
    if reason:
        return Doubt(reason, suspect)
    if site.is_copy:
        return _in_the_code(profile, fault, start, site, suspect)
    return None


def about_waiting(profile: Profile, fault: Fault, left_out: Iterable[str]) -> Doubt | None:
    """Return a doubt if the row may only wait for a service of a plugin that could not be tried."""
    for name in left_out:
        if _mentions(profile, name, fault.services):
            reason = _("{plugin} may provide that service, and could not be tried").format(plugin=name)
            return Doubt(reason, _suspect(profile, fault))
    return None


def may_ask_for(profile: Profile, fault: Fault, services: Iterable[str]) -> bool:
    """Whether the code that failed may use one of the services without waiting for it."""
    suspect = _suspect(profile, fault)
    if not suspect or _BROKEN_CODE.search(fault.cause):
        return False
    calls = []
    for service in services:
        calls += [f"get('{service}", f'get("{service}']
    return _mentions(profile, suspect, calls)


def _suspect(profile: Profile, fault: Fault) -> str | None:
    """Return the plugin that failed, or the id of the user's own row."""
    plugin = blame.plugin_of(profile, fault)
    row = blame.row_of(profile, fault)
    if not plugin and row and row.origin.layer.is_users:
        return row.id
    return plugin


def _in_any_start(profile: Profile, fault: Fault, site: Site) -> str | None:
    port = _PORT.search(fault.cause)
    if port:
        holder = _port_holder(int(port[1]))
        # With no holder left, two rows of this very start wanted the port.
        if holder and (holder.is_dsh or site.is_copy):
            return _("{program} (process {pid}) holds that port").format(program=holder.name, pid=holder.pid)
    if _LOCKED.search(fault.cause):
        pid = _dsh_running_in(profile.layout.home)
        if pid:
            return _("DSH is already running (process {pid}), and may hold what this start needs").format(pid=pid)
    if _MACHINE.search(fault.cause):
        return _("this machine is short of disk space, memory or open files")
    if _TERMINAL.search(fault.cause):
        return _("dshpm starts DSH with no terminal")
    return None


def _in_a_trial(profile: Profile, fault: Fault, site: Site, suspect: str | None) -> str | None:
    if _NETWORK.search(fault.cause) or _SOCKET.search(fault.cause):
        return _("the network may be the cause")
    if "ENAMETOOLONG" in fault.cause:
        return _("a path is longer in the copy than in your home")
    path = _named_file(profile, fault, site)
    if path:
        return _not_in_copy(path)
    if _may_need_credentials(profile, fault, site, suspect):
        return _("a trial has only stand-ins for your credentials")
    # A trial runs in a folder of its own.
    local_names = [name for name, _value in known_secrets.env_file(Path())]
    if suspect and not _BROKEN_CODE.search(fault.cause) and _mentions(profile, suspect, local_names):
        return _not_in_copy(Path(ENV).absolute())
    return None


def _named_file(profile: Profile, fault: Fault, site: Site) -> Path | None:
    """Return a file or package that the error calls missing, and that a real start would find."""
    for name in _MISSING_PATH.findall(fault.cause):
        path = Path(name)
        real = _real_file(profile, site, site.cwd / path)
        if real:
            return real
        # The log already names the real home in place of its copy.
        if path.is_relative_to(profile.layout.home) and os.path.exists(path) and not _is_replaced(profile, path):
            return path
    for name in _MISSING_PACKAGE.findall(fault.cause):
        # A plugin may import a package that it does not declare, and that only another one brought.
        package = profile.packages.get(modules.package_name(name) or "")
        if package and not os.path.lexists(site.layout.node_modules / package.name):
            return package.root
        for folder in profile.layout.home.parents:
            if os.path.exists(folder / "node_modules" / name):
                return Path(folder, "node_modules", name)
    return None


def _is_replaced(profile: Profile, path: Path) -> bool:
    """Whether the copy lacks the file because the change that is tried takes it away."""
    if path in profile.edits:
        return True
    return any(path.is_relative_to(profile.layout.node_modules / name) for name in profile.installs)


def _may_need_credentials(profile: Profile, fault: Fault, site: Site, suspect: str | None) -> bool:
    credentials = profile.layout.home / CREDENTIALS
    if blame.file_of(profile, fault) == credentials:
        # Only a reading of the real file can back up what DSH says of the stand-in.
        return not any(finding.at and finding.at.file == credentials for finding in rules.check(profile))
    names = scratch.stand_in_names(profile, site.is_sealed)
    if not names or _BROKEN_CODE.search(fault.cause) or blame.file_of(profile, fault):
        return False
    if scratch.STAND_IN in fault.cause or any(name in fault.cause for name in names):
        return True
    if _CREDENTIALS.search(fault.cause) and not _ABSENT.search(fault.cause):
        return True
    return suspect is not None and _mentions(profile, suspect, [*names, "credentials"])


def _in_the_code(profile: Profile, fault: Fault, start: Start, site: Site, suspect: str | None) -> Doubt | None:
    """Return a doubt if code looked for a file that the copy lacks. An error need not name the file it is about."""
    suspects = []
    if suspect:
        suspects = [suspect]
    elif fault.kind is Kind.CRASHED and not blame.file_of(profile, fault):
        # The crash names nobody, so any code of a plugin or of the user may have caused it.
        suspects = blame.running(profile)
        suspects += [row.id for row in profile.tree.rows if row.id and modules.is_path(str(row.module))]
    missed = [(_real_file(profile, site, path), stack) for path, stack in start.missed]
    for name in suspects:
        for real, stack in missed:
            if real and is_in_stack(profile, name, stack):
                return Doubt(_not_in_copy(real), name)
    if not suspect:
        stand_ins = scratch.stand_in_names(profile, site.is_sealed)
        for name in suspects:
            if _mentions(profile, name, stand_ins):
                return Doubt(_("a trial has only stand-ins for your credentials"), name)
    return None


def is_in_stack(profile: Profile, name: str, stack: str) -> bool:
    """Whether the code of a plugin, or of the user's own row, has a frame in the stack."""
    frames = unquote(stack).replace("\\", "/")
    plugin = plugins(profile).get(name)
    if plugin and plugin.package:
        return f"/node_modules/{name}/" in frames or f"{plugin.package.real_root.as_posix()}/" in frames
    row = profile.tree.row(name)
    return row is not None and f"/{Path(str(row.module)).name}:" in frames


def _real_file(profile: Profile, site: Site, path: Path) -> Path | None:
    """Return what a path in the copy stands for, if that exists."""
    if path.is_relative_to(site.layout.folder):
        candidates = [profile.layout.folder / path.relative_to(site.layout.folder)]
    elif path.is_relative_to(site.layout.home):
        candidates = [profile.layout.home / path.relative_to(site.layout.home)]
    elif path.is_relative_to(site.scratch) and not os.path.exists(path):
        # The scratch folder stands in for all of these at once.
        user = context.user_home()
        folders = [user, Path(), user / ".config", user / ".local" / "state", Path("/tmp")]
        for variable in USER_FOLDERS:
            if variable in context.env():
                folders.append(Path(context.env()[variable]))
        candidates = [folder / path.relative_to(site.scratch) for folder in folders]
    else:
        return None
    for candidate in candidates:
        if os.path.exists(candidate) and not _is_replaced(profile, candidate):
            return candidate.absolute()
    return None


def _not_in_copy(path: Path) -> str:
    return _("{path} exists, but is not in the copy").format(path=path)


def _mentions(profile: Profile, name: str, words: Iterable[str]) -> bool:
    """Whether the code or the config of a plugin, or of the user's own row, holds one of the words."""
    choices = "|".join(map(re.escape, words))
    if not choices:
        return False
    pattern = re.compile(rf"\b(?:{choices})\b".encode())
    plugin = plugins(profile).get(name)
    rows = plugin.rows if plugin else profile.tree.rows_by_id.get(name, [])
    paths = []
    if plugin and plugin.package:
        paths = files.files_under(plugin.package.root)
    for row in rows:
        if pattern.search(repr(row.fields).encode()):
            return True
        own_file = blame.file_loaded_by(row)
        if own_file:
            paths.append(Path(own_file))
    for path in paths:
        with suppress(OSError):
            if path.suffix in (".js", ".mjs", ".cjs", ".ts") and pattern.search(path.read_bytes()):
                return True
    return False
