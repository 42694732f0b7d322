"""Who holds a port. A trial moves DSH to a free one, and so cannot show that."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dsh_pm.boot import overlay
from dsh_pm.diagnostics import rescue as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats.values import Js
from dsh_pm.lazy import psutil
from dsh_pm.profile.model import Profile


class Holder(NamedTuple):
    pid: int
    name: str
    is_dsh: bool


def holder(port: int) -> Holder | None:
    """Only the user's own processes show their sockets."""
    for each in psutil.process_iter():
        with suppress(psutil.Error):
            if any(link.status == psutil.CONN_LISTEN and link.laddr[1] == port for link in each.net_connections("tcp")):
                is_dsh = any(re.search(r"(?i)\bdsh(?![\w-])|deepseek.harness", word) for word in each.cmdline()[:2])
                return Holder(each.pid, "DSH" if is_dsh else each.name(), is_dsh)
    return None


def taken(profile: Profile) -> Iterator[Finding]:
    for row in overlay.web_servers(profile):
        port = row.config.get("port")
        # DSH's own config gives the port of the command line, or else a default.
        if isinstance(port, Js) and (default := re.search(r"\?\? *(\d+)$", port.source)):
            port = int(default[1])
        if type(port) is int and (found := holder(port)):
            yield codes.PORT_IN_USE(program=found.name, pid=found.pid, port=port, subject=row.label)
