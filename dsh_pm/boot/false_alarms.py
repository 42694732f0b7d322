"""Failures that may be the trial's own doing, and that a real start might not show."""

from __future__ import annotations

import re

from dsh_pm.boot import home_files, ports
from dsh_pm.boot.boot_log import Fault, Kind
from dsh_pm.language import _
from dsh_pm.profile.model import Profile

_PORT = re.compile(r"EADDRINUSE(?:.*?:(\d+)\b(?![.:]))?")
_CREDENTIALS = re.compile(r"(?i)api.?key|credential|\btoken\b|unauthori[sz]ed|\b401\b")
_ABSENT = re.compile(r"(?i)missing|not (set|found|configured)|required|undefined|\bno \w|unexpected token")
_TERMINAL = re.compile(r"\bTTY\b|setRawMode")


def hint(fault: Fault) -> str | None:
    if fault.kind not in (Kind.FAILED, Kind.CRASHED):
        return None
    if _PORT.search(fault.cause):
        return _("The DSH that is running may hold that port: stop it, and try again.")
    if _CREDENTIALS.search(fault.cause) and not _ABSENT.search(fault.cause):
        return _("A trial has only stand-ins for your credentials, and the plugin may check them.")
    if _TERMINAL.search(fault.cause):
        return _("A trial has no terminal, and the plugin may need one.")
    return None


def applies(profile: Profile, fault: Fault) -> bool:
    """Whether the trial really differed from a real start in that point."""
    if not hint(fault):
        return False
    if port := _PORT.search(fault.cause):
        return bool(port[1] and (holder := ports.holder(int(port[1]))) and holder.is_dsh)
    return bool(_TERMINAL.search(fault.cause)) or home_files.has_stand_ins(profile)
